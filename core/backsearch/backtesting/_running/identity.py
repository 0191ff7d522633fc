"""Telling forecasters apart: a default name, and a hash of the code."""

import dis
import functools
import hashlib
import inspect
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

_PLAIN = (str, int, float, type(None))


def name_of(forecaster: object) -> str:
    """The default name of a run. Partials and lambdas get a digest of their plain values as well."""
    if isinstance(forecaster, functools.partial) and not hasattr(forecaster, "__qualname__"):
        keywords = [part for pair in sorted(forecaster.keywords.items()) for part in pair]
        return name_of(forecaster.func) + _digest([*forecaster.args, *keywords])
    named = forecaster if hasattr(forecaster, "__qualname__") else type(forecaster)
    name = f"{named.__module__}:{named.__qualname__}"
    if name.endswith("<lambda>") and (code := getattr(forecaster, "__code__", None)):
        return name + _digest([*code.co_names, *code.co_freevars, *code.co_consts])
    return name


def _digest(values: Iterable[object]) -> str:
    plain = [value for value in values if isinstance(value, _PLAIN)]
    return f"#{zlib.crc32(ascii(plain).encode()):08x}"


def hash_code(forecaster: object) -> str:
    """A hash of the forecaster's code, and of the user's constants, functions and classes that it uses.

    It is taken from bytecode, which a notebook has too, and which comments and layout do not affect. Lists,
    dicts and the like are left out, since a forecaster may fill them as it runs.
    """
    inner = forecaster
    while isinstance(inner := inspect.unwrap(inner), functools.partial):  # type: ignore[arg-type]
        inner = inner.func
    parts = _CodeWalker(str(getattr(inner, "__module__", ""))).describe(forecaster)
    return hashlib.sha256(ascii(list(parts)).encode()).hexdigest()[:16]


class _CodeWalker:
    """Lists what a value is made of. It follows only code from the forecaster's own package or folder."""

    def __init__(self, module: str) -> None:
        self._package = module.partition(".")[0]
        self._folder = _folder_of(self._package)
        self._seen: dict[int, object] = {}

    def describe(self, value: object) -> Iterator[object]:
        if type(value) in (*_PLAIN, bool, bytes):
            yield value
        elif type(value) is frozenset:
            yield sorted(ascii(list(self.describe(item))) for item in value)
        elif type(value) is tuple:
            yield [part for item in value for part in self.describe(item)]
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            for part in self._parts_of(value):
                yield from self.describe(part)

    def _parts_of(self, value: object) -> Iterator[object]:
        # The value is never asked for anything, since a lazy proxy could run code or raise.
        kind = type(value)
        if isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif issubclass(kind, functools.partial):
            yield from (value.func, value.args, tuple(sorted(value.keywords.items())))  # type: ignore[attr-defined]
        elif kind is MethodType:
            yield from (value.__func__, value.__self__)  # type: ignore[attr-defined]
        elif kind is FunctionType:
            yield from self._parts_of_function(value)  # type: ignore[arg-type]
        elif issubclass(kind, type):
            if self._is_users(value.__module__):
                yield from value.__bases__  # type: ignore[attr-defined]
                yield from _text_and_code_in(value)
        elif self._is_users(kind.__module__):
            yield kind
            yield from _text_and_code_in(value)
        elif kind is not ModuleType:
            # A framework's tool, or a decorator's wrapper, holds the user's function as an attribute.
            yield from (part for part in _text_and_code_in(value) if type(part) is FunctionType)

    def _parts_of_function(self, function: FunctionType) -> Iterator[object]:
        yield vars(function).get("__wrapped__")
        if not self._is_users(function.__globals__.get("__name__", "")):
            return
        yield from (function.__code__, function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
        instructions = list(_instructions(function.__code__))
        names = dict.fromkeys(
            each.argval
            for each in instructions
            if each.opname.startswith("LOAD_") and type(each.argval) is str
        )
        assigned = {each.argval for each in instructions if each.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        in_closure = {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable has no value yet
                in_closure[name] = cell.cell_contents
        read_globally = [each.argval for each in instructions if each.opname == "LOAD_GLOBAL"]
        used = {name: function.__globals__.get(name) for name in read_globally} | in_closure
        for name, value in used.items():
            if type(value) is ModuleType and self._is_users(value.__name__):
                yield from (vars(value).get(attribute) for attribute in names)
            elif name not in assigned:  # a counter is state, not code
                yield value

    def _is_users(self, module: str) -> bool:
        package = str(module).partition(".")[0]
        return package == self._package or (self._folder is not None and _folder_of(package) == self._folder)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of the code, and of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _text_and_code_in(value: object) -> Iterator[object]:
    """The attributes that are text or functions. Others, such as counters, may change as a run goes on."""
    with suppress(AttributeError):
        for name, attribute in object.__getattribute__(value, "__dict__").items():
            if type(attribute) in (FunctionType, staticmethod, classmethod):
                yield getattr(attribute, "__func__", attribute)
            elif type(attribute) is str and not str(name).startswith("_"):
                yield attribute


def _folder_of(package: str) -> Path | None:
    """The folder that a top-level module or package is imported from, unless it is an installed library."""
    module = sys.modules.get(package)
    file = getattr(module, "__file__", None)
    if file is None:
        # A notebook has no file, and imports from the working folder.
        return Path.cwd() if package == "__main__" else None
    folder = Path(file).absolute().parents[1 if hasattr(module, "__path__") else 0]
    return None if folder.name in ("site-packages", "dist-packages") else folder
