"""What several commands share: their options, and writing to a terminal."""

import argparse
import json
import os
import re
import sys
from contextlib import suppress
from typing import Any, Protocol

from backsearch import (
    BackSearchClient,
    ConfigurationError,
    Cutoff,
    CutoffError,
    MissingCutoffError,
    sample_archive,
)
from backsearch._block.settings import BlockOptions
from backsearch._cutoff import CAP_VARIABLE
from backsearch._support.options import (
    ARCHIVE_VARIABLE,
    CACHE_VARIABLE,
    CONTACT_VARIABLE,
    OFFLINE_VARIABLE,
    SOURCE_VARIABLE,
    Recency,
    from_environment,
    read_offline,
)
from backsearch.sources import HttpSource


class Commands(Protocol):
    """What `add_subparsers` returns, whose class argparse keeps private."""

    def add_parser(self, name: str, *, help: str, description: str = ...) -> argparse.ArgumentParser: ...


_VARIABLES = {
    "source": SOURCE_VARIABLE,
    "archive": ARCHIVE_VARIABLE,
    "contact": CONTACT_VARIABLE,
    "cache": CACHE_VARIABLE,
    "offline": OFFLINE_VARIABLE,
}


def add_source_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "source (default: BACKSEARCH_SOURCE, else BACKSEARCH_ARCHIVE, else the hosted service)"
    )
    group.add_argument(
        "--source",
        action="append",
        metavar="NAMES",
        help="any of wikipedia, wayback, edgar, hosted and archive, joined by commas",
    )
    group.add_argument(
        "--contact",
        metavar="EMAIL",
        help="your address, which Wikipedia and EDGAR require (default: BACKSEARCH_CONTACT)",
    )
    archive = group.add_mutually_exclusive_group()
    archive.add_argument("--archive", metavar="FILE", help="an archive of your own")
    archive.add_argument("--sample", action="store_true", help="the built-in sample archive (fiction)")
    group.add_argument("--cache", metavar="FILE", help="the evidence file that records every answer")
    group.add_argument("--offline", action="store_true", default=None, help="answer from that file alone")


