"""Search results as passages for a RAG pipeline."""

import asyncio
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext, suppress
from contextvars import copy_context
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from backsearch._block.calls import report_tool_call
from backsearch._block.dates import resolve_cutoff
from backsearch._block.failing import fail_block, guard, warn_if_unanswered
from backsearch._block.records import choosing_evidence
from backsearch._block.run import inner_block
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._dates import format_instant
from backsearch._errors import FatalError, InvalidRequestError, RecoverableError
from backsearch._models import Hit, Page, SearchResult
from backsearch._pinning.present import GOOD_MATCHES, HALF_LIFE_DAYS, Result, RetrieverRecency, recent_first
from backsearch._support.options import MAX_K, read_count, read_k
from backsearch._text.passages import best_passages
from backsearch.tools._tools import ClientOptions, to_the_second

_MAX_FETCH_THREADS = 20
# Wikipedia gives each article as it stood at the cutoff, and EDGAR the newest filings first.
_ALWAYS_CURRENT = ("wikipedia", "edgar")


@dataclass(frozen=True)
class Passage:
    """One retrieved text.

    Args:
        id: A hash of the URL, the capture time and the text. It does not depend on the query or the cutoff.
        text: A snippet, a whole page, or a part of one.
        score: The score of the hit that the text comes from.
        metadata: Facts about the document. They are all strings, as some vector stores require.
    """

    id: str
    text: str
    score: float
    metadata: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Retriever(RetrieverRecency, ClientOptions):
    """Finds texts for a query as of the cutoff. Where a hit's page cannot be fetched, its snippet is used.

    Args:
        client: The client to call. Default: a shared one, built from the environment.
        as_of: A date of the retriever's own, or a function that returns one at each call.
        allowed_domains: The only sites to search, subdomains included.
        blocked_domains: Sites to leave out.
        k: How many hits to ask for.
        full_text: Return each hit's whole page instead of its snippet.
        passages: Return up to this many passages of each hit's page, those that best match the query.
            This overrides `full_text`.
        max_age_days: Find only documents this recent at the cutoff.
        half_life_days: Prefer recent documents: a score is halved for each such period of age.
        auto_recency: With neither of those set, prefer recent documents if the query asks for the present,
            as in "the latest minutes".
    """

    k: int = 5
    full_text: bool = False
    passages: int | None = None

    def __post_init__(self) -> None:
        read_count(self.k, "k", MAX_K)
        if self.passages is not None:
            read_count(self.passages, "passages")
        super().__post_init__()
        self._require(self._client.can_search, "search")

    def retrieve(self, query: str, *as_of: CutoffLike | None, k: int | None = None) -> list[Passage]:
        """The passages for a query, best hit first.

        Args:
            query: What to look for.
            *as_of: Dates from the framework. The earliest counts, and `None` is ignored.
            k: How many hits to ask for in this call.
        """
        with guard(any_error=True), warn_if_unanswered():
            report_tool_call("BackSearchRetriever", "retriever", "built_in", query)
            searches = self._searches(query, as_of, k)
            with _recording_served(searches) as served:
                results = [self._search(query, options) for options in searches]
                result = _merged(query, results, k or self.k)
                served.extend(hit.url for hit in result.hits)
            return self._passages(query, result, self._fetch_all(result) if self._reads_pages else {})

    async def aretrieve(self, query: str, *as_of: CutoffLike | None, k: int | None = None) -> list[Passage]:
        """The async form of `retrieve`."""
        with guard(any_error=True), warn_if_unanswered():
            report_tool_call("BackSearchRetriever", "retriever", "built_in", query)
            searches = self._searches(query, as_of, k)
            with _recording_served(searches) as served:
                results = [await self._asearch(query, options) for options in searches]
                result = _merged(query, results, k or self.k)
                served.extend(hit.url for hit in result.hits)
            return self._passages(query, result, await self._afetch_all(result) if self._reads_pages else {})

    @property
    def _reads_pages(self) -> bool:
        return (self.full_text or self.passages is not None) and self._client.can_fetch

    def _searches(
        self, query: str, as_of: Sequence[CutoffLike | None], k: int | None
    ) -> list[dict[str, Any]]:
        """Return the options of the search, and of a second for recent hits if the query asks for those."""
        cutoff, client = resolve_cutoff(self.as_of, *as_of), self._client
        options = {"as_of": cutoff, "k": self.k if k is None else k, **self._domain_filter.as_arguments()}
        may_be_old = any(each.can_search and each.name not in _ALWAYS_CURRENT for each in client.sources)
        if may_be_old and self._asks_for_present(query, cutoff, client._store):  # noqa: SLF001
            options["k"] = max(read_k(options["k"]), GOOD_MATCHES)
            return [options, {**options, "half_life_days": HALF_LIFE_DAYS}]
        return [{**options, **self._recency()}]

    def _search(self, query: str, options: dict[str, Any]) -> SearchResult:
        try:
            return self._client.search(query, **options)
        except InvalidRequestError as refusal:
            return self._client.search(_plain_words(query, refusal), **options)

    async def _asearch(self, query: str, options: dict[str, Any]) -> SearchResult:
        try:
            return await self._client.asearch(query, **options)
        except InvalidRequestError as refusal:
            return await self._client.asearch(_plain_words(query, refusal), **options)

    def _fetch_options(self, result: SearchResult) -> dict[str, Any]:
        return {"as_of": result.as_of, **self._domain_filter.as_arguments()}

    def _fetch_all(self, result: SearchResult) -> dict[str, Page]:
        pages, options = {}, self._fetch_options(result)

        def fetch(url: str) -> None:
            with guard(any_error=True), suppress(RecoverableError):
                pages[url] = self._client.fetch(url, **options)

        pool = ThreadPoolExecutor(_MAX_FETCH_THREADS)
        # A thread cannot be cancelled, but its call stops once the block around it has failed.
        with inner_block(result.as_of):
            try:
                fetches = [pool.submit(copy_context().run, fetch, hit.url) for hit in result.hits]
                while wait(fetches, timeout=0.2).not_done:  # on Windows, Ctrl-C cannot end an endless wait
                    pass
            except BaseException:
                fail_block(FatalError("A retriever was interrupted while it was fetching pages."))
                raise
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
            for each in fetches:
                each.result()
        return pages

    async def _afetch_all(self, result: SearchResult) -> dict[str, Page]:
        pages, options = {}, self._fetch_options(result)

        async def fetch(url: str) -> None:
            with suppress(RecoverableError):
                pages[url] = await self._client.afetch(url, **options)

        fetches = [asyncio.create_task(fetch(hit.url)) for hit in result.hits]
        try:
            await asyncio.gather(*fetches)
        finally:
            for each in fetches:
                each.cancel()
        return pages

    def _passages(self, query: str, result: SearchResult, pages: dict[str, Page]) -> list[Passage]:
        found = []
        for hit in result.hits:
            page = pages.get(hit.url)
            if page is None or not page.text.strip():
                found.append(_passage(hit, hit, result.as_of, hit.snippet or hit.title, text_kind="snippet"))
            elif self.passages is None:
                found.append(_passage(hit, page, result.as_of, page.text, text_kind="page"))
            else:
                found.extend(
                    _passage(hit, page, result.as_of, text, text_kind="passage", offset=str(start))
                    for text, start in _best_parts(page.text, query, self.passages).items()
                )
        return found


