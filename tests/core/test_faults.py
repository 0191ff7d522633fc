import asyncio
import gc
import gzip
import itertools
import json
import random
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from backsearch import (
    AuthenticationError,
    BalanceExhaustedError,
    ConfigurationError,
    PageUnavailableError,
    ServiceUnavailableError,
    as_of,
)
from tests.support.service import EARLY, EARLY_PAGE, LATE, FakeService, Fault

pytestmark = pytest.mark.usefixtures("quick_retries")

BILLED_FAULTS = {
    "degraded": Fault(200, {"hits": [], "degraded": True}),
    "html": Fault(200, b"<html>Maintenance</html>"),
    "empty": Fault(200, b""),
    "no-hits-key": Fault(200, {"mode": "hybrid"}),
    "null-hits": Fault(200, {"hits": None}),
    "envelope": Fault(200, {"result": False, "hits": []}),
    "cut-short": Fault(200, {"hits": []}, truncate=True),
}
FREE_FAULTS = {str(status): Fault(status) for status in (429, 500, 502, 503, 504)} | {
    "reset": Fault(reset=True)
}
FAULTS = BILLED_FAULTS | FREE_FAULTS


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_retried_and_never_empty_or_cached(service, name):
    """A lasting one is an outage; once it passes, the same call gets the real answer."""
    client = service.client(retry_timeout=0.5 if name in BILLED_FAULTS else 0.05)
    service.choose_fault = lambda _: FAULTS[name]
    with pytest.raises(ServiceUnavailableError, match="not an empty result"):
        client.search("rate", as_of=EARLY)
    assert 2 <= len(service.requests) <= (4 if name in BILLED_FAULTS else 50)
    service.choose_fault = lambda _: None
    service.faults.append(FAULTS[name])
    assert len(client.search("rate", as_of=EARLY).hits) == 1
    assert client.usage.cost == service.billed


def test_a_slow_reply_is_given_up_on_and_retried(service):
    """`timeout` bounds the whole attempt, even one that trickles."""

    def trickle():
        for _ in range(100):
            time.sleep(0.05)
            yield b" "

    service.faults.extend([Fault(503, delay=3), Fault(200, trickle())])
    assert service.client(timeout=0.4).search("rate", as_of=EARLY).hits
    assert len(service.requests) == 3


def test_retry_after_is_never_undercut(service):
    """The client waits that long, or gives up at once if it cannot."""
    service.faults.append(Fault(429, headers={"retry-after": "0.3"}))
    service.client().search("rate", as_of=EARLY)
    assert service.requests[1].time - service.requests[0].time >= 0.3
    for wait in ("3600", "Fri, 01 Jan 2100 00:00:00 GMT"):
        service.faults.append(Fault(503, headers={"retry-after": wait}))
        with pytest.raises(ServiceUnavailableError):
            service.client().search("rate", as_of=EARLY)
    assert len(service.requests) == 4


def test_retries_leave_the_global_random_sequence_alone(client, service):
    """An outage must not change a seeded experiment."""
    service.faults.append(Fault(503))
    before = random.getstate()
    client.search("rate", as_of=EARLY)
    assert random.getstate() == before


@pytest.mark.parametrize(
    ("fault", "error", "advice"),
    [
        (Fault(401, {"detail": "latest is 2026-07-31"}), AuthenticationError, "OPENREWARD_API_KEY"),
        (Fault(403), AuthenticationError, "OPENREWARD_API_KEY"),
        (Fault(403, headers={"x-proxy-error": "blocked-by-allowlist"}), ConfigurationError, "proxy"),
        (Fault(402), BalanceExhaustedError, "Top up at openreward.ai"),
        (Fault(404), ConfigurationError, "OPENREWARD_SEARCH_URL"),
    ],
)
def test_refusals_are_not_retried(client, service, fault, error, advice):
    """Each says what to do, in our words rather than the service's."""
    service.faults.append(fault)
    with pytest.raises(error, match=advice) as caught:
        client.search("rate", as_of=EARLY)
    assert (len(service.requests), client.usage.cost, caught.value.status) == (1, 0, fault.status)
    assert "2026-07" not in str(caught.value)


def test_some_other_servers_404_is_not_no_capture(client, service):
    """A web page in reply to a fetch means a wrong base URL."""
    service.faults.append(Fault(404, b"<h1>Not found</h1>", {"content-type": "text/html"}))
    with pytest.raises(ConfigurationError):
        client.fetch(EARLY_PAGE["url"], as_of=EARLY)


