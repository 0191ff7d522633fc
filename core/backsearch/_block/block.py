"""The state of a running `as_of` block, and which block a call belongs to."""

import copy
import itertools
import os
import threading
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from datetime import date
from types import TracebackType
from typing import TYPE_CHECKING, Any

from backsearch._block.ledger import Ledger
from backsearch._block.settings import BlockSettings
from backsearch._cutoff import Cutoff, capped
from backsearch._errors import BackSearchWarning, FatalError

if TYPE_CHECKING:
    from backsearch._block.run import Run
    from backsearch._block.unanswered import PendingRequest
    from backsearch._gateway.files import WrittenFile
    from backsearch._replay.entry import BlockReplay


# An error keeps its stack frames alive, and all that they hold. Later errors are kept without them.
_ERRORS_KEPT_WITH_FRAMES = 10


innermost: ContextVar["Block | None"] = ContextVar("backsearch_block", default=None)
"""The block that this task or thread entered last."""

thread_starter: ContextVar["Block | None"] = ContextVar("backsearch_thread_starter", default=None)
"""The block that started this thread. It seals the thread, but gives it no date to search at."""

on_block_start: list[Callable[["Block"], None]] = []
"""Called as each block begins. Higher layers, such as the gateway, add their functions here."""


# Cached, because calling `os.getpid()` each time would be much of what a hook costs.
_pid = os.getpid()


def _note_fork() -> None:
    global _pid
    _pid = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class Block:
    """The state of one run of an `as_of` block. `Run` is its public view, and explains the records.

    Args:
        settings: Its options, before it inherits those of the blocks around it.
        parent: The block that fails together with this one, such as the one whose `run.bind` made it.
    """

    def __init__(self, settings: BlockSettings, parent: "Block | None" = None) -> None:
        self.pid = _pid
        self.parent = parent if parent and parent.pid == _pid else None
        self.outer = _blocks_around(settings.cutoff, parent)
        """The blocks that enclose this one, innermost first."""
        self.settings: BlockSettings = (
            settings.inside(self.outer[0].settings) if self.outer else settings.as_outermost()
        )
        self.name: str | None = None
        """The question that a backtest's cell or an episode is for. Its calls are recorded under it."""
        self.job: tuple[int, ...] = ()
        """Which job of `run.bind` this is, if it runs in another process."""
        self.jobs_sent = itertools.count()
        self.ledger = Ledger(settings.max_cost)
        self.replay: BlockReplay | None = None
        """The open evidence files and the log of calls, once something is recorded or replayed."""
        self.real_date_was_served = False
        # Plain tuples, which the garbage collector stops visiting. Models would slow a long run.
        self.evidence: list[tuple[Any, ...]] = []
        self.tool_calls: list[tuple[str, str, str, str]] = []
        self.unpinned_tools: dict[str, str] = {}
        self.unpinned_hosts: dict[str, str] = {}
        self.trusted_hosts: dict[str, None] = {}
        self.blocked_hosts: dict[str, None] = {}
        self.unpinned_programs: dict[str, str] = {}
        self.unpinned_files: dict[str, str] = {}
        self.written_files: dict[str, None] = {}
        self.found_urls: dict[str, str] = {}
        """The URLs that searches have returned, by `page_key`. The outermost block keeps them, for `web=`."""
        self.served: deque[object] = deque(maxlen=5_000)
        """The latest documents and answers that were served, which an unpinned store may return again."""
        self.files_being_written: dict[tuple[str, float], WrittenFile] = {}
        self.host_names: dict[str, str] = {}
        """The name that each IP address was looked up by. The outermost block keeps them."""
        self.has_mcp_server = False
        """Whether the run has started an MCP server that `allowed_tools` does not list."""
        self.models: dict[str, None] = {}
        self.model_requests = 0
        """How often a model was asked, whether it answered or a recording did."""
        self.model_dates: dict[str, date] = {}
        self.sources: dict[object, Any] = {}
        self.warnings: dict[str, BackSearchWarning] = {}
        self.fatal_errors: list[FatalError] = []
        self.unanswered: dict[Hashable, PendingRequest] = {}
        self.on_end: list[Callable[[], None]] = []
        """What other layers have to do when the block ends, whether or not it has failed."""
        self.failure: FatalError | None = None
        self.refusals = 0
        """How many calls have been refused since the block failed."""
        self.has_refused_request = False
        """Whether a hook has raised inside a library, which may have turned the error into its own."""
        self.dates_its_threads = False
        """Whether plain threads get the date too, as is safe when the block is the whole program."""
        self.thread_id = threading.get_ident()
        self.has_ended = False
        self.has_succeeded = False
        """Whether it ended with no exception, failure or unanswered request. `on_end` can read this."""
        self.cancelled = False
        self.view: weakref.ref[Run] | None = None
        """The `Run` that shows this block, for as long as anyone holds it."""
        self._failure_traceback: TracebackType | None = None
        self._errors_seen: weakref.WeakSet[FatalError] | None = None
        self._interrupted: Block | None = None
        """The block that was innermost when this one was entered."""
        self._suspended_in: Block | None = None
        """The inner block from which its generator last yielded."""
        self._left_out_of_order = False
        self._is_new = True

    @property
    def cutoff(self) -> Cutoff:
        return capped(self.settings.cutoff)

    @property
    def root(self) -> "Block":
        """The outermost block."""
        return self.outer[-1] if self.outer else self

    def resume(self) -> "Block | None":
        """Become the innermost block, and return the one that `suspend` should put back."""
        interrupted = innermost.get()
        innermost.set(self._suspended_in or self)
        if self._is_new:
            self._is_new = False
            try:
                for prepare in on_block_start:
                    prepare(self)
            except BaseException:
                # The block never began, so nothing else will leave it.
                self.has_ended = True
                innermost.set(interrupted)
                raise
        return interrupted

    def suspend(self, interrupted: "Block | None") -> None:
        """Stop being the innermost block without ending, as between two steps of a generator."""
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
        """Return this block or, if it has ended out of order, the one that it had interrupted."""
        if not self._left_out_of_order:
            return self
        return self._interrupted and self._interrupted.nearest_open()

    def add_error(self, error: FatalError) -> None:
        """List an error in `run.fatal_errors`, once."""
        if self._errors_seen is None:
            self._errors_seen = weakref.WeakSet()
        if error not in self._errors_seen:
            self._errors_seen.add(error)
            has_room = len(self.fatal_errors) < _ERRORS_KEPT_WITH_FRAMES
            self.fatal_errors.append(error if has_room else _without_frames(error))

    def fail(self, error: FatalError) -> None:
        """Have the block raise this error when it ends, unless it has failed already or only records."""
        if self.failure is None and self.settings.on_error == "raise":
            self.failure, self._failure_traceback = error, error.__traceback__
        if self.parent is not None:
            self.parent.fail(error)

    def record_and_fail(self, error: FatalError) -> None:
        """Fail this block from outside it, and list the error in the blocks around it too."""
        for block in (self, *self.outer):
            block.add_error(error)
        self.fail(error)

    def raise_if_failed(self) -> None:
        if self.failure is not None:
            # Each raise would otherwise add its own frames to those that show where the error began.
            raise self.failure.with_traceback(self._failure_traceback)


