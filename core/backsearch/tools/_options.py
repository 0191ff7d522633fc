"""The options that tools and retrievers have in common."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from backsearch._client import BackSearchClient
from backsearch._cutoff import Cutoff
from backsearch._errors import ConfigurationError, InvalidRequestError
from backsearch._support.domains import DomainFilter
from backsearch._support.text import read_days
from backsearch.tools._default_client import default_client
from backsearch.tools._pinning import AsOf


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


@dataclass(frozen=True, kw_only=True)
class ClientOptions(Dated):
    client: BackSearchClient | None = None
    allowed_domains: Collection[str] | None = None
    blocked_domains: Collection[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "client", read_client(self.client))
        _ = self._domain_filter  # so that a mistake is raised now

    @property
    def _client(self) -> BackSearchClient:
        assert self.client is not None
        return self.client

    @cached_property
    def _domain_filter(self) -> DomainFilter:
        if not all(
            isinstance(each, Collection | None) for each in (self.allowed_domains, self.blocked_domains)
        ):
            raise ConfigurationError("allowed_domains and blocked_domains must be lists of domains.")
        if self.allowed_domains is not None and len(self.allowed_domains) == 0:
            raise ConfigurationError(
                "allowed_domains is empty, which allows nothing. Pass None to allow all."
            )
        try:
            return DomainFilter.given(self.allowed_domains, self.blocked_domains)
        except InvalidRequestError as error:
            raise ConfigurationError(str(error)) from None

    def _require(self, able: bool, job: str) -> None:
        if not able:
            names = ", ".join(source.name for source in self._client.sources)
            raise ConfigurationError(f"This needs a source that can {job}, and the client has only {names}.")


def read_client(client: BackSearchClient | None) -> BackSearchClient:
    if not isinstance(client, BackSearchClient | None):
        raise ConfigurationError(f"client must be a BackSearchClient, not {type(client).__name__}.")
    return default_client() if client is None else client
