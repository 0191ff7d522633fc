"""The callback through which a block sees every tool, retriever and model that LangChain runs inside it."""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook

from backsearch import ConfigurationError
from backsearch._block import Pinning
from backsearch.tools import check_history, guard, is_in_block, pinning_of, report_tool_call, resolve_cutoff
from langchain_backsearch._model_usage import UsageCounter
from langchain_backsearch._options import PINNING_KEY, turn_date
from langchain_backsearch._pinning import is_pinned_call_starting, pinning_in

AnyTool = BaseTool | Mapping[str, Any] | str

# LangChain's retrievers that only pass on what other retrievers found. Those are seen in their own right.
_WRAPPERS = frozenset(
    f"{kind}Retriever"
    for kind in ("ContextualCompression", "Ensemble", "Merger", "MultiQuery", "RePhraseQuery")
)
# In every provider's format, a tool that the program runs has one of these keys.
_FUNCTION_KEYS = frozenset(
    "function function_declarations functionDeclarations input_schema parameters properties toolSpec".split()  # noqa: SIM905
)
_MIDDLEWARE_NODES = (".before_model", ".after_model", ".after_agent")
_TOOL_ADVICE = (
    "Wrap the tool in pin_tool() from langchain_backsearch, or in its trust_tool() if it has no dates or "
    "keeps to the cutoff itself. Tools made by create_retriever_tool and hand-off tools need trust_tool() "
    "too, because LangChain does not show what is inside a tool."
)
_PROVIDER_ADVICE = (
    "The model's provider runs it, so it cannot be pinned. Remove it, or list it in "
    "AsOfMiddleware(allowed_tools=...) if it has no dates."
)


@dataclass
class AgentStep:
    """What `AsOfMiddleware` knows about the model or tool call that is running, and a callback would not."""

    allowed: frozenset[str] | None = None
    reported: set[str] = field(default_factory=set)
    """The tools that the callback must not report in this step, since that is done elsewhere."""

    def check(self, tools: Iterable[AnyTool]) -> None:
        """Refuse tools that are not allowed, and report the ones that the model's provider runs."""
        tools = list(tools)
        with guard():
            self._refuse_unlisted(tools)
        for name in (name_of(tool) for tool in tools if _is_run_by_provider(tool)):
            if name not in self.reported:
                self.reported.add(name)
                pinning: Pinning = "trusted" if name in (self.allowed or ()) else "unpinned"
                report_tool_call(name, "tool", pinning, "", advice=_PROVIDER_ADVICE)

    def _refuse_unlisted(self, tools: list[AnyTool]) -> None:
        if self.allowed is None:
            return
        unpinned = {name_of(tool) for tool in tools if _pinning_of(tool) == "unpinned"}
        if others := unpinned - self.allowed:
            raise ConfigurationError(
                f"Not in allowed_tools: {', '.join(sorted(others))}. A tool that sees the live world would "
                "leak the future: remove it, wrap it in pin_tool(), or list it if it keeps to the cutoff."
            )


agent_step: ContextVar[AgentStep | None] = ContextVar("backsearch_agent_step", default=None)


class _Watcher(UsageCounter):
    """One callback for tools and models alike, since LangChain charges for each one at every call."""

    # Raising in `on_tool_start` stops the tool, and running inline keeps the block's context.
    raise_error = run_inline = True
    ignore_chain = ignore_custom_event = ignore_retry = True
    ignore_agent = False

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        metadata: dict[str, Any] | None = None,
        inputs: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        pinning: Pinning = metadata.get(PINNING_KEY, "unpinned") if metadata else "unpinned"
        name = serialized["name"]
        if pinning in ("filtered", "date_arg") and not is_pinned_call_starting():
            # The tool was rebuilt from a pinned tool's fields, so it has the mark but not the filter.
            pinning = "unpinned"
        if pinning == "unpinned" and (step := agent_step.get()) is not None:
            if name in step.reported:
                return
            pinning = "trusted" if name in (step.allowed or ()) else pinning
        # Pinned tools, and ours, list their own calls.
        if pinning in ("unpinned", "trusted"):
            report_tool_call(
                name, "tool", pinning, input_str if inputs is None else inputs, advice=_TOOL_ADVICE
            )

    def on_retriever_start(
        self,
        serialized: dict[str, Any],
        query: str,
        *,
        metadata: dict[str, Any] | None = None,
        **details: Any,
    ) -> None:
        pinning = (metadata or {}).get(PINNING_KEY, "unpinned")
        name = details.get("name") or "retriever"
        if pinning == "trusted" or (pinning == "unpinned" and name not in _WRAPPERS):
            report_tool_call(name, "retriever", pinning, query)

    def on_chat_model_start(self, serialized: dict[str, Any], messages: Any, **details: Any) -> None:
        if str((details.get("metadata") or {}).get("langgraph_node")).endswith(_MIDDLEWARE_NODES):
            _refuse_later_history()
        parameters = details.get("invocation_params") or {}
        offered = [tool for tool in parameters.get("tools") or () if _is_run_by_provider(tool)]
        # OpenAI's search models take this in place of a tool.
        if parameters.get("web_search_options") is not None:
            offered.append({"type": "web_search"})
        if offered:
            (agent_step.get() or AgentStep()).check(offered)
        super().on_chat_model_start(serialized, messages, **details)


class _WatcherInsideBlocks:
    """Stands in for a context variable. LangChain only calls `get`, each time it sets up callbacks."""

    watcher = _Watcher()

    def get(self) -> _Watcher | None:
        return self.watcher if is_in_block() else None


def watch_tools() -> None:
    """Have every block see LangChain's tools and retrievers. Outside a block, no callback is added."""
    register_configure_hook(cast(Any, _WatcherInsideBlocks()), inheritable=False)


def _refuse_later_history() -> None:
    """Stop another middleware's model: a resumed run may start at that middleware, past `AsOfMiddleware`."""
    with guard():
        check_history(turn_date(), resolve_cutoff(None))


def name_of(tool: AnyTool) -> str:
    if isinstance(tool, str):
        return tool
    if isinstance(tool, Mapping):
        # Providers name their own tools by "name", by "type", or by the dict's only key.
        described = tool.get("function") or tool
        return str(described.get("name") or described.get("type") or next(iter(described), ""))
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))


def _pinning_of(tool: AnyTool) -> str:
    return pinning_in(tool) if isinstance(tool, BaseTool) else pinning_of(tool)


def _is_run_by_provider(tool: object) -> bool:
    if not isinstance(tool, Mapping):
        return False
    return tool.get("type") not in ("function", "custom") and _FUNCTION_KEYS.isdisjoint(tool)
