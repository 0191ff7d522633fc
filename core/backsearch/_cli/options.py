"""Options that several commands share."""

import argparse
import sys
from pathlib import Path
from typing import TypeAlias

from backsearch import BackSearchClient, Cutoff, MissingCutoffError, sample_archive
from backsearch._cutoff import CAP_VARIABLE
from backsearch._support.options import from_environment

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def add_source_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("source (default: BACKSEARCH_ARCHIVE, else the hosted service)")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--archive", metavar="FILE", help="an archive of your own")
    source.add_argument("--sample", action="store_true", help="the built-in sample archive (fiction)")
    group.add_argument("--cache", metavar="FILE", help="keep the hosted service's replies in this file")
    group.add_argument("--offline", action="store_true", default=None, help="answer from the cache alone")


def archive_from(arguments: argparse.Namespace) -> str | Path | None:
    if not arguments.sample:
        named: str | None = arguments.archive
        return named
    print("backsearch: the sample archive is fiction, not real news.", file=sys.stderr)
    return sample_archive()


def client_from(arguments: argparse.Namespace) -> BackSearchClient:
    return BackSearchClient(archive=archive_from(arguments), cache=arguments.cache, offline=arguments.offline)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_cutoff_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--as-of", metavar="DATE", help="the cutoff (default: OPENREWARD_WEB_AS_OF)")
    parser.add_argument("--tz", metavar="ZONE", help="read the cutoff in this time zone instead of UTC")


def cutoff_from(arguments: argparse.Namespace) -> Cutoff:
    if arguments.as_of is not None:
        return Cutoff.parse(arguments.as_of, tz=arguments.tz)
    if pinned := from_environment(CAP_VARIABLE):
        return Cutoff.parse(pinned)
    raise MissingCutoffError("No cutoff date is set. Pass --as-of YYYY-MM-DD or set OPENREWARD_WEB_AS_OF.")
