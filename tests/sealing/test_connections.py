"""Sockets, native clients, programs and process pools inside a block. Every connection is to loopback."""

import asyncio
import ctypes.util
import errno
import multiprocessing
import os
import platform
import socket
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import grpc
import httpx
import pytest
import uvicorn
import uvloop
import websockets.sync.client
import websockets.sync.server
from fastapi import FastAPI, Request

from backsearch import (
    CacheMissError,
    FatalError,
    LeakError,
    ServiceUnavailableError,
    UnpinnedToolWarning,
    as_of,
)
from backsearch._gateway.housekeeping import is_housekeeping_program
from backsearch.tools import trust_tool
from tests.support.providers import MARK

DAY = "2024-05-10"
ASK = b"GET /feed HTTP/1.0\r\n\r\n"


def with_socket(host, port):
    with socket.socket() as connection:
        connection.connect((host, port))
        connection.sendall(ASK)
        with connection.makefile() as reply:
            return reply.read()


def with_lookup(host, port):
    with socket.create_connection((host, port)) as connection, connection.makefile() as reply:
        connection.sendall(ASK)
        return reply.read()


async def with_streams(host, port):
    reader, writer = await asyncio.open_connection(host, port)
    with closing(writer):
        writer.write(ASK)
        return (await reader.read()).decode()


CONNECTIONS = {
    "socket": with_socket,
    "create_connection": with_lookup,
    "asyncio": lambda *address: asyncio.run(with_streams(*address)),
    "uvloop": lambda *address: uvloop.run(with_streams(*address)),
}
each_connection = pytest.mark.parametrize("read", CONNECTIONS.values(), ids=CONNECTIONS)


@each_connection
def test_a_connection_is_refused_unless_something_vouches_for_it(world, read):
    address = world.server_address
    with pytest.raises(LeakError, match=rf"connection to {world.host}, from {__file__}:\d+"), as_of(DAY):
        with suppress(Exception):
            read(*address)
    with as_of(DAY, blocked_hosts=[world.host]) as run, pytest.raises(ConnectionRefusedError):
        trust_tool(read)(*address)
    assert (world.paths, run.blocked_hosts) == ([], [world.host])
    with as_of(DAY, allowed_hosts=[world.host]) as run:
        assert MARK in read(*address)
    assert run.trusted_hosts == [world.host]
    with as_of(DAY):
        assert MARK in trust_tool(read)(*address)
    with pytest.warns(UnpinnedToolWarning), as_of(DAY, strict=False) as run:
        assert MARK in read(*address)
    assert list(run.unpinned_hosts) == [world.host]


@each_connection
def test_a_connection_that_fails_in_a_tool_is_an_outage(read):
    def news():
        with suppress(OSError):
            read("127.0.0.1", 9)

    with pytest.raises(ServiceUnavailableError, match=r"connection to 127\.0\.0\.1:9"), as_of(DAY):
        trust_tool(news)()


def test_an_error_that_connect_ex_returns_is_an_outage_too(world):
    def connect(port):
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", port))

    with as_of(DAY):
        assert trust_tool(connect)(world.server_port) == 0
    with as_of(DAY, blocked_hosts=[world.host]):
        assert connect(world.server_port) == errno.ECONNREFUSED
    with pytest.raises(ServiceUnavailableError), as_of(DAY):
        trust_tool(connect)(9)


def test_an_event_loop_starts_where_a_socket_pair_is_made_by_connecting(monkeypatch):
    def as_on_windows():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return socket.create_connection(listener.getsockname()), listener.accept()[0]

    monkeypatch.setattr(socket, "socketpair", as_on_windows)
    with as_of(DAY):
        assert asyncio.run(asyncio.sleep(0, "done")) == "done"


def test_a_host_is_known_by_its_name_or_its_address(world):
    port = world.server_port
    for allowed in (["localhost"], ["127.0.0.1", "::1"]):
        with as_of(DAY, allowed_hosts=allowed):
            assert MARK in with_lookup("localhost", port)
    with pytest.raises(LeakError, match=f"localhost:{port}"), as_of(DAY):
        with_lookup("localhost", port)


