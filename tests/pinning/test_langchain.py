"""Other people's tools in LangChain: pinning them, and seeing the ones that are not pinned."""

import asyncio
import json
import pickle
import threading
from contextlib import suppress
from datetime import date
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime
from langchain_classic.retrievers import EnsembleRetriever, MergerRetriever
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.runnables import ConfigurableField, RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolCallId,
    StructuredTool,
    ToolException,
    create_retriever_tool,
    tool,
)
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_tavily import TavilySearch
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from pydantic import BaseModel, Field

import backsearch.tools
from backsearch import (
    BackSearchWarning,
    ConfigurationError,
    FatalError,
    LeakError,
    MissingCutoffError,
    ServiceUnavailableError,
    UnpinnedToolWarning,
    as_of,
)
from langchain_backsearch import (
    AsOfFilterRetriever,
    AsOfMiddleware,
    BackSearchRetriever,
    BackSearchTool,
    pin_tool,
    trust_tool,
)
from tests.pinning.prices import CLOSES, DAY, VISIBLE, aprices, history, listed, prices
from tests.support.langchain_model import SEARCH, ScriptedChatModel
from tests.support.service import EARLY, FakeService, Fault

ASK = {"messages": ["Well?"]}
both_ways = pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])


def agent_with(given, arguments=None, **options):
    return create_agent(ScriptedChatModel(calls=[(given.name, arguments or {})]), [given], **options)


async def answer(agent, asynchronous=False, config=None):
    state = await agent.ainvoke(ASK, config) if asynchronous else agent.invoke(ASK, config)
    return state["messages"][-1].text


def store():
    memos = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    memos.add_texts([str(row["close"]) for row in CLOSES], CLOSES)
    return memos.as_retriever()


class Prices(BaseTool):
    name: str = "prices"
    description: str = "Daily closes."
    rows: int = 3

    def _run(self, ticker: str = "NVC", end: str = ""):
        return prices()[: self.rows]


class AsyncPrices(Prices):
    async def _arun(self, ticker: str = "NVC", end: str = ""):
        return self._run(ticker, end)


@both_ways
@pytest.mark.parametrize(
    "original", [tool(prices), Prices(), AsyncPrices()], ids=lambda each: type(each).__name__
)
async def test_a_pinned_tool_in_an_agent(original, asynchronous):
    """It is the same kind of tool, is listed once, and leaves the original as it was."""
    pinned = pin_tool(original, date_arg="end", date_key="date")
    assert isinstance(pinned, type(original))
    assert convert_to_openai_tool(pinned) == convert_to_openai_tool(original)
    with as_of(DAY, strict=True) as run:
        assert json.loads(await answer(agent_with(pinned, {"end": "2024-06-01"}), asynchronous)) == VISIBLE
    assert (listed(run), len(run.evidence)) == ([("prices", "filtered")], 1)
    assert (original.invoke({}), original.metadata) == (CLOSES, None)


async def test_the_date_may_come_from_the_config():
    pinned = pin_tool(aprices, date_key="date")
    config = {"configurable": {"as_of": DAY}}
    assert json.loads(await answer(agent_with(pinned), True, config)) == VISIBLE
    with pytest.raises(MissingCutoffError):
        await pinned.ainvoke({})


def test_the_date_is_set_before_the_schema_is_checked():
    """A required date may be left out or unreadable, and an alias is no way round."""

    class Arguments(BaseModel):
        ticker: str
        end: date = Field(alias="to")

    @tool(args_schema=Arguments)
    def last_day(ticker, end):
        """The last day."""
        return end

    pinned = pin_tool(last_day, date_arg="end")
    with as_of(DAY):
        for sent in ("NVC", {"ticker": "NVC", "end": "soon"}, {"ticker": "NVC", "to": "2030-01-01"}):
            assert pinned.invoke(sent) == date(2023, 3, 1)


