"""Each call is counted once, at its provider's price. Prices change, so the tests hold none of their own."""

import asyncio
import json

import httpx
import pytest
from genai_prices import Usage, calc_price
from llama_index.core import PromptTemplate
from llama_index.core.llms import ChatMessage
from llama_index.llms.openai import OpenAIResponses

from backsearch import as_of
from backsearch._replay.usage import count_reply
from backsearch.tools import ModelCall
from tests.replay.models import MODEL, MODEL_KEY, PRICE, Percent, chat_openai, openai_like
from tests.support.langchain_model import ScriptedChatModel
from tests.support.service import EARLY, Fault

CLAUDE, ON_BEDROCK = "claude-sonnet-4-5", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
OPENAI = {"prompt_tokens": 1000, "completion_tokens": 100}
RESPONSES = {"input_tokens": 1000, "output_tokens": 100}
WRITTEN = {
    "input_tokens": 200,
    "cache_creation_input_tokens": 800,
    "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 800},
}
COMPACTION, LAST_STEP = {"input_tokens": 900, "output_tokens": 70}, {"input_tokens": 100, "output_tokens": 30}
GEMINI = {"promptTokenCount": 1000, "candidatesTokenCount": 40, "thoughtsTokenCount": 60}


def price(model, seller=None, tier=None, output_tokens=100, **more):
    usage = Usage(input_tokens=1000, output_tokens=output_tokens, **more)
    context = tier and {"service_tier": tier}
    return calc_price(usage, model, provider_id=seller, price_context=context).total_price


def reply(body):
    if isinstance(body, dict):
        return Fault(200, {"message": {}, **body}, {"connection": "close"})
    events = "".join(f"data: {json.dumps(event)}\n\n" for event in body).encode()
    return Fault(200, events, {"connection": "close", "content-type": "text/event-stream"})


FLEX = price("gpt-5", tier="flex")
FOR_AN_HOUR = price(CLAUDE, cache_write_tokens=800, cache_write_1h_tokens=800)
CASES = {
    "flex": ("chat/completions", "gpt-5", {"service_tier": "flex", "usage": OPENAI}, FLEX),
    "the reply's name": ("chat/completions", "my-deployment", {"model": MODEL, "usage": OPENAI}, PRICE),
    "the name asked for": ("chat/completions", MODEL, {"model": "ours", "usage": OPENAI}, PRICE),
    "no price": ("chat/completions", "ours", {"model": "ours", "usage": OPENAI}, None),
    "openrouter": (
        "chat/completions",
        "anthropic/claude-sonnet-4.5",
        {"usage": OPENAI},
        price("anthropic/claude-sonnet-4.5", "openrouter"),
    ),
    "responses stream": (
        "responses",
        "gpt-5",
        [
            {"type": "response.created", "response": {"usage": None, "service_tier": "auto"}},
            {"type": "response.completed", "response": {"usage": RESPONSES, "service_tier": "flex"}},
        ],
        FLEX,
    ),
    "cache write": ("messages", CLAUDE, {"usage": {**WRITTEN, "output_tokens": 100}}, FOR_AN_HOUR),
    "cache write in a stream": (
        "messages",
        CLAUDE,
        [
            {"type": "message_start", "message": {"usage": {**WRITTEN, "output_tokens": 1}}},
            {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 100}},
            {"type": "message_stop"},
        ],
        FOR_AN_HOUR,
    ),
    "compaction": (
        "messages",
        CLAUDE,
        {
            "usage": {
                **LAST_STEP,
                "iterations": [{"type": "compaction", **COMPACTION}, {"type": "message", **LAST_STEP}],
            }
        },
        price(CLAUDE),
    ),
    "gemini": (
        "models/gemini-2.5-pro:generateContent",
        "",
        {"usageMetadata": GEMINI},
        price("gemini-2.5-pro"),
    ),
    "bedrock": (
        f"model/{ON_BEDROCK}/converse",
        "",
        {"usage": {"inputTokens": 1000, "outputTokens": 100}},
        price(ON_BEDROCK, "aws"),
    ),
    "ollama": ("api/chat", "ours", {"prompt_eval_count": 1000, "eval_count": 100, "done": True}, None),
}


