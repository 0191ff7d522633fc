"""`backsearch backtest`."""

import argparse
import functools
import importlib
import json
import sys
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError
from backsearch._cli import report
from backsearch._cli.options import (
    Commands,
    add_dates_options,
    add_source_options,
    dates_from,
    export_source,
    one_line,
)
from backsearch._cli.questions import add_question_options, questions_from
from backsearch._cli.report import print_summary


def register(commands: Commands) -> None:
    run = commands.add_parser("backtest", help="run a forecaster at many dates, or resume such a run")
    run.add_argument("forecaster", metavar="MODULE:FUNCTION", help="such as my_agent:forecast")
    add_question_options(run)
    add_dates_options(run)
    run.add_argument("--out", required=True, metavar="DIR", help="the run's folder")
    run.add_argument("--name", help="what is being tested (default: the function's name)")
    run.add_argument(
        "--config", type=_json_object, metavar="JSON", help="settings to record, and to resume only with"
    )
    run.add_argument("--samples", type=int, default=1, metavar="N", help="repeats of each cell (default: 1)")
    run.add_argument(
        "--strict", action="store_true", help="stop at a tool that is neither pinned nor trusted"
    )
    run.add_argument("--max-concurrency", type=int, default=8, metavar="N", help="cells at once (default: 8)")
    run.add_argument("--timeout", type=float, default=600, metavar="SECONDS", help="per cell (default: 600)")
    run.add_argument("--max-cost", metavar="DOLLARS", help="the most to spend on searches and fetches")
    run.add_argument("--max-model-cost", metavar="DOLLARS", help="start no cell once models have cost this")
    run.add_argument("--model-cutoff", metavar="DATE", help="the model's training date")
    add_source_options(run)
    run.set_defaults(run=_backtest)

    report.register(commands)


def _backtest(arguments: argparse.Namespace) -> int:
    from backsearch.backtesting import backtest

    questions, dates = questions_from(arguments), dates_from(arguments)
    export_source(arguments)  # the forecaster builds its own client, which reads the environment
    forecaster = _import(arguments.forecaster)
    try:
        results = backtest(
            forecaster,
            questions,
            dates,
            out=arguments.out,
            name=arguments.name,
            config=arguments.config,
            samples=arguments.samples,
            strict=arguments.strict,
            max_concurrency=arguments.max_concurrency,
            timeout=arguments.timeout,
            max_cost=arguments.max_cost,
            max_model_cost=arguments.max_model_cost,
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


def _json_object(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise argparse.ArgumentTypeError("""write it like '{"prompt": "v2"}'""") from None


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
