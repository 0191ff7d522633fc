"""The `--dates` option."""

import argparse
from contextlib import suppress

from backsearch import ConfigurationError, Cutoff, CutoffError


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
