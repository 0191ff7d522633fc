"""A run's file, `backtest.db`: its questions, its manifest, every finished cell, and what was spent.

Whatever users wrote is stored as JSON, which can hold any string.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import astuple, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Cutoff, Evidence, ToolCall, Usage
from backsearch._support.sqlite import FileFormat, is_busy
from backsearch.backtesting._cells import Cell, CellKey
from backsearch.backtesting._questions import Question

FILE_NAME = "backtest.db"

# `forecast` is NULL for a failed cell.
_CELLS_TABLE = (
    "CREATE TABLE cells (question INTEGER NOT NULL, as_of TEXT NOT NULL, sample INTEGER NOT NULL,"
    " forecast TEXT, details TEXT NOT NULL, PRIMARY KEY (question, as_of, sample))"
)


def empty_manifest() -> dict[str, Any]:
    """Every key of `results.manifest`, with nothing recorded yet."""
    return {
        "versions": {},
        "code": None,
        "config": None,
        "strict": False,
        "sources": [],
        "models": [],
        "changes": [],
        "predates_manifest": False,
    }


def _migrate_from_1(database: sqlite3.Connection) -> None:
    """Format 1 had only probabilities, one sample of each, and no manifest or time zones."""
    database.execute("ALTER TABLE plan ADD COLUMN zone TEXT")
    database.execute("ALTER TABLE cells RENAME TO old_cells")
    database.execute(_CELLS_TABLE)
    # SQLite's own conversion of a number to text would drop its last digits.
    rows = (
        (question, as_of, None if probability is None else json.dumps(probability), details)
        for question, as_of, probability, details in database.execute("SELECT * FROM old_cells")
    )
    database.executemany("INSERT INTO cells VALUES (?, ?, 0, ?, ?)", rows)
    database.execute("DROP TABLE old_cells")
    added = {"samples": 1, "manifest": empty_manifest() | {"predates_manifest": True}}
    for name, value in added.items():
        database.execute("INSERT INTO settings VALUES (?, ?)", (name, json.dumps(value)))


FORMAT = FileFormat(
    name="backtest",
    application_id=0x42534254,
    version=2,
    schema=(
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "CREATE TABLE questions (position INTEGER PRIMARY KEY, question TEXT NOT NULL)",
        "CREATE TABLE plan (question INTEGER NOT NULL, as_of TEXT NOT NULL, zone TEXT)",
        _CELLS_TABLE,
        "CREATE TABLE spending (call INTEGER PRIMARY KEY, usage TEXT NOT NULL)",
    ),
    migrations={1: _migrate_from_1},
)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn an error from SQLite, or from decoding what it holds, into one that names the file."""
    try:
        yield
    except sqlite3.Error as error:
        raise FORMAT.failure(path, error) from error
    except (LookupError, TypeError, ValueError) as error:
        raise FORMAT.damaged(path) from error


def encode_cell(cell: Cell) -> tuple[str | None, str]:
    """The cell's `forecast` and `details` columns."""
    # A mapping is stored as pairs, since JSON would turn the levels of quantiles into strings.
    forecast = list(cell.forecast.items()) if isinstance(cell.forecast, dict) else cell.forecast
    details = {
        "error": cell.error,
        "traceback": cell.traceback,
        "rationale": cell.rationale,
        "warnings": cell.warnings,
        "seconds": cell.seconds,
        "usage": cell.usage.model_dump(mode="json", exclude_defaults=True),
        "evidence": [_encode_evidence(item, cell.as_of) for item in cell.evidence],
        "tool_calls": [astuple(call) for call in cell.tool_calls],
        "metadata": cell.metadata,
        "reply": cell.reply,
    }
    return None if forecast is None else json.dumps(forecast), json.dumps(details, separators=(",", ":"))


def decode_cell(key: CellKey, forecast_column: str | None, details_column: str) -> Cell:
    forecast: Any = None if forecast_column is None else json.loads(forecast_column)
    is_mapping = isinstance(forecast, list)
    details = json.loads(details_column)
    return Cell(
        key.question_id,
        key.as_of,
        error=details["error"],
        rationale=details["rationale"],
        evidence=tuple(_decode_evidence(key.as_of, *item) for item in details["evidence"]),
        usage=Usage(**details["usage"]),
        warnings=tuple(details["warnings"]),
        traceback=details["traceback"],
        seconds=details["seconds"],
        sample=key.sample,
        forecast=dict(forecast) if is_mapping else forecast,
        # A cell from format 1 has none of these.
        tool_calls=tuple(ToolCall(*call) for call in details.get("tool_calls", ())),
        metadata=details.get("metadata", {}),
        reply=details.get("reply"),
    )


