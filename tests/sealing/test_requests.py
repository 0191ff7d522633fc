"""Other people's HTTP requests inside a block, through each library. Every one is to loopback."""

import asyncio
import http.client
import pickle
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from urllib.parse import urlsplit

import aiohttp
import curl_cffi.requests
import httpx
import httpx2
import pandas as pd
import pytest
import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from backsearch import (
    ConfigurationError,
    LeakError,
    UnpinnedToolWarning,
    as_of,
    current_run,
)
from backsearch._gateway import hooks
from backsearch._gateway.housekeeping import is_housekeeping
from backsearch.tools import trust_tool
from tests.support.hooks import missing_hooks
from tests.support.providers import MARK, World

DAY = "2024-05-10"


def with_urllib(url):
    try:
        with urllib.request.urlopen(url) as reply:
            return reply.read().decode()
    except urllib.error.HTTPError as error:
        error.close()
        raise


def with_http_client(url):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.putrequest("GET", urlsplit(url)._replace(scheme="", netloc="").geturl())
        connection.endheaders()
        with connection.getresponse() as reply:
            return reply.read().decode()


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as reply:
        return await reply.text()


async def with_async(make_client, url):
    async with make_client() as client:
        return (await client.get(url)).text


class Retrying(httpx.BaseTransport):
    """Like the retrying and caching transports that wrap the real one."""

    def handle_request(self, request):
        with httpx.HTTPTransport(verify=False) as transport:
            response = transport.handle_request(request)
            response.read()
            return response


# Loading certificates would be most of these tests' time.
CLIENTS = {
    "httpx": (lambda url: httpx.get(url, verify=False, follow_redirects=True).text, httpx.ConnectError),
    "httpx2": (lambda url: httpx2.get(url, verify=False, follow_redirects=True).text, httpx2.ConnectError),
    "async httpx": (
        lambda url: asyncio.run(with_async(partial(httpx.AsyncClient, verify=False), url)),
        httpx.ConnectError,
    ),
    "wrapped transport": (lambda url: httpx.Client(transport=Retrying()).get(url).text, httpx.ConnectError),
    "requests": (lambda url: requests.get(url).text, requests.ConnectionError),
    "urllib": (with_urllib, urllib.error.URLError),
    "http.client": (with_http_client, ConnectionError),
    "aiohttp": (lambda url: asyncio.run(with_aiohttp(url)), aiohttp.ClientConnectorError),
    "curl_cffi": (
        lambda url: curl_cffi.requests.get(url).text,
        curl_cffi.requests.exceptions.ConnectionError,
    ),
    "async curl_cffi": (
        lambda url: asyncio.run(with_async(curl_cffi.requests.AsyncSession, url)),
        curl_cffi.requests.exceptions.ConnectionError,
    ),
}
each_client = pytest.mark.parametrize("get", [get for get, _ in CLIENTS.values()], ids=CLIENTS)
get_with_httpx, get_with_requests = CLIENTS["httpx"][0], CLIENTS["requests"][0]


@each_client
def test_a_request_is_refused_and_fails_the_block_though_it_is_swallowed(world, get):
    with (
        pytest.raises(LeakError, match=rf"{world.host}, from .*test_requests.py:\d+.*allowed_hosts"),
        as_of(DAY),
    ):
        with suppress(Exception):
            get(f"{world.url}/feed")
    assert world.paths == []
    assert MARK in get(f"{world.url}/feed")


@each_client
def test_a_survey_lets_it_through_and_lists_it(world, get):
    with pytest.warns(UnpinnedToolWarning, match=world.host), as_of(DAY, strict=False) as run:
        assert MARK in get(f"{world.url}/feed")
    assert list(run.unpinned_hosts) == [world.host]
    assert run.unpinned_hosts[world.host].startswith(f"{__file__}:")


@pytest.mark.parametrize(("get", "error"), CLIENTS.values(), ids=CLIENTS)
def test_a_blocked_host_seems_down_even_to_a_trusted_tool(world, get, error):
    with as_of(DAY, blocked_hosts=[world.host], allowed_hosts=[world.host]):
        for call in (get, trust_tool(get)):
            with pytest.raises(error):
                call(f"{world.url}/feed")
    assert world.paths == []


