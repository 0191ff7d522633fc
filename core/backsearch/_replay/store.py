"""The answers of models, pinned tools and sources, kept in the evidence file so that a run can be replayed.

An answer that is settled is stored once, under the key of its request, and every run shares it. One that may
change is stored under a longer key, which adds the run and the call's position in it. So a run that met an
error and then succeeded replays as it went, and an online run always asks again.
"""

import asyncio
import json
import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from backsearch._block.block import Block, current_block, enclosing_blocks
from backsearch._block.failing import fail_block, guard, report_leak, warn
from backsearch._block.history import holds_later_history
from backsearch._block.run import run_of
from backsearch._cutoff import Cutoff
from backsearch._errors import BackSearchWarning, CacheMissError, ConfigurationError, FatalError, LeakWarning
from backsearch._evidence import PROVISIONAL, Answer, EvidenceFile, StoredRequest
from backsearch._replay import released
from backsearch._replay.keys import canonical_conversation, to_key, without_connection
from backsearch._replay.released import ReleasedModelCall
from backsearch._replay.usage import Watch, report_searches
from backsearch._support.options import CACHE_VARIABLE, FilePath, read_cache, read_offline
from backsearch._support.secrets import hide_secrets, is_secret_name, scrub

Messages = Sequence[Mapping[str, object]]
ReleasedKey = Callable[[], bytes | None]
"""Gives the key that release 0.2.0 had for a call. It is tried after an offline miss."""

_SETTLED = 200
# A conversation grows with every turn, so the file keeps short hashes of a request and this much of its text.
_EXCERPT_CHARACTERS = 300
_HASH_CHARACTERS = 6
_DIFFERENCES_SHOWN = 5
_SITE = re.compile(r"https?://[^/?]+")

_SEARCHES = "$searches"
_TRACE_OF_SEARCH = re.compile(
    r'"type": "(url_citation|web_search_call|web_search_tool_result)"'
    r'|"(grounding_chunks|search_results)": \[\{'
)
_LATER_HISTORY = (
    "A stored reply was made from a prompt that holds an answer from a later cutoff than {}, so it may tell "
    "of the future. Start a new conversation for each date, or go through the dates in ascending order."
)

_positions_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_positions_lock.acquire,
        after_in_parent=_positions_lock.release,
        after_in_child=_positions_lock.release,
    )


