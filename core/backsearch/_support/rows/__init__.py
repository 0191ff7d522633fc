"""The one reader of row files, as people save them: JSON Lines, JSON, CSV and TSV, plain or gzip.

    for row in read_rows(path, expect=["id", "text"]):
        text = row.get("text")                    # also finds "Text" and " TEXT "
        raise row.error("the text is empty")      # "questions.csv, line 7: the text is empty."

Files are streamed. They may be UTF-8, or UTF-16 or UTF-32 with a byte-order mark. A table may use
commas, semicolons, tabs or bars, and have title rows above its header and empty rows anywhere; its cells
are strings. JSON may be a list of objects, a run of objects, or an object that holds the list under a
name such as "articles" or "questions". Whatever goes wrong raises `RowError`, a `ConfigurationError`.
"""

import csv
import gzip
import io
import os
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from backsearch._errors import ConfigurationError, RowError
from backsearch._support.rows.json_rows import json_lines, json_values
from backsearch._support.rows.row import ABSENT, MAX_ROW_CHARS, Row, column_key, look_up
from backsearch._support.rows.table_rows import table_rows

__all__ = ["ABSENT", "Row", "column_key", "look_up", "open_binary", "parse_rows", "read_rows"]

_ENCODING_MARKS = {
    b"\xff\xfe\0\0": "utf-32",
    b"\0\0\xfe\xff": "utf-32",
    b"\xff\xfe": "utf-16",
    b"\xfe\xff": "utf-16",
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or a zip file. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it first",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"BZh9": "compressed with bzip2. Unpack it first",
    b"%PDF": "a PDF, not rows of JSON or CSV",
}
_BUFFER_BYTES = 1 << 16


def read_rows(path: str | os.PathLike[str], *, expect: Collection[str]) -> Iterator[Row]:
    """The rows of a file. A table's header is the row near its top with most of the `expect`ed columns."""
    with open_binary(Path(path)) as (stream, _):
        for row in parse_rows(stream, Path(path), expect=expect):
            if isinstance(row, RowError):
                raise row
            yield row


@contextmanager
def open_binary(path: Path) -> Iterator[tuple["io.BufferedReader[Any]", Callable[[], int]]]:
    """A file's bytes, unpacked if it is gzip, and a function that tells how much of the file is read."""
    try:
        with path.open("rb", buffering=_BUFFER_BYTES) as file:
            assert isinstance(file, io.BufferedReader)
            position = file.tell if file.seekable() else lambda: 0
            if file.peek(2).startswith(b"\x1f\x8b"):
                with io.BufferedReader(gzip.GzipFile(fileobj=file), _BUFFER_BYTES) as unpacked:
                    yield unpacked, position
            else:
                yield file, position
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise RowError(f"{path}: the gzip data is damaged or cut short ({error}).") from None
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror or error}.") from None


def parse_rows(stream: io.BufferedReader, path: Path, *, expect: Collection[str]) -> Iterator[Row | RowError]:
    """Like `read_rows`, but an error that spoils only one row is yielded in its place."""
    head = stream.peek(_BUFFER_BYTES)
    for mark, what in _OTHER_FORMATS.items():
        if head.startswith(mark):
            raise RowError(f"{path} is {what}.")
    encoding = next((name for mark, name in _ENCODING_MARKS.items() if head.startswith(mark)), "utf-8-sig")
    opening = head.decode(encoding, "ignore").lstrip()
    if "\0" in opening[:8]:
        raise RowError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    keys = {column_key(name) for name in expect}
    # Escaped bytes are looked for row by row, so that the error can name the line.
    with io.TextIOWrapper(stream, encoding, "surrogateescape") as text:
        try:
            if suffix in (".jsonl", ".ndjson") and opening.partition("\n")[0].strip()[:2] not in (
                "[",
                "[{",
                "{",
            ):
                yield from json_lines(text, path)
            elif suffix == ".json" or (opening[:1] in ("[", "{") and suffix not in (".csv", ".tsv")):
                yield from json_values(text, path, keys)
            else:
                csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
                yield from table_rows(text, path, keys)
        except UnicodeError:
            raise RowError(f"{path} is damaged or cut short: it is not valid {encoding}.") from None
