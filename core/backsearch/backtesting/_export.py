"""Cells as CSV that a spreadsheet reads as values, never as formulas."""

import csv
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from backsearch.backtesting._cells import Cell
from backsearch.backtesting._questions import Question

_COLUMNS = "question_id question as_of probability outcome flags documents cost seconds error rationale"
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f]+")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
_FORMULA_START = re.compile(r"(^|;)(?=[ \"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def write_csv(path: Path, cells: Iterable[Cell], questions: Mapping[str, Question]) -> None:
    # Excel needs the byte-order mark to read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS.split())
        for cell in cells:
            question = questions[cell.question_id]
            writer.writerow(
                [
                    _inert(question.id),
                    _inert(question.text),
                    cell.as_of,
                    cell.probability,
                    None if question.outcome is None else int(question.outcome),
                    " ".join(cell.flags),
                    len(cell.evidence),
                    cell.usage.cost,
                    f"{cell.seconds:.3f}",
                    _inert(cell.error or ""),
                    _inert(cell.rationale),
                ]
            )


def _inert(text: str) -> str:
    return _FORMULA_START.sub(r"\1'", _SPACE_OR_CONTROL.sub(" ", text).strip())
