"""Reading a run's file."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Cutoff, Usage
from backsearch.backtesting._cells import Cell, CellKey
from backsearch.backtesting._journal.format import FORMAT, decode_cell, reporting_damage
from backsearch.backtesting._questions import Question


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
