"""Reading dates and times as people and programs spell them, and refusing the ambiguous ones."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Literal
from zoneinfo import ZoneInfo

DateOrder = Literal["day-first", "month-first"]
DATE_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")

# The calendar module's names follow the locale.
MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(MONTH_NAMES, start=1)
    for spelling in (name, name[:3], name[:4])
}
_ORDINAL_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_DAY_SPELLINGS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})(?!\d)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?!\d)",
        _ORDINAL_DAY + r"[ -](?P<month>[a-z]{3,9})\.?,?[ -](?P<year>\d{4})(?!\d)",
        r"(?P<month>[a-z]{3,9})\.? " + _ORDINAL_DAY + r",? (?P<year>\d{4})(?!\d)",
    )
]
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_LAST = re.compile(r"(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)(?!\d)", re.ASCII)
_SHORT_YEAR_LAST = re.compile(r"(\d{1,2})[ -]([a-z]{3})[ -](\d\d)(?![\d:])", re.ASCII)
# C, Java and Twitter write the time before the year: "Jan 15 06:00:00 +0000 2026".
_YEAR_AFTER_CLOCK = re.compile(r"^([a-z]{3} \d{1,2}) (\d\d:.*) (\d{4})$", re.ASCII)
_CLOCK = re.compile(
    r"(?:t|,? (?:at )?)(?P<hour>\d{1,2}):?(?P<minute>\d\d)"
    r"(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?:(?P<half>[ap])\.?m\b\.?)? ?(?P<zone>.*)",
    re.ASCII,
)
# JavaScript and Go repeat the zone's name after the offset.
_OFFSET = re.compile(
    r"(?:utc|gmt)? ?(?P<sign>[-+])(?P<hours>\d{1,2})(?::?(?P<minutes>[0-5]\d))?(?: \(.*\)| [a-z]{3,5})?",
    re.ASCII,
)
# Hours from UTC of the zone names in mail and RSS dates (RFC 5322).
_ZONE_NAMES = {"z": 0, "ut": 0, "utc": 0, "gmt": 0}
_ZONE_NAMES |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_BARE_CST = re.compile(r":\d\d(?:[.,]\d+)? ?(?:[ap]\.?m\.? )?cst")
_MAIL_DATE = re.compile(r"[a-z]{3}, \d")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DIGITS = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
# The number of digits tells a Unix time's unit, given here in microseconds. Shorter numbers are more
# likely to be a year or a day.
_UNIX_UNITS = {
    9: Decimal(10**6),
    10: Decimal(10**6),
    12: Decimal(1000),
    13: Decimal(1000),
    16: Decimal(1),
    19: Decimal("0.001"),
}
_NO_DATE = re.compile(r"|none|null|nan|nat|#?n/a|na|<na>|-1?|0(?:\.0+)?|0000-00-00.*")
# What programs write for a date that was never set. The time of day is ignored, because a time zone
# shifts it, and because a time that was saved without a date lands on these days too.
_PLACEHOLDER_DAYS = frozenset(
    [
        date(1, 1, 1),  # .NET and Go
        date(1601, 1, 1),  # Windows
        date(1677, 9, 21),  # pandas
        date(1753, 1, 1),  # SQL Server
        date(1899, 12, 30),  # spreadsheets
        date(1899, 12, 31),
        date(1900, 1, 1),  # strptime
        date(1969, 12, 31),  # Unix time 0, west of Greenwich
        date(1970, 1, 1),
    ]
)


class _OrderUnknown(ValueError):
    """A date such as 01/05/2026 was given with no date order."""


def parse_moment(value: object, *, date_order: DateOrder | None = None) -> date | datetime:
    """Read a day as a `date`, or a time as a `datetime`. Raises `ValueError` with the reason.

    Args:
        value: A `date`, a `datetime` or a string.
        date_order: How to read a date that ends with its year, such as 01/05/2026. `None` refuses it.
    """
    if isinstance(value, date):
        if value != value:  # pandas' NaT is a datetime
            raise ValueError("the date is missing")
        return value
    if not isinstance(value, str):
        raise ValueError(f"expected a date, a datetime or a string, not {type(value).__name__}")
    if len(value) >= 10 and value[4] == value[7] == "-":
        try:
            if len(value) == 10:
                return date.fromisoformat(value)
            # fromisoformat takes any separator, and would read "2026-01-05+02:00" as two o'clock.
            if value[10] in "T ":
                return datetime.fromisoformat(value)
        except ValueError:
            pass
    return _parse_spelled(" ".join(value.lower().split()), date_order)


def _parse_spelled(text: str, date_order: DateOrder | None) -> date | datetime:
    if _BARE_CST.search(text) and not _MAIL_DATE.match(text):
        raise ValueError("CST names zones in both America and China; write an offset such as -06:00")
    text = _YEAR_AFTER_CLOCK.sub(r"\1 \3 \2", _WEEKDAY.sub("", text))
    if found := _YEAR_LAST.match(text):
        day = _year_last_day(found, date_order)
    elif (found := _SHORT_YEAR_LAST.match(text)) and found[2] in _MONTHS:
        if date_order is None:
            raise _OrderUnknown("the day or the year may come first in that spelling; write YYYY-MM-DD")
        day = date(_full_year(found[3]), _MONTHS[found[2]], int(found[1]))
    else:
        found = next((match for spelling in _DAY_SPELLINGS if (match := spelling.match(text))), None)
        if found is None or not (found["month"].isdigit() or found["month"] in _MONTHS):
            raise ValueError("it is not a date; write YYYY-MM-DD")
        day = date(int(found["year"]), _MONTHS.get(found["month"]) or int(found["month"]), int(found["day"]))
    rest = text[found.end() :]
    return datetime.combine(day, _parse_clock(rest)) if rest else day


def _year_last_day(found: re.Match[str], date_order: DateOrder | None) -> date:
    if date_order is None:
        raise _OrderUnknown("day and month come in either order in that spelling; write YYYY-MM-DD")
    first, second = int(found[1]), int(found[2])
    month, day = (second, first) if date_order == "day-first" else (first, second)
    try:
        return date(_full_year(found[3]), month, day)
    except ValueError:
        raise ValueError(f"read {date_order}, there is no such day") from None


def _full_year(digits: str) -> int:
    """Two digits are read as strptime's %y reads them: 69 is 1969, and 68 is 2068."""
    year = int(digits)
    return year if len(digits) == 4 else year + (1900 if year >= 69 else 2000)


