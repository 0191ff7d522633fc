"""Transactions on an archive's file, which threads, processes and forks may share.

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
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from backsearch._errors import BackSearchWarning, ConfigurationError
from backsearch._support.sqlite import is_busy
from backsearch.archive._format import FORMAT

_READER_CACHE_KIB = 8 * 1024
_WRITER_CACHE_KIB = 64 * 1024
_SECONDS_TO_ENTER_LOG = 60
_SECONDS_TO_EMPTY_LOG = 15
_SECONDS_TO_LEAVE_LOG = 5
_SECONDS_BETWEEN_TRIES = 0.002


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
            self._reader.execute(f"PRAGMA cache_size = -{_READER_CACHE_KIB}")
            self._file_state = state
        return self._reader

    def _open(self) -> sqlite3.Connection:
        _FORKS.check(self.path)
        return FORMAT.open(self.path, "rw")

    @contextmanager
    def writing(self, *, long: bool, erase: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction. When the block is left it is in the main file or undone, or a warning says why.

        A `long` one lets readers go on meanwhile. `erase` leaves no trace in the file of what is deleted.
        """
        with self._explained(), ExitStack() as stack:
            with self.write_lock:
                connection = self._open()
                stack.enter_context(_FORKS.importing(self.path, connection) if long else self.write_lock)
                stack.enter_context(closing(connection))
            opened = self._inode()
            connection.execute(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
            if long:
                _switch_journal(connection, "wal", _SECONDS_TO_ENTER_LOG)
            else:
                connection.execute("PRAGMA cache_spill = OFF")  # a spill locks readers out early
            connection.execute("BEGIN IMMEDIATE")
            stack.callback(self._leave_log, connection)
            with connection:
                yield connection
                if self._inode() != opened:  # SQLite would commit to the deleted file without a word
                    raise ConfigurationError(
                        f"{self.path} was moved or deleted while it was being written, so nothing was saved."
                    )
            if erase:
                self._vacuum(connection)

    def _inode(self) -> int | None:
        return self.path.stat().st_ino if self.path.exists() else None

    def _vacuum(self, connection: sqlite3.Connection) -> None:
        """Rewrite the file. Deleted rows linger in its free space, as do copies that SQLite once moved."""
        try:
            connection.execute("VACUUM")
        except sqlite3.Error as error:
            raise ConfigurationError(
                f"The captures can no longer be found, but their text may still be in {self.path}, which "
                f"could not be rewritten: {error}. Run the removal again."
            ) from error

    def _leave_log(self, connection: sqlite3.Connection) -> None:
        try:
            if _journal_mode(connection) != "wal":
                return
            is_whole = _empty_log(connection)
        except sqlite3.Error as error:
            self._warn_of_log(str(error))
            return
        if not is_whole:
            self._warn_of_log("another program is still reading it")
            return
        self.close()
        with suppress(sqlite3.Error):  # the file is whole either way, and the next writer tries again
            _switch_journal(connection, "delete", _SECONDS_TO_LEAVE_LOG)

    def _warn_of_log(self, reason: str) -> None:
        warnings.warn(
            f"Could not move {self.path}-wal into the archive: {reason}. Nothing is lost, but the archive "
            "alone lacks the latest changes. Keep the two files together until the archive has been used "
            "again with no other program reading it.",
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


def _empty_log(connection: sqlite3.Connection) -> bool:
    """Copy the log into the main file. SQLite cannot while a reader still needs the old pages."""
    deadline = time.monotonic() + _SECONDS_TO_EMPTY_LOG
    connection.execute("PRAGMA busy_timeout = 0")  # or it would also wait for the next writer
    while True:
        _, in_log, copied = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if in_log == copied >= 0:
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(_SECONDS_BETWEEN_TRIES)


def _switch_journal(connection: sqlite3.Connection, mode: str, seconds: float) -> None:
    """Keep trying, since SQLite itself does not wait for the lock that a switch needs."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            connection.execute(f"PRAGMA journal_mode = {mode}").fetchall()
            return
        except sqlite3.Error as error:
            if not is_busy(error) or time.monotonic() > deadline:
                raise
            time.sleep(_SECONDS_BETWEEN_TRIES)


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
