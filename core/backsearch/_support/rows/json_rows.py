"""Rows from JSON Lines, and from JSON too large to load at once."""

import json
import re
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Any, TextIO

from backsearch._errors import RowError
from backsearch._support.rows.row import (
    MAX_ROW_CHARS,
    NOT_UTF8,
    TOO_LONG,
    Row,
    bounded_lines,
    column_key,
    is_undecoded,
    line_error,
)

_LIST_NAMES = frozenset(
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
    for number, line in enumerate(bounded_lines(text), start=1):
        if line is None:
            yield line_error(path, number, TOO_LONG)
        elif is_undecoded(line):
            yield line_error(path, number, NOT_UTF8)
        elif line := line.strip().lstrip("\ufeff"):  # files joined with cat keep their marks
            try:
                yield _row(path, number, _DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                yield line_error(path, number, _not_json(error))


def json_values(text: TextIO, path: Path, expected: Set[str]) -> Iterator[Row | RowError]:
    scanner = _Scanner(text, path)
    while opening := scanner.peek():
        yield from _object_rows(scanner, expected) if opening == "{" else _list_rows(scanner)


def _row(path: Path, line: int, value: object) -> Row | RowError:
    if isinstance(value, dict):
        return Row(path, line, value)
    return line_error(path, line, f"expected a JSON object, not {json.dumps(value)[:40]}")


def _not_json(error: Exception) -> str:
    reason = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
    return f"it is not valid JSON ({reason})"


def _list_rows(scanner: "_Scanner") -> Iterator[Row | RowError]:
    for _ in scanner.members("[", "]"):
        yield _row(scanner.path, scanner.line, scanner.value())


def _object_rows(scanner: "_Scanner", expected: Set[str]) -> Iterator[Row | RowError]:
    """The object itself, or the rows of the list it wraps."""
    line, has_list, has_rows = scanner.line, False, False
    values: dict[str, Any] = {}

    def is_row() -> bool:
        return len(expected & {*map(column_key, values)}) >= 2

    for _ in scanner.members("{", "}"):
        name = str(scanner.value())
        scanner.take(":")
        if scanner.peek() == "[" and name.lower() in _LIST_NAMES and not is_row():
            has_list = True
            for row in _list_rows(scanner):
                has_rows = True
                yield row
        else:
            values[name] = scanner.value()
    if not has_list or (is_row() and not has_rows):
        yield Row(scanner.path, line, values)


class _Scanner:
    """Steps through the outer layers of a JSON text, decoding one inner value at a time."""

    def __init__(self, text: TextIO, path: Path) -> None:
        self.path = path
        self.line = 1
        self._text = text
        self._buffer = ""
        self._at = 0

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
            if self._near_end(end) and self._read_more():  # a number may go on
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
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)
