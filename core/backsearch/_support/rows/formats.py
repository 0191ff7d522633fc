"""Telling JSON Lines, JSON and tables apart, and naming the formats that are not read."""

import io
import json
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from backsearch._errors import ConfigurationError, RowError
from backsearch._support.rows.files import local_file, open_binary
from backsearch._support.rows.json_rows import json_lines, json_values
from backsearch._support.rows.row import Row, column_key
from backsearch._support.rows.table_rows import table_rows

_COMPRESSED_SUFFIXES = (".gz", ".zst", ".xz", ".bz2")
_ARROW = "an Arrow file, which is not read. Save it as JSON Lines or, for an archive, as Parquet"
_UNREAD_FORMATS = {
    ".wacz": "a WACZ file, which is not read. Unzip it, and import the WARC files in its archive folder",
    ".arc": "an ARC file, which is not read. Convert it to WARC with: warcio recompress OLD NEW.warc.gz",
    ".arrow": _ARROW,
    ".feather": _ARROW,
    ".pdf": "a PDF, which is not read. Put its text in a row of JSON or CSV",
}
_NOT_TEXT = "not a text file. If it is a spreadsheet, save it as CSV. If it is a zip or tar file, unpack it"


def read_rows(
    path: str | os.PathLike[str], *, expect: Collection[str], encoding: str | None = None
) -> Iterator[Row]:
    """The rows of a file. The first bad one raises `RowError`.

    Args:
        path: The file, which may be compressed with gzip, zstd, xz or bzip2.
        expect: Names of likely columns, by which a table's header and a JSON object's list are found.
        encoding: The encoding of a file that is not UTF-8, UTF-16 or UTF-32.
    """
    file = local_file(path)
    with open_binary(file) as (stream, _):
        for row in parse_rows(stream, file, expect=expect, encoding=encoding):
            if isinstance(row, RowError):
                raise row
            yield row


def parse_rows(
    stream: io.BufferedReader, path: Path, *, expect: Collection[str], encoding: str | None = None
) -> Iterator[Row | RowError]:
    """Like `read_rows`, but an error that spoils only one row is yielded in its place."""
    name = Path(path.name.lower())
    suffix = Path(name.stem).suffix if name.suffix in _COMPRESSED_SUFFIXES else name.suffix
    if suffix in _UNREAD_FORMATS:
        raise RowError(f"{path} is {_UNREAD_FORMATS[suffix]}.")
    head = stream.peek()
    encoding = encoding or json.detect_encoding(head)  # it reads byte-order marks, in any kind of text
    try:
        opening = head.decode(encoding, "ignore").lstrip("\ufeff").lstrip()
    except (LookupError, UnicodeError):
        raise ConfigurationError(f"{encoding!r} is not a text encoding. Use a name such as cp1252.") from None
    first_line = opening.partition("\n")[0].strip()
    looks_like_json = opening[:1] in ("[", "{")
    if "\0" in first_line[:128] and not looks_like_json:
        raise RowError(f"{path} is {_NOT_TEXT}.")
    expected = {column_key(name) for name in expect}
    # Undecodable bytes are escaped and then looked for in each row, so that the error can name the line.
    with io.TextIOWrapper(stream, encoding, "surrogateescape") as text:
        try:
            # Some files named .jsonl hold a JSON list, or objects that span several lines.
            if suffix in (".jsonl", ".ndjson") and first_line[:2] not in ("[", "[{", "{"):
                yield from json_lines(text, path)
            elif suffix == ".json" or (looks_like_json and suffix not in (".csv", ".tsv")):
                yield from json_values(text, path, expected)
            else:
                yield from table_rows(text, path, expected)
        except UnicodeError:
            raise RowError(f"{path} is damaged or cut short: it is not valid {encoding}.") from None
