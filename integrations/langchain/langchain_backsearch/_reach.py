"""What LangChain's objects and injected arguments mean to the check of a tool that nobody pinned."""

import inspect
from types import SimpleNamespace

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.documents import BaseDocumentCompressor, BaseDocumentTransformer, Document
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import SystemMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable
from langchain_core.stores import BaseStore
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.utils.pydantic import get_fields
from langchain_core.vectorstores import VectorStore

from backsearch._pinning.reach import Framework, Injected, Reach, find_reach
from langchain_backsearch._pinning import function_of, pinning_in

try:
    from langgraph.cache.base import BaseCache as NodeCache
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.store.base import BaseStore as GraphStore

    # These hold a conversation, whose dates the block checks when a model is about to read it.
    _GRAPH_PARTS: tuple[type, ...] = (BaseCheckpointSaver, NodeCache)
    _GRAPH_STORES: tuple[type, ...] = (GraphStore,)
except ImportError:
    _GRAPH_PARTS = _GRAPH_STORES = ()

LANGCHAIN = Framework(
    packages=(
        *("langchain", "langgraph", "langchain_classic", "langchain_core", "langchain_text_splitters"),
        *("langchain_anthropic", "langchain_google_genai", "langchain_ollama", "langchain_openai"),
        "deepagents",
    ),
    is_pinned=lambda value: isinstance(value, BaseTool | BaseRetriever) and pinning_in(value) != "unpinned",
    watched=(BaseTool, BaseRetriever),
    chains=(Runnable,),
    models=(BaseLanguageModel, Embeddings, BaseCallbackHandler, BaseCallbackManager, BaseCache),
    parts=(BaseDocumentCompressor, BaseDocumentTransformer, SystemMessage, *_GRAPH_PARTS),
    stores=(VectorStore, BaseStore, Document, *_GRAPH_STORES),
)

_RUNTIME = SimpleNamespace(
    state=Injected.STATE,
    context=Injected.CONTEXT,
    store=Injected.CONTEXT,
    **dict.fromkeys(["config", "emit_output_delta", "stream_writer", "tool_call_id"]),
)
# What a parameter stands for, by a name in its annotation. Any other that the model is not shown is context.
_INJECTED_BY_TYPE = {
    "ToolRuntime": _RUNTIME,
    "InjectedState": Injected.STATE,
    "InjectedToolCallId": None,
    "RunnableConfig": None,
    "Injected": Injected.CONTEXT,
}


def reach_of(tool: BaseTool) -> Reach:
    """Return what a tool's code can reach."""
    functions = [each for name in ("func", "coroutine") if (each := getattr(tool, name, None))]
    if type(tool) in (StructuredTool, Tool):
        return find_reach(*functions, injected=_injected_into(tool))
    return find_reach(instance=tool, injected=_injected_into(tool))


def _injected_into(tool: BaseTool) -> dict[str, object]:
    """Return what each argument stands for that LangChain, and not the model, gives the tool."""
    parameters = inspect.signature(function_of(tool)).parameters
    has_model = isinstance(tool.args_schema, type)
    hidden = get_fields(tool.get_input_schema()).keys() - tool.args.keys() if has_model else set()
    injected: dict[str, object] = {"runtime": _RUNTIME, **dict.fromkeys(hidden, Injected.CONTEXT)}
    for name, parameter in parameters.items():
        annotation = str(parameter.annotation)
        if known := [each for kind, each in _INJECTED_BY_TYPE.items() if kind in annotation]:
            injected[name] = known[0]
        elif parameter.kind is parameter.VAR_KEYWORD and hidden - parameters.keys():
            injected[name] = Injected.CONTEXT
    return injected
