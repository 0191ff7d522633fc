"""Counting the calls that LangChain's models make inside a block."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from backsearch.tools import ModelCall


class UsageCounter(BaseCallbackHandler):
    """The half of the block's callback that counts model calls."""

    def __init__(self) -> None:
        self._open_calls: dict[UUID, ModelCall] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        self.on_llm_start(serialized, [], run_id=run_id, **details)

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **details: Any) -> None:
        name = (details.get("metadata") or {}).get("ls_model_name") or (serialized or {}).get("name")
        self._open_calls[run_id] = ModelCall(str(name or "unknown"))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if (call := self._open_calls.pop(run_id, None)) is not None:
            _record(call, response)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        call = self._open_calls.pop(run_id, None)
        generations = getattr(details.get("response"), "generations", None) or [[]]
        # A stream that broke off or was abandoned has been billed, for an amount that nobody reported.
        if call is not None and any(each.type == "ChatGenerationChunk" for each in generations[0]):
            call.record()


def _record(call: ModelCall, response: LLMResult) -> None:
    # With several choices, each one carries the usage of the whole call.
    first = next((each for generations in response.generations for each in generations), None)
    message = getattr(first, "message", None)
    details = {**(response.llm_output or {}), **getattr(message, "response_metadata", {})}
    model = details.get("model_name") or details.get("model")
    usage = getattr(message, "usage_metadata", None) or {}
    # This is how LangChain marks a reply from any cache.
    if usage.get("total_cost") == 0:
        call.record_replay(model=model)
        return
    text_model_usage = details.get("token_usage") or {}
    prompt_cache = usage.get("input_token_details") or {}
    call.record(
        model=model,
        input_tokens=usage.get("input_tokens", text_model_usage.get("prompt_tokens")),
        output_tokens=usage.get("output_tokens", text_model_usage.get("completion_tokens")),
        cache_read_tokens=prompt_cache.get("cache_read"),
        cache_write_tokens=prompt_cache.get("cache_creation"),
    )
