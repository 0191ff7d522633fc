"""Other people's tools in LlamaIndex: pinning them, and seeing the ones that are not pinned."""

import pickle

import pytest
from llama_index.core import MockEmbedding, Settings, SummaryIndex, VectorStoreIndex
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ReActAgent
from llama_index.core.postprocessor import PrevNextNodePostprocessor
from llama_index.core.program.function_program import FunctionCallingProgram
from llama_index.core.query_engine import CustomQueryEngine, RetrieverQueryEngine
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.schema import NodeRelationship, TextNode
from llama_index.core.tools import (
    BaseTool,
    FunctionTool,
    QueryEngineTool,
    RetrieverTool,
    ToolMetadata,
    ToolOutput,
)
from llama_index.core.tools.tool_spec.load_and_search import LoadAndSearchToolSpec
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from pydantic import BaseModel

import backsearch.tools
from backsearch import (
    BackSearchWarning,
    ConfigurationError,
    FatalError,
    LeakError,
    MissingCutoffError,
    UnpinnedToolWarning,
    as_of,
)
from llama_index_backsearch import (
    AsOfFilterRetriever,
    BackFetchTool,
    BackSearchRetriever,
    BackSearchTool,
    StopOnFatalError,
    pin_tool,
    trust_tool,
)
from tests.pinning.prices import CLOSES, DAY, VISIBLE, aprices, history, listed, prices
from tests.support.llamaindex_model import SEARCH, ScriptedLLM
from tests.support.service import EARLY, EARLY_PAGE


class StoppingAgent(StopOnFatalError, FunctionAgent):
    pass


async def answer(tool, arguments=None, kind=FunctionAgent):
    llm = ScriptedLLM(calls=[(tool.metadata.name, arguments or {})])
    return str(await kind(tools=[tool], llm=llm).run("Well?"))


def store():
    nodes = [TextNode(text=str(row["close"]), metadata={"date": row["date"]}) for row in CLOSES]
    return VectorStoreIndex(nodes, embed_model=MockEmbedding(embed_dim=4)).as_retriever(similarity_top_k=3)


class HandWritten(BaseTool):
    metadata = ToolMetadata("Daily closes.", "closes")

    def __call__(self, input):
        failed = input != "NVC"
        rows = "No such ticker." if failed else CLOSES
        return ToolOutput("closes", str(rows), raw_input={}, raw_output=rows, is_error=failed)


@pytest.mark.parametrize("kind", [FunctionAgent, ReActAgent])
@pytest.mark.parametrize("function", [prices, aprices])
async def test_a_pinned_tool_in_an_agent(function, kind):
    """It is the same kind of tool, is listed once, and leaves the original as it was."""
    original = FunctionTool.from_defaults(function)
    pinned = pin_tool(original, date_arg="end", date_key="date")
    assert isinstance(pinned, FunctionTool)
    assert pinned.metadata == original.metadata
    with as_of(DAY, strict=True) as run:
        assert (await answer(pinned, {"end": "2024-06-01"}, kind)).endswith(str(VISIBLE))
        assert pinned("NVC").raw_output == VISIBLE
    assert listed(run) == [(function.__name__, "filtered")] * 2
    assert all(DAY in call.arguments for call in run.tool_calls)
    assert original().raw_output == CLOSES
    with pytest.raises(MissingCutoffError):
        pinned()


async def test_context_callback_partial_params_and_return_direct():
    async def closes(ctx: Context, desk: str, end: str):
        await ctx.store.set("desk", desk)
        return [*CLOSES, {"date": end}]

    original = FunctionTool.from_defaults(
        closes,
        partial_params={"desk": "rates"},
        callback=lambda rows: f"{len(rows)} rows",
        return_direct=True,
    )
    llm = ScriptedLLM(calls=[("closes", {})])
    agent = FunctionAgent(tools=[pin_tool(original, date_arg="end", date_key="date")], llm=llm)
    context = Context(agent)
    with as_of(DAY) as run:
        assert str(await agent.run("Well?", ctx=context)) == "3 rows"
    assert (await context.store.get("desk"), len(llm.prompts)) == ("rates", 1)
    assert run.tool_calls[0].arguments == f'{{"end":"{DAY}"}}'


async def test_waiting_for_a_human_is_no_failure():
    async def approved(ctx: Context):
        await ctx.wait_for_event(HumanResponseEvent, waiter_event=InputRequiredEvent())
        return CLOSES

    agent = FunctionAgent(
        tools=[pin_tool(approved, date_key="date")], llm=ScriptedLLM(calls=[("approved", {})])
    )
    with as_of(DAY):
        handler = agent.run("Well?")
        async for event in handler.stream_events():
            if isinstance(event, InputRequiredEvent):
                handler.ctx.send_event(HumanResponseEvent())
        assert str(await handler) == str(VISIBLE)


