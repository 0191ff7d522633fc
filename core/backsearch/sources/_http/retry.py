"""When to try a request again, and which error to raise when time runs out."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from backsearch._errors import BackSearchError, PageUnavailableError, ServiceUnavailableError
from backsearch.sources._http.messages import Message

BROKEN_PAGE_MESSAGE = "This page cannot be read from the archive. Use another result."

_FIRST_WAIT = 0.25
_LONGEST_WAIT = 8.0
_MOST_BILLED_ATTEMPTS = 4
_PAGES_THAT_MAKE_AN_OUTAGE = 3
_PAGE_FAULTS = (500, 502, 504)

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
    return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())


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
                return PageUnavailableError(
                    BROKEN_PAGE_MESSAGE,
                    status=last.status,
                    detail=last.detail,
                )
            problem = f"{last.problem}, for {_PAGES_THAT_MAKE_AN_OUTAGE} different pages in a row"
            last = Failure(problem, last.status, last.detail)
        return outage(message, last, attempts, "Run it again later, or raise retry_timeout.")
