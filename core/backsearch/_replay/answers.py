"""A pinned tool's answer as JSON, and back. Reading never imports or runs anything that the file names."""

import dataclasses
import io
import sqlite3
import sys
from base64 import b64decode, b64encode
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any, cast
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import AnyUrl, BaseModel

from backsearch._errors import ConfigurationError

# A value that JSON has no form for is stored as {"$type": ..., "value": ...}.
_TYPE = "$type"
_SCALARS = frozenset([str, int, float, bool, type(None)])
# The types that are stored as text, each with the function that reads it back.
_STORED_AS_TEXT: dict[str, tuple[type, Any]] = {
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
    "url": (AnyUrl, AnyUrl),
}

# The classes of stored rows, by name. They are only ever looked for among those already loaded.
_classes: dict[str, type] = {}


@dataclass(frozen=True)
class AnswerFormat:
    """Writes and reads the answers of one tool.

    Args:
        tool: The tool's name.
        models: The framework's document classes, which are stored as the framework would.
        errors: The exception classes that the model is told about.
    """

    tool: str
    models: Sequence[type[BaseModel]]
    errors: Sequence[type[Exception]]

    def write(self, value: Any) -> Any:
        """Return the value as JSON values. Raises `ConfigurationError` if it could not be read back."""
        if type(value) in _SCALARS:
            return value
        if isinstance(value, str) and not isinstance(value, Enum) and not hasattr(value, "dtype"):
            return str(value)
        if isinstance(value, list):
            return [self.write(each) for each in value]
        if isinstance(value, Mapping) and _TYPE not in value and all(type(key) is str for key in value):
            return {key: self.write(each) for key, each in value.items()}
        kind, content = self._tagged(value)
        return {_TYPE: kind, "value": content}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        """Return the name of the value's type in the file, and its content."""
        kind, library = type(value), type(value).__module__.partition(".")[0]
        if isinstance(value, Mapping):
            return "dict", [[self.write(key), self.write(each)] for key, each in value.items()]
        if kind in (tuple, set, frozenset):
            return kind.__name__, self.write(list(value))
        if kind is bytes:
            return "bytes", b64encode(value).decode()
        if is_pandas(value) or library == "pandas":
            return self._tagged_pandas(value)
        if library == "numpy" and hasattr(value, "dtype") and value.dtype.kind in "biufUMm":
            plain = value.astype("int64") if value.dtype.kind in "Mm" else value
            return "numpy", [value.dtype.str, plain.tolist()]
        if library in ("polars", "pyarrow") and kind.__name__ in ("DataFrame", "Table"):
            return library, b64encode(_to_arrow_file(value)).decode()
        if isinstance(value, datetime):
            return "datetime", [value.isoformat(), getattr(value.tzinfo, "key", None)]
        if isinstance(value, timedelta):
            return "timedelta", [value.days, value.seconds, value.microseconds]
        for name, (text_type, _) in _STORED_AS_TEXT.items():
            if isinstance(value, text_type):
                return name, str(value)
        if kind in self.models:
            nested = {name: self.write(each) for name, each in value if type(each) in self.models}
            return "model", [kind.__name__, self.write(value.model_dump(mode="json")) | nested]
        return self._tagged_row(value)

    def _tagged_row(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, Enum):
            return "enum", [_register_class(type(value)), self.write(value.value)]
        if isinstance(value, sqlite3.Row):
            return "sqlite", [value.keys(), self.write(list(value))]
        if hasattr(value, "_fields") and hasattr(value, "_asdict"):
            name = type(value).__name__ if isinstance(value, tuple) else None
            return "named", [name, list(value._fields), self.write(list(value))]
        if isinstance(value, BaseModel):
            return "object", [
                _register_class(type(value)),
                self.write(dict(value)),
                sorted(value.model_fields_set),
            ]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return "object", [_register_class(type(value)), self.write(fields), None]
        raise self._cannot_store(value)

    def _cannot_store(self, value: object) -> ConfigurationError:
        return ConfigurationError(
            f"The evidence file cannot store the {type(value).__name__} that the tool {self.tool!r} "
            "returned. It takes JSON values, dates, decimals, data frames, SQL rows, dataclasses and "
            "pydantic models."
        )

    def _tagged_pandas(self, value: Any) -> tuple[str, Any]:
        name = type(value).__name__
        if name in ("NAType", "NaTType"):
            return "missing", name
        if name == "Timestamp":
            return "timestamp", [value.isoformat(), value.tz and str(value.tz), value.unit]
        if name == "Period":
            return "period", [str(value.start_time), value.freqstr]
        if name == "Timedelta":
            return "duration", value.value
        if name == "Interval":
            return "interval", self.write([value.left, value.right, value.closed])
        if not is_pandas(value):
            raise self._cannot_store(value)

        def levels(index: Any) -> list[Any]:
            return [self._column(index.get_level_values(level)) for level in range(index.nlevels)]

        if value.ndim == 1:
            return "series", [levels(value.index), self._column(value)]
        return "frame", [
            levels(value.index),
            levels(value.columns),
            [self._column(each) for _, each in value.items()],
        ]

    def _column(self, values: Any) -> list[Any]:
        """Return a series or an index as its name, dtype, values and any details that the dtype needs."""
        kind, array, details = values.dtype, values.array, {}
        if kind.name == "category":
            details = {"categories": self._column(array.categories), "ordered": bool(array.ordered)}
            cells = array.codes.tolist()
        elif hasattr(array, "asi8"):  # times, durations and periods, to the nanosecond
            details = {"unit": getattr(array, "unit", None), "freq": getattr(values, "freqstr", None)}
            details["offset"] = self.write(_fixed_offset(getattr(kind, "tz", None)))
            cells = array.asi8.tolist()
        else:
            cells = values.tolist()
            cells = cells if _SCALARS.issuperset(map(type, cells)) else self.write(cells)
        return [self.write(values.name), str(kind), cells, *([details] if details else [])]

    def read(self, stored: Any) -> Any:
        """Return the value that `write` stored."""
        if isinstance(stored, list):
            return stored if _SCALARS.issuperset(map(type, stored)) else [self.read(each) for each in stored]
        if not isinstance(stored, dict):
            return stored
        if _TYPE not in stored:
            return {key: self.read(each) for key, each in stored.items()}
        match stored[_TYPE], self.read(stored["value"]):
            case "dict", pairs:
                return dict(pairs)
            case "tuple" | "set" | "frozenset" as kind, items:
                return {"tuple": tuple, "set": set, "frozenset": frozenset}[kind](items)
            case "bytes", text:
                return b64decode(text)
            case "datetime", [text, zone]:
                moment = datetime.fromisoformat(text)
                return moment.astimezone(ZoneInfo(zone)) if zone else moment
            case "timedelta", parts:
                return timedelta(*parts)
            case kind, text if kind in _STORED_AS_TEXT:
                return _STORED_AS_TEXT[kind][1](text)
            case "model", [name, fields] if model := _class_named(self.models, name):
                return model.model_validate(fields)
            case "enum", [name, value] if members := _loaded_class(name, Enum):
                return members(value)
            case "object", [name, fields, given] if given is not None and (
                model := _loaded_class(name, BaseModel)
            ):
                return model.model_construct(set(given), **fields)
            case "object", [name, fields, None] if dataclasses.is_dataclass(
                found := _loaded_class(name, object)
            ):
                return _read_dataclass(found, fields)
            case "sqlite", [names, cells]:
                return _read_sqlite_row(names, cells)
            case "named", [name, names, cells]:
                return _read_named_tuple(name, names, cells)
            case "numpy", [kind, cells]:
                import numpy as np

                return np.array(cells, dtype=kind)[()]
            case "polars" | "pyarrow" as library, text:
                return _from_arrow_file(library, b64decode(text))
            case (
                "series" | "frame" | "missing" | "timestamp" | "period" | "duration" | "interval" as kind,
                parts,
            ):
                return _read_pandas(kind, parts)
        raise ConfigurationError(
            f"The evidence file holds an answer of the tool {self.tool!r} that cannot be read here. Replay "
            "it with the framework, the classes of rows and the version of backsearch that recorded it."
        )

    def write_error(self, error: Exception) -> list[Any]:
        """Return the class in `errors` that matches, and the error's message, own class and attributes."""
        attributes = {}
        for name, value in vars(error).items():
            with suppress(ConfigurationError):
                attributes[name] = self.write(value)
        listed = next(kind for kind in self.errors if isinstance(error, kind))
        return [listed.__name__, str(error), _register_class(type(error)), attributes]

    def read_error(self, name: str, message: str, own_name: str = "", attributes: Any = None) -> Exception:
        """Rebuild a stored exception. Its constructor is skipped, since its arguments are unknown."""
        listed = _class_named(self.errors, name)
        if listed is None:
            return ConfigurationError(
                f"The tool {self.tool!r} raised {name} when this call was recorded. "
                "List it in recoverable= again."
            )
        base = (own_name and _loaded_class(own_name, listed)) or listed
        # A class's own `__getattr__`, such as that of urllib's HTTPError, needs what its constructor sets.
        kind: Any = type(
            base.__name__, (base,), {"__str__": lambda _: message, "__getattr__": object.__getattribute__}
        )
        error: Exception = kind.__new__(kind)
        error.args = (message,)
        vars(error).update(self.read(attributes or {}))
        return error


