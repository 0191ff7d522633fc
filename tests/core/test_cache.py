import asyncio
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from backsearch import (
    AuthenticationError,
    BackSearchClient,
    BudgetExceededError,
    CacheMissError,
    ConfigurationError,
    as_of,
    sample_archive,
)
from backsearch.tools import make_tools
from tests.support.service import EARLY, EARLY_PAGE, KEY, LATE, FakeService, Fault, capture

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache #1?.db"


def test_the_key_holds_what_shapes_the_answer(service, path):
    """Every option that could change a reply misses; another API key or hour of the day does not."""

    def paid(options=None, **call):
        client = service.client(cache=path, **options or {})
        client.search(**{"query": "rate", "as_of": EARLY, **call})
        return client.usage.searches == 1

    with FakeService() as other:
        assert all(
            [
                paid(),
                paid(query="rates"),
                paid(as_of=LATE),
                paid(k=6),
                paid(allowed_domains=["news.example"]),
                paid(blocked_domains=["wire.example"]),
                paid({"mode": "dense"}),
                paid({"corpus": ["cc_web"]}),
                paid({"base_url": other.url}),
            ]
        )
    assert not any([paid(), paid({"api_key": "or_other"}), paid(as_of=f"{EARLY}T10:00:00Z")])
    assert KEY.encode() not in path.read_bytes()


def test_memory_is_the_default_and_is_bounded(service, monkeypatch):
    """The least recently used entry goes first, and `cache=False` keeps none."""
    monkeypatch.setattr("backsearch._evidence._MAX_ENTRIES", 2)
    for client, expected in ((service.client(), "a b c b"), (service.client(cache=False), "a b a c a b")):
        service.requests.clear()
        for query in "abacab":
            client.search(query * 2, as_of=EARLY)
        assert [request.body["query"][0] for request in service.requests] == expected.split()


def test_a_recent_day_is_kept_for_offline_replay_alone(service, path):
    """The service may still be adding to it; the same client does not pay twice, though."""
    now = datetime.now(UTC)
    recent, settled = (now - timedelta(days=2)).date(), (now - timedelta(days=3)).date()
    service.captures = [capture("https://a.example/", str(settled))]
    client = service.client(cache=path)
    for day in (recent, recent, settled):
        client.search("rate", as_of=day)
    replay = service.client(cache=path, offline=True)
    assert (len(service.requests), len(replay.search("rate", as_of=settled).hits)) == (2, 1)
    assert replay.search("rate", as_of=recent).hits
    service.client(cache=path).search("rate", as_of=recent)
    assert len(service.requests) == 3


def transcript(client):
    search, fetch = make_tools(client=client, as_of=EARLY, max_chars=10)
    return [
        search.call("f(x)"),
        search.call("rate"),
        fetch.call(EARLY_PAGE["url"]),
        fetch.call({"url": EARLY_PAGE["url"], "offset": 10}),
        fetch.call("https://news.example/invented"),
    ]


def test_replay_from_a_copy_with_no_key_and_no_socket(service, path, tmp_path, monkeypatch):
    """The one file, copied while its writer is still open and made read-only, gives the same bytes."""
    service.faults.append(Fault(400))
    writer = service.client(cache=path)
    recorded = transcript(writer)
    shared = Path(shutil.copy(path, tmp_path / "shared.db"))
    shared.chmod(0o444)
    before = shared.read_bytes(), sorted(tmp_path.iterdir())
    monkeypatch.setenv("BACKSEARCH_CACHE", str(shared))
    monkeypatch.setenv("BACKSEARCH_OFFLINE", "1")
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    monkeypatch.setattr(socket, "socket", None)
    replay = BackSearchClient()
    assert transcript(replay) == recorded
    assert (writer.usage.fetches, replay.usage.cost) == (1, 0)
    with pytest.raises(CacheMissError, match="offline"):
        replay.search("something new", as_of=EARLY)
    assert (shared.read_bytes(), sorted(tmp_path.iterdir())) == before


def test_a_file_that_another_thread_has_just_created_is_not_taken_for_read_only(service, path, monkeypatch):
    access = os.access

    def create_after_asking(*arguments):
        answer = access(*arguments)
        path.touch()
        return answer

    monkeypatch.setattr(os, "access", create_after_asking)
    assert service.client(cache=path).search("rate", as_of=EARLY).hits


