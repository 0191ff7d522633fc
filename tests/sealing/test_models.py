"""Requests to models, made by the providers' own SDKs against loopback."""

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
from backsearch._block import history
from backsearch._block.history import note_answer
from backsearch.sources import Source
from backsearch.tools import SearchTool, trust_tool
from tests.sealing.sdks import (
    EARLY,
    LATE,
    SDKS,
    bedrock,
    chat,
    claude,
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


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(history, "_TEXTS_PER_GENERATION", 10)
    monkeypatch.setattr(history, "_generations", [history._Generation()])
    texts = [uuid4().hex * 2 for _ in range(100)]
    with as_of(LATE):
        for text in texts:
            note_answer(text)
    cutoff = datetime(2024, 1, 1, tzinfo=UTC)
    assert [history.holds_later_history(text, [], cutoff) for text in texts] == [False] * 80 + [True] * 20


def test_a_later_text_is_found_wherever_it_stands():
    text = uuid4().hex + uuid4().hex[:28]
    with as_of(LATE):
        note_answer(text)
    cutoff = datetime(2024, 1, 1, tzinfo=UTC)
    assert all(history.holds_later_history("é" * before + text, [], cutoff) for before in range(90))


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
    with pytest.raises(LeakError, match="allow_real_date"), as_of(EARLY):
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
