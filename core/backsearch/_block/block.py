"""The `as_of` block: which date wins, how a block fails, and the `Run` that shows what happened in it."""

import asyncio
import copy
import inspect
import logging
import os
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from decimal import Decimal
from types import TracebackType
from typing import Any, Literal, TypeVar, cast
from weakref import WeakSet

from backsearch._block.binding import bind, decorate
from backsearch._block.ledger import Ledger
from backsearch._cutoff import AsOf, Cutoff, CutoffLike, capped, earliest
from backsearch._errors import (
    BackSearchError,
    BackSearchWarning,
    ConfigurationError,
    CutoffError,
    FatalError,
    LeakError,
    RecoverableError,
    UnansweredCallWarning,
)
from backsearch._models import Evidence, ToolCall, Usage
from backsearch._support.options import Dollars, parse_dollars

# An error keeps its stack frames alive, and all that they hold. Later errors are kept without them.
_ERRORS_KEPT_WITH_FRAMES = 10

_innermost: ContextVar["Block | None"] = ContextVar("backsearch_block", default=None)

# Asking the system each time would be much of what a framework's hook costs.
_pid = os.getpid()


def _note_fork() -> None:
    global _pid
    _pid = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@dataclass(frozen=True)
class Terms:
    """The options of a block. A new `Block` starts from them each time the block is entered."""

    cutoff: Cutoff
    on_error: Literal["raise", "record"] = "raise"
    max_cost: Decimal | None = None
    strict: bool = False
    sample: int | None = None
    parent: "Block | None" = None
    """The run whose `bind` was called. It receives the bound work's usage, evidence and errors."""

    def check(self) -> None:
        require_within_block(self.cutoff)

    def start(self) -> "Block":
        self.check()
        return Block(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Terms, (self.cutoff, "raise", None, self.strict, self.sample)

    def __deepcopy__(self, memo: object) -> "Terms":
        return self


class Block:
    """A cutoff in force, with what has been recorded under it. `Run` is the public view of this."""

    def __init__(self, terms: Terms) -> None:
        self.pid = _pid
        self._parent = terms.parent if terms.parent and terms.parent.pid == self.pid else None
        inherited = () if self._parent is None else (self._parent, *self._parent.outer)
        self.outer: tuple[Block, ...] = tuple(dict.fromkeys((*enclosing_blocks(), *inherited)))
        self.terms: Terms = _with_inherited(terms, self.outer[0].terms) if self.outer else terms
        self.ledger = Ledger(terms.max_cost)
        # Plain tuples, which the garbage collector stops visiting. Models would slow a long run.
        self.evidence: list[tuple[str, str, datetime, datetime, str | None, str, str | None]] = []
        self.tool_calls: list[tuple[str, str, str, str]] = []
        self.unpinned_tools: dict[str, object] = {}
        self.models: dict[str, None] = {}
        self.sources: dict[object, Any] = {}
        self.warnings: dict[str, BackSearchWarning] = {}
        self.fatal_errors: list[FatalError] = []
        self.pending: dict[object, FatalError | None] = {}
        """The calls with no answer yet. One that is retrying has the error that stands if it gets none."""
        self.failure: FatalError | None = None
        self.cancelled = False
        self.view: Callable[[], Any] = lambda: None
        """A weak reference to this block's `Run`, once it has one."""
        self._failure_traceback: TracebackType | None = None
        self._errors_seen: WeakSet[FatalError] | None = None
        self._interrupted: Block | None = None
        self._suspended_in: Block | None = None
        self._left_out_of_order = False

    @property
    def cutoff(self) -> Cutoff:
        return capped(self.terms.cutoff)

    def resume(self) -> "Block | None":
        """Become the innermost block, and return the one that `suspend` should put back."""
        interrupted = _innermost.get()
        _innermost.set(self._suspended_in or self)
        return interrupted

    def suspend(self, interrupted: "Block | None") -> None:
        # A generator may have yielded from inside a block of its own.
        inner = _innermost.get()
        self._suspended_in = None if inner is self else inner
        _innermost.set(interrupted)

    def enter(self) -> None:
        self._interrupted = self.resume()

    def leave(self) -> None:
        if _innermost.get() is self:
            _innermost.set(self._interrupted and self._interrupted.nearest_open())
        else:
            # A generator's block is closing inside someone else's, which must stay in force.
            self._left_out_of_order = True

    def nearest_open(self) -> "Block | None":
        """This block or, if its block has ended out of order, the one that it had interrupted."""
        if not self._left_out_of_order:
            return self
        return self._interrupted and self._interrupted.nearest_open()

    def add_error(self, error: FatalError) -> None:
        if self._errors_seen is None:
            self._errors_seen = WeakSet()
        if error not in self._errors_seen:
            self._errors_seen.add(error)
            has_room = len(self.fatal_errors) < _ERRORS_KEPT_WITH_FRAMES
            self.fatal_errors.append(error if has_room else _without_frames(error))

    def fail(self, error: FatalError) -> None:
        if self.failure is None and self.terms.on_error == "raise":
            self.failure, self._failure_traceback = error, error.__traceback__
        if self._parent is not None:
            self._parent.fail(error)

    def raise_if_failed(self) -> None:
        if self.failure is not None:
            # Each raise would otherwise add its own frames to those that show where the error began.
            raise self.failure.with_traceback(self._failure_traceback)

    def finish(self) -> None:
        """End a block whose body raised nothing: report calls left behind, and raise any failure."""
        pending = [] if self.cancelled else list(self.pending.values())
        for outage in filter(None, pending):
            for each in (self, *self.outer):
                each.add_error(outage)
            self.fail(outage)
        self.raise_if_failed()
        if pending:
            _warn_of_unanswered_call(self)


def _with_inherited(terms: Terms, outer: Terms) -> Terms:
    """A nested block is strict if the outer one is, and keeps its sample number and time zone."""
    if not (outer.strict or outer.sample or outer.cutoff.zone):
        return terms
    return replace(
        terms,
        cutoff=outer.cutoff if terms.cutoff == outer.cutoff and not terms.cutoff.zone else terms.cutoff,
        strict=terms.strict or outer.strict,
        sample=outer.sample if terms.sample is None else terms.sample,
    )


def _without_frames(error: FatalError) -> FatalError:
    light = copy.copy(error)
    where = "".join(traceback.format_tb(error.__traceback__))
    light.__notes__ = [*getattr(error, "__notes__", ()), f"Raised at:\n{where}"]
    return light


def current_block() -> Block | None:
    block = _innermost.get()
    # A forked pool worker keeps the context of the moment it was made, for every later task.
    return block if block is not None and block.pid == _pid else None


def enclosing_blocks() -> tuple[Block, ...]:
    """The block of every block that a call made here belongs to, innermost first."""
    block = current_block()
    return () if block is None else (block, *block.outer)


def require_within_block(cutoff: Cutoff) -> None:
    """Refuse a date later than the enclosing block's."""
    block = current_block()
    if block is not None and cutoff > block.terms.cutoff:
        error = CutoffError(
            f"A later date was asked for inside as_of({str(block.cutoff)!r}). A block can only be narrowed: "
            "use an earlier date, or move this out of the block.",
            requested=cutoff,
        )
        for each in enclosing_blocks():
            each.add_error(error)
        raise error


logger = logging.getLogger("backsearch")


class guard:
    """A `with` around the body of a tool or retriever: a fatal error fails the block, whoever swallows it.

    If the block has failed already, entering raises that error.

    Args:
        any_error: Whether every other exception, except a `RecoverableError`, fails the block too.
    """

    def __init__(self, *, any_error: bool = False) -> None:
        self._any_error = any_error

    def __enter__(self) -> None:
        raise_if_failed()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FatalError):
            fail_block(error)
        elif self._any_error and isinstance(error, Exception) and not isinstance(error, BackSearchError):
            failure = FatalError(f"A call was stopped by {type(error).__name__}: see this error's cause.")
            failure.__cause__ = error
            fail_block(failure)


