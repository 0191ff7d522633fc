import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from openreward.tools import Backfetch
from openreward.web_service import WebServiceConfig

from backsearch._cli import main
from backsearch._servers.hosted import create_app
from backsearch.archive import Archive
from tests.archive.support import capture

SEARCH = {"query": "oil", "as_of": "2026-01-05", "mode": "hybrid", "corpus": ["cc_news"]}


@pytest.fixture(scope="module")
def http(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "news.db"
    Archive(path).add(
        [
            capture("a", "Oil rose.", publish_date="2026-02-01"),
            capture("b", "oil", "2026-01-06"),
            {"url": "http://old.example/oil", "text": "Oil wells.", "crawl_date": "2015-03-01"},
        ]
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
    search = {**SEARCH, "allowed_domains": ["news.example"]}
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: http.post("/search", json=search).json()["hits"], range(32)))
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
        ("/search", {"json": {**SEARCH, "sort": "newest"}}, 400),
        ("/search", {"json": {**SEARCH, "lang": "en"}}, 400),
        ("/search", {"json": {**SEARCH, "max_age_days": -1}}, 400),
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
    archive.add([capture("a", "Oil rose.")])
    async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(archive))) as client:
        response = await client.post("http://127.0.0.1/search", json=SEARCH, headers={"host": host})
    assert response.status_code == status


def test_a_key_is_asked_for_as_a_bearer_and_does_not_let_web_pages_in(http):
    def ask(**headers):
        return http.post("/search", json=SEARCH, headers={"x-api-key": "", **headers})

    assert ask().headers["www-authenticate"].startswith("Bearer")
    assert [ask(authorization=f"{word} secret").status_code for word in ("bearer", "BEARER")] == [200, 200]
    assert ask(authorization="Bearer secret", origin="https://other.example").status_code == 403


def test_other_addresses_need_a_key(tmp_path, capsys):
    """The command refuses before it opens the archive or a socket."""
    assert main(["serve", str(tmp_path / "missing.db"), "--host", "0.0.0.0"]) == 1
    assert "needs a key" in capsys.readouterr().err


def urls(http, **options):
    return [hit["url"] for hit in http.post("/search", json={**SEARCH, **options}).json()["hits"]]


def test_site_and_recency_are_honoured(http):
    new, old = "https://news.example/a", "http://old.example/oil"
    assert urls(http, as_of="2026-01-05", query="oil wells", sort="relevance", lang=None) == [old, new]
    assert urls(http, query="oil wells", half_life_days=7) == [new, old]
    assert urls(http, max_age_days=30) == urls(http, site="news.example") == [new]
    assert urls(http, site="www.old.example", blocked_domains=["news.example"]) == [old]


def test_a_search_states_the_archives_coverage(http):
    assert http.post("/search", json=SEARCH).json()["coverage"] == {
        "start": "2015-03-01",
        "end": "2026-01-06",
    }


def test_an_unknown_route_cannot_pass_for_no_capture(http):
    response = http.post("/v1/fetch", json={"url": "https://news.example/a", "as_of": "2026-01-05"})
    assert (response.status_code, response.json()) == (404, {"detail": "Not Found"})


async def test_the_manuals_variables_point_the_vendors_sdk_here(http, monkeypatch):
    """It can then read an http:// hit, which it asks for as https://."""
    manual = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
    for name, path in re.findall(r"export (\w+)=http://127.0.0.1:8750(\S*)", manual):
        monkeypatch.setenv(name, str(http.base_url).rstrip("/") + path)
    monkeypatch.setenv("OPENREWARD_API_KEY", "secret")
    config = WebServiceConfig.from_env()
    # Checked before anything is sent, so that a mistake in the manual cannot reach the vendor.
    for url in (config.search_url, config.fetch_url, config.domain_info_url):
        assert url.startswith("http://127.0.0.1:")
    result = await Backfetch(as_of="2026-01-05", config=config).run("http://old.example/oil", "What is it?")
    assert "Oil wells" in result.output


async def test_an_empty_archive_is_refused(tmp_path, capsys):
    """It would otherwise answer every search with no hits, and every fetch with no capture."""
    with Archive(tmp_path / "empty.db") as empty:
        empty.add([])
        async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(empty))) as client:
            for route in ("search", "fetch"):
                body = {**SEARCH, "url": "http://news.example/a"}
                assert (await client.post(f"http://127.0.0.1/{route}", json=body)).status_code == 409
    assert main(["serve", str(tmp_path / "empty.db"), "--port", "0"]) == 1
    assert "empty" in capsys.readouterr().err
