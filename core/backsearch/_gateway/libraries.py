"""The hooks for each HTTP library. Each has a request checked, then answers it locally or watches its reply.

A hook's first argument is the method that it stands in for. None of this runs outside a block.
"""

import asyncio
import functools
import importlib
import inspect
import json
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode, urljoin

from backsearch._block.calls import is_checked_request
from backsearch._block.failing import refusing
from backsearch._errors import ConfigurationError
from backsearch._gateway import local_replies
from backsearch._gateway.hosts import Unreachable
from backsearch._gateway.recording import TimedOut
from backsearch._gateway.rules import Exchange, needs_body
from backsearch._gateway.stand_ins import LocalReply

Method = Callable[..., Any]
MakeError = Callable[[str], Exception]

_EXCHANGE = "_backsearch_exchange"
_CUT_BY = "_backsearch_cut_by"


@contextmanager
def _unreachable_as(make_error: MakeError, make_timeout: MakeError = TimeoutError) -> Iterator[None]:
    """Turn `Unreachable` into the connection error or timeout that this library's callers expect."""
    try:
        yield
    except Unreachable as reason:
        raise (make_timeout if isinstance(reason, TimedOut) else make_error)(str(reason)) from None


@contextmanager
def _sending(exchange: Exchange) -> Iterator[None]:
    """Send a request that has been checked, so that the hooks beneath this one let it through."""
    token = is_checked_request.set(True)
    try:
        with _reading(exchange):
            yield
    finally:
        is_checked_request.reset(token)


@contextmanager
def _reading(exchange: Exchange) -> Iterator[None]:
    """Report an error or cancellation during the wait for a reply. To stop reading early is neither."""
    try:
        yield
    except asyncio.CancelledError:
        exchange.cancel()
        raise
    except Exception as error:
        exchange.fail(error)
        raise


def _as_bytes(body: object) -> bytes:
    """Return a body that is in memory. A file or generator gives nothing, as reading would use it up."""
    body = body.encode(errors="replace") if isinstance(body, str) else body
    return bytes(body) if isinstance(body, bytes | bytearray) else b""


def _decompress(httpx: Any, encoding: str | None, content: bytes) -> bytes:
    """Decode as much as there is. An SDK stops reading at a stream's last event, before the trailer."""
    if not encoding:
        return content
    response = httpx.Response(200, headers={"content-encoding": encoding}, stream=httpx.ByteStream(content))
    chunks: list[bytes] = []
    with suppress(httpx.DecodingError):
        chunks.extend(response.iter_bytes())
    return b"".join(chunks)


# httpx and httpx2. These hooks serve a client and a transport alike.


def httpx_send(send: Method, sender: Any, request: Any) -> Any:
    if not _is_for_network(sender, request):
        return send(sender, request)
    if needs_body(request.method, str(request.url)):
        request.read()
    with _unreachable_in_httpx(request):
        exchange = _httpx_exchange(request)
        if (reply := exchange.local_reply()) is not None:
            return _httpx_response(reply, request)
    with _sending(exchange):
        response = send(sender, request)
    return _watch_httpx(exchange, request, response)


async def httpx_asend(send: Method, sender: Any, request: Any) -> Any:
    if not _is_for_network(sender, request):
        return await send(sender, request)
    if needs_body(request.method, str(request.url)):
        await request.aread()
    with _unreachable_in_httpx(request):
        exchange = _httpx_exchange(request)
        if (reply := await exchange.alocal_reply()) is not None:
            return _httpx_response(reply, request)
    with _sending(exchange):
        response = await send(sender, request)
    return _watch_httpx(exchange, request, response)


def _httpx_of(request: Any) -> Any:
    return sys.modules["httpx2" if type(request).__module__.startswith("httpx2") else "httpx"]


def _is_for_network(sender: Any, request: Any) -> bool:
    """Return whether this hook must check the request. A mock or custom transport opens no socket itself."""
    httpx = _httpx_of(request)
    transport = sender._transport_for_url(request.url) if hasattr(sender, "send") else sender  # noqa: SLF001
    return (
        isinstance(transport, httpx.HTTPTransport | httpx.AsyncHTTPTransport) and not is_checked_request.get()
    )


