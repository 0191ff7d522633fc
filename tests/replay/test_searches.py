"""A block's evidence file records and replays searches, from any source."""

import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import httpx
import pytest

from backsearch import (
    BackSearchClient,
    CacheMissError,
    ConfigurationError,
    LeakError,
    PageUnavailableError,
    ServiceUnavailableError,
    as_of,
    sample_archive,
)
from backsearch.archive import Archive
from backsearch.sources import Source
from backsearch.tools import make_tools
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE_PAGE, Fault, capture

pytestmark = pytest.mark.filterwarnings("ignore::backsearch.CoverageWarning")

URL = EARLY_PAGE["url"]
TODAY = datetime.now(UTC).date().isoformat()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "evidence.db"


class Feed(Source):
    """It gives another answer each time."""

    def __init__(self, ticker="ACME", api_key=None):
        self.ticker, self.calls = ticker, 0

    def search(self, request):
        self.calls += 1
        yield {
            "url": f"feed:{self.ticker}/{self.calls}",
            "crawl_date": date(2026, 1, 2),
            "publish_date": 1767225600,
            "price": Decimal("1.5"),
            "connection": object(),
        }

    def fetch(self, request):
        self.calls += 1
        if request.url == "feed:broken":
            raise PageUnavailableError("This filing is a scan.")
        return EARLY_PAGE if request.url == URL else None


async def transcript(client, day, **block):
    """What a model would read from a fixed series of calls, and the evidence of it."""
    search, fetch = make_tools(client=client)
    urls = (URL, "feed:broken", "http://a.example/none", "https://bank-of-ardenia.example/policy-rate")
    with as_of(day, **block) as run:
        read = [search.call("rate").content, (await search.acall("rate")).content]
        read += [(await fetch.acall({"url": url, "prompt": "rate"})).content for url in urls]
    return read, run.evidence


@pytest.mark.parametrize("day", [EARLY, TODAY])
@pytest.mark.parametrize("cache", [None, True, False])
async def test_a_colleague_with_no_key_replays_the_hosted_service(service, file, monkeypatch, day, cache):
    """An answer that was already in the client's memory is recorded too."""
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    client = BackSearchClient(api_key=KEY, cache=cache)
    client.search("rate", as_of=day)
    recorded = await transcript(client, day, cache=file)
    sent = len(service.requests)
    assert await transcript(BackSearchClient(cache=cache), day, cache=file, offline=True) == recorded
    assert len(service.requests) == sent
    assert KEY.encode() not in file.read_bytes()


@pytest.mark.parametrize(
    ("day", "cache", "requests"), [(EARLY, None, 1), (TODAY, None, 2), (EARLY, False, 2)]
)
def test_only_a_settled_answer_serves_a_later_online_run(service, file, day, cache, requests):
    for _ in range(2):
        with as_of(day, cache=file):
            service.client(cache=cache).search("rate")
    assert len(service.requests) == requests


async def test_a_users_source_is_always_asked_online_and_never_offline(file):
    feed = Feed(api_key="mine")
    first = await transcript(BackSearchClient(source=feed), EARLY, cache=file)
    latest = await transcript(BackSearchClient(source=feed), EARLY, cache=file)
    assert first != latest
    assert "This filing is a scan." in latest[0][3]
    colleagues = Feed(api_key="theirs")
    assert await transcript(BackSearchClient(source=colleagues), EARLY, cache=file, offline=True) == latest
    with pytest.raises(CacheMissError, match="'feed'"), as_of(EARLY, cache=file, offline=True):
        BackSearchClient(source=colleagues).search("another")
    assert colleagues.calls == 0


def test_two_sources_of_one_class_never_get_each_others_answers(file):
    def ask(*tickers, **block):
        with as_of(EARLY, cache=file, **block):
            return {each: BackSearchClient(source=Feed(each)).search("rate").hits[0].url for each in tickers}

    assert ask("AAPL", "MSFT") == ask("MSFT", "AAPL", offline=True)
    with pytest.raises(CacheMissError, match="ticker"):
        ask("IBM", offline=True)


