"""Cells that a model may remember: by the date of its training, and by its own claims."""

import csv
import dataclasses
import random
import re
from datetime import date

import pytest
from scipy.stats import binom

from backsearch import BackSearchClient, ConfigurationError, FatalError
from backsearch._block.records import record_model
from backsearch.backtesting import NotScorableError, Question, load_results
from tests.backtesting.forecasters import DATES, EVERY_KIND, QUESTIONS, count_hits
from tests.backtesting.reports import data_of, source_of, text_of
from tests.support.service import EARLY

MANY = [
    Question(
        n,
        f"Will event {n} happen?",
        outcome=n % 2,
        resolved_on="2030-01-01",
        market_price=0.5,
        market_price_at="2026-01-01",
    )
    for n in range(40)
]


def oracle(question):
    return 0.99 if int(question.id) % 2 else 0.01


def calling(*models):
    def forecaster(question):
        for model in models:
            record_model(model)
        return count_hits(question)

    return forecaster


def number_in(prompt):
    return int(re.search(r"event (\d+)", prompt)[1])


def truth(prompt):
    return "Answer: yes" if number_in(prompt) % 2 else "Answer: no"


def test_a_forecaster_that_remembers_every_outcome_gets_no_score_and_no_praise(run):
    results = run(oracle, MANY, DATES, model_cutoff="2026-06-01")
    with pytest.raises(NotScorableError, match=r"include=\['before_model_cutoff'\]"):
        results.score()
    scores = results.score(include=["before_model_cutoff"])
    assert (scores.brier, scores.included) == (pytest.approx(0.0001), {"before_model_cutoff": 80})
    assert "80 dated before the model's training cutoff" in scores.caveats[0]
    for include in ([], ["before_model_cutoff"]):
        report = results.write_report(include=include)
        for text in (results.summary(include=include), text_of(report, "verdict")):
            assert text.startswith("Do not believe this score: the model may remember the outcomes.")
            assert not re.search("Better|unlikely to be chance", text)
        assert "banner good" not in source_of(report, "audit")
        assert data_of(report)["markedFlags"] == include


def test_only_the_cells_before_the_cutoff_are_left_out(run, tmp_path):
    results = run(oracle, MANY, DATES, model_cutoff="2026-02-01")
    other = run(lambda _: 0.5, MANY, DATES, out=tmp_path / "other")
    assert (results.score().n, results.score().left_out) == (40, {"before_model_cutoff": 40})
    assert not results.summary().startswith("Do not believe")
    for include, count in (([], 40), ("before_model_cutoff", 80)):
        assert other.compare(results, include=include).ours.n == count
        assert other.rank(results, include=include)[0].score.n == count
        assert results.to_dataframe(include=include)["brier"].count() == count
        with results.write_csv(include=include).open(encoding="utf-8-sig") as file:
            assert sum(bool(row["brier"]) for row in csv.DictReader(file)) == count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"include": ["resolved"]}, "never scored"),
        ({"include": ["memory"]}, "not a flag"),
        ({"include": ["recalled"], "exclude": ["recalled"]}, "in both"),
    ],
)
def test_a_senseless_include_is_refused(run, options, message):
    with pytest.raises(ConfigurationError, match=message):
        run(oracle, MANY[:2], EARLY).score(**options)


@pytest.mark.parametrize(
    ("models", "expected", "is_green"),
    [
        (["gpt-4o", "gpt-4o-2024-08-06"], "2024-08-06", True),
        (["anthropic/claude-3-5-sonnet-latest", "claude-3-5-sonnet-20241022"], "2024-10-22", True),
        (["us.anthropic.claude-opus-4-20250514-v1:0", "claude-3-haiku@20240307"], "2025-05-14", True),
        (["command-r-08-2024"], "2024-08-31", True),
        (["Qwen/Qwen3-235B-A22B-Instruct-2507"], "2025-07-31", True),
        (["gpt-4o-2024-08-06", "my-deployment"], "2024-08-06", False),
        (["gpt-4o", "gpt-4o-mini-2024-07-18"], "2024-07-18", False),
        (["ft:gpt-4o-2024-08-06:acme::9a1"], "2024-08-06", False),
        (["gpt-4-0613", "gemini-2.5-flash-preview-05-20", "llama3-8b-8192", "bert-2048"], "None", False),
        ([], "None", False),
    ],
)
def test_the_training_date_comes_from_the_models_ids(service, run, models, expected, is_green):
    results = run(calling(*models), QUESTIONS[:1], EARLY)
    report = results.write_report()
    assert str(results.model_cutoff) == expected
    assert ("banner good" in source_of(report, "audit")) == is_green
    assert ("No training date is known" in text_of(report, "summary")) != is_green
    assert results.summary().startswith("Do not believe") == bool(models and not is_green)


