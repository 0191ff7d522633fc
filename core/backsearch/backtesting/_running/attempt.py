"""Running one cell in a block of its own, in this process or on an executor."""

import asyncio
import contextvars
import functools
import inspect
import logging
import threading
import time
import traceback
import uuid
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from typing import Any, TypeAlias, TypeVar

from pydantic_core import to_jsonable_python

from backsearch import (
    AuthenticationError,
    BalanceExhaustedError,
    BudgetExceededError,
    ConfigurationError,
    CoverageWarning,
    Cutoff,
    FatalError,
    LeakError,
    Run,
    UnansweredCallWarning,
    as_of,
)
from backsearch._block.block import current_block
from backsearch._block.failing import executor_jobs
from backsearch._block.history import note_answer
from backsearch._http import background_loop
from backsearch._replay import name_run
from backsearch.backtesting._cells import Cell, CellKey
from backsearch.backtesting._journal import decode_cell, encode_cell
from backsearch.backtesting._questions.forecast import Forecast, InvalidForecastError, to_forecast
from backsearch.backtesting._questions.question import QuestionView
from backsearch.sources import Source

logger = logging.getLogger("backsearch")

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
_WIND_DOWN_SECONDS = 5
_CAN_BE_SUSPENDED = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class CellTimeoutError(FatalError):
    """A forecaster ran past its time limit. That fails its cell, and the run goes on."""


@dataclass(frozen=True)
class CellTask:
    """All that it takes to run one cell."""

    forecaster: Forecaster
    view: QuestionView
    sample: int
    timeout: float | None
    read: Callable[[object, QuestionView], Forecast] = to_forecast
    """What checks the forecaster's answer."""


@dataclass(frozen=True)
class SourceSnapshot:
    """Stands in for a source, which may not pickle."""

    name: str
    location: str | None
    filters_by: str
    ranks_with_hindsight: bool
    fingerprints: dict[Cutoff, str | None]

    def fingerprint(self, cutoff: Cutoff) -> str | None:
        return self.fingerprints.get(cutoff)


SourceLike: TypeAlias = Source | SourceSnapshot


def take_snapshot(source: SourceLike, cutoffs: list[Cutoff]) -> SourceSnapshot:
    fingerprints = {cutoff: fingerprint_of(source, cutoff) for cutoff in cutoffs}
    return SourceSnapshot(
        source.name, source.location, source.filters_by, source.ranks_with_hindsight, fingerprints
    )


def fingerprint_of(source: SourceLike, cutoff: Cutoff) -> str | None:
    """A failure costs only the fingerprint. A forecaster may have deleted an archive that it made itself."""
    try:
        return source.fingerprint(cutoff)
    except Exception as error:
        logger.warning("The manifest has no fingerprint of %s at %s: %s", source.name, cutoff, error)
        return None


@dataclass(frozen=True)
class Attempt:
    """A cell that has run, and what the runner needs to know besides."""

    cell: Cell
    stop: BaseException | None = None
    """The error that ends the whole run, if there was one."""
    models: tuple[str, ...] = ()
    model_dates: Mapping[str, date] = field(default_factory=dict)
    sources: tuple[SourceLike, ...] = ()
    remote: bool = False
    """Whether it ran in another process, where the whole run's block could not count its spending."""


async def attempt_cell(task: CellTask, max_cost: Decimal | None = None) -> Attempt:
    """Ask the forecaster. Whatever goes wrong ends up in the cell."""
    started = time.perf_counter()
    outcome: Forecast | BaseException
    try:
        with as_of(task.view.as_of, max_cost=max_cost, sample=task.sample) as run:
            block = current_block()
            require_uncapped(run, task.view.as_of)
            note_question(task.view)
            outcome = await _ask_within_limit(task, run)
            if isinstance(outcome, Exception):
                # Left to the block, a fatal error would lose the forecaster's part of its traceback.
                raise outcome
    except Exception as error:
        outcome = error
    # The cell records its own outage, which must not also fail the blocks around the backtest.
    for request in list(block.unanswered.values()) if block else ():
        request.withdraw()
    # An agent that gives up on a call forecasts as if there were nothing to find.
    if isinstance(outcome, Forecast) and has_unanswered_call(run):
        outcome = FatalError("The forecaster gave up on a search, fetch or tool call before it was answered.")
    errors = [*run.fatal_errors, *([outcome] if isinstance(outcome, BaseException) else [])]
    stop = next((error for error in errors if isinstance(error, _STOPS_THE_RUN)), None)
    if errors:
        answer = _fields_of_failure(stop or errors[0])
    else:
        assert isinstance(outcome, Forecast)
        metadata = outcome.metadata or {}
        answer = {"forecast": outcome.value, "rationale": outcome.rationale, "metadata": metadata}
    cell = Cell(
        task.view.id,
        task.view.as_of,
        sample=task.sample,
        evidence=tuple(run.evidence),
        tool_calls=tuple(run.tool_calls),
        unpinned_tools=run.unpinned_calls,
        unpinned_hosts=run.unpinned_hosts,
        trusted_hosts=tuple(run.trusted_hosts),
        blocked_hosts=tuple(run.blocked_hosts),
        unpinned_programs=run.unpinned_programs,
        unpinned_files=run.unpinned_files,
        coverage=_coverage_missed(run),
        usage=run.usage,
        warnings=tuple(map(describe, run.warnings)),
        seconds=time.perf_counter() - started,
        **answer,
    )
    if stop is None:
        for failure in errors:
            _release_frames(failure)
    return Attempt(cell, stop, tuple(run.models), run.model_dates, tuple(run.sources))


