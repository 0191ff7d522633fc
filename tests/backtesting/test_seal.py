"""The options of a block in a backtest: the seal, replay, and keeping keys out of what is shared."""

import functools
import json
import re
import shutil
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing, nullcontext, suppress
from datetime import date

import httpx
import pytest
from langchain_openai import ChatOpenAI

from backsearch import CacheMissError, ConfigurationError, LeakError, as_of
from backsearch.backtesting import Episode, Forecast, Question, load_results, parse_probability
from backsearch.tools import pin_tool
from tests.backtesting.forecasters import (
    DATES,
    QUESTIONS,
    SECRET,
    ask_model,
    count_hits,
    quote_error,
    read_feed,
)
from tests.backtesting.processes import ROOT, process_pool
from tests.backtesting.reports import data_of, source_of, text_of
from tests.support.model_server import SamplingModelServer
from tests.support.service import EARLY, FakeService, Fault, capture


@pytest.fixture
def feed():
    """A host that nothing pins."""
    with FakeService() as running:
        running.choose_fault = lambda received: Fault(200, {"news": "FUTURE"})
        running.host = running.url.removeprefix("http://")
        yield running


def test_by_default_a_direct_request_stops_the_run(feed, run, out):
    with pytest.raises(LeakError, match=feed.host):
        run(functools.partial(read_feed, feed.url), QUESTIONS, DATES, max_concurrency=1)
    assert not feed.requests
    summary = load_results(out).summary()
    assert summary.startswith("Do not believe this score: the forecaster reached for later")
    assert sum(feed.host in line for line in summary.splitlines()) == 1


@pytest.mark.filterwarnings("ignore::backsearch.BackSearchWarning")
def test_a_survey_lists_each_host_with_its_line(feed, run):
    results = run(functools.partial(read_feed, feed.url), QUESTIONS, EARLY, strict=False)
    assert "forecasters.py:" in results.cells[0].unpinned_hosts[feed.host]
    assert results.flag_counts["unpinned_hosts"] == 3
    report = results.write_report()
    for text in (results.summary(), text_of(report, "verdict")):
        assert text.startswith("Do not believe this score: a host was called")
        assert f"{feed.host} from " in text
    assert feed.host in data_of(report)["questions"][0]["cells"][0]["samples"][0]["unpinned"]


def test_an_allowed_host_is_listed_as_trusted_and_a_blocked_one_is_not_called(feed, run, tmp_path):
    forecaster = functools.partial(read_feed, feed.url)
    blocked = run(forecaster, QUESTIONS, EARLY, blocked_hosts=iter([feed.host]), out=tmp_path / "blocked")
    assert ([cell.probability for cell in blocked.cells], feed.requests) == ([0.5] * 3, [])
    assert blocked.cells[0].blocked_hosts == (feed.host,)
    assert f"went without: {feed.host} (3 cells)" in text_of(blocked.write_report(), "audit")
    allowed = run(forecaster, QUESTIONS, EARLY, allowed_hosts=[feed.host])
    assert (allowed.cells[0].probability, allowed.cells[0].trusted_hosts) == (1, (feed.host,))
    report = allowed.write_report()
    assert f"Trusted hosts, not checked: {feed.host} (3 cells)" in text_of(report, "audit")
    assert "banner warn" in source_of(report, "audit")


@pytest.mark.filterwarnings("ignore::backsearch.BackSearchWarning")
def test_a_survey_lists_each_program_and_each_file_from_a_later_date_once(run, tmp_path):
    notes = tmp_path / "notes.txt"
    with as_of(DATES[1]):
        notes.write_text("0.9")

    def forecaster(question):
        subprocess.run([sys.executable, "-S", "-c", ""], check=True)
        return float(notes.read_text())

    results = run(forecaster, QUESTIONS[:1], EARLY, strict=False)
    (cell,) = results.cells
    assert {"unpinned_programs", "unpinned_files"} <= set(cell.flags)
    assert "test_seal.py:" in cell.unpinned_files[str(notes)]
    summary = results.summary()
    assert (summary.count("notes.txt"), summary.count("Free to show later data")) == (1, 2)
    assert "Let through" not in summary


@pytest.mark.filterwarnings("ignore::backsearch.BackSearchWarning")
def test_a_survey_whose_prompt_shows_the_real_date_is_not_believed(run):
    with SamplingModelServer() as model:
        prompt = f"Today is {date.today()}."
        results = run(
            lambda _: parse_probability(ask_model(model.url, prompt)), QUESTIONS, EARLY, strict=False
        )
    assert re.match(
        "Do not believe this score: the forecaster reached.*\n  Let through in 3", results.summary()
    )


