"""A pinned tool's failures: the statuses that it may excuse, and the keys that its errors quote."""

import asyncio
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import httpx
import pytest
from langchain_core.tools import ToolException

import langchain_backsearch
from backsearch import ConfigurationError, RecoverableError, ServiceUnavailableError, as_of
from backsearch.tools import pin_tool
from tests.pinning.prices import DAY

KEY = "feedKey0123456789abcdef"


@pytest.fixture(scope="module")
def feed():
    """The URL of a server that answers `/403` with that status, and quotes the key that it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = f"Sent with {self.headers.get('X-Feed-Token')}".encode()
            self.send_response(int(self.path[1:4]))
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def swallows(url, end=""):
    return "The page is closed." if httpx.get(url, verify=False).is_error else "A page."


def raises(url, end=""):
    return httpx.get(url, verify=False).raise_for_status().text


def tells_the_model(url: str, end: str = ""):
    """Read a page."""
    try:
        return raises(url)
    except httpx.HTTPStatusError as error:
        raise ToolException("The page is closed.") from error


def test_recoverable_takes_statuses(feed):
    options = {"date_arg": "end", "recoverable": [403, KeyError]}
    framework_tool = langchain_backsearch.pin_tool(tells_the_model, **options)
    with as_of(DAY):
        assert pin_tool(swallows, **options)(f"{feed}/403") == "The page is closed."
        assert framework_tool.invoke({"url": f"{feed}/403"}) == "The page is closed."
        with pytest.raises(RecoverableError, match="403"):
            pin_tool(raises, **options)(f"{feed}/403")
    for call in (pin_tool(swallows, **options), pin_tool(raises, **options), framework_tool.invoke):
        with pytest.raises(ServiceUnavailableError), as_of(DAY), suppress(Exception):
            call(f"{feed}/402")


@pytest.mark.parametrize(("status", "is_outage"), [(402, True), (401, True), (503, True), (404, False)])
def test_a_status_behind_a_message_counts_though_no_block_saw_the_request(status, is_outage):
    def read(end: str = ""):
        """Read a page."""
        request = httpx.Request("GET", "https://feed.example")
        cause = httpx.HTTPStatusError("", request=request, response=httpx.Response(status))
        raise ToolException("No page.") from cause

    with pytest.raises(ServiceUnavailableError if is_outage else ToolException), as_of(DAY):
        langchain_backsearch.pin_tool(read, date_arg="end").invoke({})


@pytest.mark.parametrize("listed", [200, True, "403"])
def test_recoverable_refuses_what_is_no_failure(listed):
    with pytest.raises(ConfigurationError, match="HTTP status"):
        pin_tool(swallows, date_arg="end", recoverable=listed)


def with_urllib(url, end=""):
    try:
        urllib.request.urlopen(f"{url}/404?apikey={KEY}")
    except urllib.error.HTTPError as error:
        error.close()
        raise


def with_aiohttp(url, end=""):
    async def get():
        async with aiohttp.ClientSession(raise_for_status=True, headers={"X-Api-Key": KEY}) as session:
            await session.get(f"{url}/404?apikey={KEY}")

    asyncio.run(get())


def with_a_program(url, end=""):
    code = "import sys; sys.exit(' '.join(sys.argv[1:]))"
    subprocess.run([sys.executable, "-Sc", code, "--api-key", KEY + "2"], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("tool", "kind"),
    [
        (with_urllib, urllib.error.HTTPError),
        (with_aiohttp, aiohttp.ClientResponseError),
        (with_a_program, subprocess.CalledProcessError),
    ],
)
def test_a_recoverable_error_shares_no_key_and_replays_the_same(feed, tmp_path, tool, kind):
    texts = []
    for offline in (False, True):
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline), pytest.raises(kind) as caught:
            pin_tool(tool, date_arg="end", recoverable=kind)(feed)
        error = caught.value
        texts.append(str(error))
        assert KEY not in f"{error} {vars(error).get('stderr')} {vars(error).get('url')}"
        assert offline or KEY not in repr(error)
    assert texts[0] == texts[1]
    assert not any(KEY.encode() in file.read_bytes() for file in tmp_path.iterdir())
