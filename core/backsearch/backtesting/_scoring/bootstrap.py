"""Mean scores with their intervals. This is the only part of scoring that needs NumPy."""

from collections.abc import Sequence
from typing import Any

from backsearch._support.extras import requires_extra
from backsearch.backtesting._questions import ForecastScore, Kind
from backsearch.backtesting._scoring.scores import Interval, Score

Columns = dict[str, list[float]]
"""One forecaster's scores by name, each with a value for every forecast."""

_RESAMPLES = 2000
_DRAWS_AT_ONCE = 250_000


def columns_of(kind: Kind, scores: Sequence[ForecastScore]) -> Columns:
    return {name: [getattr(score, name) for score in scores] for name in kind.scores}


def minus(ours: Columns, theirs: Columns) -> Columns:
    return {name: [a - b for a, b in zip(ours[name], theirs[name], strict=True)] for name in ours}


def estimate(question_ids: Sequence[str], *forecasters: Columns) -> list[Score]:
    """A score for each set of columns, all from the same resamples."""
    columns = [column for each in forecasters for column in each.values()]
    estimates = iter(_means_and_intervals(question_ids, columns))
    questions = len(set(question_ids))
    scores = []
    for forecaster in forecasters:
        fields: dict[str, Any] = dict.fromkeys(("brier", "brier_interval", "log_score", "log_score_interval"))
        for name in forecaster:
            fields[name], fields[f"{name}_interval"] = next(estimates)
        scores.append(Score(len(question_ids), questions, **fields))
    return scores


def _means_and_intervals(
    ids: Sequence[str], columns: list[list[float]]
) -> list[tuple[float, Interval | None]]:
    """Resample whole questions, since the forecasts of one question share its outcome."""
    with requires_extra("backtest"):
        import numpy as np

    table = np.array([*columns, [1.0] * len(ids)], dtype=np.float64).T
    means = table[:, :-1].mean(axis=0).tolist()
    numbers = {id: number for number, id in enumerate(sorted(set(ids)))}
    count = len(numbers)
    if count == 1:
        return [(mean, None) for mean in means]
    # A row for each question: the sums of its scores, and then its number of forecasts.
    totals = np.zeros((count, table.shape[1]))
    np.add.at(totals, [numbers[id] for id in ids], table)
    random, batch = np.random.default_rng(0), max(1, _DRAWS_AT_ONCE // count)
    sums = []
    for done in range(0, _RESAMPLES, batch):
        size = min(batch, _RESAMPLES - done)
        drawn = random.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        times_drawn = np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)
        sums.append(times_drawn.astype(np.float64) @ totals)
    resampled = np.vstack(sums)
    low, high = np.percentile(resampled[:, :-1] / resampled[:, -1:], [2.5, 97.5], axis=0).tolist()
    return list(zip(means, zip(low, high, strict=True), strict=True))