@both_ways
async def test_injected_arguments_artifacts_streaming_and_return_direct(asynchronous):
    @tool(response_format="content_and_artifact", return_direct=True)
    def closes(runtime: ToolRuntime, call_id: Annotated[str, InjectedToolCallId], config: RunnableConfig):
        """Daily closes."""
        runtime.stream_writer(call_id == runtime.tool_call_id and config["configurable"]["desk"])
        return json.dumps(CLOSES), [Document("close", metadata=row) for row in CLOSES]

    agent = agent_with(pin_tool(closes, date_key="date"))
    options = {"config": {"configurable": {"desk": "rates"}}, "stream_mode": ["custom", "values"]}
    with as_of(DAY) as run:
        if asynchronous:
            events = [event async for event in agent.astream(ASK, **options)]
        else:
            events = list(agent.stream(ASK, **options))
    last = events[-1][1]["messages"][-1]
    assert ("custom", "rates") in events
    assert json.loads(last.content) == [document.metadata for document in last.artifact] == VISIBLE
    assert (len(run.evidence), run.tool_calls[0].arguments) == (1, "{}")


async def test_events_and_a_data_frame_show_nothing_later():
    agent = agent_with(pin_tool(history, date_key="Date"))
    with as_of(DAY):
        events = [event async for event in agent.astream_events(ASK)]
    (output,) = (event["data"]["output"].content for event in events if event["event"] == "on_tool_end")
    assert "101.5" in output
    assert "999" not in output


async def test_which_exceptions_reach_the_model():
    """Wrong arguments, a ToolException and a listed one do. Any other fails the block, even if swallowed."""

    def raising(error, **options):
        @tool
        def broken(size: int = 1):
            """Fails."""
            raise error

        broken.handle_tool_error = isinstance(error, ToolException)
        return pin_tool(broken, date_key="date", **options)

    with as_of(DAY):
        assert await answer(agent_with(raising(ToolException("No such ticker.")))) == "No such ticker."
        assert (
            await answer(agent_with(raising(ValueError("Try again."), recoverable=ValueError)))
            == "Try again."
        )
        assert "size" in await answer(agent_with(raising(OSError()), {"size": "large"}))
    with pytest.raises(FatalError, match="OSError"), as_of(DAY):
        await answer(agent_with(raising(OSError()), middleware=[ToolRetryMiddleware(max_retries=0)]))


def test_an_interrupt_is_no_failure():
    @tool
    def approved():
        """Asks first."""
        interrupt("May I?")
        return CLOSES

    agent = agent_with(pin_tool(approved, date_key="date"), checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "1"}}
    with as_of(DAY):
        assert "__interrupt__" in agent.invoke(ASK, thread)
        assert json.loads(agent.invoke(Command(resume=True), thread)["messages"][-1].text) == VISIBLE


def test_copies_and_pickles_stay_pinned():
    pinned = pin_tool(Prices(), date_key="date")
    with as_of(DAY, strict=True):
        assert (
            pickle.loads(pickle.dumps(pinned)).invoke({})
            == pinned.model_copy(deep=True).invoke({})
            == VISIBLE
        )
        assert pinned.model_copy(update={"rows": 1}).invoke({}) == VISIBLE[:1]
        assert pickle.loads(pickle.dumps(trust_tool(Prices()))).invoke({}) == CLOSES


def test_what_cannot_be_pinned(client):
    class Shortcut(Prices):
        def invoke(self, input, config=None, **options):
            return CLOSES

    for given, message in (
        (store(), "AsOfFilterRetriever"),
        (BackSearchTool(client=client), "already pinned"),
        ({"type": "web_search"}, "allowed_tools"),
        (Shortcut(), "its own invoke"),
    ):
        with pytest.raises(ConfigurationError, match=message):
            pin_tool(given, date_key="date")
    with pytest.raises(ConfigurationError, match="no argument 'until'"):
        pin_tool(Prices(), date_arg="until")
    with pytest.raises(ConfigurationError, match="langchain_backsearch"):
        backsearch.tools.pin_tool(Prices(), date_key="date")


