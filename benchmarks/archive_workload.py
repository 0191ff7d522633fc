"""Made-up captures and queries for timing the archive, and the ways in which they are timed."""

import multiprocessing
import random
import re
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta

from archive_engines import keywords

from backsearch._rows import read_rows

QUERIES = 200
_QUERIES_PER_TURN = 20
_CAPTURES_PER_STEP = 50_000
_SECONDS_TO_GROW = 130


def sentences_of(corpus):
    texts = (row.values["text"] for row in read_rows(corpus, expect=["text"]))
    return [part for text in texts for part in re.split(r"(?<=\.)\s+", text) if 60 < len(part) < 400]


def instant(fraction):
    return f"{datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days=1000 * fraction):%Y-%m-%dT%H:%M:%SZ}"


def captures(sentences, count, start=0):
    """Captures of 500 words, numbered from `start` up to `count`."""
    chance = random.Random(start + 1)
    per_capture = round(500 / statistics.mean(len(part.split()) for part in sentences[::50]))
    for number in range(start, count):
        parts = chance.choices(sentences, k=per_capture)
        yield {
            "url": f"https://site{number % 500}.example/{number}",
            "title": parts[0][:60],
            "text": " ".join(parts),
            "crawl_date": instant(chance.random()),
        }


def queries_from(corpus):
    """Two to six words of one sentence, each query with a cutoff of its own."""
    sentences, chance = sentences_of(corpus), random.Random(2)
    pools = [words for part in chance.sample(sentences, 2 * QUERIES) if len(words := keywords(part)) >= 6]
    return [
        (" ".join(chance.sample(words, chance.randint(2, 6))), instant(chance.random()))
        for words in pools[:QUERIES]
    ]


def grow(archive, corpus, count):
    """Add captures for about two minutes, or until there are `count`. Returns whether to time queries now."""
    held = before = archive.info().captures
    sentences, started = sentences_of(corpus) if held < count else [], time.perf_counter()
    while held < count and time.perf_counter() - started < _SECONDS_TO_GROW:
        held += archive.add(captures(sentences, min(held + _CAPTURES_PER_STEP, count), held)).added
    if held > before:
        rate = (held - before) / (time.perf_counter() - started)
        show(f"grown to {held:,}", {"captures/s": rate, "peak MB": peak_megabytes()})
    ready = held >= count and time.perf_counter() - started < _SECONDS_TO_GROW / 2
    if not ready:
        print(f"{held:,} of {count:,} captures are built. Run this part again.")
    return ready


def time_queries(engines, queries):
    """The engines take turns, so that a change in the machine's speed affects them alike."""
    times = {name: [] for name in engines}
    for engine in engines.values():
        engine.search(*queries[-1])
    for start in range(0, len(queries), _QUERIES_PER_TURN):
        for name, engine in engines.items():
            for query in queries[start : start + _QUERIES_PER_TURN]:
                started = time.process_time()
                engine.search(*query)
                times[name].append((time.process_time() - started) * 1000)
    return {
        name: {"p50 cpu ms": statistics.median(spent), "p95 cpu ms": statistics.quantiles(spent, n=20)[-1]}
        for name, spent in times.items()
    }


def in_fresh_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def disk_megabytes(folder):
    return sum(file.stat().st_size for file in folder.iterdir()) / 2**20


def show(label, figures):
    print(f"{label:<30}", "  ".join(f"{name} {value:,.1f}" for name, value in figures.items()), flush=True)


def compare(label, ours, theirs):
    print(f"{label:<30}", "  ".join(f"{name} {ours[name] / theirs[name]:.2f}x" for name in ours), flush=True)
