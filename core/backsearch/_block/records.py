"""Adding to the records of every block that encloses the caller. Outside a block, these do nothing."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, datetime
from decimal import Decimal
from hashlib import sha256
from typing import Literal

from pydantic_core import to_json

from backsearch._block.block import current_block, enclosing_blocks, guard, record_warning, warn
from backsearch._block.ledger import Ledger, add_model_call, tally
from backsearch._cutoff import Cutoff
from backsearch._errors import FatalError, LeakError, UnpinnedToolWarning


def current_ledgers() -> list[Ledger]:
    return [block.ledger for block in enclosing_blocks()]


def count(counter: str, amount: int = 1) -> None:
    """Add to one of the counters of `Usage`."""
    tally(current_ledgers(), counter, amount)


def record_evidence(
    documents: Iterable[tuple[str, str, datetime, str]],
    cutoff: Cutoff,
    query: str | None,
    source: str | None = None,
) -> None:
    """Record documents that were served. Each is its URL, title, crawl date and text."""
    if blocks := enclosing_blocks():
        served = [
            (
                url,
                title,
                crawled,
                cutoff.instant,
                query,
                sha256(text.encode(errors="replace")).hexdigest(),
                source,
            )
            for url, title, crawled, text in documents
        ]
        for block in blocks:
            block.evidence.extend(served)


def record_source(identity: object, source: object) -> None:
    for block in enclosing_blocks():
        block.sources.setdefault(identity, source)


def record_tool_call(name: str, kind: str, pinning: str, arguments: str) -> bool:
    """Record the fields of a `ToolCall`. Returns whether it is of an unpinned tool that no block has seen."""
    call, is_first = (name, kind, pinning, arguments), pinning == "unpinned"
    for block in enclosing_blocks():
        block.tool_calls.append(call)
        if pinning == "unpinned":
            is_first &= (
                block.unpinned_tools.setdefault(name, call) is call
            )  # atomic, since parallel calls race
    return is_first


def record_model(name: str) -> None:
    for block in enclosing_blocks():
        block.models[name] = None


def record_model_call(model: str | None, input_tokens: int, output_tokens: int, cost: Decimal | None) -> None:
    """Record a call that was really made. A `cost` of `None` is unknown, which makes the total unknown."""
    if model:
        record_model(model)
    add_model_call(current_ledgers(), input_tokens, output_tokens, cost)


def record_pending(call: object, outage: FatalError | None = None) -> None:
    """Note that a call has no answer yet. If it is retrying, a block that ends first raises `outage`."""
    for block in enclosing_blocks():
        block.pending[call] = outage


def clear_pending(call: object) -> None:
    for block in enclosing_blocks():
        block.pending.pop(call, None)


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
    return current_block() is not None


def report_tool_call(name: str, kind: Kind, pinning: Pinning, arguments: object, *, advice: str = "") -> None:
    """Add a call to `run.tool_calls`, before it is made. Outside a block, this does nothing.

    An unpinned tool gets one `UnpinnedToolWarning`. In a strict block it raises `LeakError`, which fails the
    block even if a framework swallows it.

    Args:
        name: The tool's name, or the retriever's class.
        kind: `"tool"` or `"retriever"`.
        pinning: What holds it to the cutoff, as in `ToolCall`.
        arguments: What it is called with: text, or a dict.
        advice: How to block it in this framework, in place of the general advice.
    """
    if pinning != "unpinned":
        record_tool_call(name, kind, pinning, describe_arguments(arguments))
        return
    block = current_block()
    if block is None or (kind == "retriever" and _inside_filter.get()):
        return
    is_known_here = name in block.unpinned_tools
    is_first = record_tool_call(name, kind, pinning, describe_arguments(arguments))
    if is_known_here and not is_first and not block.terms.strict:
        return
    message = (
        f"The {kind} {name!r} is not pinned, so it can show the model the future. {advice or _ADVICE[kind]}"
    )
    if block.terms.strict:
        with guard():
            raise LeakError(message)
    (warn if is_first else record_warning)(UnpinnedToolWarning(message))


@contextmanager
def filtered_call(name: str, kind: Kind, arguments: object) -> Iterator[None]:
    """Report a call whose results are filtered by date. The retrievers that it runs need no block."""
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
