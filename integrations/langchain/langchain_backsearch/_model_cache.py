"""What LangChain may reuse: a model's replies in the evidence file, and a node's result at the same date."""

import functools
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from backsearch import ConfigurationError, MissingCutoffError, current_as_of
from backsearch._replay import ReplayEntry
from backsearch._support.extras import requires_extra
from backsearch.tools import ReplayStore
from langchain_backsearch._options import STATE_KEY, configured_date

# The parts of a message that never reach the model.
_BOOKKEEPING = ("id", "usage_metadata", "response_metadata", "artifact")


class ModelCache(BaseCache):
    """Records a model's replies in the evidence file, and replays them.

    A reply is reused for the same settings, tools, messages, cutoff and sample number. `model.stream()` skips
    every LangChain cache, so it warns while recording and is refused offline.

        model = ChatOpenAI(model="gpt-4o", cache=ModelCache("evidence.db"))
        with as_of("2026-01-15"):
            model.invoke("Will the bank cut its rate?")  # calls the model only the first time

    Args:
        path: The evidence file. By default, the file that `BACKSEARCH_CACHE` names.
        offline: Whether a call that the file does not hold is a `CacheMissError`, which fails the block. By
            default, `BACKSEARCH_OFFLINE` decides.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, offline: bool | None = None) -> None:
        self.store = ReplayStore(path, offline)
        _install_hooks()

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        return _load(self._entry(prompt, llm_string).get())

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        return _load(await self._entry(prompt, llm_string).aget())

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        _adopt(self._entry(prompt, llm_string).put(_dump(return_val)), return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        _adopt(await self._entry(prompt, llm_string).aput(_dump(return_val)), return_val)

    def clear(self, **kwargs: Any) -> None:
        """Refuse: the file is the evidence of earlier runs."""
        raise ConfigurationError(
            f"An evidence file is never cleared. To start afresh, use another path than {self.store.path}."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store.path, self.store.offline)

    def __deepcopy__(self, memo: object) -> "ModelCache":
        return self

    def __repr__(self) -> str:
        return f"ModelCache({str(self.store.path)!r}, offline={self.store.offline})"

    def _entry(self, prompt: str, llm_string: str) -> ReplayEntry:
        if not isinstance(llm_string, _ChatCall):
            return self.store.model_entry("text model", {"all": llm_string}, [{"content": prompt}])
        messages = [
            {name: value for name, value in each.get("kwargs", each).items() if name not in _BOOKKEEPING}
            for each in json.loads(prompt)
        ]
        return self.store.model_entry(llm_string.model, llm_string.settings, messages, llm_string.options)


class _ChatCall(str):
    """What a chat model hands to its cache in place of LangChain's description of the call.

    That description names a response format's class but not its fields, holds timeouts and headers, and for
    some providers leaves out the name of the model.
    """

    model: str
    settings: dict[str, object]
    options: dict[str, object]


def _describe(model: BaseChatModel, stop: list[str] | None, options: dict[str, Any]) -> _ChatCall:
    traced = model._get_ls_params(stop=stop, **options)  # noqa: SLF001
    call = _ChatCall(type(model).__name__)
    call.model = traced.get("ls_model_name") or type(model).__name__
    call.options = {**options, "stop": stop}
    if model.is_lc_serializable():
        call.settings = {"class": type(model).__name__, "fields": model}
    else:
        # Such a model may keep state in its fields, and says itself which of them identify it.
        call.settings = {"class": type(model).__name__, **traced, **model._identifying_params}  # noqa: SLF001
    return call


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


def _adopt(stored: dict[str, Any], generations: Sequence[Generation]) -> None:
    """Make the caller's reply the stored one, which differs if an identical call finished first."""
    for mine, kept in zip(generations, _load(stored) or [], strict=False):
        mine.text, mine.generation_info = kept.text, kept.generation_info
        if isinstance(mine, ChatGeneration) and isinstance(kept, ChatGeneration):
            if isinstance(mine.message, AIMessage) and isinstance(kept.message, AIMessage):
                kept.message.usage_metadata = mine.message.usage_metadata  # this call was paid for too
            mine.message = kept.message


def _cache_of(model: BaseChatModel | BaseLLM) -> ModelCache | None:
    cache = get_llm_cache() if model.cache is None or model.cache is True else model.cache
    return cache if isinstance(cache, ModelCache) else None


@functools.cache
def _install_hooks() -> None:
    """Wrap the methods where LangChain tells a cache too little. Only a `ModelCache` is affected."""
    llm_string = BaseChatModel._get_llm_string  # noqa: SLF001

    def describe_call(model: BaseChatModel, /, stop: list[str] | None = None, **options: Any) -> str:
        return _describe(model, stop, options) if _cache_of(model) else llm_string(model, stop, **options)

    BaseChatModel._get_llm_string = describe_call  # type: ignore[assignment,method-assign]  # noqa: SLF001

    _watch(BaseChatModel, "_should_stream", _streams_directly)
    for name in ("stream_events", "astream_events"):
        if name in vars(BaseChatModel):
            _watch(BaseChatModel, name, lambda call, options: options.get("version") == "v3")
    for name in ("stream", "astream"):
        _watch(BaseLLM, name, lambda call, options: True)


def _streams_directly(should_stream: Callable[[], bool], options: dict[str, Any]) -> bool:
    # stream() asks without a run manager. invoke() asks with one, after it has looked in the cache.
    return "run_manager" not in options and should_stream()


def _watch(owner: type, name: str, skips_cache: Callable[[Callable[[], Any], dict[str, Any]], bool]) -> None:
    """Wrap a method, to report each call to it for which `skips_cache(call, options)` is true."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def watched(model: BaseChatModel | BaseLLM, /, *arguments: Any, **options: Any) -> Any:
        call = functools.partial(method, model, *arguments, **options)
        if (cache := _cache_of(model)) and skips_cache(call, options):
            cache.store.report_bypass(
                "LangChain skips the cache when a model's stream() is called. Use invoke(), or give the "
                "model disable_streaming=True."
            )
        return call()

    setattr(owner, name, watched)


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
