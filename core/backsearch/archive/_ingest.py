"""Turning users' rows and documents into captures, and adding them all or not at all."""

import re
import reprlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from backsearch._dates import DATE_ORDERS, DateOrder, read_capture_time, read_moment, read_publish_time
from backsearch._errors import BackSearchWarning, ConfigurationError, InvalidRequestError, RowError
from backsearch._rows import ABSENT, look_up
from backsearch._support.domains import DomainFilter
from backsearch._support.options import Domains, encodable, read_choice, read_zone
from backsearch.archive._changes import Writer
from backsearch.archive._format import Capture, to_microseconds

NO_PAGE = object()
"""Stands for the document of a WARC record or a file that is an image, an error, empty or the like."""
FILTERED = object()
"""Stands for a document that the domain lists leave out."""

_SHORT_WRITE_CHARS = 2_000_000

FIELDS = ("url", "title", "text", "crawl_date", "publish_date")
MAX_TEXT_CHARS = 10_000_000
MAX_TITLE_CHARS = 10_000
MAX_URL_CHARS = 8_000

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_UNDATED = (
    "it has no crawl_date. Say from when this text was in force with --date 2026-01-15 (date= in Python). "
    "--date modified takes each file's time of modification, and --git every version in a repository"
)
_TIED = (
    "another version has the same url and date, and only one could be found. Give this one a later date or "
    "a time. If they are parts of one document, pass them in a row, or give each a url such as a.pdf#page=2"
)


class ImportItem(NamedTuple):
    where: str
    """Its position, for error messages."""
    document: object
    payload: str | None = None
    """A WARC payload's digest, by which a revisit record names the text that it saw again."""
    revisit: bool = False
    has_real_time: bool = False
    """Whether a crawler, git or an archive gave its time, so that midnight is an instant and not a day."""
    is_whole_document: bool = False
    """Whether it is a file or a loader's document, which may not share its URL and date with another."""
    file: Path | None = None
    """The file whose time of modification `date="modified"` means."""


class Unread(NamedTuple):
    """Stands for a document that is listed as skipped, but is no reason to stop an import."""

    reason: str


class Withdrawal(NamedTuple):
    url: str
    time: int


class Bookmark(NamedTuple):
    """Where a history ends, so that its next import can go on from there."""

    name: str
    value: str


ImportItems = Iterator[ImportItem | Withdrawal | Bookmark | RowError]
"""An error stands in the place of a bad row, so that `skip_bad` can go on to the next."""


class ImportOptions(Domains, total=False):
    """How to read documents. `Archive.add` describes each option."""

    columns: Mapping[str, str] | None
    date: str | date | None
    tz: str | tzinfo | None
    date_order: DateOrder | None
    midnight_is_day: bool | None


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
    """What was left out, and why: files that need a loader and, with `skip_bad=True`, bad rows."""
    ignored: int = 0
    """Files and WARC records that hold no text: images, errors, and revisits of pages that are not there."""
    tied: int = 0
    """Added captures that differ from another with the same URL and time. Only one of those is visible."""
    filtered: int = 0
    """Documents that `allowed_domains` or `blocked_domains` left out."""
    withdrawn: int = 0
    """Documents that a git history deleted or renamed, or that a copied archive had withdrawn."""


