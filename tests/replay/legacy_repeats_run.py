"""The run that release 0.3.0 recorded in `evidence-v1-repeats.db`. The model was scripted.

That release and later ones disagree on which of these calls are identical.
"""

import random

import httpx

from backsearch import as_of
from backsearch.tools import ReplayStore
from tests.replay.legacy_agents import MODEL_URL, QUESTION

ASKED = [{"role": "user", "content": QUESTION}]


def repeats_run(file, *, offline):
    def over_http(*results, **body):
        messages = [*ASKED, *({"role": "tool", "content": each} for each in results)]
        body = {"model": "gpt-4o", "messages": messages, **body}
        return httpx.post(f"{MODEL_URL}/chat/completions", json=body).json()["choices"][0]["message"]

    def in_process(**options):
        entry = ReplayStore().model_entry("mine", {}, ASKED, options)
        return entry.get() or entry.put({"text": str(random.random())})

    with as_of("2026-01-15", cache=file, offline=offline):
        return {
            "tagged": [over_http(user="a"), over_http(user="b"), over_http(), over_http(user="a")],
            "swapped results": [over_http("A", "B"), over_http("B", "A")],
            "tagged in the process": [in_process(), in_process(user="a"), in_process(user="b")],
        }
