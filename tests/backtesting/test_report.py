import csv
import dataclasses
import errno
import os
import re
import sqlite3
import uuid
from contextlib import closing

import pytest

from backsearch import (
    BackSearchClient,
    BudgetExceededError,
    CoverageWarning,
    Cutoff,
    ToolCall,
    Usage,
    sample_archive,
)
from backsearch._cli import main
from backsearch.backtesting import Forecast, Question, date_range, load_results, parse_probability
from backsearch.sources import Source
from tests.backtesting.forecasters import DATES, EVERY_KIND, QUESTIONS, count_hits
from tests.backtesting.reports import MARKUP, data_of, run_with_markup, source_of, text_of
from tests.support.service import EARLY, EARLY_PAGE, capture

MANY = [Question(n, f"Will event {n} happen?", outcome=n % 2, resolved_on="2030-01-01") for n in range(40)]


def leaning(edge):
    """A forecaster for `MANY` that leans this far towards the truth."""
    return lambda question: 0.5 + (edge if int(question.id) % 2 else -edge)


def test_the_report_holds_the_audit_scores_and_moves(service, run, out, tmp_path):
    """A move lists only the articles that its question had not been served before."""
    other = run(lambda _: 0.5, QUESTIONS, DATES, out=tmp_path / "other", name="no search")
    report = run(count_hits, QUESTIONS, DATES).write_report(against=other)
    assert report == out / "report.html"
    assert "served 9 documents (2 distinct), and none postdates its cutoff" in text_of(report, "audit")
    assert re.search(r"This run 6 0\.240 .* no search 6 0\.250 .* 6 -0\.010", text_of(report, "overall"))
    data = data_of(report)
    number, _, after, _ = data["moves"][0]
    assert [data["documents"][at][1] for at in data["questions"][number]["cells"][after]["fresh"]] == ["Cut"]


def test_the_audit_is_computed_from_the_evidence(service, run, out):
    """A late document in the file turns the banner red, and is named with its cell."""
    run(count_hits, QUESTIONS[:1], EARLY)
    with closing(sqlite3.connect(out / "backtest.db", isolation_level=None)) as database:
        database.execute("UPDATE cells SET details = replace(details, '2026-01-10', '2026-01-16')")
    report = load_results(out).write_report()
    assert re.search(
        rf"of which 1 came after the cutoff.*{EARLY_PAGE['url']}.*2026-01-16.*bank 0 cut. at {EARLY}",
        text_of(report, "summary"),
    )
    assert 'href="#question-0-0"' in source_of(report, "audit")
    assert text_of(report, "verdict").startswith("Do not believe this score: later data leaked")
    assert [document[-1] for document in data_of(report)["documents"]] == [True]


def test_a_run_with_nothing_to_score_still_has_a_report(run):
    """It says that the run is incomplete and that nothing was served."""
    report = run(lambda _: None, QUESTIONS, DATES).write_report()
    assert re.match("This score may change.* 6 cells failed.* retry 6 cells", text_of(report, "verdict"))
    assert "served no documents" in text_of(report, "audit")


def test_markup_is_escaped_everywhere(service, run, tmp_path):
    """It reaches the page's data intact, and its source nowhere."""
    report = run_with_markup(service, run, tmp_path / "other")
    assert "<img src=x" not in report.read_text(encoding="utf-8")
    assert data_of(report)["questions"][0]["text"] == MARKUP


@pytest.mark.parametrize(
    ("text", "saved"),
    [
        ("=1+1", "'=1+1"),
        ("\t\r @SUM(A1)", "'@SUM(A1)"),
        ("-2+3", "'-2+3"),
        ("a;+1", "a;'+1"),
        ("a\n=1", "a =1"),
        ('Zoë said "5-4, at 3"', 'Zoë said "5-4, at 3"'),
    ],
)
def test_csv_holds_no_formula(run, text, saved):
    """Text that a spreadsheet would evaluate is marked as text, and numbers stay numbers."""
    path = run(
        lambda _: Forecast(0.25, text), [Question(text, text, outcome=True, resolved_on="2030-01-01")], EARLY
    ).write_csv()
    with path.open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert [row[name] for name in ("question_id", "question", "rationale")] == [saved] * 3
    assert (row["as_of"], row["probability"], row["outcome"]) == (EARLY, "0.25", "1")


