"""Failures that have the shape of an answer: refusals, other servers' 404s, undated pages, cancellations."""

import asyncio
import gc
import json
import random
import sqlite3
import threading
import traceback
import warnings
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal

import pytest

from backsearch import (
    BackSearchWarning,
    ConfigurationError,
    FatalError,
    InvalidRequestError,
    NoCaptureError,
    PageUnavailableError,
    ServiceUnavailableError,
    as_of,
)
from backsearch.sources import cache_info
from backsearch.tools import FetchTool, Retriever, SearchTool, guard
from tests.support.service import EARLY, EARLY_PAGE, LATE_PAGE, Fault, capture

pytestmark = pytest.mark.usefixtures("quick_retries")

URL = EARLY_PAGE["url"]
UNDATED_REDIRECT = {"url": URL, "text": "", "redirect": {"to": "https://later.example/cut", "status": 301}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "evidence.db"


def refusing(*queries):
    return lambda received: Fault(400, {"detail": "bad"}) if received.body.get("query") in queries else None


@pytest.mark.parametrize("body", [b"<html>Bad Request</html>", {"detail": "unknown field: corpus"}])
async def test_a_server_that_refuses_everything_is_fatal_and_nothing_is_kept(service, path, body):
    service.choose_fault = lambda received: Fault(400, body)
    client = service.client(cache=path)
    calls = [client.asearch(f"rate {number}", as_of=EARLY) for number in range(5)]
    errors = await asyncio.gather(*calls, client.afetch(URL, as_of=EARLY), return_exceptions=True)
    assert {(type(error), error.status) for error in errors} == {(ConfigurationError, 400)}
    assert cache_info(path)["refused"] == 0
    service.choose_fault = lambda received: None
    assert client.search("rate 0", as_of=EARLY).hits


def test_one_plain_search_shows_a_refusal_to_be_the_querys_fault(service, path):
    service.choose_fault = refusing("f(x)", "g(x)")
    client = service.client(cache=path)
    for query in ("f(x)", "g(x)"):
        with pytest.raises(InvalidRequestError, match="plain words"):
            client.search(query, as_of=EARLY)
    assert (len(service.requests), client.usage.searches, client.usage.cost) == (3, 1, Decimal("0.01"))
    with pytest.raises(InvalidRequestError):
        service.client(cache=path, offline=True).search("f(x)", as_of=EARLY)
    service.choose_fault = refusing()
    assert client.search("f(x)", as_of=EARLY) == service.client(cache=path, offline=True).search(
        "f(x)", as_of=EARLY
    )


@pytest.mark.parametrize("job", ["search", "fetch"])
def test_a_server_that_begins_to_refuse_everything_is_found_out(client, service, job):
    getattr(client, job)(URL, as_of=EARLY)
    service.choose_fault = lambda received: Fault(400)
    for number, error in enumerate([InvalidRequestError, InvalidRequestError, ConfigurationError]):
        with pytest.raises(error):
            getattr(client, job)(f"https://a.example/{number}", as_of=EARLY)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"", NoCaptureError),
        ({"result": False, "message": "not found", "errorCode": 404}, NoCaptureError),
        ({"result": False, "message": "No capture on or before as_of"}, NoCaptureError),
        ({"detail": "no capture of this url"}, NoCaptureError),
        ({"result": False, "message": "No capture of https://a.example/fetch/x"}, NoCaptureError),
        ({"detail": "Not Found. See the documentation"}, ConfigurationError),
        ({"detail": "Not Found"}, ConfigurationError),
        ({"message": "Not Found"}, ConfigurationError),
        ({"result": False, "message": "Not Found", "errorCode": 404}, ConfigurationError),
        ({"result": False, "message": "Cannot POST /v1/fetch"}, ConfigurationError),
        (b"404 page not found", ConfigurationError),
    ],
)
def test_only_the_services_own_404_is_no_capture(service, path, body, error):
    service.choose_fault = lambda received: Fault(404, body)
    with pytest.raises(error):
        service.client(cache=path).fetch(URL, as_of=EARLY)
    assert service.billed == 0
    assert bool(cache_info(path)["no_capture"]) == (error is NoCaptureError)


