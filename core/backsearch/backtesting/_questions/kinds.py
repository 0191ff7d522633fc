"""The kinds of question. Code elsewhere asks the kind, and never branches on it."""

import bisect
import itertools
import math
import reprlib
import statistics
import sys
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, Protocol

from pydantic import create_model

from backsearch.backtesting._questions.parsing import (
    find_option_probabilities,
    find_quantiles,
    read_number,
    read_share,
)
from backsearch.backtesting._questions.probability import find_probability

ForecastValue = float | dict[str, float] | dict[float, float]
Outcome = bool | str | float
KindName = Literal["binary", "choice", "numeric"]

_EPSILON = sys.float_info.epsilon  # As in scikit-learn, so a certain miss costs about 36 and not infinity.


class Asked(Protocol):
    """What a `Question` and a `QuestionView` have in common."""

    @property
    def text(self) -> str: ...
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
    """Whether curves and `distance` are shares of 1, rather than amounts in the question's unit."""

    @abstractmethod
    def read_outcome(self, value: object, question: Asked) -> Outcome: ...

    @abstractmethod
    def outcome_forms(self, question: Asked) -> Sequence[str]:
        """The ways to write an outcome, to tell a model."""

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
    def curve_names(self, forecasts: Sequence[Any]) -> list[str]:
        """What to plot over time for a question that had these forecasts."""

    @abstractmethod
    def curve_value(self, forecast: Any, name: str) -> float: ...

    @abstractmethod
    def describe(self, forecast: Any) -> str:
        """The forecast in a few words."""

    def describe_in_full(self, forecast: Any) -> str:
        return self.describe(forecast)

    def describe_move(self, before: Any, after: Any) -> str:
        return f"{self.describe(before)} to {self.describe(after)}"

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


OUTCOMES = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "1.00", "1,0", "1,00"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "0.00", "0,0", "0,00"), False),
}


class Binary(Kind):
    name = "binary"
    aliases = ("yes/no", "boolean", "true/false", "t/f")
    title = "Yes-or-no questions"
    answer_field = "probability"
    scores = {"brier": "Brier score", "log_score": "Log score"}  # noqa: RUF012
    baseline_name = "the base rate"
    takes = ("market_price",)
    calibration_axes = ("Forecast", "Resolved yes")

    def read_outcome(self, value: object, question: Asked) -> bool:
        outcome = OUTCOMES.get(str(value).strip().lower())
        if outcome is None:
            raise ValueError("write yes or no, true or false, or 1 or 0, and leave it empty while open")
        return outcome

    def outcome_forms(self, question: Asked) -> Sequence[str]:
        return "yes", "no"

    def check(self, value: object, question: Asked) -> float:
        if not 0 <= (probability := as_number(value)) <= 1:
            raise ValueError("it is not a number from 0 to 1")
        return probability

    def parse(self, reply: str, question: Asked) -> float:
        return find_probability(reply, question.text)

    def instructions(self, question: Asked) -> str:
        return 'End with the probability that the answer is yes, on a line such as "Probability: 70%".'

    def schema(self, question: Asked) -> tuple[Any, str]:
        return float, "The probability that the answer is yes, from 0 to 1."

    def combine(self, forecasts: Sequence[float]) -> float:
        return statistics.median(forecasts)

    def score(self, forecast: float, outcome: bool) -> ForecastScore:
        brier = (forecast - outcome) ** 2
        return ForecastScore(brier, brier, log_score(forecast if outcome else 1 - forecast))

    def reward(self, forecast: float, outcome: bool) -> float:
        return 1 - self.score(forecast, outcome).loss

    def baselines(self, questions: Sequence[Resolved], forecasts: Sequence[float]) -> list[float]:
        return [self.base_rate(questions)] * len(questions)

    def base_rate(self, questions: Sequence[Resolved]) -> float:
        return statistics.fmean(question.outcome for question in questions)

    def claims(self, forecast: float, outcome: bool) -> Iterable[tuple[float, bool]]:
        return [(forecast, outcome)]

    def distance(self, one: float, other: float) -> float:
        return abs(one - other)

    def curve_names(self, forecasts: Sequence[float]) -> list[str]:
        return ["yes"]

    def curve_value(self, forecast: float, name: str) -> float:
        return forecast

    def describe(self, forecast: float) -> str:
        return percent(forecast)

    def describe_outcome(self, outcome: bool) -> str:
        return "yes" if outcome else "no"

    def to_columns(self, forecast: float | None, outcome: bool | None) -> dict[str, object]:
        return {"probability": forecast, "outcome": None if outcome is None else int(outcome)}


