"""`pin_tool` and `trust_tool` for plain functions."""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from types import MethodType
from typing import Any, TypeVar, Unpack, cast

from backsearch._block import Pinning, report_tool_call
from backsearch._errors import ConfigurationError
from backsearch._pinning.pin import PinOptions, ToolPin

F = TypeVar("F", bound=Callable[..., Any])


def pin_tool(function: F, /, **options: Unpack[PinOptions]) -> F:
    """A copy of a function that keeps to the cutoff. Give `date_arg`, `date_key` or both.

        prices = pin_tool(prices, date_arg="end", date_key="date")

    For a LangChain or LlamaIndex agent, use that adapter's `pin_tool`, which takes the same options.

    Args:
        function: A function, sync or async. It is left untouched.
        date_arg: The argument that takes the last date. If it is left out, later than the cutoff or
            unreadable, it is set to the last whole day: `YYYY-MM-DD`, or a date or datetime if the
            argument is typed so.
        date_value: A function of the `Cutoff` that gives that value, for any other spelling.
        date_key: The key, column, index or metadata field that dates each row of the output. Later and
            undated rows are dropped, and the rest are recorded as evidence. A row dated at midnight
            counts from the end of that day.
        rows: The key that holds the rows, if the output is an object, such as `"results"` or `"data.items"`.
            The object's other fields are dropped.
        delay: How long after its date a row became known, such as `"45d"`, `"12h"` or a `timedelta`.
        tz: The time zone of the tool's days, and of its times that have no offset. The default is UTC.
        as_of: A date of the tool's own, or a function that is called each time for one.
        recoverable: Exception classes that the model can work around. Any other fails the block.
        cache: An evidence file to record the answers in and replay them from, or `True` for
            `BACKSEARCH_CACHE`.
        offline: Whether a call that `cache` does not hold is a `CacheMissError`. By default,
            `BACKSEARCH_OFFLINE` decides.
    """
    _check_function(function)
    if pinning_of(function) not in ("unpinned", "trusted"):
        raise ConfigurationError(f"{_name_of(function)!r} is already pinned. Give every option in one call.")
    if isinstance(function, _ToolFunction):
        function = cast(F, function.original)
    parameters = {name: each.annotation for name, each in inspect.signature(function).parameters.items()}
    pin = ToolPin(_name_of(function), parameters, **options)
    return cast(F, _ToolFunction.around(function, pin_function(pin, function), pin.pinning, dict(options)))


