"""The commands that start a server: `serve` and `mcp`."""

import argparse
import asyncio
import signal
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Cutoff, MissingCutoffError, sample_archive
from backsearch._cli.options import (
    Commands,
    add_cutoff_options,
    add_recency_options,
    add_source_options,
    add_summaries_option,
    client_from,
    cutoff_from,
    recency_from,
)
from backsearch._servers import is_loopback
from backsearch._support.extras import requires_extra
from backsearch._support.options import from_environment, read_zone
from backsearch.sources import SearchRequest

KEY_VARIABLE = "BACKSEARCH_SERVE_KEY"
# A search at this date loads an archive's index and any model, or fails before the server starts.
_BEFORE_EVERYTHING = "1970-01-01"


def register(commands: Commands) -> None:
    _register_serve(commands)
    _register_mcp(commands)


def _register_serve(commands: Commands) -> None:
    summary = "offer an archive over the hosted service's protocol"
    parser = commands.add_parser("serve", help=summary, description=summary.capitalize() + ".")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("archive", metavar="ARCHIVE", nargs="?", help="the archive's file")
    source.add_argument("--sample", action="store_true", help="the built-in sample archive (fiction)")
    _add_listening_options(parser, port=8750)
    parser.set_defaults(run=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    from backsearch._servers.hosted import coverage_of, create_app
    from backsearch.archive import Archive

    key = _key_from(arguments)
    with Archive(sample_archive() if arguments.sample else arguments.archive, create=False) as archive:
        coverage_of(archive)
        archive.search("ready", as_of=_BEFORE_EVERYTHING)
        name = "the sample archive (fiction)" if arguments.sample else arguments.archive
        _run_app(create_app(archive, api_key=key), arguments, name)


def _register_mcp(commands: Commands) -> None:
    summary = "offer the search and fetch tools over MCP, pinned to a date"
    parser = commands.add_parser("mcp", help=summary, description=f"O{summary[1:]}.")
    add_cutoff_options(parser)
    parser.add_argument(
        "--log",
        metavar="FILE",
        type=Path,
        help="append each call's evidence and any fatal error, as JSON lines",
    )
    parser.add_argument("--max-cost", metavar="DOLLARS", help="the most that this server may spend")
    parser.add_argument("-k", "--k", type=int, help="how many hits, and the most the model may ask for")
    parser.add_argument("--allow", metavar="DOMAIN", action="append", help="only this site; may be repeated")
    parser.add_argument("--block", metavar="DOMAIN", action="append", help="not this site; may be repeated")
    add_recency_options(parser)
    prompts = parser.add_mutually_exclusive_group()
    add_summaries_option(prompts)
    prompts.add_argument(
        "--no-summaries", dest="summaries", action="store_false", default=None, help="offer no prompt at all"
    )
    parser.add_argument(
        "--http", action="store_true", help="listen at /as-of/DATE/mcp instead of on standard input"
    )
    _add_listening_options(parser, port=8751)
    add_source_options(parser)
    parser.set_defaults(run=_serve_mcp)


def _serve_mcp(arguments: argparse.Namespace) -> None:
    cutoff = _latest_cutoff(arguments)
    key = _key_from(arguments) if arguments.http else None

    from backsearch._servers.mcp import CallLog, PinnedServer
    from backsearch.tools import make_tools

    client = client_from(arguments, max_cost=arguments.max_cost)
    for source in client.sources:
        if source.name == "archive":
            source.search(SearchRequest("ready", Cutoff.parse(_BEFORE_EVERYTHING)))
    tools = make_tools(
        client=client,
        k=arguments.k,
        allowed_domains=arguments.allow,
        blocked_domains=arguments.block,
        allow_summaries=arguments.summaries,
        **recency_from(arguments),
    )
    log = None if arguments.log is None else CallLog(arguments.log.expanduser())
    server = PinnedServer(tools, cutoff, arguments.tz, log)
    if arguments.http:
        _run_app(server.http_app(key), arguments, "MCP", "/mcp" if cutoff else "/as-of/YYYY-MM-DD/mcp")
    else:
        # The SDK reads standard input on a thread that KeyboardInterrupt cannot stop.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(server.serve_stdio())


def _latest_cutoff(arguments: argparse.Namespace) -> Cutoff | None:
    """The operator's date. Over HTTP there may be none, since each host gives its own."""
    try:
        return cutoff_from(arguments)
    except MissingCutoffError:
        if not arguments.http:
            raise
    if arguments.tz is not None:
        read_zone(arguments.tz, "--tz")
    return None


def _add_listening_options(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=port, help="0 picks a free one (default: %(default)s)")
    parser.add_argument(
        "--api-key",
        metavar="KEY",
        help=f"the key clients must send; required beyond loopback (default: {KEY_VARIABLE})",
    )


def _key_from(arguments: argparse.Namespace) -> str | None:
    """The key that clients must send. Only a server on loopback may have none."""
    key = (arguments.api_key or from_environment(KEY_VARIABLE) or "").strip() or None
    if key is None and not is_loopback(arguments.host):
        raise ConfigurationError(
            f"Listening on {arguments.host!r} would open the server to the network, so it needs a key. "
            f"Set {KEY_VARIABLE} or pass --api-key."
        )
    return key


def _run_app(app: Callable[..., Any], arguments: argparse.Namespace, name: str, path: str = "") -> None:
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
