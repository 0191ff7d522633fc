"""Counting the calls that LlamaIndex's LLMs make inside a block."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from llama_index.core.instrumentation import get_dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.event_handlers import BaseEventHandler
from llama_index.core.instrumentation.events import BaseEvent
from llama_index.core.instrumentation.events.exception import ExceptionEvent
from llama_index.core.instrumentation.events.llm import (
    LLMChatEndEvent,
    LLMChatInProgressEvent,
    LLMChatStartEvent,
    LLMCompletionEndEvent,
    LLMCompletionInProgressEvent,
    LLMCompletionStartEvent,
)
from llama_index.core.instrumentation.events.span import SpanDropEvent  # type: ignore[attr-defined]
from llama_index.core.llms import ChatResponse, CompletionResponse
from llama_index.core.llms.structured_llm import StructuredLLM

from backsearch.tools import ModelCall, is_in_block


@dataclass
class _OpenCall:
    call: ModelCall | None
    """`None` once it has ended, so that the context variable below keeps no finished block alive."""
    outer: "_OpenCall | None"
    """The call that was open when this one began. It may only be passing this one's reply on."""
    inner_replies: list[object] = field(default_factory=list)
    """The provider's own replies to the calls that began and ended during this one."""
    has_streamed: bool = False


_open_calls: dict[str | None, _OpenCall] = {}
_latest_call: ContextVar[_OpenCall | None] = ContextVar("backsearch_llm_call", default=None)


def _start(event: LLMChatStartEvent | LLMCompletionStartEvent) -> None:
    model = event.model_dict
    # A StructuredLLM only parses the replies of the LLM inside it.
    if not is_in_block() or model.get("class_name") == StructuredLLM.class_name():
        return
    outer = _latest_call.get()
    while outer is not None and outer.call is None:
        outer = outer.outer
    name = model.get("model_name") or model.get("model") or "unknown"
    _open_calls[event.span_id] = started = _OpenCall(ModelCall(str(name)), outer)
    _latest_call.set(started)


def _progress(event: BaseEvent) -> None:
    if (opened := _open_calls.get(event.span_id)) is not None:
        opened.has_streamed = True


def _end(event: BaseEvent) -> None:
    if (opened := _open_calls.pop(event.span_id, None)) is None:
        return
    call, opened.call = opened.call, None
    failed = isinstance(event, ExceptionEvent | SpanDropEvent)
    # A stream that broke off or was abandoned has been billed, for an amount that nobody reported.
    if failed and not opened.has_streamed:
        return
    response = getattr(event, "response", None)
    raw = getattr(response, "raw", None)
    if opened.outer is not None and opened.outer.call is not None:
        opened.outer.inner_replies.append(raw)
    # Many LLMs implement achat() with chat(), or chat() with complete(), and each layer sends its own events.
    if call and not any(raw is None or raw is inner for inner in opened.inner_replies):
        call.record(**({} if response is None else _read_usage(response)))


def _read_usage(response: ChatResponse | CompletionResponse) -> dict[str, Any]:
    """Return the model and token counts of a reply, in OpenAI's, Anthropic's or Google's spelling."""
    usage = _read(response.raw, "usage", "usage_metadata") or response.additional_kwargs
    input_tokens = _read(usage, "prompt_tokens", "input_tokens", "prompt_token_count")
    output_tokens = _read(usage, "completion_tokens", "output_tokens", "candidates_token_count")
    details = _read(usage, "prompt_tokens_details", "input_tokens_details")
    cached = _read(details, "cached_tokens") or _read(usage, "cached_content_token_count")
    # Anthropic counts its prompt cache apart from the input, and Google its reasoning apart from the output.
    read, written = _read(usage, "cache_read_input_tokens"), _read(usage, "cache_creation_input_tokens")
    if input_tokens is not None and _read(usage, "prompt_tokens") is None:
        input_tokens += (read or 0) + (written or 0)
    if output_tokens is not None:
        output_tokens += _read(usage, "thoughts_token_count") or 0
    return {
        "model": replying_model(response),
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cache_read_tokens": cached or read,
        "cache_write_tokens": written,
    }


def replying_model(response: ChatResponse | CompletionResponse) -> str | None:
    """Return the name that the provider's reply gives the model, if any."""
    name = _read(response.raw, "model", "model_version")
    return name if isinstance(name, str) else None


def _read(holder: object, *names: str) -> Any:
    """Return the value of the first of these keys or attributes that has one."""
    values = (
        holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None) for name in names
    )
    return next((value for value in values if value is not None), None)


_STEPS: dict[type[BaseEvent], Any] = {
    LLMChatStartEvent: _start,
    LLMCompletionStartEvent: _start,
    LLMChatInProgressEvent: _progress,
    LLMCompletionInProgressEvent: _progress,
    LLMChatEndEvent: _end,
    LLMCompletionEndEvent: _end,
    ExceptionEvent: _end,
    SpanDropEvent: _end,
}


class _UsageHandler(BaseEventHandler):
    def handle(self, event: BaseEvent, **kwargs: Any) -> None:
        if (step := _STEPS.get(type(event))) is not None:
            step(event)


get_dispatcher().add_event_handler(_UsageHandler())
