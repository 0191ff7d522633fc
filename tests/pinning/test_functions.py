"""The rules of `pin_tool` and `trust_tool`, on plain functions."""

import asyncio
import functools
import inspect
import json
import pickle
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

import httpx
import pandas as pd
import pytest

from backsearch import (
    ConfigurationError,
    FatalError,
    LeakError,
    MissingCutoffError,
    ServiceUnavailableError,
    UnpinnedToolWarning,
    as_of,
    current_as_of,
)
from backsearch.tools import SearchTool, pin_tool, pinning_of, report_tool_call, trust_tool
from tests.pinning.prices import CLOSES, DAY, VISIBLE, aprices, history, listed, prices
from tests.support.service import EARLY, Fault


def echo(end=None):
    return end


def filtered(output, cutoff=DAY, **options):
    with as_of(cutoff):
        return pin_tool(lambda: output, **{"date_key": "date", **options})()


async def test_rows_are_filtered_and_recorded():
    """The copy looks like the original, which is untouched."""
    pinned, apinned = (pin_tool(each, date_arg="end", date_key="date") for each in (prices, aprices))
    with as_of(DAY) as run:
        assert pinned("NVC") == await apinned(ticker="NVC") == VISIBLE
        assert prices() == CLOSES
    assert (pinned.__name__, pinned.__doc__) == (prices.__name__, prices.__doc__)
    assert inspect.signature(pinned) == inspect.signature(prices)
    assert inspect.iscoroutinefunction(apinned)
    assert listed(run) == [("prices", "filtered"), ("aprices", "filtered")]
    assert json.loads(run.tool_calls[0].arguments) == {"ticker": "NVC", "end": DAY}
    table, same = run.evidence
    assert (table.source, table.rows, table.title) == ("prices", 2, "2 rows, 2023-02-28 to 2023-03-01")
    assert (table.first_date, table.last_date, table.crawl_date.date()) == (
        date(2023, 2, 28),
        *[date(2023, 3, 1)] * 2,
    )
    assert table.sha256 == same.sha256
    assert (run.usage.withheld, run.unpinned_tools) == (2, [])


@pytest.mark.parametrize(
    ("cutoff", "given", "expected"),
    [
        (DAY, None, DAY),
        (DAY, "2024-01-01", DAY),
        (DAY, "today", DAY),
        (DAY, "", DAY),
        (DAY, "01/02/2023", DAY),
        (DAY, ["2023-01-01"], DAY),
        (DAY, "2023-03-02T01:00:00+09:00", DAY),
        (DAY, "2023-03-01T23:00:00-05:00", DAY),
        (DAY, "2023-02-01", "2023-02-01"),
        ("2023-03-01T14:30:00Z", None, "2023-02-28"),
        ("2023-03-01T14:30:00Z", "2023-03-01T09:00:00Z", "2023-02-28"),
    ],
)
def test_the_date_argument(cutoff, given, expected):
    """It is never later than the last whole day, however the tool reads it."""
    with as_of(cutoff):
        assert pin_tool(echo, date_arg="end")(given) == expected


def test_the_last_whole_day_is_the_tools():
    """When Tokyo's day ends, the same day is still running in UTC."""
    with as_of(DAY, tz="Asia/Tokyo"):
        assert pin_tool(echo, date_arg="end")() == "2023-02-28"
        assert pin_tool(echo, date_arg="end", tz="Asia/Tokyo")() == DAY


@pytest.mark.parametrize(
    ("annotation", "expected"),
    [
        (date, date(2023, 3, 1)),
        (date | None, date(2023, 3, 1)),
        ("datetime.date | None", date(2023, 3, 1)),
        (datetime, datetime.combine(date(2023, 3, 1), time.max, UTC)),
        (date | str, DAY),
    ],
)
def test_a_typed_date_argument(annotation, expected):
    def tool(end: annotation):
        return end

    with as_of(DAY):
        assert pin_tool(tool, date_arg="end")() == expected


def test_another_spelling():
    def tool(until: int):
        return until

    with pytest.raises(ConfigurationError, match="date_value"):
        pin_tool(tool, date_arg="until")
    pinned = pin_tool(tool, date_arg="until", date_value=lambda cutoff: int(cutoff.instant.timestamp()))
    with as_of(DAY):
        assert [pinned(), pinned(1900000000), pinned(1600000000)] == [1677715199, 1677715199, 1600000000]


