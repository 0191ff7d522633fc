import ast
import copy
import json
import pickle
from contextlib import suppress
from unittest.mock import patch

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.load import dumps
from langchain_core.runnables import ConfigurableField
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

from backsearch import (
    BackSearchClient,
    ConfigurationError,
    CutoffError,
    ServiceUnavailableError,
    as_of,
    current_as_of,
)
from backsearch.sources import Source
from backsearch.tools import SearchTool
from langchain_backsearch import (
    BackFetchTool,
    BackSearchRetriever,
    BackSearchTool,
    BackSearchToolkit,
    _middleware,
)
from tests.support.langchain_model import ScriptedChatModel
from tests.support.model_server import ModelServer, assert_portable
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, Fault, dates_in

PARTS = [BackSearchTool, BackFetchTool, BackSearchRetriever]


def call(tool, **arguments):
    return tool.invoke({"type": "tool_call", "name": tool.name, "args": arguments, "id": "1"})


def test_a_message_has_json_for_the_model_and_an_artifact_for_the_program(client):
    """A recoverable error is marked, and arguments the schema would refuse get through."""
    search, fetch = BackSearchToolkit(client=client, as_of=EARLY, max_chars=8).get_tools()
    found = call(search, query="rate", k="3", allowed_domains="news.example", blocked_domains=None, config=1)
    page, missing = call(fetch, url=EARLY_PAGE["url"]), call(fetch, url="https://a.example/none")
    assert (found.status, found.artifact["hits"][0]["score"]) == ("success", 1)
    assert json.loads(json.dumps(page.artifact)) == page.artifact
    assert (json.loads(page.content)["text"], page.artifact["text"]) == ("The bank", EARLY_PAGE["text"])
    assert (missing.status, list(json.loads(missing.content))) == ("error", ["error"])
    assert fetch.invoke(EARLY_PAGE["url"]) == page.content


def test_a_malformed_reply_stops_an_agent(service):
    """It is not handed to the model as a mistake in its arguments."""
    service.faults.append(Fault(200, {"hits": [{"url": 1}]}))
    agent = create_agent(
        ScriptedChatModel(), [BackSearchTool(client=service.client(retry_timeout=0), as_of=EARLY)]
    )
    with pytest.raises(ServiceUnavailableError):
        agent.invoke({"messages": ["Well?"]})


@pytest.mark.parametrize("options", [{}, {"expose_as_of": True}, {"allow_summaries": False}])
def test_schemas_suit_every_provider(client, options):
    """Under OpenAI's strict mode every property is required and none is extra."""
    for tool in BackSearchToolkit(client=client, **options).get_tools():
        assert_portable(convert_to_openai_tool(tool))
        assert_portable(strict := convert_to_openai_tool(tool, strict=True))
        parameters = strict["function"]["parameters"]
        assert (parameters["required"], parameters["additionalProperties"]) == (list(tool.args), False)
        assert ("as_of" in tool.args) == ("expose_as_of" in options)
    assert ("prompt" in tool.args) == ("allow_summaries" not in options)


@pytest.mark.parametrize("kind", [*PARTS, BackSearchToolkit])
def test_mistakes_are_refused_when_built(client, kind):
    """A misspelt cutoff is not dropped, and a misplaced key is not echoed."""
    with pytest.raises(ValueError, match="asof"):
        kind(client=client, asof=EARLY)
    with pytest.raises(ValueError, match="api_key") as caught:
        kind(client=client, api_key=KEY)
    assert KEY not in str(caught.value)
    with pytest.raises(CutoffError):
        kind(client=client, as_of="01/05/2026")
    with pytest.raises(ConfigurationError):
        kind(client=client, allowed_domains=[])


def test_an_optional_toolkit(monkeypatch):
    """It is empty with no source, and whole with one."""
    assert BackSearchToolkit(optional=True).get_tools() == []
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    assert [tool.name for tool in BackSearchToolkit(optional=True).get_tools()] == ["backsearch", "backfetch"]


