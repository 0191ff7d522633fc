"""The three ways an archive changes, each inside one transaction: adding, removing and upgrading."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from backsearch._errors import ConfigurationError
from backsearch._support.domains import host_of
from backsearch._text.terms import TERM_BYTES, terms_of, tokenizer_version
from backsearch.archive._embeddings import Embedder, embed_new_captures
from backsearch.archive._format import (
    Capture,
    Settings,
    has_withdrawals,
    is_withdrawn,
    move_to_format,
    record_change,
    record_model,
    record_settings,
)
from backsearch.archive._segments import (
    CAPTURE_SIZE,
    FACTS,
    FULL_SIZE,
    REMOVED,
    Contents,
    add_host,
    host_ids,
    host_names,
    next_capture_id,
    read_facts,
    read_segment,
    write_segment,
)
from backsearch.archive._store import Store


class SegmentWriter:
    """Indexes captures in the order of their ids, after those that are indexed already."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.next_id = next_capture_id(connection)
        self._connection = connection
        self._host_ids: dict[str, int] = {}
        self._facts: list[tuple[int, ...]] = []
        self._terms = bytearray()
        self._size = 0

    def append(self, capture: Capture, digest: bytes, page: int) -> None:
        terms, host = terms_of(capture.title) + terms_of(capture.text), host_of(capture.url)
        if host not in self._host_ids:
            self._host_ids[host] = add_host(self._connection, host)
        length = len(terms) // TERM_BYTES
        self._append((capture.crawled, int.from_bytes(digest[:8]), page, self._host_ids[host], length), terms)

    def skip_to(self, capture_id: int) -> None:
        """Pass over the ids of removed captures."""
        while self.next_id < capture_id:
            self._append(REMOVED, b"")

    def flush(self) -> None:
        if not self._facts:
            return
        first, size = self.next_id - len(self._facts), self._size
        contents = Contents.from_terms(np.array(self._facts, FACTS), self._terms)
        self._facts, self._terms, self._size = [], bytearray(), 0
        self._host_ids.clear()
        # Merge with the last segments while they are of a like size, so that small adds leave few. Their
        # texts are not tokenized again: if a rule had changed since, so would results at earlier cutoffs.
        older = self._connection.execute("SELECT first, size FROM segments ORDER BY first DESC").fetchall()
        for older_first, older_size in older:
            if older_size > 2 * size or older_size + size > FULL_SIZE:
                break
            contents = read_segment(self._connection, older_first).followed_by(contents)
            first, size = older_first, older_size + size
        write_segment(self._connection, first, contents)

    def _append(self, facts: tuple[int, ...], terms: bytes) -> None:
        size = len(terms) // TERM_BYTES + CAPTURE_SIZE
        if self._size + size > FULL_SIZE:
            self.flush()
        self._facts.append(facts)
        self._terms += terms
        self._size += size
        self.next_id += 1


class Writer:
    """Stores and indexes new captures, and counts what became of them. Call `finish` after the last."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.added = 0
        self.duplicates = 0
        self.tied = 0
        self.withdrawn = 0
        self._connection = connection
        self._segments = SegmentWriter(connection)

    def add(self, capture: Capture, *, may_tie: bool = True) -> bool:
        """Returns `False`, and adds nothing, for a capture that ties with another version and may not."""
        url, title, text, crawled, published = capture
        execute, digest, capture_id = self._connection.execute, capture.digest(), self._segments.next_id
        page, is_tied = capture_id, False
        if known := execute("SELECT page FROM captures WHERE url = ? LIMIT 1", (url,)).fetchone():
            same_time = "SELECT 1 FROM captures WHERE url = ? AND crawled = ?"
            if execute(f"{same_time} AND digest = ?", (url, crawled, digest)).fetchone():
                self.duplicates += 1
                return True
            page, is_tied = known[0], bool(execute(f"{same_time} LIMIT 1", (url, crawled)).fetchone())
            is_tied = is_tied or is_withdrawn(self._connection, url, crawled, crawled)
        if is_tied and not may_tie:
            return False
        row = capture_id, url, crawled, digest, page, published, title, text
        execute("INSERT INTO captures VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._segments.append(capture, digest, page)
        self.added += 1
        self.tied += is_tied
        return True

    def withdraw(self, url: str, time: int) -> bool:
        """End the capture that is in force at a time. Returns `False` if the URL has no capture by then."""
        execute = self._connection.execute
        if not execute("SELECT 1 FROM captures WHERE url = ? AND crawled <= ?", (url, time)).fetchone():
            return False
        move_to_format(self._connection, 3)
        self.withdrawn += execute("INSERT OR IGNORE INTO withdrawals VALUES (?, ?)", (url, time)).rowcount
        return True

    def bookmark(self, name: str, value: str) -> None:
        record_settings(self._connection, **{name: value})

    def remember_payload(self, payload: str, capture: Capture) -> None:
        """Note the digest by which a WARC revisit record may name this capture's text."""
        self._connection.execute(
            "INSERT OR IGNORE INTO payloads "
            "SELECT ?, id FROM captures WHERE (url, crawled, digest) = (?, ?, ?)",
            (payload, capture.url, capture.crawled, capture.digest()),
        )

    def revisited(self, payload: str | None, visit: Capture) -> Capture | None:
        """A capture of the text that a revisit saw, if that text is in the archive."""
        query = "SELECT title, text, published FROM payloads JOIN captures ON id = capture"
        query += " WHERE payloads.digest = ?"
        row = self._connection.execute(query, (payload,)).fetchone()
        return None if row is None else visit._replace(title=row[0], text=row[1], published=row[2])

    def finish(self) -> None:
        self._segments.flush()


