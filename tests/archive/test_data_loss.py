"""Imports that overlap, fail or are killed lose nothing, and leave nothing that passes for an archive."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from backsearch import BackSearchClient, BackSearchWarning, ConfigurationError
from backsearch._cli import main
from backsearch.archive import Archive
from backsearch.backtesting import Question, backtest
from tests.archive.support import bulk, capture, found


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


@pytest.mark.parametrize("last_row", [{"url": "no date"}, capture("b", "oil")], ids=["fails", "succeeds"])
def test_two_commands_create_one_archive(tmp_path, monkeypatch, capsys, last_row):
    """The second runs from start to end while the first is importing."""
    path, import_file = str(tmp_path / "new.db"), Archive.import_file
    first = write_rows(tmp_path / "first.jsonl", [capture("shared", "oil"), last_row])
    second = write_rows(tmp_path / "second.jsonl", [capture("shared", "oil"), capture("a", "oil")])

    def overtaken(*arguments, **options):
        monkeypatch.setattr(Archive, "import_file", import_file)
        assert main(["archive", "add", path, second]) == 0
        return import_file(*arguments, **options)

    monkeypatch.setattr(Archive, "import_file", overtaken)
    is_good = "text" in last_row
    assert main(["archive", "add", path, first]) == (0 if is_good else 1)
    assert ("1 added, 1 already there" in capsys.readouterr().out) == is_good
    assert sorted(found(Archive(path), "oil")) == (["a", "b", "shared"] if is_good else ["a", "shared"])
    assert sorted(file.name for file in tmp_path.iterdir()) == ["first.jsonl", "new.db", "second.jsonl"]


def test_a_failing_command_leaves_the_file_that_another_is_about_to_fill(tmp_path, monkeypatch):
    path, import_file, others = tmp_path / "new.db", Archive.import_file, []

    def overtaken(*arguments, **options):
        others.append(Archive(path))
        return import_file(*arguments, **options)

    monkeypatch.setattr(Archive, "import_file", overtaken)
    assert main(["archive", "add", str(path), write_rows(tmp_path / "bad.jsonl", [{"url": "no date"}])]) == 1
    assert others[0].add([capture("a", "oil")]).added == 1


def test_a_file_system_without_links_still_gets_its_archive(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    rows = write_rows(tmp_path / "a.jsonl", [capture("a", "oil")])
    assert main(["archive", "add", str(tmp_path / "deep" / "new.db"), rows]) == 0
    assert found(Archive(tmp_path / "deep" / "new.db"), "oil") == ["a"]


def test_the_log_of_a_deleted_archive_is_not_applied_to_a_new_one(archive, tmp_path):
    with closing(sqlite3.connect(archive.path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = wal")
        connection.execute("DROP TABLE blocks")
        shutil.copy(f"{archive.path}-wal", tmp_path / "new.db-wal")
    rows = write_rows(tmp_path / "a.jsonl", [capture("a", "oil")])
    assert main(["archive", "add", str(tmp_path / "new.db"), rows]) == 0
    assert found(Archive(tmp_path / "new.db"), "oil") == ["a"]


def test_a_killed_first_command_leaves_no_archive(tmp_path):
    os.mkfifo(tmp_path / "rows.jsonl")
    command = [sys.executable, "-m", "backsearch", "archive", "add", "new.db", "rows.jsonl"]
    with subprocess.Popen(command, cwd=tmp_path) as child, (tmp_path / "rows.jsonl").open("w") as pipe:
        pipe.writelines(json.dumps(row) + "\n" for row in bulk())
        pipe.flush()
        child.kill()
    assert child.returncode == -9
    assert not (tmp_path / "new.db").exists()


def test_an_empty_archive_answers_no_client_or_backtest(archive, tmp_path):
    """A program that is killed in its first import leaves one."""
    client = BackSearchClient(archive=archive.path)
    for call in (client.search, client.fetch):
        with pytest.raises(ConfigurationError, match="empty"):
            call("https://news.example/a", as_of="2026-01-05")

    def forecaster(question):
        return 0.9 if client.search("oil").hits else 0.1

    with pytest.raises(ConfigurationError, match="empty"):
        backtest(
            forecaster,
            [Question("oil", "Will oil rise?", outcome=True)],
            ["2026-01-05"],
            out=tmp_path / "run",
        )


def test_an_import_held_back_by_a_reader_says_so(archive, tmp_path, monkeypatch):
    """The one file is whole again once the reader has gone and the archive has been used."""
    monkeypatch.setattr("backsearch.archive._store._SECONDS_TO_EMPTY_LOG", 0.05)
    with closing(sqlite3.connect(archive.path, isolation_level=None)) as reader:
        reader.execute("PRAGMA journal_mode = wal")
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM captures")
        with pytest.warns(BackSearchWarning, match="-wal.*still reading"):
            archive.add([capture("a", "oil")])
    assert found(archive, "oil") == ["a"]
    assert found(Archive(shutil.copy(archive.path, tmp_path / "copy.db")), "oil") == ["a"]


def test_a_new_archive_is_not_parted_from_its_log(tmp_path, monkeypatch, capsys):
    """A reader holds the captures in the log here. A full disk does the same."""
    monkeypatch.setattr("backsearch.archive._store._SECONDS_TO_EMPTY_LOG", 0.05)
    rows, import_file = write_rows(tmp_path / "a.jsonl", [capture("a", "oil")]), Archive.import_file

    def held_back(archive, *arguments, **options):
        reader = readers.enter_context(closing(sqlite3.connect(archive.path, isolation_level=None)))
        reader.execute("PRAGMA journal_mode = wal")
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM captures")
        with pytest.warns(BackSearchWarning, match="-wal"):
            return import_file(archive, *arguments, **options)

    monkeypatch.setattr(Archive, "import_file", held_back)
    with ExitStack() as readers:
        assert main(["archive", "add", str(tmp_path / "new.db"), rows]) == 1
    assert "none was made" in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["a.jsonl"]


def test_an_import_into_a_deleted_file_fails(archive):
    def rows():
        yield from bulk()
        archive.path.unlink()

    with pytest.raises(ConfigurationError, match="deleted"):
        archive.add(rows())


def test_captures_that_share_a_url_and_time_cost_no_more_than_others(tmp_path, monkeypatch):
    """Counts SQLite's steps, which a busy machine does not change."""
    connect, steps = sqlite3.connect, []

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 100)
        return connection

    monkeypatch.setattr(sqlite3, "connect", counting)
    Archive(tmp_path / "a.db").add(capture(str(number), f"part {number}") for number in range(1000))
    distinct = len(steps)
    report = Archive(tmp_path / "b.db").add(capture("same", f"part {number}") for number in range(1000))
    assert report.tied == 999
    assert len(steps) - distinct < 2 * distinct
