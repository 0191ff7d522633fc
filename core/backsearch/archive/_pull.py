"""What all pulls share: their days, the archive that they fill, and its record of finished parts.

A part is one file or page of the collection. It is recorded only after its captures have been added, and
adding a capture twice changes nothing. So a pull that is killed at any point can simply be run again.
"""

import os
import reprlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import islice

from backsearch._cutoff import real_now
from backsearch._dates import parse_moment
from backsearch._errors import ConfigurationError
from backsearch._support.options import read_path
from backsearch.archive._archive import Archive
from backsearch.archive._format import from_microseconds, record_pull
from backsearch.archive._store import Store

_BATCH_DOCUMENTS = 500

Dates = str | date | Sequence[str | date]


@dataclass(frozen=True)
class PullReport:
    """What one pull did."""

    added: int
    duplicates: int
    """Captures that the archive already held."""
    skipped: tuple[str, ...]
    """What could not be read, and why."""
    filtered: int
    """Pages that the domain lists left out."""
    parts: int
    """The files or daily pages that were to be downloaded."""
    already_pulled: int
    """The files or daily pages that an earlier pull had finished."""
    download_bytes: int
    """The size that was stated before the download."""
    unfinished_from: date | None = None
    """The first day that the collection does not yet list in full. It cannot be searched until it does."""


class Destination:
    """Adds documents and counts them. A missing archive is created only when the download starts."""

    def __init__(self, archive: Archive | str | os.PathLike[str]) -> None:
        self._archive = archive if isinstance(archive, Archive) else None
        self._path = archive.path if isinstance(archive, Archive) else read_path(archive, "archive")
        if self._archive is None and self._path.exists():
            self._archive = Archive(self._path, create=False)
        self._store = Store(self._path)
        self._added = self._duplicates = 0
        self.filtered = 0
        self.skipped: list[str] = []

    def close(self) -> None:
        self._store.close()
        if self._archive is not None:
            self._archive.close()

    def finished_parts(self) -> set[str]:
        if self._archive is None:
            return set()
        with self._store.reading() as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'pulls'").fetchone():
                return set()
            return {name for (name,) in connection.execute("SELECT name FROM pulls")}

    def captures_under(self, url_prefix: str) -> list[tuple[str, datetime, str]]:
        """The URL, time and text of the captures whose URL starts with the prefix."""
        if self._archive is None:
            return []
        with self._store.reading() as connection:
            rows = connection.execute(
                "SELECT url, crawled, text FROM captures WHERE url >= ? AND url < ?",
                (url_prefix, url_prefix + "\U0010ffff"),
            )
            return [(url, from_microseconds(crawled), text) for url, crawled, text in rows]

    @contextmanager
    def filling(self, collection: str, *, lacking: list[date], covered: list[date]) -> Iterator[None]:
        """Refuse searches of the `lacking` days, and allow the `covered` ones if the block ends well."""
        self._created()
        with self._store.writing(long=False) as connection:
            record_pull(connection, collection, lacking, finished=False)
        yield
        with self._store.writing(long=False) as connection:
            record_pull(connection, collection, covered, finished=True)

    def add_part(self, name: str, documents: Iterable[object]) -> None:
        """Add a part's documents, in batches so that no lock is held during a download, then record it."""
        remaining = iter(documents)
        while batch := list(islice(remaining, _BATCH_DOCUMENTS)):
            report = self._created().add(batch, skip_bad=True, midnight_is_day=False)
            self._added += report.added
            self._duplicates += report.duplicates
            self.skipped += [f"{name}: {reason}" for reason in report.skipped]
        with self._store.writing(long=False) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS pulls (name TEXT PRIMARY KEY) WITHOUT ROWID")
            connection.execute("INSERT OR IGNORE INTO pulls VALUES (?)", (name,))

    def report(
        self, *, parts: int, already_pulled: int, download_bytes: int, unfinished_from: date | None = None
    ) -> PullReport:
        counts = self._added, self._duplicates, tuple(self.skipped), self.filtered
        return PullReport(*counts, parts, already_pulled, download_bytes, unfinished_from)

    def _created(self) -> Archive:
        if self._archive is None:
            self._archive = Archive(self._path)
        return self._archive


def read_days(dates: Dates, *, earliest: date) -> list[date]:
    """Every day of a range that lies between a collection's `earliest` day and today."""
    ends = dates.split("..") if isinstance(dates, str) else dates if isinstance(dates, Sequence) else [dates]
    try:
        if len(ends) not in (1, 2):
            raise ValueError("give one day, or the first and the last as in 2025-01-01..2025-01-31")
        first, last = _read_day(ends[0]), _read_day(ends[-1])
        if first > last:
            raise ValueError("the first day is after the last")
        first, last = max(first, earliest), min(last, real_now().date())
        if first > last:
            raise ValueError(f"the collection runs from {earliest} to today")
    except ValueError as reason:
        raise ConfigurationError(f"Cannot pull the dates {reprlib.repr(dates)}: {reason}.") from None
    return [first + timedelta(days=offset) for offset in range((last - first).days + 1)]


def _read_day(value: str | date) -> date:
    moment = parse_moment(value)
    if not isinstance(moment, datetime):
        return moment
    if moment.hour or moment.minute or moment.second or moment.utcoffset():
        raise ValueError("a pull takes whole UTC days, not times")
    return moment.date()


def format_size(size: int) -> str:
    """A number of bytes, such as "1.1 GB"."""
    for unit, power in (("TB", 12), ("GB", 9), ("MB", 6), ("kB", 3)):
        if size >= 10**power:
            return f"{size / 10**power:,.1f} {unit}"
    return f"{size} bytes"


def announce(download: str, already_pulled: int) -> None:
    """State the size of the download, before it starts."""
    done = f" Already pulled: {already_pulled:,}." if already_pulled else ""
    print(f"To download: {download}.{done}", file=sys.stderr, flush=True)
