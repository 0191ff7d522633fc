"""`ModelCache` and model usage, on the real `ChatOpenAI` client."""

import asyncio
import pickle
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from pydantic import Field, create_model

from backsearch import BackSearchWarning, CacheMissError, ConfigurationError, as_of
from langchain_backsearch import BackSearchToolkit, ModelCache
from tests.replay.models import (
    MODEL,
    MODEL_KEY,
    PRICE,
    Percent,
    chat_openai,
    list_price,
    stall_after_one_event,
)
from tests.support.langchain_model import ScriptedChatModel
from tests.support.service import EARLY, Fault


@pytest.fixture
def recording(server, file):
    return chat_openai(server.url, cache=ModelCache(file), include_response_headers=True)


@pytest.fixture
def replaying(server, file, recording):
    cache = ModelCache(file, offline=True)
    return chat_openai(server.url, cache=cache, api_key="none", timeout=3, include_response_headers=True)


async def run_agent(agent, how):
    question = {"messages": "Will it rise?"}
    if how == "invoke":
        return agent.invoke(question)
    if how == "ainvoke":
        return await agent.ainvoke(question)
    return [state for mode, state in agent.stream(question, stream_mode=["messages", "values"])][-1]


@pytest.mark.parametrize("how", ["invoke", "ainvoke", "stream"])
async def test_an_agent_with_parallel_calls_replays_at_once(server, client, recording, replaying, how):
    tools, transcripts, runs = BackSearchToolkit(client=client).get_tools(), [], []
    for model in (recording, recording, replaying):
        with as_of(EARLY) as run:
            messages = (await run_agent(create_agent(model, tools), how))["messages"]
        transcripts.append([(each.content, getattr(each, "tool_calls", None)) for each in messages])
        runs.append(run)
    assert len(transcripts[0]) == 5
    assert transcripts[0] == transcripts[1] == transcripts[2]
    assert [run.usage.model_calls for run in runs] == [2, 0, 0]
    assert [list(run.models) for run in runs] == [[MODEL]] * 3
    assert runs[2].usage.model_cost == 0
    assert len(server.requests) == 2


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_structured_output_replays(server, recording, replaying, method):
    first = recording.with_structured_output(Percent, method=method).invoke("Will it rise?")
    assert 1 <= first.probability <= 99
    assert replaying.with_structured_output(Percent, method=method).invoke("Will it rise?") == first


def test_a_changed_schema_or_setting_is_a_new_call(server, recording):
    for description in ("How likely", "How unlikely", "How likely"):
        schema = create_model("Forecast", probability=(float, Field(description=description)))
        recording.with_structured_output(schema).invoke("Will it rise?")
    assert len(server.requests) == 2
    replies = [recording.model_copy(update={"temperature": each}).invoke("Hello").text for each in (0, 1, 0)]
    assert replies[0] == replies[2] != replies[1]


def test_models_that_langchain_describes_alike_are_told_apart(file):
    class Local(ScriptedChatModel):
        model: str

    small, large = (Local(model=name, cache=ModelCache(file)) for name in ("small", "large"))
    for model in (small, large, small):
        model.invoke([HumanMessage("Hello", id=model.model + str(len(model.prompts)))])
    assert (len(small.prompts), len(large.prompts)) == (1, 1)


async def test_identical_calls_at_once_all_get_the_stored_reply(server, recording, replaying):
    server.delay = 0.3
    with as_of(EARLY) as run:
        replies = await asyncio.gather(*(recording.ainvoke("Hello") for _ in range(4)))
        assert {reply.text for reply in replies} == {replaying.invoke("Hello").text}
    assert run.usage.model_calls == len(server.requests) > 1


def test_a_miss_fails_the_block_through_a_fallback(server, replaying):
    with pytest.raises(CacheMissError, match=MODEL), as_of(EARLY):
        assert replaying.with_fallbacks([RunnableLambda(lambda _: "50%")]).invoke("Hello") == "50%"
    assert server.requests == []


