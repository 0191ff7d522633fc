"""`Run`, which shows a program what happened inside a block."""

import weakref
from dataclasses import replace
from typing import Any, TypeVar, cast

from backsearch._block.binding import bind
from backsearch._block.pin import Pin, current_pin
from backsearch._cutoff import Cutoff
from backsearch._errors import BackSearchWarning, FatalError
from backsearch._models import Evidence, ToolCall, Usage

T = TypeVar("T")


class Run:
    """What an `as_of` block yields. Its records include those of nested blocks and bound work."""

    def __init__(self, pin: Pin) -> None:
        self._pin = pin

    @property
    def as_of(self) -> Cutoff:
        """The block's cutoff."""
        return self._pin.cutoff

    @property
    def strict(self) -> bool:
        """Whether an unpinned tool fails the block."""
        return self._pin.terms.strict

    @property
    def sample(self) -> int:
        """Which repetition of the same work this is, from 0. Each has its own cached model replies."""
        return self._pin.terms.sample or 0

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
            for url, title, crawled, instant, query, digest, source in list(self._pin.evidence)
        ]

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every call of a tool or retriever that the block has seen, in order."""
        return [ToolCall(*cast(Any, call)) for call in list(self._pin.tool_calls)]

    @property
    def unpinned_tools(self) -> list[str]:
        """The names of the tools and retrievers that ran with nothing to hold them to the cutoff."""
        return list(self._pin.unpinned_tools)

    @property
    def models(self) -> list[str]:
        """The names of the language models that were called, or answered from a cache."""
        return list(self._pin.models)

    @property
    def sources(self) -> list[Any]:
        """Each `backsearch.sources.Source` that was asked, once for each name and location."""
        return list(self._pin.sources.values())

    @property
    def usage(self) -> Usage:
        """Requests, model calls and cost so far."""
        return self._pin.ledger.usage

    @property
    def warnings(self) -> list[BackSearchWarning]:
        """Each distinct warning given so far."""
        return list(self._pin.warnings.values())

    @property
    def fatal_errors(self) -> list[FatalError]:
        """Every fatal error so far, whoever caught it. After the tenth, they are copies with no traceback."""
        return list(self._pin.fatal_errors)

    def bind(self, work: T) -> T:
        """Tie work to this run, so that it has the run's cutoff on any thread and at any later time.

        Args:
            work: A callable, coroutine, iterator or async iterator.
        """
        return cast(T, bind(replace(self._pin.terms, max_cost=None, parent=self._pin), work))

    def cancel(self) -> None:
        """Stop work that is still going on in this block, such as a thread that has run past its time limit.

        From now on its searches, fetches and pinned tools raise `asyncio.CancelledError`, which an
        `except Exception` does not catch.
        """
        self._pin.cancelled = True

    def __repr__(self) -> str:
        return f"<Run as_of={self._pin.terms.cutoff}>"


def run_of(pin: Pin) -> Run:
    """The pin's `Run`: the same object for as long as anyone holds it."""
    run: Run | None = pin.view()
    if run is None:
        run = Run(pin)
        pin.view = weakref.ref(run)
    return run


def current_run() -> Run | None:
    """The run of the innermost `as_of` block, or `None` outside any."""
    pin = current_pin()
    return None if pin is None else run_of(pin)


def current_as_of() -> Cutoff | None:
    """The cutoff in force, or `None` outside any `as_of` block."""
    pin = current_pin()
    return None if pin is None else pin.cutoff
