"""A question, and the part of it that a forecaster may see."""

import ast
import json
import re
import reprlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

from backsearch import ConfigurationError, Cutoff
from backsearch._dates import parse_moment, to_instant
from backsearch._rows import column_key
from backsearch.backtesting._questions.kinds import KINDS, KindName, Outcome, kind_of
from backsearch.backtesting._questions.parsing import read_share

KIND_NAMES = {column_key(name): kind.name for kind in KINDS.values() for name in (kind.name, *kind.aliases)}
_LETTERED_OPTION = re.compile(r"(?:^|,\s*)\([a-z]\)\s")
_REQUIRED = object()


@dataclass(frozen=True)
class QuestionView:
    """What a forecaster is given: the cutoff, and the fields of `Question` that do not tell the outcome."""

    id: str
    text: str
    background: str
    deadline: date | None
    as_of: Cutoff
    kind: KindName = "binary"
    options: tuple[str, ...] = ()
    unit: str = ""


@dataclass(frozen=True, init=False)
class Question:
    """A yes-or-no, multiple-choice or numeric question. Each date is a day, or a datetime with an offset.

    Args:
        id: Unique among the questions of a run.
        text: The question as it is put to the forecaster.
        background: More for the forecaster to read. It must hold nothing from after `asked_on`.
        asked_on: When the text was written. Earlier cells are not scored.
        deadline: The last day that the question is about, as known when it was asked.
        outcome: How it resolved (true or false, an option or a number), or `None` while it is open.
        resolved_on: When the outcome became known (default: the deadline). Cells from then on are not scored.
        market_price: A market's probability of yes, to compare with.
        market_price_at: When that price was taken. Only cells from then on are compared with it.
        kind: `"binary"`, `"choice"` or `"numeric"`. By default, `options` means choice and `unit` numeric.
        options: Two or more answers, of which exactly one comes true.
        unit: What a numeric answer is measured in.
        group: A name shared by questions whose outcomes go together, such as the horizons of one series.
            Intervals resample whole groups.
        tags: Labels to break the scores down by.
        due_on: When the question's author wanted the forecast. Use it as `dates=lambda q: q.due_on`.
    """

    id: str
    text: str
    background: str
    asked_on: date | None
    deadline: date | None
    outcome: Outcome | None
    resolved_on: date | None
    market_price: float | None
    market_price_at: date | None
    kind: KindName
    options: tuple[str, ...]
    unit: str
    group: str
    tags: tuple[str, ...]
    due_on: date | None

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
        kind: str | None = None,
        options: Iterable[str] | None = None,
        unit: str | None = None,
        group: str | int | None = None,
        tags: Iterable[str] | None = None,
        due_on: date | str | None = None,
    ) -> None:
        def store(field: str, value: object, read: Callable[[Any], object], default: object = None) -> None:
            if default is _REQUIRED and _is_missing(value):
                raise ConfigurationError(f"The {field} is empty, and every question needs one.")
            try:
                object.__setattr__(self, field, default if _is_missing(value) else read(value))
            except ValueError as reason:
                raise ConfigurationError(
                    f"Cannot use {reprlib.repr(value)} as the {field} of question {id!r}: {reason}."
                ) from None

        store("id", id, str, _REQUIRED)
        store("text", text, str, _REQUIRED)
        store("background", background, str, "")
        store("asked_on", asked_on, _read_date)
        store("deadline", deadline, _read_date)
        store("resolved_on", resolved_on, _read_date)
        store("market_price", market_price, _read_price)
        store("market_price_at", market_price_at, _read_date)
        store("options", options, read_options, ())
        store("unit", unit, lambda value: str(value).strip(), "")
        store("group", group, lambda value: str(value).strip(), "")
        store("tags", tags, _read_tags, ())
        store("due_on", due_on, _read_date)
        store("kind", kind, _read_kind, "choice" if self.options else "numeric" if self.unit else "binary")
        takes = kind_of(self).takes
        for field in ("options", "unit", "market_price"):
            if field not in takes and getattr(self, field) not in (None, "", ()):
                raise ConfigurationError(f"Question {id!r} is of kind {self.kind}, which takes no {field}.")
        if "options" in takes and not self.options:
            raise ConfigurationError(f"Question {id!r} is of kind {self.kind}, so it needs options.")
        store("outcome", outcome, lambda value: kind_of(self).read_outcome(value, self))


def view_of(question: Question, cutoff: Cutoff) -> QuestionView:
    return QuestionView(
        question.id,
        question.text,
        question.background,
        question.deadline,
        cutoff,
        question.kind,
        question.options,
        question.unit,
    )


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


def _read_price(value: object) -> float:
    """A share that pays $1 costs its probability, so `$0.62` and `62¢` are 0.62."""
    return read_share(re.sub(r"^\$|\$$", "", str(value).strip()).replace("¢", "%"))


def _read_tags(value: object) -> tuple[str, ...]:
    """Read a list of tags, or one cell of a table that holds them. pandas writes a tuple in parentheses."""
    if isinstance(value, str):
        listed = parse_list(re.sub(r"^\((.*)\)$", r"[\1]", value.strip()))
        value = re.split(r"[|;,\n]", value) if listed is None else listed
    tags = list(value) if isinstance(value, Iterable) else [value]
    if any(isinstance(tag, list | dict) for tag in tags):
        raise ValueError("each tag must be some text")
    return tuple(dict.fromkeys(str(tag).strip() for tag in tags if not _is_missing(tag)))


def _read_kind(value: object) -> str:
    if (name := KIND_NAMES.get(column_key(str(value)))) is None:
        raise ValueError(f"choose from {', '.join(KINDS)}")
    return name


def read_options(value: object) -> tuple[str, ...]:
    """Read a list of options, or one cell of a table that holds them. Raises `ValueError` with the reason."""
    listed = _split_options(value.strip()) if isinstance(value, str) else value
    if not isinstance(listed, Iterable) or isinstance(listed, set | dict):
        raise ValueError("give a list")
    items = list(listed)
    if any(_is_missing(item) or isinstance(item, list | dict) for item in items):
        raise ValueError("each option must be some text")
    options = tuple(str(item).strip() for item in items)
    if len(options) == 1:
        raise ValueError("give two or more, as a list or with | between them")
    if len({option.casefold() for option in options}) < len(options):
        raise ValueError("two of them are the same")
    return options


def parse_list(cell: str) -> object:
    """The list or dict that a table's cell holds, as JSON or as pandas writes it, or else `None`."""
    if cell[:1] + cell[-1:] in ("[]", "{}"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell)
    return None


def _split_options(cell: str) -> object:
    if (listed := parse_list(cell)) is not None:
        return listed
    if cell.startswith("(a) ") and len(lettered := _LETTERED_OPTION.split(cell)[1:]) > 1:
        return lettered
    separator = next((mark for mark in "|\n;" if mark in cell), ",")
    if separator == "," and re.search(r"\d,\d{3}", cell):
        raise ValueError("a comma may be part of a number here, so put | between the options")
    return cell.split(separator)
