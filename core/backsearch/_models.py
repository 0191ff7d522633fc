"""What calls return and runs record. Fields that a source adds are kept, in `model_extra`."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, WithJsonSchema

from backsearch._cutoff import Cutoff

_CutoffField = Annotated[
    Cutoff,
    PlainValidator(lambda value: Cutoff.parse(value)),
    PlainSerializer(str),
    WithJsonSchema({"type": "string"}),
]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class _Document(_Frozen):
    url: str
    title: str
    host: str
    crawl_date: datetime
    publish_date: datetime | None = None


class Hit(_Document):
    """One search result."""

    snippet: str
    score: float


class SearchResult(_Frozen):
    """The hits for a query, best first, and the cutoff that was applied."""

    query: str
    as_of: _CutoffField
    hits: list[Hit]
    mode: str | None = None


class Page(_Document):
    """The latest capture of a URL at a cutoff."""

    as_of: _CutoffField
    text: str
    summary: str | None = None
    summary_kind: Literal["summary", "excerpts"] | None = None
    """Whether a model wrote `summary`, or it is passages quoted from `text`."""
    redirect_to: str | None = None
    """Where the page pointed, if what was captured is a redirect."""


class Evidence(_Frozen):
    """One document that was served. `sha256` hashes the snippet or the page's text."""

    url: str
    title: str
    crawl_date: datetime
    as_of: _CutoffField
    query: str | None
    """`None` for a fetched page."""
    sha256: str


class Usage(_Frozen):
    """What a client or a block has used so far."""

    searches: int = 0
    fetches: int = 0
    failed_fetches: int = 0
    cache_hits: int = 0
    withheld: int = 0
    cost: Decimal = Decimal(0)
