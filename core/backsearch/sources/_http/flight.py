"""A request that is under way, for other calls to wait on. Used only on the I/O thread."""

import asyncio
import copy

from backsearch._errors import BackSearchError, FatalError
from backsearch.sources._http.call import Call
from backsearch.sources._http.messages import Answer

Outcome = Answer | BackSearchError | None
"""`None` if the sender was cancelled or over its budget. Each waiter then sends for itself."""


class Flight:
    def __init__(self, key: bytes, sender: Call) -> None:
        self._key = key
        self._sender = sender
        self._outage: FatalError | None = None
        self._outcome: Outcome = None
        self._is_over = False
        # Made by the first waiter, since most requests have none.
        self._changed: asyncio.Event | None = None

    def note_outage(self, error: FatalError) -> None:
        """Tell the sender and every waiter of the error that stands if no retry succeeds."""
        self._sender.note_outage(self._key, error)
        self._outage = error
        self._announce()

    def end(self, outcome: Outcome) -> None:
        self._outcome, self._is_over = outcome, True
        self._announce()

    async def wait(self, waiter: Call) -> Answer | None:
        """The sender's answer, or a copy of its error."""
        self._changed = self._changed or asyncio.Event()
        while not self._is_over:
            if self._outage is not None:
                waiter.note_outage(self._key, copy.copy(self._outage))
            await self._changed.wait()
        if isinstance(self._outcome, BackSearchError):
            raise copy.copy(self._outcome)
        return self._outcome

    def _announce(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed.clear()
