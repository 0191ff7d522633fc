"""Choosing the cells that can be scored, and combining their samples."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, get_args

from backsearch import ConfigurationError, Cutoff
from backsearch._support.options import read_choice
from backsearch.backtesting._cells import MEANINGS, NEVER_SCORED, Cell, Flag
from backsearch.backtesting._errors import NotScorableError
from backsearch.backtesting._questions import KINDS, ForecastScore, ForecastValue, Kind, Question, kind_of


class ScorableRun(Protocol):
    """What scoring needs of `Results`."""

    name: str
    folder: Path
    questions: dict[str, Question]
    cells: list[Cell]
    missing: list[tuple[str, Cutoff]]


class Scored(NamedTuple):
    """The ensemble of one question and date, with its score and the cells it was made from."""

    question: Question
    as_of: Cutoff
    forecast: ForecastValue
    score: ForecastScore
    samples: Sequence[Cell]


class Selection(NamedTuple):
    """A run's scored forecasts of one kind. There is at least one."""

    kind: Kind
    forecasts: list[Scored]
    left_out: dict[str, int]


def kinds_in(run: ScorableRun) -> list[str]:
    present = {question.kind for question in run.questions.values()}
    return [name for name in KINDS if name in present]


def ensemble_of(question: Question, samples: Sequence[Cell]) -> ForecastValue | None:
    """The combined forecast of the samples that did not fail."""
    forecasts = [cell.forecast for cell in samples if cell.forecast is not None]
    return kind_of(question).combine(forecasts) if len(forecasts) > 1 else next(iter(forecasts), None)


def select(run: ScorableRun, kind_name: str, allow_failed: bool, exclude: Iterable[Flag] = ()) -> Selection:
    kind = KINDS[read_choice(kind_name, "kind", list(KINDS))]
    unwanted = (*NEVER_SCORED, *read_flags(exclude))
    if kind.name not in (present := kinds_in(run)):
        raise NotScorableError(
            f"{run.name} has no {kind.name} questions. Kinds are scored separately: pass kind={present[0]!r}."
        )
    if not allow_failed:
        _require_complete(run)
    left_out: Counter[str] = Counter(
        "missing" for id, _ in run.missing if run.questions[id].kind == kind.name
    )
    samples_of = defaultdict(list)
    for cell in run.cells:
        if run.questions[cell.question_id].kind != kind.name:
            continue
        if cell.forecast is None:
            left_out["failed"] += 1
        elif reason := next((flag for flag in cell.flags if flag in unwanted), None):
            left_out[reason] += 1
        else:
            samples_of[cell.question_id, cell.as_of].append(cell)
    if not samples_of:
        reasons = ", ".join(f"{count} {MEANINGS[reason]}" for reason, count in left_out.items())
        raise NotScorableError(f"No cell can be scored: {reasons}.")
    forecasts = []
    for (id, cutoff), samples in samples_of.items():
        question = run.questions[id]
        forecast = ensemble_of(question, samples)
        assert forecast is not None
        forecasts.append(Scored(question, cutoff, forecast, kind.score(forecast, question.outcome), samples))
    return Selection(kind, forecasts, dict(left_out))


def read_flags(flags: Iterable[Flag]) -> list[Flag]:
    known: tuple[Flag, ...] = get_args(Flag)
    given = {flags} if isinstance(flags, str) else set(flags)
    if unknown := given.difference(known):
        raise ConfigurationError(f"{unknown.pop()!r} is not a flag. Choose from {', '.join(known)}.")
    return [flag for flag in known if flag in given]


def _require_complete(run: ScorableRun) -> None:
    errors = [cell.error for cell in run.cells if cell.error is not None]
    if errors or run.missing:
        example = f" The first error: {errors[0]}" if errors else ""
        raise NotScorableError(
            f"Of the cells of {run.name}, {len(errors)} failed and {len(run.missing)} have not run, "
            "and leaving them out can bias the scores. Run the backtest again to fill them in, "
            f"or use score(allow_failed=True).{example}"
        )
