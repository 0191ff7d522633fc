"""A run's file, `backtest.db`: its questions, its manifest, every finished cell, and what was spent.

Whatever users wrote is stored as JSON, which can hold any string.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import astuple, dataclass, fields
from datetime import date
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Cutoff, Evidence, ToolCall, Usage
from backsearch._support.secrets import hide_secrets, remove_secrets, scrub
from backsearch._support.sqlite import FileFormat, is_busy
from backsearch.backtesting._cells import Cell, CellKey
from backsearch.backtesting._questions.question import Question

FILE_NAME = "backtest.db"
# A piece of evidence is stored as a list of these. A table's further fields follow as one object.
_EVIDENCE_FIELDS = ("url", "title", "crawl_date", "query", "sha256", "as_of", "source")
# The fields of a cell that its `details` column holds. The others are columns, or follow from its question.
_DETAILS = [
    field.name
    for field in fields(Cell)
    if field.name not in ("question_id", "as_of", "sample", "forecast", "flags")
]
# These may quote a request, so they also lose whatever only looks like a key.
_FREE_TEXT = ("error", "traceback", "warnings", "tool_calls", "rationale", "reply", "metadata")

# `forecast` is NULL for a failed cell.
_CELLS_TABLE = (
    "CREATE TABLE cells (question INTEGER NOT NULL, as_of TEXT NOT NULL, sample INTEGER NOT NULL,"
    " forecast TEXT, details TEXT NOT NULL, PRIMARY KEY (question, as_of, sample))"
)
# `source` is a position in the manifest's sources. They are kept apart, since each new date adds one.
_FINGERPRINTS_TABLE = (
    "CREATE TABLE fingerprints (source INTEGER NOT NULL, as_of TEXT NOT NULL, fingerprint TEXT NOT NULL,"
    " PRIMARY KEY (source, as_of))"
)
_RECALLS_TABLE = "CREATE TABLE recalls (question INTEGER PRIMARY KEY, reply TEXT NOT NULL)"


def empty_manifest() -> dict[str, Any]:
    """Every key of `results.manifest`, with nothing recorded yet."""
    return {
        "versions": {},
        "code": None,
        "config": None,
        "config_hash": None,
        "strict": False,
        "allowed_files": [],
        "web": False,
        "clock": False,
        "pins": {},
        "sources": [],
        "default_sources": None,
        "models": [],
        "model_dates": {},
        "changes": [],
        "predates_manifest": False,
    }


def hash_config(config: dict[str, Any] | None) -> str:
    """Return a hash of the config. It shows a change even in a value that is hidden as a key."""
    return hashlib.sha256(json.dumps(config or {}, sort_keys=True).encode()).hexdigest()[:16]


def config_entries(config: dict[str, Any] | None) -> dict[str, Any]:
    """Return the entries of the manifest that record a config."""
    return {"config": hide_secrets(config), "config_hash": hash_config(config)}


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


def _migrate_from_2(database: sqlite3.Connection) -> None:
    """Format 2 kept the fingerprints inside the manifest, had no recall check, and hid no keys."""
    database.execute("PRAGMA secure_delete = ON")
    database.execute(_FINGERPRINTS_TABLE)
    database.execute(_RECALLS_TABLE)
    for (text,) in database.execute("SELECT value FROM settings WHERE name = 'manifest'").fetchall():
        manifest = empty_manifest() | json.loads(text)
        manifest |= config_entries(manifest["config"])
        for position, source in enumerate(manifest["sources"]):
            rows = ((position, *pair) for pair in source.pop("fingerprints").items())
            database.executemany("INSERT INTO fingerprints VALUES (?, ?, ?)", rows)
        database.execute("REPLACE INTO settings VALUES ('manifest', ?)", (json.dumps(manifest),))
    for (row,) in database.execute("SELECT rowid FROM cells").fetchall():
        (text,) = database.execute("SELECT details FROM cells WHERE rowid = ?", (row,)).fetchone()
        details = json.loads(text)
        shown = {name: details[name] for name in details.keys() & _FREE_TEXT}
        if (hidden := hide_secrets(shown)) != shown:
            database.execute(
                "UPDATE cells SET details = ? WHERE rowid = ?", (json.dumps(details | hidden), row)
            )


def _migrate_from_3(database: sqlite3.Connection) -> None:
    """Format 3 had no `allowed_files`, `web`, `clock` or `pins`, and hashed only a config with a key."""
    for (text,) in database.execute("SELECT value FROM settings WHERE name = 'manifest'").fetchall():
        manifest = empty_manifest() | json.loads(text)
        manifest["config_hash"] = manifest["config_hash"] or hash_config(manifest["config"])
        database.execute("REPLACE INTO settings VALUES ('manifest', ?)", (json.dumps(manifest),))


FORMAT = FileFormat(
    name="backtest",
    application_id=0x42534254,
    version=4,
    schema=(
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "CREATE TABLE questions (position INTEGER PRIMARY KEY, question TEXT NOT NULL)",
        "CREATE TABLE plan (question INTEGER NOT NULL, as_of TEXT NOT NULL, zone TEXT)",
        _CELLS_TABLE,
        "CREATE TABLE spending (call INTEGER PRIMARY KEY, usage TEXT NOT NULL)",
        _FINGERPRINTS_TABLE,
        _RECALLS_TABLE,
    ),
    migrations={1: _migrate_from_1, 2: _migrate_from_2, 3: _migrate_from_3},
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
    """Return the cell's `forecast` and `details` columns, with every credential removed."""
    # A mapping is stored as pairs, since JSON would turn the levels of quantiles into strings.
    forecast = list(cell.forecast.items()) if isinstance(cell.forecast, dict) else cell.forecast
    details = {name: getattr(cell, name) for name in _DETAILS} | {
        "usage": cell.usage.model_dump(mode="json", exclude_defaults=True),
        "evidence": [_encode_evidence(item, cell.as_of) for item in cell.evidence],
        "tool_calls": [astuple(call) for call in cell.tool_calls],
    }
    details = remove_secrets(details | hide_secrets({name: details[name] for name in _FREE_TEXT}))
    return None if forecast is None else json.dumps(forecast), json.dumps(details, separators=(",", ":"))


