"""The Wayback Machine as a source: its addresses, what its replies mean, and the way to a capture."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from hashlib import sha256
from types import ModuleType
from urllib.parse import quote, unquote, urlencode, urljoin

from backsearch._errors import PageUnavailableError
from backsearch._evidence import Answer
from backsearch._http import BROKEN_PAGE_MESSAGE, Message, Pace, Response, Retry, Service
from backsearch._support.domains import host_of, web_url_problem
from backsearch._support.extras import requires_extra
from backsearch._support.options import WAYBACK_URL_VARIABLE, read_base_url
from backsearch.sources._contact import read_contact, user_agent
from backsearch.sources._source import Document, FetchRequest, HttpSource, excerpt_fields

_REPLAY_PATH = re.compile(r"/web/(\d{1,14})(?:[a-z]{2}_)?/(.+)")
_MEMENTO_LINK = re.compile(r'<([^<>]*)>;\s*rel="([^"]*)"')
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


# The archive allows 600 replays and 30 index queries a minute, and blocks an address that ignores a 429.
REPLAY_PACE = Pace(per_minute=480, at_once=4, pause_seconds=60)
INDEX_PACE = Pace(per_minute=24, at_once=1, pause_seconds=60)

# Rows repeat, and asking for only the last one has given a capture years too old.
_INDEX_ROWS = 25
_ERROR_HEADER = "x-archive-wayback-runtime-error"
_KEPT_HEADERS = ("content-type", "link", "location", "memento-datetime", _ERROR_HEADER)
# A robots.txt that timed out says nothing about the site's wishes.
_WITHHELD = re.compile(rb"has been excluded|(?<!TimedOut)AccessControlException|Blocked (Site|By Robots)")
_INDEX_CLOSED = b"requires authorization"
_URL_TOO_LONG = 414
_BLOCKED_BY_LAW = 451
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
        return never_archived or _is_withheld(self.status, self.headers, self.body)


@dataclass
class _HeadersOnly(Message):
    """A request whose body is not read. It is stored apart from one for the whole capture."""

    def __post_init__(self) -> None:
        self.key = sha256(f"headers of {self.url}".encode()).digest()


class WaybackService(Service):
    """Only a reply with `Memento-Datetime` is a capture, whatever its status."""

    def __init__(self, base_url: str, contact: str | None) -> None:
        super().__init__(base_url)
        self._user_agent = user_agent(contact)

    def replay(self, address: Address, request: FetchRequest) -> Replay:
        """One request. Of a later capture only the headers are read, for the link to the one before."""
        cutoff = request.cutoff
        limit = timestamp_of(cutoff.instant)
        kind = _HeadersOnly if address.timestamp > limit else Message
        # Only an earlier capture may count as one broken page, or the error would tell that a later exists.
        page_url = address.url if address.timestamp < limit else None
        message = kind(
            "fetch", self.base_url + address.path, cutoff.date, pace=REPLAY_PACE, page_url=page_url
        )
        replay: Replay = request.session.send(self, message)
        return replay

    def index(self, url: str, request: FetchRequest) -> list[tuple[Address, str]]:
        """A URL's last captures by the cutoff, each with the status that the site gave."""
        cutoff = request.cutoff
        query = urlencode({"url": escaped(url), "to": timestamp_of(cutoff.instant), "limit": -_INDEX_ROWS})
        message = Message("fetch", f"{self.base_url}/cdx/search/cdx?{query}", cutoff.date, pace=INDEX_PACE)
        rows: list[tuple[Address, str]] = request.session.send(self, message)
        return rows

    def headers(self) -> Mapping[str, str]:
        return {"user-agent": self._user_agent, "accept-encoding": "gzip, deflate"}

    def body_limit(self, message: Message, response: Response) -> int:
        if "memento-datetime" not in response.headers:
            return super().body_limit(message, response)
        is_wanted = response.status == 200 and _pages().is_page(response.headers.get("content-type"))
        return _pages().MAX_PAGE_BYTES if is_wanted and not isinstance(message, _HeadersOnly) else 0

    def accept(self, message: Message, response: Response) -> Answer:
        status, headers = response.status or 0, response.headers
        is_withheld = _is_withheld(status, headers, response.content)
        if message.pace is INDEX_PACE:
            if status == 403 and _INDEX_CLOSED in response.content:  # for this site alone
                raise PageUnavailableError(BROKEN_PAGE_MESSAGE, **self.facts(response))
            return Answer(200) if is_withheld else super().accept(message, response)
        points_to_nearest = 300 <= status < 400 and read_address(headers.get("location", ""))
        if not ("memento-datetime" in headers or points_to_nearest or status == 404 or is_withheld):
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
        body = unpacker.decompress(response.content, _pages().MAX_PAGE_BYTES)
    except zlib.error:
        return b""
    return body if unpacker.eof else b""


def _is_withheld(status: int, headers: Mapping[str, str], content: bytes) -> bool:
    """Whether the archive refuses this one URL. Its reason may be in a header alone."""
    if status in (_URL_TOO_LONG, _BLOCKED_BY_LAW):
        return True
    reason = headers.get(_ERROR_HEADER, "").encode(errors="replace")
    return bool(_WITHHELD.search(reason) or (status in (200, 403) and _WITHHELD.search(content)))


