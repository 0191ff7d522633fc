"""Caches for LangChain: a model's replies in the evidence file, and a graph node's result for each date."""

import functools
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from backsearch import ConfigurationError, MissingCutoffError, current_as_of
from backsearch._block.failing import guard
from backsearch._block.history import note_reply
from backsearch._block.records import record_model
from backsearch._gateway.hooks import install
from backsearch._legacy.keys import LegacyModelCall
from backsearch._replay import ModelSettings, ReplayEntry, ReplayStore
from backsearch._support.extras import requires_extra
from langchain_backsearch._options import STATE_KEY, configured_date

# The parts of a message that never reach the model.
_BOOKKEEPING = ("id", "usage_metadata", "response_metadata", "artifact")
# The fields of a model, and the arguments of its `generate()`, that only LangChain itself reads.
_FRAMEWORK_FIELDS = frozenset(
    "cache callbacks callback_manager custom_get_token_ids metadata profile rate_limiter tags verbose".split()  # noqa: SIM905
)
_RUN_OPTIONS = frozenset(
    """messages prompts callbacks tags metadata run_name run_id ls_structured_output_format
    structured_output_format""".split()  # noqa: SIM905
)

Model = BaseChatModel | BaseLLM
Method = Callable[..., Any]


class ModelCache(BaseCache):
    """Records a model's replies in the evidence file, and replays them.

    It is for models that run in the process, or on an HTTP library that `as_of(cache=)` does not record. A
    reply is reused for the same settings, tools, messages, cutoff and sample number. `model.stream()` skips
    every LangChain cache, so it warns while recording and is refused offline.

        model = ChatOpenAI(model="gpt-4o", cache=ModelCache("evidence.db"))
        with as_of("2026-01-15"):
            model.invoke("Will the bank cut its rate?")  # calls the model only the first time

    Args:
        path: The evidence file. By default, the block's, or the one that `BACKSEARCH_CACHE` names.
        offline: Whether a call that the file does not hold is a `CacheMissError`, which fails the block. By
            default, `BACKSEARCH_OFFLINE` decides.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, offline: bool | None = None) -> None:
        self.store = ReplayStore(path, offline)
        _install_hooks()

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        entry = self._entry(prompt, llm_string)
        return _served(entry, entry.get())

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        entry = self._entry(prompt, llm_string)
        return _served(entry, await entry.aget())

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        _overwrite_with(self._entry(prompt, llm_string).put(_dump(return_val)), return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        _overwrite_with(await self._entry(prompt, llm_string).aput(_dump(return_val)), return_val)

    def clear(self, **kwargs: Any) -> None:
        """Always raise, since the file is the evidence of earlier runs."""
        raise ConfigurationError("An evidence file is never cleared. To start afresh, use another path.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _install_hooks()

    def __deepcopy__(self, memo: object) -> "ModelCache":
        return self

    def __repr__(self) -> str:
        return repr(self.store).replace("ReplayStore", "ModelCache", 1)

    def _entry(self, prompt: str, llm_string: str) -> ReplayEntry:
        if (call := _current_call.get()) is None or call.cache is not self:
            return self.store.model_entry(*_described_by_langchain(prompt, llm_string))
        if prompt not in call.entries:
            call.entries[prompt] = call.entry(prompt, llm_string)
        return call.entries[prompt]


class _GenerateCall:
    """One running call to a model's `generate()`, from which the keys of its prompts are made.

    What LangChain passes to a cache is not enough for a key. It lacks the fields of a response format, most
    of a local model's settings, and for some providers the model's name.
    """

    def __init__(self, cache: ModelCache, model: Model, stop: object, options: dict[str, Any]) -> None:
        self.cache, self._model = cache, model
        self._options = {name: each for name, each in options.items() if name not in _RUN_OPTIONS}
        self._options["stop"] = stop
        self.entries: dict[str, ReplayEntry] = {}
        self.has_missed = False
        with guard():
            self.settings = ModelSettings(model, _FRAMEWORK_FIELDS)

    def entry(self, prompt: str, llm_string: str) -> ReplayEntry:
        model = self._model
        traced = model._get_ls_params(**self._options)  # noqa: SLF001
        name = traced.get("ls_model_name") or type(model).__name__
        is_chat = isinstance(model, BaseChatModel)
        messages = list(map(_as_sent, json.loads(prompt))) if is_chat else [{"content": prompt}]
        settings = dict(self.settings.key)
        # Such a model may read what identifies it from somewhere other than its fields.
        identity = {} if model.is_lc_serializable() else model._identifying_params  # noqa: SLF001
        settings.update({key: each for key, each in identity.items() if key not in type(model).model_fields})

        def legacy_call() -> LegacyModelCall:
            if not is_chat:
                return _described_by_langchain(prompt, llm_string)
            fields = {"fields": model} if model.is_lc_serializable() else {**traced, **identity}
            return name, {"class": type(model).__name__, **fields}, messages, self._options

        return self.cache.store.model_entry(name, settings, messages, self._options, legacy_call=legacy_call)


_current_call: ContextVar[_GenerateCall | None] = ContextVar("backsearch_cached_call", default=None)


def _described_by_langchain(prompt: str, llm_string: str) -> LegacyModelCall:
    return "text model", {"all": llm_string}, [{"content": prompt}], None


def _as_sent(message: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in message.get("kwargs", message).items() if name not in _BOOKKEEPING}


def _served(entry: ReplayEntry, stored: dict[str, Any] | None) -> list[Generation] | None:
    """Return a stored reply as generations, and note in the block that it was served."""
    generations = _load(stored)
    for generation in generations or ():
        note_reply(generation.text, entry.prompt)
    if (call := _current_call.get()) is not None:
        call.has_missed |= generations is None
    if generations and not isinstance(generations[0], ChatGeneration):
        record_model(entry.name)  # LangChain tells no callback of a text model's cached reply
    return generations


def _dump(generations: Sequence[Generation]) -> dict[str, Any]:
    dumped = []
    for generation in generations:
        info = {
            name: value for name, value in (generation.generation_info or {}).items() if name != "headers"
        }
        if not isinstance(generation, ChatGeneration):
            dumped.append({"text": generation.text, "info": info or None})
            continue
        message = message_to_dict(generation.message)
        # Response headers can hold cookies and account names.
        message["data"]["response_metadata"].pop("headers", None)
        if isinstance(parsed := generation.message.additional_kwargs.get("parsed"), BaseModel):
            # The output parser builds the object again, so it needs what the model wrote, before validators.
            as_written = parsed.model_dump(mode="json", by_alias=True)
            with suppress(ValueError):
                as_written = json.loads(generation.text)
            message["data"]["additional_kwargs"]["parsed"] = as_written
        dumped.append({"message": message, "info": info or None})
    return {"generations": to_jsonable_python(dumped, bytes_mode="base64", fallback=lambda unknown: None)}


def _load(stored: dict[str, Any] | None) -> list[Generation] | None:
    if stored is None:
        return None
    return [
        ChatGeneration(message=messages_from_dict([each["message"]])[0], generation_info=each["info"])
        if "message" in each
        else Generation(text=each["text"], generation_info=each["info"])
        for each in stored["generations"]
    ]


def _overwrite_with(stored: dict[str, Any], generations: Sequence[Generation]) -> None:
    """Overwrite the caller's reply with the stored one, which differs if an identical call finished first."""
    for mine, kept in zip(generations, _load(stored) or [], strict=False):
        mine.text, mine.generation_info = kept.text, kept.generation_info
        if isinstance(mine, ChatGeneration) and isinstance(kept, ChatGeneration):
            if isinstance(mine.message, AIMessage) and isinstance(kept.message, AIMessage):
                kept.message.usage_metadata = mine.message.usage_metadata  # this call was paid for too
            mine.message = kept.message


