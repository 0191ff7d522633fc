"""`as_of(cache=)` records and replays what real SDKs send to a model."""

import asyncio
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import aiohttp
import anthropic
import curl_cffi
import httpx
import ollama
import openai
import pytest
from google import genai

from backsearch import BackSearchWarning, CacheMissError, as_of
from backsearch._replay import name_run
from tests.replay.models import MODEL, MODEL_KEY, chat_openai, stall_after_one_event
from tests.support.providers import World
from tests.support.service import EARLY, LATE, Fault

HELLO = [{"role": "user", "content": "Will it rise?"}]
CLOSE = {"connection": "close"}


def sdk(server, key=MODEL_KEY, kind=openai.OpenAI, **options):
    return kind(**{"base_url": server.url, "api_key": key, "max_retries": 0, **options})


def ask(client, messages=HELLO, **options):
    return (
        client.chat.completions.create(model=MODEL, messages=messages, **options).choices[0].message.content
    )


def words(client):
    for chunk in client.chat.completions.create(model=MODEL, messages=HELLO, stream=True):
        yield chunk.choices[0].delta.content or ""


def gemini(world, key):
    return genai.Client(api_key=key, http_options={"base_url": world.url})


async def through_aiohttp(world, key, **options):
    body = {"model": MODEL, "messages": HELLO, **options}
    async with aiohttp.ClientSession() as session:
        async with session.post(f"{world.url}/chat/completions?api-key={key}", json=body) as response:
            return [line async for line in response.content]


