"""LangChain and LlamaIndex in a plain block, with no middleware or mixin."""

import asyncio
import json
import threading
from contextlib import suppress
from typing import TypedDict
from uuid import uuid4

import pytest
import requests
from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import CachePolicy, Command
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.chat_engine import (
    CondensePlusContextChatEngine,
    CondenseQuestionChatEngine,
    SimpleChatEngine,
)
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.tools import FunctionTool, QueryEngineTool
from llama_index.llms.openai import OpenAI

import langchain_backsearch
import llama_index_backsearch
from backsearch import (
    LeakError,
    MissingCutoffError,
    ServiceUnavailableError,
    UnpinnedToolWarning,
    as_of,
)
from backsearch.tools import pin_tool
from tests.pinning.prices import CLOSES, DAY, listed, prices
from tests.support.providers import MARK
from tests.support.service import EARLY, LATE, Fault

ASK = {"messages": ["Well?"]}
pinned_prices = pin_tool(prices, date_key="date")


@pytest.fixture
def model(world):
    return ChatOpenAI(model="gpt-4o", base_url=f"{world.url}/v1", api_key="unused", max_retries=0)


@pytest.fixture
def llm(world):
    return OpenAI(model="gpt-4o", api_base=f"{world.url}/v1", api_key="unused", max_retries=0)


def test_a_thread_moves_forward_but_never_back(world, model):
    """Its replies are too short to tell by their text, so the tool call's id gives it away."""
    world.calls, world.reply = [("prices", {})], "Yes."
    agent = create_agent(model, [pinned_prices], checkpointer=InMemorySaver())
    for day in (EARLY, LATE):
        with as_of(day):
            agent.invoke(ASK, {"configurable": {"thread_id": "forward"}})
    with as_of(LATE):
        agent.invoke(ASK, {"configurable": {"thread_id": "back"}})
    sent = len(world.prompts)
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        agent.invoke(ASK, {"configurable": {"thread_id": "back"}})
    assert len(world.prompts) == sent


@pytest.mark.parametrize("research", ["search", "retriever", "rows"])
def test_a_node_cache_cannot_serve_a_later_answer(world, model, client, service, research):
    class State(TypedDict):
        notes: str

    service.captures[1] = {**service.captures[1], "text": f"{MARK}: {uuid4().hex} {uuid4().hex}"}
    rows = [{"date": day, "note": uuid4().hex} for day in ("2026-01-01", "2026-03-01")]
    look = {
        "search": lambda: langchain_backsearch.BackSearchTool(client=client).invoke("rate"),
        "retriever": lambda: (
            langchain_backsearch.BackSearchRetriever(client=client).invoke("rate")[0].page_content
        ),
        "rows": lambda: json.dumps(pin_tool(lambda: rows, date_key="date", delay=0)()),
    }[research]
    graph = StateGraph(State).add_node("look", lambda state: {"notes": look()}, cache_policy=CachePolicy())
    graph.add_node("think", lambda state: {"notes": model.invoke(f"Notes: {state['notes']}").text})
    graph = graph.add_edge(START, "look").add_edge("look", "think").compile(cache=InMemoryCache())
    with as_of(LATE):
        graph.invoke({"notes": ""})
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        graph.invoke({"notes": ""})
    assert len(world.prompts) == 1


async def test_a_reused_memory(world, llm):
    agent, memory = FunctionAgent(tools=[], llm=llm), ChatMemoryBuffer.from_defaults(token_limit=10_000)
    for day in (EARLY, LATE):
        with as_of(day):
            await agent.run("Well?", memory=memory)
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        await agent.run("Well?", memory=memory)
    assert len(world.prompts) == 2


@pytest.mark.parametrize(
    "kind", [SimpleChatEngine, CondensePlusContextChatEngine, CondenseQuestionChatEngine]
)
def test_a_reused_chat_engine(world, llm, client, kind):
    retriever = llama_index_backsearch.BackSearchRetriever(client=client)
    engine = kind.from_defaults(
        retriever=retriever,
        query_engine=RetrieverQueryEngine.from_args(retriever, llm),
        llm=llm,
        memory=ChatMemoryBuffer.from_defaults(),
    )
    with as_of(LATE):
        engine.chat("Well?")
    sent = len(world.prompts)
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        engine.chat("And?")
    assert len(world.prompts) == sent


