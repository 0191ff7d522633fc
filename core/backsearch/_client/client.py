"""The client: it resolves the cutoff and runs each call against its one source."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, cast

from pydantic import SecretStr

from backsearch._block import Ledger, current_as_of, raise_if_failed, record_fatal, require_within_block
from backsearch._client.steps import Call, Steps
from backsearch._cutoff import Cutoff, CutoffLike, earliest
from backsearch._errors import FatalError, RecoverableError
from backsearch._models import Page, SearchResult, Usage
from backsearch._support import options
from backsearch._support.domains import DomainFilter
from backsearch._support.options import Dollars, parse_dollars
from backsearch.sources import _settings as settings
from backsearch.sources._requests import Source

T = TypeVar("T")


class BackSearchClient:
    """Point-in-time search and fetch, from the hosted service or an archive file.

    One client is safe to share across threads, event loops and forks, and needs no closing.

    Args:
        api_key: The hosted service's key. Default: `OPENREWARD_API_KEY`.
        base_url: Where the service is. Default: `OPENREWARD_SEARCH_URL`, else the vendor's.
        archive: An archive file to search instead. Default: `BACKSEARCH_ARCHIVE`.
        cache: A file to keep replies in, `True` for memory, `False` for none. Default: `BACKSEARCH_CACHE`,
            else memory.
        offline: Answer from the cache file alone. Default: `BACKSEARCH_OFFLINE`.
        max_cost: The most this client may spend, in dollars.
        max_concurrency: The most requests in flight.
        timeout: Seconds for one attempt.
        retry_timeout: Seconds of retrying for one call.
        corpus: The corpora to search, or `"service-default"`. Default: `["cc_news"]`.
        mode: How to rank.
        on_leak: What to do when the source returns a document from after the day asked for.
        search_price: Dollars for a search.
        fetch_price: Dollars for a fetch.
    """

    def __init__(
        self,
        *,
        api_key: str | SecretStr | None = None,
        base_url: str | None = None,
        archive: options.FilePath | None = None,
        cache: options.FilePath | bool | None = None,
        offline: bool | None = None,
        max_cost: Dollars | None = None,
        max_concurrency: int = 64,
        timeout: float = 60,
        retry_timeout: float = 60,
        corpus: Sequence[str] | None = None,
        mode: Literal["hybrid", "dense", "bm25"] = "hybrid",
        on_leak: Literal["raise", "drop"] = "raise",
        search_price: Dollars = "0.01",
        fetch_price: Dollars = "0.002",
    ) -> None:
        with _recorded():
            self._mode = options.read_choice(mode, "mode", ("hybrid", "dense", "bm25"))
            self._drop_leaks = options.read_choice(on_leak, "on_leak", ("raise", "drop")) == "drop"
            cap = None if max_cost is None else parse_dollars(max_cost, "max_cost")
            self._where = settings.choose_archive(
                archive, api_key, base_url, offline
            ) or settings.HostedSettings(
                api_key=(key := settings.read_key(api_key)),
                key_is_inherited=settings.is_environments_key(key),
                base_url=settings.read_base_url(base_url),
                cache=options.read_cache(cache),
                offline=options.read_offline(offline),
                corpus=settings.read_corpus(corpus, mode),
                mode=mode,
                max_concurrency=options.read_count(max_concurrency, "max_concurrency"),
                timeout=options.read_seconds(timeout, "timeout"),
                retry_timeout=options.read_seconds(retry_timeout, "retry_timeout", may_be_zero=True),
                search_price=parse_dollars(search_price, "search_price"),
                fetch_price=parse_dollars(fetch_price, "fetch_price"),
            )
            if not (isinstance(self._where, Path) or self._where.api_key or self._where.offline):
                raise settings.no_source_error()
            self._ledger = Ledger(cap)
            self._opened: list[Source] = [self._open_source()]

    @property
    def usage(self) -> Usage:
        """Requests and cost since the client was built."""
        return self._ledger.usage

    def search(
        self,
        query: str,
        *,
        as_of: CutoffLike | None = None,
        k: int = 5,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
    ) -> SearchResult:
        """The best `k` documents for a query among those captured by the cutoff."""
        call = self._start(_resolve(as_of), DomainFilter.given(allowed_domains, blocked_domains))
        return self._run(call.search(query, k))

    async def asearch(
        self,
        query: str,
        *,
        as_of: CutoffLike | None = None,
        k: int = 5,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
    ) -> SearchResult:
        """The async form of `search`."""
        call = self._start(_resolve(as_of), DomainFilter.given(allowed_domains, blocked_domains))
        return await self._arun(call.search(query, k))

    def fetch(
        self,
        url: str,
        *,
        as_of: CutoffLike | None = None,
        prompt: str | None = None,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
    ) -> Page:
        """The latest capture of a URL by the cutoff, uncut. A `prompt` asks for a summary as well."""
        call = self._start(_resolve(as_of), DomainFilter.given(allowed_domains, blocked_domains))
        return self._run(call.fetch(url, prompt))

    async def afetch(
        self,
        url: str,
        *,
        as_of: CutoffLike | None = None,
        prompt: str | None = None,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
    ) -> Page:
        """The async form of `fetch`."""
        call = self._start(_resolve(as_of), DomainFilter.given(allowed_domains, blocked_domains))
        return await self._arun(call.fetch(url, prompt))

    def close(self) -> None:
        """Let go of the cache or archive file now. A later call opens it again."""
        for source in self._opened:
            source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if isinstance(self._where, Path):
            return f"BackSearchClient(archive={str(self._where)!r})"
        replay = f", cache={str(self._where.cache)!r}, offline=True" if self._where.offline else ""
        return f"BackSearchClient(base_url={self._where.base_url!r}{replay})"

    def __deepcopy__(self, memo: object) -> Self:
        # Frameworks copy tools freely; a copy with a cap of its own would let a run overspend.
        return self

    def __getstate__(self) -> dict[str, Any]:
        # The source opens on first use, since an error while unpickling would break a whole process pool.
        return {**vars(self), "_ledger": Ledger(self._ledger.max_cost), "_opened": []}

    @property
    def _source(self) -> Source:
        if not self._opened:
            with _recorded():
                self._opened.append(self._open_source())
        return self._opened[0]  # the same one for every thread, should two have raced here

    def _open_source(self) -> Source:
        if isinstance(self._where, Path):
            from backsearch.archive._source import EmbeddedSource

            return EmbeddedSource(self._where, self._mode)
        from backsearch.sources._http.source import HostedSource

        return HostedSource(self._where, keep_leaks=self._drop_leaks)

    def _start(self, cutoff: Cutoff, domains: DomainFilter) -> Call:
        return Call(self._source, self._ledger, cutoff, domains, drop_leaks=self._drop_leaks)

    def _run(self, steps: Steps[T]) -> T:
        with _recorded(), closing(steps):
            try:
                question = next(steps)
                while True:
                    try:
                        reply = self._source.ask(*question)
                    except RecoverableError as error:
                        question = steps.throw(error)
                    else:
                        question = steps.send(reply)
            except StopIteration as finished:
                return cast(T, finished.value)

    async def _arun(self, steps: Steps[T]) -> T:
        with _recorded(), closing(steps):
            try:
                question = next(steps)
                while True:
                    try:
                        reply = await self._source.aask(*question)
                    except RecoverableError as error:
                        question = steps.throw(error)
                    else:
                        question = steps.send(reply)
            except StopIteration as finished:
                return cast(T, finished.value)


def _resolve(asked: CutoffLike | None) -> Cutoff:
    with _recorded():
        raise_if_failed()
        cutoff = None if asked is None else Cutoff.parse(asked)
        if cutoff is not None:
            require_within_block(cutoff)
        return earliest(cutoff, current_as_of())


@contextmanager
def _recorded() -> Iterator[None]:
    try:
        yield
    except FatalError as error:
        record_fatal(error)
        raise