def test_a_read_only_folder_replays(service, path):
    """Checked as an ordinary user, since permissions do not bind root."""
    service.client(cache=path).search("rate", as_of=EARLY)
    program = f"""
import os, shutil, tempfile
from backsearch import BackSearchClient, ConfigurationError
options = dict(base_url={service.url!r}, cache={str(path)!r})
BackSearchClient(offline=True, **options).search("rate", as_of={EARLY!r})  # imports, while they are readable
source = open(options["cache"], "rb").read()
if os.geteuid() == 0:
    os.setuid(65534)
with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    options["cache"] = folder + "/c.db"
    with open(options["cache"], "wb") as copy:
        copy.write(source)
    os.chmod(options["cache"], 0o444), os.chmod(folder, 0o555)
    print(BackSearchClient(offline=True, **options).search("rate", as_of={EARLY!r}).hits[0].title)
    try:
        BackSearchClient(api_key="or_test", **options)
    except ConfigurationError as error:
        print(error)
    os.chmod(folder, 0o755)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.startswith("Held")
    assert "read-only. Pass offline=True" in output


def test_format_1_still_opens(tmp_path):
    """A file written by the first release answers in every later one."""
    copy = shutil.copy(FIXTURES / "cache-v1.db", tmp_path)
    results = transcript(BackSearchClient(base_url="http://127.0.0.1:8765", cache=copy, offline=True))
    assert [result.is_error for result in results] == [True, False, False, False, True]
    assert results[1].data["hits"][0]["snippet"] == results[2].data["text"] == EARLY_PAGE["text"]


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


SPOILERS = {
    "text": (lambda path: path.write_text("my notes\n" * 200), "not a backsearch evidence file"),
    "foreign": (
        lambda path: (path.unlink(), run_sql(path, "CREATE TABLE t (x)")),
        "not a backsearch evidence file",
    ),
    "archive": (lambda path: shutil.copy(sample_archive(), path), "not a backsearch evidence file"),
    "newer": (lambda path: run_sql(path, "PRAGMA user_version = 3"), "newer"),
    "truncated": (lambda path: os.truncate(path, 5000), "damaged"),
    "scrambled": (lambda path: path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 8192), "damaged"),
    "altered": (lambda path: path.write_bytes(path.read_bytes().replace(b"Held", b"Hold")), "damaged"),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_bad_file_is_refused_and_left_untouched(service, path, name):
    """Nothing is sent, and nothing is written."""
    with service.client(cache=path) as client:
        client.search("rate", as_of=EARLY)
    spoil, reason = SPOILERS[name]
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(ConfigurationError, match=reason):
        service.client(cache=path).search("rate", as_of=EARLY)
    assert (path.read_bytes(), len(service.requests)) == (before, 1)


def test_processes_share_a_file_that_survives_kill_9(service, path):
    """Every call that had returned is in the file."""
    program = f"""
import itertools, sys
from backsearch import BackSearchClient
client = BackSearchClient(api_key="or_test", base_url={service.url!r}, cache={str(path)!r})
for number in itertools.islice(itertools.count(), 5000):
    print(client.search(f"{{sys.argv[1]}} {{number}}", as_of={EARLY!r}).query, flush=True)
"""
    writers = [
        subprocess.Popen([sys.executable, "-c", program, name], stdout=subprocess.PIPE, text=True)
        for name in "abc"
    ]
    returned = [writer.stdout.readline() for writer in writers for _ in range(15)]
    for writer in writers:
        writer.kill()
        returned += writer.communicate()[0].split("\n")[:-1]
    replay = service.client(cache=path, offline=True)
    assert all(replay.search(query.strip(), as_of=EARLY).echo == query.strip() for query in returned)
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]


async def test_identical_calls_become_one_request_whose_sender_pays(client, service):
    """Tasks, threads and a sync call that blocks this very loop all share it."""
    service.delay = 0.3

    async def in_own_block():
        with as_of(EARLY) as run:
            await client.asearch("rate")
        return run

    tasks = [asyncio.create_task(in_own_block()) for _ in range(5)]
    await asyncio.sleep(0)
    with ThreadPoolExecutor() as pool:
        threaded = pool.submit(client.search, "rate", as_of=EARLY)
        assert client.search("rate", as_of=EARLY) == threaded.result()
    runs = await asyncio.gather(*tasks)
    assert [(run.usage.searches, run.usage.cache_hits, len(run.evidence)) for run in runs] == [(1, 0, 1)] + [
        (0, 1, 1)
    ] * 4
    assert len(service.requests) == 1


@pytest.mark.parametrize("cancelled", [0, 1], ids=["sender", "waiter"])
async def test_a_cancellation_is_not_inherited(client, service, cancelled):
    """The other call gets its answer."""
    service.delay = 0.2
    tasks = [asyncio.create_task(client.asearch("rate", as_of=EARLY)) for _ in range(2)]
    await asyncio.to_thread(service.wait_for, 1)
    tasks.pop(cancelled).cancel()
    assert (await tasks[0]).hits


async def test_a_budget_error_is_not_inherited_but_an_outage_is(service, quick_retries):
    """The sender's cap is its own; a refused key would be everyone's."""
    client = service.client()
    service.faults.append(Fault(200, {"hits": [], "degraded": True}, delay=0.2))
    poor = as_of(EARLY, max_cost="0.01").bind(client.asearch("rate"))
    outcomes = await asyncio.gather(poor, client.asearch("rate", as_of=EARLY), return_exceptions=True)
    assert (type(outcomes[0]), len(outcomes[1].hits)) == (BudgetExceededError, 1)
    service.faults.append(Fault(401, delay=0.2))
    outcomes = await asyncio.gather(
        *(client.asearch("cut", as_of=EARLY) for _ in range(3)), return_exceptions=True
    )
    assert ({type(outcome) for outcome in outcomes}, len(service.requests)) == ({AuthenticationError}, 3)


async def test_a_locked_file_does_not_block_the_callers_loop(service, path):
    """This very loop has to run for the lock to be let go."""
    client = service.client(cache=path)
    client.search("rate", as_of=EARLY)
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        asyncio.get_running_loop().call_later(0.1, writer.execute, "COMMIT")
        assert (await client.asearch("rate", as_of=EARLY)).hits
    assert len(service.requests) == 1
