"""One rule for requests that got no answer: a tool's, a model's, an allowed host's and our own."""

import asyncio
import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.pool import ThreadPool

import aiohttp
import httpx
import pytest
import requests

from backsearch import LeakError, ServiceUnavailableError, as_of
from backsearch._block.unanswered import is_answer
from backsearch._gateway.rules import _identify_request
from backsearch.tools import pin_tool, trust_tool
from tests.sealing.test_requests import DAY, each_client
from tests.support.providers import World
from tests.support.service import EARLY, Fault


def ask(world, text="Hold or sell?", model="m", **fields):
    body = {"model": model, "messages": [{"role": "user", "content": text}], **fields}
    return httpx.post(f"{world.url}/v1/chat/completions", json=body, verify=False)


def test_which_statuses_are_answers():
    feed = [status for status in range(400, 600) if is_answer(status)]
    assert feed == [400, 404, 405, 409, 410, 413, 422]
    assert [status for status in range(100, 600) if is_answer(status, from_model=True)] == [*range(200, 400)]


@each_client
@pytest.mark.parametrize("path", ["/status/401", "/status/503", "/hang-up", "/cut"])
def test_an_outage_that_a_tool_swallows_fails_the_block_whatever_follows_it(world, get, path):
    def news(paths, end=""):
        for each in paths:
            with suppress(Exception):
                get(world.url + each)
        return "No news."

    for tool in (trust_tool(news), pin_tool(news, date_arg="end")):
        with pytest.raises(ServiceUnavailableError, match="'news'"), as_of(DAY), suppress(Exception):
            tool([path, "/feed"])
        with as_of(DAY):
            assert tool(["/status/404"]) == "No news."


@each_client
def test_a_retry_that_is_answered_settles_it_even_with_a_new_key(world, get):
    def news(*queries):
        world.failures = [503]
        for query in queries:
            with suppress(Exception):
                get(f"{world.url}/feed?{query}")

    with as_of(DAY):
        trust_tool(news)("q=oil&apikey=old&crumb=a", "apikey=new&q=oil&crumb=b")
    with pytest.raises(ServiceUnavailableError, match="503"), as_of(DAY):
        trust_tool(news)("q=oil", "q=gas")


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        (("query1.finance.test", "", b""), ("query2.finance.test", "", b""), True),
        (("one.test", "", b""), ("other.test", "", b""), False),
        (("a.test", "token=BTC", b""), ("a.test", "token=ETH", b""), False),
        (("a.test", "", b'{"q":"oil","api_key":"a"}'), ("a.test", "", b'{"api_key":"b","q":"oil"}'), True),
        (("a.test", "", b'{"q":"oil"}'), ("a.test", "", b'{"q":"gas"}'), False),
        (("a.test", "", b"q=oil&password=a"), ("a.test", "", b"q=oil&password=b"), True),
        (("a.test", "", b"oil"), ("a.test", "", b"gas"), False),
        (("a.test", "", b"oil&a=1"), ("a.test", "", b"gas&a=1"), False),
    ],
)
def test_what_counts_as_the_same_request(first, second, is_same):
    keys = [_identify_request("POST", host, "/feed", query, body) for host, query, body in (first, second)]
    assert (keys[0] == keys[1]) == is_same


def test_an_answer_to_another_method_or_from_another_port_settles_nothing(world):
    with World() as other:
        for retry in (lambda: requests.post(world.url), lambda: requests.get(other.url)):
            with pytest.raises(ServiceUnavailableError, match="503"), as_of(DAY, allowed_hosts=["127.0.0.1"]):
                world.failures = [503]
                requests.get(world.url)
                assert retry().ok


def test_a_redirect_does_not_settle_a_models_failure(world):
    with pytest.raises(ServiceUnavailableError, match="503"), as_of(DAY):
        world.failures = [503, 307]
        assert [ask(world).status_code for _ in range(2)] == [503, 307]


