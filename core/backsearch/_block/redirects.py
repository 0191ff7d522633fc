"""Functions that `pins=` names by import path, and how to see the code that their author wrote."""

from collections.abc import Callable
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, TypeVar, cast

from backsearch._block.block import current_block

T = TypeVar("T")


@dataclass(eq=False)
class Redirect:
    """Receives every call of such a function, and runs the original unless the block pins it."""

    original: Callable[..., Any]
    apply_pin: Callable[[Callable[..., Any], Any], Callable[..., Any]]
    paths: frozenset[str] = frozenset()
    """The import paths by which any block has named the function."""
    _last_used: tuple[object, Callable[..., Any]] | None = field(default=None, repr=False)

    def current_pin(self) -> Any:
        """Return the enclosing block's options or text for the function, or `None`."""
        pins = block.settings.pins if (block := current_block()) else {}
        return next((pins[path] for path in self.paths if path in pins), None)

    def pinned(self, pin: object) -> Callable[..., Any]:
        last_used = self._last_used
        if last_used is None or last_used[0] != pin:
            self._last_used = last_used = pin, self.apply_pin(self.original, pin)
        return last_used[1]

    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        pin = self.current_pin()
        return (self.original if pin is None else self.pinned(pin))(*args, **kwargs)


def redirect_of(value: object) -> Redirect | None:
    # It is a constant of the code and not an attribute, which `functools.wraps` would copy to wrappers.
    constants = value.__code__.co_consts if type(value) is FunctionType else ()
    return next((each for each in constants if type(each) is Redirect), None)


def original_of(value: T) -> T:
    """Return a function as it was before we hooked it or pinned it by path. Other values are unchanged."""
    if redirect := redirect_of(value):
        return original_of(cast(T, redirect.original))
    # A hook may be around a method of the user's, such as a vector store's search.
    function: Any = value
    if type(function) is FunctionType and function.__globals__.get("__name__") == "backsearch._gateway.hooks":
        return cast(T, vars(function).get("__wrapped__", function))
    return value


def is_pinned_by_path(value: object) -> bool:
    """Return whether the enclosing block's `pins=` covers this function."""
    redirect = redirect_of(value)
    return redirect is not None and redirect.current_pin() is not None
