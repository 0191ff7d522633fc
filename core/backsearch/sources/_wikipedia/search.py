"""Searching the past with today's index: it only proposes pages, and their old text decides."""

from dataclasses import dataclass
from datetime import date, timedelta

from backsearch.sources._wikipedia.api import MediaWikiApi
from backsearch.sources._wikipedia.history import History, Revision
from backsearch.sources._wikipedia.matching import Keywords, best_snippet, holds_all, keywords_to_try, scores
from backsearch.sources._wikipedia.wikitext import Lead, lead_of, render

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
    def of(cls, revision: Revision) -> "Article":
        return cls(revision, render(revision.wikitext), lead_of(revision.wikitext))

    def title(self, history: History) -> str:
        """A title from the time. The bold name comes first, since the page's name costs requests."""
        name = self.lead.bold_name or history.name_of(self.revision, most_requests=1)
        return name or " ".join((self.lead.text or self.text).split()[:_OPENING_WORDS])[:_OPENING_CHARS]

    def snippet(self, query: str) -> str:
        """The lead says what the subject is, so it is quoted if it answers the whole query."""
        text = self.lead.text if holds_all(self.lead.text, query) else self.text
        return best_snippet(query, text, self.lead.bold_name or "")


def best_articles(
    api: MediaWikiApi, history: History, query: str, day: date, k: int
) -> list[tuple[float, Article]]:
    """Up to `k` articles as they then stood, with their scores, best first."""
    for keywords in keywords_to_try(query):
        if articles := _matching(_candidates(api, keywords, day, k), history, keywords, k):
            scored = zip(
                scores(query, [(each.lead.bold_name or "", each.text) for each in articles]),
                articles,
                strict=True,
            )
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


def _matching(page_ids: list[int], history: History, keywords: Keywords, k: int) -> list[Article]:
    articles = []
    for count, page_id in enumerate(page_ids, start=1):
        revision = history.revision_of(page_id)
        if revision is not None and revision.redirect_target is None:
            article = Article.of(revision)
            if keywords.are_in(article.text):
                articles.append(article)
        if len(articles) >= k and count >= k + _SPARE_CANDIDATES:
            break
    return articles
