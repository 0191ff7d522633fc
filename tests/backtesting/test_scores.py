import dataclasses
import random
import re
from datetime import date, timedelta

import numpy as np
import pytest
from scipy.stats import bootstrap
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, log_loss

from backsearch import ConfigurationError, Cutoff
from backsearch.backtesting import NotScorableError, Question, backtest
from tests.backtesting.reports import text_of

DATES = ["2026-01-01", "2026-02-01", "2026-03-01"]
QUESTIONS = [
    Question(
        n,
        f"Question {n}?",
        outcome=n % 3 == 0,
        resolved_on="2026-02-15" if n % 4 == 0 else "2026-04-01",
        market_price=(n % 9 + 1) / 10 if n % 2 else None,
        market_price_at="2026-02-01T12:00Z",
    )
    for n in range(60)
]


def noisy(question):
    """Round to tenths, which fall on the edges of the calibration bins, 0 and 1 included."""
    return round(random.Random(f"{question.id}{question.as_of}").random(), 1)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return backtest(noisy, QUESTIONS, DATES, out=tmp_path_factory.mktemp("scores"), progress=False)


def scored(results, keep=lambda cell, question: True):
    pairs = [(cell, results.questions[cell.question_id]) for cell in results.cells]
    return [(cell, q) for cell, q in pairs if cell.as_of.date < q.resolved_on and keep(cell, q)]


def assert_agrees(score, pairs, forecast=lambda cell, question: cell.probability):
    truth, said = [int(q.outcome) for _, q in pairs], [forecast(*pair) for pair in pairs]
    assert score.n == len(pairs)
    assert score.brier == pytest.approx(brier_score_loss(truth, said))
    assert score.log_score == pytest.approx(log_loss(truth, said))


def test_scores_agree_with_scikit_learn(results):
    """Overall, by date, on the balanced panel and for the base rate."""
    scores = results.score()
    assert_agrees(scores, scored(results))
    assert (results.brier, scores.left_out) == (scores.brier, {"resolved": 15})
    assert scores.base_rate == pytest.approx(np.mean([q.outcome for _, q in scored(results)]))
    assert_agrees(scores.base_rate_score, scored(results), lambda *_: scores.base_rate)
    assert [summary.n for summary in scores.by_date.values()] == [60, 60, 45]
    for day in map(Cutoff.parse, DATES):
        that_day = [(cell, q) for cell, q in scored(results) if cell.as_of == day]
        assert_agrees(scores.by_date[day], that_day)
        assert_agrees(scores.balanced_by_date[day], [pair for pair in that_day if int(pair[1].id) % 4])


def test_the_market_counts_only_from_its_timestamp(results):
    """Earlier cells are not compared with a price that did not exist yet."""
    scores = results.score()
    priced = scored(results, lambda cell, q: q.market_price and str(cell.as_of) != DATES[0])
    assert_agrees(scores.market.ours, priced)
    assert_agrees(scores.market.theirs, priced, lambda cell, q: q.market_price)
    assert [summary.market is None for summary in scores.by_date.values()] == [True, False, False]


def test_calibration_agrees_with_scikit_learn(results):
    """Forecasts on a bin's edge fall on the same side."""
    pairs, bins = scored(results), results.score().calibration
    truth, said = [q.outcome for _, q in pairs], [cell.probability for cell, _ in pairs]
    expected = calibration_curve(truth, said, n_bins=10, strategy="uniform")
    assert np.allclose(
        [[each.frequency for each in bins], [each.mean_probability for each in bins]], expected
    )
    assert sum(each.n for each in bins) == len(pairs)


def test_intervals_resample_questions_not_cells(run, tmp_path):
    """They match SciPy's over questions, and repeating each answer at more dates does not narrow them."""
    once = run(lambda q: int(q.id) / 60, QUESTIONS, DATES[0]).score()
    twice = run(lambda q: int(q.id) / 60, QUESTIONS, DATES[:2], out=tmp_path / "twice").score()
    losses = [(int(q.id) / 60 - q.outcome) ** 2 for q in QUESTIONS]
    expected = bootstrap([losses], np.mean, method="percentile", rng=1).confidence_interval
    assert once.brier_interval == pytest.approx(tuple(expected), abs=0.01)
    assert twice.brier_interval == pytest.approx(once.brier_interval)