CLAUDE = {"model": "claude", "max_tokens": 9, "messages": HELLO}
CALLS = {
    "chat": lambda world, key: ask(sdk(world, key)),
    "chat stream": lambda world, key: list(words(sdk(world, key))),
    "responses": lambda world, key: sdk(world, key).responses.create(model=MODEL, input="Hi").output_text,
    "responses stream": lambda world, key: [
        event.to_dict() for event in sdk(world, key).responses.create(model=MODEL, input="Hi", stream=True)
    ],
    "embeddings": lambda world, key: sdk(world, key).embeddings.create(model="e", input=["a", "b"]).to_dict(),
    "anthropic": lambda world, key: sdk(world, key, anthropic.Anthropic).messages.create(**CLAUDE).to_dict(),
    "anthropic stream": lambda world, key: [
        event.to_dict()
        for event in sdk(world, key, anthropic.Anthropic).messages.create(**CLAUDE, stream=True)
    ],
    "gemini": lambda world, key: (
        (client := gemini(world, key)) and client.models.generate_content(model="g", contents="Hi").text
    ),
    "ollama stream": lambda world, key: [
        each.message.content for each in ollama.Client(world.url).chat("llama", HELLO, stream=True)
    ],
    "aiohttp": lambda world, key: asyncio.run(through_aiohttp(world, key)),
    "aiohttp stream": lambda world, key: asyncio.run(through_aiohttp(world, key, stream=True)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_replays_online_and_offline_with_another_key(file, call):
    with World() as world:
        world.compresses = True
        with as_of(EARLY, cache=file) as recording:
            recorded = call(world, MODEL_KEY)
        with as_of(EARLY, cache=file):
            assert call(world, "a-colleagues-key") == recorded
    with as_of(EARLY, cache=file, offline=True) as replay:
        assert call(world, "none") == recorded
    assert (len(world.prompts), recording.usage.model_calls, replay.usage.model_calls) == (1, 1, 0)
    assert replay.models == recording.models
    assert MODEL_KEY.encode() not in file.read_bytes()


def test_the_environment_is_the_same_switch(server, file, monkeypatch):
    monkeypatch.setenv("BACKSEARCH_CACHE", str(file))
    with as_of(EARLY):
        recorded = ask(sdk(server))
    monkeypatch.setenv("BACKSEARCH_OFFLINE", "1")
    with as_of(EARLY):
        assert ask(sdk(server)) == recorded
    monkeypatch.delenv("BACKSEARCH_CACHE")
    with pytest.raises(CacheMissError, match="no file to replay"), as_of(EARLY):
        ask(sdk(server))
    assert len(server.requests) == 1


async def test_one_prompt_asked_five_times_gets_five_replies(server, file):
    async def five(**options):
        async with sdk(server, kind=openai.AsyncOpenAI) as client, as_of(EARLY, cache=file, **options):
            calls = (client.chat.completions.create(model=MODEL, messages=HELLO) for _ in range(5))
            return sorted(each.choices[0].message.content for each in await asyncio.gather(*calls))

    recorded = await five()
    assert len(set(recorded)) == 5
    assert await five() == await five(offline=True) == recorded
    with pytest.raises(CacheMissError, match="fewer than 6 times"), as_of(EARLY, cache=file, offline=True):
        assert [ask(sdk(server)) for _ in range(6)]
    assert len(server.requests) == 5


def test_each_date_and_nested_sample_has_its_own_reply_in_threads_too(server, file):
    def in_a_thread(client):
        replies = []
        thread = threading.Thread(target=lambda: replies.append(ask(client)))
        thread.start()
        thread.join()
        return replies[0]

    def run(**options):
        client, replies = sdk(server), []
        with ThreadPoolExecutor(1) as pool:
            for day, outer, inner in [
                (EARLY, 0, 0),
                (EARLY, 0, 1),
                (EARLY, 1, 0),
                (EARLY, 1, 1),
                (LATE, 0, 0),
            ]:
                with as_of(day, sample=outer, cache=file, **options), as_of(day, sample=inner):
                    replies += [pool.submit(ask, client).result(), in_a_thread(client)]
        return replies

    recorded = run()
    assert len(set(recorded)) == 10
    assert run(offline=True) == recorded


def test_a_stream_arrives_as_it_is_made(server, file):
    go_on = stall_after_one_event(server, seconds=20)
    with as_of(EARLY, cache=file):
        stream = words(sdk(server))
        first = next(stream)
        with closing(sqlite3.connect(file)) as connection:
            assert connection.execute("SELECT count(*) FROM answers").fetchone() == (0,)
        go_on.set()
        recorded = [first, *stream]
    with as_of(EARLY, cache=file, offline=True):
        assert list(words(sdk(server))) == recorded


def openai_turn(calls, results):
    made = [{"id": id, "type": "function", "function": {"name": name}} for id, name in calls]
    told = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
    return "chat/completions", {"messages": [{"role": "assistant", "tool_calls": made}, *told]}


def responses_turn(calls, results):
    made = [{"type": "function_call", "call_id": id, "name": name} for id, name in calls]
    told = [{"type": "function_call_output", "call_id": id, "output": text} for id, text in results]
    return "responses", {"input": made + told}


def anthropic_turn(calls, results):
    made = [{"type": "tool_use", "id": id, "name": name, "input": {}} for id, name in calls]
    told = [[{"type": "tool_result", "tool_use_id": id, "content": text}] for id, text in results]
    turns = [{"role": "assistant", "content": made}, {"role": "user", "content": told[0] + told[1]}]
    return "messages", {"messages": turns}


def gemini_turn(calls, results):
    made = [{"functionCall": {"id": id, "name": name}} for id, name in calls]
    told = [{"functionResponse": {"id": id, "response": {"result": text}}} for id, text in results]
    turns = [{"role": "model", "parts": made}, *({"role": "user", "parts": [each]} for each in told)]
    return "models/g:generateContent", {"contents": turns}


def bedrock_turn(calls, results):
    made = [{"toolUse": {"toolUseId": id, "name": name}} for id, name in calls]
    told = [{"toolResult": {"toolUseId": id, "content": [{"text": text}]}} for id, text in results]
    turns = [{"role": "assistant", "content": made}, {"role": "user", "content": told}]
    return "model/m/converse", {"messages": turns}


@pytest.mark.parametrize("turn", [openai_turn, responses_turn, anthropic_turn, gemini_turn, bedrock_turn])
def test_made_up_ids_and_the_order_of_results_do_not_matter_but_their_pairing_does(file, turn):
    def send(first, second, results, **options):
        path, body = turn([(first, "prices"), (second, "news")], results)
        with as_of(EARLY, cache=file, **options):
            return client.post(f"{world.url}/{path}", json={"model": MODEL, **body}).json()

    with World() as world, httpx.Client(verify=False) as client:
        recorded = send("x", "y", [("x", "A"), ("y", "B")])
        assert send("q", "p", [("p", "B"), ("q", "A")], offline=True) == recorded
        with pytest.raises(CacheMissError, match="differs in message"):
            send("x", "y", [("y", "A"), ("x", "B")], offline=True)


def test_the_order_of_a_schemas_fields_is_part_of_the_key(server, file):
    def answer(*names):
        schema = {"properties": {name: {"type": "string"} for name in names}}
        with as_of(EARLY, cache=file):
            return ask(
                sdk(server), response_format={"type": "json_schema", "json_schema": {"schema": schema}}
            )

    assert answer("reason", "verdict") == answer("reason", "verdict") != answer("verdict", "reason")


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"temperature": 1}, r"in temperature \(recorded: 0.5\)\."),
        ({"seed": 7}, r"in seed \(recorded: not set\)\."),
        ({"messages": [{"role": "system", "content": "Be bold."}, *HELLO]}, r"in message 1 of 2\."),
        ({"day": "2026-01-14"}, r"in its cutoff\."),
        ({"sample": 2}, r"in sample \(recorded: \[\]\)\."),
        ({"base_url": "http://127.0.0.1:9"}, r"in url \(recorded: http://127.0.0.1:\d+/#\w+\)\."),
    ],
)
def test_a_miss_says_what_differs_from_the_nearest_call_even_if_it_is_swallowed(
    server, file, change, difference
):
    def run(day=EARLY, sample=0, base_url=server.url, offline=False, **options):
        messages = [{"role": "system", "content": "Be careful."}, *HELLO]
        with as_of(day, sample=sample, cache=file, offline=offline), suppress(Exception):
            ask(sdk(server, base_url=base_url), **{"messages": messages, "temperature": 0.5, **options})

    run(messages=[{"role": "user", "content": "Another question"}], temperature=1, seed=7)
    run()
    with pytest.raises(CacheMissError, match=f"{difference} Undo the change"):
        run(offline=True, **change)
    assert len(server.requests) == 2


