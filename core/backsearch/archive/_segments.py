"""The inverted index on disk: immutable segments, each covering a run of capture ids.

A segment's terms are spread over blocks by the top bits of their hash. A block is
`count: u4, terms: u8[count], offsets: u4[count + 1], postings`, and a posting is
`capture: u2, frequency: u2`, the capture counted from the segment's first. All little-endian.
"""

import json
import sqlite3
import struct
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backsearch._text.terms import TERM_BYTES

FULL_SIZE = 1 << 22
"""A segment's size is its terms plus `CAPTURE_SIZE` for each capture. This bounds memory on import."""
CAPTURE_SIZE = FULL_SIZE >> 16
"""Keeps a full segment within the 65,536 captures that a posting can name."""

FACTS = np.dtype([("crawled", "<i8"), ("digest", "<u8"), ("page", "<u4"), ("host", "<u4"), ("length", "<u4")])
"""What ranking needs to know of a capture. `page` is the id of the first capture added of its URL."""
NEVER = np.iinfo(np.int64).max
REMOVED = (NEVER, 0, 0, 0, 0)
"""The facts left in place of a removed capture, so that later captures keep their ids."""

_POSTING = np.dtype([("capture", "<u2"), ("frequency", "<u2")])
_POSTINGS_PER_BLOCK = 512
_BLOCK_ID_BITS = 20
_MOST_KEPT_BYTES = 32 << 20
_BYTES_PER_OBJECT = 100


class Postings(NamedTuple):
    captures: NDArray[np.int64]
    frequencies: NDArray[np.uint32]


class Contents(NamedTuple):
    """A whole segment in memory."""

    facts: NDArray[np.void]
    keys: NDArray[np.uint64]
    """One for each posting, sorted: the term in the top 48 bits, and the capture in the other 16."""
    frequencies: NDArray[np.uint16]

    @classmethod
    def from_terms(cls, facts: NDArray[np.void], terms: bytearray) -> "Contents":
        """Index the terms of a run of captures, packed end to end. Overwrites `terms` to save memory."""
        keys = np.frombuffer(terms, "<u8")
        keys |= np.repeat(np.arange(len(facts), dtype=np.uint16), facts["length"])
        keys.sort()
        runs = _run_bounds(keys)
        return cls(facts, keys[runs[:-1]], np.diff(runs).clip(max=0xFFFF).astype(np.uint16))

    def followed_by(self, later: "Contents") -> "Contents":
        keys = np.concatenate([self.keys, later.keys + np.uint64(len(self.facts))])
        order = np.argsort(keys, kind="stable")
        frequencies = np.concatenate([self.frequencies, later.frequencies])
        return Contents(np.concatenate([self.facts, later.facts]), keys[order], frequencies[order])

    def without(self, removed: NDArray[np.bool_]) -> "Contents":
        facts = self.facts.copy()
        facts[removed] = REMOVED
        kept = ~removed[self.keys.astype(np.uint16)]
        return Contents(facts, self.keys[kept], self.frequencies[kept])


