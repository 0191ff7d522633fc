"""What a tool's code can reach, found before it runs.

A tool that nobody pinned may run if it is only a wrapper: it reaches something that keeps to the cutoff, and
nothing that could hold later data. Whatever this module does not recognise counts as such data.
"""

import asyncio
import functools
import importlib.util
import inspect
import logging
import operator
import re
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import (
    BuiltinMethodType,
    FunctionType,
    GenericAlias,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    UnionType,
)
from typing import Any

from pydantic import SecretStr
from pydantic_core import PydanticUndefined

from backsearch._block.block import current_block
from backsearch._block.redirects import is_pinned_by_path, original_of
from backsearch._cutoff import Cutoff
from backsearch._gateway.stand_ins import is_answered_by_web, is_search_client
from backsearch._pinning.code import attributes_of, closure_of, defaults_of, summarize
from backsearch._pinning.functions import pinning_of
from backsearch._support.secrets import is_credential_name

_OUR_PACKAGES = ("backsearch", "langchain_backsearch", "llama_index_backsearch")
_OUR_SEARCHES = (
    "backsearch._client.client",
    "backsearch.tools._retriever",
    "backsearch.tools._tools",
    "langchain_backsearch._tools",
    "llama_index_backsearch._tools",
)
# An object of one of these packages is harmless if a framework's own chain holds it.
_BASIC_PACKAGES = sys.stdlib_module_names | {
    "annotated_types",
    "pydantic",
    "pydantic_core",
    "typing_extensions",
}
# The code of these packages brings no data of its own. The block sees the files and hosts that it opens.
_LIBRARIES = _BASIC_PACKAGES | {
    "dateutil",
    "langsmith",
    "numpy",
    "pandas",
    "pytz",
    "tenacity",
    *_OUR_PACKAGES,
}
_NAMED_TUPLE_FIELD = type(vars(inspect.ArgInfo)["args"])
_HOLDS_NO_DATA = (
    *(type(None), bool, date, time, timedelta, tzinfo, Cutoff, Enum, PurePath, re.Pattern, SecretStr),
    *(logging.Logger, logging.LoggerAdapter, Executor, MemberDescriptorType, _NAMED_TUPLE_FIELD),
    *(type(threading.Lock()), type(threading.RLock()), threading.Semaphore, asyncio.Lock, asyncio.Semaphore),
    *(GenericAlias, UnionType, operator.attrgetter, operator.itemgetter),
)
_STATELESS_MODULES = ("typing", "typing_extensions", "pandas._libs.tslibs.offsets")
_COLLECTIONS = (dict, MappingProxyType, list, tuple, set, frozenset, deque)
# With these, code finds values that it does not name.
_LOOKS_UP_ANYTHING = frozenset(
    ["__import__", "eval", "exec", "get_runtime", "get_store", "globals", "import_module", "modules"]
)
_CONSTRUCTORS = ("__init__", "__post_init__", "model_post_init")
# Texts that are too small to hold data.
_WORD = re.compile(
    r"""(?: %[a-zA-Z] | \{[\w.:,<>!+%]*\} | \W )*+  # a separator or a format, such as "%Y-%m-%d %H:%M"
    | (?a:[\w.:/@^=%+?&#{}$~-]{1,200})  # a name or an address
    | \w{1,10}  # a word in another script, where a whole sentence may have no spaces""",
    re.VERBOSE,
)
# What Python, enums, named tuples and pydantic keep on a class.
_CLASS_INTERNALS = re.compile(r"_.*_|_abc_impl|_field.*|model_config")
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Framework:
    """A framework's classes, grouped by how the analysis treats them. Each adapter defines one."""

    packages: tuple[str, ...]
    """Where its classes and functions are defined. A wrapper may use them."""
    is_pinned: Callable[[Any], bool]
    """Whether one of its objects has been pinned or trusted."""
    watched: tuple[type, ...]
    """Its tools and retrievers. A wrapper may call them, since the block judges each one when it runs."""
    chains: tuple[type, ...]
    """Its agents, chains and engines, which are searched for the user's functions and for data."""
    models: tuple[type, ...]
    """Its models and callbacks, which bring no data, whoever wrote them."""
    parts: tuple[type, ...]
    """Its parsers, splitters and the like, which bring no data unless the user wrote them."""
    stores: tuple[type, ...]
    """Its stores, indexes and documents."""


