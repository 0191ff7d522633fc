"""Each tutorial's program runs as written: at a later date, at an earlier one, and then as a replay."""

import inspect

import pytest
from langchain_openai import ChatOpenAI
from llama_index.core import MockEmbedding, Settings
from llama_index.llms.openai import OpenAI

from backsearch import as_of
from tests.support.providers import MARK
from tests.support.service import EARLY, LATE
from tests.tutorials import langchain_programs, llamaindex_programs
from tests.tutorials.model import AnyRole

PROGRAMS = {
    f"{module.__name__.split('.')[-1].removesuffix('_programs')}: {name}": function
    for module in (langchain_programs, llamaindex_programs)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__ and not name.startswith("_")
}


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr("ssl.SSLContext.load_verify_locations", lambda *_, **__: None)
    with AnyRole() as running:
        yield running


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize("name", PROGRAMS)
async def test_a_program_runs_as_written(name, world, service, client, tmp_path, monkeypatch):
    options = {"model": "gpt-4o", "api_key": "unused", "max_retries": 0}
    if name.startswith("langchain"):
        model = ChatOpenAI(base_url=f"{world.url}/v1", **options)
    else:
        model = OpenAI(api_base=f"{world.url}/v1", **options)
        monkeypatch.setattr(Settings, "_llm", model)
        monkeypatch.setattr(Settings, "_embed_model", MockEmbedding(embed_dim=4))

    async def run_at(day, **options):
        world.prompts.clear()
        with as_of(day, cache=tmp_path / "evidence.db", **options) as run:
            answer = PROGRAMS[name](model, client)
            answer = await answer if inspect.isawaitable(answer) else answer
        assert run.evidence
        assert not run.warnings
        assert "trusted" not in {call.pinning for call in run.tool_calls}
        return answer

    await run_at(LATE)
    assert MARK in str(world.prompts)
    answer = await run_at(EARLY)
    assert "held" in str(world.prompts)
    assert MARK not in str(world.prompts)
    searches = len(service.requests)
    assert await run_at(EARLY, offline=True) == answer
    assert (world.prompts, len(service.requests)) == ([], searches)
