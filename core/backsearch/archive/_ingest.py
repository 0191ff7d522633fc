"""Turning users' rows and documents into captures, and adding them all or not at all."""

import re
import reprlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from itertools import chain
from typing import Any, NamedTuple

from backsearch._dates import (
    DateOrder,
    check_date_order,
    end_of_stamped_day,
    parse_zone,
    read_capture_time,
    read_moment,
    read_publish_time,
)
from backsearch._errors import BackSearchWarning, ConfigurationError, InvalidRequestError, RowError
from backsearch._rows import ABSENT, look_up
from backsearch._support.domains import DomainFilter
from backsearch._support.options import encodable
from backsearch.archive._changes import Writer
from backsearch.archive._format import Capture, to_microseconds

NO_PAGE = object()
"""Stands for the document of a WARC record that is an image, an error or the like."""
FILTERED = object()
"""Stands for a document that the domain lists leave out."""

_SHORT_WRITE_CHARS = 2_000_000

FIELDS = ("url", "title", "text", "crawl_date", "publish_date")
MAX_TEXT_CHARS = 10_000_000
MAX_TITLE_CHARS = 10_000
MAX_URL_CHARS = 8_000

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class ImportItem(NamedTuple):
    where: str
    """Its position, for error messages."""
    document: object
    payload: str | None = None
    """A WARC payload's digest, by which a revisit record names the text that it saw again."""
    revisit: bool = False


ImportItems = Iterator[ImportItem | RowError]
"""An error stands in the place of a bad row, so that `skip_bad` can go on to the next."""


class RawPage(NamedTuple):
    """A WARC record's page, before its text has been extracted."""

    where: str
    url: str
    crawl_date: str | None
    payload: str | None
    content_type: str | None
    body: bytes
    is_wet: bool


@dataclass(frozen=True)
class AddReport:
    """What one `add` or `import_file` did."""

    added: int
    duplicates: int
    """Captures that the archive already held."""
    skipped: tuple[str, ...] = ()
    """With `skip_bad=True`: where each bad row was, and what was wrong with it."""
    ignored: int = 0
    """WARC records that hold no page: images, errors, and revisits of pages that were not imported."""
    tied: int = 0
    """Added captures that differ from another with the same URL and time. Only one of those is visible."""
    filtered: int = 0
    """Documents that `allowed_domains` or `blocked_domains` left out."""


@dataclass
class _Counts:
    captures: int = 0
    midnights: int = 0
    unreadable_publish_dates: int = 0
    first_unreadable: str = ""


