"""How a block fails, and how it warns."""

import asyncio
import inspect
import logging
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from backsearch._block.block import Block, current_block, enclosing_blocks
from backsearch._errors import (
    BackSearchError,
    BackSearchWarning,
    FatalError,
    LeakError,
    RecoverableError,
    ServiceUnavailableError,
    UnansweredCallWarning,
)

logger = logging.getLogger("backsearch")


# An agent that catches every `Exception` and tries again would otherwise never end.
_REFUSALS_BEFORE_STOPPING = 5

_CANCELLED = (
    "A tool call was cancelled or timed out, so the run would go on without its answer. Allow it more time, "
    "or put the time limit around the whole block."
)

executor_jobs = threading.local()
"""`is_running` is true on a thread while it runs a job of a `ThreadPoolExecutor`."""


class BlockStopped(BaseException):
    """Stops a program that keeps retrying after its block has failed. The block then raises its own error."""

    def __init__(self, block: Block) -> None:
        super().__init__(f"The as_of block has failed, and its work kept trying: {block.failure}")
        self.block = block


class guard:
    """A context manager for a tool's or retriever's body. A fatal error fails the block even if caught.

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
    blocks = enclosing_blocks()
    for block in blocks:
        if block.cancelled:
            raise asyncio.CancelledError("The block was cancelled.")
        if block.failure is not None:
            _stop_retry_loop(blocks)
            block.raise_if_failed()


def _stop_retry_loop(blocks: Sequence[Block]) -> None:
    """Raise `BlockStopped` after several refusals, if it is sure to reach the end of a block.

    Another thread's owner may catch only `Exception`, as `multiprocessing`'s `ThreadPool` does, and would
    then wait for it forever. An executor hands any exception to its future.
    """
    in_job = getattr(executor_jobs, "is_running", False)
    for block in reversed(blocks):
        if block.failure and not block.has_ended and (in_job or block.thread_id == threading.get_ident()):
            block.refusals += 1
            # The refusal that failed the block was the first.
            if block.refusals + 1 >= _REFUSALS_BEFORE_STOPPING:
                raise BlockStopped(block)
            return


def fail_block(error: FatalError) -> None:
    """Log the error once, and have the innermost block raise it when it ends."""
    if not vars(error).get("_logged"):
        logger.error("%s: %s", type(error).__name__, str(error))  # a log record must not hold its frames
        vars(error)["_logged"] = True
    record_fatal(error)
    if (block := current_block()) is not None:
        block.fail(error)


def finish(block: Block, leaving: BaseException | None = None) -> None:
    """End the block, and raise any failure that was swallowed or wrapped, or any unanswered request.

    `leaving` is the exception that is on its way out of the block, if there is one.
    """
    if isinstance(leaving, SystemExit) and not leaving.code:
        leaving = None  # `sys.exit(0)` reports success, as every click command does when it returns
    block.has_ended = True
    unanswered = dict(block.unanswered)
    block.has_succeeded = leaving is None and block.failure is None and not unanswered
    while block.on_end:
        block.on_end.pop()()
    for outer in block.outer:
        # A block at another date is a run of its own, whose outage need not fail the runs after it.
        if block.parent is None and outer.settings.cutoff != block.settings.cutoff:
            for key in unanswered:
                outer.unanswered.pop(key, None)
    if leaving is None and not block.cancelled:
        for request in unanswered.values():
            block.record_and_fail(request.error())
    if leaving is None or (leaving is not block.failure and _hides_failure(block, leaving)):
        block.raise_if_failed()


def _hides_failure(block: Block, error: BaseException) -> bool:
    """Return whether an exception that leaves a block is only a result of the block's failure."""
    if isinstance(error, BaseExceptionGroup):
        return any(_hides_failure(block, each) for each in error.exceptions)
    if isinstance(error, BlockStopped):
        return error.block is block
    # An SDK turns whatever stops a request into a connection error of its own.
    return error is block.failure or (block.has_refused_request and isinstance(error, Exception))


@contextmanager
def refusing() -> Iterator[None]:
    """Wrap a hook's checks. A fatal error fails the block, even if the library turns it into its own."""
    try:
        yield
    except FatalError as error:
        fail_block(error)
        for block in enclosing_blocks():
            block.has_refused_request = True
        raise


def report_leak(message: str, warning: type[BackSearchWarning]) -> None:
    """Refuse what could show the model the future. A survey lets it through, and warns of it once."""
    blocks = enclosing_blocks()
    if blocks[0].settings.strict:
        with guard():
            raise LeakError(message)
    is_first = not any(message in each.warnings for each in blocks)
    (warn if is_first else record_warning)(warning(message))


def report_cancelled(outage: FatalError | None = None) -> None:
    """Fail the block for a cancelled tool call, since whoever cancels one usually goes on without it."""
    if current_block() is not None:
        fail_block(outage or ServiceUnavailableError(_CANCELLED))


@contextmanager
def warn_if_unanswered() -> Iterator[None]:
    """Warn of a recoverable error that leaves a retriever.

    A tool shows such an error to its model. A retriever can only raise it, and some frameworks swallow it.
    """
    try:
        yield
    except RecoverableError as error:
        warn_without_raising(UnansweredCallWarning(f"A retriever could not search: {error}"))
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
