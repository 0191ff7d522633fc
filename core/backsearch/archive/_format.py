"""What an archive's file holds: its tables in each format version, its captures, and its settings."""

import secrets
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Literal, NamedTuple, Self

from backsearch._dates import read_moment
from backsearch._errors import ConfigurationError
from backsearch._support.sqlite import FileFormat, format_version
from backsearch._text.terms import tokenizer_version
from backsearch.archive._embeddings import Embedder, load_embedder

_FORMAT_1 = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    f"INSERT INTO settings VALUES ('tokenizer', '{tokenizer_version()}'), ('revision', '')",
    """CREATE TABLE captures (
        id INTEGER PRIMARY KEY, url TEXT NOT NULL, crawled INTEGER NOT NULL, digest BLOB NOT NULL,
        page INTEGER NOT NULL, published INTEGER, title TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE UNIQUE INDEX captures_by_url ON captures (url, crawled, digest)",
    "CREATE TABLE hosts (id INTEGER PRIMARY KEY, reversed TEXT NOT NULL UNIQUE)",
    """CREATE TABLE segments (
        first INTEGER PRIMARY KEY, size INTEGER NOT NULL, bits INTEGER NOT NULL, facts BLOB NOT NULL)""",
    "CREATE TABLE blocks (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE payloads (digest TEXT PRIMARY KEY, capture INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
)
_ADDED_IN_FORMAT_2 = (
    "ALTER TABLE vectors ADD COLUMN spans BLOB",
    # Lets a search by age read these dates without reading every text.
    "CREATE INDEX captures_published_earlier ON captures (published, crawled) WHERE published < crawled",
)
_ADDED_IN_FORMAT_3 = (
    "CREATE TABLE withdrawals (url TEXT, withdrawn INTEGER, PRIMARY KEY (url, withdrawn)) WITHOUT ROWID",
)
_ADDITIONS = {2: _ADDED_IN_FORMAT_2, 3: _ADDED_IN_FORMAT_3}

# There is no migration on opening: an archive may be large or read-only, so each format is read as it is.
FORMAT = FileFormat(
    name="archive",
    application_id=int.from_bytes(b"BSAR"),
    version=3,
    schema=(*_FORMAT_1, *_ADDED_IN_FORMAT_2, *_ADDED_IN_FORMAT_3),
)

SELECT_CAPTURE = "SELECT url, title, text, crawled, published FROM captures"
"""The start of a query whose rows have the fields of a `Capture`."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

PLACEHOLDERS_END = 86_400_000_000
"""No placeholder is later than the first day of 1970."""

Version = tuple[str, datetime, bool]

GIT_BOOKMARK = "git "
_PULLING = "pulling "


def move_to_format(connection: sqlite3.Connection, needed: int) -> None:
    """Call this in a transaction that stores something which older formats cannot hold. No result changes."""
    for version in range(format_version(connection) + 1, needed + 1):
        for statement in _ADDITIONS[version]:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {version}")


def has_withdrawals(connection: sqlite3.Connection) -> bool:
    """Whether the file has a table for them."""
    return format_version(connection) >= 3


def to_microseconds(instant: datetime) -> int:
    return (instant - _EPOCH) // _MICROSECOND


