"""Holding other people's tools and stores to the cutoff: `pin_tool`, `trust_tool` and the date filter."""

from backsearch._pinning.arguments import ANY_KEYWORD, parameters_of
from backsearch._pinning.documents import DateFilter
from backsearch._pinning.functions import pin_function, pin_tool, pinning_of, trust_tool
from backsearch._pinning.options import PinOptions
from backsearch._pinning.pin import PinnedCall, ToolPin, notes_for_model, with_notes
from backsearch._pinning.recording import ToolKey

__all__ = [
    "ANY_KEYWORD",
    "DateFilter",
    "PinOptions",
    "PinnedCall",
    "ToolKey",
    "ToolPin",
    "notes_for_model",
    "parameters_of",
    "pin_function",
    "pin_tool",
    "pinning_of",
    "trust_tool",
    "with_notes",
]
