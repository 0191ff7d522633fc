"""The options that tools and retrievers have in common, and the client that they share when given none."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from backsearch._client import BackSearchClient
from backsearch._errors import ConfigurationError, InvalidRequestError
from backsearch._support import options
from backsearch._support.domains import DomainFilter
from backsearch._support.options import Dated

_clients: dict[tuple[str | None, ...], BackSearchClient] = {}


def default_client() -> BackSearchClient:
    """The client that the environment variables describe. It is reused until one of them changes."""
    values = {name: options.from_environment(name) for name in options.ENVIRONMENT}
    for name in (options.ARCHIVE_VARIABLE, options.CACHE_VARIABLE):
        if path := values[name]:
            values[name] = str(Path(path).absolute())
    environment = tuple(values.values())
    return _clients.get(environment) or _clients.setdefault(environment, BackSearchClient())


def is_configured() -> bool:
    """Whether the environment names a source: a key, an archive, `BACKSEARCH_SOURCE` or an offline replay."""
    named = map(
        options.from_environment, (options.KEY_VARIABLE, options.ARCHIVE_VARIABLE, options.SOURCE_VARIABLE)
    )
    return any(named) or options.read_offline(None)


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
