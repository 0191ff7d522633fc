"""Finding the tables in a tool's output, whatever its form, and rebuilding it from the rows that are kept."""

import copy
import io
import json
import operator
import re
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any

from pydantic import BaseModel

from backsearch._errors import ConfigurationError, FatalError, RecoverableError
from backsearch._pinning.dating import FieldKey, fields_of, possible_stamps, read_field
from backsearch._pinning.text_tables import find_text_table
from backsearch._replay import is_pandas

# What `date_key` may call dates that have no field: an index or a dict's keys, and the names of columns.
INDEX_NAMES = ("index", "date")
COLUMNS = "columns"

_FIELDS_SHOWN = 20
_MCP_STRUCTURE = ("structured_content", "structuredContent")

Trim = Callable[[Any], Any]


@dataclass
class Table:
    """Rows in which `date_key` can be read, and the way back to the form that they came in."""

    records: Sequence[Any]
    rebuild: Callable[[Sequence[int], Trim], Any]
    """Takes the positions of the rows to keep, and a function that gives a row less its dropped fields."""


class NoRowsError(ConfigurationError):
    """An output has no rows that `date_key` can date."""


@dataclass(frozen=True)
class OutputReader:
    """Walks through an output. Whatever is not a row has no date, and is left out.

    Args:
        tool: The tool's name.
        keys: The fields that date a row.
        select: Takes a `Table` or a data frame, and returns it in its own form with only the rows to show.
        other_names: The other fields that the user has named, which a header may spell in another case.
    """

    tool: str
    keys: tuple[FieldKey, ...]
    select: Callable[[Any], Any]
    other_names: tuple[str, ...] = ()

    def filter(self, value: Any, path: str = "") -> Any:
        """The value with its tables filtered. `path` leads to them, if they are inside an object."""
        if isinstance(value, str):
            return self._in_text(value, path)
        if is_frame(value):
            return self.select(value)
        if isinstance(value, Iterator | list | tuple) and not hasattr(value, "_fields"):
            return self._in_list(value, path)
        fields = fields_of(value)
        if fields is None:
            raise self._no_rows(f"a value of type {type(value).__name__}")
        if isinstance(fields.get("content"), list) and ("isError" in fields or "is_error" in fields):
            return self._in_mcp_result(value, fields, path)
        # An MCP server wraps what its function returned.
        name = next(iter(fields)) if len(fields) == 1 else None
        if name in (*_MCP_STRUCTURE, "result") and path.partition(".")[0] != name:
            return {name: self.filter(fields[name], path)}
        if path:
            return self._along_path(value, fields, path)
        if not isinstance(value, Mapping):
            raise self._no_rows(f"one {type(value).__name__}", fields)
        return self._in_mapping(value)

    def _along_path(self, value: Any, fields: Mapping[Any, Any], path: str) -> Any:
        heads = [path, *(path[: dot.start()] for dot in re.finditer(r"\.", path))]
        key = next((head for head in heads if read_field(value, head) is not None and "." not in head), None)
        key = next((head for head in heads if fields.get(head) is not None), key)
        inner = None if key is None else read_field(value, key)
        self.refuse_trouble({name: each for name, each in fields.items() if name != key}, inner, path)
        if key is None:
            raise self._no_rows(f"an object with no {path!r}", fields)
        return {key: self.filter(inner, path[len(key) + 1 :])}

    def refuse_trouble(self, fields: Mapping[Any, Any], rows: Any, path: str = "") -> None:
        """Dropping the field that reports a failure would make an outage look like no results."""
        rest = path.partition(".")[2]
        rows = read_field(rows, rest) if rest and not is_frame(rows) else rows
        is_empty = rows is None or (isinstance(rows, Collection) and not len(rows))
        if name := _trouble_in(fields, has_rows=not is_empty):
            raise self._failure(f"its field {name!r}", fields[name])

    def _in_list(self, value: Any, path: str) -> Any:
        rows = list(value)
        self._refuse_failure_in(rows)
        as_given = tuple if isinstance(value, tuple) else list
        if rows and all(map(_is_content_block, rows)) and not any(map(self._is_dated, rows)):
            return as_given(self._in_content_blocks(rows, path))
        position, _, rest = path.partition(".")
        if position.isdecimal() and int(position) < len(rows):
            return as_given([self.filter(rows[int(position)], rest)])
        if rows and isinstance(rows[0], list | tuple) and any(key in rows[0] for key in self._names()):
            header = _under_header(rows[0], rows[1:])
            return as_given(self.select(Table(header.records, lambda *kept: _joined(*header.rebuild(*kept)))))
        if rows and type(rows[0]) is tuple and (described := getattr(value, "description", None)):
            cursor = _under_header([column[0] for column in described], rows)
            return self.select(Table(cursor.records, lambda *kept: cursor.rebuild(*kept)[1]))
        return self.select(Table(rows, lambda kept, trim: as_given([trim(rows[at]) for at in kept])))

    def _in_mapping(self, value: Mapping[Any, Any]) -> Any:
        lists = {name: each for name, each in value.items() if _is_column(each)}
        dates = next((lists[key] for key in self.keys if key in lists), None)
        if dates is not None:
            columns = {name: each for name, each in lists.items() if len(each) == len(dates)}
            others = {name: each for name, each in value.items() if name not in columns or not len(dates)}
            self.refuse_trouble(others, dates)
            return self.select(_of_columns(columns))
        self.refuse_trouble(value, value.get("data", value))
        header = next((name for name in ("columns", "column_names") if name in lists), None)
        if header and "data" in lists:
            return self.select(_of_header_and_data(value, header, self._index_name()))
        index = COLUMNS if COLUMNS in self.keys else self._index_name()
        if not value or any(map(self._is_dated, value.values())):
            return self.select(_by_key(value, None))
        if index and any(map(is_date, value)):
            return self.select(_by_key(value, index))
        if all(
            isinstance(each, Mapping) and not any(map(_holds_more, each.values())) for each in value.values()
        ):
            return self.select(_of_labelled_columns(value, index))
        if all(map(_holds_more, value.values())):
            groups = {name: self.filter(each) for name, each in value.items()}
            # The name of a group that has only later rows, such as a new ticker, tells of the future too.
            return {name: each for name, each in groups.items() if len(each) or len(value) == 1}
        raise self._no_rows("one object", value)

    def _in_mcp_result(self, value: Any, fields: Mapping[Any, Any], path: str) -> Any:
        if fields.get("isError") or fields.get("is_error"):
            raise RecoverableError("\n".join(filter(None, map(_text_of, fields["content"]))))
        # The text repeats the structured content, if there is both.
        changes: dict[str, Any] = {
            name: None for name in (*_MCP_STRUCTURE, "data", "meta", "_meta") if name in fields
        }
        structure = next((name for name in _MCP_STRUCTURE if fields.get(name) is not None), None)
        if structure and not fields["content"]:
            changes[structure] = self.filter(fields[structure], path)
        else:
            changes["content"] = self.filter(fields["content"], path)
        return replaced(value, changes)

    def _in_content_blocks(self, blocks: list[Any], path: str) -> list[Any]:
        """An MCP server sends a table in one block, or a block for each row. Images have no date."""
        texts = [(block, text) for block in blocks if (text := _text_of(block)) is not None]
        parsed = [from_json(text) for _, text in texts]
        if not path and any(self._is_dated(each) for each in parsed):

            def rebuild(kept: Sequence[int], trim: Trim) -> list[Any]:
                return [replaced(texts[at][0], {"text": to_json(trim(parsed[at]))}) for at in kept]

            return list(self.select(Table(parsed, rebuild)))
        filtered, refusals = [], []
        for block, text in texts:
            try:
                filtered.append(replaced(block, {"text": self.filter(text, path)}))
            except NoRowsError as refusal:
                refusals.append(refusal)
        if not filtered:
            raise refusals[0] if refusals else self._no_rows("content blocks with no text")
        return filtered

    def _in_text(self, text: str, path: str) -> str:
        text = text.removeprefix("\ufeff")
        parsed = from_json(text)
        is_json_line = not path and text.endswith("}\n") and text.count("\n") == 1 and self._is_dated(parsed)
        if isinstance(parsed, list | dict) and not is_json_line:
            return to_json(self.filter(parsed, path))
        lines = list(io.StringIO(text, newline=""))
        if text.lstrip().startswith("{"):
            rows = [from_json(line) for line in lines if line.strip()]
            if all(isinstance(row, dict) for row in rows):
                return "".join(f"{to_json(row)}\n" for row in self.filter(rows))
        found = find_text_table(lines, self._names(), is_dated_by_columns=COLUMNS in self.keys)
        self._refuse_failure_in(lines if found is None else found.other_lines)
        if found is None:
            raise self._no_rows("text that is not JSON, and has no table with a header")
        if not found.rows and (after := [line for line in found.lines_after if not line.startswith("#")]):
            raise self._failure("text in place of its rows", after[0])
        if found.doubt:
            raise NoRowsError(f"The tool {self.tool!r} returned {found.doubt}")
        found.respell([*self._names(), *self.other_names])
        if (
            (index := self._index_name())
            and index not in found.names
            and (index == "index" or not found.names[0])
        ):
            found.names[0] = index

        def rebuild(kept: Sequence[int], trim: Trim) -> str:
            return found.write(kept, columns_left(found.names, trim))

        table: str = self.select(Table(found.records(), rebuild))
        return table

    def _refuse_failure_in(self, left_out: Iterable[object]) -> None:
        for each in left_out:
            if isinstance(each, str) and _FAILURE_TEXT.match(each):
                raise self._failure("a line of text", each)

    def _failure(self, place: str, detail: object) -> FatalError:
        return FatalError(
            f"The pinned tool {self.tool!r} reported a failure in {place}, which must not pass for a lack "
            "of results. See this error's detail attribute, and run it again later.",
            detail=str(detail).strip(),
        )

    def _names(self) -> list[str]:
        return [key for key in self.keys if isinstance(key, str)]

    def _index_name(self) -> str | None:
        return index_name(self.keys)

    def _is_dated(self, value: object) -> bool:
        """Whether the value is one row."""
        if fields_of(value) is None:
            return False
        try:
            return any(is_date(read_field(value, key)) for key in self.keys)
        except (AttributeError, TypeError, ValueError):  # date_key is a function, and this is no row
            return False

    def _no_rows(self, what: str, fields: Iterable[Any] = ()) -> NoRowsError:
        return NoRowsError(
            f"The tool {self.tool!r} returned {what}, which date_key= cannot filter, so nothing was passed "
            f"on. {describe_fields(fields)}It needs rows: a list, a data frame, a dict of columns or with "
            "dates as keys, or such a table as JSON, CSV or Markdown. If they are inside an object, name the "
            "key with rows=."
        )


