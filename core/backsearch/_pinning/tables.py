"""Finding the tables in a tool's output, whatever its form, and rebuilding it from the rows that are kept."""

import json
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from typing import Any

from backsearch._errors import ConfigurationError, FatalError, RecoverableError
from backsearch._pinning.dating import FieldKey, possible_stamps
from backsearch._pinning.fields import fields_of, is_frame, read_field, replaced
from backsearch._pinning.text_tables import find_text_table
from backsearch._support.json import parse_json

# What `date_key` may call dates that have no field: an index or a dict's keys, and the names of columns.
INDEX_NAMES = ("index", "date")
COLUMNS = "columns"

_FIELDS_SHOWN = 20
_MCP_STRUCTURE = ("structured_content", "structuredContent")

Trim = Callable[[Any], Any]
"""Returns a row without the fields that are not to be shown."""
Kept = tuple[Sequence[int], Trim]
"""The positions of the rows to show, and how to trim each of them."""


class NoRowsError(ConfigurationError):
    """An output has no rows that `date_key` can date."""


@dataclass(frozen=True)
class OutputReader:
    """Filters each table in an output, and keeps its form. Whatever is not a row has no date, and is dropped.

    Args:
        tool: The tool's name.
        keys: The fields that date a row.
        select_rows: Decides which of a table's rows to show.
        filter_frame: Returns a data frame with only the rows to show.
        other_names: The other fields that the user has named, which a header may spell in another case.
    """

    tool: str
    keys: tuple[FieldKey, ...]
    select_rows: Callable[[Sequence[Any]], Kept]
    filter_frame: Callable[[Any], Any]
    other_names: tuple[str, ...] = ()

    def filter(self, value: Any, path: str = "") -> Any:
        """Return the value with its tables filtered. `path` leads to them, if they are inside an object."""
        if isinstance(value, str):
            return self._in_text(value, path)
        if is_frame(value):
            return self.filter_frame(value)
        if isinstance(value, Iterator | list | tuple | deque | ValuesView) and not hasattr(value, "_fields"):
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
        self.refuse_failure({name: each for name, each in fields.items() if name != key}, inner, path)
        if key is None:
            raise self._no_rows(f"an object with no {path!r}", fields)
        return {key: self.filter(inner, path[len(key) + 1 :])}

    def refuse_failure(self, fields: Mapping[Any, Any], rows: Any, path: str = "") -> None:
        """Raise if a field reports a failure. Dropping it would make an outage look like no results."""
        rest = path.partition(".")[2]
        rows = read_field(rows, rest) if rest and not is_frame(rows) else rows
        is_empty = rows is None or (isinstance(rows, Collection) and not len(rows))
        if name := _failure_field(fields, has_rows=not is_empty):
            raise self._failure(f"its field {name!r}", fields[name])

    def _in_list(self, value: Any, path: str) -> Any:
        rows = list(value)
        self._refuse_error_lines(rows)
        as_given = tuple if isinstance(value, tuple) else list
        if rows and all(map(_is_content_block, rows)) and not any(map(self._is_dated, rows)):
            return as_given(self._in_content_blocks(rows, path))
        position, _, rest = path.partition(".")
        if position.isdecimal() and int(position) < len(rows):
            return as_given([self.filter(rows[int(position)], rest)])
        if rows and isinstance(rows[0], list | tuple) and any(key in rows[0] for key in self._names()):
            return as_given(self._under_header(rows[0], rows[1:])[0])
        if rows and type(rows[0]) is tuple and (described := getattr(value, "description", None)):
            return self._under_header([column[0] for column in described], rows)[0][1:]  # an SQL cursor
        return as_given(self._kept(rows).values())

    def _kept(self, rows: Sequence[Any], records: Sequence[Any] | None = None) -> dict[int, Any]:
        """Return the rows to show, by position. If `records` is given, the dates are read from those."""
        positions, trim = self.select_rows(rows if records is None else records)
        return {at: trim(rows[at]) for at in positions}

    def _in_mapping(self, value: Mapping[Any, Any]) -> Any:
        lists = {name: each for name, each in value.items() if _is_column(each)}
        dates = next((lists[key] for key in self.keys if key in lists), None)
        if dates is not None:
            columns = {name: each for name, each in lists.items() if len(each) == len(dates)}
            others = {name: each for name, each in value.items() if name not in columns or not len(dates)}
            self.refuse_failure(others, dates)
            return self._in_columns(columns)
        self.refuse_failure(value, value.get("data", value))
        header = next((name for name in ("columns", "column_names") if name in lists), None)
        if header and "data" in lists:
            return self._in_split_layout(value, header)
        index = COLUMNS if COLUMNS in self.keys else index_name(self.keys)
        if not value or any(map(self._is_dated, value.values())):
            return self._in_keyed_rows(value, None)
        if index and any(map(is_date, value)):
            return self._in_keyed_rows(value, index)
        if all(
            isinstance(each, Mapping) and not any(map(_holds_more, each.values())) for each in value.values()
        ):
            return self._in_labelled_columns(value, index)
        if all(map(_holds_more, value.values())):
            groups = {name: self.filter(each) for name, each in value.items()}
            # The name of a group that has only later rows, such as a new ticker, tells of the future too.
            return {name: each for name, each in groups.items() if len(each) or len(value) == 1}
        raise self._no_rows("one object", value)

    def _in_keyed_rows(self, table: Mapping[Any, Any], index: str | None) -> dict[Any, Any]:
        """Filter a dict with a row under each key. With `index`, the keys are the rows' dates."""
        keys, rows = list(table), list(table.values())
        dated = [{**(fields_of(row) or {"value": row}), index: key} for key, row in table.items() if index]
        return {keys[at]: row for at, row in self._kept(rows, dated or rows).items()}

    def _in_columns(self, columns: Mapping[Any, Any]) -> dict[Any, Any]:
        """Filter a dict with a list or array for each column."""
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        positions, trim = self.select_rows(rows)
        kept = [trim(rows[at]) for at in positions]
        return {
            name: type(values)(row[name] for row in kept)
            if isinstance(values, list | tuple)
            else values[list(positions)]
            for name, values in trim(columns).items()
        }

    def _in_labelled_columns(self, columns: Mapping[Any, Any], index: str | None) -> dict[Any, Any]:
        """Filter a dict with a dict for each column, as pandas' `to_dict` and `to_json` write by default."""
        rows: dict[Any, dict[Any, Any]] = {}
        for name, column in columns.items():
            for label, cell in column.items():
                rows.setdefault(label, {index: label} if index else {})[name] = cell
        positions, trim = self.select_rows(list(rows.values()))
        shown = set(map(list(rows).__getitem__, positions))
        return {
            name: {label: cell for label, cell in column.items() if label in shown}
            for name, column in trim(columns).items()
        }

    def _in_split_layout(self, value: Mapping[Any, Any], header: str) -> dict[Any, Any]:
        """Filter the layout of pandas' `orient="split"`, which many SQL services use too."""
        has_labels = "index" in value and len(value["index"] or ()) == len(value["data"])
        labels = value["index"] if has_labels else None
        (names, *rows), positions = self._under_header(value[header], value["data"], labels)
        index = {} if labels is None else {"index": [labels[at] for at in positions]}
        return {header: names, **index, "data": rows}

    def _under_header(
        self, header: Sequence[Any], rows: Sequence[Any], labels: Sequence[Any] | None = None
    ) -> tuple[list[Any], Sequence[int]]:
        """Filter rows that are plain lists. Return the header followed by those kept, and their positions."""
        names: list[Any] = [each.get("name") if isinstance(each, Mapping) else each for each in header]
        records = []
        for at, row in enumerate(rows):
            label = {index_name(self.keys) or "index": labels[at]} if labels else {}
            fits = isinstance(row, list | tuple) and len(row) == len(names)
            records.append(label | dict(zip(names, row, strict=True)) if fits else {})
        positions, trim = self.select_rows(records)
        wanted = columns_left(names, trim)

        def narrowed(row: Any) -> Any:
            cells = [cell for name, cell in zip(names, row, strict=True) if name in wanted]
            return tuple(cells) if isinstance(row, tuple) else cells

        return [narrowed(header), *(narrowed(rows[at]) for at in positions)], positions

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
        """Filter MCP content, which has a table in one block or a block for each row. Images are dropped."""
        texts = [(block, text) for block in blocks if (text := _text_of(block)) is not None]
        parsed = [parse_json(text) for _, text in texts]
        if not path and any(self._is_dated(each) for each in parsed):
            return [replaced(texts[at][0], {"text": to_json(row)}) for at, row in self._kept(parsed).items()]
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
        parsed = parse_json(text)
        is_json_line = not path and text.endswith("}\n") and text.count("\n") == 1 and self._is_dated(parsed)
        if isinstance(parsed, list | dict) and not is_json_line:
            return to_json(self.filter(parsed, path))
        lines = text.split("\n")
        if text.lstrip().startswith("{"):
            rows = [parse_json(line) for line in lines if line.strip()]
            if all(isinstance(row, dict) for row in rows):
                return "".join(f"{to_json(row)}\n" for row in self.filter(rows))
        found = find_text_table(text, self._names(), is_dated_by_columns=COLUMNS in self.keys)
        self._refuse_error_lines(lines if found is None else found.other_lines)
        if found is None:
            raise self._no_rows("text that is not JSON, and has no table with a header")
        if not found.rows and (after := [line for line in found.lines_after if not line.startswith("#")]):
            raise self._failure("text in place of its rows", after[0])
        if found.problem:
            raise NoRowsError(f"The tool {self.tool!r} returned {found.problem}")
        found.respell(self.other_names)
        index = index_name(self.keys)
        if index and index not in found.names and (index == "index" or not found.names[0]):
            found.names[0] = index
        positions, trim = self.select_rows(found.records())
        return found.write(positions, columns_left(found.names, trim))

    def _refuse_error_lines(self, left_out: Iterable[object]) -> None:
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

    def _is_dated(self, value: object) -> bool:
        """Return whether the value is a single row with a date."""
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


