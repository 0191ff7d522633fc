"""pandas, polars and Arrow tables, read a column at a time so that a million rows cost little."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from hashlib import sha256
from importlib.util import find_spec
from itertools import compress
from typing import Any

import narwhals.stable.v2 as nw

from backsearch._pinning.dating import read_stamp
from backsearch._replay import is_pandas

# polars alone does without numpy. Its frames are then read value by value.
_HAS_NUMPY = find_spec("numpy") is not None
# With fewer distinct dates than this, reading each of them is quick enough.
_MANY = 500
# How many distinct dates on each side of the cutoff are judged one by one.
_NEAR = 30
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DAY, _QUARTER_HOUR = 86_400 * 10**6, 900 * 10**6
# The year 9999 in milliseconds, in seconds and as YYYYMMDD.
_OPEN_ENDED_NUMBERS = (253_370_764_800_000, 253_370_764_800, 99_990_101)
_DAY_TEXT = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_TIME_TEXT = re.compile(rf"{_DAY_TEXT.pattern}[T ]\d\d:\d\d:\d\d(\.\d{{1,9}})?", re.ASCII)
_UTC_TEXT = re.compile(rf"{_TIME_TEXT.pattern}(Z|\+00:00)", re.ASCII)


@dataclass
class Dates:
    """The few dates of a frame that must be judged one by one. The verdicts on them decide every row."""

    samples: list[tuple[Any, ...]]
    spread: Callable[[Sequence[bool]], Any]
    """Takes whether each sample is shown, and returns a mask of the rows to show."""


class Frame:
    """A data frame or series, with a pandas index as more columns.

    Args:
        native: The frame. A lazy one is collected.
        index_name: What to call the index, if it is where the dates are.
    """

    def __init__(self, native: Any, index_name: str | None = None) -> None:
        self._given = native
        self._index_name = index_name
        self._index_names: list[str | None] = []
        self.columns: dict[str, nw.Series[Any]] = {}
        if is_pandas(native):
            self._native = native
            self._read_pandas()
        else:
            wrapped = nw.from_native(native)
            self._native = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
            self.columns = {each.name: each for each in self._native.iter_columns()}

    def _read_pandas(self) -> None:
        import pandas as pd  # type: ignore[import-untyped, unused-ignore]

        def add(name: str, values: Any) -> str:
            # Columns that share a name are all renamed, so that `date_key` cannot pick the wrong one.
            unique = name if counts[name] <= 1 else f"{name} ({len(self.columns)})"
            self.columns[unique] = nw.from_native(pd.Series(values.array, copy=False), series_only=True)
            return unique

        table = self._native if self._native.ndim == 2 else self._native.to_frame()
        labels = [_name_of(label) for label in table.columns]
        counts = Counter(labels)
        for level, name in enumerate(table.index.names):
            values = table.index.get_level_values(level)
            wanted = self._index_name if level == 0 and self._index_name not in labels else None
            if wanted and wanted not in table.index.names and (wanted == "index" or name is None):
                name = wanted
            if name is None and values.dtype.kind == "i":
                self._index_names.append(None)
            else:
                name = f"level_{level}" if name is None or name in labels else str(name)
                self._index_names.append(add(name, values))
        self._column_names = [add(name, each) for name, (_, each) in zip(labels, table.items(), strict=True)]

    def __len__(self) -> int:
        return len(self._native)

    @property
    def has_blank_index(self) -> bool:
        """True if the index has no name and no dates, like the one that pandas gives any new frame."""
        if self._index_name not in self._index_names:
            return False
        return self._native.index.name is None and self._native.index.dtype.kind != "M"

    def values(self, names: Collection[str]) -> list[tuple[Any, ...]]:
        """Return these columns as a tuple for each row."""
        return list(zip(*(self.columns[name].to_list() for name in names), strict=True))

    def records(self, limit: int | None = None) -> list[dict[str, Any]]:
        columns = ((each if limit is None else each.head(limit)).to_list() for each in self.columns.values())
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*columns, strict=True)]

    def dates(self, names: Sequence[str], is_shown: Callable[[date | datetime], bool]) -> Dates:
        """Return the dates to judge in these columns. `is_shown` must be true only up to some time."""
        column, is_long = self.columns[names[0]], _HAS_NUMPY and len(self) > _MANY
        if len(names) == 1 and is_long and (ticks := _ticks_of(column)):
            return ticks.near_cutoff(is_shown)
        if len(names) == 1 and is_long and column.dtype == nw.String:
            texts = [each for each in _distinct(column) if each is not None and not _is_missing(each)]
            if all(type(each) is str for each in texts):
                return _dates_of_text(column, texts, is_shown)
        rows = self.values(names)
        samples = list(dict.fromkeys(rows))
        return Dates(samples, lambda shown: list(map(set(compress(samples, shown)).__contains__, rows)))

    def sample_columns(self, instant: datetime, own_dates: Collection[str] = ()) -> dict[str, list[Any]]:
        """Return the values of each column that must be read to know if it has a date after the instant."""
        samples: dict[str, list[Any]] = {}
        for name, column in self.columns.items():
            if column.dtype.is_numeric():
                samples[name] = _extremes(column)
            elif name in own_dates or column.dtype in (nw.Boolean, nw.Duration, nw.Time):
                samples[name] = []
            elif _HAS_NUMPY and (ticks := _ticks_of(column)):
                samples[name] = ticks.latest_after(instant - timedelta(days=2))
            else:
                samples[name] = _distinct(column)
        return samples

    def with_text_changed(self, change: Callable[[Any], Any]) -> Any:
        """Return the native frame with `change` applied to its text. It is copied only if that changes it."""
        changed = [
            name
            for name, column in self.columns.items()
            if column.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Object)
            and any(change(each) is not each for each in _distinct(column))
        ]
        if not changed:
            return self._given
        if is_pandas(self._native):
            frame = (
                self._native.rename(index=change)
                if set(changed) & set(self._index_names)
                else self._native.copy()
            )
            if frame.ndim == 1:
                return frame.map(change)
            for position, name in enumerate(self._column_names):
                if name in changed:
                    frame.isetitem(position, frame.iloc[:, position].map(change))
            return frame
        backend = self._native.implementation
        return self._native.with_columns(
            nw.new_series(name, list(map(change, self.columns[name].to_list())), nw.String, backend=backend)
            for name in changed
        ).to_native()

    def take(self, mask: Any, names: Collection[str]) -> "Frame":
        """Keep these rows and columns, with no trace of the others in categories, levels or attributes."""
        if is_pandas(self._native):
            return Frame(self._take_from_pandas(mask, names), self._index_name)
        backend = self._native.implementation
        kept = self._native.filter(nw.new_series("kept", mask, nw.Boolean, backend=backend))
        kept = kept.select([name for name in self.columns if name in names])
        coded = [name for name, kind in kept.schema.items() if kind in (nw.Categorical, nw.Enum)]
        native = (kept.with_columns(nw.col(coded).cast(nw.String)) if coded else kept).to_native()
        return Frame(native.replace_schema_metadata() if backend.is_pyarrow() else native)

    def _take_from_pandas(self, mask: Any, names: Collection[str]) -> Any:
        import numpy as np
        import pandas as pd

        kept = self._native.take(np.flatnonzero(mask))
        if kept.ndim == 1:
            kept = _without_unused(kept)
        else:
            if not all(wanted := [name in names for name in self._column_names]):
                kept = kept.take(np.flatnonzero(wanted), axis="columns")
                kept.columns = _without_unused(kept.columns)
            for position, kind in enumerate(kept.dtypes):
                if isinstance(kind, pd.CategoricalDtype):
                    kept.isetitem(position, _without_unused(kept.iloc[:, position]))
        kept.index = _without_unused(kept.index)
        if levels := [level for level, name in enumerate(self._index_names) if name and name not in names]:
            kept = kept.reset_index(levels, drop=True)
        kept.attrs = {}
        return kept

    def to_native(self) -> Any:
        return self._native if is_pandas(self._native) else self._native.to_native()

    def digest(self) -> bytes:
        """Return a hash of the names and values, which does not depend on how the library stores them."""
        digest = sha256()
        for name, column in self.columns.items():
            digest.update(name.encode(errors="replace"))
            for part in _bytes_of(column):
                digest.update(part)
        return digest.digest()


def _name_of(label: object) -> str:
    """A column under several headers is named by its path, such as "Close.AAPL"."""
    return ".".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)


def _without_unused(values: Any) -> Any:
    """Return a pandas series or index without the categories and levels that only dropped rows had."""
    if hasattr(type(values), "remove_unused_levels"):
        used = values.remove_unused_levels()
        return used.set_levels([_without_unused(level) for level in used.levels])
    if values.dtype.name != "category":
        return values
    return (values.cat if hasattr(type(values), "cat") else values).remove_unused_categories()


def _distinct(column: nw.Series[Any]) -> list[Any]:
    if column.dtype in (nw.String, nw.Categorical, nw.Enum):
        try:
            return column.unique().to_list()
        except TypeError:  # pandas' column of objects may have text at its start, and lists further on
            pass
    values = column.to_list()
    try:
        return list(dict.fromkeys(values))
    except TypeError:
        return values


def _extremes(column: nw.Series[Any]) -> list[Any]:
    """Return the least and greatest numbers, and the greatest below each way to write "no end yet"."""
    if column.null_count() == len(column):
        return []
    found = [column.min(), column.max()]
    for open_ended in _OPEN_ENDED_NUMBERS:
        if found[0] < open_ended <= found[-1]:
            found.append(column.filter(column < open_ended).max())
    return found


def _bytes_of(column: nw.Series[Any]) -> Iterator[Any]:
    if _HAS_NUMPY and (column.dtype.is_numeric() or column.dtype in (nw.Datetime, nw.Date)):
        import numpy as np

        values = column.to_numpy()
        if values.dtype.kind == "f" and (missing := np.isnan(values)).any():
            values = np.where(missing, np.nan, values)  # there is more than one NaN
        if values.dtype.kind in "iufM":
            yield np.ascontiguousarray(values).view(np.uint8)
            return
    if (joined := _joined_by_arrow(column)) is not None:
        yield joined
        return
    texts = column.to_list()
    try:
        yield "\0".join(texts).encode(errors="replace")
    except TypeError:
        yield "\0".join([repr(None if _is_missing(each) else each) for each in texts]).encode(
            errors="replace"
        )


def _joined_by_arrow(column: nw.Series[Any]) -> Any:
    """If Arrow holds the text, join it as Python would, without making a string of each value."""
    storage = getattr(getattr(column.to_native(), "dtype", None), "storage", None)
    is_arrow = storage == "pyarrow" or column.implementation.is_pyarrow()
    if not is_arrow or column.dtype != nw.String or not len(column) or column.null_count():
        return None
    import pyarrow as pa  # type: ignore[import-untyped, unused-ignore]
    import pyarrow.compute as pc  # type: ignore[import-untyped, unused-ignore]

    texts = pa.table({"text": column.to_native()})["text"]
    whole = pa.LargeListArray.from_arrays([0, len(texts)], texts.cast(pa.large_string()).combine_chunks())
    return pc.binary_join(whole, pa.scalar("\0", pa.large_string()))[0].as_buffer()


def _is_missing(value: object) -> bool:
    return type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)


@dataclass
class _Ticks:
    """A column of dates as a numpy array of microseconds since 1970."""

    values: Any
    zone: tzinfo | None = None
    are_days: bool = False

    def stamp(self, tick: int) -> date | datetime:
        instant = _EPOCH + int(tick) * _MICROSECOND
        if self.are_days:
            return instant.date()
        return instant.replace(tzinfo=None) if self.zone is None else instant.astimezone(self.zone)

    def near_cutoff(self, is_shown: Callable[[date | datetime], bool]) -> Dates:
        """Find by bisection where `is_shown` turns false. Sample the dates near that, and any odd ones."""
        import numpy as np

        values = self.values
        # The years 2 to 9998, which any zone can spell.
        span = range(-718_797 * _DAY, 2_932_531 * _DAY)
        last = span.start + bisect_right(span, False, key=lambda tick: not is_shown(self.stamp(tick))) - 1
        is_early = (values <= last) & (values >= span.start)
        early, late = values[is_early], values[(values > last) & (values < span.stop)]
        recent = early[early > last - 3 * _DAY]
        # Placeholders lie in 1970 or before, and any zone's midnight is on a quarter of an hour.
        special = [early[early < _DAY], recent[recent % _QUARTER_HOUR == 0]]
        ends = [_greatest(early, _NEAR), -_greatest(-late, _NEAR), -_greatest(-early[early >= _DAY], 1)]
        samples = np.unique(np.concatenate([*special, *ends]))

        def spread(shown: Sequence[bool]) -> Any:
            changed = samples[np.array(shown, dtype=bool) != (samples <= last)]
            return is_early ^ np.isin(values, changed) if len(changed) else is_early

        return Dates([(self.stamp(tick),) for tick in samples], spread)

    def latest_after(self, instant: datetime) -> list[date | datetime]:
        start, year_9999 = (instant - _EPOCH) // _MICROSECOND, 2_932_531 * _DAY
        later = self.values[(self.values > start) & (self.values < year_9999)]
        return [self.stamp(tick) for tick in _greatest(later, _NEAR)]


def _greatest(values: Any, count: int) -> Any:
    """Return the greatest distinct values. Sorting only the top of a long array is much faster."""
    import numpy as np

    if not len(values):
        return values
    top, reach = values.max(), _QUARTER_HOUR
    if count == 1:
        return np.array([top])
    while True:
        near = values[values >= top - reach]
        if len(found := np.unique(near)) >= count or len(near) == len(values):
            return found[-count:]
        reach = min(reach * 64, 2**60)


def _ticks_of(column: nw.Series[Any]) -> _Ticks | None:
    kind = column.dtype
    if kind in (nw.Datetime, nw.Date):
        name = getattr(kind, "time_zone", None)
        first = (
            column.drop_nulls().head(1).to_list()
            if name and column.null_count()
            else column.head(1).to_list()
        )
        zone = getattr(first[0], "tzinfo", None) if first else None
        values = column.to_numpy()
        if values.dtype.kind != "M":
            return None
        return _Ticks(values.astype("datetime64[us]", copy=False).view("int64"), zone, kind == nw.Date)
    if not kind.is_integer() or column.null_count():
        return None
    # Unix times, if the least and the greatest are in the same unit.
    ends = [int(column.min()), int(column.max())]
    try:
        stamps = [read_stamp(each) for each in ends]
    except ValueError:
        return None
    for up, down in ((10**6, 1), (1000, 1), (1, 1), (1, 1000)):
        ticks = [-(-each * up // down) for each in ends]
        if all(0 < tick < 2**58 for tick in ticks) and stamps == [
            _EPOCH + tick * _MICROSECOND for tick in ticks
        ]:
            return _Ticks(-(-column.to_numpy().astype("int64") * up // down), UTC)
    return None


def _dates_of_text(
    column: nw.Series[Any], texts: list[str], is_shown: Callable[[date | datetime], bool]
) -> Dates:
    """Return the dates to judge in a column of text. `texts` are its distinct values."""
    ticks = _ticks_of_text(texts)
    dates = ticks.near_cutoff(is_shown) if ticks else Dates([(text,) for text in texts], list)

    def spread(shown: Sequence[bool]) -> Any:
        kept = list(compress(texts, dates.spread(shown)))
        return column.is_in(kept).fill_null(False).to_numpy() if kept else [False] * len(column)

    return Dates(dates.samples, spread)


def _ticks_of_text(texts: list[str]) -> _Ticks | None:
    """Parse ISO dates with numpy, if they are all days, all local times or all times in UTC."""
    import numpy as np

    for pattern, zone, are_days in (
        (_DAY_TEXT, None, True),
        (_TIME_TEXT, None, False),
        (_UTC_TEXT, UTC, False),
    ):
        if len(texts) > _MANY and all(map(pattern.fullmatch, texts)):
            bare = [text.removesuffix("Z").removesuffix("+00:00") for text in texts]
            with suppress(ValueError):  # there is no such day
                return _Ticks(np.array(bare, "datetime64[us]").view("int64"), zone, are_days)
    return None
