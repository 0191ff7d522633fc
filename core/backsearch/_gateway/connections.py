"""Connections that no HTTP hook sees: Python's sockets, and clients that are written in C or Rust.

A block cannot read what they carry, so only `allowed_hosts` or a pinned or trusted tool lets one through.
A hook's first argument is the function that it stands in for.
"""

import errno
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urljoin

from backsearch._block.block import enclosing_blocks
from backsearch._block.callers import calling_modules
from backsearch._block.calls import is_checked_request, may_send, open_call, own_requests, report_tool_call
from backsearch._block.failing import refusing
from backsearch._block.unanswered import PendingRequest, is_answer
from backsearch._errors import CacheMissError, FatalError
from backsearch._gateway.hosts import Destination, Unreachable, is_allowed_host, raise_if_blocked, report_host
from backsearch._gateway.housekeeping import is_called_by, is_housekeeping_connection, is_provider_call
from backsearch._gateway.stand_ins import WEB_ADVICE, is_search_client

Method = Callable[..., Any]

_MODEL_ADVICE = (
    "This model's client uses no HTTP library that a block can check or replay. Use one that does: "
    'dspy.LM(..., engine="litellm"), litellm.completion(), or the openai package\'s create() methods.'
)
# These connect before they send, and each request that they then send is checked.
_HTTP_LIBRARIES = "http.client|urllib3|urllib3_future"


def check_connection(destination: Destination) -> bool:
    """Raise if a connection may not be made. Return whether its failure would be an outage."""
    callers = calling_modules()
    if is_checked_request.get() or is_called_by(_HTTP_LIBRARIES, callers):
        return False
    try:
        raise_if_blocked(destination)
    except Unreachable as reason:
        raise ConnectionRefusedError(errno.ECONNREFUSED, str(reason)) from None
    if is_housekeeping_connection(callers):
        return False
    is_model = is_provider_call(destination.host, destination.port, callers)
    with refusing():
        if not (may_send() or is_allowed_host(destination)):
            advice = WEB_ADVICE if is_search_client(callers[-1]) else _MODEL_ADVICE if is_model else ""
            report_host(destination, "connection", advice)
        if is_model:
            _refuse_if_offline()
    return True


def _refuse_if_offline() -> None:
    if enclosing_blocks()[0].settings.offline:
        raise CacheMissError(f"The run is offline, and this call cannot be replayed. {_MODEL_ADVICE}")


@contextmanager
def _connecting(destination: Destination, url: str = "") -> Iterator[Callable[[int], None]]:
    """Check a connection, and count it as unanswered if it fails. Yield a function for its HTTP status."""
    is_counted = check_connection(destination)
    call, statuses = open_call(), [200]
    key = ("connection", destination.host, destination.port, url)
    pending = PendingRequest(key, f"A connection to {destination}", call)
    # The connection's later callbacks inherit this context. They must be checked again, so the flag is a
    # list, which can be emptied for them afterwards.
    is_under_way = [True]
    token = is_checked_request.set(is_under_way)
    try:
        yield statuses.append
    except BlockingIOError:  # a non-blocking connect, whose outcome comes later
        raise
    except Exception:
        if is_counted:
            pending.fail("could not be made, or broke")
        raise
    else:
        if is_answer(status := statuses[-1]) or (call is not None and status in call.excused_statuses):
            pending.answer()
        elif is_counted:
            pending.fail(f"ended in HTTP {status}")
    finally:
        is_under_way.clear()
        is_checked_request.reset(token)


# Python's sockets. A program connects to an address, so the name that it looked up is kept.


def _getaddrinfo(look_up: Method, host: Any, port: Any, *args: Any, **options: Any) -> Any:
    name = host.decode() if isinstance(host, bytes) else host
    try:
        found = look_up(host, port, *args, **options)
    except socket.gaierror:
        if not port:  # nothing was going to connect
            raise
        with _connecting(_socket_destination((name, int(port) if str(port).isdigit() else 0))):
            raise
    if name:
        enclosing_blocks()[-1].host_names.update(
            {str(address[0]): name for *_, address in found if address[0] != name}
        )
    return found


def _socket_destination(address: Any) -> Destination:
    if not isinstance(address, tuple) or not isinstance(address[0], str):
        return Destination("localhost", 0)  # a Unix socket
    host = address[0].lower().rstrip(".") or "localhost"
    name = enclosing_blocks()[-1].host_names.get(host, host)
    return Destination(name.lower().rstrip("."), address[1], host)


def _connect(connect: Method, sock: Any, *args: Any) -> Any:
    """The hook for `connect` and `sendto`, which both take the address last."""
    try:
        with _connecting(_socket_destination(args[-1])):
            return connect(sock, *args)
    except FatalError:
        sock.close()  # its owner closes it only after an `OSError`
        raise


def _connect_ex(connect_ex: Method, sock: Any, address: Any) -> int:
    """`connect_ex` returns its error, which has to be raised for the failure to be counted."""

    def connect(sock: Any, address: Any) -> None:
        if code := connect_ex(sock, address):
            raise OSError(code, os.strerror(code))

    try:
        _connect(connect, sock, address)
    except OSError as error:
        if isinstance(error, socket.gaierror) or not error.errno:
            raise
        return error.errno
    return 0