def test_some_rows_after_a_failed_request_are_an_outage(world):
    def prices():
        for path in ("/status/503", "/feed"):
            requests.get(world.url + path)
        return [{"date": "2020-01-02"}]

    with pytest.raises(ServiceUnavailableError, match="503"), as_of(DAY):
        pin_tool(prices, date_key="date")()


def test_a_cookie_or_token_that_is_refused_is_no_outage(world):
    def news():
        world.failures = [429, 503]
        requests.get(f"{world.url}/v1/test/getcrumb")
        requests.post(f"{world.url}/oauth/token")
        return requests.get(f"{world.url}/feed").status_code

    with as_of(DAY):
        assert trust_tool(news)() == 200


def test_an_allowed_host_has_to_answer_too(world):
    with pytest.raises(ServiceUnavailableError, match=f"{world.host} ended in HTTP 503"):
        with as_of(DAY, allowed_hosts=[world.host]):
            requests.get(f"{world.url}/status/503")
    with as_of(DAY, allowed_hosts=[world.host], on_error="record") as run:
        requests.get(f"{world.url}/status/503")
    assert [type(error) for error in run.fatal_errors] == [ServiceUnavailableError]
    with as_of(DAY, allowed_hosts=[world.host]):
        world.failures = [503]
        assert [requests.get(f"{world.url}/feed").status_code for _ in range(2)] == [503, 200]


async def read_with_httpx(url):
    async with httpx.AsyncClient(verify=False) as client:
        return await client.get(url)


async def read_with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as reply:
        return await reply.read()


@pytest.mark.parametrize("read", [read_with_httpx, read_with_aiohttp])
async def test_a_time_limit_that_ends_during_the_body_is_an_outage(world, read):
    async def news():
        reading = asyncio.create_task(read(f"{world.url}/stall"))
        while not world.paths:
            await asyncio.sleep(0.01)
        with suppress(TimeoutError):
            await asyncio.wait_for(reading, 0.1)
        return "No news."

    with pytest.raises(ServiceUnavailableError, match="cancelled or timed out"), as_of(DAY):
        await trust_tool(news)()


def test_a_stream_that_is_left_early_was_answered(world):
    body = {"model": "m", "messages": [], "stream": True}
    with as_of(DAY, allowed_hosts=[world.host]) as run:
        with httpx.stream("GET", f"{world.url}/stall", verify=False) as reply:
            assert next(reply.iter_bytes()) == b"half"
        with httpx.stream("POST", f"{world.url}/v1/chat/completions", json=body, verify=False) as reply:
            next(reply.iter_lines())
    assert run.fatal_errors == []


async def test_an_abandoned_stream_that_is_cancelled_while_it_is_cleaned_up_was_answered(world):
    with as_of(DAY, allowed_hosts=[world.host]) as run:
        async with (
            httpx.AsyncClient(verify=False) as client,
            client.stream("GET", f"{world.url}/stall") as reply,
        ):
            chunks = aiter(reply.stream)
            assert await anext(chunks) == b"half"
            with pytest.raises(asyncio.CancelledError):
                await chunks.athrow(asyncio.CancelledError())
    assert run.fatal_errors == []


@pytest.mark.parametrize("status", [400, 401, 404, 429, 503])
def test_a_model_that_fails_cannot_pass_for_a_decision_to_hold(world, status):
    with pytest.raises(ServiceUnavailableError, match=f"model 'm' ended in HTTP {status}"), as_of(DAY):
        world.failures = [status]
        ask(world)
        ask(world, "Anything else?")


def test_a_program_cannot_exit_with_success_from_a_block_that_failed(world):
    with pytest.raises(ServiceUnavailableError), as_of(DAY):
        world.failures = [503]
        ask(world)
        sys.exit()
    with pytest.raises(LeakError), as_of(DAY):
        keep_trying(world, [], limit=1)
        sys.exit(0)
    with pytest.raises(SystemExit), as_of(DAY):
        sys.exit(0)


def test_a_models_failure_reaches_the_outer_block_only_at_the_same_date(world):
    def fail_at(day):
        world.failures = [503]
        with suppress(httpx.HTTPStatusError), as_of(day):
            ask(world).raise_for_status()

    with pytest.raises(ServiceUnavailableError), as_of(DAY):
        fail_at(DAY)
    with as_of(DAY):
        fail_at("2024-01-01")