def test_two_runs_are_compared_on_their_common_cells(results, run):
    """The difference is paired, so a run against itself differs by exactly nothing."""
    comparison = results.compare(run(lambda _: 0.5, QUESTIONS[:30], [*DATES[1:], "2026-03-02"]))
    common = scored(results, lambda cell, q: int(q.id) < 30 and str(cell.as_of) != DATES[0])
    assert_agrees(comparison.ours, common)
    assert comparison.difference.brier == pytest.approx(comparison.ours.brier - 0.25)
    assert results.compare(results).difference.brier_interval == (0, 0)


@pytest.mark.parametrize(
    ("questions", "message"),
    [
        ([Question("x", "Else?", outcome=1, resolved_on="2030-01-01")], "in common"),
        ([dataclasses.replace(QUESTIONS[1], outcome=1)], "differ"),
    ],
)
def test_unlike_runs_are_not_compared(results, run, questions, message):
    """Sharing no cell, or only an id, is an error."""
    with pytest.raises(NotScorableError, match=message):
        results.compare(run(lambda _: 0.5, questions, DATES))


@pytest.mark.parametrize(
    ("fields", "date", "flag"),
    [
        ({"resolved_on": "2026-01-15"}, "2026-01-15T00:00Z", "resolved"),
        ({"resolved_on": "2026-01-15T14:00Z"}, "2026-01-15T14:00Z", "resolved"),
        ({"resolved_on": "2026-01-15T14:00Z"}, "2026-01-15T13:59Z", None),
        ({"deadline": "2026-01-15"}, "2026-01-15", "resolved"),
        ({"asked_on": "2026-01-15", "deadline": "2026-01-16"}, "2026-01-15T12:00Z", "before_asked"),
        ({"asked_on": "2026-01-15", "deadline": "2026-01-16"}, "2026-01-15", None),
        ({"outcome": None}, "2026-01-15", "no_outcome"),
    ],
)
def test_a_cell_that_may_know_too_much_is_left_out(run, fields, date, flag):
    """Where only the day is known, doubt counts against the cell."""
    results = run(lambda _: 0.5, [Question("a", "A?", **{"outcome": True, **fields})], date)
    assert results.cells[0].flags == tuple(filter(None, [flag, "no_documents"]))
    if flag:
        with pytest.raises(NotScorableError, match="No cell can be scored: 1 "):
            results.score()
    else:
        assert (results.brier, results.score().brier_interval) == (0.25, None)


def test_an_outcome_with_no_date_is_scored_only_on_request(run):
    """The question may have resolved before the cell's date."""
    results = run(lambda _: 0.5, [Question("a", "A?", outcome=True)], DATES)
    with pytest.raises(NotScorableError, match=r"resolved_on.*include=\['undated_outcome'\]"):
        results.score()
    scores = results.score(include=["undated_outcome"])
    assert (scores.brier, scores.included) == (0.25, {"undated_outcome": len(DATES)})
    dated = run(
        lambda _: 0.5, [Question("a", "A?", outcome=True, resolved_on="2030-01-01")], DATES, name=results.name
    )
    assert dated.brier == 0.25


def test_a_misspelt_flag_is_refused(results):
    """It would otherwise exclude nothing, in silence."""
    with pytest.raises(ConfigurationError, match="not a flag"):
        results.score(exclude=["no_docs"])


@pytest.fixture
def own_dates(run):
    """Each question is asked 20 days and 1 day before a deadline of its own."""
    deadlines = [date(2026, 1, 1) + timedelta(days=3 * n) for n in range(10)]
    questions = [Question(n, "Yes?", outcome=n < 2, deadline=day) for n, day in enumerate(deadlines)]
    return run(
        lambda question: 0.5 if (question.deadline - question.as_of.date).days > 1 else 0.1,
        questions,
        lambda question: [question.deadline - timedelta(days=days) for days in (20, 1)],
    )


