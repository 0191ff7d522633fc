import json
import os
import re
import sys
import warnings

import pytest

from backsearch._cli import main
from backsearch.backtesting import load_results
from tests.support.service import EARLY, LATE, Fault

FORECASTER = "tests.backtesting.forecasters:count_hits"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with questions in it. What the command changes in this process is put back."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "q.csv").write_text(
        "id,text,outcome,resolved_on\na,Will the bank cut its rate?,yes,2030-01-01\n"
        "b,Will it hold rates?,no,2030-01-01\n"
    )
    yield tmp_path
    for name in ("ARCHIVE", "SOURCE", "CACHE", "OFFLINE"):
        os.environ.pop(f"BACKSEARCH_{name}", None)
    sys.modules.pop("my_agent", None)


def backtest(forecaster, *options):
    return main(["backtest", forecaster, "--questions", "q.csv", "--out", "run", *options])


def test_a_backtest_runs_stops_resumes_and_reports(service, folder, capsys):
    """A stop says that the work is saved, and the finished run prints its score and its report."""
    assert backtest(FORECASTER, "--dates", EARLY, LATE, "--max-cost", "0.02") == 1
    assert "finished cells are saved" in capsys.readouterr().err
    assert backtest(FORECASTER, "--dates", EARLY, LATE) == 0
    assert "Brier score: 0.281" in capsys.readouterr().out
    assert len(service.requests) == 4
    (folder / "run/report.html").unlink()
    assert main(["report", "run", "--csv", "--against", "run"]) == 0
    assert "0.000 (95%: 0.000 to 0.000) on 4 cells in common" in capsys.readouterr().out
    assert {"report.html", "cells.csv"} < {file.name for file in (folder / "run").iterdir()}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["2026-01-15,2026-01-16"], "2026-01-15 2026-01-16"),
        (["January 15, 2026", "2026-01-02"], "2026-01-02 2026-01-15"),
        (["2026-01-01..2026-01-15"], "2026-01-01 2026-01-08 2026-01-15"),
        (["2026-01-01..2026-02-01", "--step", "1mo"], "2026-01-01 2026-02-01"),
        (["2026-01-15 09:30", "--tz", "America/New_York"], "2026-01-15T14:30:00Z"),
    ],
)
def test_dates_are_a_list_or_a_range(options, expected):
    """They reach a forecaster that searches the source named on the command line."""
    assert backtest(FORECASTER, "--sample", "--dates", *options) == 0
    cells = load_results("run").cells
    assert [str(cell.as_of) for cell in cells if cell.question_id == "a"] == expected.split()
    assert cells[0].rationale.endswith("[fiction]")


def test_the_options_of_a_run_reach_it(service, capsys):
    """The spending is printed in full, and another config is refused."""
    options = "--dates", EARLY, "--samples", "2", "--strict", "--config", '{"prompt": "v2"}'
    assert backtest(FORECASTER, *options, "--max-model-cost", "0") == 1
    assert "max_model_cost is $0" in capsys.readouterr().err
    assert backtest(FORECASTER, *options) == 0
    assert "$0.04 on searches and fetches, no model calls counted" in capsys.readouterr().out
    results = load_results("run")
    assert (len(results.cells), results.manifest["strict"]) == (4, True)
    assert backtest(FORECASTER, "--dates", EARLY, "--config", '{"prompt": "v3"}') == 1
    assert "'prompt' was 'v2'" in capsys.readouterr().err


@pytest.mark.parametrize("target", ["my_agent:forecast", "my_agent.py:forecast"])
def test_failed_cells_are_shown_and_fail_the_command(folder, capsys, target):
    """The forecaster is found in the working folder, and its error is printed as text."""
    (folder / "my_agent.py").write_text("def forecast(question):\n    raise ValueError('bad\\x1b[2J')\n")
    assert backtest(target, "--dates", EARLY) == 1
    assert "2 failed with ValueError: bad [2J" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("forecast", [EARLY], "MODULE:FUNCTION"),
        ("nowhere:forecast", [EARLY], "No module named 'nowhere'"),
        ("json:forecast", [EARLY], "no attribute 'forecast'"),
        (FORECASTER, ["01/05/2026"], "either order"),
        (FORECASTER, [EARLY, "--step", "1w"], "needs a range"),
    ],
)
def test_mistakes_are_explained(capsys, target, options, message):
    """Each ends with a message and a failing status."""
    assert backtest(target, "--dates", *options) == 1
    assert message in capsys.readouterr().err


