"""When a row or document of the user's became known. Pinned tools and filtered retrievers both ask here."""

import calendar
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from numbers import Number
from typing import Any, Self, cast

from backsearch._cutoff import Cutoff
from backsearch._dates import DATE_ORDERS, DateOrder, read_moment, stamped_day, to_instant
from backsearch._errors import ConfigurationError
from backsearch._support.options import read_zone

FieldKey = str | int | Callable[[Any], object]
"""A field's name, its path such as `"content.pubDate"`, its position, or a function of the row."""
DateKey = FieldKey | Sequence[FieldKey]
"""Where a row's date is. Of several, the latest counts."""
Stamp = date | datetime
"""A row's date as it was written: a day, or a time."""

_MONTH_OR_QUARTER = re.compile(r"(\d{4})(?:[-M](0[1-9]|1[0-2])|[- ]?Q([1-4]))", re.ASCII)
_MAY_BE_DATE = re.compile(r"\b\d{4}|\d[-/. ]\w+[-/. ]\d\d", re.ASCII)
_NUMBER = re.compile(r"[-+$]?\d[\d,]*(?:\.\d+)?(?:[eE][-+]?\d+)?%?", re.ASCII)
_LONGEST_DATE = 80
_DELAY_PART = r"(\d{1,5}(?:\.\d+)?) ?(min|mo|h|d|w) ?"
_DELAY_UNITS = {"min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_FIRST_ZONE, _LAST_ZONE = timezone(timedelta(hours=14)), timezone(timedelta(hours=-12))
_HOUR, _DAY, _WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)


class PeriodEnd(date):
    """The last day of a period that a row names, such as `2024-05` or `2024Q1`."""

    first_day: date

    @classmethod
    def between(cls, first_day: date, last_day: date) -> Self:
        end = cls(last_day.year, last_day.month, last_day.day)
        end.first_day = first_day
        return end


def read_stamp(value: Any, date_order: DateOrder | None = None) -> Stamp | None:
    """Like `read_moment`, but it also takes a period, such as "2024-05" or pandas', and returns its end."""
    if (
        isinstance(value, str)
        and len(value) <= len("2024-05")
        and (found := _MONTH_OR_QUARTER.fullmatch(value))
    ):
        year, month = int(found[1]), int(found[2] or 3 * int(found[3]))
        last_day = date(year, month, calendar.monthrange(year, month)[1])
        return PeriodEnd.between(date(year, month if found[2] else month - 2, 1), last_day)
    if type(value).__name__ == "Period":
        first_day, end = value.start_time.date(), cast(datetime, value.end_time.to_pydatetime(warn=False))
        if first_day < end.date():
            return PeriodEnd.between(first_day, end)
        return end.date() if end.time() == time.max else end
    return read_moment(value, date_order=date_order)


def possible_stamps(value: object, date_order: DateOrder | None = None) -> list[Stamp]:
    """Return each date that a value could be. With no `date_order`, `01/05/2026` could be two."""
    if isinstance(value, str) and (len(value) > _LONGEST_DATE or not _MAY_BE_DATE.search(value)):
        return []  # most text is no date, and this is much faster than trying each spelling
    stamps = []
    for order in (date_order,) if date_order or not isinstance(value, str) else DATE_ORDERS:
        with suppress(ValueError):
            stamps.append(read_stamp(value, order))
    return [stamp for stamp in dict.fromkeys(stamps) if stamp]


def is_number(value: object) -> bool:
    """Return whether a value is a number, or text that spells one, as the cells of a CSV do."""
    if type(value) in (float, int):
        return True
    if isinstance(value, str):
        return _NUMBER.fullmatch(value) is not None
    return isinstance(value, Number) and not isinstance(value, bool)


