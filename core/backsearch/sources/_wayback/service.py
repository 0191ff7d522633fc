"""What the archive's replies mean. Only a reply with `Memento-Datetime` is a capture, whatever its status."""

import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from hashlib import sha256
from urllib.parse import urlencode

from backsearch._cutoff import Cutoff
from backsearch._evidence import Answer
from backsearch._http import Message, Pace, Response, Retry, Service, send
from backsearch._text.pages import MAX_PAGE_BYTES, is_page
from backsearch.sources._contact import user_agent
from backsearch.sources._wayback.addresses import Address, escaped, index_rows, read_address, timestamp_of

# The archive allows 600 replays and 30 index queries a minute, and blocks an address that ignores a 429.
REPLAY_PACE = Pace(per_minute=480, at_once=4, pause_seconds=60)
INDEX_PACE = Pace(per_minute=24, at_once=1, pause_seconds=60)

# Rows repeat, and asking for only the last one has given a capture years too old.
_INDEX_ROWS = 25
_KEPT_HEADERS = ("content-type", "link", "location", "memento-datetime")
_WITHHELD = re.compile(rb"has been excluded|AccessControlException")
_GZIP_MAGIC = b"\x1f\x8b"
_NEVER_ARCHIVED = b"has not archived"


@dataclass(frozen=True)
class Replay:
    """The archive's reply to a request for a URL at a time."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    """Empty for a capture that is not a page, or is too large to read."""
    captured: datetime | None
    """`None` if the reply is the archive's own: a redirect to the nearest capture, or a refusal."""

    @property
    def is_refusal(self) -> bool:
        """Whether the archive says that it will not show the URL, or has never seen it."""
        if self.captured is not None:
            return False
        never_archived = self.status == 404 and _NEVER_ARCHIVED in self.body
        return never_archived or _is_withheld(self.status, self.body)


@dataclass
class _HeadersOnly(Message):
    """A request whose body is not read. It is cached apart from one for the whole capture."""

    def __post_init__(self) -> None:
        self.key = sha256(f"headers of {self.url}".encode()).digest()


class WaybackService(Service):
    def __init__(self, base_url: str, contact: str | None) -> None:
        super().__init__(base_url)
        self._user_agent = user_agent(contact)

    def replay(self, address: Address, cutoff: Cutoff) -> Replay:
        """One request. Of a later capture only the headers are read, for the link to the one before."""
        limit = timestamp_of(cutoff.instant)
        kind = _HeadersOnly if address.timestamp > limit else Message
        # Only an earlier capture may count as one broken page, or the error would tell that a later exists.
        page_url = address.url if address.timestamp < limit else None
        message = kind(
            "fetch", self.base_url + address.path, cutoff.date, pace=REPLAY_PACE, page_url=page_url
        )
        replay: Replay = send(self, message)
        return replay

    def index(self, url: str, cutoff: Cutoff) -> list[tuple[Address, str]]:
        """A URL's last captures by the cutoff, each with the status that the site gave."""
        query = urlencode({"url": escaped(url), "to": timestamp_of(cutoff.instant), "limit": -_INDEX_ROWS})
        message = Message("fetch", f"{self.base_url}/cdx/search/cdx?{query}", cutoff.date, pace=INDEX_PACE)
        rows: list[tuple[Address, str]] = send(self, message)
        return rows

    def headers(self) -> Mapping[str, str]:
        return {"user-agent": self._user_agent, "accept-encoding": "gzip, deflate"}

    def body_limit(self, message: Message, response: Response) -> int:
        if "memento-datetime" not in response.headers:
            return super().body_limit(message, response)
        is_wanted = response.status == 200 and is_page(response.headers.get("content-type"))
        return MAX_PAGE_BYTES if is_wanted and not isinstance(message, _HeadersOnly) else 0

    def accept(self, message: Message, response: Response) -> Answer:
        status, headers = response.status or 0, response.headers
        if message.pace is INDEX_PACE:
            return (
                Answer(200) if _is_withheld(status, response.content) else super().accept(message, response)
            )
        points_to_nearest = 300 <= status < 400 and read_address(headers.get("location", ""))
        if not (
            "memento-datetime" in headers
            or points_to_nearest
            or status == 404
            or _is_withheld(status, response.content)
        ):
            super().accept(message, response)
            raise Retry("a page that is not a capture")
        kept = {name: headers[name] for name in _KEPT_HEADERS if name in headers}
        return Answer(status, json.dumps(kept).encode() + b"\n" + _body_of(response))

    def decode(self, message: Message, answer: Answer) -> Replay | list[tuple[Address, str]]:
        try:
            if message.pace is INDEX_PACE:
                return list(index_rows(answer.content.decode(errors="replace")))
            first_line, _, body = answer.content.partition(b"\n")
            headers = json.loads(first_line)
            return Replay(answer.status, headers, body, _capture_time(headers))
        except ValueError:
            raise Retry("a reply that could not be read") from None


def _body_of(response: Response) -> bytes:
    # The archive can send Content-Encoding twice. An empty second one stops the body from being decoded.
    if response.headers.get("content-encoding") != "" or not response.content.startswith(_GZIP_MAGIC):
        return response.content
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    try:
        body = unpacker.decompress(response.content, MAX_PAGE_BYTES)
    except zlib.error:
        return b""
    return body if unpacker.eof else b""


def _is_withheld(status: int, content: bytes) -> bool:
    return status == 451 or (status in (200, 403) and bool(_WITHHELD.search(content)))


def _capture_time(headers: Mapping[str, str]) -> datetime | None:
    if "memento-datetime" not in headers:
        return None
    moment = parsedate_to_datetime(headers["memento-datetime"])
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
