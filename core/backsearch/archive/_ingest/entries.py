"""Rows from each kind of file that can be imported."""

import io
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from backsearch._errors import RowError
from backsearch._support.extras import requires_extra
from backsearch._support.rows import column_key, open_binary, parse_rows
from backsearch.archive._capture import from_microseconds
from backsearch.archive._ingest.reader import FIELDS, CaptureReader
from backsearch.archive._store import FORMAT

NO_PAGE = object()
"""Stands for the document of a WARC record that is an image, an error or the like."""
_PARQUET_BATCH_ROWS = 128


class Entry(NamedTuple):
    where: str
    document: object
    payload: str | None = None
    """A WARC payload's digest, by which a revisit record names the text that it saw again."""
    revisit: bool = False


Entries = Iterator[Entry | RowError]


def file_entries(path: Path, reader: CaptureReader, *, progress: bool) -> Entries:
    expect = [reader.columns.get(field, field) for field in FIELDS]
    with open_binary(path) as (stream, position), _progress_bar(path, progress) as show:
        head = stream.peek(16)
        if head.startswith(b"WARC/"):
            from backsearch.archive._ingest.warc import warc_entries

            entries = warc_entries(stream, path)
        elif head.startswith(b"PAR1"):
            entries = _parquet_entries(stream, path, expect)
        elif head.startswith(b"SQLite format 3"):
            entries = _archive_entries(path)
        else:
            entries = (
                row if isinstance(row, RowError) else Entry(f"{path}, line {row.line}", row.values)
                for row in parse_rows(stream, path, expect=expect)
            )
        with closing(entries):  # type: ignore[type-var]
            for entry in entries:
                yield entry
                if progress:
                    show(position())


@contextmanager
def _progress_bar(path: Path, wanted: bool) -> Iterator[Callable[[int], object]]:
    if not wanted:
        yield lambda _: None
        return
    with requires_extra("archive"):
        from tqdm import tqdm

    with tqdm(desc=path.name, total=path.stat().st_size, unit="B", unit_scale=True, leave=False) as bar:
        yield lambda position: bar.update(position - bar.n)


def _parquet_entries(stream: io.BufferedReader, path: Path, expect: Collection[str]) -> Entries:
    with requires_extra("archive"):
        import pyarrow  # type: ignore[import-untyped]
        from pyarrow import parquet

    wanted = {column_key(name) for column in expect for name in (column, column.partition(".")[0])}
    try:
        table = parquet.ParquetFile(stream, buffer_size=1 << 20)
        names = table.schema_arrow.names
        unread = dict.fromkeys(names)  # still listed when a column is not found
        batches = table.iter_batches(
            _PARQUET_BATCH_ROWS, columns=[name for name in names if column_key(name) in wanted]
        )
        rows = chain.from_iterable(_in_microseconds(batch).to_pylist() for batch in batches)
        for number, row in enumerate(rows, start=1):
            yield Entry(f"{path}, row {number}", unread | row)
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise RowError(f"{path} is not readable as Parquet: {error}") from None


def _in_microseconds(batch: Any) -> Any:
    """Python's datetimes hold no nanoseconds. Rounding up never makes a capture visible early."""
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


def _archive_entries(path: Path) -> Entries:
    with closing(FORMAT.open(path, "ro")) as connection:
        rows = connection.execute("SELECT url, title, text, crawled, published FROM captures ORDER BY id")
        for number, row in enumerate(rows, start=1):
            times = [None if time is None else from_microseconds(time) for time in row[3:]]
            yield Entry(f"{path}, capture {number}", dict(zip(FIELDS, [*row[:3], *times], strict=True)))
