"""The archive's speed beside SQLite FTS5 and tantivy. Name the parts to run:

    ingest      builds each engine afresh, in a process of its own, on one thread
    queries     times queries on what `ingest` built
    one-by-one  the same, after --singles of the captures were added singly
    scale       the same, at ten times as many captures; it builds them over several runs

Captures are 500 words of sentences drawn from --corpus, a JSON Lines file with a "text" field.
What is built stays in --folder, for the next part.
"""

import argparse
import shutil
import time
from itertools import islice
from pathlib import Path

from archive_engines import ENGINES, Ours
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


def build(name, folder, corpus, count, singles=0):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    engine, source = ENGINES[name](folder), captures(sentences_of(corpus), count)
    started, cpu_started = time.perf_counter(), time.process_time()
    engine.add(islice(source, count - singles))
    for capture in source:
        engine.add([capture])
    return {
        "captures/s": count / (time.perf_counter() - started),
        "captures/cpu s": count / (time.process_time() - cpu_started),
        "peak MB": peak_megabytes(),
        "disk MB": disk_megabytes(folder),
    }


def report(figures, ours="backsearch"):
    for name, measured in figures.items():
        show(name, measured)
    for name in sorted(figures.keys() - {ours}):
        compare(f"{ours} / {name}", figures[ours], figures[name])


def ingest(options, place):
    report(
        {
            name: in_fresh_process(build, name, place / name, options.corpus, options.captures)
            for name in ENGINES
        }
    )


def queries(options, place):
    engines = {name: engine(place / name) for name, engine in ENGINES.items()}
    engines["with a half-life"] = Ours(place / "backsearch", half_life_days=30)
    report(time_queries(engines, queries_from(options.corpus)))


def one_by_one(options, place):
    singles = min(options.singles, options.captures)
    in_fresh_process(build, "backsearch", place / "singly", options.corpus, options.captures, singles)
    engines = {"one by one": Ours(place / "singly"), "bulk": Ours(place / "backsearch")}
    report(time_queries(engines, queries_from(options.corpus)), "one by one")


def scale(options, place):
    engines = {"tenfold": Ours(place / "tenfold"), "base": Ours(place / "backsearch")}
    if grow(engines["tenfold"].archive, options.corpus, 10 * options.captures):
        show("tenfold", {"disk MB": disk_megabytes(place / "tenfold")})
        report(time_queries(engines, queries_from(options.corpus)), "tenfold")


def main():
    parts = {"ingest": ingest, "queries": queries, "one-by-one": one_by_one, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--captures", type=int, default=100_000)
    parser.add_argument("--singles", type=int, default=10_000)
    options = parser.parse_args()
    place = options.folder / f"{options.captures}-captures"
    for part in options.parts:
        if part != "ingest" and not all((place / name).exists() for name in ENGINES):
            parser.error("run ingest first, with the same --folder and --captures")
        parts[part](options, place)


if __name__ == "__main__":
    main()
