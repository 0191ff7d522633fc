"""The one reader of row files, as people save them: JSON Lines, JSON, CSV and TSV, plain or compressed.

    for row in read_rows(path, expect=["id", "text"]):
        text = look_up(row.values, "text")        # also finds "Text" and " TEXT "
        raise row.error("the text is empty")      # "questions.csv, line 7: the text is empty."

Files are streamed. A table may use commas, semicolons, tabs or bars, and have title rows above its header
and empty rows anywhere; its cells are strings. JSON may be a list of objects, a run of objects, or an
object that wraps the list. Every failure is a `ConfigurationError`.
"""

import importlib.util
import io
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any, BinaryIO, NamedTuple, TextIO, cast

from backsearch._errors import BackSearchError, ConfigurationError, RowError

MAX_ROW_CHARS = 64_000_000
_TOO_LONG = f"the row is longer than the limit of {MAX_ROW_CHARS:,} characters"
NOT_UTF8 = (
    "the text is not UTF-8. Save the file as UTF-8 (in Excel, as CSV UTF-8), or name its encoding, "
    "as in --encoding cp1252 (encoding= in Python)"
)
ABSENT = object()
"""What `look_up` returns for a column that is not there, since `None` is a possible value."""

_BUFFER_BYTES = 1 << 16
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+:[/\\]")  # with one slash, since Path() has merged the two

_COMPRESSED_SUFFIXES = (".gz", ".zst", ".xz", ".bz2")
_ARROW = "an Arrow file, which is not read. Save it as JSON Lines or, for an archive, as Parquet"
_USE_A_LOADER = (
    "which is not read. For an archive, load it with LlamaIndex's SimpleDirectoryReader or LangChain's {}, "
    "and pass the documents to Archive.add(documents, date=...)"
)
LOADER_FORMATS = {
    ".pdf": "a PDF, " + _USE_A_LOADER.format("PyPDFLoader"),
    **dict.fromkeys(
        (".docx", ".doc", ".odt", ".rtf"), "a Word file, " + _USE_A_LOADER.format("loader for it")
    ),
    **dict.fromkeys((".pptx", ".ppt"), "a presentation, " + _USE_A_LOADER.format("loader for it")),
}
_UNREAD_FORMATS = {
    ".wacz": "a WACZ file, which is not read. Unzip it, and import the WARC files in its archive folder",
    ".arc": "an ARC file, which is not read. Convert it to WARC with: warcio recompress OLD NEW.warc.gz",
    ".arrow": _ARROW,
    ".feather": _ARROW,
    **LOADER_FORMATS,
}
_NOT_TEXT = "not a text file. If it is a spreadsheet, save it as CSV. If it is a zip or tar file, unpack it"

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

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_LONGEST_HEADER = 100_000


def _line_error(path: Path, line: int, cause: object) -> RowError:
    return RowError(f"{path}, line {line}: {cause}.")


class Row(NamedTuple):
    """One row of a file, with its position for error messages."""

    path: Path
    line: int
    """The line it starts on, from 1."""
    values: dict[str, Any]
    """By column name, as the file spells it."""

    def error(self, cause: object) -> RowError:
        return _line_error(self.path, self.line, cause)


@lru_cache(maxsize=256)
def column_key(name: str) -> str:
    """A column's name in a form that is equal for `crawl_date`, `Crawl Date` and `crawlDate`."""
    return re.sub(r"[\s_\ufeff-]+", "", name).casefold()


def look_up(values: Mapping[Any, object], column: str) -> object:
    """A column by any spelling of its name, or `ABSENT`. `a.b` reaches into a nested object."""
    if column in values:
        return values[column]
    wanted = column_key(column)
    for name, value in values.items():
        if column_key(str(name)) == wanted:
            return value
    outer, dot, inner = column.partition(".")
    if dot and isinstance(nested := look_up(values, outer), Mapping):
        return look_up(nested, inner)
    return ABSENT


def _is_undecoded(text: str) -> bool:
    """Whether text read with `surrogateescape` holds bytes that were not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def _count_expected(names: Iterable[str], expected: Set[str]) -> int:
    """How many of the `expected` column keys are among these names."""
    return len(expected & {*map(column_key, names)})


def _bounded_lines(text: TextIO) -> Iterator[str | None]:
    """The lines of a file, with `None` for one too long to hold in memory."""
    while line := text.readline(MAX_ROW_CHARS + 1):
        if len(line) <= MAX_ROW_CHARS:
            yield line
            continue
        yield None
        while line and not line.endswith("\n"):
            line = text.readline(1 << 20)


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


def format_suffix(path: PurePath) -> str:
    """The suffix that names a file's format, in lower case: ".csv" for "News.CSV.gz"."""
    name = PurePath(path.name.lower())
    return PurePath(name.stem).suffix if name.suffix in _COMPRESSED_SUFFIXES else name.suffix


def check_encoding(encoding: str) -> str:
    try:
        b"text".decode(encoding, "ignore")
    except (LookupError, UnicodeError):
        raise ConfigurationError(f"{encoding!r} is not a text encoding. Use a name such as cp1252.") from None
    return encoding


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
    suffix = format_suffix(path)
    if suffix in _UNREAD_FORMATS:
        raise RowError(f"{path} is {_UNREAD_FORMATS[suffix]}.")
    head = stream.peek()
    encoding = check_encoding(encoding or json.detect_encoding(head))  # it reads any text's byte-order mark
    opening = head.decode(encoding, "ignore").lstrip("\ufeff").lstrip()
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
                yield from _json_lines(text, path)
            elif suffix == ".json" or (looks_like_json and suffix not in (".csv", ".tsv")):
                yield from _json_values(text, path, expected)
            else:
                yield from _table_rows(text, path, expected)
        except UnicodeError:
            raise RowError(f"{path} is damaged or cut short: it is not valid {encoding}.") from None


