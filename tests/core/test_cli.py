import json
import subprocess
import sys

import pytest

from backsearch._cli import main
from tests.support.service import EARLY, EARLY_PAGE, KEY, Fault, capture


@pytest.fixture
def run(capsys, monkeypatch, service):
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    return lambda *words: (main(list(map(str, words))), *capsys.readouterr())


def test_search_and_fetch(run):
    """Both read well and have a JSON form."""
    status, out, _ = run("search", "rate", "decision", "--as-of", "15 Jan 2026")
    assert (status, out.splitlines()[:3]) == (0, [f"1 hit as of {EARLY}", "", " 1. Held"])
    assert json.loads(run("search", "rate", "--as-of", EARLY, "--json")[1])["hits"][0]["title"] == "Held"
    assert run("fetch", EARLY_PAGE["url"], "--as-of", EARLY)[1].endswith("\n\nThe bank held its rate.\n")
    assert json.loads(run("fetch", EARLY_PAGE["url"], "--as-of", EARLY, "--json")[1])["as_of"] == EARLY


def test_the_vendors_variable_is_a_cutoff_here(run, monkeypatch):
    """Without it or the option, the error names both."""
    status, _, err = run("search", "rate")
    assert (status, "--as-of" in err) == (1, True)
    monkeypatch.setenv("OPENREWARD_WEB_AS_OF", EARLY)
    assert f"as of {EARLY}" in run("search", "rate")[1]


def test_errors_exit_non_zero_in_one_line(run, service):
    """Standard output stays empty, so a pipe never takes an error for a result."""
    service.faults.append(Fault(402))
    for words in (
        ("search", "rate"),
        ("fetch", "https://a.example/none"),
        ("search", "rate", "--archive", "none.db"),
    ):
        status, out, err = run(*words, "--as-of", EARLY, "--json")
        assert (status, out, err.count("\n"), err.startswith("backsearch: error: ")) == (1, "", 1, True)


def test_archived_text_cannot_drive_the_terminal(run, service):
    """Escape sequences are not passed on."""
    service.captures = [capture(EARLY_PAGE["url"], "2026-01-01", "a\x1b[2Jb", "c\x9b2J\rd")]
    out = run("search", "rate", "--as-of", EARLY)[1] + run("fetch", EARLY_PAGE["url"], "--as-of", EARLY)[1]
    assert "a [2Jb" in out
    assert not set(out) & set("\x1b\x9b\r")


def test_cache_info(run, tmp_path):
    """It counts what a run stored, and creates nothing."""
    path = tmp_path / "c.db"
    assert (run("cache", "info", path)[0], path.exists()) == (1, False)
    run("search", "rate", "--as-of", EARLY, "--cache", path)
    run("fetch", EARLY_PAGE["url"] + "/", "--as-of", "2026-01-20", "--cache", path)
    held = json.loads(run("cache", "info", path, "--json")[1])
    assert [held[name] for name in ("searches", "pages", "no_capture", "last_day")] == [1, 1, 1, "2026-01-20"]
    assert f"{EARLY} to 2026-01-20" in run("cache", "info", path)[1]


def test_the_sample_is_labelled_and_coverage_is_explained():
    """Run as a user would, with warnings as they are outside tests."""
    command = [sys.executable, "-m", "backsearch", "search", "rate", "--sample", "--as-of", "2020-01-01"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "No hits as of 2020-01-01\n"
    assert "fiction" in done.stderr
    assert "Known coverage: 2025-12" in done.stderr


def test_no_arguments_lists_the_commands(run, capsys):
    """A newcomer sees what there is."""
    with pytest.raises(SystemExit):
        run()
    assert "search as of a date" in capsys.readouterr().out
