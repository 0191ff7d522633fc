"""What a model's reply may show: a failure that came with status 200, or a search that nobody asked for."""

import json
from contextlib import nullcontext, suppress

import pytest

from backsearch import LeakError, as_of
from backsearch._gateway.protocols import ModelReply, read_model_request
from tests.sealing.sdks import EARLY, bedrock, chat, claude, gemini, local, responses
from tests.support.providers import amazon_frame

pytestmark = pytest.mark.usefixtures("no_certificates")


def choice(**fields):
    return {"choices": [{"index": 0, "message": {"content": "Ho"}, "delta": {"content": "Ho"}, **fields}]}


def candidate(**fields):
    return {"candidates": [{"content": {"parts": [{"text": "Ho"}]}, **fields}]}


ERROR = {"code": 502, "message": "The provider is down."}
FAILURES = [
    (chat, choice(finish_reason="error")),
    (chat, choice(finish_reason="insufficient_system_resource")),
    (chat, choice(error=ERROR)),
    (chat, {"error": ERROR}),
    (chat, {"choices": []}),
    (chat, {"code": 1008, "message": "The balance is empty."}),
    (chat, [choice(), choice(finish_reason="error")]),
    (chat, [choice(error=ERROR), choice(finish_reason="stop")]),
    (responses, {"status": "failed", "output": []}),
    (responses, [{"type": "response.failed", "response": {"status": "failed", "output": []}}]),
    (responses, [{"type": "response.output_text.delta", "delta": "Ho"}]),
    (claude, [{"type": "error", "error": ERROR}]),
    (gemini, candidate(finishReason="OTHER")),
    (gemini, {"promptFeedback": {"blockReason": "OTHER"}}),
    (gemini, [candidate()]),
    (local, [{"message": {"role": "assistant", "content": "Ho"}}, {"error": "Out of memory."}]),
]


@pytest.mark.parametrize(("ask", "failure"), FAILURES)
def test_a_failure_with_status_200_is_asked_again(world, tmp_path, ask, failure):
    world.scripted, world.reply = [failure], "Hold."
    options = {"stream": isinstance(failure, list)}
    with suppress(Exception), as_of(EARLY, cache=tmp_path / "evidence.db"):
        ask(world, "Well?", **options)
    for _ in range(2):
        with as_of(EARLY, cache=tmp_path / "evidence.db"):
            assert ask(world, "Well?", **options) == "Hold."
    assert len(world.prompts) == 2


def stream(*events, reached_end):
    content = "".join(f"data: {json.dumps(each)}\n\n" for each in events)
    return ModelReply(200, "text/event-stream", content.encode(), reached_end)


def test_a_stream_that_is_left_early_is_no_failure_unless_it_told_of_one():
    for events in ([], [choice()], [choice(finish_reason="stop")]):
        left = stream(*events, reached_end=False)
        assert (left.reports_failure, left.is_whole, left.is_answer) == (False, False, False)
    assert stream(choice(finish_reason="error"), reached_end=False).reports_failure


def test_a_model_cannot_write_the_end_of_its_own_stream():
    assert stream(choice(delta={"content": "data: [DONE]"}), reached_end=True).reports_failure


@pytest.mark.parametrize(
    "body",
    [
        choice(finish_reason="length"),
        choice(finish_reason="content_filter", error=None),
        choice(finish_reason="stop", stop_reason="Observation:"),
        candidate(finishReason="MAX_TOKENS"),
        {"type": "message", "content": [], "stop_reason": "end_turn"},
        {"results": [{"outputText": "Hold.", "completionReason": "FINISH"}]},
        {"message": {"content": [{"text": "Hold."}]}, "finish_reason": "COMPLETE"},
        [[0.5, 0.5]],
        [{"index": 0, "score": 0.5}, {"index": 1, "score": 0.1}],
    ],
)
def test_ordinary_answers(body):
    assert ModelReply(200, "application/json", json.dumps(body).encode()).is_answer


def test_a_plain_reply_with_a_binary_content_type_is_no_stream():
    assert ModelReply(200, "application/octet-stream", b'{"embeddings": [[0.5]]}').is_answer


def last_messages(world):
    paths = zip(world.paths, world.prompts, strict=True)
    return [read_model_request("", "", path, body.encode()).last_message for path, body in paths]


