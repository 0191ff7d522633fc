"""The date on every path LangChain and LangGraph run us by, with runs at two dates sharing one object."""

import asyncio
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import create_retriever_tool
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import CachePolicy, Send

from backsearch import AuthenticationError, MissingCutoffError, as_of
from langchain_backsearch import (
    BackSearchRetriever,
    BackSearchTool,
    BackSearchToolkit,
    as_of_cache_key,
    trust_tool,
)
from tests.support.langchain_model import SEARCH, ScriptedChatModel
from tests.support.service import EARLY, EARLY_PAGE, LATE, Fault, dates_in

DAYS = [EARLY, LATE] * 3


class Found(TypedDict):
    found: Annotated[list, operator.add]


def graph_of(node, state=Found, **options):
    return StateGraph(state).add_node("node", node, **options).add_edge(START, "node")


def searching_node(client):
    tool = BackSearchTool(client=client)
    return lambda state: {"found": [tool.invoke("rate")]}


def fan_out(client):
    graph = StateGraph(Found).add_node("node", searching_node(client))
    return graph.add_conditional_edges(START, lambda _: [Send("node", {"found": []})] * 3).compile(), {
        "found": []
    }


def tool_node(client, **options):
    asking = AIMessage("", tool_calls=[{"name": "backsearch", "args": {"query": "rate"}, "id": "1"}])
    node = ToolNode([BackSearchTool(client=client)], **options)
    return graph_of(node, MessagesState).compile(), {"messages": [asking]}


def agent(client, **options):
    model = ScriptedChatModel(calls=[SEARCH, SEARCH, ("backfetch", {"url": EARLY_PAGE["url"]})])
    return create_agent(model, BackSearchToolkit(client=client).get_tools(), **options), {
        "messages": ["Well?"]
    }


def retriever_tool(client):
    tool = create_retriever_tool(
        BackSearchRetriever(client=client), "news", "News.", response_format="content_and_artifact"
    )
    return trust_tool(tool) | RunnableLambda(repr), {
        "type": "tool_call",
        "name": "news",
        "args": {"query": "rate"},
        "id": "1",
    }


RUNNABLES = {
    "tool": lambda client: (BackSearchTool(client=client), "rate"),
    "retriever": lambda client: (
        BackSearchRetriever(client=client, full_text=True) | RunnableLambda(repr),
        "rate",
    ),
    "parallel": lambda client: (
        RunnableParallel(a=BackSearchTool(client=client), b=BackSearchTool(client=client)),
        "rate",
    ),
    "agent": agent,
    "tool node": tool_node,
    "send": fan_out,
    "subgraph": lambda client: (
        graph_of(graph_of(searching_node(client)).compile()).compile(),
        {"found": []},
    ),
    "retriever tool": retriever_tool,
}


async def collect(stream):
    return [repr(item) async for item in stream]


SYNC = {
    "invoke": lambda runnable, value, config: runnable.invoke(value, config),
    "batch": lambda runnable, value, config: runnable.batch([value] * 2, config),
    "stream": lambda runnable, value, config: list(runnable.stream(value, config)),
}
ASYNC = {
    "ainvoke": lambda runnable, value, config: runnable.ainvoke(value, config),
    "abatch": lambda runnable, value, config: runnable.abatch([value] * 2, config),
    "astream": lambda runnable, value, config: collect(runnable.astream(value, config)),
    "astream_events": lambda runnable, value, config: collect(runnable.astream_events(value, config)),
}


@pytest.mark.parametrize("given_by", ["block", "config"])
@pytest.mark.parametrize("name", RUNNABLES)
async def test_each_run_keeps_its_date(client, name, given_by):
    """Every way of calling, in threads and in tasks."""
    runnable, value = RUNNABLES[name](client)

    def run(call, day):
        if given_by == "block":
            return as_of(day)(call)(runnable, value, None)
        return call(runnable, value, {"configurable": {"as_of": day}})

    with ThreadPoolExecutor(len(DAYS)) as pool:
        for how, call in (SYNC | ASYNC).items():
            answers = list(pool.map(run, [call] * len(DAYS), DAYS))
            answers = await asyncio.gather(*answers) if how in ASYNC else answers
            assert list(map(dates_in, answers)) == [{day} for day in DAYS], how


@pytest.mark.parametrize("name", RUNNABLES)
async def test_with_no_date_nothing_is_sent(client, service, name):
    """Also for a stream made in a block and read after it, unless it was bound."""
    runnable, value = RUNNABLES[name](client)
    with as_of(EARLY) as run:
        lost, bound, abound = (
            runnable.stream(value),
            run.bind(runnable.stream(value)),
            run.bind(runnable.astream(value)),
        )
    with pytest.raises(MissingCutoffError):
        list(lost)
    assert service.requests == []
    with as_of(LATE):
        assert dates_in(list(bound)) == dates_in(await collect(abound)) == {EARLY}


@pytest.mark.parametrize("kind", [BackSearchTool, BackSearchRetriever])
async def test_config_gives_a_date_for_each_item_and_cannot_widen(client, kind):
    """The earliest of block and config counts."""
    runnable, configs = kind(client=client), [{"configurable": {"as_of": day}} for day in DAYS]
    for answers in (runnable.batch(["rate"] * 6, configs), await runnable.abatch(["rate"] * 6, configs)):
        assert list(map(dates_in, answers)) == [{day} for day in DAYS]
    with as_of(EARLY):
        assert dates_in(runnable.batch(["rate"] * 6, configs)) == {EARLY}


def test_a_node_cache_needs_the_date_in_its_key(client):
    """With the stock key the later result comes back; with ours each date has its own."""

    def late_then_early(policy):
        graph = graph_of(searching_node(client), cache_policy=policy).compile(cache=InMemoryCache())
        return graph, [dates_in(as_of(day)(graph.invoke)({"found": []})) for day in (LATE, EARLY, EARLY)]

    assert late_then_early(CachePolicy())[1] == [{LATE}] * 3
    searches_before = client.usage.searches + client.usage.cache_hits
    graph, seen = late_then_early(CachePolicy(key_func=as_of_cache_key))
    assert seen == [{LATE}, {EARLY}, {EARLY}]
    assert client.usage.searches + client.usage.cache_hits == searches_before + 2
    with pytest.raises(MissingCutoffError, match="block"):
        graph.invoke({"found": []}, {"configurable": {"as_of": EARLY}})


@pytest.mark.parametrize(
    "build",
    [
        lambda client: tool_node(client, handle_tool_errors=True),
        lambda client: agent(client, middleware=[ToolRetryMiddleware(max_retries=0)]),
    ],
    ids=["handle_tool_errors", "ToolRetryMiddleware"],
)
def test_a_swallowed_fatal_error_fails_the_block(client, service, build):
    """The graph finishes, and the block does not."""
    runnable, value = build(client)
    service.choose_fault = lambda _: Fault(401)
    with pytest.raises(AuthenticationError), as_of(EARLY):
        finished = runnable.invoke(value)
    assert "refused the API key" in finished["messages"][-1].content