frameworks: list[Framework] = []
"""Each adapter adds its own. A tool of one framework may well wrap an engine of the other."""


class Injected(Enum):
    """Stands for an argument that the framework supplies."""

    STATE = "the agent's state"
    CONTEXT = "context that the framework supplies"


@dataclass
class Reach:
    """What was found in a tool's code."""

    has_pinned: bool = False
    """Whether it reaches something pinned, our client, a hand-off, or an agent, chain or engine."""
    data: str | None = None
    """The first thing that could hold later data, described for an error message."""
    has_search_client: bool = False
    """Whether it calls a live search that `web=` would answer."""
    defined_at: str = ""

    @property
    def is_wrapper(self) -> bool:
        return self.has_pinned and self.data is None


def find_reach(
    *functions: object, instance: object = None, injected: Mapping[str, object] | None = None
) -> Reach:
    """Return what a tool can reach.

    Args:
        functions: The functions that it runs, and any values that are bound to them.
        instance: The tool or retriever itself, if its own class does the work.
        injected: For each parameter that the framework supplies, an `Injected` or a namespace of them.
    """
    root = functions[0] if instance is None else type(instance)
    walker = _Walker(_module_of(getattr(root, "func", root)), injected or {})
    try:
        if instance is not None:
            walker.open_instance(instance, "self")
        for function in functions:
            walker.visit(function, getattr(function, "__name__", "its argument"))
    except Exception as error:  # an agent would show this to its model, and go on without the tool
        walker.refuse("code that could not be followed", repr(error))
    if walker.state_name is not None and not walker.is_handoff:
        walker.refuse(walker.state_name, Injected.STATE.value)
    return walker.reach


