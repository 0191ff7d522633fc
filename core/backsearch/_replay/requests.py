"""What a call asked for: its key, how it is kept in the evidence file, and how another call differs."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from typing import Any, TypedDict

from backsearch._cutoff import Cutoff
from backsearch._evidence import EvidenceFile
from backsearch._support.secrets import hide_secrets, is_secret_name, remove_secrets

_SITE = re.compile(r"https?://[^/?]+")
_HASH = re.compile(r"#[0-9a-f]{6}")
_OPENING_CHARACTERS = 80
_CHARACTERS_AROUND_DIFFERENCE = 70
_NOT_SET = "not set"
# These tell the provider who is asking, and the model never sees them.
_CALLER_TAGS = ("user", "safety_identifier")


class Description(TypedDict):
    """A request as it is stored and shown. A part that may hold a secret is there as a short hash."""

    name: str
    as_of: str | None
    parts: dict[str, Any]
    messages: list[Any]


class Request:
    """What a call asks for.

    Args:
        kind: `"model"`, `"tool"`, `"search"` or `"fetch"`.
        name: The name of the model, tool or source.
        parts: Everything that decides the answer, as JSON values.
        cutoff: The cutoff of the call.
    """

    def __init__(self, kind: str, name: str, parts: Mapping[str, Any], cutoff: Cutoff | None) -> None:
        self.kind, self.name, self.parts, self.cutoff = kind, name, parts, cutoff
        self.day = str(cutoff.date) if cutoff else ""

    @cached_property
    def key(self) -> bytes:
        return digest([self.kind, self.name, self.cutoff and self.cutoff.instant.isoformat(), self.parts])

    def with_parts(self, **parts: Any) -> "Request":
        return Request(self.kind, self.name, {**self.parts, **parts}, self.cutoff)

    def normalized(self) -> "Request":
        """Return a model's request without secrets, and without what cannot change the reply."""
        changed = {name: self.parts[name] for name in self.parts.keys() & {"messages", "body", "options"}}
        if "body" in changed:  # a model in the process may give an option called `user` any meaning
            changed["body"] = _without_caller_tags(changed["body"])
        for name in changed.keys() - {"messages"}:
            changed[name] = _sort_required(changed[name])
        # What only looks like a credential stays in the key, since it may be what the prompt is about.
        changed = remove_secrets(changed, only_certain=True)
        return self if changed.items() <= self.parts.items() else self.with_parts(**changed)

    @property
    def callee(self) -> str:
        return f"the {self.kind if self.kind in ('model', 'tool') else 'source'} {self.name!r}"

    @cached_property
    def prompt(self) -> str:
        """All the text of a model's messages."""
        return text_of(self.parts.get("messages"))

    @property
    def opening(self) -> str:
        """The start of its last message or query. Sorting by this puts similar requests side by side."""
        described = self.description
        asked = described["parts"].get("arguments.query") or described["parts"].get("arguments.url")
        text = text_of(described["messages"][-1:] or asked or self.name)[:_OPENING_CHARACTERS]
        return text.encode(errors="replace").decode()

    @cached_property
    def description(self) -> Description:
        parts: dict[str, Any] = {}
        for group, value in self.parts.items():
            if group == "messages" and self.kind == "model":
                continue
            inner = value.items() if isinstance(value, dict) else [(group, value)]
            prefix = f"{group}." if isinstance(value, dict) and self.kind != "model" else ""
            parts |= {prefix + name: self._shown(group, name, each) for name, each in inner}
        messages = remove_secrets(self.parts.get("messages", [])) if self.kind == "model" else []
        return Description(
            name=self.name, as_of=str(self.cutoff) if self.cutoff else None, parts=parts, messages=messages
        )

    def _shown(self, group: str, name: str, value: Any) -> Any:
        """Return a part as it is stored. Tool arguments and model settings may hold keys, so hash them."""
        if group.lstrip("$") == "sample" and isinstance(value, tuple):
            return list(value)
        if self.kind != "tool" and not is_secret_name(name):
            if value is None or isinstance(value, int | float):
                return value
            if group in ("body", "arguments") or name == "tools":
                return hide_secrets(json.loads(_to_json(value)))
        site = _SITE.match(value) if (self.kind, group) == ("model", "url") else None  # a path can hold a key
        return f"{f'{site[0]}/' if site else ''}#{digest(value).hex()[:6]}"


def _without_caller_tags(fields: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in fields.items() if name not in _CALLER_TAGS}
    if isinstance(metadata := kept.get("metadata"), dict) and "user_id" in metadata:
        kept["metadata"] = {name: value for name, value in metadata.items() if name != "user_id"}
        if not kept["metadata"]:
            del kept["metadata"]
    return kept


