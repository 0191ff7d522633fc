"""Working through the cells of a run, a bounded number at a time."""

import asyncio
from collections import deque
from contextlib import closing
from dataclasses import replace

from backsearch import BudgetExceededError, Run, Usage, as_of
from backsearch._support.extras import requires_extra
from backsearch.backtesting._cells import Cell, CellKey
from backsearch.backtesting._journal import Journal, Setup
from backsearch.backtesting._questions import view_of
from backsearch.backtesting._running.attempt import Attempt, CellTask, attempt_cell, require_uncapped
from backsearch.backtesting._running.executors import Job, run_on
from backsearch.backtesting._running.limits import (
    NO_MODEL_CALLS,
    budget_left,
    check_model_cost,
    max_cost_error,
)
from backsearch.backtesting._running.manifest import Manifest
from backsearch.backtesting._running.plan import Plan
from backsearch.backtesting._running.resuming import merge_questions, require_same_forecaster, warn_about_run

# How often spending is saved while no cell finishes. A killed process loses at most this much of it.
_SAVE_SECONDS = 0.1


async def run_plan(plan: Plan) -> BaseException | None:
    """Run what is missing or failed, and return the error that stopped the run, if one did."""
    latest = plan.cells[-1].as_of
    with as_of(latest) as probe:  # refuses the dates before anything is written
        require_uncapped(probe, latest)
    with closing(Journal(plan.folder)) as journal:
        questions, model_cutoff = plan.questions, plan.model_cutoff
        if earlier := journal.earlier:
            require_same_forecaster(earlier, plan)
            questions, model_cutoff = merge_questions(earlier, plan), model_cutoff or earlier.model_cutoff
        manifest = Manifest(plan, journal)
        await manifest.check_archives()
        setup = Setup(plan.name, model_cutoff, questions, plan.samples, manifest.values)
        to_do = journal.begin(setup, plan.cells)
        budget = budget_left(plan.max_cost, journal.spent_before)
        # Each cell's block is nested in this one, so every request is reserved against the one cap.
        with as_of(latest, on_error="record", max_cost=budget) as whole_run:
            return await _Runner(
                replace(plan, questions=questions), journal, manifest, to_do, whole_run
            ).run()


class _Runner:
    def __init__(
        self, plan: Plan, journal: Journal, manifest: Manifest, to_do: list[CellKey], whole_run: Run
    ) -> None:
        with requires_extra("backtest"):
            from tqdm import tqdm

        self._plan = plan
        self._journal = journal
        self._manifest = manifest
        self._to_do = deque(to_do)
        self._whole_run = whole_run
        self._spent_remotely = Usage()
        self._spent_when_saved = Usage()
        self._failures = 0
        self._must_confirm_model_calls = plan.max_model_cost is not None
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
        workers = {asyncio.create_task(self._work()) for _ in range(count)}
        try:
            while workers:
                ended, workers = await asyncio.wait(workers, timeout=_SAVE_SECONDS)
                for worker in ended:
                    worker.result()
                if self._spent_in_this_call() != self._spent_when_saved:
                    self._save()
        finally:
            for worker in workers:
                worker.cancel()
            if workers:  # cells on an executor's threads would go on spending, with nobody to record it
                self._whole_run.cancel()
            self._bar.close()
            self._save()
        return self._stop

    async def _work(self) -> None:
        # After a stop, the cells in flight are left to finish, since they are partly paid for.
        while self._to_do and self._may_start_a_cell():
            attempt = await self._attempt(self._to_do.popleft())
            self._record(attempt)
            if attempt.cell.error is None:
                await self._manifest.add_fingerprints(attempt.sources, attempt.cell.as_of)

    def _may_start_a_cell(self) -> bool:
        cap = self._plan.max_model_cost
        if cap is not None and (error := check_model_cost(cap, self._spent_in_all())):
            self._stop_with(error)
        return self._stop is None

    async def _attempt(self, key: CellKey) -> Attempt:
        plan = self._plan
        view = view_of(plan.questions[key.question_id], key.as_of)
        task = CellTask(plan.forecaster, view, key.sample, plan.strict, plan.timeout)
        if plan.executor is None:
            return await attempt_cell(task)
        left = budget_left(plan.max_cost, self._spent_in_all())
        wants_fingerprints = not self._manifest.has_fingerprinted(key.as_of)
        return await run_on(plan.executor, Job(task, self._whole_run, left, wants_fingerprints))

    def _record(self, attempt: Attempt) -> None:
        if attempt.remote:
            self._spent_remotely += attempt.cell.usage
        try:
            # A failed cell runs again. Recording its model now would hide that it is new when it does.
            if attempt.cell.error is None:
                self._manifest.add(attempt)
        finally:  # the cell is paid for, even if a warning was raised as an error
            self._save(attempt.cell)
        self._failures += attempt.cell.error is not None
        if attempt.cell.error is None and self._must_confirm_model_calls:
            self._must_confirm_model_calls = False
            if not (self._manifest.values["models"] or self._spent_in_all().model_calls):
                warn_about_run(self._plan.folder, NO_MODEL_CALLS)
        if isinstance(attempt.stop, BudgetExceededError) and self._plan.max_cost is not None:
            error = max_cost_error(self._plan.max_cost, self._spent_in_all())
            error.__cause__ = attempt.stop
            self._stop_with(error)
        elif attempt.stop is not None:
            self._stop_with(attempt.stop)
        if self._plan.progress:
            self._bar.set_postfix_str(self._status(), refresh=False)
            self._bar.update()

    def _save(self, cell: Cell | None = None) -> None:
        self._spent_when_saved = self._spent_in_this_call()
        self._journal.save(self._spent_when_saved, cell, self._manifest.take_unsaved())

    def _stop_with(self, error: BaseException) -> None:
        if self._stop is None:
            error.add_note(f"The backtest stopped. Its finished cells are saved in {self._plan.folder}.")
            self._stop = error

    def _spent_in_this_call(self) -> Usage:
        here = self._whole_run.usage
        return here if self._plan.executor is None else here + self._spent_remotely

    def _spent_in_all(self) -> Usage:
        return self._journal.spent_before + self._spent_in_this_call()

    def _status(self) -> str:
        spent = self._spent_in_all()
        parts = [f"search ${spent.cost:.2f}"]
        if spent.model_calls:
            parts.append(
                "model cost unknown" if spent.model_cost is None else f"model ${spent.model_cost:.2f}"
            )
        if self._failures:
            parts.append(f"{self._failures} failed")
        return ", ".join(parts)
