"""The limits of a run: money, time and memory."""

import asyncio
import functools
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal

import pytest

import backsearch
from backsearch import BackSearchClient, current_run
from backsearch._block.records import record_model, record_model_call
from backsearch.backtesting import Question, load_results
from backsearch.tools import SearchTool
from tests.backtesting.forecasters import DATES, QUESTIONS, count_hits
from tests.backtesting.processes import in_new_process
from tests.support.service import EARLY, Fault


@pytest.mark.parametrize("threads", [False, True])
def test_max_cost_is_never_overshot(service, run, out, threads):
    """The cap holds with every cell in flight at once, and counts what earlier calls spent."""
    service.delay = 0.02
    with ThreadPoolExecutor(6) as pool:
        capped = functools.partial(run, count_hits, QUESTIONS, DATES, executor=pool if threads else None)
        for _ in range(2):
            with pytest.raises(backsearch.BudgetExceededError, match=r"\$0\.030 of its \$0\.035"):
                capped(max_cost=0.035)
            assert service.billed == load_results(out).usage.cost == Decimal("0.03")
        assert not capped(max_cost=0.06).failed


def test_unanswered_requests_count_against_max_cost_across_calls(service, run, out):
    """A server that takes requests and drops the replies may bill them all the same."""
    service.choose_fault = lambda received: Fault(reset=True)

    def forecaster(question):
        return len(service.client(retry_timeout=0).search(question.text).hits)

    for _ in range(4):
        with pytest.raises(
            backsearch.BudgetExceededError, match=r"\$0\.000 of .* \$0\.040 more on unanswered"
        ):
            run(forecaster, QUESTIONS, DATES, max_cost=0.04, max_concurrency=1)
    assert len(service.requests) == 4
    assert "up to $0.04 more on unanswered requests" in load_results(out).spending


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_requests_in_flight_count_after_a_kill(service, run, out):
    """The process kills itself once its file shows the three requests, though no cell has finished."""
    service.delay = 60
    code = """
import os, threading, time
from backsearch.backtesting import load_results

def watch():
    while True:
        with suppress(Exception):
            if load_results(sys.argv[1]).usage.unanswered_cost * 100 == 3:
                os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05)

threading.Thread(target=watch, daemon=True).start()
backtest(count_hits, QUESTIONS, DATES, out=sys.argv[1], max_cost=0.03)
"""
    assert in_new_process(code, out).returncode == -9
    service.delay = 0
    with pytest.raises(backsearch.BudgetExceededError, match="unanswered"):
        run(count_hits, QUESTIONS, DATES, max_cost=0.03)
    assert len(service.requests) <= 3


def call_model(question, cost=Decimal("0.25")):
    record_model("m")
    record_model_call(lambda: (100, 20, cost))
    return 0.5


def test_max_model_cost_stops_more_cells_from_starting(run, out):
    """It counts earlier calls, and does not stop a run that has nothing left to do."""
    for _ in range(2):
        with pytest.raises(backsearch.BudgetExceededError, match=r"\$0\.750 on model calls"):
            run(call_model, QUESTIONS, DATES, max_model_cost=0.6, max_concurrency=1)
        assert len(load_results(out).cells) == 3
    results = run(call_model, QUESTIONS, DATES, max_model_cost=1.5, max_concurrency=1)
    assert results.spending == "$0.00 on searches and fetches, $1.50 on 6 model calls (720 tokens)"
    assert results.cells[0].usage.model_cost == Decimal("0.25")


def test_a_limit_on_calls_that_cannot_be_seen_is_warned_of(run):
    with pytest.warns(backsearch.BackSearchWarning, match="no model call counted") as shown:
        run(lambda _: 0.5, QUESTIONS, DATES, max_model_cost=1)
    assert len(shown) == 1


def test_an_unknown_price_never_passes_for_nothing(run):
    unpriced = functools.partial(call_model, cost=None)
    with pytest.raises(backsearch.ConfigurationError, match="cannot be enforced"):
        run(unpriced, QUESTIONS, DATES, max_model_cost=100, max_concurrency=1)
    assert "an unknown amount on 6 model calls" in run(unpriced, QUESTIONS, DATES).spending


