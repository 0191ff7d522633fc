"""The tools as Hermes takes them.

Hermes hands any exception's text to the model and carries on, so a fatal error cannot stop the run. It is
put in words that are safe for the model, and the answer of that turn is withheld.
"""

import logging
import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from backsearch import BackSearchClient, ConfigurationError, FatalError
from backsearch.tools import FetchTool, SearchTool, Tool, guard, make_tools

logger = logging.getLogger("backsearch")


def register(ctx: Any) -> None:
    """Add both tools to Hermes, which offers each to the model while the environment has a source for it.

    Args:
        ctx: The plugin context that Hermes passes in.
    """
    plugin = _Plugin()
    configured = _configured_tools() or {}
    # This client is never called. The real one is made at each call, where its errors can be reported.
    unused = BackSearchClient(api_key="unused", base_url="http://127.0.0.1", cache=False, offline=False)
    for kind in (SearchTool, FetchTool):
        ctx.register_tool(
            name=kind.name,
            toolset="backsearch",
            schema=_schema(configured.get(kind.name) or kind(client=unused, expose_as_of=True)),
            handler=partial(plugin.call, kind),
            check_fn=partial(_is_offered, kind.name),
        )
    ctx.register_hook("transform_llm_output", plugin.withhold_answer)


def _configured_tools() -> dict[str, Tool] | None:
    """The tools that the environment's sources can serve, or `None` if a setting is wrong."""
    try:
        return {tool.name: tool for tool in make_tools(optional=True, expose_as_of=True)}
    except FatalError:
        return None


def _is_offered(name: str) -> bool:
    # With a wrong setting the tool stays, so that its first call reports the mistake.
    tools = _configured_tools()
    return tools is None or name in tools


class _Plugin:
    def __init__(self) -> None:
        self._failures: dict[str, str] = {}

    def call(
        self, kind: type[Tool], arguments: Mapping[str, Any], session_id: str | None = None, **_: object
    ) -> str:
        try:
            with guard():
                # The official plugin answers a prompt with the service's summary too.
                options = _recency() if kind is SearchTool else {"allow_summaries": True}
                return kind(expose_as_of=True, as_of=_pinned_date(), **options).call(arguments).content
        except Exception as error:
            _tell_developer(error)
            result = kind.failure_result(error, "`hermes logs errors`, or on standard error")
            self._failures.setdefault(session_id or "", result.data["failure"])
            return result.content

    def withhold_answer(self, session_id: str | None = None, **_: object) -> str | None:
        """What to show in place of a turn's answer, if a call failed on the way to it."""
        failure = self._failures.pop(session_id or "", None)
        return None if failure is None else f"No answer: {failure}"


def _pinned_date() -> str | None:
    return os.environ.get("OPENREWARD_WEB_AS_OF", "").strip() or None


def _recency() -> dict[str, Any]:
    options = {}
    for option in ("max_age_days", "half_life_days"):
        variable = f"BACKSEARCH_{option.upper()}"
        if value := os.environ.get(variable, "").strip():
            try:
                options[option] = float(value)
            except ValueError:
                raise ConfigurationError(f"{variable} must be a number of days, not {value!r}.") from None
    return options


def _schema(tool: Tool) -> dict[str, Any]:
    parameters = tool.parameters
    if _pinned_date() is None:
        parameters["required"] = [*parameters["required"], "as_of"]
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def _tell_developer(error: Exception) -> None:
    if not logger.isEnabledFor(logging.ERROR):  # `hermes -z` turns logging off and redirects sys.stderr
        print(f"backsearch: {type(error).__name__}: {error}", file=sys.__stderr__)
    elif not isinstance(error, FatalError):  # guard() has logged those
        logger.error("A call failed unexpectedly", exc_info=error)