def _unreachable_in_httpx(request: Any) -> AbstractContextManager[None]:
    httpx = _httpx_of(request)
    return _unreachable_as(
        functools.partial(httpx.ConnectError, request=request),
        functools.partial(httpx.ReadTimeout, request=request),
    )


def _httpx_exchange(request: Any) -> Exchange:
    body = getattr(request, "_content", b"")
    return Exchange(request.method, str(request.url), request.headers, body, can_replay=True)


def _httpx_response(reply: LocalReply, request: Any) -> Any:
    httpx = _httpx_of(request)
    broke_off = httpx.ReadTimeout if reply.timed_out else httpx.ReadError
    stream = _stream_class(local_replies.LocalStream, httpx)(
        reply, broke_off(local_replies.BROKE_OFF, request=request)
    )
    response = httpx.Response(reply.status, headers=reply.headers, stream=stream, request=request)
    response.elapsed = timedelta(0)
    return response


def _watch_httpx(exchange: Exchange, request: Any, response: Any) -> Any:
    if not exchange.watches_reply:
        return response
    httpx, content_type = _httpx_of(request), response.headers.get("content-type", "")
    if hasattr(response, "_content"):  # a mock has read it already
        exchange.begin(response.status_code, content_type, headers=response.headers)
        exchange.add(response.content)
        exchange.end(reached_end=True)
    else:
        decode = functools.partial(_decompress, httpx, response.headers.get("content-encoding"))
        exchange.begin(response.status_code, content_type, decode, response.headers)
        response.stream = _stream_class(_WatchedStream, httpx)(response.stream, exchange)
    return response


