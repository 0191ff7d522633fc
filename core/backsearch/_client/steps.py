"""A search and a fetch from start to end, free of I/O.

Each is a generator that yields requests and is sent their replies, so sync and async run the same code.
"""

from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from backsearch._block import Ledger, current_ledgers, record_evidence, tally, warn
from backsearch._client.gate import Document, Gate
from backsearch._cutoff import Cutoff
from backsearch._errors import (
    BackSearchWarning,
    CoverageWarning,
    InvalidRequestError,
    NoCaptureError,
    PageUnavailableError,
)
from backsearch._models import Hit, Page, SearchResult
from backsearch._support.domains import DomainFilter
from backsearch._support.text import read_text
from backsearch.sources._requests import (
    MAX_K,
    FetchRequest,
    Reply,
    Request,
    SearchRequest,
    Source,
    read_k,
    respellings,
    web_url_problem,
)

T = TypeVar("T")
Steps = Generator[tuple[Request, Sequence[Ledger]], Reply, T]

_WIDER_K = 20
_STALE_AFTER = timedelta(days=30)


class Call:
    """One search or fetch, made in the blocks that enclose its creation."""

    def __init__(
        self, source: Source, ledger: Ledger, cutoff: Cutoff, domains: DomainFilter, *, drop_leaks: bool
    ) -> None:
        self._source = source
        self._cutoff = cutoff
        self._gate = Gate(cutoff, domains, drop_leaks)
        self._cached: list[bool] = []
        self._ledgers = (ledger, *current_ledgers())

    def search(self, query: str, k: int) -> Steps[SearchResult]:
        # The service wants two characters, though one can be a word in Chinese or Japanese.
        shortest = 2 if self._source.is_hosted or str(query).isascii() else 1
        query, k = read_text(query, "query", shortest=shortest), read_k(k)
        request = SearchRequest(query, self._cutoff, k, self._gate.domains)
        try:
            body = (yield from self._ask(request)) or {}
            hits = self._admit_hits(body, [], k)
            if len(hits) < k <= len(body["hits"]) and k < MAX_K:
                # The largest k the service takes is unknown, and a refusal must not cost the hits in hand.
                with suppress(InvalidRequestError):
                    wider = yield from self._ask(replace(request, k=min(max(2 * k, _WIDER_K), MAX_K)))
                    hits = self._admit_hits(wider, hits, k)
            if len(hits) < k and self._gate.withheld_later_that_day:
                earlier = yield from self._ask(replace(request, cutoff=self._day_before()))
                hits = self._admit_hits(earlier, hits, k)
        finally:
            self._count()
        self._warn_of_other_corpora(hits)
        self._warn_of_coverage(hits)
        record_evidence(
            ((hit.url, hit.title, hit.crawl_date, hit.snippet) for hit in hits), self._cutoff, query
        )
        mode = body.get("mode") if isinstance(body.get("mode"), str) else None
        return SearchResult.model_validate(
            {**body, "query": query, "as_of": self._cutoff, "hits": hits, "mode": mode}
        )

    def fetch(self, url: str, prompt: str | None) -> Steps[Page]:
        url = read_text(url, "url")
        prompt = None if prompt is None else read_text(prompt, "prompt").strip() or None
        # An archive of one's own may name its documents otherwise than by web address.
        problem = web_url_problem(url)
        if problem and self._source.is_hosted:
            raise InvalidRequestError(problem)
        if not self._gate.domains.admits(url):
            raise InvalidRequestError(problem or "That domain may not be fetched. Use a URL from a search.")
        try:
            page = yield from self._find_page(url, prompt)
            if page is None and problem:
                raise InvalidRequestError(problem)
            if page is None:
                raise NoCaptureError(
                    f"No capture of this URL exists on or before {self._cutoff}, so trying again will not "
                    "help. Use a URL exactly as a search returned it."
                )
        except (NoCaptureError, PageUnavailableError):
            tally(self._ledgers, "failed_fetches")
            raise
        finally:
            self._count()
        record_evidence([(page.url, page.title, page.crawl_date, page.text)], self._cutoff, None)
        return page

    def _find_page(self, url: str, prompt: str | None) -> Steps[Page | None]:
        # A withheld page goes on to the other spellings too, to be no different from a missing one.
        for spelling in filter(self._gate.domains.admits, (url, *respellings(url))):
            self._gate.withheld_later_that_day = False
            page = yield from self._fetch_once(FetchRequest(spelling, self._cutoff, prompt))
            if self._gate.withheld_later_that_day:
                page = yield from self._fetch_once(FetchRequest(spelling, self._day_before(), prompt))
            if page is not None:
                return page
        return None

    def _fetch_once(self, request: FetchRequest) -> Steps[Page | None]:
        body = yield from self._ask(request)
        if body is None:
            return None
        return self._gate.admit_page(body, request.url, summarised=request.prompt is not None)

    def _ask(self, request: Request) -> Steps[Document | None]:
        reply = yield request, self._ledgers
        self._cached.append(reply.cached)
        return reply.body

    def _admit_hits(self, body: Document | None, in_hand: list[Hit], k: int) -> list[Hit]:
        hits, seen = list(in_hand), {hit.url for hit in in_hand}
        for document in body["hits"] if body else ():
            hit = self._gate.admit_hit(document, rank=len(hits) + 1)
            if hit is not None and hit.url not in seen:
                hits.append(hit)
        return hits[:k]

    def _day_before(self) -> Cutoff:
        return Cutoff.parse(self._cutoff.date - timedelta(days=1))

    def _count(self) -> None:
        if self._cached and all(self._cached):
            tally(self._ledgers, "cache_hits")
        if self._gate.withheld:
            tally(self._ledgers, "withheld", len(self._gate.withheld))

    def _warn_of_other_corpora(self, hits: Sequence[Hit]) -> None:
        asked = self._source.corpora
        found = {str(corpus) for hit in hits if (corpus := (hit.model_extra or {}).get("corpus"))}
        if asked and (others := found.difference(asked)):
            warn(
                BackSearchWarning(
                    f"Hits came from {', '.join(sorted(others))}, but corpus={list(asked)} was asked for. "
                    "The service ignores a name it does not know, and names are case-sensitive."
                )
            )

    def _warn_of_coverage(self, hits: Sequence[Hit]) -> None:
        newest = max((hit.crawl_date for hit in hits), default=None)
        if newest is not None and self._cutoff.instant - newest <= _STALE_AFTER:
            return
        coverage = self._source.coverage()
        if coverage is None:
            warn(CoverageWarning("The archive is empty. Add captures with `backsearch archive add`."))
            return
        # The span is left out of the text, which a model reads wherever warnings are raised as errors.
        start, end = coverage
        if self._cutoff.date < start and newest is None:
            message = f"Nothing was found at {self._cutoff}, which is before the archive's known coverage."
        elif self._cutoff.date > end and (newest is None or newest.date() <= end):
            message = (
                f"Nothing recent was found at {self._cutoff}, which is past the archive's known coverage."
            )
        else:
            return
        warn(CoverageWarning(message, start, end))
