"""How well the archive ranks and quotes. No figure here depends on the machine. Name the parts to run:

    cranfield  nDCG@10 on --beir, a folder with corpus.jsonl, queries.jsonl and qrels/test.tsv
    deep       the rank of a document for a sentence from 65 to 85% of the way into it
    recency    whether "latest FOMC minutes" finds each of the last 40 sets on the day of its release
    snippets   whether a snippet quotes the sentence that a query's words were drawn from

All but the first need --corpus, the Federal Reserve's speeches and minutes as JSON Lines.
Embedding takes minutes, so --cache names a file that keeps the vectors for the next run.
"""

import argparse
import math
import random
import re
import sqlite3
import statistics
import tempfile
import threading
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

from archive_engines import ENGINES, Ours, keywords

from backsearch._rows import read_rows
from backsearch.archive import Archive, _search
from backsearch.archive._embeddings import Embedder

CRAWLED, LATE = "2020-01-01T12:00:00Z", "2030-01-01T12:00:00Z"
MEANING_SHARES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


def keep_embeddings_in(path):
    database, lock, embed = sqlite3.connect(path, check_same_thread=False), threading.Lock(), Embedder.embed
    database.execute("CREATE TABLE IF NOT EXISTS vectors (text PRIMARY KEY, vector)")

    def cached(embedder, text):
        with lock:
            if row := database.execute("SELECT vector FROM vectors WHERE text = ?", (text,)).fetchone():
                return row[0]
        vector = embed(embedder, text)
        with lock, database:
            database.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (text, vector))
        return vector

    Embedder.embed = cached


def cranfield(beir, folder):
    """Hybrid search's share for meaning is chosen on every other query, and judged on the rest."""
    grades = defaultdict(dict)
    for row in read_rows(beir / "qrels" / "test.tsv", expect=["score"]):
        grades[row.values["query-id"]][row.values["corpus-id"]] = int(row.values["score"])
    documents = [{**row, "url": row["_id"], "crawl_date": CRAWLED} for row in lines(beir / "corpus.jsonl")]
    queries = [
        (row["text"], grades[row["_id"]]) for row in lines(beir / "queries.jsonl") if grades[row["_id"]]
    ]
    tuning, held_out = queries[::2], queries[1::2]

    for name, build in {**ENGINES, "hybrid": lambda place: Ours(place, hybrid=True)}.items():
        (folder / name).mkdir()
        engine = build(folder / name)
        engine.add(row for row in documents if row["text"])
        print(f"{name:<11} nDCG@10: held out {ndcg(engine, held_out):.3f}, all {ndcg(engine, queries):.3f}")
    for share in MEANING_SHARES:
        in_use = " (in use)" if share == _search.MEANING_SHARE else ""
        with patch.object(_search, "MEANING_SHARE", share):
            print(f"  share of meaning {share}: tuning half {ndcg(engine, tuning):.3f}{in_use}")


def ndcg(engine, queries):
    def gain(grades):
        return sum(grade / math.log2(rank + 2) for rank, grade in enumerate(grades))

    return statistics.mean(
        gain(grades.get(url, 0) for url in engine.search(text, LATE))
        / gain(sorted(grades.values(), reverse=True)[:10])
        for text, grades in queries
    )


def deep(documents, folder):
    """Minutes repeat many sentences word for word, so no ranking can put every document first."""
    documents = [row for row in documents if row["crawl_date"] >= "2021"]
    archive, chance = Archive(folder / "deep.db", hybrid=True), random.Random(0)
    archive.add(documents)
    cases = [(row["url"], chance.choice(sentences(row["text"], 0.65, 0.85))) for row in documents]
    for mode in ("bm25", "dense", "hybrid"):
        found = [(url, urls(archive.search(sentence, as_of=LATE, mode=mode))) for url, sentence in cases]
        first, top = sum(hits[:1] == [url] for url, hits in found), sum(url in hits for url, hits in found)
        print(f"{mode:<11} of {len(cases)} deep sentences: {first} first, {top} in the top 5")


def recency(documents, folder):
    archive = Archive(folder / "recency.db")
    archive.add(documents)
    minutes = sorted(
        (row["crawl_date"], row["url"]) for row in documents if row["title"].startswith("Minutes")
    )
    for option in ({}, {"max_age_days": 30}, {"half_life_days": 30}):
        found = sum(
            url in urls(archive.search("latest FOMC minutes", as_of=released[:10], **option))
            for released, url in minutes[-40:]
        )
        print(f"latest minutes in the top 5, of 40, with {option or 'no option'}: {found}")


def snippets(documents, folder):
    """A query is three words of a title and six of a sentence. It counts if that document is a hit."""
    archive, chance, quoted = Archive(folder / "snippets.db"), random.Random(1), []
    archive.add(documents)
    for row in chance.sample(documents, 500):
        sentence, title = chance.choice(sentences(row["text"], 0, 1)), keywords(row["title"])
        words = keywords(sentence)
        query = " ".join(chance.sample(title, min(3, len(title))) + chance.sample(words, min(6, len(words))))
        hits = archive.search(query, as_of=LATE).hits
        quoted += [" ".join(sentence.split()[3:9]) in hit.snippet for hit in hits if hit.url == row["url"]]
    print(f"snippets that quote the sentence: {sum(quoted)} of {len(quoted)}")


def sentences(text, start, end):
    """The whole sentences of a middling length, between two fractions of a text."""
    parts = re.split(r"(?<=[.?!])\s+", text[int(len(text) * start) : int(len(text) * end)])[1:-1]
    return [part for part in parts if 80 < len(part) < 400] or [text[int(len(text) * start) :][:200]]


def urls(result):
    return [hit.url for hit in result.hits]


def lines(path):
    return [dict(row.values) for row in read_rows(path, expect=["text"])]


def main():
    on_corpus = {"deep": deep, "recency": recency, "snippets": snippets}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["cranfield", *on_corpus])
    for name in ("--corpus", "--beir", "--cache"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    if not all(options.beir if part == "cranfield" else options.corpus for part in options.parts):
        parser.error("cranfield needs --beir, and the other parts need --corpus")
    if options.cache:
        keep_embeddings_in(options.cache)
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            if part == "cranfield":
                cranfield(options.beir, Path(folder))
            else:
                on_corpus[part](lines(options.corpus), Path(folder))


if __name__ == "__main__":
    main()
