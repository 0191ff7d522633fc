"""`pins=`: checking each pin, and pinning a function by its import path wherever it has been imported."""

import functools
import gc
import importlib.util
import inspect
import operator
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FunctionType, MethodType
from typing import Any

import wrapt

from backsearch._block.block import Block
from backsearch._block.calls import report_tool_call
from backsearch._block.redirects import Redirect, redirect_of
from backsearch._block.settings import Pins
from backsearch._errors import ConfigurationError, FatalError
from backsearch._gateway.hooks import ADAPTERS
from backsearch._pinning.arguments import ANY_KEYWORD
from backsearch._pinning.functions import pin_tool, pinning_of
from backsearch._pinning.pin import ToolPin
from backsearch._unedited.clock import real_calendar

_CACHED_FUNCTION: Any = type(functools.cache(len))

_lock = threading.Lock()


def install_pins(pins: Pins) -> None:
    """Redirect each function that the pins name, and refuse a pin that cannot work."""
    redirected: dict[Redirect, object] = {}
    for name, pin in pins.items():
        check_options(name, pin)
        if ":" not in name:
            continue  # the framework's adapter applies it, once the agent calls a tool of this name
        with _errors_naming(name):
            redirect = _redirect(name)
            redirect.pinned(pin)
            if redirected.setdefault(redirect, pin) != pin:
                raise ConfigurationError("Another pin names the same function. Keep one of them.")


def fail_if_names_were_ignored(block: Block) -> None:
    """Fail a block whose agent ran on neither framework, since its pins by name then pinned nothing."""
    names = [name for name in block.settings.pins if ":" not in name]
    if names and block.model_requests and not any(framework in sys.modules for framework in ADAPTERS):
        error = ConfigurationError(
            f"The pin for {names[0]!r} had no effect, since only a LangChain or LlamaIndex tool can be "
            'pinned by name. Give the function\'s import path, such as "fund.api:get_prices".'
        )
        block.record_and_fail(error)


def check_options(name: str, pin: Mapping[str, Any] | str) -> None:
    """Refuse a name or options that would be wrong for any tool."""
    module, _, function = name.rpartition(".")
    package = module.partition(".")[0]
    if package and ":" not in name and (package in sys.modules or importlib.util.find_spec(package)):
        raise ConfigurationError(f'Cannot use the pin for {name!r}. Write it like "{module}:{function}".')
    if not isinstance(pin, str):
        with _errors_naming(name):
            ToolPin(name, {ANY_KEYWORD: Any}, **pin)


@contextmanager
def _errors_naming(name: str) -> Iterator[None]:
    try:
        yield
    except (ConfigurationError, TypeError) as error:
        raise ConfigurationError(f"Cannot use the pin for {name!r}. {error}") from error


