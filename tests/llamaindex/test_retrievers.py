import asyncio
from concurrent.futures import ThreadPoolExecutor

import chromadb
import pytest
from llama_index.core import MockEmbedding, Settings, StorageContext, VectorStoreIndex
from llama_index.core.callbacks import CallbackManager, CBEventType, LlamaDebugHandler
from llama_index.core.chat_engine import CondensePlusContextChatEngine, ContextChatEngine
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.postprocessor import FixedRecencyPostprocessor
from llama_index.core.query_engine import CitationQueryEngine, RetrieverQueryEngine, SubQuestionQueryEngine
from llama_index.core.question_gen import LLMQuestionGenerator
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.schema import TextNode
from llama_index.core.tools import QueryEngineTool
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.vector_stores.chroma import ChromaVectorStore

from backsearch import (
    AuthenticationError,
    ConfigurationError,
    MissingCutoffError,
    UnansweredCallWarning,
    as_of,
)
from llama_index_backsearch import AsOfFilterRetriever, BackSearchRetriever
from tests.support.dated_documents import DOCUMENTS, KEPT
from tests.support.llamaindex_model import ScriptedLLM
from tests.support.service import EARLY, EARLY_PAGE, LATE, Fault, capture

DAYS = [EARLY, LATE] * 3
EMBEDDING = MockEmbedding(embed_dim=8)


@pytest.fixture(autouse=True)
def scripted_by_default(monkeypatch):
    monkeypatch.setattr(Settings, "_llm", ScriptedLLM())
    monkeypatch.setattr(Settings, "_embed_model", EMBEDDING)


def sub_questions(retriever, **options):
    news = QueryEngineTool.from_defaults(RetrieverQueryEngine.from_args(retriever), "news", "News.")
    return SubQuestionQueryEngine.from_defaults(
        [news], question_gen=LLMQuestionGenerator.from_defaults(), verbose=False, **options
    )


ENGINES = {
    "plain": RetrieverQueryEngine.from_args,
    "streaming": lambda retriever: RetrieverQueryEngine.from_args(retriever, streaming=True),
    "fusion": lambda retriever: RetrieverQueryEngine.from_args(
        QueryFusionRetriever([retriever] * 2, num_queries=1)
    ),
    "sub-question": sub_questions,
    "citation": lambda retriever: CitationQueryEngine(retriever),
}


def assert_each_saw_its_day(answers):
    assert [("held its rate" in answer, "FUTURE" in answer) for answer in answers] == [
        (True, day == LATE) for day in DAYS
    ]


@pytest.mark.parametrize("name", ENGINES)
async def test_each_query_keeps_its_date(client, name):
    """Runs at two dates share one engine, in threads and in tasks."""
    engine = ENGINES[name](BackSearchRetriever(client=client))

    async def aquery():
        response = await engine.aquery("rate")
        return str(await response.get_response() if name == "streaming" else response)

    def query_in_a_loop_of_its_own(day):
        # LlamaIndex would leave a loop open in a thread that has none.
        with asyncio.Runner(), as_of(day):
            return str(engine.query("rate"))

    with ThreadPoolExecutor(len(DAYS)) as pool:
        assert_each_saw_its_day(pool.map(query_in_a_loop_of_its_own, DAYS))
    assert_each_saw_its_day(await asyncio.gather(*(as_of(day).bind(aquery()) for day in DAYS)))


@pytest.mark.parametrize("kind", [ContextChatEngine, CondensePlusContextChatEngine])
async def test_chat_engines(client, kind):
    """Each run keeps its date; the documented limit is that a reused engine keeps its history too."""
    retriever = BackSearchRetriever(client=client)

    def new_engine():
        return kind.from_defaults(retriever, memory=ChatMemoryBuffer.from_defaults(token_limit=10_000))

    chats = (as_of(day).bind(new_engine().achat("rate")) for day in DAYS)
    assert_each_saw_its_day(map(str, await asyncio.gather(*chats)))
    engine = new_engine()
    as_of(LATE)(engine.chat)("rate")
    assert "FUTURE" in str(as_of(EARLY)(engine.chat)("rate"))
    engine.reset()
    assert "FUTURE" not in str(as_of(EARLY)(engine.chat)("rate"))


async def test_sub_questions_cannot_hide_a_fatal_error(client, service):
    """The engine answers "Empty Response", and the block raises."""
    service.faults.append(Fault(401))
    with pytest.raises(AuthenticationError), as_of(EARLY):
        answer = await sub_questions(BackSearchRetriever(client=client)).aquery("rate")
    assert str(answer) == "Empty Response"


def test_citations_and_callbacks(client, monkeypatch):
    """Sources carry the URL, the model is shown it, and the global callback manager hears of the call."""
    monkeypatch.setattr(
        Settings,
        "_callback_manager",
        CallbackManager([events := LlamaDebugHandler(print_trace_on_end=False)]),
    )
    retriever = BackSearchRetriever(client=client, as_of=EARLY)
    retriever.retrieve("rate")
    assert len(events.get_event_pairs(CBEventType.RETRIEVE)) == 1
    response = CitationQueryEngine(retriever).query("rate")
    assert [source.metadata["url"] for source in response.source_nodes] == [EARLY_PAGE["url"]]
    assert EARLY_PAGE["url"] in str(response)


