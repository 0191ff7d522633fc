"""The hosted source: the cache first, then one shared request."""

import asyncio
import copy
import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from backsearch._block import Ledger, warn
from backsearch._errors import BackSearchError, BackSearchWarning, BudgetExceededError, CacheMissError
from backsearch.sources._http import io_thread, wire
from backsearch.sources._http.file_cache import FileCache
from backsearch.sources._http.memory_cache import MemoryCache
from backsearch.sources._http.wire import Answer, Message
from backsearch.sources._requests import Reply, Request
from backsearch.sources._settings import HostedSettings

if TYPE_CHECKING:
    from backsearch.sources._http.sender import Sender

_COVERAGE_AT_LAUNCH = date(2025, 12, 1), date(2026, 7, 31)
# The service is still adding captures to a recent day, so its answers are kept briefly and only in memory.
_UNSETTLED_SECONDS = 15 * 60


def _is_settled(day: date) -> bool:
    """Whether the day ended 48 hours ago or more."""
    return day < (datetime.now(UTC) - timedelta(hours=48)).date()


class HostedSource:
    is_hosted = True

    def __init__(self, settings: HostedSettings, *, keep_leaks: bool) -> None:
        self.corpora: Sequence[str] = settings.corpus
        self._settings = settings
        self._keep_leaks = keep_leaks
        self._memory = MemoryCache()
        self._file = (
            FileCache(settings.cache, read_only=settings.offline)
            if isinstance(settings.cache, Path)
            else None
        )
        self._loop: asyncio.AbstractEventLoop | None = None
        self._sender: Sender
        self._in_flight: dict[bytes, asyncio.Future[Answer | BackSearchError | None]] = {}

    def ask(self, request: Request, ledgers: Sequence[Ledger]) -> Reply:
        message = wire.encode(request, self._settings)
        return self._from_cache(message) or io_thread.run(self._from_service(message, ledgers))

    async def aask(self, request: Request, ledgers: Sequence[Ledger]) -> Reply:
        message = wire.encode(request, self._settings)
        return self._from_cache(message) or await io_thread.arun(self._from_service(message, ledgers))

    def coverage(self) -> tuple[date, date]:
        return _COVERAGE_AT_LAUNCH

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _from_cache(self, message: Message) -> Reply | None:
        """The quick look, on the caller's thread. A miss is looked into again before anything is sent."""
        answer = self._memory.get(message.key)
        if answer is None and self._file is not None:
            answer = self._file.get(message.key, wait=self._settings.offline)
        if answer is not None:
            return wire.to_reply(message, answer, cached=True)
        if self._settings.offline:
            raise CacheMissError(
                f"The client is offline, and its cache holds no such {message.endpoint} at {message.day}. "
                "Run it once online with the same cache file, base URL and options.",
                request=message.body.decode(),
            )
        if self._file is not None and not _is_settled(message.day):
            warn(
                BackSearchWarning(
                    f"Answers for {message.day} are not saved to the cache file, since that day's captures "
                    "may still be arriving. They cannot be replayed offline."
                )
            )
        return None

    async def _from_service(self, message: Message, ledgers: Sequence[Ledger]) -> Reply:
        self._settle_on_this_loop()
        if self._settings.cache is False:
            answer, body = await self._sender.send(message, ledgers)
            return wire.to_reply(message, answer, cached=False, body=body)
        while (flight := self._in_flight.get(message.key)) is not None:
            outcome = await asyncio.shield(flight)
            if isinstance(outcome, BackSearchError):
                raise copy.copy(outcome)
            if outcome is not None:
                return wire.to_reply(message, outcome, cached=True)
        flight = self._in_flight[message.key] = asyncio.get_running_loop().create_future()
        outcome = None  # on a cancellation or a budget error, each waiter goes ahead on its own account
        try:
            if outcome := await self._stored(message):
                return wire.to_reply(message, outcome, cached=True)
            outcome, body = await self._sender.send(message, ledgers)
            if self._keep_leaks or body is None or not wire.leaks(message, body):
                await self._store(message, outcome)
            return wire.to_reply(message, outcome, cached=False, body=body)
        except BackSearchError as error:
            outcome = None if isinstance(error, BudgetExceededError) else error
            raise
        finally:
            del self._in_flight[message.key]
            flight.set_result(outcome)

    def _settle_on_this_loop(self) -> None:
        """Set up for the I/O loop: at the first request, and again after a fork."""
        loop = asyncio.get_running_loop()
        if self._loop is not loop:
            from backsearch.sources._http.sender import Sender

            self._sender, self._in_flight, self._loop = Sender(self._settings), {}, loop

    async def _stored(self, message: Message) -> Answer | None:
        answer = self._memory.get(message.key)
        if answer is None and self._file is not None:
            return await asyncio.to_thread(self._file.get, message.key)
        return answer

    async def _store(self, message: Message, answer: Answer) -> None:
        if not _is_settled(message.day):
            self._memory.put(message.key, answer, _UNSETTLED_SECONDS)
        elif self._file is None:
            self._memory.put(message.key, answer, math.inf)
        else:
            self._file.stage(self._settings.base_url, message, answer)
            await asyncio.shield(asyncio.to_thread(self._file.save))
