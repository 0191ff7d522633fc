"""Recording what HTTP does not show of a LangChain model: its profile, and cached or in-process calls."""

import calendar
import inspect
from contextlib import suppress
from datetime import date
from typing import Any
from uuid import UUID

from langchain_core.callbacks import (
    AsyncCallbackManager,
    BaseCallbackHandler,
    BaseCallbackManager,
    BaseRunManager,
    CallbackManager,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config

from backsearch._block.dates import check_history, resolve_cutoff
from backsearch._block.failing import guard
from backsearch._block.records import record_model
from backsearch._gateway.recording import provider_searches
from backsearch._pinning.watching import Method
from backsearch._replay import ModelCall
from langchain_backsearch._options import turn_date

_MIDDLEWARE_NODES = (".before_model", ".after_model", ".after_agent")


def _start(start: Method, manager: BaseCallbackManager, serialized: Any, *args: Any, **details: Any) -> Any:
    _check_resumed_turn(manager)
    return _counted(start(manager, serialized, *args, **details), serialized, details)


async def _astart(
    start: Method, manager: BaseCallbackManager, serialized: Any, *args: Any, **details: Any
) -> Any:
    _check_resumed_turn(manager)
    return _counted(await start(manager, serialized, *args, **details), serialized, details)


# One more handler in a manager would change how LangChain dispatches the start of a call to the others.
MODEL_HOOKS: tuple[tuple[type, str, Method], ...] = (
    (CallbackManager, "on_llm_start", _start),
    (CallbackManager, "on_chat_model_start", _start),
    (AsyncCallbackManager, "on_llm_start", _astart),
    (AsyncCallbackManager, "on_chat_model_start", _astart),
)


def _check_resumed_turn(manager: BaseCallbackManager) -> None:
    """A resumed run may start at another middleware's step, past `AsOfMiddleware`."""
    if str(manager.metadata.get("langgraph_node")).endswith(_MIDDLEWARE_NODES):
        with guard():
            check_history(turn_date(ensure_config()), resolve_cutoff(None))


def _counted(runs: list[BaseRunManager], serialized: Any, details: dict[str, Any]) -> list[BaseRunManager]:
    """Have each call that has just started be counted when it ends, which may be after the block."""
    for run in runs:
        name = str(run.metadata.get("ls_model_name") or (serialized or {}).get("name") or "unknown")
        run.handlers = [*run.handlers, _CallCounter(run.run_id, name, details.get("invocation_params") or {})]
        if (known_by := _date_in_profile()) is not None:
            record_model(name, known_by)
    return runs


class _CallCounter(BaseCallbackHandler):
    """Waits for the end of one model call."""

    # Running inline keeps the caller's context.
    raise_error = run_inline = True

    def __init__(self, run_id: UUID, name: str, parameters: dict[str, Any]) -> None:
        self._open_calls = {run_id: (ModelCall(name), name, parameters)}

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if isinstance(response, LLMResult) and (opened := self._open_calls.pop(run_id, None)) is not None:
            _record(*opened, response)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        opened = self._open_calls.pop(run_id, None)
        generations = getattr(details.get("response"), "generations", None) or [[]]
        # A stream that broke off or was abandoned has been billed, for an amount that nobody reported.
        if opened is not None and any(each.type == "ChatGenerationChunk" for each in generations[0]):
            opened[0].record()


def _date_in_profile() -> date | None:
    """Return the latest date in the starting chat model's profile. Only the stack leads to that model."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__") != BaseChatModel.__module__:
        frame = frame.f_back
    profile = (frame and getattr(frame.f_locals.get("self"), "profile", None)) or {}
    dates = []
    for name in ("release_date", "last_updated", "knowledge", "knowledge_cutoff"):
        with suppress(ValueError):
            dates.append(_last_day(str(profile.get(name))))
    return max(dates, default=None)


def _last_day(text: str) -> date:
    """Read a day, or the last day of a month, since some profiles give only the month."""
    if len(text) != len("2026-01"):
        return date.fromisoformat(text[:10])
    first = date.fromisoformat(f"{text}-01")
    return first.replace(day=calendar.monthrange(first.year, first.month)[1])


def _record(call: ModelCall, name: str, parameters: dict[str, Any], response: LLMResult) -> None:
    # With several choices, each one carries the usage of the whole call.
    first = next((each for generations in response.generations for each in generations), None)
    message = getattr(first, "message", None)
    details = {**(response.llm_output or {}), **getattr(message, "response_metadata", {})}
    model = details.get("model_name") or details.get("model")
    usage = getattr(message, "usage_metadata", None) or {}
    # This is how LangChain marks a reply from any cache.
    if usage.get("total_cost") == 0:
        call.record_replay(model=model, searches=provider_searches(name, parameters))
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
