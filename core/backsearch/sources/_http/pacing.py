"""Keeping within a service's limits. Used only on the I/O thread, so it needs no lock."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from backsearch._errors import ServiceUnavailableError
from backsearch.sources._http.messages import Pace

_WINDOW_SECONDS = 60


class Pacer:
    """The turns of all of a process's requests to one service."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._paused_until = 0.0
        self._lanes: dict[Pace, tuple[asyncio.Semaphore, deque[float]]] = {}

    def pause(self, seconds: float) -> None:
        """Hold back every request, since the service has asked one to wait."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    @asynccontextmanager
    async def turn(self, pace: Pace, longest_pause: float) -> AsyncIterator[None]:
        if pace not in self._lanes:
            self._lanes[pace] = asyncio.Semaphore(pace.at_once), deque(maxlen=pace.per_minute)
        slots, starts = self._lanes[pace]
        async with slots:
            while True:
                now = time.monotonic()
                if (paused := self._paused_until - now) > longest_pause:
                    raise ServiceUnavailableError(
                        f"{self._name} has asked for no requests in the next {paused:.0f} seconds. "
                        "This is an outage, not an empty result. Run it again later, or raise retry_timeout."
                    )
                has_room_at = starts[0] + _WINDOW_SECONDS if len(starts) == pace.per_minute else -math.inf
                if (wait := max(paused, has_room_at - now)) <= 0:
                    break
                await asyncio.sleep(wait)
            starts.append(now)
            yield
