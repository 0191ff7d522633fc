"""Computing scores."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from backsearch import Cutoff
from backsearch._support.extras import requires_extra
from backsearch.backtesting._scoring.scores import (
    CalibrationBin,
    Comparison,
    Interval,
    Score,
    Scores,
    Summary,
)

with requires_extra("backtest"):
    import numpy as np
    from numpy.typing import NDArray

Floats = NDArray[np.float64]

_RESAMPLES = 2000
_DRAWS_AT_ONCE = 250_000
_BIN_EDGES = np.linspace(0, 1, 11)
_EPSILON = np.finfo(np.float64).eps  # scikit-learn's, so a certain miss costs about 36 and not infinity


class Scored(NamedTuple):
    question_id: str
    as_of: Cutoff
    probability: float
    outcome: bool
    market_price: float | None


def score(cells: Sequence[Scored], left_out: dict[str, int]) -> Scores:
    by_date = _summarise_by_date(cells)
    dates_scored = Counter(cell.question_id for cell in cells)
    balanced = [cell for cell in cells if dates_scored[cell.question_id] == len(by_date)]
    return Scores(
        **vars(_summarise(cells)),
        by_date=by_date,
        balanced_by_date=dict(by_date) if len(balanced) == len(cells) else _summarise_by_date(balanced),
        calibration=_calibrate(cells),
        left_out=left_out,
    )


def compare(cells: Sequence[Scored], other_probabilities: Sequence[float]) -> Comparison:
    ours, theirs = _losses(cells, [cell.probability for cell in cells]), _losses(cells, other_probabilities)
    return Comparison(*_estimate(cells, ours, theirs, ours - theirs))


def _summarise_by_date(cells: Sequence[Scored]) -> dict[Cutoff, Summary]:
    grouped = defaultdict(list)
    for cell in cells:
        grouped[cell.as_of].append(cell)
    return {cutoff: _summarise(grouped[cutoff]) for cutoff in sorted(grouped)}


def _summarise(cells: Sequence[Scored]) -> Summary:
    base_rate = sum(cell.outcome for cell in cells) / len(cells)
    ours, baseline = _estimate(
        cells, _losses(cells, [cell.probability for cell in cells]), _losses(cells, [base_rate] * len(cells))
    )
    priced = [cell for cell in cells if cell.market_price is not None]
    market = compare(priced, [cell.market_price or 0 for cell in priced]) if priced else None
    return Summary(**vars(ours), base_rate=base_rate, base_rate_score=baseline, market=market)


def _losses(cells: Sequence[Scored], probabilities: Sequence[float]) -> Floats:
    """A row for each cell: its Brier score and its log score."""
    yes, happened = np.array(probabilities, dtype=np.float64), np.array([cell.outcome for cell in cells])
    given_to_outcome = np.clip(np.where(happened, yes, 1 - yes), _EPSILON, 1 - _EPSILON)
    return np.column_stack([(yes - happened) ** 2, -np.log(given_to_outcome)])


def _estimate(cells: Sequence[Scored], *losses: Floats) -> list[Score]:
    """Score each table of losses, on the same resamples."""
    table = np.hstack(losses)
    numbers = {id: number for number, id in enumerate(sorted({cell.question_id for cell in cells}))}
    means = table.mean(axis=0).tolist()
    intervals: Sequence[Interval | None] = [None] * len(means)
    if len(numbers) > 1:
        totals = np.zeros((len(numbers), len(means) + 1))
        rows = [numbers[cell.question_id] for cell in cells]
        np.add.at(totals, rows, np.column_stack([table, np.ones(len(cells))]))
        intervals = _bootstrap(totals)
    return [
        Score(len(cells), len(numbers), means[at], intervals[at], means[at + 1], intervals[at + 1])
        for at in range(0, len(means), 2)
    ]


def _bootstrap(totals: Floats) -> list[Interval]:
    """Resample whole questions, whose cells share an outcome. A row holds one's sums, then its cell count."""
    random, count = np.random.default_rng(0), len(totals)
    batch = max(1, _DRAWS_AT_ONCE // count)
    sums = []
    for done in range(0, _RESAMPLES, batch):
        size = min(batch, _RESAMPLES - done)
        drawn = random.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        times_drawn = np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)
        sums.append(times_drawn.astype(np.float64) @ totals)
    resampled = np.vstack(sums)
    low, high = np.percentile(resampled[:, :-1] / resampled[:, -1:], [2.5, 97.5], axis=0).tolist()
    return list(zip(low, high, strict=True))


def _calibrate(cells: Sequence[Scored]) -> list[CalibrationBin]:
    yes, happened = np.array([(cell.probability, cell.outcome) for cell in cells], dtype=np.float64).T
    bins = np.searchsorted(_BIN_EDGES[1:-1], yes)
    return [
        CalibrationBin(
            at / 10, (at + 1) / 10, int(held.sum()), float(yes[held].mean()), float(happened[held].mean())
        )
        for at in range(10)
        if (held := bins == at).any()
    ]
