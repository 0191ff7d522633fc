"""The running account of a client or a block: what it has used, and its cap."""

import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal

from backsearch._models import Usage

Bill = Callable[[], tuple[int, int, Decimal | None]]
"""Works out one model call's input tokens, output tokens and dollars. Unknown dollars are `None`."""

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
        # Working out a bill would be much of what a block adds to a model call, so it waits for a reader.
        self.bills: list[Bill] = []

    @property
    def usage(self) -> Usage:
        with _lock:
            while self.bills:
                tokens_in, tokens_out, cost = self.bills.pop()()
                self.counts.update(model_calls=1, input_tokens=tokens_in, output_tokens=tokens_out)
                self.model_cost = None if cost is None or self.model_cost is None else self.model_cost + cost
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


def add_model_call(ledgers: Iterable[Ledger], bill: Bill) -> None:
    with _lock:
        for ledger in ledgers:
            ledger.bills.append(bill)
