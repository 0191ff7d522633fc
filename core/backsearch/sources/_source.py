"""`Source`, the requests that it is given, and telling its answers from failures that look like them."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from enum import Enum
from hashlib import sha256
from pathlib import PurePath
from typing import Any, Literal, Self, TypeVar

from backsearch._block.failing import raise_if_failed
from backsearch._cutoff import Cutoff
from backsearch._dates import read_capture_time
from backsearch._http import Service, Session, background_loop
from backsearch._support.secrets import is_secret_name

T = TypeVar("T")
Document = Mapping[str, Any]
Hits = Iterable[Document] | Mapping[str, Any]

_LAST_PLACEHOLDER_YEAR = 1970
_MAPPINGS = (dict, Mapping)  # the abstract class alone is slow to test for
_PLAIN = (str, int, float, date, Enum)


@dataclass(frozen=True)
class _Request:
    session: Session = field(default_factory=Session, kw_only=True, repr=False, compare=False)
    """How our HTTP sources reach the client's cache and budget. `dataclasses.replace` passes it on."""


@dataclass(frozen=True)
class SearchRequest(_Request):
    """What a source is asked to search for. The client enforces every limit here again.

    Args:
        query: The words to look for.
        cutoff: Return nothing captured after `cutoff.instant`.
        k: The most hits to return.
        max_age_days: If set, only documents this recent at the cutoff are wanted.
        allowed_domains: If any, only documents on these domains or their subdomains are wanted.
        blocked_domains: Documents on these domains or their subdomains are not wanted.
        half_life_days: If set, a document's score halves with each such span of its age.
    """

    query: str
    cutoff: Cutoff
    k: int = 5
    max_age_days: float | None = None
    allowed_domains: tuple[str, ...] = ()
    blocked_domains: tuple[str, ...] = ()
    half_life_days: float | None = None


@dataclass(frozen=True)
class FetchRequest(_Request):
    """What a source is asked to fetch.

    Args:
        url: The page's address.
        cutoff: Return the latest capture at or before `cutoff.instant`.
        prompt: A question, which a source may answer in the page's `summary`.
        allow_summaries: Whether a model, which may know the future, may write that answer.
    """

    url: str
    cutoff: Cutoff
    prompt: str | None = None
    allow_summaries: bool = False


class Source:
    """Dated documents that a client can search or fetch. Subclass it, and write either method or both.

        class Filings(Source):
            name = "filings"

            def search(self, request):
                rows = find_filings(request.query, filed_by=request.cutoff.instant)
                return [{"url": row.url, "snippet": row.summary, "crawl_date": row.filed} for row in rows]

        client = BackSearchClient(source=Filings())

    A source is not trusted: the client checks every document against the cutoff. Any exception that it
    raises, other than one of this package's, becomes a `ServiceUnavailableError`. It must be thread-safe.

    Attributes:
        name: Its name in hits, evidence and reports. Default: the class's name in lower case.
        description: What it holds, as a phrase that completes "Search ..." in the tool's description.
        filters_by: `"day"` if it can only filter by `cutoff.date`. A document from later that day is then
            withheld, where otherwise it would be a `LeakError`.
        ranks_with_hindsight: Whether its choice or order of hits can depend on data from after the cutoff.
        applies_recency: Whether it applies `max_age_days` and `half_life_days` itself. If not, the client
            asks for more hits and applies them.
        matches_urls_exactly: Whether the client should try other spellings of a URL that has no capture.
    """

    name: str = "source"
    description: str = "an archive of dated documents"
    filters_by: Literal["instant", "day"] = "instant"
    ranks_with_hindsight: bool = True
    applies_recency: bool = False
    matches_urls_exactly: bool = True

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        source = super().__new__(cls)
        with suppress(TypeError):  # __init__ reports wrong arguments
            given = inspect.signature(cls.__init__).bind(source, *arguments, **options).arguments
            vars(source)["_built_with"] = _plain_settings(given)
        return source

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.name == Source.name and not cls.__module__.startswith("backsearch."):
            cls.name = cls.__name__.lower()

    def search(self, request: SearchRequest) -> Hits:
        """The best hits, best first: dicts with `url`, `crawl_date`, `title` and `snippet`.

        A hit may also have `publish_date`, `score` and fields of your own. To say more about the whole
        result, return a dict with the list under `hits`. If that is empty, a model is shown its `note`.

        Args:
            request: The query, the cutoff and the limits.
        """
        if not self._defines("asearch"):
            raise NotImplementedError(f"{self.name} cannot search.")
        return self._wait_for(self.asearch(request))

    def fetch(self, request: FetchRequest) -> Document | None:
        """The latest capture by the cutoff, as a dict with `url`, `crawl_date`, `title` and `text`.

        Return `None` if there is no such capture, and raise if you cannot tell.

        Args:
            request: The URL and the cutoff.
        """
        if not self._defines("afetch"):
            raise NotImplementedError(f"{self.name} cannot fetch.")
        return self._wait_for(self.afetch(request))

    async def asearch(self, request: SearchRequest) -> Hits:
        """The async form of `search`. By default it calls that in a thread."""
        return await asyncio.to_thread(_call, self.search, request)

    async def afetch(self, request: FetchRequest) -> Document | None:
        """The async form of `fetch`. By default it calls that in a thread."""
        return await asyncio.to_thread(_call, self.fetch, request)

    @property
    def can_search(self) -> bool:
        """Whether the class has a `search` or `asearch` of its own."""
        return self._defines("search") or self._defines("asearch")

    @property
    def can_fetch(self) -> bool:
        """Whether the class has a `fetch` or `afetch` of its own."""
        return self._defines("fetch") or self._defines("afetch")

    @property
    def location(self) -> str | None:
        """The address or file that it reads, for a backtest's manifest."""
        return None

    def coverage(self) -> tuple[date, date] | None:
        """The first and last days that it is known to cover, or `None` if that is unknown."""
        return None

    def fingerprint(self, cutoff: Cutoff) -> str | None:
        """A hash of all that it holds at a cutoff, for a backtest's manifest, or `None` if it has none.

        Args:
            cutoff: The moment whose documents to hash.
        """
        return None

    def replay_key(self) -> Mapping[str, Any]:
        """JSON values that tell it from other sources of its name, in an evidence file.

        Default: its `location`, and the text and numbers that it was built with, less keys and contacts.
        """
        return {**vars(self).get("_built_with", {}), **_plain_settings({"location": self.location})}

    def close(self) -> None:
        """Let go of any file or connection. A later call must open it again."""

    def _defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Source, method)

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return background_loop(type(self).__qualname__).run(work, raise_if_failed)


