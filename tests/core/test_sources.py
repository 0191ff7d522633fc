"""Sources of one's own, lists of sources, and recency."""

import asyncio
import pickle
from dataclasses import replace
from datetime import date

import pytest

from backsearch import (
    BackSearchClient,
    BudgetExceededError,
    ConfigurationError,
    CoverageWarning,
    InvalidRequestError,
    LeakError,
    NoCaptureError,
    PageUnavailableError,
    ServiceUnavailableError,
    as_of,
    sample_archive,
)
from backsearch.archive import Archive
from backsearch.sources import Hosted, Source
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, Fault, capture


class Notes(Source):
    def __init__(self, *pages):
        self.pages = pages or (
            capture("https://notes.example/a", "2026-01-02"),
            capture("note:b", "2026-03-02"),
        )
        self.requests = []

    def search(self, request):
        self.requests.append(request)
        visible = [page for page in self.pages if page["crawl_date"] <= str(request.cutoff)]
        return [{**page, "snippet": page["text"]} for page in visible[: request.k]]

    def fetch(self, request):
        visible = (page for page in self.pages if page["crawl_date"] <= str(request.cutoff))
        return next((page for page in visible if page["url"] == request.url), None)


def replying(reply, **declared):
    """A client whose source gives, or raises, the same reply to everything."""

    def answer(self, request):
        if isinstance(reply, Exception):
            raise reply
        return reply() if callable(reply) else reply

    return BackSearchClient(
        source=type("Fixed", (Source,), {"search": answer, "fetch": answer, **declared})()
    )


def urls(result):
    return [hit.url for hit in result.hits]


async def test_a_source_of_ones_own_is_searched_counted_and_named():
    client = BackSearchClient(source=Notes())
    with as_of(EARLY) as run:
        result = client.search("rate")
        assert await client.asearch("rate") == result
        page = await client.afetch("https://notes.example/a")
    assert urls(result) == ["https://notes.example/a"]
    assert {result.hits[0].source, page.source, *(item.source for item in run.evidence)} == {"notes"}
    assert (run.usage.searches, run.usage.fetches, run.usage.cost, run.sources) == (
        2,
        1,
        0,
        [*client.sources],
    )
    assert pickle.loads(pickle.dumps(client)).fetch("note:b", as_of=LATE).url == "note:b"
    with pytest.raises(NoCaptureError):
        client.fetch("https://notes.example/none", as_of=EARLY)


async def test_a_source_may_be_async_alone_and_do_one_job():
    class Feed(Source):
        async def asearch(self, request):
            return [EARLY_PAGE]

    client = BackSearchClient(source=Feed())
    assert (client.can_search, client.can_fetch) == (True, False)
    assert urls(client.search("rate", as_of=EARLY)) == [EARLY_PAGE["url"]]
    with pytest.raises(ConfigurationError, match="cannot fetch"):
        client.fetch(EARLY_PAGE["url"], as_of=EARLY)


def test_an_async_source_keeps_its_loop_between_sync_calls():
    loops = set()

    class Feed(Source):
        async def asearch(self, request):
            loops.add(asyncio.get_running_loop())
            return []

    client = BackSearchClient(source=Feed())
    assert [client.search("rate", as_of=EARLY).hits for _ in range(3)] == [[]] * 3
    assert len(loops) == 1


async def test_stop_iteration_from_a_source_does_not_hang():
    with pytest.raises(ServiceUnavailableError):
        await asyncio.wait_for(replying(StopIteration()).afetch("https://a.example/", as_of=EARLY), 20)


def test_a_page_that_one_source_cannot_read_comes_from_the_next(service):
    service.choose_fault = lambda received: Fault(500)
    client = BackSearchClient(source=[Hosted(api_key=KEY, base_url=service.url), Notes()], retry_timeout=0)
    assert client.fetch("https://notes.example/a", as_of=EARLY).source == "notes"
    with pytest.raises(PageUnavailableError):
        client.fetch("https://notes.example/none", as_of=EARLY)


def test_the_gate_holds_a_source_to_what_it_declares():
    """Later on the cutoff's day is a leak, unless the source says that it filters by day."""
    evening = [capture("https://a.example/", f"{EARLY}T20:00:00Z")]
    with pytest.raises(LeakError, match="'fixed'"):
        replying(evening).search("rate", as_of=f"{EARLY}T12:00Z")
    assert replying(evening, filters_by="day").search("rate", as_of=f"{EARLY}T12:00Z").hits == []
    with pytest.raises(LeakError):
        replying(evening, filters_by="day").search("rate", as_of="2026-01-14")


