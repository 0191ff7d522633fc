"""The `Archive` class."""

import os
import sqlite3
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime, tzinfo
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from backsearch._block import require_within_block
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._errors import BackSearchWarning, ConfigurationError, InvalidRequestError, NoCaptureError
from backsearch._models import Hit, Page, SearchResult
from backsearch._support.domains import DomainFilter, host_of
from backsearch._support.passages import excerpts, snippet
from backsearch._support.terms import query_terms, tokenizer_version
from backsearch._support.text import read_text
from backsearch.archive._capture import Capture, from_microseconds, to_microseconds
from backsearch.archive._index import Embedder, Index, Ranking, load_embedder
from backsearch.archive._ingest import CaptureReader, Entries, Entry, Ingest, file_entries
from backsearch.archive._reports import AddReport, ArchiveInfo
from backsearch.archive._store import Store

_DEFAULT_MODEL = "all-MiniLM-L6-v2"
_FUSION_DEPTH = 1000
_CAPTURE = "SELECT url, title, text, crawled, published FROM captures"
_REBUILD = "Import it into a new archive: backsearch archive add NEW OLD"

_PathLike = str | os.PathLike[str]


class Archive:
    """Dated captures in one SQLite file. Adding later ones never changes a result at an earlier cutoff.

    The file is created if missing, unless `create=False`. `hybrid=True`, or a model's name or folder,
    makes a new archive store embeddings, which it then goes on doing by itself. An archive is safe
    across threads and forks, needs no closing, and pickles as its path.
    """

    def __init__(self, path: _PathLike, *, create: bool = True, hybrid: bool | _PathLike = False) -> None:
        self._store = Store(Path(path).expanduser().absolute())
        self._index: Index | None = None
        self._model: Embedder | None = None
        if hybrid:
            self._model = load_embedder(_DEFAULT_MODEL if hybrid is True else os.fspath(hybrid))
        if create:
            self._store.create()
        with self._store.reading() as connection:
            settings = _settings(connection)
        if self._model and "model" not in settings:
            self.add([])  # records the model, or refuses
        if problem := self._tokenizer_problem(settings):
            warnings.warn(problem, BackSearchWarning, stacklevel=2)

    @property
    def path(self) -> Path:
        return self._store.path

    def add(
        self,
        documents: Iterable[object],
        *,
        columns: Mapping[str, str] | None = None,
        tz: str | tzinfo | None = None,
        skip_bad: bool = False,
    ) -> AddReport:
        """Add dicts, or LangChain or LlamaIndex documents: all of them or, on any error, none.

        `columns` maps `url`, `title`, `text`, `crawl_date` and `publish_date` to your own names. `tz` is
        the zone of times that have no offset. `skip_bad` leaves out bad documents and reports them.
        """
        if isinstance(documents, Mapping | str | os.PathLike) or not isinstance(documents, Iterable):
            raise ConfigurationError("add() takes a list of documents. For a file, use import_file().")
        entries = (Entry(f"Document {number}", item) for number, item in enumerate(documents, start=1))
        return self._ingest(entries, CaptureReader.from_options(columns, tz), skip_bad)

    def import_file(
        self,
        path: _PathLike,
        *more_paths: _PathLike,
        columns: Mapping[str, str] | None = None,
        tz: str | tzinfo | None = None,
        skip_bad: bool = False,
        progress: bool = False,
    ) -> AddReport:
        """Like `add`, from JSON Lines, JSON, CSV, TSV, Parquet, WARC or WET files, or another archive."""
        reader = CaptureReader.from_options(columns, tz)
        files = [Path(file).expanduser() for file in (path, *more_paths)]
        for file in files:
            if not file.exists():
                raise ConfigurationError(f"There is no file at {file}.")
            if self.path.exists() and file.samefile(self.path):
                raise ConfigurationError(f"{file} is the archive itself.")
        entries = (entry for file in files for entry in file_entries(file, reader, progress=progress))
        with closing(entries):
            return self._ingest(entries, reader, skip_bad)

    def search(
        self,
        query: str,
        *,
        as_of: CutoffLike,
        k: int = 5,
        allowed_domains: Iterable[str] | None = None,
        blocked_domains: Iterable[str] | None = None,
        mode: str | None = None,
        max_age_days: float | None = None,
        half_life_days: float | None = None,
    ) -> SearchResult:
        """The best of the latest captures at the cutoff. Without embeddings, every mode is `bm25`."""
        cutoff, query = _within_block(as_of), read_text(query, "query")
        if not isinstance(k, int) or k < 1:
            raise InvalidRequestError("k must be a whole number, 1 or more.")
        if mode not in (None, "hybrid", "dense", "bm25"):
            raise InvalidRequestError("mode must be hybrid, dense or bm25.")
        allowed = DomainFilter.parse(allowed_domains, None).allowed
        domains = DomainFilter(allowed, DomainFilter.parse(None, blocked_domains).blocked)
        with self._indexed() as (connection, index):
            embedder = None if mode == "bm25" else self._embedder(index.settings)
            mode = (mode or "hybrid") if embedder else "bm25"
            view = index.view(to_microseconds(cutoff.instant))
            admitted = index.admitted(connection, view, domains)
            scores, weights = index.bm25(connection, view, query_terms(query))
            if max_age_days is not None:
                admitted = admitted & (index.ages(connection, view) <= max_age_days)
            if half_life_days is not None:
                scores = scores * 0.5 ** (index.ages(connection, view).clip(min=0) / half_life_days)
            depth = max(k, _FUSION_DEPTH) if mode == "hybrid" else k
            rankings: list[Ranking] = []
            if mode != "dense":
                rankings.append(index.best(scores, admitted & (scores > 0), depth))
            if embedder:
                rankings.append(
                    index.best(index.similarities(connection, embedder.embed(query)), admitted, depth)
                )
            found = [
                (Capture(*connection.execute(f"{_CAPTURE} WHERE id = ?", (capture,)).fetchone()), score)
                for capture, score in (index.fused(rankings, k) if mode == "hybrid" else rankings[0])
            ]
        hits = [
            Hit(**_described(capture, cutoff), snippet=snippet(capture.text, weights), score=score)
            for capture, score in found
        ]
        return SearchResult(query=query, as_of=cutoff, hits=hits, mode=mode)

    def fetch(self, url: str, *, as_of: CutoffLike, prompt: str | None = None) -> Page:
        """The latest capture of a URL at the cutoff. A `prompt` puts the best passages in `summary`."""
        cutoff = _within_block(as_of)
        with self._store.reading() as connection:
            row = connection.execute(
                f"{_CAPTURE} WHERE url = ? AND crawled <= ? ORDER BY crawled DESC, digest DESC LIMIT 1",
                (read_text(url, "url"), to_microseconds(cutoff.instant)),
            ).fetchone()
        if row is None:
            raise NoCaptureError(f"The archive has no capture of that URL on or before {cutoff}.")
        capture = Capture(*row)
        summary = excerpts(capture.text, read_text(prompt, "prompt")) if prompt else None
        return Page(
            **_described(capture, cutoff),
            as_of=cutoff,
            text=capture.text,
            summary=summary,
            summary_kind="excerpts" if summary else None,
        )

    def fingerprint(self, as_of: CutoffLike) -> str:
        """A hash of the captures visible at the cutoff, whatever order they were added in."""
        with self._store.reading() as connection:
            rows = connection.execute(
                "SELECT url, digest FROM captures WHERE crawled <= ? ORDER BY url, crawled, digest",
                (to_microseconds(Cutoff.parse(as_of).instant),),
            )
            return sha256(b"".join(dict(rows).values())).hexdigest()

    def span(self) -> tuple[datetime, datetime] | None:
        """The times of the first and last captures, or `None` if there are none."""
        with self._indexed() as (_, index):
            return _span(index)

    def info(self) -> ArchiveInfo:
        with self._indexed() as (connection, index):
            first, last = _span(index) or (None, None)
            hosts = index.captures_by_host(connection)
            return ArchiveInfo(
                captures=sum(hosts.values()),
                urls=index.urls,
                first_capture=first,
                last_capture=last,
                hosts=hosts,
                embedding_model=index.settings.get("model"),
                format_version=connection.execute("PRAGMA user_version").fetchone()[0],
                tokenizer=index.settings["tokenizer"],
            )

    def close(self) -> None:
        """Let go of the file. A later call opens it again."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), create=False), (self.path,)

    def __repr__(self) -> str:
        return f"Archive({str(self.path)!r})"

    @contextmanager
    def _indexed(self) -> Iterator[tuple[sqlite3.Connection, Index]]:
        with self._store.reading() as connection:
            settings = _settings(connection)
            if self._index is None or self._index.settings != settings:
                self._index = Index(connection, settings)
            yield connection, self._index

    def _ingest(self, entries: Entries, reader: CaptureReader, skip_bad: bool) -> AddReport:
        return Ingest(reader, skip_bad=skip_bad).run(entries, self._store, self._prepare_to_write)

    def _prepare_to_write(self, connection: sqlite3.Connection) -> Callable[[str], bytes] | None:
        settings = _settings(connection)
        if problem := self._tokenizer_problem(settings):
            raise ConfigurationError(problem)
        if self._model and "model" not in settings:
            if connection.execute("SELECT 1 FROM captures LIMIT 1").fetchone():
                raise ConfigurationError(
                    f"{self.path} was built without embeddings, and adding them would change its results. "
                    f"{_REBUILD} --hybrid"
                )
            settings = {"model": self._model.name, "model_sha256": self._model.checksum}
            connection.executemany("INSERT INTO settings VALUES (?, ?)", settings.items())
        embedder = self._embedder(settings)
        return embedder.embed if embedder else None

    def _embedder(self, settings: Mapping[str, str]) -> Embedder | None:
        if "model" not in settings:
            return None
        embedder = self._model or load_embedder(settings["model"])
        if embedder.checksum != settings["model_sha256"]:
            raise ConfigurationError(
                f"{self.path} was built with other weights ({settings['model']}) than {embedder.name} has. "
                f"{_REBUILD} --hybrid"
            )
        return embedder

    def _tokenizer_problem(self, settings: Mapping[str, str]) -> str | None:
        if settings["tokenizer"] == tokenizer_version():
            return None
        return (
            f"{self.path} was indexed with tokenizer {settings['tokenizer']}, and this installation has "
            f"{tokenizer_version()} (another PyStemmer?), so searches may miss some words. {_REBUILD}"
        )


def _within_block(as_of: CutoffLike) -> Cutoff:
    cutoff = Cutoff.parse(as_of)
    require_within_block(cutoff)
    return cutoff


def _settings(connection: sqlite3.Connection) -> dict[str, str]:
    return dict(connection.execute("SELECT name, value FROM settings"))


def _span(index: Index) -> tuple[datetime, datetime] | None:
    return index.span and (from_microseconds(index.span[0]), from_microseconds(index.span[1]))


def _described(capture: Capture, cutoff: Cutoff) -> dict[str, Any]:
    published = None if capture.published is None else from_microseconds(capture.published)
    return {
        "source": "archive",
        "url": capture.url,
        "title": capture.title,
        "host": host_of(capture.url),
        "crawl_date": from_microseconds(capture.crawled),
        "publish_date": published if published and published <= cutoff.instant else None,
    }
