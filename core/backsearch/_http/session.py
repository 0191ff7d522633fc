"""One client's use of HTTP: its cache first, and then one request shared by all who want the same answer."""

import asyncio
import copy
import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from datetime import UTC, date, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from backsearch._block import current_ledgers, warn
from backsearch._errors import (
    BackSearchError,
    BackSearchWarning,
    BudgetExceededError,
    CacheMissError,
    ConfigurationError,
    FatalError,
    PageUnavailableError,
)
from backsearch._evidence import Answer
from backsearch._evidence.file import EvidenceFile, StoredRequest
from backsearch._evidence.memory import MemoryCache
from backsearch._http import loop
from backsearch._http.sender import BROKEN_PAGE_MESSAGE, Sender
from backsearch._http.service import Call, HttpSettings, Message, Retry, Service
from backsearch._support.options import CACHE_VARIABLE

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


# A service may still be adding captures to a recent day, so its answers are kept briefly and only in memory.
_UNSETTLED_SECONDS = 15 * 60
_MISS = object()
_BROKEN_PAGE = Answer(599)
"""Kept only for offline replay, since the run went on after it. An online client asks again."""


def _is_settled(day: date) -> bool:
    """Whether the day ended 48 hours ago or more."""
    return day < (datetime.now(UTC) - timedelta(hours=48)).date()


