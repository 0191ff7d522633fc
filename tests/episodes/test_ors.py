"""The ORS example, served on loopback and driven by OpenReward's own client."""

import asyncio
import json
import socket
import threading

import httpx
import pytest
import uvicorn
from openreward.api.environments.client import AsyncEnvironmentsAPI
from openreward.api.errors import ToolFailed

from tests.episodes.policy import REWARDS, Policy, assert_each_saw_its_own_date, import_example
from tests.support.service import Fault


@pytest.fixture(scope="module")
def served():
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as listener:
        example = import_example("ors_environment", patch)
        server = uvicorn.Server(uvicorn.Config(example.app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield example, f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
async def environment(served):
    async with AsyncEnvironmentsAPI(base_url=served[1], api_key="") as api:
        yield api.get("forecasting")


async def roll_out(environment, task, policy):
    async with environment.session(task) as session, httpx.AsyncClient(timeout=60) as http:
        messages = [{"role": "user", "content": (await session.get_prompt())[0].text}]
        tools = await session.list_tools("openai")
        assert {tool["name"] for tool in tools} == {"backsearch", "backfetch"}
        while True:
            reply = await http.post(f"{policy.url}/chat/completions", json={"messages": messages})
            message = reply.json()["choices"][0]["message"]
            if message["content"]:
                return (await session.call_terminal_tool(message["content"])).reward
            call = message["tool_calls"][0]["function"]
            output = await session.call_tool(call["name"], json.loads(call["arguments"]))
            messages += [message, {"role": "tool", "content": output.blocks[0].text}]


async def test_sessions_at_once_keep_their_dates_and_get_their_rewards(environment):
    tasks = await environment.list_tasks("train")
    assert {key for task in tasks for key in task.task_spec} == {"id", "as_of"}
    with Policy() as policy:
        rewards = await asyncio.gather(*(roll_out(environment, task, policy) for task in tasks))
    assert rewards == pytest.approx([REWARDS[task.task_spec["id"]] for task in tasks])
    assert_each_saw_its_own_date(policy)


async def test_an_outage_ends_the_session_with_no_reward(served, environment, service, monkeypatch):
    service.choose_fault = lambda received: Fault(503)
    monkeypatch.setattr(served[0], "client", service.client(retry_timeout=0))
    task = (await environment.list_tasks("train"))[0]
    with Policy() as policy, pytest.raises(ToolFailed, match="503"):
        await roll_out(environment, task, policy)
