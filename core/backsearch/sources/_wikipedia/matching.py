"""Matching and ranking old text. The wiki's own search sees only today's."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from backsearch._support.extras import requires_extra

with requires_extra("web"):
    from backsearch._text.passages import snippet
    from backsearch._text.terms import TERM_BYTES, query_terms, terms_of

# Wikipedia refuses a query of more than 300 characters.
_LONGEST_QUERY = 250
_POSSESSIVE = re.compile(r"['\u2019]s\b")
_BM25_K1 = 1.2
_BM25_B = 0.75
_TITLE_WEIGHT = 3.0


@dataclass(frozen=True)
class Keywords:
    """Words that a page must hold, both today and in its old text."""

    text: str
    """For the wiki's search: in lower case and without punctuation, so that it holds no operator."""
    terms: frozenset[bytes]

    def are_in(self, text: str) -> bool:
        terms = terms_of(text)
        return all(term in terms for term in self.terms)


def keywords_to_try(query: str) -> list[Keywords]:
    """The query's telling words, and then only its names, for a query that is a whole question.

    A page must hold every keyword. If it could hold just some, then "bank collapse" would bring up the old
    articles of the very banks that collapsed later. The second try depends on the query alone.
    """
    wanted = query_terms(query)
    plain = "".join(char if _is_in_words(char) else " " for char in _POSSESSIVE.sub("", query))
    words = [word.strip(".") for word in plain.split()]
    telling = [word for word in words if any(term in terms_of(word) for term in wanted)]
    names = [word for word in telling if word[0].isupper()]
    tries = [_keywords(telling), _keywords(names)]
    return [keywords for keywords in dict.fromkeys(tries) if keywords.terms]


def _is_in_words(char: str) -> bool:
    return char == "." or unicodedata.category(char)[0] in "LMN"


def _keywords(words: list[str]) -> Keywords:
    text = " ".join(dict.fromkeys(word.lower() for word in words))
    if len(text) > _LONGEST_QUERY:
        text = text[: _LONGEST_QUERY + 1].rpartition(" ")[0] or text[:_LONGEST_QUERY]
    packed = terms_of(text)
    terms = (packed[start : start + TERM_BYTES] for start in range(0, len(packed), TERM_BYTES))
    return Keywords(text, frozenset(terms))


def scores(query: str, pages: Sequence[tuple[str, str]]) -> list[float]:
    """A score for each `(title, text)`: BM25 without IDF, and more if the title and the query agree.

    Every page holds every keyword, so how many pages hold one tells nothing.
    """
    wanted = query_terms(query)
    bodies = [terms_of(text) for _, text in pages]
    usual_length = math.fsum(map(len, bodies)) / max(len(bodies), 1)
    found = []
    for (title, _), body in zip(pages, bodies, strict=True):
        damping = _BM25_K1 * (1 - _BM25_B + _BM25_B * len(body) / usual_length)
        in_body = math.fsum(count / (count + damping) for count in map(body.count, wanted)) / len(wanted)
        in_title = set(query_terms(title))
        agreement = len(in_title.intersection(wanted)) / len(in_title.union(wanted))
        found.append(in_body + _TITLE_WEIGHT * agreement)
    return found


def holds_all(text: str, query: str) -> bool:
    return Keywords(query, frozenset(query_terms(query))).are_in(text)


def best_snippet(query: str, text: str, title: str) -> str:
    return snippet(text, dict.fromkeys(query_terms(query), 1.0), title)
