"""The keys that release 0.2.0 stored answers under, so that its evidence files still replay offline.

They leave out things that decide an answer, so nothing is stored under them now. Never change what they give.
An answer is found by its whole key alone: a near match could be another call's.
"""

import dataclasses
import inspect
import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, date
from enum import Enum
from hashlib import sha256
from itertools import groupby
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, SecretBytes, SecretStr

from backsearch._cutoff import Cutoff

if TYPE_CHECKING:
    from backsearch._pinning.pin import ToolPin

LegacyModelCall = tuple[
    str, Mapping[str, object], Sequence[Mapping[str, object]], Mapping[str, object] | None
]
"""The model, settings, messages and options that release 0.2.0 gave `model_entry` for a call."""

# Settings that say who is calling or how the reply travels. A colleague's differ, and the reply does not.
_CONNECTION_SETTING = re.compile(
    r"""(.*_)?(
        (api|access|secret|private|subscription)_?key(_id)? | secret | password | credentials?
        | (api|access|auth|authorization|ad|bearer|hub|session)_token | token_provider | authorization
        | headers | organization | timeout | retries | proxy | client
    )
    | key | token | streaming | disable_streaming | stream | stream_usage | stream_options""",
    re.VERBOSE | re.IGNORECASE,
)
_URL_WITH_PASSWORD = re.compile(r"^(https?://)[^/@\s]*@")
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_BARE_OBJECT = re.compile(r"<[\w.<>]+ object>")


def reply_key(call: LegacyModelCall, cutoff: Cutoff | None, sample: int) -> bytes:
    model, settings, messages, options = call
    request = {
        "settings": _without_connection_settings(_to_plain(settings)),
        "options": _without_connection_settings(_to_plain(options or {}), nested=False),
        "messages": _canonical_conversation(messages),
        "sample": sample,
    }
    return _key("model", model, cutoff, request)


def tool_request(
    pin: "ToolPin", sent: Mapping[str, Any], injected: frozenset[str], cutoff: Cutoff
) -> dict[str, Any]:
    """Return a pinned tool's request, in which an earlier date was spelt as the model had sent it."""
    dates, rules, dating = pin.dates, pin.row_filter, pin.dates.dating
    days = dataclasses.replace(dates, dating=type(dating)((), dating.zone))
    arguments = days.applied_to(sent, cutoff) if dates.types else dict(sent)
    for name in dates.types:
        if days.read_if_early(sent.get(name), days.last_day(cutoff)):
            arguments[name] = sent[name]
    given = {name: arguments.pop(name) for name in injected if name in arguments}
    plain = {name: each for name, each in given.items() if isinstance(each, str | int | float | date)}
    delay = dating.delay.time.total_seconds() if dating.delay else 0.0
    return {
        "arguments": arguments | _without_connection_settings(plain, nested=False),
        "filter": rules and [*rules.dating.keys, rules.rows, delay, str(dating.zone or UTC)],
    }


def tool_key(tool: str, arguments: object, cutoff: Cutoff) -> bytes | None:
    """Return a tool call's key, or `None` if it names only an argument's class and so fits other calls."""
    plain = _to_plain(arguments)
    return None if _BARE_OBJECT.search(json.dumps(plain)) else _key("tool", tool, cutoff, plain)


def _key(kind: str, name: str, cutoff: Cutoff | None, request: object) -> bytes:
    whole = json.dumps([kind, name, None if cutoff is None else str(cutoff), request], sort_keys=True)
    return sha256(whole.encode()).digest()


def _to_plain(value: object) -> Any:
    """Return JSON values that stand for `value`, and are the same in every process."""
    if isinstance(value, Enum):
        return _to_plain(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(name): _to_plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_to_plain(each) for each in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_to_plain, value), key=json.dumps)
    if isinstance(value, SecretStr | SecretBytes):
        return None
    if isinstance(value, bytes):
        return sha256(value).hexdigest()
    if isinstance(value, BaseModel):
        return _to_plain(_changed_fields(value))
    if isinstance(value, type) and issubclass(value, BaseModel):
        return value.model_json_schema()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    # The module is left out: it is `__main__` in a script, and something else once that is imported.
    if inspect.isroutine(value):
        return value.__qualname__
    if isinstance(value, type):
        return [value.__qualname__, _to_plain(getattr(value, "__annotations__", None))]
    # The repr of a long array or data frame leaves out its middle.
    for conversion in ("to_dict", "tolist"):
        if callable(convert := getattr(value, conversion, None)):
            return _to_plain(convert())
    return _MEMORY_ADDRESS.sub("", repr(value))


def _changed_fields(model: BaseModel) -> dict[str, object]:
    """Return the fields that differ from their defaults, so that a newly added field changes no key."""
    changed = dict(model.model_extra or {})
    for name, field in type(model).model_fields.items():
        value = getattr(model, name, None)
        default = (
            {} if field.default_factory is dict else [] if field.default_factory is list else field.default
        )
        if not field.exclude and not (type(value) is type(default) and value == default):
            changed[name] = value
    return changed


def _without_connection_settings(settings: Any, *, nested: bool = True) -> Any:
    """Return plain settings without credentials, headers, timeouts and the like.

    Without `nested`, inner values are kept whole: a tool may well have an argument called `timeout`.
    """
    if isinstance(settings, str):
        return _URL_WITH_PASSWORD.sub(r"\1", settings)
    if isinstance(settings, list):
        return [_without_connection_settings(each) for each in settings]
    if not isinstance(settings, dict):
        return settings
    kept = {
        name: _without_connection_settings(value) if nested else value
        for name, value in settings.items()
        if not _CONNECTION_SETTING.fullmatch(name.replace("-", "_"))
    }
    return {name: value for name, value in kept.items() if value != {}}


def _canonical_conversation(messages: Sequence[Mapping[str, object]]) -> list[dict[str, Any]]:
    """Return plain messages, with tool call ids numbered and parallel results in the order of their calls.

    LlamaIndex lists those results as they finish, which is seldom the same order in a replay.
    """
    plain = _to_plain(list(messages))
    ids = {message["tool_call_id"] for message in plain if message.get("tool_call_id")}
    if not ids:
        return list(plain)
    numbers: dict[str, int] = {}

    def renumber(value: Any, field: str = "") -> Any:
        if isinstance(value, dict):
            return {name: renumber(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [renumber(each) for each in value]
        if field.endswith("id") and isinstance(value, str) and value in ids:
            return numbers.setdefault(value, len(numbers) + 1)
        return value

    ordered: list[dict[str, Any]] = []
    for _, group in groupby(renumber(plain), lambda message: bool(message.get("tool_call_id"))):
        ordered += sorted(group, key=lambda message: message.get("tool_call_id") or 0)
    return ordered
