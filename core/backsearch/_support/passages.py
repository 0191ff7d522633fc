"""Choosing the parts of a text that answer a query."""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping
from itertools import pairwise

from backsearch._support.terms import query_terms, terms_of

SNIPPET_CHARS = 400
PASSAGE_CHARS = 900
_EXCERPT_CHARS = 700
_EXCERPTS = 4

# A sentence or a line; failing that, as much of a long one as fits.
_SENTENCE = re.compile(
    r"\S(?:.{20,280}?(?:[.!?][\"')\u201d]?(?=\s)|[\u3002\uff01\uff1f])|.{0,280}$|.{140,280}(?=\s)|.{280})",
    re.MULTILINE,
)


class _Sentences:
    def __init__(self, text: str) -> None:
        self._text = text
        self._spans = [match.span() for match in _SENTENCE.finditer(text)]
        self.terms = [terms_of(text[start:end]) for start, end in self._spans]

    def ranked(self, weights: Mapping[bytes, float]) -> list[int]:
        """The sentences that hold any of the terms, best first."""
        scores: dict[int, float] = {}
        for term, weight in weights.items():
            for index in [index for index, terms in enumerate(self.terms) if term in terms]:
                scores[index] = scores.get(index, 0) + weight
        return sorted(scores, key=lambda index: (-scores[index], index))

    def around(self, index: int, chars: int) -> range:
        """A sentence with as many neighbours as fit, those after it first."""
        first = last = index
        while last + 1 < len(self._spans) and self._spans[last + 1][1] - self._spans[first][0] <= chars:
            last += 1
        while first > 0 and self._spans[last][1] - self._spans[first - 1][0] <= chars:
            first -= 1
        return range(first, last + 1)

    def quote(self, first: int, last: int) -> str:
        return self._text[self._spans[first][0] : self._spans[last][1]].strip()


def snippet(text: str, weights: Mapping[bytes, float]) -> str:
    """The passage with the weightiest terms, or the opening if it has none."""
    if len(text) > SNIPPET_CHARS and not text.isspace():
        sentences = _Sentences(text)
        best = sentences.ranked(weights)
        passage = sentences.around(best[0] if best else 0, SNIPPET_CHARS)
        text = sentences.quote(passage[0], passage[-1])
    return " ".join(text.split())


def excerpts(text: str, prompt: str) -> str | None:
    """The passages that best match a prompt, in the text's order, or `None` if none does."""
    sentences = _Sentences(text)
    weights = {
        term: math.log(1 + len(sentences.terms) / holders)
        for term in query_terms(prompt)
        if (holders := sum(term in terms for terms in sentences.terms))
    }
    chosen: set[int] = set()
    ranked = sentences.ranked(weights)
    for _ in range(_EXCERPTS):
        if (best := next((index for index in ranked if index not in chosen), None)) is not None:
            chosen.update(sentences.around(best, _EXCERPT_CHARS))
    firsts = sorted(index for index in chosen if index - 1 not in chosen)
    lasts = sorted(index for index in chosen if index + 1 not in chosen)
    return "\n[...]\n".join(map(sentences.quote, firsts, lasts)) or None


def passage_spans(text: str) -> list[tuple[int, int]]:
    """Split a text between sentences into passages of about `PASSAGE_CHARS`, as (start, end) in order."""
    sentences = [match.span() for match in _SENTENCE.finditer(text)]
    middles = [(start + end) / 2 for start, end in sentences]
    # Equal shares, so that the last passage is not a scrap.
    count = max(1, math.ceil(len(text) / PASSAGE_CHARS))
    cuts = sorted({bisect_left(middles, len(text) * number / count) for number in range(count + 1)})
    return [(sentences[first][0], sentences[after - 1][1]) for first, after in pairwise(cuts)]


def best_passages(text: str, query: str, count: int) -> list[tuple[int, int]]:
    """The spans of the `count` passages that best match a query, best first.

    Passages that hold no word of the query come last, in the text's order. A blank text has none.
    """
    spans = passage_spans(text)
    passages = [terms_of(text[start:end]) for start, end in spans]
    scores = [0.0] * len(spans)
    for term in query_terms(query):
        holders = [index for index, terms in enumerate(passages) if term in terms]
        for index in holders:
            scores[index] += math.log(1 + len(spans) / len(holders))
    return [spans[index] for index in sorted(range(len(spans)), key=lambda index: -scores[index])[:count]]
