import re
from hashlib import shake_128

import numpy as np

LATE = "2030-01-01"
FILLER = "Nothing much happened in the morning session. " * 100


class WordModel:
    """Stands in for an embedding model. Like one, it reads only a text's start and knows some synonyms.

    The stored hybrid archives in tests/fixtures hold its vectors, so it must not change.
    """

    checksum = "words"

    def __init__(self, name):
        self.name = name

    def embed(self, text):
        total = np.zeros(64)
        for word in set(re.findall(r"\w+", text[:1300].lower())):
            word = {"puppy": "dog", "harbour": "port"}.get(word, word)
            total += np.frombuffer(shake_128(word.encode()).digest(64), np.int8)
        return np.rint(total * 127 / (np.abs(total).max() or 1)).astype(np.int8).tobytes()


def capture(name, text, crawl_date="2026-01-05", **more):
    url = name if "://" in name else f"https://news.example/{name}"
    return {"url": url, "title": "", "text": text, "crawl_date": crawl_date, **more}


def found(archive, query, as_of=LATE, **options):
    return [hit.url.rpartition("/")[2] for hit in archive.search(query, as_of=as_of, **options).hits]


def bulk(count=3000):
    """Enough text for a long write."""
    return (capture(f"bulk{number}", f"filler {number} " * 150) for number in range(count))
