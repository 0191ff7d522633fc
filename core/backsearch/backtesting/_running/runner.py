"""`backtest`: working through the cells of a run, a bounded number at a time and within its cost limits."""

import asyncio
import functools
import inspect
import os
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from decimal import Decimal
from typing import Unpack

from backsearch import BudgetExceededError, ConfigurationError, FatalError, Run, Usage, as_of
from backsearch._support.progress import progress_bar
from backsearch._support.secrets import scrub
from backsearch.backtesting._cells import Cell, CellKey, dollars
from backsearch.backtesting._journal import Journal, Setup
from backsearch.backtesting._memory import recall_prompt
from backsearch.backtesting._questions.forecast import Forecast
from backsearch.backtesting._questions.question import Question, QuestionView, view_of
from backsearch.backtesting._results import Results, load_results
from backsearch.backtesting._running.attempt import (
    Attempt,
    CellTask,
    Forecaster,
    Job,
    attempt_cell,
    call_in_thread,
    require_uncapped,
    run_on,
    run_to_end,
)
from backsearch.backtesting._running.manifest import (
    Manifest,
    merge_questions,
    options_in_force,
    require_same_forecaster,
    warn_about_run,
)
from backsearch.backtesting._running.plan import BacktestOptions, Dates, Plan

# How often spending is saved while no cell finishes. A killed process loses at most this much of it.
_SAVE_SECONDS = 0.1
NO_MODEL_CALLS = (
    "max_model_cost may not hold, since the first cell ended with no model call counted. Calls are counted "
    "if they go over HTTP, or through LangChain or LlamaIndex."
)


def backtest(
    forecaster: Forecaster,
    questions: Iterable[Question],
    dates: Dates,
    *,
    out: str | os.PathLike[str],
    **options: Unpack[BacktestOptions],
) -> Results:
    """Ask every question at every date, each in its own `as_of` block, and save each answer as it comes.

    Called again with the same `out`, it runs only the cells that are missing or failed.

    Args:
        forecaster: A function, sync or async, from a `QuestionView` to a forecast or a `Forecast`.
        questions: See `load_questions`. A later call may add questions and fill in outcomes.
        dates: A list, a `date_range`, or a function from a `Question` to either.
        out: The run's folder.
        options: Those below, and those of `as_of` from `strict` on, such as `pins` and `cache`. A leak stops
            a strict run.

    Keyword Args:
        name: What is being tested. A folder refuses any other. Default: the function's name.
        config: The forecaster's settings as JSON values, kept in the manifest. A folder refuses any other.
        samples: How many times to ask each question at each date, by default once. The answers are combined
            for scoring.
        model_cutoff: When the model's training ended. Earlier cells are left out of the scores. Default: the
            latest date in the id or the LangChain profile of a model that was called.
        recall: A function, sync or async, from a prompt to the reply of the model with no tools. It is asked
            once about each question, to find the outcomes that the model remembers.
        allow_changes: Whether to resume though the forecaster's code, model, sources or pins have changed.
        max_concurrency: The most cells in flight. Default: 8.
        timeout: Seconds for one cell, after which it fails. Default: 600. `None` sets no limit.
        max_cost: The most dollars of searches and fetches, over all calls with this `out`.
        max_model_cost: Dollars of model calls, over all calls with this `out`, after which no cell starts.
        executor: Where to run the cells, such as a process pool or a Dask client's `get_executor()`.
        progress: Whether to show a progress bar, as it does by default.

    Raises:
        FatalError: A bad key or setting, an empty balance, a leak or a cost limit stopped the run.
    """
    plan = Plan(forecaster, questions, dates, out, options)
    if (stop := run_to_end(_run_plan(plan))) is not None:
        raise stop
    return load_results(plan.folder)


async def abacktest(
    forecaster: Forecaster,
    questions: Iterable[Question],
    dates: Dates,
    *,
    out: str | os.PathLike[str],
    **options: Unpack[BacktestOptions],
) -> Results:
    """The async form of `backtest`, with its arguments. An async forecaster runs on the caller's loop."""
    plan = Plan(forecaster, questions, dates, out, options)
    if (stop := await _run_plan(plan)) is not None:
        raise stop
    return load_results(plan.folder)