class ReplayStore:
    """The part of an evidence file that holds model replies and tool answers.

    `ModelCache`, `CachedLLM` and `pin_tool(cache=)` are built on it. Use it to replay a model of your own:

        entry = ReplayStore("evidence.db").model_entry("my-model", {"temperature": 1}, messages)
        reply = entry.get() or entry.put({"text": ask_the_model(messages)})

    Args:
        cache: The evidence file. By default, or with `True`, that of the block around each call, or else the
            one that `BACKSEARCH_CACHE` names.
        offline: Whether a request that the file does not hold is a `CacheMissError`. By default,
            `BACKSEARCH_OFFLINE` decides. In an offline block, it always is.
    """

    def __init__(self, cache: FilePath | bool | None = None, offline: bool | None = None) -> None:
        path = read_cache(None if cache is True else cache)
        self._follows_block = cache is None or cache is True
        self._path = path if isinstance(path, Path) else None
        self._offline = read_offline(offline)
        self._files: dict[tuple[Path, bool], EvidenceFile] = {}
        if not self._follows_block:
            self.file()  # an unusable file is an error now, and not at the first call

    @classmethod
    def for_block(cls) -> "ReplayStore | None":
        """The store of the enclosing block's `cache=`, if it has one."""
        block = current_block()
        if block is None or block.settings.cache is None:
            return None
        stores, wanted = replay_of(block.root).stores, (block.settings.cache, bool(block.settings.offline))
        if wanted not in stores:
            with guard():
                stores[wanted] = cls(*wanted)
        return stores[wanted]

    @property
    def path(self) -> Path:
        """The file that a call made here would use."""
        block = current_block() if self._follows_block else None
        if (path := (block and block.settings.cache) or self._path) is None:
            raise ConfigurationError(
                f'Replay needs a file. Give a path such as "evidence.db", here or as as_of(cache=), or set '
                f"{CACHE_VARIABLE}."
            )
        return path

    @property
    def offline(self) -> bool:
        """Whether a call made here must be answered from the file."""
        return self._offline or bool((block := current_block()) and block.settings.offline)

    @property
    def predates_block_replay(self) -> bool:
        """Whether release 0.2.0 or earlier began the file. It recorded no archive, source or tool unasked."""
        return not self.file().lists_releases

    def model_entry(
        self,
        model: str,
        settings: Mapping[str, object],
        messages: Messages,
        options: Mapping[str, object] | None = None,
        *,
        as_released: Callable[[], ReleasedModelCall] | None = None,
    ) -> "ReplayEntry":
        """The place of a model's reply, at the cutoff and sample numbers of the enclosing block.

        Args:
            model: The model's name.
            settings: How the model is set up. Credentials, headers, timeouts and retries are ignored.
            messages: The conversation, without message ids or usage. A tool's result names its call in
                `tool_call_id`, and its text is in `content`.
            options: What else goes with this call, such as tools or a response format.
            as_released: Gives these four arguments as release 0.2.0 had them, if they were different.
        """
        block = current_block()
        cutoff, sample = (block.cutoff, run_of(block).sample) if block else (None, 0)

        def released_key() -> bytes:
            call = as_released() if as_released else (model, settings, messages, options)
            return released.reply_key(call, cutoff, sample)

        with guard():
            request = {
                "settings": to_key(without_connection(settings)),
                "options": to_key(without_connection(options or {}, nested=False)),
                "messages": canonical_conversation(to_key([dict(each) for each in messages])),
                "sample": block.settings.samples if block else (),
            }
            return _CachedReply(
                self.file(), self.offline, Request("model", model, request, cutoff), released_key
            )

    def tool_entry(
        self, tool: str, arguments: object, cutoff: Cutoff, *, reuse: bool = True, as_released: object = None
    ) -> "ReplayEntry":
        """The place of a tool's answer. Every sample of a backtest shares it, as they share searches.

        Raises `ConfigurationError` if something in `arguments` cannot be told from others of its kind.

        Args:
            tool: The tool's name.
            arguments: Everything else that decides the answer. Only hashes of it are stored.
            cutoff: The cutoff that the tool runs at.
            reuse: Whether `arguments` really decide the answer. If not, it serves offline replay alone.
            as_released: `arguments` as release 0.2.0 had them, if they were different.
        """
        request = to_key(arguments)
        request = request if isinstance(request, dict) else {"arguments": request}
        before = arguments if as_released is None else as_released
        released_key = partial(released.tool_key, tool, before, cutoff)
        asked = Request("tool", tool, request, cutoff)
        return ReplayEntry(self.file(), self.offline, asked, released_key, reuse=reuse)

    def entry(self, kind: str, name: str, request: Mapping[str, Any], cutoff: Cutoff | None) -> "ReplayEntry":
        """The place of the answer to any request.

        Args:
            kind: `"model"`, `"tool"`, `"search"` or `"fetch"`.
            name: The name of the model, tool or source.
            request: Everything that decides the answer, as JSON values.
            cutoff: The cutoff of the call.
        """
        return ReplayEntry(self.file(), self.offline, Request(kind, name, request, cutoff))

    def next_reply(self, model: str, request: Mapping[str, Any]) -> "ReplayEntry":
        """The place of the reply to the block's next request of this kind: the nth gets the nth reply."""
        block = current_block()
        request = {**request, "sample": block.settings.samples if block else ()}
        asked = Request("model", model, request, block.cutoff if block else None)
        return ReplayEntry(self.file(), self.offline, asked, is_new_draw=True)

    def report_bypass(self, explanation: str) -> None:
        """Report a call that is about to skip the store: a warning, or offline a `CacheMissError`.

        Args:
            explanation: Which call it is, and what to use in its place.
        """
        if self.offline:
            with guard():
                raise CacheMissError(f"This call cannot be replayed offline. {explanation}")
        warn(BackSearchWarning(f"This call is not recorded, so it cannot be replayed. {explanation}"))

    def file(self) -> EvidenceFile:
        """The open file that a call made here would use."""
        wanted = self.path, self.offline
        if wanted not in self._files:
            self._files[wanted] = _open(*wanted)
        return self._files[wanted]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_files": {}}

    def __deepcopy__(self, memo: object) -> "ReplayStore":
        return self

    def __repr__(self) -> str:
        return f"ReplayStore({self._path and str(self._path)!r}, offline={self._offline})"


