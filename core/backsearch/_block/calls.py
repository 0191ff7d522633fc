"""The calls of tools and hosts inside a block, and what vouches for them.

Our own tools and pinned ones report their own calls. The hooks report everyone else's, which are refused
unless something vouches for them.
"""

import asyncio
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date
from types import FrameType
from typing import Any, Literal

from pydantic_core import to_json

from backsearch._block.block import current_block, enclosing_blocks, innermost, thread_starter
from backsearch._block.failing import guard, report_cancelled, report_leak
from backsearch._errors import BackSearchError, FatalError, ServiceUnavailableError, UnpinnedToolWarning
from backsearch._support.secrets import hide_secrets

Kind = Literal["tool", "retriever"]
Pinning = Literal["built_in", "filtered", "date_arg", "trusted", "wrapper", "web", "unpinned"]

_MAX_ARGUMENT_CHARS = 1_000
_SCALARS = frozenset([str, int, float, bool, type(None)])
_ADVICE = {
    "tool": "Wrap it in pin_tool(). If it has no dates or keeps to the cutoff itself, wrap it in "
    "trust_tool() or list it in as_of(allowed_tools=...).",
    "retriever": "Wrap it in AsOfFilterRetriever. If it keeps to the cutoff itself, wrap it in trust_tool() "
    "or list it in as_of(allowed_tools=...).",
}
_CAUGHT_FAILURE = (
    "This error was caught, and then a model was asked without the answer. Make the same call again until it "
    'is answered, or pass on_error="record" and check run.fatal_errors.'
)
# Packages that only pass a call on, so that the line to show is further up the stack.
_GO_BETWEENS = sys.stdlib_module_names | frozenset(
    """backsearch langchain_backsearch llama_index_backsearch aiohttp anyio boto3 botocore curl_cffi httpcore
    httpx httpx2 httpx_sse pandas pydantic requests respx tenacity urllib3 vcr wrapt langchain langchain_core
    langgraph llama_index_instrumentation workflows""".split()  # noqa: SIM905
)
_GO_BETWEEN_MODULES = (
    *("llama_index.core", "langsmith.run_helpers", "opentelemetry.instrumentation"),
    *("ddtrace.contrib", "sentry_sdk.integrations"),
)


def record_pending(call: object, outage: FatalError | None = None) -> None:
    """Note that a call has no answer yet. If it is retrying, a block that ends first raises `outage`."""
    for block in enclosing_blocks():
        block.pending[call] = outage


def clear_pending(call: object) -> None:
    for block in enclosing_blocks():
        block.pending.pop(call, None)


def record_outcome(subject: str, failure: FatalError | None) -> None:
    """Note how a search or fetch ended. A failure stands, caught or not, until the same thing is answered."""
    if (call := open_call()) is not None:
        call.note_request(subject, failure)
    if failure is None:
        for each in enclosing_blocks():
            each.failed_calls.pop(subject, None)
    elif (block := current_block()) is not None and block.settings.on_error == "raise":
        block.failed_calls[subject] = failure


def raise_if_unanswered() -> None:
    """A program may catch a failed search and give up, but not go on to a model as if there were no news."""
    for block in enclosing_blocks():
        for failure in list(block.failed_calls.values()):
            if _CAUGHT_FAILURE not in getattr(failure, "__notes__", ()):
                failure.add_note(_CAUGHT_FAILURE)
            raise failure


def is_in_block() -> bool:
    """Whether an `as_of` block is in force. A hook that runs at every call can ask this at almost no cost."""
    return current_block() is not None


def is_allowed(name: str) -> bool:
    """Whether the enclosing block's `allowed_tools` has this name."""
    block = current_block()
    return block is not None and name in block.settings.allowed_tools


