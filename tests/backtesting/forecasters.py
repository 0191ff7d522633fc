"""Questions, and forecasters that other processes can import."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from backsearch import BackSearchClient
from backsearch.backtesting import Forecast, Question
from tests.support.service import EARLY, LATE

DATES = [EARLY, LATE]
QUESTIONS = [
    Question(f"q{n}", f"Will bank {n} cut?", outcome=n % 2, resolved_on="2026-04-01") for n in range(3)
]


def count_hits(question):
    hits = BackSearchClient().search(question.text, k=4).hits
    return Forecast(len(hits) / 4, hits[0].title)


async def count_hits_async(question):
    hits = (await BackSearchClient().asearch(question.text, k=4)).hits
    return Forecast(len(hits) / 4, hits[0].title)


def hang(question):
    time.sleep(600)


def signal_once(marker, signal_name, question):
    """Signal this process at q1's later date, unless the marker file shows that it has been done."""
    if (question.id, str(question.as_of)) == ("q1", LATE):
        with suppress(FileExistsError):
            Path(marker).touch(exist_ok=False)
            os.kill(os.getpid(), getattr(signal, signal_name))
            time.sleep(600)
    return count_hits(question)
