import asyncio
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from backsearch import BudgetExceededError, NoCaptureError, as_of
from tests.support.service import EARLY, EARLY_PAGE, Fault


async def searches(clients, count):
    calls = (clients[n % len(clients)].asearch(f"query {n}", as_of=EARLY) for n in range(count))
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    return sum(not isinstance(outcome, BudgetExceededError) for outcome in outcomes)


async def test_concurrency_cannot_overshoot_a_clients_cap(service):
    """Exactly the affordable calls go through, and a cached one is still free."""
    service.delay = 0.02
    client = service.client(max_cost=0.07)
    assert await searches([client], 50) == 7
    assert client.usage.cost == service.billed == Decimal("0.07")
    assert client.search("query 0", as_of=EARLY).hits


async def test_a_blocks_cap_spans_clients_and_nested_blocks(service):
    """The tightest enclosing cap decides."""
    with as_of(EARLY, max_cost="0.05") as outer, as_of(EARLY, max_cost=1):
        assert await searches([service.client(), service.client()], 20) == 5
    assert outer.usage.cost == service.billed == Decimal("0.05")


def test_a_cap_follows_bound_work_into_threads(client, service):
    """`run.bind` carries the budget with the date."""
    with as_of(EARLY, max_cost="0.03") as run, ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(run.bind(client.search), f"query {n}") for n in range(16)]
    assert (sum(future.exception() is None for future in futures), service.billed) == (3, Decimal("0.03"))


async def test_a_reservation_for_a_free_404_only_delays(service):
    """A call that turns out affordable is not refused."""
    service.delay = 0.05
    client = service.client(max_cost="0.002")
    missing, page = await asyncio.gather(
        client.afetch("https://a.example/missing", as_of=EARLY),
        client.afetch(EARLY_PAGE["url"], as_of=EARLY),
        return_exceptions=True,
    )
    assert isinstance(missing, NoCaptureError | BudgetExceededError)
    assert page.title == "Held"


@pytest.mark.parametrize("ending", ["cancelled", "timed out", "reset"])
async def test_an_unanswered_request_counts_against_the_cap(service, quick_retries, ending):
    """It may have been billed, though `usage.cost` holds only what is known."""
    client = service.client(max_cost="0.01", timeout=0.3)
    service.faults.append(Fault(reset=True) if ending == "reset" else Fault(503, delay=2))
    first = asyncio.create_task(client.asearch("first", as_of=EARLY))
    await asyncio.to_thread(service.wait_for, 1)
    if ending == "cancelled":
        first.cancel()
    with pytest.raises(BudgetExceededError, match="unanswered"):
        await client.asearch("second", as_of=EARLY)
    await asyncio.gather(first, return_exceptions=True)
    assert (len(service.requests), client.usage.cost) == (1, 0)


def test_prices_can_be_set(service):
    """They feed both the bill and the cap."""
    client = service.client(search_price=0.1, fetch_price="0.2", max_cost=0.3)
    client.search("rate", as_of=EARLY)
    client.fetch(EARLY_PAGE["url"], as_of=EARLY)
    assert client.usage.cost == Decimal("0.3")


async def test_max_concurrency_holds_even_when_a_sync_call_blocks_the_loop(service):
    """The slots are all taken by this loop's tasks, and the sync call still gets one."""
    service.delay = 0.1
    client = service.client(max_concurrency=3)
    tasks = [asyncio.create_task(client.asearch(f"query {n}", as_of=EARLY)) for n in range(9)]
    await asyncio.sleep(0)
    assert client.search("blocking", as_of=EARLY).hits
    await asyncio.gather(*tasks)
    assert service.most_in_flight == 3
