"""When to try again, and what to call it when time runs out. No I/O."""

import random
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from backsearch._errors import BackSearchError, PageUnavailableError, ServiceUnavailableError
from backsearch.sources._http.wire import Attempt, Message

_FIRST_WAIT = 0.25
_LONGEST_WAIT = 8.0
_MOST_BILLED_ATTEMPTS = 4
_PAGES_THAT_MAKE_AN_OUTAGE = 3
_PAGE_FAULTS = (500, 502, 504)

# Apart from the global generator, whose seeded sequence belongs to the user's experiment.
_jitter = random.SystemRandom()


class Backoff:
    """The waits between one call's attempts."""

    def __init__(self, retry_timeout: float) -> None:
        self._retry_timeout = retry_timeout
        self._deadline: float | None = None
        self._step = _FIRST_WAIT
        self._billed = 0
        self.failures = 0

    def after(self, attempt: Attempt, now: float) -> float | None:
        """Seconds to wait after a failed attempt, or `None` to give up."""
        self.failures += 1
        self._billed += attempt.status == 200
        if self._deadline is None:
            self._deadline = now + self._retry_timeout
        left = self._deadline - now
        asked = _retry_after(attempt.headers.get("retry-after", ""))
        if left <= 0 or asked > left or self._billed >= _MOST_BILLED_ATTEMPTS:
            return None
        wait = asked + _jitter.uniform(self._step / 2, self._step)
        self._step = min(2 * self._step, _LONGEST_WAIT)
        return min(wait, left)


def _retry_after(header: str) -> float:
    try:
        return max(0.0, float(header))
    except ValueError:
        pass
    try:
        return max(0.0, (parsedate_to_datetime(header) - datetime.now(UTC)).total_seconds())
    except (TypeError, ValueError):
        return 0.0


class OutageWatch:
    """Tells one broken page from a broken service."""

    def __init__(self) -> None:
        self._broken_in_a_row: set[str] = set()

    def answered(self, message: Message) -> None:
        if message.page_url is not None:
            self._broken_in_a_row.clear()

    def gave_up(self, message: Message, last: Attempt, attempts: int) -> BackSearchError:
        facts = {"status": last.status, "detail": last.detail}
        problem = last.problem or f"HTTP {last.status}"
        if message.page_url is not None and last.status in _PAGE_FAULTS:
            if len(self._broken_in_a_row) < _PAGES_THAT_MAKE_AN_OUTAGE:
                self._broken_in_a_row.add(message.page_url)
            if len(self._broken_in_a_row) < _PAGES_THAT_MAKE_AN_OUTAGE:
                return PageUnavailableError(
                    "This page cannot be read from the archive. Use another result.", **facts
                )
            problem += f", for {_PAGES_THAT_MAKE_AN_OUTAGE} different pages in a row"
        return ServiceUnavailableError(
            f"The {message.endpoint} failed: attempt {attempts} ended in {problem}. This is an outage, not "
            "an empty result. Run it again later, or raise retry_timeout.",
            **facts,
        )
