"""Point-in-time search and fetch for LlamaIndex. Importing it lets every block see LlamaIndex's tools."""

from backsearch._support.extras import requires_extra

with requires_extra("llamaindex"):
    from llama_index_backsearch._agents import StopOnFatalError
    from llama_index_backsearch._cached_llm import CachedLLM
    from llama_index_backsearch._hooks import watch_tools as _watch_tools
    from llama_index_backsearch._pinning import pin_tool, trust_tool
    from llama_index_backsearch._retrievers import AsOfFilterRetriever, BackSearchRetriever
    from llama_index_backsearch._tools import BackFetchTool, BackSearchTool, BackSearchToolSpec

__all__ = [
    "AsOfFilterRetriever",
    "BackFetchTool",
    "BackSearchRetriever",
    "BackSearchTool",
    "BackSearchToolSpec",
    "CachedLLM",
    "StopOnFatalError",
    "pin_tool",
    "trust_tool",
]

_watch_tools()
