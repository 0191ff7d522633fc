"""The hooks through which a block sees every tool, retriever, engine and store that LlamaIndex runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.objects import ObjectRetriever
from llama_index.core.objects.tool_node_mapping import BaseQueryToolNodeMapping, BaseToolNodeMapping
from llama_index.core.postprocessor import AutoPrevNextNodePostprocessor, PrevNextNodePostprocessor
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.retrievers import (
    BaseRetriever,
    QueryFusionRetriever,
    RouterRetriever,
    TransformRetriever,
    VectorIndexRetriever,
)
from llama_index.core.tools import BaseTool, ToolOutput
from llama_index.core.tools.types import BaseToolAsyncAdapter
from llama_index.core.vector_stores.types import BasePydanticVectorStore

from backsearch import current_run
from backsearch._block.calls import is_allowed, report_tool_call, vouched_call
from backsearch._block.failing import guard
from backsearch._pinning.reach import frameworks
from backsearch._pinning.watching import (
    Check,
    Watch,
    ignore,
    pin_for,
    watch_retriever,
    watch_store,
    watch_subclasses,
    watch_tool,
)
from llama_index_backsearch._pinning import mark_of, pin_tool
from llama_index_backsearch._reach import LLAMAINDEX, reach_of

# These only pass on what other retrievers found. A subclass may do more, so the match is exact.
_ROUTERS = (QueryFusionRetriever, RouterRetriever, TransformRetriever)
# The modules whose functions become the hand-off tool and the structured-output tool.
_FRAMEWORK_MODULES = (
    "llama_index.core.agent.workflow.multi_agent_workflow",
    "llama_index.core.program.function_program",
)
_NODE_ADDER_ADVICE = (
    "It adds nodes from its document store without checking their dates. Wrap it in trust_tool() if "
    "neighbouring nodes always have the same date, as the chunks of one document do."
)
_ENGINE_ADVICE = (
    "Its query engine answered without running a retriever. Query the data through a tool in pin_tool(), or "
    "wrap this in trust_tool() if it keeps to the cutoff itself."
)


@dataclass(slots=True)
class _Call:
    """A call of a tool, retriever or engine that is running."""

    instance: Any
    parent: "_Call | None"
    has_retrieved: bool = False


_innermost: ContextVar[_Call | None] = ContextVar("backsearch_llamaindex_call", default=None)


def _outermost_only(watch: Callable[[Any, object], Watch]) -> Callable[..., Watch]:
    """Watch only the outermost of an object's methods, since `retrieve` calls `_retrieve`, and so on."""

    @contextmanager
    def watch_outermost(instance: object, /, *args: Any, **kwargs: Any) -> Iterator[Check]:
        if (parent := _innermost.get()) is not None and parent.instance is instance:
            yield ignore
            return
        if parent is not None:
            parent.has_retrieved = True
        _innermost.set(_Call(instance, parent))
        try:
            with watch(instance, _arguments(args, kwargs)) as check:
                yield check
        finally:
            _innermost.set(parent)

    return watch_outermost


