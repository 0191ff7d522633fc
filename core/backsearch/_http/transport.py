"""Putting one request on the network: through the process's connection pool, or a user's httpx transport.

The pool is aiohttp's, since httpx's own slows sharply with many requests in flight. While a test mocks httpx,
requests go through httpx instead, or they would reach the real service and be paid for.
"""

import asyncio
import atexit
import encodings.idna  # noqa: F401  (a name lookup would import it later, where a fork could interrupt it)
import os
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, getproxies_environment

import aiohttp
import httpcore
import httpx
from yarl import URL

from backsearch._block.calls import is_own_request
from backsearch._errors import ConfigurationError
from backsearch._http import loop
from backsearch._http.service import PROXY_REFUSED, HttpSettings, Message, NetworkFault, Response, Service

_BROKEN = "a broken connection"
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
# The Wayback Machine repeats a page's URL many times in one header, and sends the site's own headers again.
_MAX_HEADER_BYTES = 256 * 1024
_MAX_HEADERS = 1024
# How much of an unwanted body is read all the same, since leaving it would cost the connection.
_DRAIN_BYTES = 2 * 1024 * 1024
_DRAIN_SECONDS = 2
# What respx, pytest-httpx and mocks written by hand replace.
_MOCKED_METHODS = (
    (httpx.AsyncClient, "send"),
    (httpx.AsyncClient, "_transport_for_url"),
    (httpx.AsyncHTTPTransport, "handle_async_request"),
    (httpcore.AsyncConnectionPool, "handle_async_request"),
)


def open_transport(base_url: str, settings: HttpSettings) -> "PooledTransport | HttpxTransport":
    return (PooledTransport if settings.transport is None else HttpxTransport)(base_url, settings)


class _Pool:
    """The connections of one process."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None
        self._pid = os.getpid()
        atexit.register(self._close)

    def session(self) -> aiohttp.ClientSession:
        if self._session is None or self._session.closed:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
                max_line_size=_MAX_HEADER_BYTES,
                max_field_size=_MAX_HEADER_BYTES,
                max_headers=_MAX_HEADERS,
            )
        return self._session

    def _close(self) -> None:
        if self._session is not None and self._pid == os.getpid():
            loop.current().run(self._session.close())


class PooledTransport:
    """Proxy and certificate settings are read once, when this is built."""

    def __init__(self, base_url: str, settings: HttpSettings) -> None:
        thread = loop.current()
        self._when_mocked = HttpxTransport(base_url, replace(settings, transport=_ThroughHttpx()))
        self._base_url = base_url
        self._pool = thread.shared(_Pool)
        self._proxy = proxy_for(base_url, is_forked=thread.is_forked)
        self._tls = _tls_context(*_authorities()) if base_url.lower().startswith("https:") else True

    async def exchange(self, service: Service, message: Message, response: Response) -> None:
        is_own_request.set(True)  # for this request's own task alone
        if _is_httpx_mocked():
            await self._when_mocked.exchange(service, message, response)
            return
        try:
            reply = await self._pool.session().request(
                "POST" if message.body else "GET",
                _encoded(message.url),
                headers=service.headers(),
                data=message.body or None,
                allow_redirects=False,
                proxy=self._proxy,
                ssl=self._tls,
            )
            try:
                response.status = reply.status
                response.headers = {name.lower(): value for name, value in reply.headers.items()}
                content, limit = bytearray(), service.body_limit(message, response)
                while response.has_room_for(len(content), limit) and (chunk := await reply.content.readany()):
                    content += chunk
                response.content = b"" if response.too_large else bytes(content)
                if response.too_large and (reply.content_length or 0) <= _DRAIN_BYTES:
                    await _drain(reply.content)
            finally:
                reply.release()
        except _NETWORK_ERRORS as error:
            # Only the text is kept: aiohttp's errors carry the request's headers, and so the key.
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            return ConfigurationError(
                "The service's TLS certificate is not trusted. "
                "Set SSL_CERT_FILE to your network's authority.",
                detail=str(error),
            )
        if isinstance(error, aiohttp.ClientHttpProxyError):
            detail = f"the proxy answered {error.status}"
            if error.status < 500:
                return ConfigurationError(PROXY_REFUSED, detail=detail)
            return _not_sent(self._base_url, detail)
        if isinstance(error, aiohttp.ClientConnectorError):
            return _not_sent(self._base_url, str(error))
        return NetworkFault(_BROKEN, str(error) or type(error).__name__)


async def _drain(body: aiohttp.StreamReader) -> None:
    with suppress(*_NETWORK_ERRORS):  # a timeout is an OSError
        async with asyncio.timeout(_DRAIN_SECONDS):
            left = _DRAIN_BYTES
            while left > 0 and (chunk := await body.readany()):
                left -= len(chunk)


def _is_httpx_mocked() -> bool:
    """Hooks that only watch, such as tracing's, wrap the library's own function. A mock replaces it."""
    for owner, name in _MOCKED_METHODS:
        method: Any = getattr(owner, name, None)
        while hasattr(method, "__wrapped__"):
            method = method.__wrapped__
        if method is not None and not str(getattr(method, "__module__", "")).startswith(
            ("httpx.", "httpcore.")
        ):
            return True
    return False


class _ThroughHttpx(httpx.AsyncBaseTransport):
    """Sends as a program's own httpx client would, so that a mock at any depth gets the request."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        async with httpx.AsyncClient(verify=_tls_context(*_authorities())) as client:
            return await client.send(request)