def test_three_different_broken_pages_in_a_row_are_an_outage(service):
    """The same page twice is one page, and a good one in between starts the count again."""
    client = service.client(retry_timeout=0)
    service.choose_fault = lambda received: Fault(502) if "broken" in received.body["url"] else None

    def outcome(url):
        try:
            return type(client.fetch(url, as_of=EARLY)).__name__
        except (PageUnavailableError, ServiceUnavailableError) as error:
            return type(error).__name__

    broken = [f"https://a.example/broken{n}" for n in range(5)]
    urls = [broken[0], broken[0], broken[1], EARLY_PAGE["url"], *broken[2:]]
    page = "PageUnavailableError"
    assert list(map(outcome, urls)) == [page, page, page, "Page", page, page, "ServiceUnavailableError"]


def test_an_overloaded_fetch_is_an_outage_at_once(service):
    """A 503 is not about the page."""
    service.faults.append(Fault(503))
    with pytest.raises(ServiceUnavailableError):
        service.client(retry_timeout=0).fetch(EARLY_PAGE["url"], as_of=EARLY)


def test_a_refused_connection_uses_none_of_the_budget(service):
    """Nothing was sent, so the error is the outage and not the cap."""
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        with pytest.raises(ServiceUnavailableError, match="no connection"):
            service.client(base_url=url, retry_timeout=0.05, max_cost="0.01").search("rate", as_of=EARLY)


def test_the_key_follows_no_redirect(client, service):
    """Another host never hears from us."""
    with FakeService() as other:
        service.faults.append(Fault(307, headers={"location": f"{other.url}/search"}))
        with pytest.raises(ConfigurationError, match="redirect"):
            client.search("rate", as_of=EARLY)
        assert other.requests == []


@pytest.mark.parametrize("how", ["declared", "streamed", "compressed"])
def test_an_oversized_reply_is_refused_unread(client, service, how):
    """The limit holds however the size comes to light."""
    sent = itertools.count()
    flood = (b" " * 2**20 for _ in zip(range(500), sent, strict=False))
    if how == "compressed":
        service.faults.append(Fault(200, gzip.compress(b" " * 40 * 2**20, 1), {"content-encoding": "gzip"}))
    else:
        service.faults.append(Fault(200, flood, {"content-length": 500 * 2**20} if how == "declared" else {}))
    with pytest.raises(ServiceUnavailableError, match="32 MB"):
        client.search("rate", as_of=EARLY)
    assert next(sent) < 100


def test_a_compressed_reply_is_read(client, service):
    """The service may use gzip."""
    service.faults.append(
        Fault(200, gzip.compress(json.dumps(EARLY_PAGE).encode()), {"content-encoding": "gzip"})
    )
    assert client.fetch(EARLY_PAGE["url"], as_of=EARLY).text == EARLY_PAGE["text"]


def test_proxy_settings(service, monkeypatch):
    """HTTP_PROXY is used, with its password, unless NO_PROXY lists the host."""
    with FakeService() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:pw@"))
        service.client().search("direct", as_of=EARLY)
        monkeypatch.setenv("no_proxy", "")
        service.client().search("proxied", as_of=EARLY)
    assert [request.body["query"] for request in service.requests] == ["direct"]
    assert [(request.path, request.headers["proxy-authorization"]) for request in proxy.requests] == [
        (f"{service.url}/search", "Basic bWU6cHc=")
    ]


def test_certificate_authority_settings(monkeypatch, tmp_path):
    """An unknown authority is a configuration error, mended by SSL_CERT_FILE."""
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with FakeService(tls=tls) as service:
        with pytest.raises(ConfigurationError, match="SSL_CERT_FILE"):
            service.client().search("rate", as_of=EARLY)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert service.client().search("rate", as_of=EARLY).hits


def test_two_thousand_calls_with_thirty_percent_faults(service, tmp_path):
    """Over threads and loops, no result is wrong or empty, nothing is left open, and the bill agrees."""
    chance, faults = random.Random(7), list(FAULTS.values())
    service.choose_fault = lambda _: chance.choice(faults) if chance.random() < 0.3 else None
    client = service.client(cache=tmp_path / "c.db", max_concurrency=16)

    async def one(number, asynchronous):
        day, expected = (EARLY, ["Held"]) if number % 2 else (LATE, ["Cut", "Held"])
        query = f"query {number % 1800}"
        try:
            with as_of(day):
                result = await client.asearch(query) if asynchronous else client.search(query)
        except ServiceUnavailableError:
            return "outage"  # four billed faults in a row
        return "right" if ([hit.title for hit in result.hits], result.echo) == (expected, query) else "wrong"

    async def hundred(start):
        return await asyncio.gather(*(one(number, start % 200) for number in range(start, start + 100)))

    with ThreadPoolExecutor(8) as pool:
        batches = pool.map(lambda start: asyncio.run(hundred(start)), range(0, 2000, 100))
        outcomes = [outcome for batch in batches for outcome in batch]
    assert (len(outcomes), outcomes.count("wrong")) == (2000, 0)
    assert outcomes.count("outage") < 20
    assert client.usage.cost == service.billed
    assert service.most_in_flight <= 16
    client = None
    gc.collect()  # warnings are errors, so anything unclosed fails the test here