class _Walker:
    """Follows the user's code, and judges each value that it names."""

    def __init__(self, module: str, injected: Mapping[str, object]) -> None:
        self.reach = Reach()
        self.is_handoff = False
        self.state_name: str | None = None
        """How the code names the agent's state, if it reads it. Only a hand-off may."""
        self._package = module.partition(".")[0]
        self._injected = injected
        # Holding on to each object keeps its id from being used again.
        self._seen: dict[tuple[int, object], object] = {}

    def refuse(self, name: str, what: str) -> None:
        self.reach.data = self.reach.data or f"{name} ({what})"

    def visit(self, value: Any, name: str, *, in_chain: bool = False) -> None:
        """Judge a value, which the code knows by `name`.

        `in_chain` means that a framework's own object holds it. Texts and numbers there are only settings.
        """
        # `isinstance` would ask the value for its class, and a lazy proxy could then run code or raise.
        kind = type(value)
        if value is Injected.STATE:
            self.state_name = name
        elif value is Injected.CONTEXT:
            self.refuse(name, value.value)
        elif issubclass(kind, (*_HOLDS_NO_DATA, Number)) or (
            in_chain and issubclass(kind, str | bytes | type)
        ):
            return
        elif issubclass(kind, str):
            if not _WORD.fullmatch(value):
                self.refuse(name, "a text")
        elif not self._is_new(value, in_chain):
            return
        elif issubclass(kind, _COLLECTIONS):
            self._visit_collection(value, name, in_chain)
            if kind.__module__ not in _BASIC_PACKAGES:  # a subclass may hold more than its items
                self._visit_instance(value, name, in_chain)
        elif issubclass(kind, ModuleType):
            self._visit_module(value.__name__, name)
        elif issubclass(kind, type):
            self._visit_class(value, name)
        elif kind is MethodType:
            self._visit_method(value.__func__, value.__self__, name, in_chain)
        elif kind is FunctionType:
            self._visit_function(value, name, in_chain)
        elif kind in (BuiltinMethodType, MethodWrapperType):
            self.visit(value.__self__, name)
        elif kind.__name__.endswith("FunctionWrapper"):  # wrapt's, which LlamaIndex puts around methods
            self.visit(value.__wrapped__, name, in_chain=in_chain)
        elif issubclass(kind, functools.partial):
            self._visit_partial(value, name)
        else:
            self._visit_instance(value, name, in_chain)

    def _is_new(self, value: object, use: object) -> bool:
        """Return whether this is the first visit to a value for this purpose, and remember the visit."""
        is_new = (id(value), use) not in self._seen
        self._seen[id(value), use] = value
        return is_new

    def _is_user_code(self, module: str) -> bool:
        package = module.partition(".")[0]
        if _is_known_library(module) or is_search_client(module) or is_answered_by_web(module):
            return False
        return package == self._package or not _is_installed(package)

    def _visit_collection(self, collection: Any, name: str, in_chain: bool) -> None:
        items = collection.copy() if type(collection) in (dict, set, deque) else collection
        if isinstance(items, Mapping):
            pairs = (pair for pair in items.items() if not _is_credential(*pair))
            items = (each for pair in pairs for each in pair)
        for item in items:
            is_figure = isinstance(item, Number | date) and not isinstance(item, bool)
            if not in_chain and (is_figure or (isinstance(item, str) and _DIGIT.search(item))):
                self.refuse(name, "a collection with numbers or dates")
            self.visit(item, name, in_chain=in_chain)
            if self.reach.data is not None and not callable(item):
                return  # the rest of a large table would change nothing

    def _visit_module(self, module: str, name: str) -> None:
        """Judge a module, or a class or function of a library, by the module's name."""
        if is_answered_by_web(module):
            self.reach.has_pinned = True
        elif self._is_user_code(module):
            self.refuse(name, "a whole module")
        elif not _is_known_library(module):
            self.reach.has_search_client |= is_search_client(module)
            self.refuse(name, f"from the library {module.partition('.')[0]}")

    def _visit_class(self, kind: type, name: str) -> None:
        if kind.__name__ == "Command" and kind.__module__.startswith("langgraph."):
            self.reach.has_pinned = self.is_handoff = True
        if kind.__module__ in _OUR_SEARCHES or _is_a(kind, "watched") or _is_a(kind, "chains"):
            self.reach.has_pinned |= not _is_a(kind, "models")
        if _is_a(kind, "models"):
            return
        if self._is_user_code(kind.__module__):
            self._open_class(kind, kind, name)
        elif not (_is_a(kind, "parts") or _is_a(kind, "stores")):
            self._visit_module(kind.__module__, name)

    def _open_class(self, kind: type, owner: object, name: str) -> None:
        """Judge the methods that the user wrote for a class, and its attributes."""
        declared = _framework_fields(kind)
        for base in kind.__mro__:
            if not self._is_user_code(base.__module__):
                self._visit_module(base.__module__, name)
                continue
            for attribute, member in list(vars(base).items()):
                if _function_in(member) is not None:
                    if owner is kind or attribute not in _CONSTRUCTORS:
                        self._visit_method(_function_in(member), owner, name)
                elif not _CLASS_INTERNALS.fullmatch(attribute) and attribute not in declared:
                    self.visit(member, f"{base.__name__}.{attribute}")
        if owner is kind:
            fields = getattr(kind, "model_fields", {}) | getattr(kind, "__private_attributes__", {})
            for attribute, each in fields.items():
                if attribute not in declared and (
                    each.default_factory or each.default is not PydanticUndefined
                ):
                    self.visit(each.default_factory or each.default, f"{kind.__name__}.{attribute}")

    def _visit_instance(self, value: Any, name: str, in_chain: bool) -> None:
        kind = type(value)
        module, package = kind.__module__, kind.__module__.partition(".")[0]
        if module in _OUR_SEARCHES or is_answered_by_web(module) or _is_pinned(value):
            self.reach.has_pinned = True
        elif is_search_client(module):
            self._visit_module(module, name)
        elif _is_a(kind, "watched"):
            self.reach.has_pinned = True
        elif _is_a(kind, "stores"):
            self.refuse(name, f"of type {kind.__name__}")
        elif _is_a(kind, "models"):
            return
        elif self._is_user_code(module):
            self.reach.has_pinned |= _is_a(kind, "chains")
            self.open_instance(value, name)
        elif _is_a(kind, "parts") or (in_chain and package in (*_BASIC_PACKAGES, *_OUR_PACKAGES)):
            return
        elif is_in_framework(module) and (
            in_chain or _is_a(kind, "chains") or "__wrapped__" in _state_of(value)
        ):
            had_pinned = self.reach.has_pinned
            for attribute, held in _state_of(value).items():
                self.visit(held, f"{kind.__name__}.{attribute}", in_chain=True)
            # A middleware may hold a pinned tool and still give the model another that reads files.
            self.reach.has_pinned = had_pinned or _is_a(kind, "chains")
        elif not _is_stateless(kind):
            self.refuse(name, f"of type {kind.__name__}")

    def open_instance(self, value: object, name: str) -> None:
        """Judge an object as a whole, by its class's methods and all that it holds."""
        kind = type(value)
        self._seen[id(value), False] = self._seen[id(value), True] = value
        if not self._is_new(value, "whole"):
            return
        self._open_class(kind, value, name)
        if is_answered_by_web(kind.__module__):
            return
        bases = [base.__module__ for base in kind.__mro__]
        if any(base.startswith(("pandas", "numpy", "sqlite3", "_io")) for base in bases):
            self.refuse(name, f"of type {kind.__name__}")
        declared, has_framework = _framework_fields(kind), any(map(is_in_framework, bases))
        for attribute, held in _state_of(value).items():
            is_plain = isinstance(held, (str, *_COLLECTIONS)) and attribute not in declared
            is_setting = is_in_framework(kind.__module__) or (has_framework and not is_plain)
            if not _is_credential(attribute, held):
                self.visit(held, f"{name}.{attribute}", in_chain=is_setting)

    def _visit_partial(self, partial: functools.partial[Any], name: str) -> None:
        if pinning_of(partial) != "unpinned":
            self.reach.has_pinned = True
            return
        self.visit(partial.func, name)
        in_chain = is_in_framework(_module_of(partial.func))
        for argument, value in (*enumerate(partial.args), *partial.keywords.items()):
            if not _is_credential(argument, value):
                self.visit(value, f"the argument {argument} of a partial", in_chain=in_chain)

    def _visit_method(self, function: Any, owner: object, name: str, in_chain: bool = False) -> None:
        if pinning_of(function) != "unpinned" or is_pinned_by_path(function):
            self.reach.has_pinned = True
        elif _is_a(owner if isinstance(owner, type) else type(owner), "models") or not self._is_new(
            function, id(owner)
        ):
            return
        elif type(function) is FunctionType and self._is_user_code(_module_of(function)):
            self._follow(function, owner)
        elif hasattr(function, "__wrapped__") and not hasattr(function, "cache_info"):
            self._visit_method(function.__wrapped__, owner, name, in_chain)
        elif type(function) is not FunctionType:
            self.visit(function, name)
        elif re.match("_[a-z]", function.__name__) and _is_a(type(owner), "watched"):
            self.open_instance(owner, name)  # the block does not see a call of a private method
        else:
            self.visit(owner, name, in_chain=in_chain)
            self._visit_closure(function)

    def _visit_function(self, function: FunctionType, name: str, in_chain: bool) -> None:
        module = _module_of(function)
        if is_pinned_by_path(function) or module in _OUR_SEARCHES:
            self.reach.has_pinned = True
        elif self._is_user_code(module):
            self._follow(function)
        else:
            self._visit_module(module, name)
            self.visit(vars(function).get("__wrapped__"), name, in_chain=in_chain)
            self.visit(list(vars(function).get("registry", {}).values()), name)  # of `singledispatch`
            self._visit_closure(function)

    def _visit_closure(self, function: FunctionType) -> None:
        """A function that a framework makes, as `as_tool` and `dynamic_prompt` do, holds what it will run."""
        if is_in_framework(_module_of(function)):
            for variable, value in closure_of(function).items():
                self.visit(value, variable, in_chain=True)

    def _follow(self, function: FunctionType, owner: object = None) -> None:
        """Judge each variable that one of the user's functions reads."""
        function = original_of(function)
        code, summary = function.__code__, summarize(function.__code__)
        self.reach.defined_at = self.reach.defined_at or f"{code.co_filename}:{code.co_firstlineno}"
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        names = {*summary.globals, *summary.read_by_classes}
        variables = {name: function.__globals__[name] for name in names if name in function.__globals__}
        variables |= closure_of(function) | _defaults_to_judge(function)
        variables |= {name: self._injected[name] for name in parameters if name in self._injected}
        if owner is not None:
            variables |= dict.fromkeys(parameters[: min(1, code.co_argcount)], owner)
            if "super" in summary.globals or not code.co_argcount:
                (self.visit if isinstance(owner, type) else self.open_instance)(owner, "self")
            if "__wrapped__" in vars(function):
                self._visit_method(vars(function)["__wrapped__"], owner, function.__name__)
        for variable, *attributes in summary.reads:
            if variable in _LOOKS_UP_ANYTHING and variable in summary.globals and variable not in variables:
                self.refuse(variable, "which can look up anything")
            if variable in variables:
                self._read(variables[variable], variable, attributes)
            for target, module, path in summary.imports:
                if target == variable:
                    package = function.__globals__.get("__package__")
                    self._read_import(module, package, variable, [*path, *attributes])

    def _read_import(self, module: str, package: str | None, name: str, attributes: list[str]) -> None:
        with suppress(ImportError):  # the tool cannot import it either
            module = importlib.util.resolve_name(module, package)
            if module in sys.modules or self._is_user_code(module) or _is_known_library(module):
                self._read(importlib.import_module(module), module, attributes)
            else:
                self._visit_module(module, name)

    def _read(self, value: Any, name: str, attributes: list[str]) -> None:
        """Judge what an expression such as `self.store.search` leads to, and nothing else of `self`."""
        kind = type(value)
        if not attributes:
            if kind is FunctionType and value.__name__ in _LOOKS_UP_ANYTHING:
                self.refuse(name, "which can look up anything")
            if not _is_credential(name.rpartition(".")[2], value):
                self.visit(value, name)
            return
        attribute, *rest = attributes
        path, state = f"{name}.{attribute}", _state_of(value)
        member = inspect.getattr_static(value, attribute, None)
        if issubclass(kind, ModuleType):
            self._read_module(value, name, attribute, rest)
        elif kind in (list, set, deque) and attribute in ("append", "add", "extend"):
            return  # a log that is only written to
        elif attribute in state:
            self._read(state[attribute], path, rest)
        elif (
            isinstance(member, property)
            and f"_{attribute}" in state
            and not self._is_user_code(kind.__module__)
        ):
            self._read(state[f"_{attribute}"], path, rest)
        elif (function := _function_in(member)) is not None:
            self._visit_method(function, None if isinstance(member, staticmethod) else value, name)
        elif issubclass(kind, type) and not self._is_user_code(value.__module__):
            self.visit(value, name)
        elif member is not None and not inspect.isdatadescriptor(member) and not callable(member):
            self._read(member, path, rest)
        else:
            self.visit(value, name)
            if callable(member) and not inspect.ismethoddescriptor(member):
                self.visit(member, path)

    def _read_module(self, module: ModuleType, name: str, attribute: str, rest: list[str]) -> None:
        path = f"{name}.{attribute}"
        if attribute in _LOOKS_UP_ANYTHING and not self._is_user_code(module.__name__):
            self.refuse(path, "which can look up anything")
        elif module.__name__.partition(".")[0] in _LIBRARIES.difference(_OUR_PACKAGES):
            return
        elif hasattr(module, attribute):
            self._read(getattr(module, attribute), path, rest)
        else:
            self._read_import(f"{module.__name__}.{attribute}", None, path, rest)


