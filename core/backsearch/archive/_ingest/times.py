"""Reading the dates of an import, and warning of those that may not mean what they seem to."""

import reprlib
import warnings
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo

from backsearch._dates import (
    DateOrder,
    check_date_order,
    end_of_stamped_day,
    parse_zone,
    read_capture_time,
    read_moment,
    read_publish_time,
)
from backsearch._errors import BackSearchWarning, ConfigurationError
from backsearch.archive._capture import to_microseconds


@dataclass
class _Counts:
    captures: int = 0
    midnights: int = 0
    unreadable_publish_dates: int = 0
    first_unreadable: str = ""


class TimeReader:
    """Turns a row's dates into microseconds since 1970, with the options of `Archive.add`."""

    def __init__(
        self, tz: str | tzinfo | None, date_order: DateOrder | None, midnight_is_day: bool | None
    ) -> None:
        try:
            self._zone = None if tz is None else parse_zone(tz)
            check_date_order(date_order)
        except ValueError as reason:
            raise ConfigurationError(f"{reason}.") from None
        self._date_order = date_order
        self._midnight_is_day = midnight_is_day
        self._counts = _Counts()

    def captured(self, value: object) -> int:
        """A capture time. Raises `ValueError` if it is missing or unreadable."""
        try:
            moment = read_moment(value, date_order=self._date_order)
            instant = read_capture_time(moment, self._zone, midnight_is_day=bool(self._midnight_is_day))
            if moment and instant and _is_bare_day(moment):
                # Whatever the stated zone, the day may have been UTC's, so the later end counts.
                instant = max(instant, read_capture_time(moment, UTC) or instant)
            elif isinstance(moment, datetime) and moment.utcoffset() is not None:
                self._counts.midnights += end_of_stamped_day(moment, self._zone or UTC) is not None
        except ValueError as reason:
            raise ValueError(f"cannot use {reprlib.repr(str(value))} as its crawl_date: {reason}") from None
        if instant is None:
            raise ValueError("its crawl_date is empty, or a placeholder such as 1970-01-01T00:00:00Z")
        self._counts.captures += 1
        return to_microseconds(instant)

    def published(self, value: object) -> int | None:
        """A publication time. It is optional, so an unreadable one is only counted for a warning."""
        try:
            instant = read_publish_time(value, self._zone or UTC, date_order=self._date_order)
        except ValueError as reason:
            self._counts.unreadable_publish_dates += 1
            if not self._counts.first_unreadable:
                self._counts.first_unreadable = f"{reprlib.repr(str(value))}: {reason}"
            return None
        return None if instant is None else to_microseconds(instant)

    def warn_and_reset(self, source: str, *, fewest_midnights: int | None) -> None:
        """Warn about the rows read since the last call. With `fewest_midnights=None`, midnights are fine."""
        counts, self._counts = self._counts, _Counts()
        if (
            self._midnight_is_day is None
            and fewest_midnights is not None
            and counts.midnights >= max(fewest_midnights, counts.captures // 2 + 1)
        ):
            _warn(
                f"{source}: {counts.midnights:,} of {counts.captures:,} capture times are exactly midnight. "
                "If they stand for whole days, each document will be found up to a day too early. In that "
                "case, import them into a new archive with --midnight-is-day (midnight_is_day=True in "
                "Python). If they are real times, say so with --no-midnight-is-day (midnight_is_day=False)."
            )
        if counts.unreadable_publish_dates:
            _warn(
                f"{source}: {counts.unreadable_publish_dates:,} of {counts.captures:,} rows have an "
                f"unreadable publish_date, and are kept without one. The first is {counts.first_unreadable}."
            )


def _is_bare_day(moment: date) -> bool:
    return not isinstance(moment, datetime) or (moment.utcoffset() is None and moment.time() == time.min)


def _warn(message: str) -> None:
    warnings.warn(message, BackSearchWarning, stacklevel=2)