def test_every_kind_of_parameter():
    def tool(ticker, /, end="never", *more, **options):
        return ticker, end, more, options

    pinned = pin_tool(tool, date_arg="end")
    with as_of(DAY):
        assert pinned("a") == ("a", DAY, (), {})
        assert pinned("a", "2030-01-01", 1, size=2) == ("a", DAY, (1,), {"size": 2})
        assert pin_tool(functools.partial(tool, "b", end="2030-01-01"), date_arg="end")() == (
            "b",
            DAY,
            (),
            {},
        )
        with pytest.raises(TypeError, match="ticker"):
            pinned()


@dataclass
class Bar:
    date: str
    close: float


@pytest.mark.parametrize(
    ("output", "options", "expected"),
    [
        (json.dumps(CLOSES), {}, json.dumps(VISIBLE)),
        (tuple(CLOSES), {}, tuple(VISIBLE)),
        (iter(CLOSES), {}, VISIBLE),
        ([Bar(**row) for row in CLOSES], {}, [Bar(**row) for row in VISIBLE]),
        ([*CLOSES, {"close": 1}, {"date": "soon"}, {"date": "1970-01-01"}, "text", None], {}, VISIBLE),
        ([{"metadata": row} for row in CLOSES], {}, [{"metadata": row} for row in VISIBLE]),
        ({"results": CLOSES, "answer": "999"}, {"rows": "results"}, {"results": VISIBLE}),
        ({"a": {"b": CLOSES, "latest": 999}}, {"rows": "a.b"}, {"a": {"b": VISIBLE}}),
        (json.dumps({"r": CLOSES, "n": 3}), {"rows": "r"}, json.dumps({"r": VISIBLE})),
        (CLOSES, {"delay": "1d"}, CLOSES[:1]),
        (CLOSES, {"delay": timedelta(hours=12)}, CLOSES[:1]),
        ([], {}, []),
    ],
)
def test_shapes_of_rows(output, options, expected):
    assert filtered(output, **options) == expected


@pytest.mark.parametrize(
    "shape",
    [
        lambda frame: frame,
        lambda frame: frame["Close"],
        lambda frame: frame.reset_index(),
        lambda frame: frame.tz_localize(None),
        lambda frame: frame.set_index("Volume", append=True),
        lambda frame: pd.concat({"NVC": frame}, axis=1).swaplevel(axis=1).reset_index(),
    ],
)
def test_the_morning_never_sees_the_close(shape):
    """A day's bar counts from the end of its day, wherever the frame keeps the date."""
    frame = shape(history())
    for cutoff, rows in (("2023-03-01T09:30:00-05:00", 1), ("2023-03-01T23:59:59.999999-05:00", 2)):
        kept = filtered(frame, cutoff, date_key="Date")
        assert kept.equals(frame.iloc[:rows])
        assert "2024" not in repr(getattr(kept.index, "levels", ""))


def test_a_frame_as_json_or_with_an_unnamed_index():
    records = history().reset_index().to_json(orient="records", date_format="iso")
    morning = "2023-03-01T14:30:00Z"
    assert len(json.loads(filtered(records, morning, date_key="Date", tz="America/New_York"))) == 1
    assert len(filtered(history().rename_axis(None), morning, date_key="index")) == 1


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("NVC closed at 999", {}),
        (None, {}),
        (CLOSES[2], {}),
        ({"answer": "999"}, {"rows": "results"}),
        ({"results": "999"}, {"rows": "results"}),
        (CLOSES, {"date_key": "day"}),
        (history(), {"date_key": "filed"}),
        (history().to_json(date_format="iso"), {"date_key": "filed"}),
    ],
)
def test_output_that_cannot_be_filtered_fails_the_block(output, options):
    with pytest.raises(ConfigurationError) as caught, as_of(DAY), suppress(Exception):
        pin_tool(lambda: output, **{"date_key": "date", **options})()
    assert "999" not in str(caught.value)


def test_an_error_beside_the_rows_is_not_dropped():
    """It would pass for no results."""
    with pytest.raises(FatalError) as caught:
        filtered({"results": [], "error": "quota used up"}, rows="results")
    assert caught.value.detail == "quota used up"


def test_exceptions():
    """One fails the block though it is swallowed, unless it is listed."""

    def broken(end=None):
        raise KeyError("no data since 2024")

    with pytest.raises(FatalError, match="KeyError") as caught, as_of(DAY), suppress(Exception):
        pin_tool(broken, date_arg="end")()
    assert isinstance(caught.value.__cause__, KeyError)
    assert "2024" not in str(caught.value)
    with as_of(DAY), pytest.raises(KeyError):
        pin_tool(broken, date_arg="end", recoverable=[LookupError])()


