"""Searching the past with today's index: it only proposes pages, and their old text decides."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from backsearch._errors import PageUnavailableError
from backsearch._legacy.files import has_only_models_of_0_2
from backsearch._text.passages import snippet
from backsearch._text.terms import TERM_BYTES, query_terms, terms_of
from backsearch.sources._wikipedia.api import History, MediaWikiApi, Revision
from backsearch.sources._wikipedia.wikitext import Lead, lead_of, render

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


# Each candidate costs a request. A few more than k are read, so that their old text decides the order.
_SPARE_CANDIDATES = 3
_CANDIDATES_FOR_EACH_HIT = 4
_FEWEST_CANDIDATES = 20
_MOST_CANDIDATES = 200
_OPENING_WORDS = 10
_OPENING_CHARS = 100


@dataclass(frozen=True)
class Article:
    revision: Revision
    text: str
    lead: Lead

    @classmethod
    def of(cls, revision: Revision, api: MediaWikiApi) -> "Article":
        file = api.session and api.session.replayed_file
        if file and api.day and has_only_models_of_0_2(file, api.day):
            from backsearch._legacy import wikitext

            return cls(
                revision, wikitext.render(revision.wikitext), Lead(*wikitext.lead_of(revision.wikitext))
            )
        return cls(revision, render(revision.wikitext), lead_of(revision.wikitext))

    def title(self, history: History) -> str:
        """A title from the time. The bold name comes first, since the page's name costs requests."""
        name = self.lead.bold_name or history.name_of(self.revision, most_requests=1)
        return name or " ".join((self.lead.text or self.text).split()[:_OPENING_WORDS])[:_OPENING_CHARS]

    def snippet(self, query: str) -> str:
        """The lead says what the subject is, so it is quoted if it answers the whole query."""
        terms = query_terms(query)
        text = self.lead.text if Keywords(query, frozenset(terms)).are_in(self.lead.text) else self.text
        return snippet(text, dict.fromkeys(terms, 1.0), self.lead.bold_name or "")


def best_articles(
    api: MediaWikiApi, history: History, query: str, day: date, k: int
) -> list[tuple[float, Article]]:
    """Up to `k` articles as they then stood, with their scores, best first."""
    for keywords in keywords_to_try(query):
        if articles := _matching(_candidates(api, keywords, day, k), api, history, keywords, k):
            pages = [(each.lead.bold_name or "", each.text) for each in articles]
            scored = zip(scores(query, pages), articles, strict=True)
            # Ties go by revision, since the order of today's index is hindsight.
            return sorted(scored, key=lambda pair: (-pair[0], pair[1].revision.id))[:k]
    return []


def _candidates(api: MediaWikiApi, keywords: Keywords, day: date, k: int) -> list[int]:
    """The ids of the pages that match today. Their titles and snippets are today's too, and are not used."""
    limit = min(max(k * _CANDIDATES_FOR_EACH_HIT, _FEWEST_CANDIDATES), _MOST_CANDIDATES)
    options = {"list": "search", "srwhat": "text", "srlimit": limit, "srprop": "", "srinfo": ""}
    # Wikipedia's engine can leave out newer pages (two days cover any time zone) and ignore how popular a
    # page has become. Other engines take the filter for a word and find nothing, so they are asked again.
    created_before = min(day, date(9999, 1, 1)) + timedelta(days=2)
    for engine_options in (
        {"srsearch": f"{keywords.text} creationdate:<{created_before}", "srqiprofile": "empty"},
        {"srsearch": keywords.text},
    ):
        if found := api.query(**options, **engine_options)["search"]:
            return list(dict.fromkeys(page["pageid"] for page in found))
    return []


def _matching(
    page_ids: list[int], api: MediaWikiApi, history: History, keywords: Keywords, k: int
) -> list[Article]:
    articles = []
    for count, page_id in enumerate(page_ids, start=1):
        revision = history.revision_of(page_id)
        if revision is not None and revision.redirect_target is None:
            # A page that is too large to read could not be fetched either, and must not spoil the search.
            with suppress(PageUnavailableError):
                article = Article.of(revision, api)
                if keywords.are_in(article.text):
                    articles.append(article)
        if len(articles) >= k and count >= k + _SPARE_CANDIDATES:
            break
    return articles