@each_client
def test_an_allowed_host_and_a_trusted_tool_are_let_through(world, get):
    with as_of(DAY, allowed_hosts=[world.host]) as run:
        assert MARK in get(f"{world.url}/feed")
    assert (run.trusted_hosts, run.unpinned_hosts) == ([world.host], {})
    with as_of(DAY):
        assert MARK in trust_tool(get)(f"{world.url}/feed")


@pytest.mark.parametrize("name", ["httpx", "requests", "urllib", "aiohttp", "curl_cffi"])
def test_a_redirect_from_an_allowed_host_is_judged_too(world, name):
    with World() as other, pytest.raises(LeakError, match=other.host), as_of(DAY, allowed_hosts=[world.host]):
        CLIENTS[name][0](f"{world.url}/go?{other.url}/feed")


def test_pandas_and_pooled_connections(world):
    world.keeps_alive = True
    with requests.Session() as session, httpx.Client(verify=False) as client:
        for get in (session.get, client.get, partial(pd.read_json, typ="series")):
            get(f"{world.url}/feed")
            with pytest.raises(LeakError), as_of(DAY):
                get(f"{world.url}/later")
    assert "/later" not in world.paths


def test_https_is_refused_before_it_connects():
    """Nothing listens there, so a connection would be the library's own error."""
    with pytest.raises(LeakError, match=r"127\.0\.0\.1:9"), as_of(DAY), suppress(Exception):
        requests.get("https://127.0.0.1:9/feed")


def test_transports_that_open_no_socket_are_left_alone():
    class Fake(httpx.BaseTransport):
        def handle_request(self, request):
            return httpx.Response(204)

    with as_of(DAY):
        for transport in (Fake(), httpx.MockTransport(lambda request: httpx.Response(204))):
            assert httpx.Client(transport=transport).get("http://127.0.0.1:9").status_code == 204


def in_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def in_pool(work):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


@pytest.mark.parametrize("elsewhere", [in_thread, in_pool, lambda work: in_pool(partial(in_thread, work))])
def test_threads_are_sealed_and_a_trusted_tool_vouches_for_its_own(world, elsewhere):
    def peek():
        with suppress(LeakError):
            get_with_requests(f"{world.url}/feed")

    with pytest.raises(LeakError), as_of(DAY):
        elsewhere(peek)
    assert world.paths == []
    with as_of(DAY):
        trust_tool(elsewhere)(peek)
    assert world.paths == ["/feed"]


def test_a_thread_is_free_once_its_block_has_ended(world):
    go = threading.Event()
    with as_of(DAY) as run:
        thread = threading.Thread(target=lambda: (go.wait(), get_with_requests(f"{world.url}/feed")))
        thread.start()
    go.set()
    thread.join()
    assert (world.paths, run.fatal_errors) == (["/feed"], [])


def test_inner_blocks_and_pickled_work_inherit_but_cannot_loosen(world):
    url = f"{world.url}/feed"
    with as_of(DAY, allowed_hosts=[world.host]) as run, as_of("2024-01-01"):
        get_with_requests(url)
        sent = pickle.dumps(run.bind(with_urllib))
    assert MARK in pickle.loads(sent)(url)
    with pytest.raises(LeakError), as_of(DAY), as_of(DAY, strict=False, allowed_hosts=[world.host]):
        get_with_requests(url)
    with as_of(DAY, strict=False), as_of(DAY):
        assert not current_run().strict
        with as_of(DAY, strict=True), as_of(DAY):
            assert current_run().strict


@pytest.mark.parametrize(
    ("listed", "host", "port", "matches"),
    [
        ("example.com", "api.example.com", 443, True),
        ("https://www.Example.com/docs", "www.example.com", 80, True),
        ("www.example.com", "live.example.com", 443, False),
        ("*.example.com", "a.example.com", 443, True),
        ("example.com", "badexample.com", 443, False),
        ("localhost:6333", "localhost", 6333, True),
        ("127.0.0.1:6333", "127.0.0.1", 8000, False),
        ("::1", "::1", 80, True),
        ("[::1]:81", "::1", 80, False),
    ],
)
def test_how_hosts_are_written(listed, host, port, matches):
    with as_of(DAY, allowed_hosts=listed) as run:
        [entry] = run._block.settings.allowed_hosts
    assert entry.matches(host, port) == matches


