"""`backsearch report`, and the summary of a run that other commands print too."""

import argparse
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from backsearch import BackSearchWarning
from backsearch._cli.options import Commands, printable

if TYPE_CHECKING:
    from backsearch.backtesting import Flag, Results


def register(commands: Commands) -> None:
    report = commands.add_parser("report", help="write a backtest's report to DIR/report.html")
    report.add_argument("folder", metavar="DIR")
    report.add_argument(
        "--against",
        metavar="DIR",
        action="append",
        default=[],
        help="another run, to compare on the cells in common; may be repeated",
    )
    report.add_argument("--csv", action="store_true", help="also write DIR/cells.csv")
    add_include_option(report)
    report.set_defaults(run=_report)


def add_include_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        choices=("before_model_cutoff", "recalled", "undated_outcome", "unanswered_call"),
        help="score the cells with this flag, which are left out by default; may be repeated",
    )


def print_summary(
    results: "Results", against: Sequence["Results"] = (), include: Sequence["Flag"] = ()
) -> None:
    print(printable(results.summary(against=against, include=include)))


def _report(arguments: argparse.Namespace) -> None:
    from backsearch.backtesting import load_results

    results, include = load_results(arguments.folder), arguments.include
    others = [each for each in map(load_results, arguments.against) if _is_comparable(results, each, include)]
    print_summary(results, others, include)
    if arguments.csv:
        print(f"Cells: {results.write_csv(include=include)}")
    print(f"Report: {results.write_report(against=others, include=include)}")


def _is_comparable(results: "Results", other: "Results", include: Sequence["Flag"]) -> bool:
    from backsearch.backtesting import NotScorableError

    try:
        results.summary(against=other, include=include)
    except NotScorableError as error:
        message = f"{other.folder}: {error} The report leaves the comparison out."
        warnings.warn(message, BackSearchWarning, stacklevel=1)
        return False
    return True
