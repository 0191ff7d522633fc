"""`transport=`, proxies, pacing, and forks during a request."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import httpx
import pytest
import respx
import wrapt

from backsearch import ServiceUnavailableError
from backsearch._http import Message, Pace, Service, Session
from backsearch._http.sender import retry_after
from backsearch._http.transport import proxy_for
from tests.support.service import EARLY, EARLY_PAGE, KEY, Fault

pytestmark = pytest.mark.usefixtures("quick_retries")


def test_a_mock_transport_gets_every_request_and_retry(service):
    seen = []

    def handler(request):
        seen.append((request.url.path, request.headers["x-api-key"], json.loads(request.content)["as_of"]))
        if len(seen) == 1:
            raise httpx.ConnectError("not yet")
        return httpx.Response(503 if len(seen) == 2 else 200, json={"hits": [EARLY_PAGE]})

    client = service.client(transport=httpx.MockTransport(handler))
    assert client.search("rate", as_of=EARLY).hits[0].url == EARLY_PAGE["url"]
    assert (seen, service.requests) == ([("/search", KEY, EARLY)] * 3, [])
    assert (client.usage.searches, client.usage.unanswered_cost) == (1, 0)


@pytest.mark.parametrize("kind", [httpx.HTTPTransport, httpx.AsyncHTTPTransport])
async def test_httpxs_own_transports_carry_requests_and_respx_sees_them(service, kind):
    service.choose_fault = lambda received: Fault(200, {"hits": [EARLY_PAGE]}, {"connection": "close"})
    client = service.client(transport=kind(), cache=False)
    assert len((await client.asearch("rate", as_of=EARLY)).hits) == 1
    with respx.mock:
        respx.post(f"{service.url}/search").respond(json={"hits": []})
        assert client.search("rate", as_of=EARLY).hits == []
        with pytest.raises(ServiceUnavailableError) as caught:
            client.fetch(EARLY_PAGE["url"], as_of=EARLY)
    assert "not mocked" in str(caught.value.__cause__)
    assert len(service.requests) == 1


@pytest.mark.parametrize("using", ["httpcore", "httpx"])
async def test_a_test_that_mocks_httpx_gets_its_mock(service, using):
    """Even with a client that has already used its connection pool, and which uses it again afterwards."""
    client = service.client(cache=False)
    client.search("rate", as_of=EARLY)
    with respx.mock(using=using) as mock:
        route = mock.post(f"{service.url}/search").respond(json={"hits": []})
        assert (
            client.search("rate", as_of=EARLY).hits == (await client.asearch("rate", as_of=EARLY)).hits == []
        )
        with pytest.raises(ServiceUnavailableError, match="AllMockedAssertionError"):
            client.fetch(EARLY_PAGE["url"], as_of=EARLY)
        assert (route.call_count, len(service.requests)) == (2, 1)
    assert client.search("rate", as_of=EARLY).hits


def test_a_hook_that_only_watches_httpx_leaves_requests_in_the_pool(service, monkeypatch):
    seen = []
    watched = wrapt.FunctionWrapper(
        httpx.AsyncHTTPTransport.handle_async_request, lambda *call: seen.append(call)
    )
    monkeypatch.setattr(httpx.AsyncHTTPTransport, "handle_async_request", watched)
    assert service.client().search("rate", as_of=EARLY).hits
    assert seen == []


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:8750", "https://search.a.example", "http://a.example:81", "http://[::1]:9"]
)
@pytest.mark.parametrize(
    "exempt",
    [
        *("a.example,*", "*", "", "http://127.0.0.1", "https://127.0.0.1", "127.0.0.1:8750", "127.0.0.1:1"),
        *("a.example", ".a.example", "ch.a.example", " b.example , A.example", "all://a.example", "::1"),
    ],
)
def test_no_proxy_is_read_as_httpx_reads_it(monkeypatch, url, exempt):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, "http://127.0.0.1:3")
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.setenv("no_proxy", exempt)
    with httpx.Client(verify=False) as peer:
        is_direct = peer._transport_for_url(httpx.URL(url)) is peer._transport
    assert (proxy_for(url, is_forked=False) is None) == is_direct


def test_a_forked_child_on_macos_does_not_ask_the_system_for_proxies(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("backsearch._http.transport.getproxies", None)
    assert proxy_for("http://127.0.0.1:9", is_forked=True) is None


@pytest.mark.parametrize(
    "spelling", ["%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"]
)
def test_retry_after_takes_each_form_of_http_date(spelling):
    header = (datetime.now(UTC) + timedelta(seconds=100)).strftime(spelling)
    assert 90 < retry_after({"retry-after": header}) <= 100


def paced(service, pace, number):
    body = json.dumps({"query": str(number), "as_of": EARLY, "k": 1}).encode()
    return Session().send(
        Service(service.url), Message("search", f"{service.url}/search", date(2026, 1, 15), body, pace=pace)
    )


def test_a_pace_holds_across_threads(service, monkeypatch):
    monkeypatch.setattr("backsearch._http.sender._WINDOW_SECONDS", 0.3)
    service.delay, started = 0.02, time.monotonic()
    with ThreadPoolExecutor(9) as pool:
        list(pool.map(lambda number: paced(service, Pace(per_minute=4, at_once=2), number), range(9)))
    assert service.most_in_flight <= 2
    assert [request.time - started >= 0.3 * (at // 4) for at, request in enumerate(service.requests)] == [
        True
    ] * 9


def test_a_429_pauses_every_request_to_the_service(service, end_pauses):
    service.faults.append(Fault(429, headers={"retry-after": "3600"}))
    for number in range(2):
        with pytest.raises(ServiceUnavailableError):
            paced(service, Pace(per_minute=100, at_once=3), number)
    assert len(service.requests) == 1


FORKS = """
import os, signal, sys, threading, time
from backsearch import BackSearchClient
client = BackSearchClient(api_key="or_test", base_url=sys.argv[1], cache=False, retry_timeout=0)
search = lambda: client.search("rate", as_of="2026-01-15")
first = threading.Thread(target=search)
first.start()
while "aiohttp" not in sys.modules:
    time.sleep(0.0005)
for _ in range(2):
    if os.fork() == 0:
        signal.alarm(30)
        sys.exit(len(search().hits) != 1)
    assert os.wait()[1] == 0
    first.join()
    search()
"""


def test_a_fork_during_the_first_request_and_its_exit_harm_no_one(service):
    """The child neither hangs on an import nor, in exiting, closes its parent's connections."""
    command = [
        sys.executable,
        "-W",
        "error::ResourceWarning",
        "-W",
        "ignore::DeprecationWarning",
        "-c",
        FORKS,
        service.url,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr, len(service.requests)) == (0, "", 5)
