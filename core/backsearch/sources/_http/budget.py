"""Reserving a request's price before it is sent. Used only on the I/O thread, so it needs no lock."""

import asyncio
from collections import deque
from collections.abc import Sequence
from decimal import Decimal
from weakref import WeakKeyDictionary

from backsearch._block import Ledger
from backsearch._errors import BudgetExceededError


class Reservations:
    """The money set aside for requests in flight. Clients share it, since a block's cap spans clients."""

    def __init__(self) -> None:
        self._held: WeakKeyDictionary[Ledger, Decimal] = WeakKeyDictionary()
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def reserve(self, ledgers: Sequence[Ledger], price: Decimal) -> None:
        # A request in flight may turn out free, so only money that is really gone refuses a call.
        while not self._fits(ledgers, price):
            settled = asyncio.get_running_loop().create_future()
            self._waiting.append(settled)
            await settled
        for ledger in ledgers:
            if ledger.max_cost is not None:
                self._held[ledger] = self._held.get(ledger, 0) + price

    def release(self, ledgers: Sequence[Ledger], price: Decimal) -> None:
        for ledger in ledgers:
            if ledger.max_cost is not None:
                self._held[ledger] -= price
        while self._waiting:
            if not (settled := self._waiting.popleft()).done():
                settled.set_result(None)

    def _fits(self, ledgers: Sequence[Ledger], price: Decimal) -> bool:
        fits = True
        for ledger in ledgers:
            if ledger.max_cost is None:
                continue
            left = ledger.max_cost - ledger.cost - ledger.unanswered_cost
            if price > left:
                lost = (
                    f", and ${ledger.unanswered_cost} may be for unanswered requests"
                    if ledger.unanswered_cost
                    else ""
                )
                raise BudgetExceededError(
                    f"A ${price} request would pass max_cost=${ledger.max_cost}: ${ledger.cost} is spent"
                    f"{lost}. Raise max_cost to go on."
                )
            fits = fits and price <= left - self._held.get(ledger, 0)
        return fits
