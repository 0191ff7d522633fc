"""A LlamaIndex LLM that keeps another's replies in the evidence file."""

import json
import os
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Generator, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse, LLMMetadata, MessageRole
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.structured_llm import StructuredLLM
from llama_index.core.prompts import BasePromptTemplate, PromptTemplate
from llama_index.core.tools import BaseTool, ToolSelection
from llama_index.core.types import Model
from pydantic import BaseModel, Field, PrivateAttr, SerializeAsAny, ValidationError
from pydantic_core import to_jsonable_python

from backsearch import ConfigurationError
from backsearch._block.failing import guard
from backsearch._block.history import note_reply
from backsearch._legacy.keys import LegacyModelCall
from backsearch._replay import ModelCall, ModelSettings, ReplayEntry, ReplayStore
from llama_index_backsearch._model_usage import replying_model

# The base class builds prompts from these before it calls chat() or complete().
_PROMPT_SETTINGS = (
    "system_prompt",
    "messages_to_prompt",
    "completion_to_prompt",
    "output_parser",
    "pydantic_program_mode",
    "query_wrapper_prompt",
    "callback_manager",
)
# An LLM's fields that only LlamaIndex itself reads.
_FRAMEWORK_FIELDS = frozenset(["callback_manager", "rate_limiter", "verbose"])
_Options = dict[str, Any] | None


