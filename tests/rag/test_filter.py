"""The filter behind both frameworks' `AsOfFilterRetriever`."""

import asyncio
from contextlib import suppress
from datetime import date

import pytest

from backsearch import (
    BackSearchWarning,
    ConfigurationError,
    InvalidRequestError,
    ServiceUnavailableError,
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


VERSIONS = list(POLICY.values())
OTHERS = ["a memo", "an old note", "a new note"]


def served(date_filter, store, day):
    with date_filter.start("limit", lambda text: (text, store[text]), day) as retrieval:
        for size in retrieval.sizes(retrieval.k or 10):
            retrieval.sift(list(store)[:size])
        return retrieval.serve(lambda text, keys: text)


def kept(store, day=EARLY, **options):
    return served(DateFilter(**options), store, day)


def version(day, url="policy"):
    return {"url": url, "crawl_date": day}


def test_only_the_version_in_force_stays_with_every_chunk():
    options = {"version_key": "url", "versions": VERSIONS}
    with as_of(EARLY) as run:
        found = kept(POLICY, **options)
    assert found == ["limit 200, part 1", OTHERS[0], "limit 200, part 2", *OTHERS[1:]]
    assert (len(run.evidence), run.usage.withheld) == (5, 1)
    assert set(kept(POLICY, LATE, **options)) == {"limit 300", *OTHERS}
    assert set(kept(POLICY, "2025-12-31", **options)) == {"limit 100", *OTHERS[:2]}


def test_a_version_with_no_chunks_is_a_withdrawal_until_the_next():
    options = {"version_key": "url", "versions": iter([*VERSIONS, version("2026-02-01")])}
    date_filter = DateFilter(**options)
    limits = [set(served(date_filter, POLICY, day)) - {*OTHERS} for day in (EARLY, "2026-02-01", LATE)]
    assert limits == [{"limit 200, part 1", "limit 200, part 2"}, set(), {"limit 300"}]


def test_a_change_to_the_list_of_versions_is_seen():
    versions = list(VERSIONS)
    date_filter = DateFilter(version_key="url", versions=versions)
    assert "a memo" in served(date_filter, POLICY, EARLY)
    versions.append(version("2025-02-01", "memo"))
    assert "a memo" not in served(date_filter, POLICY, EARLY)


def test_a_version_is_matched_by_its_instant_and_by_several_keys():
    store = {
        "english": {"id": 0, "language": "en", "crawl_date": 1767268800},
        "french": {"id": 0, "language": "fr", "crawl_date": "2025-01-01T00:00:00"},
    }
    versions = [
        {"id": "0", "language": "en", "crawl_date": "2026-01-01T13:00:00+01:00"},
        {"id": 0, "language": "fr", "crawl_date": date(2025, 1, 1)},
    ]
    assert kept(store, version_key=["id", "language"], versions=versions) == ["english", "french"]
    assert kept(store, version_key="id", versions=versions) == ["english"]


def test_a_version_of_midnight_does_not_replace_a_later_one_of_that_day():
    store = {"midnight": version("2026-01-05T00:00:00Z"), "noon": version("2026-01-05T12:00:00Z")}
    assert kept(store, version_key="url", versions=store.values()) == ["noon"]


def test_days_that_pandas_wrote_need_no_zone_on_the_eve_of_a_new_version():
    store = {"old": version("2025-06-01 00:00:00"), "new": version("2026-01-16 00:00:00")}
    assert kept(store, "2026-01-15", version_key="url", versions=store.values()) == ["old"]


def test_evidence_names_a_document_that_has_no_url():
    store = {"limit": {"file_path": "hotels.md", "crawl_date": "2025-06-01"}}
    with as_of(EARLY) as run:
        kept(store, version_key="file_path", versions=store.values())
    assert [each.url for each in run.evidence] == ["hotels.md"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"version_key": "url"}, "version_key= needs versions="),
        ({"versions": VERSIONS}, "versions= needs version_key="),
        ({"version_key": "uri", "versions": VERSIONS}, "No entry .* version_key='uri'"),
        ({"version_key": "url", "versions": VERSIONS, "date_key": "day"}, "no readable date under 'day'"),
        ({"version_key": "url", "versions": [*VERSIONS, version("soon")]}, "'policy' has no readable date"),
        ({"version_key": "url", "versions": "handbook.db"}, "must be an Archive.* str"),
        ({"version_key": "url", "versions": ["policy"]}, "must be an Archive.* str"),
    ],
)
def test_versions_that_cannot_say_what_is_in_force_are_refused_at_once(options, message):
    with pytest.raises(ConfigurationError, match=message):
        DateFilter(**options)


def test_an_undated_document_with_no_other_version_is_only_dropped():
    store = POLICY | {"a draft": version(None, "draft")}
    assert "a draft" not in kept(store, version_key="url", versions=store.values())


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        (version("2025-06-01", "./policy"), "none of that name"),
        (version("2025-06-01T09:00:00Z"), "nearest is of 2025-06-01T09:00:00Z"),
    ],
)
def test_a_chunk_that_versions_does_not_list_is_refused(listed, message):
    """Whether it is in force cannot be told, so neither serving nor dropping it is safe."""
    with pytest.raises(ConfigurationError, match=f"'policy' of 2025-06-01T23:59.*{message}"):
        kept(POLICY, version_key="url", versions=[listed])


def test_a_version_key_that_no_chunk_has_is_refused_but_a_mixed_store_is_not():
    notes = {f"note {number}": {"crawl_date": "2025-01-01"} for number in range(60)}
    options = {"version_key": "url", "versions": [version("2025-06-01")], "k": 2}
    with pytest.raises(ConfigurationError, match=r"No retrieved document .* version_key='url'"):
        kept(notes, **options)
    assert kept(notes | {"limit 100": version("2025-06-01")}, **options) == ["note 0", "note 1"]


def test_filtering_everything_out_warns_but_an_empty_store_does_not():
    with as_of("2020-01-01") as run, pytest.warns(BackSearchWarning, match="None of the 7 documents"):
        assert kept(POLICY) == []
    assert len(run.warnings) == 1
    assert kept({}) == []


def test_only_documents_that_outranked_one_that_was_served_count_as_withheld():
    with as_of("2025-12-31") as run:
        assert kept(POLICY, "2025-12-31", k=2) == ["limit 100", "a memo"]
    assert run.usage.withheld == 1


def test_age_runs_from_an_earlier_publish_date():
    assert kept(POLICY, max_age_days=30) == ["limit 200, part 1", "limit 200, part 2"]
    assert kept(POLICY, half_life_days=30)[:4] == [
        "limit 200, part 1",
        "limit 200, part 2",
        "a new note",
        "limit 100",
    ]
    assert kept(POLICY, half_life_days=0.01)[-2:] == ["a memo", "an old note"]


def test_a_store_whose_search_is_cancelled_fails_the_block():
    with pytest.raises(ServiceUnavailableError, match="cancelled"), as_of(EARLY):
        with suppress(asyncio.CancelledError), DateFilter().start("", str):
            raise asyncio.CancelledError


def test_a_store_that_refuses_the_query_leaves_a_warning():
    with (
        as_of(EARLY) as run,
        pytest.warns(UnansweredCallWarning),
        suppress(InvalidRequestError),
        DateFilter().start("", str),
    ):
        raise InvalidRequestError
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