def is_date(value: object) -> bool:
    return not _holds_more(value) and bool(possible_stamps(value))


def index_name(keys: Iterable[FieldKey]) -> str | None:
    return next((name for name in INDEX_NAMES if name in keys), None)


def describe_fields(names: Iterable[Any]) -> str:
    """List the names for an error message. A name that is a date is hidden, since it may be a later one."""
    shown = list(dict.fromkeys("(dates)" if is_date(name) else str(name)[:60] for name in names))
    more = ", and more" if len(shown) > _FIELDS_SHOWN else ""
    return f"The fields found are: {', '.join(shown[:_FIELDS_SHOWN])}{more}. " if shown else ""


def columns_left(names: Iterable[str], trim: Trim) -> set[str]:
    """Return the columns that `trim` leaves in a row."""
    return set(trim(dict.fromkeys(names, "")))


def _holds_more(value: object) -> bool:
    return isinstance(value, Mapping | list | tuple) or is_frame(value)


def _is_column(value: object) -> bool:
    is_array = type(value).__name__ == "ndarray" and getattr(value, "ndim", 0) > 0
    return isinstance(value, list | tuple) or is_array


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_content_block(value: object) -> bool:
    kind = read_field(value, "type")
    return isinstance(kind, str) and kind in ("text", "image", "audio", "file", "resource", "resource_link")


