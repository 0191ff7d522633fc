"""Event loops on background threads, and the one of them in each process that carries every request.

Callers may be threads, or loops that come and go or are blocked by a sync call. Since slots, reservations
and shared requests are all held on that loop, no caller can stall another, and connections outlive
`asyncio.run`.
"""

import asyncio
import os
import selectors
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")

# An endless wait cannot be interrupted by Ctrl-C on Windows.
_POLL_SECONDS = 0.1

setting_up = threading.RLock()
"""Held around the imports of a first request. A fork waits for it, or its child would hang on their locks."""


class _Workers(ThreadPoolExecutor):
    """For name lookups and files. At exit Python shuts pools down while other threads still run."""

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
    """Takes ready sockets a few at a time. Taken all at once, each reply waits for the rest at every step."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        ready = super().select(timeout)
        # Only epoll lists the rest first next time. With another selector they could starve.
        return ready[: 2 + len(ready) // 12] if sys.platform == "linux" else ready


class _Job(Generic[T]):
    """Work that an async caller has handed over, and the future on its own loop that it waits on."""

    task: asyncio.Task[T]

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self.work = work
        self.context = copy_context()
        self.finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class BackgroundLoop:
    """A loop on a daemon thread. It lasts, since connections work only on the loop that opened them."""

    def __init__(self, name: str, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop = loop or asyncio.new_event_loop()
        threading.Thread(target=self._serve, name=f"backsearch-{name}", daemon=True).start()

    def _serve(self) -> None:
        # This frame is never unwound, even in a forked child. So it keeps the child from finalising
        # the loop and its connections, whose sockets are still its parent's.
        self._loop.run_forever()

    def run(
        self, work: Coroutine[Any, Any, T], check: Callable[[], None] | None = None, wind_down: float = 0
    ) -> T:
        """Wait for the work, whether or not this thread is running a loop.

        It is cancelled at Ctrl-C or when `check` raises, and then has `wind_down` seconds to end.
        """
        ended = threading.Event()

        async def signalled() -> T:
            try:
                return await work
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(signalled() if wind_down else work, self._loop)
        try:
            while not wait([future], _POLL_SECONDS).done:
                if check is not None:
                    check()
        except BaseException:
            future.cancel()
            ended.wait(wind_down)
            raise
        return future.result()


class IOThread(BackgroundLoop):
    """The loop that carries requests, with the objects that they share."""

    def __init__(self, *, is_forked: bool) -> None:
        # Not new_event_loop(): a policy set by uvloop or nest_asyncio is meant for the program's own loops.
        super().__init__("io", asyncio.SelectorEventLoop(_FewAtATime()))
        self.is_forked = is_forked
        self._loop.set_default_executor(_Workers(thread_name_prefix="backsearch"))
        self._shared: dict[tuple[Hashable, ...], Any] = {}
        self._submitted: deque[_Job[Any]] = deque()
        self._is_start_scheduled = False
        self._running: dict[asyncio.Task[Any], asyncio.Future[None]] = {}
        self._to_wake: defaultdict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = defaultdict(list)

    def shared(self, kind: Callable[..., T], *arguments: Hashable) -> T:
        """The one `kind(*arguments)` of this process."""
        key = (kind, *arguments)
        if key not in self._shared:
            self._shared.setdefault(key, kind(*arguments))
        return cast(T, self._shared[key])

    async def arun(self, work: Coroutine[Any, Any, T]) -> T:
        """Await the work. Jobs cross between threads in batches, since each wake-up costs a system call.

        With `run_coroutine_threadsafe`, a tool call at 256 in flight took a sixth more processor time.
        """
        job = _Job(work)
        self._submitted.append(job)
        try:
            if not self._is_start_scheduled:
                self._is_start_scheduled = True
                self._loop.call_soon_threadsafe(self._start_submitted)
            await job.finished
        except BaseException:
            self._loop.call_soon_threadsafe(self._cancel, job)
            raise
        return job.task.result()

    # The rest runs on this thread.

    def _start_submitted(self) -> None:
        self._is_start_scheduled = False
        while self._submitted:
            job = self._submitted.popleft()
            job.task = self._loop.create_task(job.work, context=job.context)
            self._running[job.task] = job.finished
            job.task.add_done_callback(self._note_finished, context=job.context)

    def _cancel(self, job: _Job[Any]) -> None:
        self._start_submitted()
        job.task.cancel()

    def _note_finished(self, task: asyncio.Task[Any]) -> None:
        finished = self._running.pop(task)
        if not task.cancelled():
            task.exception()  # a caller that has left will not read it, and asyncio would log that
        if not self._to_wake:
            self._loop.call_soon(self._wake_callers)
        self._to_wake[finished.get_loop()].append(finished)

    def _wake_callers(self) -> None:
        while self._to_wake:
            loop, futures = self._to_wake.popitem()
            with suppress(RuntimeError):  # that loop has closed
                loop.call_soon_threadsafe(_set_finished, futures)


def _set_finished(futures: list[asyncio.Future[None]]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)


_thread: IOThread | None = None
_is_forked = False


def current() -> IOThread:
    """This process's I/O thread, which starts when it is first needed."""
    global _thread
    if _thread is None:
        with setting_up:
            _thread = _thread or IOThread(is_forked=_is_forked)
    return _thread


def background_loop(name: str) -> BackgroundLoop:
    """This process's loop of that name, for users' coroutines, which might block the I/O thread."""
    with setting_up:
        return current().shared(BackgroundLoop, name)


def _start_afresh() -> None:
    global _thread, _is_forked, setting_up
    _thread, _is_forked, setting_up = None, True, threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: setting_up.acquire(),
        after_in_parent=lambda: setting_up.release(),
        after_in_child=_start_afresh,
    )
