"""Requests to models, made by the providers' own SDKs against loopback."""

import gzip
import json
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

import pytest
import requests
import time_machine
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, trim_messages

from backsearch import (
    BackSearchClient,
    LeakError,
    LeakWarning,
    ServiceUnavailableError,
    UnpinnedToolWarning,
    as_of,
)
from backsearch.sources import Source
from backsearch.tools import SearchTool, trust_tool
from tests.sealing.sdks import (
    EARLY,
    LATE,
    SDKS,
    bedrock,
    bedrock_client,
    chat,
    claude,
    claude_client,
    gemini,
    local,
    openai_client,
    responses,
    user,
)

pytestmark = pytest.mark.usefixtures("no_certificates")
TODAY = datetime.now(UTC).date()


each_sdk = pytest.mark.parametrize("ask", SDKS.values(), ids=SDKS)


@each_sdk
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_a_reply_may_be_carried_forward_in_time_but_not_back(world, ask, stream):
    with as_of(LATE) as run:
        reply = ask(world, "Well?", stream=stream)
    assert run.usage.model_calls == 1
    with as_of("2024-12-01"):
        ask(world, f"Summarise: {reply} Thank you.")
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        ask(world, f"Summarise: {reply} Thank you.")
    assert len(world.prompts) == 2


@each_sdk
def test_no_model_is_asked_once_the_block_has_failed(world, ask):
    with pytest.raises(ServiceUnavailableError), as_of(EARLY):
        with suppress(Exception):
            trust_tool(requests.get)(f"{world.url}/status/503")
        ask(world, "Well?")
    assert world.prompts == []


def parts(*content, field="messages"):
    return {"extra_body": {field: user(list(content))}}


def gemini_with(world, text, part):
    return gemini(world, [{"role": "user", "parts": [{"text": text}, part]}])