def test_a_retry_replays_and_is_not_paid_for_again(server, file):
    server.faults.append(Fault(429, {}, {**CLOSE, "retry-after-ms": "1"}))
    replies = []
    for options in ({}, {}, {"offline": True}):
        with as_of(EARLY, cache=file, **options):
            replies.append([ask(sdk(server, max_retries=1)) for _ in range(2)])
    assert replies[0] == replies[1] == replies[2]
    assert len(server.requests) == 3


EVENT = b'data: {"choices": [{"index": 0, "delta": {"content": "Prob"}}]}\n\n'
STREAM = {**CLOSE, "content-type": "text/event-stream"}


@pytest.mark.parametrize(
    "fault",
    [
        Fault(500, {"error": {"message": f"Bad day for {MODEL_KEY}"}}, CLOSE),
        Fault(401, {"error": {"message": f"Wrong key: {MODEL_KEY}"}}, CLOSE),
        Fault(reset=True),
        Fault(200, EVENT, STREAM, truncate=True),
        Fault(200, EVENT, STREAM),
        Fault(200, EVENT + b'data: {"error": {"message": "Overloaded"}}\n\ndata: [DONE]\n\n', STREAM),
    ],
    ids=[
        "server error",
        "refused key",
        "no reply",
        "broken stream",
        "stream with no end",
        "error in a stream",
    ],
)
def test_a_failure_replays_offline_and_is_asked_again_online(server, file, fault):
    def run(**options):
        seen = []
        with as_of(EARLY, cache=file, on_error="record", **options):
            try:
                seen += words(sdk(server))
            except Exception as error:
                seen.append(getattr(error, "status_code", "failed"))
        return seen

    server.faults.append(fault)
    failed = run()
    assert run(offline=True) == failed
    assert MODEL_KEY.encode() not in file.read_bytes()
    answered = run()
    assert "Probability" in "".join(answered)
    assert run(offline=True) == run() == answered
    assert len(server.requests) == 2


