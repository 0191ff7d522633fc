"""Finding what is current: `half_life_days`, and queries that ask for the present."""

import random
import shutil
from datetime import date, timedelta
from pathlib import Path

import pytest

from backsearch import BackSearchClient, Cutoff, as_of
from backsearch._pinning.present import RetrieverRecency
from backsearch._replay import ReplayStore
from backsearch.archive import Archive
from backsearch.tools import DateFilter, Retriever
from langchain_backsearch import BackSearchRetriever as LangChainRetriever
from llama_index_backsearch import BackSearchRetriever as LlamaIndexRetriever
from tests.rag.stores import FRAMEWORKS

DAY = "2024-12-01"
# The older the minutes, the better they match.
MINUTES = {
    f"committee minutes {'rates ' * (year - 2005)}{year}": {"url": str(year), "crawl_date": f"{year}-03-01"}
    for year in range(2005, 2027)
}
HANDBOOK = {
    "the hotel limit is 150": {"url": "hotels", "crawl_date": "2019-01-01"},
    "a hotel must be booked early": {"url": "booking", "crawl_date": "2019-01-01"},
    "the speed limit on site is 10": {"url": "site", "crawl_date": "2024-11-01"},
    "the hotel limit is 180": {"url": "hotels", "crawl_date": "2025-01-01"},
    **{f"current parking rule {n}": {"url": f"parking {n}", "crawl_date": "2024-11-30"} for n in range(9)},
}


def ranked(store, query, k=4, **options):
    """Return what is served of a store that ranks in its own order, and how much was asked of it."""
    with DateFilter(**options).start(query, lambda text: (text, store[text]), DAY) as retrieval:
        for size in retrieval.sizes(k):
            retrieval.sift(list(store)[:size])
        return [store[text]["url"] for text in retrieval.serve(lambda text, keys: text)], size


def archive_client(folder, documents):
    Archive(folder / "a.db").add([{"text": text, **metadata} for text, metadata in documents.items()])
    return BackSearchClient(archive=folder / "a.db")


@pytest.mark.parametrize(
    "query",
    [
        "latest minutes",
        "What did it most recently decide?",
        "Who is the CURRENT chair?",
        "rates this week",
        "the Fed\u2019s last meeting",
        "Look at the latest minutes",
        "latest minutes 2024",
        "Is the limit now $2000?",
    ],
)
def test_a_query_that_asks_for_the_present(query):
    assert RetrieverRecency()._asks_for_present(query, Cutoff.parse(DAY), ReplayStore())


@pytest.mark.parametrize(
    "query",
    [
        "What did the committee decide?",
        "the latest minutes of 2008",
        "the current account deficit",
        "losses in alternating current motors",
        "How strong is the current?",
        "How long do recessions last?",
        "When is the last day to file?",
        "File by Friday at the latest.",
        "known snow currents",
    ],
)
def test_a_query_that_does_not(query):
    assert not RetrieverRecency()._asks_for_present(query, Cutoff.parse(DAY), ReplayStore())


def test_recent_documents_come_first_and_the_best_match_is_kept():
    assert ranked(MINUTES, "latest minutes")[0] == ["2024", "2023", "2022", "2005"]
    assert ranked(MINUTES, "latest minutes", k=1)[0] == ["2024"]


@pytest.mark.parametrize(
    ("query", "options"),
    [("minutes", {}), ("latest minutes", {"auto_recency": False}), ("latest minutes", {"max_age_days": 1e5})],
)
def test_other_queries_and_options_keep_the_stores_order(query, options):
    assert ranked(MINUTES, query, **options) == (["2005", "2006", "2007", "2008"], 50)


def test_the_newest_edition_of_a_good_match_outranks_newer_documents(tmp_path):
    documents = {text: {**each, "title": f"Report of March {each['url']}"} for text, each in MINUTES.items()}
    for day in range(1, 9):
        documents[f"a speech of {day} minutes"] = {"url": f"speech {day}", "crawl_date": f"2024-11-0{day}"}
    found = Retriever(client=archive_client(tmp_path, documents), as_of=DAY, k=3).retrieve("latest minutes")
    assert [each.metadata["url"] for each in found][:2] == ["2024", "speech 8"]
    assert ranked(documents, "latest minutes", k=3)[0] == ["2024", "speech 8", "2005"]


def test_the_evidence_lists_only_the_hits_that_were_served(tmp_path):
    retriever = Retriever(client=archive_client(tmp_path, MINUTES), k=3)
    with as_of(DAY) as run:
        found = retriever.retrieve("latest minutes")
    assert [each.url for each in run.evidence] == [each.metadata["url"] for each in found]


