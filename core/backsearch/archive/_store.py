"""The archive's file: its tables, and sharing it between threads, processes and forks.

At rest the file uses SQLite's rollback journal, so it is whole by itself and can be read where nothing
can be written. That journal would lock readers out of a long import, which therefore switches to the
write-ahead log and back.
"""

import os
import sqlite3
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from backsearch._errors import BackSearchWarning, ConfigurationError
from backsearch._support.sqlite import FileFormat, is_busy
from backsearch._support.terms import tokenizer_version

FORMAT = FileFormat(
    name="archive",
    application_id=int.from_bytes(b"BSAR"),
    version=1,
    schema=(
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
    ),
)

_WRITER_CACHE_KIB = 64 * 1024
_SECONDS_TO_ENTER_LOG = 60
_SECONDS_TO_LEAVE_LOG = 5


class Store:
    """Transactions on one archive file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.read_lock = threading.RLock()
        self.write_lock = threading.RLock()
        self._reader: sqlite3.Connection | None = None
        self._file_state: tuple[int, ...] = ()
        self._cleanup = ExitStack()
        weakref.finalize(self, self._cleanup.close)
        with _FORKS.lock:
            _FORKS.stores.add(self)

    def create(self) -> None:
        with self.write_lock:
            _FORKS.check(self.path)
            FORMAT.open(self.path, "rwc").close()

    def close(self) -> None:
        with self.read_lock:
            self._reader = None
            self._cleanup.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A consistent view of the file as it is now."""
        with self.read_lock, self._explained():
            connection = self._current_reader()
            keep = False
            try:
                connection.execute("BEGIN")
                yield connection
                # An open connection would keep the writer from leaving the write-ahead log.
                keep = _journal_mode(connection) != "wal"
                connection.execute("COMMIT")
            finally:
                if not keep:
                    self.close()

    def _current_reader(self) -> sqlite3.Connection:
        try:
            status = self.path.stat()
            state: tuple[int, ...] = (status.st_ino, status.st_size, status.st_mtime_ns)
        except OSError:
            state = ()
        if self._reader is None or state != self._file_state:  # it may be another file by now
            self.close()
            # "rw" lets SQLite undo a killed writer's work, and falls back to "ro" on a protected file.
            self._reader = self._cleanup.enter_context(closing(self._open()))
            self._file_state = state
        return self._reader

    def _open(self) -> sqlite3.Connection:
        _FORKS.check(self.path)
        return FORMAT.open(self.path, "rw")

    @contextmanager
    def writing(self, *, long: bool) -> Iterator[sqlite3.Connection]:
        """One transaction, which is in the main file or undone by the time the block is left."""
        with self._explained(), ExitStack() as stack:
            with self.write_lock:
                connection = self._open()
                stack.enter_context(_FORKS.importing(self.path, connection) if long else self.write_lock)
                stack.enter_context(closing(connection))
            connection.execute(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
            if long:
                _switch_journal(connection, "wal", _SECONDS_TO_ENTER_LOG)
            else:
                connection.execute("PRAGMA cache_spill = OFF")  # a spill locks readers out early
            connection.execute("BEGIN IMMEDIATE")
            stack.callback(self._leave_log, connection)
            with connection:
                yield connection

    def _leave_log(self, connection: sqlite3.Connection) -> None:
        try:
            if _journal_mode(connection) != "wal":
                return
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.close()
            _switch_journal(connection, "delete", _SECONDS_TO_LEAVE_LOG)
        except sqlite3.Error as error:
            if not is_busy(error):  # else the file is whole, and the next writer switches it back
                warnings.warn(
                    f"Could not move {self.path}-wal into the archive: {error}. Nothing is lost, but keep "
                    "the two files together until the archive has been used again.",
                    BackSearchWarning,
                    stacklevel=1,
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if is_busy(error):
                raise ConfigurationError(
                    f"Another writer is busy with the archive at {self.path}. Try again when it is done."
                ) from error
            raise FORMAT.failure(self.path, error) from error


def _journal_mode(connection: sqlite3.Connection) -> str:
    return str(connection.execute("PRAGMA journal_mode").fetchone()[0])


def _switch_journal(connection: sqlite3.Connection, mode: str, seconds: float) -> None:
    """SQLite does not wait for the lock that a switch needs."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}").fetchall()
            return
        except sqlite3.Error as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.002)


class _ForkGuard:
    """Keeps SQLite's locks out of forked children, which would believe that they hold them.

    A fork waits for reads and short writes. It cannot wait for a long import, whose rows may be
    coming from the very pool that forks, so such a child is refused that one file.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.stores: weakref.WeakSet[Store] = weakref.WeakSet()
        self._held = ExitStack()
        # Also keeps a child from collecting the connection, which would undo the parent's work.
        self._imports: dict[sqlite3.Connection, tuple[int, Path]] = {}

    def before_fork(self) -> None:
        self.lock.acquire()
        stores = list(self.stores)
        for lock in [store.write_lock for store in stores] + [store.read_lock for store in stores]:
            self._held.enter_context(lock)
        for store in stores:
            store.close()

    def after_fork(self) -> None:
        self._held.close()
        self.lock.release()

    @contextmanager
    def importing(self, path: Path, connection: sqlite3.Connection) -> Iterator[None]:
        self._imports[connection] = os.getpid(), path.resolve()
        try:
            yield
        finally:
            del self._imports[connection]

    def check(self, path: Path) -> None:
        if any(pid != os.getpid() and held == path.resolve() for pid, held in list(self._imports.values())):
            raise ConfigurationError(
                f"This process was forked during an import into {path}, so it cannot use that archive. "
                'Start workers before or after the import, or with the "spawn" method.'
            )


_FORKS = _ForkGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_FORKS.before_fork, after_in_parent=_FORKS.after_fork, after_in_child=_FORKS.after_fork
    )