def apply_pin(function: Callable[..., Any], pin: Mapping[str, Any] | str) -> Callable[..., Any]:
    """Return the function under `pin_tool`'s options, or a stand-in that only gives a text."""
    if not isinstance(pin, str):
        return pin_tool(function, **pin)

    def call(*args: Any, **kwargs: Any) -> str:
        report_tool_call(getattr(function, "__name__", "a function"), "tool", "replaced", kwargs or args)
        return pin

    async def acall(*args: Any, **kwargs: Any) -> str:
        return call(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Iterator[str]:
        yield call(*args, **kwargs)

    async def agenerate(*args: Any, **kwargs: Any) -> AsyncIterator[str]:
        yield call(*args, **kwargs)

    kinds: dict[str, Callable[..., Any]] = {
        "function": call,
        "coroutine": acall,
        "generator": generate,
        "async generator": agenerate,
    }
    return functools.wraps(function)(kinds[_kind_of(function)])


def _kind_of(function: object) -> str:
    if inspect.isasyncgenfunction(function):
        return "async generator"
    if inspect.isgeneratorfunction(function):
        return "generator"
    return "coroutine" if inspect.iscoroutinefunction(function) else "function"


def _redirect(path: str) -> Redirect:
    """Send every call of the function at this path through a `Redirect`, for the rest of the process.

    The function's own code is replaced, and not its name in a module, since that also reaches the copies in
    other modules, registries, closures and tools.
    """
    module_name, _, attributes = path.partition(":")
    try:
        # A date that the module reads as it loads would be kept for blocks of every other date.
        with real_calendar():
            module = importlib.import_module(module_name)
        operator.attrgetter(attributes)(module)
    except FatalError:
        raise
    except Exception as error:
        raise ConfigurationError(
            f'It cannot be imported ({type(error).__name__}: {error}). Write it like "fund.api:get_prices".'
        ) from error
    with _lock:
        function = _function_behind(operator.attrgetter(attributes)(module))
        redirect = redirect_of(function)
        if redirect is None and isinstance(function, FunctionType):
            redirect = _send_calls(function, to=_copy_of(function))
        elif redirect is None:
            redirect = _replace_cached_function(function)
        redirect.paths |= {path}
    return redirect


def _function_behind(found: Any) -> Any:
    while isinstance(found, wrapt.FunctionWrapper | wrapt.BoundFunctionWrapper):
        found = found.__wrapped__
    if isinstance(found, MethodType | property):
        found = found.__func__ if isinstance(found, MethodType) else found.fget
    if isinstance(found, (FunctionType, _CACHED_FUNCTION)):
        return found
    if pinning_of(found) != "unpinned":
        raise ConfigurationError("It already goes through pin_tool() or trust_tool(). Remove one of the two.")
    if hasattr(found, "invoke") or hasattr(found, "metadata"):
        raise ConfigurationError("It is a framework's tool, so give the tool's name, with no module.")
    raise ConfigurationError(
        f"It is a {type(found).__name__}, not a Python function. Name the function that does its work."
    )


def _send_calls(function: Any, *, to: Callable[..., Any]) -> Redirect:
    redirect = Redirect(to, apply_pin)
    function.__wrapped__ = to  # `inspect` follows this to the real signature and source
    function.__code__ = _code_that_calls(redirect, function)
    return redirect


def _replace_cached_function(cached: Any) -> Redirect:
    """Put a plain function wherever an `lru_cache` one is held, since a cached answer would skip a pin."""
    holders = gc.get_referrers(cached)
    if others := [type(each).__name__ for each in holders if not isinstance(each, dict)]:
        raise ConfigurationError(
            f"It has a cache, and a {others[0]} holds it where it cannot be replaced. Name its caller."
        )
    plain = functools.update_wrapper(lambda: None, cached)
    vars(plain).update(cache_info=cached.cache_info, cache_clear=cached.cache_clear)
    redirect = _send_calls(plain, to=cached)
    for holder in holders:
        # A class notices a change only if it is made through `setattr`.
        classes = gc.get_referrers(holder) if "__module__" in holder else ()
        owner = next((each for each in classes if isinstance(each, type)), None)
        for key, value in list(holder.items()):
            if value is cached and owner is not None:
                setattr(owner, key, plain)
            elif value is cached:
                holder[key] = plain
    return redirect


def _copy_of(function: FunctionType) -> FunctionType:
    made = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    made.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(made, function)
    del vars(made)["__wrapped__"]
    vars(made).update(vars(function))
    return made


_CALL = '"redirect".call(*_pinned_args, **_pinned_kwargs)'
_BODIES = {
    "function": f"return {_CALL}",
    "coroutine": f"return await {_CALL}",
    "generator": f"return (yield from {_CALL})",
    "async generator": f"async for _pinned_item in {_CALL}: yield _pinned_item",
}


def _code_that_calls(redirect: Redirect, function: FunctionType) -> CodeType:
    """Compile code that can replace the function's: of the same kind, and with the same free variables."""
    kind, own = _kind_of(function), function.__code__
    free_variables = ", ".join(own.co_freevars)
    source = f"""
def outer({free_variables}):
    {"def" if kind in ("function", "generator") else "async def"} inner(*_pinned_args, **_pinned_kwargs):
        if False: [{free_variables}]
        {_BODIES[kind]}
"""
    code = compile(source, "<pinned by backsearch>", "exec")
    for _ in ("outer", "inner"):
        [code] = (each for each in code.co_consts if isinstance(each, CodeType))
    constants = tuple(redirect if each == "redirect" else each for each in code.co_consts)
    return code.replace(co_consts=constants, co_name=own.co_name, co_qualname=own.co_qualname)
