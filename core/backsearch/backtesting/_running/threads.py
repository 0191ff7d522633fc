"""Running sync code from async code and the reverse, on threads that never hold up the interpreter's exit."""

import asyncio
import contextvars
import ctypes
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_WIND_DOWN_SECONDS = 5
_loops: dict[int, asyncio.AbstractEventLoop] = {}


class Abandoned(BaseException):
    """Raised inside a forecaster whose cell is over. An `except Exception` does not catch it."""


async def call_in_thread(function: Callable[[], T]) -> T:
    """Call a function on a thread of its own. Cancelling ends the function at its next line of Python."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()
    lock = threading.Lock()
    interruptible = True

    def work() -> None:
        nonlocal interruptible
        with suppress(Abandoned):
            try:
                try:
                    result = function()
                finally:
                    with lock:
                        interruptible = False
            except Abandoned:
                raise
            except StopIteration as error:  # which an asyncio future cannot hold
                outcome.set_exception(RuntimeError(f"The forecaster raised {error!r}."))
            except BaseException as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(work,), name="backsearch-cell", daemon=True
    )
    thread.start()
    try:
        return await asyncio.wrap_future(outcome)
    finally:
        with lock:
            if interruptible and thread.ident is not None:
                # Left alone, an agent would go on paying for searches and model calls that nobody reads.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident), ctypes.py_object(Abandoned)
                )


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine, whether or not this thread is running a loop. Ctrl-C cancels it."""
    ended: Future[None] = Future()

    async def signalled() -> T:
        try:
            return await coroutine
        finally:
            ended.set_result(None)

    outcome = asyncio.run_coroutine_threadsafe(signalled(), _background_loop())
    try:
        # An endless wait is deaf to Ctrl-C on Windows, and to a notebook's interrupt.
        while not wait([outcome], timeout=0.2).done:
            pass
    except BaseException:
        outcome.cancel()
        wait([ended], timeout=_WIND_DOWN_SECONDS)
        raise
    return outcome.result()


def _background_loop() -> asyncio.AbstractEventLoop:
    """One loop for the life of the process, since model clients keep connections tied to their first."""
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=loop.run_forever, name="backsearch-backtest", daemon=True).start()
        else:
            loop.close()
    return _loops[os.getpid()]
