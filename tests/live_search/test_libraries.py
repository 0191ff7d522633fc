"""Each HTTP library can be handed a reply, whether it comes from `web=` or from a model's recording."""

import asyncio
import http.client
import json
from contextlib import closing, suppress
from urllib.parse import urlsplit
from urllib.request import Request, build_opener

import aiohttp
import boto3
import httpx
import pytest
import requests
import urllib3
from curl_cffi import requests as curl

from backsearch import ServiceUnavailableError, as_of
from tests.support.providers import World
from tests.support.sample import EARLIER_TEXT, REWRITTEN
from tests.support.service import EARLY, Fault


def with_http_client(method, url, body):
    parts = urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    with closing(kind(parts.netloc)) as connection:
        if body is None:
            connection.putrequest(method, parts.path)
            connection.endheaders()
        else:
            connection.request(method, parts.path, body)
        return connection.getresponse().read()


def with_urllib(method, url, body):
    with build_opener().open(Request(url, body, method=method)) as reply:
        return reply.read()


def with_urllib3(method, url, body):
    with urllib3.PoolManager() as pool:
        return pool.request(method, url, body=body, retries=False).data


def with_requests_streaming(method, url, body):
    with requests.request(method, url, data=body, stream=True) as reply:
        return b"".join(reply.iter_content(7))


async def with_aiohttp(method, url, body):
    async with aiohttp.request(method, url, data=body) as reply:
        return await reply.read()


async def with_async_curl(method, url, body):
    async with curl.AsyncSession() as session:
        return (await session.request(method, url, data=body)).content


LIBRARIES = {
    "http.client": with_http_client,
    "urllib": with_urllib,
    "urllib3": with_urllib3,
    "requests": lambda method, url, body: requests.request(method, url, data=body).content,
    "requests, streaming": with_requests_streaming,
    "httpx": lambda method, url, body: httpx.request(method, url, content=body).content,
    "aiohttp": lambda *request: asyncio.run(with_aiohttp(*request)),
    "curl_cffi": lambda method, url, body: curl.request(method, url, data=body).content,
    "curl_cffi, async": lambda *request: asyncio.run(with_async_curl(*request)),
}
each_library = pytest.mark.parametrize("send", LIBRARIES.values(), ids=LIBRARIES)
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Well?"}]}


@each_library
def test_a_search_and_its_page(send, sample):
    with as_of(EARLY, web=sample):
        found = json.loads(send("POST", "https://api.tavily.com/search", b'{"query": "rate decision"}'))
        assert REWRITTEN in [each["url"] for each in found["results"]]
        assert EARLIER_TEXT in send("GET", REWRITTEN, None).decode()


def test_a_session_with_no_proxy_and_one_connection(sample):
    with as_of(EARLY, web=sample), requests.Session() as session:
        session.trust_env = False
        session.mount("https://", requests.adapters.HTTPAdapter(pool_maxsize=1))
        for _ in range(2):
            assert session.get("https://google.serper.dev/search", params={"q": "rate"}).json()["organic"]
        (pool,) = session.adapters["https://"].poolmanager.pools._container.values()
        assert pool.num_connections == 1


def test_curl_can_stream_a_page(sample):
    with as_of(EARLY, web=sample):
        assert curl.post("https://google.serper.dev/search", data={"q": "rate decision"}).ok
        assert EARLIER_TEXT.encode() in b"".join(curl.get(REWRITTEN, stream=True).iter_content())


def test_an_allowed_host_still_goes_through_its_proxy(tripwire):
    with pytest.raises(ServiceUnavailableError), as_of(EARLY, allowed_hosts=["feed.example"]):
        with suppress(requests.ConnectionError):
            requests.get("https://feed.example/")
    assert tripwire.received.pop().startswith(b"CONNECT feed.example:443")


@each_library
@pytest.mark.parametrize("streams", [False, True])
def test_a_model_is_replayed(send, streams, tmp_path):
    request = json.dumps({**CHAT, "stream": streams}).encode()
    with World() as world, as_of(EARLY, cache=tmp_path / "evidence.db"):
        reply = send("POST", f"{world.url}/v1/chat/completions", request)
    with as_of(EARLY, cache=tmp_path / "evidence.db", offline=True):
        assert send("POST", f"{world.url}/v1/chat/completions", request) == reply
    assert b"committee" in reply


def test_bedrock_is_replayed(tmp_path):
    def ask():
        messages = [{"role": "user", "content": [{"text": "Well?"}]}]
        keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused"}
        with closing(boto3.client("bedrock-runtime", "us-east-1", endpoint_url=world.url, **keys)) as model:
            whole = model.converse(modelId="m", messages=messages)["output"]
            return whole, list(model.converse_stream(modelId="m", messages=messages)["stream"])

    with World() as world, as_of(EARLY, cache=tmp_path / "evidence.db"):
        replies = ask()
    with as_of(EARLY, cache=tmp_path / "evidence.db", offline=True):
        assert ask() == replies
    assert len(replies[1]) >= 2


def test_a_reply_that_broke_off_breaks_off_again(service, tmp_path):
    service.faults.append(Fault(200, b'{"choices": [', truncate=True))
    for offline in (False, True):
        with as_of(EARLY, cache=tmp_path / "evidence.db", offline=offline, on_error="record"):
            with pytest.raises(requests.exceptions.ChunkedEncodingError):
                requests.post(f"{service.url}/v1/chat/completions", json=CHAT)
    assert len(service.requests) == 1