def cut_short():
    yield EARLY_PAGE
    raise OSError("the disk has gone")


@pytest.mark.parametrize(
    "reply",
    [
        KeyError("2026-07-31"),
        StopIteration(),
        cut_short,
        "no results",
        ["text"],
        {"error": "down"},
        [{"url": "u"}],
    ],
)
def test_a_sources_failure_is_an_outage(reply):
    for call in (replying(reply).search, replying(reply).fetch):
        with pytest.raises(ServiceUnavailableError, match="'fixed'") as caught, as_of(EARLY) as run:
            call("https://a.example/")
        assert run.fatal_errors == [caught.value]
        assert "2026-07" not in str(caught.value)


@pytest.mark.parametrize("marker", [{"success": False}, {"status": "error"}])
def test_a_reply_that_says_it_failed_is_no_answer(service, marker):
    for body, job in (({"hits": []}, "search"), ({"hits": [EARLY_PAGE]}, "search"), (EARLY_PAGE, "fetch")):
        service.faults.append(Fault(200, {**body, **marker}))
        for client in (service.client(retry_timeout=0), replying({**body, **marker})):
            with pytest.raises(ServiceUnavailableError, match="reports an error"):
                getattr(client, job)(EARLY_PAGE["url"], as_of=EARLY)


class Subclass(Hosted):
    def search(self, request):
        return super().search(replace(request, query=request.query.lower()))


class Wrapper(Source):
    def __init__(self, **options):
        self.inner = Hosted(**options)

    def search(self, request):
        return self.inner.search(replace(request, query=request.query.lower()))["hits"]


@pytest.mark.parametrize("kind", [Subclass, Wrapper])
def test_a_source_built_on_one_of_ours_keeps_the_clients_cache_and_budget(service, kind):
    client = BackSearchClient(source=kind(api_key=KEY, base_url=service.url), max_cost="0.01")
    for query in ("rate", "RATE"):
        assert urls(client.search(query, as_of=EARLY)) == [EARLY_PAGE["url"]]
    assert (client.usage.searches, client.usage.cache_hits, len(service.requests)) == (1, 1, 1)
    with pytest.raises(BudgetExceededError):
        client.search("another", as_of=EARLY)


def test_an_archive_is_a_source_and_its_own_calls_leave_the_same_evidence():
    archive = Archive(sample_archive())
    client = BackSearchClient(source=archive)
    assert client.sources == (archive,)
    runs = []
    for entrance in (archive, client):
        with as_of(EARLY) as run:
            entrance.fetch(entrance.search("rate", as_of=EARLY).hits[0].url, as_of=EARLY)
            with pytest.raises(NoCaptureError):
                entrance.fetch("https://a.example/none", as_of=EARLY)
        runs.append((run.evidence, run.usage, run.sources))
    assert runs[0] == runs[1]
    assert len(run.evidence) == 6


@pytest.mark.parametrize("name", ["memo-17", "hotels.md", "travel/hotels.md"])
def test_a_private_id_is_tried_as_given_and_a_miss_is_no_capture(name):
    client = BackSearchClient(source=Notes(capture(name, "2026-03-02")))
    assert client.fetch(name, as_of=LATE).url == name
    with pytest.raises(NoCaptureError):
        client.fetch(name, as_of=EARLY)


def test_a_search_that_returns_nothing_at_all_is_no_answer():
    with pytest.raises(ServiceUnavailableError):
        replying(None).search("rate", as_of=EARLY)


def test_a_list_fuses_searches_and_fetches_from_the_first_that_has_the_page(service):
    notes = Notes(capture("https://notes.example/a", "2026-01-02"), {**EARLY_PAGE, "text": "Our copy."})
    client = BackSearchClient(source=[Hosted(api_key=KEY, base_url=service.url), notes], retry_timeout=0)
    with as_of(EARLY) as run:
        hits = client.search("rate").hits
    assert [(hit.url, hit.source) for hit in hits] == [
        (EARLY_PAGE["url"], "hosted"),
        ("https://notes.example/a", "notes"),
    ]
    assert [item.source for item in run.evidence] == ["hosted", "notes"]
    assert [client.fetch(hit.url, as_of=EARLY).source for hit in hits] == ["hosted", "notes"]
    service.faults.append(Fault(503))
    with pytest.raises(ServiceUnavailableError):
        client.search("another", as_of=EARLY)


