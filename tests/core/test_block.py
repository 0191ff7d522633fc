import asyncio
import gc
import hashlib
import inspect
import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from decimal import Decimal
from functools import partial

import pytest

from backsearch import (
    AuthenticationError,
    ConfigurationError,
    CutoffError,
    FatalError,
    MissingCutoffError,
    as_of,
    current_as_of,
)
from backsearch.tools import SearchTool
from tests.support.service import EARLY, EARLY_PAGE, LATE, Fault


def today():
    return str(current_as_of())


async def atoday():
    await asyncio.sleep(0)
    return today()


def days():
    yield today()
    yield today()


async def adays():
    yield await atoday()
    yield await atoday()


def test_evidence_and_usage_include_nested_blocks(client):
    """An outer run lists what inner ones were served, each at its own date."""
    with as_of(LATE) as outer:
        with as_of(EARLY) as inner:
            client.search("rate")
        client.fetch(EARLY_PAGE["url"])
    digest = hashlib.sha256(EARLY_PAGE["text"].encode()).hexdigest()
    assert [(str(e.as_of), e.query, e.title, e.sha256) for e in outer.evidence] == [
        (EARLY, "rate", "Held", digest),
        (LATE, None, "Held", digest),
    ]
    assert inner.evidence == outer.evidence[:1]
    assert (inner.usage.cost, outer.usage.cost, client.usage.cost) == tuple(
        map(Decimal, ("0.01", "0.012", "0.012"))
    )


async def test_one_block_object_serves_many_tasks():
    """Tasks that enter the same object each get a run of their own."""
    block = as_of(EARLY)

    async def enter():
        async with block as run:
            assert await atoday() == EARLY
        assert current_as_of() is None
        return run

    assert len(set(await asyncio.gather(*(enter() for _ in range(10))))) == 10


@pytest.mark.parametrize("pin", [as_of(EARLY), as_of(EARLY).bind], ids=["decorator", "bind"])
async def test_every_kind_of_function(pin):
    """Functions, coroutines and both kinds of generator are pinned inside, and their callers are not."""
    assert pin(today)() == await pin(atoday)() == EARLY
    assert [(day, today()) for day in pin(days)()] == [(EARLY, "None")] * 2
    assert [(day, today()) async for day in pin(adays)()] == [(EARLY, "None")] * 2
    assert await pin(lambda: atoday())() == EARLY
    assert inspect.iscoroutinefunction(pin(atoday))


def test_the_decorator_keeps_the_kind_and_works_on_methods():
    """Frameworks inspect functions to decide how to call them."""

    class Agent:
        @as_of(EARLY)
        def answer(self, question):
            return question, today()

    assert Agent().answer("when") == ("when", EARLY)
    assert inspect.isgeneratorfunction(as_of(EARLY)(days))
    assert inspect.isasyncgenfunction(as_of(EARLY)(adays))


def test_a_pinned_generator_takes_send_throw_and_close():
    """The whole generator protocol passes through, and an inner block lasts across a yield."""
    seen = []

    @as_of(LATE)
    def talk():
        try:
            with as_of(EARLY):
                seen.append((yield))
                try:
                    yield
                except KeyError:
                    seen.append(today())
            yield
        finally:
            seen.append(today())

    generator = talk()
    next(generator)
    generator.send("hello")
    generator.throw(KeyError())
    generator.close()
    assert seen == ["hello", EARLY, LATE]


def test_an_abandoned_async_generator_closes_quietly(caplog):
    """Breaking out of a bound stream runs its clean-up and logs nothing when the loop ends."""
    closed = []

    async def stream():
        try:
            yield 1
            yield 2
        finally:
            await asyncio.sleep(0.01)
            closed.append(True)

    async def main():
        kept = as_of(EARLY).bind(stream())
        await anext(kept)
        return kept

    asyncio.run(main())
    gc.collect()
    assert closed == [True]
    assert caplog.records == []


async def test_work_made_in_a_block_and_run_after_it(client):
    """Unbound it has no date, or takes that of the block it runs in; bound it keeps its own."""
    with as_of(EARLY) as run:
        lost, moved = client.asearch("rate"), client.asearch("rate")
        bound, stream, astream = run.bind(client.asearch("rate")), run.bind(days()), run.bind(adays())
        task = asyncio.create_task(client.asearch("rate"))
    with pytest.raises(MissingCutoffError):
        await lost
    with as_of(LATE):
        assert str((await moved).as_of) == LATE
        assert str((await bound).as_of) == EARLY
        with pytest.raises(MissingCutoffError):
            await task
        assert list(stream) == [day async for day in astream] == [EARLY, EARLY]
    assert len(run.evidence) == 1


async def test_bound_work_cannot_widen_a_block():
    """Work bound to a later date is refused inside an earlier block, even halfway through a stream."""
    late = as_of(LATE)
    started = late.bind(days())
    next(started)
    with as_of(EARLY):
        for work in (late.bind(today), partial(next, late.bind(days())), partial(next, started)):
            with pytest.raises(CutoffError):
                work()
        with pytest.raises(CutoffError):
            await late.bind(atoday())


async def test_a_pools_job_takes_its_submitters_block(client):
    """The same worker serves each date in turn, and then a job from outside any block."""
    search = partial(client.search, "rate")
    with ThreadPoolExecutor(1) as pool:
        for day in (LATE, EARLY):
            with as_of(day) as run:
                assert str(pool.submit(search).result().as_of) == day
                assert str((await asyncio.get_running_loop().run_in_executor(pool, search)).as_of) == day
            assert {str(each.as_of) for each in run.evidence} == {day}
        with pytest.raises(MissingCutoffError):
            pool.submit(search).result()


