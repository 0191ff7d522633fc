"""`ReplayStore`: which evidence file a call uses, and the entry that each kind of call gets in it."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from backsearch._block.block import current_block
from backsearch._block.failing import guard, warn
from backsearch._block.history import refuse_later_history
from backsearch._block.run import run_of
from backsearch._cutoff import Cutoff
from backsearch._errors import BackSearchWarning, CacheMissError, ConfigurationError
from backsearch._evidence import EvidenceFile
from backsearch._legacy import keys as legacy_keys
from backsearch._legacy.files import predates_0_4, searches_in_reply_of_0_2, was_begun_by_0_2
from backsearch._legacy.keys import LegacyModelCall
from backsearch._replay.entry import ReplayEntry, replay_of
from backsearch._replay.keys import canonical_conversation, to_key, without_connection
from backsearch._replay.requests import Request
from backsearch._replay.usage import RequestListener, report_searches
from backsearch._support.options import CACHE_VARIABLE, FilePath, read_cache, read_offline

Messages = Sequence[Mapping[str, object]]

_SEARCHES = "$searches"


class ReplayStore:
    """The part of an evidence file that holds model replies and tool answers.

    `ModelCache`, `CachedLLM` and `pin_tool(cache=)` are built on it. Use it to replay a model of your own:

        entry = ReplayStore("evidence.db").model_entry("my-model", {"temperature": 1}, messages)
        reply = entry.get() or entry.put({"text": ask_the_model(messages)})

    Args:
        cache: The evidence file. By default, or with `True`, that of the block around each call, or else the
            one that `BACKSEARCH_CACHE` names. With `False`, only the block's.
        offline: Whether a request that the file does not hold is a `CacheMissError`. By default, the block
            decides, or else `BACKSEARCH_OFFLINE`. In an offline block, it always is.
    """

    def __init__(self, cache: FilePath | bool | None = None, offline: bool | None = None) -> None:
        path = read_cache(None if cache is True else cache)
        self._path = path if isinstance(path, Path) else None
        self._follows_block = cache is None or isinstance(cache, bool)
        self._is_always_offline = bool(offline)
        self._is_offline_outside_blocks = read_offline(offline)
        self._files: dict[tuple[object, bool], EvidenceFile] = {}
        if not self._follows_block:
            self.file()  # an unusable file is an error now, and not at the first call

    @classmethod
    def for_block(cls) -> "ReplayStore | None":
        """Return the store of the enclosing block's `cache=`, if it has one."""
        return _BLOCK_STORE if _BLOCK_STORE.has_file else None

    @property
    def has_file(self) -> bool:
        """Whether a call made here has a file to use."""
        return bool(self._path or self._path_of_block())

    @property
    def path(self) -> Path:
        """The file that a call made here would use: the store's own, the block's, or the environment's."""
        if (path := self._path_of_block() or self._path) is None:
            raise ConfigurationError(
                f'Replay needs a file. Give a path such as "evidence.db", here or as as_of(cache=), or set '
                f"{CACHE_VARIABLE}."
            )
        return path

    def _path_of_block(self) -> Path | None:
        block = current_block() if self._follows_block else None
        return None if block is None else block.settings.cache

    @property
    def offline(self) -> bool:
        """Whether a call made here must be answered from the file."""
        if (block := current_block()) is None:
            return self._is_offline_outside_blocks
        return self._is_always_offline or bool(block.settings.offline)

    @property
    def runs_unrecorded_calls(self) -> bool:
        """Whether this replays a file begun by 0.2.0, which recorded no source or tool unless asked to."""
        return self.offline and was_begun_by_0_2(self.file())

    def replays_run_before_0_4(self, cutoff: Cutoff) -> bool:
        """Whether a call made here is offline, and release 0.3.0 or an earlier one recorded its day."""
        return self.offline and self.has_file and predates_0_4(self.file(), cutoff.date)

    def model_entry(
        self,
        model: str,
        settings: Mapping[str, object],
        messages: Messages,
        options: Mapping[str, object] | None = None,
        *,
        legacy_call: Callable[[], LegacyModelCall] | None = None,
    ) -> ReplayEntry:
        """Return the entry for a model's reply, at the cutoff and sample numbers of the enclosing block.

        Args:
            model: The model's name.
            settings: How the model is set up. Credentials, headers, timeouts and retries are ignored.
            messages: The conversation, without message ids or usage. A tool's result names its call in
                `tool_call_id`, and its text is in `content`.
            options: What else goes with this call, such as tools or a response format.
            legacy_call: Gives these four arguments as release 0.2.0 had them, if they were different.
        """
        block = current_block()
        cutoff, sample = (block.cutoff, run_of(block).sample) if block else (None, 0)

        def key_in_0_2() -> bytes:
            call = legacy_call() if legacy_call else (model, settings, messages, options)
            return legacy_keys.reply_key(call, cutoff, sample)

        with guard():
            request = {
                "settings": to_key(without_connection(settings)),
                "options": to_key(without_connection(options or {}, nested=False)),
                "messages": canonical_conversation(to_key([dict(each) for each in messages])),
                "sample": block.settings.samples if block else (),
            }
            return _WrapperEntry(
                self.file(), self.offline, Request("model", model, request, cutoff), key_in_0_2
            )

    def tool_entry(
        self,
        tool: str,
        arguments: object,
        cutoff: Cutoff,
        *,
        reuse: bool = True,
        legacy_request: Callable[[], object] | None = None,
    ) -> ReplayEntry:
        """Return the entry for a tool's answer.

        Raises `ConfigurationError` if something in `arguments` cannot be told from others of its kind.

        Args:
            tool: The tool's name.
            arguments: Everything else that decides the answer. Only hashes of it are stored.
            cutoff: The cutoff that the tool runs at.
            reuse: Whether `arguments` really decide the answer. Then every sample and later run shares it.
                If not, it serves only the offline replay of the run that got it.
            legacy_request: Gives `arguments` as release 0.2.0 had them, if they were different.
        """
        request = to_key(arguments)
        request = request if isinstance(request, dict) else {"arguments": request}
        return ReplayEntry(
            self.file(),
            self.offline,
            Request("tool", tool, request, cutoff),
            "same" if reuse else "unknown",
            key_in_0_2=lambda: legacy_keys.tool_key(
                tool, legacy_request() if legacy_request else arguments, cutoff
            ),
            may_be_missing=self is _BLOCK_STORE and self.runs_unrecorded_calls,
        )

    def entry(self, kind: str, name: str, request: Mapping[str, Any], cutoff: Cutoff | None) -> ReplayEntry:
        """Return the entry for any request.

        Args:
            kind: `"model"`, `"tool"`, `"search"` or `"fetch"`.
            name: The name of the model, tool or source.
            request: Everything that decides the answer, as JSON values.
            cutoff: The cutoff of the call.
        """
        return ReplayEntry(
            self.file(),
            self.offline,
            Request(kind, name, request, cutoff),
            may_be_missing=self.runs_unrecorded_calls,
        )

    def next_reply(self, model: str, request: Mapping[str, Any]) -> ReplayEntry:
        """Return the entry for a request to a model. Each identical request in a block is a new draw."""
        block = current_block()
        request = {**request, "sample": block.settings.samples if block else ()}
        asked = Request("model", model, request, block.cutoff if block else None)
        return ReplayEntry(self.file(), self.offline, asked, "draws")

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
        """Return the open file that a call made here would use."""
        wanted, block = (self.path, self.offline), current_block()
        # A block's file is looked up again for each run, since it may have been replaced in between.
        files = replay_of(block.root).files if block and self._path_of_block() else self._files
        if wanted not in files:
            files.setdefault(wanted, _open(*wanted))
        return files[wanted]

    def close(self) -> None:
        """Close the store's own file. A later call opens it again."""
        for file in list(self._files.values()):
            file.close()

    def __getstate__(self) -> dict[str, Any]:
        # The file opens on first use, since an error while unpickling would break a whole process pool.
        return {**vars(self), "_files": {}}

    def __deepcopy__(self, memo: object) -> "ReplayStore":
        return self

    def __repr__(self) -> str:
        return f"ReplayStore({self._path and str(self._path)!r}, offline={self._is_offline_outside_blocks})"


