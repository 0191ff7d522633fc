import json
from datetime import UTC, datetime

import pytest

from backsearch import (
    BackSearchWarning,
    CoverageWarning,
    LeakError,
    NoCaptureError,
    ServiceUnavailableError,
    as_of,
)
from backsearch.tools import FetchTool, Retriever, SearchTool
from tests.support.service import EARLY, EARLY_PAGE, LATE_PAGE, Fault, capture

NOON = "2026-01-15T12:00:00Z"


def reply(*hits):
    return Fault(200, {"hits": list(hits)})


@pytest.mark.parametrize("crawl_date", ["2026-01-16T00:00:00Z", "2026-01-16", "2026-01-15T20:00:00-05:00"])
def test_a_later_day_is_a_leak(client, service, crawl_date):
    """Search and fetch raise, with the details in attributes and none in the message."""
    leaked = {**LATE_PAGE, "crawl_date": crawl_date}
    service.faults.extend([reply(EARLY_PAGE, leaked), Fault(200, leaked)])
    for call, argument in ((client.search, "rate"), (client.fetch, leaked["url"])):
        with pytest.raises(LeakError) as caught:
            call(argument, as_of=EARLY)
        assert (caught.value.url, caught.value.crawl_date.day) == (leaked["url"], 16)
        assert not any(text in repr(caught.value) for text in ("wire.example", "FUTURE", "01-16"))


def test_a_leak_is_caught_beyond_k_and_is_not_cached(client, service):
    """A source that leaks is not trusted, and its slip does not stick."""
    service.faults.append(reply(EARLY_PAGE, LATE_PAGE))
    with pytest.raises(LeakError):
        client.search("rate", as_of=EARLY, k=1)
    assert len(client.search("rate", as_of=EARLY, k=1).hits) == 1


def test_drop_withholds_with_a_warning_and_the_cache_is_gated_too(service, tmp_path):
    """A leak stored by a tolerant client still stops a strict one."""
    service.faults.append(reply(LATE_PAGE, EARLY_PAGE))
    with as_of(EARLY, on_error="record") as run:
        with pytest.warns(BackSearchWarning, match="withheld"):
            hits = service.client(on_leak="drop", cache=tmp_path / "c.db").search("rate").hits
        with pytest.raises(LeakError):
            service.client(cache=tmp_path / "c.db").search("rate")
    assert [(hit.title, hit.score) for hit in hits] == [("Held", 1.0)]
    assert (run.usage.withheld, len(run.warnings), len(run.evidence), len(service.requests)) == (1, 1, 1, 1)


def test_the_cutoff_is_inclusive_and_a_bare_day_counts_from_its_end(client, service):
    """At noon, noon is seen, but not a microsecond later, nor that day with no time."""
    service.captures = [
        capture("https://a.example/noon", NOON),
        capture("https://a.example/after", "2026-01-15T12:00:00.000001Z"),
        capture("https://a.example/sometime", "2026-01-15"),
    ]
    assert [hit.url for hit in client.search("rate", as_of=NOON).hits] == ["https://a.example/noon"]
    assert client.usage.withheld == 2
    assert len(client.search("rate", as_of=EARLY).hits) == 3


@pytest.mark.parametrize(("afternoon_hits", "asked"), [(4, [3, 20]), (30, [3, 20, 3])])
def test_search_asks_for_more_to_fill_k(client, service, afternoon_hits, asked):
    """First for more hits, then for the day before."""
    service.captures = [capture(f"https://a.example/old{n}", f"2026-01-0{n + 1}T00:00:00Z") for n in range(3)]
    service.captures += [
        capture(f"https://a.example/{n}", "2026-01-15T18:00:00Z") for n in range(afternoon_hits)
    ]
    hits = client.search("rate", as_of=NOON, k=3).hits
    assert [(hit.url[-4:], hit.score) for hit in hits] == [("old2", 1), ("old1", 1 / 2), ("old0", 1 / 3)]
    assert [request.body["k"] for request in service.requests] == asked


async def test_a_page_rewritten_that_afternoon_comes_from_the_day_before(client, service):
    """Both fetch and search fall back to the earlier capture."""
    service.captures.append(capture(EARLY_PAGE["url"], "2026-01-15T18:00:00Z", "FUTURE"))
    assert (await client.afetch(EARLY_PAGE["url"], as_of=NOON)).text == EARLY_PAGE["text"]
    assert service.days == [EARLY, "2026-01-14"]
    assert [hit.snippet for hit in client.search("rate", as_of=NOON).hits] == [EARLY_PAGE["text"]]