def test_datagrams_and_unix_sockets_are_refused(tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as sender, pytest.raises(LeakError), as_of(DAY):
        sender.sendto(b"prices", ("127.0.0.1", 9))
    with socket.socket(socket.AF_UNIX) as client, pytest.raises(LeakError, match="localhost"), as_of(DAY):
        client.connect(str(tmp_path / "cache.sock"))


def test_a_connections_callbacks_are_still_sealed(world):
    class Listener(asyncio.Protocol):
        def __init__(self):
            self.closed = asyncio.get_running_loop().create_future()

        def data_received(self, data):
            with suppress(LeakError):
                urllib.request.urlopen("http://127.0.0.1:9/feed")

        def connection_lost(self, error):
            self.closed.set_result(None)

    async def listen():
        transport, listener = await asyncio.get_running_loop().create_connection(
            Listener, *world.server_address
        )
        transport.write(ASK)
        await listener.closed

    with pytest.raises(LeakError, match=r"127\.0\.0\.1:9,"), as_of(DAY, allowed_hosts=[world.host]):
        asyncio.run(listen())


def test_a_websocket_is_refused():
    with websockets.sync.server.serve(lambda client: client.send(MARK), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.socket.getsockname()[1]}"
        with pytest.raises(LeakError, match=f"from {__file__}"), as_of(DAY):
            websockets.sync.client.connect(f"ws://{host}", proxy=None)
        with (
            as_of(DAY, allowed_hosts=[host]),
            websockets.sync.client.connect(f"ws://{host}", proxy=None) as feed,
        ):
            assert feed.recv() == MARK


def test_a_models_websocket_is_refused_with_the_way_out_and_never_runs_offline(world, tmp_path):
    from openai import OpenAI

    client = OpenAI(api_key="unused", base_url=f"{world.url}/v1", websocket_base_url=f"ws://{world.host}/v1")
    with pytest.raises(LeakError, match=r"create\(\) methods"), as_of(DAY), client.responses.connect():
        pass
    with as_of(DAY, cache=tmp_path / "evidence.db"):
        client.responses.create(model="m", input="Hello.")
    with pytest.raises(CacheMissError, match="offline"):
        with as_of(DAY, cache=tmp_path / "evidence.db", offline=True, allowed_hosts=[world.host]):
            client.responses.connect().enter()
    assert len(world.paths) == 1


def test_each_grpc_call_is_checked_though_its_channel_was_open_before():
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: MARK.encode())
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Feed", {"Get": handler})]
    )
    host = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    options = [("grpc.enable_http_proxy", 0)]
    server.start()

    async def ask_async():
        async with grpc.aio.insecure_channel(host, options) as channel:
            return await channel.unary_unary("/Feed/Get")(b"")

    with grpc.insecure_channel(host, options) as channel:
        get = channel.unary_unary("/Feed/Get")
        for ask in (lambda: get(b""), lambda: get.future(b"").result(), lambda: asyncio.run(ask_async())):
            with pytest.raises(LeakError, match=host), as_of(DAY):
                ask()
            with as_of(DAY, allowed_hosts=[host]):
                assert ask() == MARK.encode()
    server.stop(0).wait()


def test_asyncio_and_a_server_need_no_vouching():
    async def serve():
        async with await asyncio.start_server(lambda *streams: None, "localhost", 0):
            return await asyncio.to_thread(socket.getaddrinfo, "localhost", None)

    with as_of(DAY):
        assert asyncio.run(serve())