@pytest.mark.parametrize("listed", ["", "two words", "example.com:port", 5])
def test_what_is_no_host(listed):
    with pytest.raises(ConfigurationError, match="is not a host"):
        as_of(DAY, blocked_hosts=[listed])


@pytest.mark.parametrize(
    ("method", "host", "path", "caller", "is_exempt"),
    [
        ("POST", "any.example", "/v1/messages/count_tokens", "anthropic._base_client", True),
        ("POST", "any.example", "/v1beta/models/m:countTokens", "google.genai", True),
        ("GET", "any.example", "/v1/models", "openai._base_client", True),
        ("GET", "any.example", "/cars/models", "mine", False),
        ("GET", "any.example", "/v1/models/gfs", "mine", False),
        ("POST", "any.example", "/tokenize", "mine", False),
        ("GET", "api.openai.com", "/v1/models/gpt", "mine", True),
        ("GET", "notopenai.com", "/v1/models/gpt", "mine", False),
        ("POST", "auth.openai.com", "/oauth/token", "mine", True),
        ("POST", "any.example", "/v1/oauth/token", "anthropic.lib.credentials", True),
        ("POST", "any.example", "/v1/oauth/token", "mine", False),
        ("GET", "huggingface.co", "/buckets/org/news/resolve/a.csv", "huggingface_hub.utils", False),
        ("GET", "huggingface.co", "/api/buckets/org/news/tree", "huggingface_hub.utils", False),
        ("GET", "huggingface.co", "/datasets/news/resolve/main/a.csv", "huggingface_hub.utils", False),
        ("GET", "huggingface.co", "/api/models/org/model/revision/main", "huggingface_hub.utils", True),
        ("POST", "any.example", "/api/3.0/mlflow/traces", "mlflow.utils.request_utils", True),
        ("POST", "any.example", "/api/3.0/mlflow/traces/search", "mlflow.utils.request_utils", False),
        ("GET", "any.example", "/api/2.0/mlflow-artifacts/artifacts/a.csv", "mlflow.utils", False),
        ("GET", "any.example", "/api/tags", "ollama._client", True),
        ("GET", "any.example", "/api/tags", "mine", False),
        ("GET", "openaipublic.blob.core.windows.net", "/encodings/a.tiktoken", "tiktoken.load", True),
        ("GET", "huggingface.co", "/org/model/resolve/main/config.json", "huggingface_hub.utils", True),
        ("GET", "huggingface.co", "/datasets/org/news/resolve/main/a.csv", "huggingface_hub.utils", False),
        ("GET", "raw.githubusercontent.com", "/BerriAI/litellm/main/prices.json", "litellm", True),
        ("GET", "raw.githubusercontent.com", "/someone/prices/main/a.csv", "mine", False),
        ("POST", "oauth2.googleapis.com", "/token", "google.auth.transport.requests", True),
        ("GET", "www.googleapis.com", "/customsearch/v1", "google.auth.transport.requests", False),
        ("POST", "sts.us-east-1.amazonaws.com", "/", "mine", True),
        ("POST", "any.example", "/runs/batch", "langsmith.client", True),
        ("GET", "any.example", "/feed", "langsmithy", False),
    ],
)
def test_the_table_of_housekeeping(method, host, path, caller, is_exempt):
    assert is_housekeeping(method, host, 443, path, (caller,)) == is_exempt


def test_only_mcps_own_lists_are_housekeeping(world):
    with as_of(DAY):
        requests.post(world.url, json={"jsonrpc": "2.0", "method": "tools/list"})
    with pytest.raises(LeakError), as_of(DAY):
        requests.post(world.url, json={"jsonrpc": "2.0", "method": "prices/list"})
    assert len(world.paths) == 1


def test_tracing_is_sent_but_a_traced_functions_request_is_not(world):
    import langsmith

    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{world.url}/v1/traces")))
    client = langsmith.Client(api_url=world.url, api_key="unused", auto_batch_tracing=False, info={})
    with as_of(DAY), langsmith.tracing_context(enabled=True, client=client):
        provider.get_tracer("test").start_span("step").end()
        langsmith.traceable(lambda: None)()
    assert {"/v1/traces", "/runs"} <= set(world.paths)
    with pytest.raises(LeakError), as_of(DAY):
        langsmith.traceable(requests.get)(f"{world.url}/feed")
    provider.shutdown()


