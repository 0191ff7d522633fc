"""The key under which a pinned tool's answers are recorded.

No key can prove that two calls are the same, so `ToolKey` only finds an answer again in an offline replay.
Recorded files hold these keys, so what goes into them must never change.
"""

import dis
import functools
import threading
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import SecretStr

from backsearch._block.redirects import original_of
from backsearch._errors import ConfigurationError
from backsearch._pinning.code import closure_of, defaults_of
from backsearch._pinning.fields import as_frame, fields_of, is_frame
from backsearch._replay import code_of, to_key
from backsearch._support.secrets import is_credential_name, scrub_for_key

_SETTINGS = (int, float, type(None), date, timedelta, Decimal, Enum, PurePath)
# The objects of these modules hold no data.
_MODULES_WITHOUT_DATA = (
    "_thread",
    "asyncio",
    "concurrent",
    "itertools",
    "logging",
    "queue",
    "re",
    "threading",
)
_DEPTH = 6
_OBJECTS_REMEMBERED = 256

# Each object stays beside its key, so that its id is not used again.
_first_seen: dict[tuple[int, str], tuple[object, Any]] = {}
_first_seen_lock = threading.RLock()


class ToolKey:
    """Describes a tool and what it was set up with, to tell apart two tools of one name in a replay.

    A function is described by its code and the values bound to it. A list, frame or other object among those
    may change as the tool runs, so it is described as it was when first seen, which is how a replay finds it.
    """

    def __init__(self, *, is_snapshot: bool = False) -> None:
        self._is_snapshot = is_snapshot

    def given(self, value: object) -> Any:
        """Return the key of a value that a partial or a framework hands to the tool."""
        try:
            return self.of(value) if _is_function(value) or is_frame(value) else to_key(value)
        except ConfigurationError:
            return type(value).__qualname__

    def of(self, value: Any, depth: int = _DEPTH) -> Any:
        """Return the key of a function or any other value, following references to this depth."""
        value = original_of(value)
        if isinstance(value, str):
            return scrub_for_key(value)
        if isinstance(value, _SETTINGS):
            return to_key(value)
        if isinstance(value, ModuleType | type) or not depth:
            return getattr(value, "__name__", None)
        if isinstance(value, functools.partial):
            bound = {str(at): each for at, each in enumerate(value.args)} | value.keywords
            given = {name: self._bound(each) for name, each in bound.items()}
            return [self.of(getattr(value, "original", value.func), depth - 1), given]
        if isinstance(value, MethodType):
            owner = self.settings(_vars_of(value.__self__), value.__func__, depth - 1)
            return [self.of(value.__func__, depth - 1), type(value.__self__).__qualname__, owner]
        if isinstance(value, FunctionType):
            return self._function(value, depth - 1)
        if hasattr(value, "__wrapped__"):
            return self.of(value.__wrapped__, depth - 1)
        if callable(value) and depth == _DEPTH and isinstance(value.__call__, MethodType):
            return self.of(value.__call__, depth)
        return self._as_first_seen(value, lambda key: key._object(value, depth - 1))  # noqa: SLF001

    def settings(self, values: Mapping[str, Any], function: Any, depth: int = _DEPTH - 1) -> dict[str, Any]:
        """Return the keys of named values. Credentials and the names that `function` assigns are left out."""
        function = original_of(function)
        assigned = _assigned_by(function.__code__) if isinstance(function, FunctionType) else ()
        return {
            name: self.of(value, depth)
            for name, value in values.items()
            if not (name in assigned or isinstance(value, SecretStr) or is_credential_name(name.lstrip("_")))
        }

    def _bound(self, value: object) -> Any:
        if isinstance(value, (str, *_SETTINGS)):
            return to_key(value)
        return self._as_first_seen(value, lambda key: key.given(value), "bound")

    def _as_first_seen(self, value: object, describe: Callable[["ToolKey"], Any], use: str = "") -> Any:
        if self._is_snapshot:
            return describe(self)
        with _first_seen_lock:
            if (known := _first_seen.pop((id(value), use), None)) is None:
                known = value, describe(ToolKey(is_snapshot=True))
            _first_seen[id(value), use] = known
            if len(_first_seen) > _OBJECTS_REMEMBERED:
                del _first_seen[next(iter(_first_seen))]
        return known[1]

    def _function(self, function: FunctionType, depth: int) -> Any:
        code = function.__code__
        values = defaults_of(function) | closure_of(function)
        if (source := code_of(code)) is None:
            # A library's wrapper holds the user's function, beside clients that have random names.
            values = {
                name: each for name, each in values.items() if isinstance(each, str) or _is_function(each)
            }
        return [code.co_name, to_key(source), self.settings(values, function, depth)]

    def _object(self, value: Any, depth: int) -> Any:
        if is_frame(value) and type(value).__name__ != "LazyFrame":
            return as_frame(value).digest().hex()
        if isinstance(value, Mapping):
            return self.settings({str(name): each for name, each in value.items()}, None, depth)
        if isinstance(value, list | tuple | set | frozenset):
            keys = [self.of(each, depth) for each in value]
            return keys if isinstance(value, list | tuple) else sorted(keys, key=repr)
        kind = type(value)
        if kind.__module__.partition(".")[0] in _MODULES_WITHOUT_DATA:
            return kind.__qualname__
        public = {name: each for name, each in _vars_of(value).items() if not name.startswith("_")}
        if not (is_dataclass(value) or hasattr(kind, "model_fields")):
            plain = (str, list, tuple, dict, *_SETTINGS)
            public = {
                name: each for name, each in public.items() if isinstance(each, plain) or is_frame(each)
            }
        address = getattr(value, "base_url", None) or getattr(value, "url", None)
        return [
            kind.__qualname__,
            self.settings(public, None, depth),
            address and scrub_for_key(str(address)),
        ]


class ArgumentKey(ToolKey):
    """Describes only a tool's bound arguments, since its `cache_key` stands for its code and settings."""

    def of(self, value: Any, depth: int = _DEPTH) -> Any:
        if isinstance(value, functools.partial) or is_frame(value):
            return super().of(value, depth)
        return None

    def settings(self, values: Mapping[str, Any], function: Any, depth: int = _DEPTH) -> dict[str, Any]:
        return {}

    def _bound(self, value: object) -> Any:
        return self.given(value)


def _vars_of(value: object) -> dict[str, Any]:
    return {
        **getattr(value, "__dict__", {}),
        **{str(name): each for name, each in (fields_of(value) or {}).items()},
    }


def _is_function(value: object) -> bool:
    return isinstance(value, FunctionType | MethodType | functools.partial)


@functools.lru_cache(maxsize=1024)
def _assigned_by(code: CodeType) -> frozenset[str]:
    """Return the attributes and outer variables that code sets, such as a count of its calls."""
    return frozenset(
        each.argval for each in dis.get_instructions(code) if each.opname in ("STORE_ATTR", "STORE_DEREF")
    )
