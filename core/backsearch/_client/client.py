"""`BackSearchClient`: it resolves the cutoff, and takes each search or fetch through its steps."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, Self, Unpack

from pydantic import SecretStr

from backsearch._block.dates import dates_of_call, require_within_block
from backsearch._block.failing import raise_if_failed, record_fatal
from backsearch._block.ledger import Ledger
from backsearch._client.settings import SourceOptions, choose_sources
from backsearch._client.steps import Lookup, Steps
from backsearch._cutoff import Cutoff, CutoffLike, earliest
from backsearch._errors import ConfigurationError, FatalError
from backsearch._http import HttpClient, HttpSettings
from backsearch._models import Page, SearchResult, Usage
from backsearch._replay import ReplayStore
from backsearch._support.domains import DomainFilter
from backsearch._support.options import (
    Dollars,
    Domains,
    FilePath,
    SearchOptions,
    parse_dollars,
    read_choice,
    read_count,
    read_days,
    read_k,
    read_seconds,
    read_text,
)
from backsearch.sources import FetchRequest, SearchRequest, Source

if TYPE_CHECKING:
    import httpx

_DEFAULT_PRICES = {"search_price": "0.01", "fetch_price": "0.002"}


class BackSearchClient:
    """Point-in-time search and fetch, from one source or several.

        client = BackSearchClient(source=Wikipedia(), cache="evidence.db")
        hits = client.search("Silicon Valley Bank", as_of="2023-03-01").hits

    One client is safe to share across threads, event loops and forks, and needs no closing. A missing key
    or contact is an error at the first request, since a replay needs neither.

    Args:
        source: A `Source` (an `Archive` is one), a name like `"wikipedia"`, or a list of those.
            Default: what the arguments below imply, then `BACKSEARCH_SOURCE`, `BACKSEARCH_ARCHIVE` or the
            hosted service.
        api_key: The hosted service's key. Default: `OPENREWARD_API_KEY`.
        base_url: Where the hosted service is. Default: `OPENREWARD_SEARCH_URL`, or else the vendor's address.
        archive: The path of an archive file to search.
        contact: Your email address, for a public source that is given by name. Default: `BACKSEARCH_CONTACT`.
        cache: An evidence file of the client's own. Default: the enclosing block's, then `BACKSEARCH_CACHE`,
            and with neither, answers are kept in memory. `True` ignores the variable outside a block. With
            `False`, no answer is used twice online.
        offline: Whether to answer from the evidence file alone, as every client does in an offline block.
            Default: `BACKSEARCH_OFFLINE`.
        max_cost: The most that this client may spend, in dollars.
        max_concurrency: The most HTTP requests in flight.
        timeout: Seconds for one HTTP attempt.
        retry_timeout: Seconds of retrying for one HTTP request.
        transport: An httpx transport, sync or async, that carries every request, such as a mock in tests.
        corpus: The hosted corpora to search, or `"service-default"`. Default: `["cc_news"]`.
        mode: How the hosted service or an archive ranks: by meaning and words, by meaning, or by words.
        on_leak: Whether a document from after the cutoff raises `LeakError`, or is dropped with a warning.
        search_price: Dollars for a hosted search.
        fetch_price: Dollars for a hosted fetch.
    """

    def __init__(
        self,
        *,
        source: Source | str | Sequence[Source | str] | None = None,
        api_key: str | SecretStr | None = None,
        base_url: str | None = None,
        archive: FilePath | None = None,
        contact: str | None = None,
        cache: FilePath | bool | None = None,
        offline: bool | None = None,
        max_cost: Dollars | None = None,
        max_concurrency: int = 64,
        timeout: float = 60,
        retry_timeout: float = 60,
        transport: "httpx.BaseTransport | httpx.AsyncBaseTransport | None" = None,
        corpus: Sequence[str] | None = None,
        mode: Literal["hybrid", "dense", "bm25"] = "hybrid",
        on_leak: Literal["raise", "drop"] = "raise",
        search_price: Dollars = "0.01",
        fetch_price: Dollars = "0.002",
    ) -> None:
        with _recording_fatal_errors():
            self._store = ReplayStore(False if isinstance(cache, bool) else cache, offline)
            settings = HttpSettings(
                caches=cache is not False,
                max_concurrency=read_count(max_concurrency, "max_concurrency"),
                timeout=read_seconds(timeout, "timeout"),
                retry_timeout=read_seconds(retry_timeout, "retry_timeout", may_be_zero=True),
                transport=_read_transport(transport),
                drop_leaks=read_choice(on_leak, "on_leak", ("raise", "drop")) == "drop",
            )
            ledger = Ledger(None if max_cost is None else parse_dollars(max_cost, "max_cost"))
            self._http = HttpClient(settings, ledger)
            prices = {"search_price": search_price, "fetch_price": fetch_price}
            for name, price in prices.items():
                parse_dollars(price, name)
            hosted = {"api_key": api_key, "base_url": base_url, "corpus": corpus, **prices}
            source_options = SourceOptions(
                archive,
                contact,
                read_choice(mode, "mode", ("hybrid", "dense", "bm25")),
                {name: value for name, value in hosted.items() if value != _DEFAULT_PRICES.get(name)},
            )
            self._sources = choose_sources(
                source, source_options, offline_argument=offline, offline=self._store.offline
            )
            if self._store.has_file:
                self._store.file()  # an unusable evidence file is an error now, not at the first search

    @property
    def sources(self) -> tuple[Source, ...]:
        """The sources, in the order given."""
        return self._sources

    @property
    def can_search(self) -> bool:
        """Whether any of the sources can search."""
        return any(source.can_search for source in self._sources)

    @property
    def can_fetch(self) -> bool:
        """Whether any of the sources can fetch."""
        return any(source.can_fetch for source in self._sources)

    @property
    def usage(self) -> Usage:
        """Requests and cost since the client was built."""
        return self._http.ledger.usage

    def search(
        self, query: str, *, as_of: CutoffLike | None = None, **options: Unpack[SearchOptions]
    ) -> SearchResult:
        """Return the best documents for a query, among those captured by the cutoff.

        Args:
            query: What to look for.
            as_of: The cutoff. Default: the enclosing block's, which it may not be later than.
            k: The most hits, from 1 to 100. Default: 5.
            allowed_domains: Search only these sites and their subdomains.
            blocked_domains: Leave out these sites and their subdomains.
            max_age_days: Keep only documents this recent at the cutoff.
            half_life_days: Prefer recent documents, by halving a score for each such span of its age.

        Raises:
            InvalidRequestError: An argument makes no sense, or the source could not read the query.
            FatalError: There is no cutoff, or the search could not be made.
        """
        lookup, steps = self._search(query, as_of, **options)
        return lookup.run(steps)

    async def asearch(
        self, query: str, *, as_of: CutoffLike | None = None, **options: Unpack[SearchOptions]
    ) -> SearchResult:
        """The async form of `search`."""
        lookup, steps = self._search(query, as_of, **options)
        return await lookup.arun(steps)

    def fetch(
        self,
        url: str,
        *,
        as_of: CutoffLike | None = None,
        prompt: str | None = None,
        allow_summaries: bool = False,
        **options: Unpack[Domains],
    ) -> Page:
        """Return the latest capture of a URL by the cutoff, with its whole text.

        Args:
            url: The page's address, best exactly as a search returned it.
            as_of: The cutoff. Default: the enclosing block's, which it may not be later than.
            prompt: A question. The passages that match it best are put in the page's `summary`.
            allow_summaries: Have the hosted service's model write `summary` instead. It may know the future.
            allowed_domains: Refuse a page that is not on these sites or their subdomains.
            blocked_domains: Refuse a page that is on these sites or their subdomains.

        Raises:
            NoCaptureError: No source has the page from the cutoff or before.
            RecoverableError: The URL makes no sense, or this one page cannot be read.
            FatalError: There is no cutoff, or the fetch could not be made.
        """
        lookup, steps = self._fetch(url, as_of, prompt, allow_summaries, **options)
        return lookup.run(steps)

    async def afetch(
        self,
        url: str,
        *,
        as_of: CutoffLike | None = None,
        prompt: str | None = None,
        allow_summaries: bool = False,
        **options: Unpack[Domains],
    ) -> Page:
        """The async form of `fetch`."""
        lookup, steps = self._fetch(url, as_of, prompt, allow_summaries, **options)
        return await lookup.arun(steps)

    def close(self) -> None:
        """Close the evidence and archive files now. A later call opens them again."""
        for source in self._sources:
            source.close()
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        first, own = self._sources[0], self._store
        replay = f", cache={str(own.path)!r}, offline=True" if own.has_file and own.offline else ""
        if len(self._sources) > 1:
            return f"BackSearchClient(source={list(self._sources)!r}{replay})"
        short_form = {"archive": "archive", "hosted": "base_url"}.get(first.name)
        shown = f"{short_form}={first.location!r}" if short_form else f"source={first!r}"
        return f"BackSearchClient({shown}{replay})"

    def __deepcopy__(self, memo: object) -> Self:
        # Frameworks copy tools freely; a copy with a cap of its own would let a run overspend.
        return self

    def _search(
        self,
        query: str,
        as_of: CutoffLike | None,
        k: int = 5,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
        max_age_days: float | None = None,
        half_life_days: float | None = None,
    ) -> tuple[Lookup, Steps[SearchResult]]:
        cutoff, sources = self._prepare(as_of, "search")
        domains = DomainFilter.given(allowed_domains, blocked_domains)
        request = SearchRequest(
            # One character can be a word in Chinese or Japanese.
            read_text(query, "query", shortest=2 if str(query).isascii() else 1),
            cutoff,
            read_k(k),
            read_days(max_age_days, "max_age_days"),
            domains.allowed,
            domains.blocked,
            read_days(half_life_days, "half_life_days"),
        )
        lookup = self._lookup(request.query, cutoff, domains)
        return lookup, lookup.search(sources, request)

    def _fetch(
        self,
        url: str,
        as_of: CutoffLike | None,
        prompt: str | None,
        allow_summaries: bool,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
    ) -> tuple[Lookup, Steps[Page]]:
        cutoff, sources = self._prepare(as_of, "fetch")
        domains = DomainFilter.given(allowed_domains, blocked_domains)
        prompt = None if prompt is None else read_text(prompt, "prompt").strip() or None
        request = FetchRequest(read_text(url, "url"), cutoff, prompt, allow_summaries)
        lookup = self._lookup(request.url, cutoff, domains)
        return lookup, lookup.fetch(sources, request)

    def _lookup(self, subject: str, cutoff: Cutoff, domains: DomainFilter) -> Lookup:
        store = self._store if self._store.has_file else None
        return Lookup(self._http, store, self._store.offline, subject, cutoff, domains)

    def _prepare(
        self, as_of: CutoffLike | None, job: Literal["search", "fetch"]
    ) -> tuple[Cutoff, list[Source]]:
        """Return a call's cutoff, and the sources that can do its job."""
        with _recording_fatal_errors():
            raise_if_failed()
            asked = None if as_of is None else Cutoff.parse(as_of)
            if asked is not None:
                require_within_block(asked)
            able = [
                source
                for source in self._sources
                if (source.can_search if job == "search" else source.can_fetch)
            ]
            if not able:
                names = ", ".join(source.name for source in self._sources)
                raise ConfigurationError(f"This client cannot {job}, since none of its sources can: {names}.")
            return earliest(*dates_of_call(None, asked)), able


@contextmanager
def _recording_fatal_errors() -> Iterator[None]:
    try:
        yield
    except FatalError as error:
        record_fatal(error)
        raise


def _read_transport(transport: object) -> object:
    if transport is not None:
        import httpx

        if not isinstance(transport, httpx.BaseTransport | httpx.AsyncBaseTransport):
            raise ConfigurationError(
                f"transport must be an httpx transport, such as httpx.MockTransport, "
                f"not {type(transport).__name__}."
            )
    return transport
