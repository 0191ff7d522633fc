"""The span handler through which a block sees every tool and retriever that LlamaIndex runs inside it."""

import functools
import inspect
import logging
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.llms.base import BaseLLM
from llama_index.core.instrumentation import get_dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.postprocessor import AutoPrevNextNodePostprocessor, PrevNextNodePostprocessor
from llama_index.core.retrievers import (
    BaseRetriever,
    QueryFusionRetriever,
    RouterRetriever,
    TransformRetriever,
)
from llama_index.core.tools import BaseTool, QueryEngineTool, QueryPlanTool, RetrieverTool
from llama_index.core.tools.eval_query_engine import EvalQueryEngineTool
from llama_index.core.tools.types import BaseToolAsyncAdapter
from pydantic import BaseModel

from backsearch import LeakError, UnpinnedToolWarning
from backsearch._block import Pinning
from backsearch.tools import is_in_block, report_tool_call
from llama_index_backsearch._cached_llm import CachedLLM
from llama_index_backsearch._pinning import mark_of

logger = logging.getLogger("backsearch")

Role = Literal["tool", "retriever", "query engine", "model"]

# These only pass on what other tools and retrievers found, which are seen in their own right. A subclass may
# do more, so the match is exact.
_WRAPPERS = frozenset(
    [
        *(BaseToolAsyncAdapter, EvalQueryEngineTool, QueryEngineTool, QueryPlanTool, RetrieverTool),
        *(QueryFusionRetriever, RouterRetriever, TransformRetriever),
    ]
)
# The modules whose functions become the hand-off tool and the structured-output tool.
_FRAMEWORK_MODULES = (
    "llama_index.core.agent.workflow.multi_agent_workflow",
    "llama_index.core.program.function_program",
)
# These add a node's neighbours from a document store, after any filter has run.
_NODE_ADDERS = (AutoPrevNextNodePostprocessor, PrevNextNodePostprocessor)
_NODE_ADDER_ADVICE = (
    "It adds nodes from its document store without checking their dates. Wrap it in trust_tool() if "
    "neighbouring nodes always have the same date, as the chunks of one document do."
)
_ENGINE_ADVICE = (
    "Its query engine answered without running a retriever. Query the data through a tool in pin_tool(), or "
    "wrap this in trust_tool() if it keeps to the cutoff itself."
)
_PROVIDER_ADVICE = (
    "The model's provider runs it, so it cannot be pinned. Remove it from the LLM's built-in tools."
)


@dataclass(slots=True)
class _Call:
    """A call that is running. The spans of one object's inner methods belong to the same call."""

    span_id: str
    instance: Any
    role: Role
    parent: "_Call | None"
    has_retrieved: bool = False


_innermost: ContextVar[_Call | None] = ContextVar("backsearch_llamaindex_call", default=None)


