"""Running one cell in a block of its own."""

import asyncio
import functools
import inspect
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from backsearch import (
    AuthenticationError,
    BalanceExhaustedError,
    BudgetExceededError,
    ConfigurationError,
    Cutoff,
    LeakError,
    Run,
    as_of,
)
from backsearch.backtesting._cells import Cell
from backsearch.backtesting._errors import CellTimeoutError, InvalidForecastError
from backsearch.backtesting._questions import Forecast, QuestionView, to_forecast
from backsearch.backtesting._running.snapshots import SourceLike
from backsearch.backtesting._running.threads import call_in_thread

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
_CAN_BE_SUSPENDED = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True)
class CellTask:
    """All that it takes to run one cell."""

    forecaster: Forecaster
    view: QuestionView
    sample: int
    strict: bool
    timeout: float | None


@dataclass(frozen=True)
class Attempt:
    """A cell that has run, and what the runner needs to know besides."""

    cell: Cell
    stop: BaseException | None = None
    """The error that ends the whole run, if there was one."""
    models: tuple[str, ...] = ()
    sources: tuple[SourceLike, ...] = ()
    remote: bool = False
    """Whether it ran in another process, where the whole run's block could not count its spending."""


async def attempt_cell(task: CellTask, max_cost: Decimal | None = None) -> Attempt:
    """Ask the forecaster. Whatever goes wrong ends up in the cell."""
    started = time.perf_counter()
    outcome: Forecast | BaseException
    try:
        with as_of(task.view.as_of, max_cost=max_cost, strict=task.strict, sample=task.sample) as run:
            require_uncapped(run, task.view.as_of)
            outcome = await _ask_within_limit(task, run)
            if isinstance(outcome, Exception):
                # Left to the block, a fatal error would lose the forecaster's part of its traceback.
                raise outcome
    except Exception as error:
        outcome = error
    errors = [*run.fatal_errors, *([outcome] if isinstance(outcome, BaseException) else [])]
    stop = next((error for error in errors if isinstance(error, _STOPS_THE_RUN)), None)
    if errors:
        answer = _fields_of_failure(stop or errors[0])
    else:
        assert isinstance(outcome, Forecast)
        answer = _fields_of_forecast(outcome)
    cell = Cell(
        task.view.id,
        task.view.as_of,
        sample=task.sample,
        evidence=tuple(run.evidence),
        tool_calls=tuple(run.tool_calls),
        usage=run.usage,
        warnings=tuple(map(describe, run.warnings)),
        seconds=time.perf_counter() - started,
        **answer,
    )
    if stop is None:
        for failure in errors:
            _release_frames(failure)
    return Attempt(cell, stop, tuple(run.models), tuple(run.sources))


def require_uncapped(run: Run, cutoff: Cutoff) -> None:
    if run.as_of < cutoff:
        raise ConfigurationError(
            f"OPENREWARD_WEB_AS_OF holds every search to {run.as_of}, so later dates would all see the same. "
            "Unset it."
        )


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _fields_of_forecast(forecast: Forecast) -> dict[str, Any]:
    return {
        "probability": None if isinstance(forecast.value, dict) else forecast.value,
        "forecast": forecast.value,
        "rationale": forecast.rationale,
        "metadata": forecast.metadata or {},
    }


def _fields_of_failure(failure: BaseException) -> dict[str, Any]:
    unparsed = (error.reply for error in _chain(failure) if isinstance(error, InvalidForecastError))
    return {
        "probability": None,
        "error": describe(failure),
        "traceback": "".join(traceback.format_exception(failure)),
        "reply": next(unparsed, None),
    }


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then the one that led to it, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _release_frames(failure: BaseException) -> None:
    """Free the forecaster's variables now. An error and its frames form a cycle, which is slow to go."""
    for error in _chain(failure):
        raised_in = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        # A forecaster that swallowed the error is not in its traceback, but is a caller of what is.
        for frame in {caller for inner in raised_in for caller, _ in traceback.walk_stack(inner)}:
            # Clearing the frame of a suspended coroutine would close it. Such a frame has no caller.
            if frame.f_back is not None or not frame.f_code.co_flags & _CAN_BE_SUSPENDED:
                with suppress(RuntimeError):  # the frame is still running
                    frame.clear()
        error.__traceback__ = None


async def _ask_within_limit(task: CellTask, run: Run) -> Forecast | BaseException:
    """Unlike `asyncio.timeout`, this does not wait for a forecaster that ignores its cancellation."""
    asking = asyncio.create_task(_ask(task.forecaster, task.view))
    try:
        await asyncio.wait([asking], timeout=task.timeout)
        if not asking.done():
            raise CellTimeoutError(f"The forecaster took more than {task.timeout:g} seconds.")
        return asking.result()
    finally:
        if not asking.done():
            # A thread cannot be stopped safely from outside, so it is stopped at its next call of ours.
            run.cancel()
            _cancel_until_done(asking)


async def _ask(forecaster: Forecaster, view: QuestionView) -> Forecast | BaseException:
    """Errors are returned, since `SystemExit` or `KeyboardInterrupt` leaving a task would stop the loop."""
    try:
        if inspect.iscoroutinefunction(forecaster) or inspect.iscoroutinefunction(type(forecaster).__call__):
            returned = forecaster(view)
        else:
            returned = await call_in_thread(functools.partial(forecaster, view))
        forecast = to_forecast(await returned if inspect.isawaitable(returned) else returned, view)
        return replace(forecast, metadata=_as_json(forecast.metadata)) if forecast.metadata else forecast
    except GeneratorExit:
        raise
    except BaseException as error:
        return error


def _as_json(metadata: Mapping[str, Any]) -> Any:
    """A copy that can be saved and sent between processes. What JSON lacks becomes text."""
    return to_jsonable_python(dict(metadata), fallback=str, bytes_mode="base64")


def _cancel_until_done(task: asyncio.Task[Any]) -> None:
    if task.cancel():
        task.get_loop().call_later(_RECANCEL_SECONDS, _cancel_until_done, task)
