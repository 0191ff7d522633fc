"""Opening a file of rows, plain or compressed, and choosing the reader for its format."""

import io
import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from backsearch._errors import BackSearchError, ConfigurationError, RowError
from backsearch._rows.json_rows import json_lines, json_values
from backsearch._rows.row import Row, column_key
from backsearch._rows.table_rows import table_rows

_BUFFER_BYTES = 1 << 16
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+:[/\\]")  # with one slash, since Path() has merged the two


def local_file(path: str | os.PathLike[str]) -> Path:
    """The path of a file to read, with `~` expanded. A URL is refused."""
    file = Path(path).expanduser()
    if _URL.match(os.fspath(path)) and not file.exists():
        raise ConfigurationError(f"{path} is a URL, and only local files are read. Download it first.")
    return file


@contextmanager
def open_binary(path: Path) -> Iterator[tuple["io.BufferedReader[Any]", Callable[[], int]]]:
    """A file's decompressed bytes, and a function that tells how much of the file has been read."""
    try:
        with local_file(path).open("rb") as file, decompressed(file, str(path)) as stream:
            yield stream, file.tell if file.seekable() else lambda: 0
    except OSError as error:
        raise ConfigurationError(f"Cannot read {path}: {error.strerror or error}.") from None


@contextmanager
def decompressed(stream: BinaryIO, name: str) -> Iterator["io.BufferedReader[Any]"]:
    """Undo gzip, zstd, xz or bzip2, if the stream has one. Reading damaged data raises `RowError`."""
    from xopen import xopen

    # xopen trusts a name's suffix over the content, but browsers decompress a download and keep its ".gz".
    unnamed = io.BufferedReader(_Reader(stream), _BUFFER_BYTES)
    with xopen(cast(BinaryIO, unnamed), "rb", threads=0) as opened:
        if opened is cast(BinaryIO, unnamed):
            yield unnamed
        else:
            yield io.BufferedReader(_DecompressingReader(opened, name), _BUFFER_BYTES)


class _Reader(io.RawIOBase):
    """The bytes of another stream, without its name."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._stream.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _DecompressingReader(_Reader):
    """Gives the failures of every decompressor, each of which has its own exceptions, as one error."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        super().__init__(stream)
        self._name = name

    def readinto(self, buffer: Any) -> int:
        try:
            return super().readinto(buffer)
        except BackSearchError:
            raise
        except Exception as error:
            raise RowError(f"{self._name}: the compressed data is damaged or cut short ({error}).") from None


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