def _parse_clock(text: str) -> time:
    clock = _CLOCK.fullmatch(text)
    if clock is None:
        raise ValueError("the part after the day is not a time; write YYYY-MM-DDTHH:MM:SSZ")
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("the hour does not fit am or pm")
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    zone = _parse_offset(clock["zone"]) if clock["zone"] else None
    return time(hour, int(clock["minute"]), int(clock["second"] or 0), microsecond, zone)


def _parse_offset(text: str) -> timezone:
    if text in _ZONE_NAMES:
        return timezone(timedelta(hours=_ZONE_NAMES[text]))
    found = _OFFSET.fullmatch(text)
    if found is None or int(found["hours"]) > 23:
        raise ValueError(
            "the part after the time is not a known time zone; write Z or an offset such as +01:00"
        )
    offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
    return timezone(-offset if found["sign"] == "-" else offset)


def parse_zone(zone: str | tzinfo) -> tzinfo:
    """Look up an IANA time zone. Raises `ValueError` with the reason."""
    if isinstance(zone, tzinfo):
        return zone
    try:
        return UTC if zone.upper() == "UTC" else ZoneInfo(zone)
    except (AttributeError, KeyError, OSError, ValueError):
        raise ValueError(f"{zone!r} is not a time zone; use a name such as 'America/New_York'") from None


def to_instant(moment: date | datetime, zone: tzinfo = UTC, *, latest: bool = False) -> datetime:
    """The UTC instant of a time, or the last one of a day. `zone` applies where there is no offset.

    When clocks change, some local times can mean two instants. The earlier one is safe for a cutoff.
    Pass `latest=True` for a capture, where the later one is.
    """
    try:
        if not isinstance(moment, datetime):
            if zone is UTC:
                return datetime.combine(moment, time.max, UTC)
            next_midnight = datetime.combine(moment + timedelta(days=1), time.min)
            return _localize(next_midnight, zone) - timedelta(microseconds=1)
        if moment.utcoffset() is not None:
            return moment.astimezone(UTC)
        readings = [_localize(moment.replace(fold=fold), zone) for fold in (0, 1)]
        return max(readings) if latest else min(readings)
    except OverflowError:
        raise ValueError("the year is out of range") from None


def _localize(naive: datetime, zone: tzinfo) -> datetime:
    # replace() would give a pytz zone its 19th-century offset.
    aware: datetime = zone.localize(naive) if hasattr(zone, "localize") else naive.replace(tzinfo=zone)
    return aware.astimezone(UTC)


def format_instant(instant: datetime) -> str:
    """Spell an aware datetime in UTC, as the service does: `2026-01-15T20:24:28Z`."""
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")