def is_frame(value: object) -> bool:
    kind = type(value)
    is_table = kind.__name__ in ("DataFrame", "LazyFrame", "Table")
    return is_pandas(value) or (is_table and kind.__module__.partition(".")[0] in ("polars", "pyarrow"))


def is_date(value: object) -> bool:
    return not _holds_more(value) and bool(possible_stamps(value))


def index_name(keys: Iterable[FieldKey]) -> str | None:
    return next((name for name in INDEX_NAMES if name in keys), None)


def describe_fields(names: Iterable[Any]) -> str:
    """A sentence for a message. A name that is a date is not shown, since it may be a later one."""
    shown = list(dict.fromkeys("(dates)" if is_date(name) else str(name)[:60] for name in names))
    more = ", and more" if len(shown) > _FIELDS_SHOWN else ""
    return f"The fields found are: {', '.join(shown[:_FIELDS_SHOWN])}{more}. " if shown else ""


# Tables that are not a list of rows


def _holds_more(value: object) -> bool:
    return isinstance(value, Mapping | list | tuple) or is_frame(value)


def _is_column(value: object) -> bool:
    is_array = type(value).__name__ == "ndarray" and getattr(value, "ndim", 0) > 0
    return isinstance(value, list | tuple) or is_array


def _by_key(rows: Mapping[Any, Any], index: str | None) -> Table:
    """A dict with a row under each key. With `index`, the keys are the rows' dates."""
    items = list(rows.items())
    records = [{**(fields_of(row) or {"value": row}), index: key} if index else row for key, row in items]
    return Table(records, lambda kept, trim: {items[at][0]: trim(items[at][1]) for at in kept})


