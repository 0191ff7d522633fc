"""A stand-in for the hosted service on loopback, which misbehaves on request. Its documents are made up."""

import json
import re
import socket
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from backsearch import BackSearchClient

KEY = "or_test_0123456789abcdef"
EARLY, LATE = "2026-01-15", "2026-03-15"
PRICES = {"/search": Decimal("0.01"), "/fetch": Decimal("0.002")}


def capture(url, crawl_date, text="The bank held its rate.", title="Rates", **more):
    return {"url": url, "title": title, "text": text, "crawl_date": crawl_date, "publish_date": None, **more}


EARLY_PAGE = capture("https://news.example/held", "2026-01-10T09:00:00Z", "The bank held its rate.", "Held")
LATE_PAGE = capture(
    "https://wire.example/cut", "2026-03-10T09:00:00Z", "FUTURE: the bank cut its rate.", "Cut"
)


@dataclass
class Fault:
    """A reply to give in place of the right one. `body` is JSON, bytes, or an iterator of chunks."""

    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    delay: float = 0
    reset: bool = False
    truncate: bool = False


@dataclass
class Received:
    path: str
    body: dict
    headers: dict
    time: float


class FakeService(ThreadingHTTPServer):
    """Every search matches every visible capture, newest first."""

    request_queue_size = 512

    def __init__(self, captures=(EARLY_PAGE, LATE_PAGE), tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.captures = list(captures)
        self.faults = deque()
        self.choose_fault = lambda received: None
        self.delay = 0
        self.requests = []
        self.billed = Decimal(0)
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()
        self.connections = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def client(self, **options):
        return BackSearchClient(**{"api_key": KEY, "base_url": self.url, **options})

    @property
    def days(self):
        """The `as_of` of each request so far."""
        return [request.body["as_of"] for request in self.requests]

    def wait_for(self, count):
        deadline = time.monotonic() + 20
        while len(self.requests) < count:
            assert time.monotonic() < deadline, f"only {len(self.requests)} of {count} requests arrived"
            time.sleep(0.002)

    def answer(self, path, body):
        by_age = sorted(self.captures, key=lambda each: each["crawl_date"])
        visible = {each["url"]: each for each in by_age if each["crawl_date"][:10] <= body["as_of"]}
        if path == "/search":
            newest = sorted(visible.values(), key=lambda each: each["crawl_date"], reverse=True)
            hits = [{**each, "snippet": each["text"][:200]} for each in newest[: body["k"]]]
            hits = [{name: value for name, value in hit.items() if name != "text"} for hit in hits]
            return Fault(
                200, {"mode": body.get("mode"), "hits": hits, "candidates": len(hits), "echo": body["query"]}
            )
        if path != "/fetch" or body["url"] not in visible:
            return Fault(404, {"result": False, "message": "not found", "errorCode": 404})
        summary = {"summary": f"In short: {body['prompt']}"} if body.get("summarize") else {}
        return Fault(200, {**summary, **visible[body["url"]]})

    def handle_error(self, request, client_address):
        """Clients hang up on purpose in these tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        super().handle()

    def do_POST(self):
        service = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.path, body, headers, time.monotonic())
        path = "/" + self.path.split("/", 3)[3] if self.path.startswith("http") else self.path  # as a proxy
        with service.lock:
            service.requests.append(received)
            fault = service.faults.popleft() if service.faults else service.choose_fault(received)
            service.in_flight += 1
            service.most_in_flight = max(service.most_in_flight, service.in_flight)
        reply = fault or service.answer(path, body)
        time.sleep(reply.delay or service.delay)
        with service.lock:
            service.in_flight -= 1
            if reply.status == 200 and not reply.reset:
                service.billed += PRICES.get(path, 0)
        self._send(reply)

    def _send(self, reply):
        if reply.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        content = json.dumps(reply.body).encode() if isinstance(reply.body, dict | list) else reply.body
        whole = isinstance(content, bytes)
        length = {"content-length": len(content) + reply.truncate} if whole else {"connection": "close"}
        self.send_response_only(reply.status)
        for name, value in {"content-type": "application/json", **length, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for chunk in [content] if whole else content:
            self.wfile.write(chunk)
        self.close_connection = self.close_connection or reply.truncate

    def log_message(self, *_):
        pass


def dates_in(answer):
    """The cutoffs that tool answers or metadata show in a text, having checked that nothing later leaked."""
    dates = set(re.findall(r"""as_of\\?["']?: ?\\?["']?(\d{4}-\d\d-\d\d)""", str(answer)))
    assert ("FUTURE" in str(answer)) == (LATE in dates)
    return dates
