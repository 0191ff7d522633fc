"""How fast an agent's backtest replays from the evidence file, and how that grows.

    python -m benchmarks.replay [--questions 20]

A cell is two model calls, a search and a pinned tool, on each framework's real OpenAI client. Each question
has 3 dates and 3 samples. The peer is the run that made the recording, against loopback servers in the same
process that answer at once.
"""

import argparse
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.replay.agent_backtest import FORECASTERS, comparable, run
from tests.support.model_server import SamplingModelServer
from tests.support.service import KEY, FakeService


def timed_run(framework: str, url: str, count: int, out: Path):
    forecaster = FORECASTERS[framework](url, "none")
    started = time.perf_counter()
    results = run(forecaster, count, out)
    assert not results.failed
    return time.perf_counter() - started, list(map(comparable, results.cells))


def measure(framework: str, count: int) -> tuple[int, float, float, int]:
    """The number of cells, the seconds to record and to replay them, and the size of the file."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "evidence.db")
        with SamplingModelServer() as model, FakeService() as search:
            os.environ.update(
                BACKSEARCH_CACHE=str(file),
                BACKSEARCH_OFFLINE="0",
                OPENREWARD_SEARCH_URL=search.url,
                OPENREWARD_API_KEY=KEY,
            )
            recording, recorded = timed_run(framework, model.url, count, Path(folder, "recorded"))
        os.environ["BACKSEARCH_OFFLINE"] = "1"
        replay, replayed = timed_run(framework, model.url, count, Path(folder, "replayed"))
        assert replayed == recorded
        return len(recorded), recording, replay, file.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--questions", type=int, default=20, help="the base size; ten times it runs too")
    base = parser.parse_args().questions
    print("framework   cells  recorded/s  replayed/s  ratio  bytes/cell  replay time")
    for framework in FORECASTERS:
        measure(framework, 1)  # warms up the imports
        sizes = [measure(framework, count) for count in (base, 10 * base)]
        for cells, recording, replay, size in sizes:
            print(
                f"{framework:10} {cells:6} {cells / recording:11.1f} {cells / replay:11.1f}"
                f" {recording / replay:6.2f} {size / cells:11.0f} {replay / sizes[0][2]:11.1f}x"
            )


if __name__ == "__main__":
    main()
