"""What scoring returns. For every score, lower is better."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from backsearch import Cutoff

Interval = tuple[float, float]


@dataclass(frozen=True)
class Score:
    """Mean scores. One that does not apply to the kind of question is `None`.

    Attributes:
        n: How many forecasts were scored. The samples of one question and date count as one.
        questions: How many questions those belong to.
        groups: How many groups those belong to. A question with no `group` is a group of its own.
        brier: The Brier score, summed over the options of a multiple-choice question.
        log_score: Minus the natural log of the probability given to the outcome.
        crps: The continuous ranked probability score of numeric questions, in their unit.
        brier_interval: A 95% bootstrap interval over groups, or `None` for a single group.
            `log_score_interval` and `crps_interval` are alike.
    """

    n: int
    questions: int
    groups: int
    brier: float | None
    brier_interval: Interval | None
    log_score: float | None
    log_score_interval: Interval | None
    crps: float | None
    crps_interval: Interval | None

    @property
    def loss(self) -> float:
        """The main score, whatever the kind: `brier` or `crps`."""
        loss = self.crps if self.brier is None else self.brier
        assert loss is not None
        return loss

    @property
    def loss_interval(self) -> Interval | None:
        """The interval of `loss`."""
        return self.brier_interval or self.crps_interval


@dataclass(frozen=True)
class Comparison:
    """Two forecasters on the same questions and dates.

    Attributes:
        ours: The score of the run that was asked.
        theirs: The score of the other run, the market or the baseline.
        difference: Ours minus theirs, so negative is better. Its intervals are of the paired differences.
        caveats: Sentences on why the means may mislead.
        price_age_days: Against the market: how many days older its prices are than the forecasts, as the
            least, the median and the most.
    """

    ours: Score
    theirs: Score
    difference: Score
    caveats: tuple[str, ...] = ()
    price_age_days: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class Standing:
    """One run's place in a ranking.

    Attributes:
        name: The run's name, followed by its folder if another run has that name too.
        score: Its score on the questions and dates that all the runs scored.
        difference: Its score minus the best run's, paired.
    """

    name: str
    score: Score
    difference: Score


@dataclass(frozen=True)
class Summary(Score):
    """A score beside its baselines.

    Attributes:
        base_rate: The share of these forecasts whose question resolved yes. `None` for other kinds.
        base_rate_score: The score of always answering `base_rate`. For a choice, it is that of equal odds,
            and for a number, that of the quantiles of these questions' outcomes.
        market: The comparison with the market price, on the forecasts from its timestamp on.
        baseline: The comparison with the same baseline, but taken from the whole run. Unlike
            `base_rate_score`, it is meaningful for a date that has only a question or two.
        coverage: For numeric questions, how often each central interval held the outcome.
    """

    base_rate: float | None
    base_rate_score: Score = field(repr=False)
    market: Comparison | None = field(repr=False)
    baseline: Comparison = field(repr=False)
    coverage: Mapping[float, float] = field(repr=False, hash=False)


@dataclass(frozen=True)
class CalibrationBin:
    """The `n` probabilities above `low` and up to `high`: their mean, and how often the event happened."""

    low: float
    high: float
    n: int
    mean_probability: float
    frequency: float


class LeadTime(NamedTuple):
    """A range of whole days from a forecast to its deadline, both ends included. `None` is an open end."""

    shortest: int | None
    longest: int | None

    def __str__(self) -> str:
        if self.shortest is None:
            return "past the deadline"
        return f"{self.shortest}+ days" if self.longest is None else f"{self.shortest}-{self.longest} days"


@dataclass(frozen=True)
class Scores(Summary):
    """A whole run's scores on one kind of question.

    Attributes:
        by_date: A summary for each date.
        balanced_by_date: The same, over only the questions that are scored at every one of those dates.
        calibration: Up to ten bins of stated probabilities. For a number, they are the quantiles' levels.
        left_out: How many cells of this kind were not scored, by the first reason that applies.
        included: How many cells were scored only because of `include=`, by flag.
        kind: The kind of question.
        by_tag: A summary for each of the questions' tags.
        by_lead_time: A summary for each range of days left to the deadline, longest first.
            Questions with no deadline are not in it.
        by_sample: The score that each sample would have had alone. Empty with one sample.
        spread: The mean distance between the two samples of a question and date that differ most.
            It is a probability, or for numeric questions an amount. `None` with one sample.
        caveats: Sentences on why the means may mislead, such as questions in different units.
    """

    by_date: dict[Cutoff, Summary] = field(repr=False)
    balanced_by_date: dict[Cutoff, Summary] = field(repr=False)
    calibration: list[CalibrationBin] = field(repr=False)
    left_out: dict[str, int]
    included: dict[str, int]
    kind: str
    by_tag: dict[str, Summary] = field(repr=False)
    by_lead_time: dict[LeadTime, Summary] = field(repr=False)
    by_sample: dict[int, Score] = field(repr=False)
    spread: float | None
    caveats: tuple[str, ...]
