"""The manual's recipes for FastAPI and Pydantic AI, run as written with the real packages."""

import asyncio
from pathlib import Path

import httpx
import pytest
from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from backsearch import AuthenticationError
from tests.support.model_server import ModelServer
from tests.support.service import EARLY, EARLY_PAGE, LATE, LATE_PAGE, Fault, dates_in
from tests.test_docs import PYTHON_BLOCK

MANUAL = Path(__file__).parent.parent / "docs" / "other-agents.md"


def recipe(package, client):
    (block,) = (block for block in PYTHON_BLOCK.findall(MANUAL.read_text()) if f"from {package} " in block)
    names = {"client": client}
    exec(block, names)
    return names


async def test_each_web_request_keeps_its_date(client, service):
    """Requests at two dates overlap. A failed search is a 500, and a missing date is refused."""
    service.delay = 0.02
    transport = httpx.ASGITransport(recipe("fastapi", client)["app"], raise_app_exceptions=False)
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:

        def get(question, **day):
            return http.get("/sources", params={"question": question, **day})

        replies = await asyncio.gather(*(get("rate", day=day) for day in [EARLY, LATE] * 4))
        service.faults.append(Fault(401))
        statuses = [(await get("oil", day=EARLY)).status_code, (await get("oil")).status_code]
    early, late = [EARLY_PAGE["url"]], [LATE_PAGE["url"], EARLY_PAGE["url"]]
    assert [reply.json() for reply in replies] == [early, late] * 4
    assert statuses == [500, 422]


async def test_a_pydantic_ai_agent_is_pinned(client, service):
    """The model is told the date and cannot move it, and a refused key stops the run."""
    ask = recipe("pydantic_ai", client)["ask"]
    calls = [("backsearch", {"query": "rate", "as_of": LATE}), ("backfetch", {"url": LATE_PAGE["url"]})]
    with ModelServer(calls) as server:
        async with AsyncOpenAI(base_url=server.url, api_key="unused") as connection:
            model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=connection))
            answer = await ask(model, "Well?", EARLY)
            service.choose_fault = lambda received: Fault(401)
            with pytest.raises(AuthenticationError):
                await ask(model, "Well?", "2026-01-20")
    assert (dates_in(answer), EARLY_PAGE["url"] in answer) == ({EARLY}, True)
    assert EARLY in server.requests[0].body["messages"][0]["content"]
