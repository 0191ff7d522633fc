"""How long a large report takes to open in Chromium, against one that only fills its first page of charts.

python benchmarks/report.py [--questions 2000] [--rounds 3]
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from backsearch import BackSearchClient
from backsearch.backtesting import Forecast, Question, backtest, date_range
from backsearch.sources import Source

DATES = date_range("2026-01-05", "2026-03-09", "1w")
FIRST_PAGE = 12


class Headlines(Source):
    name = "headlines"

    def search(self, request):
        numbers = random.Random(f"{request.query}{request.cutoff}").sample(range(5000), request.k)
        return [
            {
                "url": f"https://news.example/{n}",
                "title": f"Headline {n}",
                "snippet": "",
                "crawl_date": "2026-01-01",
            }
            for n in numbers
        ]


def write_report(folder, count):
    client = BackSearchClient(source=Headlines())

    async def forecaster(question):
        await client.asearch(question.text, k=5)
        return Forecast(random.Random(f"{question.id}{question.as_of}").random(), "Some reasoning. " * 6)

    questions = [
        Question(n, f"Will event {n} happen?", outcome=n % 3 == 0, resolved_on="2030-01-01")
        for n in range(count)
    ]
    return backtest(forecaster, questions, DATES, out=folder / str(count), progress=False).write_report()


def seconds_to_open(browser, report):
    page = browser.new_page(offline=True)
    started = time.perf_counter()
    page.goto(report.as_uri(), timeout=0)
    seconds = time.perf_counter() - started
    assert page.locator("#questions .js-plotly-plot").count() == FIRST_PAGE
    page.close()
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        reports = {count: write_report(Path(folder), count) for count in (FIRST_PAGE, arguments.questions)}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        rounds = [
            [seconds_to_open(browser, each) for each in reports.values()] for _ in range(arguments.rounds)
        ]
        medians = list(map(statistics.median, zip(*rounds, strict=True)))
        print(" cells     MB  open s  ratio")
        for (count, report), seconds in zip(reports.items(), medians, strict=True):
            megabytes = report.stat().st_size / 1e6
            print(f"{count * len(DATES):6} {megabytes:6.1f} {seconds:7.2f} {seconds / medians[0]:6.2f}")


if __name__ == "__main__":
    main()