async def _run_plan(plan: Plan) -> BaseException | None:
    """Run what is missing or failed, and return the error that stopped the run, if one did."""
    latest = plan.cells[-1].as_of
    # A trial block refuses bad dates and options before anything is written.
    with as_of(latest, **plan.block_options) as probe:
        require_uncapped(probe, latest)
        options = options_in_force()
    with closing(Journal(plan.folder)) as journal:
        questions, model_cutoff = plan.questions, plan.model_cutoff
        if earlier := journal.earlier:
            require_same_forecaster(earlier, plan)
            questions, model_cutoff = merge_questions(earlier, plan), model_cutoff or earlier.model_cutoff
        to_do = [cell for cell in plan.cells if not journal.is_finished(cell)]
        manifest = Manifest(plan, journal, has_cells_to_run=bool(to_do))
        await manifest.check_before_running(options)
        journal.begin(Setup(plan.name, model_cutoff, questions, plan.samples, manifest.values), plan.cells)
        budget = budget_left(plan.max_cost, journal.spent_before)
        # Each cell's block is nested in this one, so it has these options, and spends from the one cap.
        with as_of(latest, on_error="record", max_cost=budget, **plan.block_options) as whole_run:
            return await _Runner(plan, journal, manifest, to_do, whole_run).run()


class _Runner:
    def __init__(
        self, plan: Plan, journal: Journal, manifest: Manifest, to_do: list[CellKey], whole_run: Run
    ) -> None:
        self._plan = plan
        self._journal = journal
        self._manifest = manifest
        self._whole_run = whole_run
        self._spent_remotely = Usage()
        self._spent_when_saved = Usage()
        self._failures = 0
        self._must_confirm_model_calls = plan.max_model_cost is not None
        self._stop: BaseException | None = None
        # A question is recalled at its first date, so that adding later ones does not change its replay.
        firsts = {cell.question_id: cell._replace(sample=0) for cell in reversed(plan.cells) if plan.recall}
        recalls = [firsts[id] for id in plan.questions if id in firsts and not journal.has_recall(id)]
        self._to_do = deque(
            [*((self._recall, key) for key in recalls), *((self._run_cell, key) for key in to_do)]
        )
        self._finished_before = len(plan.cells) - len(to_do)

    async def run(self) -> BaseException | None:
        with progress_bar(
            len(self._plan.cells),
            "cell",
            shown=self._plan.progress,
            extra="backtest",
            done=self._finished_before,
            status=self._status(),
        ) as self._advance_bar:
            await self._run_workers()
        return self._stop

    async def _run_workers(self) -> None:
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
            self._save()

    async def _work(self) -> None:
        # After a stop, the cells in flight are left to finish, since they are partly paid for.
        while self._to_do and self._may_start_a_cell():
            step, key = self._to_do.popleft()
            await step(key)

    async def _recall(self, key: CellKey) -> None:
        """Ask the model whether it knows a question's outcome. A check with gaps would pass too easily."""
        plan, question = self._plan, self._plan.questions[key.question_id]
        assert plan.recall is not None
        # The reply travels as a forecast's rationale, so that it has a cell's time limit, seal and replay.
        ask = functools.partial(_ask_recall, plan.recall, recall_prompt(question))
        view = view_of(question, key.as_of)
        attempt = await attempt_cell(CellTask(ask, view, 0, plan.timeout, _read_recall))
        if attempt.cell.error is not None:
            problem = f"The recall check failed on question {question.id!r} ({scrub(attempt.cell.error)})."
            self._stop_with(attempt.stop or FatalError(f"{problem} Call again."))
        elif attempt.cell.tool_calls or attempt.sources:
            problem = "The recall function used a tool, so it cannot tell what the model remembers."
            self._stop_with(ConfigurationError(f"{problem} Give it the model alone."))
        else:
            self._journal.save_recall(question.id, attempt.cell.rationale)

    async def _run_cell(self, key: CellKey) -> None:
        attempt = await self._attempt(key)
        if attempt.remote:
            self._spent_remotely += attempt.cell.usage
        # A failed cell runs again. Recording its model now would hide that it is new when it does.
        if attempt.cell.error is not None:
            self._save(attempt.cell)
        else:
            try:
                changes = await self._manifest.check_cell(attempt)
            except ConfigurationError as refusal:
                self._stop_with(refusal)
                return
            try:
                self._manifest.add(attempt, changes)
            finally:  # the cell is paid for, even if a warning was raised as an error
                self._save(attempt.cell)
            await self._manifest.add_fingerprints(attempt.sources, attempt.cell.as_of)
        self._react_to(attempt)

    def _may_start_a_cell(self) -> bool:
        cap = self._plan.max_model_cost
        if cap is not None and (error := check_model_cost(cap, self._spent_in_all())):
            self._stop_with(error)
        return self._stop is None

    async def _attempt(self, key: CellKey) -> Attempt:
        plan = self._plan
        view = view_of(plan.questions[key.question_id], key.as_of)
        task = CellTask(plan.forecaster, view, key.sample, plan.timeout)
        if plan.executor is None:
            return await attempt_cell(task)
        left = budget_left(plan.max_cost, self._spent_in_all())
        wants_fingerprints = not self._manifest.has_fingerprinted(key.as_of)
        job = Job(task, self._whole_run.bind(attempt_cell), left, wants_fingerprints)
        return await run_on(plan.executor, job)

    def _react_to(self, attempt: Attempt) -> None:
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
            self._advance_bar(status=self._status())

    def _save(self, cell: Cell | None = None) -> None:
        self._spent_when_saved = self._spent_in_this_call()
        self._journal.save(self._spent_when_saved, self._manifest.values, cell)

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
        parts = [f"search {dollars(spent.cost)}"]
        if spent.model_calls:
            parts.append(
                "model cost unknown" if spent.model_cost is None else f"model {dollars(spent.model_cost)}"
            )
        if self._failures:
            parts.append(f"{self._failures} failed")
        return ", ".join(parts)