def test_a_web_handlers_block_does_not_reach_the_next_request_on_its_connection(world):
    app = FastAPI()

    @app.post("/dated")
    async def dated(request: Request):
        with as_of(DAY):
            return len(await request.body())

    @app.get("/live")
    async def live():
        async with httpx.AsyncClient(verify=False) as client:
            return (await client.get(f"{world.url}/feed")).text

    server = uvicorn.Server(uvicorn.Config(app, loop="asyncio", ws="none", log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=30) as client:
                assert client.post("/dated", content=bytes(1_000_000)).json() == 1_000_000
                assert MARK in client.get("/live").text
        finally:
            server.should_exit = True
            thread.join()


# Programs.


async def with_asyncio(*command):
    await (await asyncio.create_subprocess_exec(*command)).wait()


PROGRAMS = {
    "run": lambda path: subprocess.run(["touch", path]),
    "by path": lambda path: subprocess.run([Path("/usr/bin/touch"), path], close_fds=False),
    "shell": lambda path: subprocess.run(f"touch '{path}'", shell=True),
    "system": lambda path: os.system(f"touch {path}"),
    "posix_spawn": lambda path: os.waitpid(os.posix_spawnp("touch", ["touch", path], {}), 0),
    "asyncio": lambda path: asyncio.run(with_asyncio("touch", path)),
    "uvloop": lambda path: uvloop.run(with_asyncio("touch", path)),
}


@pytest.mark.parametrize("start", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_is_refused_unless_something_vouches_for_it(start, tmp_path):
    with pytest.raises(LeakError, match=rf"'touch', started from {__file__}:\d+.*allowed_tools"), as_of(DAY):
        with suppress(Exception):
            start(str(tmp_path / "refused"))
    with as_of(DAY, allowed_tools=["touch"]) as run:
        start(str(tmp_path / "allowed"))
    assert [(call.name, call.pinning) for call in run.tool_calls] == [("touch", "trusted")]
    with as_of(DAY):
        trust_tool(start)(str(tmp_path / "trusted"))
    with pytest.warns(UnpinnedToolWarning), as_of(DAY, strict=False) as run:
        start(str(tmp_path / "surveyed"))
    assert list(run.unpinned_programs) == ["touch"]
    assert sorted(each.name for each in tmp_path.iterdir()) == ["allowed", "surveyed", "trusted"]


@pytest.mark.parametrize("command", ["true; date", "true | date", "true $(date)", "A=1 date", "true\ndate"])
def test_an_allowed_program_does_not_carry_another_through_the_shell(command):
    with pytest.raises(LeakError, match="'sh'"), as_of(DAY, allowed_tools=["true"]):
        subprocess.run(command, shell=True)


def test_a_program_is_known_by_the_file_that_runs():
    with pytest.raises(LeakError, match="'date'"), as_of(DAY, allowed_tools=["true"]):
        subprocess.run(["true"], executable="date")


def test_a_download_that_fails_in_a_tool_is_an_outage_but_another_programs_status_is_not(tmp_path):
    (curl := tmp_path / "curl").write_text('#!/bin/sh\nexit "$STATUS"')
    curl.chmod(0o755)

    def news(*statuses):
        for status in statuses:
            subprocess.run([curl], env={"STATUS": status})
        return subprocess.run(["false"]).returncode

    with as_of(DAY):
        assert trust_tool(news)("7", "0") == 1
    with pytest.raises(ServiceUnavailableError, match=r"curl.*exit status 7"), as_of(DAY):
        trust_tool(news)("7")


def test_an_installed_library_may_run_only_commands_that_describe_the_machine():
    def run_as_library(command):
        code = compile("subprocess.run(command)", "/site-packages/agent.py", "exec")
        exec(code, {"__name__": "agent", "subprocess": subprocess, "command": command})

    with as_of(DAY):
        run_as_library(["uname", "-s"])
    with pytest.raises(LeakError, match="'date'"), as_of(DAY):
        run_as_library(["date"])


def test_a_library_may_ask_about_the_machine_but_the_program_may_not():
    from langsmith.env._git import exec_git

    with as_of(DAY):
        assert ctypes.util.find_library("c")
        assert platform._Processor.from_subprocess() is not None
        exec_git(["describe", "--always"])
    assert is_housekeeping_program("fc-list --format=%{file}", ("subprocess", "matplotlib.font_manager"))
    with pytest.raises(LeakError, match="'git'"), as_of(DAY):
        subprocess.run(["git", "describe", "--always"])


# Other processes.


def read_feed(url):
    with suppress(Exception), urllib.request.urlopen(url) as reply:
        return reply.read().decode()
    return "No news."


def in_executor(work, argument):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return next(pool.map(work, [argument]))


def in_pool(work, argument):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map(work, [argument])[0]


forks = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@forks
@pytest.mark.parametrize("run_job", [in_executor, in_pool])
def test_a_process_pools_job_is_sealed_and_fails_its_block(world, run_job):
    url = f"{world.url}/feed"
    with pytest.raises(LeakError, match=world.host), as_of(DAY), suppress(Exception):
        run_job(read_feed, url)
    with pytest.raises(ServiceUnavailableError, match="503"), as_of(DAY), suppress(Exception):
        trust_tool(run_job)(read_feed, f"{world.url}/status/503")
    assert world.paths == ["/status/503"]
    with as_of(DAY):
        assert run_job(abs, -2) == 2
        assert MARK in trust_tool(run_job)(read_feed, url)


@forks
@pytest.mark.parametrize(
    "make_pool",
    [
        lambda *setup: ProcessPoolExecutor(1, multiprocessing.get_context("fork"), *setup),
        lambda *setup: multiprocessing.get_context("fork").Pool(1, *setup),
    ],
)
def test_a_pools_initializer_is_sealed(world, make_pool):
    with pytest.raises(LeakError, match=world.host), as_of(DAY), suppress(Exception):
        with make_pool(read_feed, [f"{world.url}/feed"]) as pool:
            list(pool.map(abs, [-1]))
    assert world.paths == []
    with as_of(DAY), make_pool(abs, [0]) as pool:
        assert list(pool.map(abs, [-1])) == [1]


@forks
def test_a_pool_that_a_block_started_is_free_afterwards(world):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        with as_of(DAY):
            assert pool.submit(pow, 2, exp=3).result() == 8
        assert MARK in pool.submit(read_feed, f"{world.url}/feed").result()


@forks
def test_a_process_is_sealed_and_a_manager_needs_no_vouching(world):
    context = multiprocessing.get_context("fork")

    def run_process(work, argument):
        worker = context.Process(target=work, args=[argument], name="worker")
        worker.start()
        worker.join()
        worker.close()

    with as_of(DAY), context.Manager() as manager:
        shared = manager.list()
        run_process(shared.append, 1)
        run_process(sys.exit, 1)
        assert list(shared) == [1]
    with pytest.raises(FatalError, match="failed in the process 'worker'"), as_of(DAY):
        run_process(read_feed, f"{world.url}/feed")
    assert world.paths == []


SPAWNED = """
import multiprocessing, sys, urllib.request
from concurrent.futures import ProcessPoolExecutor
from joblib import Parallel, delayed
from backsearch import as_of

def read(url):
    return urllib.request.urlopen(url).read()

if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for run_job in (
            lambda work, argument: pool.submit(work, argument).result(),
            lambda work, argument: Parallel(2)([delayed(work)(argument)])[0],
        ):
            with as_of("2024-05-10", on_error="record") as run:
                assert run_job(abs, -2) == 2
                try:
                    run_job(read, sys.argv[1])
                except Exception:
                    pass
            assert [type(error).__name__ for error in run.fatal_errors] == ["LeakError"], run.fatal_errors
"""


@pytest.mark.full_size
def test_a_spawned_worker_and_joblibs_are_sealed(world, tmp_path):
    (script := tmp_path / "jobs.py").write_text(SPAWNED)
    subprocess.run([sys.executable, script, f"{world.url}/feed"], check=True)
    assert world.paths == []
