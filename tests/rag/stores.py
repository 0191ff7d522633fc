"""Real vector stores of both frameworks behind one small interface, on an embedding that needs no model."""

import random
from uuid import uuid4
from warnings import catch_warnings

import chromadb
import faiss
from langchain_chroma import Chroma
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_qdrant import QdrantVectorStore
from llama_index.core import StorageContext, VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import SimpleVectorStore
from llama_index.vector_stores.chroma import ChromaVectorStore
from llama_index.vector_stores.faiss import FaissVectorStore
from llama_index.vector_stores.qdrant import QdrantVectorStore as LlamaQdrant
from pydantic import Field
from qdrant_client import QdrantClient, models

import langchain_backsearch
import llama_index_backsearch

with catch_warnings(action="ignore", category=DeprecationWarning):
    from langchain_community.vectorstores import FAISS

SIZE = 32


def embed(text):
    """A unit vector. Texts that share words are near each other."""
    words = [random.Random(word) for word in text.lower().split()]
    vector = [sum(word.gauss() for word in words) for _ in range(SIZE)]
    length = sum(each**2 for each in vector) ** 0.5
    return [each / length for each in vector]


class LangChainWords(Embeddings):
    def __init__(self):
        self.queries = []

    def embed_query(self, text):
        self.queries.append(text)
        return embed(text)

    def embed_documents(self, texts):
        return list(map(embed, texts))


class LlamaIndexWords(BaseEmbedding):
    queries: list = Field(default_factory=list)

    def _get_query_embedding(self, query):
        self.queries.append(query)
        return embed(query)

    async def _aget_query_embedding(self, query):
        return self._get_query_embedding(query)

    def _get_text_embedding(self, text):
        return embed(text.rpartition("\n\n")[2])  # without the metadata


def chroma_client():
    return chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))


def qdrant_client():
    client = QdrantClient(":memory:")
    client.create_collection("chunks", models.VectorParams(size=SIZE, distance=models.Distance.COSINE))
    return client


class LangChainStore:
    filter = langchain_backsearch.AsOfFilterRetriever

    def __init__(self, kind, chunks):
        self.embedding = words = LangChainWords()
        texts, metadata = map(list, zip(*chunks, strict=True))
        if kind == "faiss":
            self.store = FAISS.from_texts(texts, words, metadata)
            return
        self.store = {
            "own": lambda: InMemoryVectorStore(words),
            "chroma": lambda: Chroma(uuid4().hex, words, client=chroma_client()),
            "qdrant": lambda: QdrantVectorStore(qdrant_client(), "chunks", words),
        }[kind]()
        self.store.add_texts(texts, metadata)

    def retriever(self, k, mmr=False):
        if mmr:
            return self.store.as_retriever(search_type="mmr", search_kwargs={"k": k, "fetch_k": 4 * k})
        return self.store.as_retriever(search_kwargs={"k": k})

    @staticmethod
    def ask(retriever, query):
        return [each.page_content for each in retriever.invoke(query)]

    @staticmethod
    async def aask(retriever, query):
        return [each.page_content for each in await retriever.ainvoke(query)]


class LlamaIndexStore:
    filter = llama_index_backsearch.AsOfFilterRetriever

    def __init__(self, kind, chunks):
        self.embedding = LlamaIndexWords()
        vectors = {
            "own": SimpleVectorStore,
            "chroma": lambda: ChromaVectorStore(chroma_client().create_collection(uuid4().hex)),
            "faiss": lambda: FaissVectorStore(faiss.IndexFlatIP(SIZE)),
            "qdrant": lambda: LlamaQdrant("chunks", qdrant_client(), index_doc_id=False),
        }[kind]()
        self.store = VectorStoreIndex(
            [TextNode(text=text, metadata=metadata) for text, metadata in chunks],
            embed_model=self.embedding,
            storage_context=StorageContext.from_defaults(vector_store=vectors),
        )

    def retriever(self, k, mmr=False):
        return self.store.as_retriever(
            similarity_top_k=k, vector_store_query_mode="mmr" if mmr else "default"
        )

    @staticmethod
    def ask(retriever, query):
        return [each.text for each in retriever.retrieve(query)]

    @staticmethod
    async def aask(retriever, query):
        return [each.text for each in await retriever.aretrieve(query)]


FRAMEWORKS = (LangChainStore, LlamaIndexStore)
KINDS = ("own", "chroma", "faiss", "qdrant")
