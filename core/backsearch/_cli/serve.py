"""`backsearch serve`."""

import argparse
import os
import socket

from backsearch import ConfigurationError, sample_archive
from backsearch._cli.options import Commands
from backsearch._support.extras import requires_extra

KEY_VARIABLE = "BACKSEARCH_SERVE_KEY"


def register(commands: Commands) -> None:
    summary = "offer an archive over the hosted service's protocol"
    parser = commands.add_parser("serve", help=summary, description=summary.capitalize() + ".")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("archive", metavar="ARCHIVE", nargs="?", help="the archive's file")
    source.add_argument("--sample", action="store_true", help="the built-in sample archive (fiction)")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8750, help="0 picks a free one (default: %(default)s)")
    parser.add_argument(
        "--api-key",
        metavar="KEY",
        help=f"the key clients must send; required beyond loopback (default: {KEY_VARIABLE})",
    )
    parser.set_defaults(run=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    with requires_extra("serve"):
        import uvicorn
    from backsearch._servers.hosted import create_app, is_loopback
    from backsearch.archive import Archive

    key = (arguments.api_key or os.environ.get(KEY_VARIABLE, "")).strip() or None
    if key is None and not is_loopback(arguments.host):
        raise ConfigurationError(
            f"Listening on {arguments.host!r} would open the archive to the network, so it needs a key. "
            f"Set {KEY_VARIABLE} or pass --api-key."
        )
    source = sample_archive() if arguments.sample else arguments.archive
    with Archive(source, create=False) as archive, _listen(arguments.host, arguments.port) as listener:
        archive.search("ready", as_of="1970-01-01")  # loads the index and any model, or fails now
        app = create_app(archive, api_key=key)
        config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=5)
        host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
        name = "the sample archive (fiction)" if arguments.sample else arguments.archive
        print(f"Serving {name} at http://{host}:{listener.getsockname()[1]}", flush=True)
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
