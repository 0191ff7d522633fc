"""`pull_cc_news`, against a stand-in for Common Crawl's server on loopback. Its pages are made up."""

import gzip
import json
import subprocess
import sys
import threading
import time
from collections import defaultdict, deque
from contextlib import suppress
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import time_machine

from backsearch import (
    BackSearchClient,
    ConfigurationError,
    ServiceUnavailableError,
    as_of,
)
from backsearch._cli import main
from backsearch.archive import Archive, pull_cc_news
from tests.archive.support import LATE
from tests.archive.warc_files import html, response, warc_gz


def path(begun):
    return f"/crawl-data/CC-NEWS/{begun[:4]}/{begun[4:6]}/CC-NEWS-{begun}0000-00001.warc.gz"


def page(name, fetched, host="news.example"):
    return response(f"https://{host}/{name}", html(f"The {name} story."), date=f"2025-{fetched}:00:00Z")


EARLY, OVERNIGHT, NOON, LATE_FILE, NEXT = map(
    path, ["2025013108", "2025013122", "2025020112", "2025020122", "2025020212"]
)
FILES = {
    EARLY: [page("early", "01-31T09")],
    OVERNIGHT: [page("eve", "01-31T23"), page("dawn", "02-01T01")],
    NOON: [page("noon", "02-01T12"), page("other", "02-01T13", "other.example")],
    LATE_FILE: [page("night", "02-01T23"), page("after", "02-02T01")],
    NEXT: [page("next", "02-02T13")],
    path("2025020304"): [page("last", "02-03T05")],
}


