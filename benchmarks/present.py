"""How often a query that asks for the present retrieves the latest FOMC minutes, in the top 5, at 20 dates.

    python -m benchmarks.present DOCUMENTS.jsonl.gz [--vectors vectors.db]

DOCUMENTS holds the Federal Reserve's speeches and minutes as rows for `Archive.add`, and a row is minutes if
its title starts with "Minutes". The dates are evenly spaced from 2000 to the last document. The archive ranks
by BM25. The vector store is FAISS, with all-MiniLM-L6-v2 on passages of about 900 characters. Embedding takes
many minutes, so `--vectors` keeps them for the next run.

The ranking was tuned on the first wordings. The others were written down before its last tuning.
"""

import argparse
import gzip
import json
import sqlite3
import tempfile
from contextlib import closing
from datetime import date
from pathlib import Path

import numpy as np
from langchain_core.embeddings import Embeddings

from backsearch import BackSearchClient, as_of
from backsearch._text.passages import passage_spans
from backsearch.archive import Archive
from backsearch.archive._embeddings import load_embedder
from langchain_backsearch import AsOfFilterRetriever, BackSearchRetriever
from tests.rag.stores import FAISS

K, DATES, FIRST_DAY, DIMENSIONS = 5, 20, date(2000, 1, 15), 384
TUNED_ON = [
    "What did the FOMC most recently decide?",
    "latest FOMC minutes",
    "What is the current stance of monetary policy?",
    "What did the FOMC say this week about unemployment?",
    "What was the latest interest rate decision?",
    "current federal funds rate",
    "most recent Fed meeting",
    "What did the FOMC decide at its last meeting?",
    "Summarize the newest FOMC minutes.",
    "What is the Committee's current target for the federal funds rate?",
    "How does the FOMC see inflation right now?",
    "What have FOMC participants been saying about the labor market lately?",
    "Where does the Federal Open Market Committee stand on interest rates at the moment?",
    "What is the staff's most recent economic outlook?",
    "Which members voted against the latest policy action?",
    "What is the FOMC's policy stance today?",
    "Give me an up-to-date summary of the FOMC's view of the economy.",
]
HELD_OUT = [
    "What did policymakers on the FOMC decide most recently about rates?",
    "What do the latest minutes say about inflation?",
    "What is the current federal funds target range?",
    "How does the Committee currently judge the risks to growth?",
    "What happened at the last FOMC meeting?",
    "What is the staff forecasting now?",
    "Who dissented in the most recent FOMC vote?",
    "Tell me about the newest policy directive from the Committee.",
    "What did meeting participants say recently about housing?",
    "Is the FOMC tightening or easing these days?",
]


class MiniLM(Embeddings):
    def __init__(self):
        self.embed = load_embedder("all-MiniLM-L6-v2").embed

    def embed_query(self, text):
        return unit_vectors(self.embed(text))[0].tolist()

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


def unit_vectors(packed: bytes):
    vectors = np.frombuffer(packed, np.int8).reshape(-1, DIMENSIONS).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def vector_store(rows, file):
    model, chunks, metadata = MiniLM(), [], []
    with closing(sqlite3.connect(file, isolation_level=None)) as kept:
        kept.execute("CREATE TABLE IF NOT EXISTS vectors (url TEXT PRIMARY KEY, data BLOB)")
        known = dict(kept.execute("SELECT url, data FROM vectors"))
        for row in rows:
            texts = [row["text"][start:end] for start, end in passage_spans(row["text"])]
            if row["url"] not in known:
                known[row["url"]] = b"".join(model.embed(f"{row['title']}\n{text}") for text in texts)
                kept.execute("INSERT INTO vectors VALUES (?, ?)", (row["url"], known[row["url"]]))
            chunks += zip(texts, unit_vectors(known[row["url"]]), strict=True)
            metadata += [{key: row[key] for key in ("url", "title", "crawl_date")}] * len(texts)
    return FAISS.from_embeddings(chunks, model, metadata)


def latest_minutes(rows):
    """The URL of the latest minutes at each date."""
    minutes = sorted(
        (row["crawl_date"][:10], row["url"]) for row in rows if row["title"].startswith("Minutes")
    )
    step = (date.fromisoformat(minutes[-1][0]) - FIRST_DAY) / (DATES - 1)
    days = [str(FIRST_DAY + number * step) for number in range(DATES)]
    return {day: max(each for each in minutes if each[0] <= day)[1] for day in days}


def dates_found(retriever, query, wanted):
    found = 0
    for day, url in wanted.items():
        with as_of(day):
            found += url in [each.metadata["url"] for each in retriever.invoke(query)]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("documents", type=Path)
    parser.add_argument("--vectors", default=":memory:", help="a file that keeps the embeddings")
    arguments = parser.parse_args()
    with gzip.open(arguments.documents) as lines:
        rows = list(map(json.loads, lines))
    store, wanted = vector_store(rows, arguments.vectors), latest_minutes(rows)
    with tempfile.TemporaryDirectory() as folder, Archive(Path(folder, "fed.db")) as archive:
        archive.add(rows)
        client = BackSearchClient(source=archive)
        retrievers = {
            "Archive": BackSearchRetriever(client=client, k=K),
            "Archive, off": BackSearchRetriever(client=client, k=K, auto_recency=False),
            "Store": AsOfFilterRetriever(retriever=store, k=K),
            "Store, off": AsOfFilterRetriever(retriever=store, k=K, auto_recency=False),
            "Store, half-life 30": AsOfFilterRetriever(retriever=store, k=K, half_life_days=30),
        }
        for heading, queries in (("Tuned on", TUNED_ON), ("Held out", HELD_OUT)):
            print(f"\n| {heading}: dates of {DATES} | {' | '.join(retrievers)} |")
            print("|---" * (len(retrievers) + 1) + "|")
            table = []
            for query in queries:
                table.append([dates_found(each, query, wanted) for each in retrievers.values()])
                print(f"| {query} | {' | '.join(map(str, table[-1]))} |", flush=True)
            print(f"| Mean | {' | '.join(f'{mean:.1f}' for mean in np.mean(table, axis=0))} |")


if __name__ == "__main__":
    main()
