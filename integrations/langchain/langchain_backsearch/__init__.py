"""Point-in-time search and fetch for LangChain."""

from typing import TYPE_CHECKING

from backsearch._support.extras import requires_extra

with requires_extra("langchain"):
    from langchain_backsearch._cache_key import as_of_cache_key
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
    "as_of_cache_key",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The middleware needs the whole of langchain; the rest needs only langchain-core.
        if name != "AsOfMiddleware":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with requires_extra("langchain"):
            from langchain_backsearch._middleware import AsOfMiddleware
        return AsOfMiddleware