async def _ask_recall(ask: Callable[[str], object], prompt: str, _: QuestionView) -> object:
    reply = await call_in_thread(functools.partial(ask, prompt))
    return await reply if inspect.isawaitable(reply) else reply


def _read_recall(reply: object, _: QuestionView) -> Forecast:
    if not isinstance(reply, str):
        raise ConfigurationError(
            f"The recall function must return the reply's text, not {type(reply).__name__}."
        )
    return Forecast(0, reply)


def budget_left(max_cost: Decimal | None, spent: Usage) -> Decimal | None:
    """What may still go on searches and fetches. An unanswered request may have been billed, so it counts."""
    return None if max_cost is None else max(max_cost - spent.cost - spent.unanswered_cost, Decimal(0))


def max_cost_error(max_cost: Decimal, spent: Usage) -> BudgetExceededError:
    """The block's own error gives what was left of the cap, and not the figure that the user set."""
    unanswered = f", and up to ${spent.unanswered_cost:.3f} more on unanswered requests"
    return BudgetExceededError(
        f"A max_cost was reached. This backtest has spent ${spent.cost:.3f} of its ${max_cost}"
        f"{unanswered if spent.unanswered_cost else ''}, earlier calls included. Raise max_cost to go on."
    )


def check_model_cost(max_model_cost: Decimal, spent: Usage) -> FatalError | None:
    """The error that keeps another cell from starting, if there is one."""
    if spent.model_cost is None:
        return ConfigurationError(
            "max_model_cost cannot be enforced, since the price of a model that this backtest called is "
            "unknown. Leave max_model_cost out to go on."
        )
    if spent.model_cost >= max_model_cost:
        return BudgetExceededError(
            f"This backtest has spent ${spent.model_cost:.3f} on model calls, earlier calls included, and "
            f"its max_model_cost is ${max_model_cost}. Raise max_model_cost to go on."
        )
    return None