Probabilities = dict[str, float]

_ROUNDING_ALLOWED = 0.01  # Three times 33% is a fair answer.
_FLOAT_ERROR = 1e-9


class Choice(Kind):
    name = "choice"
    aliases = ("multiple choice", "categorical", "mc")
    title = "Multiple-choice questions"
    answer_field = "probabilities"
    scores = {"brier": "Brier score", "log_score": "Log score"}  # noqa: RUF012
    baseline_name = "equal odds on every option"
    takes = ("options",)
    calibration_axes = ("Forecast for an option", "Came true")

    def read_outcome(self, value: object, question: Asked) -> str:
        return _option_named(value, question.options)

    def outcome_forms(self, question: Asked) -> Sequence[str]:
        return question.options

    def check(self, value: object, question: Asked) -> Probabilities:
        given: Probabilities = {}
        for name, probability in as_pairs(value, "option", "probability"):
            option = _option_named(name, question.options)
            if option in given:
                raise ValueError(f"it names {option!r} twice")
            given[option] = as_number(probability)
            if not 0 <= given[option] <= 1:
                raise ValueError(f"the probability of {option!r} is not a number from 0 to 1")
        total = math.fsum(given.values())
        if abs(total - 1) > _ROUNDING_ALLOWED + _FLOAT_ERROR:
            raise ValueError(f"its probabilities sum to {total:g}, not to 1")
        scale = total if abs(total - 1) > _FLOAT_ERROR else 1
        return {option: given.get(option, 0) / scale for option in question.options}

    def parse(self, reply: str, question: Asked) -> Probabilities:
        return find_option_probabilities(reply, question.options)

    def instructions(self, question: Asked) -> str:
        lines = "".join(f"\n{option}: ...%" for option in question.options)
        return f"End with a probability for each option. They must sum to 100%. Use these lines:{lines}"

    def schema(self, question: Asked) -> tuple[Any, str]:
        any_option: Any = Literal[question.options]
        item = create_model("OptionProbability", option=(any_option, ...), probability=(float, ...))
        return list[item], "A probability from 0 to 1 for each option. They sum to 1."  # type: ignore[valid-type]

    def combine(self, forecasts: Sequence[Probabilities]) -> Probabilities:
        # Unlike medians, means still sum to 1.
        return {option: statistics.fmean(each[option] for each in forecasts) for option in forecasts[0]}

    def score(self, forecast: Probabilities, outcome: str) -> ForecastScore:
        brier = math.fsum((stated - happened) ** 2 for stated, happened in self.claims(forecast, outcome))
        return ForecastScore(brier, brier, log_score(forecast[outcome]))

    def reward(self, forecast: Probabilities, outcome: str) -> float:
        return 1 - self.score(forecast, outcome).loss / 2

    def baselines(self, questions: Sequence[Resolved], forecasts: Sequence[Any]) -> list[Probabilities]:
        return [dict.fromkeys(question.options, 1 / len(question.options)) for question in questions]

    def claims(self, forecast: Probabilities, outcome: str) -> Iterable[tuple[float, bool]]:
        return [(probability, option == outcome) for option, probability in forecast.items()]

    def distance(self, one: Probabilities, other: Probabilities) -> float:
        """How much probability has to move from some options to others."""
        return sum(abs(one[option] - other[option]) for option in one) / 2

    def curve_names(self, forecasts: Sequence[Probabilities]) -> list[str]:
        return list(forecasts[0])

    def curve_value(self, forecast: Probabilities, name: str) -> float:
        return forecast[name]

    def describe_move(self, before: Probabilities, after: Probabilities) -> str:
        """The option that moved most. Of two that moved as far, the one that rose."""
        changes = {option: round(after[option] - before[option], 9) for option in after}
        option = max(changes, key=lambda option: (abs(changes[option]), changes[option]))
        return f"{option} {percent(before[option])} to {percent(after[option])}"

    def describe(self, forecast: Probabilities) -> str:
        favourite = max(forecast, key=lambda option: forecast[option])
        return f"{favourite} {percent(forecast[favourite])}"

    def describe_in_full(self, forecast: Probabilities) -> str:
        return " · ".join(f"{option} {percent(probability)}" for option, probability in forecast.items())


