"""The base class of sources that speak HTTP."""

from backsearch.sources._http.service import Service
from backsearch.sources._source import Source


class HttpSource(Source):
    """A source that asks its `Service` with `send` and `asend`."""

    def __init__(self, service: Service) -> None:
        self._service = service

    @property
    def location(self) -> str:
        return self._service.base_url

    def check_settings(self) -> None:
        """Raise `ConfigurationError` if a key or a contact is missing. A client that is online calls this."""
        self._service.headers()

    def __repr__(self) -> str:
        return f"{type(self).__name__}(base_url={self.location!r})"