def from_microseconds(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


def is_placeholder(microseconds: int) -> bool:
    """Whether a time stands for "no date". Release 0.1.0 stored such captures, and they are never visible."""
    return microseconds < PLACEHOLDERS_END and read_moment(from_microseconds(microseconds)) is None


class Capture(NamedTuple):
    """One copy of a page. Times are microseconds since 1970, UTC."""

    url: str
    title: str
    text: str
    crawled: int
    published: int | None

    def digest(self) -> bytes:
        """Identifies the capture, and settles ties the same way whatever order things were added in."""
        head = f"{self.crawled} {self.published} {len(self.url)} {len(self.title)} {self.url}{self.title}"
        return sha256((head + self.text).encode()).digest()[:16]


def read_versions(connection: sqlite3.Connection) -> tuple[Version, ...]:
    """Each URL and time from which something else is in force, in order, and whether that is a withdrawal."""
    query = "SELECT DISTINCT url, crawled FROM captures"
    history = {(url, time): False for url, time in connection.execute(query) if not is_placeholder(time)}
    if has_withdrawals(connection):  # one ends even a capture of the same instant
        history |= dict.fromkeys(connection.execute("SELECT url, withdrawn FROM withdrawals"), True)
    return tuple((url, from_microseconds(time), gone) for (url, time), gone in sorted(history.items()))


def capture_in_force(connection: sqlite3.Connection, url: str, cutoff: int) -> Capture | None:
    """A URL's latest capture at a cutoff, unless it has been withdrawn by then."""
    query = f"{SELECT_CAPTURE} WHERE url = ? AND crawled <= ? ORDER BY crawled DESC, digest DESC"
    with closing(connection.execute(query, (url, cutoff))) as rows:
        capture = next((each for each in map(Capture._make, rows) if not is_placeholder(each.crawled)), None)
    return None if capture is None or is_withdrawn(connection, url, capture.crawled, cutoff) else capture


def is_withdrawn(connection: sqlite3.Connection, url: str, first: int, last: int) -> bool:
    """Whether a URL has a withdrawal between two times, both included."""
    query = "SELECT 1 FROM withdrawals WHERE url = ? AND withdrawn BETWEEN ? AND ?"
    return has_withdrawals(connection) and bool(connection.execute(query, (url, first, last)).fetchone())


def fingerprint_at(connection: sqlite3.Connection, cutoff: int) -> str:
    """A hash of the digests of the captures that are in force at a cutoff."""
    rows = connection.execute(
        "SELECT url, crawled, digest FROM captures WHERE crawled <= ? ORDER BY url, crawled, digest",
        (cutoff,),
    )
    latest = {row[0]: row for row in rows if not is_placeholder(row[1])}
    if has_withdrawals(connection):
        query = "SELECT url, max(withdrawn) FROM withdrawals WHERE withdrawn <= ? GROUP BY url"
        for url, withdrawn in connection.execute(query, (cutoff,)):
            if url in latest and latest[url][1] <= withdrawn:
                del latest[url]
    return sha256(b"".join(digest for _, _, digest in latest.values())).hexdigest()


@dataclass(frozen=True)
class Settings:
    """The `settings` table as one transaction saw it. `path` is for messages."""

    path: Path
    revision: str
    """Changes whenever the captures do, which tells readers to load the index again."""
    tokenizer: str
    model: str | None
    model_sha256: str | None
    by_passage: bool
    """Whether each passage has a vector. Format 1 embedded only the opening of each capture."""
    unfinished_pull: tuple[str, str] | None
    """The earliest day that a pull has begun and not finished, as YYYY-MM-DD, and its collection."""

    @classmethod
    def read(cls, connection: sqlite3.Connection, path: Path) -> Self:
        values = dict(connection.execute("SELECT name, value FROM settings"))
        pulling = [(day, name.split()[1]) for name, day in values.items() if name.startswith(_PULLING)]
        return cls(
            path,
            values["revision"],
            values["tokenizer"],
            values.get("model"),
            values.get("model_sha256"),
            by_passage=values.get("embedded") == "passages",
            unfinished_pull=min(pulling, default=None),
        )

    def embedder(self, given: Embedder | None) -> Embedder | None:
        """The archive's model, if it has one. A `given` model is used in its place if the weights match."""
        if self.model is None:
            return None
        embedder = given or load_embedder(self.model)
        if embedder.checksum != self.model_sha256:
            raise ConfigurationError(
                f"{self.path} was built with other weights ({self.model}) than {embedder.name} has. "
                "Import it into a new archive: backsearch archive add NEW OLD --hybrid"
            )
        return embedder

    def tokenizer_problem(self) -> str | None:
        if self.tokenizer == tokenizer_version():
            return None
        return (
            f"{self.path} was indexed with tokenizer {self.tokenizer}, and this installation has "
            f"{tokenizer_version()} (another PyStemmer?), so searches may miss some words. "
            "Index it again: backsearch archive upgrade ARCHIVE"
        )

    def pull_problem(self, last_day: date) -> str | None:
        """Why the captures up to `last_day` are not all there, if they are not. It names no later day."""
        if self.unfinished_pull is None or self.unfinished_pull[0] > last_day.isoformat():
            return None
        day, collection = self.unfinished_pull
        return (
            f"A pull of {collection} into {self.path} has not finished, so captures from {day} on may be "
            "missing. Wait for it, or run the same pull again. To settle for what is there, copy the "
            "archive: backsearch archive add NEW OLD --skip-bad"
        )


def record_model(connection: sqlite3.Connection, embedder: Embedder) -> None:
    record_settings(connection, model=embedder.name, model_sha256=embedder.checksum, embedded="passages")


def record_change(connection: sqlite3.Connection) -> None:
    record_settings(connection, revision=secrets.token_hex(8))


def record_pull(
    connection: sqlite3.Connection, collection: str, days: Iterable[date], *, finished: bool
) -> None:
    """Each day has a row, so that pulls of other ranges can finish what one has begun."""
    rows = {f"{_PULLING}{collection} {day}": day.isoformat() for day in days}
    if finished:
        connection.executemany("DELETE FROM settings WHERE name = ?", [(name,) for name in rows])
    else:
        record_settings(connection, **rows)


def read_bookmarks(connection: sqlite3.Connection) -> dict[str, str]:
    """The last commit, and its time, of each git history that has been imported."""
    return dict(
        connection.execute("SELECT name, value FROM settings WHERE name GLOB ?", (f"{GIT_BOOKMARK}*",))
    )


def record_settings(connection: sqlite3.Connection, **values: str) -> None:
    connection.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", values.items())


@dataclass(frozen=True)
class ArchiveInfo:
    """What an archive holds."""

    captures: int
    urls: int
    first_capture: datetime | None
    last_capture: datetime | None
    hosts: dict[str, int]
    """Captures by host, most first."""
    embedding_model: str | None
    format_version: int
    tokenizer: str
    embedded: Literal["passages", "openings"] | None = None
    """What has embeddings. With `"openings"`, search by meaning misses the rest until `upgrade` is run."""
    withdrawals: int = 0
