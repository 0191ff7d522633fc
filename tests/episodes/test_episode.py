import asyncio
import gc
import json
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest

from backsearch import (
    BudgetExceededError,
    ConfigurationError,
    CutoffError,
    FatalError,
    ServiceUnavailableError,
    as_of,
    current_run,
)
from backsearch.backtesting import Episode, NotScorableError, Question
from backsearch.tools import SearchTool, pin_tool, trust_tool
from tests.support.service import EARLY, LATE, Fault, dates_in

CUT = Question("cut", "Will it cut?", background="It held.", outcome=True, resolved_on="2026-04-01")
CHOICE = Question(
    "fomc", "What will it do?", options=["cut", "hold", "hike"], outcome="hold", resolved_on="2030-01-01"
)
NUMERIC = Question("flu", "How many?", kind="numeric", outcome=124, resolved_on="2030-01-01")
SEARCH = "backsearch", {"query": "rates"}


def deciles(centre):
    return {level / 10: centre + level - 5 for level in range(1, 10)}


def test_an_episode_searches_at_its_date_and_is_rewarded(client):
    episode = Episode(CUT, as_of=EARLY, client=client)
    assert all(text in episode.prompt for text in (EARLY, "Will it cut?", "It held.", "Probability"))
    assert [tool.name for tool in episode.tools] == ["backsearch", "backfetch"]
    assert dates_in(episode.call(*SEARCH).content) == {EARLY}
    assert "held" in episode.call("backfetch", '{"url": "https://news.example/held"}').content
    assert current_run() is None
    assert (len(episode.evidence), episode.usage.cost, episode.calls_left) == (2, Decimal("0.012"), 18)
    assert [call.name for call in episode.tool_calls] == ["backsearch", "backfetch"]
    assert episode.submit(0.7) == pytest.approx(0.91)


async def test_interleaved_episodes_keep_their_own_dates_and_records(client):
    """Each is made on this task, then called from tasks and threads while the others are too."""
    episodes = [Episode(CUT, as_of=day, client=client) for day in (EARLY, LATE) * 10]
    on_tasks = await asyncio.gather(*(episode.acall(*SEARCH) for episode in episodes))
    with ThreadPoolExecutor(4) as pool:
        on_threads = list(pool.map(lambda episode: episode.call(*SEARCH), episodes))
    for episode, *results in zip(episodes, on_tasks, on_threads, strict=True):
        assert dates_in([result.content for result in results]) == {str(episode.as_of)}
        assert len(episode.evidence) == (2 if str(episode.as_of) == EARLY else 4)


def test_the_call_limit_holds_across_threads(service):
    episode = Episode(CUT, as_of=EARLY, client=service.client(cache=False), max_calls=3)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: episode.call("backsearch", {"query": f"rates {n}"}), range(8)))
    assert len(service.requests) == sum(not result.is_error for result in results) == 3
    assert "Give your answer" in episode.call(*SEARCH).content
    assert episode.submit(1) == 1


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("google", {}), (None, {}), ("backsearch", {}), ("backfetch", {"url": "https://wire.example/cut"})],
)
def test_the_policys_mistakes_are_told_to_it_and_use_up_a_call(client, name, arguments):
    episode = Episode(CUT, as_of=EARLY, client=client)
    result = episode.call(name, arguments)
    assert (result.is_error, list(json.loads(result.content)), episode.calls_left) == (True, ["error"], 19)
    assert episode.submit(0.5) == 0.75


@pytest.mark.parametrize(
    ("question", "good", "bad"),
    [
        (CUT, "Probability: 90%", 0.2),
        (CHOICE, "cut: 10%\nhold: 80%\nhike: 10%", {"cut": 0.9, "hold": 0.1, "hike": 0}),
        (NUMERIC, deciles(124), deciles(-1e30)),
    ],
)
def test_better_answers_earn_more_and_an_unreadable_one_earns_least(client, question, good, bad):
    episodes = [Episode(question, as_of=EARLY, client=client) for _ in range(4)]
    rewards = [each.submit(answer) for each, answer in zip(episodes, (good, bad, "Hm.", None), strict=True)]
    assert 1 >= rewards[0] > rewards[1] > rewards[2] == rewards[3] == 0
    assert [bool(each.invalid_answer) for each in episodes] == [False, False, True, True]


def test_what_the_policy_sees_does_not_depend_on_the_outcome(client):
    def seen(**hidden):
        episode = Episode(Question("q", "Cut?", **hidden), as_of=EARLY, client=client)
        tools = [(tool.description, tool.parameters) for tool in episode.tools]
        return episode.prompt, tools, episode.question, repr(episode), episode.call(*SEARCH)

    assert seen(outcome=True, resolved_on="2026-02-02", market_price=0.9) == seen(
        outcome=False, resolved_on="2026-03-03"
    )


def test_an_answer_cannot_be_tried_twice(client, service):
    episode = Episode(CUT, as_of=EARLY, client=client)
    episode.submit(0.1)
    with pytest.raises(NotScorableError, match="has had its answer"):
        episode.submit(0.9)
    assert episode.call(*SEARCH).is_error
    assert not service.requests


def test_after_an_outage_there_is_no_reward(service):
    """Not even once the service is back, and other episodes are untouched."""
    client = service.client(retry_timeout=0)
    failed, other = (Episode(CUT, as_of=EARLY, client=client) for _ in range(2))
    service.faults.append(Fault(503))
    for step in (lambda: failed.call(*SEARCH), lambda: failed.call(*SEARCH), lambda: failed.submit("Hm.")):
        with pytest.raises(ServiceUnavailableError):
            step()
    assert not other.call(*SEARCH).is_error
    assert other.submit(1) == 1