def test_the_options_reach_another_process_even_from_an_enclosing_block(feed, run):
    with process_pool(1) as pool, as_of(EARLY, allowed_hosts=[feed.host]):
        results = run(functools.partial(read_feed, feed.url), QUESTIONS[:1], EARLY, executor=pool)
    assert results.cells[0].trusted_hosts == (feed.host,)


def test_a_misspelt_option_is_refused_before_anything_is_written(run, out):
    with pytest.raises(TypeError, match=r"backtest.*'sample'"):
        run(count_hits, QUESTIONS, EARLY, sample=2)
    assert not out.exists()


def test_a_question_may_name_the_real_date(run):
    question = Question("a", f"Will it cut by {date.today()}?")
    with SamplingModelServer() as model:
        assert not run(
            lambda view: parse_probability(ask_model(model.url, view.text)), [question], EARLY
        ).failed


def test_one_switch_records_and_replays_a_run_with_its_recall_check(service, run, tmp_path):
    def forecaster(question):
        reply = ask_model(model.url, f"{question.text} {count_hits(question).rationale}")
        return Forecast(parse_probability(reply), reply)

    def replay(**options):
        return run(
            forecaster, QUESTIONS[:2], samples=2, recall=functools.partial(ask_model, model.url), **options
        )

    with SamplingModelServer() as model:
        first = replay(dates=DATES, cache=tmp_path / "evidence.db")
    offline = {"cache": shutil.copy(tmp_path / "evidence.db", tmp_path / "copy.db"), "offline": True}
    searches = len(service.requests)
    second = replay(dates=DATES, out=tmp_path / "second", **offline)
    assert len({cell.rationale for cell in first.cells}) == 8
    assert [(c.rationale, c.evidence) for c in second.cells] == [
        (c.rationale, c.evidence) for c in first.cells
    ]
    assert (second.recall, second.usage.model_calls, len(service.requests)) == (first.recall, 0, searches)
    assert (first.usage.model_calls, str(second.model_cutoff)) == (10, "2025-06-01")
    unrecorded = replay(dates=[EARLY, "2026-02-01"], out=tmp_path / "third", **offline)
    assert [cell.error.partition(":")[0] for cell in unrecorded.failed] == [CacheMissError.__name__] * 4


def test_a_langchain_profile_dates_the_model(run):
    with SamplingModelServer() as server:
        profile = {"release_date": "2025-11-01", "last_updated": "2026-02-01"}
        model = ChatOpenAI(model="house-model", base_url=server.url, api_key="unused", profile=profile)
        results = run(lambda view: parse_probability(model.invoke(view.text).text), QUESTIONS, DATES)
    assert (str(results.model_cutoff), results.score().left_out) == ("2026-02-01", {"before_model_cutoff": 3})
    assert "No training date" not in results.summary()


def prices(ticker: str, api_key: str = "", url: str = "") -> list[dict[str, str]]:
    """Closing prices."""
    if url:
        httpx.post(url, params={"symbol": ticker, "apikey": api_key}, json={}).raise_for_status()
    return [{"date": "2026-01-13", "close": "40"}, {"date": "2026-01-14", "close": "41"}]


def test_keys_reach_neither_the_file_nor_the_report_nor_an_export(feed, run, out):
    feed.choose_fault = lambda received: Fault(429)
    tool = pin_tool(prices, date_key="date")

    def forecaster(question):
        tool("ARD", api_key=SECRET, url=feed.url if question.id == "q0" else "")
        return Forecast(0.5, f"From /q?token={SECRET}", {"request": {"api_key": SECRET}})

    results = run(forecaster, QUESTIONS[:2], EARLY, config={"api_key": SECRET, "prompt": "v2"})
    assert "429 Too Many Requests" in results.failed[0].traceback
    results.write_report(), results.write_csv()
    assert [file.name for file in out.iterdir() if SECRET.encode() in file.read_bytes()] == []
    with pytest.raises(ConfigurationError, match="hidden as a key has changed"):
        run(forecaster, QUESTIONS[:2], EARLY, config={"api_key": "another", "prompt": "v2"})


