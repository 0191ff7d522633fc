"""The two tools that a model calls: their options, how it is told of them, and what it reads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypedDict, Unpack, cast

from pydantic import BaseModel
from pydantic_core import to_json

from backsearch._block.block import current_block
from backsearch._block.calls import report_tool_call
from backsearch._block.dates import dates_of_call
from backsearch._block.failing import guard
from backsearch._client import BackSearchClient
from backsearch._cutoff import AsOf, Cutoff, CutoffLike, earliest, missing_cutoff
from backsearch._errors import (
    AuthenticationError,
    BalanceExhaustedError,
    ConfigurationError,
    InvalidRequestError,
    RecoverableError,
)
from backsearch._models import Hit, Page, SearchResult
from backsearch._support.domains import DomainFilter
from backsearch._support.options import (
    ARCHIVE_VARIABLE,
    CACHE_VARIABLE,
    ENVIRONMENT,
    KEY_VARIABLE,
    SOURCE_VARIABLE,
    Dated,
    Recency,
    RecencyOptions,
    from_environment,
    read_count,
    read_offline,
)
from backsearch.sources import Hosted
from backsearch.tools import _arguments
from backsearch.tools._arguments import GENERIC_NAMES, Arguments

_DEFAULT_K = 5
_MOST_HITS = 20
# Some harnesses drop a tool's whole output if it is large.
_MAX_TITLE_CHARS = 200
_MAX_SNIPPET_CHARS = 1_000
_DEFAULT_MAX_CHARS = 15_000

_clients: dict[tuple[str | None, ...], BackSearchClient] = {}


def default_client() -> BackSearchClient:
    """The client that the environment variables describe. It is reused until one of them changes."""
    values = {name: from_environment(name) for name in ENVIRONMENT}
    for name in (ARCHIVE_VARIABLE, CACHE_VARIABLE):
        if path := values[name]:
            values[name] = str(Path(path).absolute())
    environment = tuple(values.values())
    return _clients.get(environment) or _clients.setdefault(environment, BackSearchClient())


def is_configured() -> bool:
    """Whether the environment names a source: a key, an archive, `BACKSEARCH_SOURCE` or an offline replay."""
    named = map(from_environment, (KEY_VARIABLE, ARCHIVE_VARIABLE, SOURCE_VARIABLE))
    block = current_block()
    return any(named) or read_offline(None) or bool(block and block.settings.offline)


@dataclass(frozen=True, kw_only=True)
class ClientOptions(Dated):
    client: BackSearchClient | None = None
    allowed_domains: Collection[str] | None = None
    blocked_domains: Collection[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "client", read_client(self.client))
        _ = self._domain_filter  # so that a mistake is raised now

    @property
    def _client(self) -> BackSearchClient:
        assert self.client is not None
        return self.client

    @cached_property
    def _domain_filter(self) -> DomainFilter:
        if not all(
            isinstance(each, Collection | None) for each in (self.allowed_domains, self.blocked_domains)
        ):
            raise ConfigurationError("allowed_domains and blocked_domains must be lists of domains.")
        if self.allowed_domains is not None and len(self.allowed_domains) == 0:
            raise ConfigurationError(
                "allowed_domains is empty, which allows nothing. Pass None to allow all."
            )
        try:
            return DomainFilter.given(self.allowed_domains, self.blocked_domains)
        except InvalidRequestError as error:
            raise ConfigurationError(str(error)) from None

    def _require(self, able: bool, job: str) -> None:
        if not able:
            names = ", ".join(source.name for source in self._client.sources)
            raise ConfigurationError(f"This needs a source that can {job}, and the client has only {names}.")


def read_client(client: BackSearchClient | None) -> BackSearchClient:
    if not isinstance(client, BackSearchClient | None):
        raise ConfigurationError(f"client must be a BackSearchClient, not {type(client).__name__}.")
    return default_client() if client is None else client


class _Description:
    def __init__(self, describe: Callable[[BackSearchClient | None], str]) -> None:
        self._describe = describe

    def __get__(self, tool: object, kind: object = None) -> str:
        return self._describe(getattr(tool, "client", None))


def described_by(describe: Callable[[BackSearchClient | None], str]) -> str:
    """A `description` attribute that follows a tool's client. On the class, it is the hosted service's."""
    return cast(str, _Description(describe))


def describe_search(client: BackSearchClient | None) -> str:
    return (
        f"Search {_phrase(client, 'can_search')} as it stood on the current date. Returns JSON: the date "
        "used (as_of) and hits with url, title, crawl_date and snippet. No hits does not mean that nothing "
        "happened: read the note, if there is one."
    )


def describe_fetch(client: BackSearchClient | None) -> str:
    phrase = _phrase(client, "can_fetch")
    advice = (
        "Use a URL that a search returned." if client is None or client.can_search else "Give a full URL."
    )
    return (
        f"Read a page from {'the archive' if phrase == Hosted.description else phrase} as it stood on the "
        f"current date. {advice} Returns JSON with the page's text; if it is truncated, call again with "
        "offset set to next_offset."
    )


def _phrase(client: BackSearchClient | None, ability: str) -> str:
    if client is None:
        return Hosted.description
    phrases = (source.description for source in client.sources if getattr(source, ability))
    return " and ".join(dict.fromkeys(phrases))


def _describe(document: Hit | Page) -> dict[str, Any]:
    facts = {
        "url": document.url,
        "title": _clip(document.title, _MAX_TITLE_CHARS),
        "crawl_date": to_the_second(document.crawl_date),
    }
    if isinstance(document, Hit) and document.publish_date is not None:
        facts["publish_date"] = to_the_second(document.publish_date)
    return facts


def render_search(result: SearchResult) -> dict[str, Any]:
    hits = [{**_describe(hit), "snippet": _clip(hit.snippet, _MAX_SNIPPET_CHARS)} for hit in result.hits]
    shown = {"as_of": str(result.as_of), "hits": hits}
    if result.note:
        shown["note"] = result.note
    return shown


def render_page(page: Page, offset: int, max_chars: int) -> dict[str, Any]:
    text = page.summary or page.text
    if offset and offset >= len(text):
        raise InvalidRequestError(f"offset is past the end of the text, which has {len(text)} characters.")
    end = offset + max_chars
    shown = {"as_of": str(page.as_of), **_describe(page), "text": text[offset:end]}
    if page.summary_kind is not None:
        shown[page.summary_kind] = True
    if end < len(text):
        shown.update(truncated=True, next_offset=end)
    if page.redirect_to is not None:
        shown.update(redirect_to=page.redirect_to, note="This page redirects. Fetch redirect_to to read it.")
    return shown


def to_the_second(utc: datetime) -> str:
    """One format for every time, as `pandas.to_datetime` refuses a list in which only some have fractions."""
    return utc.isoformat()[:19] + "Z"


def _clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


@dataclass(frozen=True)
class ToolResult:
    """A tool's answer.

    Args:
        content: Compact JSON, for the model.
        data: The whole result as plain JSON values, for the program.
        is_error: Whether `content` tells the model of an error instead of a result.
    """

    content: str
    data: dict[str, Any]
    is_error: bool = False


def _result(shown: dict[str, Any], data: dict[str, Any], *, is_error: bool = False) -> ToolResult:
    return ToolResult(to_json(shown).decode(), data, is_error)


def _as_json(found: BaseModel, include: set[str] | None = None) -> dict[str, Any]:
    # A field of the source's own may hold anything.
    return found.model_dump(mode="json", include=include, fallback=lambda _: None)


def _error_result(error: RecoverableError) -> ToolResult:
    return _result({"error": str(error)}, {"error": str(error)}, is_error=True)


@dataclass(frozen=True, kw_only=True)
class Tool(ClientOptions, ABC):
    """What `SearchTool` and `FetchTool` have in common.

    A recoverable error comes back as a result marked `is_error`. A fatal one is raised, and fails the block.

    Args:
        client: The client to call. Default: a shared one, built from the environment.
        as_of: A date of the tool's own, or a function that returns one at each call. The earliest of this
            date and the enclosing block's is used.
        allowed_domains: The only sites that the model may see, subdomains included.
        blocked_domains: Sites that the model may not see.
        expose_as_of: Whether the model gets an `as_of` argument. It can narrow a fixed date, but not pass it.
        name: The name that the model knows the tool by.
    """

    description: ClassVar[str]
    _main_argument: ClassVar[str]

    name: str = ""
    expose_as_of: bool = False

    @property
    @abstractmethod
    def arguments_model(self) -> type[BaseModel]:
        """The arguments as a pydantic model. It only describes them: `call` accepts more spellings."""

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments as a JSON schema."""
        schema = self.arguments_model.model_json_schema()
        return {key: schema[key] for key in ("type", "properties", "required")}

    def cutoff(self, *as_of: CutoffLike | None) -> Cutoff | None:
        """The date that the developer has fixed for a call made now, or `None` if the model must give it.

        Args:
            *as_of: Dates from the framework. The earliest counts, and `None` is ignored.
        """
        with guard(any_error=True):
            fixed = self._fixed_dates(as_of)
            return earliest(*fixed) if fixed else None

    def _fixed_dates(self, as_of: Sequence[CutoffLike | None]) -> list[Cutoff]:
        dates = dates_of_call(self.as_of, *as_of)
        if not (dates or self.expose_as_of):
            raise missing_cutoff()
        return dates

    def call(self, arguments: Mapping[str, Any] | str, *as_of: CutoffLike | None) -> ToolResult:
        """Answer one call by a model.

        Args:
            arguments: What the model sent: a mapping, the same as JSON, or the query or URL alone.
            *as_of: Dates from the framework. The earliest counts, and `None` is ignored.
        """
        with guard(any_error=True):
            report_tool_call(self.name, "tool", "built_in", arguments)
            try:
                return self._answer(*self._read(arguments, as_of))
            except RecoverableError as error:
                return _error_result(error)

    async def acall(self, arguments: Mapping[str, Any] | str, *as_of: CutoffLike | None) -> ToolResult:
        """The async form of `call`."""
        with guard(any_error=True):
            report_tool_call(self.name, "tool", "built_in", arguments)
            try:
                return await self._aanswer(*self._read(arguments, as_of))
            except RecoverableError as error:
                return _error_result(error)

    @classmethod
    def failure_result(cls, error: Exception, where_logged: str) -> ToolResult:
        """What to tell the model of a fatal error, for a host whose run cannot be stopped.

        `data["failure"]` says what failed, without the instruction to the model.

        Args:
            error: What `call` raised. Its text may quote a path or a later date, so it is mostly left out.
            where_logged: Where the developer can read the cause, such as "the server's log".
        """
        has_fixed_text = isinstance(error, AuthenticationError | BalanceExhaustedError)
        cause = str(error) if has_fixed_text else f"The cause is in {where_logged}."
        failure = f"{cls.name} failed with {type(error).__name__}. {cause}"
        shown = {"error": f"{failure} This is not an empty result. Stop, and tell the user."}
        return _result(shown, {**shown, "failure": failure}, is_error=True)

    def _read(self, sent: object, as_of: Sequence[CutoffLike | None]) -> tuple[Arguments, Cutoff]:
        dates = self._fixed_dates(as_of)
        arguments = Arguments(sent, self._main_argument)
        if asked := arguments.cutoff():
            dates.append(asked)
        if not dates:
            raise InvalidRequestError("as_of is required: give the date to look from, written YYYY-MM-DD.")
        return arguments, min(dates)

    @abstractmethod
    def _answer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult: ...

    @abstractmethod
    async def _aanswer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult: ...


