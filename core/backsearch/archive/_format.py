"""The archive's tables, and what each format version added to them."""

import sqlite3

from backsearch._support.sqlite import FileFormat, format_version
from backsearch._text.terms import tokenizer_version

_FORMAT_1 = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    f"INSERT INTO settings VALUES ('tokenizer', '{tokenizer_version()}'), ('revision', '')",
    """CREATE TABLE captures (
        id INTEGER PRIMARY KEY, url TEXT NOT NULL, crawled INTEGER NOT NULL, digest BLOB NOT NULL,
        page INTEGER NOT NULL, published INTEGER, title TEXT NOT NULL, text TEXT NOT NULL)""",
    "CREATE UNIQUE INDEX captures_by_url ON captures (url, crawled, digest)",
    "CREATE TABLE hosts (id INTEGER PRIMARY KEY, reversed TEXT NOT NULL UNIQUE)",
    """CREATE TABLE segments (
        first INTEGER PRIMARY KEY, size INTEGER NOT NULL, bits INTEGER NOT NULL, facts BLOB NOT NULL)""",
    "CREATE TABLE blocks (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
    "CREATE TABLE payloads (digest TEXT PRIMARY KEY, capture INTEGER NOT NULL) WITHOUT ROWID",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY, data BLOB NOT NULL)",
)
_ADDED_IN_FORMAT_2 = (
    "ALTER TABLE vectors ADD COLUMN spans BLOB",
    # Lets a search by age read these dates without reading every text.
    "CREATE INDEX captures_published_earlier ON captures (published, crawled) WHERE published < crawled",
)

# There is no migration on opening: an archive may be large or read-only, so format 1 is read as it is.
FORMAT = FileFormat(
    name="archive",
    application_id=int.from_bytes(b"BSAR"),
    version=2,
    schema=(*_FORMAT_1, *_ADDED_IN_FORMAT_2),
)


def move_to_current_format(connection: sqlite3.Connection) -> None:
    """Call this in a transaction that stores something which format 1 cannot hold. No result changes."""
    if format_version(connection) == 1:
        for statement in _ADDED_IN_FORMAT_2:
            connection.execute(statement)
        connection.execute("PRAGMA user_version = 2")
