"""What `AsOfFilterRetriever` adds to a query on a store that holds every version of its documents.

    python -m benchmarks.rag [--chunks 100000] [--queries 100] [--stores faiss memory ...]

A document has 10 chunks in each of 2, and then 10, versions, so a half or a tenth of the chunks are in force.
A chunk's versions lie close together, as real revisions do. The peer is the store's own retriever with
the same k, whose answer is mostly wrong. Embedding a query costs nothing here, which is our worst case.
"""

import argparse
import time
from datetime import date, timedelta
from statistics import median
from uuid import uuid4

import faiss
import numpy as np
from langchain_chroma import Chroma
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore
from llama_index.core import MockEmbedding, StorageContext, VectorStoreIndex
from llama_index.core.schema import QueryBundle, TextNode
from llama_index.vector_stores.faiss import FaissVectorStore

import langchain_backsearch
import llama_index_backsearch
from backsearch import as_of
from tests.rag.stores import FAISS, chroma_client

K, CHUNKS_IN_A_VERSION, BATCH = 4, 10, 5000


class Table(Embeddings):
    """A text is the number of its vector."""

    def __init__(self, vectors):
        self.vectors = vectors

    def embed_query(self, text):
        return self.vectors[int(text)].tolist()

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


def workload(chunks: int, versions: int, queries: int, dimensions: int):
    """The vectors of the chunks and then of the queries, the chunks' metadata, and a day in the middle."""
    dice = np.random.default_rng(0)
    passages = dice.standard_normal((chunks // versions, dimensions), np.float32)
    asked = passages[dice.integers(len(passages), size=queries)]
    vectors = np.concatenate([passages.repeat(versions, axis=0), asked])
    vectors += 0.1 * dice.standard_normal(vectors.shape, np.float32)
    days = [str(date(2020, 1, 1) + timedelta(30 * n)) for n in range(versions)]
    metadata = [
        {"source": f"{n // versions // CHUNKS_IN_A_VERSION}.md", "date": days[n % versions]}
        for n in range(chunks)
    ]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), metadata, days[versions // 2]


def langchain_store(name: str, vectors, metadata):
    """The bare retriever, the filter's class, and a function that asks either for the chunks' metadata."""
    table, texts = Table(vectors), list(map(str, range(len(metadata))))
    if name == "faiss":
        store = FAISS.from_embeddings(zip(texts, vectors, strict=False), table, metadata)
    else:
        store = (
            InMemoryVectorStore(table)
            if name == "memory"
            else Chroma(uuid4().hex, table, client=chroma_client())
        )
        for start in range(0, len(texts), BATCH):
            store.add_texts(texts[start : start + BATCH], metadata[start : start + BATCH])

    def ask(retriever, number):
        return [each.metadata for each in retriever.invoke(str(number))]

    return store.as_retriever(search_kwargs={"k": K}), langchain_backsearch.AsOfFilterRetriever, ask


def llamaindex_store(name: str, vectors, metadata):
    storage = StorageContext.from_defaults(vector_store=FaissVectorStore(faiss.IndexFlatL2(vectors.shape[1])))
    nodes = [
        TextNode(text=str(n), metadata=each, embedding=vectors[n].tolist()) for n, each in enumerate(metadata)
    ]
    index = VectorStoreIndex(
        nodes, storage_context=storage, embed_model=MockEmbedding(1), insert_batch_size=len(nodes)
    )

    def ask(retriever, number):
        return [
            each.metadata for each in retriever.retrieve(QueryBundle("", embedding=vectors[number].tolist()))
        ]

    return index.as_retriever(similarity_top_k=K), llama_index_backsearch.AsOfFilterRetriever, ask


STORES = {
    "faiss": langchain_store,
    "chroma": langchain_store,
    "memory": langchain_store,
    "llamaindex-faiss": llamaindex_store,
}


def measure(name: str, versions: int, arguments: argparse.Namespace) -> str:
    vectors, metadata, day = workload(arguments.chunks, versions, arguments.queries, arguments.dimensions)
    bare, filter_class, ask = STORES[name](name, vectors, metadata)
    started = time.perf_counter()
    pinned = filter_class(retriever=bare, date_key="date", version_key="source", versions=metadata, as_of=day)
    setup = time.perf_counter() - started
    with as_of(day):
        pass  # the first block installs the hooks
    seconds, right = ([], []), [0, 0]
    for number in range(len(metadata), len(vectors)):
        for side, retriever in enumerate((bare, pinned)):
            started = time.perf_counter()
            found = ask(retriever, number)
            seconds[side].append(time.perf_counter() - started)
            right[side] += sum(each["date"] == day for each in found)
    alone, ours = map(median, seconds)
    shares = [count / K / arguments.queries for count in right]
    return (
        f"{name:17} {1 / versions:8.0%} {alone * 1000:8.2f} {ours * 1000:10.2f} {ours / alone:6.2f}"
        f" {shares[0]:11.0%} {shares[1]:13.0%} {setup:8.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--chunks", type=int, default=100_000)
    parser.add_argument("--dimensions", type=int, default=128)
    parser.add_argument("--queries", type=int, default=100)
    parser.add_argument("--versions", type=int, nargs="+", default=[2, 10])
    parser.add_argument("--stores", nargs="+", choices=STORES, default=list(STORES))
    arguments = parser.parse_args()
    print("store             in force  bare ms  pinned ms  ratio  bare right  pinned right  setup s")
    for name in arguments.stores:
        for versions in arguments.versions:
            print(measure(name, versions, arguments), flush=True)


if __name__ == "__main__":
    main()