async def test_other_kinds_of_tool():
    """A retriever tool's nodes are filtered, so its store needs no pin; an error output passes."""
    memos = pin_tool(RetrieverTool.from_defaults(store(), name="memos"), date_key="date")
    closes = pin_tool(HandWritten(), date_key="date")
    with as_of(DAY, strict=True) as run:
        for shown in (await answer(memos, {"input": "memo"}), memos("memo").content):
            assert "101.5" in shown
            assert "999" not in shown
        assert await answer(closes, {"input": "NVC"}) == str(VISIBLE)
        refusal = closes("X")
    assert (refusal.is_error, refusal.content) == (True, "No such ticker.")
    assert listed(run) == [("memos", "filtered")] * 2 + [("closes", "filtered")] * 2


async def test_which_exceptions_reach_the_model():
    """Wrong arguments and a listed exception do. Any other fails the block, and stops the mixin's agent."""

    def broken():
        raise OSError("Try again.")

    with as_of(DAY):
        assert "size" in await answer(pin_tool(broken, date_key="date"), {"size": 1})
        assert await answer(pin_tool(broken, date_key="date", recoverable=OSError)) == "Try again."
    with pytest.raises(FatalError, match="OSError"), as_of(DAY):
        await answer(pin_tool(broken, date_key="date"))
    with pytest.raises(FatalError, match="OSError"):
        await answer(pin_tool(broken, date_key="date", as_of=DAY), kind=StoppingAgent)


def test_pickles_stay_pinned():
    original = FunctionTool.from_defaults(prices, async_fn=aprices, fn_schema=Forecast)
    tools = [
        pin_tool(original, date_key="date"),
        trust_tool(original),
        pin_tool(HandWritten(), date_key="date"),
    ]
    with as_of(DAY, strict=True):
        outputs = [tool("NVC").raw_output for tool in pickle.loads(pickle.dumps(tools))]
    assert outputs == [VISIBLE, CLOSES, VISIBLE]


def test_what_cannot_be_pinned(client):
    for given, message in (
        (store(), "AsOfFilterRetriever"),
        (BackSearchTool(client=client), "already"),
        (3, "int"),
    ):
        with pytest.raises(ConfigurationError, match=message):
            pin_tool(given, date_key="date")
    with pytest.raises(ConfigurationError, match="no argument 'until'"):
        pin_tool(prices, date_arg="until")


async def test_a_block_sees_every_tool(client):
    """Each call is listed once, sync functions included, with one warning for each unpinned tool."""
    calls = [
        SEARCH,
        ("prices", {}),
        ("prices", {}),
        ("history", {}),
        ("aprices", {}),
        ("closes", {"input": "NVC"}),
    ]
    plain = backsearch.tools.pin_tool(aprices, date_key="date")
    tools = [BackSearchTool(client=client), prices, trust_tool(history), plain, HandWritten()]
    with pytest.warns(UnpinnedToolWarning) as warned, as_of(EARLY, strict=False) as run:
        await FunctionAgent(tools=tools, llm=ScriptedLLM(calls=calls)).run("Well?")
    assert sorted(listed(run)) == [
        *[
            ("aprices", "filtered"),
            ("backsearch", "built_in"),
            ("closes", "unpinned"),
            ("history", "trusted"),
        ],
        *[("prices", "unpinned")] * 2,
    ]
    assert [each.category for each in warned].count(UnpinnedToolWarning) == 2
    assert sorted(run.unpinned_tools) == ["closes", "prices"]


def test_an_unpinned_tool_is_stopped_before_it_runs():
    ran = []
    with pytest.raises(LeakError, match="'live'"), as_of(DAY) as run:
        FunctionTool.from_defaults(lambda ticker: ran.append(ticker), name="live")(ticker="NVC")
    assert (ran, run.tool_calls[0].arguments) == ([], '{"ticker":"NVC"}')


@pytest.mark.parametrize("on_error", ["raise", "record"])
async def test_strict_fails_the_block_and_the_mixin_keeps_the_result_from_the_model(on_error):
    with pytest.raises(LeakError, match="prices"), as_of(DAY, strict=True):
        await answer(FunctionTool.from_defaults(prices))
    llm = ScriptedLLM(calls=[("prices", {})])
    with pytest.raises(LeakError, match="prices"), as_of(DAY, strict=True, on_error=on_error):
        await StoppingAgent(tools=[prices], llm=llm).run("Well?")
    assert len(llm.prompts) == 1


def engine_tool(retriever):
    return QueryEngineTool.from_defaults(RetrieverQueryEngine.from_args(retriever, llm=ScriptedLLM()))


WRAPPERS = {
    "retriever tool": RetrieverTool.from_defaults,
    "engine tool": engine_tool,
    "fusion": lambda inner: engine_tool(QueryFusionRetriever([inner], llm=ScriptedLLM(), num_queries=1)),
    "trusted tool": lambda inner: trust_tool(RetrieverTool.from_defaults(inner)),
}


