"""Working through the cells of a run, a bounded number at a time."""

import asyncio
from collections import deque
from concurrent.futures import BrokenExecutor, Executor
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from backsearch import BudgetExceededError, Cutoff, FatalError, Run, Usage, as_of
from backsearch._support.extras import requires_extra
from backsearch.backtesting._cells import Cell, CellKey, total_usage
from backsearch.backtesting._journal import Journal
from backsearch.backtesting._questions import Question, QuestionView, view_of
from backsearch.backtesting._running.attempt import (
    Attempt,
    Forecaster,
    Job,
    attempt_cell,
    describe,
    require_uncapped,
)


@dataclass(frozen=True)
class Plan:
    """The checked arguments of a call to `backtest`."""

    forecaster: Forecaster
    name: str
    questions: dict[str, Question]
    cells: list[CellKey]
    folder: Path
    max_concurrency: int
    timeout: float | None
    max_cost: Decimal | None
    model_cutoff: Cutoff | None
    executor: Executor | None
    progress: bool


async def carry_out(plan: Plan) -> BaseException | None:
    """Run what is missing or failed, and return the error that stopped the run, if one did."""
    last_id, latest = plan.cells[-1]
    with as_of(latest) as probe:  # refuses the dates before anything is written
        require_uncapped(probe, view_of(plan.questions[last_id], latest))
    with closing(Journal(plan.folder)) as journal:
        to_do = journal.begin(plan.name, plan.questions, plan.cells, plan.model_cutoff)
        budget = None if plan.max_cost is None else max(plan.max_cost - journal.spent_before.cost, Decimal(0))
        # Each cell's block is nested in this one, so every request is reserved against the one cap.
        with as_of(latest, on_error="record", max_cost=budget) as whole_run:
            return await _Runner(plan, journal, to_do, whole_run).run()


class _Runner:
    def __init__(self, plan: Plan, journal: Journal, to_do: list[CellKey], whole_run: Run) -> None:
        with requires_extra("backtest"):
            from tqdm import tqdm

        self._plan = plan
        self._journal = journal
        self._to_do = deque(to_do)
        self._whole_run = whole_run
        self._spent_remotely = Usage()
        self._failures = 0
        self._stop: BaseException | None = None
        self._bar = tqdm(
            total=len(plan.cells),
            initial=len(plan.cells) - len(to_do),
            unit="cell",
            postfix=self._status(),
            disable=not plan.progress,
        )

    async def run(self) -> BaseException | None:
        count = min(self._plan.max_concurrency, len(self._to_do))
        workers = [asyncio.create_task(self._work()) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            self._bar.close()
            self._journal.save(None, self._spent())
        return self._stop

    async def _work(self) -> None:
        # After a stop, the cells in flight are left to finish: they are partly paid for.
        while self._to_do and self._stop is None:
            id, cutoff = self._to_do.popleft()
            view = view_of(self._plan.questions[id], cutoff)
            if self._plan.executor is None:
                attempt = await attempt_cell(self._plan.forecaster, view, self._plan.timeout)
            else:
                attempt = await self._submit(self._plan.executor, view)
            self._record(attempt)

    async def _submit(self, executor: Executor, view: QuestionView) -> Attempt:
        cap = self._plan.max_cost
        left = None if cap is None else max(cap - self._cost(), Decimal(0))
        job = Job(self._plan.forecaster, view, self._plan.timeout, left, self._whole_run)
        try:
            future = asyncio.wrap_future(executor.submit(job.run))
        except Exception as error:
            return _not_run(view, error, stops=True)
        try:
            await asyncio.wait([future])
        finally:
            future.cancel()
        failure = asyncio.CancelledError() if future.cancelled() else future.exception()
        if failure is not None:
            return _not_run(view, failure, stops=isinstance(failure, BrokenExecutor | asyncio.CancelledError))
        return future.result()

    def _record(self, attempt: Attempt) -> None:
        if attempt.remote:
            self._spent_remotely = total_usage([self._spent_remotely, attempt.cell.usage])
        self._journal.save(attempt.cell, self._spent())
        self._failures += attempt.cell.error is not None
        if self._stop is None and attempt.stop is not None:
            self._stop = self._explained(attempt.stop)
        if self._plan.progress:
            self._bar.set_postfix_str(self._status(), refresh=False)
            self._bar.update()

    def _explained(self, stop: BaseException) -> BaseException:
        if isinstance(stop, BudgetExceededError) and self._plan.max_cost is not None:
            # The block's own message gives what was left of the cap, not the figure the user set.
            cause, stop = (
                stop,
                BudgetExceededError(
                    f"A max_cost was reached. This backtest has spent ${self._cost():.3f} of its "
                    f"${self._plan.max_cost}, earlier calls included. Raise max_cost to go on."
                ),
            )
            stop.__cause__ = cause
        stop.add_note(f"The backtest stopped. Its finished cells are saved in {self._plan.folder}.")
        return stop

    def _spent(self) -> Usage:
        here = self._whole_run.usage
        return here if self._plan.executor is None else total_usage([here, self._spent_remotely])

    def _cost(self) -> Decimal:
        return self._journal.spent_before.cost + self._spent().cost

    def _status(self) -> str:
        return f"${self._cost():.2f}" + (f", {self._failures} failed" if self._failures else "")


def _not_run(view: QuestionView, cause: BaseException, *, stops: bool) -> Attempt:
    error = FatalError(
        f"The executor could not run the cell ({describe(cause)}). Check that it is still working and that "
        "the forecaster can be pickled, then call again."
    )
    error.__cause__ = cause
    return Attempt(Cell(view.id, view.as_of, None, error=describe(error)), error if stops else None)