class TimeReader:
    """Turns a row's dates into microseconds since 1970, with the options of `Archive.add`."""

    def __init__(
        self, tz: str | tzinfo | None, date_order: DateOrder | None, midnight_is_day: bool | None
    ) -> None:
        if date_order is not None:
            read_choice(date_order, "date_order", DATE_ORDERS)
        self._zone = None if tz is None else read_zone(tz, "tz")
        self._date_order = date_order
        self._midnight_is_day = midnight_is_day
        self._captures = self._unreadable = 0
        self._first_unreadable = ""

    def captured(self, value: object, *, is_real: bool = False, name: str = "its crawl_date") -> int:
        """A capture time. Raises `ValueError` if it is missing or unreadable."""
        midnight_is_day = not is_real if self._midnight_is_day is None else self._midnight_is_day
        try:
            moment = read_moment(value, date_order=self._date_order)
            instant = read_capture_time(moment, self._zone, midnight_is_day=midnight_is_day)
            if moment and instant and _is_bare_day(moment):
                # Whatever the stated zone, the day may have been UTC's, so the later end counts.
                instant = max(instant, read_capture_time(moment, UTC) or instant)
        except ValueError as reason:
            raise ValueError(f"cannot use {reprlib.repr(str(value))} as {name}: {reason}") from None
        if instant is None:
            raise ValueError(f"{name} is empty, or a placeholder such as 1970-01-01T00:00:00Z")
        self._captures += 1
        return to_microseconds(instant)

    def published(self, value: object) -> int | None:
        """A publication time. It is optional, so an unreadable one is only counted for a warning."""
        try:
            instant = read_publish_time(value, self._zone or UTC, date_order=self._date_order)
        except ValueError as reason:
            if not self._unreadable:
                self._first_unreadable = f"{reprlib.repr(str(value))}: {reason}"
            self._unreadable += 1
            return None
        return None if instant is None else to_microseconds(instant)

    def warn_and_reset(self, source: str) -> None:
        """Warn about the rows read since the last call."""
        if self._unreadable:
            warnings.warn(
                f"{source}: {self._unreadable:,} of {self._captures:,} rows have an unreadable "
                f"publish_date, and are kept without one. The first is {self._first_unreadable}.",
                BackSearchWarning,
                stacklevel=2,
            )
        self._captures = self._unreadable = 0


def _is_bare_day(moment: date) -> bool:
    return not isinstance(moment, datetime) or (moment.utcoffset() is None and moment.time() == time.min)


class CaptureReader:
    """Reads the captures of one import, with the user's column names, date options and domain lists."""

    def __init__(
        self,
        *,
        columns: Mapping[str, str] | None = None,
        date: str | date | None = None,
        tz: str | tzinfo | None = None,
        date_order: DateOrder | None = None,
        midnight_is_day: bool | None = None,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
    ) -> None:
        self.columns = dict(columns or {})
        for field, column in self.columns.items():
            if field not in FIELDS or not isinstance(column, str):
                raise ConfigurationError(
                    f"Cannot map {field!r} to {column!r}: a mapping goes from one of "
                    f"{', '.join(FIELDS)} to the name of your column."
                )
        self.times = TimeReader(tz, date_order, midnight_is_day)
        self.domains = domain_filter(allowed_domains, blocked_domains)
        self.never_found = set(self.columns)
        """The fields that were mapped to a column which no row so far has had."""
        self._dates_by_file = date == "modified"
        try:
            self._date = None if date in (None, "modified") else self.times.captured(date, name="the date")
        except ValueError as reason:
            raise ConfigurationError(f"Check --date (date= in Python): {reason}.") from None

    def column(self, field: str) -> str:
        return self.columns.get(field, field)

    def url_and_date(self, row: Any) -> tuple[object, object]:
        """What a row says of these two, unchecked."""
        return look_up(row, self.column("url")), look_up(row, self.column("crawl_date"))

    def read(self, item: ImportItem) -> Capture | None:
        """The capture, or `None` if the domain lists leave it out. Raises `ValueError` with what is wrong."""
        if not isinstance(row := item.document, Mapping):
            raise ValueError(
                f"expected a dict or a LangChain or LlamaIndex document, not {type(row).__name__}"
            )
        url = self._url(row)
        if not self.domains.admits(url):
            return None
        title = _text("title", self._optional(row, "title"), MAX_TITLE_CHARS).strip()
        text = _text("text", self._required(row, "text"), MAX_TEXT_CHARS)
        if not title and not text.strip():
            raise ValueError("it has neither text nor a title")
        crawled = self._crawled(item, row)
        return Capture(url, title, text, crawled, self.times.published(self._optional(row, "publish_date")))

    def _crawled(self, item: ImportItem, row: Mapping[Any, object]) -> int:
        """The row's own capture time, or else what the `date` option gives."""
        if look_up(row, self.column("crawl_date")) is ABSENT:
            if self._date is not None:
                return self._date
            if self._dates_by_file:
                return self.times.captured(_modified(item.file), is_real=True, name="its file's time")
            if item.is_whole_document and "crawl_date" not in self.columns:
                raise ValueError(_UNDATED)
        return self.times.captured(self._required(row, "crawl_date"), is_real=item.has_real_time)

    def _url(self, row: Mapping[Any, object]) -> str:
        url = _text("url", self._required(row, "url"), MAX_URL_CHARS).strip()
        if not url or _CONTROL.search(url):
            raise ValueError(f"the url {reprlib.repr(url)} is empty or holds a control character")
        return url

    def _optional(self, row: Mapping[Any, object], field: str) -> object:
        if (value := look_up(row, self.column(field))) is ABSENT:
            return None
        self.never_found.discard(field)
        return value

    def _required(self, row: Mapping[Any, object], field: str) -> object:
        column = self.column(field)
        if (value := look_up(row, column)) is not ABSENT:
            self.never_found.discard(field)
            return value
        advice = f'Name the column with --column {field}=NAME, or columns={{"{field}": NAME}} in Python'
        if field == "crawl_date":
            advice += (
                ", or give all rows one date with --date (date=). A publication date is never assumed to be "
                "the capture date, since pages get edited later; name it only if you accept that"
            )
        present = ", ".join(str(name)[:40] for name in list(row)[:30])
        raise ValueError(f"there is no {column!r} among its columns ({present}). {advice}")