URL = "http://127.0.0.1:9/prices.pdf"
PROMPT_ARN = "arn:aws:bedrock:us-east-1:123456789012:prompt/ABCDEFGHIJ"
FETCH = {"type": "web_fetch_20250910", "name": "web_fetch"}
# Every key here would be a provider's feature anywhere but in the user's own data.
ROW = {"url": URL, "tools": [{"type": "hammer"}], "search": True, "agent": "Smith", "model": "sonar"}
SCHEMA = {"type": "object", "properties": {name: {"type": "string"} for name in ROW}}
FUNCTION = {"name": "web_search", "description": "The program's own."}
SEARCHES = [
    (chat, {"web_search_options": {}}, "web_search_options"),
    (chat, {"extra_body": {"plugins": [{"id": "web"}]}}, "plugins"),
    (chat, {"extra_body": {"enable_search": True}}, "enable_search"),
    (chat, {"extra_body": {"search_parameters": {"mode": "auto"}}}, "search_parameters"),
    *[(chat, {"model": name}, name) for name in ("sonar-pro", "perplexity/r1", "openai/gpt-4o:online")],
    *[(chat, {"model": name}, name) for name in ("gpt-4o-search-preview", "o3-deep-research")],
    (responses, {"tools": [{"type": "web_search"}]}, "web_search"),
    (responses, {"tools": [{"type": "mcp", "server_label": "a", "server_url": "http://127.0.0.1:9"}]}, "mcp"),
    (claude, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search"),
    (claude, {"mcp_servers": [{"type": "url", "name": "a", "url": "http://127.0.0.1:9"}]}, "mcp_servers"),
    (gemini, {"tools": [{"google_search": {}}]}, "google_search"),
    (gemini, {"tools": [{"url_context": {}, "function_declarations": [FUNCTION]}]}, "url_context"),
    (bedrock, {"toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]}}, "nova_grounding"),
    # A provider's tool, wherever it is offered.
    *[
        (
            responses,
            {"extra_body": {"input": [{"type": kind, "tools": [{"type": "web_search"}]}]}},
            "web_search",
        )
        for kind in ("additional_tools", "configuration_update", "tool_search_output")
    ],
    (responses, {"tools": [{"type": "namespace", "name": "a", "tools": [{"type": "clock"}]}]}, "clock"),
    (responses, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}, "shell"),
    (
        claude,
        parts({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": FETCH}}),
        "web_fetch",
    ),
    (chat, {"extra_body": {"search_options": {"forced_search": True}}}, "search_options"),
    # A URL for it to fetch.
    (chat, parts({"type": "image_url", "image_url": {"url": URL}}), "image_url"),
    (chat, parts({"type": "file", "file": {"file_data": URL}}), "file_data"),
    (responses, parts({"type": "input_file", "file_url": URL}, field="input"), "file_url"),
    (claude, parts({"type": "document", "source": {"type": "url", "url": URL}}), "url"),
    (gemini_with, {"part": {"file_data": {"file_uri": URL}}}, "file_uri"),
    # What it keeps.
    (responses, {"prompt": {"id": "pmpt_1"}}, "pmpt_1"),
    (responses, {"extra_body": {"agent_reference": {"name": "analyst"}}}, "analyst"),
    (chat, {"model": "@preset/analyst"}, "@preset/analyst"),
    (gemini, {"cached_content": "cachedContents/old"}, "cachedContents/old"),
    (bedrock, {"modelId": PROMPT_ARN}, PROMPT_ARN),
    # Any model that it names.
    (chat, {"extra_body": {"models": ["gpt-4o", "perplexity/sonar"]}}, "perplexity/sonar"),
    (chat, {"model": "sonar", "extra_body": {"search_recency_filter": "week"}}, "sonar"),
    (chat, {"model": "openrouter/fusion"}, "openrouter/fusion"),
    (chat, {"model": "gpt-4o:online", "extra_body": {"disable_search": True}}, "gpt-4o:online"),
    (claude, {"fallbacks": [{"model": "sonar"}]}, "sonar"),
]


@pytest.mark.parametrize(("ask", "options", "name"), SEARCHES, ids=[each[2] for each in SEARCHES])
def test_a_provider_that_would_search(world, ask, options, name):
    """The block raises the `LeakError`, whatever the SDK has made of it."""
    with pytest.raises(LeakError, match=f"'{name}'.*provider"), as_of(EARLY):
        ask(world, "Well?", **options)
    assert world.prompts == []
    with as_of(EARLY, allowed_tools=[name]) as run:
        ask(world, "Well?", **options)
    assert [(call.name, call.pinning) for call in run.tool_calls] == [(name, "trusted")]
    with pytest.warns(UnpinnedToolWarning), as_of(EARLY, strict=False) as run:
        ask(world, "Well?", **options)
    assert run.unpinned_tools == [name]


@pytest.mark.parametrize(
    ("ask", "options"),
    [
        (chat, {"tools": [{"type": "function", "function": FUNCTION}], "model": "research-assistant"}),
        (chat, {"extra_body": {"enable_search": False, "search_parameters": {"mode": "off"}, "plugins": []}}),
        (responses, {"tools": [{"type": "function", **FUNCTION}]}),
        (claude, {"tools": [{**FUNCTION, "input_schema": {}}, {"type": "bash_20250124", "name": "bash"}]}),
        (gemini, {"tools": [{"function_declarations": [FUNCTION]}]}),
        (bedrock, {"toolConfig": {"tools": [{"toolSpec": {**FUNCTION, "inputSchema": {"json": {}}}}]}}),
        (local, {"tools": [{"type": "function", "function": FUNCTION}]}),
        (responses, {"tools": [{"type": "shell", "environment": {"type": "local"}}, {"type": "shell"}]}),
        (responses, {"background": False, "extra_body": {"text": {"format": {"schema": SCHEMA}}}}),
        (responses, parts({"type": "input_file", "file_id": "file-1"}, field="input")),
        (chat, parts({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}})),
        (chat, parts({"type": "text", "text": URL})),
        (chat, {"model": "sonar", "extra_body": {"disable_search": True}}),
        (chat, {"extra_body": {"use_beam_search": True, "metadata": ROW, "documents": [ROW]}}),
        (chat, {"extra_body": {"plugins": [{"id": "file-parser"}, {"id": "web", "enabled": False}]}}),
        (chat, {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMA}}}),
        (claude, parts({"type": "tool_use", "id": "a", "name": "f", "input": ROW})),
        (claude, parts({"type": "tool_addition", "tool": {"type": "tool_reference", "name": "f"}})),
        (gemini_with, {"part": {"function_response": {"name": "f", "response": ROW}}}),
        (gemini, {"response_schema": SCHEMA, "response_mime_type": "application/json"}),
        (bedrock, {"messages": user([{"toolResult": {"toolUseId": "a", "content": [{"json": ROW}]}}])}),
        (local, {"format": SCHEMA}),
    ],
)
def test_the_programs_own_tools_are_no_search(world, ask, options):
    with as_of(EARLY) as run:
        ask(world, "Well?", **options)
    assert (len(world.prompts), run.tool_calls) == (1, [])


def test_a_tool_hidden_in_model_kwargs_and_counting_tokens(world):
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    options = {"model": "claude", "base_url": world.url, "api_key": "unused", "max_retries": 0}
    with pytest.raises(LeakError, match="web_search"), as_of(EARLY):
        ChatAnthropic(**options, model_kwargs={"tools": tools}).invoke("Well?")
    with as_of(EARLY):
        assert trim_messages([HumanMessage("Well?")], max_tokens=9, token_counter=ChatAnthropic(**options))
    assert world.paths[0].endswith("/count_tokens")


def test_a_feed_whose_path_looks_like_a_models_is_no_model(world):
    with pytest.raises(LeakError, match="allowed_hosts"), as_of(EARLY):
        requests.post(f"{world.url}/forum/messages", json={"query": "rates"})


SEARCHING = {"model": "m", "messages": user("Well?"), "web_search_options": {}}


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("/v1/chat/completions", gzip.compress(json.dumps(SEARCHING).encode()), "/v1/chat/completions"),
        ("/messages", gzip.compress(json.dumps(SEARCHING).encode()), "/messages"),
        ("/v1/chat/completions", iter([b"{}"]), "/v1/chat/completions"),
        ("/v1/chat/completions", json.dumps(SEARCHING).encode("utf-8-sig"), "web_search_options"),
    ],
    ids=["compressed", "at a shared path", "streamed", "byte order mark"],
)
def test_an_allowed_host_does_not_excuse_an_unusual_body(world, path, body, name):
    with pytest.raises(LeakError, match=f"'{name}'"), as_of(EARLY, allowed_hosts=[world.host]):
        requests.post(world.url + path, data=body)
    assert world.paths == []


