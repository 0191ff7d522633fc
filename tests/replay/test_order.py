"""Parallel work replays in the order that it finished, and each identical call gets its own reply."""

import asyncio
import multiprocessing
import random
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from functools import partial

import openai
import pytest
import uvloop
from llama_index.core.workflow import Context, Event, StartEvent, StopEvent, Workflow, step

from backsearch import CacheMissError, as_of
from backsearch._replay import order
from backsearch.tools import pin_tool
from tests.replay.models import MODEL, MODEL_KEY, chat_openai
from tests.support.service import EARLY

ANALYSTS = ["news", "market", "sentiment", "filings"]


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not look like a call that does not come."""
    monkeypatch.setattr(order, "_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(order, "_STEP_SECONDS", 60)
    monkeypatch.setattr(order, "_LONGEST_GAP_SECONDS", 2)


@pytest.fixture
def url(server):
    """A model that answers each of its first requests sooner than the one before."""
    delays, answer = [0.05, 0.1, 0.15, 0.2], server.answer

    def slowly(path, body):
        time.sleep(delays.pop() if delays else random.uniform(0, 0.01))
        return answer(path, body)

    server.answer = slowly
    return server.url


def ask(client, text):
    reply = client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": text}])
    return reply.choices[0].message.content


def sdk(url):
    return openai.OpenAI(base_url=url, api_key=MODEL_KEY, max_retries=0)


def analysts_in_threads(url, names=ANALYSTS, workers=4):
    client, reports = sdk(url), {}

    def analyse(name):
        reports[name] = ask(client, ask(client, name))

    def run():
        reports.clear()
        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(analyse, names))
        return dict(reports), ask(client, str(reports))

    return run


def futures_as_they_complete(url):
    client = sdk(url)

    def run():
        with ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(ask, client, name) for name in ANALYSTS]
            return ask(client, str([job.result() for job in as_completed(jobs)]))

    return run


class Asked(Event):
    name: str


class Answered(Event):
    text: str


def workflow(url):
    model = chat_openai(url)

    class Panel(Workflow):
        @step
        async def start(self, ctx: Context, ev: StartEvent) -> Asked | None:
            for name in ANALYSTS:
                ctx.send_event(Asked(name=name))

        @step(num_workers=4)
        async def analyse(self, ev: Asked) -> Answered:
            return Answered(text=(await model.ainvoke(ev.name)).text)

        @step
        async def join(self, ctx: Context, ev: Answered) -> StopEvent | None:
            if (events := ctx.collect_events(ev, [Answered] * len(ANALYSTS))) is None:
                return None
            return StopEvent(result=(await model.ainvoke(str([each.text for each in events]))).text)

    async def run():
        return await Panel().run()

    return lambda: asyncio.run(run())


def batch(url):
    model = chat_openai(url)
    return lambda: [each.text for each in model.batch(["Will it rise?"] * 6, {"max_concurrency": 4})]


def async_batch(url):
    model = chat_openai(url)
    return lambda: [each.text for each in asyncio.run(model.abatch(["Will it rise?"] * 6))]


def tasks_on_uvloop(url):
    model, finished = chat_openai(url), []

    async def draw(number):
        reply = await model.ainvoke("Will it rise?")
        finished.append((number, reply.text))

    async def run():
        finished.clear()
        await asyncio.gather(*map(draw, range(4)))
        return list(finished)

    return lambda: uvloop.run(run())


@pytest.mark.parametrize("times", [3, pytest.param(50, marks=pytest.mark.full_size)])
@pytest.mark.parametrize(
    "program", [analysts_in_threads, futures_as_they_complete, workflow, batch, async_batch, tasks_on_uvloop]
)
def test_parallel_work_replays_every_time(url, file, program, times):
    run = program(url)
    with as_of(EARLY, cache=file):
        recorded = run()
    for _ in range(times):
        with as_of(EARLY, cache=file, offline=True):
            assert run() == recorded


def test_an_online_run_gives_each_identical_call_its_earlier_reply(server, url, file):
    runs = []
    for _ in range(3):
        with as_of(EARLY, cache=file):
            runs.append(batch(url)())
    assert runs[0] == runs[1] == runs[2]
    assert len(set(runs[0])) == len(server.requests) == 6


@pytest.mark.parametrize("change", [{"workers": 1}, {"names": ANALYSTS[:1]}])
def test_a_replay_gives_up_the_order_for_a_call_that_does_not_come(url, file, monkeypatch, change):
    with as_of(EARLY, cache=file):
        analysts_in_threads(url)()
    monkeypatch.setattr(order, "_PATIENCE_SECONDS", 0.05)
    with pytest.raises(CacheMissError, match=r"message 1 of 1\. .* not kept their recorded order"):
        with as_of(EARLY, cache=file, offline=True):
            analysts_in_threads(url, **change)()


def test_a_replay_waits_for_no_call_that_cannot_come(server, file, monkeypatch):
    """Neither for one that a pinned tool made, nor for an earlier one of the same thread."""
    client = sdk(server.url)

    @partial(pin_tool, date_arg="end")
    def summary(end):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(ask, client, "Summarise.").result()

    with as_of(EARLY, cache=file):
        recorded = [ask(client, "Left out."), ask(client, "Kept."), summary()]
    monkeypatch.setattr(order, "wait", lambda *_: pytest.fail("The replay had to wait."))
    with as_of(EARLY, cache=file, offline=True):
        assert [ask(client, "Kept."), summary()] == recorded[1:]


def test_a_call_takes_its_place_when_its_job_ends(file):
    """The first to be answered is the last to finish."""
    both_started, first_answered, second_done = threading.Barrier(2), threading.Event(), threading.Event()

    def quote(name, end):
        both_started.wait(10)
        if name == "second":
            first_answered.wait(10)
        return name

    feed, finished = pin_tool(quote, date_arg="end"), []

    def job(name):
        answer = feed(name)
        if name == "first" and not first_answered.is_set():
            first_answered.set()
            second_done.wait(10)
        finished.append(answer)

    for offline in (False, True):
        with as_of(EARLY, cache=file, offline=offline), ThreadPoolExecutor(2) as pool:
            pool.submit(job, "first")
            pool.submit(job, "second").add_done_callback(lambda _: second_done.set())
    assert finished == ["second", "first"] * 2


async def test_a_branchs_next_call_is_not_taken_for_one_that_was_left_out():
    player, answered = order.OrderPlayer(), []
    player.follow(
        [order.Turn(key, 0, branch, 0, 0) for key, branch in [("a", ""), ("b", ""), ("c", "other")]]
    )

    async def call(key):
        await player.await_turn(order.Call(), (key, 0))
        answered.append(key)

    async def call_last():
        waiting = order.Call()
        waiting.branch.id = "other"
        await player.await_turn(waiting, ("c", 0))
        answered.append("c")

    last = asyncio.create_task(call_last())
    await asyncio.sleep(0)
    await call("a")
    await asyncio.sleep(0.01)
    await call("b")
    await last
    assert answered == ["a", "b", "c"]


def draw(url):
    return ask(sdk(url), "Will it rise?")


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("chunksize", [1, 5])
def test_each_job_in_a_process_pool_is_a_new_draw(server, file, chunksize):
    def five(**options):
        context = multiprocessing.get_context("fork")
        with as_of(EARLY, cache=file, **options) as run, ProcessPoolExecutor(1, context) as pool:
            return list(pool.map(run.bind(draw), [server.url] * 5, chunksize=chunksize))

    recorded = five()
    assert len(set(recorded)) == 5
    assert five(offline=True) == five() == recorded
    with pytest.raises(CacheMissError, match="process job"), as_of(EARLY, cache=file, offline=True):
        draw(server.url)
