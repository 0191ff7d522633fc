"""`backsearch cache info`."""

import argparse

from backsearch import ConfigurationError
from backsearch._cli.options import Commands, add_json_option
from backsearch._cli.output import one_line, print_json
from backsearch._support.options import CACHE_VARIABLE, from_environment
from backsearch.sources import cache_info


def register(commands: Commands) -> None:
    cache = commands.add_parser("cache", help="inspect a cache file")
    info = cache.add_subparsers(metavar="ACTION", required=True).add_parser("info", help="show what it holds")
    info.add_argument("file", nargs="?", metavar="FILE", help="default: BACKSEARCH_CACHE")
    add_json_option(info)
    info.set_defaults(run=_info)


def _info(arguments: argparse.Namespace) -> None:
    path = arguments.file or from_environment(CACHE_VARIABLE)
    if not path:
        raise ConfigurationError("Name the cache file, or set BACKSEARCH_CACHE.")
    held = cache_info(path)
    if arguments.json:
        print_json(held)
        return
    rows = {
        "Cache": f"{held['path']} (format {held['format_version']}, {held['bytes'] / 1e6:,.1f} MB)",
        "Searches": f"{held['searches']:,}",
        "Pages": f"{held['pages']:,}",
        "Model replies": f"{held['model_replies']:,}",
        "Tool answers": f"{held['tool_answers']:,}",
        "No capture": f"{held['no_capture']:,}",
        "Refused": f"{held['refused']:,}",
        "Cutoffs": f"{held['first_day']} to {held['last_day']}" if held["first_day"] else "none",
        "Base URLs": ", ".join(held["base_urls"]) or "none",
    }
    for label, value in rows.items():
        print(f"{label:<15}{one_line(value)}")
