"""Retries, redirects and fallbacks replay, and so do requests that differ only in what no model sees."""

import asyncio
import threading
from uuid import uuid4

import aiohttp
import httpx
import openai
import pytest

from backsearch import CacheMissError, as_of
from backsearch.sources import cache_info
from tests.replay.models import MODEL
from tests.replay.test_wire import CLOSE, EVENT, HELLO, STREAM, ask, sdk, words
from tests.support.providers import World
from tests.support.service import EARLY, Fault

SOON = {**CLOSE, "retry-after-ms": "1"}


def replays(file, run):
    with as_of(EARLY, cache=file):
        recorded = run()
    with as_of(EARLY, cache=file, offline=True):
        assert run() == recorded
    return recorded


def test_identical_calls_that_were_each_retried_are_stored_once(server, file):
    server.faults += [Fault(429, {}, SOON, delay=0.2) for _ in range(16)]

    async def sixteen():
        async with sdk(server, kind=openai.AsyncOpenAI, max_retries=5) as client:
            calls = (client.chat.completions.create(model=MODEL, messages=HELLO) for _ in range(16))
            return [each.choices[0].message.content for each in await asyncio.gather(*calls)]

    recorded = replays(file, lambda: asyncio.run(sixteen()))
    with as_of(EARLY, cache=file):
        assert asyncio.run(sixteen()) == recorded
    assert (len(set(recorded)), cache_info(file)["model_replies"], len(server.requests)) == (16, 16, 32)


def test_a_redirect_replays(server, file):
    server.faults.append(Fault(307, b"", {**CLOSE, "location": f"{server.url}/moved/chat/completions"}))
    assert "Probability" in replays(file, lambda: ask(sdk(server)))


@pytest.mark.parametrize(("status", "should_retry"), [(400, "true"), (500, "false")])
def test_a_servers_word_on_retrying_replays(server, file, status, should_retry):
    def run():
        try:
            return ask(sdk(server, max_retries=1))
        except openai.APIStatusError:
            return "fallback", ask(sdk(server), temperature=0)

    server.faults.append(Fault(status, {}, {**SOON, "x-should-retry": should_retry}))
    assert ("fallback" in replays(file, run)) == (should_retry == "false")


def test_a_timeout_replays_as_one_and_is_no_retry_of_a_later_call(server, file):
    def with_fallback(timeout):
        try:
            return ask(sdk(server, timeout=timeout))
        except openai.APITimeoutError:
            return "fallback", ask(sdk(server), temperature=0)

    stall(server)
    first, second = replays(file, lambda: [with_fallback(0.2), with_fallback(60)])
    assert (first[0], second[:7]) == ("fallback", "Thought")


def stall(server):
    """Leave the model's usual request unanswered until another one comes."""
    moved_on, answer = threading.Event(), server.answer

    def slowly(path, body):
        moved_on.set() if "temperature" in body else moved_on.wait(20)
        return answer(path, body)

    server.answer = slowly


@pytest.mark.parametrize("limit", ["wait_for", "sock_read"])
def test_a_time_limit_of_asyncio_or_aiohttp_replays(server, file, limit):
    async def post(timeout=None, **options):
        body = {"model": MODEL, "messages": HELLO, **options}
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout)) as session:
            async with session.post(f"{server.url}/chat/completions", json=body) as response:
                return await response.json()

    async def run():
        try:
            return await (asyncio.wait_for(post(), 0.3) if limit == "wait_for" else post(0.3))
        except TimeoutError:
            return "fallback", await post(temperature=0)

    stall(server)
    assert replays(file, lambda: asyncio.run(run()))[0] == "fallback"


def test_a_streams_error_loses_its_key_but_not_the_text_before_it(server, file):
    key = "0123456789abcdefABCDEF"
    error = b'data: {"error": {"message": "Bad upstream key %s"}}\n\n' % key.encode()
    server.faults.append(Fault(200, EVENT.replace(b"Prob", b"Order A1234567890123456") + error, STREAM))

    def run():
        seen = []
        with pytest.raises(openai.APIError, match="Bad upstream key"):
            seen += words(sdk(server))
        return seen, ask(sdk(server))

    assert replays(file, run)[0] == ["Order A1234567890123456"]
    assert key.encode() not in file.read_bytes()


def post(world, path, **body):
    return httpx.post(f"{world.url}/{path}", json={"model": MODEL, **body}, verify=False).json()


def test_tags_and_the_order_of_required_fields_are_no_part_of_the_key(file):
    orders = [["ticker", "end"], ["end", "ticker"]]

    def run():
        schema = {"properties": {"range": {"required": orders[-1]}}, "required": orders.pop()}
        tags = {"user": uuid4().hex, "metadata": {"user_id": uuid4().hex}}
        return post(world, "messages", messages=HELLO, tools=[{"name": "t", "input_schema": schema}], **tags)

    with World() as world:
        replays(file, run)


@pytest.mark.parametrize("names", [[{}, {}], [{"tool_name": "close"}] * 2])
def test_results_that_name_no_call_are_known_by_their_position(file, names):
    def send(*closes, **options):
        calls = [{"function": {"name": "close", "arguments": {"of": each}}} for each in ("AAPL", "MSFT")]
        results = [
            {"role": "tool", "content": each, **name} for each, name in zip(closes, names, strict=True)
        ]
        with as_of(EARLY, cache=file, **options):
            messages = [*HELLO, {"role": "assistant", "tool_calls": calls}, *results]
            return post(world, "api/chat", messages=messages, stream=False)

    with World() as world:
        assert send("180", "410") == send("180", "410", offline=True)
        with pytest.raises(CacheMissError, match="message 3 of 4"):
            send("410", "180", offline=True)