def test_scores_by_lead_time_gather_questions_with_their_own_dates(own_dates):
    by_lead_time = own_dates.score().by_lead_time
    assert {str(lead): each.n for lead, each in by_lead_time.items()} == {"15-30 days": 10, "0-1 days": 10}
    assert [each.brier for each in by_lead_time.values()] == pytest.approx([0.25, 0.17])
    assert by_lead_time[0, 1].baseline.difference.brier == pytest.approx(0.01)


def test_a_date_with_one_question_has_the_whole_runs_base_rate_as_its_baseline(own_dates):
    """Its own base rate is its outcome, which always scores zero."""
    baselines = {round(each.baseline.theirs.brier, 9) for each in own_dates.score().by_date.values()}
    assert baselines == {0.04, 0.64}


def test_runs_are_ranked_on_the_cells_that_all_have(run, tmp_path):
    def constant(probability, count):
        return run(
            lambda _: probability, QUESTIONS[:count], DATES[0], out=tmp_path / str(probability), name="same"
        )

    ranking = constant(0.9, 60).rank([constant(0.3, 30), constant(0.5, 45)])
    assert [(each.name, each.score.n) for each in ranking] == [(f"same ({p})", 30) for p in (0.3, 0.5, 0.9)]
    assert ranking[0].difference.brier_interval == (0, 0)
    assert ranking[1].difference.brier == pytest.approx(0.25 - ranking[0].score.brier)


def test_intervals_resample_groups(run, tmp_path):
    """Four copies of each question, in one group, say no more than the question does alone."""

    def forecaster(question):
        return int(question.text) % 7 / 7

    def score(copies, grouped):
        questions = [
            Question(
                f"{n:02}/{copy}",
                str(n),
                outcome=n % 3 == 0,
                resolved_on="2030-01-01",
                group=f"{n:02}" if grouped else None,
            )
            for n in range(30)
            for copy in range(copies)
        ]
        return run(forecaster, questions, DATES[0], out=tmp_path / f"{copies}{grouped}").score()

    alone, grouped, ungrouped = score(1, False), score(4, True), score(4, False)
    assert (grouped.questions, grouped.groups, ungrouped.groups) == (120, 30, 120)
    assert grouped.brier_interval == pytest.approx(alone.brier_interval)
    assert np.ptp(ungrouped.brier_interval) < 0.6 * np.ptp(grouped.brier_interval)


def test_scores_are_broken_down_by_tag(run):
    questions = [
        Question("a", "A?", outcome=True, resolved_on="2030-01-01", tags=["fred", "dataset"]),
        Question("b", "B?", outcome=False, resolved_on="2030-01-01", tags="dataset"),
        Question("c", "C?", outcome=False, resolved_on="2030-01-01"),
    ]
    results = run(lambda _: 0.75, questions, DATES[0])
    by_tag = {tag: (each.n, each.brier) for tag, each in results.score().by_tag.items()}
    assert by_tag == {"dataset": (2, 0.3125), "fred": (1, 0.0625)}
    assert re.search(r"dataset 2 0\.312 .* fred 1 0\.062", text_of(results.write_report(), "tags"))


def test_a_comparison_with_the_market_says_how_old_its_prices_are(run):
    questions = [
        Question(
            n, "A?", outcome=n % 2, resolved_on="2030-01-01", market_price=0.5, market_price_at="2025-10-16"
        )
        for n in range(4)
    ]
    results = run(lambda view: 0.1 + 0.8 * (int(view.id) % 2), questions, ["2025-10-26", "2025-12-07"])
    assert results.score().market.price_age_days == (10, 31, 52)
    for text in (results.summary(), text_of(results.write_report(), "verdict")):
        assert re.search("Better than the market's earlier prices.* 10 to 52 days older", text)
