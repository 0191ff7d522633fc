"""What `clock=True` shows. It replaces parts of built-in types, so run this on each supported Python."""

import asyncio
import datetime as dt
import email.utils
import logging
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from time import strftime
from zoneinfo import ZoneInfo

import pytest

from backsearch import ConfigurationError, as_of
from backsearch._block.records import record_model
from backsearch._cutoff import real_now
from backsearch._unedited import clock
from backsearch.tools import trust_tool

DAY = date(2020, 1, 15)
DAYS = [DAY + timedelta(days=n) for n in range(100)]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(clock, "_SECONDS_BEFORE_A_LOOP_IS_WAITING", 0.001)


def is_real(day):
    return abs((day - real_now().date()).days) <= 1


def test_every_way_to_read_the_calendar_shows_the_cutoff_in_its_zone():
    class Moment(datetime):
        pass

    with as_of("2020-01-15T22:30", tz="America/New_York", clock=True) as run:
        assert datetime.now() == dt.datetime.today() == datetime(2020, 1, 15, 22, 30) == Moment.now()
        assert (type(datetime.now()), type(Moment.now()), type(date.today())) == (datetime, Moment, date)
        assert datetime.utcnow() == datetime(2020, 1, 16, 3, 30)
        assert datetime.now(UTC) == run.as_of.instant
        assert datetime.now(tz=ZoneInfo("Asia/Tokyo")).hour == 12
        assert date.today() == DAY
        assert time.strftime("%F %H:%M %z") == "2020-01-15 22:30 -0500"
        assert strftime("%F") == time.strftime("%F", time.localtime()) == "2020-01-15"
        assert time.gmtime()[:4] == (2020, 1, 16, 3)
        assert time.ctime() == time.asctime() == "Wed Jan 15 22:30:00 2020"
        assert time.strftime("%Y", time.gmtime(0)) == "1970"
        assert datetime(2001, 2, 3).strftime("%F") == "2001-02-03"


def test_the_standard_library_keeps_the_real_time(caplog):
    with as_of(DAY, clock=True):
        assert is_real(date.fromtimestamp(time.time()))
        assert is_real(email.utils.localtime().date())
        logging.getLogger("agent").warning("Thinking.")
        stamp = logging.Formatter("%(asctime)s").format(caplog.records[0])
    assert is_real(date.fromisoformat(stamp[:10]))


def test_nothing_changes_outside_such_a_block():
    with as_of(DAY, clock=True):
        kept = datetime.now
    assert is_real(kept().date())
    assert is_real(date.fromisoformat(strftime("%F")))
    with as_of(DAY):
        assert is_real(date.today())
        assert {type(each) for each in (datetime.now, date.today, time.strftime)} == {type(len)}
    assert "strftime" in dir(time)
    exec("from time import *; strftime", {})
    with warnings.catch_warnings(record=True, action="always") as given:
        datetime.utcnow()
    assert [each.filename for each in given] == [__file__] * (sys.version_info >= (3, 12))


async def test_a_hundred_tasks_each_keep_their_own_date():
    everyone = asyncio.Barrier(len(DAYS))

    async def read(day):
        with as_of(day, clock=True):
            await everyone.wait()
            return datetime.now().date(), await asyncio.to_thread(date.today)

    assert await asyncio.gather(*map(read, DAYS)) == [(day, day) for day in DAYS]


def test_a_hundred_threads_each_keep_their_own_date():
    everyone = threading.Barrier(len(DAYS))

    def read(day):
        with as_of(day, clock=True):
            everyone.wait(60)
            return date.today()

    with ThreadPoolExecutor(len(DAYS)) as pool:
        assert list(pool.map(read, DAYS)) == DAYS


def test_a_plain_thread_has_the_date_unless_it_could_be_serving_another():
    def read_in_thread():
        seen = []
        thread = threading.Thread(target=lambda: seen.append(date.today()))
        thread.start()
        thread.join()
        return seen[0]

    with as_of(DAYS[9], clock=True):
        assert read_in_thread() == DAYS[9]
        earlier = as_of(DAY).bind(iter([1]))
        next(earlier)
        assert is_real(read_in_thread())
        assert list(earlier) == []


def test_a_loop_that_waits_for_a_deadline_ends(impatient):
    def has_passed(deadline):
        return datetime.now() > deadline

    async def wait():
        started = datetime.utcnow()
        while True:
            for _ in range(2):
                assert datetime.now().date() == DAY
            if (datetime.utcnow() - started).total_seconds() > 0.02:
                break
            assert time.monotonic() < give_up
            await asyncio.sleep(0.001)

    give_up = time.monotonic() + 60
    with as_of(DAY, clock=True) as run:
        for _ in range(2):
            began, deadline = time.monotonic(), datetime.now() + timedelta(seconds=0.02)
            while not has_passed(deadline):
                assert time.monotonic() < give_up
            assert time.monotonic() - began >= 0.02
        asyncio.run(wait())
        assert datetime.now(UTC) == run.as_of.instant


def test_a_deadline_ends_a_loop_that_does_work_and_its_prompts_stay_the_same(impatient):
    give_up, prompts = time.monotonic() + 60, set()
    with as_of(DAY, clock=True):
        deadline = datetime.now() + timedelta(seconds=0.05)
        while datetime.now() < deadline:
            trust_tool(lambda prompt: prompts.add(prompt))(f"It is {datetime.now()}.")
            assert time.monotonic() < give_up
    assert len(prompts) == 1


def test_the_clock_stands_still_for_loops_that_do_work(impatient):
    def read_slowly():
        time.sleep(0.003)
        return datetime.now()

    async def steps():
        for step in range(3):
            yield step

    async def stream():
        async for _ in steps():
            seen.append(read_slowly())

    with as_of(DAY, clock=True):
        seen = [read_slowly() for _ in range(3)]
        for step in range(4):
            seen.append(read_slowly())
            if step % 2:
                continue
            seen.append(read_slowly())
        while len(seen) < 12:
            seen.append(read_slowly())
            record_model("a model")
        asyncio.run(stream())
    assert set(seen) == {datetime.combine(DAY, dt.time.max)}


def test_another_python_is_refused(monkeypatch):
    monkeypatch.setattr(clock, "_SUPPORTED_PYTHONS", [])
    with pytest.raises(ConfigurationError, match=r"only on CPython 3\.11 to 3\.13"), as_of(DAY, clock=True):
        pass


def test_time_machine_can_be_first_imported_inside_a_block():
    program = """
import datetime, time, backsearch
with backsearch.as_of("2020-01-15", clock=True):
    import time_machine
with time_machine.travel(10**9):
    print(datetime.datetime.now().year, time.strftime("%Y"))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2001 2001\n"
