"""`Wayback` against a stand-in for the archive."""

import gzip
from datetime import UTC, datetime

import brotli
import pytest

from backsearch import (
    BackSearchClient,
    ConfigurationError,
    InvalidRequestError,
    NoCaptureError,
    PageUnavailableError,
    ServiceUnavailableError,
)
from backsearch.sources import Wayback
from backsearch.sources._wayback import escaped
from tests.web.wayback import Reply, Server, html

CUTOFF = "2021-01-01"
# The later capture is the nearer one, which is what the archive offers.
OLDER, OLD, JUST_BEFORE, LATER = "20180101", "20190101", "20210101235959", "20210102"
A, B, C = "https://a.example/page", "https://b.example/page", "https://c.example/page"


def client_of(server, **options):
    return BackSearchClient(source=Wayback(base_url=server.url), **{"retry_timeout": 0, **options})


@pytest.fixture
def fetch(wayback):
    def fetch(url=A, cutoff=CUTOFF, **options):
        with client_of(wayback) as client:
            page = client.fetch(url, as_of=cutoff, **options)
        assert "FUTURE" not in page.model_dump_json()
        return page

    return fetch


def test_a_page_is_read_from_its_last_capture(wayback, fetch):
    wayback.add(A, OLDER, "First.")
    wayback.add(A, OLD, "The rate was held.")
    page = fetch(prompt="rate")
    assert (page.url, page.title, page.text) == (A, "Notice", "The rate was held.")
    assert (page.crawl_date, page.source) == (datetime(2019, 1, 1, tzinfo=UTC), "wayback")
    assert (page.summary, page.summary_kind) == (page.text, "excerpts")
    assert len(wayback.requests) == 2


def test_a_replay_gets_the_text_that_was_served_whatever_the_extractor(wayback, tmp_path, monkeypatch):
    wayback.add(A, OLD, "The rate was held.")
    recorded = client_of(wayback, cache=tmp_path / "evidence.db").fetch(A, as_of=CUTOFF)
    monkeypatch.setattr("backsearch._text.pages.extract_page", lambda *_: ("New", "Another text."))
    assert client_of(wayback, cache=tmp_path / "evidence.db", offline=True).fetch(A, as_of=CUTOFF) == recorded


def test_it_cannot_search(wayback):
    client = client_of(wayback)
    assert (client.can_search, client.can_fetch) == (False, True)


@pytest.mark.parametrize(("links", "index_requests"), [(True, 0), (False, 1)])
def test_a_nearer_later_capture_is_passed_over(wayback, fetch, links, index_requests):
    wayback.links = links
    wayback.add(A, OLDER, "First.")
    wayback.add(A, OLD, "Second.")
    wayback.add(A, LATER, "FUTURE")
    assert fetch().text == "Second."
    assert len(wayback.index_requests) == index_requests


def test_the_cutoff_holds_to_the_second(wayback, fetch):
    wayback.add(A, OLD, "Old.")
    wayback.add(A, JUST_BEFORE, "Last.")
    assert fetch().text == "Last."
    assert fetch(cutoff="2021-01-01T23:59:58.9Z").text == "Old."


def test_a_later_capture_that_is_served_with_no_redirect_is_not_used(wayback, fetch):
    wayback.add(A, OLD, "Old.")
    wayback.faults.append(Reply(200, "FUTURE", [("Memento-Datetime", "Sat, 02 Jan 2021 00:00:00 GMT")]))
    assert fetch().text == "Old."


def test_a_previous_capture_that_leads_back_to_the_later_one_is_passed_over(wayback, fetch):
    wayback.add(A, OLDER, "First.")
    wayback.add(A, "20201231", replays=False)
    wayback.add(A, LATER, "FUTURE")
    assert fetch().text == "First."


