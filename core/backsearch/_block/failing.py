"""How a block fails, and how it warns."""

import asyncio
import inspect
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from backsearch._block.block import Block, current_block, enclosing_blocks
from backsearch._errors import (
    BackSearchError,
    BackSearchWarning,
    FatalError,
    LeakError,
    RecoverableError,
    UnansweredCallWarning,
)

logger = logging.getLogger("backsearch")


class guard:
    """A `with` around the body of a tool or retriever: a fatal error fails the block, whoever swallows it.

    If the block has failed already, entering raises that error.

    Args:
        any_error: Whether every other exception, except a `RecoverableError`, fails the block too.
    """

    def __init__(self, *, any_error: bool = False) -> None:
        self._any_error = any_error

    def __enter__(self) -> None:
        raise_if_failed()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FatalError):
            fail_block(error)
        elif self._any_error and isinstance(error, Exception) and not isinstance(error, BackSearchError):
            failure = FatalError(f"A call was stopped by {type(error).__name__}: see this error's cause.")
            failure.__cause__ = error
            fail_block(failure)


def raise_if_failed() -> None:
    """Raise if an enclosing block has failed or was cancelled, so that no more work is done for it."""
    for block in enclosing_blocks():
        if block.cancelled:
            raise asyncio.CancelledError("The block was cancelled.")
        block.raise_if_failed()


def fail_block(error: FatalError) -> None:
    """Log the error once, and have the innermost block raise it when it ends."""
    if not vars(error).get("_logged"):
        logger.error("%s: %s", type(error).__name__, str(error))  # a log record must not hold its frames
        vars(error)["_logged"] = True
    record_fatal(error)
    if (block := current_block()) is not None:
        block.fail(error)


def finish(block: Block, leaving: BaseException | None = None) -> None:
    """End the block: report calls left behind, and raise any failure that was swallowed or wrapped."""
    block.has_ended = True
    while block.on_end:
        block.on_end.pop()()
    if leaving is not None:
        # An SDK turns whatever stops a request into a connection error of its own.
        if block.has_refused_request and isinstance(leaving, Exception) and leaving is not block.failure:
            block.raise_if_failed()
        return
    pending = [] if block.cancelled else list(block.pending.values())
    for outage in filter(None, pending):
        for each in (block, *block.outer):
            each.add_error(outage)
        block.fail(outage)
    block.raise_if_failed()
    if pending:
        _warn_of_unanswered_call(block)


def report_leak(message: str, warning: type[BackSearchWarning]) -> None:
    """Refuse what could show the model the future. A survey lets it through, and warns of it once."""
    blocks = enclosing_blocks()
    if blocks[0].settings.strict:
        with guard():
            raise LeakError(message)
    is_first = not any(message in each.warnings for each in blocks)
    (warn if is_first else record_warning)(warning(message))


def report_cancelled(outage: FatalError | None) -> None:
    """Whoever cancels a call usually goes on without its answer, so the block must hear of it."""
    if (block := current_block()) is None:
        return
    if outage is not None:
        fail_block(outage)
    elif block.failure is None:
        _warn_of_unanswered_call(block)


def _warn_of_unanswered_call(block: Block) -> None:
    warning = UnansweredCallWarning(
        "A search, fetch or tool call was cancelled or left behind, so the run went on without its answer."
    )
    for each in (block, *block.outer):
        each.warnings.setdefault(str(warning), warning)
    warn_without_raising(warning)


@contextmanager
def warn_if_unanswered(*, on_cancellation: bool = False) -> Iterator[None]:
    """Warn of a recoverable error that leaves a retriever.

    A tool shows such an error to its model. A retriever can only raise it, and some frameworks swallow it.
    `on_cancellation` is for calls to a user's store: the client reports its own cancelled calls.
    """
    unanswered = (RecoverableError, asyncio.CancelledError) if on_cancellation else RecoverableError
    try:
        yield
    except unanswered as error:
        cause = str(error) if isinstance(error, RecoverableError) else "The call was cancelled."
        warn_without_raising(UnansweredCallWarning(f"A retriever could not search: {cause}"))
        raise


def record_fatal(error: FatalError) -> None:
    for block in enclosing_blocks():
        block.add_error(error)


def record_warning(warning: BackSearchWarning) -> None:
    for block in enclosing_blocks():
        block.warnings.setdefault(str(warning), warning)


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
