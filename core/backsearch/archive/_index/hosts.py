"""The `hosts` table. It spells each host backwards, so that a domain is a prefix of its subdomains."""

import sqlite3
from collections.abc import Iterable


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
    return host[::-1] + "."
