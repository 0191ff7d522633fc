"""What tells one call of a pinned tool from another in the evidence file, and which answers may change."""

import dis
import functools
import re
import threading
from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pydantic import SecretStr

from backsearch._cutoff import Cutoff, real_now
from backsearch._errors import ConfigurationError
from backsearch._pinning.dating import fields_of
from backsearch._pinning.tables import is_frame, trouble_in
from backsearch._replay import code_of, to_key
from backsearch._support.secrets import is_credential_name, scrub_for_key

_SETTINGS = (int, float, type(None), date, timedelta, Decimal, Enum, PurePath)
# These hold no data.
_PLUMBING = ("_thread", "asyncio", "concurrent", "itertools", "logging", "queue", "re", "threading")
_DEPTH = 6
_OBJECTS_REMEMBERED = 256
_NO_ANSWER = re.compile(
    r"\W*(?:$|null$|none$|empty |error|fail|could not|unable |no (?:\w+ ){0,3}(?:data|found|results?))", re.I
)

# Each object stays beside its key, so that its id is not used again.
_first_seen: dict[tuple[int, str], tuple[object, Any, bool]] = {}
_first_seen_lock = threading.RLock()


class ToolKey:
    """Describes a tool and what it was set up with, so that two tools of one name never share an answer.

    A function counts by its code and the values bound to it. Lists, frames and other objects among those are
    the tool's data, log or connection. They count as they were when first seen, since a replay starts there.
    """

    def __init__(self, *, is_snapshot: bool = False) -> None:
        self._is_snapshot = is_snapshot
        self.is_complete = True
        """Whether everything that was handed to the tool could be told from others of its kind."""

    def given(self, value: object) -> Any:
        """The key of a value that a partial or a framework hands to the tool."""
        try:
            return self.of(value) if _is_function(value) or is_frame(value) else to_key(value)
        except ConfigurationError:
            self.is_complete = False
            return type(value).__qualname__

    def of(self, value: Any, depth: int = _DEPTH) -> Any:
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
        """Named values, less credentials, which a colleague has others of, and what `function` assigns."""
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
                known = value, describe(inner := ToolKey(is_snapshot=True)), inner.is_complete
            _first_seen[id(value), use] = known
            if len(_first_seen) > _OBJECTS_REMEMBERED:
                del _first_seen[next(iter(_first_seen))]
        self.is_complete &= known[2]
        return known[1]

    def _function(self, function: FunctionType, depth: int) -> Any:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount]
        values = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
        values |= function.__kwdefaults__ or {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                values[name] = cell.cell_contents
            except ValueError:  # the variable has no value yet
                continue
        if (source := code_of(code)) is None:
            # A library's wrapper holds the user's function, beside clients that have random names.
            values = {
                name: each for name, each in values.items() if isinstance(each, str) or _is_function(each)
            }
        return [code.co_name, to_key(source), self.settings(values, function, depth)]

    def _object(self, value: Any, depth: int) -> Any:
        if is_frame(value) and type(value).__name__ != "LazyFrame":
            from backsearch._pinning.frames import Frame

            return Frame(value).digest().hex()
        if isinstance(value, Mapping):
            return self.settings({str(name): each for name, each in value.items()}, None, depth)
        if isinstance(value, list | tuple | set | frozenset):
            keys = [self.of(each, depth) for each in value]
            return keys if isinstance(value, list | tuple) else sorted(keys, key=repr)
        kind = type(value)
        if kind.__module__.partition(".")[0] in _PLUMBING:
            return kind.__qualname__
        public = {name: each for name, each in _vars_of(value).items() if not name.startswith("_")}
        if not (is_dataclass(value) or hasattr(kind, "model_fields")):
            plain = (str, list, tuple, dict, *_SETTINGS)
            public = {
                name: each for name, each in public.items() if isinstance(each, plain) or is_frame(each)
            }
        address = getattr(value, "base_url", None) or getattr(value, "url", None)
        # Nothing shows which database a connection is to, or what an object keeps to itself.
        is_opaque = bool(_vars_of(value)) or any(
            hasattr(kind, name) for name in ("execute", "cursor", "read")
        )
        self.is_complete &= bool(public or address) or not is_opaque
        return [
            kind.__qualname__,
            self.settings(public, None, depth),
            address and scrub_for_key(str(address)),
        ]


def _vars_of(value: object) -> dict[str, Any]:
    return {
        **getattr(value, "__dict__", {}),
        **{str(name): each for name, each in (fields_of(value) or {}).items()},
    }


def _is_function(value: object) -> bool:
    return isinstance(value, FunctionType | MethodType | functools.partial)


@functools.lru_cache(maxsize=1024)
def _assigned_by(code: CodeType) -> frozenset[str]:
    """The attributes and outer variables that code sets, such as a count of its calls."""
    return frozenset(
        each.argval for each in dis.get_instructions(code) if each.opname in ("STORE_ATTR", "STORE_DEREF")
    )


def is_day_open(cutoff: Cutoff) -> bool:
    """Whether rows for the cutoff's day may still be coming in, somewhere in the world."""
    return cutoff.instant > real_now() - timedelta(days=1)


def looks_unanswered(output: Any) -> bool:
    """Whether an output that was not filtered is empty or reports a failure, and so may be a passing one."""
    if isinstance(output, str):
        return _NO_ANSWER.match(output) is not None or '"error' in output[:200].lower()
    if (
        isinstance(output, Collection)
        and not isinstance(output, bytes)
        and getattr(output, "ndim", None) != 0
        and not len(output)
    ):
        return True
    if isinstance(output, list):
        return all(
            isinstance(each, Mapping) and each.get("type") == "text" and looks_unanswered(each.get("text"))
            for each in output
        )
    if is_frame(output):
        return hasattr(output, "__len__") and not len(output)
    if (fields := fields_of(output)) is None:
        return output is None
    tables = [each for each in fields.values() if isinstance(each, list | dict)]
    return trouble_in(fields, has_rows=False) is not None or (bool(tables) and not any(tables))
