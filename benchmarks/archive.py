"""The archive beside SQLite FTS5 and tantivy. Name the parts to run:

    peers       ingest and queries for each engine, each in a fresh process, on one thread
    one-by-one  queries after --singles of the captures were added singly, against a bulk build
    scale       the archive alone, at --captures and at ten times as many
    quality     nDCG@10 on --beir, a folder with corpus.jsonl, queries.jsonl and qrels/test.tsv
    hybrid      the same with embeddings

Captures are 500 words of sentences drawn from --corpus, a JSON Lines file with a "text" field.
"""

import argparse
import json
import math
import multiprocessing
import random
import re
import resource
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

from archive_engines import ENGINES, Ours, keywords

from backsearch._support.rows import read_rows

QUERIES = 200


def sentences_of(corpus):
    texts = (row.get("text") for row in read_rows(corpus, expect=["text"]))
    return [part for text in texts for part in re.split(r"(?<=\.)\s+", text) if 60 < len(part) < 400]


def instant(fraction):
    return f"{datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=1000 * fraction):%Y-%m-%dT%H:%M:%SZ}"


def captures(sentences, count):
    chance = random.Random(1)
    per_capture = round(500 / statistics.mean(len(part.split()) for part in sentences[::50]))
    for number in range(count):
        parts = chance.choices(sentences, k=per_capture)
        yield {
            "url": f"https://site{number % 500}.example/{number}",
            "title": parts[0][:60],
            "text": " ".join(parts),
            "crawl_date": instant(chance.random()),
        }


def measure(name, corpus, count, singles=0):
    sentences, chance = sentences_of(corpus), random.Random(2)
    pools = [words for part in chance.sample(sentences, 2 * QUERIES) if len(words := keywords(part)) >= 6]
    queries = [
        (" ".join(chance.sample(words, chance.randint(2, 6))), instant(chance.random())) for words in pools
    ]
    with tempfile.TemporaryDirectory() as folder:
        engine, source = ENGINES[name](Path(folder)), captures(sentences, count)
        started, cpu_started = time.perf_counter(), time.process_time()
        engine.add(islice(source, count - singles))
        for capture in source:
            engine.add([capture])
        ingest, ingest_cpu = time.perf_counter() - started, time.process_time() - cpu_started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
            2**20 if sys.platform == "darwin" else 2**10
        )
        engine.search(*queries[-1])
        times = []
        for query in queries[:QUERIES]:
            started = time.process_time()
            engine.search(*query)
            times.append((time.process_time() - started) * 1000)
        return {
            "captures/s": count / ingest,
            "captures/cpu s": count / ingest_cpu,
            "peak MB": peak,
            "disk MB": sum(file.stat().st_size for file in Path(folder).iterdir()) / 2**20,
            "p50 cpu ms": statistics.median(times),
            "p95 cpu ms": statistics.quantiles(times, n=20)[-1],
        }


def isolated(label, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        figures = pool.submit(measure, *arguments).result()
    print(f"{label:<22}", "  ".join(f"{name} {value:,.1f}" for name, value in figures.items()), flush=True)
    return figures


def compare(label, ours, theirs):
    print(f"{label:<22}", "  ".join(f"{name} {ours[name] / theirs[name]:.2f}x" for name in ours), flush=True)


def ndcg(engine, beir):
    judged = defaultdict(dict)
    for row in read_rows(beir / "qrels" / "test.tsv", expect=["score"]):
        judged[row.get("query-id")][row.get("corpus-id")] = int(row.get("score"))
    documents = map(json.loads, (beir / "corpus.jsonl").read_text().splitlines())
    engine.add({**row, "url": row["_id"], "crawl_date": instant(0)} for row in documents if row["text"])
    scores = []
    for query in map(json.loads, (beir / "queries.jsonl").read_text().splitlines()):
        if grades := judged[query["_id"]]:
            found = [grades.get(url, 0) for url in engine.search(query["text"], instant(1))]
            scores.append(gain(found) / gain(sorted(grades.values(), reverse=True)[:10]))
    return statistics.mean(scores)


def gain(grades):
    return sum(grade / math.log2(rank + 2) for rank, grade in enumerate(grades))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["peers", "one-by-one", "scale", "quality", "hybrid"])
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--beir", type=Path)
    parser.add_argument("--captures", type=int, default=100_000)
    parser.add_argument("--singles", type=int, default=10_000)
    options = parser.parse_args()
    parts, corpus, count = set(options.parts), options.corpus, options.captures
    timed = parts - {"quality", "hybrid"}
    if (timed and not corpus) or (parts - timed and not options.beir):
        parser.error("timings need --corpus; quality and hybrid need --beir")

    ours = isolated("backsearch", "backsearch", corpus, count) if timed else None
    if "peers" in parts:
        for peer in ("fts5", "tantivy"):
            compare(f"backsearch / {peer}", ours, isolated(peer, peer, corpus, count))
    if "one-by-one" in parts:
        singly = isolated("one by one", "backsearch", corpus, count, min(options.singles, count))
        compare("one by one / bulk", singly, ours)
    if "scale" in parts:
        compare("tenfold / base", isolated("tenfold", "backsearch", corpus, 10 * count), ours)
    judged = dict(ENGINES) if "quality" in parts else {}
    if "hybrid" in parts:
        judged["backsearch hybrid"] = lambda folder: Ours(folder, hybrid=True)
    for name, engine in judged.items():
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name:<22} nDCG@10 {ndcg(engine(Path(folder)), options.beir):.3f}", flush=True)


if __name__ == "__main__":
    main()