@dataclass(frozen=True, kw_only=True)
class SearchTool(RecencyOptions, Tool):
    """The tool `backsearch(query, k, allowed_domains, blocked_domains, max_age_days)`.

    It takes the arguments of `Tool`, and these.

    Args:
        k: How many hits to return, and the most that the model may ask for. Default: 5, and at most 20.
        max_age_days: Return only documents this recent at the cutoff. The model may ask for a lower limit.
        half_life_days: Prefer recent documents: a score is halved for each such period of age.
        fetch_name: The fetch tool's name, to which a model that sends a `url` is pointed.
    """

    description = described_by(describe_search)
    _main_argument = "query"

    name: str = "backsearch"
    k: int | None = None
    fetch_name: str = "backfetch"

    def __post_init__(self) -> None:
        if self.k is not None:
            read_count(self.k, "k")
        super().__post_init__()
        self._require(self._client.can_search, "search")

    @property
    def arguments_model(self) -> type[BaseModel]:
        return _arguments.DatedSearchArguments if self.expose_as_of else _arguments.SearchArguments

    def _domains_for(self, arguments: Arguments) -> DomainFilter:
        own = self._domain_filter
        asked = arguments.domains("allowed_domains"), arguments.domains("blocked_domains")
        return own.narrowed_by(DomainFilter.given(*asked)) if any(asked) else own

    def _answer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult:
        query, options = self._query(arguments), self._options(arguments)
        return self._show(self._client.search(query, as_of=cutoff, **options), arguments)

    async def _aanswer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult:
        query, options = self._query(arguments), self._options(arguments)
        return self._show(await self._client.asearch(query, as_of=cutoff, **options), arguments)

    def _query(self, arguments: Arguments) -> str:
        if arguments.has("url") and not any(map(arguments.has, ("query", *GENERIC_NAMES))):
            raise InvalidRequestError(f"query is required. {self._url_advice}")
        return arguments.main()

    @property
    def _url_advice(self) -> str:
        reading = (
            f" To read that page, call {self.fetch_name} with its url." if self._client.can_fetch else ""
        )
        return f"This tool only searches, and does not use url.{reading}"

    def _options(self, arguments: Arguments) -> dict[str, Any]:
        k = arguments.whole_number("k") or self.k or _DEFAULT_K
        options = {"k": max(1, min(k, self.k or _MOST_HITS, _MOST_HITS)), **self._recency()}
        if days := arguments.days("max_age_days"):
            options["max_age_days"] = min(days, self.max_age_days or days)
        return {**options, **self._domains_for(arguments).as_arguments()}

    def _show(self, result: SearchResult, arguments: Arguments) -> ToolResult:
        advice = []
        if not result.hits and arguments.domains("allowed_domains"):
            advice.append("Search again without allowed_domains.")
        if arguments.has("url"):
            advice.append(self._url_advice)
        if advice:
            result = result.model_copy(update={"note": " ".join([result.note or "", *advice]).strip()})
        kept = {"query", "as_of", "hits", "note"} if result.note else {"query", "as_of", "hits"}
        return _result(render_search(result), _as_json(result, kept))


