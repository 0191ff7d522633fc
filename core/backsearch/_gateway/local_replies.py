"""Handing each HTTP library a reply that did not come from the network: a recorded one, or that of `web=`."""

import asyncio
import http.client
import io
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from backsearch._gateway.stand_ins import LocalReply

BROKE_OFF = "the reply broke off here when it was recorded"


def _as_sent(reply: LocalReply, *, is_whole: bool = True) -> bytes:
    """Return the bytes that a server would send. A reply that is not whole lacks its closing chunk."""
    size = len(reply.content)
    framing = {"content-length": size} if is_whole else {"transfer-encoding": "chunked"}
    headers = {**reply.headers, **framing, "connection": "close"}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    body = reply.content if is_whole or not size else b"%x\r\n%b\r\n" % (size, reply.content)
    return (
        f"HTTP/1.1 {reply.status} {http.client.responses.get(reply.status, '')}\r\n{head}\r\n".encode() + body
    )


class LocalStream:
    """The body of an httpx response."""

    def __init__(self, reply: LocalReply, error: Exception) -> None:
        self._reply = reply
        self._error = error

    def __iter__(self) -> Iterator[bytes]:
        yield self._reply.content
        if not self._reply.is_whole:
            raise self._error

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self:
            yield chunk


class LocalSocket:
    """A socket for http.client that discards the request, and on which the reply has already arrived."""

    def __init__(self, reply: LocalReply) -> None:
        self._content = _as_sent(reply, is_whole=reply.is_whole)

    def makefile(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self._content)

    def sendall(self, data: Any = None) -> None:
        pass

    close = settimeout = sendall


def urllib3_response(reply: LocalReply, pool: Any, method: str, options: dict[str, Any]) -> Any:
    """Return what the pool's `_make_request` would, when it is called with these options."""
    response = http.client.HTTPResponse(LocalSocket(reply), method=method)  # type: ignore[arg-type]
    response.begin()
    if "response_conn" not in options:  # urllib3 1 wraps the response later
        return response
    return sys.modules["urllib3"].HTTPResponse(
        response,
        response.getheaders(),
        response.status,
        reason=response.reason,
        original_response=response,
        pool=pool,
        connection=options["response_conn"],
        **{name: options[name] for name in ("preload_content", "decode_content", "retries")},
    )


class _NoTransport(asyncio.Transport):
    """Discards the request that is written to it."""

    def write(self, data: Any = None) -> None:
        pass

    writelines = close = abort = pause_reading = resume_reading = write  # type: ignore[assignment]

    def is_closing(self) -> bool:
        return False


def aiohttp_connection(reply: LocalReply, connector: Any, request: Any) -> Any:
    """Return a connection on which the reply has already arrived, so that aiohttp builds its own response."""
    from aiohttp.client_proto import ResponseHandler
    from aiohttp.connector import Connection

    loop = asyncio.get_running_loop()
    protocol = ResponseHandler(loop)
    protocol.connection_made(_NoTransport())
    protocol.data_received(_as_sent(reply))
    return Connection(connector, request.connection_key, protocol, loop)


def curl_response(reply: LocalReply, url: str) -> Any:
    curl = sys.modules["curl_cffi.requests"]
    response, chunks = curl.Response(), LocalStream(reply, curl.exceptions.ConnectionError(BROKE_OFF))
    response.url, response.content = url, reply.content
    response.status_code, response.ok = reply.status, reply.status < 400
    response.reason = http.client.responses.get(reply.status, "")
    response.headers = curl.Headers(reply.headers)
    response.iter_content = lambda *args, **options: iter(chunks)
    response.aiter_content = lambda *args, **options: aiter(chunks)
    return response
