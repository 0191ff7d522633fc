import multiprocessing
import pickle
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from backsearch import BackSearchWarning, ConfigurationError
from backsearch.archive import Archive
from tests.archive.support import LATE, bulk, capture, found

KILLED = """
def rows():
    yield from bulk({})
    os.kill(os.getpid(), signal.SIGKILL)
archive.add(rows())
"""
DISK_FULL = """
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
archive.add(bulk({}))
"""
PRELUDE = """import os, resource, signal, sys
from backsearch.archive import Archive
from tests.archive.support import bulk
archive = Archive(sys.argv[1])
"""


@pytest.mark.parametrize(
    ("script", "message"),
    [
        pytest.param(KILLED.format(4_000), "", id="killed"),
        pytest.param(KILLED.format(40_000), "", id="killed-after-a-flush", marks=pytest.mark.full_size),
        pytest.param(DISK_FULL.format(300), "Cannot use the", id="full-short"),
        pytest.param(DISK_FULL.format(3000), "Cannot use the", id="full-long"),
    ],
)
def test_a_failed_import_changes_nothing(archive, script, message):
    """After a kill or a full disk the archive is as it was, and takes more."""
    archive.add([capture("a", "oil")])
    before = archive.fingerprint(LATE)
    command = [sys.executable, "-c", PRELUDE + script, archive.path]
    child = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert child.returncode == (1 if message else -9)
    assert message in child.stderr
    assert archive.fingerprint(LATE) == before
    assert archive.add([capture("b", "oil")]).added == 1
    assert [file.name for file in archive.path.parent.iterdir()] == ["news.db"]


def test_readers_work_during_an_import(archive, tmp_path):
    """Readers see the old archive until the import ends, and then one file holds it all."""
    archive.add([capture("a", "filler")])
    reader, seen = Archive(archive.path, create=False), []

    def rows():
        yield from bulk()
        seen.extend([found(reader, "filler"), found(archive, "filler")])

    archive.add(rows())
    assert seen == [["a"], ["a"]]
    assert reader.info().captures == 3001
    copy = Path(shutil.copy(archive.path, tmp_path / "copy.db"))
    copy.chmod(0o444)
    assert found(Archive(copy, create=False), "2999") == ["bulk2999"]
    assert not list(tmp_path.glob("*.db-*"))


def test_threads_add_and_search(archive):
    """Each thread finds what it has just added."""

    def work(number):
        archive.add([capture(str(number), f"word{number}")])
        return found(archive, f"word{number}")

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(30))) == [[str(number)] for number in range(30)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forks_and_pickles_share_the_file(archive):
    """What a forked child adds is seen by its parent and by an unpickled copy."""
    assert found(archive, "oil") == []
    child = multiprocessing.get_context("fork").Process(target=archive.add, args=([capture("a", "oil")],))
    child.start()
    child.join(30)
    assert found(archive, "oil") == found(pickle.loads(pickle.dumps(archive)), "oil") == ["a"]


def test_a_missing_archive_is_not_created(tmp_path):
    """A misspelt path is an error, not an empty archive."""
    with pytest.raises(ConfigurationError, match="no archive"):
        Archive(tmp_path / "typo.db", create=False)
    assert not list(tmp_path.iterdir())


def test_another_tokenizer_is_noticed(archive, tmp_path):
    """Such an archive warns, refuses additions, and can be imported into a new one."""
    archive.add([capture("a", "oil", publish_date="2026-01-01")])
    with closing(sqlite3.connect(archive.path)) as connection, connection:
        connection.execute("UPDATE settings SET value = '0' WHERE name = 'tokenizer'")
    with pytest.warns(BackSearchWarning, match="tokenizer"), pytest.raises(ConfigurationError):
        Archive(archive.path).add([capture("b", "oil")])
    rebuilt = Archive(tmp_path / "new.db")
    rebuilt.import_file(archive.path)
    assert rebuilt.fingerprint(LATE) == archive.fingerprint(LATE)
