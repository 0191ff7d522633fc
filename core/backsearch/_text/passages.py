"""Splitting a text into passages, and choosing the parts of it that answer a query."""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import pairwise

from backsearch._text.terms import query_terms, terms_of

SNIPPET_CHARS = 400
PASSAGE_CHARS = 900
_EXCERPT_CHARS = 700
_EXCERPTS = 4
_TITLE_TERM_SHARE = 0.25

Span = tuple[int, int]
"""Where a part of a text starts and ends."""

_STOP = r"""(?:[.!?]["')\u201d]?(?=\s)|[\u3002\uff01\uff1f])"""
_SENTENCE = re.compile(
    rf"""\S(?: .{{20}} [^\n.!?\u3002\uff01\uff1f]{{0,260}}+ {_STOP}  # a quick form of the next line
             | .{{20,280}}? {_STOP}                                  # a sentence
             | .{{0,280}} $                                          # the rest of a line
             | .{{140,280}} (?=\s) | .{{280}}                        # as much of a long one as fits
           )""",
    re.MULTILINE | re.VERBOSE,
)


class _Sentences:
    def __init__(self, text: str) -> None:
        self._text = text
        self._spans = _sentence_spans(text)
        self.texts = [text[start:end] for start, end in self._spans]

    def best(self, weights: Mapping[bytes, float], prefixes: Mapping[bytes, str]) -> int:
        """The first of the sentences whose terms weigh most.

        Tokenizing is slow, so the prefixes give each sentence a ceiling, and only those that could win
        are tokenized. Outside ASCII a word may be spelled in other ways, so no prefix rules it out.
        """
        lowered = [text.lower() if text.isascii() else None for text in self.texts]
        ceilings = [0.0] * len(lowered)
        for term, weight in weights.items():
            prefix = prefixes.get(term, "")
            for index, lower in enumerate(lowered):
                if lower is None or prefix in lower:
                    ceilings[index] += weight
        best_score, best = 0.0, 0
        for index in _best_first(ceilings):
            if (ceilings[index], -index) <= (best_score, -best):
                break
            score = _score(terms_of(self.texts[index]), weights)
            if (score, -index) > (best_score, -best):
                best_score, best = score, index
        return best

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


def snippet(
    text: str, weights: Mapping[bytes, float], title: str = "", prefixes: Mapping[bytes, str] | None = None
) -> str:
    """The sentence that best matches a query, with its neighbours, or the opening if none matches.

    `weights` gives each of the query's terms its inverse document frequency. `prefixes`, from
    `term_prefixes`, only save time.
    """
    if len(text) > SNIPPET_CHARS and not text.isspace():
        sentences, in_title = _Sentences(text), terms_of(title)
        # Words of the title, such as a date, choose the document and say little about where in it to look.
        # Adding 1 lets a sentence with most of the words beat one with a single rare word.
        weights = {
            term: (1 + weight) * (_TITLE_TERM_SHARE if term in in_title else 1)
            for term, weight in weights.items()
        }
        passage = sentences.around(sentences.best(weights, prefixes or {}), SNIPPET_CHARS)
        text = sentences.quote(passage[0], passage[-1])
    return " ".join(text.split())


def excerpts(text: str, prompt: str) -> str | None:
    """The parts that best match a prompt, in the text's order, or `None` if none does."""
    sentences = _Sentences(text)
    scores = _scores(sentences.texts, prompt)
    ranked = [index for index in _best_first(scores) if scores[index]]
    chosen: set[int] = set()
    for _ in range(_EXCERPTS):
        if (best := next((index for index in ranked if index not in chosen), None)) is not None:
            chosen.update(sentences.around(best, _EXCERPT_CHARS))
    firsts = sorted(index for index in chosen if index - 1 not in chosen)
    lasts = sorted(index for index in chosen if index + 1 not in chosen)
    return "\n[...]\n".join(map(sentences.quote, firsts, lasts)) or None


def passage_spans(text: str) -> list[Span]:
    """Split a text between sentences into passages of about `PASSAGE_CHARS`. A blank text has none."""
    sentences = _sentence_spans(text)
    middles = [(start + end) / 2 for start, end in sentences]
    # Equal shares, so that the last passage is not a scrap.
    count = max(1, math.ceil(len(text) / PASSAGE_CHARS))
    cuts = sorted({bisect_left(middles, len(text) * number / count) for number in range(count + 1)})
    return [(sentences[first][0], sentences[after - 1][1]) for first, after in pairwise(cuts)]


def best_passages(text: str, query: str, count: int) -> list[Span]:
    """The `count` passages that best match a query, best first.

    Passages that hold no word of the query come last, in the text's order.
    """
    spans = passage_spans(text)
    scores = _scores([text[start:end] for start, end in spans], query)
    return [spans[index] for index in _best_first(scores)[:count]]


def _sentence_spans(text: str) -> list[Span]:
    return [match.span() for match in _SENTENCE.finditer(text)]


def _scores(parts: Sequence[str], query: str) -> list[float]:
    """How well each part of a text matches a query. A term weighs more the fewer parts hold it."""
    tokenized = [terms_of(part) for part in parts]
    weights = {
        term: math.log(1 + len(parts) / holders)
        for term in query_terms(query)
        if (holders := sum(term in terms for terms in tokenized))
    }
    return [_score(terms, weights) for terms in tokenized]


def _score(terms: bytes, weights: Mapping[bytes, float]) -> float:
    score = 0.0
    for term, weight in weights.items():  # not sum(), whose rounding differs between Python versions
        if term in terms:
            score += weight
    return score


def _best_first(scores: Sequence[float]) -> list[int]:
    """Indexes by falling score. Equal scores stay in their order."""
    return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
