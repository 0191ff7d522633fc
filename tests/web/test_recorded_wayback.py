"""`Wayback` against real exchanges with the Wayback Machine, served again on loopback.

They come from the test suites of EDGI's `wayback` and of `cdx_toolkit`, and are not part of this project.
`WAYBACK_EXCHANGES` names a folder of them: JSON files that each list `{url, status, headers, body}`.
"""

import json
import os
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from pathlib import Path

import pytest

from backsearch import BackSearchClient, Cutoff, NoCaptureError
from backsearch.sources import FetchRequest, Wayback
from backsearch.sources._wayback import Address, WaybackService, neighbours, read_address, timestamp_of
from tests.web.wayback import Reply, Server, html

FOLDER = os.environ.get("WAYBACK_EXCHANGES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="WAYBACK_EXCHANGES is not set")

MADE_UP = "This capture was not recorded."
REPLAYS = "archived_429 blocked earlier_capture later_capture loop never_archived path_location"
REPLAYS += " redirect_article redirect_chain schemeless_location"


def exchanges(name):
    return json.loads((Path(FOLDER) / f"{name}.json").read_text(encoding="utf-8"))


def reply_of(exchange):
    headers = [(name, value.replace("web.archive.org", "127.0.0.1:9")) for name, value in exchange["headers"]]
    return Reply(exchange["status"], exchange["body"], headers)


def header(exchange, wanted):
    return next((value for name, value in exchange["headers"] if name.lower() == wanted), None)


def cutoff_at(timestamp):
    return Cutoff(datetime.strptime(timestamp, "%Y%m%d%H%M%S").replace(tzinfo=UTC))


@contextmanager
def archive_of(name):
    """Serves a file's replies. The client asks at other times than the recording did, so there are gaps.

    A capture that a reply names but that was not recorded is made up. Any other request is redirected to the
    recorded capture of its URL, and the index is empty.
    """
    recorded = {read_address(each["url"]): each for each in exchanges(f"replay_{name}")}
    named = {neighbours(header(each, "link") or "").get("prev") for each in recorded.values()}
    named |= {read_address(header(each, "location") or "") for each in recorded.values()}

    def answer(path):
        address = read_address(path)
        if address is None:
            return Reply(200)
        if address in recorded:
            return reply_of(recorded[address])
        if address in named:
            made = cutoff_at(address.timestamp).instant.strftime("%a, %d %b %Y %H:%M:%S GMT")
            return Reply(200, html("", MADE_UP), [("Memento-Datetime", made)])
        *_, nearest = (each for each in recorded if each.url == address.url)
        return Reply(302, headers=[("Location", nearest.path)])

    with Server(answer) as server:
        yield server


def fetch(name, timestamp=None):
    """Fetch the file's first URL, by default at the time that the recording asked for."""
    first = read_address(exchanges(f"replay_{name}")[0]["url"])
    with archive_of(name) as server:
        client = BackSearchClient(source=Wayback(base_url=server.url), retry_timeout=0)
        return client.fetch(first.url, as_of=cutoff_at(timestamp or first.timestamp))


@pytest.mark.parametrize("name", REPLAYS.split())
def test_every_reply_is_a_capture_a_redirect_or_a_refusal(name):
    for exchange in exchanges(f"replay_{name}"):
        with Server(lambda path, exchange=exchange: reply_of(exchange)) as server:
            address = read_address(exchange["url"])
            replay = WaybackService(server.url, None).replay(
                address, FetchRequest(address.url, cutoff_at(address.timestamp))
            )
        memento = header(exchange, "memento-datetime")
        assert replay.captured == (memento and parsedate_to_datetime(memento))
        assert replay.is_refusal == (name in ("blocked", "never_archived"))
        assert replay.captured or replay.is_refusal or read_address(replay.headers["location"])


@pytest.mark.parametrize(
    ("name", "captured"),
    [
        ("earlier_capture", "20150503090125"),
        # In the rest the nearest capture is later, or is an error. Each time is that of a real `prev` link.
        ("later_capture", "20170929002712"),
        ("archived_429", "20141209120144"),
        ("path_location", "20201026213635"),
        ("redirect_article", "20180807105844"),
        ("loop", "20200924070527"),
    ],
)
def test_the_capture_by_the_cutoff_is_chosen(name, captured):
    page = fetch(name)
    assert (timestamp_of(page.crawl_date), page.text) == (captured, MADE_UP)


@pytest.mark.parametrize(
    ("name", "timestamp"),
    [
        ("blocked", None),
        ("never_archived", None),
        # The `prev` link is one second too late.
        ("redirect_chain", None),
        # These redirect to an archived 404.
        ("path_location", "20201027220743"),
        ("schemeless_location", "20201102233026"),
    ],
)
def test_no_capture(name, timestamp):
    with pytest.raises(NoCaptureError):
        fetch(name, timestamp)


@pytest.mark.parametrize(
    ("name", "timestamp", "words"),
    [("redirect_article", "20180808104500", "Greenhouse Gas"), ("redirect_chain", "20200201024405", "EPA")],
)
def test_a_real_page_is_reached_through_its_redirect(name, timestamp, words):
    page = fetch(name, timestamp)
    assert timestamp_of(page.crawl_date) == timestamp
    assert words in page.text


@pytest.mark.parametrize("name", ["cdx_blocked", "cdx_paged", "cdx_plain", "cdx_revisits", "cdx_json"])
def test_every_row_of_the_index_is_read(name):
    for exchange in exchanges(name):
        reply, lines = reply_of(exchange), exchange["body"].split("\n\n")[0].splitlines()
        if name == "cdx_json":  # The client asks for text, so it gets these rows in that form.
            lines = [" ".join(row) for row in json.loads(exchange["body"])[1:]]
            reply = Reply(200, "\n".join(lines))
        with Server(lambda path, reply=reply: reply) as server:
            rows = WaybackService(server.url, None).index(
                "https://a.example/", FetchRequest("https://a.example/", Cutoff.parse("2025-01-01"))
            )
        fields = [] if name == "cdx_blocked" else [line.split() for line in lines]
        assert rows == [(Address(row[1], row[2]), row[4]) for row in fields]