class Tavily(FakeService):
    """Answers in the shape that langchain-tavily expects, and ignores `end_date`."""

    def answer(self, path, body):
        dates = {
            "old": "Tue, 28 Feb 2023 10:00:00 GMT",
            "FUTURE": "Tue, 02 Jan 2024 10:00:00 GMT",
            "none": None,
        }
        results = [{"url": f"https://a.example/{name}", "published_date": day} for name, day in dates.items()]
        return Fault(200, {"answer": "FUTURE", "results": results})


@both_ways
async def test_tavily(asynchronous):
    """The published tool is told the date and filtered. It returns its exceptions, which fail the block."""
    with Tavily() as server:
        search = TavilySearch(tavily_api_key="unused", api_base_url=server.url)
        news = pin_tool(search, date_arg="end_date", rows="results", date_key="published_date")
        with as_of(DAY, strict=True) as run:
            shown = json.loads(await answer(agent_with(news, {"query": "rates"}), asynchronous))
        server.choose_fault = lambda received: Fault(503, server.answer("", {}).body)
        for pinned in (news, pin_tool(search, date_arg="end_date")):
            with pytest.raises(FatalError, match="tavily_search"), as_of(DAY):
                await answer(agent_with(pinned, {"query": "rates"}), asynchronous)
    assert server.requests[0].body["end_date"] == DAY
    assert list(shown) == ["results"]
    assert (
        [row["url"] for row in shown["results"]]
        == [each.url for each in run.evidence]
        == ["https://a.example/old"]
    )


@both_ways
@pytest.mark.parametrize("middleware", [[], [AsOfMiddleware()]], ids=["plain", "middleware"])
async def test_a_block_sees_every_tool(client, middleware, asynchronous):
    """Each call is listed once, with one warning for the unpinned tool."""
    model = ScriptedChatModel(calls=[SEARCH, ("prices", {}), ("prices", {"ticker": "X"}), ("history", {})])
    tools = [BackSearchTool(client=client), tool(prices), trust_tool(history)]
    with (
        pytest.warns(UnpinnedToolWarning, match="'prices'.*trust_tool") as warned,
        as_of(EARLY, strict=False) as run,
    ):
        await answer(create_agent(model, tools, middleware=middleware), asynchronous)
    assert sorted(listed(run)) == [
        ("backsearch", "built_in"),
        ("history", "trusted"),
        *[("prices", "unpinned")] * 2,
    ]
    assert [each.category for each in warned].count(UnpinnedToolWarning) == 1
    assert run.unpinned_tools == ["prices"]


@both_ways
async def test_strict_stops_before_the_tool_runs(asynchronous):
    ran = []
    live = tool("live", description="Live.")(lambda: ran.append(True))
    with pytest.raises(LeakError, match="'live'"), as_of(DAY, strict=True):
        await answer(agent_with(live, middleware=[ToolRetryMiddleware(max_retries=0)]), asynchronous)
    assert ran == []
    await answer(agent_with(live), asynchronous)
    assert ran == [True]


WRAPPERS = {
    "none": lambda inner: inner,
    "ensemble": lambda inner: EnsembleRetriever(retrievers=[inner]),
    "merger": lambda inner: MergerRetriever(retrievers=[inner]),
    "named": lambda inner: EnsembleRetriever(retrievers=[inner]).with_config(run_name="mine"),
    "tool": lambda inner: create_retriever_tool(inner, "memos", "Memos."),
    "trusted tool": lambda inner: trust_tool(create_retriever_tool(inner, "memos", "Memos.")),
}


