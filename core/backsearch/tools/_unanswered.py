"""Making sure that a retriever's failure cannot pass for an empty result."""

from asyncio import CancelledError
from collections.abc import Iterator
from contextlib import contextmanager

from backsearch._block import warn_without_raising
from backsearch._errors import RecoverableError, UnansweredCallWarning


@contextmanager
def warn_if_unanswered(*, on_cancellation: bool = False) -> Iterator[None]:
    """Warn of a recoverable error that leaves a retriever.

    A tool shows such an error to its model. A retriever can only raise it, and some frameworks swallow it.
    `on_cancellation` is for calls to a user's store: the client reports its own cancelled calls.
    """
    unanswered = (RecoverableError, CancelledError) if on_cancellation else RecoverableError
    try:
        yield
    except unanswered as error:
        cause = str(error) if isinstance(error, RecoverableError) else "The call was cancelled."
        warn_without_raising(UnansweredCallWarning(f"A retriever could not search: {cause}"))
        raise
