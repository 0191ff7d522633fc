"""The running account of a client or a block: what it used, and what its cap still allows."""

import os
import threading
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

from backsearch._models import Usage

_lock = threading.Lock()


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Ledger:
    def __init__(self, max_cost: Decimal | None = None) -> None:
        self.max_cost = max_cost
        self.cost = Decimal(0)
        self.unanswered = Decimal(0)
        """The price of requests that were sent and never answered, which may have been billed."""
        self.counts: Counter[str] = Counter()

    @property
    def usage(self) -> Usage:
        with _lock:
            return Usage(**self.counts, cost=self.cost)


def tally(ledgers: Iterable[Ledger], counter: str, amount: int = 1, cost: Decimal | None = None) -> None:
    """Add to one of the counters of `Usage`, in every ledger a call answers to."""
    with _lock:
        for ledger in ledgers:
            ledger.counts[counter] += amount
            if cost:
                ledger.cost += cost
