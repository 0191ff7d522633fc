"""What an import reads from each kind of file."""

import io
import os
from collections.abc import Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from backsearch._errors import ConfigurationError, RowError
from backsearch._rows import column_key, local_file, open_binary, parse_rows
from backsearch._support.extras import requires_extra
from backsearch._support.progress import ProgressBar
from backsearch.archive._format import FORMAT, from_microseconds
from backsearch.archive._ingest import FIELDS, FILTERED, CaptureReader, ImportItem, ImportItems

# A few documents typed into a program often have round times, and are no sign of a dump of whole days.
_FEWEST_DOCUMENTS_TO_JUDGE = 20

_BATCH_ROWS = 128


def document_items(documents: Iterable[object], reader: CaptureReader) -> ImportItems:
    """The items of the argument of `Archive.add`."""
    if isinstance(documents, Mapping | str | os.PathLike) or not isinstance(documents, Iterable):
        raise ConfigurationError("add() takes a list of documents. For a file, use import_file().")

    def items() -> ImportItems:
        for number, document in enumerate(documents, start=1):
            yield _filtered(ImportItem(f"Document {number}", document), reader)
        reader.times.warn_and_reset("The documents", fewest_midnights=_FEWEST_DOCUMENTS_TO_JUDGE)

    return items()


def import_items(
    paths: Sequence[str | os.PathLike[str]],
    reader: CaptureReader,
    *,
    into: Path,
    encoding: str | None = None,
    progress: bool = False,
) -> Generator[ImportItem | RowError, None, None]:
    """The items of several files, for the archive at `into`. The paths are checked before any is read."""
    files = [local_file(path) for path in paths]
    for file in files:
        if not file.exists():
            raise ConfigurationError(f"There is no file at {file}.")
        if into.exists() and file.samefile(into):
            raise ConfigurationError(f"{file} is the archive itself.")
    return (item for file in files for item in file_items(file, reader, encoding=encoding, progress=progress))


def file_items(
    path: Path, reader: CaptureReader, *, encoding: str | None = None, progress: bool
) -> ImportItems:
    """The items of one file, whose format is told by its content."""
    expect = [reader.columns.get(field, field) for field in FIELDS]
    with (
        open_binary(path) as (stream, position),
        ProgressBar(path.stat().st_size, "B", shown=progress, extra="archive", label=path.name) as bar,
    ):
        head = stream.peek()
        if is_warc := head.startswith(b"WARC/"):
            from backsearch.archive._warc import warc_items

            items = warc_items(stream, str(path), reader.domains)
        elif head.startswith(b"PAR1"):
            items = parquet_items(stream, path, expect)
        elif head.startswith(b"SQLite format 3"):
            items = _archive_items(path)
        else:
            items = (
                row if isinstance(row, RowError) else ImportItem(f"{path}, line {row.line}", row.values)
                for row in parse_rows(stream, path, expect=expect, encoding=encoding)
            )
        with closing(items):  # type: ignore[type-var]
            for item in items:
                yield _filtered(item, reader)
                if progress:
                    bar.move_to(position())
    # A crawler's times are real instants, even if they fall on midnight.
    reader.times.warn_and_reset(str(path), fewest_midnights=None if is_warc else 1)


def _filtered(item: ImportItem | RowError, reader: CaptureReader) -> ImportItem | RowError:
    if isinstance(item, ImportItem) and reader.is_filtered(item.document):
        return ImportItem(item.where, FILTERED)
    return item


def _archive_items(path: Path) -> ImportItems:
    with closing(FORMAT.open(path, "ro")) as connection:
        # The digests come along, so that a later revisit record still finds its original.
        payloads = dict(connection.execute("SELECT capture, digest FROM payloads"))
        rows = connection.execute("SELECT id, url, title, text, crawled, published FROM captures ORDER BY id")
        for number, (capture_id, *row) in enumerate(rows, start=1):
            times = [None if time is None else from_microseconds(time) for time in row[3:]]
            document = dict(zip(FIELDS, [*row[:3], *times], strict=True))
            yield ImportItem(f"{path}, capture {number}", document, payloads.get(capture_id))


def parquet_items(stream: io.BufferedReader, path: Path, expect: Collection[str]) -> ImportItems:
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
            yield ImportItem(f"{path}, row {number}", unread | row)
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
