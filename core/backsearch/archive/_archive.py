"""The `Archive` class."""

import os
import sqlite3
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from copy import copy
from datetime import date, datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import Any, Self, Unpack, overload

from backsearch._block.block import current_block
from backsearch._block.failing import guard
from backsearch._block.records import count, record_evidence, record_source
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._dates import format_instant
from backsearch._errors import BackSearchWarning, ConfigurationError, InvalidRequestError, NoCaptureError
from backsearch._models import Page, SearchResult
from backsearch._support.domains import host_of
from backsearch._support.options import SearchOptions, read_text
from backsearch._support.sqlite import format_version
from backsearch._text.passages import excerpts
from backsearch.archive import _changes
from backsearch.archive._arguments import read_cutoff, read_removal, read_search, read_texts
from backsearch.archive._documents import listed_items
from backsearch.archive._embeddings import Embedder, load_embedder
from backsearch.archive._files import FileImport
from backsearch.archive._format import (
    ArchiveInfo,
    Capture,
    Settings,
    capture_in_force,
    fingerprint_at,
    from_microseconds,
    read_bookmarks,
    to_microseconds,
)
from backsearch.archive._ingest import (
    AddReport,
    CaptureReader,
    ImportItems,
    ImportOptions,
    Ingest,
    TimeReader,
)
from backsearch.archive._search import Index, find_matches
from backsearch.archive._store import Store
from backsearch.sources import Document, FetchRequest, SearchRequest, Source

_DEFAULT_MODEL = "all-MiniLM-L6-v2"

_PathLike = str | os.PathLike[str]


