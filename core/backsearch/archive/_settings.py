"""An archive's `settings` table: its tokenizer, embedding model, revision and unfinished pulls."""

import secrets
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Self

from backsearch._errors import ConfigurationError
from backsearch._text.terms import tokenizer_version
from backsearch.archive._index import Embedder, load_embedder

_PULLING = "pulling "


@dataclass(frozen=True)
class Settings:
    """The table as one transaction saw it. `path` is for messages."""

    path: Path
    revision: str
    """Changes whenever the captures do, which tells readers to load the index again."""
    tokenizer: str
    model: str | None
    model_sha256: str | None
    by_passage: bool
    """Whether each passage has a vector. Format 1 embedded only the opening of each capture."""
    unfinished_pull: tuple[str, str] | None
    """The earliest day that a pull has begun and not finished, as YYYY-MM-DD, and its collection."""

    @classmethod
    def read(cls, connection: sqlite3.Connection, path: Path) -> Self:
        values = dict(connection.execute("SELECT name, value FROM settings"))
        pulling = [(day, name.split()[1]) for name, day in values.items() if name.startswith(_PULLING)]
        return cls(
            path,
            values["revision"],
            values["tokenizer"],
            values.get("model"),
            values.get("model_sha256"),
            by_passage=values.get("embedded") == "passages",
            unfinished_pull=min(pulling, default=None),
        )

    def embedder(self, given: Embedder | None) -> Embedder | None:
        """The archive's model, if it has one. A `given` model is used in its place if the weights match."""
        if self.model is None:
            return None
        embedder = given or load_embedder(self.model)
        if embedder.checksum != self.model_sha256:
            raise ConfigurationError(
                f"{self.path} was built with other weights ({self.model}) than {embedder.name} has. "
                "Import it into a new archive: backsearch archive add NEW OLD --hybrid"
            )
        return embedder

    def tokenizer_problem(self) -> str | None:
        if self.tokenizer == tokenizer_version():
            return None
        return (
            f"{self.path} was indexed with tokenizer {self.tokenizer}, and this installation has "
            f"{tokenizer_version()} (another PyStemmer?), so searches may miss some words. "
            "Index it again: backsearch archive upgrade ARCHIVE"
        )

    def pull_problem(self, last_day: date) -> str | None:
        """What to warn of when reading the captures up to `last_day`. It names no later day."""
        if self.unfinished_pull is None or self.unfinished_pull[0] > last_day.isoformat():
            return None
        day, collection = self.unfinished_pull
        return (
            f"A pull of {collection} into {self.path} has not finished, so captures from {day} on may be "
            "missing. If it was stopped, run the same pull again."
        )


def record_model(connection: sqlite3.Connection, embedder: Embedder) -> None:
    _record(connection, model=embedder.name, model_sha256=embedder.checksum, embedded="passages")


def record_tokenizer(connection: sqlite3.Connection) -> None:
    _record(connection, tokenizer=tokenizer_version())


def record_change(connection: sqlite3.Connection) -> None:
    _record(connection, revision=secrets.token_hex(8))


def record_pull(
    connection: sqlite3.Connection, collection: str, days: Iterable[date], *, finished: bool
) -> None:
    """Each day has a row, so that pulls of other ranges can finish what one has begun."""
    rows = {f"{_PULLING}{collection} {day}": day.isoformat() for day in days}
    if finished:
        connection.executemany("DELETE FROM settings WHERE name = ?", [(name,) for name in rows])
    else:
        _record(connection, **rows)


def _record(connection: sqlite3.Connection, **values: str) -> None:
    connection.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", values.items())
