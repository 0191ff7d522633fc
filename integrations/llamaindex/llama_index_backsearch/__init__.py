"""Point-in-time search and fetch for LlamaIndex."""

from backsearch._support.extras import requires_extra

with requires_extra("llamaindex"):
    from llama_index_backsearch._agents import StopOnFatalError
    from llama_index_backsearch._retrievers import AsOfFilterRetriever, BackSearchRetriever
    from llama_index_backsearch._tools import BackFetchTool, BackSearchTool, BackSearchToolSpec

__all__ = [
    "AsOfFilterRetriever",
    "BackFetchTool",
    "BackSearchRetriever",
    "BackSearchTool",
    "BackSearchToolSpec",
    "StopOnFatalError",
]
