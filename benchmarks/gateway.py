"""What the sealed block costs a request and a file, beside the same call with no hooks.

    python benchmarks/gateway.py [--calls N]

The loopback server answers at once, so the hooks' share is as large as it can be. The cases take turns of
ten calls, and their medians are compared.
"""

import argparse
import inspect
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import accumulate
from pathlib import Path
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
from backsearch._support.patching import set_attribute

DAY, EARLIER, LATER = "2024-05-10", "2024-01-10", "2024-09-10"
CALLS_PER_TURN = 10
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


def installed_hooks() -> list[tuple[object, str, Callable[..., object]]]:
    found = []
    for name in hooks.HOOKS.keys() & sys.modules.keys():
        for target in hooks.HOOKS[name]:
            kind, _, method = target.rpartition(".")
            owner = getattr(sys.modules[name], kind) if kind else sys.modules[name]
            found.append((owner, method, vars(owner)[method]))
    return found


@contextmanager
def hooks_switched(*, on: bool) -> Iterator[None]:
    """Both cases set every attribute, since that clears caches in Python and slows the next call."""
    hooked = installed_hooks()
    for owner, name, method in hooked:
        set_attribute(owner, name, method if on else inspect.unwrap(method))
    try:
        yield
    finally:
        for owner, name, method in hooked:
            set_attribute(owner, name, method)


def compare(
    label: str, call: Callable[[], object], setting: Callable[[], AbstractContextManager], calls: int
) -> None:
    seconds: dict[bool, list[float]] = {False: [], True: []}
    for turn in range(calls // CALLS_PER_TURN):
        for on in (turn % 2 == 0, turn % 2 == 1):
            with hooks_switched(on=on), setting() if on else nullcontext():
                for _ in range(CALLS_PER_TURN):
                    began = time.perf_counter()
                    call()
                    seconds[on].append(time.perf_counter() - began)
    bare, hooked = median(seconds[False]), median(seconds[True])
    print(f"{label:58}{bare * 1e6:7.1f} µs {hooked / bare - 1:+7.1%}")


def compare_files(folder: Path, calls: int) -> None:
    path = str(folder / "prompt.txt")

    def write() -> None:
        with open(path, "w") as file:  # noqa: PTH123
            file.write("A prompt. " * 100)

    def read() -> None:
        with open(path) as file:  # noqa: PTH123
            file.read()

    write()
    compare("Reading a 1 KB file, outside a block", read, nullcontext, 10 * calls)
    compare("Reading it in a block", read, lambda: as_of(DAY), 10 * calls)
    compare("Writing it in a block", write, lambda: as_of(DAY), calls)


def time_check(characters: int) -> float:
    body = json.dumps(
        {"model": "gpt-4o", "messages": [{"role": "user", "content": prose(characters)}]}
    ).encode()
    seconds = []
    with as_of(DAY, on_error="record"):  # the requests are never sent, so they get no answer
        for _ in range(50):
            began = time.perf_counter()
            Exchange("POST", "http://127.0.0.1/chat/completions", {}, body)
            seconds.append(time.perf_counter() - began)
    return median(seconds)


def main(calls: int) -> None:
    random.seed(0)
    with as_of(DAY):  # which puts the hooks in
        pass
    with tempfile.TemporaryDirectory() as folder:
        compare_files(Path(folder), calls)
    with delay_server(0) as url, httpx.Client() as client, requests.Session() as session:
        compare("httpx, outside a block", lambda: client.get(url), nullcontext, calls)
        compare("requests, outside a block", lambda: session.get(url), nullcontext, calls)
        allowed = as_of(DAY, allowed_hosts=[url])
        compare("httpx, to an allowed host", lambda: client.get(url), lambda: allowed, calls)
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
