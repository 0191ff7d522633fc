"""`backtest` and `abacktest`."""

import functools
import os
import zlib
from collections.abc import Iterable
from concurrent.futures import Executor
from decimal import Decimal
from pathlib import Path

from backsearch import ConfigurationError, Cutoff, CutoffLike
from backsearch._support.options import parse_dollars, read_count, read_seconds
from backsearch.backtesting._questions import Question, index_by_id
from backsearch.backtesting._results import Results, load_results
from backsearch.backtesting._running.attempt import Forecaster
from backsearch.backtesting._running.runner import Plan, carry_out
from backsearch.backtesting._running.schedule import Dates, plan_cells
from backsearch.backtesting._running.threads import run_to_end

_PLAIN = (str, int, float, type(None))


def backtest(
    forecaster: Forecaster,
    questions: Iterable[Question],
    dates: Dates,
    *,
    out: str | os.PathLike[str],
    name: str | None = None,
    max_concurrency: int = 8,
    timeout: float | None = 600,
    max_cost: Decimal | float | str | None = None,
    model_cutoff: CutoffLike | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Results:
    """Ask every question at every date, each in its own `as_of` block, and save each answer as it comes.

    Called again with the same `out`, it runs only the cells that are missing or failed.

    Args:
        forecaster: A function, sync or async, from a `QuestionView` to a probability or a `Forecast`.
        questions: See `load_questions`.
        dates: A list, a `date_range`, or a function from a `Question` to either.
        out: The run's folder.
        name: What is being tested; a folder refuses any other. Default: the function's name.
        max_concurrency: The most cells in flight.
        timeout: Seconds for one cell, after which it fails.
        max_cost: The most dollars of searches and fetches, over all calls with this `out`.
        model_cutoff: The model's training date. Earlier cells are flagged.
        executor: Where to run the cells, such as a process pool or a Dask client's `get_executor()`.
        progress: Whether to show a progress bar.

    Raises:
        FatalError: A bad key or setting, an empty balance, a leak or `max_cost` stopped the run.
    """
    plan = _plan(
        forecaster,
        questions,
        dates,
        out,
        name,
        max_concurrency,
        timeout,
        max_cost,
        model_cutoff,
        executor,
        progress,
    )
    return _conclude(plan, run_to_end(carry_out(plan)))


async def abacktest(
    forecaster: Forecaster,
    questions: Iterable[Question],
    dates: Dates,
    *,
    out: str | os.PathLike[str],
    name: str | None = None,
    max_concurrency: int = 8,
    timeout: float | None = 600,
    max_cost: Decimal | float | str | None = None,
    model_cutoff: CutoffLike | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Results:
    """The async form of `backtest`. An async forecaster runs on the caller's loop."""
    plan = _plan(
        forecaster,
        questions,
        dates,
        out,
        name,
        max_concurrency,
        timeout,
        max_cost,
        model_cutoff,
        executor,
        progress,
    )
    return _conclude(plan, await carry_out(plan))


def _plan(
    forecaster: Forecaster,
    questions: Iterable[Question],
    dates: Dates,
    out: str | os.PathLike[str],
    name: str | None,
    max_concurrency: int,
    timeout: float | None,
    max_cost: Decimal | float | str | None,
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
        name=str(name or _name_of(forecaster)),
        questions=indexed,
        cells=plan_cells(indexed, dates),
        folder=Path(out).expanduser().absolute(),
        max_concurrency=read_count(max_concurrency, "max_concurrency"),
        timeout=None if timeout is None else read_seconds(timeout, "timeout"),
        max_cost=None if max_cost is None else parse_dollars(max_cost, "max_cost"),
        model_cutoff=None if model_cutoff is None else Cutoff.parse(model_cutoff),
        executor=executor,
        progress=progress,
    )


def _conclude(plan: Plan, stop: BaseException | None) -> Results:
    if stop is not None:
        raise stop
    return load_results(plan.folder)


def _name_of(forecaster: object) -> str:
    """Partials and lambdas share a name, so a digest of their plain values tells them apart."""
    if isinstance(forecaster, functools.partial) and not hasattr(forecaster, "__qualname__"):
        keywords = [part for pair in sorted(forecaster.keywords.items()) for part in pair]
        return _name_of(forecaster.func) + _digest([*forecaster.args, *keywords])
    named = forecaster if hasattr(forecaster, "__qualname__") else type(forecaster)
    name = f"{named.__module__}:{named.__qualname__}"
    if name.endswith("<lambda>") and (code := getattr(forecaster, "__code__", None)):
        return name + _digest([*code.co_names, *code.co_freevars, *code.co_consts])
    return name


def _digest(values: Iterable[object]) -> str:
    plain = [value for value in values if isinstance(value, _PLAIN)]
    return f"#{zlib.crc32(ascii(plain).encode()):08x}"