def _sort_required(value: Any, name: str = "") -> Any:
    """Sort each schema's `required`, which some clients list in a different order in each process."""
    if isinstance(value, dict):
        return {key: _sort_required(each, key) for key, each in value.items()}
    if not isinstance(value, list):
        return value
    if name == "required" and all(isinstance(each, str) for each in value):
        return sorted(value)
    return [_sort_required(each) for each in value]


def store_description(file: EvidenceFile, description: Description) -> bytes:
    """Stage a request for the file, and return its hash. Parts that the file holds are not stored again."""

    def store(value: object) -> str:
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        return file.stage_text(text.encode(errors="surrogatepass")).hex()

    # A conversation is a linked list, so each turn adds only its own messages.
    conversation = None
    for message in description["messages"]:
        conversation = store([conversation, store(message)])
    long = {name: store(each) for name, each in description["parts"].items() if len(str(each)) > 100}
    parts = {name: None if name in long else each for name, each in description["parts"].items()}
    return bytes.fromhex(store({**description, "parts": parts, "long": long, "messages": conversation}))


def load_description(file: EvidenceFile, text_hash: bytes) -> Description:
    """Return a request that `store_description` stored."""

    def load(name: str) -> Any:
        return json.loads(file.text(bytes.fromhex(name)))

    stored = load(text_hash.hex())
    messages, conversation = [], stored["messages"]
    while conversation is not None:
        conversation, message = load(conversation)
        messages.append(load(message))
    parts = stored["parts"] | {name: load(each) for name, each in stored["long"].items()}
    return Description(name=stored["name"], as_of=stored["as_of"], parts=parts, messages=messages[::-1])


class Difference:
    """How a request differs from a recorded one.

    Attributes:
        labels: The parts that differ, in words that are safe to show a model.
        detail: The first two texts that differ. The recorded one may tell of the future.
        distance: Lower for a recorded request that is more likely the one that was meant.
    """

    def __init__(self, asked: Description, recorded: Description) -> None:
        self.labels: list[str] = []
        self.detail = ""
        self._changed_characters = 0
        if asked["name"] != recorded["name"]:
            self.labels.append(f"its name (recorded: {recorded['name']!r})")
        if asked["as_of"] != recorded["as_of"]:
            self.labels.append("its cutoff")  # which may be later, so it is not shown
        for name in {**asked["parts"], **recorded["parts"]}:
            now, then = (each["parts"].get(name, _NOT_SET) for each in (asked, recorded))
            if now == then:
                continue
            is_not_text = then in (None, _NOT_SET) or isinstance(then, int | float)
            if is_not_text or name in ("sample", "$sample", "url"):
                self.labels.append(f"{name.lstrip('$')} (recorded: {then})")
            elif _HASH.fullmatch(str(then)):
                self.labels.append(name)
            else:
                self._compare_texts(name, now, then)
        settings, count = len(self.labels), len(asked["messages"])
        for number, pair in enumerate(zip(asked["messages"], recorded["messages"], strict=False), 1):
            if pair[0] != pair[1]:
                self._compare_texts(f"message {number} of {count}", *pair)
        if count != len(recorded["messages"]):
            self.labels.append(f"the number of messages (recorded: {len(recorded['messages'])})")
        # Of two that differ in as many ways, one that has the same conversation is the call that was meant.
        self.distance = len(self.labels) + 2.5 * (len(self.labels) > settings), self._changed_characters

    def _compare_texts(self, label: str, *values: object) -> None:
        now, then = map(text_of, values)
        if now == then:
            now, then = map(_to_json, values)
        at = _common_length(now, then)
        same_ending = _common_length(now[at:][::-1], then[at:][::-1])
        self._changed_characters += max(len(now), len(then)) - at - same_ending
        self.labels.append(label)
        self.detail = self.detail or (
            f"The first difference is in {label}:\n"
            f"  recorded: {_around(then, at)!r}\n"
            f"  this run: {_around(now, at)!r}"
        )


def _common_length(*texts: str) -> int:
    return len(os.path.commonprefix(texts))  # noqa: RUF071


def _around(text: str, at: int) -> str:
    start, end = max(at - _CHARACTERS_AROUND_DIFFERENCE, 0), at + _CHARACTERS_AROUND_DIFFERENCE
    return f"{'...' * (start > 0)}{text[start:end]}{'...' * (end < len(text))}"


def text_of(value: object) -> str:
    """Return the texts in a message, or in any JSON value, each on a line of its own."""
    return "\n".join(_texts_in([value]))


def _texts_in(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            yield from _texts_in(each for name, each in value.items() if name not in ("role", "type"))
        elif isinstance(value, list):
            yield from _texts_in(value)


_to_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(value: object) -> bytes:
    return sha256(_to_json(value).encode()).digest()