def decode_cell(key: CellKey, forecast_column: str | None, details_column: str) -> Cell:
    """Return the stored cell. A field that an earlier format did not have keeps its default."""
    forecast: Any = None if forecast_column is None else json.loads(forecast_column)
    details: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in json.loads(details_column).items()
    }
    details.update(
        forecast=dict(forecast) if isinstance(forecast, list) else forecast,
        usage=Usage(**details["usage"]),
        evidence=tuple(_decode_evidence(item, key.as_of) for item in details["evidence"]),
        tool_calls=tuple(ToolCall(*call) for call in details.get("tool_calls", ())),
    )
    return Cell(key.question_id, key.as_of, sample=key.sample, **details)


def _encode_evidence(item: Evidence, cell_cutoff: Cutoff) -> list[object]:
    values = {
        name: value.isoformat() if isinstance(value, date) else value
        for name, value in item
        if value is not None
    }
    values["as_of"] = None if item.as_of == cell_cutoff else str(item.as_of)
    usual = [values.pop(name, None) for name in _EVIDENCE_FIELDS]
    return [*usual, values] if values else usual


def _decode_evidence(stored: list[Any], cell_cutoff: Cutoff) -> Evidence:
    values = dict(zip(_EVIDENCE_FIELDS, stored, strict=False))
    values.update(*stored[len(_EVIDENCE_FIELDS) :], as_of=Cutoff.parse(values["as_of"] or cell_cutoff))
    return Evidence(**values)


@dataclass(frozen=True)
class Setup:
    """What a call to `backtest` stores before it runs any cell."""

    name: str
    model_cutoff: Cutoff | None
    questions: dict[str, Question]
    samples: int
    manifest: dict[str, Any]


def read_cells(database: sqlite3.Connection, setup: Setup) -> tuple[list[Cell], list[tuple[str, Cutoff]]]:
    """Return the planned cells that have run, and the question id and date of each that has not.

    Cells of other dates and samples stay in the file, for a later call.
    """
    rows = database.execute(
        "SELECT question, as_of, sample, forecast, details FROM plan JOIN cells USING (question, as_of)"
    )
    stored = {row[:3]: row[3:] for row in rows}
    cutoffs = {row: _in_zone(*row) for row in database.execute("SELECT DISTINCT as_of, zone FROM plan")}
    plan = database.execute("SELECT question, as_of, zone FROM plan")
    ids = list(setup.questions)
    cells, missing = [], []
    for position, cutoff, text in sorted(
        (position, cutoffs[text, zone], text) for position, text, zone in plan
    ):
        for sample in range(setup.samples):
            if columns := stored.pop((position, text, sample), None):
                cells.append(decode_cell(CellKey(ids[position], cutoff, sample), *columns))
            else:
                missing.append((ids[position], cutoff))
    return cells, missing


def read_recalls(database: sqlite3.Connection, setup: Setup) -> dict[str, str]:
    """Return the model's reply to the recall check, by question id."""
    ids = list(setup.questions)
    rows = database.execute("SELECT * FROM recalls WHERE question IN (SELECT question FROM plan)")
    return {ids[position]: json.loads(reply) for position, reply in rows}


