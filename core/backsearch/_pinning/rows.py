"""Which rows of someone else's tool the model may see, and when to refuse because that is in doubt."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import reduce
from hashlib import sha256
from itertools import compress
from typing import TYPE_CHECKING, Any

from backsearch._cutoff import Cutoff
from backsearch._errors import ConfigurationError, FatalError
from backsearch._pinning.dating import (
    Dating,
    FieldKey,
    Stamp,
    fields_of,
    is_number,
    possible_stamps,
    read_field,
)
from backsearch._pinning.fields import FieldRules
from backsearch._pinning.hindsight import HindsightFinder
from backsearch._pinning.periods import Spacing
from backsearch._pinning.tables import (
    COLUMNS,
    NoRowsError,
    OutputReader,
    Table,
    Trim,
    by_columns,
    columns_left,
    describe_fields,
    index_name,
    without,
)

if TYPE_CHECKING:
    from backsearch._pinning.frames import Frame

_URL_FIELDS = ("url", "link", "URL", "Url", "href")
_TITLE_FIELDS = ("title", "headline", "Title")
_ID_NAME = re.compile(r"(^|[._ ])(id|ID)$|Id$")
# How many rows show what kind of table it is.
_ROWS_SAMPLED = 20


@dataclass
class Selection:
    """A tool's output with only the rows that the model may see, and what to record of them."""

    output: Any = None
    withheld: int = 0
    documents: list[tuple[str, str, datetime, str]] = field(default_factory=list)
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

    def select(self, output: object, cutoff: Cutoff, sent_days: Collection[date] = ()) -> Selection:
        """Filter a new answer. `sent_days` are the dates that the tool was asked for."""
        return _FilterPass(self, cutoff, Selection(), refuses_doubt=True, sent_days=sent_days).run(output)

    def describe(self, key_of: Callable[[object], object]) -> list[object]:
        """The options as plain values, for the key of a recorded answer."""
        dating = self.dating
        times = [
            str(dating.zone),
            str(dating.known_at),
            dating.delay and [dating.delay.months, dating.delay.time],
        ]
        keys = [[key_of(key) for key in each] for each in (dating.keys, self.version_keys)]
        order = [dating.date_order] if dating.date_order else []
        return [*keys, self.rows, *times, self.fields.drop, self.fields.known_ahead, *order]

    def recheck(self, output: object, cutoff: Cutoff, *, is_intraday: bool) -> Selection:
        """Filter a replayed answer, since its file may have come from anyone. Doubts were settled before."""
        return _FilterPass(self, cutoff, Selection(is_intraday=is_intraday), refuses_doubt=False).run(output)


