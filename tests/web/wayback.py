"""A stand-in for the Wayback Machine on loopback, written from its documentation. Its pages are made up."""

import re
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Reply:
    status: int = 200
    body: bytes | str = b""
    headers: list = field(default_factory=list)


@dataclass
class Request:
    path: str
    headers: dict
    time: float
    port: int
    """The client's, which tells its connections apart."""


class Server(ThreadingHTTPServer):
    """Answers each GET with the next of `faults`, or else with `answer(path)`, and keeps the requests."""

    request_queue_size = 128
    keeps_connections = False

    def __init__(self, answer=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = answer or self.answer
        self.faults = deque()
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client may hang up on a body that it does not want."""


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    @property
    def protocol_version(self):
        return "HTTP/1.1" if self.server.keeps_connections else "HTTP/1.0"

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.path, headers, time.monotonic(), self.client_address[1]))
        reply = self.server.faults.popleft() if self.server.faults else self.server.answer(self.path)
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response_only(reply.status)
        for name, value in [*reply.headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@dataclass
class Capture:
    url: str
    timestamp: str
    reply: Reply
    redirect: str | None = None
    replays: bool = True
    """If not, the index lists it but replay passes it over for the nearest other."""

    @property
    def time(self):
        return _time(self.timestamp)


def html(title, text):
    return f"<html><head><title>{title}</title></head><body><article><p>{text}</p></article></body></html>"


class FakeWayback(Server):
    def __init__(self):
        super().__init__()
        self.captures = []
        self.excluded = set()
        self.links = True
        """Whether a capture's Link header names its neighbours."""
        self.location_prefix = self.url
        """The real archive also starts a Location with `/` or `//`."""

    def add(
        self, url, timestamp, text="", *, status=200, redirect=None, body=None, headers=None, replays=True
    ):
        headers = headers or [("Content-Type", "text/html; charset=utf-8")]
        reply = Reply(301 if redirect else status, html("Notice", text) if body is None else body, headers)
        self.captures.append(Capture(url, timestamp.ljust(14, "0"), reply, redirect, replays))
        self.captures.sort(key=lambda capture: capture.timestamp)

    @property
    def index_requests(self):
        return [request for request in self.requests if request.path.startswith("/cdx/")]

    def answer(self, path):
        if replay := re.fullmatch(r"/web/(\d{14})id_/(.*)", path):
            return self._replay(*replay.groups())
        if urlsplit(path).path == "/cdx/search/cdx":
            return self._index(dict(parse_qsl(urlsplit(path).query)))
        return Reply(404, "Not Found")

    def _replay(self, timestamp, url):
        if _key(url) in map(_key, self.excluded):
            return Reply(200, html("Wayback Machine", "This URL has been excluded from the Wayback Machine."))
        listed = [each for each in self.captures if _key(each.url) == _key(url)]
        playable = [each for each in listed if each.replays]
        if not playable:
            return Reply(404, html("Wayback Machine", "The Wayback Machine has not archived that URL."))
        nearest = min(playable, key=lambda capture: abs(capture.time - _time(timestamp)))
        if nearest.timestamp != timestamp:
            return Reply(302, headers=[("Location", self._replay_url(nearest.timestamp, nearest.url))])
        headers = [*nearest.reply.headers, ("Memento-Datetime", format_datetime(nearest.time, usegmt=True))]
        if self.links:
            headers.append(("Link", self._link(listed, nearest)))
        if nearest.redirect:
            headers.append(("Location", self._replay_url(timestamp, nearest.redirect)))
        return Reply(nearest.reply.status, nearest.reply.body, headers)

    def _replay_url(self, timestamp, url):
        return f"{self.location_prefix}/web/{timestamp}id_/{url}"

    def _link(self, listed, current):
        at = listed.index(current)
        roles = {}
        for role, index in [
            ("first", 0),
            ("prev", at - 1),
            ("", at),
            ("next", at + 1),
            ("last", len(listed) - 1),
        ]:
            if 0 <= index < len(listed):
                roles.setdefault(index, []).append(role)
        mementos = [
            f"<{self.url}/web/{listed[index].timestamp}/{listed[index].url}>; "
            f'rel="{" ".join([*filter(None, names), "memento"])}"; '
            f'datetime="{format_datetime(listed[index].time, usegmt=True)}"'
            for index, names in roles.items()
        ]
        return ", ".join([f'<{current.url}>; rel="original"', *mementos])

    def _index(self, query):
        url, limit = query["url"], int(query.get("limit", 10_000))
        if _key(url) in map(_key, self.excluded):
            return Reply(
                403, "org.archive.wayback.exception.AdministrativeAccessControlException: Blocked Site"
            )
        rows = [
            [_key(each.url), each.timestamp, each.url, "text/html", str(each.reply.status), "DIGEST", "100"]
            for each in self.captures
            if (
                _key(each.url).startswith(_key(url[:-1]))
                if url.endswith("*")
                else _key(each.url) == _key(url)
            )
            and each.timestamp <= query.get("to", "9")
        ]
        rows = rows[limit:] if limit < 0 else rows[:limit]
        return Reply(200, "".join(" ".join(row) + "\n" for row in rows), [("Content-Type", "text/plain")])


def _key(url):
    """The archive ignores the scheme, `www`, case, escaping and a last slash."""
    return re.sub(r"^(https?://)?(www\.)?", "", unquote(url).lower()).rstrip("/")


def _time(timestamp):
    return datetime.strptime(timestamp, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
