"""The cost of hybrid search. Name the parts to run:

    embed    passages a second in an import, against the bare model on one thread
    queries  query time and memory at --passages, against BM25 on the same archive

`queries` stores MADE-UP vectors, since real ones would take hours, and they cost a search the same.
Each query is embedded by the real model. The archive stays in --folder, and a large one is built over
several runs. Captures are 500 words of sentences drawn from --corpus, as in archive.py.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from hashlib import shake_128
from pathlib import Path
from unittest.mock import patch

from archive_engines import Ours
from archive_workload import (
    captures,
    compare,
    disk_megabytes,
    grow,
    in_fresh_process,
    peak_megabytes,
    queries_from,
    sentences_of,
    show,
    time_queries,
)

from backsearch._text.passages import passage_spans
from backsearch.archive import Archive
from backsearch.archive._embeddings import Embedder, load_embedder

MODEL, DIMENSIONS = "all-MiniLM-L6-v2", 384


def embed(options):
    rows, model = list(captures(sentences_of(options.corpus), options.embedded)), load_embedder(MODEL)
    texts = [f"{row['title']}\n{row['text'][a:b]}" for row in rows for a, b in passage_spans(row["text"])]
    started = time.perf_counter()
    for text in texts:
        model.embed(text)
    bare = {"passages/s": len(texts) / (time.perf_counter() - started)}
    with tempfile.TemporaryDirectory() as folder, Archive(Path(folder, "a.db"), hybrid=MODEL) as archive:
        started = time.perf_counter()
        archive.add(rows)
        ours = {"passages/s": len(texts) / (time.perf_counter() - started)}
    show("the model on one thread", bare)
    show("an import", ours)
    compare("import / one thread", ours, bare)


def queries(options):
    folder = options.folder / f"{options.passages}-passages"
    if not in_fresh_process(build, folder, options.corpus, options.passages):
        return
    asked = in_fresh_process(queries_from, options.corpus)
    figures = {mode: in_fresh_process(measure, folder, mode, asked) for mode in ("hybrid", "bm25")}
    show(f"about {options.passages:,} passages", {"disk MB": disk_megabytes(folder)})
    for mode, measured in figures.items():
        show(mode, measured)
    compare("hybrid / bm25", figures["hybrid"], figures["bm25"])


def build(folder, corpus, passages):
    sample = captures(sentences_of(corpus), 1000)
    count = round(passages / statistics.mean(len(passage_spans(row["text"])) for row in sample))
    with patch.object(Embedder, "embed", lambda _, text: shake_128(text.encode()).digest(DIMENSIONS)):
        return grow(Ours(folder, hybrid=MODEL).archive, corpus, count)


def measure(folder, mode, asked):
    engine, started = Ours(folder, mode=mode), time.perf_counter()
    engine.search(*asked[0])
    first = {"first query ms": (time.perf_counter() - started) * 1000}
    return {**first, **time_queries({mode: engine}, asked)[mode], "peak MB": peak_megabytes()}


def main():
    parts = {"embed": partial(in_fresh_process, embed), "queries": queries}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--embedded", type=int, default=200, help="how many captures `embed` imports")
    options = parser.parse_args()
    if "queries" in options.parts and not options.folder:
        parser.error("queries needs --folder")
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
