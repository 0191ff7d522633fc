"""What passes between a source and the HTTP layer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from hashlib import sha256
from typing import Literal

MAX_REPLY_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Pace:
    """A service's limits, which all of a process's threads and clients keep to together."""

    per_minute: int
    at_once: int
    pause_seconds: float = 0
    """How long every request waits after a 429 that has no `Retry-After`."""


@dataclass
class Message:
    """One request: a POST if it has a body, and otherwise a GET."""

    kind: Literal["search", "fetch"]
    url: str
    day: date
    """The day of the cutoff, which decides whether the answer can still change."""
    body: bytes = b""
    price: Decimal | None = None
    """Dollars for each 200. A request with a price counts in `Usage` by itself, however often it is tried."""
    pace: Pace | None = None
    page_url: str | None = None
    """For a fetch, the page that it is about, so that one broken page is not taken for an outage."""
    key: bytes = field(init=False)
    """A hash of all that shapes the answer. Cache files depend on it, so the recipe must not change."""

    def __post_init__(self) -> None:
        self.key = sha256(f"{self.url}\n".encode() + self.body).digest()


@dataclass
class Response:
    """As much of a reply as has arrived. Header names are in lower case."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes = b""
    too_large: bool = False
    """Whether the content is over the limit, and so was not read."""

    def has_room_for(self, size: int, limit: int) -> bool:
        declared = self.headers.get("content-length", "")
        self.too_large = max(size, int(declared) if declared.isdecimal() else 0) > limit
        return not self.too_large


@dataclass(frozen=True)
class Answer:
    """The service's final reply to a request, in the form that is cached."""

    status: int
    content: bytes = b""


class Retry(Exception):
    """Raised by a source for a reply that is no answer. Its text completes "the attempt ended in ..."."""


class NetworkFault(Exception):
    """No whole response arrived. `sent` is false only if the request certainly never left."""

    def __init__(self, problem: str, detail: str = "", *, sent: bool = True) -> None:
        super().__init__(problem)
        self.problem = problem
        self.detail = detail
        self.sent = sent
