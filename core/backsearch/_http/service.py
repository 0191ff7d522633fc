"""What passes between a source and the HTTP layer: its requests, their replies, and what those mean."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from backsearch._errors import ConfigurationError, ServiceUnavailableError
from backsearch._evidence import Answer


@dataclass(frozen=True)
class HttpSettings:
    caches: bool = False
    """Whether an answer may serve an identical request."""
    max_concurrency: int = 64
    timeout: float = 60
    retry_timeout: float = 60
    transport: Any = None
    """An httpx transport to use in place of the process's connection pool."""
    drop_leaks: bool = False
    """Whether a run goes on after an answer that holds a later document, so that it is worth keeping."""


MAX_REPLY_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Pace:
    """A service's limits, which all of a process's threads and clients keep to together."""

    per_minute: int
    at_once: int
    pause_seconds: float = 0
    """How long every request waits after a 429 that has no `Retry-After`."""
    per_second: int | None = None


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
    variant: str = ""
    """Keeps apart the stored answers to one request, such as copies of a file from different days."""
    key: bytes = field(init=False)
    """A hash of all that shapes the answer. Evidence files depend on it, so the recipe must not change."""

    def __post_init__(self) -> None:
        name = f"{self.variant} of {self.url}" if self.variant else self.url
        self.key = sha256(f"{name}\n".encode() + self.body).digest()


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


class Reply(NamedTuple):
    """An answer as its service decoded it, and how it was come by."""

    value: Any
    from_cache: bool = False
    """Whether it took no request of the caller's own."""
    billed: bool = False
    """Whether it took a request with a price, which `Usage` has counted along with its cost."""
    is_in_file: bool = False
    """Whether the evidence file has all that it takes to give this answer again."""


class Retry(Exception):
    """Raised by a source for a reply that is no answer. Its text completes "the attempt ended in ..."."""

    def __init__(self, problem: str, *, wait: float = 0) -> None:
        super().__init__(problem)
        self.wait = wait
        """The seconds that the reply asks for in some other way than by `Retry-After`."""


class NetworkFault(Exception):
    """No whole response arrived. `sent` is false only if the request certainly never left."""

    def __init__(self, problem: str, detail: str = "", *, sent: bool = True) -> None:
        super().__init__(problem)
        self.problem = problem
        self.detail = detail
        self.sent = sent


PROXY_REFUSED = "A proxy blocked the request. Allow the service's host there."
_MAX_DETAIL_CHARS = 500

Send = Callable[[Message], Awaitable[Answer]]


class Service:
    """How to ask one service, and what its replies mean. The methods share the I/O thread."""

    def __init__(self, base_url: str) -> None:
        self.base_url = base_url
        self.pacing_key = base_url
        """Services with the same key share their limits."""

    def headers(self) -> Mapping[str, str]:
        """The headers of every request. Raises `ConfigurationError` if a key or a contact is missing."""
        return {"user-agent": "backsearch"}

    def body_limit(self, message: Message, response: Response) -> int:
        """The most bytes worth reading, given the status and headers. A longer body is `too_large`."""
        return MAX_REPLY_BYTES

    def accept(self, message: Message, response: Response) -> Answer:
        """What to keep of a whole response. Raises `Retry` for a passing fault, or else one of our errors."""
        status = response.status or 0
        if response.too_large:
            raise ServiceUnavailableError(
                f"The service sent a reply over the limit of {MAX_REPLY_BYTES >> 20} MB, which was not read. "
                "Check that base_url is the service's.",
                status=status,
            )
        if status == 200:
            return Answer(200, response.content)
        if status in (408, 429) or status >= 500:
            raise Retry(f"HTTP {status}")
        if status == 407 or (status == 403 and "x-proxy-error" in response.headers):
            raise ConfigurationError(PROXY_REFUSED, **self.facts(response))
        raise self.error_for(response)

    def error_for(self, response: Response) -> Exception:
        """The error for a status that no retry will change."""
        return ConfigurationError(
            f"The server answered {response.status}. Check that base_url is the service's.",
            **self.facts(response),
        )

    def decode(self, message: Message, answer: Answer) -> Any:
        """The value that the source works with. Raises `Retry` if the content is no answer after all."""
        return answer

    def recall(self, message: Message, answer: Answer, *, offline: bool) -> Any:
        """Like `decode`, for a cached answer. `Retry` has an online client ask again and replace it."""
        return self.decode(message, answer)

    async def verify(self, message: Message, answer: Answer, send: Send) -> None:
        """Raise if a new answer is not to be believed. `send` makes a further request to find that out."""

    def is_leak(self, message: Message, value: Any) -> bool:
        """Whether a decoded answer holds something from after the message's day."""
        return False

    def without_secrets(self, text: str) -> str:
        return text

    def detail(self, text: str) -> str | None:
        """The service's or the network's own words, for an error's `detail`."""
        return self.without_secrets(text)[:_MAX_DETAIL_CHARS] or None

    def facts(self, response: Response) -> dict[str, Any]:
        """The attributes of an error about this response."""
        text = "" if response.status == 200 else response.content.decode(errors="replace")
        return {"status": response.status, "detail": self.detail(text)}
