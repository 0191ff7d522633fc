"""Writing a run's file."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Usage
from backsearch._support.sqlite import is_busy
from backsearch.backtesting._cells import Cell, CellKey
from backsearch.backtesting._journal.format import FILE_NAME, FORMAT, encode_cell, reporting_damage
from backsearch.backtesting._journal.reader import Setup, read_setup, read_usage


class Journal:
    """The one writer of a run's file.

    Attributes:
        earlier: What the last call with this folder stored, or `None` for a new run.
        has_forecasts: Whether earlier calls finished any cell without an error.
        spent_before: What earlier calls spent.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        with ExitStack() as stack:
            # The lock comes first, so that a file is never migrated while an older release is writing it.
            stack.enter_context(_sole_writer(folder))
            database = self._connection = stack.enter_context(closing(FORMAT.open(self._path, "rwc")))
            with reporting_damage(self._path):
                # A commit then survives the process without waiting for the disk.
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = NORMAL")
                # A checkpoint does wait for the disk, and stalls every cell in flight.
                database.execute("PRAGMA wal_autocheckpoint = 10000")
                self.earlier = read_setup(database)
                self.spent_before = read_usage(database)
                (self._call,) = database.execute("SELECT count(*) FROM spending").fetchone()
                query = "SELECT question, as_of, sample FROM cells WHERE forecast IS NOT NULL"
                self._finished = set(database.execute(query))
            self._opened = stack.pop_all()
        self.has_forecasts = bool(self._finished)
        self._positions: dict[str, int] = {}

    def begin(self, setup: Setup, plan: Sequence[CellKey]) -> list[CellKey]:
        """Store the setup and the plan, and return the cells of the plan that are missing or failed.

        Cells name their question by position, so `setup.questions` must begin with the earlier ones.
        """
        self._positions = {id: position for position, id in enumerate(setup.questions)}
        questions = [json.dumps(vars(question), default=str) for question in setup.questions.values()]
        keys = [(self._positions[cell.question_id], str(cell.as_of), cell.sample) for cell in plan]
        planned = list(zip(plan, keys, strict=True))
        with self._transaction() as database:
            database.executemany("REPLACE INTO questions VALUES (?, ?)", enumerate(questions))
            self._store_settings(
                name=setup.name,
                model_cutoff=setup.model_cutoff and str(setup.model_cutoff),
                model_cutoff_zone=setup.model_cutoff and setup.model_cutoff.zone,
                samples=setup.samples,
                manifest=setup.manifest,
            )
            database.execute("DELETE FROM plan")
            database.executemany(
                "INSERT INTO plan VALUES (?, ?, ?)",
                ((*key[:2], cell.as_of.zone) for cell, key in planned if cell.sample == 0),
            )
        return [cell for cell, key in planned if key not in self._finished]

    def save(self, spent: Usage, cell: Cell | None = None, manifest: dict[str, Any] | None = None) -> None:
        """Store all that this call has spent so far, with a finished cell and a new manifest if given."""
        with self._transaction() as database:
            database.execute("REPLACE INTO spending VALUES (?, ?)", (self._call, spent.model_dump_json()))
            if cell is not None:
                key = self._positions[cell.question_id], str(cell.as_of), cell.sample
                database.execute("REPLACE INTO cells VALUES (?, ?, ?, ?, ?)", (*key, *encode_cell(cell)))
            if manifest is not None:
                self._store_settings(manifest=manifest)

    def close(self) -> None:
        # Back to a single file, which can be copied or read from a read-only folder. A reader may prevent it.
        with self._opened, suppress(sqlite3.Error):
            self._connection.execute("PRAGMA busy_timeout = 0")
            self._connection.execute("PRAGMA journal_mode = DELETE")

    def _store_settings(self, **settings: object) -> None:
        rows = [(name, json.dumps(value)) for name, value in settings.items()]
        self._connection.executemany("REPLACE INTO settings VALUES (?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with reporting_damage(self._path), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection


@contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    """SQLite's lock works on every system, dies with its process, and is not inherited by forked workers."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = sqlite3.connect(folder / ".lock", timeout=0, isolation_level=None, check_same_thread=False)
    except (sqlite3.Error, OSError) as error:
        raise FORMAT.failure(folder / FILE_NAME, error) from error
    with closing(lock):
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if not is_busy(error):
                raise FORMAT.failure(folder / ".lock", error) from error
            raise ConfigurationError(
                f"Another backtest is running in {folder}. Wait for it, or use another folder."
            ) from None
        yield
