"""Queries that ask for the present, such as "the latest minutes", and how retrievers rank for them.

Relevance alone cannot tell this month's report from the same report of twenty years ago. But "the current
hotel limit" may be years old, so a recent document moves up only if it is on the subject, and the best
match is always kept. `benchmarks/present.py` measures the result.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, TypeVar

from backsearch._cutoff import Cutoff
from backsearch._dates import MONTH_NAMES
from backsearch._replay import ReplayStore
from backsearch._support.options import RecencyOptions
from backsearch._text.terms import query_terms, terms_of

T = TypeVar("T")

HALF_LIFE_DAYS = 15
GOOD_MATCHES = 20
"""How many of the best documents are looked through for a report that has newer editions."""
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


class Result(NamedTuple):
    """What the ranking needs to know of a hit or a chunk."""

    document: Hashable
    """A value that the chunks of one document share."""
    title: str
    text: str


def recent_first(
    query: str, by_recency: Sequence[T], by_relevance: Sequence[T], k: int, read: Callable[[T], Result]
) -> list[T]:
    """Return `k` results: one from each recent document that is on the subject, and then the best matches.

    The newest edition of a good match comes first. Any other document is on the subject if it has half as
    many of the query's words as the best match.

    Args:
        query: The query.
        by_recency: The results, ranked with `HALF_LIFE_DAYS`.
        by_relevance: The results, ranked without it. Those in both rankings must be the same objects.
        k: How many to return.
        read: Describes a result.
    """
    if not by_relevance:
        return []
    subject = query_terms(_PRESENT.sub(" ", query))

    def words_in(result: T) -> int:
        terms = terms_of(f"{read(result).title} {read(result).text}")
        return sum(term in terms for term in subject)

    editions: defaultdict[str, dict[Hashable, T]] = defaultdict(dict)
    for result in (*by_recency, *by_relevance):
        editions[_series_of(read(result).title)].setdefault(read(result).document, result)
    titles = {result.document: result.title for result in map(read, by_relevance)}
    best_series = map(_series_of, list(titles.values())[:GOOD_MATCHES])
    newest = [next(iter(editions[name].values())) for name in best_series if name and len(editions[name]) > 1]
    # A single result leaves no room for the best match, so only its equal may replace it.
    enough = words_in(by_relevance[0]) / (1 if k == 1 else 2)
    recent: dict[Hashable, T] = {}
    for result in chain(newest[:1], (each for each in by_recency if words_in(each) >= enough)):
        recent.setdefault(read(result).document, result)
        if len(recent) >= k - 1:
            break
    return list({id(result): result for result in [*recent.values(), *by_relevance]}.values())[:k]


def _series_of(title: str) -> str:
    """Return the words of a dated title without its date, which the editions of a report share."""
    words = re.findall(r"[^\W\d]+", title.lower()) if _YEAR.search(title) else []
    return " ".join(word for word in words if word not in MONTH_NAMES)
