"""The options that tools and retrievers have in common."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from backsearch._client import BackSearchClient
from backsearch._cutoff import Cutoff
from backsearch._errors import ConfigurationError, InvalidRequestError
from backsearch._support.domains import DomainFilter
from backsearch.tools._default_client import default_client
from backsearch.tools._pinning import AsOf


@dataclass(frozen=True, kw_only=True)
class Dated:
    as_of: AsOf = None

    def __post_init__(self) -> None:
        if self.as_of is not None and not callable(self.as_of):
            Cutoff.parse(self.as_of)

    def __deepcopy__(self, memo: object) -> Self:
        # A copy of a simulated clock would stand still.
        return self


@dataclass(frozen=True, kw_only=True)
class Scoped(Dated):
    client: BackSearchClient | None = None
    allowed_domains: Collection[str] | None = None
    blocked_domains: Collection[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.client is None:
            object.__setattr__(self, "client", default_client())
        elif not isinstance(self.client, BackSearchClient):
            raise ConfigurationError(f"client must be a BackSearchClient, not {type(self.client).__name__}.")
        object.__setattr__(self, "_fence", self._read_fence())

    @property
    def _client(self) -> BackSearchClient:
        assert self.client is not None
        return self.client

    @property
    def _domains(self) -> DomainFilter:
        fence: DomainFilter = vars(self)["_fence"]
        return fence

    def _read_fence(self) -> DomainFilter:
        if self.allowed_domains is None and self.blocked_domains is None:
            return DomainFilter()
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