def _class_named(classes: Sequence[Any], name: str) -> Any:
    return next((each for each in classes if each.__name__ == name), None)


def _register_class(kind: type) -> str:
    name = f"{kind.__module__}:{kind.__qualname__}"
    _classes[name] = kind
    return name


def _loaded_class(name: str, base: type) -> Any:
    """Return the subclass of `base` with this name, if it is loaded. `__main__` matches any module."""
    if name not in _classes:
        module, _, qualified = name.partition(":")
        alike = [each for each in _subclasses(base) if each.__qualname__ == qualified]
        same = [each for each in alike if each.__module__ == module]
        moved = [each for each in alike if "__main__" in (module, each.__module__)]
        if not (same or moved):
            return None
        _classes[name] = (same or moved)[-1]
    return _classes[name] if issubclass(_classes[name], base) else None


def _subclasses(base: type) -> Iterator[type]:
    waiting, seen = [base], set()
    while waiting:
        children: list[type] = type.__subclasses__(waiting.pop())
        for each in children:
            if id(each) not in seen:
                seen.add(id(each))
                waiting.append(each)
                yield each


def _read_dataclass(kind: Any, fields: Mapping[str, Any]) -> Any:
    row = object.__new__(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(row, field.name, fields.get(field.name))
    return row


def _read_sqlite_row(names: list[str], cells: list[Any]) -> sqlite3.Row:
    """Rebuild a row. It can only get its column names from a cursor, so this runs a query that has them."""
    columns = ", ".join('null as "{}"'.format(name.replace('"', '""')) for name in names)
    with closing(sqlite3.connect(":memory:")) as connection:
        return sqlite3.Row(connection.execute(f"select {columns}"), tuple(cells))


def _read_named_tuple(name: str | None, names: list[str], cells: list[Any]) -> Any:
    """Rebuild a named tuple. One with no name stands in for SQLAlchemy's row, which prints as a tuple."""
    key = f"named:{name}:{names}"
    if key not in _classes:
        kind = cast(Any, namedtuple(name or "Row", names, rename=True))
        kind._asdict = lambda row: dict(zip(names, row, strict=True))
        if name is None:
            kind.__repr__, kind._mapping = tuple.__repr__, property(kind._asdict)  # noqa: SLF001
        _classes[key] = kind
    return _classes[key](*cells)


def _to_arrow_file(table: Any) -> bytes:
    file = io.BytesIO()
    if hasattr(table, "write_ipc_stream"):
        # The newer layout shares its buffers of text with the rows that were dropped.
        table.write_ipc_stream(file, compat_level=sys.modules["polars"].CompatLevel.oldest())
    else:
        with sys.modules["pyarrow"].ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table)
    return file.getvalue()


