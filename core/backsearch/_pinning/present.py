"""Queries that ask for the present, such as "the latest minutes", and how retrievers rank for them.

Relevance alone cannot tell this month's report from the same report of twenty years ago. But "the current
hotel limit" may be years old, so a recent document moves up only if it is on the subject, and the best
match is always kept. `benchmarks/present.py` measures the result.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from backsearch._cutoff import Cutoff
from backsearch._replay import ReplayStore
from backsearch._support.options import RecencyOptions
from backsearch._text.terms import query_terms, terms_of

T = TypeVar("T")

HALF_LIFE_DAYS = 15
CANDIDATES = 2_000
"""How many of a store's chunks in force are looked through for recent ones."""

_PRESENT = re.compile(
    r"""\b(?: (?<!at\ the\ )latest | at\ the\ latest(?=\ \w) | newest | (?:most\ )?recent(?:ly)? | lately
            | currently | presently | today | nowadays | yesterday | up[ -]to[ -]date
            | now | at\ (?:the\ moment|present) | these\ days
            | (?:this|last|past)\ (?:week|month|quarter|year|morning|night)
            | (?:its|their|his|her|the|'s)\ last(?=\ (?!day|date|name|step|page)\w)
            | (?<!alternating\ )(?<!direct\ )(?<!electric\ )(?<!ocean\ )current
              (?=\ (?!(?:account|asset|liabilit|ratio|densit|flow)\w*|(?:in|of|through|is|and)\b)\w)
        )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_YEAR = re.compile(r"(?<![$.,\d])\b(?:19|20)\d\d\b")


@dataclass(frozen=True, kw_only=True)
class RetrieverRecency(RecencyOptions):
    auto_recency: bool = True

    def _asks_for_present(self, query: str, cutoff: Cutoff, store: ReplayStore) -> bool:
        """Whether to prefer recent documents for this query, though no option says so."""
        if not self.auto_recency or self._recency() or not _PRESENT.search(str(query).replace("\u2019", "'")):
            return False
        # "The latest minutes of 2008" asks about that year.
        if any(int(year) < cutoff.date.year for year in _YEAR.findall(query)):
            return False
        return not store.replays_run_before_0_4(cutoff)


def recent_first(
    query: str,
    by_recency: Iterable[T],
    by_relevance: Sequence[T],
    k: int,
    *,
    text_of: Callable[[T], str],
    document_of: Callable[[T], Hashable],
) -> list[T]:
    """Return `k` results: one from each recent document that is on the subject, and then the best matches.

    Args:
        query: The query. A result is on the subject if it has half as many of its words as the best match.
        by_recency: The results, ranked with `HALF_LIFE_DAYS`.
        by_relevance: The results, ranked without it. Those in both rankings must be the same objects.
        k: How many to return.
        text_of: Gives a result's title and text.
        document_of: Gives a value that the chunks of one document share.
    """
    if not by_relevance:
        return []
    subject = query_terms(_PRESENT.sub(" ", query))

    def words_in(result: T) -> int:
        terms = terms_of(text_of(result))
        return sum(term in terms for term in subject)

    # A single result leaves no room for the best match, so only its equal may replace it.
    enough = words_in(by_relevance[0]) / (1 if k == 1 else 2)
    recent: dict[Hashable, T] = {}
    for result in by_recency:
        if len(recent) == max(k - 1, 1):
            break
        if document_of(result) not in recent and words_in(result) >= enough:
            recent[document_of(result)] = result
    return list({id(result): result for result in [*recent.values(), *by_relevance]}.values())[:k]
