import asyncio
import threading
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, TypedDict

import botocore.auth
import botocore.awsrequest
import botocore.credentials
import httpx
import openai
import pandas as pd
import pytest
import time_machine
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import StateGraph

from backsearch import ConfigurationError, LeakError, as_of, current_as_of
from backsearch._cutoff import real_now
from backsearch.backtesting import Question, backtest
from tests.support.providers import World

DAY = date(2020, 1, 15)
DAYS = [DAY + timedelta(days=30 * n) for n in range(4)]
QUESTIONS = [Question(id="cut", text="Will the bank cut?")]


def ask(world, prompt):
    with openai.OpenAI(base_url=f"{world.url}/v1", api_key="unused") as model:
        model.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])


def test_pandas_shows_the_cutoff():
    with as_of("2020-01-15T09:30Z", clock=True):
        readings = pd.Timestamp.now(), pd.Timestamp.today(), pd.Timestamp("now"), pd.to_datetime("today")
        assert set(readings) == {pd.Timestamp("2020-01-15 09:30")}
        assert pd.Timestamp.now("Asia/Tokyo").hour == 18
    assert pd.Timestamp.now().year > 2020


def test_a_prompt_with_the_time_replays_and_the_real_date_is_still_refused(tmp_path):
    with World() as world:
        for offline in (False, True):
            with as_of(DAY, clock=True, cache=tmp_path / "e.db", offline=offline):
                ask(world, f"It is {datetime.now()}.")
        with pytest.raises(LeakError, match="real date"), as_of(DAY, clock=True):
            ask(world, f"It is {real_now().date()}.")
    [prompt] = world.prompts
    assert "It is 2020-01-15 23:59:59" in prompt


def test_openai_waits_as_long_as_a_retry_after_date_says():
    later = real_now() + timedelta(seconds=50)
    headers = httpx.Headers({"retry-after": later.strftime("%a, %d %b %Y %H:%M:%S GMT")})
    with openai.OpenAI(base_url="http://127.0.0.1:9", api_key="unused") as model, as_of(DAY, clock=True):
        assert abs(model._parse_retry_after_header(headers)) <= 50


def test_botocore_signs_with_the_real_time():
    request = botocore.awsrequest.AWSRequest("POST", "http://127.0.0.1:9/model/m/converse")
    signer = botocore.auth.SigV4Auth(botocore.credentials.Credentials("id", "secret"), "bedrock", "us-east-1")
    before = f"{real_now():%Y%m%d}"
    with as_of(DAY, clock=True):
        signer.add_auth(request)
    assert request.headers["X-Amz-Date"] >= before


def test_langgraph_keeps_the_new_turns_of_an_older_thread():
    class State(TypedDict):
        days: Annotated[list, list.__add__]

    graph = StateGraph(State).add_node("note", lambda _: {"days": [date.today()]}).set_entry_point("note")
    thread = {"configurable": {"thread_id": "1"}}
    with SqliteSaver.from_conn_string(":memory:") as saver:
        agent = graph.compile(saver)
        agent.invoke({"days": []}, thread)
        for day in DAYS[:2]:
            with as_of(day, clock=True):
                agent.invoke({"days": []}, thread)
        state = agent.get_state(thread)
    assert state.values["days"][1:] == DAYS[:2]
    assert datetime.fromisoformat(state.created_at).year > 2020


def test_each_cell_of_a_backtest_has_its_own_date(tmp_path):
    everyone, seen = threading.Barrier(len(DAYS)), {}

    def forecast(question):
        everyone.wait(60)
        seen[current_as_of().date] = date.today()
        return 0.5

    backtest(forecast, QUESTIONS, DAYS, out=tmp_path, clock=True, progress=False)
    assert seen == {day: day for day in DAYS}


def travelling_forecaster(seen, wait=lambda: None):
    def forecast(question):
        wait()
        with time_machine.travel(current_as_of().instant, tick=False):
            seen.append(datetime.now(UTC).date())
        return 0.5

    return forecast


def test_time_machine_works_one_date_at_a_time(tmp_path):
    seen = []
    backtest(travelling_forecaster(seen), QUESTIONS, DAYS, out=tmp_path, max_concurrency=1, progress=False)
    assert sorted(seen) == DAYS


def test_time_machine_stops_a_backtest_whose_dates_run_at_once(tmp_path):
    everyone = threading.Barrier(len(DAYS))
    forecast = travelling_forecaster([], lambda: everyone.wait(60))
    with pytest.raises(ConfigurationError, match="clock=True"):
        backtest(forecast, QUESTIONS, DAYS, out=tmp_path, progress=False)


async def test_a_block_cannot_begin_while_another_dates_clock_is_set():
    async def run(day):
        with time_machine.travel(day), as_of(day):
            await asyncio.sleep(0)

    errors = await asyncio.gather(*map(run, DAYS[:2]), return_exceptions=True)
    assert ["clock=True" in str(error) for error in errors] == [True, True]
    assert await asyncio.gather(run(DAY), run(DAY)) == [None, None]
