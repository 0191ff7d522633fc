"""The `dates` argument of a pull."""

import reprlib
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from backsearch._dates import parse_moment
from backsearch._errors import ConfigurationError

Dates = str | date | Sequence[str | date]


def read_days(dates: Dates, *, earliest: date) -> list[date]:
    """Every day of a range that lies between a collection's `earliest` day and today."""
    ends = dates.split("..") if isinstance(dates, str) else dates if isinstance(dates, Sequence) else [dates]
    try:
        if len(ends) not in (1, 2):
            raise ValueError("give one day, or the first and the last as in 2025-01-01..2025-01-31")
        first, last = _read_day(ends[0]), _read_day(ends[-1])
        if first > last:
            raise ValueError("the first day is after the last")
        first, last = max(first, earliest), min(last, datetime.now(UTC).date())
        if first > last:
            raise ValueError(f"the collection runs from {earliest} to today")
    except ValueError as reason:
        raise ConfigurationError(f"Cannot pull the dates {reprlib.repr(dates)}: {reason}.") from None
    return [first + timedelta(days=offset) for offset in range((last - first).days + 1)]


def _read_day(value: str | date) -> date:
    moment = parse_moment(value)
    if not isinstance(moment, datetime):
        return moment
    if moment.hour or moment.minute or moment.second or moment.utcoffset():
        raise ValueError("a pull takes whole UTC days, not times")
    return moment.date()
