"""A run's file in each format. Every later release must read these fixtures: never write them again."""

import functools
import re
import shutil
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from backsearch import BackSearchWarning, ConfigurationError, ToolCall
from backsearch.backtesting import NotScorableError, load_results
from tests.backtesting.forecasters import ANSWERS, DATES
from tests.backtesting.processes import ROOT


def copy_fixture(version, out):
    out.mkdir()
    return shutil.copyfile(ROOT / f"tests/fixtures/backtest-v{version}.db", out / "backtest.db")


def test_a_version_1_file_opens_scores_and_resumes(run, out):
    copy_fixture(1, out)
    results = load_results(out)
    assert [cell.probability for cell in results.cells] == [0.25, 0.5, 0.25, None]
    assert results.cells[0].flags == ("before_model_cutoff",)
    assert [item.url for item in results.cells[0].evidence] == ["https://news.example/held"]
    assert results.usage.cost == Decimal("0.04")
    assert results.score(allow_failed=True).left_out == {"before_model_cutoff": 2, "failed": 1}
    scores = results.score(allow_failed=True, include=["before_model_cutoff"])
    assert scores.brier == pytest.approx((0.75**2 + 0.5**2 + 0.25**2) / 3)
    assert scores.market.theirs.brier == pytest.approx(0.4**2)
    assert run(lambda _: 0.5, results.questions.values(), DATES, name=results.name).failed == []


def test_reading_a_version_1_file_leaves_it_as_it_was(out):
    file = copy_fixture(1, out)
    before = file.read_bytes()
    assert load_results(out).manifest["predates_manifest"]
    assert file.read_bytes() == before


def test_migration_keeps_every_cell_to_the_last_digit(run, out):
    """The first config that the run is given is then held to."""
    with closing(sqlite3.connect(copy_fixture(1, out), isolation_level=None)) as database:
        database.execute("UPDATE cells SET probability = ? WHERE probability = 0.5", [0.1 + 0.2])
    old = load_results(out)
    new = run(lambda _: 0.5, old.questions.values(), DATES, name=old.name, samples=2, config={"a": 1})
    assert [cell for cell in new.cells if cell.sample == 0][:3] == old.cells[:3]
    assert (old.cells[1].forecast, new.usage, len(new.cells)) == (0.1 + 0.2, old.usage, 8)
    with pytest.raises(ConfigurationError, match="another config"):
        run(lambda _: 0.5, old.questions.values(), DATES, name=old.name, config={"a": 2})


def test_a_version_2_file_opens_and_resumes(run, out):
    copy_fixture(2, out)
    old = load_results(out)
    first, last = old.cells[0], old.cells[-1]
    assert {cell.question_id: cell.forecast for cell in old.cells if cell.sample == 0} == ANSWERS
    assert (first.as_of.label, first.metadata) == ("2026-01-15 (America/New_York)", {"steps": 1})
    assert first.tool_calls == (ToolCall("backsearch", "tool", "built_in", '{"query": "rates"}'),)
    assert [(item.url, item.source) for item in first.evidence] == [("https://news.example/held", "hosted")]
    assert (last.sample, last.forecast, last.reply) == (1, None, "Who knows?")
    assert (old.manifest["config"], old.usage.cost) == ({"prompt": "v2"}, Decimal("0.01"))
    with pytest.warns(BackSearchWarning, match="has changed"):
        new = run(
            lambda view: ANSWERS[view.id],
            old.questions.values(),
            first.as_of,
            name=old.name,
            samples=2,
            config={"prompt": "v2"},
            allow_changes=True,
        )
    assert (new.cells[:-1], new.failed) == (old.cells[:-1], [])


def test_a_stored_runs_fingerprints_survive_its_migration(out):
    with closing(sqlite3.connect(copy_fixture(2, out), isolation_level=None)) as database:
        path, query = "$.sources[0].fingerprints", "UPDATE settings SET value = json_set(value, ?, json(?))"
        database.execute(f"{query} WHERE name = 'manifest'", [path, '{"2026-01-15": "abc"}'])
    assert load_results(out).manifest["sources"][0]["fingerprints"] == {"2026-01-15": "abc"}


