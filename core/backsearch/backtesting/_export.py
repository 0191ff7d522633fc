"""Cells as a table: a data frame, or CSV that a spreadsheet reads as values and never as formulas."""

import csv
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from backsearch._models import data_frame
from backsearch.backtesting._cells import NEVER_SCORED
from backsearch.backtesting._questions import kind_of
from backsearch.backtesting._scoring import ScorableRun

_SCORES = ("brier", "log_score", "crps")
_COLUMNS = (
    *("question_id", "question", "as_of", "probability", "outcome", "flags", "documents", "cost", "seconds"),
    *("error", "rationale", "kind", "sample", "forecast", *_SCORES, "model_calls", "model_cost", "metadata"),
)
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f]+")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
_FORMULA_START = re.compile(r"(^|;)(?=[ \"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def write_csv(path: Path, run: ScorableRun) -> None:
    # Excel needs the byte-order mark to read UTF-8.
    with replacing(path, encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for row in _rows(run):
            row.update(flags=" ".join(row["flags"]), seconds=f"{row['seconds']:.3f}")
            writer.writerow(_for_spreadsheet(row[column]) for column in _COLUMNS)


def to_dataframe(run: ScorableRun) -> Any:
    rows = [{**row, "as_of": row["as_of"].instant} for row in _rows(run)]
    numbers = ("probability", "cost", "model_cost", *_SCORES)
    return data_frame(rows, _COLUMNS).astype(dict.fromkeys(numbers, float))


@contextmanager
def replacing(path: Path, encoding: str) -> Iterator[TextIO]:
    """A file to write, which takes the place of `path` only once it is whole."""
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("w", encoding=encoding, errors="replace", newline="") as file:
            yield file
        return
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding=encoding, errors="replace", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _rows(run: ScorableRun) -> Iterator[dict[str, Any]]:
    for cell in run.cells:
        question = run.questions[cell.question_id]
        kind = kind_of(question)
        is_scored = cell.forecast is not None and not set(cell.flags).intersection(NEVER_SCORED)
        score = kind.score(cell.forecast, question.outcome) if is_scored else None
        yield {
            "question_id": question.id,
            "question": question.text,
            "as_of": cell.as_of,
            **kind.to_columns(cell.forecast, question.outcome),
            "flags": cell.flags,
            "documents": len(cell.evidence),
            "cost": cell.usage.cost,
            "seconds": cell.seconds,
            "error": cell.error,
            "rationale": cell.rationale,
            "kind": kind.name,
            "sample": cell.sample,
            "forecast": cell.forecast,
            **{name: getattr(score, name, None) for name in _SCORES},
            "model_calls": cell.usage.model_calls,
            "model_cost": cell.usage.model_cost,
            "metadata": cell.metadata,
        }


def _for_spreadsheet(value: object) -> object:
    if isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    if not isinstance(value, str):
        return value
    return _FORMULA_START.sub(r"\1'", _SPACE_OR_CONTROL.sub(" ", value).strip())
