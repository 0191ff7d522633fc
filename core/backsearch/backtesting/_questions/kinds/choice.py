"""Multiple-choice questions, of which exactly one option comes true. A forecast is {option: probability}."""

import math
import reprlib
import statistics
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import create_model

from backsearch.backtesting._questions.kinds.kind import (
    Asked,
    ForecastScore,
    Kind,
    Resolved,
    as_number,
    as_pairs,
    log_score,
    percent,
)
from backsearch.backtesting._questions.parsing import find_option_probabilities

Probabilities = dict[str, float]

_ROUNDING_ALLOWED = 0.01  # Three times 33% is a fair answer.
_FLOAT_ERROR = 1e-9


class Choice(Kind):
    name = "choice"
    aliases = ("multiple choice", "categorical")
    title = "Multiple-choice questions"
    answer_field = "probabilities"
    scores = {"brier": "Brier score", "log_score": "Log score"}  # noqa: RUF012
    baseline_name = "equal odds on every option"
    takes = ("options",)
    calibration_axes = ("Forecast for an option", "Came true")

    def read_outcome(self, value: object, question: Asked) -> str:
        return _option_named(value, question.options)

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

    def curves(self, forecast: Probabilities) -> dict[str, float]:
        return forecast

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
