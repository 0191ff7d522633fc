"""Checking options: a developer's, as arguments or in the environment, and those of a search or fetch."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from decimal import Decimal, InvalidOperation
from numbers import Real
from pathlib import Path
from typing import Self, TypedDict
from urllib.parse import urlsplit

from backsearch._cutoff import AsOf, Cutoff
from backsearch._dates import parse_zone
from backsearch._errors import ConfigurationError, InvalidRequestError

Dollars = Decimal | float | str
FilePath = str | os.PathLike[str]

ENVIRONMENT = (
    KEY_VARIABLE := "OPENREWARD_API_KEY",
    URL_VARIABLE := "OPENREWARD_SEARCH_URL",
    ARCHIVE_VARIABLE := "BACKSEARCH_ARCHIVE",
    CACHE_VARIABLE := "BACKSEARCH_CACHE",
    OFFLINE_VARIABLE := "BACKSEARCH_OFFLINE",
    SOURCE_VARIABLE := "BACKSEARCH_SOURCE",
    CONTACT_VARIABLE := "BACKSEARCH_CONTACT",
    WIKIPEDIA_URL_VARIABLE := "BACKSEARCH_WIKIPEDIA_URL",
    WAYBACK_URL_VARIABLE := "BACKSEARCH_WAYBACK_URL",
    EDGAR_URL_VARIABLE := "BACKSEARCH_EDGAR_URL",
)
MAX_K = 100
"""The most hits that one search may ask for."""


class Domains(TypedDict, total=False):
    allowed_domains: Iterable[str] | None
    blocked_domains: Iterable[str] | None


class Recency(TypedDict, total=False):
    max_age_days: float | None
    half_life_days: float | None


class SearchOptions(Domains, Recency, total=False):
    k: int


def from_environment(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def read_base_url(given: str | None, variable: str, default: str) -> str:
    """A service's address: the argument, or else the environment variable, or else the default."""
    url = str(from_environment(variable) or default if given is None else given).strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s@?#]", url):
        raise ConfigurationError(
            f"base_url (or {variable}) must look like {default}, with no password or query."
        )
    return url.rstrip("/")


def read_cache(given: FilePath | bool | None) -> Path | bool:
    if given is None:
        given = from_environment(CACHE_VARIABLE) or True
    return given if isinstance(given, bool) else read_path(given, "cache")


def read_offline(given: bool | None) -> bool:
    if given is not None:
        return bool(given)
    value = (from_environment(OFFLINE_VARIABLE) or "0").lower()
    if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ConfigurationError(f"{OFFLINE_VARIABLE} must be 1 or 0, not {value!r}.")
    return value in ("1", "true", "yes", "on")


def read_choice(value: str, option: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ConfigurationError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def read_count(value: int, option: str, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= (most or value):
        limits = f"from 1 to {most}" if most else "of 1 or more"
        raise ConfigurationError(f"{option} must be a whole number {limits}, not {value!r}.")
    return value


def read_seconds(value: float, option: str, *, may_be_zero: bool = False) -> float:
    if not isinstance(value, int | float) or not (value > 0 or (may_be_zero and value == 0)):
        raise ConfigurationError(f"{option} must be a positive number of seconds, not {value!r}.")
    return value


def read_zone(value: str | tzinfo, option: str) -> tzinfo:
    try:
        return parse_zone(value)
    except ValueError as reason:
        raise ConfigurationError(f"{option}: {reason}.") from None


def read_path(value: object, option: str) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ConfigurationError(f"{option} must be the path of a file, not {value!r}.")
    return Path(value).expanduser().absolute()


def parse_dollars(value: Dollars, option: str) -> Decimal:
    try:
        amount = Decimal(str(value))
        if amount.is_finite() and amount >= 0:
            return amount
    except InvalidOperation:
        pass
    raise ConfigurationError(f"{option} must be a number of dollars, zero or more, not {value!r}.")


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


@dataclass(frozen=True, kw_only=True)
class Dated:
    as_of: AsOf = None

    def __post_init__(self) -> None:
        if self.as_of is not None and not callable(self.as_of):
            Cutoff.parse(self.as_of)

    def __deepcopy__(self, memo: object) -> Self:
        # `as_of` may be a method of a simulated clock, and a copy of that clock would never advance.
        return self


@dataclass(frozen=True, kw_only=True)
class RecencyOptions(Dated):
    max_age_days: float | None = None
    half_life_days: float | None = None

    def __post_init__(self) -> None:
        try:
            for name, days in self._recency().items():
                read_days(days, name)
        except InvalidRequestError as error:
            raise ConfigurationError(str(error)) from None
        super().__post_init__()

    def _recency(self) -> dict[str, float]:
        """The options that are set. A subclass's `search` may not know the others."""
        options = {"max_age_days": self.max_age_days, "half_life_days": self.half_life_days}
        return {name: days for name, days in options.items() if days is not None}