def _of_columns(columns: Mapping[Any, Any]) -> Table:
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def rebuild(kept: Sequence[int], trim: Trim) -> dict[Any, Any]:
        rows = [trim(records[at]) for at in kept]
        return {
            name: type(values)(row[name] for row in rows)
            if isinstance(values, list | tuple)
            else values[list(kept)]
            for name, values in trim(columns).items()
        }

    return Table(records, rebuild)


def _of_labelled_columns(columns: Mapping[Any, Mapping[Any, Any]], index: str | None) -> Table:
    """A dict for each column, as pandas' `to_dict` and `to_json` write by default."""
    rows: dict[Any, dict[Any, Any]] = {}
    for name, column in columns.items():
        for label, cell in column.items():
            rows.setdefault(label, {index: label} if index else {})[name] = cell
    labels = list(rows)

    def rebuild(kept: Sequence[int], trim: Trim) -> dict[Any, Any]:
        shown = {labels[at] for at in kept}
        return {
            name: {label: cell for label, cell in column.items() if label in shown}
            for name, column in trim(columns).items()
        }

    return Table(list(rows.values()), rebuild)


def _under_header(header: Sequence[Any], rows: Sequence[Any]) -> Table:
    """Rows that are plain lists. It is rebuilt as a pair of the header and the rows."""
    names = [each.get("name") if isinstance(each, Mapping) else each for each in header]

    def rebuild(kept: Sequence[int], trim: Trim) -> tuple[Any, list[Any]]:
        wanted = trim(dict.fromkeys(names, ""))

        def narrowed(row: Any) -> Any:
            cells = [cell for name, cell in zip(names, row, strict=True) if name in wanted]
            return tuple(cells) if isinstance(row, tuple) else cells

        return narrowed(header), [narrowed(rows[at]) for at in kept]

    fits = [isinstance(row, list | tuple) and len(row) == len(names) for row in rows]
    return Table(
        [dict(zip(names, row, strict=True)) if fit else {} for row, fit in zip(rows, fits, strict=True)],
        rebuild,
    )


