"""Checking the arguments of a search or fetch."""

import math
from numbers import Real

from backsearch._errors import InvalidRequestError
from backsearch._support.options import MAX_K

MAX_QUERY_CHARS = 10_000


def encodable(text: str) -> str:
    """The text with any half of a surrogate pair, which JSON allows and UTF-8 does not, replaced."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def read_text(value: object, name: str, *, shortest: int = 0, longest: int = MAX_QUERY_CHARS) -> str:
    if not isinstance(value, str):
        raise InvalidRequestError(f"{name} must be text.")
    if len(value.strip()) < shortest:
        raise InvalidRequestError(f"{name} is too short: give {shortest} or more characters.")
    if len(value) > longest:
        raise InvalidRequestError(f"{name} is too long: the limit is {longest:,} characters.")
    return encodable(value)


def read_k(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= MAX_K:
        raise InvalidRequestError(f"k must be a whole number from 1 to {MAX_K}.")
    return value


def read_days(value: object, name: str) -> float | None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf
    ):
        raise InvalidRequestError(f"{name} must be a number of days above 0, or None.")
    return value if isinstance(value, int | None) else float(value)
