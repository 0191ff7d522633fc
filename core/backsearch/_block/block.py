"""The `as_of` block."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any, Literal, TypeVar, cast

from backsearch._block.binding import bind, decorate
from backsearch._block.failing import finish
from backsearch._block.pin import Pin, Terms, enclosing_pins
from backsearch._block.run import Run, run_of
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._errors import ConfigurationError
from backsearch._support.options import Dollars, parse_dollars

T = TypeVar("T")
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
        self._open_pins: list[Pin] = []

    def __enter__(self) -> Run:
        pin = self._terms.start()
        pin.enter()
        self._open_pins.append(pin)
        return run_of(pin)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Several tasks may be inside one object at once; a generator may be closed from another context.
        ours = (pin for pin in enclosing_pins() if pin in self._open_pins)
        pin = next(ours, None) or self._open_pins[-1]
        self._open_pins.remove(pin)
        pin.leave()
        if kind is None:
            finish(pin)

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