def _option_named(name: object, options: Sequence[str]) -> str:
    """The option with this name, whatever its case. Spreadsheets and pandas turn an option `2` into `2.0`."""
    if isinstance(name, str) and name in options:
        return name
    wanted = str(name).strip().casefold()
    for spelling in (wanted, wanted.removesuffix(".0")):
        for option in options:
            if option.casefold() == spelling:
                return option
    raise ValueError(f"{reprlib.repr(name)} is not one of the options ({', '.join(options)[:200]})")


Quantiles = dict[float, float]

_DECILES = [tenth / 10 for tenth in range(1, 10)]
_LARGEST = 1e100  # Far beyond any real amount, and small enough that sums of scores stay finite.
_LARGEST_REWARDED = 1e12
_MISLEADING_RATIO = 100


class Numeric(Kind):
    name = "numeric"
    aliases = ("number", "continuous", "discrete", "num")
    title = "Numeric questions"
    answer_field = "quantiles"
    scores = {"crps": "CRPS"}  # noqa: RUF012
    baseline_name = "the spread of all outcomes"
    takes = ("unit",)
    calibration_axes = ("Quantile level", "Outcomes at or below it")
    is_probability = False

    def read_outcome(self, value: object, question: Asked) -> float:
        return read_number(value)

    def outcome_forms(self, question: Asked) -> Sequence[str]:
        return [f"<the number{_in_unit(question)}>"]

    def check(self, value: object, question: Asked) -> Quantiles:
        quantiles = sorted(
            (_read_level(level), as_number(amount)) for level, amount in as_pairs(value, "level", "value")
        )
        if not quantiles:
            raise ValueError("it holds no quantiles")
        for level, amount in quantiles:
            if not abs(amount) < _LARGEST:
                raise ValueError(f"the value at level {level:g} is not a finite number below {_LARGEST:g}")
        for (level, amount), (next_level, next_amount) in itertools.pairwise(quantiles):
            if level == next_level:
                raise ValueError(f"it gives level {level:g} twice")
            if amount > next_amount:
                raise ValueError(
                    f"its quantiles cross, from {amount:g} at {level:g} to {next_amount:g} at {next_level:g}"
                )
        return dict(quantiles)

    def parse(self, reply: str, question: Asked) -> Quantiles:
        return find_quantiles(reply, question.unit)

    def instructions(self, question: Asked) -> str:
        lines = "".join(f"\nP{level * 100:.0f}: ..." for level in _DECILES)
        return (
            f"End with nine percentiles of the answer{_in_unit(question)}, each a number written in full. "
            f"P10 is the value that the answer has a 10% chance of being below. Use these lines:{lines}"
        )

    def schema(self, question: Asked) -> tuple[Any, str]:
        item = create_model("Quantile", level=(float, ...), value=(float, ...))
        description = f"The answer's quantiles{_in_unit(question)}, at levels 0.1, 0.2 and so on up to 0.9."
        return list[item], description  # type: ignore[valid-type]

    def combine(self, forecasts: Sequence[Quantiles]) -> Quantiles:
        levels = sorted({level for forecast in forecasts for level in forecast})
        return {level: statistics.median(_value_at(level, each) for each in forecasts) for level in levels}

    def score(self, forecast: Quantiles, outcome: float) -> ForecastScore:
        pinball = [((outcome < value) - level) * (value - outcome) for level, value in forecast.items()]
        coverage = {
            round(1 - 2 * level, 9): low <= outcome <= forecast[opposite]
            for level, low in forecast.items()
            if level < 0.5 and (opposite := round(1 - level, 9)) in forecast
        }
        crps = 2 * statistics.fmean(pinball)
        return ForecastScore(crps, crps=crps, coverage=coverage)

    def reward(self, forecast: Quantiles, outcome: float) -> float:
        # The levels are fixed, since a model free to choose them would give only the cheap, extreme ones.
        deciles = {level: _compressed(_value_at(level, forecast)) for level in _DECILES}
        return 1 - self.score(deciles, _compressed(outcome)).loss

    def baselines(self, questions: Sequence[Resolved], forecasts: Sequence[Quantiles]) -> list[Quantiles]:
        outcomes = defaultdict(list)
        for question in sorted(questions, key=lambda question: question.outcome):
            outcomes[question.unit].append(question.outcome)
        return [
            {level: ordered[math.ceil(level * len(ordered)) - 1] for level in forecast}
            for question, forecast in zip(questions, forecasts, strict=True)
            for ordered in [outcomes[question.unit]]
        ]

    def caveats(self, questions: Sequence[Resolved], forecasts: Sequence[Quantiles]) -> list[str]:
        caveats = []
        units = sorted({question.unit or "no unit" for question in questions})
        sizes = [abs(question.outcome) for question in questions if question.outcome]
        if len(units) > 1:
            caveats.append(
                f"CRPS is in each question's own unit, and these differ ({', '.join(units)[:200]}), so "
                "its mean is misleading. Compare question by question, or run each unit separately."
            )
        elif sizes and max(sizes) > _MISLEADING_RATIO * min(sizes):
            caveats.append(
                f"The outcomes range in size from {_amount(min(sizes))} to {_amount(max(sizes))}, "
                "so the largest questions dominate the mean CRPS."
            )
        per_unit = Counter(unit for unit, _ in {(question.unit, question.id) for question in questions})
        if len(units) > 1 and 1 in per_unit.values():
            caveats.append(
                "A question that is alone in its unit has its own outcome as its baseline, "
                "which no forecast can beat."
            )
        if len(set(map(tuple, forecasts))) > 1:
            caveats.append("The forecasts give different quantile levels, so their CRPS is not comparable.")
        return caveats

    def claims(self, forecast: Quantiles, outcome: float) -> Iterable[tuple[float, bool]]:
        return [(level, outcome <= value) for level, value in forecast.items()]

    def distance(self, one: Quantiles, other: Quantiles) -> float:
        return abs(_value_at(0.5, one) - _value_at(0.5, other))

    def move_size(self, before: Quantiles, after: Quantiles) -> float:
        values = [_value_at(level, forecast) for forecast in (before, after) for level in (0.1, 0.9)]
        return self.distance(before, after) / ((max(values) - min(values)) or 1)

    def curve_names(self, forecasts: Sequence[Quantiles]) -> list[str]:
        """The median, then the edges of a band: P10 and P90, or as near to them as every forecast reaches."""
        low, high = max(0.1, *map(min, forecasts)), min(0.9, *map(max, forecasts))
        return [f"P{100 * level:g}" for level in ((0.5, low, high) if low < high else (0.5,))]

    def curve_value(self, forecast: Quantiles, name: str) -> float:
        return _value_at(round(float(name.removeprefix("P")) / 100, 9), forecast)

    def describe(self, forecast: Quantiles) -> str:
        return _amount(_value_at(0.5, forecast))

    def describe_in_full(self, forecast: Quantiles) -> str:
        return " · ".join(f"P{100 * level:g} {_amount(value)}" for level, value in forecast.items())

    def describe_outcome(self, outcome: float) -> str:
        return _amount(outcome)