@pytest.mark.parametrize("in_another_process", [False, True])
def test_a_key_that_only_a_request_carried_is_not_saved(feed, run, out, in_another_process):
    """It is in no variable of the environment, and has no well-known shape."""
    in_header, in_path = uuid.uuid4().hex, uuid.uuid4().hex
    feed.choose_fault = lambda received: Fault(400, {"error": f"Wrong key {in_header} for {received.path}"})
    forecaster = functools.partial(quote_error, f"{feed.url}/{in_path}/quote", in_header)
    with process_pool(1) if in_another_process else nullcontext() as pool:
        results = run(forecaster, QUESTIONS[:2], EARLY, allowed_hosts=[feed.host], executor=pool)
    assert "Wrong key *** for /***/quote" in results.cells[0].rationale
    assert "Wrong key *** for /***/quote" in results.cells[1].error
    results.write_report(), results.write_csv()
    assert not [
        file for file in out.iterdir() if re.search(f"{in_header}|{in_path}".encode(), file.read_bytes())
    ]


def test_a_key_in_the_config_is_removed_once_a_request_shows_it_to_be_one(feed, run, out):
    key = uuid.uuid4().hex
    forecaster = functools.partial(quote_error, feed.url, key)
    for dates in (EARLY, DATES):
        results = run(forecaster, QUESTIONS[:1], dates, allowed_hosts=[feed.host], config={"login": key})
        assert key.encode() not in (out / "backtest.db").read_bytes()
    assert (results.manifest["config"], results.failed) == ({"login": "***"}, [])


def test_a_key_in_a_documents_address_or_title_is_not_saved(service, run, monkeypatch):
    monkeypatch.setenv("NEWS_API_KEY", SECRET[::-1])
    service.captures = [
        capture(f"https://news.example/?apikey={SECRET}", "2026-01-10T09:00:00Z", title=SECRET[::-1])
    ]
    (item,) = run(count_hits, QUESTIONS[:1], EARLY).cells[0].evidence
    assert (item.url, item.title) == ("https://news.example/?apikey=***", "***")


def test_keys_in_a_stored_run_are_hidden_when_it_is_opened(out):
    out.mkdir()
    shutil.copyfile(ROOT / "tests/fixtures/backtest-v2.db", out / "backtest.db")
    with closing(sqlite3.connect(out / "backtest.db", isolation_level=None)) as database:
        query = "UPDATE cells SET details = json_set(details, '$.traceback', ?) WHERE forecast IS NULL"
        database.execute(query, [f"HTTPError: 429 for url 'https://feed.example/?apikey={SECRET}'"])
    page = load_results(out).write_report().read_text(encoding="utf-8")
    assert ("HTTPError: 429" in page, SECRET in page) == (True, False)


def test_a_new_key_is_no_new_forecaster(run):
    def forecast(question, api_key):
        return 0.5

    run(functools.partial(forecast, api_key=SECRET), QUESTIONS, EARLY)
    assert len(run(functools.partial(forecast, api_key=SECRET[::-1]), QUESTIONS, DATES).cells) == 6


def test_a_table_is_stored_and_shown_as_one_record(run):
    tool, served = pin_tool(prices, date_key="date"), []

    def forecaster(question):
        with as_of(question.as_of) as inner:
            tool("ARD")
        served.extend(inner.evidence)
        return 0.5

    results = run(forecaster, QUESTIONS[:1], EARLY)
    assert list(results.cells[0].evidence) == served
    ((_, name, source, _, is_late),) = data_of(results.write_report())["documents"]
    assert (name, is_late) == ("2 rows, 2026-01-13 to 2026-01-14", False)
    assert re.match("prices .*ARD", source)


@pytest.mark.parametrize("key", [SECRET, "short"])
def test_an_episodes_policy_is_shown_no_key(service, feed, key):
    feed.choose_fault = lambda received: Fault(429)
    bound = functools.update_wrapper(functools.partial(prices, api_key=key, url=feed.url), prices)
    del bound.__wrapped__
    tool = pin_tool(bound, date_key="date", recoverable=[httpx.HTTPStatusError])
    episode = Episode(QUESTIONS[0], as_of=EARLY, tools=[tool])
    shown = [[each.parameters for each in episode.tools]]
    with suppress(Exception):
        shown.append(episode.call("prices", {"ticker": "ARD"}).content)
    assert key not in json.dumps(shown)


def test_an_episode_takes_the_options_of_a_block(service, tmp_path):
    def add(a: int, b: int) -> int:
        """The sum."""
        return a + b

    def play(**options):
        episode = Episode(QUESTIONS[0], as_of=EARLY, tools=[add], cache=tmp_path / "evidence.db", **options)
        return episode.call("backsearch", {"query": "rates"}).content, episode.call(
            "add", {"a": 1, "b": 2}
        ).content

    with pytest.raises(ConfigurationError, match="allowed_tools"):
        play()
    assert play(allowed_tools=["add"]) == play(allowed_tools=[add], offline=True)
    assert len(service.requests) == 1
