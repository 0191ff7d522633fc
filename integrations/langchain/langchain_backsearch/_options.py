"""The core's options as pydantic fields, and the dates in a run's config."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import fields
from functools import cache
from typing import Any, Self, TypeVar, cast

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from backsearch import BackSearchClient, CutoffLike
from backsearch.tools import AsOf

T = TypeVar("T")

STATE_KEY = "backsearch_as_of"
PINNING_KEY = "backsearch_pinning"
"""The key in a tool's or retriever's metadata that says how it is pinned."""
# LangGraph puts a function that reads the graph's state here. It has no public form outside a tool.
STATE_READER = "__pregel_read"

# A misspelt cutoff must not be dropped, and a key passed by mistake must not be echoed.
STRICT = ConfigDict(arbitrary_types_allowed=True, extra="forbid", hide_input_in_errors=True)


def configured_date() -> CutoffLike | None:
    """Return `configurable["as_of"]` of the runnable that is running."""
    return ensure_config().get("configurable", {}).get("as_of")


def dates_in_force(config: RunnableConfig | None = None) -> tuple[CutoffLike | None, ...]:
    """Return the configured date and that of the agent's turn. Middleware before ours runs in no block."""
    # A running tool's config is complete already, and `ensure_config` would copy it.
    config = (var_child_runnable_config.get() or {}) if config is None else ensure_config(config)
    return config.get("configurable", {}).get("as_of"), turn_date(config)


def turn_date(config: RunnableConfig) -> str | None:
    """Return the date that `AsOfMiddleware` keeps in the state of the running agent, if there is one."""
    node = config.get("metadata", {}).get("langgraph_node")
    read_state = config.get("configurable", {}).get(STATE_READER)
    # Until the before_agent hooks have run, the state may still hold the last turn's date.
    if read_state and not str(node).endswith(".before_agent"):
        with suppress(KeyError):  # the graph has no AsOfMiddleware
            date: str | None = read_state([STATE_KEY], False).get(STATE_KEY)
            return date
    return None


def with_pinning(metadata: dict[str, Any] | None, pinning: str) -> dict[str, Any]:
    return {**(metadata or {}), PINNING_KEY: pinning}


@cache
def option_names(core: Any) -> tuple[str, ...]:
    return tuple(option.name for option in fields(core))


class DateOptions(BaseModel):
    """Fields that pydantic does not validate. The core does, so both frameworks accept the same values."""

    model_config = STRICT
    # A slot, because pydantic compares, copies and pickles its private attributes.
    __slots__ = ("_built",)

    as_of: SkipValidation[AsOf] = None

    def _core_object(self, core: type[T]) -> T:
        """Return the core's tool or retriever, built again if an option has changed since the last call."""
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
