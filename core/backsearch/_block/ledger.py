"""The running account of a client or a block: what it has used, and its cap."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal

from backsearch._models import Usage

Price = Callable[[], Decimal | None]
"""Works out the dollars for one model call, or `None` if they are unknown."""

_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Ledger:
    def __init__(self, max_cost: Decimal | None = None) -> None:
        self.max_cost = max_cost
        self.counts: Counter[str] = Counter()
        self.cost = Decimal(0)
        self.unanswered_cost = Decimal(0)
        self.in_flight_cost = Decimal(0)
        self.model_cost: Decimal | None = Decimal(0)
        # Pricing would be much of what a block adds to a model call, so it waits until the total is read.
        self.unpriced: list[Price] = []

    @property
    def usage(self) -> Usage:
        with _lock:
            while self.unpriced and self.model_cost is not None:
                cost = self.unpriced.pop()()
                self.model_cost = None if cost is None else self.model_cost + cost
            self.unpriced.clear()
            return Usage(
                **self.counts,
                cost=self.cost,
                unanswered_cost=self.unanswered_cost + self.in_flight_cost,
                model_cost=self.model_cost,
            )


def tally(ledgers: Iterable[Ledger], counter: str, amount: int = 1, cost: Decimal | None = None) -> None:
    """Add to one of the counters of `Usage`, and to the cost, in each ledger."""
    with _lock:
        for ledger in ledgers:
            ledger.counts[counter] += amount
            if cost:
                ledger.cost += cost


def add_in_flight(ledgers: Iterable[Ledger], price: Decimal) -> None:
    with _lock:
        for ledger in ledgers:
            ledger.in_flight_cost += price


def add_unanswered(ledgers: Iterable[Ledger], price: Decimal) -> None:
    with _lock:
        for ledger in ledgers:
            ledger.unanswered_cost += price


def add_model_call(ledgers: Iterable[Ledger], input_tokens: int, output_tokens: int, price: Price) -> None:
    with _lock:
        for ledger in ledgers:
            ledger.counts.update(model_calls=1, input_tokens=input_tokens, output_tokens=output_tokens)
            ledger.unpriced.append(price)
