"""Adding to the records of every block that encloses the caller. Outside a block, these do nothing."""

import inspect
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from hashlib import sha256

from backsearch._block.ledger import Ledger, add_model_call, tally
from backsearch._block.pin import enclosing_pins
from backsearch._cutoff import Cutoff
from backsearch._errors import BackSearchWarning, FatalError


def current_ledgers() -> list[Ledger]:
    return [pin.ledger for pin in enclosing_pins()]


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
    if pins := enclosing_pins():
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
        for pin in pins:
            pin.evidence.extend(served)


def record_source(identity: object, source: object) -> None:
    for pin in enclosing_pins():
        pin.sources.setdefault(identity, source)


def record_tool_call(name: str, kind: str, pinning: str, arguments: str) -> bool:
    """Record the fields of a `ToolCall`. Returns whether it is of an unpinned tool that no block has seen."""
    call, is_first = (name, kind, pinning, arguments), pinning == "unpinned"
    for pin in enclosing_pins():
        pin.tool_calls.append(call)
        if pinning == "unpinned":
            is_first &= pin.unpinned_tools.setdefault(name, call) is call  # atomic, since parallel calls race
    return is_first


def record_model(name: str) -> None:
    for pin in enclosing_pins():
        pin.models[name] = None


def record_model_call(model: str | None, input_tokens: int, output_tokens: int, cost: Decimal | None) -> None:
    """Record a call that was really made. A `cost` of `None` is unknown, which makes the total unknown."""
    if model:
        record_model(model)
    add_model_call(current_ledgers(), input_tokens, output_tokens, cost)


def record_pending(call: object, outage: FatalError | None = None) -> None:
    """Note that a call has no answer yet. If it is retrying, a block that ends first raises `outage`."""
    for pin in enclosing_pins():
        pin.pending[call] = outage


def clear_pending(call: object) -> None:
    for pin in enclosing_pins():
        pin.pending.pop(call, None)


def record_fatal(error: FatalError) -> None:
    for pin in enclosing_pins():
        pin.add_error(error)


def record_warning(warning: BackSearchWarning) -> None:
    for pin in enclosing_pins():
        pin.warnings.setdefault(str(warning), warning)


def warn(warning: BackSearchWarning) -> None:
    """Record a warning, and issue it from the line of the first caller outside this package."""
    record_warning(warning)
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and "backsearch" in frame.f_globals.get("__name__", "").partition(".")[0]:
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def warn_without_raising(warning: BackSearchWarning) -> None:
    """Like `warn`, for when an exception is on its way. Where warnings are errors, `warn` would hide it."""
    with suppress(type(warning)):
        warn(warning)