def _open(path: Path, read_only: bool) -> EvidenceFile:
    """Opening checks the whole file, so the blocks of a backtest share it."""
    try:
        status = path.stat()
    except OSError:
        return EvidenceFile(path, read_only=read_only)  # which creates the file, or says what is wrong
    return _open_once(path, read_only, (status.st_ino, status.st_mtime_ns if read_only else 0))


@lru_cache(maxsize=4)
def _open_once(path: Path, read_only: bool, version: tuple[int, int]) -> EvidenceFile:
    """`version` changes when the file is replaced."""
    return EvidenceFile(path, read_only=read_only)


@dataclass
class CallCounts:
    """How often a run has made each request so far."""

    name: str | None = None
    calls: Counter[bytes] = field(default_factory=Counter)


@dataclass
class BlockReplay:
    """What recording and replaying keep for one block."""

    stores: dict[tuple[Path, bool], ReplayStore] = field(default_factory=dict)
    """The run's stores, by their file and whether they are offline."""
    counts: CallCounts = field(default_factory=CallCounts)


def replay_of(block: Block) -> BlockReplay:
    with _positions_lock:
        block.replay = block.replay or BlockReplay()
        return block.replay


def name_run(name: str) -> None:
    """Tell the enclosing block from others at its date and sample, such as the cells of other questions.

    Each then replays its own errors, and its own reply if two of them asked the same at once.
    """
    if (block := current_block()) is not None:
        replay_of(block).counts = CallCounts(name)


def _current_counts() -> CallCounts:
    blocks = enclosing_blocks()
    named = (each.replay.counts for each in blocks if each.replay and each.replay.counts.name is not None)
    return next(named, None) or (replay_of(blocks[-1]).counts if blocks else CallCounts())