class Clock:
    day = EARLY

    def now(self):
        return self.day


@pytest.mark.parametrize("kind", PARTS)
async def test_copies_pickles_and_traces(service, monkeypatch, kind):
    """Copies share client and clock; nothing written down holds the environment's key."""
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    clock, tracer, url = Clock(), RunCollectorCallbackHandler(), EARLY_PAGE["url"]
    part = kind(as_of=clock.now)
    part.invoke(url, {"callbacks": [tracer], "tags": ["mine"]})
    await part.ainvoke(url, {"callbacks": [tracer], "tags": ["mine"]})
    twins, pickled = [copy.deepcopy(part), part.model_copy(deep=True)], pickle.dumps(part)
    clock.day = LATE
    for twin in twins:
        assert (twin.client, LATE in str(twin.invoke(url))) == (part.client, True)
    assert dates_in(pickle.loads(pickled).invoke(url)) == {EARLY}
    run_type = "retriever" if kind is BackSearchRetriever else "tool"
    assert [(run.run_type, run.tags, bool(run.outputs)) for run in tracer.traced_runs] == [
        (run_type, ["mine"], True)
    ] * 2
    assert KEY not in repr(
        [part, part.model_dump(), dumps(part), pickled, [vars(run) for run in tracer.traced_runs]]
    )


def test_changing_an_option_takes_effect(client):
    """A cutoff set by assignment, by copy or by `configurable_fields` is not ignored."""
    tool = BackSearchTool(client=client, as_of=LATE)
    assert dates_in(tool.model_copy(update={"as_of": EARLY}).invoke("rate")) == {EARLY}
    configurable = tool.configurable_fields(as_of=ConfigurableField(id="day"))
    assert dates_in(configurable.invoke("rate", {"configurable": {"day": EARLY}})) == {EARLY}
    tool.as_of = EARLY
    assert dates_in(tool.invoke("rate")) == {EARLY}


def test_an_agent_on_the_wire(client):
    """The real OpenAI client sends our schemas and our answers as they are."""
    tools = BackSearchToolkit(client=client).get_tools()
    calls = [
        ("backsearch", {"query": "rate", "as_of": LATE}),
        ("backfetch", {"url": "https://wire.example/cut"}),
    ]
    with ModelServer(calls) as server, as_of(EARLY):
        model = ChatOpenAI(model="scripted", base_url=server.url, api_key="unused", use_responses_api=False)
        create_agent(model, tools).invoke({"messages": ["Well?"]})
        model.root_client.close()
        expected = [tool.invoke(arguments) for tool, (_, arguments) in zip(tools, calls, strict=True)]
    first, second = (request.body for request in server.requests)
    assert [tool["function"]["name"] for tool in first["tools"]] == ["backsearch", "backfetch"]
    for tool in first["tools"]:
        assert_portable(tool)
    assert [(m["tool_call_id"], m["content"]) for m in second["messages"][2:]] == list(
        zip(["call_0", "call_1"], expected, strict=True)
    )
    assert dates_in(expected) == {EARLY}


def test_a_bound_function_can_be_made_a_tool():
    """LangChain reads its name, docstring and annotations."""

    def today(prefix: str) -> str:
        """Tell the date."""
        return f"{prefix}{current_as_of()}"

    assert StructuredTool.from_function(as_of(EARLY).bind(today)).invoke({"prefix": "on "}) == f"on {EARLY}"


def test_the_core_is_built_once_yet_follows_a_change_in_place(client, monkeypatch):
    """A value that cannot work fails the block, whoever swallows the error."""
    tool = BackSearchTool(client=client, as_of=EARLY, blocked_domains=["other.example"])
    twin = BackSearchTool(client=client, as_of=EARLY, blocked_domains=["other.example"])
    with monkeypatch.context() as patch:
        patch.setattr(SearchTool, "__post_init__", None)
        assert json.loads(tool.invoke("rate"))["hits"]
    assert tool == twin
    tool.blocked_domains.append("news.example")
    assert json.loads(tool.invoke("rate"))["hits"] == []
    tool.k = 0
    with pytest.raises(ConfigurationError, match="k must"), as_of(EARLY), suppress(ConfigurationError):
        tool.invoke("rate")


