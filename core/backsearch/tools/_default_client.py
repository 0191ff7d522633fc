"""The client that tools and retrievers share when they are given none."""

from pathlib import Path

from backsearch import _settings
from backsearch._client import BackSearchClient

_clients: dict[tuple[str | None, ...], BackSearchClient] = {}


def default_client() -> BackSearchClient:
    """The client that the environment describes: the same one for as long as the environment is."""
    values = {name: _settings.from_environment(name) for name in _settings.ENVIRONMENT}
    for name in (_settings.ARCHIVE_VARIABLE, _settings.CACHE_VARIABLE):
        if path := values[name]:
            values[name] = str(Path(path).absolute())
    environment = tuple(values.values())
    return _clients.get(environment) or _clients.setdefault(environment, BackSearchClient())


def is_configured() -> bool:
    """Whether the environment names a source: a key, an archive or an offline replay."""
    named = map(_settings.from_environment, (_settings.KEY_VARIABLE, _settings.ARCHIVE_VARIABLE))
    return any(named) or _settings.read_offline(None)
