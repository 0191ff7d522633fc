"""`pin_tool` and `trust_tool` for plain functions."""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, closing
from types import MethodType
from typing import Any, TypeVar, Unpack, cast

from backsearch._block.calls import Pinning, describe_arguments, report_tool_call, vouched_call
from backsearch._block.history import note_answer
from backsearch._errors import ConfigurationError
from backsearch._pinning.arguments import parameters_of, signature_without_secrets
from backsearch._pinning.options import PinOptions
from backsearch._pinning.pin import PinnedCall, ToolPin
from backsearch._pinning.recording import ToolKey
from backsearch._support.secrets import hide_secrets

F = TypeVar("F", bound=Callable[..., Any])

_END = object()


def pin_tool(function: F, /, **options: Unpack[PinOptions]) -> F:
    """Return a copy of a function that keeps to the cutoff. Give `date_arg`, `date_key` or both.

        prices = pin_tool(prices, date_arg="end", date_key="date")

    For a LangChain or LlamaIndex agent, use that adapter's `pin_tool`, which takes the same options.

    Args:
        function: A function, sync or async. It is left untouched.
        date_arg: The argument that takes the last date, a path into one such as `"params.end"`, or a list.
            If it is left out, later than the cutoff or unreadable, it is set to the last whole day. It is
            always written as `YYYY-MM-DD`, or as a date or datetime if the argument is typed so. Without
            `date_key`, an answer that still holds a later date is refused.
        date_value: A function of a `Cutoff` that gives that value, for any other spelling.
        end_exclusive: Whether the tool stops before that date, as yfinance does. It then gets the day after.
        date_key: What dates each row of the output: a field, a path such as `"content.pubDate"`, a function
            of the row, or a list of those, of which the latest counts. `"index"` is an index or a dict's
            keys, and `"columns"` the names of the columns. Later and undated rows are dropped, and the rest
            are recorded as evidence. A row dated at midnight counts from the end of that day.
        date_order: `"day-first"` or `"month-first"`, for dates that end with their year, such as 01/05/2026.
        rows: The key that holds the rows, if the output is an object, such as `"results"` or `"data.items"`.
            The object's other fields are dropped, unless one reports a failure.
        tz: The time zone of the tool's days, and of its times that have no offset. Without it days are
            UTC's, and such a time is refused if it is near the cutoff.
        known_at: The time of day at which a day's row is known, such as `"16:00"` for a market's close.
        delay: How long after its date a row became known, such as `"1h"`, `"45d"`, `"1mo"` or a `timedelta`.
            Hourly, weekly and monthly rows need it. `0` says that each was known at its own time.
        version_key: The field that the revisions of one figure share. Only the latest known one is kept.
        drop: Fields to remove from each row. A later date or an adjusted price in any other is refused.
        known_ahead: Fields whose later dates were known in advance, such as that of a coming meeting.
            `True` says so of every field, and of prose.
        as_of: A date of the tool's own, or a function that is called each time for one.
        recoverable: Exception classes and HTTP statuses, such as `403`, that the model can work around. Any
            other failure fails the block.
        cache: An evidence file to record the answers in and replay them from. By default it is the block's,
            if that has one. With `False`, the tool always runs.
        cache_key: Your word, such as `"v1"`, that the tool's name, this key and the arguments decide the
            answer. Online runs then reuse recorded answers. Without it, only offline runs do.
        offline: Whether a call that `cache` does not hold is a `CacheMissError`. By default, the block and
            `BACKSEARCH_OFFLINE` decide.
    """
    _check_function(function)
    if pinning_of(function) not in ("unpinned", "trusted"):
        raise ConfigurationError(f"{_name_of(function)!r} is already pinned. Give every option in one call.")
    if isinstance(function, _ToolFunction):
        function = cast(F, function.original)
    pin = ToolPin(_name_of(function), parameters_of(inspect.signature(function)), **options)
    return cast(F, _ToolFunction.around(function, pin_function(pin, function), pin.pinning, dict(options)))


