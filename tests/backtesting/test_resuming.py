import dataclasses
import functools
import signal
import sqlite3
import sys
from contextlib import closing, suppress
from decimal import Decimal

import pytest

from backsearch import BackSearchClient, BackSearchWarning, ConfigurationError, Cutoff, current_run
from backsearch.backtesting import Forecast, NotScorableError, Question, load_results
from tests.backtesting.forecasters import (
    ANSWERS,
    CRITERIA,
    DATES,
    EVERY_KIND,
    QUESTIONS,
    count_hits,
    count_hits_async,
    signal_once,
)
from tests.backtesting.processes import in_new_process
from tests.support.service import EARLY, LATE


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_a_killed_run_resumes(service, run, out, tmp_path, signal_name):
    """After kill -9 or Ctrl-C, finished cells are there and only the others run."""
    code = (
        "forecaster = functools.partial(signal_once, *sys.argv[2:])\n"
        "backtest(forecaster, QUESTIONS, DATES, out=sys.argv[1], name='n', max_concurrency=1)"
    )
    ended = in_new_process(code, out, tmp_path / "marker", signal_name)
    assert ended.returncode == -getattr(signal, signal_name), ended.stderr
    saved = load_results(out)
    assert (len(saved.cells), len(saved.missing)) == (4, 2)
    with pytest.raises(NotScorableError, match="2 have not run"):
        _ = saved.brier
    resumed = run(
        functools.partial(signal_once, str(tmp_path / "marker"), signal_name), QUESTIONS, DATES, name="n"
    )
    assert len(service.requests) == 6
    assert resumed.usage.cost == Decimal("0.06")
    assert resumed.cells == run(count_hits, QUESTIONS, DATES, out=tmp_path / "whole").cells


def test_a_hung_forecaster_lets_the_interpreter_exit(out):
    """A thread asleep past its time limit holds up neither the run nor the process."""
    ended = in_new_process("print(backtest(hang, QUESTIONS, DATES, out=sys.argv[1], timeout=0.1))", out)
    assert (ended.returncode, "6 cells, 6 failed" in ended.stdout) == (0, True)


def test_only_failed_and_new_cells_run_again(run):
    """Dates can be added and dropped between calls, and a dropped one's cells are kept."""
    calls = []

    def forecaster(question):
        calls.append((question.id, str(question.as_of)))
        return None if len(calls) == 1 else 0.5

    run(forecaster, QUESTIONS[:2], EARLY, max_concurrency=1)
    assert len(run(forecaster, QUESTIONS[:2], LATE, max_concurrency=1).cells) == 2
    assert run(forecaster, QUESTIONS[1::-1], DATES).score().n == 4
    assert calls == [("q0", EARLY), ("q1", EARLY), ("q0", LATE), ("q1", LATE), ("q0", EARLY)]


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        (QUESTIONS[:2], "'q2' is gone"),
        ([dataclasses.replace(QUESTIONS[0], text="Else?"), *QUESTIONS[1:]], "'q0' has another text"),
        ([dataclasses.replace(QUESTIONS[0], background="New."), *QUESTIONS[1:]], "another background"),
        ([dataclasses.replace(QUESTIONS[0], background=CRITERIA), *QUESTIONS[1:]], "another background"),
        ([dataclasses.replace(QUESTIONS[0], deadline="2026-05-01"), *QUESTIONS[1:]], "another deadline"),
    ],
)
def test_changed_questions_are_refused(run, out, questions, message):
    """The error names the change, and the saved run is as it was."""
    before = run(lambda _: 0.5, QUESTIONS, DATES, name="n").cells
    with pytest.raises(ConfigurationError, match=message):
        run(lambda _: 0.5, questions, EARLY, name="n")
    assert load_results(out).cells == before


def test_a_run_can_forecast_now_and_be_scored_later(run):
    """Outcomes and new questions are taken in, in any order, and no finished cell runs again."""
    asked = []

    def forecaster(question):
        asked.append(question.id)
        return 0.25

    still_open = [Question(each.id, each.text) for each in QUESTIONS[1:]]
    assert (
        run(forecaster, [*still_open, Question("void", "Withdrawn?")], EARLY).flag_counts["no_outcome"] == 3
    )
    results = run(forecaster, QUESTIONS, EARLY)
    assert sorted(asked) == ["q0", "q1", "q2", "void"]
    assert len(results.cells) == 3
    assert results.brier == pytest.approx((0.25**2 + 0.75**2 + 0.25**2) / 3)
    corrected = [dataclasses.replace(question, outcome=False) for question in QUESTIONS]
    with pytest.warns(BackSearchWarning, match="the outcome of 'q1'"):
        assert run(forecaster, corrected, EARLY).brier == 0.25**2
    assert len(asked) == 4


