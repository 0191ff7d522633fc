import os
import pickle
import time
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backsearch import ConfigurationError, Cutoff, CutoffError, MissingCutoffError, as_of, current_as_of
from tests.support.service import EARLY, LATE

END_OF_JANUARY_5 = datetime(2026, 1, 5, 23, 59, 59, 999999, UTC)


@pytest.mark.parametrize(
    "spelling",
    [
        date(2026, 1, 5),
        "2026-01-05",
        " 2026-1-5 ",
        "2026/01/05",
        "20260105",
        "5 Jan 2026",
        "05-JAN-2026",
        "January 5, 2026",
        "Monday, January 5th, 2026",
    ],
)
def test_a_day_means_its_end_in_utc(spelling):
    """Every unambiguous spelling of a day gives the last instant of that UTC day."""
    cutoff = Cutoff.parse(spelling)
    assert (cutoff.instant, cutoff.date, str(cutoff)) == (END_OF_JANUARY_5, date(2026, 1, 5), "2026-01-05")


@pytest.mark.parametrize(
    ("value", "tz", "expected"),
    [
        ("2026-01-05T09:30:00-05:00", None, "2026-01-05T14:30:00Z"),
        ("2026-01-05T00:00:00Z", None, "2026-01-05T00:00:00Z"),
        ("Mon, 5 Jan 2026 09:30:00 GMT", None, "2026-01-05T09:30:00Z"),
        ("20260105T093000Z", None, "2026-01-05T09:30:00Z"),
        (datetime(2026, 1, 5, 2, tzinfo=timezone(timedelta(hours=9))), None, "2026-01-04T17:00:00Z"),
        (datetime(2026, 1, 5, 9, 30), "America/New_York", "2026-01-05T14:30:00Z"),
        ("5 Jan 2026 4:00 pm", "America/New_York", "2026-01-05T21:00:00Z"),
        ("2026-01-05", "America/New_York", "2026-01-06T04:59:59.999999Z"),
        ("2026-01-05", "Asia/Tokyo", "2026-01-05T14:59:59.999999Z"),
        ("2026-01-05T09:30:00Z", "Asia/Tokyo", "2026-01-05T09:30:00Z"),
        ("2026-11-01 01:30", "America/New_York", "2026-11-01T05:30:00Z"),
        ("2026-03-08 02:30", "America/New_York", "2026-03-08T06:30:00Z"),
    ],
)
def test_times_and_zones(value, tz, expected):
    """An offset names an instant, `tz` reads the rest, and a clock change takes the earlier reading."""
    assert str(Cutoff.parse(value, tz=tz)) == expected


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("01/05/2026", "either order"),
        ("13.05.2026", "either order"),
        (datetime(2026, 1, 5, 9), r"\.date\(\).*tz="),
        ("2026-01-05T09:00", r"\.date\(\).*tz="),
        ("2026-01-05+02:00", "not a time"),
        ("2026-02-30", "day"),
        ("2026-01", "not a date"),
        ("today", "not a date"),
        ("", "not a date"),
        (None, "NoneType"),
        (20260105, "int"),
        ("9999-12-31T23:00:00-05:00", "out of range"),
    ],
)
def test_refused_with_the_reason(value, reason):
    """What could mean two things, or nothing, is refused."""
    with pytest.raises(CutoffError, match=reason):
        as_of(value)


def test_unknown_zone():
    """A misspelt zone is named."""
    with pytest.raises(CutoffError, match="New York"):
        as_of(EARLY, tz="New York")


def test_the_machines_zone_plays_no_part():
    """A date is the same instant on a machine far from Greenwich."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TZ", "Pacific/Kiritimati")
        time.tzset()
        instant = Cutoff.parse("2026-01-05").instant
    time.tzset()
    assert instant == END_OF_JANUARY_5


@settings(derandomize=True, database=None, deadline=None)
@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=st.timezones()) | st.dates())
def test_str_and_pickle_read_back(value):
    """A cutoff survives being written down."""
    cutoff = Cutoff.parse(value)
    assert Cutoff.parse(str(cutoff)) == cutoff == pickle.loads(pickle.dumps(cutoff))


def test_no_cutoff_sends_nothing(client, service):
    """There is no default of today."""
    with pytest.raises(MissingCutoffError, match=r"with as_of.*as_of=.*configurable.*bind"):
        client.search("rate")
    assert current_as_of() is None
    assert service.requests == []


def test_a_call_or_block_may_only_narrow(client, service):
    """Inside a block an earlier date is taken, and a later one is refused without being repeated."""
    with as_of(LATE):
        assert str(client.search("rate", as_of=EARLY).as_of) == EARLY
    with as_of(EARLY) as run:
        with pytest.raises(CutoffError) as refused:
            client.fetch("https://wire.example/cut", as_of=LATE)
        with pytest.raises(CutoffError), as_of(LATE):
            pass
        assert str(current_as_of()) == EARLY
    assert LATE not in str(refused.value)
    assert len(run.fatal_errors) == 2
    assert service.days == [EARLY]


def test_the_vendors_variable_caps_but_is_no_cutoff(client, monkeypatch):
    """OPENREWARD_WEB_AS_OF lowers any date, the one the model is told too, but does not stand in for one."""
    monkeypatch.setenv("OPENREWARD_WEB_AS_OF", EARLY)
    with pytest.raises(MissingCutoffError):
        client.search("rate")
    with as_of(LATE) as run:
        assert str(client.search("rate", as_of=LATE).as_of) == str(current_as_of()) == EARLY
        assert EARLY in run.instructions
    monkeypatch.setenv("OPENREWARD_WEB_AS_OF", "soon")
    with pytest.raises(ConfigurationError, match="OPENREWARD_WEB_AS_OF"):
        client.search("rate", as_of=LATE)


@pytest.mark.parametrize(
    ("value", "tz", "label"),
    [
        ("2026-01-15", None, "2026-01-15 (UTC)"),
        ("2026-01-15", "America/New_York", "2026-01-15 (America/New_York)"),
        ("2026-01-15T09:30", "Asia/Tokyo", "2026-01-15T09:30:00 (Asia/Tokyo)"),
        ("2026-01-15", timezone(timedelta(hours=-5)), "2026-01-15 (-05:00)"),
    ],
)
def test_the_model_is_told_the_date_as_it_was_given(value, tz, label):
    """The zone changes neither the cutoff's text nor its equality, and a nested block keeps it."""
    with as_of(value, tz=tz) as run, as_of(str(run.as_of)) as nested:
        assert f"is {label}, and" in run.instructions
        assert nested.instructions == run.instructions
    assert {Cutoff.parse(str(run.as_of)), run.as_of} == {Cutoff(run.as_of.instant)}
