"""The rules that every kind of replay shares."""

import copy
import json
import pickle
from contextlib import suppress
from datetime import date
from urllib.error import HTTPError

import pandas
import pytest

from backsearch import CacheMissError, ConfigurationError, Cutoff, as_of
from backsearch._replay import AnswerFormat
from backsearch.tools import ReplayStore
from tests.support.service import EARLY, LATE

QUESTION = [{"role": "user", "content": "Will it rise?"}]
CUTOFF = Cutoff.parse(EARLY)


def entry(store, settings=None, messages=QUESTION, options=None):
    return store.model_entry("m", settings or {}, messages, options)


def test_the_environment_gives_the_path_and_the_mode(file, monkeypatch):
    with pytest.raises(ConfigurationError, match="BACKSEARCH_CACHE"):
        entry(ReplayStore())
    monkeypatch.setenv("BACKSEARCH_CACHE", str(file))
    entry(ReplayStore()).put({"text": "yes"})
    monkeypatch.setenv("BACKSEARCH_OFFLINE", "1")
    assert entry(ReplayStore(True)).get() == {"text": "yes"}
    assert ReplayStore().offline
    assert not ReplayStore(offline=False).offline


def test_replay_from_a_missing_file_is_refused(file):
    with pytest.raises(ConfigurationError, match="no evidence file at"):
        ReplayStore(file, offline=True)


def test_a_file_that_was_deleted_starts_afresh(file):
    for text in ("first", "second"):
        ReplayStore(file)
        assert entry(ReplayStore(file)).put({"text": text}) == {"text": text}
        assert entry(ReplayStore(file, offline=True)).get() == {"text": text}
        file.unlink()


def test_the_first_answer_wins(file):
    assert entry(ReplayStore(file)).put({"text": "first"}) == {"text": "first"}
    assert entry(ReplayStore(file)).put({"text": "second"}) == {"text": "first"}


def test_each_cutoff_and_sample_has_its_own_reply_but_samples_share_tool_answers(file):
    store = ReplayStore(file)
    with as_of(EARLY):
        entry(store).put({"text": "yes"})
        store.tool_entry("prices", {"end": date(2026, 1, 14)}, CUTOFF).put({"rows": []})
    assert entry(store).get() is None
    with as_of(LATE):
        assert entry(store).get() is None
    with as_of(EARLY, sample=1):
        assert entry(store).get() is None
        assert store.tool_entry("prices", {"end": date(2026, 1, 14)}, CUTOFF).get() == {"rows": []}
    with as_of(EARLY):
        assert entry(store).get() == {"text": "yes"}


def test_a_swallowed_miss_fails_the_block(file):
    ReplayStore(file)
    with pytest.raises(CacheMissError, match=f"model 'm' at {EARLY}") as caught, as_of(EARLY):
        with suppress(CacheMissError):
            entry(ReplayStore(file, offline=True)).get()
    assert json.loads(caught.value.request)["messages"] == QUESTION


@pytest.mark.parametrize(
    "settings",
    [
        {"api_key": "hunter2"},
        {"aws_secret_access_key": "hunter2", "aws_session_token": "hunter2", "aws_access_key_id": "hunter2"},
        {"default_headers": {"Helicone-Auth": "hunter2"}},
        {"extra": {"X-Api-Key": "hunter2"}},
        {"request_timeout": 5, "max_retries": 9, "openai_proxy": "http://127.0.0.1:9"},
        {"url": "http://me:hunter2@127.0.0.1/v1"},
    ],
)
def test_connection_settings_are_no_part_of_the_key_or_the_file(file, settings):
    store, plain = ReplayStore(file), {"url": "http://127.0.0.1/v1"}
    entry(store, {**plain, **settings}).put({"text": "yes"})
    store.tool_entry("prices", settings, CUTOFF).put({})
    assert entry(store, plain).get() == {"text": "yes"}
    assert b"hunter2" not in file.read_bytes()


@pytest.mark.parametrize("name", ["temperature", "max_tokens", "base_url", "stop_token", "seed"])
def test_other_settings_are_part_of_the_key(file, name):
    store = ReplayStore(file)
    entry(store, {name: 1}).put({})
    assert entry(store, {name: 2}).get() is None