class _ToolWatcher(NullSpanHandler):
    def span_enter(
        self,
        id_: str,
        bound_args: inspect.BoundArguments,
        instance: Any = None,
        parent_id: str | None = None,
        tags: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if not is_in_block() or (role := _role_of(instance.__class__)) is None:
            return
        parent = _innermost.get()
        if parent is not None and parent.instance is instance:
            return
        # Reading or setting an object's prompts makes a span too, named "Class._get_prompts-ID" and so on.
        if role != "tool" and "_prompt" in id_.partition(".")[2]:
            return
        _innermost.set(_Call(id_, instance, role, parent))
        if role == "model":
            # A CachedLLM reports for the LLM inside it, which a replay never calls.
            if parent is None or type(parent.instance) is not CachedLLM:
                _report_provider_tools(instance.llm if type(instance) is CachedLLM else instance, bound_args)
            return
        if parent is not None:
            parent.has_retrieved = True
        mark = mark_of(instance)
        if mark == "trusted":
            _report(instance, role, "trusted", bound_args)
        elif mark is None and role != "query engine" and not _is_part_of_framework(instance):
            advice = _NODE_ADDER_ADVICE if role == "retriever" and isinstance(instance, _NODE_ADDERS) else ""
            _report(instance, role, "unpinned", bound_args, advice)

    def span_exit(
        self, id_: str, bound_args: inspect.BoundArguments, instance: Any = None, result: Any = None, **_: Any
    ) -> None:
        call = _innermost.get()
        if call is not None and call.span_id == id_:
            _innermost.set(call.parent)
            if call.role == "query engine" and not call.has_retrieved:
                _report_engine(call, bound_args)

    def span_drop(
        self, id_: str, bound_args: inspect.BoundArguments, instance: Any = None, err: Any = None, **_: Any
    ) -> None:
        call = _innermost.get()
        if call is not None and call.span_id == id_:
            _innermost.set(call.parent)


def watch_tools() -> None:
    """Have every block see LlamaIndex's tools and retrievers."""
    get_dispatcher().add_span_handler(_ToolWatcher())


@functools.lru_cache(maxsize=1024)
def _role_of(kind: type) -> Role | None:
    roles: dict[type, Role] = {
        BaseTool: "tool",
        BaseRetriever: "retriever",
        **dict.fromkeys(_NODE_ADDERS, "retriever"),
        BaseQueryEngine: "query engine",
        BaseLLM: "model",
    }
    return next((role for base, role in roles.items() if issubclass(kind, base)), None)


def _is_part_of_framework(instance: object) -> bool:
    if type(instance) in _WRAPPERS:
        return True
    return getattr(getattr(instance, "real_fn", None), "__module__", None) in _FRAMEWORK_MODULES


def _report_engine(engine: _Call, bound_args: inspect.BoundArguments) -> None:
    """Report an engine that read its data directly, as SQL and pandas engines do, under its tool's name."""
    call: _Call | None = engine
    while call is not None:
        if mark_of(call.instance) is not None:
            return
        if call.role == "tool":
            break
        call = call.parent
    named = call or engine
    _report(named.instance, named.role, "unpinned", bound_args, _ENGINE_ADVICE)


def _report_provider_tools(llm: object, bound_args: inspect.BoundArguments) -> None:
    # OpenAIResponses keeps them in `built_in_tools`, GoogleGenAI in `built_in_tool` and Anthropic in `tools`.
    settings = vars(llm)
    tools = list(settings.get("built_in_tools") or settings.get("tools") or ())
    tools.append(settings.get("built_in_tool"))
    for options in (settings.get("additional_kwargs"), bound_args.kwargs):
        tools.extend(_typed_tools_in(options or {}))
    for tool in tools:
        described = tool.model_dump(exclude_none=True) if isinstance(tool, BaseModel) else tool
        if not isinstance(described, dict) or described.get("type") in ("function", "custom"):
            continue
        if described and "input_schema" not in described:
            name = described.get("name") or described.get("type") or next(iter(described))
            _report_safely(str(name), "tool", "unpinned", "", _PROVIDER_ADVICE)


def _typed_tools_in(options: dict[str, Any]) -> list[dict[str, Any]]:
    """The tools in a request's options that state a type. Those with none are the program's own functions."""
    offered = options.get("tools")
    tools = offered if isinstance(offered, list) else []
    typed = [tool for tool in tools if isinstance(tool, dict) and "type" in tool]
    # OpenAI's search models take this in place of a tool.
    return typed if options.get("web_search_options") is None else [*typed, {"type": "web_search"}]


def _report(
    instance: Any, role: Role, pinning: Pinning, bound_args: inspect.BoundArguments, advice: str = ""
) -> None:
    arguments = bound_args.arguments
    # Most tools take `*args, **kwargs`, and agents call them by keyword.
    sent = arguments.get("kwargs", arguments) if len(arguments) == 1 else arguments
    if query := arguments.get("str_or_query_bundle") or arguments.get("query_bundle"):
        sent = str(query)
    if role == "tool":
        _report_safely(instance.metadata.name or type(instance).__name__, "tool", pinning, sent, advice)
    else:
        _report_safely(type(instance).__name__, "retriever", pinning, sent, advice)


def _report_safely(
    name: str, kind: Literal["tool", "retriever"], pinning: Pinning, arguments: object, advice: str
) -> None:
    """LlamaIndex discards whatever a span handler raises, so nothing here may depend on raising."""
    try:
        report_tool_call(name, kind, pinning, arguments, advice=advice)
    except UnpinnedToolWarning as warning:
        # The program has turned warnings into errors.
        logger.warning("%s", warning)
    except LeakError:
        # The block has been failed, and raises this when it ends.
        pass