def _module_of(value: object) -> str:
    """Return where a function or class was written. `functools.wraps` changes a function's `__module__`."""
    value = getattr(value, "__func__", value)
    return str(
        value.__globals__.get("__name__") if type(value) is FunctionType else getattr(value, "__module__", "")
    )


def is_in_framework(module: str) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for each in frameworks for package in each.packages)


def _is_known_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES or is_in_framework(module)


@functools.lru_cache(maxsize=1024)
def _is_installed(package: str) -> bool:
    """Return whether a package is in `site-packages`. It need not have been imported."""
    with suppress(ImportError, ValueError):  # a script or a notebook has no spec
        if (spec := importlib.util.find_spec(package)) is not None:
            places = [spec.origin, *(spec.submodule_search_locations or ())]
            return any(re.search(r"(site|dist)-packages", place or "") for place in places)
    # A native class may name a module that does not exist.
    return package not in sys.modules


def _is_a(kind: type, group: str) -> bool:
    """Return whether a class is in one of the groups of a `Framework`."""
    return any(issubclass(kind, getattr(framework, group)) for framework in frameworks)


def _is_stateless(kind: type) -> bool:
    """Return whether this is the class of a sentinel, a type hint, a numpy function or a pandas offset."""
    is_numpy_function = kind.__module__ == "numpy" and kind.__name__ in ("ufunc", "_ArrayFunctionDispatcher")
    return kind is object or is_numpy_function or kind.__module__ in _STATELESS_MODULES


