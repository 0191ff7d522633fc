"""`Wikipedia`: its options, the addresses that it takes, and the documents that it returns."""

import re
from urllib.parse import parse_qs, unquote, urlsplit

from backsearch._support.domains import DomainFilter, host_of
from backsearch.sources._source import Document, FetchRequest, Hits, HttpSource, SearchRequest, excerpt_fields
from backsearch.sources._wikipedia.api import History, MediaWikiApi, Revision

__all__ = ["MediaWikiApi", "Wikipedia", "render_wikitext"]

_NO_HITS = "An article must contain every word of the query. Try fewer words, such as a name alone."
_ID = re.compile(r"[0-9]{1,15}")


class Wikipedia(HttpSource):
    """Wikipedia's articles as they stood at the cutoff. Free, with the `web` extra.

        client = BackSearchClient(source=Wikipedia())  # with your email address in BACKSEARCH_CONTACT
        client.search("Silicon Valley Bank", as_of="2023-03-01")

    Titles, text and order come from the old revisions. Which pages are considered depends on today's search
    index, so `ranks_with_hindsight` is true.

    Args:
        contact: Your own email address, `https://` page or `[[User:Name]]`, which Wikimedia asks of every
            program. It is sent in the User-Agent header. Default: `BACKSEARCH_CONTACT`. An offline client
            needs none, and nor does a wiki that is not Wikimedia's.
        language: The code of the Wikipedia to read, such as `"de"`.
        base_url: The address of another wiki's `api.php`. Default: `BACKSEARCH_WIKIPEDIA_URL`, or else that
            of the language's Wikipedia.
    """

    name = "wikipedia"
    description = "Wikipedia"
    ranks_with_hindsight = True
    matches_urls_exactly = False

    def __init__(
        self, contact: str | None = None, *, language: str = "en", base_url: str | None = None
    ) -> None:
        self._api = MediaWikiApi(contact, language, base_url)
        super().__init__(self._api.service)

    def search(self, request: SearchRequest) -> Hits:
        # Imported here, since the patterns that read wikitext are slow to compile.
        from backsearch.sources._wikipedia.search import best_articles

        if not DomainFilter(request.allowed_domains, request.blocked_domains).admits(self.location):
            return []
        api = self._api.for_request(request)
        history = History(api, request.cutoff.instant)
        hits = [
            {
                **self._document(article.revision, article.title(history)),
                "snippet": article.snippet(request.query),
                "score": score,
            }
            for score, article in best_articles(api, history, request.query, request.cutoff.date, request.k)
        ]
        return hits or {"hits": [], "note": _NO_HITS}

    def fetch(self, request: FetchRequest) -> Document | None:
        from backsearch.sources._wikipedia.search import Article

        if not host_of(request.url) or _site_of(request.url) != _site_of(self.location):
            return None
        api = self._api.for_request(request)
        history = History(api, request.cutoff.instant)
        name, revision = _look_up(request.url, history)
        if revision is None:
            return None
        article = Article.of(revision, api)
        page = self._document(revision, name or article.title(history))
        return {**page, "text": article.text, **excerpt_fields(article.text, request.prompt)}

    def _document(self, revision: Revision, title: str) -> Document:
        # A permalink names no page, so it cannot show a later name.
        return {"url": self._api.permalink(revision.id), "title": title, "crawl_date": revision.timestamp}


def _site_of(url: str) -> str:
    site = re.sub(r":(80|443)$", "", urlsplit(url).netloc.lower())
    return site.replace(".m.wikipedia.org", ".wikipedia.org")


def _look_up(url: str, history: History) -> tuple[str | None, Revision | None]:
    """The revision that an address led to, with its page's name if the address gave one."""
    parts = urlsplit(url)
    query = {name: values[-1] for name, values in parse_qs(parts.query).items()}
    if number := query.get("oldid") or query.get("curid"):
        if not _ID.fullmatch(number):
            return None, None
        page_id = history.page_id_of(int(number)) if "oldid" in query else int(number)
        revision = history.revision_of(page_id) if page_id else None
        if revision is None or revision.redirect_target is None:
            return None, revision
        title = revision.redirect_target
    elif parts.path.startswith("/wiki/"):
        title = unquote(parts.path.removeprefix("/wiki/"))
    else:
        title = query.get("title", "")
    return history.find(title) or (None, None)


def render_wikitext(wikitext: str) -> str:
    """Wikitext as plain text. Raises `PageUnavailableError` for a page that is over the limits."""
    from backsearch.sources._wikipedia.wikitext import render  # Its patterns are slow to compile.

    return render(wikitext)