def _text_of(block: object) -> str | None:
    text = read_field(block, "text")
    return text if isinstance(text, str) else None


# Replies that report a failure

_FAILURE_FIELD = re.compile(r"(is_?)?errors?(_?(message|msg|code|description))?|exception|timed_?out")
_SUCCESS_FIELDS = ("success", "ok")
_STATUS_FIELD = re.compile(r"s|state|code|(http_?)?status(_?code)?")
_FAILED_STATUS = re.compile(
    r"error|fail(ed|ure)?|timed?[-_ ]?out|not_authorized|request_not_processed|[45]\d\d"
)
# These mean a failure only if there are no rows: a metasearch nearly always has an engine that is down.
_WARNING_FIELD = re.compile(
    r"unresponsive_engines|warnings?|failed(_\w+)?|failures|incomplete_results|partial|retry_?after"
)
_FAILURE_WORDS = re.compile(
    r"error|fail|limit|quota|throttl|timed? ?out|too many|unavailable|denied|invalid|api ?key", re.I
)
_FAILURE_TEXT = re.compile(
    r"\W*(\w*(error|exception)\b|traceback|fail(ed\b|ure:)|rate.limit|too many requests|timed? ?out)", re.I
)
_MESSAGE_FIELDS = ("detail", "information", "message", "msg", "note", "reason", "status")


def _failure_field(fields: Mapping[Any, Any], *, has_rows: bool, depth: int = 2) -> Any:
    """Return the name of a field that says that the reply is a failure, or `None`."""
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
            if _WARNING_FIELD.fullmatch(word) or (
                word in _MESSAGE_FIELDS and isinstance(value, str) and _FAILURE_WORDS.search(value)
            ):
                return name
            if (
                depth
                and isinstance(value, Mapping)
                and _failure_field(value, has_rows=False, depth=depth - 1)
            ):
                return name
    return None
