"""`backsearch report`, and the summary of a run that other commands print too."""

import argparse
import warnings
from collections import Counter
from typing import TYPE_CHECKING

from backsearch import BackSearchWarning
from backsearch._cli.options import Commands
from backsearch._cli.output import one_line

if TYPE_CHECKING:
    from backsearch.backtesting import Results, Score

_ERRORS_SHOWN = 3


def register(commands: Commands) -> None:
    report = commands.add_parser("report", help="write a backtest's report to DIR/report.html")
    report.add_argument("folder", metavar="DIR")
    report.add_argument("--against", metavar="DIR", help="another run, to compare on the cells in common")
    report.add_argument("--csv", action="store_true", help="also write DIR/cells.csv")
    report.set_defaults(run=_report)


def _report(arguments: argparse.Namespace) -> None:
    from backsearch.backtesting import NotScorableError, load_results

    results = load_results(arguments.folder)
    other = None if arguments.against is None else load_results(arguments.against)
    print_summary(results)
    if other is not None:
        try:
            gap = results.compare(other, allow_failed=True).difference
            print(f"Less that of {one_line(other.name)}: {_brier(gap)} on {gap.n} cells in common")
        except NotScorableError as error:
            warnings.warn(f"{error} The report leaves the comparison out.", BackSearchWarning, stacklevel=1)
            other = None
    if arguments.csv:
        print(f"Cells: {results.write_csv()}")
    print(f"Report: {results.write_report(against=other)}")


def print_summary(results: "Results") -> None:
    from backsearch.backtesting import NotScorableError
    from backsearch.backtesting._cells import MEANINGS, NEVER_SCORED

    print(
        f"{one_line(results.name)}: {len(results.cells)} cells, {len(results.failed)} failed, "
        f"{len(results.missing)} not run, ${results.usage.cost:.2f} spent"
    )
    for error, count in Counter(cell.error for cell in results.failed).most_common(_ERRORS_SHOWN):
        print(f"  {count} failed with {one_line(str(error))}")
    for flag, count in results.flag_counts.items():
        print(f"  {count} {MEANINGS[flag]}{' (not scored)' if flag in NEVER_SCORED else ''}")
    try:
        scores = results.score(allow_failed=True)
    except NotScorableError:
        print("No cell can be scored.")
        return
    caveat = ", of an incomplete run" if results.failed or results.missing else ""
    print(f"Brier score{caveat}: {_brier(scores)} on {scores.n} cells")
    print(f"Always answering the base rate scores {scores.base_rate_score.brier:.3f}; lower is better.")


def _brier(score: "Score") -> str:
    interval = score.brier_interval
    return f"{score.brier:.3f}" + (f" (95%: {interval[0]:.3f} to {interval[1]:.3f})" if interval else "")
