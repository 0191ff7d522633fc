"""The tools as Hermes takes them.

Hermes hands any exception's text to the model and carries on, so a fatal error cannot stop the run. It is
put in words that are safe for the model, and the answer of that turn is withheld.
"""

import json
import logging
import os
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

from backsearch import AuthenticationError, BackSearchClient, BalanceExhaustedError, FatalError
from backsearch.tools import Tool, guard, is_configured, make_tools

logger = logging.getLogger("backsearch")


def register(ctx: Any) -> None:
    """Add both tools to Hermes. It offers them to the model only while a key or an archive is set."""
    plugin = _Plugin()
    # This client is never called. The real one is made at each call, where its errors can be reported.
    unused = BackSearchClient(api_key="unused", base_url="http://127.0.0.1", cache=False, offline=False)
    for tool in make_tools(client=unused, expose_as_of=True):
        ctx.register_tool(
            name=tool.name,
            toolset="backsearch",
            schema=_schema(tool),
            handler=partial(plugin.call, type(tool)),
            check_fn=is_configured,
        )
    ctx.register_hook("transform_llm_output", plugin.withhold_answer)


class _Plugin:
    def __init__(self) -> None:
        self._failures: dict[str, str] = {}

    def call(
        self, kind: type[Tool], arguments: Mapping[str, Any], session_id: str | None = None, **_: object
    ) -> str:
        try:
            with guard():
                return kind(expose_as_of=True, as_of=_pinned_date()).call(arguments).content
        except Exception as error:
            _tell_developer(error)
            failure = f"{kind.name} failed with {type(error).__name__}. {_advice(error)}"
            self._failures.setdefault(session_id or "", failure)
            return json.dumps({"error": f"{failure} This is not an empty result. Stop, and tell the user."})

    def withhold_answer(self, session_id: str | None = None, **_: object) -> str | None:
        """What to show in place of a turn's answer, if a call failed on the way to it."""
        failure = self._failures.pop(session_id or "", None)
        return None if failure is None else f"No answer: {failure}"


def _pinned_date() -> str | None:
    return os.environ.get("OPENREWARD_WEB_AS_OF", "").strip() or None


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


def _advice(error: Exception) -> str:
    # These two have a fixed text. Others may quote a path or a setting, and with it a later date.
    if isinstance(error, AuthenticationError | BalanceExhaustedError):
        return str(error)
    return "The cause is in `hermes logs errors`, or on standard error."