@dataclass(frozen=True)
class Span:
    """A length of time that may hold calendar months."""

    time: timedelta = timedelta(0)
    months: int = 0

    @classmethod
    def parse(cls, delay: object) -> Self:
        if delay in (0, "0"):
            return cls()
        if isinstance(delay, timedelta) and delay >= timedelta(0):
            return cls(delay)
        if isinstance(delay, str) and re.fullmatch(f"(?:{_DELAY_PART})+", delay.strip()):
            parts = [(unit, float(amount)) for amount, unit in re.findall(_DELAY_PART, delay)]
            months = sum(amount for unit, amount in parts if unit == "mo")
            times = (timedelta(**{_DELAY_UNITS[unit]: amount}) for unit, amount in parts if unit != "mo")
            if months == int(months):
                return cls(sum(times, timedelta(0)), int(months))
        raise ConfigurationError(
            'delay must be a time such as "15min", "12h", "45d", "2w" or "1mo", a timedelta, or 0, '
            f"not {delay!r}."
        )

    @property
    def is_within_a_day(self) -> bool:
        return not self.months and self.time < _DAY

    def __str__(self) -> str:
        if self.months:
            return f"{self.months}mo"
        units = (("w", _WEEK), ("d", _DAY), ("h", _HOUR))
        whole = (f"{self.time // length}{unit}" for unit, length in units if not self.time % length)
        return next(whole, f"{max(self.time / timedelta(minutes=1), 0.01):g}min")

    def after(self, instant: datetime, zone: tzinfo) -> datetime:
        """Add this span. Months and whole days follow the calendar in `zone`, across a change of clocks."""
        if not self.months and (not self.time or self.time % timedelta(days=1)):
            return instant + self.time
        local = instant.astimezone(zone).replace(tzinfo=None)
        return to_instant(_months_after(local, self.months) + self.time, zone, latest=True)


def _months_after(moment: datetime, months: int) -> datetime:
    """Add months. From the last day of a month, this goes to the last day of the other."""
    if not months:
        return moment
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    last_day = calendar.monthrange(year, month + 1)[1]
    if moment.day > last_day:
        return datetime.combine(date(year, month + 1, last_day), time.max)
    is_month_end = moment.day == calendar.monthrange(moment.year, moment.month)[1]
    return moment.replace(year, month + 1, last_day if is_month_end else moment.day)