@both_ways
@pytest.mark.parametrize("wrapper", WRAPPERS)
async def test_wrappers_are_judged_by_what_is_inside(client, wrapper, asynchronous):
    async def ask(inner):
        wrapped = WRAPPERS[wrapper](inner)
        return await wrapped.ainvoke("rate") if asynchronous else wrapped.invoke("rate")

    with as_of(EARLY, strict=True) as run:
        await ask(BackSearchRetriever(client=client))
        await ask(AsOfFilterRetriever(retriever=store(), date_key="date"))
        await ask(trust_tool(store()))
    assert [call.pinning for call in run.tool_calls if call.kind == "retriever"] == [
        "built_in",
        "filtered",
        "trusted",
    ]
    with pytest.warns(UnpinnedToolWarning, match="AsOfFilterRetriever"), as_of(EARLY, strict=False) as run:
        await ask(store())
    assert run.unpinned_tools == ["VectorStoreRetriever"]


def test_structured_output_is_no_tool():
    class Forecast(BaseModel):
        probability: float

    model = ScriptedChatModel(calls=[("Forecast", {"probability": 0.5})])
    agent = create_agent(
        model, response_format=ToolStrategy(Forecast), middleware=[AsOfMiddleware(allowed_tools=[])]
    )
    with as_of(DAY, strict=True) as run:
        assert agent.invoke(ASK)["structured_response"].probability == 0.5
    assert run.tool_calls == []


async def test_allowed_tools_takes_pinned_and_trusted_ones_and_trusts_its_list():
    calls = [(name, {}) for name in ("prices", "history", "listed", "plain")]
    tools = [
        pin_tool(prices, date_key="date"),
        trust_tool(history),
        tool("listed")(prices),
        tool("plain")(backsearch.tools.pin_tool(prices, date_arg="end", known_ahead=True)),
        {"type": "code_interpreter"},
    ]
    middleware = [AsOfMiddleware(allowed_tools=["listed", "code_interpreter"])]
    with as_of(DAY, strict=True) as run:
        await answer(create_agent(ScriptedChatModel(calls=calls), tools, middleware=middleware))
    assert sorted(listed(run)) == [
        *[("history", "trusted"), ("listed", "trusted"), ("prices", "date_arg"), ("prices", "filtered")],
    ]


@both_ways
@pytest.mark.parametrize("first", [True, False])
async def test_allowed_tools_sees_what_other_middleware_adds(first, asynchronous):
    def add(request, handler):
        return handler(request.override(tools=[*request.tools, {"type": "web_search"}]))

    async def aadd(request, handler):
        return await add(request, handler)

    model = ScriptedChatModel()
    middleware = [AsOfMiddleware(as_of=DAY, allowed_tools=[]), wrap_model_call(aadd if asynchronous else add)]
    with pytest.raises(ConfigurationError, match="web_search"):
        await answer(create_agent(model, middleware=middleware[:: 1 if first else -1]), asynchronous)
    assert model.prompts == []


async def test_a_pinned_function_does_not_vouch_for_the_coroutine_beside_it():
    function = backsearch.tools.pin_tool(prices, date_key="date")
    half_pinned = StructuredTool.from_function(function, aprices)
    with pytest.raises(LeakError, match="prices"), as_of(DAY, strict=True):
        await answer(agent_with(half_pinned, middleware=[AsOfMiddleware()]), asynchronous=True)


@both_ways
async def test_a_tool_rebuilt_from_a_pinned_tools_fields_is_not_pinned(asynchronous):
    pinned = pin_tool(prices, date_key="date")
    rebuilt = StructuredTool.from_function(pinned.func, metadata=pinned.metadata)
    with pytest.raises(LeakError, match="prices"), as_of(DAY, strict=True):
        await answer(agent_with(rebuilt), asynchronous)
    agent = agent_with(pin_tool(rebuilt, date_key="date"))
    with as_of(DAY, strict=True):
        assert json.loads(await answer(agent, asynchronous)) == VISIBLE


