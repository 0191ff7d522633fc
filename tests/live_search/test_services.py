"""`web=` with the services' real clients. The tripwire fails any test in which one tries the network."""

import asyncio
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.parse import quote

import httpx
import pytest
import requests
from ddgs import DDGS
from ddgs.exceptions import DDGSException
from langchain_community.utilities import GoogleSerperAPIWrapper
from tavily import AsyncTavilyClient, TavilyClient
from tavily.errors import BadRequestError

from backsearch import (
    BackSearchClient,
    BudgetExceededError,
    CacheMissError,
    ConfigurationError,
    CutoffError,
    LeakError,
    ServiceUnavailableError,
    UnansweredCallWarning,
    as_of,
    sample_archive,
)
from backsearch.backtesting import Question, backtest
from backsearch.sources import Source
from tests.support.service import EARLY, EARLY_PAGE, Fault, capture

QUERY = "rate decision"
REWRITTEN = "https://bank-of-ardenia.example/policy-rate"
HOLDS = "https://ardenia-ledger.example/economy/bank-holds-in-december"
NOVEMBER = "https://northern-wire.example/ardenia/november-inflation"
DECEMBER = "https://northern-wire.example/ardenia/december-inflation"
HIRING = "https://ardenia-ledger.example/economy/hiring-slows"
EVERY_HIT = {REWRITTEN, HOLDS, NOVEMBER, DECEMBER, HIRING}


def tavily(query=QUERY, **options):
    with TavilyClient() as service:
        return [each["url"] for each in service.search(query, **options)["results"]]


def async_tavily(query=QUERY):
    async def search():
        async with AsyncTavilyClient() as service:
            return [each["url"] for each in (await service.search(query))["results"]]

    return asyncio.run(search())


def serper(query=QUERY, **options):
    reply = requests.post("https://google.serper.dev/search", json={"q": query, **options})
    reply.raise_for_status()
    return [each["link"] for each in reply.json()["organic"]]


def async_serper_news(query=QUERY):
    found = asyncio.run(GoogleSerperAPIWrapper(type="news").aresults(query))
    return [each["link"] for each in found["news"]]


def ddgs(query=QUERY, **options):
    return [each["href"] for each in DDGS().text(query, **options)]


def ddgs_news(query=QUERY):
    return [each["url"] for each in DDGS().news(query)]


def extract(url):
    with TavilyClient() as service:
        return str(service.extract(url))


def jina(url, **headers):
    return requests.get(f"https://r.jina.ai/{url}", headers=headers).text


SEARCHES = [tavily, async_tavily, serper, async_serper_news, ddgs, ddgs_news]
READERS = {
    "plain": lambda url: requests.get(url).text,
    "tavily": extract,
    "ddgs": lambda url: DDGS().extract(url)["content"],
    "jina": jina,
    "jina, escaped": lambda url: jina(quote(url, safe="")),
    "jina as JSON": lambda url: str(
        httpx.get(f"https://r.jina.ai/{url}", headers={"Accept": "application/json"}).json()["data"]
    ),
    "jina by POST": lambda url: (
        requests.post("https://r.jina.ai/", json={"url": url}, headers={"X-Return-Format": "html"}).text
    ),
}


