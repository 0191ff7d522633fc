"""A run's file: its questions, every finished cell, and what was spent."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Cutoff, Evidence, Usage
from backsearch._support.sqlite import FileFormat, is_busy
from backsearch.backtesting._cells import Cell, CellKey, total_usage
from backsearch.backtesting._questions import Question

FILE_NAME = "backtest.db"

# Whatever users wrote is stored as JSON, which can hold any string.
_FORMAT = FileFormat(
    name="backtest",
    application_id=0x42534254,
    version=1,
    schema=(
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "CREATE TABLE questions (position INTEGER PRIMARY KEY, question TEXT NOT NULL)",
        "CREATE TABLE plan (question INTEGER NOT NULL, as_of TEXT NOT NULL)",
        "CREATE TABLE cells (question INTEGER NOT NULL, as_of TEXT NOT NULL, probability REAL,"
        " details TEXT NOT NULL, PRIMARY KEY (question, as_of))",
        "CREATE TABLE spending (call INTEGER PRIMARY KEY, usage TEXT NOT NULL)",
    ),
)


@dataclass(frozen=True)
class SavedRun:
    """A run as its latest call planned it. Cells at other dates stay in the file, for a later call."""

    name: str
    model_cutoff: Cutoff | None
    questions: dict[str, Question]
    cells: list[Cell]
    missing: list[CellKey]
    usage: Usage
    samples: int = 1
    manifest: dict[str, Any] = field(default_factory=dict)


class Journal:
    """The one writer of a run's file."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        with ExitStack() as stack:
            self._connection = stack.enter_context(closing(_FORMAT.open(self._path, "rwc")))
            stack.enter_context(_sole_writer(folder))
            with _reported(self._path):
                # A commit then survives the process without waiting for the disk.
                self._connection.execute("PRAGMA journal_mode = WAL")
                self._connection.execute("PRAGMA synchronous = NORMAL")
                # A checkpoint does wait for it, and stalls every cell in flight.
                self._connection.execute("PRAGMA wal_autocheckpoint = 10000")
                self.spent_before = _read_usage(self._connection)
                (self._call,) = self._connection.execute("SELECT count(*) FROM spending").fetchone()
            self._opened = stack.pop_all()
        self._positions: dict[str, int] = {}

    def begin(
        self,
        name: str,
        questions: Mapping[str, Question],
        plan: Sequence[CellKey],
        model_cutoff: Cutoff | None,
    ) -> list[CellKey]:
        """Record the plan, and return the part of it that is missing or failed."""
        with self._transaction() as database:
            saved = _read_questions(database)
            if saved:
                settings = _read_settings(database)
                self._require_same(settings["name"], name, saved, questions)
                model_cutoff = model_cutoff or settings["model_cutoff"]
            else:
                saved = dict(questions)
                rows = enumerate(json.dumps(vars(question), default=str) for question in saved.values())
                database.executemany("INSERT INTO questions VALUES (?, ?)", rows)
            self._positions = {id: position for position, id in enumerate(saved)}
            for setting in (("name", name), ("model_cutoff", model_cutoff)):
                row = setting[0], json.dumps(setting[1], default=str)
                database.execute("REPLACE INTO settings VALUES (?, ?)", row)
            keys = [(self._positions[id], str(cutoff)) for id, cutoff in plan]
            database.execute("DELETE FROM plan")
            database.executemany("INSERT INTO plan VALUES (?, ?)", keys)
            done = set(database.execute("SELECT question, as_of FROM cells WHERE probability IS NOT NULL"))
        return [cell for cell, key in zip(plan, keys, strict=True) if key not in done]

    def save(self, cell: Cell | None, spent: Usage) -> None:
        """Store a finished cell, and all that this call has spent, unfinished cells included."""
        with self._transaction() as database:
            if cell is not None:
                row = self._positions[cell.question_id], str(cell.as_of), cell.probability, _encode(cell)
                database.execute("REPLACE INTO cells VALUES (?, ?, ?, ?)", row)
            database.execute("REPLACE INTO spending VALUES (?, ?)", (self._call, spent.model_dump_json()))

    def close(self) -> None:
        # Back to a single file, which can be copied or read from a read-only folder. A reader may prevent it.
        with self._opened, suppress(sqlite3.Error):
            self._connection.execute("PRAGMA busy_timeout = 0")
            self._connection.execute("PRAGMA journal_mode = DELETE")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with _reported(self._path), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def _require_same(
        self, saved_name: str, name: str, saved: Mapping[str, Question], given: Mapping[str, Question]
    ) -> None:
        folder = self._path.parent
        if saved_name != name:
            raise ConfigurationError(
                f"{folder} holds a run of {saved_name!r}, not of {name!r}. Use another folder, "
                f"or if it is the same forecaster, give it the name {saved_name!r}."
            )
        for id in {**saved, **given}:
            if id not in saved or id not in given:
                change = "is new" if id in given else "is gone"
            elif saved[id] != given[id]:
                old, new = vars(saved[id]), vars(given[id])
                change = "has another " + next(f.name for f in fields(Question) if old[f.name] != new[f.name])
            else:
                continue
            raise ConfigurationError(
                f"{folder} holds a run of other questions: {id!r} {change}. Use another folder."
            )