def domain_filter(allowed: Iterable[str] | None, blocked: Iterable[str] | None) -> DomainFilter:
    """An import's domain lists. A mistake in them is the developer's, and no model can work around it."""
    try:
        return DomainFilter.given(allowed, blocked)
    except InvalidRequestError as error:
        raise ConfigurationError(str(error)) from None


def _modified(file: Path | None) -> datetime:
    with suppress(OSError):
        if file:
            return datetime.fromtimestamp(file.stat().st_mtime, UTC)
    raise ValueError('it names no file that exists, so date="modified" cannot date it. Give a date instead')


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
    return encodable(value.replace("\r\n", "\n").replace("\r", "\n"))


class _Addition(NamedTuple):
    item: ImportItem
    capture: Capture


_Change = _Addition | Withdrawal | Bookmark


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
        changes = self._changes(items)
        # Read ahead, to learn whether this is a long write, which must not lock readers out.
        head, chars = [], 0
        for change in changes:
            head.append(change)
            if isinstance(change, _Addition):
                chars += len(change.capture.url) + len(change.capture.title) + len(change.capture.text)
            if chars > _SHORT_WRITE_CHARS:
                break
        with adding(long=chars > _SHORT_WRITE_CHARS) as writer:
            self._write(chain(head, changes), writer)
            if (writer.added or writer.duplicates) and self._reader.never_found:
                column = self._reader.columns[min(self._reader.never_found)]
                raise RowError(f"No row has a column named {column!r}. Nothing was added.")
        left_out = tuple(self._skipped), self._ignored, writer.tied, self._filtered
        return AddReport(writer.added, writer.duplicates, *left_out, writer.withdrawn)

    def _changes(self, items: ImportItems) -> Iterator[_Change]:
        for item in items:
            if isinstance(item, RowError):
                self._reject(item)
            elif not isinstance(item, ImportItem):
                yield item
            elif item.document is NO_PAGE:
                self._ignored += 1
            elif isinstance(item.document, Unread):
                self._skipped.append(f"{item.where}: {item.document.reason}.")
            else:
                try:
                    capture = None if item.document is FILTERED else self._reader.read(item)
                except ValueError as reason:
                    self._reject(RowError(f"{item.where}: {reason}."))
                    continue
                if capture is None:
                    self._filtered += 1
                else:
                    yield _Addition(item, capture)

    def _write(self, changes: Iterable[_Change], writer: Writer) -> None:
        revisits = []
        for change in changes:
            match change:
                case Withdrawal(url, time):
                    writer.withdraw(url, time)
                case Bookmark(name, value):
                    writer.bookmark(name, value)
                case _Addition(item, capture) if item.revisit:  # its original may come later
                    revisits.append((item.payload, capture))
                case _Addition(item, capture):
                    if not writer.add(capture, may_tie=not item.is_whole_document):
                        self._reject(RowError(f"{item.where}: {_TIED}."))
                    if item.payload:
                        writer.remember_payload(item.payload, capture)
        for payload, visit in revisits:
            if revisited := writer.revisited(payload, visit):
                writer.add(revisited)
            else:
                self._ignored += 1

    def _reject(self, error: RowError) -> None:
        if not self._skip_bad:
            raise RowError(f"{error} Nothing was added.") from None
        self._skipped.append(str(error))
