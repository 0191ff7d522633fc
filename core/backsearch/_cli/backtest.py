"""`backsearch backtest`."""

import argparse
import functools
import importlib
import json
import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backsearch import ConfigurationError, LeakError
from backsearch._cli import report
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
)
from backsearch._cli.report import print_summary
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
    report.add_include_option(run)
    run.add_argument("--pins", type=_json_object, metavar="JSON", help="tools to pin, as in as_of's pins=")
    add_block_options(run)
    add_source_options(run)
    run.set_defaults(run=_backtest)

    report.register(commands)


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
            out=arguments.out,
            name=arguments.name,
            config=arguments.config,
            samples=arguments.samples,
            allow_changes=arguments.allow_changes,
            recall=recall,
            max_concurrency=arguments.max_concurrency,
            timeout=arguments.timeout,
            max_cost=arguments.max_cost,
            max_model_cost=arguments.max_model_cost,
            model_cutoff=arguments.model_cutoff,
            progress=sys.stderr.isatty(),
            **(block_options_from(arguments) | {"pins": arguments.pins}),
        )
    except BaseException as error:
        for note in getattr(error, "__notes__", ()):
            print(f"backsearch: {one_line(note)}", file=sys.stderr)
        if isinstance(error, LeakError):
            print(f"backsearch: {_FLAGS_FOR_A_LEAK}", file=sys.stderr)
        raise
    print_summary(results, include=arguments.include)
    print(f"Report: {results.write_report(include=arguments.include)}")
    return 1 if results.failed else 0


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
