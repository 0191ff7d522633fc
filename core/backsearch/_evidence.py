"""Where answers are kept: one SQLite file, or memory.

The file uses a rollback journal, not WAL: once a call has returned, that one file holds its answer, and
it can be read from a read-only folder.
"""

import os
import sqlite3
import threading
import time
import weakref
import zlib
from collections import OrderedDict, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

from backsearch._errors import ConfigurationError
from backsearch._support.sqlite import LOCK_WAIT_SECONDS, FileFormat, format_version, is_busy

# Format 2 adds these. `_replay/log.py` explains them.
_CALL_TABLES = (
    "texts (hash BLOB NOT NULL UNIQUE, content BLOB NOT NULL)",
    """recordings (
        id INTEGER NOT NULL UNIQUE,
        process TEXT NOT NULL,
        has_succeeded INTEGER NOT NULL,
        fingerprint BLOB UNIQUE,
        turns TEXT
    )""",
    """calls (
        recording INTEGER NOT NULL,
        number INTEGER NOT NULL,
        key BLOB NOT NULL,
        scope TEXT NOT NULL,
        branch TEXT NOT NULL,
        draw INTEGER NOT NULL,
        day TEXT NOT NULL,
        kind TEXT NOT NULL,
        opening TEXT NOT NULL,
        request BLOB NOT NULL,
        answer BLOB NOT NULL,
        UNIQUE (recording, number)
    )""",
)
_FORMAT_2 = (
    *(f"CREATE TABLE {table}" for table in _CALL_TABLES),
    "CREATE INDEX calls_by_key ON calls (key, scope)",
    "CREATE INDEX calls_by_scope ON calls (day, kind, scope)",
    "CREATE INDEX calls_by_opening ON calls (day, kind, opening)",
)

FORMAT = FileFormat(
    name="evidence file",
    application_id=0x42534341,
    version=2,
    schema=[
        """CREATE TABLE answers (
            key BLOB NOT NULL UNIQUE,
            base_url TEXT NOT NULL,
            endpoint TEXT NOT NULL,
            day TEXT NOT NULL,
            status INTEGER NOT NULL,
            request BLOB NOT NULL,
            checksum INTEGER NOT NULL,
            content BLOB NOT NULL
        )""",
        # Files from before release 0.3.0 lack this table. Those releases ignore it.
        "CREATE TABLE releases (release TEXT NOT NULL UNIQUE)",
        *_FORMAT_2,
    ],
    migrations={1: lambda connection: [connection.execute(statement) for statement in _FORMAT_2]},
)
# A larger file would take seconds to check at every start; its entries are still checked as they are read.
_CHECK_WHOLE_BELOW_BYTES = 32 * 1024 * 1024

SETTLED = 200
"""The status of an answer that later online runs may reuse."""
PROVISIONAL = 203
"""The status of an answer that may change, which is kept for offline replay alone."""
AS_SERVED = 214
"""The status of documents as a source served them, when the file also holds the HTTP replies behind them."""

# SQLite's record of which locks the process holds must not be copied by a fork in mid-transaction.
_lock = threading.RLock()
_memory_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    for _each in (_lock, _memory_lock):
        os.register_at_fork(before=_each.acquire, after_in_parent=_each.release, after_in_child=_each.release)


@dataclass(frozen=True)
class Answer:
    """The final reply to a request, in the form that is stored."""

    status: int
    content: bytes = b""


@dataclass(frozen=True)
class StoredRequest:
    """The request that an answer is stored under."""

    key: bytes
    base_url: str
    """The service's address, or the name of the model or tool."""
    kind: str
    """`search`, `fetch`, `model` or `tool`."""
    day: date | None
    """The day of the cutoff, if there was one."""
    request: bytes = b""
    """The body or URL of an HTTP request. Before format 2, a summary of any other request."""


