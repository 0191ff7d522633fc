"""`CachedLLM` and model usage, on the real `OpenAILike` client."""

import asyncio
import copy
import gc
import pickle
import random
import weakref
from contextlib import suppress

import pytest
from llama_index.core import PromptTemplate
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.callbacks import CallbackManager, TokenCountingHandler
from llama_index.core.llms import ChatMessage, CompletionResponse, MockLLM
from llama_index.core.llms.callbacks import llm_completion_callback
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.tools import FunctionTool
from pydantic import BaseModel, ValidationError

from backsearch import CacheMissError, ConfigurationError, as_of
from llama_index_backsearch import BackSearchRetriever, BackSearchToolSpec, CachedLLM, trust_tool
from tests.replay.models import (
    MODEL,
    MODEL_KEY,
    PRICE,
    Percent,
    list_price,
    openai_like,
    stall_after_one_event,
)
from tests.support.llamaindex_model import ScriptedLLM
from tests.support.service import EARLY, Fault

HELLO = [ChatMessage(content="Hello")]
QUESTION = PromptTemplate("Will {what} rise?")


@pytest.fixture
def pair(server, file):
    """Makes an LLM that records and one that replays, with another key."""

    def make(**options):
        recording = CachedLLM(openai_like(server.url, **options), cache=file)
        other = openai_like(server.url, api_key="none", timeout=3, **options)
        return recording, CachedLLM(other, cache=file, offline=True)

    return make


@pytest.mark.parametrize("streaming", [True, False])
async def test_an_agent_replays_though_its_parallel_calls_finish_in_another_order(server, pair, streaming):
    def tool(name, delay):
        async def look(topic: str) -> str:
            await asyncio.sleep(delay)
            return f"{name} on {topic}"

        return trust_tool(FunctionTool.from_defaults(async_fn=look, name=name))

    answers, runs = [], []
    for llm, delays in zip(pair(), [(0, 0.2), (0.2, 0)], strict=True):
        agent = FunctionAgent(llm=llm, tools=list(map(tool, "ab", delays)), streaming=streaming)
        with as_of(EARLY) as run:
            answers.append(str(await agent.run("Will it rise?")))
        runs.append(run)
    assert "Probability" in answers[0]
    assert answers[0] == answers[1]
    assert [(run.usage.model_calls, run.usage.model_cost) for run in runs] == [(2, 2 * PRICE), (0, 0)]
    assert [list(run.models) for run in runs] == [[MODEL]] * 2
    assert [each["role"] for each in server.requests[-1].body["messages"]][-2:] == ["tool", "tool"]


@pytest.mark.parametrize("agent", [FunctionAgent, ReActAgent])
async def test_a_custom_llm_replays_in_each_kind_of_agent(client, file, agent):
    tools, scripted = BackSearchToolSpec(client=client).to_tool_list(), ScriptedLLM()
    with as_of(EARLY) as run:
        answers = [
            str(await agent(llm=CachedLLM(scripted, file), tools=tools).run("News?")) for _ in range(2)
        ]
    assert "held its rate" in answers[0]
    assert answers[0] == answers[1]
    assert len(scripted.prompts) == run.usage.model_calls == 2


@pytest.mark.parametrize("options", [{}, {"streaming": True}, {"output_cls": Percent}])
def test_a_query_engine_replays(server, client, pair, options):
    retriever = BackSearchRetriever(client=client)
    with as_of(EARLY) as run:
        engines = [RetrieverQueryEngine.from_args(retriever, llm=llm, **options) for llm in pair()]
        first, second = (str(engine.query("Will it rise?")) for engine in engines)
    assert "robability" in first
    assert first == second
    assert run.usage.model_calls == len(server.requests) == 1


async def test_streamed_and_whole_calls_share_a_reply(server, pair):
    recording, replaying = pair()
    text = "".join(each.delta for each in recording.stream_chat(HELLO))
    assert text == replaying.chat(HELLO).message.content == (await replaying.achat(HELLO)).message.content
    text = (await recording.acomplete("Hello")).text
    assert [each.delta for each in replaying.stream_complete("Hello")] == [text]
    assert [each.delta async for each in await replaying.astream_complete("Hello")] == [text]
    assert len(server.requests) == 2


@pytest.mark.parametrize("native", [True, False])
async def test_structured_output_is_asked_for_as_without_the_cache_and_replays(server, pair, native):
    recording, replaying = pair(should_use_structured_outputs=native, system_prompt="Be brief.")
    recording.llm.structured_predict(Percent, QUESTION, what="it")
    first = recording.structured_predict(Percent, QUESTION, what="it")
    assert server.requests[0].body == server.requests[1].body
    assert 1 <= first.probability <= 99
    assert replaying.structured_predict(Percent, QUESTION, what="it") == first
    assert list(replaying.stream_structured_predict(Percent, QUESTION, what="it")) == [first]
    with as_of(EARLY) as run:
        replies = [(await llm.as_structured_llm(Percent).achat(HELLO)).raw for llm in (recording, replaying)]
    assert replies[0] == replies[1]
    assert (run.usage.model_calls, run.usage.model_cost) == (1, PRICE)


def test_structured_output_that_did_not_parse_replays_as_the_same_failure(pair):
    class Other(BaseModel):
        reason: str

    for llm in pair(should_use_structured_outputs=True):
        with pytest.raises(ValidationError, match="reason"):
            llm.structured_predict(Other, QUESTION, what="it")


