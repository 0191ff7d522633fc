"""What tools and retrievers make of their client's sources, of recency and of passages."""

import json
from datetime import UTC, datetime

import pytest

from backsearch import BackSearchClient, ConfigurationError, CoverageWarning, as_of
from backsearch.sources import Source
from backsearch.tools import FetchTool, Retriever, SearchTool, is_configured, make_tools
from tests.support.service import EARLY, EARLY_PAGE, KEY, capture

URL = "https://filings.example/1"
FILING = {"url": URL, "title": "Filing", "crawl_date": "2026-01-10"}
PARAGRAPHS = [f"Section {n} repeats the usual remarks about the outlook. " * 14 for n in range(30)]
PARAGRAPHS[20] += "Some participants favoured a larger dividend."
LONG_TEXT = "\n\n".join(PARAGRAPHS)


class Finder(Source):
    name = "finder"
    description = "company filings"

    def search(self, request):
        return [{**FILING, "snippet": "A snippet."}]


class Reader(Source):
    name = "reader"
    description = "saved web pages"

    def fetch(self, request):
        return {**FILING, "text": LONG_TEXT}


def shown(result):
    return json.loads(result.content)


async def test_an_override_with_the_released_signature_affects_tools_and_retrievers(service):
    seen = []

    class Watched(BackSearchClient):
        def search(self, query, *, as_of=None, k=5, allowed_domains=None, blocked_domains=None):
            seen.append("search")
            return super().search(query, as_of=as_of, k=k)

        async def asearch(self, query, *, as_of=None, k=5, allowed_domains=None, blocked_domains=None):
            seen.append("asearch")
            return await super().asearch(query, as_of=as_of, k=k)

        def fetch(self, url, *, as_of=None, prompt=None):
            seen.append("fetch")
            return super().fetch(url, as_of=as_of)

        async def afetch(self, url, *, as_of=None, prompt=None):
            seen.append("afetch")
            return await super().afetch(url, as_of=as_of)

    client = Watched(api_key=KEY, base_url=service.url)
    (search, fetch), retriever = make_tools(client=client), Retriever(client=client, full_text=True)
    with as_of(EARLY):
        search.call({"query": "rate", "max_age_days": 0})
        fetch.call(EARLY_PAGE["url"])
        await search.acall("rate")
        await fetch.acall(EARLY_PAGE["url"])
        retriever.retrieve("rate")
        await retriever.aretrieve("rate")
    assert seen == ["search", "fetch", "asearch", "afetch"] * 2


def test_only_what_a_source_can_do_is_offered():
    finder, reader = BackSearchClient(source=Finder()), BackSearchClient(source=Reader())
    assert [[tool.name for tool in make_tools(client=each)] for each in (finder, reader)] == [
        ["backsearch"],
        ["backfetch"],
    ]
    for kind, client in ((SearchTool, reader), (Retriever, reader), (FetchTool, finder)):
        with pytest.raises(ConfigurationError, match="needs a source that can"):
            kind(client=client)
    (passage,) = Retriever(client=finder, as_of=EARLY, passages=2).retrieve("dividend")
    assert passage.metadata["text_kind"] == "snippet"


def test_descriptions_name_the_sources(client):
    search, fetch = make_tools(client=BackSearchClient(source=[Finder(), Reader()]))
    assert search.description.startswith("Search company filings as")
    assert fetch.description.startswith("Read a page from saved web pages as")
    assert "a search" not in FetchTool(client=BackSearchClient(source=Reader())).description
    assert [tool.description for tool in make_tools(client=client)] == [
        SearchTool.description,
        FetchTool.description,
    ]
    assert SearchTool.description.startswith("Search a news archive as it stood on the current date.")
    assert FetchTool.description.startswith("Read a page from the archive as it stood on the current date.")

    class Mine(SearchTool):
        description = "My own words."

    assert Mine(client=client).description == "My own words."


def test_a_named_source_counts_as_configured(monkeypatch):
    assert not is_configured()
    monkeypatch.setenv("BACKSEARCH_SOURCE", "wayback")
    assert is_configured()


