"""Carrying a block's seal into the threads, pools and processes that do its work, and no further.

A hook's first argument is the method that it stands in for.
"""

import copy
import functools
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Collection
from contextvars import Context, copy_context
from typing import Any

from backsearch._block.block import Block, enclosing_blocks
from backsearch._block.callers import calling_modules
from backsearch._block.calls import carried_to_thread, open_call, vouched_call
from backsearch._block.run import run_of
from backsearch._errors import FatalError
from backsearch._gateway.housekeeping import is_called_by
from backsearch._replay.branches import create_task_in_new_branch, in_new_branch, submit_in_new_branch

Method = Callable[..., Any]

# A pool's workers outlive the block, so they are not sealed. Each job is, as it is submitted.
_POOLS = "multiprocessing.pool|multiprocessing.managers|concurrent.futures.process|distributed|joblib|loky"
_OPENED_IN = "_backsearch_context"
_BLOCK_FAILED = 86  # an exit status with no common meaning


def _submit_to_thread(submit: Method, pool: Any, work: Method, /, *args: Any, **kwargs: Any) -> Any:
    def submit_job(job: Method) -> Any:
        # In an empty context, so that a worker that starts now is not sealed for the jobs of others.
        return Context().run(submit, pool, carried_to_thread(job, is_job=True), *args, **kwargs)

    return submit_in_new_branch(submit_job, work)


def _start_thread(start: Method, thread: Any) -> None:
    run = carried_to_thread(in_new_branch(thread.run), is_job=False)

    def run_sealed() -> None:
        vars(thread).pop("run", None)  # or the thread would keep itself and its block alive
        run()

    thread.run = run_sealed
    start(thread)


# Other processes.


def _submit_to_process(submit: Method, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    work, *others = args or (kwargs.pop("func"),)
    return Context().run(submit, pool, _sealed_job(work), *others, **kwargs)


def _submit_to_dask(submit: Method, client: Any, /, *args: Any, **kwargs: Any) -> Any:
    # Dask would otherwise reuse the result of an identical job from another date.
    return _submit_to_process(submit, client, *args, **{**kwargs, "pure": False})


def _create_executor(initialize: Method, pool: Any, *args: Any, **kwargs: Any) -> None:
    initialize(pool, *args, **kwargs)
    _seal_initializer(pool)


def _fill_pool(fill: Method, pool: Any) -> Any:
    _seal_initializer(pool)
    return fill(pool)


def _seal_initializer(pool: Any) -> None:
    if (initializer := pool._initializer) is not None:  # noqa: SLF001
        pool._initializer = functools.partial(_run_initializer, _sealed_job(initializer))  # noqa: SLF001


_worker = threading.local()


def _run_initializer(initializer: Method, *args: Any) -> None:
    """Keep a fatal error for the worker's jobs to raise. A pool would restart a failed worker forever."""
    try:
        initializer(*args)
    except FatalError as error:
        _worker.failure = error


def _start_process(start: Method, process: Any) -> None:
    if is_called_by(_POOLS, calling_modules()):
        start(process)
        return
    process.run = functools.partial(_run_process, _sealed_job(process.run))
    try:
        start(process)
    finally:
        del process.run
    block = enclosing_blocks()[0]
    block.on_end.append(functools.partial(_check_exit_status, block, process.name, process._popen))  # noqa: SLF001


def _run_process(run: Method) -> None:
    """A process has no result in which to send its error back, so its exit status tells of it."""
    try:
        run()
    except FatalError:
        traceback.print_exc()
        sys.exit(_BLOCK_FAILED)


def _check_exit_status(block: Block, name: str, child: Any) -> None:
    if child.poll() == _BLOCK_FAILED:
        message = f"The block failed in the process {name!r}, which has printed the error."
        block.record_and_fail(FatalError(message))


_senders: weakref.WeakValueDictionary[tuple[int, int], Block] = weakref.WeakValueDictionary()
"""The blocks that have sent jobs to other processes, by process id and object id."""


def _sealed_job(work: Method) -> Method:
    """Return work that can be pickled, and that runs in a copy of this block and tool call."""
    block, call = enclosing_blocks()[0], open_call()
    if call is not None and call.may_send:
        work = functools.partial(_run_vouched, call.name, call.excused_statuses, work)
    sender = os.getpid(), id(block)
    _senders[sender] = block
    return functools.partial(_run_job, sender, run_of(block).bind(work))


def _run_vouched(name: str, statuses: Collection[int], work: Method, /, *args: Any, **kwargs: Any) -> Any:
    with vouched_call(name, excused_statuses=statuses):
        return work(*args, **kwargs)


def _run_job(sender: tuple[int, int], work: Method, /, *args: Any, **kwargs: Any) -> Any:
    try:
        if (failure := getattr(_worker, "failure", None)) is not None:
            raise failure
        return work(*args, **kwargs)
    except FatalError as error:
        if sender[0] != os.getpid():
            vars(error)["_report"] = _FailureReport(sender, copy.copy(error))
        raise


class _FailureReport:
    """Fails the block that sent a job as the job's error is unpickled, even if nobody reads its result."""

    def __init__(self, sender: tuple[int, int], error: FatalError) -> None:
        self._arguments = sender, error

    def __reduce__(self) -> tuple[Any, ...]:
        return _fail_sender, self._arguments


def _fail_sender(sender: tuple[int, int], error: FatalError) -> None:
    if (block := _senders.get(sender)) is not None:
        block.record_and_fail(error)


# asyncio runs a connection's callbacks in the context that last resumed its reading. A web handler that read
# a long body inside a block would otherwise leave every later request on that connection in its block.


def _open_transport(initialize: Method, transport: Any, *args: Any, **kwargs: Any) -> None:
    initialize(transport, *args, **kwargs)
    setattr(transport, _OPENED_IN, copy_context())


def _resume_reading(resume: Method, transport: Any) -> None:
    getattr(transport, _OPENED_IN, Context()).copy().run(resume, transport)


HOOKS: dict[str, dict[str, Method]] = {
    "threading": {"Thread.start": _start_thread},
    "concurrent.futures.thread": {"ThreadPoolExecutor.submit": _submit_to_thread},
    "concurrent.futures.process": {
        "ProcessPoolExecutor.__init__": _create_executor,
        "ProcessPoolExecutor.submit": _submit_to_process,
    },
    "multiprocessing.pool": {
        "Pool._repopulate_pool": _fill_pool,
        **{
            f"Pool.{name}": _submit_to_process
            for name in ("apply_async", "_map_async", "imap", "imap_unordered")
        },
    },
    "multiprocessing.process": {"BaseProcess.start": _start_process},
    "joblib.externals.loky.process_executor": {"ProcessPoolExecutor.submit": _submit_to_process},
    "distributed.client": {"Client.submit": _submit_to_dask, "Client.map": _submit_to_dask},
    "asyncio.base_events": {"BaseEventLoop.create_task": create_task_in_new_branch},
    "uvloop": {"Loop.create_task": create_task_in_new_branch},
    "asyncio.selector_events": {
        "_SelectorSocketTransport.__init__": _open_transport,
        "_SelectorSocketTransport.resume_reading": _resume_reading,
    },
}
