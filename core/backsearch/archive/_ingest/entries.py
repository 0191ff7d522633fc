"""The entries of a list of documents, and of each kind of file that can be imported."""

import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from backsearch._errors import ConfigurationError, RowError
from backsearch._rows import local_file, open_binary, parse_rows
from backsearch._support.progress import ProgressBar
from backsearch.archive._capture import from_microseconds
from backsearch.archive._format import FORMAT
from backsearch.archive._ingest.entry import FILTERED, Entries, Entry
from backsearch.archive._ingest.parquet import parquet_entries
from backsearch.archive._ingest.reader import FIELDS, CaptureReader

# A few documents typed into a program often have round times, and are no sign of a dump of whole days.
_FEWEST_DOCUMENTS_TO_JUDGE = 20


def document_entries(documents: Iterable[object], reader: CaptureReader) -> Entries:
    """The entries of the argument of `Archive.add`."""
    if isinstance(documents, Mapping | str | os.PathLike) or not isinstance(documents, Iterable):
        raise ConfigurationError("add() takes a list of documents. For a file, use import_file().")

    def entries() -> Entries:
        for number, document in enumerate(documents, start=1):
            yield _filtered(Entry(f"Document {number}", document), reader)
        reader.times.warn_and_reset("The documents", fewest_midnights=_FEWEST_DOCUMENTS_TO_JUDGE)

    return entries()


def import_entries(
    paths: Sequence[str | os.PathLike[str]],
    reader: CaptureReader,
    *,
    into: Path,
    encoding: str | None = None,
    progress: bool = False,
) -> Generator[Entry | RowError, None, None]:
    """The entries of several files, for the archive at `into`. The paths are checked before any is read."""
    files = [local_file(path) for path in paths]
    for file in files:
        if not file.exists():
            raise ConfigurationError(f"There is no file at {file}.")
        if into.exists() and file.samefile(into):
            raise ConfigurationError(f"{file} is the archive itself.")
    return (
        entry for file in files for entry in file_entries(file, reader, encoding=encoding, progress=progress)
    )


def file_entries(
    path: Path, reader: CaptureReader, *, encoding: str | None = None, progress: bool
) -> Entries:
    """The entries of one file, whose format is told by its content."""
    expect = [reader.columns.get(field, field) for field in FIELDS]
    with (
        open_binary(path) as (stream, position),
        ProgressBar(path.stat().st_size, "B", shown=progress, extra="archive", label=path.name) as bar,
    ):
        head = stream.peek()
        if is_warc := head.startswith(b"WARC/"):
            from backsearch.archive._ingest.warc import warc_entries

            entries = warc_entries(stream, str(path), reader.domains)
        elif head.startswith(b"PAR1"):
            entries = parquet_entries(stream, path, expect)
        elif head.startswith(b"SQLite format 3"):
            entries = _archive_entries(path)
        else:
            entries = (
                row if isinstance(row, RowError) else Entry(f"{path}, line {row.line}", row.values)
                for row in parse_rows(stream, path, expect=expect, encoding=encoding)
            )
        with closing(entries):  # type: ignore[type-var]
            for entry in entries:
                yield _filtered(entry, reader)
                if progress:
                    bar.move_to(position())
    # A crawler's times are real instants, even if they fall on midnight.
    reader.times.warn_and_reset(str(path), fewest_midnights=None if is_warc else 1)


def _filtered(entry: Entry | RowError, reader: CaptureReader) -> Entry | RowError:
    if isinstance(entry, Entry) and reader.is_filtered(entry.document):
        return Entry(entry.where, FILTERED)
    return entry


def _archive_entries(path: Path) -> Entries:
    with closing(FORMAT.open(path, "ro")) as connection:
        # The digests come along, so that a later revisit record still finds its original.
        payloads = dict(connection.execute("SELECT capture, digest FROM payloads"))
        rows = connection.execute("SELECT id, url, title, text, crawled, published FROM captures ORDER BY id")
        for number, (capture_id, *row) in enumerate(rows, start=1):
            times = [None if time is None else from_microseconds(time) for time in row[3:]]
            document = dict(zip(FIELDS, [*row[:3], *times], strict=True))
            yield Entry(f"{path}, capture {number}", document, payloads.get(capture_id))
