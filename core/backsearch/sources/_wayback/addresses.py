"""Reading and writing the archive's addresses. No I/O."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import quote, unquote

from backsearch._support.domains import host_of

_REPLAY_PATH = re.compile(r"/web/(\d{1,14})(?:[a-z]{2}_)?/(.+)")
_MEMENTO_LINK = re.compile(r'<([^>]*)>;\s*rel="([^"]*)"')
# Everything that a URL may hold but `*`, which the archive would take for a wildcard.
_UNESCAPED = "%/:?=&@!$'()+,;~[]"


@dataclass(frozen=True, order=True)
class Address:
    """A URL at a time, given as the archive's 14 digits. These sort as the times do."""

    timestamp: str
    url: str

    @property
    def path(self) -> str:
        """Where the archive serves the original bytes, with no toolbar and no rewritten links."""
        return f"/web/{self.timestamp}id_/{escaped(self.url)}"


def timestamp_of(instant: datetime) -> str:
    return f"{instant.year:04}{instant:%m%d%H%M%S}"


def escaped(url: str) -> str:
    return quote(url.partition("#")[0], safe=_UNESCAPED)


def read_address(location: str) -> Address | None:
    """What an address on the archive stands for. Its host is ignored, and so is never contacted."""
    replay = _REPLAY_PATH.search(location)
    return Address(replay[1], replay[2]) if replay else None


def neighbours(link_header: str) -> dict[str, Address]:
    """The captures that a Link header names, by role: "first", "prev", "next" and "last"."""
    return {
        role: address
        for target, roles in _MEMENTO_LINK.findall(link_header)
        if "memento" in roles and (address := read_address(target.replace("&amp;", "&")))
        for role in roles.split()
    }


def index_rows(text: str) -> Iterator[tuple[Address, str]]:
    """Each capture in a reply of the index, with the status it had. Raises `ValueError` for other text."""
    # A blank line would be followed by the key of the next page.
    for line in text.partition("\n\n")[0].splitlines():
        _, timestamp, url, _, status, *_ = line.split(" ")
        if not timestamp.isdecimal():
            raise ValueError("this is no row of the index")
        with suppress(ValueError):  # A few rows have a month or day of 00.
            yield Address(timestamp_of(_instant_of(timestamp)), url), status


def _instant_of(timestamp: str) -> datetime:
    return datetime.strptime(timestamp, "%Y%m%d%H%M%S").replace(tzinfo=UTC)


def page_key(url: str) -> str:
    """The same for all the spellings that the archive takes for one page, whatever their query."""
    host = re.sub(r"^www\d*\.", "", host_of(unquote(url)))
    path = url.partition("?")[0].partition("://")[2].partition("/")[2]
    return f"{host}/{re.sub('/+', '/', unquote(path).lower()).strip('/')}"


def climbs(url: str) -> bool:
    """Whether the path has a `..`, which could lead from replay to the archive's other services."""
    return ".." in re.split(r"[/\\]", unquote(url.partition("?")[0]))
