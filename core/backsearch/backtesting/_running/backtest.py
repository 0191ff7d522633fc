"""`backtest` and `abacktest`."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from decimal import Decimal
from typing import Any

from backsearch import CutoffLike
from backsearch.backtesting._questions import Question
from backsearch.backtesting._results import Results, load_results
from backsearch.backtesting._running.attempt import Forecaster
from backsearch.backtesting._running.plan import Plan, make_plan
from backsearch.backtesting._running.runner import run_plan
from backsearch.backtesting._running.schedule import Dates
from backsearch.backtesting._running.threads import run_to_end


def backtest(
    forecaster: Forecaster,
    questions: Iterable[Question],
    dates: Dates,
    *,
    out: str | os.PathLike[str],
    name: str | None = None,
    config: Mapping[str, Any] | None = None,
    samples: int = 1,
    strict: bool = False,
    max_concurrency: int = 8,
    timeout: float | None = 600,
    max_cost: Decimal | float | str | None = None,
    max_model_cost: Decimal | float | str | None = None,
    model_cutoff: CutoffLike | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Results:
    """Ask every question at every date, each in its own `as_of` block, and save each answer as it comes.

    Called again with the same `out`, it runs only the cells that are missing or failed.

    Args:
        forecaster: A function, sync or async, from a `QuestionView` to a forecast or a `Forecast`.
        questions: See `load_questions`. A later call may add questions and fill in outcomes.
        dates: A list, a `date_range`, or a function from a `Question` to either.
        out: The run's folder.
        name: What is being tested. A folder refuses any other. Default: the function's name.
        config: The forecaster's settings as JSON values, kept in the manifest. A folder refuses any other.
        samples: How many times to ask each question at each date. The answers are combined for scoring.
        strict: Whether a tool that is neither pinned nor trusted stops the run, rather than flag its cell.
        max_concurrency: The most cells in flight.
        timeout: Seconds for one cell, after which it fails. `None` sets no limit.
        max_cost: The most dollars of searches and fetches, over all calls with this `out`.
        max_model_cost: Dollars of model calls, over all calls with this `out`, after which no cell starts.
        model_cutoff: The model's training date. Earlier cells are flagged.
        executor: Where to run the cells, such as a process pool or a Dask client's `get_executor()`.
        progress: Whether to show a progress bar.

    Raises:
        FatalError: A bad key or setting, an empty balance, a leak or a cost limit stopped the run.
    """
    plan = make_plan(**locals())
    return _conclude(plan, run_to_end(run_plan(plan)))


async def abacktest(
    forecaster: Forecaster,
    questions: Iterable[Question],
    dates: Dates,
    *,
    out: str | os.PathLike[str],
    name: str | None = None,
    config: Mapping[str, Any] | None = None,
    samples: int = 1,
    strict: bool = False,
    max_concurrency: int = 8,
    timeout: float | None = 600,
    max_cost: Decimal | float | str | None = None,
    max_model_cost: Decimal | float | str | None = None,
    model_cutoff: CutoffLike | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Results:
    """The async form of `backtest`, with its arguments. An async forecaster runs on the caller's loop."""
    plan = make_plan(**locals())
    return _conclude(plan, await run_plan(plan))


def _conclude(plan: Plan, stop: BaseException | None) -> Results:
    if stop is not None:
        raise stop
    return load_results(plan.folder)
