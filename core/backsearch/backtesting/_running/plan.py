"""Checking the arguments of a call to `backtest`."""

import json
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Cutoff, CutoffLike
from backsearch._support.options import parse_dollars, read_count, read_seconds
from backsearch.backtesting._cells import CellKey
from backsearch.backtesting._questions import Question, index_by_id
from backsearch.backtesting._running.attempt import Forecaster
from backsearch.backtesting._running.naming import name_of
from backsearch.backtesting._running.schedule import Dates, plan_cells

MAX_SAMPLES = 1000


@dataclass(frozen=True)
class Plan:
    """The arguments of `backtest`, checked, with `cells` in place of the dates."""

    forecaster: Forecaster
    name: str
    config: dict[str, Any] | None
    questions: dict[str, Question]
    cells: list[CellKey]
    samples: int
    folder: Path
    strict: bool
    max_concurrency: int
    timeout: float | None
    max_cost: Decimal | None
    max_model_cost: Decimal | None
    model_cutoff: Cutoff | None
    executor: Executor | None
    progress: bool


def make_plan(
    forecaster: Forecaster,
    questions: Iterable[Question],
    dates: Dates,
    *,
    out: str | os.PathLike[str],
    name: str | None,
    config: Mapping[str, Any] | None,
    samples: int,
    strict: bool,
    max_concurrency: int,
    timeout: float | None,
    max_cost: Decimal | float | str | None,
    max_model_cost: Decimal | float | str | None,
    model_cutoff: CutoffLike | None,
    executor: Executor | None,
    progress: bool,
) -> Plan:
    if not callable(forecaster):
        raise ConfigurationError(
            f"The forecaster must be a function of the question, not {type(forecaster).__name__}. "
            "Build and run an agent inside one."
        )
    if executor is not None and not isinstance(executor, Executor):
        raise ConfigurationError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
            "For Dask, pass client.get_executor()."
        )
    indexed = index_by_id(questions)
    return Plan(
        forecaster=forecaster,
        name=str(name or name_of(forecaster)),
        config=None if config is None else _read_config(config),
        questions=indexed,
        cells=plan_cells(indexed, dates, read_count(samples, "samples", MAX_SAMPLES)),
        samples=samples,
        folder=Path(out).expanduser().absolute(),
        strict=bool(strict),
        max_concurrency=read_count(max_concurrency, "max_concurrency"),
        timeout=None if timeout is None else read_seconds(timeout, "timeout"),
        max_cost=None if max_cost is None else parse_dollars(max_cost, "max_cost"),
        max_model_cost=None if max_model_cost is None else parse_dollars(max_model_cost, "max_model_cost"),
        model_cutoff=None if model_cutoff is None else Cutoff.parse(model_cutoff),
        executor=executor,
        progress=progress,
    )


def _read_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """The config as it will read back from the run's file, so that the two can be compared."""
    if not isinstance(config, Mapping):
        raise ConfigurationError(f"config must be a dict, not {type(config).__name__}.")
    try:
        return dict(json.loads(json.dumps(dict(config), default=_as_text, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise ConfigurationError(f"config must hold only JSON values, dates and paths: {error}.") from None


def _as_text(value: object) -> str:
    # The text of other objects may hold an address or a key, and differ from one process to the next.
    if not isinstance(value, date | Decimal | Path | Cutoff):
        raise TypeError(f"it holds an object of type {type(value).__name__}")
    return str(value)
