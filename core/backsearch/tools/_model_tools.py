"""The two tools a model calls."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import BaseModel
from pydantic_core import to_json

from backsearch._block import guard
from backsearch._client import BackSearchClient
from backsearch._cutoff import Cutoff, CutoffLike, earliest
from backsearch._errors import InvalidRequestError, MissingCutoffError, RecoverableError
from backsearch._models import Page, SearchResult
from backsearch._support.domains import DomainFilter
from backsearch._support.options import read_count
from backsearch.tools import _schemas
from backsearch.tools._arguments import Arguments
from backsearch.tools._default_client import is_configured
from backsearch.tools._options import Scoped
from backsearch.tools._pinning import AsOf, resolve_cutoff
from backsearch.tools._rendering import render_page, render_search

_DEFAULT_K = 5
_MAX_K = 20
_DEFAULT_MAX_CHARS = 15_000


@dataclass(frozen=True)
class ToolResult:
    """A tool's answer."""

    content: str
    """Compact JSON, for the model."""
    data: dict[str, Any]
    """The whole result as plain JSON values, for the program."""
    is_error: bool = False


def _result(shown: dict[str, Any], data: dict[str, Any], *, is_error: bool = False) -> ToolResult:
    return ToolResult(to_json(shown).decode(), data, is_error)


def _error_result(error: RecoverableError) -> ToolResult:
    return _result({"error": str(error)}, {"error": str(error)}, is_error=True)


@dataclass(frozen=True, kw_only=True)
class Tool(Scoped, ABC):
    """What `SearchTool` and `FetchTool` have in common.

    A recoverable error comes back as a result marked `is_error`. A fatal one is raised, and fails the block.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    _main_argument: ClassVar[str]

    expose_as_of: bool = False

    @property
    @abstractmethod
    def arguments_model(self) -> type[BaseModel]:
        """The arguments as a pydantic model, to describe them by. `call` is more lenient than it."""

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments as a JSON schema."""
        schema = self.arguments_model.model_json_schema()
        return {key: schema[key] for key in ("type", "properties", "required")}

    def cutoff(self, *as_of: CutoffLike | None) -> Cutoff | None:
        """The date the developer has fixed for a call made now; `None` if it is left to the model."""
        with guard(any_error=True):
            return self._fixed_cutoff(as_of)

    def _fixed_cutoff(self, as_of: Sequence[CutoffLike | None]) -> Cutoff | None:
        try:
            return resolve_cutoff(self.as_of, *as_of)
        except MissingCutoffError:
            if self.expose_as_of:
                return None
            raise

    def call(self, arguments: Mapping[str, Any] | str, *as_of: CutoffLike | None) -> ToolResult:
        """Answer a model's `arguments`. `as_of` are dates from the framework; the earliest counts."""
        with guard(any_error=True):
            try:
                return self._answer(*self._read(arguments, as_of))
            except RecoverableError as error:
                return _error_result(error)

    async def acall(self, arguments: Mapping[str, Any] | str, *as_of: CutoffLike | None) -> ToolResult:
        """The async form of `call`."""
        with guard(any_error=True):
            try:
                return await self._aanswer(*self._read(arguments, as_of))
            except RecoverableError as error:
                return _error_result(error)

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
class SearchTool(Tool):
    """`backsearch(query, k, allowed_domains, blocked_domains)`. A given `k` is default and ceiling."""

    name = "backsearch"
    description = (
        "Search a news archive as it stood on the current date. Returns JSON: the date used (as_of) and hits "
        "with url, title, crawl_date and snippet. No hits means nothing matching had been captured by then."
    )
    _main_argument = "query"

    k: int | None = None

    def __post_init__(self) -> None:
        if self.k is not None:
            read_count(self.k, "k")
        super().__post_init__()

    @property
    def arguments_model(self) -> type[BaseModel]:
        return _schemas.DatedSearchArguments if self.expose_as_of else _schemas.SearchArguments

    def _domains_for(self, arguments: Arguments) -> DomainFilter:
        asked = arguments.domains("allowed_domains"), arguments.domains("blocked_domains")
        return self._domains.narrowed_by(DomainFilter.given(*asked)) if any(asked) else self._domains

    def _answer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult:
        return self._show(self._client.search(arguments.main(), as_of=cutoff, **self._options(arguments)))

    async def _aanswer(self, arguments: Arguments, cutoff: Cutoff) -> ToolResult:
        options = self._options(arguments)
        return self._show(await self._client.asearch(arguments.main(), as_of=cutoff, **options))

    def _options(self, arguments: Arguments) -> dict[str, Any]:
        asked = arguments.whole_number("k")
        k = self.k or _DEFAULT_K if asked is None else asked
        return {"k": max(1, min(k, self.k or _MAX_K, _MAX_K)), **self._domains_for(arguments).as_arguments()}

    def _show(self, result: SearchResult) -> ToolResult:
        return _result(
            render_search(result), result.model_dump(mode="json", include={"query", "as_of", "hits"})
        )


@dataclass(frozen=True, kw_only=True)
class FetchTool(Tool):
    """`backfetch(url, prompt, offset)`. `allow_summaries=False` removes `prompt`."""

    name = "backfetch"
    description = (
        "Read a page from the archive as it stood on the current date. Use a URL that a search returned. "
        "Returns JSON with the page's text; if it is truncated, call again with offset set to next_offset."
    )
    _main_argument = "url"

    max_chars: int = _DEFAULT_MAX_CHARS
    allow_summaries: bool = True

    def __post_init__(self) -> None:
        read_count(self.max_chars, "max_chars")
        super().__post_init__()

    @property
    def arguments_model(self) -> type[BaseModel]:
        if self.allow_summaries:
            return _schemas.DatedFetchArguments if self.expose_as_of else _schemas.FetchArguments
        return _schemas.DatedPlainFetchArguments if self.expose_as_of else _schemas.PlainFetchArguments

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
        return {"prompt": prompt, **self._domains.as_arguments()}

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
) -> list[Tool]:
    """Both tools. With no source that is an error, or no tools if `optional`."""
    if optional and client is None and not is_configured():
        return []
    shared: dict[str, Any] = {
        "client": client,
        "as_of": as_of,
        "allowed_domains": allowed_domains,
        "blocked_domains": blocked_domains,
        "expose_as_of": expose_as_of,
    }
    return [
        SearchTool(k=k, **shared),
        FetchTool(max_chars=max_chars, allow_summaries=allow_summaries, **shared),
    ]
