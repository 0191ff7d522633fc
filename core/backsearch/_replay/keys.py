"""Reducing a request to what decides its answer, so that another process arrives at the same key.

Keys fail safe. Two requests that might get different answers get different keys, even at the price of a
needless miss, and a value that cannot be told from others is refused.
"""

import copyreg
import functools
import inspect
import json
import re
import sys
import sysconfig
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from itertools import groupby
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, get_origin
from uuid import UUID

from pydantic import AnyUrl, BaseModel, SecretBytes, SecretStr

from backsearch._block.redirects import original_of
from backsearch._errors import ConfigurationError
from backsearch._support.secrets import is_secret_name

# Any value

_SCALARS = frozenset([str, int, float, bool, type(None)])
_KNOWN_BY_TEXT = (date, time, timedelta, Decimal, PurePath, UUID, AnyUrl)
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), "<frozen")


def to_key(value: Any) -> Any:
    """Return JSON values that stand for `value` and no other, and are the same in every process.

    An object is described by its class and state, and a function by its code and the values bound to it.
    Raises `ConfigurationError` for a value with no such state, such as a connection or a generator.
    """
    try:
        return _key_of(value, ())
    except RecursionError:
        raise _unkeyable(value) from None


def _key_of(value: Any, parents: tuple[int, ...]) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if id(value) in parents:
        return {"$cycle": parents[::-1].index(id(value))}
    parents = (*parents, id(value))
    if kind is list or kind is tuple:
        return [_key_of(each, parents) for each in value]
    if kind is dict and all(type(name) is str for name in value):
        return {name: _key_of(_keep_property_order(name, each), parents) for name, each in value.items()}
    # The module is left out: it is `__main__` in a script, and something else once that is imported.
    name = "path" if isinstance(value, PurePath) else kind.__qualname__
    if isinstance(value, set | frozenset):
        return {"$set": sorted((_key_of(each, parents) for each in value), key=json.dumps)}
    return {f"${name}": _key_of(_state_of(value), parents)}


def _keep_property_order(name: str, value: Any) -> Any:
    """Turn a schema's properties into a list. A model reads them in order, and hashing would sort them."""
    return list(value.items()) if name == "properties" and isinstance(value, dict) else value


def _state_of(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.name, value.value
    if type(value) is dict:
        return list(value.items())
    if isinstance(value, _KNOWN_BY_TEXT):
        return str(value)
    if isinstance(value, SecretStr | SecretBytes):
        return value.get_secret_value()
    if isinstance(value, bytes | bytearray):
        return sha256(value).hexdigest()
    if isinstance(value, BaseModel):
        return _fields_of(value), value.__pydantic_private__ or None
    if get_origin(value) is not None:
        return repr(value)
    if isinstance(value, type | FunctionType | MethodType | ModuleType) or inspect.isbuiltin(value):
        return _definition_of(value)
    library = type(value).__module__.partition(".")[0]
    if library == "pandas" and hasattr(value, "columns"):
        return value.to_dict("split")
    if library in ("numpy", "pandas") and hasattr(value, "tolist"):
        return value.tolist(), list(getattr(value, "index", ())), getattr(value, "name", None)
    return _pickled_state(value)


def _fields_of(model: BaseModel) -> dict[str, Any]:
    """Return the fields, except those left at a default of `None`, so that a new field changes no key."""
    fields = dict(model.model_extra or {})
    for name, field in type(model).model_fields.items():
        if (value := getattr(model, name, None)) is not None or field.default is not None:
            fields[name] = value
    return fields


def _definition_of(value: Any) -> Any:
    """Return what identifies a module, function, method or class."""
    value = original_of(value)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, FunctionType):
        bound = []
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # the variable has no value yet
                bound.append(cell.cell_contents)
        code = code_of(value.__code__)
        # Of the globals that it reads, only text is sure to be a setting, such as a template.
        texts = [
            each
            for name in value.__code__.co_names
            if code and type(each := value.__globals__.get(name)) is str
        ]
        return value.__qualname__, code, value.__defaults__, value.__kwdefaults__, bound, texts
    if not isinstance(value, type):
        return value.__qualname__, getattr(value, "__self__", None)
    if issubclass(value, BaseModel):
        with suppress(Exception):  # it has a field that JSON cannot describe
            return value.__qualname__, value.model_json_schema()
    if issubclass(value, Enum):
        return value.__qualname__, [each.value for each in value]
    if not _is_user_class(value):
        return value.__qualname__
    return value.__qualname__, vars(value).get("__doc__"), list(inspect.get_annotations(value).items())


