"""How a fatal error in a tool or retriever fails the block."""

import logging

from backsearch._block.run import current_run, enclosing_runs, record_fatal
from backsearch._errors import BackSearchError, FatalError

logger = logging.getLogger("backsearch")


class guard:
    """A `with` around the body of a tool or retriever: a fatal error fails the block, whoever swallows it.

    With `any_error`, so does every other exception but a recoverable one.
    """

    def __init__(self, *, any_error: bool = False) -> None:
        self._any_error = any_error

    def __enter__(self) -> None:
        for run in enclosing_runs():
            run._raise_if_failed()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, FatalError):
            _fail_block(error)
        elif self._any_error and isinstance(error, Exception) and not isinstance(error, BackSearchError):
            failure = FatalError(f"A call was stopped by {type(error).__name__}: see this error's cause.")
            failure.__cause__ = error
            _fail_block(failure)


def _fail_block(error: FatalError) -> None:
    if not vars(error).get("_logged"):
        logger.error("%s: %s", type(error).__name__, error)
        vars(error)["_logged"] = True
    record_fatal(error)
    if (run := current_run()) is not None:
        run._fail(error)
