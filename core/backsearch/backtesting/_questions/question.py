"""A question, and the part of it that a forecaster may see."""

import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

from backsearch import ConfigurationError, Cutoff
from backsearch._dates import parse_moment, to_instant
from backsearch.backtesting._questions.forecast import read_share

OUTCOMES = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "1.00", "1,0", "1,00"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "0.00", "0,0", "0,00"), False),
}


@dataclass(frozen=True)
class QuestionView:
    """What a forecaster is given. It holds nothing about how or when the question resolved."""

    id: str
    text: str
    background: str
    deadline: date | None
    as_of: Cutoff


@dataclass(frozen=True, init=False)
class Question:
    """A yes-or-no question. Each date is a day, or a datetime with an offset.

    Args:
        id: Unique among the questions of a run.
        text: The question as it is put to the forecaster.
        background: More for the forecaster to read. It must hold nothing from after `asked_on`.
        asked_on: When the text was written. Earlier cells are not scored.
        deadline: The last day that the question is about, as known when it was asked.
        outcome: How it resolved, or `None` while it is open.
        resolved_on: When the outcome became known (default: the deadline). Cells from then on are not scored.
        market_price: A market's probability of yes, to compare with.
        market_price_at: When that price was taken. Only cells from then on are compared with it.
    """

    id: str
    text: str
    background: str
    asked_on: date | None
    deadline: date | None
    outcome: bool | None
    resolved_on: date | None
    market_price: float | None
    market_price_at: date | None

    def __init__(
        self,
        id: str | int,
        text: str,
        *,
        background: str | None = None,
        asked_on: date | str | None = None,
        deadline: date | str | None = None,
        outcome: bool | float | str | None = None,
        resolved_on: date | str | None = None,
        market_price: float | str | None = None,
        market_price_at: date | str | None = None,
    ) -> None:
        def store(field: str, value: object, read: Callable[[Any], object], *, needed: bool = False) -> None:
            try:
                if needed and _is_missing(value):
                    raise ValueError("every question needs one")
                object.__setattr__(self, field, None if _is_missing(value) else read(value))
            except ValueError as reason:
                raise ConfigurationError(
                    f"Cannot use {reprlib.repr(value)} as the {field} of question {id!r}: {reason}."
                ) from None

        store("id", id, str, needed=True)
        store("text", text, str, needed=True)
        object.__setattr__(self, "background", "" if _is_missing(background) else str(background))
        store("asked_on", asked_on, _read_date)
        store("deadline", deadline, _read_date)
        store("outcome", outcome, _read_outcome)
        store("resolved_on", resolved_on, _read_date)
        store("market_price", market_price, read_share)
        store("market_price_at", market_price_at, _read_date)


def view_of(question: Question, cutoff: Cutoff) -> QuestionView:
    return QuestionView(question.id, question.text, question.background, question.deadline, cutoff)


def is_resolved_at(question: Question, cutoff: Cutoff) -> bool:
    """Whether the outcome may have been known. With only a day to go by, all of that day counts."""
    known = question.resolved_on or (None if question.outcome is None else question.deadline)
    if known is None:
        return False
    return cutoff.instant >= (
        known if isinstance(known, datetime) else datetime.combine(known, time.min, UTC)
    )


def is_before(cutoff: Cutoff, moment: date | None) -> bool:
    """Whether the cutoff may precede the moment. With only a day to go by, the end of that day counts."""
    return moment is not None and cutoff.instant < to_instant(moment)


def index_by_id(questions: Iterable[Question]) -> dict[str, Question]:
    indexed: dict[str, Question] = {}
    for question in [questions] if isinstance(questions, Question) else questions:
        if not isinstance(question, Question):
            raise ConfigurationError(
                f"questions must hold Question objects, not {type(question).__name__}. "
                "Read a file with load_questions()."
            )
        if question.id in indexed:
            raise ConfigurationError(f"Two questions have the id {question.id!r}. Give each its own.")
        indexed[question.id] = question
    if not indexed:
        raise ConfigurationError("There are no questions.")
    return indexed


def _is_missing(value: object) -> bool:
    # pandas fills gaps with NaN and NaT, which differ from themselves.
    if isinstance(value, float | date):
        return value != value
    return value is None or (isinstance(value, str) and not value.strip())


def _read_date(value: object) -> date:
    moment = parse_moment(value.strip() if isinstance(value, str) else value)
    if not isinstance(moment, datetime):
        return moment
    # Spreadsheets add midnight to a day. A time in an unknown zone says no more than its day does.
    return moment.date() if moment.utcoffset() is None else Cutoff(to_instant(moment)).instant


def _read_outcome(value: object) -> bool:
    try:
        return OUTCOMES[str(value).strip().lower()]
    except KeyError:
        raise ValueError("write yes or no, true or false, or 1 or 0, and leave it empty while open") from None
