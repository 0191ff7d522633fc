"""The one event loop per process that carries every request.

Callers may be threads, or loops that come and go or are blocked by a sync call. Since slots, reservations
and shared requests are all held on this loop, no caller can stall another, and connections outlive
`asyncio.run`.
"""

import asyncio
import ctypes
import os
import selectors
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class _Job(Generic[T]):
    __slots__ = ("context", "task", "waiter", "work")
    task: asyncio.Task[T]

    def __init__(
        self, work: Coroutine[Any, Any, T], waiter: "asyncio.Future[None] | threading.Event"
    ) -> None:
        self.work = work
        self.waiter = waiter
        self.context = copy_context()


class _Workers(ThreadPoolExecutor):
    """For name lookups and the cache file. Python shuts pools down while other threads still run."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        with suppress(RuntimeError):
            return super().submit(fn, *args, **kwargs)
        done: Future[T] = Future()
        try:
            done.set_result(fn(*args, **kwargs))
        except Exception as error:
            done.set_exception(error)
        return done


class _FewAtATime(selectors.DefaultSelector):
    """Replies that are all taken at once move in step, each waiting for the whole batch at every stage."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(timeout)
        # Only epoll lists the rest first next time; with another selector they could starve.
        return ready[: 2 + len(ready) // 12] if sys.platform == "linux" else ready


class _IOThread:
    """Work crosses threads in batches: `run_coroutine_threadsafe` pays two wake-ups for every call."""

    def __init__(self) -> None:
        # Named outright: a policy set by uvloop or nest_asyncio is meant for the program's own loops.
        self._loop = asyncio.SelectorEventLoop(_FewAtATime())
        self._loop.set_default_executor(_Workers(thread_name_prefix="backsearch"))
        self._submitted: deque[_Job[Any]] = deque()
        self._wake_up_sent = False
        self._waiters: dict[asyncio.Task[Any], asyncio.Future[None] | threading.Event] = {}
        self._to_wake: defaultdict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = defaultdict(list)
        threading.Thread(target=self._loop.run_forever, name="backsearch-io", daemon=True).start()

    def submit(self, job: _Job[Any]) -> None:
        self._submitted.append(job)
        if not self._wake_up_sent:
            try:
                self._wake_up_sent = True
                self._loop.call_soon_threadsafe(self._start_submitted)
            except BaseException:  # Ctrl-C just here must not leave later jobs unannounced
                self._wake_up_sent = False
                raise

    def cancel(self, job: _Job[Any]) -> None:
        self._loop.call_soon_threadsafe(self._cancel, job)

    def _cancel(self, job: _Job[Any]) -> None:
        self._start_submitted()
        job.task.cancel()

    def _start_submitted(self) -> None:
        self._wake_up_sent = False
        while self._submitted:
            job = self._submitted.popleft()
            job.task = self._loop.create_task(job.work, context=job.context)
            self._waiters[job.task] = job.waiter
            job.task.add_done_callback(self._finished, context=job.context)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # a caller that has left will not, and asyncio would log it
        waiter = self._waiters.pop(task)
        if isinstance(waiter, threading.Event):
            waiter.set()
            return
        if not self._to_wake:
            self._loop.call_soon(self._wake_callers)
        self._to_wake[waiter.get_loop()].append(waiter)

    def _wake_callers(self) -> None:
        while self._to_wake:
            loop, waiters = self._to_wake.popitem()
            with suppress(RuntimeError):  # that loop has closed
                loop.call_soon_threadsafe(_wake, waiters)


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


_thread: _IOThread | None = None
_starting = threading.Lock()


def _started() -> _IOThread:
    global _thread
    if _thread is None:
        with _starting:
            _thread = _thread or _IOThread()
    return _thread


def run(work: Coroutine[Any, Any, T]) -> T:
    thread, job = _started(), _Job(work, done := threading.Event())
    thread.submit(job)
    try:
        done.wait()
    except BaseException:
        thread.cancel(job)  # after Ctrl-C, stop retrying and spending
        raise
    return job.task.result()


async def arun(work: Coroutine[Any, Any, T]) -> T:
    thread, job = _started(), _Job(work, done := asyncio.get_running_loop().create_future())
    thread.submit(job)
    try:
        await done
    except BaseException:
        thread.cancel(job)
        raise
    return job.task.result()


def abandon(inherited: object) -> None:
    """Keep a forked child from ever finalising an object whose sockets are still its parent's."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _start_afresh() -> None:
    global _thread, _starting
    abandon(_thread)
    _thread, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
