"""The `as_of` block: which date wins, how a block fails, and the `Run` that shows what happened in it."""

import asyncio
import copy
import inspect
import logging
import os
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import date, tzinfo
from types import TracebackType
from typing import Any, Literal, TypeVar, Unpack, cast

from backsearch._block.binding import bind, decorate
from backsearch._block.ledger import Ledger
from backsearch._block.terms import BlockOptions, Terms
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

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

logger = logging.getLogger("backsearch")

# An error keeps its stack frames alive, and all that they hold. Later errors are kept without them.
_ERRORS_KEPT_WITH_FRAMES = 10

innermost: ContextVar["Block | None"] = ContextVar("backsearch_block", default=None)
thread_starter: ContextVar["Block | None"] = ContextVar("backsearch_thread_starter", default=None)
"""The block that started this thread. It seals the thread, but gives it no date to search at."""

on_outermost_block: list[Callable[[], None]] = []
"""Called as each outermost block begins. The gateway, which is a layer above, puts its hooks in here."""

# Asking the system each time would be much of what a hook costs.
_pid = os.getpid()


def _note_fork() -> None:
    global _pid
    _pid = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class as_of:
    """Seal a run at a cutoff: as `with`, `async with` or a decorator.

        with as_of("2026-01-15") as run:
            agent.invoke(...)
        print(run.evidence, run.usage)

    Searches, fetches and pinned tools keep to the cutoff. Any other tool or HTTP request is a `LeakError`,
    and so is a request that would let a model search, read a later conversation or see the real date. An
    inner block inherits the options from `strict` on, and cannot loosen a strict or an offline block.

    Args:
        value: The last moment that may be seen. A day means its end, and a time needs an offset or `tz`.
        tz: The time zone in which to read `value`. Default: UTC.
        on_error: With `"raise"`, a fatal error fails the block even if something swallows it. With
            `"record"`, it is only kept in `run.fatal_errors`.
        max_cost: The most dollars to spend on searches and fetches inside the block.
        sample: Which repetition of the same work this is, so that each has its own recorded replies.
        strict: `False` makes a survey: what would be refused is let through, listed and warned of.
        allowed_tools: Tools, or their names, that are vouched for as `trust_tool` would.
        allowed_hosts: Hosts that may be called, such as `"pinecone.io"` or `"127.0.0.1:6333"`.
        blocked_hosts: Hosts that seem to be down: the caller gets a connection error, and the block goes on.
        allow_real_date: Whether a prompt may hold today's real date.
        cache: An evidence file that records searches, pinned tools and model calls, and replays them.
            Default: `BACKSEARCH_CACHE`.
        offline: Whether a call that the file does not hold is a `CacheMissError`. Default:
            `BACKSEARCH_OFFLINE`.
    """

    def __init__(
        self,
        value: CutoffLike,
        *,
        tz: str | tzinfo | None = None,
        on_error: Literal["raise", "record"] = "raise",
        max_cost: Dollars | None = None,
        sample: int | None = None,
        **options: Unpack[BlockOptions],
    ) -> None:
        if on_error not in ("raise", "record"):
            raise ConfigurationError(f'on_error must be "raise" or "record", not {on_error!r}.')
        if sample is not None and (type(sample) is not int or sample < 0):
            raise ConfigurationError(f"sample must be a whole number, 0 or more, not {sample!r}.")
        cap = None if max_cost is None else parse_dollars(max_cost, "max_cost")
        terms = Terms.read(Cutoff.parse(value, tz=tz), **options)
        self._opener = Opener(replace(terms, on_error=on_error, max_cost=cap, sample=sample))
        self._open_blocks: list[Block] = []

    def __enter__(self) -> "Run":
        block = self._opener.open()
        block.enter()
        self._open_blocks.append(block)
        return block.run

    def __exit__(self, kind: object, error: BaseException | None = None, traceback: object = None) -> None:
        # Several tasks may be inside one object at once; a generator may be closed from another context.
        ours = (block for block in enclosing_blocks() if block in self._open_blocks)
        block = next(ours, None) or self._open_blocks[-1]
        self._open_blocks.remove(block)
        block.leave()
        block.finish(error)

    async def __aenter__(self) -> "Run":
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.__exit__(kind, error)

    def __call__(self, function: F) -> F:
        return cast(F, decorate(self._opener, function))

    def bind(self, work: T) -> T:
        """Tie work to the cutoff, so that it runs in such a block on any thread and at any later time.

        Args:
            work: A callable, coroutine, iterator or async iterator.
        """
        return cast(T, bind(self._opener, work))

    def __repr__(self) -> str:
        return f"as_of({str(self._opener.terms.cutoff)!r})"


@contextmanager
def inner_block(cutoff: Cutoff, *, allowed_tools: Iterable[str] = ()) -> Iterator["Run"]:
    """A block of our own around one call. It fails together with the block that it is in."""
    require_within_block(cutoff)
    block = Block(Terms(cutoff), parent=current_block())
    if allowed_tools:
        block.terms = replace(block.terms, allowed_tools=block.terms.allowed_tools.union(allowed_tools))
    block.enter()
    try:
        yield block.run
    except BaseException as error:
        block.leave()
        block.finish(error)
        raise
    block.leave()
    block.finish()


