"""One client's use of HTTP: its cache first, and then one request shared by all who want the same answer."""

import asyncio
import copy
import math
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from datetime import date, timedelta
from functools import partial
from typing import Any, Self

from backsearch._block.failing import raise_if_failed
from backsearch._block.ledger import Ledger
from backsearch._block.records import current_ledgers
from backsearch._cutoff import real_now
from backsearch._errors import (
    BackSearchError,
    BudgetExceededError,
    CacheMissError,
    ConfigurationError,
    FatalError,
    PageUnavailableError,
)
from backsearch._evidence import Answer, EvidenceFile, MemoryCache, StoredRequest
from backsearch._http import loop
from backsearch._http.sender import BROKEN_PAGE_MESSAGE, Caller, Sender
from backsearch._http.service import HttpSettings, Message, Reply, Retry, Service
from backsearch._support.options import CACHE_VARIABLE

# A service may still be adding captures to a recent day, so its answers serve again only for a short while.
_UNSETTLED_SECONDS = 15 * 60
_TIME_TO_SETTLE = timedelta(hours=48)
_BROKEN_PAGE = Answer(599)
"""Kept only for offline replay, since the run went on after it. An online client asks again."""


class Session:
    """The requests that a source makes for one search or fetch, under a client's cache, retries and budget.

    `on_outage` is told of each failure that is about to be retried.
    """

    def __init__(
        self,
        client: "HttpClient | None" = None,
        file: EvidenceFile | None = None,
        *,
        offline: bool = False,
        on_outage: Callable[[FatalError], None] = lambda error: None,
    ) -> None:
        self._client = client or _DEFAULT_CLIENT
        self._file = file
        self._offline = offline
        self._is_all_in_file = True
        self._used_cache = self._sent = self._billed = False
        self._on_outage = on_outage

    def send(self, service: Service, message: Message) -> Any:
        """The answer to a request, as the service decodes it."""
        if not (reply := self._stored(service, message)):
            thread = self._client.start(service)
            _, reply = thread.run(self._answer(service, message), raise_if_failed)
        return self._take(reply)

    async def asend(self, service: Service, message: Message) -> Any:
        """The async form of `send`."""
        if not (reply := self._stored(service, message)):
            _, reply = await self._client.start(service).arun(self._answer(service, message))
        return self._take(reply)

    @property
    def replayed_file(self) -> EvidenceFile | None:
        """The evidence file, if the run is offline."""
        return self._file if self._offline else None

    def reply(self, value: object) -> Reply:
        """What the source made of its requests, with how they were answered."""
        return Reply(value, self._used_cache and not self._sent, self._billed, self._is_all_in_file)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, ()

    def _stored(self, service: Service, message: Message) -> Reply | None:
        """Look in the cache on the caller's thread. A miss is looked up again before anything is sent."""
        if self._offline:
            return self._replay(service, message)
        file = self._file_for(message)
        answer = self._client.memory.get(message.key) if file is None else file.get(message.key, wait=False)
        return _recall(service, message, answer)

    def _replay(self, service: Service, message: Message) -> Reply:
        if self._file is None:
            raise ConfigurationError(
                f"Offline replay needs an evidence file. Pass cache= or set {CACHE_VARIABLE}."
            )
        answer = self._file.get(message.key)
        if answer == _BROKEN_PAGE:
            raise PageUnavailableError(BROKEN_PAGE_MESSAGE)
        if reply := _recall(service, message, answer, offline=True):
            return reply
        raise CacheMissError(
            f"The run is offline, and its evidence file holds no such {message.kind} at {message.day}. "
            "Run it once online with the same file, base URL and options.",
            request=message.body.decode() or message.url,
        )

    def _file_for(self, message: Message) -> EvidenceFile | None:
        """The evidence file, if this answer may be kept in it for good."""
        if self._file is not None and self._client.settings.caches and is_settled(message.day):
            return self._file
        self._is_all_in_file = False
        return None

    def _answer(self, service: Service, message: Message) -> Coroutine[Any, Any, tuple[Answer, Reply]]:
        caller = Caller((self._client.ledger, *current_ledgers()), self._on_outage)
        return self._client.answer(service, message, self._file_for(message), caller)

    def _take(self, reply: Reply) -> Any:
        self._used_cache |= reply.from_cache
        self._sent |= not reply.from_cache
        self._billed |= reply.billed
        return reply.value


