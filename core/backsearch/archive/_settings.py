"""An archive's `settings` table: the tokenizer and embedding model that built it, and its revision."""

import secrets
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from backsearch._errors import ConfigurationError
from backsearch._support.terms import tokenizer_version
from backsearch.archive._index import Embedder, load_embedder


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

    @classmethod
    def read(cls, connection: sqlite3.Connection, path: Path) -> Self:
        values = dict(connection.execute("SELECT name, value FROM settings"))
        return cls(
            path,
            values["revision"],
            values["tokenizer"],
            values.get("model"),
            values.get("model_sha256"),
            by_passage=values.get("embedded") == "passages",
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


def record_model(connection: sqlite3.Connection, embedder: Embedder) -> None:
    _record(connection, model=embedder.name, model_sha256=embedder.checksum, embedded="passages")


def record_tokenizer(connection: sqlite3.Connection) -> None:
    _record(connection, tokenizer=tokenizer_version())


def record_change(connection: sqlite3.Connection) -> None:
    _record(connection, revision=secrets.token_hex(8))


def _record(connection: sqlite3.Connection, **values: str) -> None:
    connection.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", values.items())
