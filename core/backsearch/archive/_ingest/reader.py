"""Reading a capture from a user's row or document."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, tzinfo
from typing import Any

from backsearch._dates import DateOrder
from backsearch._errors import ConfigurationError, InvalidRequestError
from backsearch._rows import ABSENT, look_up
from backsearch._support.domains import DomainFilter
from backsearch._support.options import encodable
from backsearch.archive._capture import Capture
from backsearch.archive._ingest.times import TimeReader

FIELDS = ("url", "title", "text", "crawl_date", "publish_date")
MAX_TEXT_CHARS = 10_000_000
MAX_TITLE_CHARS = 10_000
MAX_URL_CHARS = 8_000

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class CaptureReader:
    """Reads the captures of one import, with the user's column names, date options and domain lists."""

    columns: Mapping[str, str]
    times: TimeReader
    domains: DomainFilter
    never_found: set[str]
    """Optional fields that were mapped to a column which no row so far has had."""

    @classmethod
    def from_options(
        cls,
        columns: Mapping[str, str] | None,
        tz: str | tzinfo | None,
        *,
        date_order: DateOrder | None = None,
        midnight_is_day: bool | None = None,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
    ) -> "CaptureReader":
        """Check the arguments of `Archive.add`, and make a reader from them."""
        columns = dict(columns or {})
        for field, column in columns.items():
            if field not in FIELDS or not isinstance(column, str):
                raise ConfigurationError(
                    f"Cannot map {field!r} to {column!r}: a mapping goes from one of "
                    f"{', '.join(FIELDS)} to the name of your column."
                )
        return cls(
            columns,
            TimeReader(tz, date_order, midnight_is_day),
            domain_filter(allowed_domains, blocked_domains),
            never_found={"title", "publish_date"}.intersection(columns),
        )

    def is_filtered(self, source: object) -> bool:
        """Whether the domain lists leave a row out. One without a URL is left for `read` to report."""
        if not (self.domains.allowed or self.domains.blocked):
            return False
        try:
            return not self.domains.admits(self._url(_as_row(source)))
        except ValueError:
            return False

    def read(self, source: object) -> Capture:
        """Raises `ValueError` with what is wrong with the row."""
        row = _as_row(source)
        url = self._url(row)
        title = _text("title", self._optional(row, "title"), MAX_TITLE_CHARS).strip()
        text = _text("text", self._required(row, "text"), MAX_TEXT_CHARS)
        if not title and not text.strip():
            raise ValueError("it has neither text nor a title")
        crawled = self.times.captured(self._required(row, "crawl_date"))
        return Capture(url, title, text, crawled, self.times.published(self._optional(row, "publish_date")))

    def _url(self, row: Mapping[Any, object]) -> str:
        url = _text("url", self._required(row, "url"), MAX_URL_CHARS).strip()
        if not url or _CONTROL.search(url):
            raise ValueError(f"the url {reprlib.repr(url)} is empty or holds a control character")
        return url

    def _optional(self, row: Mapping[Any, object], field: str) -> object:
        if (value := look_up(row, self.columns.get(field, field))) is ABSENT:
            return None
        self.never_found.discard(field)
        return value

    def _required(self, row: Mapping[Any, object], field: str) -> object:
        column = self.columns.get(field, field)
        if (value := look_up(row, column)) is not ABSENT:
            return value
        advice = f'Name the column with --column {field}=NAME, or columns={{"{field}": NAME}} in Python'
        if field == "crawl_date":
            advice += (
                ". A publication date is never assumed to be the capture date, since pages get edited "
                "later; name it only if you accept that"
            )
        present = ", ".join(str(name)[:40] for name in list(row)[:30])
        raise ValueError(f"there is no {column!r} among its columns ({present}). {advice}")


def domain_filter(allowed: Iterable[str] | None, blocked: Iterable[str] | None) -> DomainFilter:
    """An import's domain lists. A mistake in them is the developer's, and no model can work around it."""
    try:
        return DomainFilter.given(allowed, blocked)
    except InvalidRequestError as error:
        raise ConfigurationError(str(error)) from None


def _as_row(source: Any) -> Mapping[Any, object]:
    if isinstance(source, Mapping):
        return source
    metadata = getattr(source, "metadata", None)
    if isinstance(metadata, Mapping):
        named = {"url": metadata["source"]} if "source" in metadata else {}
        if hasattr(source, "page_content"):  # LangChain
            return {**named, **metadata, "text": source.page_content}
        if hasattr(source, "get_content"):  # LlamaIndex
            return {**named, **metadata, "text": source.get_content()}
    raise ValueError(f"expected a dict or a LangChain or LlamaIndex document, not {type(source).__name__}")


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float | date) and value != value)  # pandas' NaN and NaT


def _text(field: str, value: object, limit: int) -> str:
    if _is_missing(value):
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        raise ValueError(f"its {field} is a {type(value).__name__}, not a string")
    if len(value) > limit:
        raise ValueError(f"its {field} has {len(value):,} characters, and the limit is {limit:,}")
    if "\r" in value:
        value = value.replace("\r\n", "\n").replace("\r", "\n")
    return encodable(value)
