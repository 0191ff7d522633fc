"""The one event loop per process that carries every request.

Callers may be threads, or loops that come and go or are blocked by a sync call. Since slots, reservations
and shared requests are all held on this loop, no caller can stall another, and connections outlive
`asyncio.run`.
"""

import asyncio
import ctypes
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()


def io_loop() -> asyncio.AbstractEventLoop:
    global _loop
    if _loop is None:
        with _starting:
            if _loop is None:
                # Named outright: a policy set by uvloop or nest_asyncio is meant for the program's own loops.
                loop = asyncio.SelectorEventLoop()
                threading.Thread(target=loop.run_forever, name="backsearch-io", daemon=True).start()
                _loop = loop
    return _loop


def run(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, io_loop())
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, stop retrying and spending


async def arun(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, io_loop()))


def abandon(inherited: object) -> None:
    """Keep a forked child from ever finalising an object whose sockets or locks are still its parent's."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _start_afresh() -> None:
    global _loop, _starting
    abandon(_loop)
    _loop, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