async def test_structured_output_straight_from_the_provider_replays(file):
    class Direct(MockLLM):
        def structured_predict(self, output_cls, prompt, llm_kwargs=None, **prompt_args):
            return output_cls(probability=random.random())

    class Plain(BaseModel):
        probability: float

    recording, replaying = CachedLLM(Direct(), file), CachedLLM(Direct(), file, offline=True)
    first = recording.structured_predict(Plain, QUESTION, what="it")
    assert await replaying.astructured_predict(Plain, QUESTION, what="it") == first
    with pytest.raises(CacheMissError):
        replaying.structured_predict(Plain, QUESTION, what="the rate")
    with pytest.raises(ConfigurationError, match="Percent cannot be cached"):
        recording.structured_predict(Percent, QUESTION, what="it")


async def test_identical_streams_at_once_all_get_the_stored_reply(server, pair):
    async def read(llm):
        return "".join([each.delta async for each in await llm.astream_chat(HELLO)])

    recording, replaying = pair()
    server.delay = 0.3
    with as_of(EARLY) as run:
        assert set(await asyncio.gather(*(read(recording) for _ in range(4)))) == {await read(replaying)}
    assert run.usage.model_calls == len(server.requests) > 1


def test_a_changed_setting_is_a_new_call(server, pair):
    recording, _ = pair()
    first = recording.complete("Hello").text
    recording.llm.temperature = 0.9
    assert recording.complete("Hello").text != first


def test_a_swallowed_miss_fails_the_block(server, pair):
    with pytest.raises(CacheMissError, match=MODEL), as_of(EARLY), suppress(Exception):
        pair()[1].stream_chat(HELLO)
    assert server.requests == []


def test_it_holds_no_key_and_survives_copying(server, file, pair):
    recording, replaying = pair()
    text = recording.complete("Hello").text
    assert MODEL_KEY.encode() not in file.read_bytes()
    for other in (copy.deepcopy(replaying), pickle.loads(pickle.dumps(replaying))):
        assert other.offline
        assert other.complete("Hello").text == text


def test_callbacks_reach_the_llm_inside(pair):
    llm, counter = pair()[0], TokenCountingHandler(tokenizer=str.split)
    llm.callback_manager = CallbackManager([counter])
    llm.chat(HELLO)
    assert counter.total_llm_token_count == 1100


def test_what_cannot_be_wrapped_is_refused(file):
    with pytest.raises(ConfigurationError, match="Wrap the plain LLM first"):
        CachedLLM(MockLLM().as_structured_llm(Percent), file)
    with pytest.raises(ConfigurationError, match="takes a LlamaIndex LLM, not str"):
        CachedLLM("gpt-4o", file)


async def test_every_block_counts_calls_with_no_cache(server):
    llm = openai_like(server.url)
    llm.complete("Outside any block")
    with as_of(EARLY) as run:
        llm.complete("Hello")
        await llm.achat(HELLO)
        list(zip(llm.stream_chat(HELLO), llm.stream_chat(HELLO), strict=True))
        read_later = await llm.astream_complete("Hello")
    assert [each async for each in read_later]
    usage = run.usage
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens) == (5, 5000, 500)
    assert usage.model_cost == 5 * PRICE


def test_counting_keeps_no_finished_block_alive():
    with as_of(EARLY) as run:
        MockLLM().chat(HELLO)
    finished = weakref.ref(run)
    del run
    gc.collect()
    assert finished() is None


async def test_an_llm_built_in_layers_counts_each_call_once():
    llm = MockLLM()
    with as_of(EARLY) as run:
        llm.chat(HELLO)
        await llm.achat(HELLO)
        assert list(llm.stream_chat(HELLO))
        assert [each async for each in await llm.astream_chat(HELLO)]
    assert (run.usage.model_calls, run.usage.model_cost) == (4, None)


def test_streams_with_no_token_counts_have_an_unknown_cost_and_refused_calls_none(server):
    server.faults.append(Fault(400, {}, {"connection": "close"}))
    with as_of(EARLY, on_error="record") as refused, pytest.raises(Exception, match="400"):
        openai_like(server.url).chat(HELLO)
    with as_of(EARLY) as uncounted:
        list(openai_like(server.url, additional_kwargs={}).stream_chat(HELLO))
    stall_after_one_event(server)
    with as_of(EARLY) as abandoned:
        stream = openai_like(server.url).stream_chat(HELLO)
        next(stream)
        stream.close()
        del stream
        gc.collect()  # the oldest LlamaIndex leaves the connection to the garbage collector
    seen = [(run.usage.model_calls, run.usage.model_cost) for run in (refused, uncounted, abandoned)]
    assert seen == [(0, 0), (1, None), (1, None)]


@pytest.mark.parametrize(
    ("raw", "cost"),
    [
        (
            {
                "model": "claude-sonnet-4-5",
                "usage": {"input_tokens": 200, "cache_read_input_tokens": 800, "output_tokens": 100},
            },
            list_price("claude-sonnet-4-5", cached=800),
        ),
        (
            {
                "model_version": "gemini-2.5-pro",
                "usage_metadata": {
                    "prompt_token_count": 1000,
                    "candidates_token_count": 40,
                    "thoughts_token_count": 60,
                },
            },
            list_price("gemini-2.5-pro"),
        ),
    ],
)
def test_other_providers_spellings_are_read(raw, cost):
    class Provider(MockLLM):
        @llm_completion_callback()
        def complete(self, prompt, formatted=False, **options):
            return CompletionResponse(text="Yes", raw=raw)

    with as_of(EARLY) as run:
        Provider().chat(HELLO)
    assert (run.usage.model_calls, run.usage.input_tokens, run.usage.output_tokens) == (1, 1000, 100)
    assert run.usage.model_cost == cost
