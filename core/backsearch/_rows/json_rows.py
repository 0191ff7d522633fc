"""Rows from JSON Lines, and from JSON too large to load at once."""

import json
import re
from collections.abc import Iterable, Iterator, Set
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from backsearch._errors import RowError
from backsearch._rows.row import (
    MAX_ROW_CHARS,
    NOT_UTF8,
    TOO_LONG,
    Row,
    bounded_lines,
    count_expected,
    is_undecoded,
    line_error,
)

_USUAL_LIST_NAMES = frozenset(
    [
        "articles",
        "captures",
        "data",
        "documents",
        "items",
        "questions",
        "records",
        "resolutions",
        "results",
        "rows",
    ]
)
_DECODER = json.JSONDecoder(strict=False)
_BLANKS = re.compile(r"[\s\ufeff]*")
_CHUNK_CHARS = 1 << 20
_LONGEST_TOKEN = 32


def json_lines(text: TextIO, path: Path) -> Iterator[Row | RowError]:
    """One row for each line. A bad line is yielded as its error, so that the next can still be read."""
    for number, line in enumerate(bounded_lines(text), start=1):
        if line is None:
            yield line_error(path, number, TOO_LONG)
        elif is_undecoded(line):
            yield line_error(path, number, NOT_UTF8)
        elif line := line.strip().lstrip("\ufeff"):  # joined files keep their byte-order marks
            try:
                yield _row(path, number, _DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                yield line_error(path, number, _not_json(error))


def json_values(text: TextIO, path: Path, expected: Set[str]) -> Iterator[Row | RowError]:
    """The rows of a list of objects, of a run of objects, or of an object that wraps a list."""
    scanner = _Scanner(text, path)
    while opening := scanner.peek():
        if opening == "{":
            yield from _object_rows(scanner, expected)
        else:
            yield from (_row(path, line, item) for line, item in _list_items(scanner))


def _row(path: Path, line: int, value: object) -> Row | RowError:
    if isinstance(value, dict):
        return Row(path, line, value)
    return line_error(path, line, f"expected a JSON object, not {json.dumps(value)[:40]}")


def _not_json(error: Exception) -> str:
    reason = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
    return f"it is not valid JSON ({reason})"


def _list_items(scanner: "_Scanner") -> Iterator[tuple[int, object]]:
    """Each item of a list, with the line that it starts on."""
    for _ in scanner.members("[", "]"):
        yield scanner.line, scanner.value()


def _object_rows(scanner: "_Scanner", expected: Set[str]) -> Iterator[Row | RowError]:
    """The object itself if it is a row, or else the rows of the list that it wraps."""
    line, has_list, has_rows = scanner.line, False, False
    values: dict[str, Any] = {}
    item_lines: dict[str, list[int]] = {}

    def is_row() -> bool:
        return count_expected(values, expected) >= 2

    for _ in scanner.members("{", "}"):
        name = str(scanner.value())
        scanner.take(":")
        if scanner.peek() != "[" or is_row():
            values[name] = scanner.value()
            continue
        # Under an unusual name, a list may be one of a row's values, such as its authors. It is held until
        # the rest of the object decides, unless it grows too long to be part of a row.
        items = _list_items(scanner)
        held, is_whole = ([], False) if name.lower() in _USUAL_LIST_NAMES else _hold(items, scanner)
        if is_whole:
            item_lines[name], values[name] = [start for start, _ in held], [item for _, item in held]
            continue
        has_list = True
        for start, item in chain(held, items):
            has_rows = True
            yield _row(scanner.path, start, item)
    if has_rows:
        return
    if not is_row() and (names := _lists_of_rows(values, item_lines, expected)):
        if len(names) > 1:
            cause = f"it has several lists that may hold the rows ({', '.join(names)[:200]}). Keep only one"
            raise line_error(scanner.path, line, cause)
        for start, item in zip(item_lines[names[0]], values[names[0]], strict=True):
            yield _row(scanner.path, start, item)
    elif is_row() or not has_list:
        yield Row(scanner.path, line, values)


def _hold(items: Iterator[tuple[int, object]], scanner: "_Scanner") -> tuple[list[tuple[int, object]], bool]:
    """A list's items up to the size of a row, and whether those are all of them."""
    held, limit = [], scanner.position + MAX_ROW_CHARS
    for item in items:
        held.append(item)
        if scanner.position > limit:
            return held, False
    return held, True


def _lists_of_rows(values: dict[str, Any], lists: Iterable[str], expected: Set[str]) -> list[str]:
    """The lists whose first object has the most expected columns, if that is more than `values` has."""
    counts = {
        name: count_expected(values[name][0], expected)
        for name in lists
        if isinstance(values[name], list) and values[name] and isinstance(values[name][0], dict)
    }
    most, own = max(counts.values(), default=0), count_expected(values, expected)
    return [name for name, count in counts.items() if count == most and (most > own or not own)]


class _Scanner:
    """Steps through the outer layers of a JSON text, decoding one inner value at a time."""

    def __init__(self, text: TextIO, path: Path) -> None:
        self.path = path
        self.line = 1
        self._text = text
        self._buffer = ""
        self._at = 0
        self._dropped = 0

    @property
    def position(self) -> int:
        """How many characters have been consumed."""
        return self._dropped + self._at

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            blanks = _BLANKS.match(self._buffer, self._at)
            self._advance(blanks.end() if blanks else self._at)
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def take(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            shown = repr(found) if found else "the end of the file"
            raise line_error(self.path, self.line, f"it is not valid JSON (expected {mark!r}, found {shown})")
        self._at += 1

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stop at the start of each member of a list or an object."""
        self.take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self.take(",")
        self.take(closing)

    def value(self) -> object:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or self._near_end(error.pos)
                if cut_short and self._read_more():
                    continue
                self._advance(error.pos)
                raise line_error(self.path, self.line, _not_json(error)) from None
            except (ValueError, RecursionError) as error:
                raise line_error(self.path, self.line, _not_json(error)) from None
            if self._near_end(end) and self._read_more():  # a number may continue in the next chunk
                continue
            if is_undecoded(self._buffer[self._at : end]):
                raise line_error(self.path, self.line, NOT_UTF8)
            self._advance(end)
            return value

    def _near_end(self, position: int) -> bool:
        return len(self._buffer) - position < _LONGEST_TOKEN

    def _advance(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        held = len(self._buffer) - self._at
        if held > MAX_ROW_CHARS:
            raise line_error(self.path, self.line, TOO_LONG)
        if more := self._text.read(max(_CHUNK_CHARS, held)):
            self._dropped += self._at
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
