"""Carrying a cutoff into work that runs later or elsewhere."""

import functools
import inspect
import itertools
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from backsearch._block.block import Block, dated_block
from backsearch._block.dates import require_within
from backsearch._block.failing import finish
from backsearch._block.settings import BlockSettings


@dataclass(frozen=True)
class Opener:
    """Opens a new block each time that `as_of` is entered, or that bound work runs."""

    settings: BlockSettings
    parent: Block | None = None
    """The block whose `run.bind` was called. It receives the bound work's usage, evidence and errors."""
    sent_by: tuple[str | None, tuple[int, ...]] | None = None
    """In a copy that was sent to another process: the name of the run that sent it, and the copy's number."""
    _blocks_opened: Iterator[int] = field(default_factory=itertools.count, compare=False)

    def check(self) -> None:
        """Refuse to run inside a block with an earlier cutoff."""
        require_within(dated_block(), self.settings.cutoff)

    def open(self) -> "Block":
        self.check()
        block, sent_by = Block(self.settings, self.parent), self.sent_by
        if (
            self.parent is not None and block.parent is None
        ):  # a forked child, which got this without pickling
            sent_by = recording_block(self.parent).name, (os.getpid(),)
        if sent_by is not None:
            # Processes cannot count their identical calls together, so each job records its own.
            block.name, block.job = sent_by[0], (*sent_by[1], next(self._blocks_opened))
        return block

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process cannot reach the parent block, so its errors have to be raised there.
        sent_by = self.sent_by
        if self.parent is not None:
            sender = recording_block(self.parent)
            sent_by = sender.name, (*sender.job, next(sender.jobs_sent))
        return Opener, (replace(self.settings, on_error="raise", max_cost=None), None, sent_by)

    def __deepcopy__(self, memo: object) -> "Opener":
        return self


def recording_block(block: Block) -> Block:
    """Return the block whose recording holds this one's calls: a cell, a job, or else the outermost."""
    return next((each for each in (block, *block.outer) if each.name is not None or each.job), block.root)


def bind(opener: Opener, work: Any) -> Any:
    """Wrap `work` so that it runs in a block of its own."""
    if inspect.iscoroutine(work):
        return _await(opener, work)
    if isinstance(work, AsyncIterator):
        return _async_generator_function(opener, lambda: work)()
    if isinstance(work, Iterator):
        return _iterate(opener, lambda: work)
    if not callable(work):
        raise TypeError(
            f"bind() takes a callable, coroutine, iterator or async iterator, not {type(work).__name__}. "
            "A task or future has already started, with the cutoff it had then."
        )
    bound = _BoundCallable(_acall if inspect.iscoroutinefunction(work) else _call, opener, work)
    return functools.update_wrapper(bound, work, updated=())


class _BoundCallable(functools.partial[Any]):
    """What `bind` makes of a callable. It is a partial so that `inspect` sees whether it is async."""

    def __reduce__(self) -> tuple[Any, ...]:
        return bind, self.args


class _BoundHandle:
    """Stands in for work that a bound call has started, such as a LlamaIndex handler, until it is awaited."""

    def __init__(self, started: Awaitable[Any], block: Block) -> None:
        self._started = started
        self._block = block

    def __getattr__(self, name: str) -> Any:
        return getattr(self._started, name)

    def __await__(self) -> Generator[Any, None, Any]:
        try:
            result = yield from self._started.__await__()
        except Exception as error:
            finish(self._block, error)
            raise
        finish(self._block)
        return result


