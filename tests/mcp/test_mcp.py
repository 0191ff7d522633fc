"""`backsearch mcp` as a process, with real clients. These need their own environment: make test-mcp

The SDK is imported inside the tests, since the default environment cannot hold it.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import aclosing, contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, LATE_PAGE, Fault, dates_in

pytestmark = pytest.mark.mcp

COMMAND = [sys.executable, "-m", "backsearch", "mcp"]
SEARCH = "backsearch", {"query": "rate"}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
ACCEPT = {"accept": "application/json, text/event-stream"}


@pytest.fixture(autouse=True)
def hosted_source(clean_environment, service, monkeypatch):
    monkeypatch.setenv("OPENREWARD_API_KEY", KEY)
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")


def over_stdio(*arguments):
    from mcp import Client, StdioServerParameters

    return Client(
        StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], *arguments], env=dict(os.environ))
    )


@contextmanager
def over_http(*arguments):
    command = [*COMMAND, "--http", "--port", "0", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://[^/]+", server.stdout.readline())[0]
        finally:
            server.terminate()


def shown(result):
    assert result.structured_content is None
    return json.loads(result.content[0].text)


def entries(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


async def test_stdio_is_pinned_and_the_model_cannot_move_the_date(tmp_path):
    async with over_stdio("--as-of", EARLY, "--log", str(log := tmp_path / "calls.jsonl")) as client:
        search, fetch = (await client.list_tools()).tools
        found = await client.call_tool("backsearch", {"query": "rate", "as_of": LATE, "k": "3"})
        missing = await client.call_tool("backfetch", {"url": LATE_PAGE["url"]})
        narrowed = await client.call_tool(
            *SEARCH, meta={"backsearch/as_of": "2026-01-12", "backsearch/run": 7}
        )
        widened = await client.call_tool(*SEARCH, meta={"backsearch/as_of": LATE})
        assert EARLY in client.instructions
    assert (search.name, fetch.name, search.annotations.read_only_hint) == ("backsearch", "backfetch", True)
    assert "as_of" not in search.input_schema["properties"]
    assert [shown(each)["as_of"] for each in (found, narrowed, widened)] == [EARLY, "2026-01-12", EARLY]
    assert (found.is_error, missing.is_error) == (False, True)
    logged = entries(log)
    assert [[each["url"] for each in entry["evidence"]] for entry in logged[:2]] == [[EARLY_PAGE["url"]], []]
    assert [(entry["run"], entry["fatal_error"]) for entry in logged[1:3]] == [(None, None), (7, None)]


async def test_a_fatal_error_is_no_empty_result_and_is_logged(service, tmp_path):
    """The model gets neither the service's words nor a later date, and the server goes on."""
    service.faults.extend([Fault(402, {"message": f"empty since {LATE}"}), Fault(200, {"hits": [LATE_PAGE]})])
    async with over_stdio("--as-of", EARLY, "--log", str(log := tmp_path / "calls.jsonl")) as client:
        failed = [await client.call_tool(*SEARCH) for _ in range(2)]
        failed.append(await client.call_tool(*SEARCH, meta={"backsearch/as_of": "03/04/2026"}))
        assert shown(await client.call_tool(*SEARCH))["hits"]
        log.rename(kept := tmp_path / "kept.jsonl")
        log.mkdir()
        failed.append(await client.call_tool(*SEARCH))  # what cannot be recorded is not served
    for result in failed:
        assert result.is_error
        assert "not an empty result" in shown(result)["error"]
        assert not re.search(f"2026|FUTURE|{KEY}", shown(result)["error"])
    kinds = [entry["fatal_error"] and entry["fatal_error"]["type"] for entry in entries(kept)]
    assert kinds == ["BalanceExhaustedError", "LeakError", "CutoffError", None]


