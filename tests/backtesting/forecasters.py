"""Questions, and forecasters that other processes can import."""

import os
import signal
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import httpx

from backsearch import BackSearchClient, current_run
from backsearch.backtesting import Forecast, Question, parse_probability
from tests.support.service import EARLY, LATE

DATES = [EARLY, LATE]
QUESTIONS = [
    Question(f"q{n}", f"Will bank {n} cut?", outcome=n % 2, resolved_on="2026-04-01") for n in range(3)
]
EVERY_KIND = [
    Question("cut", "Will it cut?", outcome=True, resolved_on="2030-01-01"),
    Question(
        "fomc", "What will it do?", options=["hold", "cut", "None"], outcome="None", resolved_on="2030-01-01"
    ),
    Question("flu", "How many?", kind="numeric", unit="cases", outcome=124, resolved_on="2030-01-01"),
]
ANSWERS = {
    "cut": 0.75,
    "fomc": {"hold": 0.5, "cut": 0.25, "None": 0.25},
    "flu": {0.1: 90, 0.5: 120, 0.9: 150},
}
SECRET = "s3cr3t-0123456789abcdef"
CRITERIA = "Resolution criteria: The bank says so."


def count_hits(question):
    hits = BackSearchClient().search(question.text, k=4).hits
    return Forecast(len(hits) / 4, hits[0].title)


async def count_hits_async(question):
    hits = (await BackSearchClient().asearch(question.text, k=4)).hits
    return Forecast(len(hits) / 4, hits[0].title)


def read_feed(url, question):
    """Answer 1 if a request that goes round the tools is answered, and else carry on."""
    with suppress(Exception), urllib.request.urlopen(url, data=b"{}"):
        return 1
    return 0.5


def ask_model(url, prompt):
    from openai import OpenAI  # It is slow to import, and most worker processes do not need it.

    with OpenAI(base_url=url, api_key=SECRET, max_retries=0) as client:
        reply = client.chat.completions.create(
            model="m-2025-06-01", messages=[{"role": "user", "content": prompt}]
        )
    return reply.choices[0].message.content


def forecast_or_hold(url, question):
    with suppress(Exception):
        return parse_probability(ask_model(url, question.text))
    return 0.5


def quote_error(url, key, question):
    """Put a server's reply in the rationale for the first question, and in an error for the others."""
    reply = httpx.post(url, headers={"x-api-key": key}, json={}).text
    if question.id != "q0":
        raise RuntimeError(reply)
    return Forecast(0.5, reply)


def tell_sample(question):
    count_hits(question)
    return current_run().sample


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