def test_a_streaming_engine_that_is_read_after_its_block_belongs_to_it(world, llm, client):
    retriever = llama_index_backsearch.BackSearchRetriever(client=client)
    with as_of(EARLY) as run:
        response = RetrieverQueryEngine.from_args(retriever, llm, streaming=True).query("Well?")
    assert "committee" in str(response)
    assert run.usage.model_calls == len(world.prompts) == 1


async def test_an_agent_left_over_from_its_block_cannot_answer_without_its_search(world, llm, client):
    world.calls = [("backsearch", {"query": "rate"})]
    with as_of(EARLY) as run:
        handler = FunctionAgent(tools=[llama_index_backsearch.BackSearchTool(client=client)], llm=llm).run(
            "Well?"
        )
    with pytest.raises(Exception, match=r"Connection error|No cutoff"):
        await handler
    assert isinstance(run.fatal_errors[0], MissingCutoffError)
    assert len(world.prompts) == 1


async def test_no_model_reads_the_refusal_of_a_llamaindex_tool(world, llm):
    world.calls = [("prices", {})]
    with pytest.raises(LeakError, match="'prices'"), as_of(DAY):
        await FunctionAgent(tools=[prices], llm=llm).run("Well?")
    assert len(world.prompts) == 1


@tool
def transfer_to_sales(reason: str, runtime: ToolRuntime) -> Command:
    """Hand over."""
    note = ToolMessage(f"Transferred to sales: {reason}", tool_call_id=runtime.tool_call_id)
    return Command(update={"messages": [*runtime.state["messages"], note]}, goto="model")


@tool
def transfer_with_prices(runtime: ToolRuntime) -> Command:
    """Hand over."""
    return Command(update={"messages": [ToolMessage(str(CLOSES), tool_call_id=runtime.tool_call_id)]})


def test_hand_offs_and_the_to_do_list_need_no_trust_unless_they_bring_data(world, model):
    todos = [{"content": "Look", "status": "pending"}]
    world.calls = [("write_todos", {"todos": todos}), ("transfer_to_sales", {"reason": "Order 66."})]
    agent = create_agent(model, [transfer_to_sales, transfer_with_prices], middleware=[TodoListMiddleware()])
    with as_of(DAY) as run:
        agent.invoke(ASK)
    assert listed(run) == [("transfer_to_sales", "wrapper")]
    assert "Transferred to sales" in world.prompts[-1]
    world.calls = [("transfer_with_prices", {})]
    with pytest.raises(LeakError, match="transfer_with_prices"), as_of(DAY):
        agent.invoke(ASK)


def closes(ticker: str = "NVC") -> str:
    """A wrapper that only rewords."""
    return "\n".join(
        f"{ticker} closed at {row['close']:.2f} on {row['date']}" for row in pinned_prices(ticker)
    )


def closes_and_more(ticker: str = "NVC") -> str:
    """A wrapper that adds data of its own."""
    return f"{pinned_prices(ticker)} {CLOSES[-1]}"


CALLERS = {
    "langchain": lambda function: tool(function).invoke({"ticker": "NVC"}),
    "async langchain": lambda function: asyncio.run(tool(function).ainvoke({"ticker": "NVC"})),
    "llamaindex": lambda function: FunctionTool.from_defaults(function)(ticker="NVC"),
    "async llamaindex": lambda function: asyncio.run(
        FunctionTool.from_defaults(function).acall(ticker="NVC")
    ),
}
each_framework = pytest.mark.parametrize("call", CALLERS.values(), ids=CALLERS)


@each_framework
def test_a_pinned_function_inside_a_tool_is_listed_once(call):
    for function, around in ((pinned_prices, []), (closes, [("closes", "wrapper")])):
        with as_of(DAY) as run:
            call(function)
        assert listed(run) == [*around, ("prices", "filtered")]
    with pytest.raises(LeakError, match="closes_and_more"), as_of(DAY):
        call(closes_and_more)


@each_framework
def test_an_allowed_tool_may_make_requests_but_not_swallow_an_outage(world, call):
    def news(ticker: str) -> str:
        """Live."""
        return requests.get(world.url + path).text

    path = "/feed"
    with as_of(DAY, allowed_tools=[news]) as run:
        call(news)
    assert (listed(run), run.unpinned_hosts, world.paths) == ([("news", "trusted")], {}, ["/feed"])
    path = "/status/503"
    with pytest.raises(ServiceUnavailableError, match="'news'"), as_of(DAY, allowed_tools=["news"]):
        call(news)


