"""What the evidence file keeps of each call, which recording a replay follows, and what a miss shows."""

import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import pandas as pd
import pytest

from backsearch import BackSearchClient, CacheMissError, ConfigurationError, Cutoff, as_of, sample_archive
from backsearch._cli import main
from backsearch._replay import log, name_run
from backsearch._support import secrets
from backsearch.sources import Source, cache_info
from backsearch.tools import ReplayStore
from tests.replay.test_wire import ask, sdk
from tests.support.service import EARLY, LATE

SECRET = "s3cr3t0123456789abcdefXYZ"


def quote(ticker):
    """A tool whose ticker is no argument, so that every call has the same key."""
    entry = ReplayStore().tool_entry("quote", {}, Cutoff.parse(EARLY), reuse=False)
    return (entry.get() or entry.put({"of": ticker}))["of"]


def block(file, *tickers, name=None, **options):
    with as_of(EARLY, cache=file, **options):
        if name:
            name_run(name)
        return [quote(each) for each in tickers]


def say(text):
    return [{"role": "user", "content": text}]


def reply_to(messages):
    entry = ReplayStore().model_entry("m", {}, messages)
    return entry.get() or entry.put({"text": "yes"})


def test_a_call_that_is_made_more_often_than_it_was_recorded_is_a_miss(file):
    block(file, "AAPL")
    with pytest.raises(CacheMissError, match="fewer than 2 times"):
        block(file, "AAPL", "MSFT", offline=True)


def test_two_blocks_of_one_process_that_disagree_are_refused(file, monkeypatch):
    block(file, "AAPL")
    block(file, "AAPL")
    assert block(file, "?", offline=True) == ["AAPL"]
    block(file, "MSFT")
    with pytest.raises(CacheMissError, match=r"Make that an argument.*sample="):
        block(file, "?", offline=True)
    monkeypatch.setattr(log, "_PROCESS", "a later one")
    block(file, "IBM")
    assert block(file, "?", offline=True) == ["IBM"]


def test_identical_calls_in_threads_get_their_own_answers_or_none(file):
    def in_threads(*tickers, **options):
        with as_of(EARLY, cache=file, **options), ThreadPoolExecutor(2) as pool:
            return list(pool.map(quote, tickers))

    assert in_threads("AAPL", "MSFT") == in_threads("?", "?", offline=True)
    with pytest.raises(CacheMissError, match="other tasks or threads"):
        block(file, "?", "?", offline=True)


def test_a_failed_run_does_not_replace_a_finished_one(file, monkeypatch):
    block(file, "AAPL")
    monkeypatch.setattr(log, "_PROCESS", "a later one")
    with suppress(KeyError), as_of(EARLY, cache=file):
        raise KeyError(quote("MSFT"))
    assert block(file, "?", offline=True) == ["AAPL"]


@pytest.mark.parametrize("scopes", [[{"sample": n} for n in range(3)], [{"name": name} for name in "abc"]])
def test_each_sample_and_cell_replays_its_own_answers_and_no_others(file, scopes):
    block(file, "AAPL", **scopes[0])
    block(file, "MSFT", **scopes[1])
    assert [block(file, "?", offline=True, **each) for each in scopes[:2]] == [["AAPL"], ["MSFT"]]
    with pytest.raises(CacheMissError):
        block(file, "?", offline=True, **scopes[2])


def test_one_cell_can_be_replayed_in_a_plain_block_unless_cells_disagree(file):
    block(file, "AAPL", name="a")
    assert block(file, "?", offline=True) == ["AAPL"]
    with pytest.raises(CacheMissError, match="another question"):
        block(file, "?", name="b", offline=True)
    block(file, "MSFT", name="b")
    with pytest.raises(CacheMissError, match="another question"):
        block(file, "?", offline=True)


def test_the_same_run_again_adds_nothing_to_the_file(file):
    def rows():
        with closing(sqlite3.connect(file)) as connection:
            tables = ("answers", "texts", "calls", "recordings")
            return [connection.execute(f"SELECT count(*) FROM {each}").fetchone() for each in tables]

    block(file, "AAPL", "MSFT")
    first = rows()
    block(file, "AAPL", "MSFT")
    assert rows() == first