@functools.lru_cache(maxsize=1024)
def code_of(code: CodeType) -> Any:
    """Return a function's source, or else its bytecode, which varies with Python. A library's is `None`."""
    if code.co_name != "<lambda>":
        if _is_from_library(code.co_filename):
            return None
        with suppress(OSError):
            return inspect.getsource(code)
    constants = [code_of(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return code.co_code, code.co_names, constants


def _is_user_class(kind: type) -> bool:
    if kind.__module__.partition(".")[0] in sys.stdlib_module_names:
        return False
    return not _is_from_library(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


def _is_from_library(file: str) -> bool:
    return "-packages" in file or file.startswith(_LIBRARY_FOLDERS)


def _pickled_state(value: Any) -> Any:
    """Return what pickle would save. It handles slots and native types, and refuses locks and sockets."""
    if type(value) is object:
        raise _unkeyable(value)
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        parts: Any = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception as error:
        raise _unkeyable(value) from error
    if isinstance(parts, str):
        return parts
    arguments = [each for each in parts[1] if each is not type(value)]
    return [arguments, *(list(part) if isinstance(part, Iterator) else part for part in parts[2:5])]


def _unkeyable(value: object) -> ConfigurationError:
    return ConfigurationError(
        f"A {type(value).__name__} cannot be part of a key in the evidence file, since it has no state that "
        "can be compared. Pass plain values, such as text and numbers, in its place."
    )


# A model's settings

# These settings only affect how a reply is delivered, and may differ for whoever replays the run.
_TRANSPORT_SETTING = re.compile(
    r"""(.*_)?(token_provider | headers | organization | timeout | retries | proxy | client | client_kwargs)
    | streaming | disable_streaming | stream | stream_usage | stream_options""",
    re.VERBOSE | re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"^(https?://)[^/@\s]*@")
# The attributes that hold a server's address, or the name of a model that is loaded in the process.
_ADDRESSES = ("base_url", "endpoint_url", "name_or_path", "model_path")
_DATA = (str, int, float, dict, list, tuple, set, frozenset, Enum, BaseModel, *_KNOWN_BY_TEXT)
# The attributes that may lead to an object with an address.
_HOLDERS = ("_client", "_api_client", "_http_options", "meta", "model")


def without_connection(settings: Mapping[str, Any], *, nested: bool = True) -> dict[str, Any]:
    """Return the settings without credentials, headers, timeouts and the like.

    Without `nested`, inner values are kept whole: a tool may well have an argument called `timeout`.
    """
    kept: dict[str, Any] = {}
    for name, value in settings.items():
        is_secret = is_secret_name(str(name)) and not isinstance(value, dict)
        if is_secret or isinstance(value, SecretStr | SecretBytes) or _is_transport_setting(str(name)):
            continue
        if isinstance(value, str):
            kept[name] = _URL_PASSWORD.sub(r"\1", value)
        elif not (nested and isinstance(value, dict) and value) or name == "properties":
            kept[name] = value
        elif inner := without_connection(value):
            kept[name] = inner
    return kept


@functools.lru_cache(maxsize=4096)
def _is_transport_setting(name: str) -> bool:
    return _TRANSPORT_SETTING.fullmatch(name.replace("-", "_")) is not None


# For each model object, the attributes that its own calls change, with the keys that they had before that.
_state_by_model: dict[int, dict[str, Any]] = {}
_ABSENT = object()


class ModelSettings:
    """The key for a framework's model object, made from the fields and attributes that may decide its reply.

    Args:
        model: The model.
        ignored: The framework's own fields that never reach the model, such as its callbacks.
    """

    def __init__(self, model: BaseModel, ignored: frozenset[str]) -> None:
        self._model, self._ignored = model, ignored
        if id(model) not in _state_by_model:
            _state_by_model[id(model)] = {}
            weakref.finalize(model, _state_by_model.pop, id(model), None)
        self._state = _state_by_model[id(model)]
        self._fields_set = frozenset(model.model_fields_set)
        self.key = self._read()

    @property
    def is_remote(self) -> bool:
        """Whether the model has a server's address."""
        return _has_url([*self.key.values(), *self.key.get("addresses", ())])

    def note_call(self) -> None:
        """After a real call, note which attributes the model changed itself, such as a log or a counter.

        A replay never changes them, so later keys use the values that they had at first.
        """
        after = self._read()
        for name in after.keys() | self.key.keys():
            before = self.key.get(name, _ABSENT)
            is_counter = type(before) is int and name not in self._fields_set
            may_be_state = is_counter or name[0] == "_" or isinstance(before, list | dict)
            if may_be_state and before != after.get(name, _ABSENT):
                self._state.setdefault(name, before)

    def _read(self) -> dict[str, Any]:
        model, state = self._model, self._state.copy()
        kind, fields = type(model), _fields_of(model)
        private = {
            name: each for name, each in vars(model).items() if name[0] == "_" and not hasattr(kind, name)
        }
        private.update(model.__pydantic_private__ or {})
        skipped = {
            *self._ignored,
            *state,
            *(name for name, field in kind.model_fields.items() if field.exclude),
        }
        key: dict[str, Any] = {"class": [kind.__qualname__, _own_defaults(kind)]}
        for name, value in without_connection(fields | private).items():
            if name in skipped:
                continue
            if name not in private:
                key[name] = self._field_key(name, value)
            elif (found := self._private_key(value)) is not None:
                key[name] = found
        # A server that was chosen by an environment variable shows only in the client.
        if not _has_url(key.values()):
            held = [each for name, each in (fields | private).items() if name not in self._ignored]
            key["addresses"] = sorted(set(filter(None, map(_address_of, held))))
        return {name: each for name, each in (key | state).items() if each is not _ABSENT}

    def _field_key(self, name: str, value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if _is_model(value):
            return ModelSettings(value, self._ignored).key
        if not _is_data(value) and (address := _address_of(value)):
            # Loaded weights are known by their name, and by the options that are kept beside them.
            held = getattr(value, "__dict__", {})
            options = {
                part: each for part, each in held.items() if part.endswith(("params", "kwargs", "config"))
            }
            return [
                address,
                self._private_key({part: getattr(each, "__dict__", each) for part, each in options.items()}),
            ]
        try:
            return to_key(value)
        except ConfigurationError as error:
            raise ConfigurationError(
                f"The replies of {type(self._model).__name__} cannot be cached, since its field {name!r} "
                "holds a value that cannot be compared. If that value does not decide the reply, mark "
                "the field Field(exclude=True). For a model behind HTTP, use as_of(cache=) instead."
            ) from error

    def _private_key(self, value: Any, depth: int = 4) -> Any:
        """Return the key of the settings in a private attribute, leaving out clients, locks and weights."""
        if type(value) in _SCALARS:
            return value
        if depth == 0 or value is self._model:
            return None
        if _is_model(value):
            return ModelSettings(value, self._ignored).key
        if isinstance(value, dict):
            kept = without_connection(value, nested=False)
            return {str(name): self._private_key(each, depth - 1) for name, each in kept.items()}
        if isinstance(value, list | tuple):
            return [self._private_key(each, depth - 1) for each in value]
        if not (_is_data(value) or isinstance(value, FunctionType) or _is_user_class(type(value))):
            return None
        try:
            return to_key(value)
        except ConfigurationError:
            return self._private_key(getattr(value, "__dict__", None), depth - 1)


def _is_model(value: object) -> bool:
    """Whether this is a framework's model, which another may wrap."""
    return isinstance(value, BaseModel) and bool(
        type(value).model_fields.keys() & {"callbacks", "callback_manager"}
    )


@functools.lru_cache(maxsize=256)
def _own_defaults(kind: type) -> list[Any]:
    """Return the text constants and the methods' default arguments of a class that the user wrote."""
    found: list[Any] = []
    for each in filter(_is_user_class, kind.__mro__):
        for name, value in vars(each).items():
            if isinstance(value, FunctionType):
                defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
                if name != "__init__":
                    found += [default for default in defaults if default and type(default) in _SCALARS]
            elif type(value) is str and not name.startswith("__"):
                found.append(value)
    return found


def _has_url(values: Iterable[object]) -> bool:
    return any(isinstance(each, str) and each.startswith(("http://", "https://")) for each in values)


def _is_data(value: object) -> bool:
    """Whether the value is a setting, rather than a client, a tokenizer or a network's weights."""
    return isinstance(value, _DATA) or is_dataclass(value)


def _address_of(value: object, depth: int = 3) -> str | None:
    if value is None or isinstance(value, str | int | float | dict | list | FunctionType):
        return None
    for name in _ADDRESSES:
        if (address := getattr(value, name, None)) and not callable(address):
            return _URL_PASSWORD.sub(r"\1", str(address))
    inner = (_address_of(getattr(value, name, None), depth - 1) for name in _HOLDERS if depth)
    return next(filter(None, inner), None)


# A conversation, in the format of a framework or of any provider

_CALL_IDS = ("tool_call_id", "call_id", "tool_use_id", "toolUseId", "id")
_NESTED_LISTS = ("tool_calls", "content", "parts", "blocks")
_NESTED_CALLS = ("functionCall", "function_call", "toolUse")
_NESTED_RESULTS = ("functionResponse", "function_response", "toolResult")


def canonical_conversation(messages: Sequence[Any]) -> list[Any]:
    """Return plain messages, with tool call ids numbered and the results of parallel calls in a fixed order.

    Some clients make those ids up, and some list results as they finish, so neither recurs in a replay.
    """
    calls: dict[str, None] = {}
    answered: set[str] = set()
    for part, is_result in _parts(messages):
        if isinstance(call_id := next((part[name] for name in _CALL_IDS if part.get(name)), None), str):
            if is_result:
                answered.add(call_id)
            else:
                calls[call_id] = None
    # An id that lacks its call or its result refers to something stored at the provider, so it is kept.
    numbers = {call_id: number for number, call_id in enumerate(filter(answered.__contains__, calls), 1)}
    return _renumbered(messages, numbers)


def _parts(items: Sequence[Any]) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield each message and each of its parts, with whether it is a tool's result. Skip a tool's data."""
    for item in items:
        if not isinstance(item, dict):
            continue
        yield item, (is_result := _is_result(item))
        for name, value in item.items():
            if name in _NESTED_LISTS and isinstance(value, list) and not is_result:
                yield from _parts(value)
            elif isinstance(value, dict) and (name in _NESTED_CALLS or name in _NESTED_RESULTS):
                yield value, name in _NESTED_RESULTS


def _is_result(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if "role" in item or "type" in item:
        kind = str(item.get("type"))
        is_message = item.get("role") == "tool" or ("role" in item and bool(item.get("tool_call_id")))
        return is_message or kind in ("tool", "tool_result") or kind.endswith("_call_output")
    return bool(item.get("tool_call_id")) or any(item.get(name) for name in _NESTED_RESULTS)


def with_all_results_sorted(messages: Sequence[Any]) -> list[Any]:
    """Return a conversation as release 0.3.0 keyed it, which also sorted results that name no call."""
    return _renumbered(messages, {}, sorts_all=True)


def _renumbered(items: Sequence[Any], numbers: Mapping[str, int], *, sorts_all: bool = False) -> list[Any]:
    def renumber(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        new = dict(item)
        for name, value in item.items():
            if isinstance(value, str):
                if name in _CALL_IDS and value in numbers:
                    new[name] = numbers[value]
            elif name in _NESTED_LISTS and isinstance(value, list):
                new[name] = _renumbered(value, numbers, sorts_all=sorts_all)
            elif name in _NESTED_CALLS or name in _NESTED_RESULTS:
                new[name] = renumber(value)
        return new

    ordered: list[Any] = []
    for are_results, group in groupby(map(renumber, items), _holds_only_results):
        run = list(group)
        if are_results and (sorts_all or _name_their_calls(run)):
            run.sort(key=lambda each: json.dumps(each, sort_keys=True))
        ordered += run
    return ordered


def _name_their_calls(results: Sequence[Any]) -> bool:
    """Whether each result says which call it answers. If not, only its position does."""
    labels = [
        next((str(part[name]) for name in (*_CALL_IDS, "tool_name", "name") if part.get(name)), None)
        for part, is_result in _parts(results)
        if is_result and not any(name in part for name in _NESTED_RESULTS)
    ]
    return None not in labels and len(set(labels)) == len(labels)


def _holds_only_results(item: Any) -> bool:
    parts = isinstance(item, dict) and (item.get("content") or item.get("parts"))
    return _is_result(item) or (isinstance(parts, list) and all(map(_is_result, parts)))