@dataclass(frozen=True)
class Dating:
    """How to read the dates of a tool's rows or a store's documents. In doubt, it takes the later reading.

    Args:
        keys: The fields that date a record.
        zone: The zone of days and of times that have no offset, if the user gave one.
        delay: How long after its date a record became known, if the user said.
        known_at: The time of day at which it did.
        date_order: How to read a date that ends with its year, such as 01/05/2026.
    """

    keys: tuple[FieldKey, ...]
    zone: tzinfo | None = None
    delay: Span | None = None
    known_at: time | None = None
    date_order: DateOrder | None = None

    @classmethod
    def from_options(
        cls,
        date_key: DateKey | None = None,
        tz: str | tzinfo | None = None,
        delay: object = None,
        known_at: object = None,
        date_order: DateOrder | None = None,
        **other_options: object,
    ) -> Self:
        """Check and read those of the user's options that concern dates."""
        if date_order not in (None, *DATE_ORDERS):
            raise ConfigurationError(f'date_order must be "day-first" or "month-first", not {date_order!r}.')
        return cls(
            () if date_key is None else read_keys(date_key, "date_key"),
            None if tz is None else read_zone(tz, "tz"),
            None if delay is None else Span.parse(delay),
            None if known_at is None else _read_time_of_day(known_at),
            date_order,
        )

    def latest_stamp(self, values: Iterable[object]) -> Stamp | None:
        """Return the latest of a record's dates, or `None` if any is unreadable and so might be later."""
        try:
            stamps = [stamp for value in values if (stamp := read_stamp(value, self.date_order))]
        except ValueError:
            return None
        return stamps[0] if len(stamps) == 1 else max(stamps, key=self.instant_of, default=None)

    def instant_of(
        self, stamp: Stamp, cutoff: Cutoff | None = None, *, midnight_is_day: bool = True
    ) -> datetime:
        """Return the instant from which a record with this date may be shown.

        With a cutoff, it raises `ConfigurationError` if the answer depends on a time zone that nobody gave.
        """
        zone = self.zone or UTC
        # With no tz=, a stamp at midnight in the block's zone is most likely a day of that zone.
        midnights = self.zone or (cutoff and cutoff.local.tzinfo) or UTC
        try:
            if midnight_is_day and isinstance(stamp, datetime) and (found := stamped_day(stamp, midnights)):
                stamp, own_zone = found
                if own_zone is not None:
                    if self.known_at is None:
                        return max(
                            self._in_zone(stamp, own_zone), self._in_zone(stamp, self.zone or own_zone)
                        )
                    if self.zone is None and own_zone is not UTC:
                        return self._in_zone(stamp, own_zone)
            has_local_time = self.known_at is not None or (isinstance(stamp, datetime) and not stamp.tzinfo)
            if has_local_time and self.zone is None and cutoff is not None:
                self._refuse_if_zone_matters(stamp, cutoff)
            return self._in_zone(stamp, zone)
        except (OverflowError, ValueError):
            return datetime.max.replace(tzinfo=UTC)

    def _in_zone(self, stamp: Stamp, zone: tzinfo) -> datetime:
        """Return when a record became known, if its days and `known_at` are those of this zone."""
        if self.known_at is None:
            instant = to_instant(stamp, zone, latest=True)
        elif isinstance(stamp, datetime):
            local = to_instant(stamp, zone, latest=True).astimezone(zone)
            day = local.date() + timedelta(days=local.time() > self.known_at)
            instant = to_instant(datetime.combine(day, self.known_at), zone, latest=True)
        else:
            instant = to_instant(datetime.combine(stamp, self.known_at), zone, latest=True)
        return instant if self.delay is None else self.delay.after(instant, zone)

    def _refuse_if_zone_matters(self, stamp: Stamp, cutoff: Cutoff) -> None:
        earliest, latest = sorted(self._in_zone(stamp, zone) for zone in (_FIRST_ZONE, _LAST_ZONE))
        if earliest <= cutoff.instant < latest:
            subject = "known_at=" if self.known_at else f"A time under {self.describe_keys()}"
            raise ConfigurationError(
                f"{subject} has no offset, and is so near the cutoff that its time zone decides whether it "
                'may be shown. Give the zone, as in tz="America/New_York" or tz="UTC".'
            )

    def local_zone(self, cutoff: Cutoff) -> tzinfo:
        """Return the zone whose midnights stand for days: the user's, or else the block's."""
        return self.zone or cutoff.local.tzinfo or UTC

    def day_of(self, stamp: Stamp, cutoff: Cutoff) -> date:
        """Return the day that a row is dated."""
        if not isinstance(stamp, datetime):
            return date(stamp.year, stamp.month, stamp.day)
        zone = self.local_zone(cutoff)
        if found := stamped_day(stamp, zone):
            return found[0]
        return (stamp.astimezone(zone) if stamp.tzinfo else stamp).date()

    def describe_keys(self) -> str:
        """Name the keys for an error message."""
        return " or ".join("the date_key function" if callable(key) else repr(key) for key in self.keys)


def read_keys(given: object, option: str) -> tuple[FieldKey, ...]:
    """Check an option that takes one field or a list of them."""
    keys = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not keys or not all(callable(key) or type(key) is int or (key and type(key) is str) for key in keys):
        raise ConfigurationError(
            f"{option} must be a field's name or path, a function of the row, or a list of those, "
            f"not {given!r}."
        )
    return keys


def _read_time_of_day(given: object) -> time:
    try:
        clock = given if isinstance(given, time) else time.fromisoformat(str(given).zfill(5))
        if clock.tzinfo is None and (isinstance(given, time) or ":" in str(given)):
            return clock
    except ValueError:
        pass
    raise ConfigurationError(
        f'known_at must be a time of day such as "16:00", with its zone in tz=, not {given!r}.'
    )