def _is_pinned(value: object) -> bool:
    block = current_block()
    is_allowed = block is not None and type(value).__name__ in block.settings.allowed_tools
    return is_allowed or any(framework.is_pinned(value) for framework in frameworks)


def _is_credential(name: object, value: object) -> bool:
    """Return whether a text only says who is calling."""
    return isinstance(value, str) and (name == "User-Agent" or is_credential_name(str(name).lstrip("_")))


def _framework_fields(kind: type) -> set[str]:
    """Return the fields that a class inherits from a framework, such as a tool's `description`."""
    bases = [base for base in kind.__mro__ if is_in_framework(base.__module__)]
    return {name for base in bases for name in getattr(base, "__annotations__", ())}


def _function_in(member: Any) -> Any:
    """Return the function behind a method or property of a class, or `None` if it is neither."""
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property):
        return member.func
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return member if inspect.isfunction(member) or pinning_of(member) != "unpinned" else None


def _state_of(value: object) -> dict[str, Any]:
    """Return an object's attributes, with its slots and pydantic's private and extra fields."""
    if isinstance(value, type | ModuleType):
        return {}
    state = attributes_of(value)
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):  # the slot has no value yet
                    state[name] = slot.__get__(value)
    for name in ("__pydantic_private__", "__pydantic_extra__"):
        state |= state.pop(name, None) or {}
    # Every workflow shares one runtime, which holds whatever is running in the process.
    return {name: held for name, held in state.items() if name not in ("__pydantic_fields_set__", "_runtime")}


def _defaults_to_judge(function: FunctionType) -> dict[str, Any]:
    """Return the default of each parameter, but for texts that are written in the function's own source."""
    # A default may be pydantic's `Field(...)`, which describes the argument.
    defaults = {
        name: each for name, each in defaults_of(function).items() if type(each).__name__ != "FieldInfo"
    }
    with suppress(OSError):  # a function that was typed at a prompt has no source
        for name, each in list(defaults.items()):
            if isinstance(each, str) and not _WORD.fullmatch(each) and each in inspect.getsource(function):
                del defaults[name]
    return defaults