@pytest.mark.parametrize(
    ("job", "body"),
    [
        ("search", {"hits": [], "error": "index offline"}),
        ("search", {"hits": [], "detail": "index offline"}),
        ("fetch", {"url": URL, "text": "Undated."}),
        ("fetch", capture(URL, "1970-01-01T00:00:00Z")),
    ],
)
def test_a_200_that_is_no_answer_is_an_outage(service, path, job, body):
    service.choose_fault = lambda received: Fault(200, body)
    call = getattr(service.client(cache=path), job)
    with pytest.raises(ServiceUnavailableError):
        call(URL, as_of=EARLY)
    service.choose_fault = lambda received: None
    assert URL in repr(call(URL, as_of=EARLY))


def test_a_placeholder_is_no_date(client, service):
    service.faults.append(
        Fault(200, {"hits": [{**LATE_PAGE, "crawl_date": "1970-01-01T00:00:00Z"}, EARLY_PAGE]})
    )
    assert [hit.url for hit in client.search("rate", as_of=EARLY).hits] == [URL]


def test_an_undated_redirect_does_not_show_its_target(service, path):
    service.faults.append(Fault(200, UNDATED_REDIRECT))
    for offline in (False, True):
        with pytest.raises(PageUnavailableError) as caught:
            service.client(cache=path, offline=offline).fetch(URL, as_of=EARLY)
        assert "later.example" not in repr(vars(caught.value)) + str(caught.value)


@pytest.mark.parametrize(
    ("job", "status", "content", "replayed"),
    [
        ("search", 400, b"<html>Bad Request</html>", InvalidRequestError),
        ("search", 200, b'{"hits": [], "error": "index offline"}', None),
        ("fetch", 404, b'{"detail": "Not Found"}', NoCaptureError),
        ("fetch", 200, b'{"text": "Undated."}', NoCaptureError),
        ("fetch", 200, json.dumps(UNDATED_REDIRECT).encode(), NoCaptureError),
    ],
)
def test_failures_in_an_old_cache_replay_offline_and_are_replaced_online(
    service, path, job, status, content, replayed
):
    def call(**options):
        return getattr(service.client(cache=path, **options), job)(URL, as_of=EARLY)

    service.choose_fault = lambda received: Fault(404) if job == "fetch" else None
    with suppress(NoCaptureError):
        call()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM calls")  # which an old file lacks
        database.execute("DELETE FROM answers WHERE length(request) = 0")
        for (key,) in database.execute("SELECT key FROM answers").fetchall():
            checksum = zlib.crc32(content, zlib.crc32(key + str(status).encode()))
            database.execute(
                "UPDATE answers SET (status, checksum, content) = (?, ?, ?) WHERE key = ?",
                (status, checksum, content, key),
            )
    if replayed:
        with pytest.raises(replayed):
            call(offline=True)
    else:
        assert call(offline=True).hits == []
    service.choose_fault = lambda received: None
    assert URL in repr(call())
    assert call(offline=True) == call()


@pytest.mark.parametrize(
    ("job", "options", "field"),
    [
        ("search", {"blocked_domains": ["a.example"]}, "blocked_domains"),
        ("fetch", {"prompt": "Why?", "allow_summaries": True}, "summarize"),
    ],
)
def test_a_rejected_field_of_ours_is_fatal(client, service, job, options, field):
    service.choose_fault = lambda received: Fault(400) if field in received.body else None
    getattr(client, job)(URL, as_of=EARLY)
    with pytest.raises(ConfigurationError, match=f"plain {job}"):
        getattr(client, job)(URL, as_of=EARLY, **options)


def test_a_refusal_of_the_plain_search_itself_does_not_wait_for_itself(client, service):
    service.choose_fault = lambda received: Fault(400)
    with pytest.raises(ConfigurationError):
        client.search("world news", as_of=EARLY)


