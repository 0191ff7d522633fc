"""How a fatal error, or a call that never got its answer, shows in the block."""

import asyncio
import logging

from backsearch._block.pin import Pin, current_pin, enclosing_pins
from backsearch._block.recording import record_fatal, warn_without_raising
from backsearch._errors import BackSearchError, FatalError, UnansweredCallWarning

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
    for pin in enclosing_pins():
        if pin.cancelled:
            raise asyncio.CancelledError("The block was cancelled.")
        pin.raise_if_failed()


def fail_block(error: FatalError) -> None:
    """Log the error once, and have the innermost block raise it when it ends."""
    if not vars(error).get("_logged"):
        logger.error("%s: %s", type(error).__name__, str(error))  # a log record must not hold its frames
        vars(error)["_logged"] = True
    record_fatal(error)
    if (pin := current_pin()) is not None:
        pin.fail(error)


def report_cancelled(outage: FatalError | None) -> None:
    """Whoever cancels a call usually goes on without its answer, so the block must hear of it."""
    if (pin := current_pin()) is None:
        return
    if outage is not None:
        fail_block(outage)
    elif pin.failure is None:
        _warn_of_unanswered_call(pin)


def finish(pin: Pin) -> None:
    """End a block whose body raised nothing: report calls left behind, and raise any swallowed failure."""
    pending = [] if pin.cancelled else list(pin.pending.values())
    for outage in filter(None, pending):
        for each in (pin, *pin.outer):
            each.add_error(outage)
        pin.fail(outage)
    pin.raise_if_failed()
    if pending:
        _warn_of_unanswered_call(pin)


def _warn_of_unanswered_call(pin: Pin) -> None:
    warning = UnansweredCallWarning(
        "A search or fetch was cancelled or left behind with no answer, so the run went on without one."
    )
    for each in (pin, *pin.outer):
        each.warnings.setdefault(str(warning), warning)
    warn_without_raising(warning)
