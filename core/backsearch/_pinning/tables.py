"""Finding the tables in a tool's output, whatever its form, and rebuilding it from the rows that are kept."""

import copy
import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from backsearch._errors import ConfigurationError, FatalError, RecoverableError
from backsearch._pinning.dating import FieldKey, fields_of, read_field, read_stamp
from backsearch._replay import is_pandas

# What `date_key` may call dates that have no field: an index or a dict's keys, and the names of columns.
INDEX_NAMES = ("index", "date")
COLUMNS = "columns"

_FIELDS_SHOWN = 20
_MCP_STRUCTURE = ("structured_content", "structuredContent")
_DELIMITERS = ",\t;|"
_MARKDOWN_RULE = re.compile(r"[\s|:]*-[-\s|:]*")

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
    """

    tool: str
    keys: tuple[FieldKey, ...]
    select: Callable[[Any], Any]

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
        if name := trouble_in(fields, has_rows=not is_empty):
            raise FatalError(
                f"The pinned tool {self.tool!r} reported a failure in its field {name!r}, which must not "
                "pass for a lack of results. See this error's detail attribute, and run it again later.",
                detail=str(fields[name]),
            )

    def _in_list(self, value: Any, path: str) -> Any:
        rows = list(value)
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
        parsed = [_from_json(text) for _, text in texts]
        if not path and any(self._is_dated(each) for each in parsed):

            def rebuild(kept: Sequence[int], trim: Trim) -> list[Any]:
                return [replaced(texts[at][0], {"text": _to_json(trim(parsed[at]))}) for at in kept]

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
        parsed = _from_json(text)
        is_json_line = not path and text.endswith("}\n") and text.count("\n") == 1 and self._is_dated(parsed)
        if isinstance(parsed, list | dict) and not is_json_line:
            return _to_json(self.filter(parsed, path))
        lines = list(io.StringIO(text, newline=""))
        if text.lstrip().startswith("{"):
            rows = [_from_json(line) for line in lines if line.strip()]
            if all(isinstance(row, dict) for row in rows):
                return "".join(f"{_to_json(row)}\n" for row in self.filter(rows))
        start, delimiter = self._find_header(lines)
        table: str = self.select(self._of_lines(lines[start:], delimiter))
        return table

    def _find_header(self, lines: list[str]) -> tuple[int, str]:
        """The line that names the date's column, or else the first that is as wide as the next."""
        names, fallback = set(self._names()), None
        for number, line in enumerate(lines):
            for delimiter in () if line.startswith("#") else _DELIMITERS:
                cells = _cells(line, delimiter)
                if names.intersection(cells):
                    return number, delimiter
                following = "".join(lines[number + 1 : number + 2])
                if fallback is None and 1 < len(cells) == len(_cells(following, delimiter)):
                    fallback = (number, delimiter), cells
        # A first line that has a date is a row, and may be a later one.
        if fallback is None or (COLUMNS not in self.keys and any(map(is_date, fallback[1]))):
            raise self._no_rows("text that is not JSON, and has no table with a header")
        return fallback[0]

    def _of_lines(self, lines: list[str], delimiter: str) -> Table:
        (head, header), *body = _split_rows(lines, delimiter)
        has_rule = bool(body) and delimiter == "|" and bool(_MARKDOWN_RULE.fullmatch(body[0][0]))
        rule = [body.pop(0)] if has_rule else []
        names = _cells(head, delimiter)
        if any(cells == header for _, cells in body):
            raise self._no_rows("several tables in one text, which the lines between them tell apart")
        if (index := self._index_name()) and index not in names and (index == "index" or not names[0]):
            names[0] = index
        names = [name if names.count(name) == 1 else f"{name} ({at})" for at, name in enumerate(names)]
        rows = [(line, cells) for line, cells in body if len(cells) == len(names)]
        if body and not rows and any(is_date(cell.strip()) for _, cells in body for cell in cells):
            raise self._no_rows("a table whose rows are not as wide as its header", dict.fromkeys(names))

        def rebuild(kept: Sequence[int], trim: Trim) -> str:
            wanted = trim(dict.fromkeys(names, ""))
            shown = [(head, header), *rule, *(rows[at] for at in kept)]
            if len(wanted) == len(names):
                return "".join(line for line, _ in shown)
            narrowed = (
                [cell for name, cell in zip(names, cells, strict=False) if name in wanted]
                for _, cells in shown
            )
            return _write_rows(narrowed, delimiter)

        return Table([dict(zip(names, map(_bare, cells), strict=True)) for _, cells in rows], rebuild)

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
    with suppress(ValueError):
        return not _holds_more(value) and read_stamp(value) is not None
    return False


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
    labels = list(dict.fromkeys(label for column in columns.values() for label in column))
    records = [
        ({index: label} if index else {}) | {name: each.get(label) for name, each in columns.items()}
        for label in labels
    ]
    return Table(
        records,
        lambda kept, trim: {
            name: {labels[at]: column[labels[at]] for at in kept if labels[at] in column}
            for name, column in trim(columns).items()
        },
    )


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
    values = {
        name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)
    }
    labels = []
    for name, column in values.items():
        if is_date(name) or not any(
            isinstance(each, str) and re.search(r"[^\W\d_]{3}", each) for each in column
        ):
            break
        labels.append(name)
    names = [name for name in values if name not in labels]

    def rebuild(kept: Sequence[int], trim: Trim) -> Any:
        shown = {*labels, *(names[at] for at in kept)}
        return table.rebuild(
            range(len(rows)),
            lambda row: trim({name: each for name, each in (fields_of(row) or {}).items() if name in shown}),
        )

    return Table([{COLUMNS: name, "values": values[name]} for name in names], rebuild)