def _capture_time(headers: Mapping[str, str]) -> datetime | None:
    if "memento-datetime" not in headers:
        return None
    moment = parsedate_to_datetime(headers["memento-datetime"])
    return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)


# A visit is one capture: a page, a redirect of the site's, or an error that the crawler got.
_MOST_VISITS = 10
_MOST_NEAREST_REDIRECTS = 3
_MOST_ROWS_TRIED = 4
_GONE = ("404", "410")


@dataclass(frozen=True)
class Memento:
    """A capture that the archive has played back."""

    url: str
    time: datetime
    replay: Replay

    @property
    def address(self) -> Address:
        return Address(timestamp_of(self.time), self.url)

    def title_and_text(self) -> tuple[str, str]:
        title, text = _pages().extract_page(self.replay.body, self.replay.headers.get("content-type"))
        if not text.strip():
            raise PageUnavailableError(
                "The capture of this page has no text that can be read. Only HTML and plain text of up to "
                f"{_pages().MAX_PAGE_BYTES // 1_000_000} MB are read, and scripts are not run."
            )
        return title, text


class CaptureFinder:
    """Finds the last capture by a cutoff in an archive that serves the nearest, which may be later."""

    def __init__(self, service: WaybackService, request: FetchRequest) -> None:
        self._service = service
        self._request = request
        self._limit = timestamp_of(request.cutoff.instant)
        self._visited: set[Address] = set()
        self._indexes: dict[str, list[tuple[Address, str]]] = {}

    def page(self, url: str) -> Memento | None:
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

    def _captures(self, url: str) -> Iterator[Memento]:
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

    def _indexed(self, url: str) -> Iterator[Memento]:
        if url not in self._indexes:
            self._indexes[url] = self._service.index(url, self._request)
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

    def _at(self, address: Address) -> Memento | None:
        return self._in_time(*self._nearest(address))

    def _nearest(self, address: Address) -> tuple[Address, Replay]:
        """Follow the archive's own redirects, which lead to another time but never to another page."""
        replay = self._service.replay(address, self._request)
        for _ in range(_MOST_NEAREST_REDIRECTS):
            nearest = None if replay.captured else read_address(_location_of(replay))
            if nearest is None or climbs(nearest.url) or page_key(nearest.url) != page_key(address.url):
                break
            address, replay = nearest, self._service.replay(nearest, self._request)
        return address, replay

    def _in_time(self, address: Address, replay: Replay) -> Memento | None:
        if (
            replay.captured is None
            or replay.captured > self._request.cutoff.instant
            or address.timestamp > self._limit
        ):
            return None
        return Memento(address.url, replay.captured, replay)


def _location_of(replay: Replay) -> str:
    return replay.headers.get("location", "") if 300 <= replay.status < 400 else ""


_DEFAULT_BASE_URL = "https://web.archive.org"


class Wayback(HttpSource):
    """Any web page as the Wayback Machine last captured it by the cutoff. Free, with the `web` extra.

        client = BackSearchClient(source=Wayback())
        client.fetch("https://www.federalreserve.gov/", as_of="2023-03-01")

    It cannot search, and never contacts the page's own site.

    Args:
        contact: Your email address or web page, sent in the User-Agent header if you give one. Default:
            `BACKSEARCH_CONTACT`.
        base_url: The archive's root. Default: `BACKSEARCH_WAYBACK_URL`, or else the Internet Archive's.
    """

    name = "wayback"
    description = "the Wayback Machine's copies of web pages"
    ranks_with_hindsight = False
    matches_urls_exactly = False

    def __init__(self, *, contact: str | None = None, base_url: str | None = None) -> None:
        _pages()  # a missing extra is an error now, not at the first fetch
        url = read_base_url(base_url, WAYBACK_URL_VARIABLE, _DEFAULT_BASE_URL)
        self._archive = WaybackService(url, read_contact(contact))
        super().__init__(self._archive)

    def fetch(self, request: FetchRequest) -> Document | None:
        capture = CaptureFinder(self._archive, request).page(self._original(request.url))
        if capture is None:
            return None
        title, text = capture.title_and_text()
        page = {"url": capture.url, "title": title, "text": text, "crawl_date": capture.time}
        return {**page, **excerpt_fields(text, request.prompt)}

    def _original(self, url: str) -> str:
        """A link into the archive stands for the page itself. The time in it is not the cutoff."""
        hosts = host_of(self.location), host_of(_DEFAULT_BASE_URL)
        while host_of(url) in hosts and (address := read_address(url)):
            url = address.url
        return url


def _pages() -> ModuleType:
    """The reader of web pages, loaded on first use since importing `backsearch.sources` needs no extra."""
    with requires_extra("web"):
        import brotli  # type: ignore[import-untyped]  # noqa: F401  (some captures are compressed with it)

        from backsearch._text import pages
    return pages
