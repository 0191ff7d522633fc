"""Multiple-choice and numeric questions, samples, and scoring one forecast."""

import csv
import itertools
import json
import random
import re
import statistics

import numpy as np
import pytest
import scoringrules
from sklearn.metrics import brier_score_loss, log_loss

from backsearch import ConfigurationError, current_run
from backsearch.backtesting import (
    Forecast,
    InvalidForecastError,
    NotScorableError,
    Question,
    answer_instructions,
    forecast_schema,
    parse_forecast,
    score_forecast,
)

DAY = "2026-01-15"
OPTIONS = ["cut", "hike", "hold"]
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
BINARY = Question("b", "Will it cut?", outcome=True, resolved_on="2030-01-01")
CHOICE = Question("c", "What will it do?", options=OPTIONS, outcome="cut", resolved_on="2030-01-01")
NUMERIC = Question("n", "Where will the rate be?", unit="percent", outcome=4, resolved_on="2030-01-01")
ANSWERS = {"b": 0.7, "c": {"cut": 0.5, "hike": 0.3, "hold": 0.2}, "n": {0.1: 3, 0.5: 4.5, 0.9: 5}}


def random_odds(question):
    weights = [random.Random(question.id + option).random() for option in question.options]
    return {option: weight / sum(weights) for option, weight in zip(question.options, weights, strict=True)}


def random_quantiles(question):
    draw = random.Random(question.id)
    return dict(zip(LEVELS, sorted(draw.gauss(20, 15) for _ in LEVELS), strict=True))


def test_choice_scores_agree_with_scikit_learn(run):
    questions = [
        Question(n, "Which?", options=OPTIONS, outcome=OPTIONS[n % 5 % 3], resolved_on="2030-01-01")
        for n in range(40)
    ]
    scores = run(random_odds, questions, DAY).score(kind="choice")
    truth, said = [q.outcome for q in questions], [list(random_odds(q).values()) for q in questions]
    assert scores.brier == pytest.approx(brier_score_loss(truth, said))
    assert scores.log_score == pytest.approx(log_loss(truth, said))
    assert scores.base_rate_score.brier == pytest.approx(2 / 3)
    assert (scores.crps, scores.base_rate, sum(each.n for each in scores.calibration)) == (None, None, 120)


def test_numeric_scores_agree_with_scoringrules(run):
    questions = [
        Question(n, "How many?", unit="cases", outcome=n + 1, resolved_on="2030-01-01") for n in range(40)
    ]
    scores = run(random_quantiles, questions, DAY).score(kind="numeric")
    truth = np.array([q.outcome for q in questions])
    said = np.array([list(random_quantiles(q).values()) for q in questions])
    assert scores.crps == pytest.approx(scoringrules.crps_quantile(truth, said, np.array(LEVELS)).mean())
    inside = [np.mean((said[:, at] <= truth) & (truth <= said[:, -1 - at])) for at in (1, 0)]
    assert scores.coverage == pytest.approx({0.5: inside[0], 0.9: inside[1]})
    usual = np.tile(np.quantile(truth, LEVELS, method="inverted_cdf"), (40, 1))
    assert scores.base_rate_score.crps == pytest.approx(
        scoringrules.crps_quantile(truth, usual, np.array(LEVELS)).mean()
    )
    assert (scores.brier, scores.loss, scores.caveats) == (None, scores.crps, ())


def test_kinds_are_scored_compared_and_exported_apart(run):
    results = run(lambda question: ANSWERS[question.id], [BINARY, CHOICE, NUMERIC], DAY)
    assert results.kinds == ["binary", "choice", "numeric"]
    assert [cell.forecast for cell in results.cells] == list(ANSWERS.values())
    losses = [0.09, 0.38, 0.3]
    assert [results.score(kind=kind).loss for kind in results.kinds] == pytest.approx(losses)
    assert results.compare(results, kind="numeric").difference.crps == 0
    with results.write_csv().open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["probability"], row["outcome"]) for row in rows] == [("0.7", "1"), ("", "cut"), ("", "4.0")]
    assert json.loads(rows[1]["forecast"]) == ANSWERS["c"]
    frame = results.to_dataframe()
    assert list(frame.columns) == list(rows[0])
    assert frame.brier.fillna(frame.crps).tolist() == pytest.approx(losses)
    assert (frame.forecast[2], frame.as_of.dt.day.tolist()) == (ANSWERS["n"], [15] * 3)


