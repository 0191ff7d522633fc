"""The run that release 0.3.0 recorded in `evidence-v1-cells.db`, and 0.4.0 in `evidence-v2-cells.db`.

It has what a release might key or order in another way. The model was scripted, and the prices are made up.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from backsearch import BackSearchClient, as_of
from backsearch._replay import name_run
from backsearch.tools import pin_tool
from tests.replay.legacy_agents import MODEL_URL, QUESTION, SEARCH_URL, dividends, volume

SCHEMA = {"properties": {"symbol": {}, "end": {}}, "required": ["symbol", "end"]}


def one_cell(http, in_parallel):
    def ask(*messages, **body):
        body = {"model": "gpt-4o", "messages": [{"role": "user", "content": QUESTION}, *messages], **body}
        return http.post(f"{MODEL_URL}/chat/completions", json=body).json()["choices"][0]["message"]

    def analyse(number):
        time.sleep(random.uniform(0, 0.05))
        finished.append([number, ask()["content"]])

    finished = []
    try:
        pin_tool(dividends, date_arg="end", recoverable=LookupError)("ARD")
    except LookupError as error:
        seen = {"error": str(error)}
    if in_parallel:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(analyse, range(3)))
    return {
        **seen,
        "volumes": [pin_tool(volume, date_arg="end")("ARD") for _ in range(2)],
        "tagged": ask(user="me", tools=[{"function": {"name": "t", "parameters": SCHEMA}}]),
        "results with no ids": ask({"role": "tool", "content": "B"}, {"role": "tool", "content": "A"}),
        "hits": [
            hit.snippet for hit in BackSearchClient(api_key="none", base_url=SEARCH_URL).search("rate").hits
        ],
        "finished": finished,
    }


def cells_run(file, *, offline, in_parallel):
    seen = []
    for question in ("cut", "hold"):
        with as_of("2026-01-15", cache=file, offline=offline), httpx.Client() as http:
            name_run(question)
            seen.append(one_cell(http, in_parallel))
    return seen