def test_one_recent_document_does_not_take_every_place():
    speech = {f"minutes are short, part {n}": {"url": "speech", "crawl_date": "2024-11-30"} for n in range(9)}
    assert ranked(MINUTES | speech, "latest minutes", k=3)[0] == ["speech", "2024", "2005"]


@pytest.mark.parametrize(
    ("k", "urls"), [(1, ["hotels"]), (2, ["site", "hotels"]), (3, ["site", "hotels", "booking"])]
)
def test_an_old_rule_that_is_still_in_force_is_not_pushed_out(tmp_path, k, urls):
    query = "What is the current hotel limit?"
    assert ranked(HANDBOOK, query, k)[0] == urls
    found = Retriever(client=archive_client(tmp_path, HANDBOOK), as_of=DAY, k=k).retrieve(query)
    assert "hotels" in [each.metadata["url"] for each in found]
    assert not any("parking" in each.text for each in found)


@pytest.mark.parametrize("seed", range(5))
def test_a_half_life_finds_what_ranking_the_whole_store_would(seed):
    dice, end = random.Random(seed), date.fromisoformat(DAY)
    ages = [dice.randrange(-100, 2000) for _ in range(1000)]
    store = {str(n): {"url": n, "crawl_date": end - timedelta(age)} for n, age in enumerate(ages)}
    known = [n for n, age in enumerate(ages) if age >= 0]
    weights = {n: 0.5 ** (ages[n] / 200) / rank for rank, n in enumerate(known, 1)}
    urls, asked = ranked(store, "minutes", k=20, half_life_days=200)
    assert urls == sorted(known, key=lambda n: -weights[n])[:20]
    assert 50 < asked < len(store)


def test_a_half_life_widens_no_further_than_max_candidates():
    assert ranked(MINUTES, "minutes", half_life_days=30)[0] == ["2024", "2023", "2022", "2021"]
    assert ranked(MINUTES, "minutes", half_life_days=30, max_candidates=6) == (
        ["2010", "2009", "2008", "2007"],
        6,
    )


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("mmr", [False, True])
async def test_a_vector_store(framework, mmr):
    store = framework("own", list(MINUTES.items()))

    def retriever(**options):
        return store.filter(retriever=store.retriever(3, mmr), as_of=DAY, **options)

    found = store.ask(retriever(), "latest committee minutes")
    assert (len(found), found[0][-4:]) == (3, "2024")
    assert await store.aask(retriever(), "latest committee minutes") == found
    assert store.ask(retriever(half_life_days=30), "committee minutes")[0][-4:] == "2024"
    assert store.ask(retriever(auto_recency=False), "latest committee minutes")[0][-4:] != "2024"


async def test_an_archive(tmp_path):
    options = {"client": archive_client(tmp_path, MINUTES), "k": 3}
    with as_of(DAY):
        for auto, urls in ((True, ["2024", "2023", "2005"]), (False, ["2005", "2006", "2007"])):
            documents = LangChainRetriever(auto_recency=auto, **options).invoke("latest minutes")
            nodes = await LlamaIndexRetriever(auto_recency=auto, **options).aretrieve("latest minutes")
            assert [each.metadata["url"] for each in (*documents, *nodes)] == urls * 2


def test_a_run_replays_without_its_archive(tmp_path):
    retriever = Retriever(client=archive_client(tmp_path, MINUTES), k=3)
    with as_of(DAY, cache=tmp_path / "evidence.db"):
        recorded = retriever.retrieve("latest minutes")
    Archive(tmp_path / "a.db").remove(urls=["2024"])
    with as_of(DAY, cache=tmp_path / "evidence.db", offline=True):
        assert retriever.retrieve("latest minutes") == recorded
        assert ranked(MINUTES, "latest minutes")[0][0] == recorded[0].metadata["url"] == "2024"


def test_a_run_that_release_0_3_recorded_replays_with_its_ranking(tmp_path):
    file = shutil.copy(Path(__file__).parents[1] / "fixtures/evidence-v1-latest.db", tmp_path)
    archive_client(tmp_path, MINUTES)
    with as_of("2023-12-01", cache=file):  # a new date in the same file
        Retriever(client=BackSearchClient(archive=tmp_path / "a.db")).retrieve("latest minutes")
    own = BackSearchClient(archive=tmp_path / "a.db", cache=file, offline=True)
    found = Retriever(client=own, as_of=DAY, k=3).retrieve("latest minutes")
    with as_of(DAY, cache=file, offline=True):
        urls, _ = ranked(MINUTES, "latest minutes", k=3)
    assert [each.metadata["url"] for each in found] == urls == ["2005", "2006", "2007"]
