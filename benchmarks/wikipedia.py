"""How many requests a Wikipedia search takes, on a MediaWiki on loopback.

    python -m benchmarks.wikipedia DOCUMENTS.jsonl.gz

Each document, a JSON line with `title` and `text`, becomes an article with a made-up history. The wiki has
no CirrusSearch, so pages made after the cutoff cost a request each, which on Wikipedia they should not.
"""

import argparse
import gzip
import json
import random
import re
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from backsearch import BackSearchClient
from backsearch.sources import Wikipedia
from backsearch.sources._wikipedia import api
from tests.web.mediawiki import MediaWiki

CUTOFF, BEFORE, AFTER = "2021-01-01", "2020-01-01T00:00:00Z", "2022-01-01T00:00:00Z"
ARTICLE_CHARS = 4_000
NOT_BOLD = 0.25


def history(title, text, growth, chance):
    """A share `growth` of the pages is made after the cutoff, as is that share of the others' text."""
    opening = f"{title} is a document." if chance.random() < NOT_BOLD else f"'''{title}''' is a document."
    today = (AFTER, f"{opening} {text}")
    if chance.random() < growth:
        return [today]
    old = [sentence for sentence in text.split(". ") if chance.random() >= growth]
    return [(BEFORE, f"{opening} {'. '.join(old)}"), today]


def query_from(title, chance):
    """One to three neighbouring long words of a title."""
    words = re.findall(r"[A-Za-z]{4,}", title)
    length = min(chance.randint(1, 3), len(words))
    start = chance.randint(0, len(words) - length)
    return " ".join(words[start : start + length])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("documents", type=Path)
    parser.add_argument("--searches", type=int, default=30)
    parser.add_argument("--growth", type=float, default=0.2, help="the share that is after the cutoff")
    arguments = parser.parse_args()
    chance = random.Random(0)
    with gzip.open(arguments.documents, "rt", encoding="utf-8") as lines:
        documents = [json.loads(line) for line in lines]
    titles = [" ".join(re.findall(r"\w+", document["title"]))[:150] for document in documents]
    pages = {
        f"{title} ({number})": history(title, document["text"][:ARTICLE_CHARS], arguments.growth, chance)
        for number, (title, document) in enumerate(zip(titles, documents, strict=True))
    }
    api.PACE = replace(api.PACE, per_minute=1_000_000)
    requests, full = [], []
    with tempfile.TemporaryDirectory() as folder, MediaWiki(folder) as wiki:
        wiki.add(pages)
        wiki.index()
        client = BackSearchClient(source=Wikipedia("benchmark", base_url=wiki.api_url), cache=False)
        for title in chance.sample(titles, arguments.searches):
            before = wiki.requests_served()
            hits = client.search(query_from(title, chance), as_of=CUTOFF, k=5).hits
            requests.append(wiki.requests_served() - before)
            if len(hits) == 5:
                full.append(requests[-1])
    print(f"{len(pages):,} articles, {arguments.growth:.0%} of pages and text from after the cutoff, k=5")
    for name, counts in [("all searches", requests), ("those with 5 hits", full)]:
        print(
            f"{name}: {len(counts)}; requests: median {statistics.median(counts):g}, "
            f"90th percentile {statistics.quantiles(counts, n=10)[-1]:.0f}, most {max(counts)}"
        )


if __name__ == "__main__":
    main()
