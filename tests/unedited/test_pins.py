import asyncio
import functools
import inspect
import pickle
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.tools import StructuredTool

from backsearch import ConfigurationError, LeakError, as_of, current_as_of
from backsearch._block.records import record_model
from backsearch._block.redirects import is_pinned_by_path, original_of

FEED = '''
import datetime, functools

LOADED_ON = datetime.date.today()
ROWS = [{"time": day, "close": 1} for day in ("2026-01-10", "2026-01-20", "2026-03-10")]
calls = []

def prices(ticker, end="2026-12-31", *, field="close"):
    """Daily prices."""
    calls.append(end)
    return ROWS

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

@logged
def decorated(ticker):
    return ROWS

@functools.lru_cache
def cached(ticker):
    return ROWS

async def aprices(ticker):
    return ROWS

def stream(ticker):
    yield from ROWS

async def astream(ticker):
    for row in ROWS:
        yield row

class Base:
    def rows(self):
        return ROWS

class Feed(Base):
    def rows(self):
        return super().rows()

    @classmethod
    def latest(cls):
        return ROWS

    @property
    def info(self):
        return ROWS

    @functools.cache
    def remembered(self):
        return ROWS

VENDORS = {"prices": [prices], "cached": cached}
'''
BY_TIME = {"date_key": "time"}


@pytest.fixture
def feed(tmp_path, monkeypatch):
    (tmp_path / "fund_feed.py").write_text(textwrap.dedent(FEED))
    monkeypatch.syspath_prepend(tmp_path)
    yield functools.partial(__import__, "fund_feed")
    sys.modules.pop("fund_feed", None)


def test_a_pin_reaches_every_copy_of_the_function_for_this_block_only(feed):
    prices = feed().prices
    copies = [prices, feed().VENDORS["prices"][0], functools.partial(prices, field="open")]
    before = inspect.signature(prices), inspect.getsource(prices), prices.__code__
    with as_of("2026-01-15", pins={"fund_feed:prices": {"date_arg": "end", **BY_TIME}}) as run:
        assert [copy("NVC") for copy in copies] == [feed().ROWS[:1]] * 3
        assert is_pinned_by_path(prices)
        with as_of("2026-01-01"), pytest.warns(match="withheld"):
            assert prices("NVC") == []
    assert [(call.name, call.pinning) for call in run.tool_calls] == [("prices", "filtered")] * 4
    with as_of("2026-01-15"):
        assert prices("NVC") == feed().ROWS
        assert not is_pinned_by_path(prices)
    assert prices("NVC") == feed().ROWS
    assert feed().calls == ["2026-01-15"] * 3 + ["2026-01-01"] + ["2026-12-31"] * 2
    assert (inspect.signature(prices), inspect.getsource(prices), original_of(prices).__code__) == before
    assert pickle.loads(pickle.dumps(prices)) is prices


async def collect(rows):
    return [row async for row in rows]