def _open(path: Path, read_only: bool) -> EvidenceFile:
    """Open a file, or reuse it if it is open already, since opening one checks all of it."""
    try:
        status = path.stat()
    except OSError:
        return EvidenceFile(path, read_only=read_only)  # which creates the file, or says what is wrong
    return _open_once(path, read_only, (status.st_ino, status.st_mtime_ns if read_only else 0))


@lru_cache(maxsize=4)
def _open_once(path: Path, read_only: bool, version: tuple[int, int]) -> EvidenceFile:
    """`version` is only part of the cache's key. It changes when the file is replaced."""
    return EvidenceFile(path, read_only=read_only)


_BLOCK_STORE = ReplayStore(cache=False, offline=False)


def name_run(name: str) -> None:
    """Name the enclosing block, so that it replays its own answers and not those of other blocks.

    A backtest uses this to keep apart the cells of questions that have the same date and sample.
    """
    if (block := current_block()) is not None:
        block.name = name


class _WrapperEntry(ReplayEntry):
    """The entry for a reply that a model wrapper stores, such as `ModelCache` or `CachedLLM`.

    Serving it sends no HTTP request, so the block's checks of requests never run. The entry makes up for
    that: it reports the searches that the provider was offered, and checks the prompt for later history.
    """

    def __init__(
        self, file: EvidenceFile, offline: bool, request: Request, key_in_0_2: Callable[[], bytes]
    ) -> None:
        super().__init__(file, offline, request, key_in_0_2=key_in_0_2)
        self._listener = RequestListener(is_cache=True)

    def find(self, *, legacy: bool = True) -> dict[str, Any] | None:
        if (reply := super().find(legacy=legacy)) is None:
            return None
        self._listener.close()
        report_searches(reply.pop(_SEARCHES) if _SEARCHES in reply else searches_in_reply_of_0_2(reply))
        if self._request.cutoff is not None:
            refuse_later_history(self.prompt, self._request.cutoff)
        return reply

    def put(self, answer: Mapping[str, object], *, provisional: bool = False) -> dict[str, Any]:
        self._listener.close()
        kept = super().put({**answer, _SEARCHES: self._listener.searches}, provisional=provisional)
        kept.pop(_SEARCHES, None)
        return kept
