"""`backsearch backtest` and `backsearch report`."""

import argparse
import functools
import importlib
import os
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backsearch import BackSearchClient, BackSearchWarning, ConfigurationError
from backsearch._cli import timeline
from backsearch._cli.dates import add_dates_options, dates_from
from backsearch._cli.options import Commands, add_source_options, archive_from
from backsearch._cli.output import one_line
from backsearch._support.options import ARCHIVE_VARIABLE, CACHE_VARIABLE, OFFLINE_VARIABLE

if TYPE_CHECKING:
    from backsearch.backtesting import Results, Score

_ERRORS_SHOWN = 3


def register(commands: Commands) -> None:
    run = commands.add_parser("backtest", help="run a forecaster at many dates, or resume such a run")
    run.add_argument("forecaster", metavar="MODULE:FUNCTION", help="such as my_agent:forecast")
    run.add_argument("--questions", required=True, metavar="FILE", help="CSV, JSON Lines or ForecastBench")
    run.add_argument("--resolutions", metavar="FILE", help="the resolution set of ForecastBench questions")
    add_dates_options(run)
    run.add_argument("--out", required=True, metavar="DIR", help="the run's folder")
    run.add_argument("--name", help="what is being tested (default: the function's name)")
    run.add_argument("--max-concurrency", type=int, default=8, metavar="N", help="cells at once (default: 8)")
    run.add_argument("--timeout", type=float, default=600, metavar="SECONDS", help="per cell (default: 600)")
    run.add_argument("--max-cost", metavar="DOLLARS", help="the most to spend on searches and fetches")
    run.add_argument("--model-cutoff", metavar="DATE", help="the model's training date")
    add_source_options(run)
    run.set_defaults(run=_backtest)

    report = commands.add_parser("report", help="write a backtest's report to DIR/report.html")
    report.add_argument("folder", metavar="DIR")
    report.add_argument("--against", metavar="DIR", help="another run, to compare on the cells in common")
    report.add_argument("--csv", action="store_true", help="also write DIR/cells.csv")
    report.set_defaults(run=_report)

    timeline.register(commands)


def _backtest(arguments: argparse.Namespace) -> int:
    from backsearch.backtesting import backtest, load_questions

    questions, dates = load_questions(arguments.questions, arguments.resolutions), dates_from(arguments)
    _export_source(arguments)
    forecaster = _import(arguments.forecaster)
    try:
        results = backtest(
            forecaster,
            questions,
            dates,
            out=arguments.out,
            name=arguments.name,
            max_concurrency=arguments.max_concurrency,
            timeout=arguments.timeout,
            max_cost=arguments.max_cost,
            model_cutoff=arguments.model_cutoff,
            progress=sys.stderr.isatty(),
        )
    except BaseException as error:
        for note in getattr(error, "__notes__", ()):
            print(f"backsearch: {one_line(note)}", file=sys.stderr)
        raise
    print_summary(results)
    print(f"Report: {results.write_report()}")
    return 1 if results.failed else 0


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


def _export_source(arguments: argparse.Namespace) -> None:
    """The forecaster builds its own client, which reads the environment."""
    archive = archive_from(arguments)
    if archive is not None:
        BackSearchClient(archive=archive)  # a misspelt path stops the command before any cell runs
    chosen = {ARCHIVE_VARIABLE: archive, CACHE_VARIABLE: arguments.cache, OFFLINE_VARIABLE: arguments.offline}
    os.environ.update({name: str(value) for name, value in chosen.items() if value is not None})


def _import(target: str) -> Any:
    location, _, attribute = target.rpartition(":")
    if not location or not attribute:
        raise ConfigurationError(
            f"Name the forecaster as MODULE:FUNCTION or FILE.py:FUNCTION, not {target!r}."
        )
    file = Path(location)
    folder, module = (file.absolute().parent, file.stem) if file.suffix == ".py" else (Path.cwd(), location)
    sys.path.insert(0, str(folder))
    try:
        return functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise ConfigurationError(f"Cannot load {target}: {type(error).__name__}: {error}") from error