def test_an_abandoned_stream_is_never_served_online_as_a_whole_reply(server, file):
    stall_after_one_event(server)
    firsts = []
    for options in ({}, {"offline": True}):
        with as_of(EARLY, cache=file, **options):
            with sdk(server).chat.completions.create(model=MODEL, messages=HELLO, stream=True) as stream:
                firsts.append(next(stream))
    assert firsts[0] == firsts[1]
    with as_of(EARLY, cache=file):
        assert "Probability" in "".join(words(sdk(server)))


def at_once(server, file, names, **options):
    """Two blocks at one date send the same request, and neither is answered until both have."""
    both = threading.Barrier(2)

    def answer(path, body, answer=server.answer):
        both.wait(10)
        return answer(path, body)

    def run(name):
        with as_of(EARLY, cache=file, **options):
            if name:
                name_run(name)
            return ask(sdk(server))

    server.answer = answer
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(run, names))


def test_cells_that_ask_the_same_at_once_each_replay_their_own_reply(server, file):
    recorded = at_once(server, file, "ab")
    assert recorded[0] != recorded[1]
    assert at_once(server, file, "ab", offline=True) == at_once(server, file, "ab") == recorded


def test_blocks_that_nothing_tells_apart_are_warned(server, file):
    with pytest.warns(BackSearchWarning, match="its own sample="):
        at_once(server, file, [None, None])


def test_keys_in_a_url_or_echoed_by_an_error_stay_out_of_the_file(server, file):
    header, path, query, password = "hEader0123456789xyz", "in-the-path", "in-the-query", "the-password"
    server.faults.append(Fault(429, {"error": f"Too many requests with {header} and {query}."}, CLOSE))
    url = f"{server.url}/{path}/chat/completions?key={query}".replace("//", f"//me:{password}@")
    with as_of(EARLY, cache=file), httpx.Client(verify=False, headers={"x-api-key": header}) as client:
        statuses = [client.post(url, json={"model": each, "messages": HELLO}).status_code for each in "ab"]
    assert statuses == [429, 200]
    assert b"Too many requests" in file.read_bytes()
    assert not [each for each in (header, path, query, password) if each.encode() in file.read_bytes()]


def test_a_library_that_cannot_be_replayed_warns_and_is_refused_offline(server, file):
    def send():
        chat = {"model": MODEL, "messages": HELLO}
        list(curl_cffi.post(f"{server.url}/chat/completions", json=chat, stream=True).iter_content())

    with pytest.warns(BackSearchWarning, match="ModelCache"), as_of(EARLY, cache=file) as run:
        send()
    with pytest.raises(CacheMissError, match="ModelCache"), as_of(EARLY, cache=file, offline=True):
        send()
    assert (len(server.requests), run.usage.model_calls) == (1, 1)


def test_a_model_is_named_as_asked_and_as_it_replies_with_the_date_of_its_profile(server, file):
    reply = server.answer("", {"model": "gpt-4o-2024-08-06", "messages": []})
    server.faults += [reply, Fault(200, {"data": [{"embedding": [1.0]}]}, CLOSE)]
    model = chat_openai(server.url, profile={"release_date": "2024-05-13", "last_updated": "2024-09"})
    for options in ({}, {"offline": True}):
        with as_of(EARLY, cache=file, **options) as run:
            asyncio.run(model.ainvoke("Hello")) if options else model.invoke("Hello")
            sdk(server).embeddings.create(model="text-embedding-3-small", input="Hello")
        assert run.models == [MODEL, "gpt-4o-2024-08-06"]
        assert json.dumps(run.model_dates, default=str) == '{"gpt-4o": "2024-09-30"}'