@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
async def test_wrappers_are_judged_by_what_is_inside(client, wrapper, asynchronous):
    async def ask(inner):
        wrapped = WRAPPERS[wrapper](inner)
        inner.get_prompts()
        return await wrapped.acall("rate") if asynchronous else wrapped("rate")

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
    assert run.unpinned_tools == ["VectorIndexRetriever"]


def test_an_engine_that_runs_no_retriever_is_reported():
    """It reads its data directly, as a SQL engine does."""

    class Table(CustomQueryEngine):
        def custom_query(self, query_str):
            return str(CLOSES)

    with (
        pytest.warns(UnpinnedToolWarning, match="without running a retriever|uses CLOSES"),
        as_of(DAY, strict=False) as run,
    ):
        QueryEngineTool.from_defaults(Table(), name="table")("closes")
        Table().query("closes")
    assert run.unpinned_tools == ["table", "Table"]
    with as_of(DAY, strict=True):
        trust_tool(QueryEngineTool.from_defaults(Table()))("closes")
        QueryEngineTool.from_defaults(trust_tool(Table()))("closes")


class Forecast(BaseModel):
    probability: float


async def test_hand_offs_and_structured_output_are_not_reported():
    first = FunctionAgent(
        name="a", description="A", llm=ScriptedLLM(calls=[("handoff", {"to_agent": "b", "reason": "Yours."})])
    )
    second = FunctionAgent(name="b", description="B", llm=ScriptedLLM(), can_handoff_to=[])
    llm = ScriptedLLM(calls=[("Forecast", {"probability": 0.5})])
    with as_of(DAY, strict=True) as run:
        assert (await AgentWorkflow([first, second], root_agent="a").run("Well?")).current_agent_name == "b"
        assert FunctionCallingProgram.from_defaults(Forecast, "Well?", llm=llm)().probability == 0.5
    assert run.tool_calls == []


def test_load_and_search_is_reported(client, monkeypatch):
    """Its index holds our tool's raw output as Python writes it, which is no text that was served."""
    monkeypatch.setattr(Settings, "_llm", ScriptedLLM())
    load, read = LoadAndSearchToolSpec.from_defaults(
        BackFetchTool(client=client), SummaryIndex
    ).to_tool_list()
    with pytest.warns(UnpinnedToolWarning), as_of(EARLY, strict=False) as run:
        load(url=EARLY_PAGE["url"])
        read(query="rate")
    assert run.unpinned_tools == ["SummaryIndexRetriever"]


async def test_a_pinned_function_does_not_vouch_for_the_async_one_beside_it():
    function = backsearch.tools.pin_tool(prices, date_key="date")
    with pytest.raises(LeakError, match="prices"), as_of(DAY, strict=True):
        await answer(FunctionTool.from_defaults(function, async_fn=aprices))
    both = FunctionTool.from_defaults(function, async_fn=backsearch.tools.pin_tool(aprices, date_key="date"))
    with as_of(DAY, strict=True):
        assert await answer(both) == await answer(FunctionTool.from_defaults(function)) == str(VISIBLE)


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_postprocessor_that_adds_nodes_after_the_filter_is_reported(asynchronous):
    early, late = (TextNode(text=str(row["close"]), metadata={"date": row["date"]}) for row in CLOSES[1:])
    early.relationships[NodeRelationship.NEXT] = late.as_related_node_info()
    index = SummaryIndex([early, late])
    retriever = AsOfFilterRetriever(retriever=index.as_retriever(), date_key="date")
    neighbours = PrevNextNodePostprocessor(docstore=index.docstore)

    async def query(postprocessor):
        engine = RetrieverQueryEngine.from_args(retriever, ScriptedLLM(), node_postprocessors=[postprocessor])
        return await engine.aquery("Well?") if asynchronous else engine.query("Well?")

    with pytest.raises(LeakError, match="document store"), as_of(DAY, strict=True):
        await query(neighbours)
    with as_of(DAY, strict=True) as run:
        await query(trust_tool(neighbours))
    assert listed(run) == [("AsOfFilterRetriever", "filtered"), ("PrevNextNodePostprocessor", "trusted")]


async def test_the_model_is_told_when_every_row_was_withheld():
    with as_of("2020-01-01"), pytest.warns(BackSearchWarning, match="Every row"):
        for tool, arguments in ((prices, {}), (aprices, {}), (HandWritten(), {"input": "NVC"})):
            assert "withheld" in await answer(pin_tool(tool, date_key="date"), arguments)
        assert pin_tool(prices, date_key="date")().raw_output == []


def test_recording_leaves_another_kind_of_tools_raw_output_alone(tmp_path):
    pinned = pin_tool(HandWritten(), date_arg="input", date_value=lambda cutoff: "NVC", known_ahead=True)
    with as_of(DAY, cache=tmp_path / "evidence.db"):
        assert pinned("").raw_output is CLOSES
    with as_of(DAY, cache=tmp_path / "evidence.db", offline=True):
        assert pinned("").content == str(CLOSES)
