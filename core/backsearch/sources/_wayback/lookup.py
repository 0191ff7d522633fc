"""Finding the last capture by a cutoff in an archive that serves the nearest, which may be later."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urljoin

from backsearch._cutoff import Cutoff
from backsearch._errors import PageUnavailableError
from backsearch._http import BROKEN_PAGE_MESSAGE
from backsearch._support.domains import web_url_problem
from backsearch._text.pages import MAX_PAGE_BYTES, extract_page
from backsearch.sources._wayback.addresses import (
    Address,
    climbs,
    escaped,
    neighbours,
    page_key,
    read_address,
    timestamp_of,
)
from backsearch.sources._wayback.service import Replay, WaybackService

# A visit is one capture: a page, a redirect of the site's, or an error that the crawler got.
_MOST_VISITS = 10
_MOST_NEAREST_REDIRECTS = 3
_MOST_ROWS_TRIED = 4
_GONE = ("404", "410")


@dataclass(frozen=True)
class Capture:
    url: str
    time: datetime
    replay: Replay

    @property
    def address(self) -> Address:
        return Address(timestamp_of(self.time), self.url)

    def title_and_text(self) -> tuple[str, str]:
        title, text = extract_page(self.replay.body, self.replay.headers.get("content-type"))
        if not text.strip():
            raise PageUnavailableError(
                "The capture of this page has no text that can be read. Only HTML and plain text of up to "
                f"{MAX_PAGE_BYTES // 1_000_000} MB are read, and scripts are not run."
            )
        return title, text


class Lookup:
    """One fetch."""

    def __init__(self, service: WaybackService, cutoff: Cutoff) -> None:
        self._service = service
        self._cutoff = cutoff
        self._limit = timestamp_of(cutoff.instant)
        self._visited: set[Address] = set()
        self._indexes: dict[str, list[tuple[Address, str]]] = {}

    def page(self, url: str) -> Capture | None:
        """The page that a URL then led to. The target of each redirect is looked up at the cutoff afresh."""
        for _ in range(_MOST_VISITS):
            if web_url_problem(url) or climbs(url):
                return None
            # A redirect back to a URL, as from http to https, goes on to the capture before.
            capture = next((each for each in self._captures(url) if each.address not in self._visited), None)
            if capture is None or str(capture.replay.status) in _GONE:
                return None
            if capture.replay.status == 200:
                return capture
            self._visited.add(capture.address)
            # If it is no redirect, the crawler was turned away, and the capture before is tried next.
            if location := _location_of(capture.replay):
                on_archive = read_address(location)
                url = escaped(on_archive.url if on_archive else urljoin(capture.url, location))
        return None

    def _captures(self, url: str) -> Iterator[Capture]:
        """A URL's captures by the cutoff, newest first. The index, whose limit is tight, is asked last."""
        address, replay = self._nearest(Address(self._limit, url))
        if replay.is_refusal:
            return
        others = neighbours(replay.headers.get("link", ""))
        if capture := self._in_time(address, replay):
            yield capture
        if "first" in others and others["first"].timestamp > self._limit:
            return
        previous = others.get("prev")
        if previous and previous.timestamp <= self._limit and (capture := self._at(previous)):
            yield capture
        yield from self._indexed(url)

    def _indexed(self, url: str) -> Iterator[Capture]:
        if url not in self._indexes:
            self._indexes[url] = self._service.index(url, self._cutoff)
        addresses = {
            address
            for address, status in self._indexes[url]
            if address.timestamp <= self._limit and (not status.startswith(("4", "5")) or status in _GONE)
        }
        played = False
        for address in sorted(addresses - self._visited, reverse=True)[:_MOST_ROWS_TRIED]:
            if capture := self._at(address):
                played = True
                yield capture
        if addresses - self._visited and not played:
            raise PageUnavailableError(BROKEN_PAGE_MESSAGE)

    def _at(self, address: Address) -> Capture | None:
        return self._in_time(*self._nearest(address))

    def _nearest(self, address: Address) -> tuple[Address, Replay]:
        """Follow the archive's own redirects, which lead to another time but never to another page."""
        replay = self._service.replay(address, self._cutoff)
        for _ in range(_MOST_NEAREST_REDIRECTS):
            nearest = None if replay.captured else read_address(_location_of(replay))
            if nearest is None or climbs(nearest.url) or page_key(nearest.url) != page_key(address.url):
                break
            address, replay = nearest, self._service.replay(nearest, self._cutoff)
        return address, replay

    def _in_time(self, address: Address, replay: Replay) -> Capture | None:
        if (
            replay.captured is None
            or replay.captured > self._cutoff.instant
            or address.timestamp > self._limit
        ):
            return None
        return Capture(address.url, replay.captured, replay)


def _location_of(replay: Replay) -> str:
    return replay.headers.get("location", "") if 300 <= replay.status < 400 else ""