def test_each_message_is_stored_once(file):
    messages = []
    with as_of(EARLY, cache=file):
        for turn in range(20):
            reply_to(messages := messages + say(f"Turn {turn}. " + "word " * 4000))
    assert file.stat().st_size < 1.3 * len(json.dumps(messages))


def test_a_miss_shows_the_user_and_not_the_model_where_two_prompts_differ(file):
    def run(close, **options):
        with as_of(EARLY, cache=file, **options):
            reply_to(say("Which ticker?"))
            reply_to(say(f"{'Preamble. ' * 50}The close was {close}.{' More.' * 50}"))
            reply_to(say("Are you sure?"))

    run(41.2)
    with pytest.raises(CacheMissError, match="differs in message 1 of 1") as caught:
        run(39.8, offline=True)
    _, recorded, asked = caught.value.__notes__[0].splitlines()
    assert "The close was 41.2." in recorded
    assert "The close was 39.8." in asked
    assert len(recorded) < 200
    assert "41.2" not in repr(caught.value)


def test_a_miss_does_not_tell_the_model_of_a_later_cutoff(file):
    with as_of(LATE, cache=file):
        reply_to(say("Will it rise?"))
    with pytest.raises(CacheMissError, match="its cutoff") as caught, as_of(EARLY, cache=file, offline=True):
        reply_to(say("Will it rise?"))
    assert LATE not in str(caught.value)


def test_a_stored_prompt_that_was_altered_is_refused(file):
    with as_of(EARLY, cache=file):
        reply_to(say("Will it rise?"))
    file.write_bytes(file.read_bytes().replace(b'"Will it rise?"', b'"Will it fall?"'))
    with pytest.raises(ConfigurationError, match="damaged"), as_of(EARLY, cache=file, offline=True):
        reply_to(say("Will it hold?"))


def test_a_miss_reads_few_of_the_days_requests(file, monkeypatch):
    with as_of(EARLY, cache=file):
        for number in range(150):
            reply_to(say(f"Question {number}: will it rise?"))
    read, load = [], log.load_description
    monkeypatch.setattr(log, "load_description", lambda *arguments: read.append(1) or load(*arguments))
    with pytest.raises(CacheMissError, match="Question 120: will it rise"):
        with as_of(EARLY, cache=file, offline=True):
            reply_to(say("Question 120: will it fall?"))
    assert len(read) <= 60


def test_a_prompt_is_stored_and_keyed_without_its_secrets(server, file):
    def run(key, **options):
        with as_of(EARLY, cache=file, **options):
            return ask(sdk(server, key), say(f"Fetch https://feed.example/?apikey={key}2 with {key}."))

    assert run(SECRET) == run("a-colleagues-key-0123456789", offline=True)
    assert b"Fetch https://feed.example/?apikey=*** with ***." in file.read_bytes()
    assert SECRET.encode() not in file.read_bytes()


COINS = ("So11111111111111111111111111111111111111112", "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v")


def test_prompts_that_differ_in_what_only_looks_like_a_key_do_not_share_a_reply(server, file):
    def run(coin, **options):
        with as_of(EARLY, cache=file, **options):
            return ask(sdk(server), say(f"Will https://coins.example/?token={coin} rise?"))

    first = run(COINS[0])
    with pytest.raises(CacheMissError, match="looks like a credential"):
        run(COINS[1], offline=True)
    assert run(COINS[1]) != first
    assert not any(coin.encode() in file.read_bytes() for coin in COINS)


def test_a_run_about_a_coin_whose_address_went_to_a_feed_as_its_token_replays(file, monkeypatch):
    def run(**options):
        with as_of(EARLY, cache=file, **options):
            entry = ReplayStore().model_entry("m", {}, say(f"Will {COINS[0]} rise?"))
            return entry.get() or entry.put({"text": f"Buy {COINS[0]}."})

    monkeypatch.setattr(secrets, "_sent_lookalikes", {})
    secrets.remember_credentials(f"https://coins.example/?token={COINS[0]}")
    recorded = run()
    secrets._sent_lookalikes.clear()  # a replay sends the feed nothing
    assert run(offline=True) == recorded == {"text": f"Buy {COINS[0]}."}