def _read_level(level: object) -> float:
    try:
        # Rounded so that a computed level, such as 3 * 0.1, pairs up with 0.7.
        if 0 < (share := round(read_share(level), 9)) < 1:
            return share
    except ValueError:
        pass
    raise ValueError(f"{level!r} is not a level between 0 and 1, such as 0.1 for the tenth percentile")


def _value_at(level: float, forecast: Quantiles) -> float:
    """Interpolate between the quantiles given. Beyond them, take the outermost."""
    if level in forecast:
        return forecast[level]
    levels = list(forecast)
    above = bisect.bisect(levels, level)
    if above in (0, len(levels)):
        return forecast[levels[0 if above == 0 else -1]]
    low, high = levels[above - 1], levels[above]
    return forecast[low] + (forecast[high] - forecast[low]) * (level - low) / (high - low)


def _compressed(value: float) -> float:
    """The value on a log-like scale from -0.5 to 0.5. True quantiles are still the best answer."""
    return max(-0.5, min(0.5, math.asinh(value) / (2 * math.asinh(_LARGEST_REWARDED))))


def _in_unit(question: Asked) -> str:
    return f" (unit: {question.unit})" if question.unit else ""


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"


KINDS: dict[str, Kind] = {kind.name: kind for kind in (Binary(), Choice(), Numeric())}


def kind_of(question: Asked) -> Kind:
    return KINDS[question.kind]
