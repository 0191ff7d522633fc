import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from backsearch._cli import main
from backsearch._servers.hosted import create_app
from backsearch.archive import Archive
from tests.archive.support import capture

SEARCH = {"query": "oil", "as_of": "2026-01-05", "mode": "hybrid", "corpus": ["cc_news"]}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "news.db"
    Archive(path).add(
        [capture("a", "Oil rose.", publish_date="2026-02-01"), capture("b", "oil", "2026-01-06")]
    )
    command = [sys.executable, "-m", "backsearch", "serve", path, "--port", "0", "--api-key", "secret"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with httpx.Client(base_url=url, headers={"x-api-key": "secret"}, trust_env=False) as client:
                yield client
        finally:
            server.terminate()


def test_concurrent_searches(http):
    """Every client gets the visible hit, with its end-of-day time intact and no later date."""
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: http.post("/search", json=SEARCH).json()["hits"], range(32)))
    assert replies == [replies[0]] * 32
    dates = [(hit["crawl_date"], hit["publish_date"]) for hit in replies[0]]
    assert dates == [("2026-01-05T23:59:59.999999Z", None)]


def test_fetch_marks_excerpts(http):
    """A prompt is answered by passages that are marked as such."""
    body = {"url": "https://news.example/a", "as_of": "2026-01-05", "prompt": "oil", "summarize": True}
    page = http.post("/fetch", json=body).json()
    assert (page["summary"], page["summary_kind"]) == ("Oil rose.", "excerpts")
    assert http.get("/policy/domain_info?domain=news.example").json() == {"can_fetch": True}


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("/search", {"json": SEARCH, "headers": {"x-api-key": "wrong"}}, 401),
        ("/search", {"json": {"query": "oil"}}, 400),
        ("/search", {"json": {**SEARCH, "as_of": "2026-01-05T10:00:00Z"}}, 400),
        ("/search", {"json": {**SEARCH, "allowed_domains": ["not a host"]}}, 400),
        ("/search", {"content": b"{"}, 400),
        ("/search", {"content": b" " * 300_000}, 413),
        ("/fetch", {"json": {"url": "https://news.example/b", "as_of": "2026-01-05"}}, 404),
    ],
)
def test_errors_come_in_the_envelope(http, path, options, status):
    """Each refusal has the service's status and shape."""
    response = http.post(path, **options)
    assert (response.status_code, response.json()["result"]) == (status, False)


@pytest.mark.parametrize(("host", "status"), [("localhost:1", 200), ("[::1]", 200), ("other.example", 403)])
async def test_without_a_key_only_loopback_names_are_answered(archive, host, status):
    """A page that points its own name at this machine is refused."""
    async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(archive))) as client:
        response = await client.post("http://127.0.0.1/search", json=SEARCH, headers={"host": host})
    assert response.status_code == status


def test_other_addresses_need_a_key(tmp_path, capsys):
    """The command refuses before it opens the archive or a socket."""
    assert main(["serve", str(tmp_path / "missing.db"), "--host", "0.0.0.0"]) == 1
    assert "needs a key" in capsys.readouterr().err