def test_sources_by_name_and_an_archive_among_them(service, monkeypatch):
    both = BackSearchClient(source=[Archive(sample_archive()), Notes()])
    assert {hit.source for hit in both.search("rate", as_of=EARLY).hits} == {"archive", "notes"}
    monkeypatch.setenv("BACKSEARCH_SOURCE", "Archive, hosted")
    monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(sample_archive()))
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    assert [source.name for source in BackSearchClient().sources] == ["archive", "hosted"]
    assert [source.name for source in service.client().sources] == ["hosted"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "wikipdia"}, "one of the names"),
        ({"source": Notes}, "the class Notes"),
        ({"source": []}, "empty"),
        ({"source": Source()}, "neither"),
        ({"source": Notes(), "api_key": KEY}, "api_key= to Hosted"),
        ({"source": Notes(), "archive": "news.db"}, "not both"),
        ({"source": Notes(), "transport": "mock"}, "httpx transport"),
        ({"source": Notes(), "timeout": -1}, "timeout"),
    ],
)
def test_a_wrong_source_is_refused_when_the_client_is_built(options, message):
    with pytest.raises(ConfigurationError, match=message):
        BackSearchClient(**options)


def test_an_archives_client_checks_every_option():
    with pytest.raises(ConfigurationError, match="timeout"):
        BackSearchClient(archive=sample_archive(), timeout=-1)


def test_each_source_has_its_own_coverage(client, service):
    """A reply may state it, and then the vendor's does not apply. Unknown coverage earns no warning."""
    assert replying([]).search("rate", as_of="1999-01-01").note is None
    assert (
        replying({"hits": [], "note": "Use fewer words."}).search("rate", as_of=EARLY).note
        == "Use fewer words."
    )
    with pytest.warns(CoverageWarning, match="coverage of fixed"):
        result = replying([], coverage=lambda self: (date(2015, 1, 1), date(2016, 12, 31))).search(
            "rate", as_of="1999-01-01"
        )
    assert "does not cover this date" in result.note
    assert "201" not in result.note
    service.faults.append(
        Fault(200, {"hits": [], "coverage": {"start": "2015-01-01", "end": "2016-12-31"}, "note": "x"})
    )
    result = client.search("rate", as_of="2016-01-01")
    assert (result.note, result.model_extra, len(service.requests)) == (None, {}, 1)


def test_recency_is_applied_to_a_wider_result():
    """Age runs from publication where that is earlier."""
    old = [capture(f"https://a.example/{number}", "2025-01-01") for number in range(8)]
    recrawled = capture("https://a.example/recrawled", "2026-01-14", publish_date="2024-05-01")
    notes = Notes(*old, recrawled, capture("https://a.example/new", "2026-01-12"))
    client = BackSearchClient(source=notes)
    recent = client.search("rate", as_of=EARLY, k=2, max_age_days=7)
    assert urls(recent) == ["https://a.example/new"]
    assert recent.note.startswith("Only 1 of the best matches is from the last 7 days")
    assert [(request.k, request.max_age_days) for request in notes.requests] == [(20, 7)]
    preferred = client.search("rate", as_of=EARLY, k=2, half_life_days=30)
    assert (urls(preferred), preferred.note) == (["https://a.example/new", "https://a.example/0"], None)


def test_a_service_that_refuses_the_wider_search_still_answers(client, service):
    service.choose_fault = lambda received: Fault(400) if received.body["k"] > 10 else None
    assert urls(client.search("rate", as_of=EARLY, max_age_days=30)) == [EARLY_PAGE["url"]]


@pytest.mark.parametrize("days", [0, -1, float("nan"), float("inf"), "7", True])
def test_an_age_must_be_a_positive_number(days):
    with pytest.raises(InvalidRequestError, match="max_age_days"):
        replying([]).search("rate", as_of=EARLY, max_age_days=days)


def test_results_are_short_in_a_notebook_and_make_a_data_frame():
    client = BackSearchClient(
        source=Notes(*[capture(f"https://a.example/{n}", "2026-01-02", "word " * 6000) for n in range(50)])
    )
    result = client.search("rate", as_of=EARLY, k=50)
    assert len(repr(client.fetch(result.hits[0].url, as_of=EARLY))) < 600
    assert len(repr(result)) < 2000
    assert list(result.to_dataframe()["url"]) == urls(result)
    assert "url" in replying([]).search("rate", as_of=EARLY).to_dataframe()
