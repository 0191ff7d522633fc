"""The hosted client beside the vendor's SDK, against a loopback server in another process.

python benchmarks/client.py [throughput] [cache] [import] [memory]
"""

import argparse
import asyncio
import gc
import itertools
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from pathlib import Path

from delay_server import SEARCH_REPLY, delay_server
from pydantic_core import to_json

from backsearch import BackSearchClient, Cutoff, as_of

DAY = "2025-12-15"
KEY = "or_benchmark"
DELAY = 0.1
ROUNDS = 5
CALLS_EACH = 30

Search = Callable[[str], Awaitable[object]]
_serial = itertools.count()


def fresh_query() -> str:
    """Never asked before, so no cache can answer it."""
    return f"rate decision {next(_serial)}"


async def calls_per_second(search: Search, in_flight: int, calls_each: int) -> float:
    async def worker() -> None:
        for _ in range(calls_each):
            await search(fresh_query())

    started = time.perf_counter()
    await asyncio.gather(*(worker() for _ in range(in_flight)))
    return in_flight * calls_each / (time.perf_counter() - started)


async def race(url: str, in_flight: int) -> dict[str, float]:
    from openreward.tools import Backsearch
    from openreward.web_service import WebServiceClient, WebServiceConfig

    from langchain_backsearch import BackSearchTool

    config = WebServiceConfig(
        api_key=KEY,
        search_url=f"{url}/search",
        fetch_url=f"{url}/fetch",
        domain_info_url=f"{url}/policy/domain_info",
    )
    client = BackSearchClient(api_key=KEY, base_url=url, max_concurrency=in_flight)
    our_tool, their_tool = BackSearchTool(client=client), Backsearch(as_of=DAY, config=config, k=5)

    async def our_tool_call(query: str) -> None:
        assert '"hits":[{' in await our_tool.ainvoke({"query": query})

    async def their_tool_call(query: str) -> None:
        assert (await their_tool.run(query)).ok

    async with WebServiceClient(config) as their_client:
        entrants: dict[str, Search] = {
            "our client": client.asearch,
            "our LangChain tool": our_tool_call,
            "SDK tool": their_tool_call,
            "SDK client, reused": lambda query: their_client.search(query=query, as_of=DAY, k=5),
        }
        rates: dict[str, list[float]] = {name: [] for name in entrants}
        for _ in range(ROUNDS):  # interleaved, so that a noisy moment falls on all alike
            for name, search in entrants.items():
                # A block would refuse the SDK's requests, and its users have none.
                with as_of(DAY) if name.startswith("our") else nullcontext():
                    await calls_per_second(search, in_flight, 1)
                    gc.collect()  # or each would pay for the garbage of the one before
                    rates[name].append(await calls_per_second(search, in_flight, CALLS_EACH))
    return {name: statistics.median(each) for name, each in rates.items()}


def throughput(levels: Iterable[int] = (64, 256)) -> None:
    with delay_server(DELAY) as url:
        for in_flight in levels:
            rates, limit = asyncio.run(race(url, in_flight)), in_flight / DELAY
            print(f"\n{in_flight} in flight, {DELAY * 1000:.0f} ms delay (limit {limit:,.0f}/s)")
            for name, rate in rates.items():
                print(
                    f"  {name:<20}{rate:>7,.0f}/s {rate / limit:>5.0%} of the limit "
                    f"{rate / rates['SDK tool']:>5.2f}x SDK tool "
                    f"{rate / rates['SDK client, reused']:>5.2f}x SDK client"
                )


def median_microseconds(client: BackSearchClient, queries: Iterable[str]) -> float:
    times = []
    for query in queries:
        started = time.perf_counter()
        client.search(query, as_of=DAY)
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1e6


def fill(client: BackSearchClient, entries: range) -> None:
    """Store entries as a search would, without the wait for the server."""
    from backsearch._evidence import Answer, StoredRequest
    from backsearch.sources import SearchRequest

    (hosted,), cache = client.sources, client._store.file()
    cutoff, answer = Cutoff.parse(DAY), Answer(200, to_json(SEARCH_REPLY))
    for number in entries:
        message = hosted._search_message(SearchRequest(f"stored {number}", cutoff))
        cache.stage(StoredRequest(message.key, hosted.location, "search", message.day, message.body), answer)
        if number % 50_000 == 0:
            cache.save()
    cache.save()


def cache() -> None:
    with delay_server(0) as url, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cache.db")
        uncached = BackSearchClient(api_key=KEY, base_url=url, cache=False)
        client = BackSearchClient(api_key=KEY, base_url=url, cache=path)
        print("\nA hit in the evidence file, beside a sync loopback call with no delay (medians)")
        for stored, size in itertools.pairwise((0, 10_000, 1_000_000)):
            fill(client, range(stored, size))
            call = median_microseconds(uncached, (fresh_query() for _ in range(3_000)))
            chosen = random.Random(0).sample(range(size), 3_000)
            hit = median_microseconds(client, (f"stored {number}" for number in chosen))
            assert client.usage.searches == 0
            print(
                f"  {size:>9,} entries ({path.stat().st_size / 1e6:,.0f} MB): "
                f"hit {hit:.0f} us, call {call:.0f} us, ratio {hit / call:.2f}"
            )


def imports() -> None:
    programs = {
        "ours": "import backsearch",
        "peer": "import httpx, pydantic\nclass Model(pydantic.BaseModel):\n    url: str",
    }
    times: dict[str, list[float]] = {name: [] for name in programs}
    for _, (name, program) in itertools.product(range(15), programs.items()):
        timed = f"import time\nstarted = time.perf_counter()\n{program}\nprint(time.perf_counter() - started)"
        times[name].append(float(subprocess.check_output([sys.executable, "-c", timed])))
    ours, peer = (statistics.median(each) * 1000 for each in times.values())
    print(f"\nimport backsearch: {ours:.0f} ms; httpx and one model: {peer:.0f} ms; ratio {ours / peer:.2f}")


def memory() -> None:
    """Run in a process of its own, since the peak of any other part would hide this one's."""
    subprocess.run([sys.executable, __file__, "--measure-memory"], check=True)


def measure_memory() -> None:
    with delay_server(0) as url:
        client = BackSearchClient(api_key=KEY, base_url=url)

        @as_of(DAY)
        async def search(query: str) -> None:
            await client.asearch(query)

        print("\nPeak memory, with the default cache and a block for each call")
        for done in range(20_000, 100_001, 20_000):
            asyncio.run(calls_per_second(search, 50, 400))
            gc.collect()
            print(f"  {done:>7,} calls: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


PARTS = {"memory": memory, "import": imports, "throughput": throughput, "cache": cache}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--measure-memory", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part: {', '.join(unknown)}")
    if arguments.measure_memory:
        measure_memory()
    else:
        for part in (name for name in PARTS if name in (arguments.parts or PARTS)):
            PARTS[part]()