def test_an_outage_that_a_tool_swallowed_gives_no_reward(service):
    def headlines():
        with suppress(Exception):
            service.client(retry_timeout=0).search("rates")
        return "No news."

    service.faults.append(Fault(503))
    episode = Episode(CUT, as_of=EARLY, client=service.client(), tools=[trust_tool(headlines)])
    with pytest.raises(ServiceUnavailableError):
        episode.call("headlines", {})
    with pytest.raises(ServiceUnavailableError):
        episode.submit(0.5)


async def test_a_call_that_was_never_answered_gives_no_reward(client, service):
    service.delay = 5
    episode = Episode(CUT, as_of=EARLY, client=client)
    call = asyncio.create_task(episode.acall(*SEARCH))
    await asyncio.to_thread(service.wait_for, 1)
    with pytest.raises(NotScorableError, match="not been answered"):
        episode.submit(0.5)
    call.cancel()
    await asyncio.wait([call])
    with pytest.raises(NotScorableError, match="not been answered"):
        episode.submit(0.5)


def test_max_cost_is_fatal(client):
    episode = Episode(CUT, as_of=EARLY, client=client, max_cost=0.015)
    episode.call(*SEARCH)
    with pytest.raises(BudgetExceededError):
        episode.call("backsearch", {"query": "inflation"})


def test_a_block_left_open_by_the_caller_never_moves_the_date(client):
    early, late = (Episode(CUT, as_of=day, client=client) for day in (EARLY, LATE))
    with as_of("2026-02-15"):
        assert dates_in(early.call(*SEARCH).content) == {EARLY}
        with pytest.raises(CutoffError):
            late.call(*SEARCH)
    with pytest.raises(CutoffError):
        late.submit(0.5)


def prices(ticker: str, end: date):
    """Daily closes."""
    if ticker == "NONE":
        raise LookupError("No such ticker.")
    if ticker == "DOWN":
        raise OSError("FUTURE")
    return [{"date": "2026-01-14", "close": 1}, {"date": "2026-03-01", "close": "FUTURE"}]


async def async_prices(ticker: str, end: date):
    """Daily closes."""
    return prices(ticker, end)


@pytest.mark.parametrize("function", [prices, async_prices])
@pytest.mark.parametrize("use_acall", [False, True])
def test_a_pinned_function_is_a_tool(client, function, use_acall):
    pinned = pin_tool(function, date_arg="end", date_key="date", recoverable=[LookupError])
    episode = Episode(CUT, as_of=EARLY, client=client, tools=[pinned])
    tool = episode.tools[-1]

    def call(arguments):
        return (
            asyncio.run(episode.acall(tool.name, arguments))
            if use_acall
            else episode.call(tool.name, arguments)
        )

    assert (tool.description, list(tool.parameters["properties"])) == ("Daily closes.", ["ticker", "end"])
    for arguments in ({"ticker": "A"}, '{"ticker": "A", "end": "2027-01-01"}'):
        assert json.loads(call(arguments).content) == [{"date": "2026-01-14", "close": 1}]
    assert len(episode.evidence) == 2
    for mistake in ({"ticker": "NONE"}, {}, {"ticker": 5}, {"ticker": "A", "more": 1}, "{"):
        assert call(mistake).is_error
    with pytest.raises(FatalError):
        call({"ticker": "DOWN"})
    with pytest.raises(FatalError):
        episode.submit(0.5)


def test_a_trusted_functions_exception_is_fatal_but_bad_arguments_are_not(client):
    def invert(json: float):
        return 1 / json

    episode = Episode(CUT, as_of=EARLY, client=client, tools=[trust_tool(invert)])
    assert episode.call("invert", {"json": "4"}).content == "0.25"
    assert episode.call("invert", {}).is_error
    with pytest.raises(FatalError, match="ZeroDivisionError"):
        episode.call("invert", {"json": 0})


def test_a_search_tool_of_ones_own_replaces_the_default(client):
    episode = Episode(CUT, as_of=LATE, tools=[SearchTool(client=client, k=1)])
    assert (len(episode.tools), len(episode.call(*SEARCH).data["hits"])) == (2, 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"question": "Will it cut?"}, "takes a Question"),
        ({"question": Question("open", "Cut?")}, "no outcome"),
        ({"question": Question("undated", "Cut?", outcome=True)}, "Give it resolved_on"),
        (
            {"question": Question("new", "Cut?", outcome=True, resolved_on="2030-01-01", asked_on=LATE)},
            "was written after",
        ),
        ({"as_of": "2026-04-01"}, "has resolved"),
        ({"tools": [prices]}, "pin_tool"),
        ({"tools": [trust_tool(prices)] * 2}, "Two of"),
        ({"max_calls": 0}, "max_calls"),
    ],
)
def test_an_episode_that_could_not_be_fair_is_refused(client, change, message):
    with pytest.raises(ConfigurationError, match=message):
        Episode(**{"question": CUT, "as_of": EARLY, "client": client, **change})


def test_nothing_keeps_a_finished_episode_alive(client):
    episode = Episode(CUT, as_of=EARLY, client=client)
    episode.call(*SEARCH)
    episode.submit(0.5)
    reference = weakref.ref(episode)
    del episode
    gc.collect()
    assert reference() is None


async def test_a_search_that_a_tool_gave_up_on_gives_no_reward(client, service):
    async def headlines(topic: str):
        """The latest headlines."""
        with suppress(TimeoutError):
            return await asyncio.wait_for(client.asearch(topic), 0.05)
        return []

    service.delay = 1
    episode = Episode(CUT, as_of=EARLY, client=client, tools=[trust_tool(headlines)])
    with pytest.raises(ServiceUnavailableError, match="cancelled"):
        await episode.acall("headlines", {"topic": "rates"})
    with pytest.raises(ServiceUnavailableError):
        episode.submit(0.7)
