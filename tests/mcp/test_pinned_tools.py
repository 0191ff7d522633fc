"""Someone else's MCP server over HTTP, pinned through each framework's client: make test-mcp"""

import asyncio
import socket
import sys
import threading
import time
from contextlib import aclosing, suppress
from types import SimpleNamespace

import pytest

from backsearch import FatalError, LeakError, as_of
from backsearch.tools import pin_tool
from tests.pinning.recipes import recipe

pytestmark = [pytest.mark.mcp, pytest.mark.filterwarnings("ignore:.*beta")]

DAY = "2024-05-10"
PIN = {"date_arg": "end", "date_key": "date"}


@pytest.fixture
def server():
    """It ignores `end`. The ticker SLOW never answers in time, and DOWN gets a 503."""
    import uvicorn
    from fastmcp import FastMCP
    from fastmcp.exceptions import ToolError

    feed, ends = FastMCP("feed"), []

    @feed.tool
    async def quotes(ticker: str, end: str = "") -> list[dict]:
        """Daily closes."""
        ends.append(end)
        if ticker == "SLOW":
            await asyncio.sleep(3)
        elif ticker != "NVC":
            raise ToolError("No such ticker.")
        return [{"date": "2024-05-09", "close": 41.2}, {"date": "2024-05-13", "close": "FUTURE"}]

    inner = feed.http_app()

    async def app(scope, receive, send):
        if scope.get("method") != "POST":
            return await inner(scope, receive, send)
        messages = [await receive()]
        while messages[-1].get("more_body"):
            messages.append(await receive())
        if b"DOWN" in b"".join(each.get("body", b"") for each in messages):
            await send({"type": "http.response.start", "status": 503})
            return await send({"type": "http.response.body"})

        async def receive_again():
            return messages.pop(0) if messages else await receive()

        return await inner(scope, receive_again, send)

    running = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=running.run, args=([listener],), daemon=True)).start()
        while not running.started and thread.is_alive():
            time.sleep(0.01)
        yield SimpleNamespace(origin=url, url=f"{url}/mcp", ends=ends)
        running.should_exit = True
        thread.join()


async def langchain_tool(url, timeout):
    from fastmcp import Client
    from langchain.mcp import MCPAdapter

    async with MCPAdapter(Client(url, timeout=timeout)) as adapter:
        (tool,) = await adapter.list_tools()
    return tool


@pytest.fixture(params=["langchain", "llamaindex"])
async def connect(request, server):
    """Gives a function that calls the tool, and returns all that the framework hands on."""
    import langchain_backsearch
    import llama_index_backsearch

    clients = []

    async def with_langchain(timeout=30, pinned=True):
        tool = await langchain_tool(server.url, timeout)
        tool = langchain_backsearch.pin_tool(tool, **PIN) if pinned else tool

        async def ask(ticker):
            call = {"type": "tool_call", "name": "quotes", "args": {"ticker": ticker}, "id": "1"}
            return repr(await tool.ainvoke(call))

        return ask

    async def with_llamaindex(timeout=30, pinned=True):
        from llama_index.core.tools.calling import acall_tool
        from llama_index.tools.mcp import BasicMCPClient, McpToolSpec

        clients.append(client := BasicMCPClient(server.url, timeout=timeout))
        (tool,) = await McpToolSpec(client).to_tool_list_async()
        tool = llama_index_backsearch.pin_tool(tool, **PIN) if pinned else tool

        async def ask(ticker):
            return repr(await acall_tool(tool, {"ticker": ticker}))

        return ask

    yield with_langchain if request.param == "langchain" else with_llamaindex
    for client in clients:
        async with aclosing(client.http_client):
            pass


async def test_the_guides_recipe(server):
    await eval(recipe("MCPAdapter", "http://localhost:8000", server.origin), names := {})
    assert ("41.2" in str(names["rows"]), "FUTURE" in str(names["rows"]), server.ends) == (True, False, [DAY])


async def test_the_recipe_when_the_session_is_opened_inside_a_block(server):
    with as_of(DAY) as run:
        await eval(recipe("MCPAdapter", "http://localhost:8000", server.origin), {})
    assert [each.rows for each in run.evidence] == [1]


async def test_a_pinned_call_passes_a_sealed_block_and_replays(connect, server, tmp_path):
    for offline in (False, True):
        ask = await connect()
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=offline) as run:
            shown, error = await ask("NVC"), await ask("other")
        assert ("41.2" in shown, "FUTURE" in shown, "No such ticker" in error) == (True, False, True)
        assert [each.rows for each in run.evidence] == [1]
    assert server.ends == [DAY, DAY]


async def test_an_unpinned_call_is_refused(connect, server):
    ask = await connect(pinned=False)
    with pytest.raises(LeakError), as_of(DAY), suppress(Exception):
        await ask("NVC")
    assert server.ends == []


@pytest.mark.parametrize("ticker", ["SLOW", "DOWN"])
async def test_a_timeout_or_a_servers_failure_fails_the_block(connect, ticker):
    ask = await connect(timeout=1.5)
    with pytest.raises(FatalError), as_of(DAY), suppress(Exception):
        await ask(ticker)


@pytest.mark.parametrize("ticker", ["SLOW", "DOWN"])
async def test_the_same_on_a_session_that_stays_open(server, ticker):
    from fastmcp import Client
    from langchain.mcp import MCPAdapter

    from langchain_backsearch import pin_tool

    async with MCPAdapter(Client(server.url, timeout=1.5)) as adapter:
        (tool,) = await adapter.list_tools()
        with pytest.raises(FatalError), as_of(DAY), suppress(Exception):
            await pin_tool(tool, **PIN).ainvoke({"ticker": ticker})


STDIO_SERVER = """
from fastmcp import FastMCP

feed = FastMCP("feed")

@feed.tool
def quotes() -> list[dict]:
    return [{"date": "2024-05-09", "close": 41.2}, {"date": "2024-05-13", "close": "FUTURE"}]

feed.run(show_banner=False)
"""


async def test_a_server_over_stdio_starts_in_a_block_and_its_tools_need_vouching(tmp_path):
    from mcp import ClientSession, StdioServerParameters
    from mcp.client.stdio import stdio_client

    program = StdioServerParameters(command=sys.executable, args=["-c", STDIO_SERVER])
    with (tmp_path / "log").open("w") as log, as_of(DAY, on_error="record") as run:
        async with stdio_client(program, log) as streams, ClientSession(*streams) as session:
            await session.initialize()
            assert [tool.name for tool in (await session.list_tools()).tools] == ["quotes"]

            async def quotes():
                return (await session.call_tool("quotes", {})).structured_content["result"]

            assert await pin_tool(quotes, date_key="date")() == [{"date": "2024-05-09", "close": 41.2}]
            assert run.fatal_errors == []
            with pytest.raises(LeakError, match="'quotes' is not pinned"):
                await quotes()
