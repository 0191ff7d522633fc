"""The hooks through which a block sees every tool, retriever and vector store that LangChain runs."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.vectorstores import VectorStore, VectorStoreRetriever

from backsearch._block.calls import is_in_block, report_tool_call
from backsearch._block.dates import current_as_of, resolve_cutoff
from backsearch._block.failing import guard, report_cancelled
from backsearch._block.run import inner_block
from backsearch._gateway.hooks import install
from backsearch._pinning.reach import frameworks, is_in_framework
from backsearch._pinning.watching import (
    Check,
    Watch,
    ignore,
    pin_for,
    watch_method,
    watch_retriever,
    watch_store,
    watch_subclasses,
    watch_tool,
)
from langchain_backsearch._model_usage import MODEL_HOOKS
from langchain_backsearch._options import PINNING_KEY
from langchain_backsearch._pinning import pin_tool, pinning_in
from langchain_backsearch._reach import LANGCHAIN, reach_of

# LangChain's retrievers that only pass on what other retrievers found. Those are seen in their own right.
# A subclass may do more, so the match is exact.
_ROUTERS = frozenset(
    f"{kind}Retriever"
    for kind in ("ContextualCompression", "Ensemble", "Merger", "MultiQuery", "RePhraseQuery")
)
_TODO_MODULE = "langchain.agents.middleware.todo"


def _is_ours(runnable: BaseTool | BaseRetriever) -> bool:
    """Return whether it is one of this package's, which read the config and list their calls themselves."""
    is_built_in = (runnable.metadata or {}).get(PINNING_KEY) == "built_in"
    return is_built_in and type(runnable).__module__.startswith(f"{__package__}.")


def _around_tool(tool: BaseTool, tool_input: object, *args: Any, **kwargs: Any) -> Watch:
    in_thread = type(tool)._arun is BaseTool._arun  # noqa: SLF001
    if _is_ours(tool) and not in_thread:
        return nullcontext(ignore)
    return _around_other_tool(tool, tool_input, kwargs.get("config"), in_thread)


@contextmanager
def _around_other_tool(
    tool: BaseTool, tool_input: object, config: RunnableConfig | None, in_thread: bool
) -> Iterator[Check]:
    with (
        _configured_block(tool, config),
        _watch_tool(tool, tool_input) as check,
        _reporting_cancellation(in_thread),
    ):
        yield lambda output: check(_shown(output))


@contextmanager
def _reporting_cancellation(in_thread: bool) -> Iterator[Check]:
    """Fail the block if a sync tool is cancelled, since its thread runs on and never learns of that."""
    try:
        yield ignore
    except asyncio.CancelledError:
        if in_thread:
            report_cancelled(None)
        raise


def _around_function(tool: StructuredTool | Tool, /, *args: Any, **kwargs: Any) -> Watch:
    return _reporting_cancellation(tool.coroutine is None)


@contextmanager
def _around_retriever(
    retriever: BaseRetriever, input: str, config: RunnableConfig | None = None, **kwargs: Any
) -> Iterator[Check]:
    with _configured_block(retriever, config), _watch_retriever(retriever, input) as check:
        yield lambda documents: check(_texts_in(documents))


def _configured_block(
    runnable: BaseTool | BaseRetriever, config: RunnableConfig | None
) -> AbstractContextManager[object]:
    """Return a block at `configurable["as_of"]`, unless one at that date or an earlier one is open."""
    if _is_ours(runnable):
        return nullcontext()
    given = config if config and "configurable" in config else var_child_runnable_config.get() or {}
    if (configured := (given.get("configurable") or {}).get("as_of")) is None:
        return nullcontext()
    with guard():
        cutoff = resolve_cutoff(None, configured)
    return nullcontext() if cutoff == current_as_of() else inner_block(cutoff)


class _FixedAnswer(BaseTool):
    """Runs in place of a tool for which `pins=` gives a text, so that callbacks see an ordinary call."""

    text: str

    def _to_args_and_kwargs(self, *args: Any, **kwargs: Any) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def _run(self) -> str:
        return self.text


