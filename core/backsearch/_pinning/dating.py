"""When a row or document of the user's became known. Pinned tools and filtered retrievers both ask here."""

import calendar
import dataclasses
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from itertools import pairwise
from typing import Any, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from backsearch._cutoff import Cutoff
from backsearch._dates import parse_moment, read_moment, stamped_day, to_instant
from backsearch._errors import ConfigurationError
from backsearch._support.options import read_zone

FieldKey = str | int | Callable[[Any], object]
"""A field's name, its path such as `"content.pubDate"`, its position, or a function of the row."""
DateKey = FieldKey | Sequence[FieldKey]
"""Where a row's date is. Of several, the latest counts."""

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.,]* ?(?:Z|UTC|[-+][\d:]+)?)?", re.ASCII)
_MONTH_OR_QUARTER = re.compile(r"(\d{4})(?:[-M](0[1-9]|1[0-2])|[- ]?Q([1-4]))", re.ASCII)
_DELAY_PART = r"(\d{1,5}(?:\.\d+)?) ?(min|mo|h|d|w) ?"
_DELAY_UNITS = {"min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_FIRST_ZONE, _LAST_ZONE = timezone(timedelta(hours=14)), timezone(timedelta(hours=-12))
# Asia's midnights are left out: they fall in the West's working day, when many things happen on the hour.
_MARKET_ZONES = ("America/New_York", "America/Chicago", "Europe/London", "Europe/Berlin")
_OPEN_ENDED_YEAR = 9999
_HOUR, _DAY, _WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
# The most that a daily series skips, and that a month's first trading day moves.
_LONG_WEEKEND_DAYS = 4
# The dates on either side of the cutoff from which a table's spacing is judged.
_DATES_BEFORE, _DATES_AFTER = 9, 4


class _LastDay(date):
    """The end of a period that a row names as such, so that nobody need guess its length."""


def read_stamp(value: Any) -> date | datetime | None:
    """Like `read_moment`, but it takes a period too, such as "2024-05" or pandas', and gives its end."""
    if isinstance(value, str) and len(value) <= 7 and (found := _MONTH_OR_QUARTER.fullmatch(value)):
        year, month = int(found[1]), int(found[2] or 3 * int(found[3]))
        return _LastDay(year, month, calendar.monthrange(year, month)[1])
    if type(value).__name__ == "Period":
        end: datetime = value.end_time.to_pydatetime(warn=False)
        return _LastDay(end.year, end.month, end.day) if end.time() == time.max else end
    return read_moment(value)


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
        """Months and whole days follow the calendar in `zone`, so that a change of clocks moves nothing."""
        if not self.months and (not self.time or self.time % timedelta(days=1)):
            return instant + self.time
        local = instant.astimezone(zone).replace(tzinfo=None)
        return to_instant(_months_after(local, self.months) + self.time, zone, latest=True)


def _months_after(moment: datetime, months: int) -> datetime:
    """The last day of a month leads to the last day of the other, which is the later reading."""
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
    """

    keys: tuple[FieldKey, ...]
    zone: tzinfo | None = None
    delay: Span | None = None
    known_at: time | None = None

    @classmethod
    def from_options(
        cls,
        date_key: DateKey | None,
        tz: str | tzinfo | None = None,
        delay: object = None,
        known_at: object = None,
    ) -> Self:
        """Check the options as the user gave them."""
        return cls(
            () if date_key is None else read_keys(date_key, "date_key"),
            None if tz is None else read_zone(tz, "tz"),
            None if delay is None else Span.parse(delay),
            None if known_at is None else _read_time_of_day(known_at),
        )

    def known_from(self, record: object, cutoff: Cutoff | None = None) -> datetime | None:
        """The instant from which a record may be shown, or `None` if it has no readable date.

        With a cutoff, it raises `ConfigurationError` if the answer depends on a time zone that nobody gave.
        """
        stamp = self.latest_stamp([read_field(record, key) for key in self.keys])
        return None if stamp is None else self.instant_of(stamp, cutoff)

    def latest_stamp(self, values: Iterable[object]) -> date | datetime | None:
        """The date that counts, of the values under a record's keys. An unreadable one might be later."""
        try:
            stamps = list(filter(None, map(read_stamp, values)))
        except ValueError:
            return None
        return stamps[0] if len(stamps) == 1 else max(stamps, key=self.instant_of, default=None)

    def instant_of(
        self, stamp: date | datetime, cutoff: Cutoff | None = None, *, midnight_is_day: bool = True
    ) -> datetime:
        """The instant from which a record with this date may be shown."""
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
                self._require_no_zone(stamp, cutoff)
            return self._in_zone(stamp, zone)
        except (OverflowError, ValueError):
            return datetime.max.replace(tzinfo=UTC)

    def _in_zone(self, stamp: date | datetime, zone: tzinfo) -> datetime:
        if self.known_at is None:
            instant = to_instant(stamp, zone, latest=True)
        elif isinstance(stamp, datetime):
            local = to_instant(stamp, zone, latest=True).astimezone(zone)
            day = local.date() + timedelta(days=local.time() > self.known_at)
            instant = to_instant(datetime.combine(day, self.known_at), zone, latest=True)
        else:
            instant = to_instant(datetime.combine(stamp, self.known_at), zone, latest=True)
        return instant if self.delay is None else self.delay.after(instant, zone)

    def _require_no_zone(self, stamp: date | datetime, cutoff: Cutoff) -> None:
        earliest, latest = sorted(self._in_zone(stamp, zone) for zone in (_FIRST_ZONE, _LAST_ZONE))
        if earliest <= cutoff.instant < latest:
            subject = "known_at=" if self.known_at else f"A time under {self.describe_keys()}"
            raise ConfigurationError(
                f"{subject} has no offset, and is so near the cutoff that its time zone decides whether it "
                'may be shown. Give the zone, as in tz="America/New_York" or tz="UTC".'
            )

    def period_of(self, stamps: Iterable[date | datetime], cutoff: Cutoff) -> Span | None:
        """How far apart a table's rows are around the cutoff, if evenly. Plain daily rows give `None`."""
        zone = self.zone or UTC
        starts = sorted(
            {
                self.start_of(each)
                for each in stamps
                if not isinstance(each, _LastDay) and 1 < each.year < 9999
            },
            key=lambda each: each.astimezone(UTC),
        )
        boundary = bisect_right(starts, cutoff.instant)
        near = starts[max(boundary - _DATES_BEFORE, 0) : boundary + _DATES_AFTER]
        if len(near) < 3:
            return Span(_DAY) if self._are_a_markets_days(near, cutoff) else None
        days = [found[0] for each in near if (found := stamped_day(each, zone))]
        if len(days) == len(near):
            period = _even_months(days) or _even_gap(near)
            # A few days can be evenly spaced by chance, and a day holds nothing from after its end.
            if period is None or period.months or not period.time % _WEEK:
                return period
            return period if period.time > _DAY and len(near) > _LONG_WEEKEND_DAYS else None
        is_fixed_time = all(not _gap(*pair) % _DAY for pair in pairwise(near))
        return (_even_months([each.date() for each in near]) if is_fixed_time else None) or _even_gap(near)

    def _are_a_markets_days(self, starts: list[datetime], cutoff: Cutoff) -> bool:
        """Whether stamps that would be read as plain times are all midnights where a large market is."""
        if self.zone or any(stamped_day(each, cutoff.local.tzinfo or UTC) for each in starts):
            return False
        return bool(starts) and any(
            all(each.astimezone(ZoneInfo(name)).time() == time.min for each in starts)
            for name in _MARKET_ZONES
        )

    def start_of(self, stamp: date | datetime) -> datetime:
        """The first instant that a date can mean, with its own offset if it has one."""
        if isinstance(stamp, datetime) and stamp.tzinfo is not None:
            return stamp
        zone = self.zone or UTC
        moment = stamp if isinstance(stamp, datetime) else datetime.combine(stamp, time.min)
        return to_instant(moment, zone).astimezone(zone)

    def later_fields(self, record: object, cutoff: Cutoff, *, own_day: date | None = None) -> list[str]:
        """The paths of the fields, other than the record's own date, that hold a date after the cutoff.

        Args:
            record: A row, or a document's metadata. Nested values are looked at too.
            cutoff: The cutoff.
            own_day: The day of the record's own date. A field that repeats it tells nothing new.
        """
        found = (
            path
            for path, value in _dates_in(record, "")
            if path not in self.keys and self.is_later(value, cutoff, own_day)
        )
        return list(dict.fromkeys(found))

    def is_later(self, value: object, cutoff: Cutoff, own_day: date | None = None) -> bool:
        """Whether a value is a date, or ISO text, after the cutoff. Numbers and the year 9999 are not."""
        if not (isinstance(value, date) or (isinstance(value, str) and _ISO_DATE.fullmatch(value))):
            return False
        zone = self.zone or cutoff.local.tzinfo or UTC
        try:
            moment = parse_moment(value)
            if not cutoff.date.year - 1 <= moment.year < _OPEN_ENDED_YEAR:
                return False
            if isinstance(moment, datetime) and (found := stamped_day(moment, zone)):
                moment = found[0]
            return moment != own_day and to_instant(moment, zone, latest=True) > cutoff.instant
        except ValueError:
            return False

    def describe_keys(self) -> str:
        """The keys, for a message."""
        return " or ".join("the date_key function" if callable(key) else repr(key) for key in self.keys)


def _gap(earlier: datetime, later: datetime) -> timedelta:
    """The time between two rows. A change of clocks does not make whole days uneven."""
    gap = later.astimezone(UTC) - earlier.astimezone(UTC)
    days = round(gap / _DAY) * _DAY
    return days if days and abs(gap - days) == _HOUR else gap


def _even_gap(starts: list[datetime]) -> Span | None:
    """Markets close at night, at weekends and on holidays, so it is enough that half of the gaps agree."""
    gaps = sorted(_gap(*pair) for pair in pairwise(starts))
    if not any(gap % _DAY for gap in gaps):
        if gaps[0] == _DAY and gaps[len(gaps) // 2].days <= _LONG_WEEKEND_DAYS:
            return Span(_DAY)
        if len(gaps) > 2 and gaps[0] >= _WEEK - _DAY and gaps[-1] <= _WEEK + _DAY:
            return Span(_WEEK)
    gap, times = Counter(gaps).most_common(1)[0]
    return Span(gap) if times >= max(2, len(gaps) // 2) else None


def _even_months(days: list[date]) -> Span | None:
    left = [calendar.monthrange(day.year, day.month)[1] - day.day for day in days]
    from_start = {day.day for day in days}
    if len(from_start) > 1 and max(from_start) > _LONG_WEEKEND_DAYS and max(left) >= _LONG_WEEKEND_DAYS:
        return None
    gaps = sorted(12 * (later.year - day.year) + later.month - day.month for day, later in pairwise(days))
    months, times = Counter(gaps).most_common(1)[0]
    return Span(months=months) if gaps[0] and times >= max(2, len(gaps) // 2) else None


def read_keys(given: object, option: str) -> tuple[FieldKey, ...]:
    """An option that takes one field or a list of them."""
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


def read_field(record: object, key: FieldKey) -> Any:
    """The value of a field, or `None`. A name may have dots of its own, as `"4. close"` has."""
    if callable(key):
        try:
            return key(record)
        except LookupError:
            return None
    if (value := _read_part(record, key)) is not None or isinstance(key, int):
        return value
    for dot in re.finditer(r"\.", key):
        inner = _read_part(record, key[: dot.start()])
        if inner is not None and (value := read_field(inner, key[dot.end() :])) is not None:
            return value
    return None


def _read_part(record: Any, name: str | int) -> Any:
    if isinstance(record, Mapping):
        return record.get(name)
    if isinstance(record, str | bytes):
        return None
    if isinstance(name, int) or name.isdecimal():
        return (
            record[int(name)]
            if isinstance(record, Sequence) and -len(record) <= int(name) < len(record)
            else None
        )
    value = getattr(record, name, None)
    if value is None or callable(value):
        return (fields_of(record) or {}).get(name)
    return value


def fields_of(record: Any) -> Mapping[Any, Any] | None:
    """The named fields of a dict, SQL row, named tuple, model or other object. A plain value has none."""
    if isinstance(record, Mapping):
        return record
    if record is None or isinstance(record, str | bytes | int | float | date | type):
        return None
    if isinstance(record, BaseModel):
        return dict(record)
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if hasattr(record, "_asdict"):
        return dict(record._asdict())
    if callable(getattr(record, "keys", None)):
        return {name: record[name] for name in record.keys()}  # noqa: SIM118
    if callable(record) or isinstance(record, Iterable):
        return None
    names = [*getattr(record, "__dict__", ()), *getattr(record, "__slots__", ())]
    return {name: getattr(record, name, None) for name in names if not name.startswith("_")} or None


def _dates_in(value: object, path: str, holders: tuple[int, ...] = ()) -> Iterator[tuple[str, object]]:
    """Each value that may be a date, with its path. `holders` stops a walk round objects that refer back."""
    if isinstance(value, date) or (isinstance(value, str) and value[4:5] == "-"):
        yield path, value
    elif isinstance(value, str | int | float) or id(value) in holders:
        return
    elif (fields := fields_of(value)) is not None:
        for name, each in fields.items():
            if isinstance(name, date) or _ISO_DATE.fullmatch(str(name)):
                yield path or "its keys", name
                yield from _dates_in(each, path, (*holders, id(value)))
            else:
                yield from _dates_in(each, f"{path}.{name}" if path else str(name), (*holders, id(value)))
    elif isinstance(value, list | tuple | set | frozenset):
        for position, each in enumerate(value):
            yield from _dates_in(each, path or str(position), (*holders, id(value)))
