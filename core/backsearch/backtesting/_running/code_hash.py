"""A hash of a forecaster's code, to notice that it has been edited."""

import ast
import functools
import hashlib
import inspect
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from backsearch._block.redirects import original_of
from backsearch._pinning.code import attributes_of, closure_of, folder_of, summarize
from backsearch._support.secrets import is_secret_name

_PLAIN = (str, bytes, int, float, bool, type(None))
_SHORTEST_CREDENTIAL = 16
# The attributes in which models and agents usually keep what decides their answers.
_SETTINGS = (
    *("model", "model_name", "temperature", "top_p", "max_tokens", "reasoning_effort"),
    *("llm", "bound", "tools", "system_prompt"),
)


def hash_code(forecaster: Any) -> str:
    """A hash of the forecaster, and of the functions, classes and globals of the user's that it uses.

    Functions count by their bytecode, which a notebook has too, and which comments and layout do not affect.
    The rest of a script does not count, so adding dates to it is no change.
    """
    inner = forecaster
    while isinstance(inner := inspect.unwrap(inner), functools.partial):
        inner = inner.func
    walker = _CodeWalker(str(getattr(inner, "__module__", "")))
    digest = hashlib.sha256()
    # Holding on to each object keeps its id from being used again.
    pending, seen = deque([forecaster]), {}
    while pending:
        value = pending.popleft()
        if type(value) in _PLAIN:
            digest.update(f"{value!a},".encode())
        elif type(value) is tuple:
            pending.extend(value)
        elif id(value) not in seen:
            seen[id(value)] = value
            pending.extend(walker.parts_of(value))
    return digest.hexdigest()[:16]


def is_credential(name: object, value: object) -> bool:
    """A new key makes no new forecaster. A short value, as in `token="ETH"`, is a setting."""
    return type(value) is str and len(value) >= _SHORTEST_CREDENTIAL and is_secret_name(str(name))


class _CodeWalker:
    """Takes values apart. It follows only code from the forecaster's own package or folder."""

    def __init__(self, module: str) -> None:
        self._package = module.partition(".")[0]
        self._folder = folder_of(self._package)
        self._assignments_in = functools.cache(_assignments_in)

    def parts_of(self, value: Any) -> Iterator[object]:
        # `isinstance` would ask the value for its class, and a lazy proxy could then run code or raise.
        kind = type(value)
        if kind is CodeType:
            yield from (value.co_code, value.co_names, value.co_consts)
        elif kind is frozenset:
            yield from sorted(ascii(item) for item in value if type(item) in _PLAIN)
        elif kind is list:
            # Other items may be added as a run goes on, as they are to a log.
            yield from filter(_is_tool, value)
        elif kind is FunctionType:
            yield from self._parts_of_function(original_of(value))
        elif kind is MethodType:
            yield from (value.__func__, value.__self__)
        elif issubclass(kind, functools.partial):
            keywords = (pair for pair in sorted(value.keywords.items()) if not is_credential(*pair))
            yield from (value.func, value.args, *keywords)
        elif issubclass(kind, type):
            if self._is_users(value.__module__):
                yield from (value.__bases__, *_text_and_functions_in(value))
        elif self._is_users(kind.__module__):
            yield from (kind, *_text_and_functions_in(value), *_settings_in(value))
        elif kind is not ModuleType:
            # A framework's tool, or a decorator's wrapper, holds the user's function as an attribute.
            yield from (part for part in _text_and_functions_in(value) if type(part) is FunctionType)
            yield from _settings_in(value)
            if _is_tool(value):
                yield kind.__name__

    def _parts_of_function(self, function: FunctionType) -> Iterator[object]:
        yield vars(function).get("__wrapped__")
        if not self._is_users(function.__globals__.get("__name__")):
            return
        code = function.__code__
        yield from (code, function.__defaults__, *(function.__kwdefaults__ or {}).items())
        summary = summarize(code)
        # A variable that the function assigns to, such as a counter, is state and not code.
        for name, value in closure_of(function).items():
            if name not in summary.assigned and not is_credential(name, value):
                yield value
        names = [name for name in summary.globals if name not in summary.assigned]
        yield from self._parts_of_globals(function.__globals__, names)
        for name in dict.fromkeys(names):
            module = function.__globals__.get(name)
            if type(module) is ModuleType and self._is_users(module.__name__):
                yield from self._parts_of_globals(vars(module), summary.attributes)

    def _parts_of_globals(self, namespace: dict[str, Any], names: list[str]) -> Iterator[object]:
        """A list or a model client changes as it is used, so the code that made it counts instead."""
        pending, seen = deque(names), set()
        while pending:
            name = pending.popleft()
            if name in seen or name not in namespace or is_credential(name, namespace[name]):
                continue
            seen.add(name)
            yield namespace[name]
            if type(namespace[name]) not in _PLAIN:
                for expression in self._assignments_in(namespace.get("__name__")).get(name, ()):
                    yield ast.dump(expression)
                    pending.extend(node.id for node in ast.walk(expression) if isinstance(node, ast.Name))

    def _is_users(self, module: object) -> bool:
        package = str(module).partition(".")[0]
        return package == self._package or (self._folder is not None and folder_of(package) == self._folder)


def _assignments_in(module: str) -> dict[str, list[ast.expr]]:
    """The expressions that a module's source assigns to each global. A notebook has no source."""
    found: dict[str, list[ast.expr]] = {}
    with suppress(KeyError, OSError, SyntaxError, TypeError):
        for statement in ast.parse(inspect.getsource(sys.modules[module])).body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ):
                    found.setdefault(name, []).append(value)
    return found


def _text_and_functions_in(value: object) -> Iterator[object]:
    """The attributes that are text or functions. Others, such as counters, may change as a run goes on."""
    for name, attribute in attributes_of(value).items():
        if type(attribute) in (FunctionType, staticmethod, classmethod):
            yield getattr(attribute, "__func__", attribute)
        elif type(attribute) is str and not str(name).startswith("_") and not is_credential(name, attribute):
            yield attribute


def _settings_in(value: object) -> Iterator[object]:
    attributes = attributes_of(value)
    return ((name, attributes[name]) for name in _SETTINGS if attributes.get(name) is not None)


def _is_tool(value: object) -> bool:
    """LlamaIndex's tools and plain functions are callable. LangChain's are not, but have a schema."""
    return callable(value) or "args_schema" in attributes_of(value)
