"""Deciding which rows of a pinned tool's answer the model may see, and refusing rows that are ambiguous."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from functools import reduce
from hashlib import sha256
from itertools import compress, takewhile
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from backsearch._cutoff import Cutoff
from backsearch._errors import ConfigurationError, FatalError
from backsearch._pinning.dating import Dating, FieldKey, Stamp, is_number, possible_stamps
from backsearch._pinning.fields import as_frame, fields_of, read_field, without
from backsearch._pinning.hindsight import Days, FieldRules, FieldValues
from backsearch._pinning.periods import Spacing
from backsearch._pinning.tables import (
    COLUMNS,
    Kept,
    NoRowsError,
    OutputReader,
    columns_left,
    describe_fields,
    index_name,
    is_date,
)

if TYPE_CHECKING:
    from backsearch._pinning.frames import Frame

_URL_FIELDS = ("url", "link", "URL", "Url", "href")
_TITLE_FIELDS = ("title", "headline", "Title")
_DOCUMENT_FIELDS = frozenset([*_URL_FIELDS, *_TITLE_FIELDS])
_ID_NAME = re.compile(r"(^|[._ ])(id|ID)$|Id$")
# How many rows show what kind of table it is.
_ROWS_SAMPLED = 20

_Known = dict[int, tuple[datetime, Stamp]]
"""The rows to show, by position: when each became known, and its date as it was written."""

_to_json = json.JSONEncoder(default=str).encode


@dataclass
class Selection:
    """A tool's output with only the rows that the model may see, and what to record of them."""

    output: Any = None
    withheld: int = 0
    documents: list[tuple[str, str, datetime, str]] = field(default_factory=list)
    """For each row that has a URL or a title: those two, when it became known, and its text."""
    table_rows: int = 0
    table_dates: list[tuple[datetime, date]] = field(default_factory=list)
    """For the first and last row of each table: when it became known, and the day that it is dated."""
    table_hash: Any = field(default_factory=sha256)
    is_intraday: bool = False
    """Whether the rows come several times a day, so that a midnight among them is a time like any other."""

    @property
    def shown(self) -> int:
        return len(self.documents) + self.table_rows


@dataclass(frozen=True)
class RowFilter:
    """Drops later and undated rows, and keeps the output's form. `pin_tool` explains the options."""

    tool: str
    dating: Dating
    fields: FieldRules
    rows: str | None = None
    version_keys: tuple[FieldKey, ...] = ()

    def select(self, output: object, cutoff: Cutoff, sent_days: Days = ()) -> Selection:
        """Filter a new answer. `sent_days` are the dates that the tool was asked for."""
        return _FilterPass(self, cutoff, is_new=True, sent_days=sent_days).run(output)

    def recheck(self, output: object, cutoff: Cutoff, *, is_intraday: bool) -> Selection:
        """Filter a replayed answer by date again, since its file may have come from anyone."""
        again = _FilterPass(self, cutoff, is_new=False)
        again.selection.is_intraday = is_intraday
        return again.run(output)

    def describe(self, key_of: Callable[[object], object]) -> list[object]:
        """Return the options as plain values. Recorded answers are keyed by them, so keep their order."""
        dating = self.dating
        times = [
            str(dating.zone),
            str(dating.known_at),
            dating.delay and [dating.delay.months, dating.delay.time],
        ]
        keys = [[key_of(key) for key in each] for each in (dating.keys, self.version_keys)]
        order = [dating.date_order] if dating.date_order else []
        known_ahead = self.fields.allows_any_date or self.fields.known_ahead
        return [*keys, self.rows, *times, self.fields.drop, known_ahead, *order]