# Text


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (RecursionError, ValueError):
        return None


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_content_block(value: object) -> bool:
    kind = read_field(value, "type")
    return isinstance(kind, str) and kind in ("text", "image", "audio", "file", "resource", "resource_link")


def _text_of(block: object) -> str | None:
    text = read_field(block, "text")
    return text if isinstance(text, str) else None


def _bare(cell: str) -> str:
    return cell.strip().strip("*`")


def _cells(line: str, delimiter: str) -> list[str]:
    return [_bare(cell) for _, cells in _split_rows([line], delimiter) for cell in cells]


def _split_rows(lines: list[str], delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's own text, and its cells. A quoted cell of CSV may run over several lines."""
    if delimiter == "|":
        for line in filter(str.strip, lines):
            yield line, re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
        return
    start = 0
    while start < len(lines):
        # Strictly, so that a stray quote cannot carry the rows after it along as one cell.
        reader = csv.reader(
            map(lines.__getitem__, range(start, len(lines))),
            delimiter=delimiter,
            strict=True,
            skipinitialspace=True,
        )
        try:
            cells, end = next(reader), start + reader.line_num
        except csv.Error:
            cells, end = lines[start].rstrip("\r\n").split(delimiter), start + 1
        if cells:
            yield "".join(lines[start:end]), cells
        start = end


def _write_rows(rows: Iterable[list[str]], delimiter: str) -> str:
    if delimiter == "|":
        return "".join(f"|{'|'.join(cells)}|\n" for cells in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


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
    if path in fields:
        if isinstance(value, Mapping) or not _can_be_replaced(value):
            return {name: each for name, each in fields.items() if name != path}
        return replaced(value, {path: None})
    for dot in re.finditer(r"\.", path):
        if (name := path[: dot.start()]) in fields:
            return replaced(value, {name: without(fields[name], path[dot.end() :])})
    return value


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
_MESSAGE_FIELDS = ("detail", "information", "message", "msg", "note", "reason", "status")


def trouble_in(fields: Mapping[Any, Any], *, has_rows: bool, depth: int = 2) -> Any:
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
            if depth and isinstance(value, Mapping) and trouble_in(value, has_rows=False, depth=depth - 1):
                return name
    return None
