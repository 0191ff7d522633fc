"""Adding captures, and indexing them, inside one transaction."""

import secrets
import sqlite3
from collections.abc import Callable

import numpy as np

from backsearch._support.domains import host_of
from backsearch._support.terms import TERM_BYTES, terms_of
from backsearch.archive._capture import Capture
from backsearch.archive._index.segments import CAPTURE_SIZE, FACTS, FULL_SIZE, write_segment


def reversed_host(host: str) -> str:
    """Spelled backwards, a domain is a prefix of its subdomains."""
    return host[::-1] + "."


class Writer:
    def __init__(self, connection: sqlite3.Connection, embed: Callable[[str], bytes] | None) -> None:
        self.added = 0
        self.duplicates = 0
        self.tied = 0
        self._connection = connection
        self._embed = embed
        self._next_id: int = connection.execute("SELECT coalesce(max(id) + 1, 0) FROM captures").fetchone()[0]
        self._host_ids: dict[str, int] = {}
        self._facts: list[tuple[int, ...]] = []
        self._terms = bytearray()
        self._size = 0

    def add(self, capture: Capture) -> None:
        url, title, text, crawled, published = capture
        execute, digest = self._connection.execute, capture.digest()
        known = execute("SELECT page FROM captures WHERE url = ? LIMIT 1", (url,)).fetchone()
        page = known[0] if known else self._next_id
        row = self._next_id, url, crawled, digest, page, published, title, text
        if not execute("INSERT OR IGNORE INTO captures VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row).rowcount:
            self.duplicates += 1
            return
        if known:
            alike = execute("SELECT count(*) FROM captures WHERE url = ? AND crawled = ?", (url, crawled))
            self.tied += alike.fetchone()[0] > 1
        if self._embed:
            execute("INSERT INTO vectors VALUES (?, ?)", (self._next_id, self._embed(f"{title}\n{text}")))
        terms = _indexed_terms(title, text)
        length = len(terms) // TERM_BYTES
        if self._size + length + CAPTURE_SIZE > FULL_SIZE:
            self._flush()
        self._facts.append((crawled, int.from_bytes(digest[:8]), page, self._host_id(host_of(url)), length))
        self._terms += terms
        self._size += length + CAPTURE_SIZE
        self._next_id += 1
        self.added += 1

    def remember_payload(self, payload: str, capture: Capture) -> None:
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
        self._flush()
        if self.added:
            self._connection.execute(
                "UPDATE settings SET value = ? WHERE name = 'revision'", (secrets.token_hex(8),)
            )

    def _host_id(self, host: str) -> int:
        if host not in self._host_ids:
            execute, key = self._connection.execute, (reversed_host(host),)
            execute("INSERT OR IGNORE INTO hosts (reversed) VALUES (?)", key)
            self._host_ids[host] = execute("SELECT id FROM hosts WHERE reversed = ?", key).fetchone()[0]
        return self._host_ids[host]

    def _flush(self) -> None:
        if not self._facts:
            return
        execute = self._connection.execute
        unindexed = self._next_id - len(self._facts)
        first = self._merge_start(unindexed)
        older = execute("SELECT facts FROM segments WHERE first >= ? ORDER BY first", (first,)).fetchall()
        facts = b"".join(row[0] for row in older) + np.array(self._facts, FACTS).tobytes()
        texts = execute(
            "SELECT title, text FROM captures WHERE id >= ? AND id < ? ORDER BY id", (first, unindexed)
        )
        self._terms[:0] = b"".join(_indexed_terms(*row) for row in texts)
        write_segment(self._connection, first, np.frombuffer(facts, FACTS), self._terms)
        self._facts, self._terms, self._size = [], bytearray(), 0
        self._host_ids.clear()

    def _merge_start(self, first: int) -> int:
        """Take in the last segments while they are of a like size, so that small adds leave few."""
        size = self._size
        segments = self._connection.execute("SELECT first, size FROM segments ORDER BY first DESC").fetchall()
        for older_first, older_size in segments:
            if older_size > 2 * size or older_size + size > FULL_SIZE:
                break
            first, size = older_first, older_size + size
        return first


def _indexed_terms(title: str, text: str) -> bytes:
    return terms_of(title) + terms_of(text)
