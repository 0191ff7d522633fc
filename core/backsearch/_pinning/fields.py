"""Reading the fields of a row, and copying a row with some of them changed.

A row may be a dict, a tuple, an SQL row, a model or any other object. The user's own is never modified.
"""

import copy
import dataclasses
import operator
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from backsearch._pinning.dating import FieldKey
from backsearch._replay import is_pandas
from backsearch._support.secrets import secret_remover

if TYPE_CHECKING:
    from backsearch._pinning.frames import Frame

_NEVER_CHANGED = frozenset([int, float, bool, type(None)])


def is_frame(value: object) -> bool:
    """Return whether a value is a pandas, polars or Arrow table."""
    kind = type(value)
    is_table = kind.__name__ in ("DataFrame", "LazyFrame", "Table")
    return is_pandas(value) or (is_table and kind.__module__.partition(".")[0] in ("polars", "pyarrow"))


def as_frame(native: object, index_name: str | None = None) -> "Frame":
    """Wrap a data frame. narwhals is slow to import, so that waits until a tool returns one."""
    from backsearch._pinning.frames import Frame

    return Frame(native, index_name)


def read_field(record: object, key: FieldKey) -> Any:
    """Return the value of a field, or `None`. A name may have dots of its own, as `"4. close"` has."""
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
    if type(record) is dict or isinstance(record, Mapping):
        return record.get(name)
    if isinstance(record, str | bytes):
        return None
    if isinstance(name, int) or name.isdecimal():
        has_position = isinstance(record, Sequence) and -len(record) <= int(name) < len(record)
        return record[int(name)] if has_position else None
    # An attribute of SQLAlchemy's rows, such as `t`, may hide the column of that name.
    is_column = name in getattr(record, "_mapping", ())
    if is_column or (value := getattr(record, name, None)) is None or callable(value):
        return (fields_of(record) or {}).get(name)
    return value


def fields_of(record: Any) -> Mapping[Any, Any] | None:
    """Return the named fields of a row, or `None` for a plain value or a list."""
    if type(record) is dict or isinstance(record, Mapping):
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


def replaced(value: Any, changes: Mapping[str, Any]) -> Any:
    """Return a copy of a dict or object, with other values in some fields."""
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    if _is_copied_as_dict(value):
        return {**(fields_of(value) or {}), **changes}
    if hasattr(value, "_replace"):
        return value._replace(**changes)
    changed = copy.copy(value)
    for name, each in changes.items():
        object.__setattr__(changed, name, each)  # this works on a frozen dataclass too
    return changed


def _is_copied_as_dict(value: object) -> bool:
    """SQL rows cannot be changed, and an ORM's object shares its state with its copies."""
    if isinstance(value, BaseModel) or hasattr(value, "_replace"):
        return False
    return isinstance(value, Iterable) or hasattr(value, "_sa_instance_state")


def without(value: Any, path: str) -> Any:
    """Return a copy of a row without one field. On an object, the field becomes `None`."""
    fields = fields_of(value)
    if fields is None:
        if not isinstance(value, list | tuple):
            return value
        if path.isdecimal():
            return type(value)(None if at == int(path) else each for at, each in enumerate(value))
        return type(value)(without(each, path) for each in value)
    # Columns under several headers are named by their paths, so "Adj Close" drops "Adj Close.AAPL" too.
    if dropped := {name for name in fields if f"{name}.".startswith(f"{path}.")}:
        if _is_copied_as_dict(value):
            return {name: each for name, each in fields.items() if name not in dropped}
        return replaced(value, dict.fromkeys(dropped))
    for dot in re.finditer(r"\.", path):
        if (name := path[: dot.start()]) in fields:
            return replaced(value, {name: without(fields[name], path[dot.end() :])})
    return value


def map_parts(value: Any, change: Callable[[Any], Any], parents: tuple[int, ...] = ()) -> Any:
    """Apply `change` to a value, and then to each part of it. Only what changes is copied.

    It enters lists, dicts, models, dataclasses and SQL rows, but no other object, which may be a client.
    `parents` has the ids of the containers around the value, which may refer back to one of them.
    """
    if id(value) in parents:
        return value
    parents, value = (*parents, id(value)), change(value)
    if isinstance(value, str):
        return value
    if type(value) in (list, tuple):
        parts = [map_parts(each, change, parents) for each in value]
        return value if all(map(operator.is_, parts, value)) else type(value)(parts)
    is_row = isinstance(value, dict | Mapping | BaseModel | sqlite3.Row) or dataclasses.is_dataclass(value)
    if not (is_row or hasattr(value, "_fields")):
        return value
    changes = {
        name: changed
        for name, each in (fields_of(value) or {}).items()
        if type(each) not in _NEVER_CHANGED and (changed := map_parts(each, change, parents)) is not each
    }
    return replaced(value, changes) if changes else value


def without_secrets(output: Any, known: Iterable[str] = ()) -> Any:
    """Return an answer with its credentials removed, or the answer itself if it has none."""
    remove = secret_remover(known)

    def change(part: Any) -> Any:
        if isinstance(part, str):
            return part if (removed := remove(part)) == part else removed
        if isinstance(part, bytes):
            text = part.decode("latin-1")
            return part if (removed := remove(text)) == text else removed.encode("latin-1")
        if type(part) is not dict and is_frame(part) and type(part).__name__ != "LazyFrame":
            return as_frame(part).with_text_changed(lambda cell: map_parts(cell, change))
        return part

    return map_parts(output, change)
