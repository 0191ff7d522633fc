"""A cell, which is one sample of one question at one date, and the flags that it may carry."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from backsearch import Cutoff, Evidence, ToolCall, Usage
from backsearch.backtesting._questions.kinds import ForecastValue
from backsearch.backtesting._questions.question import Question, is_before, is_resolved_at

Flag = Literal[
    "resolved",
    "before_asked",
    "no_outcome",
    "no_documents",
    "coverage",
    "before_model_cutoff",
    "recalled",
    "undated_outcome",
    "unpinned_tools",
    "unpinned_hosts",
    "unpinned_programs",
    "unpinned_files",
    "unanswered_call",
]

NEVER_SCORED: tuple[Flag, ...] = ("resolved", "before_asked", "no_outcome")
LEFT_OUT: tuple[Flag, ...] = ("before_model_cutoff", "recalled", "undated_outcome", "unanswered_call")
"""Scored only with `include=`. A cell with an unanswered call fails, but stored runs hold finished ones."""
MEANINGS: dict[str, str] = {
    "resolved": "dated on or after resolution",
    "before_asked": "dated before the question was written",
    "no_outcome": "with no known outcome",
    "no_documents": "served no document",
    "coverage": "outside the archive's known coverage",
    "before_model_cutoff": "dated before the model's training cutoff",
    "recalled": "whose outcome the model claimed to remember",
    "undated_outcome": "with an outcome but no resolved_on or deadline",
    "unpinned_tools": "used a tool that the cutoff does not pin",
    "unpinned_hosts": "called a host that the cutoff does not pin",
    "unpinned_programs": "started a program that the cutoff does not pin",
    "unpinned_files": "read a file that may hold later data",
    "unanswered_call": "gave up on a call before it was answered",
    "failed": "failed",
    "missing": "not yet run",
}


class CellKey(NamedTuple):
    question_id: str
    as_of: Cutoff
    sample: int


@dataclass(frozen=True)
class Cell:
    """What the forecaster did with one question at one date, in one sample.

    Attributes:
        question_id: The `id` of the question.
        as_of: The cell's cutoff.
        forecast: A probability, `{option: probability}` or `{level: value}`, by the kind of question.
            `None` if the cell failed.
        error: Why the cell failed, or `None` if it did not.
        flags: Reasons to doubt the cell.
        rationale: The reasoning that came with the forecast.
        evidence: Every document that was served, in order.
        usage: The searches, fetches and model calls that the cell made, and their cost.
        warnings: Each warning that its block recorded.
        traceback: The traceback of `error`, as text.
        seconds: How long the cell ran.
        sample: Which repeat of the question and date this is, counting from 0.
        tool_calls: The calls to tools and retrievers that its block saw, in order.
        unpinned_tools: Each tool that it ran with nothing to hold it to the cutoff, and the calling line.
        unpinned_hosts: Likewise, each such host.
        trusted_hosts: Those of `allowed_hosts` that it called.
        metadata: What the forecaster returned as `metadata`, as JSON values.
        reply: The model's whole reply, if the cell failed because it could not be parsed.
        blocked_hosts: Those of `blocked_hosts` that it tried to call.
        unpinned_programs: Each program that it started with nothing to vouch for it, and the calling line.
        unpinned_files: Each file that it read though a survey or a later block wrote it, and the line.
        coverage: The first and last day, as ISO text, of a source that did not cover the cell's date.
    """

    question_id: str
    as_of: Cutoff
    forecast: ForecastValue | None = field(default=None, hash=False)
    error: str | None = None
    flags: tuple[Flag, ...] = ()
    rationale: str = field(default="", repr=False)
    evidence: tuple[Evidence, ...] = field(default=(), repr=False)
    usage: Usage = field(default_factory=Usage, repr=False)
    warnings: tuple[str, ...] = field(default=(), repr=False)
    traceback: str | None = field(default=None, repr=False, compare=False)
    seconds: float = field(default=0, repr=False, compare=False)
    sample: int = 0
    tool_calls: tuple[ToolCall, ...] = field(default=(), repr=False)
    unpinned_tools: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    unpinned_hosts: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    trusted_hosts: tuple[str, ...] = field(default=(), repr=False)
    metadata: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    reply: str | None = field(default=None, repr=False)
    blocked_hosts: tuple[str, ...] = field(default=(), repr=False)
    unpinned_programs: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    unpinned_files: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    coverage: tuple[str, str] | None = field(default=None, repr=False)

    @property
    def probability(self) -> float | None:
        """The probability of yes. `None` if the cell failed or the question is of another kind."""
        return None if isinstance(self.forecast, dict) else self.forecast


def flags_of(
    cell: Cell, question: Question, model_cutoff: Cutoff | None, is_recalled: bool
) -> tuple[Flag, ...]:
    applies: dict[Flag, bool] = {
        "resolved": is_resolved_at(question, cell.as_of),
        "before_asked": is_before(cell.as_of, question.asked_on),
        "no_outcome": question.outcome is None,
        "no_documents": cell.error is None and not cell.evidence,
        "coverage": _was_warned(cell, "CoverageWarning"),
        "before_model_cutoff": model_cutoff is not None and cell.as_of < model_cutoff,
        "recalled": is_recalled,
        "undated_outcome": question.outcome is not None and not (question.resolved_on or question.deadline),
        "unpinned_tools": any(call.pinning == "unpinned" for call in cell.tool_calls),
        "unpinned_hosts": bool(cell.unpinned_hosts),
        "unpinned_programs": bool(cell.unpinned_programs),
        "unpinned_files": bool(cell.unpinned_files),
        "unanswered_call": _was_warned(cell, "UnansweredCallWarning"),
    }
    return tuple(flag for flag, holds in applies.items() if holds)


def _was_warned(cell: Cell, category: str) -> bool:
    return any(warning.startswith(f"{category}:") for warning in cell.warnings)


def describe_spending(usage: Usage) -> str:
    """A phrase for what was spent, which never lets an unknown cost read as $0."""
    parts = [f"{dollars(usage.cost)} on searches and fetches"]
    if usage.unanswered_cost:
        parts.append(f"up to {dollars(usage.unanswered_cost)} more on unanswered requests")
    if usage.model_calls:
        cost = "an unknown amount" if usage.model_cost is None else dollars(usage.model_cost)
        calls = f"{usage.model_calls:,} model call{'' if usage.model_calls == 1 else 's'}"
        parts.append(f"{cost} on {calls} ({usage.input_tokens + usage.output_tokens:,} tokens)")
    else:
        parts.append("no model calls counted")
    return ", ".join(parts)


def dollars(amount: Decimal) -> str:
    """An amount in cents, or to two digits if it is so small that cents would hide it."""
    if 0 < amount < Decimal("0.01"):
        return f"${amount:.{1 - amount.adjusted()}f}".removesuffix("0")
    return f"${amount:,.2f}"