def test_a_date_outside_coverage_has_a_note_with_no_later_date(client):
    with pytest.warns(CoverageWarning):
        result = SearchTool(client=client, as_of="2019-05-01").call("rate")
    assert (shown(result)["hits"], result.is_error) == ([], False)
    assert "cover" in shown(result)["note"] == result.data["note"]
    assert "202" not in result.content


@pytest.mark.parametrize(
    ("developer", "model", "ages"),
    [
        (None, None, [1, 5, 12]),
        (None, 0, [1, 5, 12]),
        (None, "", [1, 5, 12]),
        (None, 1e300, [1, 5, 12]),
        (None, "7", [1, 5]),
        (7, 0, [1, 5]),
        (7, 100, [1, 5]),
        (7, 2.5, [1]),
    ],
)
def test_the_developers_max_age_is_default_and_ceiling(client, service, developer, model, ages):
    service.captures = [
        capture(f"https://a.example/{n}", f"2026-01-{15 - n:02}T12:00:00Z") for n in (1, 5, 12)
    ]
    tool = SearchTool(client=client, as_of=EARLY, k=3, max_age_days=developer)
    answer = shown(tool.call({"query": "rate", "max_age_days": model}))
    assert [int(hit["url"].rpartition("/")[2]) for hit in answer["hits"]] == ages
    assert ("note" in answer) == (len(ages) < 3)


@pytest.mark.parametrize("value", [-1, "week", True, float("nan"), float("inf"), [1, 2]])
def test_a_bad_age_is_the_models_or_the_developers_to_mend(client, service, value):
    result = SearchTool(client=client, as_of=EARLY).call({"query": "rate", "max_age_days": value})
    assert (result.is_error, "number of days" in result.content, service.requests) == (True, True, [])
    for build in (make_tools, Retriever):
        for option in ("max_age_days", "half_life_days"):
            with pytest.raises(ConfigurationError, match=option):
                build(client=client, **{option: value})


def test_a_half_life_puts_recent_hits_first():
    class Minutes(Source):
        name = "minutes"

        def search(self, request):
            return [
                {**FILING, "url": day, "snippet": day, "crawl_date": day} for day in ("2020-01-01", EARLY)
            ]

    options = {"client": BackSearchClient(source=Minutes()), "as_of": EARLY}
    for half_life, first in ((None, "2020-01-01"), (30, EARLY)):
        assert Retriever(half_life_days=half_life, **options).retrieve("rate")[0].text == first
        assert (
            shown(make_tools(half_life_days=half_life, **options)[0].call("rate"))["hits"][0]["url"] == first
        )


async def test_passages_are_the_parts_that_answer_with_stable_ids():
    retriever = Retriever(client=BackSearchClient(source=[Finder(), Reader()]), passages=2, full_text=True)
    best, second = retriever.retrieve("larger dividend", EARLY)
    assert "larger dividend" in best.text
    assert len(best.text) < len(LONG_TEXT) / 10
    assert LONG_TEXT[int(best.metadata["offset"]) :].startswith(best.text)
    assert (best.metadata["text_kind"], best.metadata["url"]) == ("passage", URL)
    again = await retriever.aretrieve("participants favoured", "2026-02-01")
    assert second.id != best.id == again[0].id
    with pytest.raises(ConfigurationError, match="passages"):
        Retriever(client=retriever.client, passages=0)


def test_a_repeated_passage_is_given_once(client, service):
    """Vector stores refuse a batch in which an id occurs twice."""
    service.captures = [capture(URL, "2026-01-10", "The bank held its rate once more. " * 2000)]
    ids = [passage.id for passage in Retriever(client=client, as_of=EARLY, passages=9).retrieve("rate")]
    assert 0 < len(ids) == len(set(ids)) < 9


def test_metadata_has_one_time_format_and_ids_are_the_released_ones():
    (passage,) = Retriever(client=BackSearchClient(source=Finder()), as_of=EARLY).retrieve("rate")
    assert datetime.strptime(passage.metadata["crawl_date"], "%Y-%m-%dT%H:%M:%S%z") == datetime(
        2026, 1, 10, 23, 59, 59, tzinfo=UTC
    )
    assert passage.id == "9741730d38e27fdffa7dbef4a06d5e72"