def write_segment(connection: sqlite3.Connection, first: int, contents: Contents) -> None:
    """Store a segment, in place of any that cover the same captures."""
    facts, keys, frequencies = contents
    postings = np.empty(len(keys), _POSTING)
    postings["capture"] = keys.astype(np.uint16)
    postings["frequency"] = frequencies
    bits = (len(keys) // _POSTINGS_PER_BLOCK).bit_length()

    last, base = first + len(facts) - 1, first << _BLOCK_ID_BITS
    connection.execute("DELETE FROM segments WHERE first BETWEEN ? AND ?", (first, last))
    connection.execute("DELETE FROM blocks WHERE id >= ? AND id < ?", (base, (last + 1) << _BLOCK_ID_BITS))
    size = int(facts["length"].sum()) + CAPTURE_SIZE * len(facts)
    connection.execute("INSERT INTO segments VALUES (?, ?, ?, ?)", (first, size, bits, facts.tobytes()))
    connection.executemany(
        "INSERT INTO blocks VALUES (?, ?)",
        ((base + number, block) for number, block in _blocks(keys ^ postings["capture"], postings, bits)),
    )


def read_segment(connection: sqlite3.Connection, first: int) -> Contents:
    (facts,) = connection.execute("SELECT facts FROM segments WHERE first = ?", (first,)).fetchone()
    blocks = connection.execute(
        "SELECT data FROM blocks WHERE id >= ? AND id < ? ORDER BY id",
        (first << _BLOCK_ID_BITS, (first + 1) << _BLOCK_ID_BITS),
    )
    terms, packed = [np.empty(0, "<u8")], bytearray()
    for (block,) in blocks:
        count, offsets_at, postings_at = _layout(block)
        offsets = np.frombuffer(block, "<u4", count + 1, offsets_at)
        terms.append(np.frombuffer(block, "<u8", count, 4).repeat(offsets[1:] - offsets[:-1]))
        packed += block[postings_at:]
    postings = np.frombuffer(packed, _POSTING)
    keys = np.concatenate(terms) | postings["capture"]
    return Contents(np.frombuffer(facts, FACTS), keys, postings["frequency"])


def read_facts(connection: sqlite3.Connection) -> NDArray[np.void]:
    """The facts of every capture, by id."""
    rows = connection.execute("SELECT facts FROM segments ORDER BY first")
    return np.frombuffer(b"".join(facts for (facts,) in rows), FACTS)


def next_capture_id(connection: sqlite3.Connection) -> int:
    row = connection.execute(
        "SELECT first, length(facts) FROM segments ORDER BY first DESC LIMIT 1"
    ).fetchone()
    return int(row[0] + row[1] // FACTS.itemsize) if row else 0


def _run_bounds(values: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Where each run of equal values starts, and where the last one ends."""
    changes = np.ones(len(values) + 1, bool)
    changes[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(changes)


def _blocks(keys: NDArray[np.uint64], postings: NDArray[np.void], bits: int) -> Iterator[tuple[int, bytes]]:
    offsets = _run_bounds(keys).astype("<u4")
    terms = keys[offsets[:-1]]
    numbers = terms >> np.uint64(63 - bits) >> np.uint64(1)  # a shift by 64 is undefined
    bounds = _run_bounds(numbers).tolist()
    for start, end in pairwise(bounds):
        parts = (
            terms[start:end],
            offsets[start : end + 1] - offsets[start],
            postings[offsets[start] : offsets[end]],
        )
        yield int(numbers[start]), struct.pack("<I", end - start) + b"".join(part.tobytes() for part in parts)


class PostingsReader:
    """Reads the postings of one revision of the file, and keeps those of the terms that were used last.

    The slowest searches are of common terms, which are also the likeliest to be asked for again.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._segments = connection.execute("SELECT first, bits FROM segments ORDER BY first").fetchall()
        self._kept: OrderedDict[bytes, dict[int, bytes]] = OrderedDict()
        self._kept_bytes = 0

    def read(self, connection: sqlite3.Connection, term: bytes) -> Postings:
        """Every capture that holds a term, and how often."""
        if term not in self._kept:
            self._kept[term] = self._by_segment(connection, term)
            self._kept_bytes += _size(self._kept[term])
        self._kept.move_to_end(term)
        found = self._kept[term]
        while self._kept_bytes > _MOST_KEPT_BYTES:
            self._kept_bytes -= _size(self._kept.popitem(last=False)[1])
        # Read as whole numbers, since numpy is slower on the fields of a structure.
        postings = np.frombuffer(b"".join(found.values()), "<u4")
        counts = [len(part) // _POSTING.itemsize for part in found.values()]
        captures = np.array(list(found), np.int64).repeat(counts)
        captures += postings & 0xFFFF
        return Postings(captures, postings >> 16)

    def _by_segment(self, connection: sqlite3.Connection, term: bytes) -> dict[int, bytes]:
        """A term's packed postings, by the first capture of each segment. Each has up to 2**bits blocks."""
        value = int.from_bytes(term, "little")
        ids = [(first << _BLOCK_ID_BITS) + (value >> (64 - bits)) for first, bits in self._segments]
        query = "SELECT blocks.id, data FROM json_each(?) CROSS JOIN blocks ON blocks.id = value"
        rows = connection.execute(query, (json.dumps(ids),))
        return {block_id >> _BLOCK_ID_BITS: _postings_in(block, term) for block_id, block in rows}


def _size(parts: dict[int, bytes]) -> int:
    """The memory that a kept term takes, which is something even if no capture has it."""
    return sum(map(len, parts.values())) + _BYTES_PER_OBJECT * (len(parts) + 3)


def _layout(block: bytes) -> tuple[int, int, int]:
    """How many terms a block has, and where its offsets and its postings start."""
    (count,) = struct.unpack_from("<I", block)
    offsets_at = 4 + count * TERM_BYTES
    return count, offsets_at, offsets_at + (count + 1) * 4


def _postings_in(block: bytes, term: bytes) -> bytes:
    _, offsets_at, postings_at = _layout(block)
    at = block.find(term, 4, offsets_at)
    while at >= 0 and (at - 4) % TERM_BYTES:
        at = block.find(term, at + 1, offsets_at)
    if at < 0:
        return b""
    start, end = struct.unpack_from("<II", block, offsets_at + (at - 4) // TERM_BYTES * 4)
    return block[postings_at + start * _POSTING.itemsize : postings_at + end * _POSTING.itemsize]


def add_host(connection: sqlite3.Connection, host: str) -> int:
    """A host's id, which is 1 or more."""
    key = (_reversed(host),)
    connection.execute("INSERT OR IGNORE INTO hosts (reversed) VALUES (?)", key)
    return int(connection.execute("SELECT id FROM hosts WHERE reversed = ?", key).fetchone()[0])


def host_ids(connection: sqlite3.Connection, domains: Iterable[str]) -> list[int]:
    """The ids of the domains and of their subdomains."""
    query = "SELECT id FROM hosts WHERE reversed >= :prefix AND reversed < :prefix || char(1114111)"
    return [row[0] for domain in domains for row in connection.execute(query, {"prefix": _reversed(domain)})]


def host_names(connection: sqlite3.Connection) -> dict[int, str]:
    return {host: name[:-1][::-1] for host, name in connection.execute("SELECT id, reversed FROM hosts")}


def _reversed(host: str) -> str:
    """The `hosts` table spells each host backwards, so that a domain is a prefix of its subdomains."""
    return host[::-1] + "."
