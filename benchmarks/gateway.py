"""What the sealed block costs a request, beside the same call with no hooks.

    python benchmarks/gateway.py [--calls N]

The loopback server answers at once, so the hooks' share is as large as it can be. The cases take turns call
by call, and their medians are compared.
"""

import argparse
import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from itertools import accumulate
from statistics import median
from string import ascii_lowercase

import httpx
import openai
import requests
from delay_server import delay_server

from backsearch import as_of
from backsearch._block.history import note_answer
from backsearch._gateway import hooks
from backsearch._gateway.rules import Exchange

DAY, EARLIER, LATER = "2024-05-10", "2024-01-10", "2024-09-10"
# Made-up words, as frequent as those of a real language, so that prompts and replies share phrases by chance.
WORDS = [
    "".join(random.Random(rank).choices(ascii_lowercase, k=2 + rank.bit_length() // 2))
    for rank in range(5_000)
]
WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def prose(characters: int) -> str:
    sentences = (
        " ".join(random.choices(WORDS, cum_weights=WEIGHTS, k=20)) + ". " for _ in range(characters // 60)
    )
    return "".join(sentences)[:characters]


@contextmanager
def without_hooks() -> Iterator[None]:
    targets = [(import_module(name), *each.split(".")) for name in hooks.HOOKS for each in hooks.HOOKS[name]]
    hooked = [
        (getattr(module, kind), name, vars(getattr(module, kind))[name]) for module, kind, name in targets
    ]
    for owner, name, method in hooked:
        setattr(owner, name, method.__wrapped__)
    try:
        yield
    finally:
        for owner, name, method in hooked:
            setattr(owner, name, method)


def compare(
    label: str, call: Callable[[], object], setting: Callable[[], AbstractContextManager], calls: int
) -> None:
    seconds: tuple[list[float], list[float]] = [], []
    for turn in range(calls):
        cases = list(zip(seconds, (without_hooks, setting), strict=True))
        for found, enter in cases[:: 1 if turn % 2 else -1]:
            with enter():
                began = time.perf_counter()
                call()
                found.append(time.perf_counter() - began)
    bare, hooked = map(median, seconds)
    print(f"{label:58}{bare * 1e6:7.0f} µs {hooked / bare - 1:+7.1%}")


def time_check(characters: int) -> float:
    body = json.dumps(
        {"model": "gpt-4o", "messages": [{"role": "user", "content": prose(characters)}]}
    ).encode()
    seconds = []
    with as_of(DAY):
        for _ in range(50):
            began = time.perf_counter()
            Exchange("POST", "http://127.0.0.1/chat/completions", body)
            seconds.append(time.perf_counter() - began)
    return median(seconds)


def main(calls: int) -> None:
    random.seed(0)
    with as_of(DAY):  # which puts the hooks in
        pass
    with delay_server(0) as url, httpx.Client() as client, requests.Session() as session:
        compare("httpx, outside a block", lambda: client.get(url), nullcontext, calls)
        compare("requests, outside a block", lambda: session.get(url), nullcontext, calls)
        model = openai.OpenAI(base_url=url, api_key="unused").chat.completions
        messages = [{"role": role, "content": prose(5_000)} for role in ["user", "assistant"] * 10]
        for made_at, when in ((EARLIER, "earlier"), (LATER, "later")):
            with as_of(made_at):
                for _ in range(1_000):
                    note_answer(prose(500))
            label = f"OpenAI's SDK, 100 KB, 1,000 replies from {when} cutoffs"
            compare(label, lambda: model.create(model="gpt-4o", messages=messages), lambda: as_of(DAY), calls)
    small, large = time_check(100_000), time_check(1_000_000)
    print(f"The check alone: {small * 1e6:.0f} µs at 100 KB, and {large / small:.1f} times that at 1 MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000)
    main(parser.parse_args().calls)