class CachedLLM(FunctionCallingLLM):
    """Records an LLM's replies in the evidence file, and replays them. Use it wherever the LLM would go.

    It is for models that run in the process, or on an HTTP library that `as_of(cache=)` does not record. A
    reply is reused for the same settings, tools, messages, cutoff and sample number. A streamed reply is
    stored first and then arrives in one piece.

        llm = CachedLLM(OpenAI(model="gpt-4o"), cache="evidence.db")
        with as_of("2026-01-15"):
            llm.complete("Will the bank cut its rate?")  # calls the model only the first time

    Args:
        llm: The LLM that answers what the file does not hold.
        cache: The evidence file. By default, the block's, or the one that `BACKSEARCH_CACHE` names.
        offline: Whether a call that the file does not hold is a `CacheMissError`, which fails the block. By
            default, `BACKSEARCH_OFFLINE` decides.
        fields: Any of the fields that every LLM has, such as `system_prompt`. By default, those of `llm`.
    """

    llm: SerializeAsAny[LLM]
    cache: Path | None = Field(frozen=True)
    offline: bool | None = Field(frozen=True)
    _store: ReplayStore = PrivateAttr()

    def __init__(
        self,
        llm: LLM,
        cache: str | os.PathLike[str] | None = None,
        offline: bool | None = None,
        **fields: Any,
    ) -> None:
        if isinstance(llm, StructuredLLM):
            raise ConfigurationError("Wrap the plain LLM first: CachedLLM(llm).as_structured_llm(...).")
        if not isinstance(llm, LLM):
            raise ConfigurationError(f"CachedLLM takes a LlamaIndex LLM, not {type(llm).__name__}.")
        store = ReplayStore(cache, offline)
        inherited = {name: getattr(llm, name) for name in _PROMPT_SETTINGS}
        super().__init__(llm=llm, cache=cache and store.path, offline=offline, **{**inherited, **fields})
        self._store = store

    @classmethod
    def class_name(cls) -> str:
        return "CachedLLM"

    @property
    def metadata(self) -> LLMMetadata:
        return self.llm.metadata

    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return self._chat(messages, kwargs).reply(self.llm.chat)

    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return await self._chat(messages, kwargs).areply(self.llm.achat)

    def stream_chat(
        self, messages: Sequence[ChatMessage], **kwargs: Any
    ) -> Generator[ChatResponse, None, None]:
        return self._chat(messages, kwargs).stream(self.llm.stream_chat)

    async def astream_chat(
        self, messages: Sequence[ChatMessage], **kwargs: Any
    ) -> AsyncGenerator[ChatResponse, None]:
        return await self._chat(messages, kwargs).astream(self.llm.astream_chat)

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return self._completion(prompt, formatted, kwargs).reply(self.llm.complete)

    async def acomplete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return await self._completion(prompt, formatted, kwargs).areply(self.llm.acomplete)

    def stream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> Generator[CompletionResponse, None, None]:
        return self._completion(prompt, formatted, kwargs).stream(self.llm.stream_complete)

    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> AsyncGenerator[CompletionResponse, None]:
        return await self._completion(prompt, formatted, kwargs).astream(self.llm.astream_complete)

    def structured_predict(
        self, output_cls: type[Model], prompt: PromptTemplate, llm_kwargs: _Options = None, **prompt_args: Any
    ) -> Model:
        return StructuredCall(self._store, self, output_cls, prompt, llm_kwargs, prompt_args).reply()

    async def astructured_predict(
        self, output_cls: type[Model], prompt: PromptTemplate, llm_kwargs: _Options = None, **prompt_args: Any
    ) -> Model:
        return await StructuredCall(self._store, self, output_cls, prompt, llm_kwargs, prompt_args).areply()

    def stream_structured_predict(
        self, output_cls: type[Model], prompt: PromptTemplate, llm_kwargs: _Options = None, **prompt_args: Any
    ) -> Generator[Model, None, None]:
        return stream_of(self.structured_predict(output_cls, prompt, llm_kwargs, **prompt_args))

    async def astream_structured_predict(
        self, output_cls: type[Model], prompt: PromptTemplate, llm_kwargs: _Options = None, **prompt_args: Any
    ) -> AsyncGenerator[Model, None]:
        return async_stream_of(await self.astructured_predict(output_cls, prompt, llm_kwargs, **prompt_args))

    def get_tool_calls_from_response(
        self, response: ChatResponse, error_on_no_tool_call: bool = True, **kwargs: Any
    ) -> list[ToolSelection]:
        return self._tool_caller.get_tool_calls_from_response(
            response, error_on_no_tool_call=error_on_no_tool_call, **kwargs
        )

    def _prepare_chat_with_tools(  # type: ignore[override]
        self, tools: Sequence[BaseTool], tool_required: bool = False, **kwargs: Any
    ) -> dict[str, Any]:
        prepare = self._tool_caller._prepare_chat_with_tools_compat  # noqa: SLF001
        return prepare(tools, tool_required=tool_required, **kwargs)

    def _validate_chat_with_tools_response(self, *arguments: Any, **kwargs: Any) -> ChatResponse:
        return self._tool_caller._validate_chat_with_tools_response(*arguments, **kwargs)  # noqa: SLF001

    @property
    def _tool_caller(self) -> FunctionCallingLLM:
        if not isinstance(self.llm, FunctionCallingLLM):
            raise ConfigurationError(
                f"{type(self.llm).__name__} cannot call tools. Use a ReActAgent with it."
            )
        return self.llm

    def _chat(self, messages: Sequence[ChatMessage], options: dict[str, Any]) -> "CachedCall[ChatResponse]":
        return CachedCall(self._store, self._model(), ChatResponse, messages, options)

    def _completion(
        self, prompt: str, formatted: bool, options: dict[str, Any]
    ) -> "CachedCall[CompletionResponse]":
        options = {**options, "formatted": formatted}
        return CachedCall(self._store, self._model(), CompletionResponse, prompt, options)

    def _model(self) -> LLM:
        # LlamaIndex hands its callbacks to this wrapper, but the LLM inside is the one that reports to them.
        if self.callback_manager.handlers:
            self.llm.callback_manager = self.callback_manager
        return self.llm


T = TypeVar("T")
Reply = TypeVar("Reply", ChatResponse, CompletionResponse)