def test_asking_for_the_wrong_kind_names_the_right_one(run):
    results = run(random_odds, [CHOICE], DAY)
    with pytest.raises(NotScorableError, match="kind='choice'"):
        results.score()
    with pytest.raises(ConfigurationError, match="kind must be one of"):
        results.score(kind="chioce")


@pytest.mark.parametrize(
    ("question", "returned", "reason"),
    [
        (CHOICE, {"cut": 0.5, "hold": 0.4}, "sum to 0.9"),
        (CHOICE, {"cut": 0.5, "pause": 0.5}, "'pause' is not one of the options"),
        (CHOICE, {"cut": 1.5, "hold": -0.5}, "not a number from 0 to 1"),
        (CHOICE, {"cut": 0.5, "CUT": 0.5}, "twice"),
        (CHOICE, 0.7, "not a dict"),
        (NUMERIC, {0.1: 5, 0.9: 4}, "quantiles cross"),
        (NUMERIC, {10: 4, 90: 5}, "not a level between 0 and 1"),
        (NUMERIC, {0.5: float("nan")}, "not a finite number"),
        (NUMERIC, {}, "no quantiles"),
        (NUMERIC, 4.5, "not a dict"),
    ],
)
def test_an_invalid_forecast_fails_its_cell_with_the_reason(run, question, returned, reason):
    (cell,) = run(lambda _: returned, [question], DAY).cells
    assert cell.forecast is None
    assert reason in cell.error


def test_rounding_and_unnamed_options_are_forgiven():
    assert score_forecast(dict.fromkeys(OPTIONS, 0.33), CHOICE).brier == pytest.approx(2 / 3)
    assert score_forecast({"Cut": 1}, CHOICE).brier == 0


def test_an_option_may_be_named_like_a_field():
    question = Question(
        "q",
        "Which word?",
        options=["probability", "rationale"],
        outcome="rationale",
        resolved_on="2030-01-01",
    )
    assert score_forecast({"probability": 0, "rationale": 1}, question).brier == 0


@pytest.mark.parametrize(
    ("outcomes", "caveat"),
    [
        ([("tons", 5), ("dollars", 6)] * 2, r"own unit.*dollars, tons"),
        ([("tons", 5), ("tons", 5000)], "5 to 5,000"),
    ],
)
def test_a_misleading_mean_has_a_caveat(run, outcomes, caveat):
    questions = [
        Question(n, "How much?", unit=unit, outcome=value, resolved_on="2030-01-01")
        for n, (unit, value) in enumerate(outcomes)
    ]
    results = run(random_quantiles, questions, DAY)
    (said,) = results.score(kind="numeric").caveats
    assert re.search(caveat, said)
    assert said in results.summary()


def test_runs_with_different_levels_are_compared_with_a_caveat(run, tmp_path):
    other = run(lambda _: {0.5: 4}, [NUMERIC], DAY, out=tmp_path / "other")
    (caveat,) = run(random_quantiles, [NUMERIC], DAY).compare(other, kind="numeric").caveats
    assert "different quantile levels" in caveat


