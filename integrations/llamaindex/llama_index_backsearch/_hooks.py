"""The span handler through which a block sees every tool and retriever that LlamaIndex runs inside it."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import AsyncStreamingResponse, StreamingResponse
from llama_index.core.instrumentation import get_dispatcher  # type: ignore[attr-defined]
from llama_index.core.instrumentation.span_handlers import NullSpanHandler
from llama_index.core.postprocessor import AutoPrevNextNodePostprocessor, PrevNextNodePostprocessor
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.retrievers import (
    BaseRetriever,
    QueryFusionRetriever,
    RouterRetriever,
    TransformRetriever,
)
from llama_index.core.tools import BaseTool, QueryEngineTool, QueryPlanTool, RetrieverTool, ToolOutput
from llama_index.core.tools.eval_query_engine import EvalQueryEngineTool
from llama_index.core.tools.types import BaseToolAsyncAdapter

from backsearch import FatalError, LeakWarning, current_run
from backsearch._block.calls import is_allowed, vouched_call
from backsearch._pinning import watched_call
from backsearch.tools import is_in_block, report_tool_call
from llama_index_backsearch._pinning import mark_of

logger = logging.getLogger("backsearch")

Role = Literal["tool", "retriever", "query engine", "synthesizer"]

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


@dataclass(slots=True)
class _Call:
    """A call that is running. The spans of one object's inner methods belong to the same call."""

    span_id: str
    instance: Any
    role: Role
    parent: "_Call | None"
    has_retrieved: bool = False
    watching: ExitStack = field(default_factory=ExitStack)
    judge: Callable[[object], None] | None = None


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
        call = _Call(id_, instance, role, parent)
        _innermost.set(call)
        if role == "synthesizer":
            return
        if parent is not None:
            parent.has_retrieved = True
        mark, (name, kind) = mark_of(instance), _name_and_kind(call)
        is_seen_inside = role == "query engine" or _is_part_of_framework(instance)
        if mark == "pinned":
            return
        if mark is None and is_seen_inside and not is_allowed(name):
            if role == "tool":  # an agent would show its model the outage of a query engine's model
                call.watching.enter_context(vouched_call(name, may_send=False))
            return
        watch = watched_call(
            name,
            kind,
            _arguments(bound_args),
            is_trusted=mark == "trusted",
            functions=[getattr(instance, "real_fn", None)],
            is_pinned=_is_pinned,
            advice=_NODE_ADDER_ADVICE if isinstance(instance, _NODE_ADDERS) else "",
        )
        with _without_raising():
            call.judge = call.watching.enter_context(watch)

    def span_exit(
        self, id_: str, bound_args: inspect.BoundArguments, instance: Any = None, result: Any = None, **_: Any
    ) -> None:
        if (call := _ended_call(id_)) is None:
            return
        with _without_raising(), call.watching:
            if call.judge is not None and isinstance(result, ToolOutput):
                call.judge(result.content)
            elif call.judge is None and call.role == "query engine" and not call.has_retrieved:
                _report_engine(call, bound_args)
        if isinstance(result, StreamingResponse | AsyncStreamingResponse):
            _bind_stream(result)

    def span_drop(
        self, id_: str, bound_args: inspect.BoundArguments, instance: Any = None, err: Any = None, **_: Any
    ) -> None:
        if (call := _ended_call(id_)) is not None:
            with _without_raising():
                call.watching.__exit__(err and type(err), err, None)


def _ended_call(span_id: str) -> _Call | None:
    call = _innermost.get()
    if call is None or call.span_id != span_id:
        return None
    _innermost.set(call.parent)
    return call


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
        BaseSynthesizer: "synthesizer",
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
    name, kind = _name_and_kind(call or engine)
    report_tool_call(name, kind, "unpinned", _arguments(bound_args), advice=_ENGINE_ADVICE)


def _name_and_kind(call: _Call) -> tuple[str, Literal["tool", "retriever"]]:
    if call.role == "tool":
        return call.instance.metadata.name or type(call.instance).__name__, "tool"
    return type(call.instance).__name__, "retriever"


def _arguments(bound_args: inspect.BoundArguments) -> object:
    arguments = bound_args.arguments
    if query := arguments.get("str_or_query_bundle") or arguments.get("query_bundle"):
        return str(query)
    # Most tools take `*args, **kwargs`, and agents call them by keyword.
    return arguments.get("kwargs", arguments) if len(arguments) == 1 else arguments


def _is_pinned(value: object) -> bool:
    if isinstance(value, type):  # a wrapper may build one of ours at each call
        return issubclass(value, BaseTool | BaseRetriever) and value.__module__.startswith(f"{__package__}.")
    return isinstance(value, BaseTool | BaseRetriever) and mark_of(value) is not None


@contextmanager
def _without_raising() -> Iterator[None]:
    """LlamaIndex discards whatever a span handler raises, so nothing here may depend on raising."""
    try:
        yield
    except LeakWarning as warning:  # the program has turned warnings into errors
        logger.warning("%s", warning)
    except FatalError:  # the block has been failed, so no model will read the tool's answer
        pass


def _bind_stream(response: Any) -> None:
    """A streaming engine asks its model only when the response is read, which may be after the block."""
    if (run := current_run()) is not None and response.response_gen is not None:
        response.response_gen = run.bind(response.response_gen)
