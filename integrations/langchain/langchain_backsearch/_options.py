"""The core's options as pydantic fields, and the dates in a run's config."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from contextvars import Context
from copy import copy
from dataclasses import fields
from functools import cache
from typing import Any, Self, TypedDict, TypeVar, cast

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from backsearch import BackSearchClient, ConfigurationError, CutoffLike
from backsearch.tools import AsOf, guard

T = TypeVar("T")

STATE_KEY = "backsearch_as_of"
PINNING_KEY = "backsearch_pinning"
"""The metadata key by which a callback, which never gets the object, tells how a tool is pinned."""
# LangGraph puts a function that reads the graph's state here. It has no public form outside a tool.
_STATE_READER = "__pregel_read"

# A misspelt cutoff must not be dropped, and a key passed by mistake must not be echoed.
STRICT = ConfigDict(arbitrary_types_allowed=True, extra="forbid", hide_input_in_errors=True)


def configured_date() -> CutoffLike | None:
    """`configurable["as_of"]` of the runnable that is running."""
    return ensure_config().get("configurable", {}).get("as_of")


def dates_in_force(config: RunnableConfig | None = None) -> tuple[CutoffLike | None, ...]:
    """The configured date, and that of the agent's turn, for calls made by middleware outside ours."""
    # A running tool's config is complete already, and `ensure_config` would copy it.
    config = (var_child_runnable_config.get() or {}) if config is None else ensure_config(config)
    return config.get("configurable", {}).get("as_of"), _turn_date(config)


def turn_date(config: RunnableConfig | None = None) -> str | None:
    """The date that `AsOfMiddleware` keeps in the state of the agent that is running, if there is one."""
    return _turn_date(ensure_config(config))


def _turn_date(config: RunnableConfig) -> str | None:
    node = config.get("metadata", {}).get("langgraph_node")
    read_state = config.get("configurable", {}).get(_STATE_READER)
    if node is not None and read_state is None and not _graphs_offer_state_reader():
        with guard():
            raise missing_hook(f"LangGraph's {_STATE_READER}")
    # Until the before_agent hooks have run, the state may still hold the last turn's date.
    if read_state and not str(node).endswith(".before_agent"):
        with suppress(KeyError):  # the graph has no AsOfMiddleware
            date: str | None = read_state([STATE_KEY], False).get(STATE_KEY)
            return date
    return None


def marked_built_in(metadata: dict[str, Any] | None) -> dict[str, Any]:
    return {**(metadata or {}), PINNING_KEY: "built_in"}


def missing_hook(name: str) -> ConfigurationError:
    return ConfigurationError(
        f"langchain_backsearch relies on {name}, which the installed version no longer has. "
        "Upgrade backsearch, or go back to the version in its constraints.txt."
    )


class _Probe(TypedDict):
    offered: bool


@cache
def _graphs_offer_state_reader() -> bool:
    """Ask a one-node graph. A call in a node also lacks the reader if it brings its own `configurable`."""
    try:
        from langgraph.graph import START, StateGraph
    except ModuleNotFoundError:
        return True  # the node's name came with a request from another process

    def look(state: _Probe) -> _Probe:
        return {"offered": _STATE_READER in ensure_config()["configurable"]}

    graph = StateGraph(_Probe).add_node(look).add_edge(START, "look").compile()
    # An empty context keeps this out of the caller's trace and checkpoints.
    return bool(Context().run(lambda: graph.invoke(_Probe(offered=False)))["offered"])


@cache
def option_names(core: Any) -> tuple[str, ...]:
    return tuple(option.name for option in fields(core))


class DateOptions(BaseModel):
    """The core checks the values, so that both frameworks take and refuse the same."""

    model_config = STRICT
    # A slot, because pydantic compares, copies and pickles its private attributes.
    __slots__ = ("_built",)

    as_of: SkipValidation[AsOf] = None

    def _core_object(self, core: type[T]) -> T:
        """The core's tool or retriever. It is built again if an option has changed since the last call."""
        options = {name: getattr(self, name) for name in option_names(cast(Hashable, core))}
        built: tuple[dict[str, Any], T] | None = getattr(self, "_built", None)
        if built is None or built[0] != options:
            # Domain lists are copied, so that a change in place is noticed too.
            options = {name: copy(v) if isinstance(v, list | set) else v for name, v in options.items()}
            built = options, core(**options)
            object.__setattr__(self, "_built", built)
        return built[1]

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        # `as_of` may be a method of a simulated clock, and a copy of that clock would never advance.
        memo = {} if memo is None else memo
        memo[id(self.as_of)] = self.as_of
        return super().__deepcopy__(memo)


class RecencyOptions(DateOptions):
    max_age_days: SkipValidation[float | None] = None
    half_life_days: SkipValidation[float | None] = None


class ClientOptions(DateOptions):
    client: SkipValidation[BackSearchClient | None] = Field(default=None, exclude=True)
    allowed_domains: SkipValidation[Sequence[str] | None] = None
    blocked_domains: SkipValidation[Sequence[str] | None] = None