class HttpClient:
    """What a client's sessions share: its memory cache, its limits and its requests in flight.

    An answer is looked for, and kept, in the evidence file that comes with its request, or else in memory.
    """

    def __init__(self, settings: HttpSettings, ledger: Ledger) -> None:
        self.settings = settings
        self.ledger = ledger
        self.memory = MemoryCache()
        self._thread: loop.IOThread | None = None
        self._senders: dict[str, Sender] = {}
        self._flights: dict[Hashable, Flight] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return HttpClient, (self.settings, Ledger(self.ledger.max_cost))

    def start(self, service: Service) -> loop.IOThread:
        """Set up for a service at its first request, and again after a fork."""
        thread = loop.current()
        if self._thread is not thread or service.base_url not in self._senders:
            with loop.setting_up:
                if self._thread is not thread:
                    self._senders, self._flights = {}, {}
                    self._slots = asyncio.Semaphore(self.settings.max_concurrency)
                    self._thread = thread
                if service.base_url not in self._senders:
                    self._senders[service.base_url] = Sender(service, self.settings, self._slots)
        return thread

    def answer(
        self, service: Service, message: Message, file: EvidenceFile | None, caller: Caller
    ) -> Coroutine[Any, Any, tuple[Answer, Reply]]:
        """Return the work of getting an answer, to be run on the I/O thread."""
        if not self.settings.caches:
            return self._obtain(service, message, caller)
        work = partial(self._look_up_or_obtain, service, message, file)
        return self._share(service, message, (message.key, file), caller, work)

    # The rest runs on the I/O thread.

    async def _share(
        self,
        service: Service,
        message: Message,
        key: Hashable,
        caller: Caller,
        work: Callable[[Caller], Awaitable[tuple[Answer, Reply]]],
    ) -> tuple[Answer, Reply]:
        """Do the work, or wait for a call that is doing it already."""
        while (flight := self._flights.get(key)) is not None:
            if (answer := await flight.wait(caller)) is not None:
                return answer, Reply(service.decode(message, answer), from_cache=True)
        flight = self._flights[key] = Flight(caller)
        outcome: Answer | BackSearchError | None = None
        try:
            outcome, reply = await work(Caller(caller.ledgers, flight.note_outage))
            return outcome, reply
        except BackSearchError as error:
            outcome = None if isinstance(error, BudgetExceededError) else error
            raise
        finally:
            del self._flights[key]
            flight.end(outcome)

    async def _look_up_or_obtain(
        self, service: Service, message: Message, file: EvidenceFile | None, caller: Caller
    ) -> tuple[Answer, Reply]:
        # Another call may have paid for this answer since the quick look.
        key = message.key
        stored = self.memory.get(key) if file is None else await asyncio.to_thread(file.get, key)
        if stored is not None and (recalled := _recall(service, message, stored)):
            return stored, recalled
        try:
            answer, reply = await self._obtain(service, message, caller)
        except PageUnavailableError:
            if file is not None and stored is None:
                await _save(file, service, message, _BROKEN_PAGE, replace=False)
            raise
        if answer != stored and (self.settings.drop_leaks or not service.is_leak(message, reply.value)):
            if file is None:
                self.memory.put(key, answer, math.inf if is_settled(message.day) else _UNSETTLED_SECONDS)
            else:
                await _save(file, service, message, answer, replace=stored is not None)
        return answer, reply

    async def _obtain(self, service: Service, message: Message, caller: Caller) -> tuple[Answer, Reply]:
        answer, reply = await self._senders[service.base_url].send(service, message, caller)
        await service.verify(message, answer, partial(self._send_check, service, caller))
        return answer, reply

    async def _send_check(self, service: Service, caller: Caller, check: Message) -> Answer:
        """A request that verifies an answer is shared, but never cached."""
        work = partial(self._senders[service.base_url].send, service, check)
        answer, _ = await self._share(service, check, check.key, caller, work)
        return answer


class Flight:
    """A request on its way, which later callers wait for."""

    def __init__(self, sender: Caller) -> None:
        self._sender = sender
        self._outage: FatalError | None = None
        self._outcome: Answer | BackSearchError | None = None
        self._is_over = False
        # Made by the first waiter, since most requests have none.
        self._changed: asyncio.Event | None = None

    def note_outage(self, error: FatalError) -> None:
        """Tell the sender and every waiter of the error that stands if no retry succeeds."""
        self._sender.note_outage(error)
        self._outage = error
        self._announce()

    def end(self, outcome: Answer | BackSearchError | None) -> None:
        """With `None`, the sender was cancelled or over its budget, and each waiter sends for itself."""
        self._outcome, self._is_over = outcome, True
        self._announce()

    async def wait(self, waiter: Caller) -> Answer | None:
        """The sender's answer, or a copy of its error."""
        self._changed = self._changed or asyncio.Event()
        while not self._is_over:
            if self._outage is not None:
                waiter.note_outage(copy.copy(self._outage))
            await self._changed.wait()
        if isinstance(self._outcome, BackSearchError):
            raise copy.copy(self._outcome)
        return self._outcome

    def _announce(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed.clear()


def _recall(
    service: Service, message: Message, answer: Answer | None, *, offline: bool = False
) -> Reply | None:
    if answer is None or answer == _BROKEN_PAGE:
        return None
    try:
        return Reply(service.recall(message, answer, offline=offline), from_cache=True)
    except Retry:
        return None


async def _save(
    file: EvidenceFile, service: Service, message: Message, answer: Answer, *, replace: bool
) -> None:
    request = message.body or message.url.encode()
    entry = StoredRequest(message.key, service.base_url, message.kind, message.day, request)
    file.stage(entry, answer, replace=replace)
    await asyncio.shield(asyncio.to_thread(file.save))


def is_settled(day: date) -> bool:
    """Whether the day ended 48 hours ago or more."""
    return day < (real_now() - _TIME_TO_SETTLE).date()


# For a source that is called directly, and for the archive's downloads.
_DEFAULT_CLIENT = HttpClient(HttpSettings(), Ledger())