def _joined(header: Any, rows: list[Any]) -> list[Any]:
    return [header, *rows]


def _of_header_and_data(value: Mapping[Any, Any], header: str, index: str | None) -> Table:
    """The layout of pandas' `orient="split"`, and of many SQL services."""
    table = _under_header(value[header], value["data"])
    labels = value.get("index") if len(value.get("index") or ()) == len(table.records) else None

    def rebuild(kept: Sequence[int], trim: Trim) -> dict[Any, Any]:
        names, rows = table.rebuild(kept, trim)
        return {
            header: names,
            **({} if labels is None else {"index": [labels[at] for at in kept]}),
            "data": rows,
        }

    if not labels:
        return Table(table.records, rebuild)
    return Table(
        [row and {index or "index": label, **row} for label, row in zip(labels, table.records, strict=True)],
        rebuild,
    )


def by_columns(table: Table) -> Table:
    """A table whose dates are the names of its columns, with each of those as a row.

    Text before the first of them labels the rows, and stays. A column such as "TTM" has no date.
    """
    rows = [fields_of(record) or {} for record in table.records]
    if all(COLUMNS in row for row in rows):
        return table
    values: dict[Any, list[Any]] = {}
    for row in rows:
        for name, cell in row.items():
            values.setdefault(name, []).append(cell)
    labels = set()
    for name, column in values.items():
        if is_date(name) or not any(
            isinstance(each, str) and re.search(r"[^\W\d_]{3}", each) for each in column
        ):
            break
        labels.add(name)
    names = [name for name in values if name not in labels]

    def rebuild(kept: Sequence[int], trim: Trim) -> Any:
        shown = {*labels, *(names[at] for at in kept)}
        return table.rebuild(
            range(len(rows)),
            lambda row: trim({name: each for name, each in (fields_of(row) or {}).items() if name in shown}),
        )

    return Table([{COLUMNS: name, "values": values[name]} for name in names], rebuild)


# Text


def from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (RecursionError, ValueError):
        return None


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_content_block(value: object) -> bool:
    kind = read_field(value, "type")
    return isinstance(kind, str) and kind in ("text", "image", "audio", "file", "resource", "resource_link")


def _text_of(block: object) -> str | None:
    text = read_field(block, "text")
    return text if isinstance(text, str) else None


# Changing a copy of a row


def without(value: Any, path: str) -> Any:
    """A copy of a row less one field, or the row itself if it has none. An object's field becomes `None`."""
    fields = fields_of(value)
    if fields is None:
        if not isinstance(value, list | tuple):
            return value
        if path.isdecimal():
            return type(value)(None if at == int(path) else each for at, each in enumerate(value))
        return type(value)(without(each, path) for each in value)
    # Columns under several headers are named by their paths, so "Adj Close" drops "Adj Close.AAPL" too.
    if dropped := {name for name in fields if f"{name}.".startswith(f"{path}.")}:
        if isinstance(value, Mapping) or not _can_be_replaced(value):
            return {name: each for name, each in fields.items() if name not in dropped}
        return replaced(value, dict.fromkeys(dropped))
    for dot in re.finditer(r"\.", path):
        if (name := path[: dot.start()]) in fields:
            return replaced(value, {name: without(fields[name], path[dot.end() :])})
    return value


