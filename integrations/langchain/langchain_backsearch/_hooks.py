"""The hooks through which a block sees every tool, retriever and model that LangChain runs inside it."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from langchain_core.messages import BaseMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tracers.context import register_configure_hook

from backsearch._block.calls import is_allowed, is_in_block
from backsearch._block.dates import check_history, resolve_cutoff
from backsearch._block.failing import guard, report_cancelled
from backsearch._block.history import note_served
from backsearch._gateway import install
from backsearch._pinning import watched_call
from langchain_backsearch._model_usage import UsageCounter
from langchain_backsearch._options import PINNING_KEY, turn_date
from langchain_backsearch._pinning import pinning_in

Method = Callable[..., Any]
Watch = AbstractContextManager[Callable[[object], None]]

# LangChain's retrievers that only pass on what other retrievers found. Those are seen in their own right.
# A subclass may do more, so the match is exact.
_WRAPPERS = frozenset(
    f"{kind}Retriever"
    for kind in ("ContextualCompression", "Ensemble", "Merger", "MultiQuery", "RePhraseQuery")
)
_TODO_MODULE, _RETRIEVER_TOOL_MODULE = "langchain.agents.middleware.todo", "langchain_core.tools.retriever"
_MIDDLEWARE_NODES = (".before_model", ".after_model", ".after_agent")
_TOOL_ADVICE = (
    "Wrap the tool in pin_tool() from langchain_backsearch. If it has no dates or keeps to the cutoff "
    "itself, wrap it in trust_tool() or list it in as_of(allowed_tools=...)."
)
_UNWATCHED: Watch = nullcontext(lambda answer: None)


def _run(run: Method, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    with _watch_tool(tool, tool_input) as judge:
        output = run(tool, tool_input, *args, **kwargs)
        judge(_shown(output))
    return output


async def _arun(run: Method, tool: BaseTool, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
    with _watch_tool(tool, tool_input) as judge:
        output = await run(tool, tool_input, *args, **kwargs)
        judge(_shown(output))
    return output


async def _ainvoke(invoke: Method, tool: StructuredTool | Tool, *args: Any, **kwargs: Any) -> Any:
    """A sync tool runs in a thread, which goes on unaware when its caller stops waiting."""
    try:
        return await invoke(tool, *args, **kwargs)
    except asyncio.CancelledError:
        if tool.coroutine is None:
            report_cancelled(None)
        raise


def _retrieve(invoke: Method, retriever: BaseRetriever, input: str, *args: Any, **kwargs: Any) -> Any:
    with _watch_retriever(retriever, input):
        documents = invoke(retriever, input, *args, **kwargs)
    note_served(documents)
    return documents


async def _aretrieve(invoke: Method, retriever: BaseRetriever, input: str, *args: Any, **kwargs: Any) -> Any:
    with _watch_retriever(retriever, input):
        documents = await invoke(retriever, input, *args, **kwargs)
    note_served(documents)
    return documents


# A callback is shown only a tool's name, which is too little to tell a wrapper from a live feed.
HOOKS: tuple[tuple[type, str, Method], ...] = (
    (BaseTool, "run", _run),
    (BaseTool, "arun", _arun),
    (StructuredTool, "ainvoke", _ainvoke),
    (Tool, "ainvoke", _ainvoke),
    (BaseRetriever, "invoke", _retrieve),
    (BaseRetriever, "ainvoke", _aretrieve),
)


def _watch_tool(tool: BaseTool, tool_input: object) -> Watch:
    mark = (tool.metadata or {}).get(PINNING_KEY)
    # Ours, pinned tools and the functions of `backsearch.tools` list their own calls.
    if mark == "built_in":
        return _UNWATCHED
    if mark != "trusted" and (pinning_in(tool) != "unpinned" or is_part_of_framework(tool)):
        return _UNWATCHED
    functions = [getattr(tool, name, None) for name in ("func", "coroutine")]
    return watched_call(
        tool.name,
        "tool",
        tool_input,
        is_trusted=mark == "trusted",
        functions=functions if any(functions) else [tool._run, tool._arun],  # noqa: SLF001
        is_pinned=_is_pinned,
        advice=_TOOL_ADVICE,
    )


def _watch_retriever(retriever: BaseRetriever, query: str) -> Watch:
    kind, pinning = type(retriever), pinning_in(retriever)
    is_wrapper = kind.__name__ in _WRAPPERS and kind.__module__.startswith(
        ("langchain.", "langchain_classic.")
    )
    if pinning == "built_in" or (pinning == "unpinned" and is_wrapper and not is_allowed(kind.__name__)):
        return _UNWATCHED
    return watched_call(kind.__name__, "retriever", query, is_trusted=pinning == "trusted")


def _is_pinned(value: object) -> bool:
    if isinstance(value, type):  # a wrapper may build one of ours at each call
        return issubclass(value, BaseTool | BaseRetriever) and value.__module__.startswith(f"{__package__}.")
    return isinstance(value, BaseTool | BaseRetriever) and pinning_in(value) != "unpinned"


def is_part_of_framework(tool: BaseTool) -> bool:
    """Whether this is LangChain's to-do list, or its tool around a retriever, which is seen by itself."""
    function = getattr(tool, "func", None)
    module = getattr(function, "__module__", None)
    if module == _RETRIEVER_TOOL_MODULE and inspect.isfunction(function):
        retriever = inspect.getclosurevars(function).nonlocals.get("retriever")
        return isinstance(getattr(retriever, "bound", retriever), BaseRetriever)
    return module == _TODO_MODULE


def _shown(output: Any) -> object:
    """What a model can come to read of a tool's output, which may be a message or a LangGraph command."""
    if isinstance(output, BaseMessage):
        return output.content
    if type(output).__name__ == "Command":
        return _contents([output.update, output.goto])
    return output


def _contents(value: Any) -> object:
    if isinstance(value, Mapping):
        return _contents(list(value.values()))
    if isinstance(value, list | tuple):
        return [_contents(each) for each in value if each is not None]
    return _contents(value.arg) if type(value).__name__ == "Send" else _shown(value)


class _ModelWatcher(UsageCounter):
    # Raising stops the call, and running inline keeps the block's context.
    raise_error = run_inline = True
    ignore_agent = ignore_chain = ignore_custom_event = ignore_retriever = ignore_retry = True

    def on_chat_model_start(self, serialized: dict[str, Any], messages: Any, **details: Any) -> None:
        # A resumed run may start at another middleware's step, past `AsOfMiddleware`.
        if str((details.get("metadata") or {}).get("langgraph_node")).endswith(_MIDDLEWARE_NODES):
            with guard():
                check_history(turn_date(), resolve_cutoff(None))
        super().on_chat_model_start(serialized, messages, **details)


class _WatcherInsideBlocks:
    """Stands in for a context variable. LangChain only calls `get`, each time it sets up callbacks."""

    watcher = _ModelWatcher()

    def get(self) -> _ModelWatcher | None:
        return self.watcher if is_in_block() else None


def watch_tools() -> None:
    """Have every block see LangChain's tools, retrievers and models."""
    for owner, name, hook in HOOKS:
        install(owner, name, hook)
    register_configure_hook(cast(Any, _WatcherInsideBlocks()), inheritable=False)