def test_tiktokens_first_download_is_sent(world, monkeypatch, tmp_path):
    from tiktoken.load import read_file_cached

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    with as_of(DAY):
        assert read_file_cached(f"{world.url}/encodings/made-up.tiktoken")


BESIDE = """
import sys
from contextlib import ExitStack, suppress
import httpx, requests, urllib.request
from backsearch import LeakError, as_of

url, cassette = sys.argv[1:]

def with_vcr(stack):
    import vcr
    stack.enter_context(vcr.use_cassette(cassette, record_mode="all"))

def with_respx(stack):
    import respx
    stack.enter_context(respx.mock(assert_all_called=False)).route().pass_through()

def with_tracing(stack):
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
    from opentelemetry.instrumentation.requests import RequestsInstrumentor
    from opentelemetry.instrumentation.urllib import URLLibInstrumentor
    for instrumentor in (HTTPXClientInstrumentor(), RequestsInstrumentor(), URLLibInstrumentor()):
        instrumentor.instrument()
        stack.callback(instrumentor.uninstrument)

def check(patch=lambda stack: None):
    for get in (lambda url: httpx.get(url, verify=False), requests.get, urllib.request.urlopen):
        with as_of("2024-05-10", on_error="record") as run, ExitStack() as stack:
            patch(stack)
            with suppress(LeakError):
                get(url + "/refused")
        assert run.fatal_errors, (patch, get)
        with as_of("2024-05-10", allowed_hosts=[url]), ExitStack() as stack:
            patch(stack)
            get(url + "/allowed")

patch = {patch}
with ExitStack() as stack:  # theirs goes in before ours
    patch(stack)
    check()
check()
check(patch)  # and now after
check()
assert not hasattr(httpx.HTTPTransport.handle_request, "_self_wrapper")
"""


@pytest.mark.parametrize(
    "patch", ["with_vcr", pytest.param("with_respx", marks=pytest.mark.full_size), "with_tracing"]
)
def test_beside_other_libraries_patches_in_either_order(world, tmp_path, patch):
    program = BESIDE.format(patch=patch)
    subprocess.run([sys.executable, "-c", program, world.url, tmp_path / "made-up.yaml"], check=True)
    assert world.paths == ["/allowed"] * 12


LATER_IMPORTS = """
import sys
from backsearch import LeakError, as_of

for work in sys.argv[2:]:
    with as_of("2024-05-10", on_error="record") as run:
        try:
            exec(work, {"url": sys.argv[1]})
        except LeakError:
            pass
    assert run.fatal_errors, work
"""
LIBRARIES = ["import requests; requests.get(url)", "import httpx2; httpx2.get(url, verify=False)"]
FRAMEWORKS = [
    "from langchain_core.tools import tool; tool('live', description='Live.')(lambda: 1).invoke({})",
    "from llama_index.core.tools import FunctionTool; FunctionTool.from_defaults(lambda: 1, 'live')()",
]


@pytest.mark.parametrize("works", [LIBRARIES, pytest.param(FRAMEWORKS, marks=pytest.mark.full_size)])
def test_libraries_and_frameworks_that_are_imported_inside_a_block(world, works):
    subprocess.run([sys.executable, "-c", LATER_IMPORTS, world.url, *works], check=True)
    assert world.paths == []


TOO_OLD = """
import sys, warnings, langchain_core, requests
from backsearch import as_of

sys.modules["langchain_core.vectorstores"] = None
warnings.simplefilter("ignore")
with as_of("2024-05-10", strict=False) as run:
    requests.get(sys.argv[1])
assert run.unpinned_hosts and "cannot see the tools" in str(run.warnings[0]), run.warnings
"""


def test_on_a_framework_that_is_too_old_the_block_says_what_it_cannot_see(world):
    subprocess.run([sys.executable, "-c", TOO_OLD, world.url], check=True)
    assert world.paths == ["/"]


def test_every_target_of_a_hook_is_still_there():
    import langchain_backsearch._hooks

    assert missing_hooks("httpx", "httpx2", "aiohttp", "grpc._channel", "uvloop") == []
    methods = [vars(owner)[name] for owner, name, _ in langchain_backsearch._hooks.HOOKS]
    assert [method for method in methods if not hooks.is_hooked(method)] == []