def _socketpair(make_pair: Method, *args: Any, **options: Any) -> Any:
    """On Windows, a pair is made by connecting to loopback. Every event loop needs one."""
    with own_requests():
        return make_pair(*args, **options)


async def _create_connection(
    connect: Method,
    loop: Any,
    protocol: Any,
    host: str | None = None,
    port: int | None = None,
    **options: Any,
) -> Any:
    """An event loop connects without blocking, or in C, so only here can its failure be seen."""
    if host is None:  # it was given a socket that is connected already
        return await connect(loop, protocol, host, port, **options)
    with _connecting(_socket_destination((host, int(port or 0)))):
        return await connect(loop, protocol, host, port, **options)


async def _uvloop_connect(connect: Method, loop: Any, first: Any, address: Any = None, **options: Any) -> Any:
    """The hook for `sock_connect` and `create_unix_connection`."""
    with _connecting(_socket_destination(address)):
        return await connect(loop, first, address, **options)


# Native clients.


def _primp_url(args: tuple[Any, ...], options: dict[str, Any]) -> str:
    """Return a request's URL, with its parameters and body as a fragment to tell it from other requests."""
    # Each of primp's functions and methods takes the URL as its last positional argument.
    url = urljoin(getattr(args[0] if args else None, "base_url", None) or "", options.get("url") or args[-1])
    return f"{url}#{options.get('params')}{options.get('data') or options.get('json') or ''}"


def _primp_request(send: Method, *args: Any, **options: Any) -> Any:
    url = _primp_url(args, options)
    with _connecting(Destination.from_url(url), url) as report_status:
        response = send(*args, **options)
        report_status(response.status_code)
    check_connection(Destination.from_url(str(response.url)))  # it follows redirects by itself
    return response


async def _primp_arequest(send: Method, *args: Any, **options: Any) -> Any:
    url = _primp_url(args, options)
    with _connecting(Destination.from_url(url), url) as report_status:
        response = await send(*args, **options)
        report_status(response.status_code)
    check_connection(Destination.from_url(str(response.url)))
    return response


def _pycurl_perform(perform: Method, curl: Any) -> Any:
    url = curl.getinfo(curl.EFFECTIVE_URL)
    with _connecting(Destination.from_url(url), url) as report_status:
        result = perform(curl)
        report_status(curl.getinfo(curl.RESPONSE_CODE) or 200)
    check_connection(Destination.from_url(curl.getinfo(curl.EFFECTIVE_URL)))
    return result


def _pycurl_add_handle(add: Method, multi: Any, curl: Any) -> Any:
    check_connection(Destination.from_url(curl.getinfo(curl.EFFECTIVE_URL)))
    return add(multi, curl)


def _grpc_call(call: Method, method: Any, *args: Any, **options: Any) -> Any:
    """Each call is checked, since a channel is usually opened before the block."""
    target = (getattr(method, "_target", None) or method._channel.target).decode()  # noqa: SLF001
    is_unix = target.startswith("unix")
    check_connection(
        Destination("localhost", 0) if is_unix else Destination.from_url(target.rpartition("/")[2])
    )
    return call(method, *args, **options)


def _litellm_rust(attempt: Method, context: Any, *args: Any) -> Any:
    """Only the Rust code knows the host, so `allowed_tools` vouches for it by name."""
    if context.route.value not in ("tokenizer", "token_counter"):
        with refusing():
            report_tool_call("litellm.rust_bridge", "tool", "unpinned", "", advice=_MODEL_ADVICE)
            _refuse_if_offline()
    return attempt(context, *args)


_PRIMP_METHODS = ("request", "get", "head", "options", "delete", "post", "put", "patch")
_GRPC_CALLS = [
    f"{kind}MultiCallable" for kind in ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
]

HOOKS: dict[str, dict[str, Method]] = {
    "socket": {
        "getaddrinfo": _getaddrinfo,
        "socketpair": _socketpair,
        "socket.connect": _connect,
        "socket.connect_ex": _connect_ex,
        "socket.sendto": _connect,
    },
    "asyncio.base_events": {"BaseEventLoop.create_connection": _create_connection},
    "uvloop": {
        "Loop.create_connection": _create_connection,
        "Loop.create_unix_connection": _uvloop_connect,
        "Loop.sock_connect": _uvloop_connect,
    },
    "primp": {
        **{f"{owner}{name}": _primp_request for owner in ("", "Client.") for name in _PRIMP_METHODS},
        **{f"AsyncClient.{name}": _primp_arequest for name in _PRIMP_METHODS},
    },
    "pycurl": {
        **{f"Curl.{name}": _pycurl_perform for name in ("perform", "perform_rb", "perform_rs")},
        "CurlMulti.add_handle": _pycurl_add_handle,
    },
    "grpc._channel": {
        **{
            f"_{kind}.__call__": _grpc_call
            for kind in (*_GRPC_CALLS, "SingleThreadedUnaryStreamMultiCallable")
        },
        **{f"_{kind}.{name}": _grpc_call for kind in _GRPC_CALLS[::2] for name in ("with_call", "future")},
    },
    "grpc.aio._channel": {f"{kind}.__call__": _grpc_call for kind in _GRPC_CALLS},
    "litellm.rust_bridge.runtime": {"_attempt_native": _litellm_rust, "_aattempt_native": _litellm_rust},
}