def _blocks_around(cutoff: Cutoff, parent: Block | None) -> tuple[Block, ...]:
    """Return the blocks that enclose a new block with this cutoff, innermost first."""
    around = dated_block()
    if around is None and parent is None and (starter := _thread_block()):
        # If the dates differ, the thread is a worker that is now running a job for someone else.
        around = starter if starter.settings.cutoff == cutoff else None
    chains = ((each, *each.outer) for each in (around, parent) if each is not None and each.pid == _pid)
    return tuple(dict.fromkeys(each for chain in chains for each in chain))


def _without_frames(error: FatalError) -> FatalError:
    light = copy.copy(error)
    where = "".join(traceback.format_tb(error.__traceback__))
    light.__notes__ = [*getattr(error, "__notes__", ()), f"Raised at:\n{where}"]
    return light


def current_block() -> Block | None:
    """Return the block that seals and records a call made here, even in a task that has outlived it."""
    block = innermost.get()
    # A forked pool worker keeps the context of the moment it was made, for every later task.
    return block if block is not None and block.pid == _pid else _thread_block()


def _thread_block() -> Block | None:
    block = thread_starter.get()
    if block is None or block.pid != _pid:
        return None
    return next((each for each in (block, *block.outer) if not each.has_ended), None)


def dated_block() -> Block | None:
    """Return the block whose date a search takes.

    A plain thread, or a task that has outlived its block, has none, since it may be working for another date.
    """
    block = innermost.get()
    if block is None or block.pid != _pid:
        return None
    if not block.has_ended:
        return block
    cutoff = block.settings.cutoff
    return next((each for each in block.outer if not each.has_ended and each.settings.cutoff == cutoff), None)


def enclosing_blocks() -> tuple[Block, ...]:
    """Return every block that a call made here belongs to, innermost first."""
    block = current_block()
    return () if block is None else (block, *block.outer)
