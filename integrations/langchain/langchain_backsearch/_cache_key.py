"""A cache key for LangGraph nodes that includes the date."""

from collections.abc import Mapping
from typing import Any

from backsearch import MissingCutoffError, current_as_of
from backsearch._support.extras import requires_extra
from langchain_backsearch._options import STATE_KEY, configured_date


def as_of_cache_key(state: Any) -> bytes:
    """For `CachePolicy(key_func=as_of_cache_key)`: a node's result is reused only at the same date.

    LangGraph does not show a key function the config of the run, so the date must come from an `as_of` block.

        graph.add_node("research", research, cache_policy=CachePolicy(key_func=as_of_cache_key))

    Args:
        state: The node's input, which LangGraph passes in.
    """
    with requires_extra("langchain"):
        from langgraph.types import CachePolicy

    block = current_as_of()
    if block is None and not (isinstance(state, Mapping) and state.get(STATE_KEY)):
        raise MissingCutoffError(
            'as_of_cache_key needs an as_of block around the run, since it cannot see configurable["as_of"].'
        )
    key: str | bytes = CachePolicy().key_func(state)
    return f"{block} {configured_date()} ".encode() + (key.encode() if isinstance(key, str) else key)