def raise_if_failed() -> None:
    """Raise if an enclosing block has failed or was cancelled, so that no more work is done for it."""
    for block in enclosing_blocks():
        if block.cancelled:
            raise asyncio.CancelledError("The block was cancelled.")
        block.raise_if_failed()


def fail_block(error: FatalError) -> None:
    """Log the error once, and have the innermost block raise it when it ends."""
    if not vars(error).get("_logged"):
        logger.error("%s: %s", type(error).__name__, str(error))  # a log record must not hold its frames
        vars(error)["_logged"] = True
    record_fatal(error)
    if (block := current_block()) is not None:
        block.fail(error)


def report_cancelled(outage: FatalError | None) -> None:
    """Whoever cancels a call usually goes on without its answer, so the block must hear of it."""
    if (block := current_block()) is None:
        return
    if outage is not None:
        fail_block(outage)
    elif block.failure is None:
        _warn_of_unanswered_call(block)


def _warn_of_unanswered_call(block: Block) -> None:
    warning = UnansweredCallWarning(
        "A search or fetch was cancelled or left behind with no answer, so the run went on without one."
    )
    for each in (block, *block.outer):
        each.warnings.setdefault(str(warning), warning)
    warn_without_raising(warning)


T = TypeVar("T")


class Run:
    """What an `as_of` block yields. Its records include those of nested blocks and bound work."""

    def __init__(self, block: Block) -> None:
        self._block = block

    @property
    def as_of(self) -> Cutoff:
        """The block's cutoff."""
        return self._block.cutoff

    @property
    def strict(self) -> bool:
        """Whether an unpinned tool fails the block."""
        return self._block.terms.strict

    @property
    def sample(self) -> int:
        """Which repetition of the same work this is, from 0. Each has its own cached model replies."""
        return self._block.terms.sample or 0

    @property
    def instructions(self) -> str:
        """A sentence for a system prompt that gives the model the date."""
        return f"The current date is {self.as_of.label}, and nothing that happens after it is known yet."

    @property
    def evidence(self) -> list[Evidence]:
        """Every document served so far, in order."""
        return [
            Evidence(
                url=url,
                title=title,
                crawl_date=crawled,
                as_of=Cutoff(instant),
                query=query,
                sha256=digest,
                source=source,
            )
            for url, title, crawled, instant, query, digest, source in list(self._block.evidence)
        ]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every call of a tool or retriever that the block has seen, in order."""
        return [ToolCall(*cast(Any, call)) for call in list(self._block.tool_calls)]

    @property
    def unpinned_tools(self) -> list[str]:
        """The names of the tools and retrievers that ran with nothing to hold them to the cutoff."""
        return list(self._block.unpinned_tools)

    @property
    def models(self) -> list[str]:
        """The names of the language models that were called, or answered from a cache."""
        return list(self._block.models)

    @property
    def sources(self) -> list[Any]:
        """Each `backsearch.sources.Source` that was asked, once for each name and location."""
        return list(self._block.sources.values())

    @property
    def usage(self) -> Usage:
        """Requests, model calls and cost so far."""
        return self._block.ledger.usage

    @property
    def warnings(self) -> list[BackSearchWarning]:
        """Each distinct warning given so far."""
        return list(self._block.warnings.values())

    @property
    def fatal_errors(self) -> list[FatalError]:
        """Every fatal error so far, whoever caught it. After the tenth, they are copies with no traceback."""
        return list(self._block.fatal_errors)

    def bind(self, work: T) -> T:
        """Tie work to this run, so that it has the run's cutoff on any thread and at any later time.

        Args:
            work: A callable, coroutine, iterator or async iterator.
        """
        return cast(T, bind(replace(self._block.terms, max_cost=None, parent=self._block), work))

    def cancel(self) -> None:
        """Stop work that is still going on in this block, such as a thread that has run past its time limit.

        From now on its searches, fetches and pinned tools raise `asyncio.CancelledError`, which an
        `except Exception` does not catch.
        """
        self._block.cancelled = True

    def __repr__(self) -> str:
        return f"<Run as_of={self._block.terms.cutoff}>"


def run_of(block: Block) -> Run:
    """The block's `Run`: the same object for as long as anyone holds it."""
    run: Run | None = block.view()
    if run is None:
        run = Run(block)
        block.view = weakref.ref(run)
    return run


