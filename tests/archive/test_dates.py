"""One reader of capture dates serves the gate, the date filter and the importer."""

import warnings
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas
import pytest
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

from backsearch import BackSearchClient, BackSearchWarning, ConfigurationError, Cutoff, CutoffError, as_of
from backsearch._dates import parse_moment, read_capture_time, read_moment
from backsearch.sources import Source
from langchain_backsearch import AsOfFilterRetriever
from tests.archive.support import capture, found

SIX = datetime(2026, 1, 15, 6, tzinfo=UTC)
DAY_END = datetime(2026, 1, 15, 23, 59, 59, 999_999, tzinfo=UTC)
DATES = [
    ("2026-01-15", DAY_END),
    (date(2026, 1, 15), DAY_END),
    (20260115, DAY_END),
    ("15 Jan 2026", DAY_END),
    ("2026-01-15 00:00:00", DAY_END),
    (pandas.Timestamp("2026-01-15"), DAY_END),
    ("2026-01-15T06:00:00Z", SIX),
    ("2026-01-15 06:00:00", SIX),
    ("2026-01-15T15:00+09:00", SIX),
    ("20260115060000", SIX),
    (1768456800, SIX),
    (1768456800.0, SIX),
    (1768456800000, SIX),
    ("1768456800000", SIX),
    (1768456800 * 10**9, SIX),
    ("Thu, 15 Jan 2026 01:00:00 EST", SIX),
    ("Thu, 15 Jan 2026 00:30:00 CST", SIX + timedelta(minutes=30)),
    ("Thu, 15 Jan 2026 06:00:00 GMT+0000", SIX),
    ("Thu Jan 15 2026 07:00:00 GMT+0100 (Central European Standard Time)", SIX),
    ("Thu Jan 15 06:00:00 +0000 2026", SIX),
    ("2026-01-15 14:00:00 +0800 CST", SIX),
    ("January 15, 2026 at 11:30 a.m. UTC+5:30", SIX),
]
PLACEHOLDERS = [
    "1970-01-01T00:00:00Z",
    "1970-01-01 01:00:00",
    "1969-12-31T19:00:00-05:00",
    "1969-12-31",
    pandas.Timestamp(1768456800),  # seconds taken for nanoseconds
    "0001-01-01T00:00:00Z",
    "1900-01-01 09:30:00",
    "0000-00-00 00:00:00",
    0,
    -1,
    pandas.NaT,
    float("nan"),
    "",
]


OLD = capture("old", "oil", "2020-01-01")


class Careless(Source):
    """Returns its rows whatever the cutoff."""

    name = "careless"

    def __init__(self, rows):
        self.rows = rows

    def search(self, request):
        return [{**row, "snippet": row["text"]} for row in self.rows]


def through_the_gate(rows, cutoff):
    with warnings.catch_warnings(action="ignore", category=BackSearchWarning):
        return BackSearchClient(source=Careless(rows), on_leak="drop").search("oil", as_of=cutoff).hits


def through_the_filter(rows, cutoff):
    store = RunnableLambda(lambda _: [Document(row["text"], metadata=row) for row in rows])
    with as_of(cutoff):
        return AsOfFilterRetriever(retriever=store, tz="UTC").invoke("oil")


@pytest.mark.parametrize(("value", "instant"), DATES)
def test_every_layer_shows_a_document_from_the_same_instant(archive, value, instant):
    rows = [OLD, capture("new", "oil", value)]
    archive.add(rows, tz="UTC")
    for cutoff, visible in ((instant - timedelta(microseconds=1), 1), (instant, 2)):
        seen = through_the_gate(rows, cutoff), through_the_filter(rows, cutoff), found(archive, "oil", cutoff)
        assert [len(documents) for documents in seen] == [visible] * 3


@pytest.mark.parametrize("value", PLACEHOLDERS)
def test_no_layer_takes_a_placeholder_for_a_date(archive, value):
    rows = [OLD, capture("june", "oil", value)]
    assert len(through_the_gate(rows, SIX)) == len(through_the_filter(rows, SIX)) == 1
    with pytest.raises(ConfigurationError, match=r"Document 2.*placeholder"):
        archive.add(rows, tz="UTC")


@pytest.mark.parametrize(
    ("value", "order", "moment"),
    [
        ("04-22-2018", "month-first", date(2018, 4, 22)),
        ("05.01.2026", "day-first", date(2026, 1, 5)),
        ("05.01.2026", "month-first", date(2026, 5, 1)),
        ("1/5/26 9:30 PM", "month-first", datetime(2026, 1, 5, 21, 30)),
        ("5-Jan-26", "month-first", date(2026, 1, 5)),
        ("2026-01-05", "day-first", date(2026, 1, 5)),
    ],
)
def test_the_date_order_applies_to_dates_that_end_with_the_year(value, order, moment):
    assert parse_moment(value, date_order=order) == read_moment(value, date_order=order) == moment


@pytest.mark.parametrize(
    ("value", "order", "reason"),
    [
        ("04-22-2018", None, "--date-order"),
        ("04-22-2018", "day-first", "day-first, there is no such day"),
        ("26-Jan-15", None, "the day or the year.*--date-order"),
        ("2026-01-15 06:00 IST", None, "not a known time zone"),
        ("Thu Jan 15 06:00:00 CST 2026", None, "America and China"),
        ("202601150600", None, "not a date"),
        ("1.77E+09", None, "not a date"),
        (2026, None, "not a date"),
        (True, None, "not a date"),
    ],
)
def test_an_ambiguous_date_is_refused(value, order, reason):
    with pytest.raises(ValueError, match=reason):
        read_moment(value, date_order=order)


def test_a_cutoff_is_not_told_of_an_option_that_it_lacks():
    with pytest.raises(CutoffError, match="either order") as caught:
        Cutoff.parse("01/05/2026")
    assert "date-order" not in str(caught.value)


@pytest.mark.parametrize(
    ("value", "zone", "instant"),
    [
        ("2026-01-15 00:00:00 UTC", "UTC", "2026-01-15T23:59:59.999999Z"),
        ("2026-01-15 00:00:00 UTC", "Asia/Tokyo", "2026-01-15T23:59:59.999999Z"),
        ("2026-01-15 00:00:00 UTC", "America/New_York", "2026-01-16T04:59:59.999999Z"),
        ("2026-01-15T00:00:00+09:00", "UTC", "2026-01-15T14:59:59.999999Z"),
        (1768453200000, "America/New_York", "2026-01-16T04:59:59.999999Z"),
        (1768453200000, "UTC", "2026-01-15T05:00:00Z"),
    ],
)
def test_a_midnight_can_stand_for_its_day(value, zone, instant):
    assert read_capture_time(value, ZoneInfo(zone), midnight_is_day=True) == datetime.fromisoformat(instant)


def test_an_hour_that_occurs_twice_counts_from_the_second():
    instant = read_capture_time("2026-11-01 01:30", ZoneInfo("America/New_York"))
    assert instant == datetime(2026, 11, 1, 6, 30, tzinfo=UTC)