def _encode_evidence(item: Evidence, cell_cutoff: Cutoff) -> tuple[str | None, ...]:
    own_cutoff = None if item.as_of == cell_cutoff else str(item.as_of)
    return item.url, item.title, item.crawl_date.isoformat(), item.query, item.sha256, own_cutoff, item.source


def _decode_evidence(
    cell_cutoff: Cutoff,
    url: str,
    title: str,
    crawl_date: str,
    query: str | None,
    sha256: str,
    own_cutoff: str | None,
    source: str | None = None,
) -> Evidence:
    return Evidence(
        url=url,
        title=title,
        crawl_date=datetime.fromisoformat(crawl_date),
        query=query,
        sha256=sha256,
        as_of=Cutoff.parse(own_cutoff or cell_cutoff),
        source=source,
    )


@dataclass(frozen=True)
class Setup:
    """What a call to `backtest` stores before it runs any cell."""

    name: str
    model_cutoff: Cutoff | None
    questions: dict[str, Question]
    samples: int
    manifest: dict[str, Any]


@dataclass(frozen=True)
class SavedRun(Setup):
    """A run as its latest call planned it. Other dates and samples stay in the file, for a later call."""

    cells: list[Cell]
    """By question, date and sample."""
    missing: list[tuple[str, Cutoff]]
    """The question id and date of each sample that has not run."""
    usage: Usage


def read_run(path: Path) -> SavedRun:
    """Read a run's file, even while it is being written."""
    with closing(FORMAT.open(path, "ro")) as database, reporting_damage(path):
        database.execute("BEGIN")
        setup = read_setup(database)
        if setup is None:
            raise ConfigurationError(f"The backtest at {path} was stopped before it began. Run it again.")
        rows = database.execute(
            "SELECT question, as_of, sample, forecast, details FROM plan JOIN cells USING (question, as_of)"
        )
        stored = {row[:3]: row[3:] for row in rows}
        ids = list(setup.questions)
        cells, missing = [], []
        for position, cutoff, cutoff_text in _read_plan(database):
            for sample in range(setup.samples):
                if columns := stored.pop((position, cutoff_text, sample), None):
                    cells.append(decode_cell(CellKey(ids[position], cutoff, sample), *columns))
                else:
                    missing.append((ids[position], cutoff))
        return SavedRun(**vars(setup), cells=cells, missing=missing, usage=read_usage(database))


def read_setup(database: sqlite3.Connection) -> Setup | None:
    """What the latest call stored, or `None` if no call has got that far."""
    rows = database.execute("SELECT question FROM questions ORDER BY position")
    questions = [Question(**json.loads(text)) for (text,) in rows]
    if not questions:
        return None
    settings = {name: json.loads(value) for name, value in database.execute("SELECT * FROM settings")}
    model_cutoff = settings["model_cutoff"]
    return Setup(
        name=settings["name"],
        model_cutoff=model_cutoff and _in_zone(model_cutoff, settings.get("model_cutoff_zone")),
        questions={question.id: question for question in questions},
        samples=settings["samples"],
        manifest=settings["manifest"],
    )


def read_usage(database: sqlite3.Connection) -> Usage:
    """What all calls have spent."""
    rows = database.execute("SELECT usage FROM spending")
    return sum((Usage.model_validate_json(usage) for (usage,) in rows), Usage())


def _read_plan(database: sqlite3.Connection) -> list[tuple[int, Cutoff, str]]:
    """The position of each planned question, with a cutoff and that cutoff's text, in order."""
    cutoffs = {row: _in_zone(*row) for row in database.execute("SELECT DISTINCT as_of, zone FROM plan")}
    rows = database.execute("SELECT question, as_of, zone FROM plan")
    return sorted((position, cutoffs[text, zone], text) for position, text, zone in rows)


def _in_zone(text: str, zone: str | None) -> Cutoff:
    return Cutoff(Cutoff.parse(text).instant, zone)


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