def test_a_key_that_is_first_sent_by_the_call_whose_prompt_holds_it_is_not_stored(file):
    key = "f1rst-sent-0123456789abcdef"
    with as_of(EARLY, cache=file):
        entry = ReplayStore().model_entry("m", {}, say(f"My key is {key}."))
        secrets.remember_credentials("https://model.example/", {"x-api-key": key})
        entry.put({"text": "yes"})
    assert key.encode() not in file.read_bytes()


@pytest.mark.parametrize("key", ["0" * 16, 'p\u00e4ss"w0rd/0123456789'])
def test_a_key_is_removed_from_the_strings_of_an_answer_and_numbers_are_left_alone(file, monkeypatch, key):
    monkeypatch.setenv("FEED_API_KEY", key)
    entry = ReplayStore(file).tool_entry("quote", {}, Cutoff.parse(EARLY))
    assert entry.put({"supply": 10**18, key: f"Bad key {key}"}) == {"supply": 10**18, "***": "Bad key ***"}


def test_a_key_in_a_sources_answer_reaches_neither_the_run_nor_the_file(file, monkeypatch):
    class Feed(Source):
        def search(self, request):
            return [{"url": "feed:1", "crawl_date": "2026-01-02", "snippet": f"Next page: {SECRET}"}]

    monkeypatch.setenv("FEED_API_KEY", SECRET)
    for offline in (False, True):
        with as_of(EARLY, cache=file, offline=offline):
            assert BackSearchClient(source=Feed()).search("rate").hits[0].snippet == "Next page: ***"
    assert SECRET.encode() not in file.read_bytes()


def test_cache_show_prints_a_run_in_order(server, file, capsys):
    for day in (EARLY, LATE):
        with as_of(day, cache=file), BackSearchClient(archive=sample_archive()) as client:
            hit = client.search("rate decision", k=1).hits[0]
            first = ask(sdk(server), asked := say(f"On {day}:\x1b[2J will it cut?"))
            ask(sdk(server), [*asked, {"role": "assistant", "content": first}, *say("Are you sure?")])
    assert main(["cache", "show", str(file), "--as-of", LATE]) == 0
    shown = capsys.readouterr().out
    places = [
        shown.index(each) for each in ("rate decision", hit.snippet[:30], "will it cut?", first, "sure?")
    ]
    assert places == sorted(places)
    assert shown.count("will it cut?") == 1
    assert "\x1b" not in shown
    assert f"On {EARLY}" not in shown
    main(["cache", "show", str(file), "--json"])
    early, _ = json.loads(capsys.readouterr().out)
    assert [call["kind"] for call in early["calls"]] == ["search", "model", "model"]
    assert early["calls"][2]["messages"][2] == say("Are you sure?")[0]


def test_an_older_file_is_migrated_only_by_a_run_that_writes(tmp_path, capsys):
    file = Path(shutil.copy(Path(__file__).parents[1] / "fixtures" / "evidence-v1-wire.db", tmp_path))
    before = cache_info(file)
    main(["cache", "show", str(file)])
    assert "recorded by backsearch 0.3.0" in capsys.readouterr().out
    assert cache_info(file) == before
    block(file, "AAPL")
    after = cache_info(file)
    assert (before["format_version"], after["format_version"]) == (1, 2)
    assert (after["model_replies"], after["tool_answers"]) == (
        before["model_replies"],
        before["tool_answers"] + 1,
    )


FEATURES = {
    "a global z-score": (lambda closes: (closes - closes.mean()) / closes.std(), True),
    "a centred mean": (lambda closes: closes.rolling(3, center=True).mean(), True),
    "shift(-1)": (lambda closes: closes.shift(-1), True),
    "a trailing mean": (lambda closes: closes.rolling(3).mean(), False),
}


@pytest.mark.parametrize(("feature", "leaks"), FEATURES.values(), ids=FEATURES)
def test_a_replay_on_data_that_ends_at_the_cutoff_finds_a_leak(server, file, feature, leaks):
    def decide(closes, **options):
        with as_of("2026-01-15", cache=file, **options):
            ask(sdk(server), say(f"The signal is {feature(closes)['2026-01-15']:.2f}. Buy?"))

    closes = pd.Series([10.0, 12, 11, 15, 19], pd.date_range("2026-01-13", periods=5))
    decide(closes)
    with pytest.raises(CacheMissError, match="recorded: 'The signal is") if leaks else nullcontext():
        decide(closes[:"2026-01-15"], offline=True)
