"""One search: scoring by words and by meaning, applying filters and recency, and choosing snippets."""

import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from backsearch._support.domains import DomainFilter
from backsearch._text.passages import snippet
from backsearch._text.terms import query_terms, term_prefixes, terms_of
from backsearch.archive._capture import SELECT_CAPTURE, Capture
from backsearch.archive._index.embedding import Embedder
from backsearch.archive._index.ranking import Index, Mask, Scores
from backsearch.archive._index.vectors import closest_passage

MEANING_SHARE = 0.6
"""How much of a hybrid score comes from embeddings. Chosen by `benchmarks/archive_quality.py`."""
_RANK_FUSION_DEPTH = 1000
_RANK_FUSION_OFFSET = 60


@dataclass(frozen=True)
class Query:
    """A search whose arguments have been checked."""

    text: str
    cutoff: int
    k: int
    domains: DomainFilter
    mode: str
    max_age_days: float | None
    half_life_days: float | None


class Match(NamedTuple):
    capture: Capture
    score: float
    snippet: str


def find_matches(
    connection: sqlite3.Connection, index: Index, query: Query, embedder: Embedder | None, *, by_passage: bool
) -> list[Match]:
    """The best captures at the query's cutoff, best first. With no embedder, only words count.

    `by_passage` says whether the archive has a vector for each passage, or one for each capture.
    """
    view, terms = index.view(query.cutoff), query_terms(query.text)
    candidates = index.admitted(connection, view, query.domains)
    if query.max_age_days is not None:
        candidates = candidates & (index.ages(connection, view) <= query.max_age_days)
    if not candidates.any():
        return []

    scores, weights = index.bm25(connection, view, terms)
    vector = embedder.embed(query.text) if embedder else None
    if vector is None:
        candidates = candidates & (scores > 0)
    elif query.mode == "dense":
        scores = index.similarities(connection, vector)
    elif by_passage:
        scores = _fuse_scores(scores, index.similarities(connection, vector), view.visible)
    else:
        scores = _fuse_ranks(index, scores, index.similarities(connection, vector), candidates, query.k)
    if query.half_life_days is not None:
        # A negative cosine would gain by being halved.
        scores = scores.clip(min=0) * np.exp2(index.ages(connection, view) / -query.half_life_days)

    matches, prefixes = [], term_prefixes(query.text)
    for capture_id in index.best(scores, candidates, query.k):
        capture = Capture(*connection.execute(f"{SELECT_CAPTURE} WHERE id = ?", (capture_id,)).fetchone())
        quote = snippet(capture.text, weights, capture.title, prefixes)
        if vector and by_passage and (query.mode == "dense" or not _has_half(quote, terms)):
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