async def test_a_cancelled_call_fails_the_block():
    async def slow(end=None):
        await asyncio.Event().wait()

    with pytest.raises(ServiceUnavailableError, match="cancelled"), as_of(DAY), suppress(TimeoutError):
        await asyncio.wait_for(pin_tool(slow, date_arg="end")(), 0.01)


def test_which_date_wins():
    """The same rules hold as for our own tools, and the tool runs in a block at that date."""
    with pytest.raises(MissingCutoffError):
        pin_tool(echo, date_arg="end")()
    clock = iter(["2023-01-01", "2023-06-01"])
    pinned = pin_tool(lambda end: (end, str(current_as_of())), date_arg="end", as_of=lambda: next(clock))
    assert pinned() == ("2023-01-01", "2023-01-01")
    with as_of(DAY):
        assert pinned() == (DAY, DAY)


async def test_generators_and_methods():
    class Feed:
        @functools.partial(pin_tool, date_key="date")
        def rows(self):
            yield from CLOSES

        @functools.partial(pin_tool, date_key="date")
        async def arows(self):
            for row in CLOSES:
                yield row

    with as_of(DAY):
        assert list(Feed().rows()) == [row async for row in Feed().arows()] == VISIBLE
    assert pinning_of(Feed().rows) == "filtered"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "trust_tool"),
        ({"date_arg": "until"}, "no argument 'until'.*ticker, end"),
        ({"date_arg": "end", "rows": "results"}, "without date_key"),
        ({"date_arg": "end", "delay": "1d"}, "without date_key"),
        ({"date_key": "date", "date_value": str}, "without date_arg"),
        ({"date_key": "date", "delay": 45}, "delay must be"),
        ({"date_key": "date", "delay": timedelta(days=-1)}, "delay must be"),
        ({"date_key": "date", "tz": "Mars"}, "time zone"),
        ({"date_key": "date", "recoverable": "KeyError"}, "exception class"),
    ],
)
def test_wrong_options_are_refused_at_once(options, message):
    with pytest.raises(ConfigurationError, match=message):
        pin_tool(prices, **options)


@trust_tool
def double(number):
    return 2 * number


def test_pickling():
    """It works whether the copy has taken the original's name or not."""
    pinned, trusted = pickle.loads(pickle.dumps([pin_tool(prices, date_key="date"), double]))
    with as_of(DAY) as run:
        assert (pinned(), trusted(2)) == (VISIBLE, 4)
    assert listed(run) == [("prices", "filtered"), ("double", "trusted")]
    assert [pinning_of(each) for each in (pinned, trusted, functools.cache(pinned))] == [
        "filtered",
        "trusted",
        "unpinned",
    ]


def test_our_own_tool_is_listed_without_a_framework(client):
    with as_of(EARLY, strict=True) as run:
        SearchTool(client=client).call({"query": "rate"})
    assert listed(run) == [("backsearch", "built_in")]


def test_an_unpinned_tool_warns_once_or_fails_a_strict_block():
    """Nested blocks share the one warning, and each records it."""
    with pytest.warns(UnpinnedToolWarning, match="'live'") as warned, as_of(DAY, strict=False) as run:
        for _ in range(3):
            with as_of(DAY) as inner:
                report_tool_call("live", "tool", "unpinned", {"when": date(2023, 1, 1), "db": object()})
    assert (len(warned), run.unpinned_tools, len(inner.warnings)) == (1, ["live"], 1)
    assert [call.arguments for call in run.tool_calls] == ['{"when":"2023-01-01","db":"<object>"}'] * 3
    with pytest.raises(LeakError, match="'live'"), as_of(DAY, strict=True), suppress(LeakError):
        report_tool_call("live", "tool", "unpinned", "")


@pytest.mark.parametrize("wrap", [trust_tool, functools.partial(pin_tool, date_arg="end")])
async def test_a_vouched_function_may_make_requests_but_not_swallow_an_outage(wrap, service):
    def quote(end=None):
        return httpx.post(f"{service.url}/search", json={}, verify=False).status_code

    async def aquote(end=None):
        return quote()

    def quotes(end=None):
        yield quote()

    async def each_way():
        return [wrap(quote)(), await wrap(aquote)(), *wrap(quotes)()]

    service.choose_fault = lambda received: Fault(200, {})
    with as_of(DAY):
        assert await each_way() == [200] * 3
    service.choose_fault = lambda received: Fault(503)
    for function in (quote, aquote, quotes):
        with pytest.raises(ServiceUnavailableError, match="503"), as_of(DAY), suppress(Exception):
            output = wrap(function)()
            await output if function is aquote else list(output)
