"""The filter behind both frameworks' `AsOfFilterRetriever`."""

import asyncio
from contextlib import suppress

import pytest

from backsearch import (
    BackSearchWarning,
    ConfigurationError,
    InvalidRequestError,
    UnansweredCallWarning,
    as_of,
)
from backsearch.tools import DateFilter, pin_tool
from tests.support.service import EARLY, LATE

POLICY = {
    "limit 100": {"url": "policy", "crawl_date": "2025-06-01"},
    "limit 200, part 1": {"url": "policy", "crawl_date": "2026-01-05"},
    "a memo": {"url": "memo", "crawl_date": "2025-01-01"},
    "limit 200, part 2": {"url": "policy", "crawl_date": "2026-01-05"},
    "limit 300": {"url": "policy", "crawl_date": "2026-03-01"},
    "an old note": {"crawl_date": "2024-01-01"},
    "a new note": {"url": None, "crawl_date": "2026-01-14", "publish_date": "2025-11-01"},
}


def kept(store, day=EARLY, **options):
    dates = DateFilter(**options)
    with dates.pinned(day) as cutoff:
        return dates.keep(list(store), lambda text: (text, store[text]), cutoff, "limit")


def test_only_the_latest_revision_by_the_cutoff_stays_with_every_chunk():
    others = ["a memo", "an old note", "a new note"]
    with as_of(EARLY) as run:
        found = kept(POLICY, version_key="url")
    assert found == ["limit 200, part 1", others[0], "limit 200, part 2", *others[1:]]
    assert (len(run.evidence), run.usage.withheld) == (5, 1)
    assert set(kept(POLICY, LATE, version_key="url")) == {"limit 300", *others}
    assert "limit 100" in kept(POLICY, "2025-12-31", version_key="url")


def test_a_misspelt_version_key_warns():
    with pytest.warns(BackSearchWarning, match="version_key='uri'"):
        assert "limit 100" in kept(POLICY, version_key="uri")


def test_filtering_everything_out_warns_but_an_empty_store_does_not():
    with as_of("2020-01-01") as run, pytest.warns(BackSearchWarning, match="inside the store"):
        assert kept(POLICY) == []
    assert len(run.warnings) == 1
    assert kept({}) == []


def test_age_runs_from_an_earlier_publish_date():
    assert kept(POLICY, max_age_days=30) == ["limit 200, part 1", "limit 200, part 2"]
    assert kept(POLICY, half_life_days=30)[:4] == [
        "limit 200, part 1",
        "limit 200, part 2",
        "a new note",
        "limit 100",
    ]
    assert kept(POLICY, half_life_days=0.01)[-2:] == ["a memo", "an old note"]


@pytest.mark.parametrize("error", [asyncio.CancelledError, InvalidRequestError])
def test_a_store_that_gives_no_answer_leaves_a_warning(error):
    with as_of(EARLY) as run, pytest.warns(UnansweredCallWarning), suppress(error), DateFilter().pinned():
        raise error
    assert [type(warning) for warning in run.warnings] == [UnansweredCallWarning]


@pytest.mark.parametrize(
    "stamp", ["2026-01-15", "2026-01-15T00:00:00", "2026-01-15T00:00:00Z", "2026-01-15T00:00:00-05:00"]
)
def test_a_midnight_is_its_whole_day_for_documents_and_rows_alike(stamp):
    store = {"before": {"crawl_date": "2026-01-13"}, "that day": {"crawl_date": stamp}}
    rows = pin_tool(lambda: list(store.values()), date_key="crawl_date")
    for cutoff, shown in (("2026-01-15T09:30:00-05:00", 1), ("2026-01-16T09:30:00-05:00", 2)):
        with as_of(cutoff):
            assert len(kept(store, cutoff)) == len(rows()) == shown


def test_a_time_with_no_offset_needs_a_zone_only_near_the_cutoff():
    store = {"old": {"crawl_date": "2026-01-10 15:00"}, "afternoon": {"crawl_date": "2026-01-15 14:00"}}
    morning = "2026-01-15T09:30:00-05:00"
    with pytest.raises(ConfigurationError, match="tz="):
        kept(store, morning)
    assert kept(store, morning, tz="America/New_York") == kept(store, "2026-01-12") == ["old"]