def _json_lines(text: TextIO, path: Path) -> Iterator[Row | RowError]:
    """One row for each line. A bad line is yielded as its error, so that the next can still be read."""
    for number, line in enumerate(_bounded_lines(text), start=1):
        if line is None:
            yield _line_error(path, number, _TOO_LONG)
        elif _is_undecoded(line):
            yield _line_error(path, number, NOT_UTF8)
        elif line := line.strip().lstrip("\ufeff"):  # joined files keep their byte-order marks
            try:
                yield _row(path, number, _DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                yield _line_error(path, number, _not_json(error))


def _json_values(text: TextIO, path: Path, expected: Set[str]) -> Iterator[Row | RowError]:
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
    return _line_error(path, line, f"expected a JSON object, not {json.dumps(value)[:40]}")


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
        return _count_expected(values, expected) >= 2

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
            raise _line_error(scanner.path, line, cause)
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
        name: _count_expected(values[name][0], expected)
        for name in lists
        if isinstance(values[name], list) and values[name] and isinstance(values[name][0], dict)
    }
    most, own = max(counts.values(), default=0), _count_expected(values, expected)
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
            raise _line_error(
                self.path, self.line, f"it is not valid JSON (expected {mark!r}, found {shown})"
            )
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
                raise _line_error(self.path, self.line, _not_json(error)) from None
            except (ValueError, RecursionError) as error:
                raise _line_error(self.path, self.line, _not_json(error)) from None
            if self._near_end(end) and self._read_more():  # a number may continue in the next chunk
                continue
            if _is_undecoded(self._buffer[self._at : end]):
                raise _line_error(self.path, self.line, NOT_UTF8)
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
            raise _line_error(self.path, self.line, _TOO_LONG)
        if more := self._text.read(max(_CHUNK_CHARS, held)):
            self._dropped += self._at
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def _load_csv_parser() -> Any:
    """A separate instance of the standard CSV parser.

    Articles exceed its limit on the size of a cell. That limit belongs to the module, so raising it on
    the shared `csv` module would change it for every other reader in the process.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_ROW_CHARS)
    return parser


_CSV = _load_csv_parser()


def _table_rows(text: TextIO, path: Path, expected: Set[str]) -> Iterator[Row | RowError]:
    """The rows under the table's header. An error that spoils only one row is yielded in its place."""
    lines = _lines(text, path)
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    if not any(line.strip() for line in top):
        return
    skipped, delimiter, header = _find_header(top, expected)
    keys = [column_key(name) for name in header]
    if expected.isdisjoint(keys) and not any(line.strip() for line in top[skipped + 1 :]):
        raise RowError(
            f"{path} is not a table: its one line names no known column, and has no rows under it."
        )
    if twice := sorted(key for key in expected if keys.count(key) > 1):
        raise _line_error(path, skipped + 1, f"the header has {header[keys.index(twice[0])]!r} twice")

    for line, cells in _split(chain(top[skipped + 1 :], lines), skipped + 2, delimiter, len(header), path):
        if isinstance(cells, RowError):
            yield cells
            continue
        if not any(cell.strip() for cell in cells) or cells == header:
            continue
        if any(map(_is_undecoded, cells)):
            yield _line_error(path, line, NOT_UTF8)
        elif any(cell.strip() for cell in cells[len(header) :]):
            cause = f"it has more cells than the header's {len(header)}. Quote cells that hold {delimiter!r}"
            yield _line_error(path, line, cause)
        else:
            cells += [""] * (len(header) - len(cells))
            yield Row(path, line, {name: cell for name, cell in zip(header, cells, strict=False) if name})


def _split(
    lines: Iterator[str], line: int, delimiter: str, width: int, path: Path
) -> Iterator[tuple[int, list[str] | RowError]]:
    """The cells of each row, with the line it starts on."""
    taken: list[str] = []

    def recorded_lines() -> Iterator[str]:
        for each in lines:
            taken.append(each)
            yield each

    reader = _CSV.reader(recorded_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line += len(taken)
        taken.clear()
        cells: list[str] | RowError
        try:
            cells = next(reader)
        except StopIteration:
            return
        except _CSV.Error as error:
            cause = f'its quotes do not pair up ({error}). Quote the whole cell, and write " in it as ""'
            cells = _line_error(path, line, _TOO_LONG if "field limit" in str(error) else cause)
        # Many TSV files never quote cells. A quotation mark in their text must not join rows together.
        may_be_unquoted = delimiter == "\t" and (isinstance(cells, RowError) or len(taken) > 1)
        if may_be_unquoted and all(each.count("\t") == width - 1 for each in taken if each.strip()):
            yield from enumerate((each.rstrip("\n").split("\t") for each in taken), start=line)
        elif isinstance(cells, RowError) and len(taken) > 1:
            raise cells  # the open quote may have swallowed any number of rows, so none can be skipped
        else:
            yield line, cells


def _lines(text: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(_bounded_lines(text), start=1):
        if line is None:
            raise _line_error(path, number, _TOO_LONG)
        yield line


def _find_header(top: Sequence[str], expected: Set[str]) -> tuple[int, str, list[str]]:
    """The header's index, delimiter and names.

    It is the first line that names most of the expected columns, or else the first line with text.
    """
    candidates = [
        (index, delimiter, _names(line, delimiter))
        for index, line in enumerate(top)
        for delimiter in _DELIMITERS
        if line.strip()
    ]
    return max(
        candidates,
        key=lambda found: (_count_expected(found[2], expected), -found[0], len(found[2])),
    )


def _names(line: str, delimiter: str) -> list[str]:
    cells = next(_CSV.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