class TimeReader:
    """Turns a row's dates into microseconds since 1970, with the options of `Archive.add`."""

    def __init__(
        self, tz: str | tzinfo | None, date_order: DateOrder | None, midnight_is_day: bool | None
    ) -> None:
        try:
            self._zone = None if tz is None else parse_zone(tz)
            check_date_order(date_order)
        except ValueError as reason:
            raise ConfigurationError(f"{reason}.") from None
        self._date_order = date_order
        self._midnight_is_day = midnight_is_day
        self._counts = _Counts()

    def captured(self, value: object) -> int:
        """A capture time. Raises `ValueError` if it is missing or unreadable."""
        try:
            moment = read_moment(value, date_order=self._date_order)
            instant = read_capture_time(moment, self._zone, midnight_is_day=bool(self._midnight_is_day))
            if moment and instant and _is_bare_day(moment):
                # Whatever the stated zone, the day may have been UTC's, so the later end counts.
                instant = max(instant, read_capture_time(moment, UTC) or instant)
            elif isinstance(moment, datetime) and moment.utcoffset() is not None:
                self._counts.midnights += end_of_stamped_day(moment, self._zone or UTC) is not None
        except ValueError as reason:
            raise ValueError(f"cannot use {reprlib.repr(str(value))} as its crawl_date: {reason}") from None
        if instant is None:
            raise ValueError("its crawl_date is empty, or a placeholder such as 1970-01-01T00:00:00Z")
        self._counts.captures += 1
        return to_microseconds(instant)

    def published(self, value: object) -> int | None:
        """A publication time. It is optional, so an unreadable one is only counted for a warning."""
        try:
            instant = read_publish_time(value, self._zone or UTC, date_order=self._date_order)
        except ValueError as reason:
            self._counts.unreadable_publish_dates += 1
            if not self._counts.first_unreadable:
                self._counts.first_unreadable = f"{reprlib.repr(str(value))}: {reason}"
            return None
        return None if instant is None else to_microseconds(instant)

    def warn_and_reset(self, source: str, *, fewest_midnights: int | None) -> None:
        """Warn about the rows read since the last call. With `fewest_midnights=None`, midnights are fine."""
        counts, self._counts = self._counts, _Counts()
        if (
            self._midnight_is_day is None
            and fewest_midnights is not None
            and counts.midnights >= max(fewest_midnights, counts.captures // 2 + 1)
        ):
            _warn(
                f"{source}: {counts.midnights:,} of {counts.captures:,} capture times are exactly midnight. "
                "If they stand for whole days, each document will be found up to a day too early. In that "
                "case, import them into a new archive with --midnight-is-day (midnight_is_day=True in "
                "Python). If they are real times, say so with --no-midnight-is-day (midnight_is_day=False)."
            )
        if counts.unreadable_publish_dates:
            _warn(
                f"{source}: {counts.unreadable_publish_dates:,} of {counts.captures:,} rows have an "
                f"unreadable publish_date, and are kept without one. The first is {counts.first_unreadable}."
            )


def _is_bare_day(moment: date) -> bool:
    return not isinstance(moment, datetime) or (moment.utcoffset() is None and moment.time() == time.min)


def _warn(message: str) -> None:
    warnings.warn(message, BackSearchWarning, stacklevel=2)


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


class Ingest:
    """One import: reads captures from items, hands them to a writer, and reports what it left out."""

    def __init__(self, reader: CaptureReader, *, skip_bad: bool) -> None:
        self._reader = reader
        self._skip_bad = skip_bad
        self._skipped: list[str] = []
        self._ignored = 0
        self._filtered = 0

    def run(self, items: ImportItems, adding: Callable[..., AbstractContextManager[Writer]]) -> AddReport:
        """`adding(long=...)` opens the transaction."""
        captures = self._captures(items)
        # Read ahead, to learn whether this is a long write, which must not lock readers out.
        head, chars = [], 0
        for item, capture in captures:
            head.append((item, capture))
            chars += len(capture.url) + len(capture.title) + len(capture.text)
            if chars > _SHORT_WRITE_CHARS:
                break
        with adding(long=chars > _SHORT_WRITE_CHARS) as writer:
            revisits = []
            for item, capture in chain(head, captures):
                if item.revisit:  # its original may come later
                    revisits.append((item.payload, capture))
                    continue
                writer.add(capture)
                if item.payload:
                    writer.remember_payload(item.payload, capture)
            for payload, visit in revisits:
                if revisited := writer.revisited(payload, visit):
                    writer.add(revisited)
                else:
                    self._ignored += 1
            if (writer.added or writer.duplicates) and self._reader.never_found:
                column = self._reader.columns[min(self._reader.never_found)]
                raise RowError(f"No row has a column named {column!r}. Nothing was added.")
        if writer.tied and not isinstance(head[0][0].document, Mapping):  # as loaders and splitters make them
            warnings.warn(
                f"{writer.tied} documents have the source and date of another, and only one of each such "
                "group can be found. Add whole documents, or give each part its own url, like a.pdf#page=2.",
                BackSearchWarning,
                stacklevel=4,
            )
        return AddReport(
            writer.added, writer.duplicates, tuple(self._skipped), self._ignored, writer.tied, self._filtered
        )

    def _captures(self, items: ImportItems) -> Iterator[tuple[ImportItem, Capture]]:
        for item in items:
            if isinstance(item, RowError):
                self._reject(item)
            elif item.document is NO_PAGE:
                self._ignored += 1
            elif item.document is FILTERED:
                self._filtered += 1
            else:
                try:
                    capture = self._reader.read(item.document)
                except ValueError as reason:
                    self._reject(RowError(f"{item.where}: {reason}."))
                else:
                    yield item, capture

    def _reject(self, error: RowError) -> None:
        if not self._skip_bad:
            raise RowError(f"{error} Nothing was added.") from None
        self._skipped.append(str(error))