@contextmanager
def adding(store: Store, model: Embedder | None, *, long: bool, progress: bool) -> Iterator[Writer]:
    """Give a writer, and commit what it was given when the block ends. `model` is the user's choice."""
    with store.writing(long=long) as connection:
        settings = Settings.read(connection, store.path)
        if problem := settings.tokenizer_problem():
            raise ConfigurationError(problem)
        if model and not settings.model:
            _start_embedding(connection, settings, model)
            settings = Settings.read(connection, store.path)
        embedder, writer = settings.embedder(model), Writer(connection)
        yield writer
        writer.finish()
        if writer.added and embedder:
            embed_new_captures(connection, embedder, by_passage=settings.by_passage, progress=progress)
        if writer.added or writer.withdrawn:
            record_change(connection)


def _start_embedding(connection: sqlite3.Connection, settings: Settings, model: Embedder) -> None:
    if connection.execute("SELECT 1 FROM captures LIMIT 1").fetchone():
        raise ConfigurationError(
            f"{settings.path} was built without embeddings, and adding them would change its results. "
            "Import it into a new archive: backsearch archive add NEW OLD --hybrid"
        )
    move_to_format(connection, 2)
    record_model(connection, model)


def remove(store: Store, urls: Iterable[str], domains: Iterable[str]) -> int:
    # The file is rewritten even if nothing matches, so that running it again finishes a killed removal.
    with store.writing(long=True, erase=True) as connection:
        if removed := _remove_captures(connection, urls, domains):
            move_to_format(connection, 2)  # a reader of format 1 would not expect gaps in the ids
            record_change(connection)
    return removed


def _remove_captures(connection: sqlite3.Connection, urls: Iterable[str], domains: Iterable[str]) -> int:
    """Delete every capture of the URLs and domains, with all that was derived from it, and count them."""
    execute, hosts = connection.execute, read_facts(connection)["host"]
    removed = np.isin(hosts, host_ids(connection, domains))
    for url in urls:
        removed[[row[0] for row in execute("SELECT id FROM captures WHERE url = ?", (url,))]] = True

    ids = [(capture_id,) for capture_id in np.flatnonzero(removed).tolist()]
    connection.executemany("DELETE FROM captures WHERE id = ?", ids)
    connection.executemany("DELETE FROM vectors WHERE id = ?", ids)
    execute("DELETE FROM payloads WHERE capture NOT IN (SELECT id FROM captures)")
    if has_withdrawals(connection):
        execute("DELETE FROM withdrawals WHERE url NOT IN (SELECT url FROM captures)")
    unused = host_names(connection).keys() - set(np.unique(hosts[~removed]).tolist())
    connection.executemany("DELETE FROM hosts WHERE id = ?", [(host,) for host in unused])
    for first, size in execute("SELECT first, length(facts) FROM segments").fetchall():
        in_segment = removed[first : first + size // FACTS.itemsize]
        if in_segment.any():
            write_segment(connection, first, read_segment(connection, first).without(in_segment))
    return len(ids)


def upgrade(store: Store, model: Embedder | None, *, progress: bool) -> None:
    with store.writing(long=True) as connection:
        settings = Settings.read(connection, store.path)
        embedder = None if settings.by_passage else settings.embedder(model)
        move_to_format(connection, 2)
        _rebuild_index(connection)
        record_settings(connection, tokenizer=tokenizer_version())
        if embedder:
            connection.execute("DELETE FROM vectors")
            embed_new_captures(connection, embedder, by_passage=True, progress=progress)
            record_model(connection, embedder)
        record_change(connection)


def _rebuild_index(connection: sqlite3.Connection) -> None:
    """Index every capture again, with this installation's tokenizer."""
    connection.execute("DELETE FROM segments")
    connection.execute("DELETE FROM blocks")
    segments = SegmentWriter(connection)
    rows = connection.execute(
        "SELECT id, digest, page, url, title, text, crawled, published FROM captures ORDER BY id"
    )
    for capture_id, digest, page, *fields in rows:
        segments.skip_to(capture_id)
        segments.append(Capture(*fields), digest, page)
    segments.flush()