class _FilterPass:
    """One pass of a filter over one output. Only a new answer is refused for being ambiguous."""

    def __init__(self, rules: RowFilter, cutoff: Cutoff, *, is_new: bool, sent_days: Days = ()) -> None:
        self.rules = rules
        self.dating = rules.dating
        self.cutoff = cutoff
        self.selection = Selection()
        self.is_new = is_new
        self.sent_days = sent_days
        named = (*rules.version_keys, *rules.fields.drop, *rules.fields.known_ahead)
        self.reader = OutputReader(
            rules.tool,
            self.dating.keys,
            self._select_columns if COLUMNS in self.dating.keys else self._select_rows,
            self._filter_frame,
            tuple(name for name in named if isinstance(name, str)),
        )
        # A URL or a title may lie beside a nested date.
        self._parents = [
            key.rpartition(".")[0] for key in self.dating.keys if isinstance(key, str) and "." in key
        ]

    def run(self, output: object) -> Selection:
        self.selection.output = self.reader.filter(output, self.rules.rows or "")
        return self.selection

    def _select_rows(self, rows: Sequence[Any]) -> Kept:
        keys = self.dating.keys
        stamps = [self._stamp_of([_read(row, key) for key in keys]) for row in rows]
        for row, stamp in zip(rows, stamps, strict=True):
            if stamp is None and isinstance(row, Mapping) and not any(_read(row, key) for key in keys):
                self.reader.refuse_failure(row, rows)
        if rows and not any(stamps):
            raise self._undated(name for row in rows[:10] for name in _paths_in(row))
        documents = {
            at: found for at, row in enumerate(rows) if stamps[at] and (found := self._as_document(row))
        }
        # A page or a retriever's document does not stand for a period. A row with only a title may.
        pages = sum(bool(url or _is_framework_document(rows[at])) for at, (url, _) in documents.items())
        dated = list(compress(rows, stamps))
        if 2 * pages <= len(dated):
            self._check_periods(stamps, dated[:_ROWS_SAMPLED], have_titles=bool(documents))
        known = self._known_from(stamps)
        self.selection.withheld += len(rows) - len(known)
        if self.rules.version_keys:
            known = self._latest_versions(
                known, lambda at: [_read(rows[at], key) for key in self.rules.version_keys]
            )
        in_table, to_check = [], []
        for at, (instant, stamp) in known.items():
            row = self._trim(rows[at])
            if not _is_framework_document(row):
                to_check.append((row, self._own_day(instant, stamp)))
            if at in documents:
                self.selection.documents.append((*documents[at], instant, _text_of(row)))
            else:
                self.selection.table_hash.update(_text_of(row).encode(errors="replace"))
                in_table.append((instant, stamp))
        if self.is_new:
            self.rules.fields.refuse_hindsight(to_check, self.cutoff)
        self._note_table(len(in_table), in_table)
        return list(known), self._trim

    def _select_columns(self, records: Sequence[Any]) -> Kept:
        """Filter a table whose dates are the names of its columns, by treating each column as a row.

        The columns of text before the first date label the rows, and stay. One such as "TTM" is dropped.
        """
        rows = [fields_of(record) or {} for record in records]
        if all(COLUMNS in row for row in rows):
            return self._select_rows(records)
        columns: dict[Any, list[Any]] = {}
        for row in rows:
            for name, cell in row.items():
                columns.setdefault(name, []).append(cell)
        labels = set(
            takewhile(lambda name: not is_date(name) and any(map(_is_label, columns[name])), columns)
        )
        names = [name for name in columns if name not in labels]
        positions, trim = self._select_rows([{COLUMNS: name, "values": columns[name]} for name in names])
        shown = {*labels, *(names[at] for at in positions)}

        def narrowed(row: Any) -> Any:
            return trim({name: each for name, each in (fields_of(row) or {}).items() if name in shown})

        return range(len(rows)), narrowed

    def _filter_frame(self, native: Any) -> Any:
        keys, version_keys = self.dating.keys, self.rules.version_keys
        frame = as_frame(native, index_name(keys))
        names = [key for key in keys if isinstance(key, str) and key in frame.columns]
        are_columns = all(isinstance(key, str) and (key in names or "." not in key) for key in keys)
        if not len(frame) and are_columns and COLUMNS not in keys and self.is_new:
            self._refuse_empty(frame, names)
        if (
            are_columns
            and names
            and frame.columns.keys() >= {*version_keys}
            and not _DOCUMENT_FIELDS & {*frame.columns}
        ):
            return self._filter_by_column(frame, names)
        positions, trim = self.reader.select_rows(frame.records())
        return frame.take(_mask(positions, len(frame)), columns_left(frame.columns, trim)).to_native()

    def _filter_by_column(self, frame: "Frame", names: list[str]) -> Any:
        """Do what `_select_rows` does, without making an object of each row. `names` hold the dates."""
        dates = frame.dates(names, self._is_known_as_a_time)
        stamps = [self._stamp_of(values) for values in dates.samples]
        if len(frame) and not any(stamps):
            raise self._undated(frame.columns)
        self._check_periods(stamps, frame.records(_ROWS_SAMPLED), have_titles=False)
        known = self._known_from(stamps)
        columns = columns_left(frame.columns, self._trim)
        mask = dates.spread(_mask(known, len(stamps)))
        shown = frame.take(mask, frame.columns if self.rules.version_keys else columns)
        self.selection.withheld += len(frame) - len(shown)
        if self.rules.version_keys:
            known = self._known_from([self._stamp_of(values) for values in shown.values(names)])
            known = self._latest_versions(
                known, shown.values(list(map(str, self.rules.version_keys))).__getitem__
            )
            shown = shown.take(_mask(known, len(shown)), columns)
        if known:
            self.selection.table_hash.update(shown.digest())
        if known and self.is_new:
            newest_day = self._own_day(*max(known.values(), key=itemgetter(0)))
            samples = shown.sample_columns(self.cutoff.instant, own_dates=names)
            self.rules.fields.refuse_hindsight([(samples, newest_day)], self.cutoff)
        self._note_table(len(shown), known.values())
        return shown.to_native()

    def _is_known_as_a_time(self, stamp: Stamp) -> bool:
        return self.dating.instant_of(stamp, midnight_is_day=False) <= self.cutoff.instant

    def _own_day(self, known_from: datetime, stamp: Stamp) -> Days:
        """Return a row's day, which its other fields may repeat. That matters only until the day is over."""
        is_over = known_from < self.cutoff.instant - timedelta(days=2)
        return () if is_over else (self.dating.day_of(stamp, self.cutoff),)

    def _stamp_of(self, values: Sequence[object]) -> Stamp | None:
        """Return the latest of the dates under a row's keys."""
        stamp = self.dating.latest_stamp(values)
        if stamp is None and any(
            possible_stamps(each, self.dating.date_order) and not self.dating.latest_stamp([each])
            for each in values
        ):
            raise ConfigurationError(
                f"The tool {self.rules.tool!r} writes the dates under {self.dating.describe_keys()} with "
                "the year last, so either the day or the month may come first. Nothing was passed on. "
                'Add date_order="day-first" or date_order="month-first".'
            )
        return stamp

    def _known_from(self, stamps: Sequence[Stamp | None]) -> _Known:
        """Return the rows that were known by the cutoff."""
        instants: dict[object, datetime] = {}  # many rows may share a date
        known = {}
        for at, stamp in enumerate(stamps):
            if stamp is None:
                continue
            if (identity := _identity(stamp)) not in instants:
                # With the cutoff, `instant_of` refuses a time that has no zone and lies close to it.
                is_local = isinstance(stamp, datetime) and stamp.tzinfo is None
                near = self.cutoff if self.is_new or not is_local else None
                instants[identity] = self.dating.instant_of(
                    stamp, near, midnight_is_day=not self.selection.is_intraday
                )
            if instants[identity] <= self.cutoff.instant:
                known[at] = instants[identity], stamp
        return known

    def _check_periods(
        self, stamps: Sequence[Stamp | None], sample: Sequence[object], *, have_titles: bool
    ) -> None:
        """Refuse rows that may be periods, unless the user has said when they are complete."""
        # Rows with versions are dated by when each was published.
        if not self.is_new or self.rules.version_keys:
            return
        spacing = Spacing(
            {_identity(each): each for each in stamps if each}.values(), self.dating, self.cutoff
        )
        self.selection.is_intraday = spacing.is_intraday
        if self.dating.delay is not None:
            return
        are_numbers = self._are_mostly_numbers(sample)
        if reason := spacing.why_periods(
            are_numbers=are_numbers, have_titles=have_titles, sent_days=self.sent_days
        ):
            raise ConfigurationError(
                f"Nothing from the tool {self.rules.tool!r} was passed on, since a row may hold events from "
                f"after its date. Its rows {reason}, or however long after its date a row is complete and "
                "published. If each row was known at its own date, add delay=0."
            )

    def _are_mostly_numbers(self, rows: Iterable[object]) -> bool:
        """Return whether half or more of the rows' values are numbers, leaving dates and ids aside."""
        found = FieldValues(self.cutoff)
        for row in rows:
            found.add(row)
        numbers = [
            is_number(value)
            for path, values in found.by_path.items()
            if path not in map(str, self.dating.keys) and not _ID_NAME.search(path)
            for value, _ in values
            if is_number(value) or not (isinstance(value, bool) or value == "" or possible_stamps(value))
        ]
        return any(numbers) and 2 * sum(numbers) >= len(numbers)

    def _latest_versions(self, known: _Known, version_of: Callable[[int], Sequence[object]]) -> _Known:
        """Keep the latest revision of each figure. A row with no value under `version_key` always stays."""
        versions = {at: version_of(at) for at in known}
        names = {at: repr(each) for at, each in versions.items() if any(part is not None for part in each)}
        if known and not names and self.is_new:
            raise ConfigurationError(
                f"No row from the tool {self.rules.tool!r} has a value under version_key=, so nothing was "
                "passed on. Set it to the field that the revisions of one figure share, such as its period."
            )
        latest = {names[at]: known[at][0] for at in sorted(names, key=lambda at: known[at][0])}
        return {at: row for at, row in known.items() if at not in names or row[0] == latest[names[at]]}

    def _trim(self, row: Any) -> Any:
        """Remove the fields in `drop`. A document also loses the metadata that holds a later date."""
        fields = self.rules.fields
        if place := _metadata_path(row):
            hidden = list(fields.drop)
            if self.is_new and _is_framework_document(row):
                hidden += fields.find([(read_field(row, place), ())], self.cutoff).later
            row = reduce(without, (f"{place}.{path}" for path in hidden), row)
        return fields.trim(row)

    def _refuse_empty(self, frame: "Frame", names: list[str]) -> None:
        has_only_index = names == [index_name(self.dating.keys)] and frame.has_blank_index
        if not names or has_only_index:
            raise FatalError(
                f"The pinned tool {self.rules.tool!r} returned a frame with no rows and no "
                f"{self.dating.describe_keys()}, as a failed download does. {describe_fields(frame.columns)}"
                "Run it again later. If it means that there is no data, have it keep the date column."
            )

    def _undated(self, fields: Iterable[Any]) -> NoRowsError:
        return NoRowsError(
            f"No row from the tool {self.rules.tool!r} has a readable date under "
            f"{self.dating.describe_keys()}, so nothing was passed on. {describe_fields(fields)}Set "
            'date_key= to the field that holds an ISO date, a datetime or a Unix time, to "index" for an '
            'index or the keys of a dict, or to "columns" for the names of columns. For any other spelling, '
            "such as a spreadsheet's day numbers, give a function of the row."
        )

    def _as_document(self, row: object) -> tuple[str, str] | None:
        """Return a row's URL and title, if it has either or is a framework's document."""
        paths = [path for path in (_metadata_path(row), *self._parents) if path]
        if type(row) is dict and not paths and _DOCUMENT_FIELDS.isdisjoint(row):
            return None
        nested = (read_field(row, path) for path in paths)
        places = [fields for each in (row, *nested) if (fields := fields_of(each))]

        def first_text(names: Iterable[str]) -> str:
            values = (place[name] for place in places for name in names if name in place)
            return next((value for value in values if isinstance(value, str)), "")

        url, title = first_text(_URL_FIELDS), first_text(_TITLE_FIELDS)
        return (url or first_text(["source"]), title) if url or title or _is_framework_document(row) else None

    def _note_table(self, rows: int, dated: Collection[tuple[datetime, Stamp]]) -> None:
        self.selection.table_rows += rows
        ends = [end(dated, key=itemgetter(0)) for end in (min, max) if dated]
        self.selection.table_dates += [
            (instant, self.dating.day_of(stamp, self.cutoff)) for instant, stamp in ends
        ]


