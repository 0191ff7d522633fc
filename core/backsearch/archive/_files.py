"""What an import reads from each kind of file."""

import io
import os
from collections.abc import Collection, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Any

from backsearch._errors import ConfigurationError, RowError
from backsearch._rows import ABSENT, column_key, format_suffix, local_file, open_binary, parse_rows
from backsearch._support.extras import requires_extra
from backsearch._support.progress import progress_bar
from backsearch.archive._documents import DOCUMENT_SUFFIXES, file_url, folder_items, text_file_item
from backsearch.archive._format import FORMAT, Settings, from_microseconds, has_withdrawals
from backsearch.archive._git import git_items
from backsearch.archive._ingest import FIELDS, CaptureReader, ImportItem, ImportItems, Withdrawal

_ROWS_TO_JUDGE_A_TEXT_FILE = 30
_BATCH_ROWS = 128


@dataclass(frozen=True)
class FileImport:
    """The options of `Archive.import_file` that say how to find and decode documents."""

    reader: CaptureReader
    git: bool
    prefix: str | None
    encoding: str | None
    progress: bool
    bookmarks: dict[str, str]

    def items(self, paths: Sequence[str | os.PathLike[str]], into: Path) -> Generator[Any, None, None]:
        """The items of several paths, for the archive at `into`. They are checked before any is read."""
        files = [local_file(path) for path in paths]
        for file in files:
            if not file.exists():
                raise ConfigurationError(f"There is no file at {file}.")
            if into.exists() and file.samefile(into):
                raise ConfigurationError(f"{file} is the archive itself.")
        return (item for file in files for item in self._path_items(file))

    def _path_items(self, path: Path) -> ImportItems:
        prefix, encoding, progress = self.prefix, self.encoding, self.progress
        if self.git:
            yield from git_items(path, self.bookmarks, prefix=prefix, encoding=encoding, progress=progress)
        elif path.is_dir():
            yield from folder_items(path, prefix=prefix, encoding=encoding, progress=progress)
        elif format_suffix(path) in DOCUMENT_SUFFIXES and not self._is_table(path):
            yield text_file_item(path, file_url(path, path.parent, prefix), encoding)
        else:
            yield from self._file_items(path)
        self.reader.times.warn_and_reset(str(path))

    def _is_table(self, path: Path) -> bool:
        """Whether a .txt file holds rows. Spreadsheets save tab-separated tables under that name."""
        if format_suffix(path) != ".txt":
            return False
        if self.reader.columns or not path.is_file():  # a pipe cannot be read twice
            return True
        with open_binary(path) as (stream, _), suppress(RowError):
            rows = islice(self._row_items(stream, path), _ROWS_TO_JUDGE_A_TEXT_FILE)
            return any(isinstance(row, ImportItem) and self._has_url(row) for row in rows)
        return False

    def _has_url(self, row: ImportItem) -> bool:
        return self.reader.url_and_date(row.document)[0] is not ABSENT

    def _file_items(self, path: Path) -> ImportItems:
        """The items of a file of many documents, whose format is told by its content."""
        size, name, counted = path.stat().st_size, path.name, 0
        with (
            open_binary(path) as (stream, position),
            progress_bar(size, "B", shown=self.progress, extra="archive", label=name) as advance,
        ):
            head = stream.peek()
            if head.startswith(b"WARC/"):
                from backsearch.archive._warc import warc_items  # its text extractor is slow to import

                items = warc_items(stream, str(path), self.reader.domains)
            elif head.startswith(b"PAR1"):
                items = _parquet_items(stream, path, self._columns)
            elif head.startswith(b"SQLite format 3"):
                items = _archive_items(path)
            else:
                items = self._row_items(stream, path)
            with closing(items):  # type: ignore[type-var]
                for item in items:
                    yield item
                    if self.progress and (read := position()) > counted:
                        advance(read - counted)
                        counted = read

    def _row_items(self, stream: io.BufferedReader, path: Path) -> ImportItems:
        for row in parse_rows(stream, path, expect=self._columns, encoding=self.encoding):
            yield (
                row
                if isinstance(row, RowError)
                else ImportItem(f"{path}, line {row.line}", row.values, file=path)
            )

    @property
    def _columns(self) -> list[str]:
        return [self.reader.column(field) for field in FIELDS]


def _archive_items(path: Path) -> ImportItems:
    with closing(FORMAT.open(path, "ro")) as connection:
        connection.execute("BEGIN")
        if problem := Settings.read(connection, path).pull_problem(date.max):
            yield RowError(f"{problem}.")
        # The digests come along, so that a later revisit record still finds its original.
        payloads = dict(connection.execute("SELECT capture, digest FROM payloads"))
        rows = connection.execute("SELECT id, url, title, text, crawled, published FROM captures ORDER BY id")
        for number, (capture_id, *row) in enumerate(rows, start=1):
            times = [None if time is None else from_microseconds(time) for time in row[3:]]
            document = dict(zip(FIELDS, [*row[:3], *times], strict=True))
            yield ImportItem(
                f"{path}, capture {number}", document, payloads.get(capture_id), has_real_time=True
            )
        if has_withdrawals(connection):
            yield from map(Withdrawal._make, connection.execute("SELECT url, withdrawn FROM withdrawals"))


def _parquet_items(stream: io.BufferedReader, path: Path, expect: Collection[str]) -> ImportItems:
    """One item for each row. Only the columns in `expect` are read from the file."""
    with requires_extra("archive"):
        import pyarrow  # type: ignore[import-untyped]
        from pyarrow import parquet

    wanted = {column_key(name) for column in expect for name in (column, column.partition(".")[0])}
    try:
        table = parquet.ParquetFile(stream, buffer_size=1 << 20)
        names = table.schema_arrow.names
        unread = dict.fromkeys(names)  # so that a "no such column" error can list them
        batches = table.iter_batches(
            _BATCH_ROWS, columns=[name for name in names if column_key(name) in wanted]
        )
        rows = chain.from_iterable(_in_microseconds(batch).to_pylist() for batch in batches)
        for number, row in enumerate(rows, start=1):
            yield ImportItem(f"{path}, row {number}", unread | row, file=path)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise RowError(f"{path} is not readable as Parquet: {error}") from None


def _in_microseconds(batch: Any) -> Any:
    """Round nanoseconds, which a `datetime` cannot hold, upwards, so that no capture is visible early."""
    import pyarrow
    from pyarrow import compute

    columns = [
        compute.ceil_temporal(column.cast(pyarrow.timestamp("ns")), unit="microsecond").cast(
            pyarrow.timestamp("us", column.type.tz)
        )
        if pyarrow.types.is_timestamp(column.type) and column.type.unit == "ns"
        else column
        for column in batch.columns
    ]
    return pyarrow.RecordBatch.from_arrays(columns, names=batch.schema.names)