CALLS = {
    "decorated": lambda feed: feed.decorated("NVC"),
    "cached": lambda feed: feed.VENDORS["cached"]("NVC"),
    "aprices": lambda feed: asyncio.run(feed.aprices("NVC")),
    "stream": lambda feed: list(feed.stream("NVC")),
    "astream": lambda feed: asyncio.run(collect(feed.astream("NVC"))),
    "Feed.rows": lambda feed: feed.Feed().rows(),
    "Feed.latest": lambda feed: feed.Feed.latest(),
    "Feed.info": lambda feed: feed.Feed().info,
    "Feed.remembered": lambda feed: feed.Feed().remembered(),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_kind_of_function_can_be_pinned_or_replaced(feed, name):
    call = functools.partial(CALLS[name], feed())
    assert call() == feed().ROWS
    with as_of("2026-01-15", pins={f"fund_feed:{name}": BY_TIME}):
        assert call() == feed().ROWS[:1]
    with as_of("2026-01-15", pins={f"fund_feed:{name}": "Not available."}) as run:
        assert call() in ("Not available.", ["Not available."])
    assert [each.pinning for each in run.tool_calls] == ["replaced"]
    assert call() == feed().ROWS


def test_blocks_that_run_at_once_each_have_their_own_pin(feed):
    cases = [
        ("2026-01-15", BY_TIME),
        ("2026-02-15", BY_TIME),
        ("2026-01-15", "No."),
        ("2026-01-15", None),
    ] * 4
    everyone = threading.Barrier(len(cases))

    def read(day, pin):
        with as_of(day, pins=pin and {"fund_feed:prices": pin}):
            everyone.wait(60)
            return feed().prices("NVC")

    with ThreadPoolExecutor(len(cases)) as pool:
        seen = list(pool.map(read, *zip(*cases, strict=True)))
    rows = feed().ROWS
    assert seen == [rows[:1], rows[:2], "No.", rows] * 4


def test_a_pinned_function_is_replayed(feed, tmp_path):
    for offline in (False, True):
        with as_of(
            "2026-01-15", pins={"fund_feed:prices": BY_TIME}, cache=tmp_path / "e.db", offline=offline
        ):
            assert feed().prices("NVC") == feed().ROWS[:1]
    assert len(feed().calls) == 1


def test_a_frameworks_tool_passes_if_its_function_is_pinned_by_path(feed):
    tool = StructuredTool.from_function(feed().prices)
    with as_of("2026-01-15", pins={"fund_feed:prices": BY_TIME}):
        assert tool.invoke({"ticker": "NVC"}) == feed().ROWS[:1]
    with pytest.raises(LeakError), as_of("2026-01-15"):
        tool.invoke({"ticker": "NVC"})


def test_a_module_that_a_pin_imports_does_not_keep_the_blocks_date(feed):
    with as_of("2020-01-15", clock=True, pins={"fund_feed:prices": BY_TIME}):
        assert feed().LOADED_ON.year > 2020


@pytest.mark.parametrize(
    ("pins", "problem"),
    [
        ({"no_such_module:prices": BY_TIME}, "cannot be imported"),
        ({"fund_feed:price": "No."}, "no attribute 'price'"),
        ({"fund_feed.prices": "No."}, '"fund_feed:prices"'),
        ({"fund_feed:ROWS": "No."}, "is a list"),
        ({"fund_feed:Feed": "No."}, "is a type"),
        ({"fund_feed:prices": {"date_arg": "until"}}, "no argument 'until'"),
        ({"fund_feed:prices": {}}, "Say how to pin"),
        ({"get_news": {"datekey": "time"}}, "datekey"),
        ({"fund_feed:prices": "No.", "fund_feed:VENDORS": "No."}, "is a dict"),
    ],
)
def test_a_pin_that_cannot_work_is_refused_before_the_block_begins(feed, pins, problem):
    with (
        pytest.raises(ConfigurationError, match=f"Cannot use the pin for .*{problem}"),
        as_of("2026-01-15", pins=pins),
    ):
        pytest.fail("The block began.")
    assert current_as_of() is None


def test_a_pin_by_name_fails_a_run_that_used_no_framework(monkeypatch):
    def run():
        with as_of("2026-01-15", pins={"search.news": "No."}):
            record_model("a model")

    monkeypatch.setattr("backsearch._unedited.pins.ADAPTERS", ["json"])
    run()
    monkeypatch.setattr("backsearch._unedited.pins.ADAPTERS", ["a_framework_that_is_not_imported"])
    with pytest.raises(ConfigurationError, match="had no effect"):
        run()


def test_an_inner_block_cannot_change_a_pin_through_another_name(feed):
    feed().alias = feed().prices
    with as_of("2026-01-15", pins={"fund_feed:prices": "No."}):
        with pytest.raises(ConfigurationError, match="same function"):
            with as_of("2026-01-15", pins={"fund_feed:alias": {"date_arg": "end"}}):
                pass


def test_a_cached_function_is_refused_if_a_copy_would_be_missed(feed):
    held = functools.partial(feed().cached, "NVC")
    with pytest.raises(ConfigurationError, match="partial holds it"):
        with as_of("2026-01-15", pins={"fund_feed:cached": BY_TIME}):
            held()
