from contextlib import suppress

import pytest
from langchain_chroma import Chroma
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_text_splitters import RecursiveCharacterTextSplitter

from backsearch import ConfigurationError, FatalError, MissingCutoffError, as_of
from langchain_backsearch import AsOfFilterRetriever, BackSearchRetriever
from tests.support.dated_documents import DOCUMENTS, KEPT
from tests.support.service import EARLY, LATE, capture, dates_in

EMBEDDING = DeterministicFakeEmbedding(size=8)


@pytest.fixture
def store():
    documents = [Document(name, metadata=metadata) for name, metadata in DOCUMENTS.items()]
    return InMemoryVectorStore.from_documents(documents, EMBEDDING)


def names(documents):
    return {document.page_content for document in documents}


async def test_options_of_one_call(client):
    """`k=` and `as_of=` work in both forms, and a misspelt one is refused."""
    retriever = BackSearchRetriever(client=client, as_of=LATE)
    assert [len(retriever.invoke("rate")), len(await retriever.ainvoke("rate", k=1))] == [2, 1]
    assert dates_in(retriever.invoke("rate", as_of=EARLY)) == {EARLY}
    with pytest.raises(TypeError, match="asof"):
        retriever.invoke("rate", asof=EARLY)


def test_documents_split_and_go_into_chroma(client, service, tmp_path):
    """Even with a 2,000-character URL, no title and no publish date."""
    url = "https://a.example/".ljust(2000, "x")
    service.captures.append(capture(url, "2026-01-12", "The bank met again. " * 50, title=None))
    documents = BackSearchRetriever(client=client, as_of=EARLY, full_text=True).invoke("rate")
    chunks = RecursiveCharacterTextSplitter(chunk_size=128, chunk_overlap=0).split_documents(documents)
    chroma = Chroma(embedding_function=EMBEDDING, persist_directory=str(tmp_path))
    for batch in (documents, documents, chunks):
        chroma.add_documents(batch)
    assert len(chroma.get()["ids"]) == 2 + len(chunks) > 8
    assert chroma.get_by_ids([documents[0].id])[0].metadata == documents[0].metadata
    assert documents[0].metadata.keys() >= {"url", "title", "crawl_date", "as_of"}


async def test_the_filter_drops_later_and_undated_documents(store):
    """What it keeps is evidence, and the inner retriever is traced as its child."""
    retriever = AsOfFilterRetriever(retriever=store.as_retriever(search_kwargs={"k": 50}), tz="UTC")
    tracer = RunCollectorCallbackHandler()
    with as_of(EARLY) as run:
        assert names(retriever.invoke("rate", {"callbacks": [tracer], "run_name": "outer"})) == set(KEPT)
    assert names(await retriever.ainvoke("rate", {"configurable": {"as_of": EARLY}})) == set(KEPT)
    assert (len(run.evidence), run.usage.withheld) == (len(KEPT), len(DOCUMENTS) - len(KEPT))
    assert [child.name for child in tracer.traced_runs[0].child_runs] == ["VectorStoreRetriever"]
    with pytest.raises(MissingCutoffError):
        retriever.invoke("rate")


def test_the_filter_reads_naive_dates_in_the_given_zone(store):
    """Ten at night in New York is the next UTC day."""
    retriever = AsOfFilterRetriever(retriever=store.as_retriever(), as_of=EARLY, tz="America/New_York")
    assert set(KEPT) - names(retriever.invoke("rate", k=50)) == {"naive", "day", "date"}


def test_the_store_can_filter_first(store):
    """A function of the cutoff fills `k`, and what it lets through is still checked."""

    def visible_at(cutoff):
        dates = (str(cutoff.date), "2026-01-16")
        return store.as_retriever(
            search_kwargs={"k": 2, "filter": lambda d: d.metadata.get("crawl_date") in dates}
        )

    assert names(AsOfFilterRetriever(retriever=visible_at, as_of=EARLY).invoke("rate")) == {"day"}


def test_a_wrong_date_key_is_said_and_fails_the_block(store):
    """It would otherwise look like an empty store."""
    with pytest.raises(ConfigurationError, match="'published'"), as_of(EARLY), suppress(Exception):
        AsOfFilterRetriever(retriever=store.as_retriever(), date_key="published").invoke("rate")
    assert (
        AsOfFilterRetriever(retriever=InMemoryVectorStore(EMBEDDING).as_retriever(), as_of=EARLY).invoke(
            "rate"
        )
        == []
    )


def test_a_subclass_keeps_the_calls_date(client):
    """LangChain drops extra arguments for the usual signature."""

    class Reranked(BackSearchRetriever):
        def _get_relevant_documents(self, query, *, run_manager):
            return super()._get_relevant_documents(query, run_manager=run_manager)[::-1]

    with as_of(LATE):
        assert dates_in(Reranked(client=client).invoke("rate", as_of=EARLY)) == {EARLY}
        assert dates_in(Reranked(client=client).invoke("rate", {"configurable": {"as_of": EARLY}})) == {EARLY}


def test_the_inner_retriever_is_pinned_and_its_outage_fails_the_block(client):
    """It runs at the filter's date, and whatever stops it cannot pass for an empty store."""
    assert dates_in(
        AsOfFilterRetriever(retriever=BackSearchRetriever(client=client), as_of=EARLY).invoke("rate")
    ) == {EARLY}

    def down(cutoff):
        raise ConnectionError

    with pytest.raises(FatalError, match="ConnectionError"), as_of(EARLY), suppress(ConnectionError):
        AsOfFilterRetriever(retriever=down).invoke("rate")


def test_passages_and_recency(client, service):
    service.captures.append(
        capture("https://a.example/long", "2026-03-12", "Nothing new. " * 300 + "Oil rose.")
    )
    retriever = BackSearchRetriever(client=client, as_of=LATE, passages=1, max_age_days=4, half_life_days=9)
    (document,) = retriever.invoke("oil")
    assert document.page_content.endswith("Oil rose.")
    assert int(document.metadata["offset"]) > 2000


def test_the_filter_keeps_the_latest_revision():
    days = {"limit 100": "2025-06-01", "limit 200": "2026-01-05", "limit 300": "2026-03-01"}
    documents = [Document(text, metadata={"url": "policy", "crawl_date": day}) for text, day in days.items()]
    inner = InMemoryVectorStore.from_documents(documents, EMBEDDING).as_retriever()
    for option in ({"version_key": "url", "versions": documents}, {"max_age_days": 30}):
        assert names(AsOfFilterRetriever(retriever=inner, as_of=EARLY, **option).invoke("limit")) == {
            "limit 200"
        }