@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_is_dated_recorded_and_replayed(search, tmp_path, monkeypatch):
    monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(sample_archive()))
    with as_of(EARLY, web=True, cache=tmp_path / "evidence.db") as run:
        found = search()
    assert set(found) == EVERY_HIT
    assert [each.url for each in run.evidence] == found
    assert [(call.pinning, QUERY in call.arguments) for call in run.tool_calls] == [("web", True)]

    with as_of(EARLY, web=True, cache=tmp_path / "evidence.db", offline=True) as replay:
        assert search() == found
    assert (replay.usage.searches, replay.usage.cache_hits) == (0, 1)
    with pytest.raises(CacheMissError), as_of(EARLY, web=True, cache=tmp_path / "evidence.db", offline=True):
        search("something else")
    assert b"made-up" not in b"".join(path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize("search", SEARCHES)
def test_an_outage_fails_the_block_though_the_agent_swallows_it(search, service):
    service.choose_fault = lambda received: Fault(503)
    with pytest.raises(ServiceUnavailableError), as_of(EARLY, web=service.client(retry_timeout=0)):
        with suppress(Exception):
            search()


def test_searches_count_toward_the_budget_and_no_key_reaches_the_source(client, service):
    with pytest.raises(BudgetExceededError), as_of(EARLY, web=client, max_cost="0.015"):
        assert tavily() == [EARLY_PAGE["url"]]
        with suppress(Exception):
            ddgs("oil")
    assert len(service.requests) == 1
    assert "made-up" not in str(service.requests)


@pytest.mark.parametrize("options", [{"strict": False}, {"allowed_hosts": ["tavily.com"]}])
def test_nothing_sends_a_search_to_the_live_service(sample, options):
    with as_of(EARLY, web=sample, **options):
        assert set(tavily()) == EVERY_HIT


@pytest.mark.parametrize("search", [tavily, serper, ddgs])
def test_without_the_option_the_refusal_names_it(search):
    with pytest.raises(LeakError, match="web="), as_of(EARLY), suppress(Exception):
        search()


def test_the_tripwire_hears_a_client_outside_a_block(tripwire, sample):
    with as_of(EARLY, web=sample):
        tavily()
    with pytest.raises(requests.ConnectionError):
        tavily()
    assert tripwire.received.pop().startswith(b"CONNECT api.tavily.com")


@pytest.mark.parametrize(
    ("search", "options", "expected"),
    [
        (tavily, {"time_range": "week"}, {DECEMBER}),
        (tavily, {"days": 2}, EVERY_HIT),
        (tavily, {"days": 10, "topic": "news"}, {DECEMBER, HIRING}),
        (tavily, {"start_date": "2026-01-07"}, {DECEMBER, HIRING}),
        (tavily, {"start_date": "2025-12-17", "end_date": "2026-01-07"}, {NOVEMBER, HIRING}),
        (tavily, {"end_date": "2026-06-01", "max_results": 20}, EVERY_HIT),
        (tavily, {"include_domains": ["northern-wire.example"]}, {NOVEMBER, DECEMBER}),
        (tavily, {"exclude_domains": ["northern-wire.example"]}, {REWRITTEN, HOLDS, HIRING}),
        (tavily, {"search_depth": "advanced", "include_images": True, "include_answer": False}, EVERY_HIT),
        (serper, {"tbs": "qdr:d10", "gl": "us"}, {DECEMBER, HIRING}),
        (serper, {"tbs": "cdr:1,cd_min:12/17/2025,cd_max:1/7/2026"}, {NOVEMBER, HIRING}),
        (ddgs, {"timelimit": "m", "region": "wt-wt"}, {NOVEMBER, DECEMBER, HIRING}),
        (ddgs, {"query": f"{QUERY} site:northern-wire.example"}, {NOVEMBER, DECEMBER}),
        (ddgs, {"query": f"{QUERY} -site:northern-wire.example"}, {REWRITTEN, HOLDS, HIRING}),
        (
            ddgs,
            {"query": f"{QUERY} (site:ardenia-ledger.example OR site:bank-of-ardenia.example)"},
            {REWRITTEN, HOLDS, HIRING},
        ),
        (ddgs, {"query": f"{QUERY} after:2025-12-17 before:2026-01-14"}, {NOVEMBER, HIRING}),
    ],
)
def test_options_are_honoured(sample, search, options, expected):
    with as_of(EARLY, web=sample):
        assert set(search(**options)) == expected


def test_results_come_in_pages(sample):
    with as_of(EARLY, web=sample):
        assert serper(num=2) + ddgs(max_results=2, page=2) == tavily(max_results=4)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: tavily(include_answer=True), "include_answer"),
        (lambda: tavily(exact_match=True), "exact_match"),
        (lambda: tavily(brand_new=1), "brand_new"),
        (lambda: requests.post("https://api.tavily.com/crawl", json={"url": REWRITTEN}), "/crawl"),
        (lambda: requests.post("https://google.serper.dev/search", json=[{"q": QUERY}]), "batch"),
        (lambda: serper(tbs="sbd:1"), "sbd:1"),
        (lambda: DDGS().images(QUERY), "images"),
        (lambda: jina(REWRITTEN, **{"X-Target-Selector": "table"}), "x-target-selector"),
        (lambda: jina(REWRITTEN, **{"X-Return-Format": "screenshot"}), "screenshot"),
    ],
)
def test_what_cannot_be_honoured_fails_the_block(sample, call, named):
    with pytest.raises(ConfigurationError, match=named), as_of(EARLY, web=sample), suppress(Exception):
        call()


def test_a_search_of_the_real_week_is_not_an_empty_result(sample):
    with pytest.raises(CutoffError, match="clock=True"), as_of(EARLY, web=sample), suppress(Exception):
        tavily(start_date="2026-01-16")


@pytest.mark.parametrize(
    "options",
    [
        {"query": f"{QUERY} filetype:pdf"},
        {"query": f"{QUERY} site:northern-wire.example/ardenia"},
        {"query": ""},
        {"include_domains": ["Reuters"]},
        {"include_domains": 5},
        {"start_date": "last week"},
        {"start_date": "2026-01-10", "end_date": "2026-01-01"},
        {"end_date": "2026-02-30"},
        {"time_range": "decade"},
        {"max_results": -1},
    ],
)
def test_a_models_mistake_gets_the_services_own_error_and_a_warning(sample, options):
    with pytest.warns(UnansweredCallWarning), as_of(EARLY, web=sample), pytest.raises(BadRequestError):
        tavily(**options)


