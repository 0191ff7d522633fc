"""Model replies and tool answers, kept in the evidence file so that a run can be replayed."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from backsearch._block import current_as_of, current_run, fail_block, guard, warn
from backsearch._cutoff import Cutoff
from backsearch._errors import BackSearchWarning, CacheMissError, ConfigurationError, FatalError
from backsearch._evidence import Answer, EvidenceFile, StoredRequest
from backsearch._replay.keys import canonical_conversation, to_plain, without_connection_settings
from backsearch._support.options import CACHE_VARIABLE, FilePath, read_cache, read_offline

# A conversation grows with every turn, so the file keeps a request's hash and only this much of its text.
_EXCERPT_CHARACTERS = 300


class ReplayStore:
    """The part of an evidence file that holds model replies and tool answers.

    `ModelCache`, `CachedLLM` and `pin_tool(cache=)` are built on it. Use it to replay another SDK's calls:

        entry = ReplayStore("evidence.db").model_entry("gpt-4o", {"temperature": 1}, messages)
        reply = entry.get() or entry.put({"text": ask_the_model(messages)})

    Args:
        cache: The evidence file. By default, or with `True`, the file that `BACKSEARCH_CACHE` names.
        offline: Whether a request that the file does not hold is a `CacheMissError`. By default,
            `BACKSEARCH_OFFLINE` decides.
    """

    def __init__(self, cache: FilePath | bool | None = None, offline: bool | None = None) -> None:
        path = read_cache(None if cache is True else cache)
        if not isinstance(path, Path):
            raise ConfigurationError(
                f'Replay needs a file. Give a path such as "evidence.db", or set {CACHE_VARIABLE}.'
            )
        self.path = path
        self.offline = read_offline(offline)
        self._file = _open(path, self.offline)

    def model_entry(
        self,
        model: str,
        settings: Mapping[str, object],
        messages: Sequence[Mapping[str, object]],
        options: Mapping[str, object] | None = None,
    ) -> "ReplayEntry":
        """The place of a model's reply, at the cutoff and sample number of the enclosing block.

        Args:
            model: The model's name.
            settings: How the model is set up. Credentials, headers, timeouts and retries are ignored.
            messages: The conversation, without message ids or usage. A tool's result names its call in
                `tool_call_id`, and its text is in `content`.
            options: What else goes with this call, such as tools or a response format.
        """
        run = current_run()
        conversation = canonical_conversation(messages)
        request = {
            "settings": without_connection_settings(to_plain(settings)),
            "options": without_connection_settings(to_plain(options or {}), nested=False),
            "messages": conversation,
            "sample": 0 if run is None else run.sample,
        }
        last_content = conversation[-1].get("content") if conversation else None
        summary = {"sample": request["sample"], "messages": len(conversation), "last": _excerpt(last_content)}
        return ReplayEntry(self._file, self.offline, "model", model, current_as_of(), request, summary)

    def tool_entry(self, tool: str, arguments: object, cutoff: Cutoff) -> "ReplayEntry":
        """The place of a tool's answer. Every sample of a backtest shares it, as they share searches.

        Args:
            tool: The tool's name.
            arguments: Everything else that decides the answer.
            cutoff: The cutoff that the tool runs at.
        """
        request = to_plain(arguments)
        summary = {"arguments": _excerpt(without_connection_settings(request))}
        return ReplayEntry(self._file, self.offline, "tool", tool, cutoff, request, summary)

    def report_bypass(self, explanation: str) -> None:
        """Report a call that is about to skip the store: a warning, or offline a `CacheMissError`.

        Args:
            explanation: Which call it is, and what to use in its place.
        """
        if self.offline:
            with guard():
                raise CacheMissError(f"This call cannot be replayed offline. {explanation}")
        warn(BackSearchWarning(f"This call is not recorded, so it cannot be replayed. {explanation}"))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.offline)

    def __deepcopy__(self, memo: object) -> "ReplayStore":
        return self

    def __repr__(self) -> str:
        return f"ReplayStore({str(self.path)!r}, offline={self.offline})"


class ReplayEntry:
    """One request's place in the file. Its answer is a dict of JSON values."""

    def __init__(
        self,
        file: EvidenceFile,
        offline: bool,
        kind: Literal["model", "tool"],
        name: str,
        cutoff: Cutoff | None,
        request: object,
        summary: Mapping[str, object],
    ) -> None:
        self._file = file
        self._offline = offline
        self._kind = kind
        self._name = name
        self._cutoff = cutoff
        self._summary = {kind: name, "as_of": None if cutoff is None else str(cutoff), **summary}
        whole = json.dumps([kind, name, self._summary["as_of"], request], sort_keys=True)
        self._key = sha256(whole.encode()).digest()

    def get(self) -> dict[str, Any] | None:
        """The stored answer, or `None`. Offline, a miss raises `CacheMissError` and fails the block."""
        with guard():
            answer = self._file.get(self._key)
            if answer is None and self._offline:
                raise self._miss()
        return None if answer is None else dict(json.loads(answer.content))

    def put(self, answer: Mapping[str, object]) -> dict[str, Any]:
        """Store an answer, and return the one that the file now holds.

        Of identical calls made at once, the first to finish is kept. Go on with the returned answer, so that
        the run sees what its replay will see.
        """
        day = None if self._cutoff is None else self._cutoff.date
        # A tool's arguments may hold a key under any name, or inside a URL, so only a miss shows them.
        summary = {name: value for name, value in self._summary.items() if name != "arguments"}
        entry = StoredRequest(self._key, self._name, self._kind, day, json.dumps(summary).encode())
        # An answer that has been paid for is stored even if the block has failed in the meantime.
        try:
            return dict(json.loads(self._file.put(entry, Answer(200, self._encode(answer))).content))
        except FatalError as error:
            fail_block(error)
            raise

    async def aget(self) -> dict[str, Any] | None:
        """Like `get`. While recording, it waits for the file's writers in a thread."""
        return self.get() if self._offline else await asyncio.to_thread(self.get)

    async def aput(self, answer: Mapping[str, object]) -> dict[str, Any]:
        """Like `put`, waiting for the disk in a thread."""
        return await asyncio.to_thread(self.put, answer)

    def _encode(self, answer: Mapping[str, object]) -> bytes:
        try:
            return json.dumps(answer, separators=(",", ":")).encode()
        except (TypeError, ValueError) as error:
            raise ConfigurationError(
                f"The answer of the {self._kind} {self._name!r} cannot be stored as JSON: {error}."
            ) from error

    def _miss(self) -> CacheMissError:
        when = "outside an as_of block" if self._cutoff is None else f"at {self._cutoff}"
        same = "settings, tools, messages and sample" if self._kind == "model" else "arguments"
        return CacheMissError(
            f"The run is offline, and its evidence file has no such call to the {self._kind} {self._name!r} {when}. "
            f"Run it once online with the same file and the same {same}.",
            request=json.dumps(self._summary),
        )


def _open(path: Path, read_only: bool) -> EvidenceFile:
    """Opening checks the whole file, so the models that a forecaster builds for each cell share it."""
    try:
        status = path.stat()
    except OSError:
        return EvidenceFile(path, read_only=read_only)  # which creates the file, or says what is wrong
    return _open_once(path, read_only, (status.st_ino, status.st_mtime_ns if read_only else 0))


@lru_cache(maxsize=4)
def _open_once(path: Path, read_only: bool, version: tuple[int, int]) -> EvidenceFile:
    """`version` changes when the file is replaced."""
    return EvidenceFile(path, read_only=read_only)


def _excerpt(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}..."