def test_a_working_service_may_refuse_many_urls(client, service):
    service.choose_fault = lambda received: Fault(400) if "{" in received.body.get("url", "") else None
    for number in range(7):
        with pytest.raises(InvalidRequestError):
            client.fetch(f"https://a.example/{{{number}}}", as_of=EARLY)


def test_a_broken_page_replays_offline_and_is_asked_for_again_online(service, path):
    service.faults.append(Fault(500))
    for offline in (False, True):
        with pytest.raises(PageUnavailableError):
            service.client(cache=path, offline=offline, retry_timeout=0).fetch(URL, as_of=EARLY)
    page = service.client(cache=path).fetch(URL, as_of=EARLY)
    assert service.client(cache=path, offline=True).fetch(URL, as_of=EARLY) == page


def test_a_call_left_behind_in_a_thread_fails_the_block(client, service):
    service.delay = 1
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(ServiceUnavailableError, match="left behind"), as_of(EARLY):
            pool.submit(client.search, "rate")
            service.wait_for(1)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


async def cancel(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


@pytest.mark.parametrize("is_the_sender", [True, False])
async def test_a_call_cancelled_after_a_failed_attempt_is_an_outage(client, service, is_the_sender):
    """So is one that was waiting for another block's identical request."""
    service.choose_fault = lambda received: Fault(503)
    other = asyncio.create_task(asyncio.sleep(0) if is_the_sender else client.asearch("rate", as_of=EARLY))
    await asyncio.sleep(0.01)
    with pytest.raises(ServiceUnavailableError, match="HTTP 503"), as_of(EARLY):
        task = asyncio.create_task(SearchTool(client=client).acall("rate"))
        await asyncio.sleep(0)
        enough = len(service.requests) + 3
        await until(lambda: len(service.requests) >= enough)
        await cancel(task)
    await cancel(other)


@pytest.mark.parametrize("others_query", [None, "rate [", "bank ["])
async def test_a_call_cancelled_while_the_plain_search_fails_is_an_outage(client, service, others_query):
    """The call may have sent that search, or be waiting for the same query, or for the search alone."""
    service.choose_fault = lambda received: Fault(400 if "[" in received.body["query"] else 503)
    other = asyncio.create_task(
        client.asearch(others_query, as_of=EARLY) if others_query else asyncio.sleep(0)
    )
    await until(lambda: not others_query or len(service.requests) >= 2)
    with pytest.raises(ServiceUnavailableError, match="HTTP 503"), as_of(EARLY):
        task = asyncio.create_task(SearchTool(client=client).acall("rate ["))
        await asyncio.sleep(0)
        enough = len(service.requests) + 4
        await until(lambda: len(service.requests) >= enough)
        await cancel(task)
    await cancel(other)


async def test_a_call_cancelled_with_no_answer_yet_fails_the_block(client, service):
    service.delay = 2
    with pytest.raises(ServiceUnavailableError, match="cancelled"), as_of(EARLY) as run:
        task = asyncio.create_task(SearchTool(client=client).acall("rate"))
        await until(lambda: service.requests)
        await cancel(task)
    assert run.usage.unanswered_cost == Decimal("0.01")


def test_a_block_that_ends_while_a_thread_retries_is_an_outage(client, service):
    """A sync call cannot be cancelled, so a time limit around one only stops waiting for it."""
    service.choose_fault = lambda received: Fault(503)

    def search(bound_search):
        with suppress(ServiceUnavailableError):
            bound_search("rate")

    with pytest.raises(ServiceUnavailableError), as_of(EARLY) as run:
        thread = threading.Thread(target=search, args=[run.bind(client.search)])
        thread.start()
        service.wait_for(2)
    thread.join(20)
    assert not thread.is_alive()


def test_a_cancelled_run_sends_nothing_more(client, service):
    with as_of(EARLY) as run:
        run.cancel()
        with pytest.raises(asyncio.CancelledError):
            client.search("rate")
    assert service.requests == []


def test_a_swallowed_error_keeps_its_traceback_and_many_do_not_keep_their_frames():
    class Payload:
        pass

    payloads = weakref.WeakSet()

    def broken_tool():
        payloads.add(payload := Payload())
        with guard():
            raise ServiceUnavailableError(f"Down, holding {payload}.")

    with as_of(EARLY, on_error="record") as whole:
        for _ in range(100):
            with pytest.raises(ServiceUnavailableError) as caught, as_of(EARLY), suppress(Exception):
                broken_tool()
            assert "broken_tool" in "".join(traceback.format_exception(caught.value))
    gc.collect()
    assert len(whole.fatal_errors) == 100
    assert "broken_tool" in "".join(traceback.format_exception(whole.fatal_errors[-1]))
    assert len(payloads) < 20


OUTAGES = [
    *(Fault(status) for status in (400, 401, 402, 429, 503, 307)),
    Fault(400, b"<html>Bad Request</html>"),
    Fault(404, {"detail": "Not Found"}),
    Fault(404, b"404 page not found"),
    Fault(200, b"<html>Maintenance</html>"),
    Fault(200, {"hits": [], "error": "down", "text": ""}),
    Fault(200, {"hits": [], "degraded": True, "text": ""}),
    Fault(200, {"hits": [{"url": URL}], "text": "Undated."}),
    Fault(200, {"hits": [LATE_PAGE], **LATE_PAGE}),
    Fault(200, {"hits": [EARLY_PAGE], **EARLY_PAGE}, truncate=True),
    Fault(reset=True),
    Fault(503, delay=0.03),
]


@pytest.mark.parametrize("seed", range(2))
async def test_no_unanswered_call_goes_unnoticed_and_no_fault_outlives_recovery(service, path, seed):
    """Blocks swallow every error and cancel calls at random, while the server fails and recovers."""
    chance = random.Random(seed)
    pages = [capture(f"https://news.example/{number}", "2026-01-10T09:00:00Z") for number in range(90)]
    service.captures = pages
    noticed = 0

    async def ask(client, kind, number):
        """Whether the call got the true answer."""
        if kind == "retriever":
            return bool(await Retriever(client=client, k=1).aretrieve(f"passage {number}"))
        if kind == "search":
            return "news.example" in (await SearchTool(client=client).acall(f"rate {number}")).content
        return "held its rate" in (await FetchTool(client=client).acall(pages[number]["url"])).content

    async def swallowing(client, call, patience):
        with suppress(Exception):
            return await asyncio.wait_for(ask(client, *call), patience)
        return False

    for turn in range(30):
        client = service.client(cache=path, retry_timeout=0.02)
        fault, lasts = chance.choice(OUTAGES), chance.choice([0, 1, 2, 1000, 1000])
        if fault.status == 400:
            lasts = 1000  # a server that refuses one query and takes the next has answered
        recovers_at = len(service.requests) + lasts
        service.choose_fault = lambda received, fault=fault, end=recovers_at: (
            fault if len(service.requests) <= end else None
        )
        calls = [
            (chance.choice(["search", "fetch", "retriever"]), 3 * turn + chance.randrange(3))
            for _ in range(3)
        ]
        patience = [chance.choice([0.001, 0.01, 20, 20]) for _ in calls]
        try:
            with warnings.catch_warnings(action="ignore", category=BackSearchWarning), as_of(EARLY):
                outcomes = await asyncio.gather(*map(swallowing, [client] * 3, calls, patience))
        except FatalError:
            noticed += 1
        else:
            asked = [(kind == "fetch", number) for kind, number in calls]
            answered = {each for each, outcome in zip(asked, outcomes, strict=True) if outcome}
            assert answered == set(asked), (fault, calls)
        service.choose_fault = lambda received: None
        await until(lambda: service.in_flight == 0)
        with as_of(EARLY):
            recovered = service.client(cache=path)
            assert [await ask(recovered, *call) for call in calls] == [True] * 3, fault
    assert noticed > 5
