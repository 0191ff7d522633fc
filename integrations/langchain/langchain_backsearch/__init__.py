"""Point-in-time search and fetch for LangChain. Importing it lets every block see LangChain's tools."""

from typing import TYPE_CHECKING

from backsearch._support.extras import requires_extra

with requires_extra("langchain"):
    from langchain_backsearch._hooks import watch_tools as _watch_tools
    from langchain_backsearch._model_cache import ModelCache, as_of_cache_key
    from langchain_backsearch._pinning import pin_tool, trust_tool
    from langchain_backsearch._retrievers import AsOfFilterRetriever, BackSearchRetriever
    from langchain_backsearch._tools import BackFetchTool, BackSearchTool, BackSearchToolkit

if TYPE_CHECKING:
    from langchain_backsearch._middleware import AsOfMiddleware

__all__ = [
    "AsOfFilterRetriever",
    "AsOfMiddleware",
    "BackFetchTool",
    "BackSearchRetriever",
    "BackSearchTool",
    "BackSearchToolkit",
    "ModelCache",
    "as_of_cache_key",
    "pin_tool",
    "trust_tool",
]

_watch_tools()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The middleware needs the whole of langchain; the rest needs only langchain-core.
        if name != "AsOfMiddleware":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with requires_extra("langchain"):
            from langchain_backsearch._middleware import AsOfMiddleware
        return AsOfMiddleware
