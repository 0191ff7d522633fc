"""How the bytes that a backtest writes grow with its dates. Linux only, since it reads /proc/self/io.

    python benchmarks/manifest.py [--dates 200]

Each date is one cell that searches the sample archive, so each adds a fingerprint to the manifest.
"""

import argparse
import time
import warnings
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from backsearch import BackSearchClient, CoverageWarning, sample_archive
from backsearch.backtesting import Question, backtest


def bytes_written() -> int:
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counters["wchar"])


def measure(client: BackSearchClient, count: int) -> tuple[int, float]:
    dates = [date(2026, 6, 1) - timedelta(days=day) for day in range(count)]

    def forecast(question):
        return len(client.search(question.text, k=1).hits)

    with TemporaryDirectory() as folder:
        before, started = bytes_written(), time.perf_counter()
        results = backtest(
            forecast, [Question("cut", "Will the bank cut?")], dates, out=folder, progress=False
        )
        written, seconds = bytes_written() - before, time.perf_counter() - started
    assert len(results.manifest["sources"][0]["fingerprints"]) == count
    return written, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dates", type=int, default=200)
    count = parser.parse_args().dates
    warnings.simplefilter("ignore", CoverageWarning)
    with BackSearchClient(archive=sample_archive()) as client:
        measure(client, 1)  # warms up the imports
        small, large = measure(client, count), measure(client, 10 * count)
    for dates, (written, seconds) in ((count, small), (10 * count, large)):
        print(f"{dates:6} dates: {written / 1e6:7.1f} MB written in {seconds:.1f} s")
    print(f"Ten times the dates wrote {large[0] / small[0]:.1f} times the bytes.")


if __name__ == "__main__":
    main()
