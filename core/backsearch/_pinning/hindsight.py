"""Finding the future in a record's other fields: later dates, and prices adjusted for later splits."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Number
from typing import Any

from backsearch._cutoff import Cutoff
from backsearch._dates import stamped_day, to_instant
from backsearch._pinning.dating import Dating, PeriodEnd, Stamp, fields_of, is_number, possible_stamps
from backsearch._pinning.tables import from_json, is_frame

WHOLE_TEXT = "its text"
"""The path of an answer that is only text."""

_DATE_IN_PROSE = re.compile(
    r"(?<![\d-])\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?(?!\d)",
    re.ASCII,
)
_VERSION = re.compile(r"\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These three match a field's name as lower-case words, such as "updated at ts".
_TIME_NAME = re.compile(
    r"""(date|time|timestamp)\ .* | (.*\ )?(\w*(date|time|stamp) | t | ts | dt | at | on | day | epoch | utc
    | start | end | from | to | since | until | created | updated | modified | edited | published | filed
    | expires | expiry | expiration | maturity | deadline)(\ (s|ms|us|ns|unix|start|end))?""",
    re.VERBOSE,
)
_QUANTITY_NAME = re.compile(r"\b(v|vol|volume|amount|value|cap|shares|count|total|id)\b")
_PRICE = "(?:open|high|low|close|price|volume|vwap)"
_ADJUSTED_NAME = re.compile(rf"\b(adj(usted)? ?({_PRICE}|factor)|{_PRICE} ?adj(usted)?)\b|^adjusted$")
# Programs write this year for a period that has no end yet.
_OPEN_ENDED_YEAR = 9999
# A number that would be a time further ahead than this is more likely an amount.
_MOST_YEARS_AHEAD = 50


@dataclass(frozen=True)
class Findings:
    """The paths of the fields that tell of the future."""

    later: list[str]
    adjusted: list[str]


@dataclass(frozen=True)
class HindsightFinder:
    """Looks through records at any depth.

    Args:
        dating: How dates are read, and which fields are the records' own dates.
        cutoff: The cutoff.
        reads_prose: Whether a date inside a longer text counts too.
    """

    dating: Dating
    cutoff: Cutoff
    reads_prose: bool = False

    def find(self, records: Iterable[tuple[object, Collection[date]]]) -> Findings:
        """Each record comes with the days that tell nothing new, such as that of its own date."""
        own_paths = {str(key) for key in self.dating.keys}
        later: dict[str, None] = {}
        numbers: dict[str, list[tuple[object, Collection[date]]]] = defaultdict(list)
        for record, known_days in records:
            for path, value in self.values_in(record):
                if is_number(value):
                    numbers[path].append((value, known_days))
                elif path not in own_paths and path not in later and self._is_later(value, known_days):
                    later[path] = None
        own_numbers = {value for path in own_paths for value, _ in numbers.pop(path, ())}
        own_kinds = {kind for value in own_numbers for kind in _kinds_of_time(value)}
        for path, values in numbers.items():
            are_times = _TIME_NAME.fullmatch(_words_of(path.rpartition(".")[2])) or (
                own_kinds
                and not _QUANTITY_NAME.search(_words_of(path))
                and all(_kinds_of_time(value) & own_kinds for value, _ in values if _is_set(value))
            )
            if are_times and any(self._is_later(*each) for each in values):
                later[path] = None
        return Findings(list(later), [path for path in numbers if is_adjusted_name(path)])

    def values_in(
        self, value: Any, path: str = "", holders: tuple[int, ...] = ()
    ) -> Iterator[tuple[str, object]]:
        """Yield each plain value with its path. `holders` stops a walk round objects that refer back."""
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
            value = from_json(value) or value
        if isinstance(value, str | float | int | date | Number) or type(value).__name__ == "Period":
            yield path or WHOLE_TEXT, value
            return
        if value is None or id(value) in holders:
            return
        holders = (*holders, id(value))
        if is_frame(value):
            from backsearch._pinning.frames import Frame  # narwhals takes a while to import

            value = Frame(value).sample_columns(self.cutoff.instant)
        if (fields := fields_of(value)) is not None:
            for name, each in fields.items():
                if _is_date_name(name):
                    yield path or "its keys", name
                    yield from self.values_in(each, path or "its values", holders)
                else:
                    yield from self.values_in(each, f"{path}.{name}" if path else str(name), holders)
        elif isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
            for position, each in enumerate(value):
                yield from self.values_in(each, path or str(position), holders)

    def _is_later(self, value: object, known_days: Collection[date]) -> bool:
        if isinstance(value, str):
            if self.reads_prose and (found := _DATE_IN_PROSE.findall(value)) and found != [value]:
                return any(self._is_later(each, known_days) for each in set(found))
            if value[4:5] == "-" and value[:4].isdecimal() and int(value[:4]) < self.cutoff.date.year - 1:
                return False  # this saves reading most ISO dates
            if _VERSION.fullmatch(value):
                return False
        last_year = self.cutoff.date.year + _MOST_YEARS_AHEAD if is_number(value) else _OPEN_ENDED_YEAR - 1
        stamps = [
            self._first_moment(each)
            for each in possible_stamps(value, self.dating.date_order)
            if self.cutoff.date.year - 1 <= each.year <= last_year
        ]
        zone = self.dating.local_zone(self.cutoff)
        return not any(each in known_days for each in stamps) and any(
            to_instant(each, zone, latest=True) > self.cutoff.instant for each in stamps
        )

    def _first_moment(self, stamp: Stamp) -> Stamp:
        """A midnight is a day. The name of a period that has begun, such as this quarter, is no news."""
        if isinstance(stamp, PeriodEnd):
            return datetime.combine(stamp.first_day, datetime.min.time())
        found = isinstance(stamp, datetime) and stamped_day(stamp, self.dating.local_zone(self.cutoff))
        return found[0] if found else stamp


def is_adjusted_name(name: str) -> bool:
    """Whether a field is named as a price adjusted for splits, such as `Adj Close` or `adjOpen`."""
    return any(_ADJUSTED_NAME.search(_words_of(part)) for part in name.split("."))


@functools.lru_cache(maxsize=4096)
def _words_of(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


@functools.lru_cache(maxsize=4096)
def _is_date_name(name: object) -> bool:
    return not is_number(name) and bool(possible_stamps(name))


def _is_set(number: Any) -> bool:
    return bool(number == number and number not in (0, "0"))


def _kinds_of_time(number: object) -> set[tuple[int, int]]:
    """Return the digits and year of a number read as a time. Times of one kind share one of these pairs."""
    digits = len(str(number).partition(".")[0])
    return {(digits, stamp.year + more) for stamp in possible_stamps(number) for more in (0, 1)}