@pytest.mark.parametrize(
    "body",
    [
        {"data": {"to": "desk"}},
        {"files": {"a": b"\xff"}},
        {"json": {"jsonrpc": "2.0", "id": 1}},
        {"json": [1]},
        {},
    ],
)
def test_a_tool_may_post_anything_else_to_a_path_that_models_share(world, body):
    with as_of(EARLY):
        assert trust_tool(requests.post)(f"{world.url}/messages", **body).ok


def test_an_unreadable_body_at_an_embedding_path_is_an_ordinary_request(world):
    with as_of(EARLY):
        assert trust_tool(requests.post)(f"{world.url}/embed", data=b"\xff").ok
    with pytest.raises(LeakError, match="allowed_hosts"), as_of(EARLY):
        requests.post(f"{world.url}/embed", data=b"\xff")


@pytest.mark.parametrize(
    "body", [{"texts": ["Well?"]}, {"query": "Well?", "documents": ["Yes."]}, {"prompt": "Well?"}]
)
@pytest.mark.parametrize("name", ["foundation-model/cohere.embed-v4", "application-inference-profile/abc"])
def test_a_bedrock_model_named_by_its_arn(world, name, body):
    world.scripted = [{"embeddings": [[0.5]]}]
    with as_of(EARLY) as run:
        reply = bedrock_client(world).invoke_model(
            modelId=f"arn:aws:bedrock:us-east-1::{name}", body=json.dumps(body)
        )
        reply["body"].read()
    assert run.usage.model_calls == 1


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/v2/chat", {"documents": [{"data": {"text": f"It is {TODAY}."}}]}),
        ("/model/m/converse", {"promptVariables": {"day": {"text": f"{TODAY}"}}}),
        (
            "/v1/chat/completions",
            {"tools": [{"type": "function", "function": {"description": f"To {TODAY}"}}]},
        ),
    ],
)
def test_the_real_date_outside_the_messages(world, path, fields):
    with pytest.raises(LeakError, match="real date"), as_of(EARLY):
        requests.post(world.url + path, json={"model": "m", "messages": user("Well?"), **fields})


def test_the_real_date_is_checked_from_three_days_after_the_cutoff(world):
    with pytest.raises(LeakError, match="real date"), as_of(TODAY - timedelta(days=3)):
        chat(world, f"Today is {TODAY}.")


