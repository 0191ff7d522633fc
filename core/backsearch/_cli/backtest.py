"""`backsearch backtest` and `backsearch report`."""

import argparse
import functools
import importlib
import json
import sys
import warnings
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backsearch import BackSearchWarning, ConfigurationError, LeakError
from backsearch._cli.options import (
    Commands,
    add_block_options,
    add_column_option,
    add_dates_options,
    add_source_options,
    block_options_from,
    dates_from,
    export_source,
    one_line,
    printable,
    values_of,
)
from backsearch._dates import DATE_ORDERS

if TYPE_CHECKING:
    from backsearch.backtesting import Question

_FLAGS_FOR_A_LEAK = (
    "--survey lists every tool and host to deal with. The flags for them are --allow-tool, --allow-host, "
    "--allow-file, --block-host, --pins, --web, --clock and --allow-real-date."
)


def register(commands: Commands) -> None:
    run = commands.add_parser(
        "backtest",
        help="run a forecaster at many dates, or resume such a run",
        description="With --dates due, each question is asked at its own due_on, which ForecastBench gives.",
    )
    run.add_argument("forecaster", metavar="MODULE:FUNCTION", help="such as my_agent:forecast")
    run.add_argument("--questions", required=True, metavar="FILE", help="CSV, JSON Lines or ForecastBench")
    run.add_argument("--resolutions", metavar="FILE", help="the resolution set of ForecastBench questions")
    add_column_option(run, "a question's text, outcome, resolved_on or other field", example="text=title")
    run.add_argument("--date-order", choices=DATE_ORDERS, help="how the file writes 01/05/2026")
    run.add_argument("--encoding", help="the file's encoding if it is not Unicode, such as cp1252")
    add_dates_options(run)
    run.add_argument("--out", required=True, metavar="DIR", help="the run's folder")
    run.add_argument("--name", help="what is being tested (default: the function's name)")
    run.add_argument(
        "--config", type=_json_object, metavar="JSON", help="settings to record, and to resume only with"
    )
    run.add_argument("--samples", type=int, default=1, metavar="N", help="repeats of each cell (default: 1)")
    run.add_argument("--max-concurrency", type=int, default=8, metavar="N", help="cells at once (default: 8)")
    run.add_argument("--timeout", type=float, default=600, metavar="SECONDS", help="per cell (default: 600)")
    run.add_argument("--max-cost", metavar="DOLLARS", help="the most to spend on searches and fetches")
    run.add_argument("--max-model-cost", metavar="DOLLARS", help="start no cell once models have cost this")
    run.add_argument(
        "--allow-changes", action="store_true", help="resume though the code, model or sources have changed"
    )
    run.add_argument(
        "--model-cutoff", metavar="DATE", help="when the model's training ended (default: its release date)"
    )
    run.add_argument(
        "--recall", metavar="MODULE:FUNCTION", help="the model with no tools, to ask which outcomes it knows"
    )
    run.add_argument("--pins", type=_json_object, metavar="JSON", help="tools to pin, as in as_of's pins=")
    add_block_options(run)
    add_source_options(run)
    run.set_defaults(run=_backtest)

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
    report.set_defaults(run=_report)

    for parser in (run, report):
        parser.add_argument(
            "--include",
            action="append",
            default=[],
            choices=("before_model_cutoff", "recalled", "undated_outcome", "unanswered_call"),
            help="score the cells with this flag, which are left out by default; may be repeated",
        )


def _backtest(arguments: argparse.Namespace) -> int:
    from backsearch.backtesting import backtest, load_questions

    questions = load_questions(
        arguments.questions,
        arguments.resolutions,
        columns=dict(arguments.column),
        date_order=arguments.date_order,
        encoding=arguments.encoding,
    )
    dates = _due_date if arguments.dates == ["due"] else dates_from(arguments)
    export_source(arguments)  # the run's block and the forecaster's own clients read the environment
    forecaster = _import(arguments.forecaster)
    recall = _import(arguments.recall) if arguments.recall else None
    try:
        results = backtest(
            forecaster,
            questions,
            dates,
            **values_of(arguments, "out", "name", "config", "samples", "allow_changes", "model_cutoff"),
            **values_of(arguments, "max_concurrency", "timeout", "max_cost", "max_model_cost"),
            recall=recall,
            progress=sys.stderr.isatty(),
            **(block_options_from(arguments) | {"pins": arguments.pins}),
        )
    except BaseException as error:
        for note in getattr(error, "__notes__", ()):
            print(f"backsearch: {one_line(note)}", file=sys.stderr)
        if isinstance(error, LeakError):
            print(f"backsearch: {_FLAGS_FOR_A_LEAK}", file=sys.stderr)
        raise
    print(printable(results.summary(include=arguments.include)))
    print(f"Report: {results.write_report(include=arguments.include)}")
    return 1 if results.failed else 0


def _report(arguments: argparse.Namespace) -> None:
    from backsearch.backtesting import NotScorableError, load_results

    results, include, others = load_results(arguments.folder), arguments.include, []
    for other in map(load_results, arguments.against):
        try:
            results.summary(against=other, include=include)
            others.append(other)
        except NotScorableError as error:
            message = f"{other.folder}: {error} The report leaves the comparison out."
            warnings.warn(message, BackSearchWarning, stacklevel=1)
    print(printable(results.summary(against=others, include=include)))
    if arguments.csv:
        print(f"Cells: {results.write_csv(include=include)}")
    print(f"Report: {results.write_report(against=others, include=include)}")


def _due_date(question: "Question") -> list[date]:
    if question.due_on is None:
        raise ConfigurationError(
            f"--dates due needs a due_on for each question, and {question.id!r} has none."
        )
    return [question.due_on]


def _json_object(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise argparse.ArgumentTypeError("""write JSON, like '{"name": "value"}'""") from None


def _import(target: str) -> Any:
    location, _, attribute = target.rpartition(":")
    if not location or not attribute:
        raise ConfigurationError(f"Name the function as MODULE:FUNCTION or FILE.py:FUNCTION, not {target!r}.")
    file = Path(location)
    folder, module = (file.absolute().parent, file.stem) if file.suffix == ".py" else (Path.cwd(), location)
    sys.path.insert(0, str(folder))
    try:
        return functools.reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise ConfigurationError(f"Cannot load {target}: {type(error).__name__}: {error}") from error
