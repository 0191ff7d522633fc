"""The `as_of` block."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any, Literal, TypeVar, cast

from backsearch._block.binding import bind, decorate
from backsearch._block.run import Pin, Run, enclosing_runs
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._errors import ConfigurationError
from backsearch._support.options import Dollars, parse_dollars

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


class as_of:
    """Pin every search and fetch to a cutoff: as `with`, `async with` or a decorator.

    A date means the end of that day, in UTC or in `tz`. Once a fatal error has left a tool or retriever,
    later ones fail too and the block raises it when it ends, unless `on_error="record"`. `max_cost` caps
    the dollars spent inside.
    """

    def __init__(
        self,
        value: CutoffLike,
        *,
        tz: str | tzinfo | None = None,
        on_error: Literal["raise", "record"] = "raise",
        max_cost: Dollars | None = None,
    ) -> None:
        if on_error not in ("raise", "record"):
            raise ConfigurationError(f'on_error must be "raise" or "record", not {on_error!r}.')
        cap = None if max_cost is None else parse_dollars(max_cost, "max_cost")
        self._pin = Pin(Cutoff.parse(value, tz=tz), on_error, cap)
        self._open_runs: list[Run] = []

    def __enter__(self) -> Run:
        run = self._pin.start()
        run._enter()
        self._open_runs.append(run)
        return run

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # Several tasks may be inside one object at once; a generator may be closed from another context.
        ours = (run for run in enclosing_runs() if run in self._open_runs)
        run = next(ours, None) or self._open_runs[-1]
        self._open_runs.remove(run)
        run._leave()
        if kind is None:
            run._raise_if_failed()

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.__exit__(kind)

    def __call__(self, function: F) -> F:
        return cast(F, decorate(self._pin, function))

    def bind(self, work: T) -> T:
        """Tie a callable, coroutine, iterator or async iterator to the cutoff, wherever it is carried out."""
        return cast(T, bind(self._pin, work))

    def __repr__(self) -> str:
        return f"as_of({str(self._pin.cutoff)!r})"