class CachedCall(Generic[Reply]):
    """A chat or a completion. Each method takes the LLM's method to call if the file has no reply."""

    def __init__(
        self,
        store: ReplayStore,
        llm: LLM,
        reply_type: type[Reply],
        prompt: str | Sequence[ChatMessage],
        options: dict[str, Any],
    ) -> None:
        self._reply_type: type[Reply] = reply_type
        self._prompt = prompt
        self._options = options
        self._model = llm.metadata.model_name
        self._settings, self._entry = _entry(store, llm, prompt, options)

    def reply(self, call: Callable[..., Reply]) -> Reply:
        if (stored := self._entry.get()) is not None:
            return self._replayed(stored)
        try:
            reply = call(self._prompt, **self._options)
        finally:
            self._settings.note_call()
        return self._load(self._entry.put(_dump(reply)))

    async def areply(self, call: Callable[..., Awaitable[Reply]]) -> Reply:
        if (stored := await self._entry.aget()) is not None:
            return self._replayed(stored)
        try:
            reply = await call(self._prompt, **self._options)
        finally:
            self._settings.note_call()
        return self._load(await self._entry.aput(_dump(reply)))

    # A stream is read to its end first, because an identical call may store another reply in the meantime.

    def stream(self, call: Callable[..., Iterable[Reply]]) -> Generator[Reply, None, None]:
        def whole(*arguments: Any, **options: Any) -> Reply:
            return self._joined(call(*arguments, **options))

        return stream_of(_with_delta(self.reply(whole)))

    async def astream(
        self, call: Callable[..., Awaitable[AsyncIterable[Reply]]]
    ) -> AsyncGenerator[Reply, None]:
        async def whole(*arguments: Any, **options: Any) -> Reply:
            return self._joined([chunk async for chunk in await call(*arguments, **options)])

        return async_stream_of(_with_delta(await self.areply(whole)))

    def _joined(self, chunks: Iterable[Reply]) -> Reply:
        """Return a stream's last chunk, which holds the whole reply, with all the text as its delta."""
        last, deltas = None, []
        for last in chunks:
            deltas.append(last.delta or "")
        if last is None:
            raise ValueError(f"The model {self._model!r} streamed no reply.")
        return last.model_copy(update={"delta": "".join(deltas)})

    def _replayed(self, stored: dict[str, Any]) -> Reply:
        reply = self._load(stored)
        text = reply.text if isinstance(reply, CompletionResponse) else reply.message.content
        note_reply(text or "", self._entry.prompt)
        ModelCall(self._model).record_replay(model=replying_model(reply))
        return reply

    def _load(self, stored: dict[str, Any]) -> Reply:
        return self._reply_type.model_validate(stored)


class StructuredCall(Generic[Model]):
    """One `structured_predict`. The LLM's own method runs, since each provider asks in its own way.

    Most LLMs ask through their `chat` or `complete`. Those calls are sent through `cached`, so that the
    model's own words are stored, and even a reply that does not parse is replayed. For an LLM that goes
    straight to its provider, the parsed object is stored.
    """

    def __init__(
        self,
        store: ReplayStore,
        cached: CachedLLM,
        output_cls: type[Model],
        prompt: BasePromptTemplate,
        options: dict[str, Any] | None,
        prompt_args: dict[str, Any],
    ) -> None:
        self._output_cls, llm = output_cls, cached.llm
        self._arguments = {"output_cls": output_cls, "prompt": prompt, "llm_kwargs": dict(options or {})}
        self._arguments.update(prompt_args)
        messages = prompt.format_messages(llm=llm, **prompt_args)
        keyed_options = {**(options or {}), "output_cls": output_cls}
        self._settings, self._entry = _entry(store, llm, messages, keyed_options)
        self._call = ModelCall(llm.metadata.model_name)
        self._went_through_cache = False
        self._llm = llm.model_copy(update={"system_prompt": cached.system_prompt})
        for name in ("chat", "achat", "complete", "acomplete"):
            vars(self._llm)[name] = self._noting_use(getattr(cached, name))

    def reply(self) -> Model:
        stored = self._entry.get()
        if stored is not None and "output" in stored:
            return self._replayed(stored)
        try:
            output: Model = self._llm.structured_predict(**self._arguments)
        finally:
            if stored is None and self._went_through_cache:
                self._entry.put({"through": "chat"})
        return output if self._went_through_cache else self._load(self._entry.put(self._dump(output)))

    async def areply(self) -> Model:
        stored = await self._entry.aget()
        if stored is not None and "output" in stored:
            return self._replayed(stored)
        try:
            output: Model = await self._llm.astructured_predict(**self._arguments)
        finally:
            if stored is None and self._went_through_cache:
                await self._entry.aput({"through": "chat"})
        return output if self._went_through_cache else self._load(await self._entry.aput(self._dump(output)))

    def _noting_use(self, method: Callable[..., T]) -> Callable[..., T]:
        def noted(*arguments: Any, **options: Any) -> T:
            self._went_through_cache = True
            return method(*arguments, **options)

        return noted

    def _dump(self, output: Model) -> dict[str, Any]:
        self._call.record()
        self._settings.note_call()
        stored = {"output": output.model_dump(mode="json", by_alias=True, round_trip=True)}
        with suppress(ValidationError):
            if self._load(stored) == output:
                return stored
        with guard():
            raise ConfigurationError(
                f"{self._output_cls.__name__} cannot be cached, because it does not read back the same "
                "from its own JSON. Move the validators that change its values out of the class."
            )

    def _replayed(self, stored: dict[str, Any]) -> Model:
        self._call.record_replay()
        return self._load(stored)

    def _load(self, stored: dict[str, Any]) -> Model:
        return self._output_cls.model_validate_json(json.dumps(stored["output"]))


