"""Ranking from what was visible at a cutoff, and from nothing else.

Results must be the same to the last bit whatever was captured later and whatever order things were added
in. So every statistic comes from the visible captures, terms are summed in sorted order, floats are
never summed across captures, and ties are settled by a capture's own time and content.
"""

import math
import sqlite3
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backsearch._support.domains import DomainFilter
from backsearch.archive._index.segments import FACTS, Segment, read_postings
from backsearch.archive._index.writer import reversed_host

K1 = 1.5
B = 0.75
_FUSION_OFFSET = 60

Mask = NDArray[np.bool_]
Ranking = list[tuple[int, float]]
"""Capture ids with their scores, best first."""


class View(NamedTuple):
    """The archive at a cutoff: the latest capture of each URL."""

    cutoff: int
    visible: Mask
    size: int
    mean_length: float


class Index:
    """The facts of every capture, in memory, as of one revision of the file."""

    def __init__(self, connection: sqlite3.Connection, settings: dict[str, str]) -> None:
        self.settings = settings
        rows = connection.execute("SELECT first, bits, facts FROM segments ORDER BY first").fetchall()
        facts = np.frombuffer(b"".join(row[2] for row in rows), FACTS)
        self._segments = [Segment(first, bits) for first, bits, _ in rows]
        self._crawled = facts["crawled"].copy()
        self._digests = facts["digest"].copy()
        self._lengths = facts["length"].astype(np.int64)
        self._replaced = _replacement_times(facts)
        self._view: View | None = None
        self._vectors: NDArray[np.int8] | None = None
        self._hosts = facts["host"].copy()
        self.urls = int(np.count_nonzero(facts["page"] == np.arange(len(facts))))
        self.span = (int(self._crawled.min()), int(self._crawled.max())) if len(facts) else None

    def captures_by_host(self, connection: sqlite3.Connection) -> dict[str, int]:
        counts = np.bincount(self._hosts).tolist()
        hosts = [(name[-2::-1], counts[host]) for host, name in connection.execute("SELECT * FROM hosts")]
        return dict(sorted(hosts, key=lambda item: (-item[1], item[0])))

    def view(self, cutoff: int) -> View:
        if self._view is None or self._view.cutoff != cutoff:
            visible = (self._crawled <= cutoff) & (cutoff < self._replaced)
            size = int(np.count_nonzero(visible))
            self._view = View(cutoff, visible, size, int(np.dot(self._lengths, visible)) / max(size, 1))
        return self._view

    def admitted(self, connection: sqlite3.Connection, view: View, domains: DomainFilter) -> Mask:
        """The visible captures that pass a filter. It narrows the hits and leaves their scores alone."""
        admitted = view.visible
        if domains.allowed:
            admitted = admitted & np.isin(self._hosts, _host_ids(connection, domains.allowed))
        if domains.blocked:
            admitted = admitted & ~np.isin(self._hosts, _host_ids(connection, domains.blocked))
        return admitted

    def ages(self, connection: sqlite3.Connection, view: View) -> NDArray[np.float64]:
        """Every capture's age in days at the cutoff, from its publication if that came before the capture."""
        dates = self._crawled.copy()
        for capture, published in connection.execute(
            "SELECT id, published FROM captures WHERE published < crawled"
        ):
            dates[capture] = published
        return (view.cutoff - dates) / 86_400_000_000

    def bm25(
        self, connection: sqlite3.Connection, view: View, terms: Sequence[bytes]
    ) -> tuple[NDArray[np.float64], dict[bytes, float]]:
        """Every capture's score, and every term's weight."""
        scores = np.zeros(len(self._crawled))
        weights = {}
        for term in terms:
            captures, frequencies = read_postings(connection, self._segments, term)
            seen = np.flatnonzero(view.visible[captures])
            if not len(seen):
                continue
            captures, counts = captures[seen], frequencies[seen].astype(np.float64)
            weights[term] = weight = math.log(1 + (view.size - len(seen) + 0.5) / (len(seen) + 0.5))
            damping = self._lengths[captures] * (K1 * B / view.mean_length) + K1 * (1 - B)
            scores[captures] += counts * (weight * (K1 + 1)) / (counts + damping)
        return scores, weights

    def similarities(self, connection: sqlite3.Connection, query: bytes) -> NDArray[np.float64]:
        """Every capture's cosine with the query, from whole numbers, which sum alike in any order."""
        if self._vectors is None:
            packed = b"".join(row[0] for row in connection.execute("SELECT data FROM vectors ORDER BY id"))
            self._vectors = np.frombuffer(packed, np.int8).reshape(-1, len(query))
            self._squares = np.einsum("ij,ij->i", self._vectors, self._vectors, dtype=np.int32)
        vector = np.frombuffer(query, np.int8).astype(np.int32)
        products = np.einsum("ij,j->i", self._vectors, vector, dtype=np.int32)
        norms = np.sqrt(self._squares * float(vector @ vector))
        return np.asarray(products / np.maximum(norms, 1), np.float64)

    def best(self, scores: NDArray[np.float64], candidates: Mask, k: int) -> Ranking:
        ids = np.flatnonzero(candidates)
        return self._ordered(ids, scores[ids], k)

    def fused(self, rankings: Iterable[Ranking], k: int) -> Ranking:
        """Reciprocal rank fusion."""
        scores: dict[int, float] = {}
        for ranking in rankings:
            for rank, (capture, _) in enumerate(ranking, start=1):
                scores[capture] = scores.get(capture, 0) + 1 / (_FUSION_OFFSET + rank)
        return self._ordered(np.array(list(scores), np.intp), np.array(list(scores.values())), k)

    def _ordered(self, ids: NDArray[np.intp], scores: NDArray[np.float64], k: int) -> Ranking:
        if len(ids) > k:
            contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
            ids, scores = ids[contenders], scores[contenders]
        order = np.lexsort((self._digests[ids], self._crawled[ids], scores))[::-1][:k]
        return list(zip(ids[order].tolist(), scores[order].tolist(), strict=True))


def _replacement_times(facts: NDArray[np.void]) -> NDArray[np.int64]:
    """When the next capture of the same URL takes each capture's place."""
    replaced = np.full(len(facts), np.iinfo(np.int64).max)
    pages = facts["page"]
    ids = np.flatnonzero(np.bincount(pages)[pages] > 1)
    ids = ids[np.lexsort((facts["digest"][ids], facts["crawled"][ids], pages[ids]))]
    same_page = pages[ids[:-1]] == pages[ids[1:]]
    replaced[ids[:-1][same_page]] = facts["crawled"][ids[1:][same_page]]
    return replaced


def _host_ids(connection: sqlite3.Connection, domains: Iterable[str]) -> list[int]:
    query = "SELECT id FROM hosts WHERE reversed >= :prefix AND reversed < :prefix || char(1114111)"
    return [
        row[0] for domain in domains for row in connection.execute(query, {"prefix": reversed_host(domain)})
    ]
