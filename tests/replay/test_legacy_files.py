"""Whole runs that a release recorded still replay offline, and no other run gets their answers."""

import json
import shutil
from pathlib import Path

import pytest

from backsearch import BackSearchClient, CacheMissError, Cutoff, as_of
from backsearch._evidence import Answer, EvidenceFile, StoredRequest
from backsearch._gateway.protocols import ModelReply
from backsearch._legacy import keys as legacy_keys
from backsearch._replay import ReplayStore
from backsearch.sources import Wikipedia, cache_info
from tests.replay.legacy_agents import (
    MODEL_URL,
    QUESTION,
    RUNS,
    WIKI_URL,
    Chance,
    summary_run,
    transcripts,
    wikipedia_run,
)
from tests.replay.legacy_cells_run import cells_run
from tests.replay.legacy_repeats_run import repeats_run
from tests.replay.legacy_wire_run import wire_run
from tests.replay.models import chat_openai
from tests.replay.test_wire import CLOSE, ask, sdk
from tests.support.service import Fault

FIXTURES = Path(__file__).parents[1] / "fixtures"


def copy_of(name, folder):
    """A copy of a released file, and what its run said."""
    fixture = FIXTURES / f"evidence-v1-{name}.db"
    return Path(shutil.copy(fixture, folder)), json.loads(fixture.with_suffix(".json").read_text())


@pytest.mark.parametrize("framework", RUNS)
async def test_a_run_recorded_by_release_0_2_replays_whole(tmp_path, framework):
    file, recorded = copy_of(framework, tmp_path)
    assert await transcripts(framework, file, offline=True) == recorded
    assert file.read_bytes() == (FIXTURES / file.name).read_bytes()


def test_a_run_of_release_0_2_is_shown_the_summary_that_it_got(tmp_path):
    file, recorded = copy_of("summary", tmp_path)
    assert '"summary":true' in recorded[2]
    assert summary_run(file, offline=True) == recorded


def test_a_run_recorded_on_the_wire_by_release_0_3_replays_whole(tmp_path):
    file, recorded = copy_of("wire", tmp_path)
    assert [status for status, _ in recorded[0]["draws"]] == [429, 200, 200]
    assert wire_run(file, offline=True) == recorded
    assert cache_info(file)["format_version"] == 1
    assert file.read_bytes() == (FIXTURES / file.name).read_bytes()


def test_each_call_gets_its_own_reply_though_release_0_3_grouped_calls_differently(tmp_path):
    file, recorded = copy_of("repeats", tmp_path)
    assert len({str(reply) for replies in recorded.values() for reply in replies}) == 9
    assert repeats_run(file, offline=True) == recorded


async def test_a_run_over_pages_that_are_now_rendered_better_replays_but_no_other_run_does(tmp_path):
    file, recorded = copy_of("wikipedia", tmp_path)
    assert (await wikipedia_run(file, offline=True))[0] == recorded
    for change in ({"temperature": 0.3}, {"question": "Will it fail?"}):
        with pytest.raises(CacheMissError, match=r"recorded by backsearch 0\.2\.0 or earlier"):
            await wikipedia_run(file, offline=True, **change)


def test_an_online_run_on_that_file_gets_the_better_pages_and_so_does_its_replay(tmp_path):
    file, recorded = copy_of("wikipedia", tmp_path)
    assert "45 million" not in recorded["page"]
    client = BackSearchClient(source=Wikipedia(base_url=f"{WIKI_URL}/api.php"))
    for offline in (False, True):
        with as_of("2021-01-01", cache=file, offline=offline):
            text = client.fetch(json.loads(recorded["page"])["url"]).text
            entry = ReplayStore().model_entry("mine", {}, [{"content": text}])
            assert entry.get() or entry.put({"text": "Yes."})
        assert "45 million" in text


def test_two_calls_that_release_0_2_took_for_one_do_not_share_its_answer(tmp_path):
    from langchain_backsearch import ModelCache

    file, recorded = copy_of("langchain", tmp_path)
    model = chat_openai(MODEL_URL, cache=ModelCache(file, offline=True)).with_structured_output(Chance)

    def draw(outer):
        with as_of("2026-01-15", sample=outer), as_of("2026-01-15", sample=1):
            return model.invoke(QUESTION).probability

    assert draw(0) == draw(0) == recorded[1]["structured"]
    with pytest.raises(CacheMissError, match="cannot tell this call"):
        draw(1)


class Ticker:
    def __init__(self, symbol):
        self.symbol = symbol


def test_an_answer_that_release_0_2_stored_for_any_object_of_a_class_is_not_served(tmp_path):
    file, _ = copy_of("langchain", tmp_path)
    cutoff = Cutoff.parse("2026-01-15")
    key = legacy_keys._key("tool", "rows", cutoff, legacy_keys._to_plain({"of": Ticker("AAPL")}))
    writer = EvidenceFile(file, read_only=False)
    writer.stage(StoredRequest(key, "rows", "tool", cutoff.date, b"{}"), Answer(200, b'{"of": "AAPL"}'))
    writer.save()
    writer.close()
    with pytest.raises(CacheMissError):
        ReplayStore(file, offline=True).tool_entry("rows", {"of": Ticker("MSFT")}, cutoff).get()


@pytest.mark.parametrize("version", [1, 2])
def test_each_cell_replays_its_own_pinned_answers_and_replies(tmp_path, version):
    fixture = FIXTURES / f"evidence-v{version}-cells.db"
    file = Path(shutil.copy(fixture, tmp_path))
    recorded = json.loads(fixture.with_suffix(".json").read_text())
    assert recorded[0]["error"] != recorded[1]["error"]
    assert cells_run(file, offline=True, in_parallel=version > 1) == recorded
    assert file.read_bytes() == fixture.read_bytes()


def test_an_online_run_asks_again_for_a_failure_that_was_stored_as_an_answer(server, file, monkeypatch):
    server.faults.append(Fault(200, {"choices": [{"finish_reason": "error", "message": {}}]}, CLOSE))
    with monkeypatch.context() as as_in_0_3, as_of("2026-01-15", cache=file, on_error="record"):
        as_in_0_3.setattr(ModelReply, "is_answer", True)
        assert ask(sdk(server)) is None
    replies = []
    for offline in (False, False, True):
        with as_of("2026-01-15", cache=file, offline=offline):
            replies.append(ask(sdk(server)))
    assert (replies, len(server.requests)) == ([replies[0]] * 3, 2)
    assert "Probability" in replies[0]


@pytest.mark.parametrize(("version", "expected"), [(1, [True, False]), (2, [False, False])])
def test_a_day_is_known_to_be_from_before_release_0_4(tmp_path, version, expected):
    store = ReplayStore(shutil.copy(FIXTURES / f"evidence-v{version}-cells.db", tmp_path), offline=True)
    assert [
        store.replays_run_before_0_4(Cutoff.parse(day)) for day in ("2026-01-15", "2026-01-16")
    ] == expected
