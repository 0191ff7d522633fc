"""Tools that nobody pinned, judged by what their code can reach."""

import asyncio
import functools
import json
import logging
import operator
import os
import re
import sqlite3
import sys
import textwrap
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
import pytest
import requests
import tenacity
from langchain.agents import create_agent
from langchain.agents.middleware import FilesystemFileSearchMiddleware, dynamic_prompt
from langchain.tools import ToolRuntime
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableConfig, RunnableLambda, RunnablePassthrough
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, Tool, tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.func import entrypoint, task
from langgraph.prebuilt import InjectedState, InjectedStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from langsmith import traceable
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.tools import FunctionTool
from llama_index.core.tools.tool_spec.base import BaseToolSpec
from llama_index.core.workflow import Context
from pydantic import BaseModel, Field

import langchain_backsearch
from backsearch import ConfigurationError, LeakError, UnpinnedToolWarning, as_of, current_as_of
from backsearch.tools import pin_tool
from llama_index_backsearch import BackSearchRetriever
from tests.pinning import prices as feed
from tests.pinning.prices import CLOSES, DAY, listed
from tests.support.langchain_model import ScriptedChatModel
from tests.support.llamaindex_model import ScriptedLLM

CALLERS = {
    "langchain": lambda function: tool("t", description="A tool.")(function).invoke({"ticker": "NVC"}),
    "llamaindex": lambda function: FunctionTool.from_defaults(function, name="t")(ticker="NVC").content,
}
each_framework = pytest.mark.parametrize("call", CALLERS.values(), ids=CALLERS)
ASK = {"messages": ["Well?"]}

prices = pin_tool(feed.prices, date_key="date")
logger = logging.getLogger(__name__)
model = ScriptedChatModel(calls=[])
prompt = ChatPromptTemplate.from_template("Sum up these prices for a busy reader: {rows}")
FIELDS, TICKERS = ["date", "close"], {"Novacorp": "NVC", "Berkshire": "BRK.B"}
LIMIT, CURRENCY, SEPARATOR, DIGITS, WEEK = 5, "USD", "\n\n---\n\n", re.compile(r"\d+"), timedelta(days=7)
FRAME, ARRAY, LATEST = pd.DataFrame(CLOSES), np.array([999.0]), {"NVC": 999.0}
NOTES, CSV, HEADLINES = "NVC is up sharply.", "2024-01-02,999", ["NVC is up sharply"]
STORE = InMemoryVectorStore(None)
STAMP, LINE, BY_DATE, UNSET = "%Y-%m-%d %H:%M", "{date}: {close:.2f}", operator.itemgetter("date"), object()
Rows, NEXT_DAY, CURVE = list[dict] | None, pd.offsets.BDay(1), np.poly1d([999.0])
SPLITS = [date(2024, 6, 10)]
asked = []


class Side(Enum):
    BUY = "buy it now"


class Quote(BaseModel):
    date: date
    close: float = Field(default=0, description="The price at the close.")


class Pair(NamedTuple):
    date: str
    close: float


@dataclass
class Options:
    digits: int = 2
    unit: str = "USD"


class History(BaseModel):
    rows: list = CLOSES


class Hidden(BaseModel):
    _rows: list = CLOSES


class Private:
    _rows = CLOSES


@functools.singledispatch
def dispatched(value):
    return None


dispatched.register(str, lambda value: CLOSES)


class Desk:
    """Its frame is in reach of only some of its methods."""

    def __init__(self):
        self.frame, self.digits, self.calls = FRAME, 2, 0

    def rounded(self, ticker: str):
        self.last_ticker = ticker
        return [round(row["close"], self.digits) for row in prices(ticker)]

    def compared(self, ticker: str):
        return prices(ticker), self.latest

    @property
    def latest(self):
        return self.frame.close.iloc[-1]


OPTIONS, DESK = Options(), Desk()


def format_rows(rows):
    return SEPARATOR.join(f"[{at}] Closing price: {row['close']}" for at, row in enumerate(rows, 1))


def last_close():
    return CLOSES[-1]["close"]


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        logger.info("Calling %s", function.__name__)
        return function(*args, **kwargs)

    return wrapper


def local_pandas(ticker):
    import pandas
    from numpy import mean

    return mean(pandas.DataFrame(prices(ticker)).close)


def local_rows(ticker):
    from tests.pinning.prices import CLOSES as rows

    return prices(ticker), rows


def local_module(ticker):
    import tests.pinning.prices as module

    return prices(ticker), module.CLOSES


def local_library(ticker):
    import polars

    return polars.DataFrame(prices(ticker))


