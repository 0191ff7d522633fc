"""The dates of a run."""

import calendar
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, timedelta, tzinfo

from backsearch import ConfigurationError, Cutoff, CutoffLike
from backsearch._dates import parse_moment, parse_zone
from backsearch.backtesting._cells import CellKey
from backsearch.backtesting._questions import Question

Dates = CutoffLike | Iterable[CutoffLike] | Callable[[Question], Iterable[CutoffLike]]

MAX_DATES = 100_000
_STEP = re.compile(r"(\d{1,6}) ?(h|hours?|d|days?|w|weeks?|mo|months?|)", re.ASCII)
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "": timedelta(days=1), "w": timedelta(weeks=1)}


def date_range(
    start: CutoffLike, end: CutoffLike, step: int | str | timedelta = 1, *, tz: str | tzinfo | None = None
) -> list[Cutoff]:
    """Cutoffs from `start` up to and including `end`.

    Args:
        start: The first date.
        end: The last date that the range may reach.
        step: A number of days, a `timedelta`, or text such as `"6h"`, `"3d"`, `"2w"` or `"1mo"`.
        tz: The time zone in which days end. A time of day stays the same across its clock changes.
    """
    first, last = Cutoff.parse(start, tz=tz), Cutoff.parse(end, tz=tz)
    if last < first:
        raise ConfigurationError(f"The range of dates ends ({last}) before it starts ({first}).")
    span, months = _read_step(step)
    origin = parse_moment(str(start) if isinstance(start, Cutoff) else start)
    if span % timedelta(days=1):
        if not isinstance(origin, datetime):
            raise ConfigurationError("A step in hours needs a start with a time, such as 2026-01-05T09:30Z.")
        origin = first.instant
    elif isinstance(origin, datetime) and tz is not None:
        origin = first.instant.astimezone(parse_zone(tz)).replace(tzinfo=None)
    cutoffs: list[Cutoff] = []
    for count in itertools.count():
        try:
            cutoff = Cutoff.parse(_add_months(origin, months * count) + span * count, tz=tz)
        except (OverflowError, ValueError):  # after the year 9999, and so after the end
            break
        if cutoff > last:
            break
        if count == MAX_DATES:
            raise ConfigurationError(f"A range holds at most {MAX_DATES:,} dates. Use a longer step.")
        cutoffs.append(cutoff)
    return cutoffs


def plan_cells(questions: Mapping[str, Question], dates: Dates, samples: int) -> list[CellKey]:
    """Every cell of a run, earliest date first."""
    if callable(dates):
        pairs = [(id, cutoff) for id, question in questions.items() for cutoff in _cutoffs(dates(question))]
    else:
        pairs = [(id, cutoff) for cutoff in _cutoffs(dates) for id in questions]
    if not pairs:
        raise ConfigurationError("There are no dates.")
    pairs.sort(key=lambda pair: pair[1].instant)
    return [CellKey(id, cutoff, sample) for id, cutoff in pairs for sample in range(samples)]


def _cutoffs(dates: CutoffLike | Iterable[CutoffLike]) -> set[Cutoff]:
    several = isinstance(dates, Iterable) and not isinstance(dates, str)
    return {Cutoff.parse(value) for value in (dates if several else [dates])}  # type: ignore[arg-type,union-attr]


def _read_step(step: int | str | timedelta) -> tuple[timedelta, int]:
    if isinstance(step, timedelta) and step > timedelta(0):
        return step, 0
    found = _STEP.fullmatch(str(step).strip().lower())
    if found is None or not (count := int(found[1])):
        raise ConfigurationError(f"Cannot use {step!r} as a step. Write one such as 6h, 3d, 2w or 1mo.")
    unit = found[2][:1]
    return (timedelta(0), count) if unit == "m" else (_UNITS[unit] * count, 0)


def _add_months(origin: date, months: int) -> date:
    year, month = divmod(origin.year * 12 + origin.month - 1 + months, 12)
    return origin.replace(year, month + 1, min(origin.day, calendar.monthrange(year, month + 1)[1]))