@dataclass(frozen=True, kw_only=True)
class FetchTool(Tool):
    """The tool `backfetch(url, prompt, offset)`.

    It takes the arguments of `Tool`, and these.

    Args:
        max_chars: The most text in one answer. The model reads on with `offset`.
        allow_summaries: By default a `prompt` gets the passages that match it. With `True` the hosted
            service's model, which may know the future, writes a summary. `False` removes `prompt`.
    """

    description = described_by(describe_fetch)
    _main_argument = "url"

    name: str = "backfetch"
    max_chars: int = _DEFAULT_MAX_CHARS
    allow_summaries: bool | None = None

    def __post_init__(self) -> None:
        read_count(self.max_chars, "max_chars")
        super().__post_init__()
        self._require(self._client.can_fetch, "fetch")

    @property
    def _takes_prompt(self) -> bool:
        return self.allow_summaries is None or self.allow_summaries

    @property
    def arguments_model(self) -> type[BaseModel]:
        if self._takes_prompt:
            return _arguments.DatedFetchArguments if self.expose_as_of else _arguments.FetchArguments
        return _arguments.DatedPlainFetchArguments if self.expose_as_of else _arguments.PlainFetchArguments

    def _answer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult:
        offset, options = self._offset(arguments), self._options(arguments)
        return self._show(self._client.fetch(arguments.main(), as_of=cutoff, **options), offset)

    async def _aanswer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult:
        offset, options = self._offset(arguments), self._options(arguments)
        return self._show(await self._client.afetch(arguments.main(), as_of=cutoff, **options), offset)

    def _offset(self, arguments: Arguments) -> int:
        offset = arguments.whole_number("offset") or 0
        if offset < 0:
            raise InvalidRequestError("offset must be 0 or more.")
        return offset

    def _options(self, arguments: Arguments) -> dict[str, Any]:
        prompt = arguments.text("prompt") if self._takes_prompt else None
        summaries = {"allow_summaries": True} if self.allow_summaries else {}
        return {"prompt": prompt, **summaries, **self._domain_filter.as_arguments()}

    def _show(self, page: Page, offset: int) -> ToolResult:
        return _result(render_page(page, offset, self.max_chars), _as_json(page))


