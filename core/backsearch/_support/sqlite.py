"""Opening the package's SQLite files, each marked with its kind and format version."""

import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal

from backsearch._errors import ConfigurationError

LOCK_WAIT_SECONDS = 60


@dataclass(frozen=True)
class FileFormat:
    """One kind of stored file."""

    name: str
    application_id: int
    version: int
    schema: Sequence[str]
    """The statements that set up a new file."""
    migrations: Mapping[int, Callable[[sqlite3.Connection], object]] = field(default_factory=dict)
    """For an older version, the function that brings a file from it to the next. It must not commit.

    A version with no migration is opened as it is, and the code that reads the file must know it.
    """

    def open(self, path: Path, mode: Literal["ro", "rw", "rwc"]) -> sqlite3.Connection:
        """Connect in autocommit mode; `rwc` sets up a missing or empty file.

        A file of another kind or of a newer version is refused and left as it is. An older one is migrated
        in place, or in a temporary copy if `mode` is `ro` or the file cannot be written.
        """
        if mode != "rwc" and not path.exists():
            raise ConfigurationError(f"There is no {self.name} at {path}.")
        try:
            if mode == "rwc":
                path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                f"{_file_uri(path.absolute())}?mode={mode}",
                uri=True,
                timeout=LOCK_WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
            try:
                if mode == "rwc":
                    self._set_up_if_blank(connection)
                if self._check(connection, path) in self.migrations:
                    return self._migrated(connection)
            except BaseException:
                connection.close()
                raise
        except (sqlite3.Error, OSError) as error:
            if mode == "ro" and getattr(error, "sqlite_errorname", "") == "SQLITE_READONLY_ROLLBACK":
                return self.open(path, "rw")  # only a writer can undo what a killed one left half done
            raise self.failure(path, error) from error
        return connection

    def failure(self, path: Path, error: Exception) -> ConfigurationError:
        """The error to raise when SQLite or the disk fails on such a file."""
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_NOTADB":
            return self._foreign(path)
        if code.startswith("SQLITE_CORRUPT"):
            return self.damaged(path)
        return ConfigurationError(f"Cannot use the {self.name} at {path}: {error}.")

    def damaged(self, path: Path) -> ConfigurationError:
        return ConfigurationError(
            f"The {self.name} at {path} is damaged and was left untouched. "
            "Restore a copy or use another path."
        )

    def _foreign(self, path: Path) -> ConfigurationError:
        return ConfigurationError(
            f"{path} is not a backsearch {self.name} and was left untouched. Use another path."
        )

    def _set_up_if_blank(self, connection: sqlite3.Connection) -> None:
        if not _is_blank(connection):
            return
        connection.execute("BEGIN IMMEDIATE")
        if _is_blank(connection):  # another process may have won the lock first
            for statement in self.schema:
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {self.application_id}")
            connection.execute(f"PRAGMA user_version = {self.version}")
        connection.execute("COMMIT")

    def _check(self, connection: sqlite3.Connection, path: Path) -> int:
        """Refuse a file that this release cannot read, and return its version."""
        if connection.execute("PRAGMA application_id").fetchone()[0] != self.application_id:
            raise self._foreign(path)
        version = format_version(connection)
        if version > self.version:
            raise ConfigurationError(
                f"The {self.name} at {path} is from a newer backsearch (format {version}; this one reads "
                f"up to {self.version}) and was left untouched. Upgrade backsearch."
            )
        return version

    def _migrated(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        try:
            self._migrate(connection)
            return connection
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise
        # SQLite deletes a database with an empty name when it is closed.
        copy = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        try:
            with closing(connection):
                connection.backup(copy)
            self._migrate(copy)
            copy.execute("PRAGMA query_only = ON")  # a write to the copy would be lost
        except BaseException:
            copy.close()
            raise
        return copy

    def _migrate(self, connection: sqlite3.Connection) -> None:
        """One transaction, so that a killed process leaves the old format or the new one, never a mix."""
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            # The version is read under the lock, since another process may have migrated the file first.
            while (version := format_version(connection)) in self.migrations:
                connection.execute(f"PRAGMA user_version = {version + 1}")
                self.migrations[version](connection)


def format_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _file_uri(path: PurePath) -> str:
    """SQLite refuses a URI with a host, so a Windows network path's host goes at the start of the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def is_busy(error: sqlite3.Error) -> bool:
    """Whether the error only means that another connection holds the lock."""
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def _is_blank(connection: sqlite3.Connection) -> bool:
    query = "SELECT (SELECT count(*) FROM sqlite_master), application_id FROM pragma_application_id"
    return bool(connection.execute(query).fetchone() == (0, 0))