def stream_of(reply: T) -> Generator[T, None, None]:
    yield reply


async def async_stream_of(reply: T) -> AsyncGenerator[T, None]:
    yield reply


def _entry(
    store: ReplayStore, llm: LLM, prompt: str | Sequence[ChatMessage], options: dict[str, Any]
) -> tuple[ModelSettings, ReplayEntry]:
    name, formats = llm.metadata.model_name, [llm.messages_to_prompt, llm.completion_to_prompt]
    messages = [{"content": prompt}] if isinstance(prompt, str) else [_describe(each) for each in prompt]
    if tools := options.get("tools"):
        described = [each.metadata if isinstance(each, BaseTool) else each for each in tools]
        options = {**options, "tools": described}

    def legacy_call() -> LegacyModelCall:
        fields = {"class": type(llm).__name__, "fields": llm, "prompt_formats": formats}
        return name, fields, messages, options

    with guard():
        settings = ModelSettings(llm, _FRAMEWORK_FIELDS)
    # A format may be a method of the LLM itself, whose settings are in the key already.
    functions = [
        getattr(each, "__func__", each) if getattr(each, "__self__", None) is llm else each
        for each in formats
    ]
    key = {**settings.key, "prompt_formats": functions}
    return settings, store.model_entry(
        name, key, list(map(_as_sent, messages)), options, legacy_call=legacy_call
    )


def _as_sent(described: dict[str, Any]) -> dict[str, Any]:
    """Return a message for the key, with the contents of its files and its tool calls at the top level."""
    if "blocks" not in described:
        return described
    sent = {
        **described["more"],
        "role": described["role"].value,
        "content": described["content"],
        "blocks": [],
    }
    for kind, block in described["blocks"]:
        fields = {"type": kind, **{name: each for name, each in block if each is not None}}
        if isinstance(path := fields.get("path"), Path) and path.is_file():
            fields["path"] = [path.name, path.read_bytes()]
        sent["blocks"].append(fields)
    return sent


def _describe(message: ChatMessage) -> dict[str, Any]:
    """Return a message's parts. Release 0.2.0 made its keys from these as they are."""
    is_result = message.role == MessageRole.TOOL
    return {
        "role": message.role,
        "content": message.content,
        "blocks": [[block.block_type, block] for block in message.blocks],
        "more": message.additional_kwargs,
        "tool_call_id": message.additional_kwargs.get("tool_call_id") if is_result else None,
    }


def _dump(reply: BaseModel) -> dict[str, Any]:
    fields = {name: value for name, value in reply if value is not None}
    if isinstance(raw := fields.get("raw"), BaseModel):
        # OpenAI's classes build their serializers only when first asked in this way.
        fields["raw"] = raw.model_dump(exclude_none=True, exclude={"sdk_http_response"}, warnings=False)
    return dict(to_jsonable_python(fields, bytes_mode="base64", fallback=lambda unknown: None))


def _with_delta(reply: Reply) -> Reply:
    if reply.delta is None:
        reply.delta = reply.text if isinstance(reply, CompletionResponse) else reply.message.content or ""
    return reply
