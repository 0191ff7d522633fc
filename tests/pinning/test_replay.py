"""`pin_tool(cache=)`: a replay gives what the first run saw, without running the tool."""

import functools
import inspect
import pickle
import sqlite3
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Annotated
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
import time_machine
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.documents import Document
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, ToolException, tool
from llama_index.core import schema
from pydantic import BaseModel, Field

import langchain_backsearch
import llama_index_backsearch
from backsearch import BackSearchWarning, CacheMissError, ConfigurationError, FatalError, as_of
from backsearch._pinning.dating import Dating
from backsearch.tools import pin_tool, trust_tool
from tests.pinning.prices import CLOSES, DAY, VISIBLE, aprices, history, prices
from tests.support.langchain_model import ScriptedChatModel

SOURCE = {schema.NodeRelationship.SOURCE: schema.RelatedNodeInfo(node_id="report")}


class Stock(BaseModel):
    symbol: str


class Side(Enum):
    BUY = 1


@dataclass(frozen=True)
class Lot:
    side: Side
    held: timedelta
    orders: set
    note: bytes


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "evidence.db"


def serving(*outputs):
    """A tool that has only so many answers to give."""
    remaining = list(outputs)

    def feed(end: str = ""):
        """A feed."""
        if isinstance(output := remaining.pop(0), Exception):
            raise output
        return output

    return feed


async def test_a_replay_has_the_same_records_and_the_file_holds_nothing_later(cache, monkeypatch):
    runs = []
    for offline in ("0", "1"):
        monkeypatch.setenv("BACKSEARCH_OFFLINE", offline)
        monkeypatch.setenv("BACKSEARCH_CACHE", str(cache))
        pinned, apinned = (pin_tool(each, date_key="date", cache=True) for each in (prices, aprices))
        with as_of(DAY) as run:
            assert pickle.loads(pickle.dumps(pinned))() == await apinned() == VISIBLE
        runs.append((run.evidence, run.tool_calls, run.usage.withheld))
    assert runs[0] == runs[1]
    assert not any(b"2024-01-02" in file.read_bytes() for file in cache.parent.iterdir())


@pytest.mark.parametrize("changed", [{"cutoff": "2024-06-01"}, {"ticker": "X"}, {"delay": "1d"}])
def test_another_call_is_a_miss_that_fails_the_block(cache, changed):
    def call(cutoff=DAY, ticker="NVC", **options):
        with as_of(cutoff), suppress(Exception):
            pin_tool(prices, date_key="date", cache=cache, **options)(ticker)

    call()
    with pytest.raises(CacheMissError):
        call(offline=True, **changed)