def test_the_toolkit_follows_its_source_and_passes_recency_on(client):
    class Pages(Source):
        name, description = "pages", "saved pages"

        def fetch(self, request):
            return None

    pages = BackSearchClient(source=Pages())
    (tool,) = BackSearchToolkit(client=pages).get_tools()
    assert (type(tool), "saved pages" in tool.description) == (BackFetchTool, True)
    assert BackFetchTool(client=pages, description="Mine.").description == "Mine."
    search, _ = BackSearchToolkit(client=client, as_of=LATE, max_age_days=30, half_life_days=7).get_tools()
    assert [hit["title"] for hit in json.loads(search.invoke("rate"))["hits"]] == ["Cut"]
    assert search.half_life_days == 7


@pytest.mark.parametrize("hook", ["_parse_input", "_filter_injected_args"])
def test_the_private_methods_that_we_override_still_exist(hook):
    assert callable(getattr(BaseTool, hook))


def test_langgraphs_state_reader_that_is_gone_is_an_error(client, monkeypatch):
    """A call in a node that brings a config of its own lacks the reader too, and that is no error."""
    retriever = BackSearchRetriever(client=client)

    def search(state):
        return {"found": retriever.invoke("rate", {"configurable": {"as_of": EARLY}})}

    graph = StateGraph(dict).add_node(search).add_edge(START, "search").compile()
    assert dates_in(graph.invoke({})) == {EARLY}
    monkeypatch.setattr(_middleware, "STATE_READER", "__renamed")
    agent = create_agent(ScriptedChatModel(), middleware=[_middleware.AsOfMiddleware(as_of=EARLY)])
    with pytest.raises(ConfigurationError, match="LangGraph"):
        agent.invoke({"messages": ["Well?"]})


@pytest.mark.parametrize("expose_as_of", [False, True])
def test_describing_the_tools_to_a_model_parses_no_python(client, expose_as_of):
    """On Python 3.11.7, two threads in `ast.parse` can raise `SystemError`, which failed backtest cells."""
    tools = BackSearchToolkit(client=client, expose_as_of=expose_as_of).get_tools()
    with patch("ast.parse", wraps=ast.parse) as parse:
        assert len(list(map(convert_to_openai_tool, tools))) == 2
    assert parse.call_count == 0


def test_a_toolkit_renames_its_tools(client):
    toolkit = BackSearchToolkit(client=client, search_name="news", fetch_name="read")
    search, fetch = toolkit.get_tools()
    with as_of(EARLY) as run:
        assert "call read with" in search.invoke({"url": "https://a.example/"})
    assert (search.name, fetch.name, run.tool_calls[0].name) == ("news", "read", "news")


@pytest.mark.parametrize("response_format", ["content", "content_and_artifact"])
@pytest.mark.parametrize("arguments", [{"query": "rate"}, {"query": ""}], ids=["hits", "error"])
async def test_a_call_gives_the_same_whether_or_not_a_handler_listens(client, response_format, arguments):
    class Listener(BaseCallbackHandler):
        def on_tool_end(self, output, **details):
            heard.append(output)

    tool, heard = BackSearchTool(client=client, response_format=response_format), []
    config = {"configurable": {"as_of": EARLY}}
    await tool.ainvoke(arguments, config)  # so that both of the compared answers come from the cache
    for call in (arguments, {"type": "tool_call", "name": tool.name, "args": arguments, "id": "1"}):
        quiet = await tool.ainvoke(call, config)
        assert quiet == await tool.ainvoke(call, {**config, "callbacks": [Listener()]}) == heard.pop()
