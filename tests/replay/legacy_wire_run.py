"""The run that release 0.3.0 recorded in `evidence-v1-wire.db`, with `as_of(cache=)` alone.

Its requests are written out, so that an SDK's upgrade cannot change them. The documents are made up.
"""

import random

import httpx

from backsearch import BackSearchClient, as_of
from backsearch.sources import Source
from backsearch.tools import pin_tool
from tests.replay.legacy_agents import BLOCKS, MODEL_URL, QUESTION, SEARCH_URL


class Notes(Source):
    name = "notes"

    def search(self, request):
        return [
            {"url": "https://notes.example/1", "snippet": f"{random.random()}", "crawl_date": "2026-01-02"}
        ]


def prices(symbol: str) -> list[dict]:
    """Daily closing prices."""
    return [{"date": day, "close": random.random()} for day in ("2026-01-09", "2026-01-14", "2026-04-01")]


def one_block(http):
    def post(path, **body):
        reply = http.post(f"{MODEL_URL}/{path}", json={"model": "gpt-4o", **body})
        return [reply.status_code, reply.text]

    asked = [{"role": "user", "content": QUESTION}]
    call = {"id": f"call_{random.random()}", "type": "function", "function": {"name": "prices"}}
    rows = pin_tool(prices, date_key="date")("ARD")
    answered = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": str(rows)},
    ]
    hosted = BackSearchClient(api_key="none", base_url=SEARCH_URL)
    return {
        # The server refused the first of all with a 429.
        "draws": [post("chat/completions", messages=asked) for _ in range(3)],
        "stream": post("chat/completions", messages=asked + answered, stream=True),
        "embedding": post("embeddings", input=[QUESTION]),
        "rows": rows,
        "hosted": [hit.snippet for hit in hosted.search("rate").hits],
        "excerpts": hosted.fetch("https://news.example/held", prompt="rate").summary,
        "own source": [hit.snippet for hit in BackSearchClient(source=Notes()).search("rate").hits],
    }


def wire_run(file, *, offline):
    seen = []
    for day, sample in BLOCKS:
        with as_of(day, sample=sample, cache=file, offline=offline), httpx.Client() as http:
            seen.append(one_block(http))
    return seen
