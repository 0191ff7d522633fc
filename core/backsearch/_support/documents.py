"""A document's age at a cutoff, and what a half-life makes of its score."""

from datetime import datetime
from math import log2
from typing import Any

from backsearch._cutoff import Cutoff

_SECONDS_IN_A_DAY = 86_400


def age_in_days(captured: datetime, published: datetime | None, cutoff: Cutoff) -> float:
    """Age runs from publication, where that is known and earlier than the capture."""
    since = min(captured, published or captured)
    return (cutoff.instant - since).total_seconds() / _SECONDS_IN_A_DAY


def decayed(score: Any, age_days: Any, half_life_days: float) -> Any:
    """The score, halved for each half-life of age. It takes numbers or NumPy arrays."""
    return score * 0.5 ** (age_days / half_life_days)


def decay_order(score: float, age_days: float, half_life_days: float) -> float:
    """A sort key that puts the highest `decayed` score first, even among those that round to zero."""
    return age_days / half_life_days - log2(score)