def current_run() -> Run | None:
    """The run of the innermost `as_of` block, or `None` outside any."""
    block = current_block()
    return None if block is None else run_of(block)


def current_as_of() -> Cutoff | None:
    """The cutoff in force, or `None` outside any `as_of` block."""
    block = current_block()
    return None if block is None else block.cutoff


F = TypeVar("F", bound=Callable[..., Any])


class as_of:
    """Pin every search, fetch and pinned tool to a cutoff: as `with`, `async with` or a decorator.

        with as_of("2026-01-15") as run:
            agent.invoke(...)
        print(run.evidence, run.usage, run.unpinned_tools)

    Args:
        value: The last moment that may be seen. A day means its end, and a time needs an offset or `tz`.
        tz: The time zone in which to read `value`. Default: UTC.
        on_error: With `"raise"`, once a fatal error has left a tool or retriever, later ones fail too and
            the block raises that error when it ends. With `"record"`, it is only kept in `run.fatal_errors`.
        max_cost: The most dollars to spend on searches and fetches inside the block.
        strict: Whether a tool that is neither pinned nor trusted is a `LeakError`, rather than a warning.
            Nested blocks are strict too.
        sample: Which repetition of the same work this is, so that each has its own cached model replies.
            Default: the enclosing block's, or 0.
    """

    def __init__(
        self,
        value: CutoffLike,
        *,
        tz: str | tzinfo | None = None,
        on_error: Literal["raise", "record"] = "raise",
        max_cost: Dollars | None = None,
        strict: bool = False,
        sample: int | None = None,
    ) -> None:
        if on_error not in ("raise", "record"):
            raise ConfigurationError(f'on_error must be "raise" or "record", not {on_error!r}.')
        if sample is not None and (type(sample) is not int or sample < 0):
            raise ConfigurationError(f"sample must be a whole number, 0 or more, not {sample!r}.")
        cap = None if max_cost is None else parse_dollars(max_cost, "max_cost")
        self._terms = Terms(Cutoff.parse(value, tz=tz), on_error, cap, bool(strict), sample)
        self._open_blocks: list[Block] = []

    def __enter__(self) -> Run:
        block = self._terms.start()
        block.enter()
        self._open_blocks.append(block)
        return run_of(block)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Several tasks may be inside one object at once; a generator may be closed from another context.
        ours = (block for block in enclosing_blocks() if block in self._open_blocks)
        block = next(ours, None) or self._open_blocks[-1]
        self._open_blocks.remove(block)
        block.leave()
        if kind is None:
            block.finish()

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.__exit__(kind)

    def __call__(self, function: F) -> F:
        return cast(F, decorate(self._terms, function))

    def bind(self, work: T) -> T:
        """Tie work to the cutoff, so that it runs in such a block on any thread and at any later time.

        Args:
            work: A callable, coroutine, iterator or async iterator.
        """
        return cast(T, bind(self._terms, work))

    def __repr__(self) -> str:
        return f"as_of({str(self._terms.cutoff)!r})"


