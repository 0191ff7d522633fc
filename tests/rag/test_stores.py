"""`AsOfFilterRetriever` on real vector stores, in both frameworks."""

import random
from contextlib import suppress
from datetime import date, timedelta

import pytest
from langchain_core.prompts import PromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_qdrant import QdrantVectorStore, RetrievalMode, SparseEmbeddings, SparseVector
from llama_index.core import SummaryIndex
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.schema import MetadataMode, TextNode

from backsearch import BackSearchWarning, ConfigurationError, FatalError, as_of
from tests.rag.stores import FRAMEWORKS, KINDS, LangChainStore, LangChainWords, LlamaIndexStore, embed
from tests.support.llamaindex_model import ScriptedLLM

KEYS = {"date_key": "date", "version_key": "source"}
WORDS = ["hotel", "limit", "night", "meal", "taxi", "train", "flight", "leave", "laptop", "office", "claim"]

frameworks = pytest.mark.parametrize("framework", FRAMEWORKS)
kinds = pytest.mark.parametrize("kind", KINDS)


def chunk(text, source, day, **more):
    return text, {"source": source, "date": day, **more}


def versions_of(chunks):
    return [metadata for _, metadata in chunks]


def random_history(dice):
    """Chunks and versions of 12 documents. A version with no chunks is a withdrawal."""
    chunks, versions = [], []
    for source in "abcdefghijkl":
        for offset in dice.sample(range(1000), dice.randint(1, 12)):
            version = {"source": source, "date": str(date(2021, 1, 1) + timedelta(offset))}
            versions.append(version)
            for _ in range(dice.randint(0, 3)):
                chunks.append((" ".join([*dice.sample(WORDS, 4), f"#{len(chunks)}"]), dict(version)))
    return chunks, versions


def in_force(chunks, versions, day):
    known = sorted((each["date"], each["source"]) for each in versions if each["date"] <= day)
    latest = {source: since for since, source in known}
    return [(text, each) for text, each in chunks if latest.get(each["source"]) == each["date"]]


@kinds
@frameworks
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.full_size) for n in range(1, 10))])
def test_results_equal_those_of_a_store_that_held_only_the_versions_in_force(framework, kind, seed):
    dice = random.Random(f"{framework.__name__} {kind} {seed}")
    chunks, versions = random_history(dice)
    store = framework(kind, chunks)
    for day in ("2021-06-01", "2022-06-01", "2024-01-01"):
        then = framework(kind, in_force(chunks, versions, day))
        for k in (1, 4, 9, 40):
            query = " ".join(dice.sample(WORDS, 2))
            retriever = store.filter(retriever=store.retriever(k), versions=versions, as_of=day, **KEYS)
            assert store.ask(retriever, query) == then.ask(then.retriever(k), query) != []


# Sixty old wordings are nearer to the question than the one in force.
REWORDED = [
    *(chunk(f"hotel limit {n}", "hotels", str(date(2021, 1, 1) + timedelta(n))) for n in range(60)),
    chunk("lodging is repaid up to 150", "hotels", "2022-01-10"),
    chunk("hotel limit 180", "hotels", "2023-06-01"),
]


@frameworks
async def test_a_reworded_version_is_found_with_one_embedding(framework):
    store = framework("own", REWORDED)
    retriever = store.filter(retriever=store.store, versions=versions_of(REWORDED), k=1, **KEYS)
    with as_of("2022-09-01") as run:
        assert store.ask(retriever, "hotel limit") == ["lodging is repaid up to 150"]
        assert await store.aask(retriever, "hotel limit") == ["lodging is repaid up to 150"]
    assert store.embedding.queries == ["hotel limit"] * 2
    assert [each.url for each in run.evidence] == ["hotels"] * 2
    assert (run.warnings, {call.pinning for call in run.tool_calls}) == ([], {"filtered"})


@frameworks
def test_the_users_retriever_is_left_as_it_was(framework):
    store = framework("own", REWORDED)
    inner = store.retriever(2)
    assert len(store.ask(store.filter(retriever=inner, date_key="date", as_of="2021-01-03"), "limit")) == 2
    assert len(store.ask(inner, "limit")) == 2


