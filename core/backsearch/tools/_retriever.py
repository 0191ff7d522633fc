"""Search results as passages for a RAG pipeline."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from hashlib import sha256

from backsearch._block import guard, record_warning
from backsearch._client import Steps
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._dates import format_instant
from backsearch._errors import BackSearchWarning, InvalidRequestError, RecoverableError
from backsearch._models import Hit, Page, SearchResult
from backsearch._support.options import read_count
from backsearch.sources._requests import MAX_K
from backsearch.tools._options import Scoped
from backsearch.tools._pinning import resolve_cutoff

_MAX_FETCH_THREADS = 20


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
            result = self._client._run(self._search(query, as_of, k))
            if not (self.full_text and result.hits):
                return [_passage(hit, hit, result.as_of) for hit in result.hits]
            with ThreadPoolExecutor(_MAX_FETCH_THREADS) as pool:
                fetches = [
                    pool.submit(copy_context().run, self._client._run, self._fetch(hit, result.as_of))
                    for hit in result.hits
                ]
                return [fetch.result() for fetch in fetches]

    async def aretrieve(self, query: str, *as_of: CutoffLike | None, k: int | None = None) -> list[Passage]:
        """The async form of `retrieve`."""
        with guard(any_error=True):
            result = await self._client._arun(self._search(query, as_of, k))
            if not self.full_text:
                return [_passage(hit, hit, result.as_of) for hit in result.hits]
            fetches = [
                asyncio.create_task(self._client._arun(self._fetch(hit, result.as_of))) for hit in result.hits
            ]
            try:
                return await asyncio.gather(*fetches)
            finally:
                for fetch in fetches:
                    fetch.cancel()

    def _search(self, query: str, as_of: tuple[CutoffLike | None, ...], k: int | None) -> Steps[SearchResult]:
        call = self._client._start(resolve_cutoff(self.as_of, *as_of), self._domains)
        k = self.k if k is None else k
        try:
            try:
                return (yield from call.search(query, k))
            except InvalidRequestError as error:
                # No model is there to reword a query that the service cannot parse.
                if error.status is None or (plain := " ".join(re.findall(r"\w+", query))) == query:
                    raise
                return (yield from call.search(plain, k))
        except InvalidRequestError as error:
            record_warning(BackSearchWarning(f"A retriever could not search: {error}"))
            raise

    def _fetch(self, hit: Hit, cutoff: Cutoff) -> Steps[Passage]:
        try:
            page = yield from self._client._start(cutoff, self._domains).fetch(hit.url, None)
        except RecoverableError:
            return _passage(hit, hit, cutoff)
        return _passage(hit, page if page.text.strip() else hit, cutoff)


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
