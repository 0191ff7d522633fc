"""Which date a tool or retriever runs at, and what its fatal errors do to the block."""

import logging
from collections.abc import Callable

from backsearch._cutoff import Cutoff, CutoffLike, earliest
from backsearch._errors import BackSearchError, BackSearchWarning, FatalError, LeakError
from backsearch._run import current_as_of, current_run, enclosing_runs, record_fatal, warn

AsOf = CutoffLike | Callable[[], CutoffLike] | None
"""An object's own date: a value, or a function called each time."""

logger = logging.getLogger("backsearch")


def resolve_cutoff(own: AsOf, *asked: CutoffLike | None) -> Cutoff:
    """The earliest of the enclosing block's date, an object's `own`, and any `asked` for this call."""
    block, mine = current_as_of(), None
    if own is not None:
        mine = Cutoff.parse(own() if callable(own) else own)
        if block is not None and mine < block:
            warn(
                BackSearchWarning(
                    "A tool's or retriever's own as_of= is earlier than the block's date and overrides it, "
                    "so every date of a backtest would see the same. Leave as_of= out to follow the block."
                )
            )
    return earliest(block, mine, *(Cutoff.parse(value) for value in asked if value is not None))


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


def check_history(history_as_of: CutoffLike | None, cutoff: Cutoff) -> None:
    """Raise `LeakError` if a conversation that has been at `history_as_of` goes on at an earlier date."""
    if history_as_of is not None and (seen := Cutoff.parse(history_as_of)) > cutoff:
        raise LeakError(
            f"This conversation has already been at a later date than {cutoff}, so its history may hold the "
            "future. Start a new one for each date, or go through the dates in ascending order.",
            history_as_of=seen,
        )