def trust_tool(function: F, /) -> F:
    """A copy of a function that is vouched for: it has no dates, or it reads `current_as_of()` itself.

    Nothing is checked. Its calls are listed in `run.tool_calls` as `"trusted"`.

    Args:
        function: A function, sync or async. It is left untouched.
    """
    _check_function(function)
    if pinning_of(function) != "unpinned":
        return function
    name, signature = _name_of(function), inspect.signature(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        report_tool_call(name, "tool", "trusted", _by_name(signature, args, kwargs))
        return function(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    wrapper = functools.wraps(function)(acall if _is_async(function) else call)
    return cast(F, _ToolFunction.around(function, wrapper, "trusted", None))


def pinning_of(function: object) -> Pinning:
    """What `pin_tool` or `trust_tool` has made of a function, or `"unpinned"`.

    Args:
        function: A function. A method or a partial counts as the function behind it.
    """
    if isinstance(function, functools.partial):
        return function.pinning if isinstance(function, _ToolFunction) else pinning_of(function.func)
    return pinning_of(function.__func__) if isinstance(function, MethodType) else "unpinned"


def pin_function(
    pin: ToolPin,
    function: Callable[..., Any],
    *,
    signature: inspect.Signature | None = None,
    injected: frozenset[str] = frozenset(["self"]),
) -> Callable[..., Any]:
    """Wrap a function in a `ToolPin`, for adapters whose tools are built on functions.

    Args:
        pin: The rules.
        function: A function, coroutine function or generator function.
        signature: Its signature, if it is a wrapper that hides the real one.
        injected: The arguments that the framework supplies. They are left out of the records.
    """
    signature = signature or inspect.signature(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        with pin.start(_by_name(signature, args, kwargs), injected=injected) as started:
            run = _bind(function, signature, started.arguments)
            return started.answer((lambda: list(run())) if inspect.isgeneratorfunction(function) else run)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        async def collect() -> list[Any]:
            return [row async for row in run()]

        with pin.start(_by_name(signature, args, kwargs), injected=injected) as started:
            run = _bind(function, signature, started.arguments)
            return await started.aanswer(collect if inspect.isasyncgenfunction(function) else run)

    # A generator is read to its end first, because its rows are judged together.
    def generate(*args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from call(*args, **kwargs)

    async def agenerate(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        for row in await acall(*args, **kwargs):
            yield row

    if inspect.isasyncgenfunction(function):
        return functools.wraps(function)(agenerate)
    if inspect.isgeneratorfunction(function):
        return functools.wraps(function)(generate)
    return functools.wraps(function)(acall if _is_async(function) else call)


class _ToolFunction(functools.partial[Any]):
    """A wrapper that pickles, unlike a closure. As a partial, it lets `inspect` see whether it is async."""

    original: Callable[..., Any]
    pinning: Pinning
    options: dict[str, Any] | None
    __qualname__: str

    @classmethod
    def around(
        cls,
        original: Callable[..., Any],
        wrapper: Callable[..., Any],
        pinning: Pinning,
        options: dict[str, Any] | None,
    ) -> "_ToolFunction":
        made = cls(wrapper)
        functools.update_wrapper(made, original, updated=())
        vars(made).setdefault("__name__", _name_of(original))
        made.original, made.pinning, made.options = original, pinning, options
        return made

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __deepcopy__(self, memo: object) -> "_ToolFunction":
        return self

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        # After `prices = pin_tool(prices)` the name leads here, and pickle can no longer find the original.
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        wrap = trust_tool if self.options is None else functools.partial(pin_tool, **self.options)
        return wrap, (self.original,)


def _check_function(function: object) -> None:
    if hasattr(function, "invoke") or hasattr(function, "metadata"):
        raise ConfigurationError(
            f"This takes a plain function, not a {type(function).__name__}. For a framework's tool, import "
            "pin_tool or trust_tool from langchain_backsearch or llama_index_backsearch."
        )
    if not callable(function) or inspect.isclass(function):
        raise ConfigurationError(f"A tool must be a function, not {function!r}.")


def _name_of(function: object) -> str:
    if isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        return _name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__))


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _by_name(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a call in one flat dict. The date may be missing, so a partial call is accepted."""
    arguments = dict(signature.bind_partial(*args, **kwargs).arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments.update(arguments.pop(name, {}))
    return arguments


def _bind(
    function: Callable[..., Any], signature: inspect.Signature, arguments: Mapping[str, Any]
) -> Callable[[], Any]:
    """The call, ready to be made. Wrong arguments are the caller's `TypeError`, not a failure of the tool."""
    args: list[Any] = []
    kwargs = dict(arguments)
    has_extra_args = any(
        each.kind is each.VAR_POSITIONAL and name in kwargs for name, each in signature.parameters.items()
    )
    for name, each in signature.parameters.items():
        if each.kind is each.VAR_POSITIONAL:
            args.extend(kwargs.pop(name, ()))
        elif each.kind is each.POSITIONAL_ONLY or (
            has_extra_args and each.kind is each.POSITIONAL_OR_KEYWORD
        ):
            if name not in kwargs and each.default is each.empty:
                raise TypeError(f"missing a required argument: {name!r}")
            args.append(kwargs.pop(name, each.default))
    signature.bind(*args, **kwargs)
    return functools.partial(function, *args, **kwargs)
