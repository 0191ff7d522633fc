"""Finding the future in any field of an answer: later dates, and prices adjusted for later splits.

Such a field is refused, unless the user has listed it in `drop` or `known_ahead`.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from numbers import Number
from typing import Any, NamedTuple

from backsearch._cutoff import Cutoff
from backsearch._dates import stamped_day, to_instant
from backsearch._errors import ConfigurationError
from backsearch._pinning.dating import Dating, PeriodEnd, Stamp, is_number, possible_stamps
from backsearch._pinning.fields import as_frame, fields_of, is_frame, map_parts, without
from backsearch._pinning.tables import columns_left, to_json
from backsearch._pinning.text_tables import find_text_table
from backsearch._support.json import parse_json

Days = tuple[date, ...]
"""The days that a record may name without telling anything new: its own, or those that were asked for."""

_DATE_IN_PROSE = re.compile(
    r"(?<![\d-])\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?(?!\d)",
    re.ASCII,
)
_VERSION = re.compile(r"\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These three match a field's name as lower-case words, such as "updated at ts".
_TIME_NAME = re.compile(
    r"""(date|time|timestamp)\ (?!deposit|value).*
    | (.*\ )?(\w*(date|time|stamp) | t | ts | dt | at | on | day | epoch | utc
    | start | end | from | to | since | until | created | updated | modified | edited | published | filed
    | expires | expiry | expiration | maturity | deadline)(\ (s|ms|us|ns|unix|start|end))?""",
    re.VERBOSE,
)
_QUANTITY_NAME = re.compile(r"\b(v|vol|volume|amount|value|cap|shares|count|total|id)\b")
_PRICE = "(?:open|high|low|close|price|volume|vwap)"
_ADJUSTED_NAME = re.compile(rf"\b(adj(usted)? ?({_PRICE}|factor)|{_PRICE} ?adj(usted)?)\b|^adjusted$")
# What separates the names in a header line: a delimiter, or a run of spaces as `to_string` writes.
_CELL_BREAK = re.compile(r"[,;|\t]| {2,}")
# Programs write this year for a period that has no end yet.
_OPEN_ENDED_YEAR = 9999
# A number that would be a time further ahead than this is more likely an amount.
_MOST_YEARS_AHEAD = 50
# These stand in for the path of a value that has no name.
_TEXT, _KEYS, _VALUES = "its text", "its keys", "its values"


class Findings(NamedTuple):
    """The paths of the fields that tell of the future."""

    later: list[str]
    adjusted: list[str]


class FieldValues:
    """The plain values in some records, at any depth, grouped by the path of their field.

    Args:
        cutoff: The cutoff. Of a data frame, only the values that could be dates after it are collected.
        column_names: If this is given, tables in text are read too. It has the columns that the user named.
    """

    def __init__(self, cutoff: Cutoff, column_names: Collection[str] | None = None) -> None:
        self.by_path: dict[str, list[tuple[Any, Days]]] = defaultdict(list)
        self._cutoff = cutoff
        self._column_names = column_names

    def add(self, value: Any, days: Days = (), path: str = "", parents: tuple[int, ...] = ()) -> None:
        """Collect a value's parts. `parents` has the ids of the containers around it, to stop at a cycle."""
        if isinstance(value, str):
            self._add_text(value, days, path)
        elif type(value) is not dict and _is_scalar(value):
            self.by_path[path or _VALUES].append((value, days))
        elif value is not None and id(value) not in parents:
            self._add_object(value, days, path, (*parents, id(value)))

    def _add_object(self, value: Any, days: Days, path: str, parents: tuple[int, ...]) -> None:
        if type(value) is not dict and is_frame(value):
            value = as_frame(value).sample_columns(self._cutoff.instant)
        elif hasattr(type(value), "raise_for_status"):  # an HTTP response keeps its body in a private field
            value = value.content
        if (fields := fields_of(value)) is not None:
            for name, each in fields.items():
                if _holds_date(name):
                    self.add(name, days, f"{path}.{_KEYS}" if path else _KEYS)
                    self.add(each, days, path or _VALUES, parents)
                elif type(each) in (float, int) and not path:  # a shortcut for most cells of most tables
                    self.by_path[str(name)].append((each, days))
                else:
                    self.add(each, days, f"{path}.{name}" if path else str(name), parents)
        elif isinstance(value, bytes):
            self._add_text(value.decode(errors="replace"), days, path)
        elif isinstance(value, Collection) and getattr(value, "ndim", None) != 0:
            for position, each in enumerate(value):
                # The cells of a row that is a tuple are named by their positions.
                is_cell = isinstance(each, str) or _is_scalar(each)
                self.add(each, days, path or (str(position) if is_cell else ""), parents)
        else:
            self._add_text(str(value), days, path)  # this is what a model would read of it

    def _add_text(self, text: str, days: Days, path: str) -> None:
        if text.lstrip()[:1] in ("[", "{") and (parsed := parse_json(text)):
            self.add(parsed, days, path)
            return
        if self._column_names is not None and "\n" in text:
            if table := find_text_table(text, self._column_names):
                self.add(table.records(), days, path)
            # Where the user has named a column, each cell must be judged under its column's name alone.
            if table and table.has_any(self._column_names):
                text = "".join(table.other_lines)
            for name in _adjusted_columns_in(text):
                self.by_path[name].append((0, days))
        self.by_path[path or _TEXT].append((text, days))