def report_tool_call(
    name: str, kind: Kind, pinning: Pinning, arguments: object, *, advice: str = "", defined_at: str = ""
) -> None:
    """Add a call to `run.tool_calls`, before it is made. Outside a block, this does nothing.

    An unpinned tool that is not in `allowed_tools` raises `LeakError`, which fails the block even if a
    framework swallows it. In a survey it gets one `UnpinnedToolWarning`.

    Args:
        name: The tool's name, or the retriever's class.
        kind: `"tool"` or `"retriever"`.
        pinning: What holds it to the cutoff, as in `ToolCall`.
        arguments: What it is called with: text, or a dict.
        advice: How to pin it in this framework, in place of the general advice.
        defined_at: The tool's file and line, to show if only a framework is calling it.
    """
    blocks = enclosing_blocks()
    if not blocks:
        return
    if pinning == "unpinned":
        if kind == "retriever" and (around := open_call()) is not None and around.is_filtered:
            return
        pinning = "trusted" if is_allowed(name) else pinning
    call = (name, kind, pinning, describe_arguments(arguments))
    for block in blocks:
        block.tool_calls.append(call)
        if pinning == "unpinned" and name not in block.unpinned_tools:
            block.unpinned_tools[name] = calling_line() or defined_at or "unknown"
    if pinning == "unpinned":
        problem = f"The {kind} {name!r} is not pinned, so it can show the model the future."
        report_leak(f"{problem} {advice or _ADVICE[kind]}", UnpinnedToolWarning)


def report_host(host: str, *, is_allowed: bool) -> None:
    """List a request that no tool vouches for. Unless its host is allowed, refuse it as a tool would be."""
    blocks = enclosing_blocks()
    if is_allowed:
        for block in blocks:
            block.trusted_hosts[host] = None
        return
    line = calling_line() or "a library's own task"
    for block in blocks:
        block.unpinned_hosts.setdefault(host, line)
    report_leak(
        f"A request to {host}, from {line}, is not pinned, so it can show the model the future. Wrap the "
        f"function that makes it in pin_tool(), or give the outermost as_of blocked_hosts=[{host!r}] to cut "
        f"it off, or allowed_hosts=[{host!r}] if it has no dates. strict=False lists every such request.",
        UnpinnedToolWarning,
    )


def calling_frame() -> FrameType | None:
    """The nearest frame of the program that is making this call, past the libraries that pass it on."""
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if module.partition(".")[0] not in _GO_BETWEENS and not module.startswith(_GO_BETWEEN_MODULES):
            return frame
        frame = frame.f_back
    return None


def calling_line() -> str | None:
    frame = calling_frame()
    return frame and f"{frame.f_code.co_filename}:{frame.f_lineno}"


@dataclass(eq=False)
class VouchedCall:
    """A call of a tool, or of a user's source or store, while it runs."""

    name: str
    is_filtered: bool
    """Whether its results are filtered by date, so that the retrievers that it runs need no pin."""
    may_send: bool
    """Whether it may make any request. A mere wrapper is only watched for outages."""
    outer: "VouchedCall | None"
    outage: str | FatalError | None = None
    """How its last request failed, if it did."""
    unanswered: dict[str, str | FatalError] = field(default_factory=dict)
    """How each request failed that it has not made again with success."""
    is_open: bool = True

    def note_request(self, subject: str, outage: str | FatalError | None) -> None:
        self.outage = outage
        if outage is None:
            self.unanswered.pop(subject, None)
        else:
            self.unanswered[subject] = outage

    def note_empty_answer(self) -> None:
        """With nothing to show, any request that went unanswered may be the reason."""
        self.outage = self.outage or next(iter(self.unanswered.values()), None)


_call: ContextVar[VouchedCall | None] = ContextVar("backsearch_vouched_call", default=None)


is_own_request: ContextVar[bool] = ContextVar("backsearch_own_request", default=False)
"""Whether requests made here are our sources' own, which the gateway leaves alone."""


def open_call() -> VouchedCall | None:
    """The innermost vouched call. A thread or task that outlives one is no longer covered by it."""
    call = _call.get()
    while call is not None and not call.is_open:
        call = call.outer
    return call