@dataclass(frozen=True)
class Opener:
    """Opens a new block each time that `as_of` is entered, or that bound work runs."""

    terms: Terms
    parent: "Block | None" = None
    """The block whose `run.bind` was called. It receives the bound work's usage, evidence and errors."""

    def check(self) -> None:
        _require_within(_dated_block(), self.terms.cutoff)

    def open(self) -> "Block":
        self.check()
        return Block(self.terms, self.parent)

    def __reduce__(self) -> tuple[Any, ...]:
        return Opener, (replace(self.terms, on_error="raise", max_cost=None),)

    def __deepcopy__(self, memo: object) -> "Opener":
        return self


class Block:
    """One pass through a block, with what has been recorded in it. `Run` is the public view of this."""

    def __init__(self, terms: Terms, parent: "Block | None" = None) -> None:
        self.pid = _pid
        self._parent = parent if parent and parent.pid == _pid else None
        around = _dated_block()
        if around is None and parent is None and (sealing := _thread_block()):
            # At any other date, this is a job that a pool's worker runs for someone else.
            around = sealing if sealing.terms.cutoff == terms.cutoff else None
        chains = ((each, *each.outer) for each in (around, self._parent) if each is not None)
        self.outer: tuple[Block, ...] = tuple(dict.fromkeys(each for chain in chains for each in chain))
        self.terms: Terms = terms.inside(self.outer[0].terms) if self.outer else terms.as_outermost()
        self.ledger = Ledger(terms.max_cost)
        self.state: dict[object, Any] = {}
        """What other layers keep for a whole run. They use that of `root`."""
        # Plain tuples, which the garbage collector stops visiting. Models would slow a long run.
        self.evidence: list[tuple[Any, ...]] = []
        self.tool_calls: list[tuple[str, str, str, str]] = []
        self.unpinned_tools: dict[str, str] = {}
        self.unpinned_hosts: dict[str, str] = {}
        self.trusted_hosts: dict[str, None] = {}
        self.models: dict[str, None] = {}
        self.model_dates: dict[str, date] = {}
        self.sources: dict[object, Any] = {}
        self.warnings: dict[str, BackSearchWarning] = {}
        self.fatal_errors: list[FatalError] = []
        self.pending: dict[object, FatalError | None] = {}
        """The calls with no answer yet. One that is retrying has the error that stands if it gets none."""
        self.failed_calls: dict[str, FatalError] = {}
        """The queries and URLs that could not be looked up, and have not been answered since."""
        self.failure: FatalError | None = None
        self.has_refused_request = False
        self.has_ended = False
        self.cancelled = False
        self._view: Callable[[], Run | None] = lambda: None
        self._failure_traceback: TracebackType | None = None
        self._errors_seen: weakref.WeakSet[FatalError] | None = None
        self._interrupted: Block | None = None
        self._suspended_in: Block | None = None
        self._left_out_of_order = False
        self._is_new = not self.outer

    @property
    def cutoff(self) -> Cutoff:
        return capped(self.terms.cutoff)

    @property
    def root(self) -> "Block":
        """The outermost block."""
        return self.outer[-1] if self.outer else self

    @property
    def run(self) -> "Run":
        """The block's `Run`: the same object for as long as anyone holds it."""
        run = self._view()
        if run is None:
            run = Run(self)
            self._view = weakref.ref(run)
        return run

    def opener(self) -> Opener:
        """What opens the block of work that this block's call has returned without doing."""
        return Opener(self.terms, self._parent)

    def resume(self) -> "Block | None":
        """Become the innermost block, and return the one that `suspend` should put back."""
        interrupted = innermost.get()
        innermost.set(self._suspended_in or self)
        if self._is_new:
            self._is_new = False
            for prepare in on_outermost_block:
                prepare()
        return interrupted

    def suspend(self, interrupted: "Block | None") -> None:
        # A generator may have yielded from inside a block of its own.
        inner = innermost.get()
        self._suspended_in = None if inner is self else inner
        innermost.set(interrupted)

    def enter(self) -> None:
        self._interrupted = self.resume()

    def leave(self) -> None:
        if innermost.get() is self:
            innermost.set(self._interrupted and self._interrupted.nearest_open())
        else:
            # A generator's block is closing inside someone else's, which must stay in force.
            self._left_out_of_order = True

    def nearest_open(self) -> "Block | None":
        """This block or, if it has ended out of order, the one that it had interrupted."""
        if not self._left_out_of_order:
            return self
        return self._interrupted and self._interrupted.nearest_open()

    def add_error(self, error: FatalError) -> None:
        if self._errors_seen is None:
            self._errors_seen = weakref.WeakSet()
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

    def finish(self, leaving: BaseException | None = None) -> None:
        """End the block: report calls left behind, and raise any failure that was swallowed or wrapped."""
        self.has_ended = True
        if leaving is not None:
            # An SDK turns whatever stops a request into a connection error of its own.
            if self.has_refused_request and isinstance(leaving, Exception) and leaving is not self.failure:
                self.raise_if_failed()
            return
        pending = [] if self.cancelled else list(self.pending.values())
        for outage in filter(None, pending):
            for each in (self, *self.outer):
                each.add_error(outage)
            self.fail(outage)
        self.raise_if_failed()
        if pending:
            _warn_of_unanswered_call(self)