@dataclass(frozen=True)
class HindsightFinder:
    """Looks through records for later dates and adjusted prices.

    Args:
        dating: How dates are read, and which fields are the records' own dates.
        cutoff: The cutoff.
        column_names: As for `FieldValues`. If it is given, a date inside a longer text counts too.
    """

    dating: Dating
    cutoff: Cutoff
    column_names: Collection[str] | None = None

    def find(self, records: Iterable[tuple[object, Days]]) -> Findings:
        """Return the fields in which any of the records tells of the future."""
        found = FieldValues(self.cutoff, self.column_names)
        for record, days in records:
            found.add(record, days)
        own_dates = {value for key in self.dating.keys for value, _ in found.by_path.pop(str(key), ())}
        own_kinds = {kind for value in own_dates if is_number(value) for kind in _kinds_of_time(value)}
        findings = Findings([], [])
        for path, values in found.by_path.items():
            reads_numbers = _holds_times(path, (value for value, _ in values), own_kinds)
            candidates = {each for each in values if reads_numbers or not is_number(each[0])}
            if any(self._is_later(*each) for each in candidates):
                findings.later.append(path.removesuffix(f".{_KEYS}"))
            if _is_adjusted_name(path) and any(re.search(r"\d", str(value)) for value, _ in values):
                findings.adjusted.append(path)
        return findings

    def _is_later(self, value: object, known_days: Days) -> bool:
        if isinstance(value, str):
            if self.column_names is not None and (found := _DATE_IN_PROSE.findall(value)) not in (
                [],
                [value],
            ):
                return any(self._is_later(each, known_days) for each in set(found))
            if value[4:5] == "-" and value[:4].isdecimal() and int(value[:4]) < self.cutoff.date.year - 1:
                return False  # this saves parsing most ISO dates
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
        """Read a midnight as its day, and a period as its start, since to name this quarter is no leak."""
        if isinstance(stamp, PeriodEnd):
            return datetime.combine(stamp.first_day, time.min)
        found = isinstance(stamp, datetime) and stamped_day(stamp, self.dating.local_zone(self.cutoff))
        return found[0] if found else stamp


