"""Sending one request: its turn, its price, when to try it again, and the error when time runs out."""

import asyncio
import logging
import math
import random
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import NamedTuple
from weakref import WeakKeyDictionary

from backsearch._block.ledger import Ledger, add_in_flight, add_unanswered, tally
from backsearch._cutoff import real_now
from backsearch._errors import (
    BackSearchError,
    BudgetExceededError,
    FatalError,
    PageUnavailableError,
    ServiceUnavailableError,
)
from backsearch._evidence import Answer
from backsearch._http import loop
from backsearch._http.service import (
    HttpSettings,
    Message,
    NetworkFault,
    Pace,
    Reply,
    Response,
    Retry,
    Service,
)

BROKEN_PAGE_MESSAGE = "This page cannot be read from the archive. Use another result."
_ABANDONED = "The call was abandoned before a retry could succeed."

_FIRST_WAIT = 0.25
_LONGEST_WAIT = 8.0
_MOST_BILLED_ATTEMPTS = 4
_PAGES_THAT_MAKE_AN_OUTAGE = 3
_PAGE_FAULTS = (500, 502, 504)
_WINDOW_SECONDS = 60
_COUNTERS = {"search": "searches", "fetch": "fetches"}
_UNPACED = nullcontext()

logger = logging.getLogger("backsearch")

# Not the global generator, whose seeded sequence belongs to the user's experiment.
_jitter = random.SystemRandom()


@dataclass(frozen=True)
class Failure:
    """How one attempt went wrong."""

    problem: str
    status: int | None
    detail: str | None


