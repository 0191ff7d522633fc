"""Entries from Parquet files."""

import io
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

from backsearch._errors import RowError
from backsearch._rows import column_key
from backsearch._support.extras import requires_extra
from backsearch.archive._ingest.entry import Entries, Entry

_BATCH_ROWS = 128


def parquet_entries(stream: io.BufferedReader, path: Path, expect: Collection[str]) -> Entries:
    """One entry for each row. Only the columns in `expect` are read from the file."""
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
            yield Entry(f"{path}, row {number}", unread | row)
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