def _identity(stamp: Stamp) -> tuple[object, ...]:
    # Equal instants in two zones are not the same date, since only one of them may be a midnight.
    return (stamp, stamp.utcoffset()) if isinstance(stamp, datetime) else (stamp,)


def _mask(positions: Iterable[int], length: int) -> list[bool]:
    kept = set(positions)
    return [at in kept for at in range(length)]


def _is_label(cell: object) -> bool:
    return isinstance(cell, str) and re.search(r"[^\W\d_]{3}", cell) is not None


def _read(row: object, key: FieldKey) -> Any:
    """Return a row's field, or else the field of that name in its metadata."""
    value = read_field(row, key)
    if value is None and isinstance(key, str) and (place := _metadata_path(row)):
        return read_field(read_field(row, place), key)
    return value


def _metadata_path(row: object) -> str:
    """Return where a LangChain document or a LlamaIndex node, or the JSON of either, has its metadata."""
    if type(row) is dict and "metadata" not in row and "node" not in row:
        return ""
    return next(
        (path for path in ("node.metadata", "metadata") if isinstance(read_field(row, path), Mapping)), ""
    )


def _is_framework_document(row: object) -> bool:
    return (hasattr(row, "page_content") or hasattr(row, "get_content")) and bool(_metadata_path(row))


def _paths_in(row: object, depth: int = 2) -> list[Any]:
    """Return the names of a row's fields, and the paths of those nested in them."""
    fields = fields_of(row)
    if fields is None:
        return list(range(len(row))) if isinstance(row, list | tuple) else []
    paths = []
    for name, value in fields.items():
        inner = _paths_in(value, depth - 1) if depth and isinstance(value, Mapping) else []
        paths += [f"{name}.{path}" for path in inner if str(path)[:1].isalpha()] or [name]
    return paths


def _text_of(row: Any) -> str:
    if hasattr(row, "get_content"):
        return str(row.get_content())
    if hasattr(row, "page_content"):
        return str(row.page_content)
    fields = fields_of(row)
    plain = row if fields is None else {str(name): value for name, value in fields.items()}
    try:
        return _to_json(plain)
    except (TypeError, ValueError):
        return str(plain)