def test_a_stated_cutoff_wins_but_a_later_release_is_noted(service, run, tmp_path):
    forecaster = calling("m-2026-02-01")
    assert run(forecaster, QUESTIONS, DATES).score().left_out == {"before_model_cutoff": 3}
    stated = run(forecaster, QUESTIONS, DATES, model_cutoff=date(2025, 6, 1))
    assert stated.score().n == 6
    assert "includes 3 cells from before 2026-02-01" in stated.summary()


def test_every_claimed_question_is_left_out_right_or_wrong(run, out):
    """The model is asked once about each question, however many dates, samples and calls there are."""
    prompts = []

    def ask(prompt):
        prompts.append(prompt)
        number = number_in(prompt)
        return "Answer: yes" if number == 0 else truth(prompt) if number < 20 else "Answer: unknown"

    for _ in range(2):
        run(oracle, MANY, DATES, samples=2, recall=ask)
    results = load_results(out)
    recall = results.recall
    assert sorted(map(number_in, prompts)) == list(range(40))
    assert (recall.asked, recall.claimed, recall.right, recall.remembers) == (40, 20, 19, True)
    assert (recall.expected, recall.p_value) == pytest.approx((10, binom.sf(18, 20, 0.5)))
    assert {cell.question_id for cell in results.cells if "recalled" in cell.flags} == set(
        map(str, range(20))
    )
    assert (results.score().n, results.score(include=["recalled"]).n) == (40, 80)
    assert re.match(
        r"Do not believe.*remembers.*know 20 outcomes and was right on 19", results.summary(), re.S
    )


@pytest.mark.parametrize("guess", ["coin", "the commoner outcome"])
def test_claims_that_the_base_rate_explains_leave_nothing_out(run, guess):
    coin = random.Random(0)
    mostly_no = [dataclasses.replace(each, outcome=int(each.id) % 10 == 0) for each in MANY]

    async def ask(prompt):
        return coin.choice(["Yes.", "No."]) if guess == "coin" else "No."

    results = run(oracle, mostly_no, EARLY, recall=ask, max_concurrency=1)
    assert (results.recall.claimed, results.recall.remembers, results.score().n) == (40, False, 40)
    assert "Passing this check proves nothing" in results.summary()
    assert "Passing this check proves nothing" in text_of(results.write_report(), "notes")


@pytest.mark.parametrize(
    ("id", "reply", "claim"),
    [
        ("cut", "It was in the news.\n\n**Answer:** Yes", True),
        ("cut", "Answer: no, it held.\nI hope that helps.", False),
        ("cut", "NO", False),
        ("cut", "No, I don't know how it turned out.", None),
        ("cut", "My guess is yes.\nAnswer: unknown", None),
        ("cut", "The bank is in Ardenia.", "unreadable"),
        ("fomc", "Answer: Hold.", "hold"),
        ("flu", "Answer: 124 cases", 124),
    ],
)
def test_a_claim_is_read_for_each_kind(run, id, reply, claim):
    questions = [each for each in EVERY_KIND if each.id == id]
    recall = run(lambda _: None, questions, EARLY, recall=lambda _: reply).recall
    assert ("unreadable" if recall.unreadable else recall.claims.get(id)) == claim


def test_a_failed_recall_stops_the_run_and_goes_on_where_it_stopped(run):
    asked = []

    def ask(prompt):
        asked.append(number_in(prompt))
        if len(asked) == 2:
            raise RuntimeError("Overloaded")
        return "unknown"

    with pytest.raises(FatalError, match=r"recall check failed on question '1' .*Overloaded"):
        run(oracle, MANY[:3], EARLY, recall=ask, max_concurrency=1)
    assert run(oracle, MANY[:3], EARLY, recall=ask, max_concurrency=1).recall.asked == 3
    assert asked == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        ("model", "must be a function"),
        (lambda prompt: {"text": "yes"}, "must return the reply's text"),
        (lambda prompt: BackSearchClient().search("rates").query, "used a tool"),
    ],
)
def test_a_recall_function_that_is_not_the_bare_model_is_refused(service, run, ask, message):
    with pytest.raises(ConfigurationError, match=message):
        run(oracle, MANY[:1], EARLY, recall=ask)
