"""What the HTTP layer needs to know about one service. A source that speaks HTTP has a `Service`."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from backsearch._errors import ConfigurationError, ServiceUnavailableError
from backsearch.sources._http.messages import MAX_REPLY_BYTES, Answer, Message, Response, Retry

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

    def may_keep(self, message: Message, value: Any) -> bool:
        """Whether a new answer may be cached."""
        return True

    def without_secrets(self, text: str) -> str:
        return text

    def detail(self, text: str) -> str | None:
        """The service's or the network's own words, for an error's `detail`."""
        return self.without_secrets(text)[:_MAX_DETAIL_CHARS] or None

    def facts(self, response: Response) -> dict[str, Any]:
        """The attributes of an error about this response."""
        text = "" if response.status == 200 else response.content.decode(errors="replace")
        return {"status": response.status, "detail": self.detail(text)}
