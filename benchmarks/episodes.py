"""What an episode adds to the searches it makes, and whether memory stays flat over many episodes.

    python benchmarks/episodes.py [--interleaved 1000] [--total 100000] [--rounds 3]

The server is on loopback and answers at once, so that the rates show the cost of the client's own work.
Speed: the episodes are all open together, each at one of 30 dates, and each makes three searches and submits.
The peer is the same searches on the bare client. Memory: batches of one-search episodes on a source in this
process, with the peak resident size after each tenth of them. It needs a POSIX system.
"""

import argparse
import asyncio
import resource
import statistics
import sys
import time

from delay_server import SEARCH_REPLY, delay_server

from backsearch import BackSearchClient
from backsearch.backtesting import Episode, Question, date_range
from backsearch.sources import Source

DATES = date_range("2025-12-11", "2026-01-09")
QUESTION = Question("q", "Will it happen?", outcome=True, resolved_on="2030-01-01")
SEARCHES = 3


class OneHit(Source):
    async def asearch(self, request):
        return SEARCH_REPLY["hits"][:1]


async def with_bare_client(client: BackSearchClient, number: int, searches: int) -> None:
    for step in range(searches):
        result = await client.asearch(f"query {number} {step}", as_of=DATES[number % len(DATES)], k=5)
        assert len(result.hits) == 5


async def with_episode(client: BackSearchClient, number: int, searches: int) -> None:
    episode = Episode(QUESTION, as_of=DATES[number % len(DATES)], client=client)
    for step in range(searches):
        result = await episode.acall("backsearch", {"query": f"query {number} {step}"})
        assert result.data["as_of"] == str(episode.as_of)
    assert len(episode.tool_calls) == searches
    assert episode.submit("Probability: 50%") == 0.75


async def calls_a_second(rollout, client: BackSearchClient, count: int, searches: int) -> float:
    started = time.perf_counter()
    await asyncio.gather(*(rollout(client, number, searches) for number in range(count)))
    return count * searches / (time.perf_counter() - started)


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak / 1e3


async def measure(url: str, interleaved: int, total: int, rounds: int) -> None:
    client = BackSearchClient(source=OneHit())
    # Memory comes first, since a peak never falls.
    print("episodes  peak MB")
    batches = max(total // interleaved, 1)
    for batch in range(1, batches + 1):
        await calls_a_second(with_episode, client, interleaved, 1)
        if batch % max(batches // 10, 1) == 0:
            print(f"{batch * interleaved:8} {peak_megabytes():8.1f}")
    client = BackSearchClient(api_key="or_benchmark", base_url=url, cache=False, max_concurrency=64)
    rates = {with_bare_client: [], with_episode: []}
    for _ in range(rounds):
        for rollout, measured in rates.items():
            measured.append(await calls_a_second(rollout, client, interleaved, SEARCHES))
    bare, episodes = map(statistics.median, rates.values())
    print(f"Calls a second, {interleaved} interleaved: bare client {bare:.0f}, episodes {episodes:.0f}")
    print(f"Ratio: {episodes / bare:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--interleaved", type=int, default=1000, help="episodes open at once")
    parser.add_argument("--total", type=int, default=100_000, help="episodes over which memory is watched")
    parser.add_argument("--rounds", type=int, default=3, help="of the speed test; the median is shown")
    arguments = parser.parse_args()
    with delay_server(0) as url:
        asyncio.run(measure(url, arguments.interleaved, arguments.total, arguments.rounds))


if __name__ == "__main__":
    main()
