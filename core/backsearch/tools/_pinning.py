"""Which date a tool or retriever runs at."""

from collections.abc import Callable

from backsearch._block import current_as_of, warn
from backsearch._cutoff import Cutoff, CutoffLike, earliest
from backsearch._errors import BackSearchWarning, LeakError

AsOf = CutoffLike | Callable[[], CutoffLike] | None
"""An object's own date: a value, or a function called each time."""


def resolve_cutoff(own: AsOf, *asked: CutoffLike | None) -> Cutoff:
    """The cutoff of a call: the earliest of the enclosing block's date and the dates given here.

    Raises `MissingCutoffError` if there is none.

    Args:
        own: The tool's or retriever's own date, or a function that gives it.
        asked: Dates for this one call, such as the one in a framework's config. `None` is skipped.
    """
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


def check_history(history_as_of: CutoffLike | None, cutoff: Cutoff) -> None:
    """Raise `LeakError` if a conversation would go on at an earlier date than it has already been at.

    Args:
        history_as_of: The latest date that the conversation has been at, or `None` if it is new.
        cutoff: The date that it is about to go on at.
    """
    if history_as_of is not None and (seen := Cutoff.parse(history_as_of)) > cutoff:
        raise LeakError(
            f"This conversation has already been at a later date than {cutoff}, so its history may hold the "
            "future. Start a new one for each date, or go through the dates in ascending order.",
            history_as_of=seen,
        )
