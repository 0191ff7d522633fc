"""`Hosted`: its options, and what goes into its requests."""

from collections.abc import Sequence
from datetime import date
from typing import Literal

from pydantic import SecretStr
from pydantic_core import to_json

from backsearch._block import warn
from backsearch._errors import BackSearchWarning, ConfigurationError
from backsearch._support.options import URL_VARIABLE, Dollars, parse_dollars, read_base_url, read_choice
from backsearch._support.text import read_text
from backsearch._support.urls import web_url_problem
from backsearch.sources._hosted.service import PLAIN_QUERY, HostedService, result_of
from backsearch.sources._http import HttpSource, Message, asend, send
from backsearch.sources._source import Document, FetchRequest, Hits, SearchRequest

_DEFAULT_BASE_URL = "https://search.openreward.ai"
_COVERAGE_AT_LAUNCH = date(2025, 12, 1), date(2026, 7, 31)


class Hosted(HttpSource):
    """The hosted BackSearch news archive, or a `backsearch serve`.

        client = BackSearchClient(source=Hosted(api_key="or_..."), cache="evidence.db")

    Args:
        api_key: The service's key. Default: `OPENREWARD_API_KEY`. An offline client needs none.
        base_url: Where the service is. Default: `OPENREWARD_SEARCH_URL`, or else the vendor's address.
        corpus: The corpora to search, or `"service-default"`. Default: `["cc_news"]`.
        mode: How to rank: by meaning and words together, by meaning, or by words.
        search_price: Dollars for a search.
        fetch_price: Dollars for a fetch.
    """

    name = "hosted"
    description = "a news archive"
    filters_by = "day"

    def __init__(
        self,
        *,
        api_key: str | SecretStr | None = None,
        base_url: str | None = None,
        corpus: Sequence[str] | None = None,
        mode: Literal["hybrid", "dense", "bm25"] = "hybrid",
        search_price: Dollars = "0.01",
        fetch_price: Dollars = "0.002",
    ) -> None:
        self._mode = read_choice(mode, "mode", ("hybrid", "dense", "bm25"))
        self._corpora = _read_corpora(corpus, mode)
        self._search_price = parse_dollars(search_price, "search_price")
        self._fetch_price = parse_dollars(fetch_price, "fetch_price")
        url = read_base_url(base_url, URL_VARIABLE, _DEFAULT_BASE_URL)
        super().__init__(HostedService(url, api_key, self._plain_search))

    def search(self, request: SearchRequest) -> Hits:
        return self._checked(send(self._service, self._search_message(request)))

    async def asearch(self, request: SearchRequest) -> Hits:
        return self._checked(await asend(self._service, self._search_message(request)))

    def fetch(self, request: FetchRequest) -> Document | None:
        if web_url_problem(request.url):
            return None
        return result_of(send(self._service, self._fetch_message(request)))

    async def afetch(self, request: FetchRequest) -> Document | None:
        if web_url_problem(request.url):
            return None
        return result_of(await asend(self._service, self._fetch_message(request)))

    def coverage(self) -> tuple[date, date]:
        """The vendor's span at launch. A `backsearch serve` states its own in each search reply."""
        return _COVERAGE_AT_LAUNCH

    def _search_message(self, request: SearchRequest) -> Message:
        # The service takes one domain list. The client enforces both.
        blocked = () if request.allowed_domains else request.blocked_domains
        query = read_text(request.query, "query", shortest=2)
        return self._search_for(request.cutoff.date, query, request.k, request.allowed_domains, blocked)

    def _plain_search(self, day: date) -> Message:
        """A search that a working service has no reason to refuse."""
        return self._search_for(day, PLAIN_QUERY, 1, (), ())

    def _search_for(
        self, day: date, query: str, k: int, allowed: Sequence[str], blocked: Sequence[str]
    ) -> Message:
        body = _to_body(
            day,
            query=query,
            k=k,
            mode=self._mode,
            corpus=self._corpora,
            allowed_domains=allowed,
            blocked_domains=blocked,
        )
        return Message("search", f"{self.location}/search", day, body, self._search_price)

    def _fetch_message(self, request: FetchRequest) -> Message:
        day = request.cutoff.date
        body = _to_body(day, url=request.url, prompt=request.prompt, summarize=request.prompt is not None)
        return Message("fetch", f"{self.location}/fetch", day, body, self._fetch_price, page_url=request.url)

    def _checked(self, value: object) -> Hits:
        result = result_of(value)
        assert result is not None  # only a fetch can end in "no capture"
        found = {str(corpus) for hit in result["hits"] if (corpus := hit.get("corpus"))}
        if self._corpora and (others := found.difference(self._corpora)):
            warn(
                BackSearchWarning(
                    f"Hits came from {', '.join(sorted(others))}, but corpus={list(self._corpora)} was asked "
                    "for. The service ignores a name it does not know, and names are case-sensitive."
                )
            )
        return {**result, "note": None}  # the service's own words, which have no date, never reach a model


def _to_body(day: date, **fields: object) -> bytes:
    """Cache keys are made from these bytes, so their order and spelling must not change."""
    fields["as_of"] = day.isoformat()
    return to_json({name: value for name, value in sorted(fields.items()) if value})


def _read_corpora(given: Sequence[str] | None, mode: str) -> tuple[str, ...]:
    """The corpora to name in a search. With none, the service chooses."""
    if given is None:
        return () if mode == "bm25" else ("cc_news",)
    if given == "service-default":
        return ()
    names = [given] if isinstance(given, str) else given
    if (
        not names
        or not isinstance(names, Sequence)
        or not all(name and isinstance(name, str) for name in names)
    ):
        raise ConfigurationError('corpus must be a list of names, such as ["cc_news"], or "service-default".')
    if mode == "bm25":
        raise ConfigurationError(
            'With mode="bm25" the service finds nothing in a named corpus. Leave corpus out.'
        )
    return tuple(dict.fromkeys(names))