def _arguments(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> object:
    """Return a call's arguments for the records. A lone one is a query, as text or a `QueryBundle`."""
    if len(args) == 1 and not kwargs:
        return str(args[0])
    return {"args": args, **kwargs} if args else kwargs


# Tools


def _substitute_for(tool: Any, /, *args: Any, **kwargs: Any) -> object:
    """Return the object to call in place of this tool, if the block's `pins=` names it."""
    if (pin := pin_for(name := _name_of(tool))) is None or type(tool) is BaseToolAsyncAdapter:
        return None
    with guard():
        if not isinstance(pin, str):
            return None if mark_of(tool) == "pinned" else pin_tool(tool, **pin)
        report_tool_call(name, "tool", "replaced", _arguments(args, kwargs))
    shown = {key: each for key, each in kwargs.items() if key != getattr(tool, "ctx_param_name", None)}
    return _FixedAnswer(ToolOutput(tool_name=name, content=pin, raw_input=shown, raw_output=pin))


@dataclass
class _FixedAnswer:
    output: ToolOutput

    def call(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.output

    async def acall(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.output

    __call__ = call


@_outermost_only
@contextmanager
def _watch_tool(tool: Any, arguments: object) -> Iterator[Check]:
    mark, module = mark_of(tool), getattr(getattr(tool, "real_fn", None), "__module__", None)
    if mark == "pinned" or type(tool) is BaseToolAsyncAdapter or module in _FRAMEWORK_MODULES:
        yield ignore
        return
    with watch_tool(
        _name_of(tool),
        arguments,
        is_trusted=mark == "trusted",
        get_reach=lambda: reach_of(tool),
        adapter="llama_index_backsearch",
    ) as check:
        yield lambda output: check(getattr(output, "content", output))


def _name_of(tool: BaseTool) -> str:
    return tool.metadata.name or type(tool).__name__


# Retrievers and stores


@_outermost_only
@contextmanager
def _watch_retriever(retriever: BaseRetriever, query: object) -> Iterator[Check]:
    kind, mark = type(retriever), mark_of(retriever)
    if mark == "pinned":
        yield ignore
        return
    with watch_retriever(
        retriever,
        query,
        is_trusted=mark == "trusted",
        is_router=kind in _ROUTERS,
        is_plain=kind is VectorIndexRetriever,
    ) as check:
        yield lambda nodes: check([each.get_content() for each in nodes])


@contextmanager
def _watch_store(store: object, /, query: Any, *args: Any, **kwargs: Any) -> Iterator[Check]:
    with watch_store(store, getattr(query, "query_str", None) or "") as check:
        # A store that holds no text returns ids, and the texts that are then looked up cannot be seen.
        yield lambda found: check(
            [each.get_content() for each in found.nodes or ()] or [""] * len(found.ids or ())
        )


@contextmanager
def _watch_index_of_objects(retriever: ObjectRetriever[Any], /, *args: Any, **kwargs: Any) -> Iterator[Check]:
    """An index of tools returns tools and no text, and each of them is judged when it runs."""
    has_tools = isinstance(retriever.object_node_mapping, BaseToolNodeMapping | BaseQueryToolNodeMapping)
    with vouched_call("ObjectRetriever", is_filtered=True) if has_tools else nullcontext():
        yield ignore


@contextmanager
def _watch_node_adder(adder: object, /, *args: Any, **kwargs: Any) -> Iterator[Check]:
    """Report a postprocessor that adds a node's neighbours from a store, after any filter has run."""
    pinning: Any = "trusted" if mark_of(adder) else "unpinned"
    report_tool_call(type(adder).__name__, "retriever", pinning, "", advice=_NODE_ADDER_ADVICE)
    yield ignore


# Query engines


@_outermost_only
@contextmanager
def _watch_engine(engine: BaseQueryEngine, query: object) -> Iterator[Check]:
    call = _innermost.get()
    is_trusted = mark_of(engine) is not None or is_allowed(type(engine).__name__)
    with watch_retriever(engine, query, is_trusted=True) if is_trusted else nullcontext():
        yield _bind_stream
    if call is not None and not (is_trusted or call.has_retrieved):
        _report_engine(call, query)


def _report_engine(engine: _Call, query: object) -> None:
    """Report an engine that read its data directly, as SQL and pandas engines do, under its tool's name."""
    call: _Call | None = engine
    while call is not None:
        if mark_of(call.instance) is not None:
            return
        if isinstance(call.instance, BaseTool):
            report_tool_call(_name_of(call.instance), "tool", "unpinned", query, advice=_ENGINE_ADVICE)
            return
        call = call.parent
    report_tool_call(type(engine.instance).__name__, "retriever", "unpinned", query, advice=_ENGINE_ADVICE)


def _bind_stream(response: Any) -> None:
    """Bind a stream to the block, since its model is asked only when it is read, which may be later."""
    is_stream = isinstance(response, StreamingResponse | AsyncStreamingResponse)
    if is_stream and response.response_gen is not None and (run := current_run()) is not None:
        response.response_gen = run.bind(response.response_gen)


def watch_tools() -> None:
    """Have every block see LlamaIndex's tools, retrievers, engines and vector stores."""
    frameworks.append(LLAMAINDEX)
    watch_subclasses(BaseTool, "__call__|a?call", _watch_tool, _substitute_for)
    watch_subclasses(BaseRetriever, "_?a?retrieve", _watch_retriever)
    watch_subclasses(BasePydanticVectorStore, "a?query", _watch_store)
    watch_subclasses(ObjectRetriever, "a?retrieve", _watch_index_of_objects)
    watch_subclasses(PrevNextNodePostprocessor, "_postprocess_nodes", _watch_node_adder)
    watch_subclasses(AutoPrevNextNodePostprocessor, "_postprocess_nodes", _watch_node_adder)
    watch_subclasses(BaseQueryEngine, "_?a?query", _watch_engine)
    watch_subclasses(BaseSynthesizer, "a?synthesize", lambda *args, **kwargs: nullcontext(_bind_stream))