def test_a_retry_or_a_fallback_model_settles_it_and_so_does_a_replay(world, tmp_path):
    world.failures = [429, 503]
    for offline in (False, True):
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline):
            replies = (ask(world, model=model, temperature=0.5) for model in ("m", "m", "backup"))
            assert next(reply for reply in replies if reply.is_success).json()["model"] == "backup"


def test_a_models_failure_fails_its_replay_too(world, tmp_path):
    world.failures = [503]
    for offline in (False, True):
        with pytest.raises(ServiceUnavailableError, match="503"):
            with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline):
                ask(world)


def test_a_model_call_that_is_left_behind_fails_the_block(world):
    release = threading.Event()
    world.say = lambda body: str(release.wait(10))
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(ServiceUnavailableError, match="left behind"), as_of(DAY):
            pool.submit(ask, world)
            while not world.paths:
                time.sleep(0.01)
        release.set()


def test_a_failed_search_cannot_be_passed_off_as_no_news(service, world):
    client = service.client(retry_timeout=0)

    def news(query):
        with suppress(Exception):
            return client.search(query).hits
        return "No news."

    service.choose_fault = lambda received: Fault(503) if "oil" in received.body["query"] else None
    with pytest.raises(ServiceUnavailableError, match="503"), as_of(EARLY), suppress(Exception):
        trust_tool(news)("oil")
    with pytest.raises(ServiceUnavailableError, match="on_error"), as_of(EARLY), suppress(Exception):
        assert news("oil") == "No news." != news("rate")
        ask(world)
    assert not world.prompts
    with pytest.raises(ServiceUnavailableError, match="outside the block"), as_of(EARLY):
        news("oil")
    with as_of(EARLY, on_error="record"):
        news("oil")
        ask(world)
    with as_of(EARLY):
        news("oil")
        service.choose_fault = lambda received: None
        news("oil")
        ask(world)
    assert len(world.prompts) == 2


# A block that keeps being refused.


def keep_trying(world, attempts, limit=50):
    while len(attempts) < limit:
        attempts.append(None)
        with suppress(Exception):
            return requests.get(f"{world.url}/feed")
    return None


def in_executor(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


def in_task_group(work):
    async def task():
        work()

    async def main():
        async with asyncio.TaskGroup() as group:
            group.create_task(task())

    asyncio.run(main())


@pytest.mark.parametrize("run", [lambda work: work(), in_executor, in_task_group])
def test_a_retry_loop_ends_at_the_fifth_refusal_and_the_block_raises_the_first(world, run):
    attempts = []
    with pytest.raises(LeakError, match=world.host), as_of(DAY):
        run(lambda: keep_trying(world, attempts))
    assert len(attempts) == 5


def test_a_block_that_only_records_never_stops_a_loop(world):
    attempts = []
    with as_of(DAY, on_error="record"):
        keep_trying(world, attempts, limit=8)
    assert len(attempts) == 8


def test_a_pool_that_catches_only_exception_does_not_hang(world):
    with pytest.raises(LeakError), as_of(DAY) as run, ThreadPool(2) as pool:
        for job in (keep_trying, run.bind(keep_trying)):
            with suppress(LeakError):
                pool.apply_async(job, (world, [], 8)).get(timeout=20)


def test_a_compressed_stream_that_stops_before_its_trailer_is_read():
    import gzip

    import zstandard

    from backsearch._gateway.libraries import _decompress

    events = b"data: " + json.dumps({"text": "x" * 100}).encode() + b"\n\ndata: [DONE]\n\n"
    writer = zstandard.ZstdCompressor().compressobj()
    cut = {
        "gzip": gzip.compress(events)[:-8],
        "zstd": writer.compress(events) + writer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK),
    }
    for library in ("httpx", "httpx2"):
        for encoding, content in cut.items():
            assert _decompress(__import__(library), encoding, content) == events