def test_samples_are_cells_of_their_own_and_can_be_added_later(run, out):
    """Each runs in a block with its number, and fewer samples leave the rest in the file."""
    seen = []

    def forecaster(question):
        seen.append(current_run().sample)
        return None if len(seen) == 2 else seen[-1] / 10

    first = run(forecaster, QUESTIONS[:1], EARLY, samples=2, max_concurrency=1)
    assert [(cell.sample, cell.probability) for cell in first.cells] == [(0, 0), (1, None)]
    assert len(run(forecaster, QUESTIONS[:1], EARLY).cells) == 1
    third = run(forecaster, QUESTIONS[:1], EARLY, samples=3, max_concurrency=1)
    assert [(cell.sample, cell.probability) for cell in third.cells] == [(0, 0), (1, 0.1), (2, 0.2)]
    assert seen == [0, 1, 1, 2]


def test_every_kind_of_forecast_is_stored_and_resumed(run):
    """Options keep their order and levels stay numbers."""
    asked = []

    def forecaster(question):
        asked.append(question.id)
        return ANSWERS[question.id]

    for _ in range(2):
        results = run(forecaster, EVERY_KIND, EARLY)
    assert {cell.question_id: cell.forecast for cell in results.cells} == ANSWERS
    assert [cell.probability for cell in results.cells] == [0.75, None, None]
    assert (list(results.questions.values()), len(asked)) == (EVERY_KIND, 3)


def test_cutoffs_keep_their_zone_and_cells_their_keys(run):
    """The same instant, given another way, finds the finished cell."""
    zoned = Cutoff.parse(EARLY, tz="America/New_York")
    first = run(lambda _: 0.5, QUESTIONS[:1], zoned, model_cutoff=zoned)
    assert first.cells[0].as_of.label == first.model_cutoff.label == "2026-01-15 (America/New_York)"
    assert run(lambda _: 0.5, QUESTIONS[:1], str(zoned)).cells[0].seconds == first.cells[0].seconds


def constant(question, value):
    return value


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (count_hits, count_hits_async),
        (lambda _: 0.1, lambda _: 0.9),
        (functools.partial(constant, value=0.1), functools.partial(constant, value=0.9)),
    ],
)
def test_another_forecaster_is_refused(service, run, first, second):
    """Two functions, lambdas or partials never share a folder, unless given the same name."""
    name = run(first, QUESTIONS, EARLY).name
    with pytest.raises(ConfigurationError, match="holds a run of"):
        run(second, QUESTIONS, DATES)
    with pytest.warns(BackSearchWarning, match="code has changed"):
        assert len(run(second, QUESTIONS, DATES, name=name, allow_changes=True).cells) == 6


def test_a_folder_has_one_writer_and_any_readers(run, out):
    """While a run goes on, a second is refused and its finished cells can be read."""

    def forecaster(question):
        with pytest.raises(ConfigurationError, match="Another backtest is running"):
            run(forecaster, QUESTIONS, EARLY)
        return len(load_results(out).cells) / 10

    results = run(forecaster, QUESTIONS, EARLY, max_concurrency=1)
    assert [cell.probability for cell in results.cells] == [0, 0.1, 0.2]


def test_any_text_and_time_survives_saving(run):
    """Lone surrogates, NULs and offsets read back equal, so that the run can resume."""
    odd = "é\x00\ud83d\u2028"
    question = Question(odd, odd, background=odd, asked_on="2026-01-01T10:00:00.5+02:00", market_price="7%")
    for _ in range(2):
        results = run(
            lambda _: Forecast(0.5, odd, {"text": odd}), [question], "2026-01-15T09:30-05:00", name=odd
        )
    assert (results.questions, results.cells[0].rationale) == ({odd: question}, odd)
    assert results.write_report().exists()
    assert results.write_csv().exists()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "newer backsearch"),
        ("PRAGMA application_id = 1", "not a backsearch backtest"),
        ("UPDATE cells SET details = '{'", "damaged"),
    ],
)
def test_an_unreadable_file_is_explained_and_left_alone(run, out, statement, message):
    """A newer, foreign or damaged file gets an error of ours."""
    run(lambda _: 0.5, QUESTIONS, EARLY)
    with closing(sqlite3.connect(out / "backtest.db", isolation_level=None)) as database:
        database.execute(statement)
    before = (out / "backtest.db").read_bytes()
    with pytest.raises(ConfigurationError, match=message):
        load_results(out)
    assert (out / "backtest.db").read_bytes() == before


def test_a_resumed_run_keeps_its_model_cutoff(run):
    """Leaving the option out does not erase the flags."""
    for options in ({"model_cutoff": "2030-01-01"}, {}):
        results = run(lambda question: 0.5, QUESTIONS, DATES, **options)
        assert results.flag_counts["before_model_cutoff"] == len(results.cells)


def test_a_client_with_no_source_stops_the_run(run):
    """Even if the forecaster falls back on a guess."""

    def careless(question):
        with suppress(Exception):
            BackSearchClient().search(question.text)
        return 0.5

    with pytest.raises(ConfigurationError, match="nothing to search"):
        run(careless, QUESTIONS, DATES)