def read_setup(database: sqlite3.Connection) -> Setup | None:
    """What the latest call stored, or `None` if no call has got that far."""
    rows = database.execute("SELECT question FROM questions ORDER BY position")
    questions = [Question(**json.loads(text)) for (text,) in rows]
    if not questions:
        return None
    settings = {name: json.loads(value) for name, value in database.execute("SELECT * FROM settings")}
    model_cutoff, sources = settings["model_cutoff"], settings["manifest"]["sources"]
    for source in sources:
        source["fingerprints"] = {}
    for position, cutoff, fingerprint in database.execute("SELECT * FROM fingerprints ORDER BY 1, 2"):
        sources[position]["fingerprints"][cutoff] = fingerprint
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
            with reporting_damage(self._path):
                database = self._connection = stack.enter_context(closing(FORMAT.open(self._path, "rwc")))
                # A commit then survives the process without waiting for the disk.
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = NORMAL")
                # A checkpoint does wait for the disk, and stalls every cell in flight.
                database.execute("PRAGMA wal_autocheckpoint = 10000")
                # The manifest may hold a key until a request shows that it is one.
                database.execute("PRAGMA secure_delete = ON")
                self.earlier = read_setup(database)
                self.spent_before = read_usage(database)
                (self._call,) = database.execute("SELECT count(*) FROM spending").fetchone()
                query = "SELECT question, as_of, sample FROM cells WHERE forecast IS NOT NULL"
                self._finished = set(database.execute(query))
                self._recalled = {
                    position for (position,) in database.execute("SELECT question FROM recalls")
                }
            self._opened = stack.pop_all()
        self._stored_manifest = ""
        self.has_forecasts = bool(self._finished)
        earlier = self.earlier.questions if self.earlier else ()
        self._positions = {id: position for position, id in enumerate(earlier)}

    def is_finished(self, cell: CellKey) -> bool:
        return (self._positions.get(cell.question_id), str(cell.as_of), cell.sample) in self._finished

    def has_recall(self, question_id: str) -> bool:
        return self._positions.get(question_id) in self._recalled

    def begin(self, setup: Setup, plan: Sequence[CellKey]) -> None:
        """Store the setup and the plan.

        Cells name their question by position, so `setup.questions` must begin with the earlier ones.
        """
        self._positions = {id: position for position, id in enumerate(setup.questions)}
        questions = [json.dumps(vars(question), default=str) for question in setup.questions.values()]
        settings = {
            "name": setup.name,
            "model_cutoff": setup.model_cutoff and str(setup.model_cutoff),
            "model_cutoff_zone": setup.model_cutoff and setup.model_cutoff.zone,
            "samples": setup.samples,
        }
        firsts = (cell for cell in plan if cell.sample == 0)
        with self._transaction() as database:
            database.executemany("REPLACE INTO questions VALUES (?, ?)", enumerate(questions))
            rows = [(name, json.dumps(value)) for name, value in settings.items()]
            database.executemany("REPLACE INTO settings VALUES (?, ?)", rows)
            self._store_manifest(setup.manifest)
            database.execute("DELETE FROM fingerprints WHERE source >= ?", (len(setup.manifest["sources"]),))
            database.execute("DELETE FROM plan")
            database.executemany(
                "INSERT INTO plan VALUES (?, ?, ?)",
                ((self._positions[id], str(cutoff), cutoff.zone) for id, cutoff, _ in firsts),
            )

    def save(self, spent: Usage, manifest: dict[str, Any], cell: Cell | None = None) -> None:
        """Store all that this call has spent so far, the manifest, and a finished cell if one is given."""
        with self._transaction() as database:
            database.execute("REPLACE INTO spending VALUES (?, ?)", (self._call, spent.model_dump_json()))
            self._store_manifest(manifest)
            if cell is not None:
                key = self._positions[cell.question_id], str(cell.as_of), cell.sample
                database.execute("REPLACE INTO cells VALUES (?, ?, ?, ?, ?)", (*key, *encode_cell(cell)))

    def save_fingerprint(self, source: int, cutoff: Cutoff, fingerprint: str) -> None:
        """Store what a source, given by its position in the manifest, held at a cutoff."""
        with self._transaction() as database:
            database.execute("REPLACE INTO fingerprints VALUES (?, ?, ?)", (source, str(cutoff), fingerprint))

    def save_recall(self, question_id: str, reply: str) -> None:
        with self._transaction() as database:
            database.execute(
                "REPLACE INTO recalls VALUES (?, ?)", (self._positions[question_id], json.dumps(scrub(reply)))
            )

    def close(self) -> None:
        # Back to a single file, which can be copied or read from a read-only folder. A reader may prevent it.
        with self._opened, suppress(sqlite3.Error):
            self._connection.execute("PRAGMA busy_timeout = 0")
            self._connection.execute("PRAGMA journal_mode = DELETE")

    def _store_manifest(self, manifest: dict[str, Any]) -> None:
        sources = [{**source, "fingerprints": None} for source in manifest["sources"]]
        text = json.dumps(remove_secrets({**manifest, "sources": sources}))
        if text != self._stored_manifest:
            self._connection.execute("REPLACE INTO settings VALUES ('manifest', ?)", (text,))
            self._stored_manifest = text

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