def _without_frames(error: FatalError) -> FatalError:
    light = copy.copy(error)
    where = "".join(traceback.format_tb(error.__traceback__))
    light.__notes__ = [*getattr(error, "__notes__", ()), f"Raised at:\n{where}"]
    return light


# Which block a call belongs to, and which date wins.


def current_block() -> Block | None:
    """The block that seals and records a call made here, even in a task that has outlived it."""
    block = innermost.get()
    # A forked pool worker keeps the context of the moment it was made, for every later task.
    return block if block is not None and block.pid == _pid else _thread_block()


def _thread_block() -> Block | None:
    block = thread_starter.get()
    if block is None or block.pid != _pid:
        return None
    return next((each for each in (block, *block.outer) if not each.has_ended), None)


def _dated_block() -> Block | None:
    """The block whose date a search takes. A thread or a left-over task may be working for another date."""
    block = innermost.get()
    if block is None or block.pid != _pid:
        return None
    if not block.has_ended:
        return block
    cutoff = block.terms.cutoff
    return next((each for each in block.outer if not each.has_ended and each.terms.cutoff == cutoff), None)


def enclosing_blocks() -> tuple[Block, ...]:
    """Every block that a call made here belongs to, innermost first."""
    block = current_block()
    return () if block is None else (block, *block.outer)


def current_run() -> "Run | None":
    """The run of the innermost `as_of` block, or `None` outside any."""
    block = _dated_block()
    return None if block is None else block.run


def current_as_of() -> Cutoff | None:
    """The cutoff in force, or `None` outside any `as_of` block."""
    block = _dated_block()
    return None if block is None else block.cutoff


def require_within_block(cutoff: Cutoff) -> None:
    """Refuse a date later than the enclosing block's."""
    _require_within(current_block(), cutoff)


def _require_within(block: Block | None, cutoff: Cutoff) -> None:
    if block is not None and cutoff > block.terms.cutoff:
        error = CutoffError(
            f"A later date was asked for inside as_of({str(block.cutoff)!r}). A block can only be narrowed: "
            "use an earlier date, or move this out of the block.",
            requested=cutoff,
        )
        record_fatal(error)
        raise error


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
    enclosing = _dated_block()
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


# How a block fails, and how it warns.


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


def report_leak(message: str, warning: type[BackSearchWarning]) -> None:
    """Refuse what could show the model the future. A survey lets it through, and warns of it once."""
    blocks = enclosing_blocks()
    if blocks[0].terms.strict:
        with guard():
            raise LeakError(message)
    is_first = not any(message in each.warnings for each in blocks)
    (warn if is_first else record_warning)(warning(message))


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
        "A search, fetch or tool call was cancelled or left behind, so the run went on without its answer."
    )
    for each in (block, *block.outer):
        each.warnings.setdefault(str(warning), warning)
    warn_without_raising(warning)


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
        """Whether the block refuses what could leak. If not, it is a survey."""
        return bool(self._block.terms.strict)

    @property
    def sample(self) -> int:
        """Which repetition of the same work this is, from 0. Each has its own recorded replies."""
        return (self._block.terms.sample_path or (0,))[-1]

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
                **dict(zip(("rows", "first_date", "last_date"), table, strict=False)),
            )
            for url, title, crawled, instant, query, digest, source, *table in list(self._block.evidence)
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
    def unpinned_calls(self) -> dict[str, str]:
        """Each of those names, with the file and line that first called it, or else that defines it."""
        return dict(self._block.unpinned_tools)

    @property
    def unpinned_hosts(self) -> dict[str, str]:
        """Each host that nothing vouched for, with the file and line that first called it."""
        return dict(self._block.unpinned_hosts)

    @property
    def trusted_hosts(self) -> list[str]:
        """The hosts that were called because `allowed_hosts` lists them."""
        return list(self._block.trusted_hosts)

    @property
    def models(self) -> list[str]:
        """The names of the language models that were called, or answered from a cache."""
        return list(self._block.models)

    @property
    def model_dates(self) -> dict[str, date]:
        """For each model whose framework states one, the day by which its training had ended."""
        return dict(self._block.model_dates)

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
        return cast(T, bind(Opener(replace(self._block.terms, max_cost=None), self._block), work))

    def cancel(self) -> None:
        """Stop work that is still going on in this block, such as a thread that has run past its time limit.

        From now on its searches, pinned tools and model calls raise `asyncio.CancelledError`, which an
        `except Exception` does not catch.
        """
        self._block.cancelled = True

    def __repr__(self) -> str:
        return f"<Run as_of={self._block.terms.cutoff}>"
