"""Getting one request answered: take a turn, reserve its price, and try until time runs out."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import backsearch.sources._io_thread as io_thread
from backsearch._block import add_in_flight, add_unanswered, tally
from backsearch._errors import FatalError
from backsearch.sources._http.budget import Reservations
from backsearch.sources._http.call import Call
from backsearch.sources._http.messages import Answer, Message, NetworkFault, Response, Retry
from backsearch.sources._http.pacing import Pacer
from backsearch.sources._http.retry import Backoff, Failure, OutageWatch, outage, retry_after
from backsearch.sources._http.service import Service
from backsearch.sources._http.settings import HttpSettings

logger = logging.getLogger("backsearch")

_COUNTERS = {"search": "searches", "fetch": "fetches"}
_UNPACED = nullcontext()


class Sender:
    """Sends one client's requests to one service. `send` runs on the I/O thread."""

    def __init__(self, service: Service, settings: HttpSettings, slots: asyncio.Semaphore) -> None:
        # Imported at the first request, since aiohttp and httpx take longer to load than this whole package.
        from backsearch.sources._http.transport import open_transport

        self._settings = settings
        self._slots = slots
        self._transport = open_transport(service.base_url, settings)
        self._reservations = io_thread.current().shared(Reservations)
        self._pacer = io_thread.current().shared(Pacer, service.pacing_key)
        self._outages = OutageWatch()

    async def send(
        self, service: Service, message: Message, *, call: Call, note_outage: Callable[[FatalError], None]
    ) -> tuple[Answer, Any]:
        """The service's answer and its decoded value."""
        backoff = Backoff(self._settings.retry_timeout)
        call.priced += message.price is not None
        while True:
            response = Response()
            turn = self._pacer.turn(message.pace, self._settings.retry_timeout) if message.pace else _UNPACED
            try:
                async with turn, self._slots:
                    await self._attempt(service, message, call, response)
                answer = service.accept(message, response)
                value = service.decode(message, answer)
            except NetworkFault as fault:
                failure = Failure(fault.problem, response.status, service.detail(fault.detail))
            except Retry as retry:
                self._pause_if_asked(message, response)
                failure = Failure(str(retry), **service.facts(response))
            else:
                self._outages.answered(message)
                return answer, value
            billed = bool(message.price is not None and response.status == 200)
            wait = backoff.after(retry_after(response.headers), billed, asyncio.get_running_loop().time())
            if wait is None:
                raise self._outages.gave_up(message, failure, backoff.failures)
            note_outage(
                outage(
                    message, failure, backoff.failures, "The call was abandoned before a retry could succeed."
                )
            )
            logger.info("Retrying a %s in %.1f s after %s", message.kind, wait, failure.problem)
            await asyncio.sleep(wait)

    def _pause_if_asked(self, message: Message, response: Response) -> None:
        if message.pace is not None:
            unasked = message.pace.pause_seconds if response.status == 429 else 0
            self._pacer.pause(retry_after(response.headers) or unasked)

    async def _attempt(self, service: Service, message: Message, call: Call, response: Response) -> None:
        """Fill in the response, and account for the request however it ends."""
        price = message.price
        if price is not None:
            await self._reservations.reserve(call.ledgers, price)
            add_in_flight(call.ledgers, price)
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
                    tally(call.ledgers, _COUNTERS[message.kind], cost=price)
                elif response.status is None and sent:
                    add_unanswered(call.ledgers, price)
                add_in_flight(call.ledgers, -price)
                self._reservations.release(call.ledgers, price)
