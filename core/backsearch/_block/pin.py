"""The state of one pass through a block, and the context variable that holds the innermost one."""

import copy
import os
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from types import TracebackType
from typing import Any, Literal
from weakref import WeakSet

from backsearch._block.ledger import Ledger
from backsearch._cutoff import Cutoff, capped
from backsearch._errors import BackSearchWarning, CutoffError, FatalError

# An error keeps its stack frames alive, and all that they hold. Later errors are kept without them.
_ERRORS_KEPT_WITH_FRAMES = 10

_innermost: ContextVar["Pin | None"] = ContextVar("backsearch_pin", default=None)

# Asking the system each time would be much of what a framework's hook costs.
_pid = os.getpid()


def _note_fork() -> None:
    global _pid
    _pid = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@dataclass(frozen=True)
class Terms:
    """The options of a block. A new `Pin` starts from them each time the block is entered."""

    cutoff: Cutoff
    on_error: Literal["raise", "record"] = "raise"
    max_cost: Decimal | None = None
    strict: bool = False
    sample: int | None = None
    parent: "Pin | None" = None
    """The run whose `bind` was called. It receives the bound work's usage, evidence and errors."""

    def start(self) -> "Pin":
        require_within_block(self.cutoff)
        return Pin(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Terms, (self.cutoff, "raise", None, self.strict, self.sample)

    def __deepcopy__(self, memo: object) -> "Terms":
        return self


class Pin:
    """A cutoff in force, with what has been recorded under it. `Run` is the public view of this."""

    def __init__(self, terms: Terms) -> None:
        self.pid = _pid
        self._parent = terms.parent if terms.parent and terms.parent.pid == self.pid else None
        inherited = () if self._parent is None else (self._parent, *self._parent.outer)
        self.outer: tuple[Pin, ...] = tuple(dict.fromkeys((*enclosing_pins(), *inherited)))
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
        """A weak reference to this pin's `Run`, once it has one."""
        self._failure_traceback: TracebackType | None = None
        self._errors_seen: WeakSet[FatalError] | None = None
        self._interrupted: Pin | None = None
        self._suspended_in: Pin | None = None
        self._left_out_of_order = False

    @property
    def cutoff(self) -> Cutoff:
        return capped(self.terms.cutoff)

    def resume(self) -> "Pin | None":
        """Become the innermost pin, and return the one that `suspend` should put back."""
        interrupted = _innermost.get()
        _innermost.set(self._suspended_in or self)
        return interrupted

    def suspend(self, interrupted: "Pin | None") -> None:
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

    def nearest_open(self) -> "Pin | None":
        """This pin or, if its block has ended out of order, the one that it had interrupted."""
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


def current_pin() -> Pin | None:
    pin = _innermost.get()
    # A forked pool worker keeps the context of the moment it was made, for every later task.
    return pin if pin is not None and pin.pid == _pid else None


def enclosing_pins() -> tuple[Pin, ...]:
    """The pin of every block that a call made here belongs to, innermost first."""
    pin = current_pin()
    return () if pin is None else (pin, *pin.outer)


def require_within_block(cutoff: Cutoff) -> None:
    """Refuse a date later than the enclosing block's."""
    pin = current_pin()
    if pin is not None and cutoff > pin.terms.cutoff:
        error = CutoffError(
            f"A later date was asked for inside as_of({str(pin.cutoff)!r}). A block can only be narrowed: "
            "use an earlier date, or move this out of the block.",
            requested=cutoff,
        )
        for each in enclosing_pins():
            each.add_error(error)
        raise error
