"""Noticing blocks of different dates that are open at once, which cannot share time-machine's one clock."""

import sys
import weakref
from typing import Any

from backsearch._block.block import Block, current_block
from backsearch._errors import ConfigurationError
from backsearch._gateway.hooks import Hook, add_hooks

# Unlike a WeakSet, a plain set can be copied while another thread adds to it.
_blocks: set[weakref.ref[Block]] = set()


def note_block(block: Block) -> None:
    """Remember a block that has begun, and refuse it if another date's clock is in force."""
    if not block.outer:
        add_hooks({"time_machine": {"travel.start": _start_travel}})
    _blocks.add(weakref.ref(block, _blocks.discard))
    escape_hatch = getattr(sys.modules.get("time_machine"), "escape_hatch", None)
    if escape_hatch is not None and not block.settings.clock and escape_hatch.is_travelling():
        _refuse_shared_clock(block)


def other_dates_beside(block: Block) -> list[Block]:
    """Return the open blocks that have another cutoff, apart from those that enclose this one."""
    return [
        other
        for reference in list(_blocks)
        if (other := reference())
        and not (other.has_ended or other.cancelled or other in block.outer)
        and other.pid == block.pid
        and other.settings.cutoff != block.settings.cutoff
    ]


def _start_travel(start: Hook, travel: object) -> Any:
    if block := current_block():
        _refuse_shared_clock(block)
    return start(travel)


def _refuse_shared_clock(block: Block) -> None:
    if others := [other for other in other_dates_beside(block) if not other.settings.clock]:
        error = ConfigurationError(
            "time-machine is in use while blocks of different dates are running at once. It sets one clock "
            "for the whole process, so a block would be told another's date. Remove it, and pass clock=True "
            "to as_of() or backtest()."
        )
        # The others may already have read the wrong date.
        for each in (block, *others):
            each.record_and_fail(error)
        raise error
