"""One run's scores: overall, by date, by lead time and by sample."""

import bisect
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple, TypeVar

from backsearch._dates import to_instant
from backsearch.backtesting._questions import ForecastScore, Kind, is_before
from backsearch.backtesting._scoring.bootstrap import columns_of, estimate, minus
from backsearch.backtesting._scoring.scores import (
    CalibrationBin,
    Comparison,
    LeadTime,
    Score,
    Scores,
    Summary,
)
from backsearch.backtesting._scoring.selection import Scored, Selection

Key = TypeVar("Key", bound=Hashable)

_BIN_EDGES = [tenth * 0.1 for tenth in range(1, 10)]  # The same floats as scikit-learn's.
_LEAD_STARTS = [0, 2, 8, 15, 31, 61, 91, 181, 366]
_LEAD_TIMES = [
    LeadTime(None, -1),
    *(LeadTime(start, following - 1) for start, following in itertools.pairwise(_LEAD_STARTS)),
    LeadTime(_LEAD_STARTS[-1], None),
]


class _Row(NamedTuple):
    """A forecast, with the scores that the whole run's baseline and the market have in its place."""

    ours: Scored
    baseline: ForecastScore
    market: ForecastScore | None


def score_run(selection: Selection) -> Scores:
    kind, forecasts, left_out = selection
    rows = [
        _Row(each, baseline, _market_score(kind, each))
        for each, baseline in zip(forecasts, _baseline_scores(kind, forecasts), strict=True)
    ]
    by_date = dict(sorted(_summarise_by(kind, rows, lambda each: each.as_of).items()))
    dates_scored = Counter(each.question.id for each in forecasts)
    balanced = [row for row in rows if dates_scored[row.ours.question.id] == len(by_date)]
    if len(balanced) == len(rows):
        balanced_by_date = dict(by_date)
    else:
        balanced_by_date = dict(sorted(_summarise_by(kind, balanced, lambda each: each.as_of).items()))
    by_lead_time = _summarise_by(kind, [row for row in rows if row.ours.question.deadline], _lead_time)
    return Scores(
        **vars(_summarise(kind, rows)),
        by_date=by_date,
        balanced_by_date=balanced_by_date,
        calibration=_calibrate(kind, forecasts),
        left_out=left_out,
        kind=kind.name,
        by_lead_time={lead: by_lead_time[lead] for lead in reversed(_LEAD_TIMES) if lead in by_lead_time},
        by_sample=_score_each_sample(kind, forecasts),
        spread=_spread(kind, forecasts),
        caveats=tuple(
            kind.caveats([each.question for each in forecasts], [each.forecast for each in forecasts])
        ),
    )


def _summarise_by(kind: Kind, rows: Iterable[_Row], key: Callable[[Scored], Key]) -> dict[Key, Summary]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row.ours)].append(row)
    return {name: _summarise(kind, group) for name, group in groups.items()}


def _summarise(kind: Kind, rows: Sequence[_Row]) -> Summary:
    forecasts = [row.ours for row in rows]
    ours = columns_of(kind, [each.score for each in forecasts])
    baseline = columns_of(kind, [row.baseline for row in rows])
    score, baseline_score, difference, own_baseline_score = estimate(
        [each.question.id for each in forecasts],
        ours,
        baseline,
        minus(ours, baseline),
        columns_of(kind, _baseline_scores(kind, forecasts)),
    )
    held = defaultdict(list)
    for each in forecasts:
        for width, inside in each.score.coverage.items():
            held[width].append(inside)
    return Summary(
        **vars(score),
        base_rate=kind.base_rate([each.question for each in forecasts]),
        base_rate_score=own_baseline_score,
        market=_compare_with_market(kind, rows),
        baseline=Comparison(score, baseline_score, difference),
        coverage={width: statistics.fmean(held[width]) for width in sorted(held)},
    )


def _baseline_scores(kind: Kind, forecasts: Sequence[Scored]) -> list[ForecastScore]:
    questions = [each.question for each in forecasts]
    baselines = kind.baselines(questions, [each.forecast for each in forecasts])
    # Most forecasts share their baseline and outcome with many others, so each such pair is scored once.
    keys = [(id(each), question.outcome) for each, question in zip(baselines, questions, strict=True)]
    scores = {key: kind.score(each, key[1]) for key, each in dict(zip(keys, baselines, strict=True)).items()}
    return [scores[key] for key in keys]


def _market_score(kind: Kind, forecast: Scored) -> ForecastScore | None:
    price, priced_at = forecast.question.market_price, forecast.question.market_price_at
    if price is None or priced_at is None or is_before(forecast.as_of, priced_at):
        return None
    return kind.score(price, forecast.question.outcome)


def _compare_with_market(kind: Kind, rows: Sequence[_Row]) -> Comparison | None:
    priced = [(row.ours, row.market) for row in rows if row.market is not None]
    if not priced:
        return None
    ours = columns_of(kind, [each.score for each, _ in priced])
    market = columns_of(kind, [score for _, score in priced])
    ids = [each.question.id for each, _ in priced]
    our_score, market_score, difference = estimate(ids, ours, market, minus(ours, market))
    return Comparison(our_score, market_score, difference)


def _lead_time(forecast: Scored) -> LeadTime:
    assert forecast.question.deadline is not None
    # Rounded, so that a day which ends in another time zone is still a whole number of days away.
    days = round((to_instant(forecast.question.deadline) - forecast.as_of.instant) / timedelta(days=1))
    return _LEAD_TIMES[bisect.bisect(_LEAD_STARTS, days)]


def _score_each_sample(kind: Kind, forecasts: Sequence[Scored]) -> dict[int, Score]:
    if all(len(each.samples) == 1 for each in forecasts):
        return {}
    ids, scores = defaultdict(list), defaultdict(list)
    for each in forecasts:
        for cell in each.samples:
            ids[cell.sample].append(cell.question_id)
            scores[cell.sample].append(kind.score(cell.forecast, each.question.outcome))
    return {sample: estimate(ids[sample], columns_of(kind, scores[sample]))[0] for sample in sorted(ids)}


def _spread(kind: Kind, forecasts: Sequence[Scored]) -> float | None:
    widest = [
        max(kind.distance(a.forecast, b.forecast) for a, b in itertools.combinations(each.samples, 2))
        for each in forecasts
        if len(each.samples) > 1
    ]
    return statistics.fmean(widest) if widest else None


def _calibrate(kind: Kind, forecasts: Sequence[Scored]) -> list[CalibrationBin]:
    bins = defaultdict(list)
    for each in forecasts:
        for claim in kind.claims(each.forecast, each.question.outcome):
            bins[bisect.bisect_left(_BIN_EDGES, claim[0])].append(claim)
    return [
        CalibrationBin(at / 10, (at + 1) / 10, len(claims), *map(statistics.fmean, zip(*claims, strict=True)))
        for at, claims in sorted(bins.items())
    ]