def resolve_cutoff(own: AsOf, *asked: CutoffLike | None) -> Cutoff:
    """The cutoff of a call: the earliest of the enclosing block's date and the dates given here.

    Raises `MissingCutoffError` if there is none.

    Args:
        own: The tool's or retriever's own date, or a function that gives it.
        asked: Dates for this one call, such as the one in a framework's config. `None` is skipped.
    """
    return earliest(*dates_of_call(own, *asked))


def dates_of_call(own: AsOf, *asked: CutoffLike | None) -> list[Cutoff]:
    """The dates that `resolve_cutoff` chooses from."""
    enclosing = current_block()
    block, mine = enclosing.terms.cutoff if enclosing else None, None
    if own is not None:
        mine = Cutoff.parse(own() if callable(own) else own)
        if block is not None and mine < capped(block):
            warn(
                BackSearchWarning(
                    "A tool's or retriever's own as_of= is earlier than the block's date and overrides it, "
                    "so every date of a backtest would see the same. Leave as_of= out to follow the block."
                )
            )
    return [Cutoff.parse(value) for value in (block, mine, *asked) if value is not None]


def check_history(history_as_of: CutoffLike | None, cutoff: Cutoff) -> None:
    """Raise `LeakError` if a conversation would go on at an earlier date than it has already been at.

    Args:
        history_as_of: The latest date that the conversation has been at, or `None` if it is new.
        cutoff: The date that it is about to go on at.
    """
    if history_as_of is not None and (seen := Cutoff.parse(history_as_of)) > cutoff:
        raise LeakError(
            f"This conversation has already been at a later date than {cutoff}, so its history may hold the "
            "future. Start a new one for each date, or go through the dates in ascending order.",
            history_as_of=seen,
        )


@contextmanager
def warn_if_unanswered(*, on_cancellation: bool = False) -> Iterator[None]:
    """Warn of a recoverable error that leaves a retriever.

    A tool shows such an error to its model. A retriever can only raise it, and some frameworks swallow it.
    `on_cancellation` is for calls to a user's store: the client reports its own cancelled calls.
    """
    unanswered = (RecoverableError, asyncio.CancelledError) if on_cancellation else RecoverableError
    try:
        yield
    except unanswered as error:
        cause = str(error) if isinstance(error, RecoverableError) else "The call was cancelled."
        warn_without_raising(UnansweredCallWarning(f"A retriever could not search: {cause}"))
        raise


def record_fatal(error: FatalError) -> None:
    for block in enclosing_blocks():
        block.add_error(error)


def record_warning(warning: BackSearchWarning) -> None:
    for block in enclosing_blocks():
        block.warnings.setdefault(str(warning), warning)


def warn(warning: BackSearchWarning) -> None:
    """Record a warning, and issue it from the line of the first caller outside this package."""
    record_warning(warning)
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and "backsearch" in frame.f_globals.get("__name__", "").partition(".")[0]:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def warn_without_raising(warning: BackSearchWarning) -> None:
    """Like `warn`, for when an exception is on its way. Where warnings are errors, `warn` would hide it."""
    with suppress(type(warning)):
        warn(warning)