@pytest.mark.parametrize(
    "output",
    [
        "text",
        None,
        {"$type": "date", 1: (2, Decimal("0.10")), date(2023, 1, 1): [np.int64(3), np.float32(0.5)]},
        datetime(2023, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")),
        [
            Stock(symbol="A"),
            Lot(Side.BUY, timedelta(1), {UUID(int=1)}, b"x"),
            pd.Timestamp(1, tz="Asia/Tokyo"),
        ],
        pd.DataFrame(
            {
                "rating": pd.Categorical(["B", "A"], ["C", "B", "A"], ordered=True),
                "at": pd.to_datetime([1, None], utc=True).tz_convert(timezone(timedelta(hours=2))),
                "took": pd.to_timedelta([1, 2]),
                "day": [date(2023, 1, 1), None],
            },
            pd.period_range("2020Q1", periods=2, freq="Q"),
        ),
        pd.Series([1.5, np.nan], pd.date_range("2023-01-01", periods=2)),
        history(),
        history()["Close"],
        history().iloc[:0],
        history().reset_index().assign(Note=["a", None, "c"], Split=pd.array([1, None, 2], dtype="Int64")),
        pd.concat({"NVC": history() / 3}, axis=1).set_index(pd.Index(list("abc")), append=True),
    ],
    ids=lambda output: type(output).__name__,
)
def test_answers_come_back_as_they_were(cache, output):
    feed = serving(output)
    for offline in (False, True):
        with as_of(DAY, cache=cache, offline=offline):
            answer = pin_tool(feed, date_arg="end", known_ahead=True)()
        assert answer.equals(output) if hasattr(output, "equals") else answer == output
        assert repr(answer) == repr(output)
        if isinstance(output, pd.DataFrame):
            pd.testing.assert_frame_equal(answer, output, check_exact=True)


def test_a_failure_is_not_kept(cache):
    pinned = pin_tool(
        serving(OSError(), object(), "fine"), date_arg="end", cache=cache, cache_key="v1", as_of=DAY
    )
    with pytest.raises(FatalError, match="OSError"):
        pinned()
    with pytest.raises(ConfigurationError, match="cannot store the object"):
        pinned()
    assert pinned() == pinned() == "fine"


@pytest.mark.parametrize("passing", [KeyError("NVC"), [], "No data.", "41.2"], ids=str)
def test_a_tool_runs_again_in_every_online_run(cache, passing):
    feed = serving(passing, "second", "third")

    def ask(**options):
        with as_of(DAY, cache=cache, **options):
            try:
                return str(pin_tool(feed, date_arg="end", recoverable=LookupError)())
            except KeyError as error:
                return str(error)

    assert [ask(), ask(offline=True), ask(), ask()] == [str(passing), str(passing), "second", "third"]


SETTINGS = {}


def test_a_ticker_that_is_no_argument_never_gets_anothers_rows(cache):
    pinned = pin_tool(lambda end="": SETTINGS["ticker"], date_arg="end")
    for offline in (False, False, True):
        with as_of(DAY, cache=cache, offline=offline):
            for SETTINGS["ticker"] in ("AAPL", "MSFT"):
                assert pinned() == SETTINGS["ticker"]


def test_a_cache_key_reuses_the_answer_to_the_same_name_key_and_arguments(cache):
    calls = []

    def quote(ticker, market="US", end=""):
        calls.append(f"{ticker} {market}")
        return calls[-1]

    def ask(function, *arguments, cache_key="v1"):
        with as_of(DAY, cache=cache):
            return pin_tool(function, date_arg="end", cache_key=cache_key)(*arguments)

    rewritten = functools.wraps(quote)(lambda ticker, market="US", end="": "new code")
    assert [ask(quote, "A"), ask(quote, "A"), ask(rewritten, "A"), ask(quote, "B")] == ["A US"] * 3 + ["B US"]
    assert ask(rewritten, "A", cache_key="v2") == "new code"
    for market in ("JP", "DE", "JP"):
        assert ask(functools.partial(quote, market=market), "A") == f"A {market}"
    assert calls == ["A US", "B US", "A JP", "A DE"]


@pytest.mark.parametrize("first", [[], KeyError("busy")], ids=str)
def test_a_cache_key_reuses_no_error_and_no_empty_table(cache, first):
    pinned = pin_tool(
        serving(first, CLOSES), date_key="date", recoverable=KeyError, cache=cache, cache_key="v1", as_of=DAY
    )
    with suppress(KeyError):
        pinned()
    assert pinned() == pinned() == VISIBLE


def test_a_day_that_is_not_over_is_asked_for_again(cache):
    today = datetime.now(UTC).date()
    pinned = pin_tool(serving(CLOSES[:1], CLOSES), date_key="date", cache=cache, cache_key="v1", as_of=today)
    assert [pinned(), pinned()] == [CLOSES[:1], CLOSES]


def test_an_agents_clock_that_is_set_back_does_not_reopen_the_day(cache):
    pinned = pin_tool(serving(CLOSES[:1], CLOSES), date_key="date", cache=cache, cache_key="v1", as_of=DAY)
    with time_machine.travel(datetime.fromisoformat(DAY).replace(tzinfo=UTC)):
        assert [pinned(), pinned()] == [CLOSES[:1]] * 2


def test_a_retry_replays_as_it_went(cache):
    pinned = pin_tool(serving(KeyError("busy"), "fine"), date_arg="end", recoverable=KeyError)
    for offline in (False, True):
        with as_of(DAY, cache=cache, offline=offline):
            with pytest.raises(KeyError, match="busy"):
                pinned()
            assert pinned() == "fine"


def test_the_blocks_file_never_changes_a_run(cache):
    """What it cannot key or store is a warning when recording, and a miss in a replay."""
    output, lock = object(), threading.Lock()
    unstorable = pin_tool(lambda end: output, date_arg="end")
    unkeyable = pin_tool(lambda held, end: "fine", date_arg="end")
    with as_of(DAY, cache=cache), pytest.warns(BackSearchWarning, match="not recorded") as warned:
        assert (unstorable(), unkeyable(lock)) == (output, "fine")
        assert pin_tool(lambda: CLOSES, date_key="date")()[0] is CLOSES[0]
    assert len(warned) == 2
    for call in (unstorable, lambda: unkeyable(lock)):
        with pytest.raises(CacheMissError), as_of(DAY, cache=cache, offline=True):
            call()
    with as_of(DAY, cache=cache, offline=True):
        assert pin_tool(prices, date_key="date", cache=False)() == VISIBLE
    with pytest.raises(ConfigurationError, match="lock"):
        pin_tool(lambda held, end: "fine", date_arg="end", cache=cache, as_of=DAY)(lock)


class Ticker:
    def __init__(self, symbol):
        self.symbol, self.calls = symbol, 0

    def quote(self, end=""):
        self.calls += 1
        return self.symbol


class Bond(Stock):
    pass


def name_of(thing, end=""):
    return f"{type(thing).__name__} {getattr(thing, 'symbol', thing)}"


def closure(held):
    def quote(end=""):
        return str(held)

    return quote


class ClosingConnection(sqlite3.Connection):
    def __del__(self):
        self.close()  # or Python 3.13 warns during some later test


def on_connection(symbol):
    db = sqlite3.connect(":memory:", factory=ClosingConnection, check_same_thread=False)
    db.execute(f"create view quotes as select '{symbol}'")
    return functools.partial(lambda db, end="": db.execute("select * from quotes").fetchone()[0], db)


@pytest.mark.parametrize(
    "make",
    [
        lambda: [(name_of, Ticker("A")), (name_of, Ticker("B"))],
        lambda: [(name_of, Stock(symbol="A")), (name_of, Bond(symbol="A"))],
        lambda: [(functools.partial(name_of, "A"),), (functools.partial(name_of, "B"),)],
        lambda: [(functools.partial(name_of, Ticker(symbol)),) for symbol in "AB"],
        lambda: [(lambda end="": "A",), (lambda end="": "B",)],
        lambda: [(lambda end="", symbol=symbol: symbol,) for symbol in "AB"],
        lambda: [(closure("A"),), (closure("B"),)],
        lambda: [(closure([{"close": 1}]),), (closure([{"close": 2}]),)],
        lambda: [(closure(history()),), (closure(history() * 2),)],
        lambda: [(Ticker("A").quote,), (Ticker("B").quote,)],
        lambda: [(on_connection("A"),), (on_connection("B"),)],
        lambda: [((lambda run: lambda end="": run())(on_connection(symbol)),) for symbol in "AB"],
    ],
)
def test_no_call_gets_anothers_answer(cache, make):
    """Each pass builds its tools anew, as another process would."""
    expected = [function(*arguments) for function, *arguments in make()]
    assert expected[0] != expected[1]
    for offline in (False, False, True):
        with as_of(DAY, cache=cache, offline=offline):
            assert [
                pin_tool(function, date_arg="end", known_ahead=True)(*arguments)
                for function, *arguments in make()
            ] == expected


def test_a_tools_own_count_of_calls_is_no_setting_but_a_changed_setting_is(cache):
    ticker = Ticker("A")
    pinned = pin_tool(ticker.quote, date_arg="end")
    for offline in (False, True):
        with as_of(DAY, cache=cache, offline=offline):
            assert (pinned(), ticker.calls) == ("A", 1)
    ticker.symbol = "B"
    with pytest.raises(CacheMissError), as_of(DAY, cache=cache, offline=True):
        pinned()


def test_secrets_are_keyed_but_never_shown(cache):
    def quote(ticker: str, api_key: str, token: str = "ETH", end: str = ""):
        if ticker == "X":
            raise LookupError(f"No X for {api_key} at https://feed.example/?apikey={api_key}")
        return [{"date": "2023-02-28", "tier": api_key[-1]}]

    def pinned(key):
        return pin_tool(functools.partial(quote, api_key=key), date_key="date", recoverable=LookupError)

    with as_of(DAY, cache=cache) as run:
        assert [pinned(f"hunter2-{tier}")("A")[0]["tier"] for tier in "ab"] == ["a", "b"]
        assert [pinned("")("B", api_key=f"hunter2-{tier}")[0]["tier"] for tier in "ab"] == ["a", "b"]
        trust_tool(quote)("A", "hunter2-c")
        with pytest.raises(LookupError) as caught:
            pinned("hunter2-a")("X")
    assert list(inspect.signature(pinned("hunter2-a")).parameters) == ["ticker", "token", "end"]
    assert "hunter2" not in f"{run.tool_calls} {run.evidence} {caught.value} {pinned('hunter2-a')!r}"
    assert not any(b"hunter2" in file.read_bytes() for file in cache.parent.iterdir())


def test_langchain_settings_aliases_and_injected_values_are_keyed(cache):
    class Arguments(BaseModel):
        symbols: list[str] = Field(alias="tickers")
        token: Annotated[str, InjectedToolArg] = ""
        end: str = ""

    class Quotes(BaseTool):
        name: str = "quotes"
        description: str = "Quotes."
        args_schema: type = Arguments
        market: str = "US"

        def _run(self, config: RunnableConfig, symbols=(), token="", end=""):
            return f"{self.market} {symbols} {token} {config['configurable'].get('desk')}"

    calls = [
        ({}, {}, {}),
        ({"market": "JP"}, {}, {}),
        ({}, {"tickers": ["B"]}, {}),
        ({}, {"token": "ETH"}, {}),
        ({}, {}, {"desk": "fx"}),
    ]
    answers = []
    for offline in (False, True):
        with as_of(DAY, cache=cache, offline=offline):
            for settings, sent, configurable in calls:
                pinned = langchain_backsearch.pin_tool(Quotes(**settings), date_arg="end")
                config = {"configurable": {**configurable, "thread_id": str(offline)}}
                answers.append(pinned.invoke({"tickers": ["A"], **sent}, config))
    unpinned = [
        Quotes(**settings).invoke({"tickers": ["A"], **sent}, {"configurable": configurable})
        for settings, sent, configurable in calls
    ]
    assert answers[:5] == answers[5:] == unpinned
    assert len(set(answers)) >= 4  # the oldest LangChain drops an argument that is sent by its alias


def test_a_graphs_state_is_keyed_without_its_ids(cache):
    @tool
    def asked(runtime: ToolRuntime, end: str = ""):
        """The question."""
        return runtime.state["messages"][0].text

    pinned = langchain_backsearch.pin_tool(asked, date_arg="end")
    for offline in (False, True):
        for question in ("Oil?", "Gas?"):
            agent = create_agent(ScriptedChatModel(calls=[("asked", {})]), [pinned])
            with as_of(DAY, cache=cache, offline=offline):
                assert agent.invoke({"messages": [question]})["messages"][-1].text == question


def test_langchain_documents_artifacts_and_errors(cache):
    documents = [Document("close", metadata=row, id=row["date"]) for row in CLOSES]
    feed = tool(serving((CLOSES, documents), ToolException("None.")), response_format="content_and_artifact")
    feed.handle_tool_error = True
    for offline in (False, True):
        pinned = langchain_backsearch.pin_tool(feed, date_key="date", cache=cache, offline=offline, as_of=DAY)
        found, refused = (
            pinned.invoke({"type": "tool_call", "name": "feed", "id": str(offline), "args": {"end": end}})
            for end in "ab"
        )
        assert (found.artifact, refused.status, refused.content) == (documents[:2], "error", "None.")


@pytest.mark.parametrize(
    "make",
    [
        lambda row: schema.Document(text="close", metadata=row),
        lambda row: schema.NodeWithScore(
            node=schema.TextNode(text="close", metadata=row, relationships=SOURCE), score=0.5
        ),
    ],
)
async def test_llamaindex_nodes(cache, make):
    nodes = list(map(make, CLOSES))
    pinned = llama_index_backsearch.pin_tool(
        serving(nodes), date_key="date", cache=cache, cache_key="v1", as_of=DAY
    )
    assert pinned().raw_output == (await pinned.acall()).raw_output == nodes[:2]


def test_offline_needs_a_cache():
    with pytest.raises(ConfigurationError, match="needs cache="):
        pin_tool(prices, date_key="date", offline=True)


def test_replayed_rows_are_checked_again(cache, monkeypatch):
    """The file may have come from anyone, such as a release whose filter let a later row through."""
    with monkeypatch.context() as faulty, as_of(DAY):
        faulty.setattr(Dating, "instant_of", lambda *_, **__: datetime(2020, 1, 1, tzinfo=UTC))
        assert pin_tool(prices, date_key="date", cache=cache)() == CLOSES
    with as_of(DAY) as run:
        assert pin_tool(prices, date_key="date", cache=cache, offline=True)() == VISIBLE
    assert run.usage.withheld == 1