@frameworks
def test_at_the_limit_it_returns_what_is_in_force_and_fails_only_if_nothing_is(framework):
    store = framework("own", REWORDED)
    options = {"retriever": store.store, "versions": versions_of(REWORDED), "max_candidates": 55, **KEYS}
    with as_of("2024-01-01"):
        assert store.ask(store.filter(**options), "hotel limit 180") == ["hotel limit 180"]
    failure = pytest.raises(ConfigurationError, match=r"None of the 55 .* max_candidates=")
    with failure, as_of("2022-09-01"), suppress(ConfigurationError):
        store.ask(store.filter(**options), "hotel limit")
    with as_of("2020-01-01"), pytest.warns(BackSearchWarning, match="the store has no more"):
        assert store.ask(store.filter(**options | {"max_candidates": 63}), "hotel limit") == []


@frameworks
async def test_mmr_chooses_among_the_versions_in_force(framework):
    """On the whole store, it would pass over the version in force as a copy of an older one."""
    chunks, versions = random_history(random.Random(1))
    store, then = framework("own", chunks), framework("own", in_force(chunks, versions, "2023-01-01"))
    retriever = store.filter(retriever=store.retriever(5, mmr=True), versions=versions, **KEYS)
    expected = then.ask(then.retriever(5, mmr=True), "hotel limit")
    assert expected != then.ask(then.retriever(5), "hotel limit")
    with as_of("2023-01-01") as run:
        assert store.ask(retriever, "hotel limit") == await store.aask(retriever, "hotel limit") == expected
    assert (len(run.evidence), len(store.embedding.queries)) == (10, 2)


@frameworks
def test_a_function_of_the_cutoff_may_return_a_store(framework):
    store = framework("own", REWORDED)
    retriever = store.filter(retriever=lambda cutoff: store.store, date_key="date", k=3, as_of="2021-01-03")
    assert sorted(store.ask(retriever, "hotel")) == ["hotel limit 0", "hotel limit 1", "hotel limit 2"]


@frameworks
@pytest.mark.parametrize("options", [{"retriever": "store.db"}, {"k": 0}, {"max_candidates": 1.5}])
def test_bad_options_are_refused_at_once(framework, options):
    with pytest.raises(ConfigurationError, match=f"{next(iter(options))} must be"):
        framework.filter(**{"retriever": lambda cutoff: None} | options)


def test_a_retriever_that_cannot_be_widened_is_asked_once():
    store, asked = LangChainStore("own", REWORDED), []
    inner = RunnableLambda(lambda query: asked.append(query) or store.store.similarity_search(query, 5))
    retriever = store.filter(retriever=inner, versions=versions_of(REWORDED), as_of="2022-09-01", **KEYS)
    with pytest.warns(BackSearchWarning, match="cannot be asked for more"):
        assert retriever.invoke("hotel limit") == []
    assert asked == ["hotel limit"]


def test_an_index_of_another_kind_gives_all_that_is_in_force_or_k():
    index = SummaryIndex([TextNode(text=text, metadata=metadata) for text, metadata in REWORDED])
    for k, count in ((None, 5), (3, 3)):
        retriever = LlamaIndexStore.filter(retriever=index, date_key="date", similarity_top_k=k)
        with as_of("2021-01-05"):
            assert len(retriever.retrieve("hotel")) == count


def test_an_index_is_searched_with_the_nodes_inserted_since():
    store, versions = LlamaIndexStore("own", REWORDED), versions_of(REWORDED)
    retriever = store.filter(retriever=store.store, versions=versions, as_of="2025-01-01", **KEYS)
    versions.append({"source": "hotels", "date": "2024-01-01"})
    store.store.insert_nodes([TextNode(text="hotel limit 200", metadata=versions[-1])])
    assert store.ask(retriever, "hotel") == ["hotel limit 200"]


@frameworks
def test_a_withdrawal_added_to_the_list_is_seen(framework):
    chunks = [*REWORDED[-1:], chunk("taxi receipt", "taxis", "2021-01-01")]
    store, versions = framework("own", chunks), versions_of(chunks)
    retriever = store.filter(retriever=store.store, versions=versions, as_of="2025-01-01", **KEYS)
    assert store.ask(retriever, "hotel limit") == ["hotel limit 180", "taxi receipt"]
    versions.append({"source": "hotels", "date": "2024-01-01"})
    assert store.ask(retriever, "hotel limit") == ["taxi receipt"]


def test_llamaindex_takes_a_bare_vector_store(monkeypatch):
    store = LlamaIndexStore("chroma", REWORDED)
    monkeypatch.setattr("llama_index.core.Settings._embed_model", store.embedding)
    retriever = store.filter(retriever=store.store.vector_store, date_key="date", as_of="2021-01-01")
    assert store.ask(retriever, "hotel") == ["hotel limit 0"]