@pytest.mark.parametrize(
    ("forecaster", "questions", "expected"),
    [
        (
            leaning(0.01),
            MANY,
            r"Better than the base rate\. .*0\.010 lower, and lower is better.*unlikely",
        ),
        (leaning(-0.1), MANY, r"Worse than the base rate\. .*0\.110 higher"),
        (leaning(0.0001), MANY, r"Better than the base rate\. .*0\.0001 lower"),
        (lambda _: 0.52, MANY, r"Not clearly better or worse.*may be chance"),
        (leaning(0), MANY, r"The same as the base rate"),
        (leaning(0.2), MANY[:4], r"Better than the base rate, on few questions.*too few to be sure"),
        (leaning(0.2), MANY[:8:2], r"No comparison with the base rate"),
    ],
)
def test_the_verdict_comes_from_the_paired_difference(run, forecaster, questions, expected):
    results = run(forecaster, questions, EARLY)
    assert re.match(expected, text_of(results.write_report(), "verdict"))
    assert re.search(expected, results.summary())


@pytest.mark.parametrize(
    ("pinning", "level", "expected"),
    [
        ("built_in", "good", "none postdates its cutoff. No cell is from before"),
        ("filtered", "good", "Filtered by date: prices (1 cell)"),
        ("wrapper", "good", "Only calls what is pinned: prices (1 cell)"),
        ("web", "good", "dated source, and not the agent's own service: prices (1 cell)"),
        ("date_arg", "warn", "with output not filtered: prices (1 cell)"),
        ("trusted", "warn", "Trusted, not checked: prices (1 cell)"),
        ("unpinned", "bad", "prices (1 cell). Pin each with pin_tool or pins=, then run again"),
    ],
)
def test_the_banner_is_green_only_if_nothing_went_unchecked(service, run, pinning, level, expected):
    results = run(count_hits, QUESTIONS[:1], EARLY, model_cutoff="2025-01-01")
    results.cells[0] = dataclasses.replace(
        results.cells[0], tool_calls=(ToolCall("prices", "tool", pinning),) * 2
    )
    report = results.write_report()
    assert f'class="banner {level}"' in source_of(report, "audit")
    assert text_of(report, "summary").count(expected) == 1
    assert (expected in results.summary()) == (level != "good" or pinning == "web")
    assert results.summary().startswith("Do not believe this score: a tool was not") == (level == "bad")


def test_a_call_that_went_unanswered_is_not_green(service, run):
    results = run(count_hits, QUESTIONS[:1], EARLY)
    results.cells[0] = dataclasses.replace(results.cells[0], flags=("unanswered_call",))
    report = results.write_report()
    assert 'class="banner warn"' in source_of(report, "audit")
    assert "1 cell gave up on a call" in text_of(report, "audit")


def test_a_source_that_ranks_with_hindsight_is_noted(run):
    class Wiki(Source):
        name, ranks_with_hindsight = "wiki", True

        def search(self, request):
            return []

    client = BackSearchClient(source=Wiki())
    report = run(lambda question: len(client.search(question.text).hits), QUESTIONS, EARLY).write_report()
    assert "Searches of wiki rank with hindsight" in text_of(report, "notes")


def test_dates_are_shown_in_their_own_zone(run):
    dates = date_range(EARLY, EARLY, tz="America/New_York")
    report = run(lambda _: 0.5, QUESTIONS, dates).write_report()
    assert "2026-01-15 (America/New_York)" in text_of(report, "dates")
    assert data_of(report)["dates"] == [["2026-01-15", "2026-01-15 (America/New_York)"]]


def test_any_number_of_runs_are_ranked_and_their_faults_told(run, tmp_path, capsys):
    def flaky(question):
        return None if int(question.id) >= 16 else leaning(0.4)(question)

    def odd_one_out(question):
        return 0.0 if question.id == "7" else leaning(0.2)(question)

    for name, forecaster in [("ours", leaning(0.2)), ("flaky", flaky), ("odd", odd_one_out)]:
        run(forecaster, MANY, EARLY, out=tmp_path / name, name=name, config={"prompt": name, "turns": 3})
    against = ["--against", str(tmp_path / "odd"), "--against", str(tmp_path / "flaky")]
    assert main(["report", str(tmp_path / "ours"), *against]) == 0
    assert re.search(
        r"1\. flaky.*2\. ours.*3\. odd.*flaky, the run is incomplete: 24", capsys.readouterr().out, re.DOTALL
    )
    report = tmp_path / "ours" / "report.html"
    assert re.search(
        r"1\. flaky the run is incomplete 0\.010 .* 2\. ours .* 3\. odd", text_of(report, "ranking")
    )
    assert "ours odd Will event 7 happen? 0.090 1.000" in text_of(report, "comparison")
    assert "odd flaky Will event 7 happen? 1.000 0.010" in text_of(report, "comparison")
    assert "config.prompt ours odd flaky" in text_of(report, "differences")
    assert "turns" not in text_of(report, "differences")
    assert "24 cells failed" in text_of(report, "rival-2")
    assert re.search("No verdict against flaky.*In flaky, the run is incomplete", text_of(report, "verdict"))
    assert "No cell failed" not in text_of(report, "failures")
    assert [rival["points"] for rival in data_of(report)["questions"][7]["rivals"]] == [
        [[0, 0.0]],
        [[0, 0.9]],
    ]