def test_a_stored_runs_old_score_is_one_include_away(out):
    """Its model's id has a date, its outcomes have none, and its cells gave up on a call."""
    file = copy_fixture(2, out)
    flags = {"before_model_cutoff", "undated_outcome", "unanswered_call"}
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        query = "UPDATE settings SET value = json_set(value, '$.models', json(?)) WHERE name = 'manifest'"
        database.execute(query, ['["m-2026-06-01"]'])
        query = "UPDATE cells SET details = json_set(details, '$.warnings', json(?))"
        database.execute(query, ['["UnansweredCallWarning: A search was cancelled."]'])
    results = load_results(out)
    for flag in flags:
        with pytest.raises(NotScorableError, match="include="):
            results.score(allow_failed=True, include=flags - {flag})
    assert results.score(allow_failed=True, include=flags).brier == 0.0625


def test_a_version_3_file_opens_whole(out):
    copy_fixture(3, out)
    results = load_results(out)
    question, first = results.questions["cut"], results.cells[0]
    assert (question.group, question.tags, str(question.due_on)) == ("bank", ("rates",), "2026-01-15")
    assert {cell.question_id: cell.forecast for cell in results.cells} == ANSWERS
    (table,) = [item for item in first.evidence if item.rows]
    assert (table.source, table.rows, str(table.first_date)) == ("prices", 2, "2026-01-13")
    assert (list(first.unpinned_hosts.values()), len(first.trusted_hosts)) == (["agent.py:25"], 1)
    assert (results.recall.claims, results.recall.asked) == ({"cut": True}, 3)
    assert (str(results.model_cutoff), results.manifest["model_dates"]) == ("2025-11-01", {"m": "2025-11-01"})
    assert results.manifest["config"] == {"prompt": "v3", "api_key": "***"}
    assert len(results.manifest["sources"][0]["fingerprints"]) == 1


def test_a_version_3_file_resumes_as_a_run_with_no_pins(run, out):
    copy_fixture(3, out)
    old = load_results(out)
    # The config's key is hidden, so it cannot be given again.
    with closing(sqlite3.connect(out / "backtest.db", isolation_level=None)) as database:
        query = "UPDATE settings SET value = json_set(value, '$.config', json(?), '$.config_hash', NULL)"
        database.execute(f"{query} WHERE name = 'manifest'", ['{"prompt": "v3"}'])
    arguments = (lambda view: ANSWERS[view.id], old.questions.values(), [old.cells[0].as_of, "2026-02-01"])
    resume = functools.partial(run, *arguments, name=old.name, config={"prompt": "v3"})
    with pytest.raises(ConfigurationError, match="pins have changed for quote"):
        resume(pins={"quote": "None."})
    with pytest.warns(BackSearchWarning, match="has changed"):
        new = resume(allow_changes=True)
    assert (new.cells[::2], new.failed) == (old.cells, [])
    assert not re.search("pins|web|clock|allowed_files", " ".join(new.manifest["changes"]))


def test_a_version_4_file_opens_whole(out):
    copy_fixture(4, out)
    results = load_results(out)
    first, manifest = results.cells[0], results.manifest
    assert {cell.question_id: cell.forecast for cell in results.cells} == ANSWERS
    assert (first.unpinned_programs, first.unpinned_files) == (
        {"sort": "agent.py:13"},
        {"notes.txt": "agent.py:13"},
    )
    assert (first.blocked_hosts, first.coverage) == (("127.0.0.1:35785",), ("2025-12-01", "2026-07-31"))
    assert (manifest["web"], manifest["clock"], manifest["allowed_files"]) == (True, True, ["prompt.txt"])
    assert manifest["pins"] == {"__main__:profile": "Unknown.", "prices": {"date_key": "date"}}
