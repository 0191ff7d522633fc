"""A file that a survey or a later block wrote is not read at an earlier date."""

import gzip
import os
import pickle
import shelve
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import joblib
import pandas as pd
import pytest

from backsearch import BackSearchClient, LeakError, UnpinnedToolWarning, as_of, sample_archive
from backsearch._block.calls import vouched_call
from backsearch._gateway.marks import marks_path
from backsearch.tools import trust_tool

JANUARY, JUNE = "2024-01-15", "2024-06-15"


def write_atomically(path):
    descriptor, temporary = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w") as file:
        file.write("later")
    Path(temporary).replace(path)


def use_database(path, statement, journal="DELETE"):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        if statement.startswith("CREATE"):
            database.execute(f"PRAGMA journal_mode = {journal}")
        return database.execute(statement).fetchall()


def use_shelf(path, **news):
    with shelve.open(str(path)) as shelf:
        shelf.update(news)
        return dict(shelf)


def use_gzip(path, mode):
    with gzip.open(path, mode) as file:
        return file.write("later") if "w" in mode else file.read()


FILES = {
    "text": (lambda path: path.write_text("later"), Path.read_text),
    "atomic": (write_atomically, Path.read_bytes),
    "descriptor": (lambda path: path.write_text("later"), lambda path: os.close(os.open(path, os.O_RDONLY))),
    "pandas": (lambda path: pd.DataFrame({"close": [1]}).to_csv(path), pd.read_csv),
    "gzip": (lambda path: use_gzip(path, "wt"), lambda path: use_gzip(path, "rt")),
    "shelve": (lambda path: use_shelf(path, news="later"), use_shelf),
    "sqlite": (
        lambda path: use_database(path, "CREATE TABLE news (text)", "WAL"),
        lambda path: use_database(path, "SELECT * FROM news"),
    ),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "memory"


@pytest.mark.parametrize(("write", "read"), FILES.values(), ids=FILES)
def test_a_file_moves_forward_in_time_but_never_back(path, write, read):
    with as_of(JUNE):
        write(path)
    with pytest.raises(LeakError, match=rf"{path}.*, read from .*later cutoff.*allowed_files"):
        with as_of(JANUARY), suppress(Exception):
            read(path)
    with as_of(JUNE):
        read(path)
    with as_of(JANUARY):
        trust_tool(read)(path)
    with as_of(JANUARY, allowed_files=[path.parent]):
        read(path)
    with pytest.raises(LeakError), as_of(JANUARY):
        read(path)


def test_a_survey_lists_what_it_wrote_and_no_block_reads_that(path):
    with as_of(JANUARY, strict=False) as run:
        path.write_text("today's prices")
        path.read_text()
        Path(os.devnull).write_text("nothing")
        with tempfile.NamedTemporaryFile(dir=path.parent):
            pass
    assert (run.written_files, run.warnings) == ([str(path)], [])
    with pytest.raises(LeakError, match="in a survey"), as_of(JUNE):
        path.read_text()
    with pytest.warns(UnpinnedToolWarning), as_of(JUNE, strict=False) as run:
        path.read_text()
    assert list(run.unpinned_files) == [str(path)]


def test_a_strict_block_inside_a_survey_may_be_writing_what_the_survey_saw(path):
    with as_of(JANUARY, strict=False), as_of(JANUARY, strict=True):
        path.write_text("today's prices")
    with pytest.raises(LeakError, match="in a survey"), as_of(JUNE):
        path.read_text()


def test_a_block_before_1970_reads_an_ordinary_file(path):
    path.write_text("A prompt.")
    with as_of("1962-10-15"):
        assert path.read_text() == "A prompt."


@pytest.mark.parametrize(
    ("caller", "name", "is_refused"),
    [
        ("huggingface_hub.file_download", "models--bert", False),
        ("huggingface_hub.file_download", "datasets--news", True),
        ("loguru._file_sink", "agent.log", False),
    ],
)
def test_a_library_reads_back_its_models_and_logs_but_no_data_set(tmp_path, caller, name, is_refused):
    library = {"__name__": caller, "path": tmp_path / name}
    with as_of(JUNE):
        exec("path.write_text('later')", library)
    with as_of(JANUARY, on_error="record") as run, suppress(LeakError):
        exec("path.read_text()", library)
    assert bool(run.fatal_errors) == is_refused


def test_appending_keeps_the_mark_and_writing_anew_ends_it(path):
    with as_of(JUNE):
        path.write_text("later")
    with pytest.raises(LeakError), as_of(JANUARY):
        with path.open("a") as file:
            file.write("earlier")
        path.read_text()
    with pytest.raises(LeakError), as_of(JANUARY):
        path.open("r+")
    with as_of(JANUARY):
        path.write_text("earlier")
        assert path.read_text() == "earlier"


def test_the_mark_follows_a_link_and_a_rename(path):
    link, moved = path.with_name("link"), path.with_name("moved")
    link.symlink_to(path)
    with as_of(JUNE):
        path.write_text("later")
    with pytest.raises(LeakError), as_of(JANUARY):
        link.read_text()
    with pytest.raises(LeakError), as_of(JANUARY):
        path.rename(moved).read_text()


def test_the_marks_move_with_a_folder(tmp_path):
    draft = tmp_path / "draft"
    draft.mkdir()
    (draft / "prompt").write_text("A prompt.")
    with as_of(JUNE):
        (draft / "news").write_text("later")
        index = draft.rename(tmp_path / "index")
    with as_of(JANUARY):
        assert (index / "prompt").read_text() == "A prompt."
    with pytest.raises(LeakError), as_of(JANUARY):
        (index / "news").read_text()


def test_the_mode_for_appending_and_reading_is_refused_only_if_it_reads(path):
    for day in (JUNE, JANUARY):
        with as_of(day), path.open("a+") as file:
            file.write(day)
    with as_of(JUNE), path.open("a+") as file:
        file.seek(0)
        assert file.read() == JUNE + JANUARY
    with pytest.raises(LeakError), as_of(JANUARY), path.open("a+") as file:
        file.seek(0)


def test_joblibs_cache_is_seen_though_it_keeps_its_own_copies_of_open_and_replace(path):
    cached = joblib.Memory(path, verbose=0).cache(os.path.basename)
    with as_of(JUNE):
        cached("news")
    with pytest.raises(LeakError, match="later cutoff"), as_of(JANUARY):
        cached("news")


def test_a_block_still_marks_files_after_the_cache_folder_is_emptied(path):
    with as_of(JUNE):
        path.write_text("later")
        shutil.rmtree(marks_path().parent)
        path.write_text("later again")
    with pytest.raises(LeakError), as_of(JANUARY):
        path.read_text()


@pytest.mark.parametrize("target", ["builtins.open", "sqlite3.connect", "os.system", "subprocess.Popen"])
@pytest.mark.parametrize("autospec", [None, True])
def test_a_mock_is_left_as_it_is(target, autospec):
    module, name = target.split(".")
    with mock.patch(target, autospec=autospec) as mocked, as_of(JUNE):
        getattr(sys.modules[module], name)("prices")
    mocked.assert_called_once_with("prices")


def test_a_mark_lapses_when_its_file_is_changed_or_deleted_outside_a_block(path):
    for change in (lambda: None, path.unlink):
        with as_of(JUNE):
            path.write_text("later")
        change()
        path.write_text("A prompt.")
        with as_of(JANUARY):
            assert path.read_text() == "A prompt."


def test_a_file_that_is_flushed_after_its_block_keeps_its_mark(path):
    with as_of(JUNE):
        file = path.open("w")
        file.write("later")
    file.close()
    with pytest.raises(LeakError), as_of(JANUARY):
        path.read_text()


def test_blocks_that_run_at_once_share_a_database_until_the_later_one_writes(path):
    use_database(path, "CREATE TABLE news (text)")

    def read_in_january():
        outcome = []

        def read():
            with as_of(JANUARY, on_error="record") as run, suppress(LeakError):
                use_database(path, "SELECT * FROM news")
            outcome.append(not run.fatal_errors)

        thread = threading.Thread(target=read)
        thread.start()
        thread.join()
        return outcome[0]

    with as_of(JUNE) as run:
        use_database(path, "SELECT * FROM news")
        assert read_in_january()
    assert run.written_files == []
    assert read_in_january()
    with as_of(JUNE):
        use_database(path, "INSERT INTO news VALUES (zeroblob(9000))")
        assert not read_in_january()
    assert not read_in_january()


def test_prompts_code_and_our_own_files_are_read_at_any_date(path):
    path.write_text("A prompt.")
    code, cache = path.with_name("tool.py"), path.with_name("evidence.db")
    for day in ("2026-03-15", "2026-01-15"):
        with as_of(day, cache=cache) as run:
            assert path.read_text() == "A prompt."
            with code.open("a+") as file:
                file.write("print()")
            assert BackSearchClient(archive=sample_archive()).search("rate").hits
        assert run.written_files == []


def test_tiktokens_download_gets_no_mark(world, monkeypatch, tmp_path):
    from tiktoken.load import read_file_cached

    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    for day in (JUNE, JANUARY):
        with as_of(day) as run:
            assert read_file_cached(f"{world.url}/encodings/made-up.tiktoken")
        assert run.written_files == []
    assert len(world.paths) == 1


def test_a_wrapper_opens_no_data_file(path):
    use_database(path, "CREATE TABLE news (text)")
    for read in (Path.read_bytes, sqlite3.connect):
        with pytest.raises(LeakError, match=r"opened by 'lookup'.*pin_tool"), as_of(JUNE):
            with vouched_call("lookup", may_send=False, is_wrapper=True):
                read(path)
    with as_of(JUNE), vouched_call("lookup", may_send=False, is_wrapper=True):
        trust_tool(Path.read_bytes)(path)
        assert pd.Timestamp("2024-01-01", tz="Asia/Kathmandu").utcoffset()
        path.with_name("notes.txt").write_text("Writing is fine.")


def test_the_hooked_open_still_acts_as_a_built_in(path):
    with as_of(JUNE):

        class Store:
            opener = open

        Store().opener(path, "w").close()
        assert pickle.loads(pickle.dumps(open)) is open
        assert os.open in os.supports_dir_fd


AGENT = """
import sys
from sqlite3 import connect
from backsearch import as_of

with as_of(sys.argv[2]):
    database = connect(sys.argv[1], isolation_level=None)  # and left open, as disk caches do
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("CREATE TABLE IF NOT EXISTS memory (text)")
"""


def run_agent(path, day, **environment):
    command = [sys.executable, "-c", AGENT, path, day]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_a_mark_outlasts_its_process(path):
    assert run_agent(path, JUNE).returncode == 0
    assert "LeakError: The file" in run_agent(path, JANUARY).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="Only there does a variable name the cache folder.")
def test_a_block_runs_where_the_cache_folder_cannot_be_written(path):
    assert run_agent(path, JUNE, XDG_CACHE_HOME=os.devnull).returncode == 0