class Session:
    def __init__(self, settings: HttpSettings) -> None:
        is_file = isinstance(settings.cache, Path)
        if settings.offline and not is_file:
            raise ConfigurationError(
                f"Offline replay needs a cache file. Pass cache= or set {CACHE_VARIABLE}."
            )
        self._settings = settings
        self._memory = MemoryCache()
        self._file = (
            EvidenceFile(settings.cache, read_only=settings.offline)
            if isinstance(settings.cache, Path)
            else None
        )
        self._thread: loop.IOThread | None = None
        self._senders: dict[str, Sender] = {}
        self._flights: dict[bytes, Flight] = {}

    def send(self, service: Service, message: Message, call: Call) -> Any:
        value = self._quick_look(service, message, call)
        return self._start(service).run(self._answer(service, message, call)) if value is _MISS else value

    async def asend(self, service: Service, message: Message, call: Call) -> Any:
        value = self._quick_look(service, message, call)
        return (
            await self._start(service).arun(self._answer(service, message, call)) if value is _MISS else value
        )

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _quick_look(self, service: Service, message: Message, call: Call) -> Any:
        """Look in the cache on the caller's thread. A miss is looked up again before anything is sent."""
        answer = self._memory.get(message.key)
        if answer is None and self._file is not None:
            answer = self._file.get(message.key, wait=self._settings.offline)
        if (value := self._recall(service, message, answer)) is not _MISS:
            call.cached.append(True)
        elif self._settings.offline:
            raise CacheMissError(
                f"The client is offline, and its cache holds no such {message.kind} at {message.day}. "
                "Run it once online with the same cache file, base URL and options.",
                request=message.body.decode() or message.url,
            )
        elif self._file is not None and not _is_settled(message.day):
            warn(
                BackSearchWarning(
                    f"Answers for {message.day} are not saved to the cache file, since that day's captures "
                    "may still be arriving. They cannot be replayed offline."
                )
            )
        return value

    def _recall(self, service: Service, message: Message, answer: Answer | None) -> Any:
        if answer == _BROKEN_PAGE:
            if self._settings.offline:
                raise PageUnavailableError(BROKEN_PAGE_MESSAGE)
            return _MISS
        try:
            return (
                _MISS if answer is None else service.recall(message, answer, offline=self._settings.offline)
            )
        except Retry:
            return _MISS

    def _start(self, service: Service) -> loop.IOThread:
        """Set up for a service at its first request, and again after a fork."""
        thread = loop.current()
        if self._thread is not thread or service.base_url not in self._senders:
            with loop.setting_up:
                if self._thread is not thread:
                    self._senders, self._flights = {}, {}
                    self._slots = asyncio.Semaphore(self._settings.max_concurrency)
                    self._thread = thread
                if service.base_url not in self._senders:
                    self._senders[service.base_url] = Sender(service, self._settings, self._slots)
        return thread

    # The rest runs on the I/O thread.

    async def _answer(self, service: Service, message: Message, call: Call) -> Any:
        try:
            if self._settings.cache is False:
                _, value = await self._obtain(service, message, call, Flight(message.key, call))
            else:
                _, value = await self._share(service, message, call, self._look_up_or_obtain)
        except Exception:
            call.clear_outage(message.key)
            raise
        call.clear_outage(message.key)  # a cancelled call keeps it, for the client to report
        return value

    async def _share(
        self,
        service: Service,
        message: Message,
        call: Call,
        work: Callable[[Service, Message, Call, Flight], Awaitable[tuple[Answer, Any]]],
    ) -> tuple[Answer, Any]:
        """Do the work, or wait for a call that is doing it already."""
        while (flight := self._flights.get(message.key)) is not None:
            if (answer := await flight.wait(call)) is not None:
                call.cached.append(True)
                return answer, service.decode(message, answer)
        flight = self._flights[message.key] = Flight(message.key, call)
        outcome: Outcome = None
        try:
            outcome, value = await work(service, message, call, flight)
            return outcome, value
        except BackSearchError as error:
            outcome = None if isinstance(error, BudgetExceededError) else error
            raise
        finally:
            del self._flights[message.key]
            flight.end(outcome)

    async def _look_up_or_obtain(
        self, service: Service, message: Message, call: Call, flight: Flight
    ) -> tuple[Answer, Any]:
        stored = self._memory.get(message.key)
        if stored is None and self._file is not None:
            stored = await asyncio.to_thread(self._file.get, message.key)
        if stored is not None and (value := self._recall(service, message, stored)) is not _MISS:
            call.cached.append(True)
            return stored, value
        try:
            answer, value = await self._obtain(service, message, call, flight)
        except PageUnavailableError:
            if self._file is not None and stored is None:
                await self._store(service, message, _BROKEN_PAGE, replace=False)
            raise
        if answer != stored and service.may_keep(message, value):
            await self._store(service, message, answer, replace=stored is not None)
        return answer, value

    async def _obtain(
        self, service: Service, message: Message, call: Call, flight: Flight
    ) -> tuple[Answer, Any]:
        sender = self._senders[service.base_url]
        answer, value = await sender.send(service, message, call=call, note_outage=flight.note_outage)
        await service.verify(message, answer, partial(self._send_check, service, call, flight))
        call.clear_outage(message.key)
        call.cached.append(False)
        return answer, value

    async def _send_check(self, service: Service, call: Call, checked: Flight, check: Message) -> Answer:
        """Send a request that a service needs to verify an answer. It is shared, but never cached."""

        def send(service: Service, check: Message, call: Call, own: Flight) -> Awaitable[tuple[Answer, Any]]:
            def note_outage(error: FatalError) -> None:
                checked.note_outage(error)
                own.note_outage(error)

            return self._senders[service.base_url].send(service, check, call=call, note_outage=note_outage)

        try:
            answer, _ = await self._share(service, check, call, send)
        except Exception:
            call.clear_outage(check.key)
            raise
        call.clear_outage(check.key)
        return answer

    async def _store(self, service: Service, message: Message, answer: Answer, *, replace: bool) -> None:
        if not _is_settled(message.day):
            self._memory.put(message.key, answer, _UNSETTLED_SECONDS)
        elif self._file is None:
            self._memory.put(message.key, answer, math.inf)
        else:
            request = message.body or message.url.encode()
            entry = StoredRequest(message.key, service.base_url, message.kind, message.day, request)
            self._file.stage(entry, answer, replace=replace)
            await asyncio.shield(asyncio.to_thread(self._file.save))


caller: ContextVar[tuple[Callable[[], Session], Call] | None] = ContextVar("backsearch_caller", default=None)
"""The client's session and the call, which the client sets around each call of a source."""


def send(service: Service, message: Message) -> Any:
    """The decoded answer to a request, under the calling client's cache, retries, budget and transport."""
    session, call = _caller()
    return session().send(service, message, call)


async def asend(service: Service, message: Message) -> Any:
    """The async form of `send`."""
    session, call = _caller()
    return await session().asend(service, message, call)


def passes_gate(documents: Iterable[Mapping[str, Any]]) -> bool:
    """Whether the calling client would take these documents without a `LeakError`."""
    return _caller()[1].passes_gate(documents)


def _caller() -> tuple[Callable[[], Session], Call]:
    return caller.get() or (_session_with_no_client, Call(current_ledgers()))


@cache
def _session_with_no_client() -> Session:
    return Session(HttpSettings())