def test_a_tool_argument_named_like_a_setting_is_part_of_the_key(file):
    store = ReplayStore(file)
    entry(store, options={"tools": [{"timeout": 1}]}).put({})
    store.tool_entry("price", {"token": "ETH"}, CUTOFF).put({})
    assert entry(store, options={"tools": [{"timeout": 2}]}).get() is None
    assert store.tool_entry("price", {"token": "BTC"}, CUTOFF).get() is None


def test_an_option_of_ones_own_model_is_part_of_the_key_even_if_it_is_called_user(file):
    store = ReplayStore(file)
    entry(store, options={"user": "a cautious investor"}).put({})
    assert entry(store, options={"user": "a day trader"}).get() is None


def test_long_tables_differ_where_their_reprs_do_not(file):
    store, table = ReplayStore(file), pandas.DataFrame({"close": range(1000)})
    store.tool_entry("fit", {"table": table}, CUTOFF).put({})
    table.loc[500, "close"] = -1
    assert store.tool_entry("fit", {"table": table}, CUTOFF).get() is None


def test_call_ids_and_the_order_of_parallel_results_do_not_matter(file):
    def conversation(first, second, results):
        calls = {"role": "assistant", "tool_calls": [{"id": first, "name": "a"}, {"id": second, "name": "b"}]}
        return [*QUESTION, calls, *({"tool_call_id": id, "content": text} for id, text in results)]

    store = ReplayStore(file)
    entry(store, messages=conversation("x", "y", [("x", "A"), ("y", "B")])).put({"text": "yes"})
    assert entry(store, messages=conversation("q", "p", [("p", "B"), ("q", "A")])).get() == {"text": "yes"}
    assert entry(store, messages=conversation("x", "y", [("y", "A"), ("x", "B")])).get() is None


def test_only_json_is_stored(file):
    with pytest.raises(ConfigurationError, match="tool 'prices' cannot be stored as JSON"):
        ReplayStore(file).tool_entry("prices", {}, CUTOFF).put({"rows": object()})


def test_a_store_can_be_copied_and_sent_to_another_process(file):
    store = ReplayStore(file)
    entry(store).put({"text": "yes \ud83d"})
    for other in (copy.deepcopy(store), pickle.loads(pickle.dumps(store))):
        assert entry(other).get() == {"text": "yes \ud83d"}


def test_a_tools_arguments_are_shown_by_a_miss_but_never_stored(file):
    arguments = {"url": "https://prices.example/?apikey=hunter2", "auth": ["me", "hunter2"]}
    ReplayStore(file).tool_entry("prices", arguments, CUTOFF).put({"close": 1})
    assert b"hunter2" not in file.read_bytes()
    offline = ReplayStore(file, offline=True)
    assert offline.tool_entry("prices", arguments, CUTOFF).get() == {"close": 1}
    with pytest.raises(CacheMissError) as miss:
        offline.tool_entry("prices", {"symbol": "ACME"}, CUTOFF).get()
    assert "ACME" in miss.value.request


def test_an_answer_that_may_not_be_reused_serves_offline_replay_alone(file):
    def prices():
        return ReplayStore().tool_entry("prices", {}, CUTOFF, reuse=False)

    for _ in range(2):
        with as_of(EARLY, cache=file):
            for ticker in ("AAPL", "MSFT"):
                call = prices()
                assert call.get() is None
                call.put({"of": ticker})
    with as_of(EARLY, cache=file, offline=True):
        assert [prices().get(), prices().get()] == [{"of": "AAPL"}, {"of": "MSFT"}]


def test_a_provisional_reply_is_not_reused_by_the_next_online_run(file):
    for _ in range(2):
        with as_of(EARLY, cache=file):
            draw = ReplayStore().next_reply("m", {"messages": QUESTION})
            assert draw.get() is None
            draw.put({"text": "The stream bro"}, provisional=True)


def test_a_replayed_exception_has_the_attributes_that_were_stored_and_no_others():
    stored = AnswerFormat("feed", (), (HTTPError,))
    with HTTPError("https://feed.example/", 404, "Not Found", {}, None) as original:
        error = stored.read_error(*stored.write_error(original))
    assert (error.code, getattr(error, "response", None)) == (404, None)
