"""Which rows of someone else's tool the model may see, and when to refuse because that is in doubt."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import reduce
from hashlib import sha256
from itertools import compress
from typing import TYPE_CHECKING, Any

from backsearch._cutoff import Cutoff
from backsearch._dates import stamped_day
from backsearch._errors import ConfigurationError, FatalError
from backsearch._pinning.dating import Dating, FieldKey, Span, fields_of, read_field
from backsearch._pinning.tables import (
    COLUMNS,
    NoRowsError,
    OutputReader,
    Table,
    Trim,
    by_columns,
    describe_fields,
    index_name,
    without,
)

if TYPE_CHECKING:
    from backsearch._pinning.frames import Frame

_URL_FIELDS = ("url", "link", "URL", "Url", "href")
_TITLE_FIELDS = ("title", "headline", "Title")
_ONE_DAY = Span(timedelta(days=1))

Stamp = date | datetime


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
    rows: str | None = None
    version_keys: tuple[FieldKey, ...] = ()
    drop: tuple[str, ...] = ()
    known_ahead: tuple[str, ...] = ()

    def select(self, output: object, cutoff: Cutoff) -> Selection:
        return _Judge(self, cutoff, Selection(), refuses_doubt=True).run(output)

    def describe(self, key_of: Callable[[object], object]) -> list[object]:
        """The options as plain values, for the key of a recorded answer."""
        dating = self.dating
        times = [
            str(dating.zone),
            str(dating.known_at),
            dating.delay and [dating.delay.months, dating.delay.time],
        ]
        keys = [[key_of(key) for key in each] for each in (dating.keys, self.version_keys)]
        return [*keys, self.rows, *times, self.drop, self.known_ahead]

    def recheck(self, output: object, cutoff: Cutoff, *, is_intraday: bool) -> Selection:
        """Filter a replayed answer, since its file may have come from anyone. Doubts were settled before."""
        return _Judge(self, cutoff, Selection(is_intraday=is_intraday), refuses_doubt=False).run(output)


@dataclass(frozen=True)
class _Judge:
    """One pass of a filter over one output."""

    rules: RowFilter
    cutoff: Cutoff
    selection: Selection
    refuses_doubt: bool

    @property
    def dating(self) -> Dating:
        return self.rules.dating

    @property
    def reader(self) -> OutputReader:
        return OutputReader(self.rules.tool, self.dating.keys, self._select)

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
        stamps = [self.dating.latest_stamp([_read(row, key) for key in self.dating.keys]) for row in records]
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
        known = self._known_from(stamps, is_table=not any(documents))
        kept = [at for at, instant in enumerate(known) if instant]
        self.selection.withheld += len(records) - len(kept)
        if self.rules.version_keys:
            versions = [tuple(_read(records[at], key) for key in self.rules.version_keys) for at in kept]
            kept = list(compress(kept, self._are_latest(versions, [known[at] for at in kept])))
        in_table = []
        for at in kept:
            row, stamp, instant = self._trim(records[at]), stamps[at], known[at]
            assert stamp is not None
            assert instant is not None
            if not _is_framework_document(row):
                self._refuse_later_fields(row, self._day_of(stamp))
            if document := documents[at]:
                self.selection.documents.append((*document, instant, _text_of(row)))
            else:
                self.selection.table_hash.update(_text_of(row).encode(errors="replace"))
                in_table.append((instant, stamp))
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
        stamps = [self.dating.latest_stamp(values) for values in dates.samples]
        if len(frame) and not any(stamps):
            raise self._undated(frame.columns)
        known = self._known_from(stamps, is_table=True)
        mask, total = dates.spread([each is not None for each in known]), len(frame)
        if self.rules.version_keys:
            frame = frame.take(mask, frame.columns)
            values = frame.values(names)
            distinct = list(dict.fromkeys(values))
            stamps = [self.dating.latest_stamp(each) for each in distinct]
            known = self._known_from(stamps, is_table=True)
            instants = list(map(dict(zip(distinct, known, strict=True)).get, values))
            mask = self._are_latest(frame.values(list(map(str, self.rules.version_keys))), instants)
            latest = set(compress(instants, mask))
            known = [each if each in latest else None for each in known]
        shown = frame.take(mask, _trimmed_names(frame, self._trim))
        dated = [(instant, stamp) for instant, stamp in zip(known, stamps, strict=True) if instant and stamp]
        if dated:
            others = [name for name in shown.columns if name not in names]
            suspects = {name: shown.possibly_later(name, self.cutoff.instant) for name in others}
            self._refuse_later_fields(suspects, max(self._day_of(stamp) for _, stamp in dated))
            self.selection.table_hash.update(shown.digest())
        self.selection.withheld += total - len(frame if self.rules.version_keys else shown)
        self._note_table(len(shown), dated)
        return shown.to_native()

    def _literally(self, stamp: Stamp) -> datetime:
        return self.dating.instant_of(stamp, midnight_is_day=False)

    def _known_from(self, stamps: Sequence[Stamp | None], *, is_table: bool) -> list[datetime | None]:
        """When each row became known, or `None` if it is not to be shown."""
        # Equal instants in two zones are not the same date, since only one of them may be a midnight.
        distinct = {_identity(stamp): stamp for stamp in stamps if stamp}
        # Rows with versions are dated by when each was published.
        if is_table and self.refuses_doubt and not self.rules.version_keys:
            self._check_spacing(list(distinct.values()))
        known = {}
        for identity, stamp in distinct.items():
            is_local = isinstance(stamp, datetime) and stamp.tzinfo is None
            near = self.cutoff if self.refuses_doubt or not is_local else None
            instant = self.dating.instant_of(stamp, near, midnight_is_day=not self.selection.is_intraday)
            if instant <= self.cutoff.instant:
                known[identity] = instant
        return [known.get(_identity(stamp)) if stamp else None for stamp in stamps]

    def _check_spacing(self, stamps: list[Stamp]) -> None:
        """A bar is usually stamped with its start, but holds its close."""
        dating = self.dating
        period = dating.period_of(stamps, self.cutoff)
        if period is None:
            return
        self.selection.is_intraday = period.is_within_a_day and all(
            isinstance(each, datetime) for each in stamps
        )
        if dating.delay is not None or (period == _ONE_DAY and dating.known_at is not None):
            return
        shown = (each for each in stamps if dating.instant_of(each) <= self.cutoff.instant)
        newest = max(map(dating.start_of, shown), default=None)
        if newest is None:
            return
        end = period.after(newest, dating.zone or newest.tzinfo or UTC)
        if end - timedelta(microseconds=1) > self.cutoff.instant:
            ways = f'give the time until a row is complete and published, such as delay="{period}"'
            if period == _ONE_DAY:
                daily = 'tz= if they are midnights in some zone, or a market\'s close as known_at="16:00"'
                ways = f"give {daily}, or {ways}"
            else:
                ways += " (known_at= and tz= settle only daily rows)"
            raise ConfigurationError(
                f"The rows of the tool {self.rules.tool!r} are {period} apart, so the newest may hold a "
                f"period that ends after the cutoff, and nothing was passed on. To settle it, {ways}. If "
                "each row was known at its own time, say delay=0."
            )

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
        paths = [*self.rules.drop, *(f"{place}.{path}" for path in self.rules.drop if place)]
        if self.refuses_doubt and _is_framework_document(row):
            paths += [f"{place}.{path}" for path in self._later_fields(read_field(row, place), None)]
        return reduce(without, paths, row)

    def _later_fields(self, row: object, own_day: date | None) -> list[str]:
        allowed = [f"{place}{name}." for name in self.rules.known_ahead for place in ("", "metadata.")]
        found = self.dating.later_fields(row, self.cutoff, own_day=own_day)
        return [path for path in found if not f"{path}.".startswith(tuple(allowed))]

    def _refuse_later_fields(self, row: object, own_day: date) -> None:
        if self.refuses_doubt and (paths := self._later_fields(row, own_day)):
            raise ConfigurationError(
                f"A row from the tool {self.rules.tool!r} has a date after the cutoff in "
                f"{', '.join(map(repr, paths))}, so nothing was passed on. If the row was changed then, "
                f"add the field to date_key=. To hide it, give drop={paths!r}. If the date was known in "
                f"advance, as a meeting's is, give known_ahead={paths!r}."
            )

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
            'index or the keys of a dict, to "columns" for the names of columns, or to a function of the row.'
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

    def _day_of(self, stamp: Stamp) -> date:
        if not isinstance(stamp, datetime):
            return date(stamp.year, stamp.month, stamp.day)
        zone = self.dating.zone or self.cutoff.local.tzinfo or UTC
        if found := stamped_day(stamp, zone):
            return found[0]
        return (stamp.astimezone(zone) if stamp.tzinfo else stamp).date()

    def _note_table(self, rows: int, dated: list[tuple[datetime, Stamp]]) -> None:
        self.selection.table_rows += rows
        ends = [end(dated, key=lambda each: each[0]) for end in (min, max) if dated]
        self.selection.table_dates += [(instant, self._day_of(stamp)) for instant, stamp in ends]


def _identity(stamp: Stamp) -> tuple[object, ...]:
    return (stamp, stamp.utcoffset()) if isinstance(stamp, datetime) else (stamp,)


def _trimmed_names(frame: "Frame", trim: Trim) -> list[str]:
    """The columns that are left. Dropping "Adj Close" drops "Adj Close.AAPL" too."""
    names = trim(dict.fromkeys(frame.columns, ""))
    heads = {name: name.partition(".")[0] for name in names if frame.has_several_headers}
    left = trim(dict.fromkeys(heads.values(), ""))
    return [name for name in names if name not in heads or heads[name] in left]


def _rebuilt(frame: "Frame", kept: Sequence[int], trim: Trim) -> Any:
    positions = set(kept)
    return frame.take([at in positions for at in range(len(frame))], _trimmed_names(frame, trim)).to_native()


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