def test_a_plain_thread_has_no_date_unless_bound():
    """It may be some pool's worker, and run a job for another date."""
    seen = []
    with as_of(EARLY) as run:
        for work in (current_as_of, run.bind(today), as_of(LATE).bind(today)):
            thread = threading.Thread(target=lambda work=work: seen.append(work()))
            thread.start()
            thread.join()
    assert seen == [None, EARLY, LATE]


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pools_never_keep_their_first_date(client, method):
    """A worker made in one block has no date of its own, and each job brings its block's."""
    search = partial(client.search, "rate")
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        for day in ("2026-02-01", EARLY, LATE):
            with as_of(day) as run:
                for job in (search, run.bind(search)):
                    assert str(pool.submit(job).result().as_of) == day
        with pytest.raises(MissingCutoffError):
            pool.submit(search).result()


def test_a_bound_callable_pickles_with_only_the_cutoff(client):
    """The run's evidence stays behind."""
    with as_of(EARLY) as run:
        client.search("rate")
    pickled = pickle.dumps(run.bind(today))
    assert b"news.example" not in pickled
    assert pickle.loads(pickled)() == EARLY


def test_limit_a_suspended_generator_pins_its_caller():
    """The documented limit; closing that generator under another block leaves the other in force."""

    def leaky():
        with as_of(LATE):
            yield

    generator = leaky()
    next(generator)
    assert today() == LATE
    with as_of(EARLY):
        generator.close()
        assert today() == EARLY
    assert current_as_of() is None


async def test_a_task_left_over_from_a_block_has_no_date_unless_its_job_is_bound():
    jobs = asyncio.Queue()

    async def worker():
        return [(await jobs.get())() for _ in range(3)]

    with as_of(LATE):
        left_over = asyncio.create_task(worker())
    with as_of(EARLY) as run:
        for job in (current_as_of, run.bind(today), as_of("2026-06-01").bind(today)):
            jobs.put_nowait(job)
        assert await left_over == [None, EARLY, "2026-06-01"]


def test_a_swallowed_fatal_error_fails_the_block(client, service, caplog):
    """Later tool calls send nothing, the block raises at its end, and the error is logged once."""
    service.faults.append(Fault(401))
    tool = SearchTool(client=client)
    with pytest.raises(AuthenticationError), as_of(EARLY) as run:
        for query in ("first", "second"):
            with suppress(Exception):
                tool.call(query)
        with pytest.raises(AuthenticationError), as_of(EARLY):
            tool.call("nested")
    assert len(service.requests) == len(run.fatal_errors) == len(caplog.records) == 1


def test_only_the_innermost_block_fails(client, service):
    """A backtest can catch one date's failure and go on to the next."""
    service.faults.append(Fault(401))
    tool = SearchTool(client=client)
    with as_of(LATE) as outer:
        with pytest.raises(AuthenticationError), as_of(EARLY), suppress(Exception):
            tool.call("rate")
        assert not tool.call("rate").is_error
    assert [type(error) for error in outer.fatal_errors] == [AuthenticationError]


def test_an_exception_already_leaving_wins(client, service):
    """The block does not mask the program's own error."""
    service.faults.append(Fault(401))
    with pytest.raises(KeyError), as_of(EARLY):
        with suppress(Exception):
            SearchTool(client=client).call("rate")
        raise KeyError


def test_record_mode_and_direct_calls_only_record(client, service):
    """Neither fails the block, and both show in `fatal_errors`."""
    service.faults.extend([Fault(401), Fault(401)])
    tool = SearchTool(client=client)
    with as_of(EARLY, on_error="record") as recording, suppress(AuthenticationError):
        tool.call("rate")
    with as_of(EARLY) as direct:
        with suppress(AuthenticationError):
            client.search("rate")
        assert not tool.call("rate").is_error
    assert len(recording.fatal_errors) == len(direct.fatal_errors) == 1


def test_bound_work_fails_the_run_that_bound_it(client, service):
    """A future that nobody looks at cannot hide an outage."""
    service.faults.append(Fault(401))
    with pytest.raises(AuthenticationError), as_of(EARLY) as run, ThreadPoolExecutor() as pool:
        pool.submit(run.bind(SearchTool(client=client).call), "rate")


def test_bad_options():
    """Mistakes are named when the block is made."""
    with pytest.raises(ConfigurationError, match="on_error"):
        as_of(EARLY, on_error="ignore")
    with pytest.raises(ConfigurationError, match="max_cost"):
        as_of(EARLY, max_cost=float("nan"))
    with pytest.raises(TypeError, match="not int"):
        as_of(EARLY).bind(3)


def test_whatever_stops_a_tool_fails_the_block(client):
    """A clock that raises is no error of ours, but the run has not searched."""
    with pytest.raises(FatalError) as caught, as_of(EARLY), suppress(KeyError):
        SearchTool(client=client, as_of=lambda: {}["today"]).call("rate")
    assert isinstance(caught.value.__cause__, KeyError)


async def test_a_bound_stream_raises_before_its_next_item(client, service):
    """A consumer that stops at the answer would never reach the end."""

    def stream():
        with suppress(Exception):
            SearchTool(client=client).call("rate")
        yield "an answer"

    async def astream():
        for item in stream():
            yield item

    service.choose_fault = lambda _: Fault(401)
    with pytest.raises(AuthenticationError):
        next(as_of(EARLY).bind(stream()))
    with pytest.raises(AuthenticationError):
        await anext(as_of(EARLY).bind(astream()))