def test_nodes_split_and_go_into_chroma(client, service, tmp_path, capsys):
    """Even at `chunk_size=128` with a 2,000-character URL and a long title."""
    url = "https://a.example/".ljust(2000, "x")
    service.captures.append(capture(url, "2026-01-12", "The bank met again. " * 100, title="利率" * 100))
    nodes = [
        found.node
        for found in BackSearchRetriever(client=client, as_of=EARLY, full_text=True).retrieve("rate")
    ]
    chunks = SentenceSplitter(chunk_size=128, chunk_overlap=0)(nodes)
    collection = chromadb.PersistentClient(str(tmp_path)).create_collection("news")
    storage = StorageContext.from_defaults(vector_store=ChromaVectorStore(collection))
    stored = (
        VectorStoreIndex(nodes + chunks, storage_context=storage)
        .as_retriever(similarity_top_k=50)
        .retrieve("rate")
    )
    assert len(stored) == 2 + len(chunks) > 5
    assert {found.metadata["url"] for found in stored} == {url, EARLY_PAGE["url"]}
    assert capsys.readouterr().out == ""  # the splitter prints when metadata crowds out the text


@pytest.fixture
def index():
    return VectorStoreIndex(
        [TextNode(text=name, metadata=metadata, embedding=[1.0] * 8) for name, metadata in DOCUMENTS.items()]
    )


async def test_the_filter_drops_later_and_undated_nodes(index):
    """Dates may be strings, datetimes or epoch seconds."""
    retriever = AsOfFilterRetriever(retriever=index.as_retriever(similarity_top_k=50), tz="UTC")
    with as_of(EARLY) as run:
        for found in (retriever.retrieve("rate"), await retriever.aretrieve("rate")):
            assert {node.text for node in found} == set(KEPT)
    assert len(run.evidence) == 2 * len(KEPT)
    with pytest.raises(MissingCutoffError):
        retriever.retrieve("rate")
    with pytest.raises(ConfigurationError, match="'published'"):
        AsOfFilterRetriever(retriever=index.as_retriever(), date_key="published", as_of=EARLY).retrieve(
            "rate"
        )


def test_the_store_can_filter_first():
    """A function of the cutoff fills `k` from the visible nodes alone."""
    index = VectorStoreIndex([TextNode(text=str(n), metadata={"seen": 1768521595 + n}) for n in range(30)])

    def visible_at(cutoff):
        by_then = MetadataFilter(key="seen", value=cutoff.instant.timestamp(), operator="<=")
        return index.as_retriever(similarity_top_k=5, filters=MetadataFilters(filters=[by_then]))

    found = AsOfFilterRetriever(retriever=visible_at, date_key="seen", as_of=EARLY).retrieve("rate")
    assert {node.text for node in found} == set("01234")


async def test_sub_questions_cannot_hide_a_refused_query(client, service):
    """The engine answers "Empty Response", and the run has a warning."""
    client.search("a first success", as_of=EARLY)
    service.choose_fault = lambda received: Fault(400)
    with as_of(EARLY) as run, pytest.warns(UnansweredCallWarning):
        answer = await sub_questions(BackSearchRetriever(client=client)).aquery("rate")
    assert (str(answer), [type(each) for each in run.warnings]) == ("Empty Response", [UnansweredCallWarning])


def test_the_recency_postprocessor_reads_our_dates(client, service):
    """A capture dated by its day alone counts from 23:59:59.999999, which the others' format lacks."""
    service.captures.append(capture("https://a.example/day", "2026-01-12"))
    nodes = BackSearchRetriever(client=client, as_of=EARLY).retrieve("rate")
    newest = FixedRecencyPostprocessor(date_key="crawl_date").postprocess_nodes(nodes[::-1], query_str="rate")
    assert (len(nodes), [node.metadata["url"] for node in newest]) == (2, ["https://a.example/day"])


def test_passages_and_recency(client, service):
    service.captures.append(
        capture("https://a.example/long", "2026-03-12", "Nothing new. " * 300 + "Oil rose.")
    )
    retriever = BackSearchRetriever(client=client, as_of=LATE, passages=1, max_age_days=4, half_life_days=9)
    (node,) = retriever.retrieve("oil")
    assert node.text.endswith("Oil rose.")
    assert len(node.text) < 2000


def test_the_filter_keeps_the_latest_revision():
    days = {"limit 100": "2025-06-01", "limit 200": "2026-01-05", "limit 300": "2026-03-01"}
    nodes = [TextNode(text=text, metadata={"url": "policy", "crawl_date": day}) for text, day in days.items()]
    inner = VectorStoreIndex(nodes).as_retriever(similarity_top_k=3)
    for option in ({"version_key": "url", "versions": nodes}, {"max_age_days": 30}):
        found = AsOfFilterRetriever(retriever=inner, as_of=EARLY, **option).retrieve("limit")
        assert [node.text for node in found] == ["limit 200"]