class EvidenceFile:
    """An open evidence file. Writes are staged, so that those arriving together share one wait for disk."""

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self._path = path
        self._read_only = read_only
        self._connection: sqlite3.Connection | None = None
        self._pid = 0
        self._waits = True
        self._unsaved: deque[tuple[str, Sequence[object]]] = deque()
        self._unsaved_texts: set[bytes] = set()
        # In this order, since another thread may create the file at any moment.
        if (
            not read_only
            and path.exists()
            and not all(os.access(each, os.W_OK) for each in (path, path.parent))
        ):
            raise ConfigurationError(
                f"The evidence file at {path} is read-only. Pass offline=True to replay from it."
            )
        with self._open() as connection:
            small = path.stat().st_size < _CHECK_WHOLE_BELOW_BYTES
            if small and connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                raise FORMAT.damaged(path)
            self.lists_releases = bool(connection.execute("PRAGMA table_info(releases)").fetchall())
            """Whether release 0.3.0 or a later one began the file."""

    def get(self, key: bytes, *, wait: bool = True) -> Answer | None:
        """Return the answer for a key, or `None`. Without `wait`, a file that is busy counts as a miss."""
        if not _lock.acquire(wait):
            return None
        try:
            query = "SELECT status, checksum, content FROM answers WHERE key = ?"
            rows = self._connect(wait).execute(query, (key,)).fetchall()
        except sqlite3.Error as error:
            if not wait and is_busy(error):
                return None
            raise FORMAT.failure(self._path, error) from error
        finally:
            _lock.release()
        if not rows:
            return None
        status, checksum, content = rows[0]
        if not isinstance(content, bytes) or checksum != _checksum(key, status, content):
            raise FORMAT.damaged(self._path)
        return Answer(status, content)

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._open() as connection:
            return connection.execute(statement, values).fetchall()

    def text(self, text_hash: bytes) -> bytes:
        """Return the text that `stage_text` gave this hash for."""
        for (content,) in self.query("SELECT content FROM texts WHERE hash = ?", text_hash):
            if isinstance(content, bytes) and _hash_of(content) == text_hash:
                return content
        raise FORMAT.damaged(self._path)

    def stage(self, entry: StoredRequest, answer: Answer, *, replace: bool = False) -> None:
        """Queue an answer for `save`."""
        request = entry.key, entry.base_url, entry.kind, str(entry.day or ""), answer.status, entry.request
        checksum = _checksum(entry.key, answer.status, answer.content)
        statement = (
            f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
        )
        self.stage_statements((statement, (*request, checksum, answer.content)))

    def stage_text(self, content: bytes) -> bytes:
        """Queue a text for `save`, and return its hash. The file keeps one copy of each text."""
        if (text_hash := _hash_of(content)) not in self._unsaved_texts:
            self.stage_statements(("INSERT OR IGNORE INTO texts VALUES (?, ?)", (text_hash, content)))
            self._unsaved_texts.add(text_hash)
        return text_hash

    def stage_statements(self, *statements: tuple[str, Sequence[object]]) -> None:
        """Queue SQL statements, with their values, that `save` will run in one transaction."""
        self._unsaved.extend(statements)

    def save(self) -> None:
        """Write everything that has been queued, in one transaction."""
        with self._open() as connection:
            statements = self._unsaved.copy()
            if not statements:
                return
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if self.lists_releases:
                    connection.execute("INSERT OR IGNORE INTO releases VALUES (?)", (this_release(),))
                for statement, values in statements:
                    connection.execute(statement, values)
            for _ in statements:
                self._unsaved.popleft()
            self._unsaved_texts.clear()

    def note_on_releases(self) -> str:
        """Return a sentence that names the file's releases, unless this release alone wrote it."""
        releases = ["0.2.0 or earlier"]
        if self.lists_releases:
            releases = [release for (release,) in self.query("SELECT release FROM releases ORDER BY rowid")]
        if releases in ([], [this_release()]):
            return ""
        return f" The file was recorded by backsearch {' and '.join(releases)}, and this is {this_release()}."

    def close(self) -> None:
        with _lock:
            if self._connection is not None:
                self._release()
                self._connection = None

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with _lock:
            try:
                yield self._connect(wait=True)
            except sqlite3.Error as error:
                raise FORMAT.failure(self._path, error) from error

    def _connect(self, wait: bool) -> sqlite3.Connection:
        if self._connection is None or self._pid != os.getpid():
            self.close()
            self._connection = (
                _open_to_read(self._path) if self._read_only else FORMAT.open(self._path, "rwc")
            )
            self._release = weakref.finalize(self, self._connection.close)
            self._pid, self._waits = os.getpid(), True
        if wait != self._waits:
            self._connection.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_SECONDS * 1000 if wait else 0}")
            self._waits = wait
        return self._connection


def _open_to_read(path: Path) -> sqlite3.Connection:
    """Open a file of any format without migrating it, so that the release that wrote it can still read it."""
    # Only a writable connection can roll back what a killed writer left half done.
    connection = replace(FORMAT, migrations={}).open(path, "rw")
    if format_version(connection) == 1:
        for table in _CALL_TABLES:
            connection.execute(f"CREATE TEMPORARY TABLE {table}")
    return connection


def _hash_of(content: bytes) -> bytes:
    return sha256(content).digest()[:16]


@cache
def this_release() -> str:
    return version("backsearch")


def _checksum(key: bytes, status: object, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key + str(status).encode()))


def cache_info(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return how many answers of each kind an evidence file holds, their cutoffs and their services.

    Args:
        path: The evidence file, which is only read.
    """
    path = Path(path).expanduser()
    with closing(EvidenceFile(path, read_only=True)) as file:
        [(file_format,)] = file.query("PRAGMA user_version")
        groups = file.query(
            "SELECT endpoint, status, base_url, day, count(*) FROM answers GROUP BY 1, 2, 3, 4"
        )
    answered = [(kind, count) for kind, status, *_, count in groups if status in (SETTLED, PROVISIONAL)]
    days = [day for *_, day, _ in groups if day]
    urls = {url for kind, status, url, *_ in groups if kind in ("search", "fetch") and status != AS_SERVED}
    return {
        "path": str(path),
        "format_version": file_format,
        "bytes": path.stat().st_size,
        "searches": sum(count for kind, count in answered if kind == "search"),
        "pages": sum(count for kind, count in answered if kind == "fetch"),
        "model_replies": sum(count for kind, count in answered if kind == "model"),
        "tool_answers": sum(count for kind, count in answered if kind == "tool"),
        "no_capture": sum(count for _, status, *_, count in groups if status == 404),
        "refused": sum(count for _, status, *_, count in groups if status == 400),
        "first_day": min(days, default=None),
        "last_day": max(days, default=None),
        "base_urls": sorted(urls),
    }


_MAX_BYTES = 64 * 1024 * 1024
_MAX_ENTRIES = 10_000


class MemoryCache:
    """Answers kept in memory, the least recently used going first."""

    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, tuple[Answer, float]] = OrderedDict()
        self._bytes = 0

    def get(self, key: bytes) -> Answer | None:
        with _memory_lock:
            entry = self._entries.get(key)
            if entry is None or entry[1] < time.monotonic():
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: bytes, answer: Answer, seconds: float) -> None:
        with _memory_lock:
            if replaced := self._entries.pop(key, None):
                self._bytes -= len(replaced[0].content)
            self._entries[key] = answer, time.monotonic() + seconds
            self._bytes += len(answer.content)
            while self._bytes > _MAX_BYTES or len(self._entries) > _MAX_ENTRIES:
                evicted, _ = self._entries.popitem(last=False)[1]
                self._bytes -= len(evicted.content)