def _recording_served(searches: Sequence[object]) -> AbstractContextManager[list[str]]:
    """Two searches find more hits than are served, and the others are not evidence."""
    return choosing_evidence() if len(searches) > 1 else nullcontext([])


def _merged(query: str, results: list[SearchResult], k: int) -> SearchResult:
    """Return the plain search's result, with the hits of any search for recent ones worked in."""
    if len(results) == 1:
        return results[0]
    plain, recent = results
    by_url = {hit.url: hit for hit in (*recent.hits, *plain.hits)}
    by_recency = [by_url[hit.url] for hit in recent.hits]
    hits = recent_first(query, by_recency, plain.hits, k, lambda hit: Result(hit.url, hit.title, hit.snippet))
    return plain.model_copy(update={"hits": hits})


def _plain_words(query: str, refusal: InvalidRequestError) -> str:
    """A query that the service could not parse, without its punctuation. No model is there to reword it."""
    if refusal.status is None or (plain := " ".join(re.findall(r"\w+", query))) in (query, ""):
        raise refusal
    return plain


def _best_parts(text: str, query: str, count: int) -> dict[str, int]:
    """The best passages, each with its offset. One that the page repeats is given once, as its id is one."""
    parts: dict[str, int] = {}
    for start, end in best_passages(text, query, count):
        parts.setdefault(text[start:end], start)
    return parts


def _passage(hit: Hit, document: Hit | Page, cutoff: Cutoff, text: str, **more: str) -> Passage:
    metadata = {
        "url": document.url,
        "title": document.title or hit.title,
        "host": document.host,
        "crawl_date": to_the_second(document.crawl_date),
        "as_of": str(cutoff),
        **more,
    }
    if document.publish_date is not None:
        metadata["publish_date"] = to_the_second(document.publish_date)
    # Users have stored these ids, so the time keeps its fraction here.
    identity = "\n".join((document.url, format_instant(document.crawl_date), text))
    return Passage(sha256(identity.encode()).hexdigest()[:32], text, hit.score, metadata)
