"""Bringing an SQLite file of an older format up to date."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import PureWindowsPath

import pytest

from backsearch import ConfigurationError
from backsearch._support.sqlite import FileFormat, _file_uri

FIRST = FileFormat("notebook", 7, 1, ["CREATE TABLE notes (text)", "INSERT INTO notes VALUES ('kept')"])
THIRD = replace(
    FIRST,
    version=3,
    migrations={
        1: lambda connection: connection.execute("ALTER TABLE notes ADD COLUMN size"),
        2: lambda connection: connection.execute("UPDATE notes SET size = length(text)"),
    },
)


@pytest.fixture
def path(tmp_path):
    FIRST.open(tmp_path / "old.db", "rwc").close()
    return tmp_path / "old.db"


def notes(kind, path, mode):
    with closing(kind.open(path, mode)) as connection:
        return connection.execute("SELECT * FROM notes").fetchall()


def test_a_writer_migrates_the_file_through_every_version(path):
    assert notes(THIRD, path, "rw") == notes(THIRD, path, "ro") == [("kept", 4)]
    with pytest.raises(ConfigurationError, match="newer"):
        FIRST.open(path, "ro")


def test_a_reader_gets_a_migrated_copy_that_takes_no_writes(path):
    before = path.read_bytes()
    assert notes(THIRD, path, "ro") == [("kept", 4)]
    with (
        closing(THIRD.open(path, "ro")) as connection,
        pytest.raises(sqlite3.OperationalError, match="readonly"),
    ):
        connection.execute("DELETE FROM notes")
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_process_killed_in_a_migration_leaves_the_old_format(path):
    program = """
import os, pathlib, sys
from backsearch._support.sqlite import FileFormat
def migrate(connection):
    connection.execute("PRAGMA cache_size = 1")
    connection.execute("UPDATE notes SET text = zeroblob(3000000)")
    os.kill(os.getpid(), 9)
FileFormat("notebook", 7, 2, [], {1: migrate}).open(pathlib.Path(sys.argv[1]), "rw")
"""
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == -9
    assert notes(FIRST, path, "ro") == [("kept",)]
    assert notes(THIRD, path, "rw") == [("kept", 4)]


def test_a_windows_network_path_has_no_host_in_its_uri():
    assert _file_uri(PureWindowsPath(r"\\server\share\a b.db")) == "file:////server/share/a%20b.db"
    assert _file_uri(PureWindowsPath(r"C:\runs\a.db")) == "file:///C:/runs/a.db"
