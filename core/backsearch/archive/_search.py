"""Searching the captures that were visible at a cutoff, and nothing else.

Results must be the same to the last bit whatever was captured later and whatever order things were added
in. So every statistic comes from the visible captures, terms are summed in sorted order, fractions are
never summed across captures, and ties are settled by a capture's own time and content.
"""

import math
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backsearch._support.documents import decayed
from backsearch._support.domains import DomainFilter
from backsearch._text.passages import snippet
from backsearch._text.terms import query_terms, term_prefixes, terms_of
from backsearch.archive._embeddings import Embedder, Vectors, closest_passage
from backsearch.archive._format import (
    PLACEHOLDERS_END,
    SELECT_CAPTURE,
    Capture,
    Version,
    has_withdrawals,
    is_placeholder,
    read_versions,
    to_microseconds,
)
from backsearch.archive._segments import (
    NEVER,
    PostingsReader,
    host_ids,
    host_names,
    read_facts,
)
from backsearch.sources import SearchRequest

K1 = 1.5
B = 0.75
_MICROSECONDS_PER_DAY = 86_400_000_000

Mask = NDArray[np.bool_]
"""A yes or no for each capture id."""
Scores = NDArray[np.float64]
"""A number for each capture id."""

MEANING_SHARE = 0.6
"""How much of a hybrid score comes from embeddings. Chosen by `benchmarks/archive_quality.py`."""
_RANK_FUSION_DEPTH = 1000
_RANK_FUSION_OFFSET = 60


class View(NamedTuple):
    """The archive at a cutoff: the latest capture of each URL that is not withdrawn."""

    cutoff: int
    visible: Mask
    size: int
    mean_length: float


class Index:
    """The facts of every capture, in memory, as of one revision of the file."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        facts = read_facts(connection)
        self._postings = PostingsReader(connection)
        self._crawled = _without_placeholders(facts["crawled"])
        self._digests = facts["digest"].copy()
        self._hosts = facts["host"].copy()
        self._lengths = facts["length"].astype(np.float64)
        self._replaced = _replacement_times(facts, self._crawled)
        self.urls = int(np.count_nonzero((self._crawled != NEVER) & (self._replaced == NEVER)))
        self.withdrawals = self._apply_withdrawals(connection) if has_withdrawals(connection) else 0
        # These are filled in when first needed.
        self._versions: tuple[Version, ...] | None = None
        self._view: View | None = None
        self._dates: NDArray[np.int64] | None = None
        self._vectors: Vectors | None = None

        times = self._crawled[self._crawled != NEVER]
        self.span = (int(times.min()), int(times.max())) if len(times) else None

    def _apply_withdrawals(self, connection: sqlite3.Connection) -> int:
        """End each withdrawn capture's time in force as a newer capture would, and count the withdrawals."""
        rows = connection.execute(
            """SELECT withdrawn, (
                SELECT id FROM captures WHERE url = withdrawals.url AND crawled <= withdrawn
                ORDER BY crawled DESC, digest DESC LIMIT 1
            ) FROM withdrawals"""
        )
        ended = np.fromiter(rows, [("time", np.int64), ("id", np.int64)])
        np.minimum.at(self._replaced, ended["id"], ended["time"])
        return len(ended)

    def versions(self, connection: sqlite3.Connection) -> tuple[Version, ...]:
        """Kept, since a retriever asks at every query and takes the same object to mean no change."""
        if self._versions is None:
            self._versions = read_versions(connection)
        return self._versions

    def captures_by_host(self, connection: sqlite3.Connection) -> dict[str, int]:
        counts = np.bincount(self._hosts).tolist()
        hosts = [(name, counts[host]) for host, name in host_names(connection).items()]
        return dict(sorted(hosts, key=lambda item: (-item[1], item[0])))

    def view(self, cutoff: int) -> View:
        if self._view is None or self._view.cutoff != cutoff:
            visible = (self._crawled <= cutoff) & (cutoff < self._replaced)
            size = int(np.count_nonzero(visible))
            total_length = float(np.einsum("i,i->", self._lengths, visible))
            self._view = View(cutoff, visible, size, total_length / max(size, 1))
        return self._view

    def admitted(self, connection: sqlite3.Connection, view: View, domains: DomainFilter) -> Mask:
        """The visible captures that pass a filter. It narrows the hits and leaves their scores alone."""
        admitted = view.visible
        if domains.allowed:
            admitted = admitted & np.isin(self._hosts, host_ids(connection, domains.allowed))
        if domains.blocked:
            admitted = admitted & ~np.isin(self._hosts, host_ids(connection, domains.blocked))
        return admitted

    def ages(self, connection: sqlite3.Connection, view: View) -> Scores:
        """Each visible capture's age in days, counted from its publication if that came first."""
        if self._dates is None:
            rows = connection.execute("SELECT id, published FROM captures WHERE published < crawled")
            earlier = np.fromiter(rows, [("id", np.int64), ("published", np.int64)])
            self._dates = self._crawled.copy()
            self._dates[earlier["id"]] = earlier["published"]
        return np.asarray((view.cutoff - np.minimum(self._dates, view.cutoff)) / _MICROSECONDS_PER_DAY)

    def bm25(
        self, connection: sqlite3.Connection, view: View, terms: Sequence[bytes]
    ) -> tuple[Scores, dict[bytes, float]]:
        """Every capture's score, and every term's weight."""
        scores = np.zeros(len(self._crawled))
        weights = {}
        for term in terms:
            captures, frequencies = self._postings.read(connection, term)
            seen = np.flatnonzero(view.visible.take(captures))
            if not len(seen):
                continue
            weights[term] = weight = math.log(1 + (view.size - len(seen) + 0.5) / (len(seen) + 0.5))
            # A common term has a posting for most captures, so the arrays are changed in place.
            captures, gains = captures.take(seen), frequencies.take(seen).astype(np.float64)
            damping = self._lengths.take(captures)
            damping *= K1 * B / view.mean_length
            damping += K1 * (1 - B)
            damping += gains
            gains *= weight * (K1 + 1)
            gains /= damping
            np.add.at(scores, captures, gains)
        return scores, weights

    def similarities(self, connection: sqlite3.Connection, query: bytes) -> Scores:
        """Every capture's cosine with a query's vector."""
        if self._vectors is None:
            self._vectors = Vectors(connection, len(query))
        return self._vectors.similarities(query, len(self._crawled))

    def best(self, scores: Scores, candidates: Mask, k: int) -> list[int]:
        """The ids of the `k` best candidates, best first."""
        ids = np.flatnonzero(candidates)
        if len(ids) > k:
            found = scores.take(ids)
            ids = ids[found >= np.partition(found, -k)[-k]]
        order = np.lexsort((self._digests[ids], self._crawled[ids], scores[ids]))
        return list(ids[order[::-1][:k]].tolist())


