"""Getting one request answered: a slot, a reservation, an attempt, and again until time runs out."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import httpx

from backsearch._block import Ledger, tally
from backsearch._errors import ConfigurationError, ServiceUnavailableError
from backsearch._support.options import KEY_VARIABLE
from backsearch.sources._http import wire
from backsearch.sources._http.budget import reservations
from backsearch.sources._http.retry import Backoff, OutageWatch
from backsearch.sources._http.transport import CertificateRefused, PooledTransport, ProxyRefused
from backsearch.sources._http.wire import Answer, Attempt, Message
from backsearch.sources._settings import HostedSettings, read_key

logger = logging.getLogger("backsearch")

_COUNTERS = {"search": "searches", "fetch": "fetches"}
_MAX_DETAIL_CHARS = 500


class Sender:
    """One client's line to the service. It lives on the I/O thread."""

    def __init__(self, settings: HostedSettings) -> None:
        key = settings.api_key or read_key(None)
        if key is None:
            raise ConfigurationError(
                f"This client was pickled without its key, which came from {KEY_VARIABLE}. Set that here too."
            )
        self._settings = settings
        self._key = key
        self._urls = {endpoint: httpx.URL(f"{settings.base_url}/{endpoint}") for endpoint in _COUNTERS}
        self._headers = httpx.Headers(
            {
                "x-api-key": key.get_secret_value(),
                "content-type": "application/json",
                "user-agent": "backsearch",
            }
        )
        self._transport = PooledTransport(self._urls["search"])
        self._slots = asyncio.Semaphore(settings.max_concurrency)
        self._reservations = reservations()
        self._outages = OutageWatch()

    async def send(self, message: Message, ledgers: Sequence[Ledger]) -> tuple[Answer, Any]:
        """The service's answer, with the parsed body of a 200."""
        backoff = Backoff(self._settings.retry_timeout)
        while True:
            async with self._slots:
                attempt = await self._paid_attempt(message, ledgers)
            if attempt.status == 200 and attempt.problem is None:
                body = wire.parse(attempt.content)
                if (flaw := wire.flaw_in(message, body)) is None:
                    self._outages.answered(message)
                    return Answer(200, attempt.content), body
                attempt = replace(attempt, problem=flaw)
            elif attempt.status and wire.is_final(message, attempt):
                self._outages.answered(message)
                return Answer(attempt.status, (attempt.detail or "").encode()), None
            elif error := wire.refusal(attempt):
                raise error
            wait = backoff.after(attempt, asyncio.get_running_loop().time())
            if wait is None:
                raise self._outages.gave_up(message, attempt, backoff.failures)
            logger.info(
                "Retrying a %s in %.1f s after %s", message.endpoint, wait, attempt.problem or attempt.status
            )
            await asyncio.sleep(wait)

    async def _paid_attempt(self, message: Message, ledgers: Sequence[Ledger]) -> Attempt:
        await self._reservations.reserve(ledgers, message.price)
        attempt = Attempt()  # sent and unanswered, which is how a cancelled one must count
        try:
            async with asyncio.timeout(self._settings.timeout):
                request = httpx.Request(
                    "POST",
                    self._urls[message.endpoint],
                    headers=self._headers,
                    stream=httpx.ByteStream(message.body),
                )
                response = await self._transport.handle_async_request(request)
                attempt = Attempt(response.status_code, response.headers)
                attempt = self._with_content(attempt, await _read_limited(response))
        except (TimeoutError, httpx.TransportError) as error:
            attempt = self._failed(attempt, error)
            if isinstance(error, CertificateRefused | ProxyRefused):
                raise _misconfigured(error) from None
        finally:
            if attempt.status == 200:
                tally(ledgers, _COUNTERS[message.endpoint], cost=message.price)
            elif attempt.status is None and attempt.sent:
                for ledger in ledgers:
                    ledger.unanswered_cost += message.price
            self._reservations.release(ledgers, message.price)
        return attempt

    def _with_content(self, attempt: Attempt, content: bytes) -> Attempt:
        if attempt.status == 200:
            return Attempt(200, attempt.headers, content)
        return replace(attempt, detail=self._without_key(content.decode(errors="replace")))

    def _failed(self, attempt: Attempt, error: Exception) -> Attempt:
        if isinstance(error, TimeoutError):
            return replace(attempt, problem=f"no full reply within timeout={self._settings.timeout} s")
        sent = not isinstance(error, httpx.ConnectError | httpx.ProxyError)
        problem = "a broken connection" if sent else f"no connection to {self._settings.base_url}"
        return replace(attempt, sent=sent, problem=problem, detail=self._without_key(str(error)))

    def _without_key(self, text: str) -> str | None:
        return text.replace(self._key.get_secret_value(), "***")[:_MAX_DETAIL_CHARS] or None


async def _read_limited(response: httpx.Response) -> bytes:
    chunks, size = [], 0
    try:
        declared = response.headers.get("content-length", "")
        if not (declared.isdecimal() and int(declared) > wire.MAX_REPLY_BYTES):
            assert isinstance(response.stream, httpx.AsyncByteStream)
            async for chunk in response.stream:
                size += len(chunk)
                if size > wire.MAX_REPLY_BYTES:
                    break
                chunks.append(chunk)
            else:
                return b"".join(chunks)
    finally:
        await response.aclose()
    raise ServiceUnavailableError(
        f"The service sent a reply over the limit of {wire.MAX_REPLY_BYTES >> 20} MB, which was not read. "
        "Check that base_url is the service's.",
        status=response.status_code,
    )


def _misconfigured(error: httpx.TransportError) -> ConfigurationError:
    if isinstance(error, ProxyRefused):
        return ConfigurationError(wire.PROXY_REFUSED, detail=str(error))
    return ConfigurationError(
        "The service's TLS certificate is not trusted. Set SSL_CERT_FILE to your network's authority.",
        detail=str(error),
    )
