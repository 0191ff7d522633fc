"""A run: one pass through an `as_of` block, and what happened inside it."""

import os
import sys
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from hashlib import sha256
from typing import Any, Literal, TypeVar, cast

from backsearch._block.binding import bind
from backsearch._block.ledger import Ledger
from backsearch._cutoff import Cutoff, capped
from backsearch._errors import BackSearchWarning, CutoffError, FatalError
from backsearch._models import Evidence, Usage

T = TypeVar("T")

_innermost: ContextVar["Run | None"] = ContextVar("backsearch_run", default=None)


def current_run() -> "Run | None":
    """The run of the innermost `as_of` block, or `None` outside any."""
    run = _innermost.get()
    # A forked pool worker keeps the context of the moment it was made, for every later task.
    return run if run is not None and run._pid == os.getpid() else None


def current_as_of() -> Cutoff | None:
    """The cutoff in force, or `None` outside any `as_of` block."""
    run = current_run()
    return None if run is None else run.as_of


def enclosing_runs() -> tuple["Run", ...]:
    """Every run that a call made here belongs to, innermost first."""
    run = current_run()
    return () if run is None else (run, *run._outer)


@dataclass(frozen=True)
class Pin:
    """The terms of a block, from which a run starts each time the block is entered."""

    cutoff: Cutoff
    on_error: Literal["raise", "record"] = "raise"
    max_cost: Decimal | None = None
    origin: "Run | None" = None
    """The run that bound the work, which answers for it wherever it is carried out."""

    def check(self) -> None:
        require_within_block(self.cutoff)

    def start(self) -> "Run":
        self.check()
        return Run(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pin, (self.cutoff,)

    def __deepcopy__(self, memo: object) -> "Pin":
        return self


class Run:
    """What an `as_of` block yields. Its records include those of nested blocks and bound work."""

    def __init__(self, pin: Pin) -> None:
        self._pin = pin
        self._pid = os.getpid()
        self._origin = pin.origin if pin.origin and pin.origin._pid == self._pid else None
        inherited = () if self._origin is None else (self._origin, *self._origin._outer)
        self._outer: tuple[Run, ...] = tuple(dict.fromkeys((*enclosing_runs(), *inherited)))
        self._ledger = Ledger(pin.max_cost)
        # Plain tuples, which the garbage collector stops visiting; models would slow a long run.
        self._served: list[tuple[str, str, datetime, datetime, str | None, str]] = []
        self._warnings: dict[str, BackSearchWarning] = {}
        self._fatal_errors: dict[int, FatalError] = {}
        self._failure: FatalError | None = None
        self._interrupted: Run | None = None
        self._suspended_in: Run = self
        self._left_out_of_order = False

    @property
    def as_of(self) -> Cutoff:
        """The block's cutoff."""
        return capped(self._pin.cutoff)

    @property
    def instructions(self) -> str:
        """A sentence for a system prompt that gives the model the date."""
        return f"The current date is {self.as_of} (UTC), and nothing that happens after it is known yet."

    @property
    def evidence(self) -> list[Evidence]:
        """Every document served so far, in order."""
        return [
            Evidence(
                url=url, title=title, crawl_date=crawled, as_of=Cutoff(instant), query=query, sha256=digest
            )
            for url, title, crawled, instant, query, digest in list(self._served)
        ]

    @property
    def usage(self) -> Usage:
        """Requests and cost so far."""
        return self._ledger.usage

    @property
    def warnings(self) -> list[BackSearchWarning]:
        """Each distinct warning given so far."""
        return list(self._warnings.values())

    @property
    def fatal_errors(self) -> list[FatalError]:
        """Every fatal error so far, whoever caught it."""
        return list(self._fatal_errors.values())

    def bind(self, work: T) -> T:
        """Tie a callable, coroutine, iterator or async iterator to this run, wherever it is carried out."""
        return cast(T, bind(Pin(self._pin.cutoff, self._pin.on_error, origin=self), work))

    def __repr__(self) -> str:
        return f"<Run as_of={self._pin.cutoff}>"

    def _resume(self) -> "Run | None":
        """Take over the current context, and return what `_suspend` should put back."""
        interrupted = _innermost.get()
        _innermost.set(self._suspended_in)
        return interrupted

    def _suspend(self, interrupted: "Run | None") -> None:
        # A generator may have yielded from inside a block of its own.
        self._suspended_in = _innermost.get() or self
        _innermost.set(interrupted)

    def _enter(self) -> None:
        self._interrupted = self._resume()

    def _leave(self) -> None:
        if _innermost.get() is not self:
            # A generator's block is closing under someone else's, which must stay in force.
            self._left_out_of_order = True
            return
        restored = self._interrupted
        while restored is not None and restored._left_out_of_order:
            restored = restored._interrupted
        _innermost.set(restored)

    def _fail(self, error: FatalError) -> None:
        if self._failure is None and self._pin.on_error == "raise":
            self._failure = error
        if self._origin is not None:
            self._origin._fail(error)

    def _raise_if_failed(self) -> None:
        if self._failure is not None:
            raise self._failure.with_traceback(None)


def require_within_block(cutoff: Cutoff) -> None:
    """Refuse a date later than the enclosing block's."""
    run = current_run()
    if run is not None and cutoff > run._pin.cutoff:
        error = CutoffError(
            f"A later date was asked for inside as_of({str(run.as_of)!r}). A block can only be narrowed: "
            "use an earlier date, or move this out of the block.",
            requested=cutoff,
        )
        record_fatal(error)
        raise error


def record_fatal(error: FatalError) -> None:
    for run in enclosing_runs():
        run._fatal_errors[id(error)] = error


def record_served(
    documents: Iterable[tuple[str, str, datetime, str]], cutoff: Cutoff, query: str | None
) -> None:
    """Add to the enclosing runs' evidence. A document is its URL, title, crawl date and text."""
    if runs := enclosing_runs():
        served = [
            (url, title, crawled, cutoff.instant, query, sha256(text.encode(errors="replace")).hexdigest())
            for url, title, crawled, text in documents
        ]
        for run in runs:
            run._served.extend(served)


def record_warning(warning: BackSearchWarning) -> None:
    for run in enclosing_runs():
        run._warnings.setdefault(str(warning), warning)


def warn(warning: BackSearchWarning) -> None:
    """Record a warning in the enclosing runs, and issue it from the caller's line."""
    record_warning(warning)
    frame, level = sys._getframe(), 1
    while frame.f_back and "backsearch" in frame.f_globals.get("__name__", "").partition(".")[0]:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