def read_moment(value: object, *, date_order: DateOrder | None = None) -> date | datetime | None:
    """Read a date as data holds it: like `parse_moment`, and Unix times and YYYYMMDDhhmmss too.

    Returns `None` for a missing value or a placeholder. Raises `ValueError` for an unreadable one.
    """
    if isinstance(value, date):
        moment = value
    else:
        text = "" if value is None else str(value).strip()
        if _NO_DATE.fullmatch(text.lower()):
            return None
        try:
            moment = (
                _parse_digits(text) if _DIGITS.fullmatch(text) else parse_moment(text, date_order=date_order)
            )
        except _OrderUnknown as reason:
            raise ValueError(
                f"{reason}, or say which with --date-order day-first or month-first (date_order= in Python)"
            ) from None
    if moment != moment:  # pandas' NaT
        return None
    return None if date(moment.year, moment.month, moment.day) in _PLACEHOLDER_DAYS else moment


def _parse_digits(text: str) -> date | datetime:
    whole = text.partition(".")[0]
    digits = len(whole.lstrip("-"))
    # Twelve digits that start with 1 or 2 may be YYYYMMDDhhmm, which would pass for the 1970s.
    if digits in _UNIX_UNITS and not (digits == 12 and whole[0] in "12"):
        return _EPOCH + timedelta(microseconds=math.ceil(Decimal(text) * _UNIX_UNITS[digits]))
    if digits == 5:
        raise ValueError("it may be a spreadsheet's day number; format the column as dates")
    return parse_moment(f"{whole[:8]}T{whole[8:]}" if digits == 14 else whole)


def read_capture_time(
    value: object,
    zone: tzinfo | None = UTC,
    *,
    midnight_is_day: bool = False,
    date_order: DateOrder | None = None,
) -> datetime | None:
    """The UTC instant from which a document counts as known: the latest that its date can mean.

    Every layer reads capture dates with this. It returns `None` and raises as `read_moment` does.

    Args:
        value: The date, in any form that `read_moment` takes. A day counts from its end.
        zone: The zone of a day, or of a time that has no offset. With `None`, such a time is refused.
        midnight_is_day: Whether a midnight with an offset also stands for its whole day. One with no
            offset always does, since spreadsheets and pandas write days so.
        date_order: How to read a date that ends with its year, such as 01/05/2026.
    """
    if not midnight_is_day and (instant := _usual_instant(value)):
        return instant
    moment = read_moment(value, date_order=date_order)
    if moment is None:
        return None
    if not isinstance(moment, datetime):
        return to_instant(moment, zone or UTC)
    if moment.utcoffset() is not None:
        return (midnight_is_day and end_of_stamped_day(moment, zone or UTC)) or to_instant(moment)
    is_midnight = moment.time() == time.min
    if zone is None and not (is_midnight and midnight_is_day):
        raise ValueError("it has no offset, so state its time zone with --tz, or tz= in Python")
    return to_instant(moment.date() if is_midnight else moment, zone or UTC, latest=True)


def _usual_instant(value: object) -> datetime | None:
    """A quick way for `2026-01-15T20:24:28Z`, since every hit's dates are read. No placeholder is so late."""
    if isinstance(value, str) and value[10:11] == "T" and value[-1] == "Z" and value > "1971":
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            pass
    return None


def stamped_day(moment: datetime, zone: tzinfo) -> tuple[date, tzinfo | None] | None:
    """The day that a midnight stands for and the zone that it is midnight in, or `None` for another time."""
    if moment.time() == time.min:
        return moment.date(), UTC if moment.utcoffset() == timedelta(0) else moment.tzinfo
    if moment.tzinfo is None:
        return None
    # Programs often convert a day of `zone` to UTC, as pandas does when it writes JSON.
    try:
        local = moment.astimezone(zone)
    except OverflowError:
        return None
    return (local.date(), zone) if local.time() == time.min else None


def end_of_stamped_day(moment: datetime, zone: tzinfo) -> datetime | None:
    """The end of the day that an aware midnight stands for, or `None` if the time is no midnight."""
    if (found := stamped_day(moment, zone)) is None:
        return None
    day, own_zone = found
    # UTC's midnight may also be how a program wrote a day of `zone`.
    return (
        max(to_instant(day), to_instant(day, zone)) if own_zone is UTC else to_instant(day, own_zone or zone)
    )


def read_publish_time(
    value: object, zone: tzinfo = UTC, *, date_order: DateOrder | None = None
) -> datetime | None:
    """The UTC instant of a publication date. A day counts from its start, since no cutoff applies to it."""
    if instant := _usual_instant(value):
        return instant
    moment = read_moment(value, date_order=date_order)
    if moment is None:
        return None
    return (
        to_instant(moment, zone) if isinstance(moment, datetime) else datetime.combine(moment, time.min, UTC)
    )
