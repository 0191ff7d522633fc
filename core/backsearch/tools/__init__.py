"""What a model sees of backsearch, free of any framework. An adapter only translates these to its types."""

from backsearch._block import guard
from backsearch.tools._date_filter import DateFilter
from backsearch.tools._default_client import default_client, is_configured
from backsearch.tools._model_calls import ModelCall
from backsearch.tools._model_tools import FetchTool, SearchTool, Tool, ToolResult, make_tools
from backsearch.tools._pinned_functions import pin_function, pin_tool, pinning_of, trust_tool
from backsearch.tools._pinning import AsOf, check_history, resolve_cutoff
from backsearch.tools._replay import ReplayEntry, ReplayStore
from backsearch.tools._retriever import Passage, Retriever
from backsearch.tools._tool_calls import Pinning, is_in_block, report_tool_call
from backsearch.tools._tool_pin import PinnedCall, PinOptions, ToolPin

__all__ = [
    "AsOf",
    "DateFilter",
    "FetchTool",
    "ModelCall",
    "Passage",
    "PinOptions",
    "PinnedCall",
    "Pinning",
    "ReplayEntry",
    "ReplayStore",
    "Retriever",
    "SearchTool",
    "Tool",
    "ToolPin",
    "ToolResult",
    "check_history",
    "default_client",
    "guard",
    "is_configured",
    "is_in_block",
    "make_tools",
    "pin_function",
    "pin_tool",
    "pinning_of",
    "report_tool_call",
    "resolve_cutoff",
    "trust_tool",
]