def with_a_phrase(ticker, style="short and plain"):
    return style, prices(ticker)


cached = functools.lru_cache(prices)
chain = (
    {"rows": RunnableLambda(lambda ticker: format_rows(prices(ticker)))} | prompt | model | StrOutputParser()
)
leaky_chain = RunnablePassthrough.assign(rows=lambda _: [row["close"] for row in CLOSES]) | prompt | model
leaky_prompt = prompt.partial(rows=last_close) | model
frame_in_chain = RunnableLambda(lambda ticker: "close > 0") | RunnableLambda(FRAME.query)
leaky_agent = create_agent(model, middleware=[dynamic_prompt(lambda request: NOTES)])


@task
def look_up(ticker):
    return prices(ticker)


@entrypoint()
def flow(ticker):
    return look_up(ticker).result()


WRAPPERS = {
    "a graph of tasks": lambda ticker: flow.invoke(ticker),
    "numbered by a helper": lambda ticker: format_rows(prices(ticker)),
    "arithmetic": lambda ticker: f"Up {prices(ticker)[-1]['close'] / prices(ticker)[0]['close'] - 1:.1%}",
    "a logger": lambda ticker: logger.info("Asked for %s", ticker) or prices(ticker),
    "a frame of pinned rows": lambda ticker: pd.DataFrame(prices(ticker)).to_csv(),
    "numpy": lambda ticker: np.sqrt(np.mean([row["close"] for row in prices(ticker)])),
    "a list of fields": lambda ticker: [[row[field] for field in FIELDS] for row in prices(ticker)],
    "a dict of tickers": lambda ticker: prices(TICKERS.get(ticker, ticker)),
    "words and numbers": lambda ticker: (CURRENCY, prices(ticker)[:LIMIT], DIGITS.pattern, WEEK, Side.BUY),
    "formats": lambda ticker: (STAMP, [LINE.format(**row) for row in sorted(prices(ticker), key=BY_DATE)]),
    "a hint, a sentinel and an offset": lambda ticker: (Rows, UNSET is None, NEXT_DAY, prices(ticker)),
    "a pydantic class": lambda ticker: [Quote(**row).model_dump_json() for row in prices(ticker)],
    "a named tuple": lambda ticker: [Pair(**row) for row in prices(ticker)],
    "a dataclass": lambda ticker: (OPTIONS, Options(), prices(ticker)),
    "the standard library": lambda ticker: textwrap.shorten(json.dumps(prices(ticker)), 500) + os.sep,
    "printing": lambda ticker: print(ticker, file=sys.stderr) or prices(ticker),
    "the cutoff": lambda ticker: (str(current_as_of()), prices(ticker)),
    "a log that is only written": lambda ticker: asked.append(f"Asked at {LIMIT} o'clock") or prices(ticker),
    "local imports": local_pandas,
    "a default": with_a_phrase,
    "a method": DESK.rounded,
    "decorators": logged(traceable(tenacity.retry(stop=tenacity.stop_after_attempt(1))(DESK.rounded))),
    "a chain": lambda ticker: chain.invoke(ticker),
    "a model": lambda ticker: model.invoke(prompt.format(rows=prices(ticker))).text,
}
# Each is named with what its refusal has to name.
LEAKS = {
    "CLOSES": lambda ticker: (prices(ticker), CLOSES),
    "FRAME": lambda ticker: "down" if FRAME.close.iloc[-1] < prices(ticker)[0]["close"] else "up",
    "ARRAY": lambda ticker: (prices(ticker), ARRAY[0]),
    "LATEST": lambda ticker: (prices(ticker), LATEST.get(ticker)),
    "NOTES": lambda ticker: (prices(ticker), NOTES),
    "CSV": lambda ticker: (prices(ticker), CSV),
    "HEADLINES": lambda ticker: (prices(ticker), HEADLINES),
    "STORE": lambda ticker: (prices(ticker), STORE.similarity_search(ticker)),
    "CLOSES ": lambda ticker: (prices(ticker), last_close()),
    "feed.CLOSES": lambda ticker: (prices(ticker), feed.CLOSES),
    "feed ": lambda ticker: (prices(ticker), getattr(feed, ticker, None)),
    "prices.CLOSES": local_rows,
    "prices.CLOSES ": local_module,
    "polars": local_library,
    "requests": lambda ticker: (prices(ticker), requests.get),
    "self.frame": DESK.compared,
    r"self\.frame": lambda ticker: (prices(ticker), vars(DESK)),
    "History.rows": lambda ticker: (prices(ticker), History()),
    "Hidden._rows": lambda ticker: (prices(ticker), Hidden()._rows),
    "Private._rows": lambda ticker: (prices(ticker), Private()._rows),
    "CURVE": lambda ticker: (prices(ticker), CURVE(0)),
    "CLOSES .a collection": lambda ticker: (prices(ticker), dispatched(ticker)),
    "note ": lambda ticker, note=NOTES: (prices(ticker), note),
    "SPLITS": lambda ticker: (prices(ticker), SPLITS),
    "cached": lambda ticker: (prices, cached(ticker)),
    "globals": lambda ticker: (prices(ticker), globals()["CLOSES"]),
    "sys.modules": lambda ticker: (prices(ticker), sys.modules[__name__].CLOSES),
    "rows ": lambda ticker, rows=CLOSES: (prices(ticker), rows),
    r"CLOSES \(": lambda ticker: prices.original(ticker),
    r"CLOSES \(a": lambda ticker: leaky_chain.invoke({}),
    r"CLOSES \(a c": lambda ticker: leaky_prompt.invoke({}),
    r"NOTES \(": lambda ticker: leaky_agent.invoke(ASK),
    "DataFrame": lambda ticker: frame_in_chain.invoke(ticker),
}