class _WatchedStream:
    """Stands in for an httpx response's stream, and reports each chunk to the exchange."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        with _reading(self._exchange):
            for chunk in self._stream:
                self._exchange.add(chunk)
                yield chunk
        self._exchange.end(reached_end=True)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        while True:
            # Not around the `yield`, where a loop that is shutting down cancels an abandoned generator.
            with _reading(self._exchange):
                chunk = await anext(chunks, None)
            if chunk is None:
                break
            self._exchange.add(chunk)
            yield chunk
        await self._exchange.aend(reached_end=True)

    def close(self) -> None:
        self._stream.close()
        self._exchange.end(reached_end=False)

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            await self._exchange.aend(reached_end=False)


@functools.cache
def _stream_class(kind: type, httpx: Any) -> type:
    return type(kind.__name__, (kind, httpx.SyncByteStream, httpx.AsyncByteStream), {})


# http.client, which carries urllib, requests, botocore and pandas.


def urllib3_request(
    send: Method, pool: Any, connection: Any, method: str, url: str, *args: Any, **options: Any
) -> Any:
    """urllib3 connects before it asks http.client for anything, so its requests are judged here."""
    with _unreachable_in_urllib3(pool, connection, url):
        exchange = _urllib3_exchange(pool, method, url, args, options)
        if (reply := exchange.local_reply()) is not None:
            _refuse_urllib3_future(pool)
            return local_replies.urllib3_response(reply, pool, method, options)
    setattr(connection, _EXCHANGE, exchange)
    with _sending(exchange):
        response = send(pool, connection, method, url, *args, **options)
    is_unseen = vars(connection).pop(_EXCHANGE, None) is not None
    if _is_urllib3_future(pool):
        _watch_urllib3_future(exchange, response)
    elif is_unseen:  # a mock, such as vcrpy's, has answered in http.client's place
        exchange.begin(response.status, "")
    return response


async def urllib3_arequest(
    send: Method, pool: Any, connection: Any, method: str, url: str, *args: Any, **options: Any
) -> Any:
    with _unreachable_in_urllib3(pool, connection, url):
        exchange = _urllib3_exchange(pool, method, url, args, options)
        if await exchange.alocal_reply() is not None:
            _refuse_urllib3_future(pool)
    with _sending(exchange):
        response = await send(pool, connection, method, url, *args, **options)
    _watch_urllib3_future(exchange, response)
    return response


def urllib3_prepare_proxy(prepare: Method, pool: Any, connection: Any) -> None:
    """Leave the tunnel through a proxy to be opened with the request, which may never be sent."""
    if not _is_urllib3_future(pool):
        connection.connect = lambda: None
    try:
        prepare(pool, connection)
    finally:
        vars(connection).pop("connect", None)


def _unreachable_in_urllib3(pool: Any, connection: Any, url: str) -> AbstractContextManager[None]:
    package = "urllib3_future" if "urllib3_future" in type(pool).__module__ else "urllib3"
    errors = sys.modules[package].exceptions
    return _unreachable_as(
        functools.partial(errors.NewConnectionError, connection),
        functools.partial(errors.ReadTimeoutError, pool, url),
    )


def _urllib3_exchange(
    pool: Any, method: str, url: str, args: tuple[Any, ...], options: dict[str, Any]
) -> Exchange:
    given = dict(zip(("body", "headers"), args, strict=False)) | options
    url, body = _whole_url(pool.scheme, pool.host, pool.port, url), _as_bytes(given.get("body"))
    headers = given.get("headers") or {}
    return Exchange(method.upper(), url, headers, body, can_replay=not _is_urllib3_future(pool))


def _is_urllib3_future(pool: Any) -> bool:
    """Return whether a pool is urllib3-future's, a fork that niquests installs in urllib3's place."""
    return hasattr(pool, "get_response")


def _refuse_urllib3_future(pool: Any) -> None:
    if _is_urllib3_future(pool):
        with refusing():
            raise ConfigurationError(
                "web= cannot answer a request that is sent through urllib3-future, which niquests installs "
                "in urllib3's place. Use httpx or aiohttp, or uninstall it and install urllib3 again."
            )


def _watch_urllib3_future(exchange: Exchange, response: Any) -> None:
    """The fork does not use http.client, so its replies are watched here."""
    if not hasattr(response, "status"):  # a promise of a reply, whose outcome cannot be seen
        return
    httpx, encoding = importlib.import_module("httpx"), response.headers.get("content-encoding")
    decode = bytes if response._body else functools.partial(_decompress, httpx, encoding)  # noqa: SLF001
    exchange.begin(response.status, response.headers.get("content-type", ""), decode)
    read = response._raw_read  # noqa: SLF001

    def note(chunk: bytes | None) -> bytes | None:
        exchange.add(chunk or b"")
        if response._fp is None or response._fp.closed:  # noqa: SLF001
            exchange.end(reached_end=True)
        return chunk

    def watched(*args: Any, **options: Any) -> Any:
        with _reading(exchange):
            return note(read(*args, **options))

    async def awatched(*args: Any, **options: Any) -> Any:
        with _reading(exchange):
            return note(await read(*args, **options))

    response._raw_read = awatched if inspect.iscoroutinefunction(read) else watched  # noqa: SLF001
    note(response._body)  # noqa: SLF001


def http_client_request(
    send: Method, connection: Any, method: str, url: str, body: Any = None, *args: Any, **options: Any
) -> None:
    if is_checked_request.get():
        send(connection, method, url, body, *args, **options)
        return
    headers = args[0] if args else options.get("headers", {})
    with _sending(_http_client_exchange(connection, method, url, headers, _as_bytes(body))):
        send(connection, method, url, body, *args, **options)


def http_client_putrequest(
    put: Method, connection: Any, method: str, url: str, *args: Any, **options: Any
) -> None:
    """Check the request of a caller that writes it line by line, without `request`."""
    if not is_checked_request.get():
        _http_client_exchange(connection, method, url, {}, b"")
    put(connection, method, url, *args, **options)


def _http_client_exchange(connection: Any, method: str, url: str, headers: Any, body: bytes) -> Exchange:
    scheme = "https" if connection.default_port == 443 else "http"
    tunnel = connection._tunnel_host, connection._tunnel_port  # noqa: SLF001
    host, port = tunnel if tunnel[0] else (connection.host, connection.port)
    with _unreachable_as(ConnectionRefusedError):
        exchange = Exchange(
            method.upper(), _whole_url(scheme, host, port, url), headers, body, can_replay=True
        )
        reply = exchange.local_reply()
    if reply is None:
        setattr(connection, _EXCHANGE, exchange)
    else:
        connection.close()
        connection.sock = local_replies.LocalSocket(reply)
    return exchange


def _whole_url(scheme: str, host: str, port: int | None, target: str) -> str:
    if target.lower().startswith(("http://", "https://")):  # as it is sent to a proxy
        return target
    host = f"[{host}]" if ":" in host and "[" not in host else host
    return f"{scheme}://{host}{f':{port}' if port else ''}/{target.removeprefix('/')}"


def http_client_getresponse(get: Method, connection: Any) -> Any:
    exchange: Exchange | None = vars(connection).pop(_EXCHANGE, None)
    if exchange is None or not exchange.watches_reply:
        return get(connection)
    with _sending(exchange):
        response = get(connection)
    is_chunked, encoding = response.chunked, response.getheader("content-encoding")

    def decode(content: bytes) -> bytes:
        import httpx

        return _decompress(httpx, encoding, _unchunked(content) if is_chunked else content)

    exchange.begin(response.status, response.getheader("content-type", ""), decode, response.headers)
    if response.fp is not None:
        response.fp = _WatchedFile(response.fp, exchange, response.length, is_chunked)
    return response


class _WatchedFile:
    """Stands in for a response's socket file, since urllib3 reads that directly."""

    def __init__(self, file: Any, exchange: Exchange, length: int | None, is_chunked: bool) -> None:
        self._file = file
        self._exchange = exchange
        self._left = length
        self._is_framed = is_chunked or length is not None
        self._tail = b""

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._file, name)
        return (
            functools.partial(self._read, name, found)
            if name.startswith("read") and name != "readable"
            else found
        )

    def _read(self, name: str, read: Method, *args: Any) -> Any:
        try:
            result = read(*args)
        except OSError:
            self._exchange.fail()
            raise
        chunk = bytes(args[0][:result]) if name == "readinto" else result
        self._exchange.add(chunk)
        self._tail = (self._tail + chunk[-7:])[-7:]
        if self._left is not None:
            self._left -= len(chunk)
        wanted = len(args[0]) if name == "readinto" else args[0] if args else -1
        is_short = len(chunk) < wanted if name in ("read", "readinto") else not chunk and wanted != 0
        if is_short and self._is_framed:
            self._exchange.fail()  # http.client never asks for more than the server has promised
        elif not self._is_framed and (is_short or not args):
            self._exchange.end(reached_end=True)
        return result

    def close(self) -> None:
        self._file.close()
        self._exchange.end(reached_end=self._left == 0 or self._tail == b"\r\n0\r\n\r\n")


