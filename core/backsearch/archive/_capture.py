"""A capture, as the archive stores it."""

from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

SELECT_CAPTURE = "SELECT url, title, text, crawled, published FROM captures"
"""The start of a query whose rows have the fields of a `Capture`."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def to_microseconds(instant: datetime) -> int:
    return (instant - _EPOCH) // _MICROSECOND


def from_microseconds(microseconds: int) -> datetime:
    return _EPOCH + microseconds * _MICROSECOND


class Capture(NamedTuple):
    """One copy of a page. Times are microseconds since 1970, UTC."""

    url: str
    title: str
    text: str
    crawled: int
    published: int | None

    def digest(self) -> bytes:
        """Identifies the capture, and settles ties the same way whatever order things were added in."""
        head = f"{self.crawled} {self.published} {len(self.url)} {len(self.title)} {self.url}{self.title}"
        return sha256((head + self.text).encode()).digest()[:16]