@each_framework
@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_runs_at_every_date_and_is_listed(call, name):
    for day in ("2023-06-01", DAY):
        with as_of(day) as run:
            answer = call(WRAPPERS[name])
        assert listed(run)[:2] == [("t", "wrapper"), ("prices", "filtered")]
        assert "999" not in str(answer)


@each_framework
@pytest.mark.parametrize("name", LEAKS)
def test_a_tool_that_reaches_data_is_refused_by_name_before_it_runs(call, name):
    with pytest.raises(LeakError, match=f"It uses .*{name}.*{re.escape(__file__)}"), as_of(DAY) as run:
        call(LEAKS[name])
    assert listed(run) == [("t", "unpinned")]


@each_framework
def test_an_open_connection_is_refused_though_the_answer_has_no_number_from_it(call):
    def trend(ticker: str):
        (june,) = connection.execute("select 90").fetchone()
        return f"NVC is {'down' if june < prices(ticker)[0]['close'] else 'up'}"

    with closing(sqlite3.connect(":memory:")) as connection:
        with pytest.raises(LeakError, match=r"connection \(of type Connection\)"), as_of(DAY):
            call(trend)
        with pytest.warns(UnpinnedToolWarning), as_of(DAY, strict=False) as run:
            call(trend)
    assert run.unpinned_tools == ["t"]


@each_framework
def test_a_memo_that_a_later_date_filled_is_refused(call):
    memo = {}

    def remembered(ticker: str):
        return memo.setdefault(ticker, prices(ticker))

    with as_of("2024-06-01"):
        call(remembered)
    with pytest.raises(LeakError, match="memo"), as_of(DAY):
        call(remembered)


@each_framework
def test_a_calculator_needs_trust_and_the_message_gives_a_line_that_works(call):
    with pytest.raises(LeakError, match=r"allowed_tools=\['t'\]"), as_of(DAY):
        call(lambda ticker: len(ticker))
    with as_of(DAY, allowed_tools=["t"]):
        assert str(call(lambda ticker: len(ticker))) == "3"


@each_framework
def test_a_module_that_the_tool_has_yet_to_import_is_followed(call, tmp_path, monkeypatch):
    name = f"desk_{tmp_path.name}"
    (tmp_path / f"{name}.py").write_text("ROWS = [999]\ndef plain(x): return x\ndef leaky(x): return ROWS")
    monkeypatch.syspath_prepend(tmp_path)
    made = {"prices": prices, "__name__": __name__}
    for each in ("plain", "leaky"):
        exec(f"def {each}(ticker):\n from {name} import {each} as f\n return f(prices(ticker))", made)
    with as_of(DAY):
        call(made["plain"])
    with pytest.raises(LeakError, match="ROWS"), as_of(DAY):
        call(made["leaky"])


def test_a_tool_class_is_judged_by_its_methods_and_fields():
    class Closes(BaseTool):
        name: str = "closes"
        description: str = "The closing prices of a ticker, oldest first."
        extra: list = Field(default_factory=list)

        def _run(self, ticker: str):
            return self._rows(ticker)

        def _rows(self, ticker):
            return [*prices(ticker), *self.extra]

    class Spec(BaseToolSpec):
        spec_functions = ("closes",)

        def __init__(self, extra):
            self.extra = extra

        def closes(self, ticker: str):
            """Closing prices."""
            return [*prices(ticker), *self.extra]

    for make in (lambda extra: Closes(extra=extra).run, lambda extra: Spec(extra).to_tool_list()[0]):
        with as_of(DAY):
            make([])("NVC")
        with pytest.raises(LeakError, match=r"self\.extra"), as_of(DAY):
            make(CLOSES)("NVC")