def test_failures_are_grouped_by_kind_and_linked(run):
    def forecaster(question):
        number = int(question.id)
        if number == 0:
            raise RuntimeError(f"Error code: 500, request id {uuid.uuid4()}")
        if number < 10:
            parse_probability("x" * number)
        raise RuntimeError(f"Error code: 429, request id {uuid.uuid4()}, retry in {number}.5s")

    report = run(forecaster, MANY, EARLY).write_report()
    groups = re.findall(r"<summary>(.{29}).*?<small>(\d+) cell", source_of(report, "failures"), re.DOTALL)
    assert groups == [
        ("RuntimeError: Error code: 429", "30"),
        ("InvalidForecastError: Cannot ", "9"),
        ("RuntimeError: Error code: 500", "1"),
    ]
    assert len(set(re.findall(r'href="#question-\d+-0"', source_of(report, "failures")))) == 40


def test_cells_that_did_not_run_are_shown(service, run, out):
    with pytest.raises(BudgetExceededError):
        run(count_hits, QUESTIONS, DATES, max_cost=0.02, max_concurrency=1)
    report = load_results(out).write_report()
    assert "Did not run. The same call fills these in. 3 cells Will bank 0 cut? at " in text_of(
        report, "missing"
    )
    assert [question["cells"][1]["missing"] for question in data_of(report)["questions"]] == [1, 1, 1]


def test_a_move_to_an_unscored_cell_is_not_listed(run):
    answers = {"2026-01-01": 0.4, "2026-02-01": 0.5, "2026-03-01": 1}
    question = Question("a", "A?", outcome=True, resolved_on="2026-02-15")
    data = data_of(run(lambda view: answers[str(view.as_of)], [question], list(answers)).write_report())
    assert data["moves"] == [[0, 0, 1, "40% to 50%"]]


def test_questions_from_one_template_get_titles_that_differ(run):
    template = (
        "According to the national statistics office's monthly bulletin, as first published and before any "
        "revision, will the seasonally adjusted index of {} be higher than it was when this question was "
        "first asked, in the bulletin that is due on {}?"
    )
    parts = [(series, day) for series in ("wages", "rents") for day in ("2026-03-01", "2026-09-01")]
    questions = [
        Question(n, template.format(*part), outcome=True, resolved_on="2030-01-01")
        for n, part in enumerate(parts)
    ]
    shown = data_of(run(lambda _: 0.5, questions, EARLY).write_report())["questions"]
    for question, (series, day) in zip(shown, parts, strict=True):
        assert re.match(f"According to .*….* {series} .*{day}", question["title"])
        assert len(question["title"]) < 175


@pytest.mark.parametrize(("probability", "shown"), [(0.9996, "99.96%"), (1, "100%"), (1e-12, "almost 0%")])
def test_only_certainty_reads_as_certain(run, probability, shown):
    report = run(lambda _: probability, QUESTIONS[:1], EARLY).write_report()
    assert data_of(report)["questions"][0]["cells"][0]["says"] == shown


@pytest.mark.parametrize("write", ["write_report", "write_csv"])
def test_a_full_disk_leaves_the_old_file_whole(run, out, monkeypatch, write):
    results = run(lambda _: 0.5, QUESTIONS, EARLY)
    path = getattr(results, write)()
    path.write_text("old")
    files = set(out.iterdir())

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match=f"No space.*{path.name}"):
        getattr(results, write)()
    assert (path.read_text(), set(out.iterdir())) == ("old", files)


def test_request_ids_with_dots_make_one_group(run):
    def fail(question):
        raise RuntimeError(f"Overloaded (req_17.{question.id}a)")

    assert "40 failed with errors like RuntimeError: Overloaded" in run(fail, MANY, EARLY).summary()


def test_another_run_that_changed_midway_is_noted(run, tmp_path):
    other = run(leaning(0.1), MANY, EARLY, out=tmp_path / "other")
    other.manifest["changes"] = ["The code changed."]
    report = run(leaning(0.2), MANY, EARLY).write_report(against=other)
    assert re.search(r"resumed after a change.*The code changed", text_of(report, "rival-1"))


@pytest.mark.parametrize(("units", "noted"), [("aab", True), ("aabb", False)])
def test_a_baseline_that_is_the_outcome_is_noted(run, units, noted):
    questions = [
        Question(n, "How many?", unit=unit, outcome=n, resolved_on="2030-01-01")
        for n, unit in enumerate(units)
    ]
    assert ("alone in its unit" in run(lambda _: {0.5: 1}, questions, DATES).summary()) == noted


