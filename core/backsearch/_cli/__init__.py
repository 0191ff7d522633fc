"""The `backsearch` command. Each module here registers its commands, and imports extras only to run them."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from backsearch import BackSearchError, BackSearchWarning, CoverageWarning
from backsearch._cli import archive, backtest, cache, demo, run, search, serve
from backsearch._cli.options import printable


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="backsearch", description="Search and fetch that see the world only as it was on a given date."
    )
    parser.add_argument("--version", action="version", version=f"backsearch {version('backsearch')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, run, search, cache, archive, serve, backtest):
        module.register(commands)
    arguments = parser.parse_args((sys.argv[1:] if argv is None else argv) or ["--help"])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status: int | None = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (BackSearchError, OSError) as error:
        detail = getattr(error, "detail", None)
        cause = f" ({detail})" if detail and detail not in str(error) else ""
        print(printable(f"backsearch: error: {error}{cause}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("backsearch: interrupted", file=sys.stderr)
        return 130
    return status or 0


def _show_warning(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: object, **__: object
) -> None:
    if not isinstance(message, BackSearchWarning):
        sys.stderr.write(warnings.formatwarning(message, category, filename, lineno))
        return
    span = ""
    if isinstance(message, CoverageWarning) and message.start is not None:
        span = f" Known coverage: {message.start} to {message.end}."
    print(printable(f"backsearch: warning: {message}{span}"), file=sys.stderr)