def test_a_withheld_page_reads_as_a_missing_one(client, service):
    """The model cannot learn that something is about to appear."""
    service.captures = [capture("https://a.example/soon", "2026-01-15T18:00:00Z")]
    tool = FetchTool(client=client, as_of=NOON)
    assert tool.call("https://a.example/soon") == tool.call("https://a.example/never")


@pytest.mark.parametrize("crawl_date", [None, "", "soon", "01/02/2026", 2026, ["2026-01-01"]])
def test_undated_documents(service, quick_retries, crawl_date):
    """One is withheld; a reply with nothing else is malformed, not empty."""
    client, undated = service.client(cache=False), {**LATE_PAGE, "crawl_date": crawl_date}
    service.faults.extend([reply(undated, EARLY_PAGE), Fault(200, undated)])
    assert [hit.title for hit in client.search("rate", as_of=EARLY).hits] == ["Held"]
    with pytest.raises(NoCaptureError):
        client.fetch(undated["url"], as_of=EARLY)
    service.choose_fault = lambda _: reply(undated)
    with pytest.raises(ServiceUnavailableError, match="malformed"):
        client.search("rate", as_of=EARLY)


def test_no_later_date_reaches_a_model(client, service):
    """A later publish date is dropped, and unknown fields are kept for the program alone."""
    service.captures = [{**EARLY_PAGE, "publish_date": "2026-06-01T00:00:00Z", "last_seen": "2026-06-02"}]
    with as_of(EARLY):
        (hit,) = client.search("rate").hits
        shown = [
            SearchTool(client=client).call("rate").content,
            FetchTool(client=client).call(hit.url).content,
            repr(Retriever(client=client, full_text=True).retrieve("rate")),
        ]
    assert (hit.publish_date, hit.model_extra) == (None, {"last_seen": "2026-06-02"})
    assert all("Held" in text and "2026-06" not in text for text in shown)


def test_sparse_and_odd_hits_are_tolerated(client, service):
    """Nulls, a bare publish day, a given score and half an emoji all read."""
    hit = {"url": "https://A.example/x", "title": None, "crawl_date": "2026-01-02 03:04:05", "score": 7}
    service.faults.append(reply({**hit, "publish_date": "2026-01-01", "snippet": "cut \ud83d"}))
    (found,) = client.search("rate", as_of=EARLY).hits
    assert (found.title, found.host, found.score, found.snippet) == ("", "a.example", 7, "cut \ufffd")
    assert found.crawl_date == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert found.publish_date == datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(("day", "hits"), [("2025-06-01", 0), ("2026-10-01", 2)])
def test_outside_coverage_the_developer_is_warned(client, day, hits):
    """Missing or stale hits earn a warning, from the caller's line, whose text holds no other date."""
    with as_of(day) as run, pytest.warns(CoverageWarning) as caught:
        shown = json.loads(SearchTool(client=client).call("rate").content)
    assert (set(shown), len(shown["hits"])) == ({"as_of", "hits", *([] if hits else ["note"])}, hits)
    (warning,) = run.warnings
    assert (str(warning.start), str(warning.end), caught[0].filename) == (
        "2025-12-01",
        "2026-07-31",
        __file__,
    )
    assert "2025-12" not in str(warning)


def test_no_coverage_warning_where_the_archive_has_widened(client, service):
    """Fresh hits outside the launch window, and no hits inside it, are ordinary."""
    with as_of("2026-10-01") as run:
        service.captures = [capture("https://a.example/", "2026-09-29T00:00:00Z")]
        assert client.search("rate").hits
        assert client.search("rate", as_of=EARLY).hits == []
    assert run.warnings == []


def test_hits_from_another_corpus(service):
    """The service ignores a misspelt corpus, so the client points it out."""
    service.captures = [{**EARLY_PAGE, "corpus": "cc_sec"}]
    with pytest.warns(BackSearchWarning, match="cc_sec.*CC_News"):
        service.client(corpus=["CC_News"]).search("rate", as_of=EARLY)
    assert service.client(corpus="service-default").search("rate", as_of=EARLY).hits
