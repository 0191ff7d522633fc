"""The tables of a run's file, and how a cell is written in them.

Whatever users wrote is stored as JSON, which can hold any string.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from datetime import datetime
from pathlib import Path
from typing import Any

from backsearch import Cutoff, Evidence, ToolCall, Usage
from backsearch._support.sqlite import FileFormat
from backsearch.backtesting._cells import Cell, CellKey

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
        probability=None if is_mapping else forecast,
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