@dataclass(frozen=True)
class _FilterPass:
    """One pass of a filter over one output."""

    rules: RowFilter
    cutoff: Cutoff
    selection: Selection
    refuses_doubt: bool
    sent_days: Collection[date] = ()

    @property
    def dating(self) -> Dating:
        return self.rules.dating

    @property
    def reader(self) -> OutputReader:
        versions = (key for key in self.rules.version_keys if isinstance(key, str))
        return OutputReader(
            self.rules.tool, self.dating.keys, self._select, (*versions, *self.rules.fields.names)
        )

    @property
    def finder(self) -> HindsightFinder:
        return HindsightFinder(self.dating, self.cutoff)

    def run(self, output: object) -> Selection:
        self.selection.output = self.reader.filter(output, self.rules.rows or "")
        return self.selection

    def _select(self, table: Any) -> Any:
        if isinstance(table, Table):
            return self._select_records(table)
        from backsearch._pinning.frames import Frame  # narwhals takes a while to import

        return self._select_in_frame(Frame(table, index_name(self.dating.keys)))

    def _select_records(self, table: Table) -> Any:
        table = by_columns(table) if COLUMNS in self.dating.keys else table
        records = table.records
        stamps = [self._stamp_of([_read(row, key) for key in self.dating.keys]) for row in records]
        for row, stamp in zip(records, stamps, strict=True):
            if (
                stamp is None
                and isinstance(row, Mapping)
                and not any(_read(row, key) for key in self.dating.keys)
            ):
                self.reader.refuse_trouble(row, records)
        if records and not any(stamps):
            raise self._undated(name for row in records[:10] for name in _paths_in(row))
        documents = [
            self._as_document(row) if stamp else None for row, stamp in zip(records, stamps, strict=True)
        ]
        # A page or a retriever's document is no period. A title alone does not show that.
        pages = sum(
            bool(found and (found[0] or _is_framework_document(row)))
            for row, found in zip(records, documents, strict=True)
        )
        dated = list(compress(records, stamps))
        if 2 * pages <= len(dated):
            self._check_periods(stamps, dated[:_ROWS_SAMPLED], have_titles=any(documents))
        known = self._known_from(stamps)
        kept = [at for at, instant in enumerate(known) if instant]
        self.selection.withheld += len(records) - len(kept)
        if self.rules.version_keys:
            versions = [tuple(_read(records[at], key) for key in self.rules.version_keys) for at in kept]
            kept = list(compress(kept, self._are_latest(versions, [known[at] for at in kept])))
        in_table, to_check = [], []
        for at in kept:
            row, stamp, instant = self._trim(records[at]), stamps[at], known[at]
            assert stamp is not None
            assert instant is not None
            if not _is_framework_document(row):
                to_check.append((row, [self.dating.day_of(stamp, self.cutoff)]))
            if document := documents[at]:
                self.selection.documents.append((*document, instant, _text_of(row)))
            else:
                self.selection.table_hash.update(_text_of(row).encode(errors="replace"))
                in_table.append((instant, stamp))
        self._refuse_hindsight(to_check)
        self._note_table(len(in_table), in_table)
        return table.rebuild(kept, self._trim)

    def _select_in_frame(self, frame: "Frame") -> Any:
        keys = self.dating.keys
        names = [key for key in keys if isinstance(key, str) and key in frame.columns]
        is_plain = all(isinstance(key, str) and (key in names or "." not in key) for key in keys)
        if not len(frame) and is_plain and COLUMNS not in keys and self.refuses_doubt:
            self._refuse_empty(frame, names)
        has_documents = any(name in frame.columns for name in (*_URL_FIELDS, *_TITLE_FIELDS))
        if not (is_plain and names and frame.columns.keys() >= {*self.rules.version_keys}) or has_documents:
            return self._select_records(Table(frame.records(), lambda *kept: _rebuilt(frame, *kept)))
        dates = frame.dates(names, lambda stamp: self._literally(stamp) <= self.cutoff.instant)
        stamps = [self._stamp_of(values) for values in dates.samples]
        if len(frame) and not any(stamps):
            raise self._undated(frame.columns)
        self._check_periods(stamps, frame.records(_ROWS_SAMPLED), have_titles=False)
        known = self._known_from(stamps)
        mask, total = dates.spread([each is not None for each in known]), len(frame)
        if self.rules.version_keys:
            frame = frame.take(mask, frame.columns)
            values = frame.values(names)
            distinct = list(dict.fromkeys(values))
            stamps = [self.dating.latest_stamp(each) for each in distinct]
            known = self._known_from(stamps)
            instants = list(map(dict(zip(distinct, known, strict=True)).get, values))
            mask = self._are_latest(frame.values(list(map(str, self.rules.version_keys))), instants)
            latest = set(compress(instants, mask))
            known = [each if each in latest else None for each in known]
        shown = frame.take(mask, columns_left(frame.columns, self._trim))
        dated = [(instant, stamp) for instant, stamp in zip(known, stamps, strict=True) if instant and stamp]
        if dated:
            newest_day = max(self.dating.day_of(stamp, self.cutoff) for _, stamp in dated)
            self._refuse_hindsight(
                [(shown.sample_columns(self.cutoff.instant, own_dates=names), [newest_day])]
            )
            self.selection.table_hash.update(shown.digest())
        self.selection.withheld += total - len(frame if self.rules.version_keys else shown)
        self._note_table(len(shown), dated)
        return shown.to_native()

    def _literally(self, stamp: Stamp) -> datetime:
        return self.dating.instant_of(stamp, midnight_is_day=False)

    def _stamp_of(self, values: Sequence[object]) -> Stamp | None:
        """Return the date that counts, of the values under a row's keys."""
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

    def _known_from(self, stamps: Sequence[Stamp | None]) -> list[datetime | None]:
        """Return when each row became known, or `None` if it is not to be shown."""
        distinct = _distinct(stamps)
        known = {}
        for identity, stamp in distinct.items():
            is_local = isinstance(stamp, datetime) and stamp.tzinfo is None
            near = self.cutoff if self.refuses_doubt or not is_local else None
            instant = self.dating.instant_of(stamp, near, midnight_is_day=not self.selection.is_intraday)
            if instant <= self.cutoff.instant:
                known[identity] = instant
        return [known.get(_identity(stamp)) if stamp else None for stamp in stamps]

    def _check_periods(
        self, stamps: Sequence[Stamp | None], sample: Sequence[object], *, have_titles: bool
    ) -> None:
        """Refuse rows that may be periods, unless the user has said when they are complete."""
        # Rows with versions are dated by when each was published.
        if not self.refuses_doubt or self.rules.version_keys:
            return
        spacing = Spacing(list(_distinct(stamps).values()), self.dating, self.cutoff)
        self.selection.is_intraday = spacing.is_intraday
        if self.dating.delay is not None:
            return
        are_numbers = self._are_mostly_numbers(sample)
        if doubt := spacing.find_doubt(
            are_numbers=are_numbers, have_titles=have_titles, sent_days=self.sent_days
        ):
            raise ConfigurationError(
                f"Nothing from the tool {self.rules.tool!r} was passed on, since a row may hold events from "
                f"after its date. Its rows {doubt}, or however long after its date a row is complete and "
                "published. If each row was known at its own date, add delay=0."
            )

    def _are_mostly_numbers(self, rows: Iterable[object]) -> bool:
        """Whether half or more of the rows' values are numbers, leaving dates and ids aside."""
        own_paths = {str(key) for key in self.dating.keys}
        numbers = [
            is_number(value)
            for row in rows
            for path, value in self.finder.values_in(row)
            if not (path in own_paths or _ID_NAME.search(path) or isinstance(value, bool) or value == "")
            and (is_number(value) or not possible_stamps(value))
        ]
        return any(numbers) and 2 * sum(numbers) >= len(numbers)

    def _are_latest(self, versions: list[tuple[Any, ...]], known: list[Any]) -> list[bool]:
        """Whether each row is the latest of its version. One with no version is nobody's revision."""
        names = [repr(each) if any(part is not None for part in each) else None for each in versions]
        if names and not any(names) and self.refuses_doubt:
            raise ConfigurationError(
                f"No row from the tool {self.rules.tool!r} has a value under version_key=, so nothing was "
                "passed on. Set it to the field that the revisions of one figure share, such as its period."
            )
        latest: dict[str | None, datetime] = {}
        for name, instant in zip(names, known, strict=True):
            latest[name] = max(instant, latest.get(name, instant))
        return [name is None or instant == latest[name] for name, instant in zip(names, known, strict=True)]

    def _trim(self, row: Any) -> Any:
        """A row less the fields in `drop`. A document also loses the metadata that holds a later date."""
        place = _metadata_path(row)
        fields = self.rules.fields
        paths = [*fields.drop, *(f"{place}.{path}" for path in fields.drop if place)]
        if self.refuses_doubt and _is_framework_document(row):
            later = self.finder.find([(read_field(row, place), ())]).later
            paths += [f"{place}.{path}" for path in later if not fields.is_known_ahead(path)]
        return reduce(without, paths, row)

    def _refuse_hindsight(self, rows: Iterable[tuple[object, Collection[date]]]) -> None:
        if self.refuses_doubt:
            self.rules.fields.refuse(self.finder.find(rows))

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
        """A row's URL and title, if it has either. They may lie beside a nested date."""
        parents = (key.rpartition(".")[0] for key in self.dating.keys if isinstance(key, str) and "." in key)
        nested = (read_field(row, path) for path in (_metadata_path(row), *parents) if path)
        places = [fields for each in (row, *nested) if (fields := fields_of(each))]

        def first_text(names: Iterable[str]) -> str:
            values = (place[name] for place in places for name in names if name in place)
            return next((value for value in values if isinstance(value, str)), "")

        url, title = first_text(_URL_FIELDS), first_text(_TITLE_FIELDS)
        return (url or first_text(["source"]), title) if url or title or _is_framework_document(row) else None

    def _note_table(self, rows: int, dated: list[tuple[datetime, Stamp]]) -> None:
        self.selection.table_rows += rows
        ends = [end(dated, key=lambda each: each[0]) for end in (min, max) if dated]
        self.selection.table_dates += [
            (instant, self.dating.day_of(stamp, self.cutoff)) for instant, stamp in ends
        ]


