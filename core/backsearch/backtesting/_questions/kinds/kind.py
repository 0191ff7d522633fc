"""What every kind of question must be able to do."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol

ForecastValue = float | dict[str, float] | dict[float, float]
Outcome = bool | str | float

_EPSILON = sys.float_info.epsilon  # As in scikit-learn, so a certain miss costs about 36 and not infinity.


class Asked(Protocol):
    """What a `Question` and a `QuestionView` have in common."""

    @property
    def kind(self) -> str: ...
    @property
    def options(self) -> tuple[str, ...]: ...
    @property
    def unit(self) -> str: ...


class Resolved(Asked, Protocol):
    """A `Question` that has an outcome."""

    @property
    def id(self) -> str: ...
    @property
    def outcome(self) -> Any: ...


@dataclass(frozen=True)
class ForecastScore:
    """How one forecast did. A score that does not apply to the question's kind is `None`.

    Attributes:
        loss: The kind's main score, `brier` or `crps`. Lower is better.
        brier: The squared error of a probability, or the sum of those over the options.
        log_score: Minus the natural log of the probability given to the outcome.
        crps: The continuous ranked probability score over the quantiles given, in the question's unit.
        coverage: Whether each central interval held the outcome. The key 0.8 is for levels 0.1 to 0.9.
        reward: For training: from 0 to 1, and higher is better. It is 1 - `brier`, with `brier` halved for
            a choice. For a number it is 1 - the CRPS of the nine deciles, on a log-like scale.
    """

    loss: float
    brier: float | None = None
    log_score: float | None = None
    crps: float | None = None
    coverage: Mapping[float, bool] = field(default_factory=dict, hash=False)
    reward: float = math.nan


class Kind(ABC):
    """How to check, parse, combine, score and show forecasts. Bad input is a `ValueError` with the reason."""

    name: str
    aliases: tuple[str, ...]
    """What question files may call the kind."""
    title: str
    answer_field: str
    """The field of structured output that holds the forecast."""
    scores: Mapping[str, str]
    """The fields of `ForecastScore` that apply, with their names in words. The first is the loss."""
    baseline_name: str
    takes: tuple[str, ...]
    """Which of `options`, `unit` and `market_price` a question may have."""
    calibration_axes: tuple[str, str]
    is_probability = True
    """Whether `curves` and `distance` are shares of 1, rather than amounts in the question's unit."""

    @abstractmethod
    def read_outcome(self, value: object, question: Asked) -> Outcome: ...

    @abstractmethod
    def check(self, value: object, question: Asked) -> ForecastValue:
        """The forecast in its standard form, in which a second check leaves it."""

    @abstractmethod
    def parse(self, reply: str, question: Asked) -> object:
        """Find a forecast in a model's reply, ready for `check`."""

    @abstractmethod
    def instructions(self, question: Asked) -> str:
        """Tell a model how to write a forecast that `parse` reads."""

    @abstractmethod
    def schema(self, question: Asked) -> tuple[Any, str]:
        """The type and the description of `answer_field`."""

    @abstractmethod
    def combine(self, forecasts: Sequence[Any]) -> ForecastValue:
        """The ensemble of several samples."""

    @abstractmethod
    def score(self, forecast: Any, outcome: Any) -> ForecastScore:
        """All but the reward, which scoring a whole run does not need."""

    @abstractmethod
    def reward(self, forecast: Any, outcome: Any) -> float:
        """A proper score from 0 to 1, of which higher is better."""

    @abstractmethod
    def baselines(self, questions: Sequence[Resolved], forecasts: Sequence[Any]) -> Sequence[ForecastValue]:
        """For each forecast, what someone who read nothing about its question would answer instead."""

    def base_rate(self, questions: Sequence[Resolved]) -> float | None:
        return None

    def caveats(self, questions: Sequence[Resolved], forecasts: Sequence[Any]) -> list[str]:
        """Why a mean over these forecasts may mislead."""
        return []

    @abstractmethod
    def claims(self, forecast: Any, outcome: Any) -> Iterable[tuple[float, bool]]:
        """For calibration: each probability that the forecast states, and whether that event happened."""

    @abstractmethod
    def distance(self, one: Any, other: Any) -> float:
        """How far apart two forecasts of one question are."""

    def move_size(self, before: Any, after: Any) -> float:
        """The distance on a scale from 0 to 1, so that moves on different questions can be ranked."""
        return self.distance(before, after)

    @abstractmethod
    def curves(self, forecast: Any) -> dict[str, float]:
        """The numbers to plot over time, by name."""

    @abstractmethod
    def describe(self, forecast: Any) -> str:
        """The forecast in a few words."""

    def describe_in_full(self, forecast: Any) -> str:
        return self.describe(forecast)

    def describe_outcome(self, outcome: Any) -> str:
        return str(outcome)

    def to_columns(self, forecast: Any, outcome: Any) -> dict[str, object]:
        """The `probability` and `outcome` columns of a table."""
        return {"probability": None, "outcome": outcome}


def as_number(value: object) -> float:
    """A real number as a float, and anything else as NaN, which fails every range check."""
    try:
        return float(value) if isinstance(value, Real | Decimal) and not isinstance(value, bool) else math.nan
    except (OverflowError, ValueError):
        return math.nan


def as_pairs(value: Any, key: str, amount: str) -> list[tuple[Any, Any]]:
    """The items of a mapping, or of structured output's list of records with these two fields."""
    if hasattr(value, "items"):
        return list(value.items())
    if isinstance(value, list | tuple):
        records = [each if isinstance(each, Mapping) else getattr(each, "__dict__", {}) for each in value]
        if all(key in record and amount in record for record in records):
            return [(record[key], record[amount]) for record in records]
    raise ValueError(f"it is not a dict of {{{key}: {amount}}}")


def log_score(given_to_outcome: float) -> float:
    return -math.log(min(max(given_to_outcome, _EPSILON), 1 - _EPSILON))


def percent(share: float) -> str:
    """A share as a percentage, with enough digits that only certainty reads as 0% or 100%."""
    for digits in range(1, 7):
        rounded = round(100 * share, digits)
        if 0 < rounded < 100 or share in (0, 1):
            return f"{rounded:.{digits}f}".rstrip("0").rstrip(".") + "%"
    return "almost 100%" if share > 0.5 else "almost 0%"