def _from_arrow_file(library: str, content: bytes) -> Any:
    if library == "polars":
        import polars  # type: ignore[import-not-found, unused-ignore]

        return polars.read_ipc_stream(io.BytesIO(content))
    import pyarrow  # type: ignore[import-untyped, unused-ignore]

    return pyarrow.ipc.open_stream(content).read_all()


def _fixed_offset(zone: Any) -> timedelta | None:
    """Return the UTC offset of a time zone that has no name, or else `None`."""
    return (
        None if zone is None or hasattr(zone, "key") or getattr(zone, "zone", None) else zone.utcoffset(None)
    )


def _read_pandas(kind: str, parts: Any) -> Any:
    import pandas as pd  # type: ignore[import-untyped, unused-ignore]

    def index(levels: list[Any]) -> Any:
        read = [_read_column(pd, *level) for level in levels]
        return read[0] if len(read) == 1 else pd.MultiIndex.from_arrays(read)

    def series(column: list[Any]) -> Any:
        values = _read_column(pd, *column)
        return pd.Series(values, dtype=values.dtype)

    match kind, parts:
        case "missing", name:
            return pd.NA if name == "NAType" else pd.NaT
        case "timestamp", [text, zone, unit]:
            moment = pd.Timestamp(text).as_unit(unit)
            return moment.tz_convert(zone) if zone and "/" in zone else moment
        case "period", [start, frequency]:
            return pd.Period(start, frequency)
        case "duration", nanoseconds:
            return pd.Timedelta(nanoseconds)
        case "interval", ends:
            return pd.Interval(*ends)
        case "series", [rows, column]:
            return series(column).set_axis(index(rows))
    rows, names, columns = parts
    frame = pd.DataFrame(dict(enumerate(map(series, columns))), index=range(len(rows[0][2])))
    return frame.set_axis(index(rows)).set_axis(index(names), axis="columns")


def _read_column(pd: Any, name: Any, kind: str, cells: list[Any], details: Any = None) -> Any:
    import numpy as np

    if details is None:
        return pd.Index(cells, dtype=kind, name=name, tupleize_cols=False)
    if "categories" in details:
        categories = _read_column(pd, *details["categories"])
        return pd.Index(pd.Categorical.from_codes(cells, categories, details["ordered"]), name=name)
    ticks = np.array(cells, dtype="int64")
    if kind.startswith("period"):
        return pd.Index(pd.arrays.PeriodArray(ticks, dtype=pd.api.types.pandas_dtype(kind)), name=name)
    values = pd.Index(ticks.view(f"{kind.partition('[')[0]}[{details['unit']}]"), name=name)
    if "," in kind:
        offset = details["offset"]
        zone = kind.partition(", ")[2][:-1] if offset is None else timezone(offset)
        values = values.tz_localize("UTC").tz_convert(zone)
    with suppress(ValueError):  # a frequency's name leaves out its holidays, so it may not fit
        values.freq = details["freq"]
    return values


def is_pandas(value: object) -> bool:
    # pandas is optional, and it has been imported if the value is one of its own.
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)