def _cache_of(model: Model) -> ModelCache | None:
    cache = get_llm_cache() if model.cache is None or model.cache is True else model.cache
    return cache if isinstance(cache, ModelCache) else None


@contextmanager
def _generating(model: Model, arguments: tuple[Any, ...], options: dict[str, Any]) -> Iterator[None]:
    stop = arguments[1] if len(arguments) > 1 else options.get("stop")
    cache = _cache_of(model)
    call = None if cache is None else _GenerateCall(cache, model, stop, options)
    token = _current_call.set(call)
    try:
        yield
    finally:
        _current_call.reset(token)
        if call is not None and call.has_missed:
            call.settings.note_call()


def _generate(method: Method, model: Model, /, *arguments: Any, **options: Any) -> Any:
    with _generating(model, arguments, options):
        return method(model, *arguments, **options)


async def _agenerate(method: Method, model: Model, /, *arguments: Any, **options: Any) -> Any:
    with _generating(model, arguments, options):
        return await method(model, *arguments, **options)


def _stream(method: Method, model: Model, /, *arguments: Any, **options: Any) -> Any:
    """Report a stream, since it skips every LangChain cache, unless the block records it over HTTP."""
    cache = _cache_of(model)
    if cache is not None and _really_streams(model, method.__name__, options):
        block_store = ReplayStore.for_block()
        has_same_mode = block_store is not None and block_store.offline == cache.store.offline
        if not (has_same_mode and ModelSettings(model, _FRAMEWORK_FIELDS).is_remote):
            cache.store.report_bypass(
                "LangChain skips the cache when a model's stream() is called. Use invoke(), give the model "
                "disable_streaming=True, or record a model behind HTTP with as_of(cache=)."
            )
    return method(model, *arguments, **options)


def _really_streams(model: Model, method: str, options: dict[str, Any]) -> bool:
    if method.endswith("events"):
        return options.get("version") == "v3"
    if isinstance(model, BaseLLM):
        return True
    return model._should_stream(async_api=method == "astream", **{**options, "stream": True})  # noqa: SLF001


_HOOKS: dict[str, Method] = {
    "generate": _generate,
    "agenerate": _agenerate,
    **dict.fromkeys(("stream", "astream", "stream_events", "astream_events"), _stream),
}


@functools.cache
def _install_hooks() -> None:
    """Hook the public methods of LangChain's models. Only models with a `ModelCache` are affected."""
    for owner in (BaseChatModel, BaseLLM):
        for name in _HOOKS.keys() & vars(owner):
            install(owner, name, _HOOKS[name], outside_blocks=True)


def as_of_cache_key(state: Any) -> bytes:
    """For `CachePolicy(key_func=as_of_cache_key)`: a node's result is reused only at the same date.

    LangGraph does not show a key function the config of the run, so the date must come from an `as_of` block.

        graph.add_node("research", research, cache_policy=CachePolicy(key_func=as_of_cache_key))

    Args:
        state: The node's input, which LangGraph passes in.
    """
    with requires_extra("langchain"):
        from langgraph.types import CachePolicy

    block = current_as_of()
    if block is None and not (isinstance(state, Mapping) and state.get(STATE_KEY)):
        raise MissingCutoffError(
            'as_of_cache_key needs an as_of block around the run, since it cannot see configurable["as_of"].'
        )
    key: str | bytes = CachePolicy().key_func(state)
    return f"{block} {configured_date()} ".encode() + (key.encode() if isinstance(key, str) else key)