def test_times_are_shown_in_the_cutoffs_zone(service, run):
    """In UTC, this honest capture would seem to be from the day after the cutoff."""
    service.captures = [capture("https://news.example/evening", "2026-01-23T03:30:00Z")]
    question = Question("a", "A?", outcome=True, resolved_on="2026-01-30T02:00Z")
    data = data_of(
        run(count_hits, [question], Cutoff.parse("2026-01-22", tz="America/Los_Angeles")).write_report()
    )
    assert data["documents"][0][3:] == ["2026-01-22 19:30 (America/Los_Angeles)", False]
    assert data["questions"][0]["resolvedOn"][1] == "2026-01-29 18:00 (America/Los_Angeles)"


@pytest.mark.parametrize(("outside", "leads"), [(1, False), (3, True)])
def test_most_cells_outside_the_coverage_lead_the_headline(run, outside, leads):
    results = run(leaning(0.2), MANY[:4], EARLY)
    results.cells[:outside] = [
        dataclasses.replace(each, flags=("coverage",)) for each in results.cells[:outside]
    ]
    assert f"{outside} of 4 cells" in results.summary()
    assert results.summary().startswith("Do not believe this score: most cells are outside") == leads


def test_a_gap_in_coverage_is_told_once_with_the_dates_covered(run):
    client = BackSearchClient(archive=sample_archive())
    with pytest.warns(CoverageWarning):
        results = run(
            lambda _: len(client.search("rate").hits),
            MANY[:2],
            date_range("2020-01-01", "2020-01-09"),
            name="old",
        )
    page = results.write_report().read_text(encoding="utf-8").partition("<dialog")[0]
    start, end = client.sources[0].coverage()
    for text in (results.summary(), page):
        assert re.search(f"It covers {start:%F} to {end:%F}.*Use dates that it covers", text, re.DOTALL)
        assert text.count("coverage") == 1


@pytest.mark.parametrize(
    ("record", "reason", "step"),
    [
        (
            {"unpinned_programs": {"curl": "agent.py:3"}},
            "a program was",
            "curl from agent.py:3.*allowed_tools",
        ),
        ({"unpinned_files": {"notes.txt": "agent.py:3"}}, "a file was", "notes.txt from.*allowed_files"),
        ({"warnings": ("LeakWarning: It shows today's date.",)}, "the forecaster reached", "today's date"),
        ({"flags": ("undated_outcome",)}, "the questions may have", "Give those questions resolved_on"),
        ({"flags": ("before_model_cutoff",)}, "the model may", "Use dates after 2025-01-01"),
    ],
)
def test_each_reason_for_doubt_says_what_to_do(run, record, reason, step):
    results = run(lambda _: 0.5, QUESTIONS[:1], EARLY, model_cutoff="2025-01-01")
    results.cells[0] = dataclasses.replace(results.cells[0], **record)
    for text in (results.summary(), text_of(results.write_report(), "verdict")):
        assert re.match(f"Do not believe this score: {reason}.*{step}", text, re.DOTALL)


def test_a_choices_move_names_one_option(run):
    answers = [{"cut": 0.5, "hold": 0.45, "hike": 0.05}, {"cut": 0.5, "hold": 0.05, "hike": 0.45}]
    question = Question(
        "a", "Which?", options=["cut", "hold", "hike"], outcome="cut", resolved_on="2030-01-01"
    )
    report = run(lambda view: answers[DATES.index(str(view.as_of))], [question], DATES).write_report()
    assert data_of(report)["moves"] == [[0, 0, 1, "hike 5% to 45%"]]


@pytest.mark.parametrize(
    ("quantiles", "curves", "values"),
    [
        ({0.25: 1, 0.5: 2, 0.75: 3}, ["P50", "P25", "P75"], [2, 1, 3]),
        ({0.05: 0, 0.1: 1, 0.5: 2, 0.9: 3, 0.95: 9}, ["P50", "P10", "P90"], [2, 1, 3]),
        ({0.5: 2}, ["P50"], [2]),
    ],
)
def test_a_band_is_named_by_the_levels_that_it_spans(run, quantiles, curves, values):
    (shown,) = data_of(run(lambda _: quantiles, EVERY_KIND[2:], EARLY).write_report())["questions"]
    assert (shown["curves"], shown["cells"][0]["y"]) == (curves, values)


@pytest.mark.parametrize(
    ("cost", "shown"), [("0.003", "$0.003"), ("0.000456", "$0.00046"), ("1234.5", "$1,234.50")]
)
def test_a_small_cost_does_not_read_as_nothing(run, cost, shown):
    results = run(lambda _: 0.5, QUESTIONS[:1], EARLY)
    results.usage = Usage(cost=cost, model_cost=cost, model_calls=1)
    report = results.write_report()
    assert all(f" {shown} " in text_of(report, id) for id in ("cost", "model-cost"))
    assert results.spending.startswith(f"{shown} on searches and fetches, {shown} on")
