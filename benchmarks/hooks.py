"""What it costs for a block to see every tool call, beside the same call with no hook installed.

    python benchmarks/hooks.py [--calls N] [--rounds N]

The tool does nothing, so the hook's share is as large as it can be. Each round times every case, and compares
its median call with that of the same round with no hook. The median of the rounds is reported.
"""

import argparse
import asyncio
import time
import warnings
from contextlib import ExitStack, contextmanager, nullcontext
from statistics import median

import wrapt
from langchain_core.tools import tool
from llama_index.core.tools import FunctionTool

import langchain_backsearch
import llama_index_backsearch
from backsearch import UnpinnedToolWarning, as_of
from backsearch._gateway.hooks import is_hooked
from langchain_backsearch._hooks import HOOKS


def nothing(ticker: str, end: str = "") -> list:
    """Does nothing."""
    return []


async def anothing(ticker: str, end: str = "") -> list:
    """Does nothing."""
    return []


@contextmanager
def without_hooks():
    """Take out what importing the adapters installed."""
    methods = [(owner, name) for owner, name, _ in HOOKS]
    methods += [(FunctionTool, name) for name in ("__call__", "call", "acall")]
    with ExitStack() as stack:
        for owner, name in methods:
            # A hook lies beneath LlamaIndex's own tracing wrapper, which has to stay.
            method = vars(owner)[name]
            while isinstance(method, wrapt.FunctionWrapper):
                owner, name, method = method, "__wrapped__", method.__wrapped__
            assert is_hooked(method)
            stack.callback(setattr, owner, name, method)
            setattr(owner, name, method.__wrapped__)
        yield


def in_block():
    return as_of("2026-01-15", strict=False)


async def time_calls(call, given, is_async: bool, calls: int) -> list[float]:
    microseconds = []
    for _ in range(calls):
        began = time.perf_counter()
        result = call(given)
        if is_async:
            await result
        microseconds.append((time.perf_counter() - began) * 1e6)
    return microseconds


async def main(calls: int, rounds: int) -> None:
    warnings.simplefilter("ignore", UnpinnedToolWarning)
    sent = {"ticker": "NVC"}
    paths = [
        ("LangChain invoke", langchain_backsearch, tool(nothing), lambda each: each.invoke(sent)),
        ("LangChain ainvoke", langchain_backsearch, tool(anothing), lambda each: each.ainvoke(sent)),
        (
            "LlamaIndex call",
            llama_index_backsearch,
            FunctionTool.from_defaults(nothing),
            lambda each: each(**sent),
        ),
        (
            "LlamaIndex acall",
            llama_index_backsearch,
            FunctionTool.from_defaults(anothing),
            lambda each: each.acall(**sent),
        ),
    ]
    print(f"{'':18}{'no hook':>10}{'no block':>10}{'trusted':>10}{'unpinned':>10}{'pin_tool':>10}")
    for name, adapter, plain, call in paths:
        cases = [
            (without_hooks, plain),
            (nullcontext, plain),
            (in_block, adapter.trust_tool(plain)),
            (in_block, plain),
            (in_block, adapter.pin_tool(plain, date_arg="end", date_key="date")),
        ]
        is_async = name.split()[1].startswith("a")
        medians = [[] for _ in cases]
        for _ in range(rounds):
            for found, (setting, given) in zip(medians, cases, strict=True):
                with setting():
                    found.append(median(await time_calls(call, given, is_async, calls)))
        extra = [
            median(each / bare for each, bare in zip(found, medians[0], strict=True)) - 1
            for found in medians[1:]
        ]
        print(f"{name:18}{median(medians[0]):7.0f} µs" + "".join(f"{each:+10.1%}" for each in extra))
    print("no block: ours, outside a block. The rest are inside one.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=200)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.calls, arguments.rounds))