def test_a_capture_that_is_listed_but_cannot_be_played_is_a_failure(wayback, fetch):
    wayback.add(A, OLD, replays=False)
    wayback.add(A, LATER, "FUTURE")
    with pytest.raises(PageUnavailableError):
        fetch()


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("prefix", ["", "//127.0.0.1:9", "http://127.0.0.1:9"])
def test_each_hop_of_a_redirect_is_resolved_at_the_cutoff(wayback, fetch, prefix, links):
    wayback.location_prefix, wayback.links = prefix, links
    wayback.add(A, OLDER, redirect=B)
    wayback.add(A, LATER, redirect="https://FUTURE.example/")
    wayback.add(B, OLD, redirect=C)
    wayback.add(B, LATER, "FUTURE")
    wayback.add(C, OLDER, "Stale.")
    wayback.add(C, "20200101", "Current.")
    wayback.add(C, LATER, "FUTURE")
    page = fetch()
    assert (page.url, page.text) == (C, "Current.")


def test_a_redirect_to_the_live_site_is_looked_up_in_the_archive(wayback, fetch):
    with Server(lambda path: Reply(200, "FUTURE")) as live:
        wayback.add(A, OLD, status=302, headers=[("Location", f"{live.url}/moved")])
        wayback.add(f"{live.url}/moved", OLD, status=302, headers=[("Location", "/again")])
        wayback.add(f"{live.url}/again", OLD, "Archived.")
        assert fetch().text == "Archived."
    assert live.requests == []


def test_a_redirect_with_no_date_cannot_lead_to_another_page(wayback, fetch):
    wayback.add(B, OLD, "Where it was moved later.")
    wayback.faults.append(Reply(302, headers=[("Location", f"/web/{OLD}000000id_/{B}")]))
    with pytest.raises(NoCaptureError):
        fetch()


def test_a_redirect_to_another_spelling_goes_on_to_the_capture_before(wayback, fetch):
    wayback.add("https://www.a.example/page", OLDER, "The page.")
    wayback.add("http://a.example/page", OLD, redirect="https://www.a.example/page")
    assert fetch().text == "The page."


def test_a_redirect_cannot_reach_a_blocked_domain(wayback, fetch):
    wayback.add(A, OLD, redirect=B)
    wayback.add(B, OLD, "Blocked.")
    with pytest.raises(NoCaptureError):
        fetch(blocked_domains=["b.example"])


@pytest.mark.parametrize("status", [403, 429, 500, 503])
def test_an_archived_error_is_no_outage_and_the_capture_before_it_is_used(wayback, fetch, status):
    wayback.add(A, OLDER, "The page.")
    wayback.add(A, OLD, "Go away.", status=status)
    assert fetch().text == "The page."


SITUATIONS = {
    "only later": lambda archive: archive.add(A, LATER, "FUTURE"),
    "later error": lambda archive: archive.add(A, LATER, "FUTURE", status=429),
    "later PDF": lambda archive: archive.add(
        A, LATER, body=b"%PDF", headers=[("Content-Type", "application/pdf")]
    ),
    "later and damaged": lambda archive: archive.add(
        A, LATER, body=b"x" * 99, headers=[("Content-Encoding", "gzip")]
    ),
    "later redirect to an old page": lambda archive: (
        archive.add(A, LATER, redirect=B),
        archive.add(B, OLD, "Old."),
    ),
    "redirect to a later page": lambda archive: (
        archive.add(A, OLD, redirect=B),
        archive.add(B, LATER, "FUTURE"),
    ),
    "loop": lambda archive: (archive.add(A, OLD, redirect=B), archive.add(B, OLD, redirect=A)),
    "redirect to no web page": lambda archive: archive.add(A, OLD, redirect="mailto:a@a.example"),
    "gone by then": lambda archive: (archive.add(A, OLDER, "Old."), archive.add(A, OLD, status=404)),
    "only an error": lambda archive: archive.add(A, OLD, "Slow down.", status=429),
    "excluded": lambda archive: (archive.add(A, OLD, "Old."), archive.excluded.add(A)),
}


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("situation", SITUATIONS)
def test_these_fail_just_as_a_page_that_was_never_archived(wayback, fetch, situation, links):
    with pytest.raises(NoCaptureError) as never:
        fetch()
    wayback.links = links
    SITUATIONS[situation](wayback)
    with pytest.raises(NoCaptureError) as error:
        fetch()
    assert (str(error.value), vars(error.value)) == (str(never.value), vars(never.value))


