"""A LlamaIndex LLM that keeps another's replies in the evidence file."""

import os
from collections.abc import AsyncGenerator, Generator, Sequence
from pathlib import Path
from typing import Any

from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CompletionResponse, LLMMetadata
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.structured_llm import StructuredLLM
from llama_index.core.prompts import PromptTemplate
from llama_index.core.tools import BaseTool, ToolSelection
from llama_index.core.types import Model
from pydantic import Field, PrivateAttr, SerializeAsAny

from backsearch import ConfigurationError
from backsearch.tools import ReplayStore
from llama_index_backsearch._cached_calls import CachedCall, StructuredCall, async_stream_of, stream_of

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
_Options = dict[str, Any] | None


class CachedLLM(FunctionCallingLLM):
    """Records an LLM's replies in the evidence file, and replays them. Use it wherever the LLM would go.

    A reply is reused for the same settings, tools, messages, cutoff and sample number. A streamed reply is
    stored first and then arrives in one piece.

        llm = CachedLLM(OpenAI(model="gpt-4o"), cache="evidence.db")
        with as_of("2026-01-15"):
            llm.complete("Will the bank cut its rate?")  # calls the model only the first time

    Args:
        llm: The LLM that answers what the file does not hold.
        cache: The evidence file. By default, the file that `BACKSEARCH_CACHE` names.
        offline: Whether a call that the file does not hold is a `CacheMissError`, which fails the block. By
            default, `BACKSEARCH_OFFLINE` decides.
        fields: Any of the fields that every LLM has, such as `system_prompt`. By default, those of `llm`.
    """

    llm: SerializeAsAny[LLM]
    cache: Path = Field(frozen=True)
    offline: bool = Field(frozen=True)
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
        super().__init__(llm=llm, cache=store.path, offline=store.offline, **{**inherited, **fields})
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
        return StructuredCall(
            self._store, self.llm, self, output_cls, prompt, llm_kwargs, prompt_args
        ).reply()

    async def astructured_predict(
        self, output_cls: type[Model], prompt: PromptTemplate, llm_kwargs: _Options = None, **prompt_args: Any
    ) -> Model:
        call = StructuredCall(self._store, self.llm, self, output_cls, prompt, llm_kwargs, prompt_args)
        return await call.areply()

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

    def _chat(self, messages: Sequence[ChatMessage], options: dict[str, Any]) -> CachedCall[ChatResponse]:
        return CachedCall(self._store, self._model(), ChatResponse, messages, options)

    def _completion(
        self, prompt: str, formatted: bool, options: dict[str, Any]
    ) -> CachedCall[CompletionResponse]:
        options = {**options, "formatted": formatted}
        return CachedCall(self._store, self._model(), CompletionResponse, prompt, options)

    def _model(self) -> LLM:
        # LlamaIndex hands its callbacks to this wrapper, but the LLM inside is the one that reports to them.
        if self.callback_manager.handlers:
            self.llm.callback_manager = self.callback_manager
        return self.llm