@pytest.mark.parametrize("day", [EARLY, "1999-01-01"])
async def test_an_archives_run_replays_without_the_archive(tmp_path, file, monkeypatch, day):
    """At a date before its first capture, the model is told so in the replay too."""
    path = Path(shutil.copy(sample_archive(), tmp_path / "news.db"))
    with BackSearchClient(archive=path) as client:
        recorded = await transcript(client, day, cache=file)
    assert ("does not cover" in recorded[0][0]) == (day != EARLY)
    path.unlink()
    empty = BackSearchClient(source=Archive(tmp_path / "news.db"))
    assert await transcript(empty, day, cache=file, offline=True) == recorded
    monkeypatch.setenv("BACKSEARCH_OFFLINE", "1")
    absent = BackSearchClient(archive=tmp_path / "elsewhere" / "news.db")
    assert await transcript(absent, day, cache=file) == recorded


def test_a_file_of_release_0_2_holds_no_other_source_so_those_are_still_asked(file):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "evidence-v1-langchain.db", file)
    with as_of(EARLY, cache=file, offline=True):
        assert BackSearchClient(source=Feed()).search("rate").hits


def test_a_summary_is_replayed_only_to_a_run_that_asks_for_one(client, file):
    for offline in (False, True):
        with as_of(EARLY, cache=file, offline=offline):
            pages = [client.fetch(URL, prompt="rate", allow_summaries=allowed) for allowed in (True, False)]
        assert [page.summary_kind for page in pages] == ["summary", "excerpts"]


def test_a_clients_own_file_comes_first_and_its_own_offline_freezes_it_alone(service, file, tmp_path):
    own = tmp_path / "own.db"
    with as_of(EARLY, cache=file, on_error="record"):
        service.client(cache=own).search("own")
        service.client().search("shared")
        assert service.client(offline=True).search("shared").hits
        with pytest.raises(CacheMissError):
            service.client(offline=True).search("own")
        assert service.client().search("new").hits
    with pytest.raises(CacheMissError), as_of(EARLY, cache=file, offline=True):
        service.client(cache=own, offline=False).search("shared")
    assert len(service.requests) == 3


def test_one_client_records_in_each_blocks_file(client, file):
    """Even in one that has been deleted and made anew at the same path."""
    for _ in range(2):
        file.unlink(missing_ok=True)
        for offline in (False, True):
            with as_of(EARLY, cache=file, offline=offline):
                assert client.search("rate").hits


def test_a_leak_is_a_leak_in_the_replay_too(file):
    class Careless(Source):
        def search(self, request):
            return [LATE_PAGE]

    for offline in (False, True):
        with pytest.raises(LeakError), as_of(EARLY, cache=file, offline=offline):
            BackSearchClient(source=Careless()).search("rate")


def test_with_no_key_the_first_online_search_says_what_to_give(service, file):
    client = BackSearchClient(base_url=service.url)
    with (
        pytest.raises(ConfigurationError, match=r"OPENREWARD_API_KEY.*sample_archive"),
        as_of(EARLY, cache=file),
    ):
        client.search("rate")
    assert service.requests == []


def test_a_users_source_may_make_requests_but_not_hide_an_outage(service):
    class Api(Source):
        def search(self, request):
            body = {"query": request.query, "as_of": EARLY, "k": 1}
            yield from httpx.post(f"{service.url}/search", json=body).json().get("hits", [])

    service.captures = [capture(URL, "2026-01-02")]
    client = BackSearchClient(source=Api())
    with as_of(EARLY):
        assert client.search("rate").hits[0].url == URL
    service.faults.append(Fault(503, {}))
    with pytest.raises(ServiceUnavailableError, match="'api'"), as_of(EARLY):
        client.search("rate")


def test_a_miss_shows_the_developer_the_nearest_search(client, file):
    with as_of(EARLY, cache=file):
        client.search("oil price")
        client.search("rate decision")
    with pytest.raises(CacheMissError) as caught, as_of(EARLY, cache=file, offline=True):
        client.search("rate cut")
    assert "recorded: 'rate decision'" in caught.value.__notes__[0]
    assert "rate decision" not in str(caught.value)
