"""Remembering at which cutoff each file was written, across processes, so that no earlier block reads it.

A mark is a row that says so, in one SQLite file in the user's cache folder. It holds until its file is
deleted, or changed outside a block. A file that several blocks have appended to has a mark for each cutoff.
"""

import atexit
import functools
import math
import os
import sqlite3
import stat
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

SURVEY = math.inf
"""The cutoff of a file that a survey wrote, which may hold anything up to today."""

_SCHEMA = """CREATE TABLE IF NOT EXISTS marks (
    path BLOB,
    cutoff REAL,
    before TEXT,        -- The file's state when it was opened, if it may yet be left unchanged.
    after TEXT,         -- Its state when the block ended. Until that is known, `expires` decides.
    expires REAL,       -- A change after this time was made outside the block.
    is_running INTEGER, -- Whether the block that opened the file has yet to end.
    PRIMARY KEY (path, cutoff)
) WITHOUT ROWID"""
# How long a file that is still open counts as being written, if its process is killed.
_LONGEST_RUN_SECONDS = 24 * 3600
# Python flushes files, and SQLite moves its log into the database, after the exit handlers have run.
_EXIT_SECONDS = 5
_MARKS_BEFORE_PRUNING = 2_000


class FileState(NamedTuple):
    fingerprint: str
    """Text that changes whenever the file does."""
    modified: float
    has_log: bool
    """Whether it is a database with changes in a write-ahead log, which will change the file later."""


def read_state(path: str) -> FileState | None:
    """Return the state of a regular file, or `None` if there is none at the path."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    log_size = 0
    with suppress(OSError):
        log_size = os.stat(f"{path}-wal").st_size  # noqa: PTH116
    state = FileState(f"{status.st_mtime_ns} {status.st_size} {log_size}", status.st_mtime, log_size > 0)
    return state if stat.S_ISREG(status.st_mode) else None


def marked_cutoffs(path: str) -> list[float]:
    """Return the cutoffs, as Unix times, of the blocks whose data is still in the file."""
    rows = _execute("SELECT cutoff, before, after, expires FROM marks WHERE path = ?", os.fsencode(path))
    if not rows or (now := read_state(path)) is None:
        return []
    return [
        cutoff
        for cutoff, before, after, expires in rows
        if now.fingerprint != before and (now.fingerprint == after if after else now.modified <= expires)
    ]


def marked_paths_in(folder: str) -> list[str]:
    """Return the paths of the marked files in a folder and its subfolders."""
    prefix = os.fsencode(folder + os.sep)
    rows = _execute("SELECT DISTINCT path FROM marks WHERE path BETWEEN ? AND ?", prefix, prefix + b"\xff")
    return [path for path in (os.fsdecode(key) for [key] in rows) if marked_cutoffs(path)]


def begin_writing(path: str, cutoff: float, before: FileState | None, kept: Iterable[float]) -> None:
    """Mark a file that has been opened for writing. `kept` are the cutoffs of its earlier content."""
    key, expires, kept = os.fsencode(path), time.time() + _LONGEST_RUN_SECONDS, list(kept)
    # A running block's mark stays unless the file is new, since that block may not have written yet.
    _execute(
        "DELETE FROM marks WHERE path = ? AND NOT (is_running AND ?) "
        f"AND cutoff NOT IN ({','.join('?' * len(kept))})",
        *(key, before is not None, *kept),
    )
    if before is not None and cutoff not in kept:
        # This mark counts only once the file changes. A database is opened for writing even to be read.
        _execute("REPLACE INTO marks VALUES (?, ?, ?, NULL, ?, 1)", key, cutoff, before.fingerprint, expires)
    else:
        kept.append(cutoff)
    for each in kept:
        _execute(
            "INSERT INTO marks VALUES (?1, ?2, NULL, NULL, ?3, ?4) ON CONFLICT DO UPDATE "
            "SET before = NULL, after = NULL, expires = ?3, is_running = is_running OR ?4",
            *(key, each, expires, each == cutoff),
        )


def end_writing(path: str, cutoff: float, before: FileState | None, *, is_closed: bool) -> bool:
    """Note the state in which a block has left a file. Return whether the block changed it."""
    key, now = os.fsencode(path), read_state(path)
    if now is None:
        _execute("DELETE FROM marks WHERE path = ?", key)
        return False
    if now == before:  # it was only read
        _execute("DELETE FROM marks WHERE path = ? AND cutoff = ? AND before NOT NULL", key, cutoff)
        _execute("UPDATE marks SET is_running = 0 WHERE path = ? AND cutoff = ?", key, cutoff)
    else:
        expires = time.time() + _LONGEST_RUN_SECONDS
        _execute("REPLACE INTO marks VALUES (?, ?, NULL, NULL, ?, 0)", key, cutoff, expires)
    if is_closed and not now.has_log:
        _execute("UPDATE marks SET after = ? WHERE path = ? AND NOT is_running", now.fingerprint, key)
    else:
        _left_open.add(key)
    return now != before


_left_open: set[bytes] = set()


def _expire_files_left_open() -> None:
    """Note that the process is ending, so that any later change counts as made outside a block."""
    for key in _left_open:
        _execute(
            "UPDATE marks SET expires = ? WHERE path = ? AND NOT is_running", time.time() + _EXIT_SECONDS, key
        )


@functools.cache
def marks_path() -> Path:
    """Return the file of marks. It is found once, so that a later change of home folder does not move it."""
    from platformdirs import user_cache_path

    return user_cache_path("backsearch", appauthor=False) / "written-files.db"


@functools.cache
def _database(pid: int) -> tuple[sqlite3.Connection, threading.RLock]:
    """Return this process's connection. Where the file cannot be written, the marks are kept in memory."""
    try:
        marks_path().parent.mkdir(parents=True, exist_ok=True)
        return _open_database(marks_path()), threading.RLock()
    except (OSError, sqlite3.Error):
        return _open_database(":memory:"), threading.RLock()


def _open_database(path: Path | str) -> sqlite3.Connection:
    # Not `sqlite3.connect`, which is hooked.
    database = sqlite3.Connection(path, timeout=60, isolation_level=None, check_same_thread=False)
    atexit.register(database.close)
    atexit.register(_expire_files_left_open)  # exit handlers run in reverse order
    database.execute("PRAGMA synchronous = OFF")
    database.execute(_SCHEMA)
    database.execute("PRAGMA user_version = 1")  # a write, which fails here if the file is read-only
    paths = database.execute("SELECT DISTINCT path FROM marks").fetchall()
    if len(paths) > _MARKS_BEFORE_PRUNING:
        database.execute("BEGIN IMMEDIATE")
        database.executemany(
            "DELETE FROM marks WHERE path = ?", (each for each in paths if not os.path.exists(*each))
        )
        database.execute("COMMIT")
    return database


def _execute(statement: str, *parameters: object) -> list[Any]:
    try:
        return _execute_once(statement, parameters)
    except sqlite3.Error:
        # The user may have emptied the cache folder while this process was running.
        _database.cache_clear()
        return _execute_once(statement, parameters)


def _execute_once(statement: str, parameters: tuple[object, ...]) -> list[Any]:
    database, lock = _database(os.getpid())
    with lock:
        return database.execute(statement, parameters).fetchall()