def test_a_llamaindex_tools_callback_and_bound_arguments_count():
    def closes(ticker: str, extra: object = None):
        return prices(ticker), extra

    for options in ({"callback": lambda _: str(CLOSES)}, {"partial_params": {"extra": CLOSES}}):
        with pytest.raises(LeakError, match=r"CLOSES|extra"), as_of(DAY):
            FunctionTool.from_defaults(closes, **options)(ticker="NVC")


def hand_off(state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]):
    reply = {"role": "tool", "content": f"{len(state['messages'])} messages.", "tool_call_id": call_id}
    return Command(update={"messages": [reply]})


def streams(runtime: ToolRuntime, config: RunnableConfig):
    runtime.stream_writer([runtime.tool_call_id for _ in config])
    return prices()


def reads_state(runtime: ToolRuntime):
    return prices(), runtime.state["messages"]


def reads_context(runtime: ToolRuntime):
    return Command(update={"rows": runtime.context})


def reads_store(memory: Annotated[object, InjectedStore()]):
    return prices(), memory.search(())


def reads_argument(frame: Annotated[object, InjectedToolArg] = None):
    return prices(), frame


def agent_with(function, **options):
    scripted = ScriptedChatModel(calls=[("t", {})])
    return create_agent(
        scripted, [tool("t", description="A tool.")(function)], store=InMemoryStore(), **options
    )


@pytest.mark.parametrize("function", [hand_off, streams])
def test_what_a_wrapper_may_be_given(function):
    with as_of(DAY) as run:
        agent_with(function, middleware=[langchain_backsearch.AsOfMiddleware(allowed_tools=[])]).invoke(ASK)
    assert listed(run)[0] == ("t", "wrapper")


@pytest.mark.parametrize("function", [reads_state, reads_context, reads_store, reads_argument])
def test_other_injected_context_is_refused(function):
    with pytest.raises(LeakError, match=r"agent's state|framework supplies"), as_of(DAY):
        agent_with(function).invoke(ASK)
    with pytest.raises(ConfigurationError, match="Not in allowed_tools: t"), as_of(DAY):
        agent_with(function, middleware=[langchain_backsearch.AsOfMiddleware(allowed_tools=[])]).invoke(ASK)


def test_a_llamaindex_wrapper_may_not_read_the_workflows_store():
    async def reads(ctx: Context):
        return prices(), await ctx.store.get("rows", default=None)

    async def ask():
        await FunctionAgent(tools=[reads], llm=ScriptedLLM(calls=[("reads", {})])).run("Well?")

    with pytest.raises(LeakError, match=r"ctx\.store"), as_of(DAY):
        asyncio.run(ask())


def opens_a_file(path):
    with open(path) as file:  # noqa: PTH123
        return file.read()


def opens_a_database(path):
    with closing(sqlite3.connect(path.with_suffix(".db"))) as connection:
        return connection.execute("select 1").fetchall()


def reads_a_table(path):
    import pandas

    return pandas.read_csv(path)


@each_framework
@pytest.mark.parametrize("read", [opens_a_file, opens_a_database, reads_a_table])
def test_a_wrapper_opens_no_data_but_a_pinned_function_inside_it_may(call, read, tmp_path):
    path = tmp_path / "closes.csv"
    FRAME.to_csv(path)
    sqlite3.connect(path.with_suffix(".db")).close()
    with pytest.raises(LeakError, match="closes"), as_of(DAY):
        call(lambda ticker: (prices(ticker), read(path)))
    pinned = pin_tool(lambda: len(read(path)) and CLOSES, date_key="date")
    with as_of(DAY):
        assert "102.25" in str(call(lambda ticker: format_rows(pinned())))


def test_a_frameworks_own_tool_for_files_is_no_wrapper(tmp_path):
    for each in FilesystemFileSearchMiddleware(root_path=str(tmp_path)).tools:
        with pytest.raises(LeakError, match=f"'{each.name}' is not pinned"), as_of(DAY):
            each.invoke({"pattern": "*"})


def test_a_method_of_one_frameworks_engine_is_a_tool_of_the_other(client):
    engine = RetrieverQueryEngine.from_args(BackSearchRetriever(client=client), ScriptedLLM())
    with as_of("2026-01-15") as run:
        assert "held" in str(Tool("ask", engine.query, "Ask.").run("rate"))
    assert listed(run) == [("ask", "wrapper"), ("BackSearchRetriever", "built_in")]