class Crawl(ThreadingHTTPServer):
    """`faults[path]` holds what goes wrong with its next GETs: a status, "drop", "cut", "restart", "hang"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {name: warc_gz(records) for name, records in FILES.items()}
        for month in ("01", "02"):
            names = "\n".join(name[1:] for name in FILES if f"/2025/{month}/" in name)
            self.files[f"/crawl-data/CC-NEWS/2025/{month}/warc.paths.gz"] = gzip.compress(names.encode())
        self.faults = defaultdict(deque)
        self.gets = []
        self.states_sizes = True
        self.hanging, self.closing = threading.Event(), threading.Event()

    def downloads(self):
        return [name for name, *_ in self.gets if name.endswith(".warc.gz")]


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.start(200, len(self.server.files[self.path]) if self.server.states_sizes else None)

    def do_GET(self):
        self.server.gets.append((self.path, self.headers, time.monotonic()))
        body, faults = self.server.files.get(self.path), self.server.faults[self.path]
        fault = faults.popleft() if faults else 404 if body is None else None
        if isinstance(fault, int):
            return self.start(fault, 0, retry_after=fault == 429)
        if fault == "cut":  # with no length, and after a whole record
            self.start(200, None)
            return self.wfile.write(warc_gz(FILES[self.path][:1]))
        offset = 0 if fault == "restart" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.start(206 if offset else 200, len(body) - offset, whole=len(body))
        self.wfile.write(body[offset : offset + 100] if fault in ("drop", "hang") else body[offset:])
        if fault == "hang":
            self.server.hanging.set()
            self.server.closing.wait(60)
        return None

    def start(self, status, length, retry_after=False, whole=None):
        self.send_response_only(status)
        if length is not None:
            self.send_header("Content-Length", length)
        if status == 206:
            self.send_header("Content-Range", f"bytes {whole - length}-{whole - 1}/{whole}")
        if retry_after:
            self.send_header("Retry-After", 1)
        self.end_headers()


@pytest.fixture
def crawl(monkeypatch, tmp_path, quick_retries):
    monkeypatch.chdir(tmp_path)
    with Crawl() as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def pull(crawl, dates="2025-02-01", **options):
    return pull_cc_news("a.db", dates, base_url=crawl.url, **{"workers": 1, **options})


def held(path="a.db"):
    hits = Archive(path, create=False).search("story", as_of=LATE, k=50).hits
    return [hit.url.rpartition("/")[2] for hit in sorted(hits, key=lambda hit: hit.crawl_date)]


def settled_for():
    """What an unfinished pull has added, which only a copy made on purpose will show."""
    with pytest.raises(ConfigurationError, match="has not finished"):
        held()
    copy = Archive("copy.db")
    with pytest.raises(ConfigurationError, match=r"has not finished.*--skip-bad"):
        copy.import_file("a.db")
    copy.import_file("a.db", skip_bad=True)
    return held("copy.db")


def test_a_day_is_the_pages_fetched_on_it(crawl, capsys):
    """Files run over midnight, and over the end of a month. A wider pull downloads only what is missing."""
    report = pull(crawl, allowed_domains=["news.example"], workers=2, contact="me@example.org")
    assert held() == ["dawn", "noon", "night"]
    assert crawl.downloads() == [OVERNIGHT, NOON, LATE_FILE]
    assert (report.added, report.filtered, report.parts) == (3, 1, 3)
    assert report.download_bytes == sum(len(crawl.files[name]) for name in crawl.downloads())
    assert capsys.readouterr().err.startswith("To download: 3 of Common Crawl's files, about 1.")
    assert all("me@example.org" in headers["User-Agent"] for _, headers, _ in crawl.gets)
    noon = Archive("a.db").fetch("https://news.example/noon", as_of=LATE)
    assert (noon.text, noon.crawl_date.isoformat()) == ("The noon story.", "2025-02-01T12:00:00+00:00")

    crawl.gets.clear()
    report = pull(crawl, (date(2025, 2, 1), "2025-02-02"), allowed_domains=["news.example"], progress=False)
    assert crawl.downloads() == [LATE_FILE, NEXT]
    assert (report.added, report.duplicates, report.already_pulled) == (2, 1, 2)
    assert capsys.readouterr().err == ""
    assert pull(crawl, dry_run=True).parts == 3  # the other domains have not been pulled


def test_a_dry_run_downloads_and_creates_nothing(crawl, tmp_path, capsys):
    command = ["archive", "pull", "a.db", "cc-news", "--dates", "2025-01-31..2025-02-02"]
    assert main([*command, "--base-url", crawl.url, "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["download_bytes"] == sum(
        len(crawl.files[n]) for n in [*FILES][:-1]
    )
    assert (crawl.downloads(), list(tmp_path.iterdir())) == ([], [])


def test_a_clock_that_is_set_back_does_not_shorten_the_range(crawl):
    with time_machine.travel(date(2025, 1, 31)):
        report = pull(crawl, "2025-01-31..2025-02-01", dry_run=True)
    assert report == pull(crawl, "2025-01-31..2025-02-01", dry_run=True)


def test_a_pull_works_inside_a_block(crawl):
    with as_of("2025-02-01") as run:
        assert pull(crawl).added == 4
    assert not run.warnings


def test_a_busy_server_and_broken_connections(crawl):
    crawl.faults[NOON].extend([503, 429, "drop", "drop", "restart"])
    assert pull(crawl).added == 4
    attempts = [(headers["Range"], at) for name, headers, at in crawl.gets if name == NOON]
    assert [asked for asked, _ in attempts] == [None, None, None, "bytes=100-", "bytes=200-"]
    assert attempts[2][1] - attempts[1][1] >= 1


@pytest.mark.full_size
def test_a_killed_pull_goes_on(crawl, capsys):
    """Its workers end with it: they would otherwise keep its standard error open."""
    command = ["archive", "pull", "a.db", "cc-news", "--dates", "2025-02-01", "--base-url", crawl.url]
    crawl.faults[NOON].append("hang")
    with subprocess.Popen([sys.executable, "-m", "backsearch", *command], stderr=subprocess.PIPE) as process:
        try:
            assert crawl.hanging.wait(120)
        finally:
            process.kill()
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    assert settled_for() == ["dawn"]
    assert main([*command, "--workers", "1"]) == main(command) == 0
    assert capsys.readouterr().out == "a.db: 3 added.\na.db: 0 added.\n"
    assert crawl.downloads() == [OVERNIGHT, NOON, NOON, LATE_FILE]
    assert held() == ["dawn", "noon", "other", "night"]


def test_an_unfinished_pull_stops_searches_from_its_first_day_until_its_days_are_pulled(crawl):
    Archive("a.db").add([{"url": "old", "text": "An old story.", "crawl_date": "2025-01-31"}])
    client = BackSearchClient(archive="a.db")
    crawl.faults[NOON].append(410)
    with pytest.raises(ServiceUnavailableError):
        pull(crawl, "2025-02-01..2025-02-02")
    assert client.search("story", as_of="2025-01-31").hits
    for source in (client, Archive("a.db")):
        for call, argument in [(source.search, "story"), (source.fetch, "old")]:
            with pytest.raises(ConfigurationError, match=r"cc-news.*from 2025-02-01 on"), as_of("2025-02-01"):
                with suppress(ConfigurationError):  # as an agent might
                    call(argument, as_of="2025-02-01")

    pull(crawl, "2025-02-01")
    assert client.search("story", as_of="2025-02-01").hits
    with pytest.raises(ConfigurationError, match="from 2025-02-02 on"):
        client.search("story", as_of="2025-02-02")
    pull(crawl, "2025-01-31..2025-02-02")
    assert client.search("story", as_of="2025-02-02").hits


@pytest.mark.parametrize(
    ("month", "listed", "dates", "unfinished"),
    [
        ("02", NOON, "2025-01-31..2025-02-02", "2025-02-01"),
        ("02", None, "2025-01-31", "2025-01-31"),
        ("01", path("2025012012"), "2025-02-01", "2025-02-01"),
    ],
)
def test_a_day_is_unfinished_while_the_listing_ends_early(crawl, month, listed, dates, unfinished):
    """The pull is narrowed to a domain with no pages, which spares the test the workers."""
    name = f"/crawl-data/CC-NEWS/2025/{month}/warc.paths.gz"
    whole = crawl.files.pop(name)
    if listed:
        crawl.files[name] = gzip.compress(listed[1:].encode())
    assert str(pull(crawl, dates, allowed_domains=["none.example"]).unfinished_from) == unfinished
    with pytest.raises(ConfigurationError, match=f"from {unfinished} on"):
        held()
    crawl.files[name] = whole
    with as_of("2020-01-01"):  # a pull's requests are our own, which a block lets through
        assert pull(crawl, dates, allowed_domains=["none.example"]).unfinished_from is None
    assert held() == []


def test_a_reply_cut_between_records_is_not_the_whole_file(crawl):
    crawl.faults[NOON].extend(["cut", "restart"])
    assert pull(crawl, allowed_domains=["none.example"]).filtered == 6
    crawl.states_sizes = False
    crawl.faults[NOON].append("cut")
    with pytest.raises(ServiceUnavailableError, match="states no size"):
        pull(crawl, allowed_domains=["nothing.example"])


def test_a_damaged_file_is_an_error_and_is_tried_again(crawl):
    whole = dict(crawl.files)
    crawl.files.update({OVERNIGHT: b"", NOON: whole[NOON][:-20]})
    with pytest.raises(ServiceUnavailableError, match="2 of 3 files"):
        pull(crawl)
    assert settled_for() == ["night"]
    crawl.files.update(whole)
    assert pull(crawl, dry_run=True).parts == 2


@pytest.mark.parametrize(
    ("name", "faults", "message"),
    [
        (OVERNIGHT, [503] * 50, "HTTP 503.*run the same pull again"),
        (OVERNIGHT, [403] * 50, "HTTP 403"),
        (OVERNIGHT, [410], "HTTP 410"),
        ("/crawl-data/CC-NEWS/2025/02/warc.paths.gz", [404], "HTTP 404"),
        ("/crawl-data/CC-NEWS/2025/02/warc.paths.gz", [200], "not a list of news files"),
    ],
)
def test_an_outage_is_not_an_empty_day(crawl, name, faults, message):
    crawl.faults[name].extend(faults)
    with pytest.raises(ServiceUnavailableError, match=message):
        pull(crawl, retry_timeout=0.05)
    assert pull(crawl, dry_run=True).already_pulled == 0


@pytest.mark.parametrize(
    ("dates", "options", "message"),
    [
        ("2025-02-02..2025-02-01", {}, "first day is after the last"),
        ("2015-01-01..2015-02-01", {}, "runs from 2016-08-01 to today"),
        ("2025-02-01T09:00Z", {}, "whole UTC days"),
        ("2025-02-01..", {}, "not a date"),
        ("2025-02-20", {}, "lists no news file"),
        ("2025-02-01", {"workers": 0}, "workers must be"),
        ("2025-02-01", {"contact": "me\r\nX-Other: 1"}, "contact"),
    ],
)
def test_bad_arguments(crawl, tmp_path, dates, options, message):
    with pytest.raises(ConfigurationError, match=message):
        pull(crawl, dates, **options)
    assert list(tmp_path.iterdir()) == []