async def test_a_call_that_the_host_gives_up_on_is_logged(service, tmp_path):
    service.faults.append(Fault(503, delay=30))
    async with over_stdio("--as-of", EARLY, "--log", str(log := tmp_path / "calls.jsonl")) as client:
        call = asyncio.create_task(client.call_tool(*SEARCH))
        await asyncio.to_thread(service.wait_for, 1)
        call.cancel()
        await asyncio.wait([call])
    assert [entry["fatal_error"]["type"] for entry in entries(log)] == ["CancelledError"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_call_that_the_host_hangs_up_on_is_logged(mode, service, tmp_path):
    from mcp import Client

    async def search(url):
        async with Client(f"{url}/as-of/{EARLY}/mcp", mode=mode) as client:
            await client.call_tool(*SEARCH)

    service.delay = 15
    with over_http("--log", str(log := tmp_path / "calls.jsonl")) as url:
        call = asyncio.create_task(search(url))
        await asyncio.to_thread(service.wait_for, 1)
        call.cancel()
        await asyncio.wait([call])
        async with asyncio.timeout(30):
            while not log.read_text():
                await asyncio.sleep(0.05)
    assert [entry["fatal_error"]["type"] for entry in entries(log)] == ["CancelledError"]


async def test_the_tools_options_and_the_cap_take_effect():
    async with over_stdio("--as-of", LATE, "--max-age-days", "30", "--max-cost", "0.01") as client:
        found = shown(await client.call_tool(*SEARCH))
        refused = shown(await client.call_tool("backsearch", {"query": "oil"}))
    assert [hit["url"] for hit in found["hits"]] == [LATE_PAGE["url"]]
    assert "BudgetExceededError" in refused["error"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_each_host_has_its_own_date(mode, tmp_path):
    from mcp import Client

    async def search(url):
        async with Client(url, mode=mode) as client:
            return shown(await client.call_tool(*SEARCH))

    paths = {
        f"/as-of/{EARLY}/mcp?run=a": EARLY,
        f"/as-of/{LATE}/mcp": LATE,
        f"/as-of/{LATE}/mcp?as_of={EARLY}": EARLY,
        "/as-of/2026-06-01/mcp": LATE,
        "/mcp": LATE,
    }
    with over_http("--as-of", LATE, "--log", str(log := tmp_path / "calls.jsonl")) as url:
        answers = await asyncio.gather(*(search(url + path) for path in paths))
    assert [dates_in(answer) for answer in answers] == [{day} for day in paths.values()]
    assert [entry["as_of"] for entry in entries(log) if entry["run"] == "a"] == [EARLY]


def test_http_refuses_a_missing_date_and_other_hosts(service):
    with over_http() as url, httpx.Client(base_url=url, headers=ACCEPT, trust_env=False) as http:
        dated = f"/as-of/{EARLY}/mcp"
        assert http.post(dated, json=LIST).status_code == 200
        for path, words in (("/mcp", "No date is set"), ("/as-of/soon/mcp", "Cannot use 'soon'")):
            reply = http.post(path, json=LIST)
            assert (reply.status_code, words in reply.json()["error"]["message"]) == (400, True)
        for headers in ({"host": "other.example"}, {"origin": "https://other.example"}):
            assert http.post(dated, json=LIST, headers=headers).status_code == 403
        assert http.post(dated, json={**LIST, "padding": " " * 300_000}).status_code == 413
    assert service.requests == []


def test_http_takes_its_key_in_either_header():
    sent = [{}, {"x-api-key": "wrong"}, {"x-api-key": "secret"}, {"authorization": "Bearer secret"}]
    sent += [{"authorization": "bearer secret"}, {"x-api-key": "secret", "origin": "https://other.example"}]
    with over_http("--api-key", "secret") as url, httpx.Client(headers=ACCEPT, trust_env=False) as http:
        replies = [http.post(f"{url}/as-of/{EARLY}/mcp", json=LIST, headers=headers) for headers in sent]
    assert [reply.status_code for reply in replies] == [401, 401, 200, 200, 200, 403]
    assert replies[0].headers["www-authenticate"].startswith("Bearer")


async def test_a_line_of_the_log_that_was_cut_short_does_not_swallow_the_next(tmp_path):
    (log := tmp_path / "calls.jsonl").write_text('{"time": "2026-')
    async with over_stdio("--as-of", EARLY, "--log", str(log)) as client:
        await client.call_tool(*SEARCH)
    assert json.loads(log.read_text().splitlines()[1])["tool"] == "backsearch"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "No cutoff date"),
        (["--http", "--host", "0.0.0.0"], "needs a key"),
        (["--http", "--tz", "Nowhere"], "--tz"),
        (["--as-of", EARLY, "--log", "."], "directory"),
    ],
)
def test_mistakes_stop_the_server_from_starting(arguments, words, capsys):
    from backsearch._cli import main

    assert main(["mcp", *arguments]) == 1
    assert words in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:.*beta")
async def test_langchains_client(service):
    from langchain.mcp import MCPAdapter

    call = {"type": "tool_call", "name": "backsearch", "args": {"query": "rate"}, "id": "1"}
    service.faults.append(Fault(401))
    with over_http() as url:
        async with MCPAdapter(f"{url}/as-of/{EARLY}/mcp") as adapter:
            search, _ = await adapter.list_tools()
            failed, found = await search.ainvoke(call), await search.ainvoke(call)
    assert (failed.status, "not an empty result" in failed.text) == ("error", True)
    assert (found.status, dates_in(found.text)) == ("success", {EARLY})


async def test_llamaindexs_client(service):
    from llama_index.tools.mcp import BasicMCPClient, McpToolSpec

    service.faults.append(Fault(401))
    with over_http() as url:
        client = BasicMCPClient(f"{url}/as-of/{EARLY}/mcp")
        async with aclosing(client.http_client):
            search, fetch = await McpToolSpec(client).to_tool_list_async()
            failed, found = await search.acall(query="rate"), await search.acall(query="rate")
            page = await fetch.acall(url=EARLY_PAGE["url"])
    assert "not an empty result" in failed.content
    assert (dates_in(found.content), EARLY_PAGE["text"] in page.content) == ({EARLY}, True)


async def test_the_manuals_lines_for_a_desktop_client():
    manual = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
    settings = json.loads(re.search(r'```json\n(\{\n  "mcpServers".*?)```', manual, re.DOTALL)[1])
    command, *arguments = settings["mcpServers"]["backsearch"]["args"]
    assert command == "mcp"
    async with over_stdio(*arguments) as client:
        assert shown(await client.call_tool("backsearch", {"query": "policy rate"}))["hits"]
