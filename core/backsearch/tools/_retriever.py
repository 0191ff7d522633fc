"""Search results as passages for a RAG pipeline."""

import asyncio
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from backsearch._block import guard, record_warning
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._dates import format_instant
from backsearch._errors import BackSearchWarning, InvalidRequestError, RecoverableError
from backsearch._models import Hit, Page, SearchResult
from backsearch._support.options import read_count
from backsearch.tools._options import Scoped
from backsearch.tools._pinning import resolve_cutoff

_MAX_FETCH_THREADS = 20
MAX_K = 100


@dataclass(frozen=True)
class Passage:
    """One retrieved text. Its metadata is flat and holds no `None`, as vector stores require."""

    id: str
    text: str
    score: float
    metadata: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Retriever(Scoped):
    """Returns snippets, or with `full_text` whole pages wherever one can be fetched."""

    k: int = 5
    full_text: bool = False

    def __post_init__(self) -> None:
        read_count(self.k, "k", MAX_K)
        super().__post_init__()

    def retrieve(self, query: str, *as_of: CutoffLike | None, k: int | None = None) -> list[Passage]:
        """The passages for a query. `as_of` are dates from the framework, of which the earliest counts."""
        with guard(any_error=True):
            result = self._search(query, self._options(as_of, k))
            if not (self.full_text and result.hits):
                return [_passage(hit, hit, result.as_of) for hit in result.hits]
            with ThreadPoolExecutor(_MAX_FETCH_THREADS) as pool:
                fetches = [
                    pool.submit(copy_context().run, self._fetch, hit, result.as_of) for hit in result.hits
                ]
                return [fetch.result() for fetch in fetches]

    async def aretrieve(self, query: str, *as_of: CutoffLike | None, k: int | None = None) -> list[Passage]:
        """The async form of `retrieve`."""
        with guard(any_error=True):
            result = await self._asearch(query, self._options(as_of, k))
            if not self.full_text:
                return [_passage(hit, hit, result.as_of) for hit in result.hits]
            fetches = [asyncio.create_task(self._afetch(hit, result.as_of)) for hit in result.hits]
            try:
                return await asyncio.gather(*fetches)
            finally:
                for fetch in fetches:
                    fetch.cancel()

    def _options(self, as_of: tuple[CutoffLike | None, ...], k: int | None) -> dict[str, Any]:
        cutoff = resolve_cutoff(self.as_of, *as_of)
        return {"as_of": cutoff, "k": self.k if k is None else k, **self._domains.as_arguments()}

    def _search(self, query: str, options: dict[str, Any]) -> SearchResult:
        with _refusal_recorded():
            try:
                return self._client.search(query, **options)
            except InvalidRequestError as refusal:
                return self._client.search(_reworded(query, refusal), **options)

    async def _asearch(self, query: str, options: dict[str, Any]) -> SearchResult:
        with _refusal_recorded():
            try:
                return await self._client.asearch(query, **options)
            except InvalidRequestError as refusal:
                return await self._client.asearch(_reworded(query, refusal), **options)

    def _fetch(self, hit: Hit, cutoff: Cutoff) -> Passage:
        try:
            page = self._client.fetch(hit.url, as_of=cutoff, **self._domains.as_arguments())
        except RecoverableError:
            return _passage(hit, hit, cutoff)
        return _passage(hit, page if page.text.strip() else hit, cutoff)

    async def _afetch(self, hit: Hit, cutoff: Cutoff) -> Passage:
        try:
            page = await self._client.afetch(hit.url, as_of=cutoff, **self._domains.as_arguments())
        except RecoverableError:
            return _passage(hit, hit, cutoff)
        return _passage(hit, page if page.text.strip() else hit, cutoff)


def _reworded(query: str, refusal: InvalidRequestError) -> str:
    """The words alone of a query that the service could not parse, since no model is there to reword it."""
    if refusal.status is None or (plain := " ".join(re.findall(r"\w+", query))) == query:
        raise refusal
    return plain


@contextmanager
def _refusal_recorded() -> Iterator[None]:
    try:
        yield
    except InvalidRequestError as error:
        record_warning(BackSearchWarning(f"A retriever could not search: {error}"))
        raise


def _passage(hit: Hit, document: Hit | Page, cutoff: Cutoff) -> Passage:
    text = document.text if isinstance(document, Page) else document.snippet or document.title
    metadata = {
        "url": document.url,
        "title": document.title or hit.title,
        "host": document.host,
        "crawl_date": format_instant(document.crawl_date),
        "as_of": str(cutoff),
        "text_kind": "page" if isinstance(document, Page) else "snippet",
    }
    if document.publish_date is not None:
        metadata["publish_date"] = format_instant(document.publish_date)
    identity = "\n".join((document.url, metadata["crawl_date"], text))
    return Passage(sha256(identity.encode()).hexdigest()[:32], text, hit.score, metadata)
