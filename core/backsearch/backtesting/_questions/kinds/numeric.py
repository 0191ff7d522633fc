"""Questions whose answer is a number. A forecast is {level: value}, a set of quantiles."""

import bisect
import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import create_model

from backsearch.backtesting._questions.kinds.kind import (
    Asked,
    ForecastScore,
    Kind,
    Resolved,
    as_number,
    as_pairs,
)
from backsearch.backtesting._questions.parsing import find_quantiles, read_number, read_share

Quantiles = dict[float, float]

_DECILES = [tenth / 10 for tenth in range(1, 10)]
_LARGEST = 1e100  # Far beyond any real amount, and small enough that sums of scores stay finite.
_LARGEST_REWARDED = 1e12
_MISLEADING_RATIO = 100


class Numeric(Kind):
    name = "numeric"
    aliases = ("number", "continuous", "discrete")
    title = "Numeric questions"
    answer_field = "quantiles"
    scores = {"crps": "CRPS"}  # noqa: RUF012
    baseline_name = "the spread of all outcomes"
    takes = ("unit",)
    calibration_axes = ("Quantile level", "Outcomes at or below it")
    is_probability = False

    def read_outcome(self, value: object, question: Asked) -> float:
        return read_number(value)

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

    def curves(self, forecast: Quantiles) -> dict[str, float]:
        return {f"P{100 * level:.0f}": _value_at(level, forecast) for level in (0.5, 0.1, 0.9)}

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