def test_samples_are_scored_as_their_ensemble(run):
    samples = {
        "b": [0.1, 0.9, 0.8],
        "c": [{"cut": 1}, {"cut": 0.5, "hold": 0.5}, {"hike": 1}],
        "n": [{0.1: 0, 0.9: 8}, {0.1: 1, 0.5: 2, 0.9: 3}, {0.1: 5, 0.9: 7}],
    }
    results = run(lambda q: samples[q.id][current_run().sample], [BINARY, CHOICE, NUMERIC], DAY, samples=3)
    binary, choice, numeric = results.ensemble.values()
    assert binary == 0.8
    assert choice == pytest.approx({"cut": 1 / 2, "hike": 1 / 3, "hold": 1 / 6})
    assert numeric == {0.1: 1, 0.5: 4, 0.9: 7}
    scores = results.score()
    assert (scores.n, scores.brier, scores.spread) == pytest.approx((1, 0.04, 0.8))
    assert [score.brier for score in scores.by_sample.values()] == pytest.approx([0.81, 0.01, 0.04])
    assert [results.score(kind=kind).spread for kind in ("choice", "numeric")] == pytest.approx([1, 4])


def test_a_failed_sample_is_not_hidden_by_the_others(run):
    results = run(lambda _: [0.2, None, 0.4][current_run().sample], [BINARY], DAY, samples=3)
    with pytest.raises(NotScorableError, match="1 failed"):
        results.score()
    scores = results.score(allow_failed=True)
    assert (scores.brier, scores.left_out) == (pytest.approx(0.49), {"failed": 1})


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        (BINARY, {"probability": 0.7}),
        (CHOICE, {"probabilities": [{"option": name, "probability": p} for name, p in ANSWERS["c"].items()]}),
        (NUMERIC, {"quantiles": [{"level": level, "value": value} for level, value in ANSWERS["n"].items()]}),
    ],
)
def test_structured_output_is_a_forecast_as_it_is(run, question, answer):
    output = forecast_schema(question).model_validate({"rationale": "Why.", **answer})
    (cell,) = run(lambda _: output, [question], DAY).cells
    assert (cell.forecast, cell.rationale) == (ANSWERS[question.id], "Why.")
    assert score_forecast(output.model_dump(), question) == score_forecast(Forecast(cell.forecast), question)


@pytest.mark.parametrize("question", [BINARY, CHOICE, NUMERIC])
def test_a_schema_suits_strict_structured_output(question):
    """Providers want every property required, and no object with free keys."""
    schema = forecast_schema(question).model_json_schema()
    for part in [schema, *schema.get("$defs", {}).values()]:
        assert part["required"] == list(part["properties"])
    assert "additionalProperties" not in json.dumps(schema)


def test_a_reply_that_follows_the_instructions_is_read():
    def filled_in(question, values):
        return answer_instructions(question).replace("...", "{}").format(*values)

    assert parse_forecast(answer_instructions(BINARY).split('"')[1], BINARY) == 0.7
    assert parse_forecast(filled_in(CHOICE, [50, 30, 20]), CHOICE) == ANSWERS["c"]
    assert parse_forecast(filled_in(NUMERIC, range(1, 10)), NUMERIC) == {n / 10: n for n in range(1, 10)}


def test_rewards_run_from_0_to_1():
    assert [score_forecast(p, BINARY).reward for p in (0, 0.5, 1)] == [0, 0.75, 1]
    assert [score_forecast({name: 1}, CHOICE).reward for name in ("hold", "cut")] == [0, 1]
    rewards = [score_forecast({0.5: value}, NUMERIC).reward for value in (-1e30, 400, 5, 4)]
    assert all(0 <= low < high <= 1 for low, high in itertools.pairwise(rewards))


def test_choosing_extreme_levels_earns_no_more_reward():
    outcomes = [
        Question("n", "How many?", unit="cases", outcome=n, resolved_on="2030-01-01") for n in range(1, 100)
    ]

    def mean_reward(forecast):
        return statistics.fmean(score_forecast(forecast, question).reward for question in outcomes)

    assert mean_reward({n / 10: 10 * n for n in range(1, 10)}) > mean_reward({0.001: 0})


def test_one_forecast_needs_an_outcome_and_a_valid_form():
    with pytest.raises(NotScorableError, match="no outcome"):
        score_forecast(0.5, Question("open", "Open?"))
    with pytest.raises(InvalidForecastError, match="parse_forecast"):
        score_forecast("70%", BINARY)
