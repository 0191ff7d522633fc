"""What a backtest adds to the searches it makes, and how it grows.

    python benchmarks/backtest.py [--questions 200] [--rounds 7]

Each cell is one search, against a loopback server that answers after 100 ms, with 64 in flight. The peer is
a bare `asyncio.gather` of the same calls. The backtest's time includes saving every cell and reading it back.
"""

import argparse
import asyncio
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from delay_server import delay_server

from backsearch import BackSearchClient
from backsearch.backtesting import Question, backtest, date_range

DATES = date_range("2025-12-15", "2025-12-22")
DELAY, IN_FLIGHT = 0.1, 64


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def measure(url: str, count: int) -> dict[str, float]:
    client = BackSearchClient(api_key="or_benchmark", base_url=url, cache=False, max_concurrency=IN_FLIGHT)
    questions = [
        Question(n, f"Will event {n} happen?", outcome=n % 3 == 0, resolved_on="2030-01-01")
        for n in range(count)
    ]

    async def gather():
        await asyncio.gather(*(client.asearch(each.text, as_of=date) for date in DATES for each in questions))

    def answer(question):
        return (int(question.id) * 7 + question.as_of.date.day * 13) % 100 / 100

    async def forecast(question):
        await client.asearch(question.text)
        return answer(question)

    def forecast_sync(question):
        client.search(question.text)
        return answer(question)

    with TemporaryDirectory() as folder:

        def run(forecaster):
            out = Path(folder, forecaster.__name__)
            results = backtest(
                forecaster, questions, DATES, out=out, max_concurrency=IN_FLIGHT, progress=False
            )
            assert not results.failed
            assert results.usage.searches == count * len(DATES)
            return results

        figures = {
            "gather": timed(lambda: asyncio.run(gather()))[0],
            "sync": timed(lambda: run(forecast_sync))[0],
        }
        figures["async"], results = timed(lambda: run(forecast))
        figures["report"], report = timed(results.write_report)
        figures["bytes"] = report.stat().st_size
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=7, help="at the base size; the median is shown")
    arguments = parser.parse_args()
    with delay_server(DELAY) as url:
        fixed = measure(url, 1)["bytes"]  # also warms up the imports and the connection pool
        print(f"A report of one question takes {fixed / 1e6:.2f} MB, nearly all of it plotly.js.")
        print("questions  cells  gather s  async s  ratio  sync s  ratio  report s  report MB  bytes/cell")
        for count, rounds in ((arguments.questions, arguments.rounds), (10 * arguments.questions, 1)):
            runs = [measure(url, count) for _ in range(rounds)]
            median = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
            cells, gather = count * len(DATES), median["gather"]
            print(
                f"{count:9} {cells:6} {gather:9.2f} {median['async']:8.2f} {median['async'] / gather:6.2f}"
                f" {median['sync']:7.2f} {median['sync'] / gather:6.2f} {median['report']:9.2f}"
                f" {median['bytes'] / 1e6:10.2f} {(median['bytes'] - fixed) / cells:11.0f}"
            )


if __name__ == "__main__":
    main()