def test_the_real_date_in_what_no_model_reads(world):
    with as_of(EARLY):
        chat(world, "Well?", model=f"m-{TODAY}", metadata={"run": f"{TODAY}"}, user=f"{TODAY}")
    assert len(world.prompts) == 1


def test_anthropics_previous_message_id(world):
    with as_of(LATE):
        later = claude_client(world).messages.create(model="claude", max_tokens=9, messages=user("Well?"))
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        claude(world, "And?", extra_body={"thread": {"type": "continue", "previous_message_id": later.id}})
    with as_of(EARLY):  # this only compares two prompts for the provider's cache
        claude(world, "And?", extra_body={"diagnostics": {"previous_message_id": later.id}})


def test_previous_response_id_and_a_providers_conversation(world):
    world.reply, client, thread = "Yes.", openai_client(world), f"conv_{uuid4().hex}"
    for day in (EARLY, LATE):
        with as_of(day):
            later = client.responses.create(model="m", input="Well?", conversation=thread)
    for earlier in ({"previous_response_id": later.id}, {"conversation": thread}):
        with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
            client.responses.create(model="m", input="And?", **earlier)


def test_what_proves_nothing(world):
    """A short reply, an echo of the question, and a sentence that was also written at the earlier date."""
    question = f"Will the committee pass motion {uuid4().hex} before the end of its session?"
    stock = f"Nobody can be sure about motion {uuid4().hex} until the votes are counted."
    for world.reply in ("Probability: 70%", question, stock):
        with as_of(LATE):
            chat(world, question)
    world.reply = f"{'One thought. ' * 20}Let me be plain, {stock} {'Another. ' * 30}"
    with as_of(EARLY):
        earlier = chat(world, question)
        chat(world, f"{question} Probability: 70% {earlier}")
    assert len(world.prompts) == 5


def test_a_survey_only_warns_of_history_and_the_real_date(world):
    with as_of(LATE):
        reply = chat(world, "Well?")
    with pytest.warns(LeakWarning), as_of(EARLY, strict=False) as run:
        chat(world, f"It is {TODAY}. {reply}")
    assert len(run.warnings) == 2


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT%H:%M",
        "%Y/%m/%d",
        "%B %d, %Y",
        "%A, %d %B %Y",
        "%b %d %Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%c",
    ],
)
def test_the_real_date_in_a_prompt(world, spelling):
    prompt = f"Today is {TODAY:{spelling}}."
    with pytest.raises(LeakError, match=r"clock=True.*allow_real_date"), as_of(EARLY):
        chat(world, prompt)
    for block in (as_of(EARLY, allow_real_date=True), as_of(TODAY - timedelta(days=2))):
        with block:
            chat(world, prompt)
    with as_of(EARLY):
        chat(world, f"The vote is on {TODAY + timedelta(days=10):{spelling}}.")


def test_setting_the_agents_clock_back_does_not_hide_a_prompt_that_was_written_before(world):
    with as_of(EARLY) as run, time_machine.travel(run.as_of.instant, tick=False):
        chat(world, f"Today is {date.today()}.")
    with pytest.raises(LeakError, match="real date"), as_of(EARLY), time_machine.travel(run.as_of.instant):
        chat(world, f"Today is {TODAY}.")


def test_a_served_document_may_name_the_real_date_but_a_clock_may_not(world):
    class Bonds(Source):
        def search(self, request):
            return [{"url": "https://bonds.example", "crawl_date": "2020-01-01", "snippet": f"Due {TODAY}."}]

    with as_of(EARLY):
        chat(world, SearchTool(client=BackSearchClient(source=Bonds())).call("bonds").content)
    with pytest.raises(LeakError, match="real date"), as_of(EARLY):
        chat(world, trust_tool(lambda: f"It is {TODAY}.")())


def test_a_models_own_request_for_a_later_date_is_not_later_history(world):
    arguments = f'{{"as_of":"{LATE}","url":"https://a.example/"}}'
    page = f'{arguments[:-1]},"title":"Cut"}}'
    with openai_client(world) as client:
        with as_of(EARLY):
            client.chat.completions.create(model="m", messages=[{"role": "assistant", "content": arguments}])
        with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
            client.chat.completions.create(model="m", messages=user(page))
    assert len(world.prompts) == 1