class Archive(Source):
    """Dated captures in one SQLite file. Adding later ones never changes a result at an earlier cutoff.

    An archive is safe across threads and forks, needs no closing, and pickles as its path.

    Args:
        path: The archive's file.
        create: Whether to create the file if it is missing. Otherwise that is an error.
        hybrid: `True`, or an embedding model's name or folder, makes a new archive store embeddings.
            The archive remembers its model, so this is needed only once.
    """

    name = "archive"
    ranks_with_hindsight = False
    applies_recency = True

    _model: Embedder | None

    def __init__(self, path: _PathLike, *, create: bool = True, hybrid: bool | _PathLike = False) -> None:
        self.__setstate__((Path(path).expanduser().absolute(), "hybrid"))
        if hybrid:
            self._model = load_embedder(_DEFAULT_MODEL if hybrid is True else os.fspath(hybrid))
        if create:
            self._store.create()
        with self._store.reading() as connection:
            settings = Settings.read(connection, self.path)
        if self._model and not settings.model:
            self.add([])  # records the model, or refuses
        if problem := settings.tokenizer_problem():
            warnings.warn(problem, BackSearchWarning, stacklevel=2)

    @property
    def path(self) -> Path:
        """The archive's file, as an absolute path."""
        return self._store.path

    def add(
        self,
        documents: Iterable[object],
        *,
        skip_bad: bool = False,
        progress: bool = False,
        **options: Unpack[ImportOptions],
    ) -> AddReport:
        """Add documents: all of them or, on any error, none.

        Args:
            documents: Dicts, or LangChain or LlamaIndex documents. A run of those with one source and date,
                such as the pages of a PDF, is joined into one capture.
            skip_bad: Leave out bad documents and list them in the report, rather than raise.
            progress: Show a progress bar while embedding.
            columns: Your own names for `url`, `title`, `text`, `crawl_date` and `publish_date`, such as
                `{"text": "body"}`.
            date: The `crawl_date` of documents that have none, or `"modified"` for the time of their file.
            tz: The time zone of times that have no offset.
            date_order: `"day-first"` or `"month-first"`, for dates such as 01/05/2026.
            midnight_is_day: Whether a capture time of exactly midnight stands for that whole day. By default
                it does, except where times are real: in a WARC file, a git history or another archive.
            allowed_domains: Add only documents from these domains and their subdomains.
            blocked_domains: Leave out documents from these domains and their subdomains.
        """
        if isinstance(documents, Mapping | str | os.PathLike) or not isinstance(documents, Iterable):
            raise ConfigurationError("add() takes a list of documents. For a file, use import_file().")
        reader = CaptureReader(**options)
        return self._ingest(listed_items(documents, reader), reader, skip_bad, progress)

    def import_file(
        self,
        path: _PathLike,
        *more_paths: _PathLike,
        git: bool = False,
        prefix: str | None = None,
        encoding: str | None = None,
        skip_bad: bool = False,
        progress: bool = False,
        **options: Unpack[ImportOptions],
    ) -> AddReport:
        """Add the documents in files or folders: all of them or, on any error, none.

        Args:
            path: A Markdown, text or HTML file, or a folder of them; a JSON Lines, JSON, CSV, TSV, Parquet,
                WARC or WET file; or another archive.
            more_paths: More such files or folders.
            git: Add every version in the folder's git history, dated by its commit, and withdraw the files
                that were deleted or renamed. A later call adds only the new commits.
            prefix: What to put in place of the folder in its files' URLs. By default a file's URL is its
                path from the current folder or, with `git`, from the top of the repository.
            encoding: The encoding of text files that are not Unicode, such as `"cp1252"`.
            skip_bad: As in `add`.
            progress: Show progress bars while reading and embedding.
            options: The other options of `add`. Markdown, text and HTML files need `date` or `git`.
        """
        if git and (options.get("date") is not None or options.get("columns")):
            raise ConfigurationError(
                "A git history dates and names its files, so it takes no date or columns."
            )
        reader = CaptureReader(**options)
        with self._store.reading() as connection:
            files = FileImport(reader, git, prefix, encoding, progress, read_bookmarks(connection))
        with closing(files.items([path, *more_paths], into=self.path)) as items:
            return self._ingest(items, reader, skip_bad, progress)

    def withdraw(self, url: str | Iterable[str], *, on: str | date, tz: str | tzinfo | None = None) -> None:
        """End a document's time in force. From then on it is neither found nor fetched.

        Results at earlier cutoffs stay as they are, and a later capture brings the document back.

        Args:
            url: The URL, exactly as it was added, or several. Each must have a capture by that date.
            on: When it was withdrawn, read as a `crawl_date` is: a day counts from its end.
            tz: The time zone of a time that has no offset.
        """
        try:
            time = TimeReader(tz, None, None).captured(on, name="the date")
        except ValueError as reason:
            raise ConfigurationError(f"Cannot withdraw: {reason}.") from None
        with _changes.adding(self._store, self._model, long=False, progress=False) as writer:
            for each in read_texts(url, "A URL"):
                if not writer.withdraw(each, time):
                    raise NoCaptureError(
                        f"The archive has no capture of {each!r} on or before {on}, so nothing was "
                        "withdrawn. A URL must be exactly as it was added."
                    )

    def versions(self) -> tuple[tuple[str, datetime, bool], ...]:
        """Every version there has been, as `(url, known_from, withdrawn)`, in order of URL and time."""
        with self._indexed() as (connection, _, index):
            return index.versions(connection)

    def captures(self) -> Iterator[dict[str, str]]:
        """Every version's `url`, `title`, `text`, `crawl_date` and any `publish_date`, whatever the cutoff.

        This is for filling a vector store, whose retriever then takes the archive as its `versions`.
        """
        for url, known_from, _ in self.versions():
            # One read for each, so that a slow caller keeps no writer waiting.
            with self._store.reading() as connection:
                capture = capture_in_force(connection, url, to_microseconds(known_from))
            if capture:
                times = {"crawl_date": capture.crawled, "publish_date": capture.published}
                dates = {
                    name: format_instant(from_microseconds(at))
                    for name, at in times.items()
                    if at is not None
                }
                yield {"url": url, "title": capture.title, "text": capture.text, **dates}

    def remove(self, *, urls: Iterable[str] | None = None, domains: Iterable[str] | None = None) -> int:
        """Erase captures from the file, and return how many. Results are then as if they were never added.

        This rewrites the whole file, so remove everything in one call.

        Args:
            urls: Remove every capture of these URLs, which must match exactly.
            domains: Remove every capture from these domains and their subdomains.
        """
        return _changes.remove(self._store, *read_removal(urls, domains))

    def upgrade(self, *, progress: bool = False) -> None:
        """Index the captures again as a new archive would, all or nothing. Results may change.

        A hybrid archive of format 1 gets an embedding for every passage.

        Args:
            progress: Show a progress bar while embedding.
        """
        _changes.upgrade(self._store, self._model, progress=progress)

    @overload
    def search(self, request: SearchRequest, /) -> Document: ...

    @overload
    def search(
        self, query: str, *, as_of: CutoffLike, mode: str | None = None, **options: Unpack[SearchOptions]
    ) -> SearchResult: ...

    def search(
        self,
        query: str | SearchRequest,
        *,
        as_of: CutoffLike | None = None,
        mode: str | None = None,
        **options: Unpack[SearchOptions],
    ) -> SearchResult | Document:
        """Search the latest capture of each URL at a cutoff. Inside a block, the hits are evidence.

        Args:
            query: Any text. There are no operators. A client gives a `SearchRequest`, as to any source.
            as_of: The cutoff. It may not be later than that of an enclosing `as_of` block.
            k: The most hits to return.
            allowed_domains: Return only hits from these domains and their subdomains.
            blocked_domains: Return no hits from these domains and their subdomains.
            mode: `"hybrid"` (the default), `"dense"` or `"bm25"`. Without embeddings, all mean `"bm25"`.
            max_age_days: Return only documents that are at most this old at the cutoff. Age runs from
                `publish_date` where that is known and earlier, and otherwise from `crawl_date`.
            half_life_days: Prefer recent documents, by halving a score for each such period of age.
        """
        if isinstance(query, SearchRequest):
            self._require_captures()
            return self._find_hits(query, self._mode)
        if mode not in (None, "hybrid", "dense", "bm25"):
            raise InvalidRequestError("mode must be hybrid, dense or bm25.")
        cutoff = read_cutoff(as_of)
        request = read_search(query, cutoff, **options)
        result = SearchResult(query=request.query, as_of=cutoff, **self._find_hits(request, mode or "hybrid"))
        served = [(hit.url, hit.title, hit.crawl_date, hit.snippet) for hit in result.hits]
        self._record("searches", served, cutoff, request.query)
        return result

    @overload
    def fetch(self, request: FetchRequest, /) -> Document | None: ...

    @overload
    def fetch(self, url: str, *, as_of: CutoffLike, prompt: str | None = None) -> Page: ...

    def fetch(
        self, url: str | FetchRequest, *, as_of: CutoffLike | None = None, prompt: str | None = None
    ) -> Page | Document | None:
        """Return the latest capture of a URL at a cutoff, or raise `NoCaptureError`.

        Args:
            url: The URL, exactly as it was added. A client gives a `FetchRequest`, as to any source.
            as_of: The cutoff. It may not be later than that of an enclosing `as_of` block.
            prompt: What you want from the page. The passages that match it best are put in `summary`.
        """
        if isinstance(url, FetchRequest):
            self._require_captures()
            return self._find_page(url)
        cutoff = read_cutoff(as_of)
        prompt = read_text(prompt, "prompt") if prompt else None
        found = self._find_page(FetchRequest(read_text(url, "url"), cutoff, prompt))
        if found is None:
            self._record("failed_fetches", [], cutoff, None)
            raise NoCaptureError(f"The archive has no capture of that URL on or before {cutoff}.")
        page = Page(**found, as_of=cutoff)
        self._record("fetches", [(page.url, page.title, page.crawl_date, page.text)], cutoff, None)
        return page

    def in_mode(self, mode: str) -> Self:
        """This archive, ranking in a client's `mode`. Other clients of it keep their own."""
        if mode == self._mode:
            return self
        other = copy(self)
        vars(other).update(vars(self), _mode=mode)
        return other

    @property
    def location(self) -> str:
        """The archive's file, for a backtest's manifest."""
        return str(self.path)

    def replay_key(self) -> Mapping[str, Any]:
        """The file's name and the ranking mode. Its folder is left out, since a colleague's will differ."""
        return {"file": self.path.name, "mode": self._mode}

    def coverage(self) -> tuple[date, date] | None:
        """The days of the first and last captures, or `None` if there are none."""
        span = self.span()
        return span and (span[0].date(), span[1].date())

    def fingerprint(self, as_of: CutoffLike) -> str:
        """A hash of the captures visible at a cutoff, whatever order they were added in.

        Args:
            as_of: The cutoff.
        """
        # A connection of its own, so that searches on other threads do not wait for this scan.
        with closing(Store(self.path)) as store, store.reading() as connection:
            return fingerprint_at(connection, to_microseconds(Cutoff.parse(as_of).instant))

    def span(self) -> tuple[datetime, datetime] | None:
        """The times of the first and last captures, or `None` if there are none."""
        with self._indexed() as (_, _, index):
            return _span(index)

    def info(self) -> ArchiveInfo:
        """What the archive holds, and how it was built."""
        with self._indexed() as (connection, settings, index):
            first, last = _span(index) or (None, None)
            hosts = index.captures_by_host(connection)
            return ArchiveInfo(
                captures=sum(hosts.values()),
                urls=index.urls,
                first_capture=first,
                last_capture=last,
                hosts=hosts,
                embedding_model=settings.model,
                format_version=format_version(connection),
                tokenizer=settings.tokenizer,
                embedded=("passages" if settings.by_passage else "openings") if settings.model else None,
                withdrawals=index.withdrawals,
            )

    def close(self) -> None:
        """Close the file. A later call opens it again."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[Path, str]:
        return self.path, self._mode

    def __setstate__(self, state: tuple[Path, str]) -> None:
        # The file opens on first use, since an error while unpickling would break a whole process pool.
        path, self._mode = state
        self._store = Store(path)
        self._loaded: tuple[Settings, Index] | None = None
        self._model = None

    def __repr__(self) -> str:
        return f"Archive({str(self.path)!r})"

    def _find_hits(self, request: SearchRequest, mode: str) -> dict[str, Any]:
        with self._indexed() as (connection, settings, index):
            _require_finished_pulls(settings, request.cutoff)
            embedder = None if mode == "bm25" else settings.embedder(self._model)
            matches = find_matches(connection, index, request, mode, embedder, by_passage=settings.by_passage)
        hits = [
            {**_fields(found.capture, request.cutoff), "snippet": found.snippet, "score": found.score}
            for found in matches
        ]
        return {"hits": hits, "mode": mode if embedder else "bm25"}

    def _find_page(self, request: FetchRequest) -> dict[str, Any] | None:
        with self._store.reading() as connection:
            _require_finished_pulls(Settings.read(connection, self.path), request.cutoff)
            capture = capture_in_force(connection, request.url, to_microseconds(request.cutoff.instant))
        if capture is None:
            return None
        summary = excerpts(capture.text, request.prompt) if request.prompt else None
        return {
            **_fields(capture, request.cutoff),
            "text": capture.text,
            "summary": summary,
            "summary_kind": "excerpts" if summary else None,
        }

    def _require_captures(self) -> None:
        """An empty archive would answer a client's every question with "no results"."""
        if self.span() is None:
            raise ConfigurationError(
                f"The archive at {self.path} is empty, so it cannot be searched. Add captures with "
                "`backsearch archive add`. If an import was interrupted, run it again."
            )

    def _record(
        self, counter: str, served: list[tuple[str, str, datetime, str]], cutoff: Cutoff, query: str | None
    ) -> None:
        """Tell the enclosing blocks of a direct call. A client does this for its own."""
        if current_block() is not None:
            count(counter)
            record_source((self.name, self.location), self)
            record_evidence(served, cutoff, query, self.name)

    @contextmanager
    def _indexed(self) -> Iterator[tuple[sqlite3.Connection, Settings, Index]]:
        """Read the file, loading its index again if it has changed."""
        with self._store.reading() as connection:
            settings = Settings.read(connection, self.path)
            if self._loaded is None or self._loaded[0] != settings:
                self._loaded = settings, Index(connection)
            yield connection, *self._loaded

    def _ingest(self, items: ImportItems, reader: CaptureReader, skip_bad: bool, progress: bool) -> AddReport:
        adding = partial(_changes.adding, self._store, self._model, progress=progress)
        return Ingest(reader, skip_bad=skip_bad).run(items, adding)


def _require_finished_pulls(settings: Settings, cutoff: Cutoff) -> None:
    if problem := settings.pull_problem(cutoff.instant.date()):
        with guard():  # so that the block fails even if the caller swallows this
            raise ConfigurationError(problem)


def _span(index: Index) -> tuple[datetime, datetime] | None:
    return index.span and (from_microseconds(index.span[0]), from_microseconds(index.span[1]))


def _fields(capture: Capture, cutoff: Cutoff) -> dict[str, Any]:
    """What hits and pages have in common. A publication time after the cutoff is left out."""
    published = None if capture.published is None else from_microseconds(capture.published)
    return {
        "url": capture.url,
        "title": capture.title,
        "host": host_of(capture.url),
        "crawl_date": from_microseconds(capture.crawled),
        "publish_date": published if published and published <= cutoff.instant else None,
        "source": "archive",
    }
