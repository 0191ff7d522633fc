"""Taking entries into an archive, all or nothing."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import chain

from backsearch._errors import BackSearchWarning, RowError
from backsearch.archive._capture import Capture
from backsearch.archive._index import Writer
from backsearch.archive._ingest.entry import FILTERED, NO_PAGE, Entries, Entry
from backsearch.archive._ingest.reader import CaptureReader
from backsearch.archive._reports import AddReport

_SHORT_WRITE_CHARS = 2_000_000


class Ingest:
    """One import: reads captures from entries, hands them to a writer, and reports what it left out."""

    def __init__(self, reader: CaptureReader, *, skip_bad: bool) -> None:
        self._reader = reader
        self._skip_bad = skip_bad
        self._skipped: list[str] = []
        self._ignored = 0
        self._filtered = 0

    def run(self, entries: Entries, adding: Callable[..., AbstractContextManager[Writer]]) -> AddReport:
        """`adding(long=...)` opens the transaction."""
        captures = self._captures(entries)
        # Read ahead, to learn whether this is a long write, which must not lock readers out.
        head, chars = [], 0
        for entry, capture in captures:
            head.append((entry, capture))
            chars += len(capture.url) + len(capture.title) + len(capture.text)
            if chars > _SHORT_WRITE_CHARS:
                break
        with adding(long=chars > _SHORT_WRITE_CHARS) as writer:
            revisits = []
            for entry, capture in chain(head, captures):
                if entry.revisit:  # its original may come later
                    revisits.append((entry.payload, capture))
                    continue
                writer.add(capture)
                if entry.payload:
                    writer.remember_payload(entry.payload, capture)
            for payload, visit in revisits:
                if revisited := writer.revisited(payload, visit):
                    writer.add(revisited)
                else:
                    self._ignored += 1
            if (writer.added or writer.duplicates) and self._reader.never_found:
                column = self._reader.columns[min(self._reader.never_found)]
                raise RowError(f"No row has a column named {column!r}. Nothing was added.")
        if writer.tied and not isinstance(head[0][0].document, Mapping):  # as loaders and splitters make them
            warnings.warn(
                f"{writer.tied} documents have the source and date of another, and only one of each such "
                "group can be found. Add whole documents, or give each part its own url, like a.pdf#page=2.",
                BackSearchWarning,
                stacklevel=4,
            )
        return AddReport(
            writer.added, writer.duplicates, tuple(self._skipped), self._ignored, writer.tied, self._filtered
        )

    def _captures(self, entries: Entries) -> Iterator[tuple[Entry, Capture]]:
        for entry in entries:
            if isinstance(entry, RowError):
                self._reject(entry)
            elif entry.document is NO_PAGE:
                self._ignored += 1
            elif entry.document is FILTERED:
                self._filtered += 1
            else:
                try:
                    capture = self._reader.read(entry.document)
                except ValueError as reason:
                    self._reject(RowError(f"{entry.where}: {reason}."))
                else:
                    yield entry, capture

    def _reject(self, error: RowError) -> None:
        if not self._skip_bad:
            raise RowError(f"{error} Nothing was added.") from None
        self._skipped.append(str(error))