def _without_placeholders(times: NDArray[np.int64]) -> NDArray[np.int64]:
    early = np.unique(times[times < PLACEHOLDERS_END]).tolist()
    return np.where(np.isin(times, [*filter(is_placeholder, early)]), NEVER, times)


def _replacement_times(facts: NDArray[np.void], crawled: NDArray[np.int64]) -> NDArray[np.int64]:
    """When the next capture of the same URL takes each capture's place."""
    replaced = np.full(len(facts), NEVER)
    pages = facts["page"]
    ids = np.flatnonzero(np.bincount(pages)[pages] > 1)
    ids = ids[np.lexsort((facts["digest"][ids], crawled[ids], pages[ids]))]
    same_page = pages[ids[:-1]] == pages[ids[1:]]
    replaced[ids[:-1][same_page]] = crawled[ids[1:][same_page]]
    return replaced


class Match(NamedTuple):
    capture: Capture
    score: float
    snippet: str


def find_matches(
    connection: sqlite3.Connection,
    index: Index,
    request: SearchRequest,
    mode: str,
    embedder: Embedder | None,
    *,
    by_passage: bool,
) -> list[Match]:
    """The best captures at the query's cutoff, best first. With no embedder, only words count.

    `by_passage` says whether the archive has a vector for each passage, or one for each capture.
    """
    view, terms = index.view(to_microseconds(request.cutoff.instant)), query_terms(request.query)
    candidates = index.admitted(
        connection, view, DomainFilter(request.allowed_domains, request.blocked_domains)
    )
    if request.max_age_days is not None:
        candidates = candidates & (index.ages(connection, view) <= request.max_age_days)
    if not candidates.any():
        return []

    scores, weights = index.bm25(connection, view, terms)
    vector = embedder.embed(request.query) if embedder else None
    if vector is None:
        candidates = candidates & (scores > 0)
    elif mode == "dense":
        scores = index.similarities(connection, vector)
    elif by_passage:
        scores = _fuse_scores(scores, index.similarities(connection, vector), view.visible)
    else:
        scores = _fuse_ranks(index, scores, index.similarities(connection, vector), candidates, request.k)
    if request.half_life_days is not None:
        # A negative cosine would gain by being halved.
        scores = decayed(scores.clip(min=0), index.ages(connection, view), request.half_life_days)

    matches, prefixes = [], term_prefixes(request.query)
    for capture_id in index.best(scores, candidates, request.k):
        capture = Capture(*connection.execute(f"{SELECT_CAPTURE} WHERE id = ?", (capture_id,)).fetchone())
        quote = snippet(capture.text, weights, capture.title, prefixes)
        if vector and by_passage and (mode == "dense" or not _has_half(quote, terms)):
            start, end = closest_passage(connection, capture_id, vector)
            quote = " ".join(capture.text[start:end].split())
        matches.append(Match(capture, float(scores[capture_id]), quote))
    return matches


def _has_half(quote: str, terms: list[bytes]) -> bool:
    """Whether a snippet holds half of the query's terms. If not, the hit counts as found by meaning."""
    held = terms_of(quote)
    return 2 * sum(term in held for term in terms) >= max(len(terms), 1)


def _fuse_scores(bm25: Scores, cosines: Scores, visible: Mask) -> Scores:
    """A weighted mean of the two scores, each scaled to run from 0 to 1 over the visible captures."""
    lowest, highest = cosines[visible].min(), cosines[visible].max()
    by_meaning = (cosines - lowest) / ((highest - lowest) or 1)
    by_words = bm25 / (bm25.max() or 1)
    return np.asarray(MEANING_SHARE * by_meaning + (1 - MEANING_SHARE) * by_words)


def _fuse_ranks(index: Index, bm25: Scores, cosines: Scores, candidates: Mask, k: int) -> Scores:
    """Reciprocal rank fusion, which an archive with one vector for each capture was built to use."""
    fused, depth = np.zeros(len(bm25)), max(k, _RANK_FUSION_DEPTH)
    for ids in (index.best(bm25, candidates & (bm25 > 0), depth), index.best(cosines, candidates, depth)):
        fused[ids] += 1 / (_RANK_FUSION_OFFSET + np.arange(1, len(ids) + 1))
    return fused
