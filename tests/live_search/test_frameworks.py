"""LangChain's and LlamaIndex's tools for the services, and users' own, with nothing pinned or allowed."""

import asyncio
from contextlib import suppress

import pytest
import requests
from ddgs import DDGS
from langchain.agents import create_agent
from langchain_community.retrievers import TavilySearchAPIRetriever
from langchain_community.tools import DuckDuckGoSearchResults, DuckDuckGoSearchRun, GoogleSerperRun
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langchain_tavily import TavilyExtract, TavilySearch
from llama_index.core.tools import FunctionTool
from tavily import TavilyClient

from backsearch import LeakError, ServiceUnavailableError, as_of
from tests.support.providers import World
from tests.support.sample import EARLIER_TEXT, REWRITTEN, assert_nothing_later
from tests.support.service import EARLY, Fault

QUERY = "rate decision"


def search_with_ddgs(query: str) -> list:
    """Search the web."""
    return DDGS().text(query, max_results=5)


def search_with_tavily(query: str) -> str:
    """Search the web."""
    with TavilyClient() as service:
        return "\n".join(each["content"] for each in service.search(query)["results"])


def search_with_serper(query: str) -> dict:
    """Search the web."""
    import os

    key = {"X-API-KEY": os.environ["SERPER_API_KEY"]}
    return requests.post("https://google.serper.dev/search", json={"q": query}, headers=key).json()


OWN_TOOLS = [search_with_ddgs, search_with_tavily, search_with_serper]
LANGCHAIN_TOOLS = {
    "TavilySearch": TavilySearch,
    "TavilySearchAPIRetriever": TavilySearchAPIRetriever,
    "DuckDuckGoSearchRun": DuckDuckGoSearchRun,
    "DuckDuckGoSearchResults": DuckDuckGoSearchResults,
    "GoogleSerperRun": GoogleSerperRun,
    **{each.__name__: lambda each=each: tool(each) for each in OWN_TOOLS},
}


@pytest.mark.parametrize("make", LANGCHAIN_TOOLS.values(), ids=LANGCHAIN_TOOLS)
async def test_a_langchain_tool_runs_as_it_is(make, sample):
    with as_of(EARLY, web=sample) as run:
        answers = [make().invoke(QUERY), await make().ainvoke(QUERY)]
    assert all(EARLIER_TEXT in str(answer) for answer in answers)
    assert_nothing_later(answers)
    assert [call.pinning for call in run.tool_calls if call.pinning != "wrapper"] == ["web", "web"]


@pytest.mark.parametrize("function", OWN_TOOLS)
async def test_a_llamaindex_tool_runs_as_it_is(function, sample):
    search = FunctionTool.from_defaults(function)
    with as_of(EARLY, web=sample):
        answers = [search.call(QUERY), await search.acall(QUERY)]
    assert all(EARLIER_TEXT in str(answer) for answer in answers)


@pytest.mark.parametrize("make", [TavilySearch, DuckDuckGoSearchRun, lambda: tool(search_with_ddgs)])
def test_without_the_option_the_refusal_names_it(make):
    with pytest.raises(LeakError, match="web="), as_of(EARLY):
        make().invoke(QUERY)


def test_a_tool_that_also_calls_a_feed_is_refused(sample):
    @tool
    def search_and_more(query: str) -> list:
        """Search the web, and add today's prices."""
        return [DDGS().text(query), requests.get("https://prices.example/today").text]

    with pytest.raises(LeakError, match=r"prices\.example"), as_of(EARLY, web=sample), suppress(Exception):
        search_and_more.invoke(QUERY)


async def test_an_outage_is_not_handed_to_the_model_as_text(service):
    """This tool returns its exception."""
    service.choose_fault = lambda received: Fault(503)
    with pytest.raises(ServiceUnavailableError), as_of(EARLY, web=service.client(retry_timeout=0)):
        await TavilySearch().ainvoke(QUERY)


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_with_tavily_runs_to_the_end_and_replays(sample, tmp_path, is_async):
    def their_agent():
        model = ChatOpenAI(model="gpt-4o", base_url=f"{world.url}/v1", api_key="unused", max_retries=0)
        agent, ask = create_agent(model, [TavilySearch(), TavilyExtract()]), {"messages": ["Will it cut?"]}
        return (asyncio.run(agent.ainvoke(ask)) if is_async else agent.invoke(ask))["messages"][-1].text

    with World() as world:
        world.calls = [("tavily_search", {"query": QUERY}), ("tavily_extract", {"urls": [REWRITTEN]})]
        with as_of(EARLY, web=sample, cache=tmp_path / "evidence.db"):
            answer = their_agent()
    assert len(world.prompts) == 3
    assert world.prompts[-1].count("The policy rate is 4.25") == 2
    assert_nothing_later(world.prompts)

    with as_of(EARLY, web=sample, cache=tmp_path / "evidence.db", offline=True) as replay:
        assert their_agent() == answer
    assert (replay.usage.model_calls, replay.usage.searches, replay.usage.fetches) == (0, 0, 0)
