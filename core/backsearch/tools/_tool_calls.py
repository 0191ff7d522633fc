"""Listing tool and retriever calls in the block, and reporting the ones that nothing holds to the cutoff.

Our own tools and pinned ones report their own calls. The frameworks' hooks report everyone else's.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date
from typing import Literal

from pydantic_core import to_json

from backsearch._block import current_pin, guard, record_tool_call, record_warning, warn
from backsearch._errors import LeakError, UnpinnedToolWarning

Kind = Literal["tool", "retriever"]
Pinning = Literal["built_in", "filtered", "date_arg", "trusted", "unpinned"]

_MAX_ARGUMENT_CHARS = 1_000
_SCALARS = frozenset([str, int, float, bool, type(None)])
_ADVICE = {
    "tool": "Wrap it in pin_tool(), or in trust_tool() if it has no dates or keeps to the cutoff itself.",
    "retriever": "Wrap it in AsOfFilterRetriever, or in trust_tool() if it keeps to the cutoff itself.",
}

_inside_filter: ContextVar[bool] = ContextVar("backsearch_inside_filter", default=False)


def is_in_block() -> bool:
    """Whether an `as_of` block is in force. A hook that runs at every call can ask this at almost no cost."""
    return current_pin() is not None


def report_tool_call(name: str, kind: Kind, pinning: Pinning, arguments: object, *, advice: str = "") -> None:
    """Add a call to `run.tool_calls`, before it is made. Outside a block, this does nothing.

    An unpinned tool gets one `UnpinnedToolWarning`. In a strict block it raises `LeakError`, which fails the
    block even if a framework swallows it.

    Args:
        name: The tool's name, or the retriever's class.
        kind: `"tool"` or `"retriever"`.
        pinning: What holds it to the cutoff, as in `ToolCall`.
        arguments: What it is called with: text, or a dict.
        advice: How to pin it in this framework, in place of the general advice.
    """
    if pinning != "unpinned":
        record_tool_call(name, kind, pinning, describe_arguments(arguments))
        return
    pin = current_pin()
    if pin is None or (kind == "retriever" and _inside_filter.get()):
        return
    is_known_here = name in pin.unpinned_tools
    is_first = record_tool_call(name, kind, pinning, describe_arguments(arguments))
    if is_known_here and not is_first and not pin.terms.strict:
        return
    message = (
        f"The {kind} {name!r} is not pinned, so it can show the model the future. {advice or _ADVICE[kind]}"
    )
    if pin.terms.strict:
        with guard():
            raise LeakError(message)
    (warn if is_first else record_warning)(UnpinnedToolWarning(message))


@contextmanager
def filtered_call(name: str, kind: Kind, arguments: object) -> Iterator[None]:
    """Report a call whose results are filtered by date. The retrievers that it runs need no pin."""
    report_tool_call(name, kind, "filtered", arguments)
    token = _inside_filter.set(True)
    try:
        yield
    finally:
        _inside_filter.reset(token)


def describe_arguments(arguments: object) -> str:
    """Arguments as text that is the same in every process, cut to a limited length."""
    try:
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
