"""What a provider stores: replies, conversations, batches, caches and uploads."""

import io
import json
from datetime import UTC, datetime
from uuid import uuid4

import pytest
import requests

from backsearch import CacheMissError, LeakError, as_of
from tests.sealing.sdks import EARLY, LATE, chat, claude_client, gemini, gemini_client, openai_client, user

pytestmark = pytest.mark.usefixtures("no_certificates")


def new(prefix):
    return f"{prefix}{uuid4().hex}"


def response(name, text, *items):
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return {"id": name, "status": "completed", "output": [*items, message]}


def test_a_background_response_is_history_and_replays(world, tmp_path):
    name, text, client = new("resp_"), new("The bank will cut its rate, says "), openai_client(world)
    queued = {"id": name, "status": "queued", "output": []}
    world.scripted = [queued, queued, response(name, text)]
    for offline in (False, True):
        with as_of(LATE, cache=tmp_path / "evidence.db", offline=offline) as run:
            reply = client.responses.create(model="m", input="Well?", background=True)
            while reply.status == "queued":
                reply = client.responses.retrieve(reply.id)
        assert (reply.output_text, run.usage.model_calls) == (text, 0 if offline else 1)
    for carry_back in (lambda: client.responses.retrieve(name), lambda: chat(world, text)):
        with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
            carry_back()
    with pytest.raises(CacheMissError), as_of(LATE, cache=tmp_path / "evidence.db", offline=True):
        client.responses.retrieve("resp_other")
    assert len(world.paths) == 3


def test_a_retrieved_response_that_searched(world):
    world.scripted = [response("resp_old", "Ho", {"type": "web_search_call"})]
    with pytest.raises(LeakError, match="provider searched"), as_of(EARLY):
        openai_client(world).responses.retrieve("resp_old")


def test_a_conversation_is_new_in_each_online_run_and_takes_its_latest_date(world, tmp_path):
    client, names = openai_client(world), [new("conv_"), new("conv_")]
    world.scripted = [{"id": name} for name in names] + [{"data": []}]
    for name in names:
        with as_of(EARLY, cache=tmp_path / "evidence.db"):
            assert client.conversations.create().id == name
    with as_of(LATE):
        client.conversations.items.create(name, items=user("The bank has cut."))
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        client.conversations.items.list(name)
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        client.responses.create(model="m", input="And?", conversation=name)


def batch_of(**options):
    asked = {"model": "claude", "max_tokens": 9, "messages": user("Well?")}
    return [{"custom_id": "a", "params": asked}, {"custom_id": "b", "params": {**asked, **options}}]


def test_anthropics_batches(world):
    name, batches = new("msgbatch_"), claude_client(world).messages.batches
    texts = [new("The bank will cut its rate, says ") for _ in range(2)]
    results = [
        {"type": "succeeded", "message": {"content": [{"type": "text", "text": each}]}} for each in texts
    ]
    world.scripted = [
        {"id": name, "processing_status": "in_progress"},
        {"id": name, "processing_status": "ended", "results_url": f"/v1/messages/batches/{name}/results"},
        "\n".join(json.dumps({"custom_id": "a", "result": each}) for each in results).encode(),
    ]
    with as_of(LATE):
        batch = batches.create(requests=batch_of())
        assert [each.result.message.content[0].text for each in batches.results(batch.id)] == texts
    for match, refused in [
        ("later cutoff", lambda: batches.results(name)),
        ("later cutoff", lambda: batches.create(requests=batch_of(system=texts[1]))),
        ("real date", lambda: batches.create(requests=batch_of(system=f"It is {datetime.now(UTC).date()}."))),
        ("'web_search'", lambda: batches.create(requests=batch_of(tools=[{"type": "web_search"}]))),
        ("'sonar'", lambda: batches.create(requests=batch_of(model="sonar"))),
    ]:
        with pytest.raises(LeakError, match=match), as_of(EARLY):
            refused()
    assert len(world.paths) == 3


def test_openais_uploads_and_batches(world):
    client, name, output = openai_client(world), new("file-"), new("file-")
    options = {"endpoint": "/v1/responses", "completion_window": "24h"}

    def upload(**body):
        line = {"custom_id": "a", "url": "/v1/responses", "body": {"model": "m", "input": "Well?", **body}}
        return client.files.create(file=("a.jsonl", json.dumps(line).encode()), purpose="batch")

    world.scripted = [
        {"id": name},
        {"id": "batch_1", "status": "validating"},
        {"output_file_id": output},
        b"Ho",
    ]
    with as_of(EARLY):
        batch = client.batches.create(input_file_id=upload().id, **options)
        assert client.files.content(client.batches.retrieve(batch.id).output_file_id).text == "Ho"
    for match, refused in [
        ("'web_search'", lambda: upload(tools=[{"type": "web_search"}])),
        ("'file-old'", lambda: client.batches.create(input_file_id="file-old", **options)),
        ("'file-old'", lambda: client.files.content("file-old")),
    ]:
        with pytest.raises(LeakError, match=match), as_of(EARLY):
            refused()
    assert len(world.paths) == 4


def test_an_upload_is_checked_as_a_prompt_is_and_replays_by_its_content(world, tmp_path):
    files = claude_client(world).beta.files
    with as_of(LATE):
        later = chat(world, "Well?")
    with pytest.raises(LeakError, match="later cutoff"), as_of(EARLY):
        files.upload(file=("notes.txt", later.encode()))
    world.scripted = [{"id": "file_1"}]
    for offline in (False, True):
        with as_of(EARLY, cache=tmp_path / "evidence.db", offline=offline):
            assert files.upload(file=("a.pdf", b"%PDF\xff")).id == "file_1"
    with pytest.raises(CacheMissError), as_of(EARLY, cache=tmp_path / "evidence.db", offline=True):
        files.upload(file=("a.pdf", b"%PDF\xfe"))


def test_geminis_caches_and_uploads(world):
    name, uri = new("cachedContents/"), f"{world.url}/v1beta/{new('files/')}"
    world.scripted = [
        {},
        {"file": {"name": uri.partition("v1beta/")[2], "uri": uri, "mimeType": "text/plain"}},
        {"name": name},
    ]
    with gemini_client(world) as client:
        with as_of(LATE):
            file = client.files.upload(file=io.BytesIO(b"Minutes"), config={"mime_type": "text/plain"})
            cache = client.caches.create(model="gemini-2.5-flash", config={"contents": [file]})
            gemini(world, "Well?", cached_content=cache.name)
        for match, refused in [
            ("later cutoff", lambda: gemini(world, "Well?", cached_content=name)),
            ("later cutoff", lambda: gemini(world, [file, "Well?"])),
            (
                "'google_search'",
                lambda: client.caches.create(model="m", config={"tools": [{"google_search": {}}]}),
            ),
        ]:
            with pytest.raises(LeakError, match=match), as_of(EARLY):
                refused()
    assert len(world.paths) == 4


def test_a_path_alone_does_not_make_a_provider(world):
    with pytest.raises(LeakError, match="allowed_hosts"), as_of(EARLY):
        requests.get(f"{world.url}/v1/responses/resp_1")
