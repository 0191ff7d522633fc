"""Running sync code from async code and the reverse, on threads that never hold up the interpreter's exit."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

_WIND_DOWN_SECONDS = 5
_loops: dict[int, asyncio.AbstractEventLoop] = {}


async def call_in_thread(function: Callable[[], T]) -> T:
    """Call a function on a thread of its own. Cancelling ends the wait, but cannot end the thread.

    A pool would not do: each function that hung would take one of its threads for good.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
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
    ended: Future[None] = Future()

    async def signalled() -> T:
        try:
            return await coroutine
        finally:
            ended.set_result(None)

    outcome = asyncio.run_coroutine_threadsafe(signalled(), _background_loop())
    try:
        # A wait with no timeout ignores Ctrl-C on Windows, and a notebook's interrupt.
        while not wait([outcome], timeout=0.2).done:
            pass
    except BaseException:
        outcome.cancel()
        wait([ended], timeout=_WIND_DOWN_SECONDS)
        raise
    return outcome.result()


def _background_loop() -> asyncio.AbstractEventLoop:
    """One loop for the whole process, since a model client's connections work only on their own loop."""
    if os.getpid() not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(os.getpid(), loop) is loop:
            threading.Thread(target=loop.run_forever, name="backsearch-backtest", daemon=True).start()
        else:
            loop.close()
    return _loops[os.getpid()]
