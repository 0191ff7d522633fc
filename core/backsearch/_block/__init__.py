"""The `as_of` block: the cutoff in force, the run that records what happens inside it, and its ledger."""

from backsearch._block.block import as_of
from backsearch._block.guard import guard
from backsearch._block.ledger import Ledger, tally
from backsearch._block.run import (
    Run,
    current_as_of,
    current_run,
    enclosing_runs,
    record_fatal,
    record_served,
    record_warning,
    require_within_block,
    warn,
)

__all__ = [
    "Ledger",
    "Run",
    "as_of",
    "current_as_of",
    "current_run",
    "enclosing_runs",
    "guard",
    "record_fatal",
    "record_served",
    "record_warning",
    "require_within_block",
    "tally",
    "warn",
]
