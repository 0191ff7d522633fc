"""Which date a call gets, when the block, the tool and the framework may each give one."""

from backsearch._block.block import Block, current_block, dated_block
from backsearch._block.failing import record_fatal, warn
from backsearch._cutoff import AsOf, Cutoff, CutoffLike, capped, earliest
from backsearch._errors import BackSearchWarning, CutoffError, LeakError


def current_as_of() -> Cutoff | None:
    """Return the cutoff in force, or `None` outside any `as_of` block."""
    block = dated_block()
    return None if block is None else block.cutoff


def require_within_block(cutoff: Cutoff) -> None:
    """Refuse a date later than the enclosing block's."""
    require_within(current_block(), cutoff)


def require_within(block: Block | None, cutoff: Cutoff) -> None:
    if block is not None and cutoff > block.settings.cutoff:
        error = CutoffError(
            f"A later date was asked for inside as_of({str(block.cutoff)!r}). A block can only be narrowed: "
            "use an earlier date, or move this out of the block.",
            requested=cutoff,
        )
        record_fatal(error)
        raise error


def resolve_cutoff(own: AsOf, *asked: CutoffLike | None) -> Cutoff:
    """Return the cutoff of a call: the earliest of the enclosing block's date and the dates given here.

    Raises `MissingCutoffError` if there is none.

    Args:
        own: The tool's or retriever's own date, or a function that gives it.
        asked: Dates for this one call, such as the one in a framework's config. `None` is skipped.
    """
    return earliest(*dates_of_call(own, *asked))


def dates_of_call(own: AsOf, *asked: CutoffLike | None) -> list[Cutoff]:
    """Return the dates that `resolve_cutoff` chooses from."""
    enclosing = dated_block()
    block_date = enclosing.settings.cutoff if enclosing else None
    own_date = None
    if own is not None:
        own_date = Cutoff.parse(own() if callable(own) else own)
        if block_date is not None and own_date < capped(block_date):
            warn(
                BackSearchWarning(
                    "A tool's or retriever's own as_of= is earlier than the block's date and overrides it, "
                    "so every date of a backtest would see the same. Leave as_of= out to follow the block."
                )
            )
    return [Cutoff.parse(value) for value in (block_date, own_date, *asked) if value is not None]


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