class ClientArguments(TypedDict, total=False):
    client: BackSearchClient | None
    as_of: AsOf
    allowed_domains: Collection[str] | None
    blocked_domains: Collection[str] | None


class _ToolOptions(ClientArguments, total=False):
    expose_as_of: bool


class SearchToolOptions(_ToolOptions, Recency, total=False):
    k: int | None
    fetch_name: str


class FetchToolOptions(_ToolOptions, total=False):
    max_chars: int
    allow_summaries: bool | None


class ToolkitOptions(SearchToolOptions, FetchToolOptions, total=False):
    search_name: str


def make_tools(*, optional: bool = False, **options: Unpack[ToolkitOptions]) -> list[Tool]:
    """The search tool and the fetch tool, or the one of them that the client's sources can serve.

    Args:
        optional: With no client and no source in the environment, return no tools.
        **options: The arguments of `SearchTool` and `FetchTool`. Each tool gets those that it takes.
            `search_name` and `fetch_name` rename the tools.
    """
    if unknown := options.keys() - ToolkitOptions.__optional_keys__:
        raise TypeError(f"make_tools() got an unexpected keyword argument {min(unknown)!r}")
    if optional and options.get("client") is None and not is_configured():
        return []
    client = read_client(options.get("client"))
    search_name = options.get("search_name", SearchTool.name)
    fetch_name = options.get("fetch_name", FetchTool.name)
    if search_name == fetch_name:
        raise ConfigurationError("search_name and fetch_name must differ, or a model could call only one.")

    def build(kind: type[Tool], name: str) -> Tool:
        given: dict[str, Any] = {**options, "client": client, "name": name}
        return kind(**{option.name: given[option.name] for option in fields(kind) if option.name in given})

    search = [build(SearchTool, search_name)] if client.can_search else []
    return search + ([build(FetchTool, fetch_name)] if client.can_fetch else [])