class HttpxTransport:
    def __init__(self, base_url: str, settings: HttpSettings) -> None:
        self._base_url = base_url
        self._transport: httpx.BaseTransport | httpx.AsyncBaseTransport = settings.transport
        self._extensions = {"timeout": httpx.Timeout(settings.timeout).as_dict()}
        # A sync transport needs a thread for each request, or time in a queue would count as the service's.
        self._threads = ThreadPoolExecutor(settings.max_concurrency, "backsearch-transport")

    async def exchange(self, service: Service, message: Message, response: Response) -> None:
        is_own_request.set(True)
        request = httpx.Request(
            "POST" if message.body else "GET",
            message.url,
            headers=service.headers(),
            content=message.body,
            extensions=self._extensions,
        )
        content = bytearray()

        def begin(reply: httpx.Response) -> None:
            response.status, response.headers = reply.status_code, dict(reply.headers)

        def add(chunk: bytes) -> bool:
            content.extend(chunk)
            return response.has_room_for(len(content), service.body_limit(message, response))

        def exchange_sync(transport: httpx.BaseTransport) -> None:
            with closing(transport.handle_request(request)) as reply:
                begin(reply)
                for chunk in reply.iter_bytes():
                    if not add(chunk):
                        break

        try:
            if isinstance(self._transport, httpx.AsyncBaseTransport):
                async with aclosing(await self._transport.handle_async_request(request)) as reply:
                    begin(reply)
                    async for chunk in reply.aiter_bytes():
                        if not add(chunk):
                            break
            else:
                await asyncio.wrap_future(
                    self._threads.submit(copy_context().run, exchange_sync, self._transport)
                )
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise _not_sent(self._base_url, str(error)) from None
        except httpx.RequestError as error:
            raise NetworkFault(_BROKEN, str(error)) from None
        response.content = b"" if response.too_large else bytes(content)


def _not_sent(base_url: str, detail: str) -> NetworkFault:
    return NetworkFault(f"no connection to {base_url}", detail, sent=False)


@lru_cache(maxsize=64)
def _encoded(url: str) -> URL:
    """aiohttp would rewrite the escapes of a plain string, and an archive matches URLs byte for byte."""
    return URL(str(httpx.URL(url)), encoded=True)


def _authorities() -> tuple[str | None, ...]:
    return os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")


@lru_cache(maxsize=4)
def _tls_context(*authorities: str | None) -> ssl.SSLContext:
    try:
        return httpx.create_ssl_context()
    except OSError as error:
        raise ConfigurationError(
            f"SSL_CERT_FILE or SSL_CERT_DIR names no usable certificates: {error}."
        ) from None


def proxy_for(url: str, *, is_forked: bool) -> str | None:
    # Asking macOS for its own proxy settings can crash a forked child.
    proxies = getproxies_environment() if is_forked and sys.platform == "darwin" else getproxies()
    scheme = urlsplit(url).scheme
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or any(_exempts(entry.strip(), url) for entry in proxies.get("no", "").split(",")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise ConfigurationError(
            f"Only HTTP proxies are supported. Set {scheme.upper()}_PROXY to one, or use NO_PROXY."
        )
    return proxy


def _exempts(entry: str, url: str) -> bool:
    """Whether one entry of `NO_PROXY` covers the URL, as in httpx. urllib reads several forms otherwise."""
    target = urlsplit(url)
    host = target.hostname or ""
    if entry in ("*", host):
        return True
    try:
        pattern = urlsplit(entry if "://" in entry else f"all://{entry}")
        port = pattern.port
    except ValueError:
        return False
    if not entry or pattern.scheme not in ("all", target.scheme) or port not in (None, target.port):
        return False
    name = pattern.hostname or "*"
    if "://" in entry and not name.startswith("*"):
        return host == name
    name = name.lstrip("*")
    return not name or host == name or host.endswith("." + name.lstrip("."))