class ReplayEntry:
    """One call's place in the file. Its answer is a dict of JSON values."""

    def __init__(
        self,
        file: EvidenceFile,
        offline: bool,
        request: "Request",
        released_key: ReleasedKey | None = None,
        *,
        is_new_draw: bool = False,
        reuse: bool = True,
    ) -> None:
        self._reuse = reuse
        self._file, self._offline, self._request = file, offline, request
        self._released_key = released_key
        self._is_new_draw = is_new_draw
        block, counts = current_block(), _current_counts()
        self._is_named = counts.name is not None
        run = _digest([counts.name, block and block.settings.samples])
        with _positions_lock:
            self._position = counts.calls[request.key + run]
            if is_new_draw and not offline:
                self._position = self._past_failures(self._position)
            counts.calls[request.key + run] = self._position + 1
        self._shared_key = self._key_of_draw(self._position) if is_new_draw else request.key
        self._own_key = self._shared_key + _digest([run.hex(), self._position])[:16]

    @property
    def name(self) -> str:
        """The name of the model, tool or source."""
        return self._request.name

    @property
    def prompt(self) -> str:
        """All the text that a model is sent in this call."""
        return self._request.prompt

    def get(self) -> dict[str, Any] | None:
        """The stored answer, or `None`. Offline, a miss raises `CacheMissError` and fails the block."""
        if (answer := self.find()) is None and self._offline:
            with guard():
                raise self._miss()
        return answer

    def find(self) -> dict[str, Any] | None:
        """Like `get`, but a miss is `None` offline too."""
        with guard():
            answer = self._replayed() if self._offline else self._settled() if self._reuse else None
        return None if answer is None else dict(json.loads(answer.content))

    def put(self, answer: Mapping[str, object], *, provisional: bool = False) -> dict[str, Any]:
        """Store an answer, and return the one that a replay of this call will get.

        Of identical calls made at once, the first to finish is kept. Go on with the returned answer, so that
        the run sees what its replay will see.

        Args:
            answer: JSON values.
            provisional: Whether the answer may change. It is then kept for offline replay alone.
        """
        # An answer that has been paid for is stored even if the block has failed in the meantime.
        provisional = provisional or not self._reuse
        try:
            mine = Answer(PROVISIONAL if provisional else _SETTLED, self._encode(answer))
            kept = mine if provisional else self._file.put(self._request.stored(self._shared_key), mine)
            if provisional or (kept != mine and self._is_new_draw and self._is_named):
                self._file.stage(self._request.stored(self._own_key), kept := mine, replace=True)
                self._file.save()
            elif self._file.get(self._own_key) is not None:
                self._file.delete(self._own_key)
        except FatalError as error:
            fail_block(error)
            raise
        return dict(json.loads(kept.content))

    async def aget(self) -> dict[str, Any] | None:
        """Like `get`. While recording, it waits for the file's writers in a thread."""
        return self.get() if self._offline else await asyncio.to_thread(self.get)

    async def aput(self, answer: Mapping[str, object], *, provisional: bool = False) -> dict[str, Any]:
        """Like `put`, waiting for the disk in a thread."""
        return await asyncio.to_thread(self.put, answer, provisional=provisional)

    def _settled(self) -> Answer | None:
        own = self._file.get(self._own_key)
        if own is not None and own.status == _SETTLED:
            return own
        shared = self._file.get(self._shared_key)
        if own is not None and shared is not None:
            self._file.delete(self._own_key)  # a replay follows the latest run, which has the settled answer
        return shared

    def _replayed(self) -> Answer | None:
        file = self._file
        answer = (
            file.get(self._own_key) or file.get(self._shared_key) or file.find_by_prefix(self._shared_key)
        )
        if answer is None and self._released_key and (key := self._released_key()):
            return released.find(file, key, self._request.key, self._request.callee)
        return answer

    def _key_of_draw(self, position: int) -> bytes:
        return _digest([self._request.key.hex(), position])

    def _past_failures(self, position: int) -> int:
        """If this call failed when it was recorded and a retry succeeded, the position of that retry."""
        ahead = position
        while self._file.get(key := self._key_of_draw(ahead)) is None:
            if self._file.find_by_prefix(key) is None:
                return position
            ahead += 1
        return ahead

    def _encode(self, answer: Mapping[str, object]) -> bytes:
        try:
            return json.dumps(answer, separators=(",", ":")).encode()
        except (TypeError, ValueError) as error:
            raise ConfigurationError(
                f"The answer of {self._request.callee} cannot be stored as JSON: {error}."
            ) from error

    def _miss(self) -> CacheMissError:
        request, cutoff = self._request, self._request.cutoff
        differences = request.differences_from(self._file.requests_near(request.kind, request.day))
        if differences is None:
            nearest = "It holds no call of that kind at all."
        elif differences:
            more = " and more" if len(differences) > _DIFFERENCES_SHOWN else ""
            nearest = f"The nearest one differs in {', '.join(differences[:_DIFFERENCES_SHOWN])}{more}."
        elif self._is_new_draw and self._position:
            nearest = f"The same request was recorded, but fewer than {self._position + 1} times."
        else:
            nearest = "The nearest one differs in something that its release did not note."
        when = "outside an as_of block" if cutoff is None else f"at {cutoff}"
        return CacheMissError(
            f"The run is offline, and its evidence file has no such call to {request.callee} {when}. "
            f"{nearest}{self._file.origin()} Undo the change, or run it online with this file.",
            request=json.dumps(request.shown()),
        )


class _CachedReply(ReplayEntry):
    """A reply that is stored above the wire. When it is served, the block's checks of the request never run.

    So it keeps the names of the searches that its provider was offered, and they are reported again.
    """

    def __init__(
        self, file: EvidenceFile, offline: bool, request: "Request", released_key: ReleasedKey
    ) -> None:
        super().__init__(file, offline, request, released_key)
        self._watch = Watch(is_cache=True)

    def find(self) -> dict[str, Any] | None:
        if (reply := super().find()) is None:
            return None
        self._watch.close()
        searches = reply.pop(_SEARCHES, None)
        if searches is None and _TRACE_OF_SEARCH.search(json.dumps(reply)):  # release 0.2.0 did not note them
            searches = ["web_search"]
        report_searches(searches or [])
        cutoff, prompt = self._request.cutoff, self._request.prompt
        if cutoff is not None and holds_later_history(prompt, (), cutoff.instant):
            report_leak(_LATER_HISTORY.format(cutoff), LeakWarning)
        return reply

    def put(self, answer: Mapping[str, object], *, provisional: bool = False) -> dict[str, Any]:
        self._watch.close()
        kept = super().put({**answer, _SEARCHES: self._watch.searches}, provisional=provisional)
        kept.pop(_SEARCHES, None)
        return kept


