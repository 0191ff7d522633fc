"""Retrievers and vector stores that nobody pinned."""

import asyncio

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import dynamic_prompt
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import Document, MockEmbedding, VectorStoreIndex
from llama_index.core.evaluation import FaithfulnessEvaluator
from llama_index.core.vector_stores import VectorStoreQuery

import langchain_backsearch  # noqa: F401 (its hooks go in when it is imported)
from backsearch import LeakError, UnpinnedToolWarning, as_of
from backsearch.backtesting._running.code_hash import hash_code
from backsearch.tools import trust_tool
from tests.pinning.prices import listed
from tests.support.langchain_model import ScriptedChatModel
from tests.support.llamaindex_model import ScriptedLLM
from tests.support.service import EARLY, EARLY_PAGE, LATE, LATE_PAGE

HELD, CUT = EARLY_PAGE["text"], LATE_PAGE["text"]


def store_of(*texts):
    return InMemoryVectorStore.from_texts(list(texts), DeterministicFakeEmbedding(size=2))


def index_of(*texts):
    return VectorStoreIndex([Document(text=text) for text in texts], embed_model=MockEmbedding(embed_dim=2))


# Each is named with what its refusal has to name.
SEARCHES = [
    ("InMemoryVectorStore", lambda *texts: store_of(*texts).similarity_search("rate")),
    ("InMemoryVectorStore", lambda *texts: store_of(*texts).similarity_search_with_score(query="rate")),
    ("InMemoryVectorStore", lambda *texts: store_of(*texts).search("rate", "mmr")),
    (
        "InMemoryVectorStore",
        lambda *texts: asyncio.run(store_of(*texts).asimilarity_search_by_vector([1, 0])),
    ),
    ("InMemoryVectorStore", lambda *texts: (store := store_of(*texts)).get_by_ids(list(store.store))),
    ("VectorStoreRetriever", lambda *texts: store_of(*texts).as_retriever().invoke("rate")),
    ("VectorStoreRetriever", lambda *texts: asyncio.run(store_of(*texts).as_retriever().ainvoke("rate"))),
    ("VectorIndexRetriever", lambda *texts: index_of(*texts).as_retriever().retrieve("rate")),
    ("VectorIndexRetriever", lambda *texts: asyncio.run(index_of(*texts).as_retriever().aretrieve("rate"))),
]
each_search = pytest.mark.parametrize(("name", "search"), SEARCHES)


@each_search
def test_a_search_may_return_only_what_the_block_served(client, name, search):
    with as_of(EARLY) as run:
        client.fetch(EARLY_PAGE["url"])
        assert len(search("bank held\nits rate", f"{EARLY_PAGE['title']}\n{HELD}")) == 2
    assert listed(run) == [(name, "wrapper")]
    with pytest.raises(LeakError, match=f"{name}.*AsOfFilterRetriever.*test_stores"), as_of(EARLY):
        client.fetch(EARLY_PAGE["url"])
        search(HELD, CUT)


@each_search
def test_a_survey_lists_it_and_the_line_in_the_message_allows_it(name, search):
    with (
        pytest.warns(UnpinnedToolWarning, match=rf"allowed_tools=\['{name}'\]"),
        as_of(EARLY, strict=False) as run,
    ):
        search(CUT)
    assert run.unpinned_tools == [name]
    with as_of(EARLY, allowed_tools=[name]) as run:
        assert search(CUT)
    assert listed(run) == [(name, "trusted")]


def test_what_a_later_block_around_this_one_served_does_not_count(client):
    with as_of(LATE):
        store = store_of(client.fetch(LATE_PAGE["url"]).text)
        with as_of(LATE):
            assert store.similarity_search("rate")
        with pytest.raises(LeakError), as_of(EARLY):
            store.similarity_search("rate")


def test_a_document_with_no_text_proves_nothing(client):
    with pytest.raises(LeakError), as_of(EARLY):
        client.fetch(EARLY_PAGE["url"])
        store_of(" ").similarity_search("rate")


def test_the_two_step_chain_stops_before_the_model():
    store, model = store_of(HELD, CUT), ScriptedChatModel(calls=[])

    @dynamic_prompt
    def with_context(request):
        return "\n".join(each.page_content for each in store.similarity_search("rate"))

    with pytest.raises(LeakError, match="InMemoryVectorStore"), as_of(EARLY):
        create_agent(model, middleware=[with_context]).invoke({"messages": ["Well?"]})
    assert model.prompts == []


def test_writing_and_a_trusted_function_are_left_alone():
    with as_of(EARLY) as run:
        store = store_of(CUT)
        store.delete(store.add_texts([HELD]))
        assert trust_tool(lambda: store.similarity_search("rate"))()
    assert listed(run) == [("<lambda>", "trusted")]


def test_a_store_whose_class_is_defined_inside_the_block():
    with pytest.raises(LeakError, match="Hybrid"), as_of(EARLY):

        class Hybrid(InMemoryVectorStore):
            def hybrid_search(self):
                return [each["text"] for each in self.store.values()]

        Hybrid.from_texts([CUT], DeterministicFakeEmbedding(size=2)).hybrid_search()


def test_a_llamaindex_store_that_is_queried_directly():
    store = index_of(CUT).vector_store
    with pytest.raises(LeakError, match="SimpleVectorStore"), as_of(EARLY):
        store.query(VectorStoreQuery([1.0, 0.0]))


def test_an_evaluator_is_refused_contexts_that_were_not_served():
    with pytest.raises(LeakError, match="SummaryIndexRetriever"), as_of(EARLY):
        FaithfulnessEvaluator(ScriptedLLM()).evaluate("Well?", "Yes.", [CUT])


def test_a_hook_on_the_users_own_search_changes_no_stored_hash():
    def search(self, query):
        return [query]

    def hash_with(base):
        kind = type("Store", (base,), {"__module__": __name__, "search": search})
        return hash_code(vars(kind)["search"])

    assert hash_with(InMemoryVectorStore) == hash_with(object)