def test_no_results(sample):
    with as_of(EARLY, web=sample):
        assert tavily("zeppelin") == serper("zeppelin") == []
        with pytest.raises(DDGSException, match="No results"):
            ddgs("zeppelin")


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_page_is_read_as_it_was(sample, read):
    for day, rate in ((EARLY, "4.25"), ("2026-02-15", "4.00")):
        with as_of(day, web=sample) as run:
            ddgs()
            assert f"The policy rate is {rate}" in read(REWRITTEN)
        assert (run.evidence[-1].url, run.evidence[-1].query) == (REWRITTEN, None)


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_the_source_is_never_asked_for_a_page_that_no_search_returned(client, service, read):
    with as_of(EARLY, web=client):
        tavily()
    for url, searches in ((EARLY_PAGE["url"], False), (EARLY_PAGE["url"] + "?apikey=abc", True)):
        with pytest.raises((LeakError, ConfigurationError), match="search"), as_of(EARLY, web=client):
            if searches:
                tavily()
            with suppress(Exception):
                read(url)
    assert {request.path for request in service.requests} == {"/search"}


def test_a_hit_of_our_own_search_can_be_read_in_an_inner_block(sample):
    with as_of(EARLY, web=sample):
        with as_of(EARLY):
            sample.search(QUERY)
        with as_of(EARLY):
            assert "4.25" in requests.get(f"{REWRITTEN}/#top").text


def test_text_stays_text_and_an_odd_address_is_found(client, service):
    url = "https://news.example/zürich/a%20b?id=1&x=ü"
    service.captures = [capture(url, "2026-01-10T09:00:00Z", "1 < 2 & <b>Zürich</b>", "</title>")]
    with as_of(EARLY, web=client):
        page = requests.get(tavily()[0]).text
    assert "<title>&lt;/title&gt;</title>" in page
    assert "<p>1 &lt; 2 &amp; &lt;b&gt;Zürich&lt;/b&gt;</p>" in page


def test_raw_content_and_a_hit_that_has_no_capture(client, service):
    with as_of(EARLY, web=client), TavilyClient() as search:
        (result,) = search.search(QUERY, include_raw_content=True, topic="news")["results"]
    assert result["raw_content"] == EARLY_PAGE["text"]
    assert result["published_date"] == "Sat, 10 Jan 2026 09:00:00 GMT"

    missing = service.answer("/fetch", {"url": "", "as_of": EARLY})
    service.choose_fault = lambda received: missing if "url" in received.body else None
    with as_of(EARLY, web=service.client()), TavilyClient() as search:
        assert search.search(QUERY, include_raw_content=True)["results"][0]["raw_content"] is None
        assert search.extract(EARLY_PAGE["url"])["failed_results"][0]["url"] == EARLY_PAGE["url"]
        assert requests.get(EARLY_PAGE["url"]).status_code == 404


async def test_a_slow_source_does_not_stall_the_event_loop():
    """Each search waits for the other, so they finish only if both are under way at once."""
    both = threading.Barrier(2, timeout=20)

    class Slow(Source):
        name = "slow"

        def search(self, request):
            both.wait()
            return [{**EARLY_PAGE, "snippet": "Held."}]

    with as_of(EARLY, web=BackSearchClient(source=Slow())):
        async with AsyncTavilyClient() as search:
            found = await asyncio.gather(search.search("oil"), GoogleSerperAPIWrapper().arun("gas"))
    assert (found[0]["results"][0]["content"], found[1]) == ("Held.", "Held.")


def test_a_source_that_uses_a_service_gets_the_real_one(tripwire):
    class ThroughTavily(Source):
        name = "mine"

        def search(self, request):
            return tavily(request.query)

    with pytest.raises(ServiceUnavailableError), as_of(EARLY, web=BackSearchClient(source=ThroughTavily())):
        ddgs()
    assert tripwire.received.pop().startswith(b"CONNECT api.tavily.com")


def test_a_captured_redirect_is_followed():
    class Moved(Source):
        name = "moved"

        def search(self, request):
            return [{**EARLY_PAGE, "snippet": "Moved."}]

        def fetch(self, request):
            moved = {"text": "", "redirect": {"to": HOLDS}} if request.url != HOLDS else {}
            return {**EARLY_PAGE, "url": request.url, **moved}

    with as_of(EARLY, web=BackSearchClient(source=Moved())):
        assert EARLY_PAGE["text"] in requests.get(ddgs()[0]).text


def test_each_cell_of_a_backtest_searches_at_its_own_date(sample, tmp_path):
    def forecast(question):
        ddgs()
        return 0.9 if "rate is 4.00" in jina(REWRITTEN) else 0.1

    question = Question("cut", "Will the bank cut?", outcome=True, resolved_on="2026-06-18")
    results = backtest(forecast, [question], [EARLY, "2026-02-15"], web=sample, out=tmp_path, progress=False)
    assert [cell.probability for cell in results.cells] == [0.1, 0.9]


def test_one_command_runs_and_replays_a_script(tmp_path):
    (tmp_path / "agent.py").write_text(f"from ddgs import DDGS\nprint(DDGS().text({QUERY!r}))")
    run = [
        sys.executable,
        "-m",
        "backsearch",
        "run",
        "--as-of",
        EARLY,
        "--web",
        "--sample",
        "--cache",
        "e.db",
    ]
    printed = [
        subprocess.run([*run, *more, "agent.py"], cwd=tmp_path, capture_output=True, check=True).stdout
        for more in ([], ["--offline"])
    ]
    assert printed[0] == printed[1]
    assert b"The policy rate is 4.25" in printed[0]
