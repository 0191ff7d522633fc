"""One client's use of HTTP: its cache first, and then one request shared by all who want the same answer."""

import asyncio
import copy
import math
from collections.abc import Awaitable, Callable
from datetime import UTC, date, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from backsearch._block import (
    Ledger,
    clear_pending,
    current_ledgers,
    raise_if_failed,
    record_pending,
    report_cancelled,
    warn,
)
from backsearch._errors import (
    BackSearchError,
    BackSearchWarning,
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

# A service may still be adding captures to a recent day, so its answers are kept briefly and only in memory.
_UNSETTLED_SECONDS = 15 * 60
_BROKEN_PAGE = Answer(599)
"""Kept only for offline replay, since the run went on after it. An online client asks again."""


class Session:
    """The requests that a source makes for one search or fetch, under a client's cache, retries and budget.

    As a `with` block, it tells the enclosing `as_of` blocks that a call has no answer yet.
    """

    def __init__(self, client: "HttpClient | None" = None) -> None:
        self._client = client or _client_of_no_one()
        self._replies: list[Reply] = []
        self._outages: dict[bytes, FatalError] = {}

    def send(self, service: Service, message: Message) -> Any:
        """The answer to a request, as the service decodes it."""
        try:
            return self._take(message, self._client.send(service, message, self._caller(message)))
        except Exception:
            self._clear_outage(message.key)
            raise

    async def asend(self, service: Service, message: Message) -> Any:
        """The async form of `send`."""
        try:
            return self._take(message, await self._client.asend(service, message, self._caller(message)))
        except Exception:  # a cancelled request keeps its outage, to be reported when the session ends
            self._clear_outage(message.key)
            raise

    def replays_from_0_2(self, message: Message) -> bool:
        """Whether the run is offline, on a file in which release 0.2 recorded this request."""
        file = self._client.file() if self._client.settings.offline else None
        return file is not None and file.get(message.key) is not None

    def reply(self, value: object) -> Reply:
        """What the source made of its requests, with how they were answered."""
        from_cache = bool(self._replies) and all(reply.from_cache for reply in self._replies)
        return Reply(value, from_cache, any(reply.billed for reply in self._replies))

    def __enter__(self) -> Self:
        record_pending(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        outages = self._outages.copy()
        clear_pending(self)
        for key in outages:
            self._clear_outage(key)
        if isinstance(error, asyncio.CancelledError):
            report_cancelled(next(iter(outages.values()), None))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Session, ()

    def _caller(self, message: Message) -> Caller:
        return Caller((self._client.ledger, *current_ledgers()), partial(self._note_outage, message.key))

    def _take(self, message: Message, reply: Reply) -> Any:
        self._clear_outage(message.key)
        self._replies.append(reply._replace(value=None))
        return reply.value

    def _note_outage(self, key: bytes, error: FatalError) -> None:
        self._outages[key] = error
        record_pending((self, key), error)

    def _clear_outage(self, key: bytes) -> None:
        if self._outages.pop(key, None) is not None:
            clear_pending((self, key))


class HttpClient:
    """What a client's sessions share: its cache, its limits and its requests in flight."""

    def __init__(self, settings: HttpSettings, ledger: Ledger) -> None:
        self.settings = settings
        self.ledger = ledger
        self._memory = MemoryCache()
        self._opened: EvidenceFile | None = None
        self._thread: loop.IOThread | None = None
        self._senders: dict[str, Sender] = {}
        self._flights: dict[bytes, Flight] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # The file opens on first use, since an error while unpickling would break a whole process pool.
        return HttpClient, (self.settings, Ledger(self.ledger.max_cost))

    def file(self) -> EvidenceFile | None:
        """The evidence file, which opens when it is first needed."""
        if self._opened is None:
            if isinstance(self.settings.cache, Path):
                self._opened = EvidenceFile(self.settings.cache, read_only=self.settings.offline)
            elif self.settings.offline:
                raise ConfigurationError(
                    f"Offline replay needs an evidence file. Pass cache= or set {CACHE_VARIABLE}."
                )
        return self._opened

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()

    def send(self, service: Service, message: Message, caller: Caller) -> Reply:
        if reply := self._quick_look(service, message):
            return reply
        return self._start(service).run(self._answer(service, message, caller), raise_if_failed)

    async def asend(self, service: Service, message: Message, caller: Caller) -> Reply:
        if reply := self._quick_look(service, message):
            return reply
        return await self._start(service).arun(self._answer(service, message, caller))

    def _quick_look(self, service: Service, message: Message) -> Reply | None:
        """Look in the cache on the caller's thread. A miss is looked up again before anything is sent."""
        answer, file = self._memory.get(message.key), self.file()
        if answer is None and file is not None:
            answer = file.get(message.key, wait=self.settings.offline)
        if reply := self._recall(service, message, answer):
            return reply
        if self.settings.offline:
            raise CacheMissError(
                f"The client is offline, and its cache holds no such {message.kind} at {message.day}. "
                "Run it once online with the same evidence file, base URL and options.",
                request=message.body.decode() or message.url,
            )
        if file is not None and not is_settled(message.day):
            warn(
                BackSearchWarning(
                    f"Answers for {message.day} are not saved to the evidence file, since that day's "
                    "captures may still be arriving. They cannot be replayed offline."
                )
            )
        return None

    def _recall(self, service: Service, message: Message, answer: Answer | None) -> Reply | None:
        if answer == _BROKEN_PAGE and self.settings.offline:
            raise PageUnavailableError(BROKEN_PAGE_MESSAGE)
        if answer is None or answer == _BROKEN_PAGE:
            return None
        try:
            return Reply(service.recall(message, answer, offline=self.settings.offline), from_cache=True)
        except Retry:
            return None

    def _start(self, service: Service) -> loop.IOThread:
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

    # The rest runs on the I/O thread.

    async def _answer(self, service: Service, message: Message, caller: Caller) -> Reply:
        if self.settings.cache is False:
            _, reply = await self._obtain(service, message, caller)
        else:
            _, reply = await self._share(service, message, caller, self._look_up_or_obtain)
        return reply

    async def _share(
        self,
        service: Service,
        message: Message,
        caller: Caller,
        work: Callable[[Service, Message, Caller], Awaitable[tuple[Answer, Reply]]],
    ) -> tuple[Answer, Reply]:
        """Do the work, or wait for a call that is doing it already."""
        while (flight := self._flights.get(message.key)) is not None:
            if (answer := await flight.wait(caller)) is not None:
                return answer, Reply(service.decode(message, answer), from_cache=True)
        flight = self._flights[message.key] = Flight(caller)
        outcome: Answer | BackSearchError | None = None
        try:
            outcome, reply = await work(service, message, Caller(caller.ledgers, flight.note_outage))
            return outcome, reply
        except BackSearchError as error:
            outcome = None if isinstance(error, BudgetExceededError) else error
            raise
        finally:
            del self._flights[message.key]
            flight.end(outcome)

    async def _look_up_or_obtain(
        self, service: Service, message: Message, caller: Caller
    ) -> tuple[Answer, Reply]:
        # Another call may have paid for this answer since the quick look.
        stored, file = self._memory.get(message.key), self.file()
        if stored is None and file is not None:
            stored = await asyncio.to_thread(file.get, message.key)
        if stored is not None and (recalled := self._recall(service, message, stored)):
            return stored, recalled
        try:
            answer, reply = await self._obtain(service, message, caller)
        except PageUnavailableError:
            if file is not None and stored is None:
                await self._store(service, message, _BROKEN_PAGE, replace=False)
            raise
        if answer != stored and (self.settings.drop_leaks or not service.is_leak(message, reply.value)):
            await self._store(service, message, answer, replace=stored is not None)
        return answer, reply

    async def _obtain(self, service: Service, message: Message, caller: Caller) -> tuple[Answer, Reply]:
        async def send_check(check: Message) -> Answer:
            """A request that verifies an answer is shared, but never cached."""
            checked, _ = await self._share(service, check, caller, self._request)
            return checked

        answer, reply = await self._request(service, message, caller)
        await service.verify(message, answer, send_check)
        return answer, reply

    async def _request(self, service: Service, message: Message, caller: Caller) -> tuple[Answer, Reply]:
        answer, value = await self._senders[service.base_url].send(service, message, caller)
        return answer, Reply(value, billed=message.price is not None)

    async def _store(self, service: Service, message: Message, answer: Answer, *, replace: bool) -> None:
        if not is_settled(message.day):
            self._memory.put(message.key, answer, _UNSETTLED_SECONDS)
        elif (file := self.file()) is None:
            self._memory.put(message.key, answer, math.inf)
        else:
            request = message.body or message.url.encode()
            entry = StoredRequest(message.key, service.base_url, message.kind, message.day, request)
            file.stage(entry, answer, replace=replace)
            await asyncio.shield(asyncio.to_thread(file.save))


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


def is_settled(day: date) -> bool:
    """Whether the day ended 48 hours ago or more."""
    return day < (datetime.now(UTC) - timedelta(hours=48)).date()


@cache
def _client_of_no_one() -> HttpClient:
    """For a source that is called directly, and for the archive's downloads."""
    return HttpClient(HttpSettings(), Ledger())