def test_the_last_message_is_the_same_in_every_protocol(world):
    for ask in (chat, responses, claude, gemini, bedrock, local):
        ask(world, "Buy or sell?")
    chat(world, "Sell or buy?")
    *same, other = last_messages(world)
    assert set(same) == {same[0]} != {other}


def test_the_last_of_several_tool_results_is_the_last_message():
    results = [("a", "Up 3%"), ("b", "Down 1%")]
    separate = [{"role": "tool", "tool_call_id": call, "content": text} for call, text in results]
    joined = [{"type": "tool_result", "tool_use_id": call, "content": text} for call, text in results]
    bodies = {"/chat/completions": separate, "/messages": [{"role": "user", "content": joined}]}
    first, second = (
        read_model_request("", "", path, json.dumps({"model": "m", "messages": messages}).encode())
        for path, messages in bodies.items()
    )
    assert first.last_message == second.last_message


def test_an_exception_in_a_stream_from_bedrock():
    content = amazon_frame({"delta": {"text": "Ho"}})
    assert not ModelReply(200, "application/vnd.amazon.eventstream", content, False).reports_failure
    content += amazon_frame({"message": "Too many requests."})
    assert ModelReply(200, "application/vnd.amazon.eventstream", content, False).reports_failure


URL = "https://news.example/rates"
CITED = {"content": "Ho", "annotations": [{"type": "url_citation", "url_citation": {"url": URL}}]}


def claude_citing(citation):
    return {"type": "message", "content": [{"type": "text", "text": "Ho", "citations": [citation]}]}


SEARCHED = [
    (chat, choice(message=CITED)),
    (chat, [choice(delta=CITED)]),
    (chat, {**choice(), "citations": [URL]}),
    (chat, {**choice(), "model": "perplexity/sonar"}),
    (responses, {"status": "completed", "output": [{"type": "web_search_call"}]}),
    (responses, {"status": "completed", "output": [{"type": "stock_quote_call"}]}),
    (claude, claude_citing({"type": "web_search_result_location", "url": URL})),
    (gemini, candidate(groundingMetadata={"webSearchQueries": ["rates"]})),
]


@pytest.mark.parametrize(("ask", "reply"), SEARCHED)
def test_a_reply_that_shows_a_search(world, tmp_path, ask, reply):
    world.scripted, options = [reply, reply], {"stream": isinstance(reply, list)}
    # The refused reply is not reused online, and a replay is checked as a live reply is.
    for offline, allowed in ((False, []), (False, ["web_search"]), (True, [])):
        block = as_of(EARLY, cache=tmp_path / "evidence.db", offline=offline, allowed_tools=allowed)
        with nullcontext() if allowed else pytest.raises(LeakError, match="provider searched"), block:
            ask(world, "Well?", **options)
    assert len(world.prompts) == 2


def test_vouching_for_a_search_covers_its_reply_but_vouching_for_a_stored_prompt_does_not(world):
    world.scripted = [choice(message=CITED), {"status": "completed", "output": [{"type": "web_search_call"}]}]
    with as_of(EARLY, allowed_tools=["sonar"]):
        chat(world, "Well?", model="sonar")
    with pytest.raises(LeakError, match="provider searched"), as_of(EARLY, allowed_tools=["pmpt_1"]):
        responses(world, "Well?", prompt={"id": "pmpt_1"})


@pytest.mark.parametrize(
    ("ask", "reply"),
    [
        (claude, claude_citing({"type": "search_result_location", "source": URL})),
        (
            claude,
            {
                **claude_citing({"type": "char_location"}),
                "usage": {"server_tool_use": {"web_search_requests": 0}},
            },
        ),
        (gemini, candidate(citationMetadata={"citationSources": [{"uri": URL}]}, groundingMetadata={})),
        (
            gemini,
            candidate(content={"parts": [{"functionCall": {"name": "f", "args": {"web_search": True}}}]}),
        ),
        (responses, {"output": [{"type": "function_call", "name": "web_search", "arguments": "{}"}]}),
        (chat, {**choice(), "citations": [], "search_results": []}),
    ],
)
def test_citing_a_supplied_document_or_calling_the_programs_tool_is_no_search(world, ask, reply):
    world.scripted = [reply]
    with as_of(EARLY) as run:
        ask(world, "Well?")
    assert run.tool_calls == []
