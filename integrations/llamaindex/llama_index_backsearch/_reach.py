"""What LlamaIndex's objects and injected arguments mean to the check of a tool that nobody pinned."""

from types import SimpleNamespace
from typing import Any

from llama_index.core import PromptHelper, Settings, StorageContext
from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.base_selector import BaseSelector
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.base.llms.base import BaseLLM
from llama_index.core.callbacks import CallbackManager
from llama_index.core.chat_engine.types import BaseChatEngine
from llama_index.core.evaluation import BaseEvaluator
from llama_index.core.indices.base import BaseIndex
from llama_index.core.memory import BaseMemory
from llama_index.core.node_parser import NodeParser
from llama_index.core.objects import ObjectRetriever
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.prompts import BasePromptTemplate
from llama_index.core.question_gen.types import BaseQuestionGenerator
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import BaseNode
from llama_index.core.storage.docstore import BaseDocumentStore
from llama_index.core.tools import BaseTool, FunctionTool, ToolMetadata
from llama_index.core.tools.tool_spec.load_and_search import LoadAndSearchToolSpec
from llama_index.core.types import BaseOutputParser, BasePydanticProgram
from llama_index.core.vector_stores.types import BasePydanticVectorStore
from llama_index.core.workflow import Workflow

from backsearch._pinning.reach import Framework, Injected, Reach, find_reach
from llama_index_backsearch._pinning import mark_of

LLAMAINDEX = Framework(
    packages=("llama_index.core", "llama_index_instrumentation", "workflows"),
    is_pinned=lambda value: (
        isinstance(value, BaseTool | BaseRetriever | BaseQueryEngine | BaseNodePostprocessor)
        and mark_of(value) is not None
    ),
    watched=(BaseTool, BaseRetriever, ObjectRetriever, LoadAndSearchToolSpec),
    chains=(BaseQueryEngine, BaseChatEngine, Workflow, BasePromptTemplate),
    models=(BaseLLM, BaseEmbedding, CallbackManager, type(Settings)),
    parts=(
        *(BaseEvaluator, BaseMemory, BaseNodePostprocessor, BaseOutputParser, BasePydanticProgram),
        *(BaseQuestionGenerator, BaseSelector, BaseSynthesizer, NodeParser, PromptHelper, ToolMetadata),
    ),
    stores=(BaseDocumentStore, BaseIndex, BaseNode, BasePydanticVectorStore, StorageContext),
)

# A wrapper may talk to the user through the workflow's context, but not read what is stored there.
_CONTEXT = SimpleNamespace(store=Injected.CONTEXT, wait_for_event=None, write_event_to_stream=None)


def reach_of(tool: Any) -> Reach:
    """Return what a tool's code can reach."""
    if not isinstance(tool, FunctionTool):
        return find_reach(instance=tool)
    injected = {tool.ctx_param_name or "": _CONTEXT, **tool.partial_params}
    # A FunctionTool has no public way to read its callbacks.
    functions = (tool.real_fn, tool.async_fn, tool._callback, tool._async_callback)  # noqa: SLF001
    return find_reach(*functions, instance=None if type(tool) is FunctionTool else tool, injected=injected)
