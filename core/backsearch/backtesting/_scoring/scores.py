"""What scoring returns. For both scores, lower is better."""

from dataclasses import dataclass, field

from backsearch import Cutoff

Interval = tuple[float, float]


@dataclass(frozen=True)
class Score:
    """Means over `n` cells, with 95% bootstrap intervals over `questions` (`None` for a single one)."""

    n: int
    questions: int
    brier: float
    brier_interval: Interval | None
    log_score: float
    log_score_interval: Interval | None


@dataclass(frozen=True)
class Comparison:
    """Two forecasters on the same cells. `difference` is ours less theirs, so below zero favours ours."""

    ours: Score
    theirs: Score
    difference: Score


@dataclass(frozen=True)
class Summary(Score):
    """A score beside its baselines."""

    base_rate: float
    """The share of these cells whose question resolved yes."""
    base_rate_score: Score = field(repr=False)
    """The score of always answering `base_rate`."""
    market: Comparison | None = field(repr=False)
    """Against the market price, on the cells from its timestamp on."""


@dataclass(frozen=True)
class CalibrationBin:
    """The `n` forecasts above `low` and up to `high`: their mean, and how often the answer was yes."""

    low: float
    high: float
    n: int
    mean_probability: float
    frequency: float


@dataclass(frozen=True)
class Scores(Summary):
    """A whole run's scores."""

    by_date: dict[Cutoff, Summary] = field(repr=False)
    balanced_by_date: dict[Cutoff, Summary] = field(repr=False)
    """The same, over only the questions that are scored at every one of those dates."""
    calibration: list[CalibrationBin] = field(repr=False)
    left_out: dict[str, int]
    """How many cells were not scored, by the first reason that applies."""