@pytest.mark.parametrize("is_async", [False, True])
def test_failed_cells_do_not_keep_their_frames(service, run, is_async):
    """The garbage collector is off, since a large buffer does nothing to start a collection."""
    service.choose_fault = lambda received: Fault(503)
    client = service.client(retry_timeout=0)
    alive, counts = weakref.WeakSet(), []

    class Buffer:
        pass

    def make_buffer():
        alive.add(buffer := Buffer())
        counts.append(len(alive))
        return buffer

    def forecaster(question):
        _buffer = make_buffer()
        assert int(question.id) % 3
        with suppress(Exception if int(question.id) % 2 else ()):
            SearchTool(client=client).call({"query": question.text})

    async def forecaster_async(question):
        _buffer = make_buffer()
        assert int(question.id) % 3
        with suppress(Exception if int(question.id) % 2 else ()):
            await SearchTool(client=client).acall({"query": question.text})

    questions = [Question(n, f"Bank {n}?") for n in range(40)]
    gc.disable()
    try:
        results = run(forecaster_async if is_async else forecaster, questions, EARLY, max_concurrency=2)
    finally:
        gc.enable()
    assert len(results.failed) == 40
    assert max(counts) < 10
    assert all("in forecaster" in cell.traceback for cell in results.failed[::2])


@pytest.mark.full_size
def test_forecasters_that_log_past_their_limit_do_not_hang_the_run(out, tmp_path):
    """An exception injected into such a thread could leave logging's lock held for ever."""
    code = """
import logging, time
logging.basicConfig(filename=sys.argv[2], level=logging.INFO)

def chatter(question):
    for _ in range(200):
        logging.info("Still thinking about %s.", question.id)
        time.sleep(0.005)

questions = [Question(n, "Will it?") for n in range(200)]
results = backtest(chatter, questions, EARLY, out=sys.argv[1], timeout=0.1, max_concurrency=20)
logging.info("The log still works.")
print(sum("CellTimeoutError" in cell.error for cell in results.cells))
"""
    assert in_new_process(code, out, tmp_path / "log").stdout == "200\n"
    assert "still works" in (tmp_path / "log").read_text()


async def ignore_cancellation_once(question):
    with suppress(asyncio.CancelledError):
        await asyncio.sleep(600)
    await asyncio.sleep(600)


def test_a_sync_forecaster_past_its_limit_stops_spending(service, run):
    """Its cell fails and its thread ends, though it catches every Exception."""
    service.delay = 0.01
    threads, searches = [], []

    def keep_searching(question):
        threads.append(threading.current_thread())
        while True:
            searches.append(question.text)
            with suppress(Exception):
                BackSearchClient().search(question.text)

    (cell,) = run(keep_searching, QUESTIONS[:1], EARLY, timeout=0.5).cells
    assert cell.error == "CellTimeoutError: The forecaster took more than 0.5 seconds."
    begun = len(searches)
    threads[0].join(30)
    assert not threads[0].is_alive()
    assert len(searches) <= begun + 1  # the one that was refused
    assert len(service.requests) <= begun


def test_tools_left_running_by_a_timed_out_cell_send_nothing(service, run):
    """A thread that the forecaster started cannot search through a tool once the cell is over."""
    calls = []

    async def forecaster(question):
        calls.append(current_run().bind(lambda: SearchTool().call({"query": "rates"})))
        await asyncio.sleep(600)

    run(forecaster, QUESTIONS[:1], EARLY, timeout=0.2)
    with pytest.raises(asyncio.CancelledError):
        calls[0]()
    assert not service.requests


def test_an_async_forecaster_cannot_outstay_its_limit(run):
    """The run does not wait for a task that swallows its cancellation."""
    assert (
        "CellTimeoutError" in run(ignore_cancellation_once, QUESTIONS[:1], EARLY, timeout=0.05).cells[0].error
    )