class Request:
    """What a call asks for: its key, and enough about its parts to say later how another call differs."""

    def __init__(self, kind: str, name: str, parts: Mapping[str, Any], cutoff: Cutoff | None) -> None:
        self.kind, self.name, self._parts, self.cutoff = kind, name, parts, cutoff
        self.day = cutoff.date if cutoff else None
        self.key = _digest([kind, name, self.cutoff and self.cutoff.instant.isoformat(), parts])

    @property
    def callee(self) -> str:
        return f"the {self.kind if self.kind in ('model', 'tool') else 'source'} {self.name!r}"

    @cached_property
    def prompt(self) -> str:
        """All the text of a model's messages."""
        return "\n".join(_texts_in(self._parts.get("messages")))

    def stored(self, key: bytes) -> StoredRequest:
        summary = json.dumps(self._summary(), separators=(",", ":")).encode()
        return StoredRequest(key, self.name, self.kind, self.day, summary)

    def shown(self) -> dict[str, Any]:
        """For a miss. A tool's arguments may hold a key under any name, so they are never stored."""
        summary = {name: value for name, value in self._summary().items() if name not in ("parts", "turns")}
        if self.kind != "model":
            summary["arguments"] = _excerpt(hide_secrets(self._parts.get("arguments", self._parts)))
        return summary

    def differences_from(self, recorded: Iterable[bytes]) -> list[str] | None:
        """How the nearest of these stored requests differs, or `None` if there is none to compare."""
        mine = self._summary()
        others = (json.loads(each) for each in recorded if each.startswith(f'{{"{self.kind}":'.encode()))
        # Of two that differ in as many ways, one that has the same conversation is the call that was meant.
        return min(
            (_differences(mine, other, self.kind) for other in others),
            key=lambda found: (
                len(found) + any(each.startswith(("message", "the number")) for each in found) * 2.5
            ),
            default=None,
        )

    def _summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            self.kind: self.name,
            "as_of": self.cutoff and str(self.cutoff),
            "parts": {},
        }
        for name, value in self._parts.items():
            if name == "messages" and self.kind == "model":
                last = value[-1] if value else None
                text = (last.get("content") or last) if isinstance(last, dict) else last
                summary |= {"messages": len(value), "last": _excerpt(text)}
                summary["turns"] = "".join(map(_short_hash, value))
            else:
                inner = value.items() if isinstance(value, dict) else [(name, value)]
                prefix = f"{name}." if isinstance(value, dict) and self.kind != "model" else ""
                summary["parts"] |= {prefix + part: self._noted(part, each) for part, each in inner}
        return summary

    def _noted(self, name: str, value: Any) -> Any:
        """A model's numbers and addresses as they are, so that a miss can show them. Else a short hash."""
        if self.kind == "model" and not is_secret_name(name):
            if value is None or isinstance(value, int | float):
                return value
            if name == "sample":
                return list(value)
            if name == "url" and (site := _SITE.match(str(value))):  # a path can hold a key
                return f"{site[0]}/#{_short_hash(value)}"
        return f"#{_short_hash(value)}"


def _differences(mine: Mapping[str, Any], other: Mapping[str, Any], kind: str) -> list[str]:
    found = []
    if mine[kind] != other.get(kind):
        found.append(f"its name (recorded: {other.get(kind)!r})")
    if mine["as_of"] != other.get("as_of"):
        found.append("its cutoff")  # which may be later, so it is not shown
    if "parts" in other:
        for name in {**mine["parts"], **other["parts"]}:
            now, then = (each["parts"].get(name, "not set") for each in (mine, other))
            if now != then:
                found.append(name if str(then).startswith("#") else f"{name} (recorded: {then})")
    turns, other_turns = mine.get("turns", ""), other.get("turns", "")
    starts = range(0, min(len(turns), len(other_turns)), _HASH_CHARACTERS)
    for number, start in enumerate(starts, 1):
        if turns[start : start + _HASH_CHARACTERS] != other_turns[start : start + _HASH_CHARACTERS]:
            found.append(f"message {number} of {mine['messages']}")
    if mine.get("messages") != other.get("messages"):
        found.append(f"the number of messages (recorded: {other.get('messages')})")
    elif "turns" not in other and mine.get("last") != other.get("last"):
        found.append("the last message")
    return found


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


_to_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def _digest(value: object) -> bytes:
    return sha256(_to_json(value).encode()).digest()


def _short_hash(value: object) -> str:
    return _digest(value).hex()[:_HASH_CHARACTERS]


def _excerpt(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    text = scrub(text[: 2 * _EXCERPT_CHARACTERS])
    return text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}..."