def values_of(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return these arguments as keywords, for a function whose parameters have the same names."""
    return {name: getattr(arguments, name) for name in names}


def client_from(arguments: argparse.Namespace, **more: Any) -> BackSearchClient:
    return _checked(BackSearchClient(**_client_options(arguments), **more), arguments)


def _checked(client: BackSearchClient, arguments: argparse.Namespace) -> BackSearchClient:
    """A command knows whether it is a replay, so a missing key or contact can stop it at the start."""
    for source in client.sources:
        if isinstance(source, HttpSource) and not read_offline(arguments.offline):
            source.check_settings()
    return client


def export_source(arguments: argparse.Namespace) -> None:
    """Put the source options into the environment, for code that builds its own client."""
    given = {name: value for name, value in _client_options(arguments).items() if value is not None}
    if "source" in given:  # A misspelt name or path stops the command now.
        _checked(BackSearchClient(**given), arguments).close()
    os.environ.update({_VARIABLES[name]: str(value) for name, value in given.items()})


def _client_options(arguments: argparse.Namespace) -> dict[str, Any]:
    archive, names = arguments.archive, ",".join(arguments.source or ())
    if arguments.sample:
        print("backsearch: the sample archive is fiction, not real news.", file=sys.stderr)
        archive = sample_archive()
    if archive is not None and "archive" not in names.lower():
        names = f"archive,{names}".rstrip(",")
    return {
        "source": names or None,
        "archive": archive,
        **values_of(arguments, "contact", "cache", "offline"),
    }


def add_block_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what is not pinned to the date")
    mode = group.add_mutually_exclusive_group()
    mode.add_argument("--strict", action="store_true", default=True, help="stop at the first (the default)")
    mode.add_argument("--survey", dest="strict", action="store_false", help="let it all run, and list it")
    for flag, option, metavar, meaning in (
        ("--allow-tool", "allowed_tools", "NAME", "trust this tool or program to show nothing later"),
        ("--allow-host", "allowed_hosts", "HOST", "trust this host likewise"),
        ("--allow-file", "allowed_files", "PATH", "trust this file or folder likewise"),
        ("--block-host", "blocked_hosts", "HOST", "make requests to this host fail, and go on"),
    ):
        group.add_argument(
            flag,
            dest=option,
            action="append",
            default=[],
            metavar=metavar,
            help=f"{meaning}; may be repeated",
        )
    for flag, meaning in (
        ("--allow-real-date", "let a prompt hold today's real date"),
        ("--clock", "make datetime.now() show the cutoff"),
        ("--web", "answer the agent's own web search from the source"),
    ):
        group.add_argument(flag, action="store_true", default=None, help=meaning)


def block_options_from(arguments: argparse.Namespace) -> BlockOptions:
    """Return the options of `add_block_options`. The evidence file is passed on by `export_source`."""
    return {
        "strict": arguments.strict,
        "allowed_tools": arguments.allowed_tools,
        "allowed_hosts": arguments.allowed_hosts,
        "allowed_files": arguments.allowed_files,
        "blocked_hosts": arguments.blocked_hosts,
        "allow_real_date": bool(arguments.allow_real_date),
        "clock": bool(arguments.clock),
        "web": arguments.web,
    }


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_column_option(parser: argparse.ArgumentParser, fields: str, *, example: str) -> None:
    def field_and_name(text: str) -> tuple[str, str]:
        field, _, name = text.partition("=")
        if not name:
            raise argparse.ArgumentTypeError(f"write it like {example}")
        return field, name

    parser.add_argument(
        "--column",
        metavar="FIELD=NAME",
        type=field_and_name,
        action="append",
        default=[],
        help=f"your column for {fields}; may be repeated",
    )


def add_recency_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-age-days", type=float, metavar="DAYS", help="keep only documents this recent")
    parser.add_argument(
        "--half-life-days", type=float, metavar="DAYS", help="halve a score for each such span of age"
    )


def recency_from(arguments: argparse.Namespace) -> Recency:
    return {"max_age_days": arguments.max_age_days, "half_life_days": arguments.half_life_days}


def add_summaries_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--summaries",
        action="store_true",
        default=None,
        help="let the hosted service's model, which may know the future, answer a prompt",
    )


def add_cutoff_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--as-of", metavar="DATE", help="the cutoff (default: OPENREWARD_WEB_AS_OF)")
    parser.add_argument("--tz", metavar="ZONE", help="read the cutoff in this time zone instead of UTC")


def cutoff_from(arguments: argparse.Namespace) -> Cutoff:
    if arguments.as_of is not None:
        return Cutoff.parse(arguments.as_of, tz=arguments.tz)
    if pinned := from_environment(CAP_VARIABLE):
        return Cutoff.parse(pinned)
    raise MissingCutoffError("No cutoff date is set. Pass --as-of YYYY-MM-DD or set OPENREWARD_WEB_AS_OF.")


def add_dates_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dates", nargs="+", required=True, metavar="DATE", help="dates, and ranges written START..END"
    )
    parser.add_argument("--step", help="the step of a range, such as 6h, 3d, 2w or 1mo (default: 1w)")
    parser.add_argument("--tz", metavar="ZONE", help="read the dates in this time zone instead of UTC")


def dates_from(arguments: argparse.Namespace) -> list[Cutoff]:
    from backsearch.backtesting import date_range

    items = [item for text in arguments.dates for item in _split(text)]
    if arguments.step is not None and not any(".." in item for item in items):
        raise ConfigurationError("--step needs a range, such as --dates 2026-01-01..2026-03-01.")
    cutoffs: set[Cutoff] = set()
    for item in items:
        start, is_range, end = item.partition("..")
        if is_range:
            cutoffs.update(date_range(start.strip(), end.strip(), arguments.step or "1w", tz=arguments.tz))
        else:
            cutoffs.add(Cutoff.parse(item, tz=arguments.tz))
    return sorted(cutoffs)


def _split(text: str) -> list[str]:
    """Split at commas, but not at one inside a date such as "January 5, 2026"."""
    with suppress(CutoffError):
        for end in text.split(".."):
            Cutoff.parse(end.strip(), tz="UTC")
        return [text]
    return [item.strip() for item in text.split(",") if item.strip()] or [text]


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Archived text without the control characters that a terminal would obey."""
    return _CONTROL.sub(" ", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))
