"""Yes-or-no questions. A forecast is the probability of yes."""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from backsearch.backtesting._questions.kinds.kind import (
    Asked,
    ForecastScore,
    Kind,
    Resolved,
    as_number,
    log_score,
    percent,
)
from backsearch.backtesting._questions.parsing import find_probability

OUTCOMES = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "1.00", "1,0", "1,00"), True),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "0.00", "0,0", "0,00"), False),
}


class Binary(Kind):
    name = "binary"
    aliases = ("yes/no", "boolean")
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

    def check(self, value: object, question: Asked) -> float:
        if not 0 <= (probability := as_number(value)) <= 1:
            raise ValueError("it is not a number from 0 to 1")
        return probability

    def parse(self, reply: str, question: Asked) -> float:
        return find_probability(reply)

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

    def curves(self, forecast: float) -> dict[str, float]:
        return {"yes": forecast}

    def describe(self, forecast: float) -> str:
        return percent(forecast)

    def describe_outcome(self, outcome: bool) -> str:
        return "yes" if outcome else "no"

    def to_columns(self, forecast: float | None, outcome: bool | None) -> dict[str, object]:
        return {"probability": forecast, "outcome": None if outcome is None else int(outcome)}