def running_calls() -> list[VouchedCall]:
    """The vouched calls that are under way anywhere in this run."""
    blocks = enclosing_blocks()
    pending = list(blocks[-1].pending) if blocks else []
    return [call for call in pending if isinstance(call, VouchedCall) and call.may_send]


@contextmanager
def vouched_call(
    name: str, *, excused: tuple[type[Exception], ...] = (), is_filtered: bool = False, may_send: bool = True
) -> Iterator[None]:
    """Let someone else's code make requests, and fail the block if it goes on after the last of them failed.

    Args:
        name: The name of the tool, source or store.
        excused: The exceptions with which the user has chosen to tell the model of such a failure.
        is_filtered: Whether what it returns is filtered by date.
        may_send: `False` leaves its requests to the block's rules.
    """
    outer, blocks = open_call(), enclosing_blocks()
    if outer is not None:
        is_filtered, may_send = is_filtered or outer.is_filtered, may_send or outer.may_send
    call = VouchedCall(name, is_filtered, may_send, outer)
    token = _call.set(call)
    for block in blocks:
        block.pending[call] = None
    try:
        yield
    except asyncio.CancelledError:
        report_cancelled(_outage_of(call))
        raise
    except Exception as error:
        if not isinstance(error, (BackSearchError, *excused)) and (outage := _outage_of(call)):
            with guard():
                raise outage from error
        raise
    else:
        if outage := _outage_of(call):
            with guard():
                raise outage
    finally:
        call.is_open = False
        for block in blocks:
            block.pending.pop(call, None)
        with suppress(ValueError):  # a task that never finished is closed from another context
            _call.reset(token)


def _outage_of(call: VouchedCall) -> FatalError | None:
    if not isinstance(call.outage, str):
        return call.outage
    return ServiceUnavailableError(
        f"A request of {call.name!r} ended in {call.outage}. This is an outage, not an empty result. "
        "Run it again later, or list the host in blocked_hosts to go on without it."
    )


@contextmanager
def filtered_call(
    name: str, kind: Kind, arguments: object, *, excused: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Report a call whose results are filtered by date, and vouch for it."""
    report_tool_call(name, kind, "filtered", arguments)
    with vouched_call(name, excused=excused, is_filtered=True):
        yield


@contextmanager
def own_requests() -> Iterator[None]:
    """Mark the requests made inside as those of one of our sources, which keeps to the cutoff itself."""
    token = is_own_request.set(True)
    try:
        yield
    finally:
        is_own_request.reset(token)


def carried_to_thread(work: Callable[..., Any], *, is_job: bool) -> Callable[..., Any]:
    """Wrap work for another thread, where it is sealed as it is here. Only a pool's job gets the date too."""
    values: dict[ContextVar[Any], object] = {
        innermost: innermost.get() if is_job else None,
        thread_starter: thread_starter.get() if is_job else current_block(),
        _call: _call.get(),
    }

    def carried(*args: Any, **kwargs: Any) -> Any:
        tokens = [variable.set(value) for variable, value in values.items()]
        try:
            return work(*args, **kwargs)
        finally:
            for token in tokens:
                token.var.reset(token)

    return carried


def describe_arguments(arguments: object) -> str:
    """Arguments as text that is the same in every process, cut to a limited length, with no secrets."""
    try:
        arguments = hide_secrets(arguments)
        if type(arguments) is dict and _SCALARS.issuperset(map(type, arguments.values())):
            # This runs at every tool call. pydantic is much faster, but would use up an iterator.
            text = to_json(arguments).decode()
        else:
            text = arguments if isinstance(arguments, str) else _any_to_json(arguments)
    except (RecursionError, TypeError, ValueError):
        text = _describe_object(arguments)
    return text if len(text) <= _MAX_ARGUMENT_CHARS else text[: _MAX_ARGUMENT_CHARS - 1] + "…"


def _describe_object(value: object) -> str:
    # A repr may hold a memory address or a credential.
    return value.isoformat() if isinstance(value, date) else f"<{type(value).__name__}>"


_any_to_json = json.JSONEncoder(default=_describe_object, ensure_ascii=False, separators=(",", ":")).encode
