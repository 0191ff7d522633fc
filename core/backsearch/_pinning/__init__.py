"""Holding other people's tools and stores to the cutoff: `pin_tool`, `trust_tool` and the date filter."""

from backsearch._pinning.documents import DateFilter
from backsearch._pinning.functions import pin_function, pin_tool, pinning_of, trust_tool
from backsearch._pinning.pin import PinnedCall, PinOptions, ToolPin
from backsearch._pinning.watching import watched_call

__all__ = [
    "DateFilter",
    "PinOptions",
    "PinnedCall",
    "ToolPin",
    "pin_function",
    "pin_tool",
    "pinning_of",
    "trust_tool",
    "watched_call",
]