def decorate(opener: Opener, function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `bind`, but gives a real function of the same kind, which works as a method too."""
    if inspect.isclass(function) or not callable(function):
        raise TypeError("as_of(...) decorates functions, coroutine functions and generator functions.")

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        return await _acall(opener, function, *args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _iterate(opener, function, *args, **kwargs))

    def plain(*args: Any, **kwargs: Any) -> Any:
        return _call(opener, function, *args, **kwargs)

    if inspect.isasyncgenfunction(function):
        return functools.wraps(function)(_async_generator_function(opener, function))
    if inspect.isgeneratorfunction(function):
        return functools.wraps(function)(generator)
    return functools.wraps(function)(coroutine if inspect.iscoroutinefunction(function) else plain)


@contextmanager
def _inside(block: Block) -> Iterator[None]:
    """Run one step of bound work in its block, and end the block if the step raises."""
    interrupted = block.resume()
    try:
        yield
    except (StopIteration, StopAsyncIteration):
        raise
    except BaseException as error:
        finish(block, error)
        raise
    finally:
        block.suspend(interrupted)


def _end_call(block: Block, result: Any) -> Any:
    """End a call's block. If it returned a coroutine, generator or handle, bind that unfinished work."""
    block.raise_if_failed()
    if inspect.iscoroutine(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        sent_by = (block.name, block.job) if block.job else None
        return bind(Opener(block.settings, block.parent, sent_by), result)
    # asyncio's own functions take only its own tasks and futures.
    if inspect.isawaitable(result) and type(result).__module__ != "_asyncio":
        return _BoundHandle(result, block)
    if not inspect.isawaitable(result):
        finish(block)
    return result


def _call(opener: Opener, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    block = opener.open()
    with _inside(block):
        result = function(*args, **kwargs)
    return _end_call(block, result)


async def _acall(
    opener: Opener, function: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any
) -> Any:
    block = opener.open()
    with _inside(block):
        result = await function(*args, **kwargs)
    return _end_call(block, result)


async def _await(opener: Opener, coroutine: Any) -> Any:
    try:
        return await _acall(opener, lambda: coroutine)
    finally:
        coroutine.close()  # it never started if its date was refused


def _iterate(
    opener: Opener, make: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Generator[Any, Any, Any]:
    """Run each step of an iterator in the block, and leave its consumer outside the block in between."""
    block = opener.open()
    iterator = make(*args, **kwargs)
    step: Callable[[], Any] = iterator.__next__
    while True:
        try:
            with _inside(block):
                item = step()
                if block.failure is not None:  # now, since the consumer may not read to the end
                    getattr(iterator, "close", lambda: None)()
                    block.raise_if_failed()
        except StopIteration as stop:
            result = stop.value
            break
        try:
            sent = yield item
            opener.check()  # the consumer may have entered an earlier block meanwhile
        except BaseException as thrown:
            if not hasattr(iterator, "throw"):
                raise
            step = functools.partial(iterator.throw, thrown)
        else:
            step = iterator.__next__ if sent is None else functools.partial(iterator.send, sent)
    finish(block)
    return result


def _async_generator_function(opener: Opener, make: Callable[..., Any]) -> Callable[..., Any]:
    """Return the async form of `_iterate`. This is a factory, as async generators have no `yield from`."""

    async def iterate(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        block = opener.open()
        iterator = make(*args, **kwargs)
        step: Callable[[], Awaitable[Any]] = functools.partial(_first_step, iterator)
        while True:
            try:
                with _inside(block):
                    item = await step()
                    if block.failure is not None:
                        if hasattr(iterator, "aclose"):
                            await iterator.aclose()
                        block.raise_if_failed()
            except StopAsyncIteration:
                break
            try:
                sent = yield item
                opener.check()
            except BaseException as thrown:
                if not hasattr(iterator, "athrow"):
                    raise
                step = functools.partial(iterator.athrow, thrown)
            else:
                step = iterator.__anext__ if sent is None else functools.partial(iterator.asend, sent)
        finish(block)

    return iterate


def _first_step(iterator: AsyncIterator[Any]) -> Awaitable[Any]:
    """Start a generator unknown to the event loop. Our wrapper closes it, so the loop must not do so too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return iterator.__anext__()
    finally:
        sys.set_asyncgen_hooks(*hooks)
