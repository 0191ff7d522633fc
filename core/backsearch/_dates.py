"""Reading dates and times as people and programs spell them, and refusing the ambiguous ones."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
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
_YEAR_LAST = re.compile(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}")
_CLOCK = re.compile(
    r"(?:t|,? (?:at )?)(?P<hour>\d{1,2}):?(?P<minute>\d\d)"
    r"(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)? ?(?P<half>am|pm)?"
    r" ?(?:(?P<utc>z|utc|gmt)|(?P<sign>[-+])(?P<hours>\d\d)(?::?(?P<minutes>[0-5]\d))?)?",
    re.ASCII,
)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DIGITS = re.compile(r"-?\d+(?:\.\d+)?", re.ASCII)
# Microseconds in a unit of Unix time, by its number of digits. Fewer digits are likelier a year or a day.
_UNIX_UNITS = {
    9: Decimal(10**6),
    10: Decimal(10**6),
    12: Decimal(1000),
    13: Decimal(1000),
    16: Decimal(1),
    19: Decimal("0.001"),
}
_NO_DATE = frozenset(["", "none", "null", "nan", "nat", "n/a", "na", "<na>"])
# What .NET, Windows, SQL Server, Excel and Unix write for a date that was never set.
_PLACEHOLDER_DAYS = frozenset(
    [date.min, date(1601, 1, 1), date(1753, 1, 1), date(1899, 12, 30), date(1900, 1, 1), _EPOCH.date()]
)


def parse_moment(value: object) -> date | datetime:
    """Read a day or a time of day, keeping the difference. Raises `ValueError` with the reason."""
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
    return _parse_spelled(_WEEKDAY.sub("", " ".join(value.lower().split())))


def _parse_spelled(text: str) -> date | datetime:
    if _YEAR_LAST.match(text):
        raise ValueError("day and month come in either order in that spelling; write YYYY-MM-DD")
    found = next((match for spelling in _DAY_SPELLINGS if (match := spelling.match(text))), None)
    if found is None or not (found["month"].isdigit() or found["month"] in _MONTHS):
        raise ValueError("it is not a date; write YYYY-MM-DD")
    day = date(int(found["year"]), _MONTHS.get(found["month"]) or int(found["month"]), int(found["day"]))
    rest = text[found.end() :]
    return datetime.combine(day, _parse_clock(rest)) if rest else day


def _parse_clock(text: str) -> time:
    clock = _CLOCK.fullmatch(text)
    if clock is None:
        raise ValueError("the part after the day is not a time; write YYYY-MM-DDTHH:MM:SSZ")
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("the hour does not fit am or pm")
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    zone = UTC if clock["utc"] else None
    if clock["sign"]:
        offset = timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        zone = timezone(-offset if clock["sign"] == "-" else offset)
    microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    return time(hour, int(clock["minute"]), int(clock["second"] or 0), microsecond, zone)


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

    A clock change gives some local times two readings. The earlier is the safe one for a cutoff,
    the `latest` for a capture.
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
    # A pytz zone attached with replace() takes its 19th-century offset.
    aware: datetime = zone.localize(naive) if hasattr(zone, "localize") else naive.replace(tzinfo=zone)
    return aware.astimezone(UTC)


def format_instant(instant: datetime) -> str:
    """Spell an aware datetime in UTC, as the service does: `2026-01-15T20:24:28Z`."""
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")


def read_moment(value: object) -> date | datetime | None:
    """Read a date as data holds it: like `parse_moment`, and Unix times and YYYYMMDDhhmmss too.

    Returns `None` for a missing value or a placeholder. Raises `ValueError` for an unreadable one.
    """
    if not isinstance(value, date):
        text = "" if value is None else str(value).strip()
        if text.lower() in _NO_DATE:
            return None
        value = _parse_digits(text) if _DIGITS.fullmatch(text) else parse_moment(text)
    assert isinstance(value, date)
    if value != value:  # pandas' NaT
        return None
    return None if value.year <= 1970 and _is_placeholder(value) else value


def _parse_digits(text: str) -> date | datetime:
    whole = text.partition(".")[0]
    digits = len(whole.lstrip("-"))
    # Twelve digits that start with 1 or 2 may be YYYYMMDDhhmm, which would pass for the 1970s.
    if digits in _UNIX_UNITS and not (digits == 12 and whole[0] in "12"):
        return _EPOCH + timedelta(microseconds=math.ceil(Decimal(text) * _UNIX_UNITS[digits]))
    return parse_moment(f"{whole[:8]}T{whole[8:]}" if digits == 14 else whole)


def _is_placeholder(moment: date | datetime) -> bool:
    if not isinstance(moment, datetime):
        return moment in _PLACEHOLDER_DAYS
    return moment == _EPOCH or (moment.time() == time.min and moment.date() in _PLACEHOLDER_DAYS)


def read_capture_time(
    value: object, zone: tzinfo | None = UTC, *, midnight_is_day: bool = False
) -> datetime | None:
    """The UTC instant from which a document counts as known: the latest that its date can mean.

    Every layer reads capture dates with this. It returns `None` and raises as `read_moment` does.

    Args:
        value: The date, in any form that `read_moment` takes. A day counts from its end.
        zone: The zone of a day, or of a time that has no offset. With `None`, such a time is refused.
        midnight_is_day: Whether a midnight with an offset also stands for its whole day. One with no
            offset always does, since spreadsheets and pandas write days so.
    """
    moment = read_moment(value)
    if not isinstance(moment, datetime):
        return moment and to_instant(moment, zone or UTC)
    has_offset = moment.utcoffset() is not None
    if not has_offset and zone is None:
        raise ValueError("it has no offset, so state its time zone with --tz, or tz= in Python")
    if (midnight_is_day or not has_offset) and moment.time() == time.min:
        return to_instant(moment.date(), moment.tzinfo or zone or UTC)
    return to_instant(moment, zone or UTC, latest=True)


def read_publish_time(value: object, zone: tzinfo = UTC) -> datetime | None:
    """The UTC instant of a publication date. A day counts from its start, as it decides no visibility."""
    moment = read_moment(value)
    if not isinstance(moment, datetime):
        return moment and datetime.combine(moment, time.min, UTC)
    return to_instant(moment, zone)
