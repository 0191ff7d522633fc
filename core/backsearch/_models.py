"""What calls return and runs record. Fields that a source adds are kept, in `model_extra`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema

from backsearch._cutoff import Cutoff
from backsearch._errors import MissingExtraError

_REPR_CHARS = 120
_REPR_ITEMS = 3

_CutoffField = Annotated[
    Cutoff,
    PlainValidator(Cutoff.parse),
    PlainSerializer(str),
    WithJsonSchema({"type": "string"}),
]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        # A notebook prints the last value of a cell, and a page may be 50,000 characters long.
        for name, value in super().__repr_args__():
            if isinstance(value, str) and len(value) > _REPR_CHARS:
                yield name, f"{value[:_REPR_CHARS]}... ({len(value):,} characters)"
            elif isinstance(value, list) and len(value) > _REPR_ITEMS:
                yield name, [*value[:_REPR_ITEMS], f"... ({len(value):,} in all)"]
            else:
                yield name, value


class _Document(_Frozen):
    url: str
    title: str
    host: str
    crawl_date: datetime
    publish_date: datetime | None = None


class Hit(_Document):
    """One search result.

    Attributes:
        url: The page's address, which a fetch takes as it is.
        title: Its title, which may be empty.
        host: The host name in `url`.
        crawl_date: When it was captured, in UTC. The cutoff applies to this.
        publish_date: When it was published, if that is known and not after the cutoff.
        snippet: The part of its text that matches the query.
        score: How well it matches, for comparing the hits of one search.
    """

    snippet: str
    score: float
    source: str | None = None
    """The name of the source that it came from."""


class SearchResult(_Frozen):
    """The hits for a query, best first, and the cutoff that was applied."""

    query: str
    as_of: _CutoffField
    hits: list[Hit]
    mode: str | None = None
    note: str | None = None
    """Why there are few hits or none, if that is not for want of matches. It is safe to show a model."""

    def to_dataframe(self) -> Any:
        """The hits as a pandas data frame, a row for each."""
        return data_frame([hit.model_dump() for hit in self.hits], Hit.model_fields)


class Page(_Document):
    """The latest capture of a URL at a cutoff."""

    as_of: _CutoffField
    text: str
    summary: str | None = None
    summary_kind: Literal["summary", "excerpts"] | None = None
    """Whether a model wrote `summary`, or it is passages quoted from `text`."""
    redirect_to: str | None = None
    """Where the page pointed, if what was captured is a redirect."""
    source: str | None = None
    """The name of the source that it came from."""


class Evidence(_Frozen):
    """One document or table that was served. `sha256` hashes the snippet, the page's text or the rows."""

    url: str
    title: str
    crawl_date: datetime
    as_of: _CutoffField
    query: str | None
    """`None` for a fetched page."""
    sha256: str
    source: str | None = None
    """The name of the source, or of the pinned tool, that served it."""
    rows: int | None = None
    """How many rows a table has. Its `crawl_date` is when the last of them became known."""
    first_date: date | None = None
    """The day that a table's earliest row is dated."""
    last_date: date | None = None
    """The day that its latest row is dated."""


@dataclass(frozen=True)
class ToolCall:
    """One call of a tool or retriever inside a block.

    Args:
        name: The tool's name, or the retriever's class.
        kind: Whether it is a tool or a retriever.
        pinning: What held it to the cutoff. `"built_in"` is one of ours, `"filtered"` had its rows checked
            by date, `"date_arg"` was given the date but not checked, `"trusted"` was vouched for,
            `"wrapper"` only calls what is pinned, `"web"` was answered by the block's `web=` source,
            `"replaced"` gave a text from `pins=` and did not run, and `"unpinned"` had nothing.
        arguments: What it was called with, as text.
    """

    name: str
    kind: Literal["tool", "retriever"]
    pinning: Literal["built_in", "filtered", "date_arg", "trusted", "wrapper", "web", "replaced", "unpinned"]
    arguments: str = ""


class Usage(_Frozen):
    """What a client or a block has used so far.

    Attributes:
        searches: Searches that a source answered, and not a cache.
        fetches: Fetches that a source answered with a page, and not a cache.
        failed_fetches: Fetches of a page that has no capture or cannot be read.
        cache_hits: Searches and fetches that a cache answered.
        withheld: Documents and rows that were held back, for being later, undated or on a blocked domain.
        input_tokens: The tokens sent in the model calls that were really made.
        output_tokens: The tokens that those calls generated.
    """

    searches: int = 0
    fetches: int = 0
    failed_fetches: int = 0
    cache_hits: int = 0
    withheld: int = 0
    cost: Decimal = Decimal(0)
    """Dollars for searches and fetches."""
    unanswered_cost: Decimal = Decimal(0)
    """Dollars for requests that were sent and have had no answer, which may have been billed."""
    model_calls: int = 0
    """Calls of a language model that were really made, and not answered from a cache."""
    input_tokens: int = 0
    output_tokens: int = 0
    model_cost: Decimal | None = Decimal(0)
    """Dollars for those calls, or `None` if the price of any is unknown."""

    def __add__(self, other: "Usage") -> "Usage":
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in Usage.model_fields}
        return Usage.model_validate(
            {name: None if None in pair else sum(pair) for name, pair in pairs.items()}
        )


def data_frame(rows: list[dict[str, Any]], columns: Iterable[str]) -> Any:
    """A pandas data frame of the rows. `columns` are those that it has if there are no rows."""
    try:
        import pandas  # type: ignore[import-untyped, unused-ignore]
    except ModuleNotFoundError as error:
        raise MissingExtraError("to_dataframe() needs pandas. Run: pip install pandas") from error
    return pandas.DataFrame(rows, columns=None if rows else list(columns))
