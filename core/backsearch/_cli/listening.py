"""What the commands that serve HTTP share: the address, the key and the web server."""

import argparse
import socket
from collections.abc import Callable
from typing import Any

from backsearch import ConfigurationError
from backsearch._servers.access import is_loopback
from backsearch._support.extras import requires_extra
from backsearch._support.options import from_environment

KEY_VARIABLE = "BACKSEARCH_SERVE_KEY"


def add_listening_options(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=port, help="0 picks a free one (default: %(default)s)")
    parser.add_argument(
        "--api-key",
        metavar="KEY",
        help=f"the key clients must send; required beyond loopback (default: {KEY_VARIABLE})",
    )


def key_from(arguments: argparse.Namespace) -> str | None:
    """The key that clients must send. Only a server on loopback may have none."""
    key = (arguments.api_key or from_environment(KEY_VARIABLE) or "").strip() or None
    if key is None and not is_loopback(arguments.host):
        raise ConfigurationError(
            f"Listening on {arguments.host!r} would open the server to the network, so it needs a key. "
            f"Set {KEY_VARIABLE} or pass --api-key."
        )
    return key


def run_app(app: Callable[..., Any], arguments: argparse.Namespace, name: str, path: str = "") -> None:
    """Print the address of an ASGI application, and serve it until interrupted."""
    with requires_extra("serve"):
        import uvicorn
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)
    with _listen(arguments.host, arguments.port) as listener:
        host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
        print(f"Serving {name} at http://{host}:{listener.getsockname()[1]}{path}", flush=True)
        uvicorn.Server(config).run(sockets=[listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise ConfigurationError(f"Cannot listen on {host} port {port}: {error}.") from None
    # Connections inherit this. Without it, each reply on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