@dataclass(frozen=True)
class FieldRules:
    """The user's `drop` and `known_ahead`.

    Args:
        tool: The tool's name.
        dating: How dates are read. With no `date_key`, a name matches a field at any depth.
        drop: The fields to remove.
        known_ahead: The fields that may tell of the future.
        allows_any_date: Whether `known_ahead` is `True`, so that any field or prose may have a later date.
    """

    tool: str
    dating: Dating
    drop: tuple[str, ...]
    known_ahead: tuple[str, ...]
    allows_any_date: bool

    def is_known_ahead(self, path: str) -> bool:
        if self.dating.keys:
            return any(f"{path}.".startswith((f"{name}.", f"metadata.{name}.")) for name in self.known_ahead)
        return any(f".{name}." in f".{path}." for name in self.known_ahead)

    def find(self, records: Iterable[tuple[object, Days]], cutoff: Cutoff) -> Findings:
        """Return the fields that tell of the future, and that the user has not vouched for."""
        columns = None if self.dating.keys else (*self.drop, *self.known_ahead)
        later, adjusted = HindsightFinder(self.dating, cutoff, columns).find(records)
        return Findings(
            [path for path in later if not (self.allows_any_date or self.is_known_ahead(path))],
            [path for path in adjusted if not self.is_known_ahead(path)],
        )

    def refuse_hindsight(self, records: Iterable[tuple[object, Days]], cutoff: Cutoff) -> None:
        """Raise `ConfigurationError` if any of the records tells of the future."""
        later, adjusted = self.find(records, cutoff)
        if later:
            raise ConfigurationError(self._explain_later(later))
        if adjusted:
            raise ConfigurationError(
                f"The tool {self.tool!r} returned prices that are adjusted for later splits and dividends, "
                f"and so foretell them. Nothing was passed on. Add drop={adjusted!r}, or list them in "
                "known_ahead= if they were adjusted as of the cutoff."
            )

    def _explain_later(self, paths: list[str]) -> str:
        if self.dating.keys:
            fix = "If the row was changed then, add the field to date_key=."
        else:
            fix = "If it ignores date_arg, add date_key= with the field that dates its rows."
            paths = list(dict.fromkeys(_VALUES if path.isdecimal() else path for path in paths))
        has_names = not any(path.startswith((_TEXT, _KEYS, _VALUES)) for path in paths)
        hide = f" To hide the field, add drop={paths!r}." if has_names else ""
        return (
            f"The tool {self.tool!r} returned a date after the cutoff in {', '.join(map(repr, paths))}, so "
            f"nothing was passed on. {fix}{hide} If the date was known in advance, as a meeting's is, add "
            f"known_ahead={paths if has_names else True}."
        )

    def trim(self, row: Any) -> Any:
        """Return a row without the fields in `drop`."""
        return functools.reduce(without, self.drop, row)

    def drop_everywhere(self, output: Any) -> Any:
        """Return an answer that has no `date_key`, without the fields in `drop` at any depth."""
        return map_parts(output, self._drop_from) if self.drop else output

    def _drop_from(self, part: Any) -> Any:
        if is_frame(part):
            frame = as_frame(part)
            return frame.take([True] * len(frame), columns_left(frame.columns, self.trim)).to_native()
        if not isinstance(part, str):
            return part if type(part) in (list, tuple) else self.trim(part)
        if isinstance(parsed := parse_json(part), list | dict):
            trimmed = self.drop_everywhere(parsed)
            return part if trimmed is parsed else to_json(trimmed)
        table = find_text_table(part, self.drop) if "\n" in part else None
        if table is None or not table.has_any(self.drop):
            return part
        rows = table.write(range(len(table.rows)), columns_left(table.names, self.trim))
        return "".join([*table.lines_before, rows, *table.lines_after])


def _is_scalar(value: object) -> bool:
    return isinstance(value, float | int | date | Number) or type(value).__name__ == "Period"


@functools.lru_cache(maxsize=4096)
def _holds_date(key: object) -> bool:
    """Return whether a dict's key is a date, and not the name of a field."""
    if isinstance(key, tuple):
        return any(map(_holds_date, key))
    stamps = possible_stamps(key)
    # A number may be an id. pandas writes its dates as Unix times, which fall on whole minutes.
    return any(not is_number(key) or (isinstance(each, datetime) and not each.second) for each in stamps)


def _holds_times(path: str, values: Iterable[Any], own_kinds: set[tuple[int, int]]) -> bool:
    """Return whether a field's numbers are times: it is named so, or each is like its row's own date."""
    if path.endswith(_KEYS) or _TIME_NAME.fullmatch(_words_of(path.rpartition(".")[2])):
        return True
    if not own_kinds or _QUANTITY_NAME.search(_words_of(path)):
        return False
    numbers = (each for each in values if is_number(each) and each == each and each not in (0, "0"))
    return all(_kinds_of_time(each) & own_kinds for each in numbers)


def _kinds_of_time(number: object) -> set[tuple[int, int]]:
    """Return a number's length and its year, read as a time. Times in one unit share one of these pairs."""
    digits = len(str(number).partition(".")[0])
    return {(digits, stamp.year + more) for stamp in possible_stamps(number) for more in (0, 1)}


def _is_adjusted_name(name: str) -> bool:
    """Return whether a field is named as a price adjusted for splits, such as `Adj Close` or `adjOpen`."""
    return any(_ADJUSTED_NAME.search(_words_of(part)) for part in name.split("."))


def _adjusted_columns_in(text: str) -> list[str]:
    """Return the names of adjusted prices in any line that could be a table's header."""
    lines = [line for line in text.splitlines()[:-1] if "adj" in line.lower() and _CELL_BREAK.search(line)]
    cells = (cell.strip(' "*') for line in lines for cell in _CELL_BREAK.split(line))
    return [cell for cell in cells if len(_WORD.findall(cell)) <= 2 and _is_adjusted_name(cell)]


@functools.lru_cache(maxsize=4096)
def _words_of(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()