def test_a_link_into_the_archive_stands_for_its_page(wayback, fetch):
    wayback.add(A, OLD, "Old.")
    wayback.add(A, LATER, "FUTURE")
    assert fetch(f"{wayback.url}/web/{LATER}000000/{wayback.url}/web/2022id_/{A}").text == "Old."


@pytest.mark.parametrize("path", ["../../../../save/x", "%2e%2e/%2E%2E/x", "..%2f..%2fx"])
def test_a_url_cannot_leave_the_replay_path(wayback, fetch, path):
    with pytest.raises(NoCaptureError):
        fetch(f"https://a.example/{path}")
    assert wayback.requests == []


def test_a_star_is_no_wildcard(wayback, fetch):
    wayback.links = False
    wayback.add(A, OLD, "Another page.")
    wayback.add("https://a.example/*", LATER, "FUTURE")
    with pytest.raises(NoCaptureError):
        fetch("https://a.example/*")


def test_a_url_is_sent_whole_but_for_its_fragment(wayback, fetch):
    wayback.add("https://a.example/caf%C3%A9?a=1&b=%2F", OLD, "Found.")
    wayback.add("https://a.example/caf%C3%A9?a=1&b=%2F", LATER, "FUTURE")
    assert fetch("https://a.example/café?a=1&b=%2F#part").text == "Found."
    assert wayback.requests[0].path == f"/web/{JUST_BEFORE}id_/https://a.example/caf%C3%A9?a=1&b=%2F"


def test_what_is_no_web_address_is_refused(wayback, fetch):
    with pytest.raises(InvalidRequestError):
        fetch("a page")
    assert wayback.requests == []


@pytest.mark.parametrize(
    ("encodings", "codec"), [(["gzip"], gzip), (["", "gzip"], gzip), (["gzip", ""], gzip), (["br"], brotli)]
)
def test_a_page_is_decoded_as_it_was_sent(wayback, fetch, encodings, codec):
    headers = [
        ("Content-Type", "text/html; charset=windows-1252"),
        *(("Content-Encoding", e) for e in encodings),
    ]
    wayback.add(A, OLD, body=codec.compress(html("Café", "Crème.").encode("cp1252")), headers=headers)
    page = fetch()
    assert (page.title, page.text) == ("Café", "Crème.")


@pytest.mark.parametrize(
    ("kind", "size"), [("application/pdf", 10), ("text/html", 0), ("text/plain", 20_000_001)]
)
def test_a_capture_with_no_text_to_read_is_unavailable(wayback, fetch, kind, size):
    wayback.add(A, OLD, body=b"x" * size, headers=[("Content-Type", kind)])
    with pytest.raises(PageUnavailableError, match="HTML and plain text of up to 20 MB"):
        fetch()


@pytest.mark.parametrize(
    "fault",
    [
        Reply(429),
        Reply(503),
        Reply(200, "Temporarily offline"),
        Reply(200, "FUTURE", [("Memento-Datetime", "some day")]),
    ],
)
def test_the_archives_own_failure_is_an_outage(wayback, fetch, fault):
    wayback.add(A, OLD, "Old.")
    wayback.faults.append(fault)
    with pytest.raises(ServiceUnavailableError):
        fetch()


@pytest.mark.parametrize("fault", [Reply(503), Reply(200, "<html>The index is down for some work</html>")])
def test_a_failure_of_the_index_is_an_outage(wayback, fetch, fault):
    wayback.faults.extend([Reply(404), fault])
    with pytest.raises(ServiceUnavailableError):
        fetch()


@pytest.mark.parametrize(("day", "error"), [(OLD, PageUnavailableError), (LATER, ServiceUnavailableError)])
def test_one_broken_capture_is_no_outage_unless_saying_so_would_show_a_later_one(wayback, fetch, day, error):
    wayback.faults.extend([Reply(302, headers=[("Location", f"/web/{day}000000id_/{A}")]), Reply(500)])
    with pytest.raises(error):
        fetch()


def test_a_server_that_is_no_archive_does_not_pass_for_an_empty_one():
    with Server(lambda path: Reply(404)) as server, pytest.raises(ConfigurationError, match="base_url"):
        client_of(server).fetch(A, as_of=CUTOFF)


