"""What it costs for a block to see every tool call, beside the same call with no hook installed.

    python benchmarks/hooks.py [--calls N] [--rounds N]

The tool does nothing, so the hook's share is as large as it can be. Rounds alternate between the cases, and
the fastest round of each is reported, in CPU time.
"""

import argparse
import asyncio
import time
import warnings
from contextlib import contextmanager, nullcontext

from langchain_core.tools import tool
from langchain_core.tracers import context as langchain_context
from llama_index.core.instrumentation import get_dispatcher
from llama_index.core.tools import FunctionTool

import langchain_backsearch
import llama_index_backsearch
from backsearch import UnpinnedToolWarning, as_of


def nothing(ticker: str, end: str = "") -> list:
    """Does nothing."""
    return []


async def anothing(ticker: str, end: str = "") -> list:
    """Does nothing."""
    return []


@contextmanager
def without_hooks():
    """Take out what importing the adapters installed."""
    hooks, handlers = langchain_context._configure_hooks, get_dispatcher().span_handlers
    saved = list(hooks), list(handlers)
    hooks[:] = [hook for hook in hooks if "backsearch" not in type(hook[0]).__module__]
    handlers[:] = [handler for handler in handlers if "backsearch" not in type(handler).__module__]
    assert len(hooks) < len(saved[0])
    assert len(handlers) < len(saved[1])
    try:
        yield
    finally:
        hooks[:], handlers[:] = saved


def in_block():
    return as_of("2026-01-15")


async def microseconds(call, given, is_async: bool, calls: int) -> float:
    began = time.process_time()
    for _ in range(calls):
        result = call(given)
        if is_async:
            await result
    return (time.process_time() - began) / calls * 1e6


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
        best = [float("inf")] * len(cases)
        for _ in range(rounds):
            for number, (setting, given) in enumerate(cases):
                with setting():
                    taken = await microseconds(call, given, name.split()[1].startswith("a"), calls)
                best[number] = min(best[number], taken)
        print(f"{name:18}{best[0]:7.0f} µs" + "".join(f"{each / best[0] - 1:+10.1%}" for each in best[1:]))
    print("Target: nothing measurable with no block, and under 10% for trusted and unpinned tools.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=60)
    arguments = parser.parse_args()
    asyncio.run(main(arguments.calls, arguments.rounds))
