"""A cell: one question at one date."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from backsearch import Cutoff, Evidence, Usage
from backsearch.backtesting._questions import Question, is_before, is_resolved_at

CellKey = tuple[str, Cutoff]

Flag = Literal[
    "resolved",
    "before_asked",
    "no_outcome",
    "no_documents",
    "coverage",
    "before_model_cutoff",
    "undated_outcome",
]

NEVER_SCORED: tuple[Flag, ...] = ("resolved", "before_asked", "no_outcome")
MEANINGS: dict[str, str] = {
    "resolved": "dated on or after resolution",
    "before_asked": "dated before the question was written",
    "no_outcome": "with no known outcome",
    "no_documents": "served no document",
    "coverage": "outside the archive's known coverage",
    "before_model_cutoff": "dated before the model's training cutoff",
    "undated_outcome": "with no resolution date or deadline to check against",
    "failed": "failed",
    "missing": "not yet run",
}


@dataclass(frozen=True)
class Cell:
    """What the forecaster did with one question at one date. `probability` is `None` if it failed."""

    question_id: str
    as_of: Cutoff
    probability: float | None
    error: str | None = None
    flags: tuple[Flag, ...] = ()
    rationale: str = field(default="", repr=False)
    evidence: tuple[Evidence, ...] = field(default=(), repr=False)
    usage: Usage = field(default_factory=Usage, repr=False)
    warnings: tuple[str, ...] = field(default=(), repr=False)
    traceback: str | None = field(default=None, repr=False, compare=False)
    seconds: float = field(default=0, repr=False, compare=False)


def flags_of(cell: Cell, question: Question, model_cutoff: Cutoff | None) -> tuple[Flag, ...]:
    applies: dict[Flag, bool] = {
        "resolved": is_resolved_at(question, cell.as_of),
        "before_asked": is_before(cell.as_of, question.asked_on),
        "no_outcome": question.outcome is None,
        "no_documents": cell.error is None and not cell.evidence,
        "coverage": any(warning.startswith("CoverageWarning:") for warning in cell.warnings),
        "before_model_cutoff": model_cutoff is not None and cell.as_of < model_cutoff,
        "undated_outcome": question.outcome is not None and not (question.resolved_on or question.deadline),
    }
    return tuple(flag for flag, holds in applies.items() if holds)


def total_usage(usages: Iterable[Usage]) -> Usage:
    parts = list(usages)
    return Usage.model_validate(
        {counter: sum(getattr(part, counter) for part in parts) for counter in Usage.model_fields}
    )