def _unchunked(content: bytes) -> bytes:
    chunks, at = [], 0
    with suppress(ValueError):  # the body was cut short
        while size := int(content[at : (start := content.index(b"\n", at) + 1)].partition(b";")[0], 16):
            chunks.append(content[start : start + size])
            at = start + size + 2
    return b"".join(chunks)


# aiohttp. It asks its connector for a connection at every request and redirect, pooled or not.


async def aiohttp_connect(connect: Method, connector: Any, request: Any, *args: Any, **options: Any) -> Any:
    import aiohttp

    if is_checked_request.get():
        return await connect(connector, request, *args, **options)
    url, payload = str(request.url), request.body
    is_in_memory = isinstance(payload, aiohttp.BytesPayload)
    body = await payload.as_bytes() if is_in_memory or (payload and needs_body(request.method, url)) else b""
    with _unreachable_as(
        lambda text: aiohttp.ClientConnectorError(request.connection_key, ConnectionRefusedError(0, text)),
        aiohttp.ServerTimeoutError,
    ):
        exchange = Exchange(request.method, url, request.headers, body, can_replay=True)
        if (reply := await exchange.alocal_reply()) is not None:
            connection = local_replies.aiohttp_connection(reply, connector, request)
            if not reply.is_whole:
                cut_by = aiohttp.ServerTimeoutError if reply.timed_out else aiohttp.ClientPayloadError
                setattr(connection.protocol, _CUT_BY, cut_by)
            return connection
    with _sending(exchange):
        connection = await connect(connector, request, *args, **options)
    setattr(connection.protocol, _EXCHANGE, exchange)
    return connection


