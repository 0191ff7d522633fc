"""`backsearch mcp`."""

import argparse
import asyncio
import signal
from pathlib import Path

from backsearch import Cutoff, MissingCutoffError
from backsearch._cli.listening import add_listening_options, key_from, run_app
from backsearch._cli.options import (
    Commands,
    add_cutoff_options,
    add_recency_options,
    add_source_options,
    client_from,
    cutoff_from,
)
from backsearch._support.options import read_zone


def register(commands: Commands) -> None:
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
    parser.add_argument(
        "--no-summaries", action="store_true", help="offer no summaries, whose author may know the future"
    )
    parser.add_argument(
        "--http", action="store_true", help="listen at /as-of/DATE/mcp instead of on standard input"
    )
    add_listening_options(parser, port=8751)
    add_source_options(parser)
    parser.set_defaults(run=_serve)


def _serve(arguments: argparse.Namespace) -> None:
    cutoff = _latest_cutoff(arguments)
    key = key_from(arguments) if arguments.http else None

    from backsearch._servers.call_log import CallLog
    from backsearch._servers.mcp import PinnedServer
    from backsearch.tools import make_tools

    tools = make_tools(
        client=client_from(arguments, max_cost=arguments.max_cost),
        k=arguments.k,
        allowed_domains=arguments.allow,
        blocked_domains=arguments.block,
        max_age_days=arguments.max_age_days,
        half_life_days=arguments.half_life_days,
        allow_summaries=not arguments.no_summaries,
    )
    log = None if arguments.log is None else CallLog(arguments.log.expanduser())
    server = PinnedServer(tools, cutoff, arguments.tz, log)
    if arguments.http:
        run_app(server.http_app(key), arguments, "MCP", "/mcp" if cutoff else "/as-of/YYYY-MM-DD/mcp")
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
