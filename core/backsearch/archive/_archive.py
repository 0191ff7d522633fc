"""The `Archive` class."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._domains import DomainFilter, host_of
from backsearch._errors import ConfigurationError, NoCaptureError
from backsearch._models import Hit, Page, SearchResult
from backsearch.archive._captures import Capture, CaptureReader, from_microseconds, to_microseconds
from backsearch.archive._index import Index
from backsearch.archive._passages import excerpts, snippet
from backsearch.archive._reports import AddReport
from backsearch.archive._store import Store
from backsearch.archive._terms import query_terms
from backsearch.archive._writer import Writer

_SHORT_WRITE_CHARS = 2_000_000
_CAPTURE = "SELECT url, title, text, crawled, published FROM captures"


class Archive:
    def __init__(self, path: str | os.PathLike[str], *, create: bool = True) -> None:
        self._store = Store(Path(path).expanduser().absolute())
        self._index: Index | None = None
        if create:
            self._store.create()
        with self._store.reading():
            pass

    @property
    def path(self) -> Path:
        return self._store.path

    def add(self, documents: Iterable[object]) -> AddReport:
        reader = CaptureReader.from_options(None, None)
        try:
            captures = [reader.read(document) for document in documents]
        except ValueError as reason:
            raise ConfigurationError(f"Cannot add a document: {reason}.") from None
        with self._store.writing(long=False) as connection:
            writer = Writer(connection, None)
            for capture in captures:
                writer.add(capture)
            writer.finish()
        return AddReport(writer.added, writer.duplicates)

    def search(
        self,
        query: str,
        *,
        as_of: CutoffLike,
        k: int = 5,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
        mode: str | None = None,
    ) -> SearchResult:
        cutoff = Cutoff.parse(as_of)
        domains = DomainFilter(
            DomainFilter.parse(allowed_domains, None).allowed,
            DomainFilter.parse(None, blocked_domains).blocked,
        )
        with self._indexed() as (connection, index):
            view = index.view(to_microseconds(cutoff.instant))
            scores, weights = index.bm25(connection, view, query_terms(query))
            ranking = index.best(scores, index.admitted(connection, view, domains) & (scores > 0), k)
            found = [
                (Capture(*connection.execute(f"{_CAPTURE} WHERE id = ?", (capture,)).fetchone()), score)
                for capture, score in ranking
            ]
        hits = [
            Hit(**_described(capture), snippet=snippet(capture.text, weights), score=score)
            for capture, score in found
        ]
        return SearchResult(query=query, as_of=cutoff, hits=hits, mode="bm25")

    def fetch(self, url: str, *, as_of: CutoffLike, prompt: str | None = None) -> Page:
        cutoff = Cutoff.parse(as_of)
        with self._store.reading() as connection:
            row = connection.execute(
                f"{_CAPTURE} WHERE url = ? AND crawled <= ? ORDER BY crawled DESC, digest DESC LIMIT 1",
                (url, to_microseconds(cutoff.instant)),
            ).fetchone()
        if row is None:
            raise NoCaptureError(f"The archive has no capture of that URL on or before {cutoff}.")
        capture = Capture(*row)
        summary = excerpts(capture.text, prompt) if prompt else None
        kind: Literal["excerpts"] | None = "excerpts" if summary else None
        return Page(
            **_described(capture), as_of=cutoff, text=capture.text, summary=summary, summary_kind=kind
        )

    def span(self) -> tuple[datetime, datetime] | None:
        with self._indexed() as (_, index):
            return index.span and (from_microseconds(index.span[0]), from_microseconds(index.span[1]))

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), create=False), (self.path,)

    @contextmanager
    def _indexed(self) -> Iterator[tuple[sqlite3.Connection, Index]]:
        with self._store.reading() as connection:
            (revision,) = connection.execute("SELECT value FROM settings WHERE name = 'revision'").fetchone()
            if self._index is None or self._index.settings["revision"] != revision:
                self._index = Index(connection)
            yield connection, self._index


def _described(capture: Capture) -> dict[str, Any]:
    return {
        "url": capture.url,
        "title": capture.title,
        "host": host_of(capture.url),
        "crawl_date": from_microseconds(capture.crawled),
        "publish_date": None if capture.published is None else from_microseconds(capture.published),
    }
