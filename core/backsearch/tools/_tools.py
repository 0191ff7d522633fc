"""The two tools that a model calls: how it is told of them, and what it reads of their results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, cast

from pydantic import BaseModel
from pydantic_core import to_json

from backsearch._block import guard, report_tool_call, resolve_cutoff
from backsearch._client import BackSearchClient
from backsearch._cutoff import AsOf, Cutoff, CutoffLike, earliest
from backsearch._errors import (
    AuthenticationError,
    BalanceExhaustedError,
    InvalidRequestError,
    MissingCutoffError,
    RecoverableError,
)
from backsearch._models import Hit, Page, SearchResult
from backsearch._support.domains import DomainFilter
from backsearch._support.options import RecencyOptions, read_count
from backsearch.sources import Hosted
from backsearch.tools import _arguments
from backsearch.tools._arguments import Arguments
from backsearch.tools._options import ClientOptions, is_configured, read_client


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


# Some harnesses drop a tool's whole output if it is large.
_MAX_TITLE_CHARS = 200
_MAX_SNIPPET_CHARS = 1_000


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


_DEFAULT_K = 5
_MAX_K = 20
_DEFAULT_MAX_CHARS = 15_000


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
    """

    name: ClassVar[str]
    description: ClassVar[str]
    _main_argument: ClassVar[str]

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
            return self._fixed_cutoff(as_of)

    def _fixed_cutoff(self, as_of: Sequence[CutoffLike | None]) -> Cutoff | None:
        try:
            return resolve_cutoff(self.as_of, *as_of)
        except MissingCutoffError:
            if self.expose_as_of:
                return None
            raise

    def call(
        self, arguments: Mapping[str, Any] | str, *as_of: CutoffLike | None, name: str | None = None
    ) -> ToolResult:
        """Answer one call by a model.

        Args:
            arguments: What the model sent: a mapping, the same as JSON, or the query or URL alone.
            *as_of: Dates from the framework. The earliest counts, and `None` is ignored.
            name: The name that the model knows the tool by, if it was renamed. For `run.tool_calls`.
        """
        with guard(any_error=True):
            report_tool_call(name or self.name, "tool", "built_in", arguments)
            try:
                return self._answer(*self._read(arguments, as_of))
            except RecoverableError as error:
                return _error_result(error)

    async def acall(
        self, arguments: Mapping[str, Any] | str, *as_of: CutoffLike | None, name: str | None = None
    ) -> ToolResult:
        """The async form of `call`."""
        with guard(any_error=True):
            report_tool_call(name or self.name, "tool", "built_in", arguments)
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
        fixed = self._fixed_cutoff(as_of)
        arguments = Arguments(sent, self._main_argument)
        asked = arguments.cutoff()
        if fixed is None and asked is None:
            raise InvalidRequestError("as_of is required: give the date to look from, written YYYY-MM-DD.")
        return arguments, earliest(fixed, asked)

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
    """

    name = "backsearch"
    description = described_by(describe_search)
    _main_argument = "query"

    k: int | None = None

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
        return self._show(self._client.search(arguments.main(), as_of=cutoff, **self._options(arguments)))

    async def _aanswer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult:
        options = self._options(arguments)
        return self._show(await self._client.asearch(arguments.main(), as_of=cutoff, **options))

    def _options(self, arguments: Arguments) -> dict[str, Any]:
        k = arguments.whole_number("k") or self.k or _DEFAULT_K
        options = {"k": max(1, min(k, self.k or _MAX_K, _MAX_K)), **self._recency()}
        if days := arguments.days("max_age_days"):
            options["max_age_days"] = min(days, self.max_age_days or days)
        return {**options, **self._domains_for(arguments).as_arguments()}

    def _show(self, result: SearchResult) -> ToolResult:
        fields = {"query", "as_of", "hits", "note"} if result.note else {"query", "as_of", "hits"}
        return _result(render_search(result), result.model_dump(mode="json", include=fields))


@dataclass(frozen=True, kw_only=True)
class FetchTool(Tool):
    """The tool `backfetch(url, prompt, offset)`.

    It takes the arguments of `Tool`, and these.

    Args:
        max_chars: The most text in one answer. The model reads on with `offset`.
        allow_summaries: `False` removes `prompt`, since the model that writes a summary may know the future.
    """

    name = "backfetch"
    description = described_by(describe_fetch)
    _main_argument = "url"

    max_chars: int = _DEFAULT_MAX_CHARS
    allow_summaries: bool = True

    def __post_init__(self) -> None:
        read_count(self.max_chars, "max_chars")
        super().__post_init__()
        self._require(self._client.can_fetch, "fetch")

    @property
    def arguments_model(self) -> type[BaseModel]:
        if self.allow_summaries:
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
        prompt = arguments.text("prompt") if self.allow_summaries else None
        return {"prompt": prompt, **self._domain_filter.as_arguments()}

    def _show(self, page: Page, offset: int) -> ToolResult:
        return _result(render_page(page, offset, self.max_chars), page.model_dump(mode="json"))


def make_tools(
    *,
    client: BackSearchClient | None = None,
    as_of: AsOf = None,
    k: int | None = None,
    allowed_domains: Collection[str] | None = None,
    blocked_domains: Collection[str] | None = None,
    expose_as_of: bool = False,
    max_chars: int = _DEFAULT_MAX_CHARS,
    allow_summaries: bool = True,
    optional: bool = False,
    max_age_days: float | None = None,
    half_life_days: float | None = None,
) -> list[Tool]:
    """The search tool and the fetch tool, or the one of them that the client's sources can serve.

    Args:
        client: The client to call. Default: a shared one, built from the environment.
        as_of: A date of the tools' own, or a function that returns one at each call.
        k: How many hits a search returns, and the most that the model may ask for.
        allowed_domains: The only sites that the model may see, subdomains included.
        blocked_domains: Sites that the model may not see.
        expose_as_of: Whether the model gets an `as_of` argument.
        max_chars: The most text in one answer of the fetch tool.
        allow_summaries: `False` removes the fetch tool's `prompt`.
        optional: With no client and no source in the environment, return no tools instead of raising.
        max_age_days: Find only documents this recent at the cutoff. The model may ask for a lower limit.
        half_life_days: Prefer recent documents: a score is halved for each such period of age.
    """
    if optional and client is None and not is_configured():
        return []
    client = read_client(client)
    shared: dict[str, Any] = {
        "client": client,
        "as_of": as_of,
        "allowed_domains": allowed_domains,
        "blocked_domains": blocked_domains,
        "expose_as_of": expose_as_of,
    }
    tools: list[Tool] = []
    if client.can_search:
        tools.append(SearchTool(k=k, max_age_days=max_age_days, half_life_days=half_life_days, **shared))
    if client.can_fetch:
        tools.append(FetchTool(max_chars=max_chars, allow_summaries=allow_summaries, **shared))
    return tools
