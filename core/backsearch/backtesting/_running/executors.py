"""Running a cell on a `concurrent.futures.Executor`."""

import asyncio
import uuid
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from backsearch import FatalError, Run
from backsearch.backtesting._cells import Cell
from backsearch.backtesting._running.attempt import Attempt, CellTask, attempt_cell, describe
from backsearch.backtesting._running.snapshots import take_snapshot
from backsearch.backtesting._running.threads import run_to_end


@dataclass
class Job:
    """A cell for an executor. On a thread it runs in the whole run's block, which a pickled copy cannot."""

    task: CellTask
    whole_run: Run | None
    budget_left: Decimal | None
    """The `max_cost` of a pickled copy."""
    wants_fingerprints: bool
    """Whether a pickled copy should send back the fingerprints of its sources."""
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Without it, Dask would give a job that looks like an earlier one the earlier result."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "whole_run": None}

    def run(self) -> Attempt:
        if self.whole_run is not None:
            return run_to_end(self.whole_run.bind(attempt_cell(self.task)))
        attempt = run_to_end(attempt_cell(self.task, self.budget_left))
        cutoffs = [self.task.view.as_of] if self.wants_fingerprints else []
        snapshots = tuple(take_snapshot(source, cutoffs) for source in attempt.sources)
        return replace(attempt, sources=snapshots, remote=True)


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
    cell = Cell(task.view.id, task.view.as_of, None, error=describe(error), sample=task.sample)
    return Attempt(cell, error if stops else None)
