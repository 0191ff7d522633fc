"""The `as_of` block: the cutoff in force, the run that records what happens inside it, and its ledger."""

from backsearch._block.block import as_of
from backsearch._block.failing import fail_block, guard, raise_if_failed, report_cancelled
from backsearch._block.ledger import Ledger, add_in_flight, add_unanswered, tally
from backsearch._block.pin import current_pin, require_within_block
from backsearch._block.recording import (
    clear_pending,
    count,
    current_ledgers,
    record_evidence,
    record_fatal,
    record_model,
    record_model_call,
    record_pending,
    record_source,
    record_tool_call,
    record_warning,
    warn,
    warn_without_raising,
)
from backsearch._block.run import Run, current_as_of, current_run

__all__ = [
    "Ledger",
    "Run",
    "add_in_flight",
    "add_unanswered",
    "as_of",
    "clear_pending",
    "count",
    "current_as_of",
    "current_ledgers",
    "current_pin",
    "current_run",
    "fail_block",
    "guard",
    "raise_if_failed",
    "record_evidence",
    "record_fatal",
    "record_model",
    "record_model_call",
    "record_pending",
    "record_source",
    "record_tool_call",
    "record_warning",
    "report_cancelled",
    "require_within_block",
    "tally",
    "warn",
    "warn_without_raising",
]
