"""The core's options as pydantic fields, and the date in a run's config."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig, ensure_config
from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from backsearch import BackSearchClient, CutoffLike
from backsearch.tools import AsOf

T = TypeVar("T")

STATE_KEY = "backsearch_as_of"

# A misspelt cutoff must not be dropped, and a key passed by mistake must not be echoed.
STRICT = ConfigDict(arbitrary_types_allowed=True, extra="forbid", hide_input_in_errors=True)


def configured_date() -> CutoffLike | None:
    """`configurable["as_of"]` of the runnable that is running."""
    return ensure_config().get("configurable", {}).get("as_of")


def dates_in_force(config: RunnableConfig | None = None) -> tuple[CutoffLike | None, ...]:
    """The configured date, and that of the agent's turn, for calls made by middleware outside ours."""
    config = ensure_config(config)
    configurable = config.get("configurable", {})
    # LangGraph has no public way to read the state from here.
    read_state = configurable.get("__pregel_read")
    # Until the before_agent hooks have run, the state may still hold the last turn's date.
    turn_has_begun = not str(config.get("metadata", {}).get("langgraph_node")).endswith(".before_agent")
    with suppress(KeyError):
        if read_state and turn_has_begun:
            return configurable.get("as_of"), read_state([STATE_KEY], False).get(STATE_KEY)
    return (configurable.get("as_of"),)


class Dated(BaseModel):
    """The core checks the values, so that both frameworks take and refuse the same."""

    model_config = STRICT

    as_of: SkipValidation[AsOf] = None
    """A date of this object's own, or a function called each time for one."""

    def _build(self, core: type[T]) -> T:
        # Built for each call, so that assignment, model_copy and configurable_fields all take effect.
        return core(**{option.name: getattr(self, option.name) for option in fields(core)})  # type: ignore[arg-type]

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        # A copy of a simulated clock would stand still.
        memo = {} if memo is None else memo
        memo[id(self.as_of)] = self.as_of
        return super().__deepcopy__(memo)


class Scoped(Dated):
    client: SkipValidation[BackSearchClient | None] = Field(default=None, exclude=True)
    """Default: one from the environment, shared."""
    allowed_domains: SkipValidation[Sequence[str] | None] = None
    blocked_domains: SkipValidation[Sequence[str] | None] = None