def require_uncapped(run: Run, cutoff: Cutoff) -> None:
    if run.as_of < cutoff:
        raise ConfigurationError(
            f"OPENREWARD_WEB_AS_OF holds every search to {run.as_of}, so later dates would all see the same. "
            "Unset it."
        )


def note_question(view: QuestionView) -> None:
    """Tell the enclosing block which question it is for, so that it replays that question's own calls."""
    name_run(view.id)
    # A question may name the real date or quote a later document, and is no leak when the model reads it.
    parts = (view.text, view.background, view.deadline, *view.options)
    note_answer("\n".join(map(str, filter(None, parts))), checked=True)


def has_unanswered_call(run: Run) -> bool:
    return any(isinstance(warning, UnansweredCallWarning) for warning in run.warnings)


def _coverage_missed(run: Run) -> tuple[str, str] | None:
    """Return the first and last day of a source that warned of the run's date, if one did."""
    for warning in run.warnings:
        if isinstance(warning, CoverageWarning) and warning.start and warning.end:
            return warning.start.isoformat(), warning.end.isoformat()
    return None


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _fields_of_failure(failure: BaseException) -> dict[str, Any]:
    unparsed = (error.reply for error in _chain(failure) if isinstance(error, InvalidForecastError))
    return {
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
    asking = asyncio.create_task(_ask(task))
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


async def _ask(task: CellTask) -> Forecast | BaseException:
    """Errors are returned, since `SystemExit` or `KeyboardInterrupt` leaving a task would stop the loop."""
    forecaster, view = task.forecaster, task.view
    try:
        if inspect.iscoroutinefunction(forecaster) or inspect.iscoroutinefunction(type(forecaster).__call__):
            returned = forecaster(view)
        else:
            returned = await call_in_thread(functools.partial(forecaster, view))
        forecast = task.read(await returned if inspect.isawaitable(returned) else returned, view)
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


@dataclass
class Job:
    """A cell for an executor."""

    task: CellTask
    attempt: Callable[[CellTask, Decimal | None], Coroutine[Any, Any, Attempt]]
    """`attempt_cell`, bound to the whole run. A pickled copy keeps that run's options, but not its ledger."""
    budget_left: Decimal | None
    """The `max_cost` of a pickled copy."""
    wants_fingerprints: bool
    """Whether a pickled copy should send back the fingerprints of its sources."""
    is_copy: bool = False
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Without it, Dask would give a job that looks like an earlier one the earlier result."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "is_copy": True}

    def run(self) -> Attempt:
        if not self.is_copy:
            return run_to_end(self.attempt(self.task, None))
        attempt = run_to_end(self.attempt(self.task, self.budget_left))
        cutoffs = [self.task.view.as_of] if self.wants_fingerprints else []
        snapshots = tuple(take_snapshot(source, cutoffs) for source in attempt.sources)
        # Only this process knows the credentials that its requests carried, so it must remove them.
        key = CellKey(self.task.view.id, self.task.view.as_of, self.task.sample)
        cell = decode_cell(key, *encode_cell(attempt.cell))
        return replace(attempt, cell=cell, sources=snapshots, remote=True)


async def run_on(executor: Executor, job: Job) -> Attempt:
    """Wait for the job. If the executor fails, so does the cell."""
    try:
        future = asyncio.wrap_future(executor.submit(job.run))
    except Exception as error:
        return _not_run(job.task, error, stops=True)
    try:
        await asyncio.wait([future])
    finally:
        future.cancel()
    failure = asyncio.CancelledError() if future.cancelled() else future.exception()
    if failure is not None:
        return _not_run(job.task, failure, stops=isinstance(failure, BrokenExecutor | asyncio.CancelledError))
    return future.result()


def _not_run(task: CellTask, cause: BaseException, *, stops: bool) -> Attempt:
    error = FatalError(
        f"The executor could not run the cell ({describe(cause)}). Check that it is still working and that "
        "the forecaster can be pickled, then call again."
    )
    error.__cause__ = cause
    cell = Cell(task.view.id, task.view.as_of, error=describe(error), sample=task.sample)
    return Attempt(cell, error if stops else None)


async def call_in_thread(function: Callable[[], T]) -> T:
    """Call a function on a thread of its own. Cancelling ends the wait, but cannot end the thread.

    A pool would not do: each function that hung would take one of its threads for good.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        executor_jobs.is_running = True  # Any exception reaches the future, so a retry loop can be ended.
        try:
            outcome.set_result(function())
        except StopIteration as error:  # an asyncio future cannot hold this one
            outcome.set_exception(RuntimeError(f"The forecaster raised {error!r}."))
        except BaseException as error:
            outcome.set_exception(error)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="backsearch-cell", daemon=True).start()
    return await asyncio.wrap_future(outcome)


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine, whether or not this thread is running a loop. Ctrl-C cancels it."""
    return background_loop("backtest").run(coroutine, wind_down=_WIND_DOWN_SECONDS)