def test_the_users_own_filter_and_threshold_still_apply():
    """FAISS filters only the first 20 results unless it is told otherwise."""
    chunks = [*REWORDED, chunk("taxi receipt", "taxis", "2021-01-01", team="sales")]
    store = LangChainStore("faiss", chunks)
    options = {"versions": versions_of(chunks), "as_of": "2024-01-01", **KEYS}
    of_sales = store.store.as_retriever(search_kwargs={"filter": {"team": "sales"}})
    assert store.ask(store.filter(retriever=of_sales, **options), "hotel limit") == ["taxi receipt"]
    near = store.store.as_retriever(search_kwargs={"score_threshold": 1.0})
    assert store.ask(store.filter(retriever=near, **options), "hotel limit") == ["hotel limit 180"]


def test_hybrid_search_stays_hybrid():
    class Codes(SparseEmbeddings):
        def embed_query(self, text):
            codes = [int(word) for word in text.split() if word.isdigit()]
            return SparseVector(indices=codes, values=[1.0] * len(codes))

        def embed_documents(self, texts):
            return list(map(self.embed_query, texts))

    class BlindToCodes(LangChainWords):
        def embed_query(self, text):
            return embed("meal")

    store = QdrantVectorStore.from_texts(
        ["meal", "form 7"],
        BlindToCodes(),
        [{"date": "2021-01-01"}] * 2,
        sparse_embedding=Codes(),
        retrieval_mode=RetrievalMode.HYBRID,
        location=":memory:",
    )
    retriever = LangChainStore.filter(retriever=store, date_key="date", k=1, as_of="2022-01-01")
    assert LangChainStore.ask(retriever, "7") == ["form 7"]


def test_a_store_that_refuses_a_large_request_is_told_the_way_out():
    class Capped(InMemoryVectorStore):
        def similarity_search(self, query, k=4, **options):
            if k > 60:
                raise ValueError("k is too large")
            return super().similarity_search(query, k, **options)

    store = Capped.from_texts([text for text, _ in REWORDED], LangChainWords(), versions_of(REWORDED))
    options = {"retriever": store, "versions": versions_of(REWORDED), **KEYS}
    with pytest.raises(FatalError), as_of("2024-01-01"), pytest.raises(ValueError, match="200 candidates"):
        LangChainStore.filter(**options).invoke("hotel limit 180")
    with as_of("2024-01-01"):
        assert len(LangChainStore.filter(**options, max_candidates=60).invoke("hotel limit 180")) == 1


def test_a_store_that_closes_its_connection_at_the_end_stays_open():
    class Closing(InMemoryVectorStore):
        def __del__(self):
            self.store.clear()

    store = Closing.from_texts(["hotel"], LangChainWords(), [{"date": "2021-01-01"}])
    retriever = LangChainStore.filter(retriever=store, date_key="date", as_of="2022-01-01")
    assert len(retriever.invoke("hotel")) == len(retriever.invoke("hotel")) == 1


DATED = [chunk("limit 150", "hotels", "2022-01-10", valid_to="2023-06-01", audit={"next": date(2024, 2, 2)})]


def test_llamaindex_hides_later_dates_from_the_model_and_only_then():
    store, model = LlamaIndexStore("own", DATED), ScriptedLLM()
    retriever = store.filter(retriever=store.store, date_key="date")
    with as_of("2022-09-01"):
        (found,) = RetrieverQueryEngine.from_args(retriever, llm=model).query("limit").source_nodes
    for shown in (str(model.prompts), found.node.get_content(MetadataMode.EMBED)):
        assert [each in shown for each in ("2022-01-10", "valid_to", "2024")] == [True, False, False]
    assert found.metadata["valid_to"] == "2023-06-01"
    with as_of("2023-06-01"):
        assert "valid_to" in retriever.retrieve("limit")[0].node.get_content(MetadataMode.LLM)


def test_langchain_removes_later_dates_from_a_copy():
    store = LangChainStore("own", DATED)
    chain = {"context": store.filter(retriever=store.store, date_key="date")} | PromptTemplate.from_template(
        "{context}"
    )
    with as_of("2022-09-01"):
        shown = chain.invoke("limit").text
    assert [each in shown for each in ("2022-01-10", "valid_to", "audit")] == [True, False, False]
    assert store.store.similarity_search("limit")[0].metadata["valid_to"] == "2023-06-01"
