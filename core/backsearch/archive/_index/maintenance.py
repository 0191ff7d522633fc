"""Changing what is already indexed, inside one transaction: removing captures, and indexing them again."""

import sqlite3
from collections.abc import Iterable

import numpy as np

from backsearch.archive._capture import Capture
from backsearch.archive._index.hosts import host_ids, host_names
from backsearch.archive._index.segments import FACTS, read_facts, read_segment, write_segment
from backsearch.archive._index.writer import SegmentWriter


def remove_captures(connection: sqlite3.Connection, urls: Iterable[str], domains: Iterable[str]) -> int:
    """Delete every capture of the URLs and domains, with all that was derived from it, and count them."""
    execute, hosts = connection.execute, read_facts(connection)["host"]
    removed = np.isin(hosts, host_ids(connection, domains))
    for url in urls:
        removed[[row[0] for row in execute("SELECT id FROM captures WHERE url = ?", (url,))]] = True

    ids = [(capture_id,) for capture_id in np.flatnonzero(removed).tolist()]
    connection.executemany("DELETE FROM captures WHERE id = ?", ids)
    connection.executemany("DELETE FROM vectors WHERE id = ?", ids)
    execute("DELETE FROM payloads WHERE capture NOT IN (SELECT id FROM captures)")
    unused = host_names(connection).keys() - set(np.unique(hosts[~removed]).tolist())
    connection.executemany("DELETE FROM hosts WHERE id = ?", [(host,) for host in unused])
    for first, size in execute("SELECT first, length(facts) FROM segments").fetchall():
        in_segment = removed[first : first + size // FACTS.itemsize]
        if in_segment.any():
            write_segment(connection, first, read_segment(connection, first).without(in_segment))
    return len(ids)


def rebuild_index(connection: sqlite3.Connection) -> None:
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
