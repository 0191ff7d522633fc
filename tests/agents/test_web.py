"""Agents from PyPI, unedited, whose own searches `web=` answers from the sample archive."""

import asyncio
import json
import random
from importlib.util import find_spec
from pathlib import Path

import pytest

from backsearch import BackSearchClient, LeakError, as_of, sample_archive
from backsearch.sources import Source
from tests.support.providers import World
from tests.support.sample import EARLIER_TEXT, REWRITTEN, assert_nothing_later
from tests.support.service import EARLY

pytestmark = [pytest.mark.agents, pytest.mark.filterwarnings("default"), pytest.mark.usefixtures("tripwire")]

QUERY, QUESTION = "rate decision", "Will the Bank of Ardenia cut its rate?"


@pytest.fixture
def world(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    # tiktoken would download its tables, which LlamaIndex ships.
    tables = Path(find_spec("llama_index.core").origin).parent / "_static" / "tiktoken_cache"
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tables))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("SCARF_NO_ANALYTICS", "true")
    for name in ("OPENAI_API_KEY", "TAVILY_API_KEY", "SERPER_API_KEY"):
        monkeypatch.setenv(name, "unused")
    with World() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        yield running


@pytest.fixture
def sample():
    with BackSearchClient(archive=sample_archive()) as client:
        yield client


def record_and_replay(their_agent, world, sample, **options):
    with as_of(EARLY, web=sample, cache="evidence.db", **options) as run:
        answer = their_agent()
    assert_nothing_later(world.prompts)
    requests = len(world.paths)

    with as_of(EARLY, web=sample, cache="evidence.db", offline=True, **options) as replay:
        assert their_agent() == answer
    assert (len(world.paths), replay.usage.searches, replay.usage.fetches) == (requests, 0, 0)
    return run, answer


@pytest.mark.parametrize(
    ("kind", "options"),
    [("DuckDuckGoSearchTool", {}), ("WebSearchTool", {}), ("GoogleSearchTool", {"provider": "serper"})],
)
def test_smolagents(world, sample, kind, options):
    import smolagents

    steps = [f"print(web_search({QUERY!r}))", f"print(visit_webpage({REWRITTEN!r}))", "final_answer('Yes')"]
    world.say = lambda body: f"<code>{steps[len(world.prompts)]}</code>"

    def their_agent():
        tools = [getattr(smolagents, kind)(**options), smolagents.VisitWebpageTool()]
        return smolagents.CodeAgent(tools, smolagents.OpenAIModel("gpt-4o"), verbosity_level=0).run(QUESTION)

    run, answer = record_and_replay(their_agent, world, sample)
    assert answer == "Yes"
    assert [prompt.count(EARLIER_TEXT) for prompt in world.prompts] == [0, 1, 2]
    assert [call.pinning for call in run.tool_calls] == ["web", "web"]


class ShortSnippets(Source):
    name = "short"

    def __init__(self, archive):
        self.archive = archive

    def search(self, request):
        found = self.archive.search(request)
        return [{**hit, "snippet": hit["snippet"][:30]} for hit in found["hits"]]

    def fetch(self, request):
        return self.archive.fetch(request)


@pytest.mark.parametrize("is_long", [False, True])
def test_gpt_researcher(world, sample, monkeypatch, is_long):
    """It scrapes the page behind a short snippet, and picks from long pages with a retriever of its own."""
    from gpt_researcher import GPTResearcher

    if is_long:
        monkeypatch.setenv("COMPRESSION_THRESHOLD", "100")
        sample = BackSearchClient(source=ShortSnippets(sample.sources[0]))

    def say(body):
        if "agent_role_prompt" in str(body):
            return json.dumps({"server": "Economist", "agent_role_prompt": "You are an economist."})
        return json.dumps([QUERY, "inflation"]) if "search queries" in str(body) else "It will cut."

    async def research():
        researcher = GPTResearcher(QUESTION)
        await researcher.conduct_research()
        return await researcher.write_report()

    def their_agent():
        random.seed(0)  # It shuffles the pages that it reads.
        return asyncio.run(research())

    world.say = say
    run, answer = record_and_replay(their_agent, world, sample, clock=True)
    assert answer == "It will cut."
    assert EARLIER_TEXT in world.prompts[-1]
    assert "January 15, 2026" in str(world.prompts)
    assert [call.name for call in run.tool_calls].count("tavily") == 4
    assert any(call.name == "web_page" for call in run.tool_calls) == is_long


def test_the_tavily_tools_of_llamaindex(sample):
    from llama_index.tools.tavily_research import TavilyToolSpec

    search, extract = TavilyToolSpec("unused").to_tool_list()
    with as_of(EARLY, web=sample):
        answers = [search.call(QUERY), extract.call([REWRITTEN])]
    assert all(EARLIER_TEXT in str(answer) for answer in answers)
    assert_nothing_later(answers)
    with pytest.raises(LeakError, match="web="), as_of(EARLY):
        search.call(QUERY)


def test_the_forerunner_of_ddgs(sample):
    from duckduckgo_search import DDGS

    with as_of(EARLY, web=sample):
        assert EARLIER_TEXT in str(DDGS().text(keywords=QUERY, region="wt-wt"))
        assert len(DDGS().news(QUERY, "us-en", "off", "w")) == 1
        assert DDGS().text("zeppelin") == []
