"""An httpx transport on aiohttp's connection pool, since httpx's own slows sharply with concurrency.

Unlike httpx-aiohttp, it tells a request that never left from one that went unanswered, which the budget
needs, and keeps the headers of a reply replayed by VCR.
"""

import atexit
import os
import ssl
from collections.abc import AsyncIterator
from functools import lru_cache
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx

from backsearch._errors import ConfigurationError
from backsearch.sources._http import io_thread

_session: aiohttp.ClientSession | None = None


class CertificateRefused(httpx.ConnectError):
    pass


class ProxyRefused(httpx.ProxyError):
    pass


class PooledTransport(httpx.AsyncBaseTransport):
    """Sends through the process's one pool, on the I/O thread. Proxy and CA settings are read once."""

    def __init__(self, base_url: httpx.URL) -> None:
        self._proxy = _proxy_for(base_url)
        authorities = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
        self._tls = _tls_context(*authorities) if base_url.scheme == "https" else True

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            response = await _shared_session().request(
                request.method,
                str(request.url),
                headers=request.headers.multi_items(),
                data=request.read(),
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _as_httpx_error(error) from None
        # aiohttp has decoded the body already.
        headers = [
            (name.encode(errors="replace"), value.encode(errors="replace"))
            for name, value in response.headers.items()
            if name.lower() != "content-encoding"
        ]
        return httpx.Response(response.status, headers=headers, stream=_Body(response))


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._response.content.iter_any():
                yield chunk
        except (aiohttp.ClientError, OSError, aiohttp.http.HttpProcessingError) as error:
            raise _as_httpx_error(error) from None

    async def aclose(self) -> None:
        self._response.release()


def _as_httpx_error(error: Exception) -> httpx.TransportError:
    # Only the text is kept: aiohttp's errors carry the request's headers, and so the key.
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return CertificateRefused(str(error))
    if isinstance(error, aiohttp.ClientHttpProxyError):
        kind = ProxyRefused if error.status < 500 else httpx.ProxyError
        return kind(f"the proxy answered {error.status}")
    if isinstance(error, aiohttp.ClientConnectorError):
        return httpx.ConnectError(str(error))
    return httpx.ReadError(str(error) or type(error).__name__)


def _proxy_for(url: httpx.URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise ConfigurationError(
            f"Only HTTP proxies are supported. Set {url.scheme.upper()}_PROXY to one, or use NO_PROXY."
        )
    return proxy


@lru_cache(maxsize=4)
def _tls_context(*authorities: str | None) -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise ConfigurationError(
            f"SSL_CERT_FILE or SSL_CERT_DIR names no usable certificates: {error}."
        ) from None


def _shared_session() -> aiohttp.ClientSession:
    global _session
    if _session is None or _session.closed:
        _session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )
    return _session


@atexit.register
def _close_session() -> None:
    if _session is not None:
        io_thread.run(_session.close())


def _forget_session() -> None:
    global _session
    io_thread.abandon(_session)
    _session = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_session)