class Backoff:
    """The waits between one request's attempts."""

    def __init__(self, retry_timeout: float) -> None:
        self._retry_timeout = retry_timeout
        self._deadline: float | None = None
        self._step = _FIRST_WAIT
        self._billed = 0
        self.failures = 0

    def after(self, asked: float, billed: bool, now: float) -> float | None:
        """Seconds to wait after a failed attempt, or `None` to give up. The service `asked` for a wait."""
        self.failures += 1
        self._billed += billed
        if self._deadline is None:
            self._deadline = now + self._retry_timeout
        left = self._deadline - now
        if left <= 0 or asked > left or self._billed >= _MOST_BILLED_ATTEMPTS:
            return None
        wait = asked + _jitter.uniform(self._step / 2, self._step)
        self._step = min(2 * self._step, _LONGEST_WAIT)
        return min(wait, left)


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a `Retry-After` header asks for, or 0."""
    header = headers.get("retry-after", "0")
    try:
        return max(0.0, float(header))
    except ValueError:
        pass
    try:
        moment = parsedate_to_datetime(header)
    except (TypeError, ValueError):
        return 0.0
    # The asctime form names no zone, and HTTP dates are always in UTC.
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - real_now()).total_seconds())


def outage(message: Message, last: Failure, attempts: int, advice: str) -> ServiceUnavailableError:
    return ServiceUnavailableError(
        f"The {message.kind} failed: attempt {attempts} ended in {last.problem}. This is an outage, not "
        f"an empty result. {advice}",
        status=last.status,
        detail=last.detail,
    )


class OutageWatch:
    """Tells one broken page from a broken service."""

    def __init__(self) -> None:
        self._broken_in_a_row: set[str] = set()

    def answered(self, message: Message) -> None:
        if message.page_url is not None:
            self._broken_in_a_row.clear()

    def gave_up(self, message: Message, last: Failure, attempts: int) -> BackSearchError:
        if message.page_url is not None and last.status in _PAGE_FAULTS:
            if len(self._broken_in_a_row) < _PAGES_THAT_MAKE_AN_OUTAGE:
                self._broken_in_a_row.add(message.page_url)
            if len(self._broken_in_a_row) < _PAGES_THAT_MAKE_AN_OUTAGE:
                return PageUnavailableError(BROKEN_PAGE_MESSAGE, status=last.status, detail=last.detail)
            problem = f"{last.problem}, for {_PAGES_THAT_MAKE_AN_OUTAGE} different pages in a row"
            last = Failure(problem, last.status, last.detail)
        return outage(message, last, attempts, "Run it again later, or raise retry_timeout.")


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
                if pace.per_second and len(starts) >= pace.per_second:
                    has_room_at = max(has_room_at, starts[-pace.per_second] + 1)
                if (wait := max(paused, has_room_at - now)) <= 0:
                    break
                await asyncio.sleep(wait)
            starts.append(now)
            yield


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


class Caller(NamedTuple):
    """Whom a request is sent for."""

    ledgers: Sequence[Ledger]
    """Those that pay: the client's, and each enclosing block's."""
    note_outage: Callable[[FatalError], None]
    """Told before each retry of the error that stands if the request gets no further."""


class Sender:
    """Sends one client's requests to one service. `send` runs on the I/O thread."""

    def __init__(self, service: Service, settings: HttpSettings, slots: asyncio.Semaphore) -> None:
        # Imported at the first request, since aiohttp and httpx take longer to load than this whole package.
        from backsearch._http.transport import open_transport

        self._settings = settings
        self._slots = slots
        self._transport = open_transport(service.base_url, settings)
        self._reservations = loop.current().shared(Reservations)
        self._pacer = loop.current().shared(Pacer, service.pacing_key)
        self._outages = OutageWatch()

    async def send(self, service: Service, message: Message, caller: Caller) -> tuple[Answer, Reply]:
        """Return the service's answer, both as it is stored and as the source reads it."""
        backoff = Backoff(self._settings.retry_timeout)
        while True:
            response = Response()
            turn = self._pacer.turn(message.pace, self._settings.retry_timeout) if message.pace else _UNPACED
            try:
                async with turn, self._slots:
                    await self._attempt(service, message, caller.ledgers, response)
                answer = service.accept(message, response)
                value = service.decode(message, answer)
            except NetworkFault as fault:
                asked = retry_after(response.headers)
                failure = Failure(fault.problem, response.status, service.detail(fault.detail))
            except Retry as retry:
                asked = max(retry.wait, retry_after(response.headers))
                if message.pace is not None:
                    self._pacer.pause(asked or (message.pace.pause_seconds if response.status == 429 else 0))
                failure = Failure(str(retry), **service.facts(response))
            else:
                self._outages.answered(message)
                return answer, Reply(value, billed=message.price is not None)
            billed = message.price is not None and response.status == 200
            wait = backoff.after(asked, billed, asyncio.get_running_loop().time())
            if wait is None:
                raise self._outages.gave_up(message, failure, backoff.failures)
            caller.note_outage(outage(message, failure, backoff.failures, _ABANDONED))
            logger.info("Retrying a %s in %.1f s after %s", message.kind, wait, failure.problem)
            await asyncio.sleep(wait)

    async def _attempt(
        self, service: Service, message: Message, ledgers: Sequence[Ledger], response: Response
    ) -> None:
        """Fill in the response, and account for the request however it ends."""
        price = message.price
        if price is not None:
            await self._reservations.reserve(ledgers, price)
            add_in_flight(ledgers, price)
        sent = True  # a cancelled request may have been billed
        try:
            async with asyncio.timeout(self._settings.timeout):
                await self._transport.exchange(service, message, response)
        except TimeoutError:
            raise NetworkFault(f"no full reply within timeout={self._settings.timeout} s") from None
        except NetworkFault as fault:
            sent = fault.sent
            raise
        except FatalError:  # a missing key, a proxy or a certificate stopped it
            sent = False
            raise
        finally:
            if price is not None:
                if response.status == 200:
                    tally(ledgers, _COUNTERS[message.kind], cost=price)
                elif response.status is None and sent:
                    add_unanswered(ledgers, price)
                add_in_flight(ledgers, -price)
                self._reservations.release(ledgers, price)