async def aiohttp_start(start: Method, response: Any, connection: Any) -> Any:
    exchange: Exchange | None = getattr(connection.protocol, "__dict__", {}).pop(_EXCHANGE, None)
    if exchange is None or not exchange.watches_reply:
        cut_by = getattr(connection.protocol, _CUT_BY, None)
        await start(response, connection)
        if cut_by is not None:
            response.content = _CutReader(response.content, cut_by(local_replies.BROKE_OFF))
        return response
    with _sending(exchange):
        await start(response, connection)
    exchange.begin(response.status, response.headers.get("content-type", ""), headers=response.headers)
    response.content = _WatchedReader(response.content, exchange)
    return response


class _Reader:
    """Stands in for a response's `content`, and sends every way of reading it through `_read`."""

    def __init__(self, reader: Any) -> None:
        self._reader = reader

    def __aiter__(self) -> Any:
        return type(self._reader).__aiter__(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("iter_"):
            return functools.partial(getattr(type(self._reader), name), self)
        found = getattr(self._reader, name)
        is_read = name.startswith("read") and inspect.iscoroutinefunction(found)
        return functools.partial(self._read, found) if is_read else found


class _CutReader(_Reader):
    """Replays a body that broke off, and raises the error at its end."""

    def __init__(self, reader: Any, error: Exception) -> None:
        super().__init__(reader)
        self._error = error

    async def _read(self, read: Method, *args: Any, **options: Any) -> Any:
        if self._reader.at_eof() or (read.__name__ == "read" and not (args or options)):
            raise self._error
        return await read(*args, **options)


class _WatchedReader(_Reader):
    """Reports each chunk of the body to the exchange."""

    def __init__(self, reader: Any, exchange: Exchange) -> None:
        super().__init__(reader)
        self._exchange = exchange

    async def _read(self, read: Method, *args: Any, **options: Any) -> Any:
        with _reading(self._exchange):
            result = await read(*args, **options)
        self._exchange.add(result[0] if isinstance(result, tuple) else result)
        if self._reader.at_eof():
            await self._exchange.aend(reached_end=True)
        return result

    def set_exception(self, *args: Any) -> None:
        """aiohttp calls this when the response is closed or released."""
        self._reader.set_exception(*args)
        self._exchange.end(reached_end=False)


# curl_cffi, which yfinance uses. curl follows redirects by itself, so where they led is judged afterwards.


def curl_request(send: Method, session: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
    with _unreachable_in_curl():
        exchange = _curl_exchange(session, method, url, options)
        if (reply := exchange.local_reply()) is not None:
            return local_replies.curl_response(reply, url)
    with _sending(exchange):
        response = send(session, method, url, *args, **options)
    return _watch_curl(exchange, session, response)


async def curl_arequest(send: Method, session: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
    with _unreachable_in_curl():
        exchange = _curl_exchange(session, method, url, options)
        if (reply := await exchange.alocal_reply()) is not None:
            return local_replies.curl_response(reply, url)
    with _sending(exchange):
        response = await send(session, method, url, *args, **options)
    return _watch_curl(exchange, session, response)


def _unreachable_in_curl() -> AbstractContextManager[None]:
    errors = sys.modules["curl_cffi.requests"].exceptions
    return _unreachable_as(errors.ConnectionError, errors.Timeout)


def _curl_exchange(session: Any, method: str, url: str, options: dict[str, Any]) -> Exchange:
    url = urljoin(session.base_url or "", url)
    url = url if "://" in url else f"http://{url}"
    if parameters := options.get("params"):
        url += ("&" if "?" in url else "?") + urlencode(parameters, doseq=True)
    fields = options.get("json")
    body = options.get("content") or options.get("data") if fields is None else json.dumps(fields)
    body = urlencode(body, doseq=True) if isinstance(body, dict) else body
    headers = {**session.headers, **dict(options.get("headers") or {})}
    # The chunks of a streamed reply are not seen here, so there would be nothing to record.
    return Exchange(method.upper(), url, headers, _as_bytes(body), can_replay=not options.get("stream"))


def _watch_curl(exchange: Exchange, session: Any, response: Any) -> Any:
    if response.redirect_count:
        with _unreachable_in_curl():
            _curl_exchange(session, "GET", response.url, {}).begin(200, "")
    exchange.begin(response.status_code, response.headers.get("content-type") or "")
    exchange.add(response.content)
    exchange.end(reached_end=bool(response.content))
    return response