async def test_a_direct_stream_warns_and_is_refused_offline(server, recording, replaying):
    with pytest.raises(CacheMissError, match="disable_streaming"), as_of(EARLY), suppress(CacheMissError):
        list(replaying.stream("Hello"))
    with pytest.raises(CacheMissError):
        await anext(replaying.astream("Hello"))
    with pytest.raises(CacheMissError):
        replaying.stream_events("Hello", version="v3")
    assert server.requests == []
    with pytest.warns(BackSearchWarning, match="not recorded"):
        assert len(list(recording.stream("Hello"))) > 1


def test_a_stream_is_cached_with_streaming_disabled(server, file):
    model = chat_openai(server.url, cache=ModelCache(file), disable_streaming=True)
    assert [each.text for each in model.stream("Hello")] == [each.text for each in model.stream("Hello")]


def test_it_works_as_the_global_cache(server, file):
    set_llm_cache(ModelCache(file))
    try:
        assert (
            chat_openai(server.url).invoke("Hello").text
            == chat_openai(server.url, timeout=9).invoke("Hello").text
        )
    finally:
        set_llm_cache(None)


def test_text_models_are_cached_too(file):
    model = FakeListLLM(responses=["one", "two"], cache=ModelCache(file))
    assert [model.invoke("Hello"), model.invoke("Hello")] == ["one", "one"]
    with pytest.raises(CacheMissError):
        list(FakeListLLM(responses=["one"], cache=ModelCache(file, offline=True)).stream("Hello"))


def test_the_file_holds_no_key_or_header_and_is_never_cleared(server, file, recording):
    reply = server.answer("", {"model": MODEL, "messages": []})
    server.faults.append(Fault(200, reply.body, {**reply.headers, "set-cookie": "session=private"}))
    recording.invoke("Hello")
    assert MODEL_KEY.encode() not in file.read_bytes()
    assert b"private" not in file.read_bytes()
    with pytest.raises(ConfigurationError, match="never cleared"):
        pickle.loads(pickle.dumps(recording.cache)).clear()


async def test_every_block_counts_calls_with_no_cache(server):
    model = chat_openai(server.url, stream_usage=True)
    model.invoke("Outside any block")
    with as_of(EARLY) as outer:
        model.batch(["One", "Two"])
        with as_of(EARLY) as inner:
            await model.ainvoke("Three")
            list(model.stream("Four"))
    assert (inner.usage.model_calls, inner.usage.model_cost) == (2, 2 * PRICE)
    usage = outer.usage
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens) == (4, 4000, 400)
    assert (usage.model_cost, usage.cost) == (4 * PRICE, 0)


def test_the_providers_prompt_cache_is_priced(server):
    reply = server.answer("", {"model": MODEL, "messages": []})
    reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": 800}
    server.faults.append(reply)
    with as_of(EARLY) as run:
        chat_openai(server.url).invoke("Hello")
    assert 0 < run.usage.model_cost == list_price(MODEL, cached=800) < PRICE


def abandon_a_stream(server):
    stall_after_one_event(server)
    stream = chat_openai(server.url, stream_usage=True).stream("Hello")
    next(stream)
    stream.close()


@pytest.mark.parametrize(
    "call",
    [
        lambda server: chat_openai(server.url, model="our-own-model").invoke("Hello"),
        lambda server: list(chat_openai(server.url, stream_usage=False).stream("Hello")),
        abandon_a_stream,
    ],
    ids=["no price", "no token counts", "abandoned"],
)
def test_an_unknown_cost_is_never_zero(server, call):
    with as_of(EARLY) as run:
        call(server)
        chat_openai(server.url).invoke("Hello")
    assert (run.usage.model_calls, run.usage.model_cost) == (2, None)


def test_refused_calls_and_hits_in_other_caches_are_not_counted(server):
    model = chat_openai(server.url, cache=InMemoryCache())
    server.faults.append(Fault(429, {}, {"connection": "close"}))
    with as_of(EARLY) as run:
        with pytest.raises(Exception, match="429"):
            model.invoke("Hello")
        model.invoke("Hello")
        model.invoke("Hello")
    assert (run.usage.model_calls, run.usage.model_cost) == (1, PRICE)