def test_a_report_needs_a_run(folder, capsys):
    """A wrong folder is named, and not created."""
    assert main(["report", "nowhere"]) == 1
    assert "There is no backtest at" in capsys.readouterr().err
    assert not (folder / "nowhere").exists()


def test_the_timeline_lists_each_capture_once(capsys):
    """Each appears at the first date that finds it, and a rewritten page is marked."""
    command = ["timeline", "rate", "decision", "--sample", "--dates", "2026-02-15", "2025-12-15", EARLY]
    assert main([*command, "--json"]) == 0
    entries = json.loads(capsys.readouterr().out)
    assert [(each["as_of"], each["hit_count"], len(each["new"])) for each in entries] == [
        ("2025-12-15", 2, 2),
        (EARLY, 5, 3),
        ("2026-02-15", 8, 4),
    ]
    assert main(command) == 0
    assert (
        "2026-01-29  Bank of Ardenia: current policy rate [fiction]  (captured again)"
        in capsys.readouterr().out
    )


def test_a_misspelt_archive_runs_no_cell(folder, capsys):
    """The command stops before it makes the run's folder."""
    assert backtest(FORECASTER, "--dates", EARLY, "--archive", "nwes.db") == 1
    assert "no archive" in capsys.readouterr().err
    assert not (folder / "run").exists()


def test_a_report_is_written_without_a_comparison_that_is_impossible(service, folder, capsys):
    """Two runs with no cell in common earn a warning."""
    backtest(FORECASTER, "--dates", EARLY)
    backtest(FORECASTER, "--dates", LATE, "--out", "other")
    with warnings.catch_warnings(action="always"):
        assert main(["report", "run", "--csv", "--against", "other"]) == 0
    assert "leaves the comparison out" in capsys.readouterr().err
    assert (folder / "run/cells.csv").exists()


@pytest.mark.filterwarnings("ignore::backsearch.BackSearchWarning")
def test_the_command_is_strict_and_has_a_flag_for_each_way_out(service, folder, capsys):
    service.choose_fault = lambda received: Fault(200, {})
    host = service.url.removeprefix("http://")
    (folder / "my_agent.py").write_text(
        "from tests.backtesting.forecasters import read_feed\n"
        f"def forecast(question):\n    return read_feed({service.url!r}, question)\n"
    )
    assert backtest("my_agent:forecast", "--dates", EARLY) == 1
    assert "--survey lists every tool and host" in capsys.readouterr().err
    for flags, expected in (
        (["--survey"], f"Do not believe this score: a host.*{host} from"),
        (["--allow-host", host], f"Trusted hosts, not checked: {host}"),
        (["--block-host", host], "Brier score: 0.250"),
    ):
        assert backtest("my_agent:forecast", "--dates", EARLY, *flags, "--out", flags[0].strip("-")) == 0
        assert re.search(expected, capsys.readouterr().out, re.DOTALL)


def test_cache_and_offline_replay_a_run(service):
    assert backtest(FORECASTER, "--dates", EARLY, "--cache", "evidence.db") == 0
    assert (
        backtest(FORECASTER, "--dates", EARLY, "--cache", "evidence.db", "--offline", "--out", "again") == 0
    )
    assert (load_results("again").brier, len(service.requests)) == (load_results("run").brier, 2)


def test_cells_that_the_model_may_remember_come_back_with_include(folder, capsys):
    (folder / "q.csv").write_text(
        "id,text,outcome,due_on,deadline\na,Cut?,yes,2026-01-05,2030-01-01\nb,Hold?,no,2026-01-06,2030-01-01\n"
    )
    (folder / "my_agent.py").write_text("def forecast(_): return 0.5\ndef ask(_): return 'unknown'\n")
    assert (
        backtest("my_agent:forecast", "--dates", "due", "--model-cutoff", LATE, "--recall", "my_agent:ask")
        == 0
    )
    assert "No cell can be scored" in capsys.readouterr().out
    assert [str(cell.as_of) for cell in load_results("run").cells] == ["2026-01-05", "2026-01-06"]
    assert main(["report", "run", "--include", "before_model_cutoff"]) == 0
    assert re.match(
        r"Do not believe.*Asked about 2 q.*Brier score: 0\.250", capsys.readouterr().out, re.DOTALL
    )
