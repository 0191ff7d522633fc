"""What a model sees of backsearch, free of any framework. An adapter only translates these to its types."""

from backsearch._block.calls import is_in_block, report_tool_call
from backsearch._block.dates import check_history, resolve_cutoff
from backsearch._block.failing import guard
from backsearch._cutoff import AsOf
from backsearch._pinning.documents import DateFilter
from backsearch._pinning.functions import pin_function, pin_tool, pinning_of, trust_tool
from backsearch._pinning.pin import ToolPin
from backsearch._replay import ModelCall, ReplayStore
from backsearch.tools._retriever import Passage, Retriever

# For the adapters, and not public.
from backsearch.tools._tools import ClientArguments as ClientArguments
from backsearch.tools._tools import (
    FetchTool,
    SearchTool,
    Tool,
    ToolResult,
    default_client,
    is_configured,
    make_tools,
)
from backsearch.tools._tools import FetchToolOptions as FetchToolOptions
from backsearch.tools._tools import SearchToolOptions as SearchToolOptions
from backsearch.tools._tools import ToolkitOptions as ToolkitOptions

__all__ = [
    "AsOf",
    "DateFilter",
    "FetchTool",
    "ModelCall",
    "Passage",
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