def _substitute_for(tool: BaseTool, tool_input: object, *args: Any, **kwargs: Any) -> BaseTool | None:
    """Return the tool to run in place of this one, if the block's `pins=` names it."""
    if (pin := pin_for(tool.name)) is None or isinstance(tool, _FixedAnswer):
        return None
    with guard():
        if isinstance(pin, str):
            report_tool_call(tool.name, "tool", "replaced", tool_input)
            return _FixedAnswer(name=tool.name, description="", text=pin, metadata={PINNING_KEY: "built_in"})
        return pin_tool(tool, **pin) if pinning_in(tool) in ("unpinned", "trusted") else None


def _watch_tool(tool: BaseTool, tool_input: object) -> Watch:
    mark = (tool.metadata or {}).get(PINNING_KEY)
    # Ours, pinned tools and the functions of `backsearch.tools` list their own calls.
    if mark == "built_in" or not is_in_block():
        return nullcontext(ignore)
    if mark != "trusted" and (pinning_in(tool) != "unpinned" or _is_todo_list(tool)):
        return nullcontext(ignore)
    return watch_tool(
        tool.name,
        tool_input,
        is_trusted=mark == "trusted",
        get_reach=lambda: reach_of(tool),
        adapter="langchain_backsearch",
    )


def needs_vouching(tool: BaseTool) -> bool:
    """Return whether the block would refuse this tool, unless `allowed_tools` lists it."""
    if pinning_in(tool) != "unpinned" or _is_todo_list(tool) or pin_for(tool.name) is not None:
        return False
    return not reach_of(tool).is_wrapper


def _is_todo_list(tool: BaseTool) -> bool:
    return getattr(getattr(tool, "func", None), "__module__", None) == _TODO_MODULE


def _watch_retriever(retriever: BaseRetriever, query: str) -> Watch:
    kind, pinning = type(retriever), pinning_in(retriever)
    if pinning == "built_in" or not is_in_block():
        return nullcontext(ignore)
    return watch_retriever(
        retriever,
        query,
        is_trusted=pinning == "trusted",
        is_router=kind.__name__ in _ROUTERS and is_in_framework(kind.__module__),
        is_plain=kind is VectorStoreRetriever,
    )


@contextmanager
def _watch_store(store: object, /, *args: Any, **kwargs: Any) -> Iterator[Check]:
    query = next((each for each in (*args, kwargs.get("query")) if isinstance(each, str)), "")
    # A method may belong to a mixin that other classes use too.
    with watch_store(store, query) if isinstance(store, VectorStore) else nullcontext(ignore) as check:
        yield lambda found: check(_texts_in(found))


def _texts_in(found: object) -> list[str]:
    """Return the texts of a search's results, which may be paired with scores."""
    if isinstance(found, list | tuple):
        return [text for each in found for text in _texts_in(each)]
    if isinstance(found, Document):
        return [found.page_content]
    return [] if found is None or hasattr(found, "__float__") else [str(found)]


def _shown(output: Any) -> object:
    """Return what a model can come to read of a tool's output, which may be a message or a `Command`."""
    if isinstance(output, BaseMessage):
        return output.content
    if type(output).__name__ == "Command" and isinstance(output.update, dict):
        return [
            list(map(_shown, each)) if isinstance(each, list) else each for each in output.update.values()
        ]
    return output


HOOKS: tuple[tuple[type, str, Callable[..., Watch]], ...] = (
    (BaseTool, "run", _around_tool),
    (BaseTool, "arun", _around_tool),
    (StructuredTool, "ainvoke", _around_function),
    (Tool, "ainvoke", _around_function),
    (BaseRetriever, "invoke", _around_retriever),
    (BaseRetriever, "ainvoke", _around_retriever),
)


def watch_tools() -> None:
    """Have every block see LangChain's tools, retrievers, vector stores and models."""
    frameworks.append(LANGCHAIN)
    for owner, name, watch in HOOKS:
        # These run outside a block too, since `configurable["as_of"]` may open one.
        watch_method(owner, name, watch, _substitute_for if owner is BaseTool else None, outside_blocks=True)
    for owner, name, hook in MODEL_HOOKS:
        install(owner, name, hook)
    watch_subclasses(VectorStore, r"(?!_)\w*search\w*|a?get_by_ids", _watch_store)
