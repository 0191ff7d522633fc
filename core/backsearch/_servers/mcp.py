"""The tools as an MCP server, pinned to the earliest date that the operator or the host gives."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from backsearch import Cutoff, CutoffError, FatalError, MissingCutoffError, Run, as_of
from backsearch._dates import format_instant
from backsearch._servers import MAX_BODY_BYTES, Refusal, refusal
from backsearch._support.extras import requires_extra
from backsearch.tools import Tool, ToolResult, guard, resolve_cutoff

with requires_extra("mcp"):
    import mcp_types as types
    from mcp import MCPError
    from mcp.server import Server, ServerRequestContext
    from mcp.server.stdio import stdio_server
    from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
    from starlette.applications import Starlette
    from starlette.requests import Request
    from starlette.responses import JSONResponse
    from starlette.routing import Route
    from starlette.types import Receive, Scope, Send

_logger = logging.getLogger("backsearch.mcp")


class CallLog:
    """Appends one line of JSON for each call, before the call is answered."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._append(b"")  # so that a file that cannot be written stops the server from starting

    def record(
        self,
        label: object,
        tool: str,
        arguments: Mapping[str, Any],
        run: Run | None,
        failure: BaseException | None,
    ) -> None:
        """`label` is the host's name for its run. There is no `run` if the date could not be read."""
        entry = {
            "time": format_instant(datetime.now(UTC)),
            "run": label,
            "tool": tool,
            "arguments": arguments,
            "as_of": str(run.as_of) if run else None,
            "evidence": [each.model_dump(mode="json") for each in run.evidence] if run else [],
            "cost": str(run.usage.cost if run else 0),
            "warnings": [str(warning) for warning in run.warnings] if run else [],
            "fatal_error": None
            if failure is None
            else {"type": type(failure).__name__, "message": str(failure)},
        }
        self._append(json.dumps(entry).encode() + b"\n")

    def _append(self, line: bytes) -> None:
        # Opened each time, so that the file can be moved away or shared by several servers.
        with self._path.open("ab") as file:
            file.write(b"\n" + line if self._ends_in_mid_line() else line)

    def _ends_in_mid_line(self) -> bool:
        """Whether a write was cut short, as on a full disk. The next line must not be joined to it."""
        if not (self._path.is_file() and self._path.stat().st_size):
            return False
        with self._path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            return file.read(1) != b"\n"


class PinnedServer:
    """Answers each call in an `as_of` block of its own, so that hosts share nothing but the client.

    Args:
        tools: The tools to offer.
        cutoff: The latest date that any host may use. With `None`, each must give one in its URL.
        tz: The time zone of the dates that hosts give.
        log: Where to record each call.
    """

    def __init__(
        self, tools: Sequence[Tool], cutoff: Cutoff | None, tz: str | None, log: CallLog | None
    ) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._cutoff = cutoff
        self._tz = tz
        self._log = log

    async def serve_stdio(self) -> None:
        with as_of(self._cutoff_for(None, {})) as run:
            server = self._server(run.instructions)
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())

    def http_app(self, api_key: str | None) -> Starlette:
        # One text of instructions goes to every host, so here it cannot state the date.
        # Replies are event streams, with which the SDK cancels the call of a host that has hung up.
        sessions = StreamableHTTPSessionManager(
            self._server(None), stateless=True, max_request_body_size=MAX_BODY_BYTES
        )

        def check(request: Request) -> Refusal | None:
            if refused := refusal(request.headers, api_key):
                return refused
            try:
                self._cutoff_for(request, {})
            except MissingCutoffError:
                return Refusal(400, "No date is set. Connect to /as-of/YYYY-MM-DD/mcp.")
            except CutoffError as error:
                return Refusal(400, str(error))
            return None

        class Endpoint:  # Starlette treats a class instance, unlike a function, as an ASGI application
            async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
                if refused := check(Request(scope)):
                    error = {"code": types.INVALID_REQUEST, "message": refused.message}
                    body = {"jsonrpc": "2.0", "id": None, "error": error}
                    reply = JSONResponse(body, refused.status, refused.headers)
                    await reply(scope, receive, send)
                else:
                    await sessions.handle_request(scope, receive, send)

        routes = [Route(path, Endpoint()) for path in ("/mcp", "/as-of/{as_of}/mcp")]
        return Starlette(routes=routes, lifespan=lambda _: sessions.run())

    def _server(self, instructions: str | None) -> Server[Any]:
        return Server(
            "backsearch",
            version=version("backsearch"),
            instructions=instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def _list_tools(self, context: object, parameters: object) -> types.ListToolsResult:
        read_only = types.ToolAnnotations(read_only_hint=True)
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.description,
                    input_schema=tool.parameters,
                    annotations=read_only,
                )
                for name, tool in self._tools.items()
            ]
        )

    async def _call_tool(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if (tool := self._tools.get(call.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"No such tool. Use {' or '.join(self._tools)}.")
        try:
            with guard():  # which logs a fatal error once
                result = await self._answer(tool, call.arguments or {}, context.request, context.meta or {})
        except Exception as error:
            if not isinstance(error, FatalError):
                _logger.exception("%s failed unexpectedly", tool.name)
            result = tool.failure_result(error, "the server's log")
        # There is no structured content: some clients show it to the model, and it would be uncut.
        return types.CallToolResult(
            content=[types.TextContent(text=result.content)], is_error=result.is_error
        )

    async def _answer(
        self, tool: Tool, arguments: Mapping[str, Any], request: Request | None, meta: Mapping[str, Any]
    ) -> ToolResult:
        run, failure = None, None
        try:
            with as_of(self._cutoff_for(request, meta)) as run:
                return await tool.acall(arguments)
        except BaseException as error:  # a cancelled call is recorded too
            failure = error
            raise
        finally:
            if self._log is not None:
                label = meta.get("backsearch/run") or (request.query_params.get("run") if request else None)
                self._log.record(label, tool.name, arguments, run, failure)

    def _cutoff_for(self, request: Request | None, meta: Mapping[str, Any]) -> Cutoff:
        given = [meta.get("backsearch/as_of")]
        if request is not None:
            given += [request.path_params.get("as_of"), *request.query_params.getlist("as_of")]
        dates = [Cutoff.parse(date, tz=self._tz) for date in given if date is not None]
        return resolve_cutoff(None, self._cutoff, *dates)
