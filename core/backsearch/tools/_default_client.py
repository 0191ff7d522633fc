"""The client that tools and retrievers share when they are given none."""

from pathlib import Path

from backsearch._client import BackSearchClient
from backsearch._support import options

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
