"""The calls of tools and hosts inside a block, and what vouches for them.

Our own tools and pinned ones report their own calls. The hooks report everyone else's, which are refused
unless something vouches for them.
"""

import asyncio
import json
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from pydantic_core import to_json

from backsearch._block.block import current_block, enclosing_blocks, innermost, thread_starter
from backsearch._block.callers import calling_line, thread_started_at
from backsearch._block.failing import executor_jobs, guard, report_cancelled, report_leak
from backsearch._block.unanswered import PendingRequest
from backsearch._errors import BackSearchError, FatalError, UnpinnedToolWarning
from backsearch._support.secrets import hide_secrets

Kind = Literal["tool", "retriever"]
Pinning = Literal["built_in", "filtered", "date_arg", "trusted", "wrapper", "web", "replaced", "unpinned"]

_MAX_ARGUMENT_CHARS = 1_000
_SCALARS = frozenset([str, int, float, bool, type(None)])
_ADVICE = {
    "tool": "Wrap it in pin_tool(). If it has no dates or keeps to the cutoff itself, wrap it in "
    "trust_tool() or list it in as_of(allowed_tools=...).",
    "retriever": "Wrap it in AsOfFilterRetriever. If it keeps to the cutoff itself, wrap it in trust_tool() "
    "or list it in as_of(allowed_tools=...).",
}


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
        report_leak(
            f"{problem} {advice or _ADVICE[kind]} It was called from {blocks[0].unpinned_tools[name]}.",
            UnpinnedToolWarning,
        )


@dataclass(eq=False)
class VouchedCall:
    """A call of a tool, or of a user's source or store, while it runs."""

    name: str
    is_filtered: bool
    """Whether its results are filtered by date, so that the retrievers that it runs need no pin."""
    may_send: bool
    """Whether it may make any request. If not, its requests follow the block's rules."""
    is_wrapper: bool
    """Whether it is a tool that nobody pinned, which may read no data of its own."""
    excused_statuses: Collection[int]
    """The HTTP statuses that the user has chosen to take as answers."""
    outer: "VouchedCall | None"
    unanswered: dict[Hashable, PendingRequest] = field(default_factory=dict)
    is_open: bool = True

    def outage(self) -> FatalError | None:
        """Return the error for its first unanswered request, if it has one."""
        return next((request.error() for request in list(self.unanswered.values())), None)


_call: ContextVar[VouchedCall | None] = ContextVar("backsearch_vouched_call", default=None)


is_own_request: ContextVar[bool] = ContextVar("backsearch_own_request", default=False)
"""Whether requests made here are our sources' own, which the gateway leaves alone."""
is_checked_request: ContextVar[object] = ContextVar("backsearch_checked_request", default=False)
"""True if a hook higher up the stack has already checked the request that is being sent."""


def open_call() -> VouchedCall | None:
    """The innermost vouched call. A thread or task that outlives one is no longer covered by it."""
    call = _call.get()
    while call is not None and not call.is_open:
        call = call.outer
    return call


def may_send() -> bool:
    """Whether a pinned or trusted tool vouches for what is done here."""
    call = open_call()
    return call is not None and call.may_send


def running_calls() -> list[VouchedCall]:
    """The vouched calls that are under way anywhere in this run."""
    blocks = enclosing_blocks()
    pending = list(blocks[-1].unanswered) if blocks else []
    return [call for call in pending if isinstance(call, VouchedCall) and call.may_send]


@contextmanager
def vouched_call(
    name: str,
    *,
    excused: tuple[type[Exception], ...] = (),
    excused_statuses: Collection[int] = (),
    is_filtered: bool = False,
    may_send: bool = True,
    is_wrapper: bool = False,
) -> Iterator[None]:
    """Let someone else's code make requests, and fail the block if it returns with one of them unanswered.

    Args:
        name: The name of the tool, source or store.
        excused: The exceptions with which the user has chosen to tell the model of such a failure.
        excused_statuses: The HTTP statuses that the user has chosen to take as answers.
        is_filtered: Whether what it returns is filtered by date.
        may_send: `False` leaves its requests to the block's rules.
        is_wrapper: Whether it is a tool that nobody pinned, which may not open a data file or database.
    """
    outer = open_call()
    if outer is not None:
        is_filtered, may_send = is_filtered or outer.is_filtered, may_send or outer.may_send
        is_wrapper = is_wrapper or outer.is_wrapper
        excused_statuses = (*excused_statuses, *outer.excused_statuses)
    call = VouchedCall(name, is_filtered, may_send, is_wrapper and not may_send, excused_statuses, outer)
    token = _call.set(call)
    running = PendingRequest(call, f"A call of {name!r}", None, "Wait for it before the block ends.")
    running.wait()
    try:
        yield
    except asyncio.CancelledError:
        report_cancelled(call.outage())
        raise
    except Exception as error:
        if not isinstance(error, (BackSearchError, *excused)) and (outage := call.outage()):
            with guard():
                raise outage from error
        raise
    else:
        if outage := call.outage():
            with guard():
                raise outage
    finally:
        call.is_open = False
        running.answer()
        with suppress(ValueError):  # a task that never finished is closed from another context
            _call.reset(token)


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
    block = current_block()
    has_date = is_job or (block is not None and block.root.dates_its_threads)
    values: dict[ContextVar[Any], object] = {
        innermost: innermost.get() if has_date else None,
        thread_starter: thread_starter.get() if is_job else block,
        _call: _call.get(),
        is_checked_request: is_job and is_checked_request.get(),
        thread_started_at: calling_line(),
    }

    def carried(*args: Any, **kwargs: Any) -> Any:
        tokens = [variable.set(value) for variable, value in values.items()]
        executor_jobs.is_running = is_job
        try:
            return work(*args, **kwargs)
        finally:
            executor_jobs.is_running = False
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
