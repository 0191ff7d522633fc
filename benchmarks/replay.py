"""How fast an agent's backtest replays from the evidence file, and how that grows.

    python -m benchmarks.replay [--questions 10] [--peer CHECKOUT] [--only langchain_agent]

A cell is two model calls, a search and a pinned tool, on each framework's real OpenAI client. Each question
has 3 dates and 2 samples. The block's `cache=` is timed beside `ModelCache` and `CachedLLM`, and with
`--peer` beside those of another checkout, such as release 0.2.0. Each runs in a process of its own, which
records against loopback servers, stops them and replays. The median of five replays counts.

Then an agent of more and more turns is recorded, to compare the file's growth with its distinct text.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from backsearch import as_of
from backsearch.tools import ReplayStore
from tests.replay.agent_backtest import FORECASTERS, comparable, run
from tests.support.model_server import SamplingModelServer
from tests.support.service import KEY, FakeService

AGENTS = ["langchain_agent", "llamaindex_agent"]
SOURCE_FOLDERS = ["core", "integrations/langchain", "integrations/llamaindex"]


def timed_run(agent: str, how: str, url: str, count: int, file: Path):
    forecaster = FORECASTERS[agent](url, "none", None if how == "block" else file)
    with TemporaryDirectory() as out:
        started = time.perf_counter()
        results = run(forecaster, count, Path(out, "run"), **({"cache": file} if how == "block" else {}))
        seconds = time.perf_counter() - started
        assert not results.failed
        return seconds, list(map(comparable, results.cells))


def measure(agent: str, how: str, count: int, replays: int = 5) -> tuple[int, float, float, int]:
    """The number of cells, the seconds to record and to replay them, and the size of the file."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "evidence.db")
        with SamplingModelServer() as model, FakeService() as search:
            os.environ.update(
                BACKSEARCH_OFFLINE="0", OPENREWARD_SEARCH_URL=search.url, OPENREWARD_API_KEY=KEY
            )
            recording, recorded = timed_run(agent, how, model.url, count, file)
        os.environ["BACKSEARCH_OFFLINE"] = "1"
        runs = [timed_run(agent, how, model.url, count, file) for _ in range(replays)]
        assert all(replayed == recorded for _, replayed in runs)
        return len(recorded), recording, median(seconds for seconds, _ in runs), file.stat().st_size


def growth(turns: int) -> tuple[int, int, int]:
    """The bytes that an agent sends in all, those of its distinct text, and those that it adds to a file."""
    with TemporaryDirectory() as folder, SamplingModelServer() as model, httpx.Client() as http:
        file, messages, sent = Path(folder, "evidence.db"), [], 0
        ReplayStore(file, offline=False)
        empty = file.stat().st_size
        with as_of("2026-01-15", cache=file, offline=False):
            for turn in range(turns):
                messages.append({"role": "user", "content": f"Page {turn}: {os.urandom(4_000).hex()}"})
                reply = http.post(f"{model.url}/chat/completions", json={"model": "m", "messages": messages})
                sent += len(reply.request.content)
                messages.append(reply.json()["choices"][0]["message"])
        return sent, len(json.dumps(messages)), file.stat().st_size - empty


def in_a_process(agent: str, how: str, counts: list[int], checkout: Path | None = None):
    environment = dict(os.environ)
    if checkout is not None:
        environment["PYTHONPATH"] = os.pathsep.join(str(checkout / each) for each in SOURCE_FOLDERS)
    command = [sys.executable, "-m", "benchmarks.replay", "--child", json.dumps([agent, how, counts])]
    return json.loads(subprocess.check_output(command, env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--questions", type=int, default=10, help="the base size; ten times it runs too")
    parser.add_argument("--peer", type=Path, help="a checkout of another release")
    parser.add_argument("--only", choices=AGENTS)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        agent, how, counts = json.loads(arguments.child)
        measure(agent, how, 1, replays=1)  # warms up the imports
        print(json.dumps([measure(agent, how, count) for count in counts]))
        return
    base = arguments.questions
    print(
        "agent             recorded by      cells  recorded/s  replayed/s  to peer  bytes/cell  replay time"
    )
    for agent in [arguments.only] if arguments.only else AGENTS:
        rows = (
            {"peer's wrappers": in_a_process(agent, "wrappers", [base], arguments.peer)}
            if arguments.peer
            else {}
        )
        rows["wrappers"] = in_a_process(agent, "wrappers", [base])
        rows["cache="] = in_a_process(agent, "block", [base, 10 * base])
        peer_cells, _, peer_seconds, _ = next(iter(rows.values()))[0]
        for label, sizes in rows.items():
            for cells, recording, replay, size in sizes:
                print(
                    f"{agent:17} {label:15} {cells:6} {cells / recording:11.1f} {cells / replay:11.1f}"
                    f" {cells / replay / (peer_cells / peer_seconds):8.2f} {size / cells:11.0f}"
                    f" {replay / sizes[0][2]:11.1f}x",
                    flush=True,
                )
    print("\nturns  bytes sent  distinct  added to the file  to distinct")
    for turns in (10, 100):
        sent, distinct, added = growth(turns)
        print(f"{turns:5} {sent:11} {distinct:9} {added:18} {added / distinct:11.2f}x")


if __name__ == "__main__":
    main()
