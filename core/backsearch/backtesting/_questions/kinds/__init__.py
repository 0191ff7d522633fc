"""One module for each kind of question. Code elsewhere asks the kind, and never branches on it."""

from typing import Literal

from backsearch.backtesting._questions.kinds.binary import OUTCOMES, Binary
from backsearch.backtesting._questions.kinds.choice import Choice
from backsearch.backtesting._questions.kinds.kind import (
    Asked,
    ForecastScore,
    ForecastValue,
    Kind,
    Outcome,
    Resolved,
    percent,
)
from backsearch.backtesting._questions.kinds.numeric import Numeric

__all__ = [
    "KINDS",
    "OUTCOMES",
    "Asked",
    "ForecastScore",
    "ForecastValue",
    "Kind",
    "KindName",
    "Outcome",
    "Resolved",
    "kind_of",
    "percent",
]

KindName = Literal["binary", "choice", "numeric"]
KINDS: dict[str, Kind] = {kind.name: kind for kind in (Binary(), Choice(), Numeric())}


def kind_of(question: Asked) -> Kind:
    return KINDS[question.kind]
