"""The three ways an archive changes, each inside one transaction: adding, removing and upgrading."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from backsearch._errors import ConfigurationError
from backsearch.archive._format import move_to_current_format
from backsearch.archive._index import Embedder, Writer, embed_new_captures, rebuild_index, remove_captures
from backsearch.archive._settings import Settings, record_change, record_model, record_tokenizer
from backsearch.archive._store import Store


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
        if writer.added:
            if embedder:
                embed_new_captures(connection, embedder, by_passage=settings.by_passage, progress=progress)
            record_change(connection)


def _start_embedding(connection: sqlite3.Connection, settings: Settings, model: Embedder) -> None:
    if connection.execute("SELECT 1 FROM captures LIMIT 1").fetchone():
        raise ConfigurationError(
            f"{settings.path} was built without embeddings, and adding them would change its results. "
            "Import it into a new archive: backsearch archive add NEW OLD --hybrid"
        )
    move_to_current_format(connection)
    record_model(connection, model)


def remove(store: Store, urls: Iterable[str], domains: Iterable[str]) -> int:
    # The file is rewritten even if nothing matches, so that running it again finishes a killed removal.
    with store.writing(long=True, erase=True) as connection:
        if removed := remove_captures(connection, urls, domains):
            move_to_current_format(connection)  # a reader of format 1 would not expect gaps in the ids
            record_change(connection)
    return removed


def upgrade(store: Store, model: Embedder | None, *, progress: bool) -> None:
    with store.writing(long=True) as connection:
        settings = Settings.read(connection, store.path)
        embedder = None if settings.by_passage else settings.embedder(model)
        move_to_current_format(connection)
        rebuild_index(connection)
        record_tokenizer(connection)
        if embedder:
            connection.execute("DELETE FROM vectors")
            embed_new_captures(connection, embedder, by_passage=True, progress=progress)
            record_model(connection, embedder)
        record_change(connection)