def _distinct(stamps: Iterable[Stamp | None]) -> dict[object, Stamp]:
    return {_identity(stamp): stamp for stamp in stamps if stamp}


def _identity(stamp: Stamp) -> tuple[object, ...]:
    # Equal instants in two zones are not the same date, since only one of them may be a midnight.
    return (stamp, stamp.utcoffset()) if isinstance(stamp, datetime) else (stamp,)


def _rebuilt(frame: "Frame", kept: Sequence[int], trim: Trim) -> Any:
    positions = set(kept)
    return frame.take(
        [at in positions for at in range(len(frame))], columns_left(frame.columns, trim)
    ).to_native()


def _read(row: object, key: FieldKey) -> Any:
    """A row's field, or else its metadata's."""
    value = read_field(row, key)
    if value is None and isinstance(key, str) and (place := _metadata_path(row)):
        return read_field(read_field(row, place), key)
    return value


def _metadata_path(row: object) -> str:
    """Where a LangChain document or a LlamaIndex node, or the JSON of either, has its metadata."""
    if type(row) is dict and "metadata" not in row and "node" not in row:
        return ""
    return next(
        (path for path in ("node.metadata", "metadata") if isinstance(read_field(row, path), Mapping)), ""
    )


def _is_framework_document(row: object) -> bool:
    return (hasattr(row, "page_content") or hasattr(row, "get_content")) and bool(_metadata_path(row))


def _paths_in(row: object, depth: int = 2) -> list[Any]:
    """The names of a row's fields, and the paths of those nested in them."""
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
        return json.dumps(plain, default=str)
    except (TypeError, ValueError):
        return str(plain)
