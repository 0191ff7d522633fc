"""Running one cell, here or on an executor's worker."""

import asyncio
import functools
import inspect
import time
import traceback
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, TypeVar

from backsearch import (
    AuthenticationError,
    BalanceExhaustedError,
    BudgetExceededError,
    ConfigurationError,
    LeakError,
    Run,
    as_of,
)
from backsearch.backtesting._cells import Cell
from backsearch.backtesting._errors import CellTimeoutError
from backsearch.backtesting._questions import Forecast, QuestionView, to_forecast
from backsearch.backtesting._running.threads import call_in_thread, run_to_end
from backsearch.tools import guard

T = TypeVar("T")
Forecaster = Callable[[QuestionView], object]

# Each would fail every later cell too, or puts the source itself in doubt.
_STOPS_THE_RUN = (
    AuthenticationError,
    BalanceExhaustedError,
    BudgetExceededError,
    ConfigurationError,
    LeakError,
    KeyboardInterrupt,
)
_RECANCEL_SECONDS = 1


@dataclass(frozen=True)
class Attempt:
    cell: Cell
    stop: BaseException | None = None
    """The error that ends the whole run, if there was one."""
    remote: bool = False
    """Whether it ran in a copy of the job, so that the whole run's block knows nothing of its spending."""


async def attempt_cell(
    forecaster: Forecaster, view: QuestionView, timeout: float | None, max_cost: Decimal | None = None
) -> Attempt:
    """Ask the forecaster in a block of its own. Whatever goes wrong ends up in the cell."""
    started = time.perf_counter()
    outcome: Forecast | BaseException
    try:
        with as_of(view.as_of, max_cost=max_cost) as run:
            require_uncapped(run, view)
            outcome = await _within(timeout, asyncio.create_task(_ask(forecaster, view)))
    except Exception as error:
        outcome = error
    errors = [*run.fatal_errors, *([outcome] if isinstance(outcome, BaseException) else [])]
    stop = next((error for error in errors if isinstance(error, _STOPS_THE_RUN)), None)
    failure = stop or next(iter(errors), None)
    forecast = outcome if failure is None and isinstance(outcome, Forecast) else None
    cell = Cell(
        view.id,
        view.as_of,
        probability=None if forecast is None else forecast.probability,
        error=None if failure is None else describe(failure),
        rationale="" if forecast is None else forecast.rationale,
        evidence=tuple(run.evidence),
        usage=run.usage,
        warnings=tuple(map(describe, run.warnings)),
        traceback=None if failure is None else "".join(traceback.format_exception(failure)),
        seconds=time.perf_counter() - started,
    )
    return Attempt(cell, stop)


def require_uncapped(run: Run, view: QuestionView) -> None:
    if run.as_of < view.as_of:
        raise ConfigurationError(
            f"OPENREWARD_WEB_AS_OF holds every search to {run.as_of}, so later dates of the backtest would "
            "all see the same. Unset it."
        )


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


async def _ask(forecaster: Forecaster, view: QuestionView) -> Forecast | BaseException:
    """Errors are returned, since `SystemExit` or `KeyboardInterrupt` leaving a task would stop the loop."""
    try:
        if inspect.iscoroutinefunction(forecaster) or inspect.iscoroutinefunction(type(forecaster).__call__):
            returned = forecaster(view)
        else:
            returned = await call_in_thread(functools.partial(forecaster, view))
        return to_forecast(await returned if inspect.isawaitable(returned) else returned)
    except GeneratorExit:
        raise
    except BaseException as error:
        return error


async def _within(timeout: float | None, task: asyncio.Task[T]) -> T:
    """Unlike `asyncio.timeout`, this does not wait for a task that ignores its cancellation."""
    try:
        await asyncio.wait([task], timeout=timeout)
        if not task.done():
            # This fails the block, and with it the tools in any thread or task the forecaster left running.
            with guard():
                raise CellTimeoutError(f"The forecaster took more than {timeout:g} seconds.")
        return task.result()
    finally:
        _cancel_until_done(task)


def _cancel_until_done(task: asyncio.Task[Any]) -> None:
    if task.cancel():
        task.get_loop().call_later(_RECANCEL_SECONDS, _cancel_until_done, task)


@dataclass
class Job:
    """A cell for an executor. On a thread it spends from the whole run's block; a pickled copy cannot."""

    forecaster: Forecaster
    view: QuestionView
    timeout: float | None
    budget_left: Decimal | None
    whole_run: Run | None
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Dask gives a task that looks like an earlier one the earlier result."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "whole_run": None}

    def run(self) -> Attempt:
        if self.whole_run is not None:
            return run_to_end(self.whole_run.bind(attempt_cell(self.forecaster, self.view, self.timeout)))
        attempt = run_to_end(attempt_cell(self.forecaster, self.view, self.timeout, self.budget_left))
        return replace(attempt, remote=True)
