"""A forecaster that swallows an error, and carries on as if nothing had happened."""

import asyncio
import functools
from contextlib import suppress

import httpx
import pytest
from openai import OpenAIError

from backsearch import LeakError, ServiceUnavailableError, as_of
from backsearch.backtesting import Episode, NotScorableError, load_results
from backsearch.tools import trust_tool
from tests.backtesting.forecasters import QUESTIONS, ask_model, forecast_or_hold
from tests.backtesting.processes import process_pool
from tests.support.model_server import SamplingModelServer
from tests.support.service import EARLY, FakeService, Fault


@pytest.mark.parametrize("status", [503, 429, 401])
def test_a_fallback_after_a_models_outage_fails_its_cell_until_it_is_retried(run, tmp_path, status):
    with SamplingModelServer() as model:
        forecaster = functools.partial(forecast_or_hold, model.url)
        call = functools.partial(run, forecaster, QUESTIONS, EARLY, cache=tmp_path / "evidence.db")
        model.choose_fault = lambda received: Fault(status) if "bank 1" in str(received.body) else None
        first = call()
        ((id, error),) = [(cell.question_id, cell.error) for cell in first.failed]
        assert (id, error.partition(":")[0], str(status) in error) == ("q1", "ServiceUnavailableError", True)
        with pytest.raises(NotScorableError, match="1 failed"):
            first.score()
        model.choose_fault = lambda received: None
        assert (call().score().n, len(model.requests)) == (3, 4)


def test_a_fallback_in_another_process_is_recorded_in_the_same_way(run):
    with SamplingModelServer() as model, process_pool(1) as pool, as_of(EARLY):
        model.choose_fault = lambda received: Fault(503)
        (cell,) = run(
            functools.partial(forecast_or_hold, model.url), QUESTIONS[:1], EARLY, executor=pool
        ).cells
    assert cell.error.startswith("ServiceUnavailableError")


@pytest.mark.parametrize("status", [503, 429, 401])
def test_an_episode_whose_tool_fell_back_has_no_reward(service, status):
    def analyst(topic: str) -> str:
        """Ask an analyst."""
        with suppress(OpenAIError):
            return ask_model(model.url, topic)
        return "Hold."

    with SamplingModelServer() as model:
        model.choose_fault = lambda received: Fault(status)
        episode = Episode(QUESTIONS[0], as_of=EARLY, tools=[trust_tool(analyst)])
        with pytest.raises(ServiceUnavailableError, match=str(status)):
            episode.call("analyst", {"topic": "rates"})
    with pytest.raises(ServiceUnavailableError):
        episode.submit(0.5)


def keep_trying(url, tries, question):
    for _ in range(50):
        tries.append(url)
        with suppress(Exception):
            return httpx.get(url).json()
    return 0.5


async def keep_trying_in_a_task(url, tries, question):
    async def work():
        keep_trying(url, tries, question)

    async with asyncio.TaskGroup() as group:
        group.create_task(work())


@pytest.mark.parametrize("forecaster", [keep_trying, keep_trying_in_a_task])
def test_a_retry_loop_is_ended_and_its_cell_records_the_first_refusal(run, out, forecaster):
    tries = []
    with FakeService() as feed, pytest.raises(LeakError):
        run(functools.partial(forecaster, feed.url, tries), QUESTIONS, EARLY, max_concurrency=1)
    (cell,) = load_results(out).cells
    assert (cell.error.partition(":")[0], len(tries), feed.requests) == ("LeakError", 5, [])