def read_run(path: Path) -> SavedRun:
    """Read a run's file, even while it is being written."""
    with closing(_FORMAT.open(path, "ro")) as database, _reported(path):
        database.execute("BEGIN")
        settings, questions = _read_settings(database), _read_questions(database)
        if not questions:
            raise ConfigurationError(f"The backtest at {path} was stopped before it began. Run it again.")
        ids = list(questions)
        cutoffs = {
            text: Cutoff.parse(text) for (text,) in database.execute("SELECT DISTINCT as_of FROM plan")
        }
        rows = database.execute("SELECT * FROM plan LEFT JOIN cells USING (question, as_of)").fetchall()
        cells, missing = [], []
        for position, as_of, probability, details in sorted(rows, key=lambda row: (row[0], cutoffs[row[1]])):
            if details is None:
                missing.append((ids[position], cutoffs[as_of]))
            else:
                cells.append(_decode(ids[position], cutoffs[as_of], probability, json.loads(details)))
        model_cutoff = settings["model_cutoff"] and Cutoff.parse(settings["model_cutoff"])
        return SavedRun(settings["name"], model_cutoff, questions, cells, missing, _read_usage(database))


@contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    """SQLite's lock works on every system, dies with its process, and is not inherited by forked workers."""
    with _reported(folder / FILE_NAME):
        lock = sqlite3.connect(folder / ".lock", timeout=0, isolation_level=None, check_same_thread=False)
    with closing(lock):
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if not is_busy(error):
                raise _FORMAT.failure(folder / ".lock", error) from error
            raise ConfigurationError(
                f"Another backtest is running in {folder}. Wait for it, or use another folder."
            ) from None
        yield


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _FORMAT.failure(path, error) from error
    except (LookupError, TypeError, ValueError) as error:
        raise _FORMAT.damaged(path) from error


def _read_settings(database: sqlite3.Connection) -> dict[str, Any]:
    return {name: json.loads(value) for name, value in database.execute("SELECT name, value FROM settings")}


def _read_questions(database: sqlite3.Connection) -> dict[str, Question]:
    rows = database.execute("SELECT question FROM questions ORDER BY position")
    return {question.id: question for question in (Question(**json.loads(text)) for (text,) in rows)}


def _read_usage(database: sqlite3.Connection) -> Usage:
    return total_usage(
        Usage.model_validate_json(row[0]) for row in database.execute("SELECT usage FROM spending")
    )


def _encode(cell: Cell) -> str:
    return json.dumps(
        {
            "error": cell.error,
            "traceback": cell.traceback,
            "rationale": cell.rationale,
            "warnings": cell.warnings,
            "seconds": cell.seconds,
            "usage": cell.usage.model_dump(mode="json"),
            # The last item is the cutoff a document was served at, where that is not the cell's.
            "evidence": [
                (
                    *(item.url, item.title, item.crawl_date.isoformat(), item.query, item.sha256),
                    None if item.as_of == cell.as_of else str(item.as_of),
                )
                for item in cell.evidence
            ],
        },
        separators=(",", ":"),
    )


def _decode(question_id: str, as_of: Cutoff, probability: float | None, details: dict[str, Any]) -> Cell:
    evidence = tuple(
        Evidence(
            url=url,
            title=title,
            crawl_date=datetime.fromisoformat(crawled),
            query=query,
            sha256=digest,
            as_of=narrowed or as_of,
        )
        for url, title, crawled, query, digest, narrowed in details["evidence"]
    )
    return Cell(
        question_id,
        as_of,
        probability,
        error=details["error"],
        rationale=details["rationale"],
        evidence=evidence,
        usage=Usage(**details["usage"]),
        warnings=tuple(details["warnings"]),
        traceback=details["traceback"],
        seconds=details["seconds"],
    )