def trust_tool(function: F, /) -> F:
    """Return a copy of a function that you vouch for: it has no dates, or reads `current_as_of()` itself.

    Its answers are not checked, and it may make HTTP requests. If it returns while one of them is
    unanswered, the block fails. Its calls are listed in `run.tool_calls` as `"trusted"`.

    Args:
        function: A function, sync or async. It is left untouched.
    """
    _check_function(function)
    if pinning_of(function) != "unpinned":
        return function
    name, signature = _name_of(function), inspect.signature(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        shown = describe_arguments(hide_secrets(_by_name(signature, args, kwargs)))
        report_tool_call(name, "tool", "trusted", shown)
        with vouched_call(name):
            output = function(*args, **kwargs)
        return _vouched(name, shown, output)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    wrapper = functools.wraps(function)(acall if _is_async(function) else call)
    return cast(F, _ToolFunction.around(function, wrapper, "trusted", None))


def _vouched(name: str, request: str, output: Any) -> Any:
    """Return a trusted function's output, and vouch for what a coroutine or generator has yet to do."""

    async def awaited() -> Any:
        with vouched_call(name):
            return _vouched(name, request, await output)

    # Only the steps are vouched for, and not what the consumer does between them.
    def generated() -> Iterator[Any]:
        with closing(output):
            while True:
                with vouched_call(name):
                    item = next(output, _END)
                if item is _END:
                    return
                yield item

    async def agenerated() -> AsyncIterator[Any]:
        async with aclosing(output):
            while True:
                with vouched_call(name):
                    item = await anext(output, _END)
                if item is _END:
                    return
                yield item

    if inspect.iscoroutine(output):
        return awaited()
    if inspect.isgenerator(output) or inspect.isasyncgen(output):
        return generated() if inspect.isgenerator(output) else agenerated()
    note_answer(output, request=request)
    return output


def pinning_of(function: object) -> Pinning:
    """Return how `pin_tool` or `trust_tool` has marked a function, or `"unpinned"`.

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
    injected: frozenset[str] = frozenset(["self", "cls"]),
    original: Callable[..., Any] | None = None,
) -> Callable[..., Any]:
    """Wrap a function in a `ToolPin`, for adapters whose tools are built on functions.

    Args:
        pin: The rules.
        function: A function, coroutine function or generator function.
        signature: Its signature, if it is a wrapper that hides the real one.
        injected: The arguments that the framework supplies. They are left out of the records.
        original: The user's function, if this is a wrapper of it. It is part of a recorded call's key.
    """
    signature = signature or inspect.signature(function)
    pin.bound_arguments = getattr(original or function, "keywords", {})

    def start(args: tuple[Any, ...], kwargs: dict[str, Any]) -> AbstractContextManager[PinnedCall]:
        arguments = _by_name(signature, args, kwargs)

        def setup(key: ToolKey) -> object:
            supplied = {name: each for name, each in arguments.items() if name in injected}
            owner = supplied.pop("self", None)
            tool = original or function
            return key.of(tool if owner is None else MethodType(tool, owner)), {
                name: key.given(each) for name, each in supplied.items()
            }

        return pin.start(arguments, injected=injected, setup=setup)

    def call(*args: Any, **kwargs: Any) -> Any:
        with start(args, kwargs) as started:
            run = _bind(function, signature, started.arguments)
            return started.answer((lambda: list(run())) if inspect.isgeneratorfunction(function) else run)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        async def collect() -> list[Any]:
            return [row async for row in run()]

        with start(args, kwargs) as started:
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
        if (signature := signature_without_secrets(original)) is not None:
            vars(made)["__signature__"] = signature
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
    """Return a call's arguments in one flat dict. The date may be missing, so not all are required."""
    arguments = dict(signature.bind_partial(*args, **kwargs).arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments.update(arguments.pop(name, {}))
    return arguments


def _bind(
    function: Callable[..., Any], signature: inspect.Signature, arguments: Mapping[str, Any]
) -> Callable[[], Any]:
    """Prepare the call, so that wrong arguments raise `TypeError` here and not as a failure of the tool."""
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