def _plain_settings(given: Mapping[str, object]) -> dict[str, Any]:
    """Hashes of the settings that a colleague would give alike. Of a path, that is only the file's name."""
    found = {}
    for name, value in given.items():
        if name == "contact" or is_secret_name(name):
            continue
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            found.update({f"{name}.{key}": each for key, each in _plain_settings(value).items()})
        elif isinstance(value, PurePath) or (isinstance(value, str) and PurePath(value).is_absolute()):
            found[name] = _hash_of(PurePath(value).name)
        elif all(
            isinstance(each, _PLAIN) for each in (value if isinstance(value, list | tuple) else [value])
        ):
            found[name] = _hash_of(value)
    return found


def _hash_of(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:16]


def _call(method: Callable[[Any], T], request: object) -> T:
    try:
        return method(request)
    except StopIteration as error:  # an asyncio future cannot hold one, and would never finish
        raise RuntimeError("The source raised StopIteration.") from error


class HttpSource(Source):
    """A source that asks its `Service` through the `session` of each request."""

    def __init__(self, service: Service) -> None:
        self._service = service

    @property
    def location(self) -> str:
        return self._service.base_url

    def check_settings(self) -> None:
        """Raise `ConfigurationError` if a key or a contact is missing, before any request needs it."""
        self._service.headers()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(base_url={self.location!r})"


def excerpt_fields(text: str, prompt: str | None) -> dict[str, str | None]:
    """A page's `summary` and `summary_kind`: the passages that best match the prompt, if there is one."""
    if prompt is None:
        return {}
    from backsearch._text.passages import excerpts  # the stemmer is loaded only where it is used

    return {"summary": excerpts(text, prompt), "summary_kind": "excerpts"}


def capture_time_of(document: Mapping[str, Any]) -> datetime | None:
    """When a document was captured, or `None` if it has no readable `crawl_date`."""
    value = document.get("crawl_date")
    if type(value) is datetime and value.tzinfo is UTC and value.year > _LAST_PLACEHOLDER_YEAR:
        return value  # it has been read already
    try:
        return read_capture_time(value)
    except ValueError:
        return None


def flaw_in_result(result: object) -> str | None:
    """Why a search's reply is not an answer, or `None` if it is one."""
    if not isinstance(result, _MAPPINGS) or not isinstance(hits := result.get("hits"), list):
        return "a malformed reply"
    if _reports_error(result) or (not hits and result.get("detail")):
        return "a reply that reports an error"
    if not all(isinstance(hit, _MAPPINGS) for hit in hits):
        return "a malformed reply, whose hits are not dicts"
    if hits and not any(
        hit.get("url") and isinstance(hit["url"], str) and capture_time_of(hit) for hit in hits
    ):
        return "a malformed reply, in which no hit has a URL and a crawl date"
    return None


def flaw_in_page(page: object) -> str | None:
    """Why a fetch's reply is not an answer, or `None` if it is one."""
    if not isinstance(page, _MAPPINGS):
        return "a malformed reply"
    if _reports_error(page):
        return "a reply that reports an error"
    if not (isinstance(page.get("text"), str) or page.get("redirect") or page.get("summary")):
        return "a malformed reply, with no text"
    return None if capture_time_of(page) else "a malformed reply, with no crawl date"


def _reports_error(reply: Mapping[str, Any]) -> bool:
    return bool(
        reply.get("error")
        or reply.get("errors")
        or reply.get("errorCode")
        or reply.get("result") is False
        or reply.get("success") is False
        or reply.get("status") == "error"
    )