def map_parts(value: Any, change: Callable[[Any], Any], holders: tuple[int, ...] = ()) -> Any:
    """Apply `change` to a value, and then to each part of it. Only what changes is copied.

    It enters lists, dicts, models, dataclasses and SQL rows, but no other object, which may be a client.
    """
    if value is None or type(value) in (int, float, bool) or id(value) in holders:
        return value
    holders, value = (*holders, id(value)), change(value)
    if isinstance(value, str):
        return value
    if type(value) in (list, tuple):
        parts = [map_parts(each, change, holders) for each in value]
        return value if all(map(operator.is_, parts, value)) else type(value)(parts)
    if not (
        isinstance(value, Mapping | BaseModel | sqlite3.Row)
        or is_dataclass(value)
        or hasattr(value, "_fields")
    ):
        return value
    changes = {
        name: changed
        for name, each in (fields_of(value) or {}).items()
        if (changed := map_parts(each, change, holders)) is not each
    }
    return replaced(value, changes) if changes else value


def columns_left(names: Iterable[str], trim: Trim) -> set[str]:
    """Return the columns that `trim` leaves in a row."""
    return set(trim(dict.fromkeys(names, "")))


def _can_be_replaced(value: object) -> bool:
    """SQL rows cannot, and an ORM's object shares its state with its copies."""
    return hasattr(value, "_replace") or (
        not (isinstance(value, Iterable | Mapping) and not isinstance(value, BaseModel))
        and not hasattr(value, "_sa_instance_state")
    )


def replaced(value: Any, changes: Mapping[str, Any]) -> Any:
    """A copy of a dict or object, with other values in some fields."""
    if isinstance(value, BaseModel):
        return value.model_copy(update=changes)
    if not _can_be_replaced(value):
        return {**(fields_of(value) or {}), **changes}
    if hasattr(value, "_replace"):
        return value._replace(**changes)
    changed = copy.copy(value)
    for name, each in changes.items():
        object.__setattr__(changed, name, each)  # which a frozen dataclass allows
    return changed


# Replies that report a failure

_FAILURE_FIELD = re.compile(r"(is_?)?errors?(_?(message|msg|code|description))?|exception|timed_?out")
_SUCCESS_FIELDS = ("success", "ok")
_STATUS_FIELD = re.compile(r"s|state|code|(http_?)?status(_?code)?")
_FAILED_STATUS = re.compile(
    r"error|fail(ed|ure)?|timed?[-_ ]?out|not_authorized|request_not_processed|[45]\d\d"
)
# Beside rows these are routine: a metasearch nearly always has an engine that did not answer.
_DOUBT_FIELD = re.compile(
    r"unresponsive_engines|warnings?|failed(_\w+)?|failures|incomplete_results|partial|retry_?after"
)
_DOUBT_WORDS = re.compile(
    r"error|fail|limit|quota|throttl|timed? ?out|too many|unavailable|denied|invalid|api ?key", re.I
)
_FAILURE_TEXT = re.compile(
    r"\W*(\w*(error|exception)\b|traceback|fail(ed\b|ure:)|rate.limit|too many requests|timed? ?out)", re.I
)
_MESSAGE_FIELDS = ("detail", "information", "message", "msg", "note", "reason", "status")


def _trouble_in(fields: Mapping[Any, Any], *, has_rows: bool, depth: int = 2) -> Any:
    """The name of a field that says that the reply is a failure, or `None`."""
    for name, value in fields.items():
        word = re.sub(r"[- ]", "_", str(name).lower())
        is_plain = isinstance(value, str | int | Mapping | list | tuple | Exception)
        is_set = is_plain and bool(value) and value not in ("0", "false", "none", "null", "None")
        if (
            (is_set and _FAILURE_FIELD.fullmatch(word))
            or (word in _SUCCESS_FIELDS and value is False)
            or (is_set and _STATUS_FIELD.fullmatch(word) and _FAILED_STATUS.fullmatch(str(value).lower()))
        ):
            return name
        if is_set and not has_rows:
            if _DOUBT_FIELD.fullmatch(word) or (
                word in _MESSAGE_FIELDS and isinstance(value, str) and _DOUBT_WORDS.search(value)
            ):
                return name
            if depth and isinstance(value, Mapping) and _trouble_in(value, has_rows=False, depth=depth - 1):
                return name
    return None