@pytest.fixture(scope="module")
def http():
    with httpx.Client(verify=False) as client:
        yield client


@pytest.mark.parametrize(("path", "model", "body", "cost"), CASES.values(), ids=CASES)
def test_a_reply_is_priced_by_its_own_usage(server, http, path, model, body, cost):
    server.faults.append(reply(body))
    with as_of(EARLY) as run:
        http.post(f"{server.url}/{path}", json={"model": model, "messages": [], "contents": [], "input": ""})
    usage = run.usage
    assert (usage.model_calls, usage.input_tokens, usage.output_tokens) == (1, 1000, 100)
    assert usage.model_cost == cost


def test_the_tier_and_the_cache_change_the_price():
    assert price("gpt-5") > FLEX
    assert price(CLAUDE, cache_write_tokens=800) < FOR_AN_HOUR


def test_an_embedding_is_priced_but_is_no_language_model(server, http):
    model = "text-embedding-3-small"
    server.faults.append(reply({"model": model, "usage": {"prompt_tokens": 1000}}))
    with as_of(EARLY) as run:
        http.post(f"{server.url}/embeddings", json={"model": model, "input": "Hello"})
    assert (run.usage.model_cost, run.models) == (price(model, "openai", output_tokens=0), [])


def test_a_resellers_host_has_its_own_price():
    with as_of(EARLY) as run:
        url = "https://api.groq.com/openai/v1/chat/completions"
        count_reply({"usage": OPENAI}, [("openai", "chat")], ["openai/gpt-oss-120b"], url)
    assert (
        run.usage.model_cost
        == price("openai/gpt-oss-120b", "groq")
        != price("openai/gpt-oss-120b", "openrouter")
    )


def test_a_model_call_around_an_sdk_is_not_counted_twice(server, http):
    with as_of(EARLY) as run:
        call = ModelCall(MODEL)
        http.post(f"{server.url}/chat/completions", json={"model": MODEL, "messages": []})
        call.record(input_tokens=1000, output_tokens=100)
        ModelCall(MODEL).record(input_tokens=1000, output_tokens=100)
    assert (run.usage.model_calls, run.usage.model_cost) == (2, 2 * PRICE)


async def test_models_on_the_wire_and_in_the_process_are_each_counted_once(server):
    remote, local = chat_openai(server.url, stream_usage=True), ScriptedChatModel(calls=[])
    with as_of(EARLY) as run:
        await asyncio.gather(remote.ainvoke("One"), local.ainvoke("Two"), remote.abatch(["Three", "Four"]))
        assert [each async for each in remote.astream("Five")]
        local.invoke("Six")
    assert (run.usage.model_calls, run.usage.input_tokens) == (6, 4000)


async def test_a_stream_that_another_task_began_is_counted_once(server):
    with as_of(EARLY) as run:
        stream = await asyncio.create_task(openai_like(server.url).astream_chat([ChatMessage(content="Hi")]))
        assert [each async for each in stream]
    assert (run.usage.model_calls, run.usage.model_cost) == (1, PRICE)


def test_structured_predict_is_counted(server):
    content = [{"type": "output_text", "text": '{"probability": 0.5}', "annotations": []}]
    output = [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]
    server.faults.append(reply({"id": "r", "model": MODEL, "output": output, "usage": RESPONSES}))
    llm = OpenAIResponses(model=MODEL, api_base=server.url, api_key=MODEL_KEY, max_retries=0)
    with as_of(EARLY) as run:
        assert llm.structured_predict(Percent, PromptTemplate("Will it rise?")).probability == 50
    assert (run.usage.model_calls, run.usage.model_cost) == (1, PRICE)