def test_a_survey_lists_each_tool_and_host_with_its_line(world, model):
    def news() -> str:
        """Live."""
        return requests.get(f"{world.url}/feed").text

    world.calls = [("news", {})]
    with pytest.warns(UnpinnedToolWarning), as_of(DAY, strict=False) as run:
        create_agent(model, [news]).invoke(ASK)
    line = news.__code__.co_firstlineno
    assert run.unpinned_calls["news"].startswith(__file__)
    assert run.unpinned_hosts == {world.host: f"{__file__}:{line + 2}"}


@pytest.mark.parametrize(
    "wrap",
    [
        langchain_backsearch.trust_tool,
        lambda function: langchain_backsearch.pin_tool(function, date_arg="end"),
    ],
)
async def test_a_sync_tool_that_is_abandoned_fails_the_block(wrap):
    go = threading.Event()

    def slow(end: str = "") -> str:
        """Slow."""
        go.wait(10)
        return "Late."

    with pytest.raises(ServiceUnavailableError, match="cancelled"), as_of(DAY):
        with suppress(TimeoutError):
            await asyncio.wait_for(wrap(slow).ainvoke({}), 0.05)
        go.set()


def test_one_field_of_a_later_row_or_reply_is_later_history(world, model):
    headline, rationale = (f"The committee has carried motion {uuid4().hex} by six votes." for _ in range(2))
    news = pin_tool(lambda: [{"date": LATE, "text": headline}], date_key="date")
    world.reply = json.dumps({"probability": 0.9, "why": rationale})
    with as_of(LATE):
        news()
        model.invoke("Well?")
    for field in (headline, rationale):
        with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
            model.invoke(f"Notes:\n- {field}")
    assert len(world.prompts) == 1


def test_an_old_row_may_be_served_again_at_an_earlier_date(world, model):
    headline = f"The committee has put off motion {uuid4().hex} until the spring."
    news = pin_tool(lambda: [{"date": "2026-01-02", "text": headline}], date_key="date")
    for day in (LATE, EARLY):
        with as_of(day):
            model.invoke(f"- {news()[0]['text']}")
    assert len(world.prompts) == 2


def test_the_usual_retrieval_tools_need_no_trust(client):
    retriever = langchain_backsearch.BackSearchRetriever(client=client)

    @tool(response_format="content_and_artifact")
    def with_sources(query: str):
        """Retrieve."""
        documents = retriever.invoke(query)
        return "\n".join(f"Source: {d.metadata}\nContent: {d.page_content}" for d in documents), documents

    @tool
    def shortened(query: str):
        """Retrieve."""
        return langchain_backsearch.BackSearchRetriever(client=client).invoke(query)[0].page_content[:2]

    with as_of(EARLY) as run:
        assert all(each.invoke("rate") for each in (with_sources, shortened))
    assert run.unpinned_tools == []


def test_a_wrapper_cannot_pass_a_file_through_a_model(model, tmp_path):
    (tmp_path / "notes.txt").write_text(MARK)

    @tool
    def brief():
        """Sum up."""
        return model.invoke(f"{pinned_prices()} {(tmp_path / 'notes.txt').read_text()}").text

    with pytest.raises(LeakError, match="'brief'"), as_of(DAY):
        brief.invoke({})


async def test_the_outage_of_a_model_inside_a_tool_fails_the_block(world, llm, client, service):
    down = OpenAI(model="gpt-4o", api_base=f"{service.url}/v1", api_key="unused", max_retries=0)
    service.choose_fault = lambda sent: (
        Fault(503, {}, {"connection": "close"}) if "messages" in sent.body else None
    )
    engine = RetrieverQueryEngine.from_args(llama_index_backsearch.BackSearchRetriever(client=client), down)
    world.calls = [("docs", {"input": "rate"})]
    with pytest.raises(ServiceUnavailableError, match="'docs'"), as_of(EARLY):
        await FunctionAgent(tools=[QueryEngineTool.from_defaults(engine, name="docs")], llm=llm).run("Well?")
    assert len(world.prompts) == 1