def test_odd_rows_of_the_index_are_skipped(wayback, fetch):
    wayback.add(A, OLD, "Old.")
    rows = [(OLD, "-"), (OLD, "-"), ("20200000", "200"), (LATER, "200")]
    index = "".join(f"key {day}000000 {A} warc/revisit {status} DIGEST 1\n" for day, status in rows)
    wayback.faults.extend([Reply(404), Reply(200, index)])
    assert fetch().text == "Old."


def test_a_fetch_replays_offline_and_the_cache_holds_no_later_page(wayback, tmp_path):
    wayback.add(A, OLD, "Old.")
    wayback.add(A, LATER, "FUTURE")
    cache = tmp_path / "evidence.db"
    with client_of(wayback, cache=cache) as client:
        page = client.fetch(A, as_of=CUTOFF)
    assert b"FUTURE" not in cache.read_bytes()
    sent = len(wayback.requests)
    with client_of(wayback, cache=cache, offline=True) as client:
        assert client.fetch(A, as_of=CUTOFF) == page
    assert len(wayback.requests) == sent
    with client_of(wayback, cache=cache) as client:
        assert client.fetch(A, as_of="2021-02-01").text == "FUTURE"


def test_bodies_that_are_not_wanted_cost_no_new_connection(wayback):
    wayback.keeps_connections = True
    large = "FUTURE " * 100_000
    wayback.add(A, OLDER, "Old.")
    wayback.add(A, OLD, large, status=503)
    wayback.add(A, LATER, large)
    with client_of(wayback) as client:
        texts = {client.fetch(A, as_of=f"2020-12-{day}").text for day in range(20, 25)}
    assert texts == {"Old."}
    assert len({request.port for request in wayback.requests}) == 1


def test_a_capture_may_have_long_headers_and_many(wayback, fetch):
    headers = [("Content-Type", "text/html"), ("X-Archive-Orig-Content-Security-Policy", "a" * 60_000)]
    headers += [("X-Archive-Orig-Set-Cookie", f"a={number}") for number in range(200)]
    wayback.add(A, OLD, "Old.", headers=headers)
    assert fetch().text == "Old."


@pytest.mark.parametrize("letter", ["a", "é"])
def test_the_longest_url_is_fetched(wayback, fetch, letter):
    url = escaped(A + "a" * 1000 + letter * (900 // len(escaped(letter))))
    for day, text in [(OLDER, "First."), (OLD, "Old."), (LATER, "FUTURE"), ("20220101", "FUTURE")]:
        wayback.add(url, day, text)
    assert fetch(url).text == "Old."


def refusal(status, reason):
    return Reply(status, headers=[("X-Archive-Wayback-Runtime-Error", reason)])


@pytest.mark.parametrize("before", [[], [Reply(404)]], ids=["replay", "index"])
@pytest.mark.parametrize(
    "reply",
    [
        refusal(403, "org.archive.wayback.exception.RobotAccessControlException: Blocked By Robots"),
        refusal(403, "AdministrativeAccessControlException: Blocked Site Error"),
        refusal(200, "Blocked By Robots"),
        Reply(414),
    ],
)
def test_a_url_that_the_archive_refuses_has_no_capture_online_or_offline(wayback, tmp_path, before, reply):
    wayback.faults.extend([*before, reply])
    for offline in (False, True):
        client = client_of(wayback, cache=tmp_path / "evidence.db", offline=offline)
        with client, pytest.raises(NoCaptureError):
            client.fetch(A, as_of=CUTOFF)


def test_a_robots_file_that_timed_out_is_no_exclusion(wayback, fetch):
    wayback.faults.append(refusal(503, "RobotTimedOutAccessControlException: timed out"))
    with pytest.raises(ServiceUnavailableError):
        fetch()


def test_a_site_that_is_closed_to_the_index_does_not_end_the_run(wayback, fetch):
    wayback.faults.extend([Reply(404), Reply(403, "This type of CDX query requires authorization.")])
    with pytest.raises(PageUnavailableError):
        fetch()