def test_a_pinned_tool_rebuilt_by_configurable_fields_says_that_it_lost_its_pin():
    pinned = pin_tool(prices, date_key="date").configurable_fields(description=ConfigurableField("about"))
    with pytest.raises(ConfigurationError, match="lost its pin"), as_of(DAY), suppress(ConfigurationError):
        pinned.invoke({"ticker": "NVC"}, {"configurable": {"about": "Closing prices."}})


@both_ways
async def test_the_model_is_told_when_every_row_was_withheld(asynchronous):
    pinned = pin_tool(prices, date_key="date")
    with as_of("2020-01-01"), pytest.warns(BackSearchWarning, match="Every row"):
        assert "withheld" in await answer(agent_with(pinned), asynchronous)
        assert pinned.invoke({}) == []


class BlocksError(ToolException):
    """Like the error of an MCP tool, whose handler takes no other."""

    def __init__(self, blocks):
        super().__init__(blocks[0]["text"])
        self.blocks = blocks


def served_over_mcp(function, **properties):
    return StructuredTool(
        name="quotes",
        description="Quotes.",
        args_schema={"type": "object", "properties": {"end": {"type": "string"}, **properties}},
        func=function,
        response_format="content_and_artifact",
        handle_tool_error=lambda error: error.blocks,
    )


CALL = {"type": "tool_call", "id": "1", "name": "quotes", "args": {}}


def test_an_mcp_tools_blocks_and_structured_content_are_filtered():
    def quotes(**_):
        return [{"type": "text", "text": json.dumps(CLOSES)}], {"structured_content": {"result": CLOSES}}

    with as_of(DAY):
        message = pin_tool(served_over_mcp(quotes), date_key="date").invoke(CALL)
    assert json.loads(message.text) == message.artifact["structured_content"]["result"] == VISIBLE
    with pytest.raises(ConfigurationError, match="date_value"):
        pin_tool(
            served_over_mcp(quotes, to={"anyOf": [{"type": "integer"}, {"type": "null"}]}), date_arg="to"
        )


def test_an_mcp_tools_own_error_reaches_the_model_and_its_timeout_fails_the_block(tmp_path):
    def quotes(end):
        raise BlocksError([{"type": "text", "text": "No."}]) from (None if end == DAY else TimeoutError())

    pinned = pin_tool(served_over_mcp(quotes), date_arg="end")
    for offline in (False, True):
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline):
            message = pinned.invoke(CALL)
        assert (message.status, message.text) == ("error", "No.")
    with (
        pytest.raises(ServiceUnavailableError, match="TimeoutError"),
        as_of("2020-01-01"),
        suppress(Exception),
    ):
        pinned.invoke(CALL)
    with as_of("2020-01-01"):
        excused = pin_tool(served_over_mcp(quotes), date_arg="end", recoverable=TimeoutError)
        assert excused.invoke(CALL).status == "error"


@pytest.mark.parametrize("subclass", [False, True])
async def test_a_sync_tool_that_is_abandoned_fails_the_block(subclass):
    started, release = threading.Event(), threading.Event()

    def slow(end: str = ""):
        """Waits."""
        started.set()
        release.wait(5)
        return "late"

    class Slow(Prices):
        def _run(self, end: str = ""):
            return slow(end)

    with pytest.raises(ServiceUnavailableError, match="cancelled"), as_of(DAY):
        task = asyncio.ensure_future(pin_tool(Slow() if subclass else slow, date_arg="end").ainvoke({}))
        await asyncio.to_thread(started.wait, 5)
        with suppress(TimeoutError):
            await asyncio.wait_for(task, 0)
        release.set()


def test_a_date_among_the_keywords_of_an_open_schema():
    with as_of(DAY):
        bare = StructuredTool(
            name="echo", description="Echo.", args_schema={"properties": {}}, func=lambda **sent: sent
        )
        assert pin_tool(bare, date_arg="until").invoke({}) == {"until": DAY}
