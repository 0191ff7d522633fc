"""Asking EDGAR, within the SEC's limit, for what a company had made public by one instant."""

import html
import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote
from zoneinfo import ZoneInfo

from backsearch._cutoff import real_now
from backsearch._errors import ConfigurationError
from backsearch._evidence import Answer
from backsearch._http import Message, Pace, Response, Retry, Service, is_settled
from backsearch._support.options import CONTACT_VARIABLE, EDGAR_URL_VARIABLE, read_base_url
from backsearch.sources._contact import user_agent
from backsearch.sources._source import FetchRequest, SearchRequest

T = TypeVar("T")

WWW = "https://www.sec.gov"
DATA = "https://data.sec.gov"
READABLE = (".htm", ".html", ".txt", ".xml")
# The SEC allows 10 requests a second. This leaves a margin for requests that bunch up on the way.
PACE = Pace(per_minute=480, per_second=8, at_once=2)

_BLOCK_SECONDS = 600
_REFUSAL = re.compile(rb"<title>[^<]{0,80}(Undeclared Automated Tool|Request Rate Threshold Exceeded)", re.I)
_APOLOGY = re.compile(rb"<title>\s*SEC\.gov \|", re.I)
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.\w+")
# A filing takes a while to reach EDGAR's lists, so a copy vouches only for the time up to this long before.
_LISTING_DELAY = timedelta(hours=1)
_MISSING, _TOO_LARGE = 404, 413


@dataclass(kw_only=True)
class _Download(Message):
    """A request for a file, as it stood at the cutoff or later."""

    read: Callable[[bytes], Any]
    cutoff: datetime
    may_be_missing: bool
    is_shared: bool
    """Whether other cutoffs use the same stored copy."""

    def outdates(self, answer: Answer) -> bool:
        downloaded = datetime.fromisoformat(answer.content[: answer.content.index(b"\n")].decode())
        return self.cutoff > downloaded - _LISTING_DELAY


class _Copy(NamedTuple):
    """A file as it was read. The value is `None` if it was missing, too large, or downloaded too early."""

    value: Any
    is_too_early: bool = False


class EdgarService(Service):
    """One of the SEC's hosts. An answer is the time of the download, and then the compressed file."""

    def __init__(self, host: str, base_url: str | None, contact: str | None) -> None:
        super().__init__(read_base_url(base_url, EDGAR_URL_VARIABLE, host))
        self._contact = contact
        if self.base_url in (WWW, DATA):
            self.base_url, self.pacing_key = host, "sec.gov"  # One limit covers both hosts.

    def headers(self) -> Mapping[str, str]:
        if not _EMAIL.search(self._contact or ""):
            raise ConfigurationError(
                "The SEC asks every program for the email address of the person who runs it. Give yours "
                f"with Edgar(contact=...), with --contact, or in {CONTACT_VARIABLE}."
            )
        return {"user-agent": f"{user_agent(None)} {quote(self._contact or '', safe=' @:/,+<>')}"}

    def accept(self, message: Message, response: Response) -> Answer:
        assert isinstance(message, _Download)
        status, start = response.status or 0, response.content[:8192]
        if status == 429 or _REFUSAL.search(start):
            # Any request during the block would make it longer.
            raise Retry("the SEC refusing this machine's requests for ten minutes", wait=_BLOCK_SECONDS)
        if status == 200 and _APOLOGY.search(start):
            raise Retry("one of the SEC's error pages")
        in_archives = "/Archives/" in message.url
        is_missing = (status == 404 and (in_archives or b"<Code>NoSuchKey<" in start)) or (
            status == 403 and in_archives and b"<Code>AccessDenied<" in start
        )
        if is_missing and not message.may_be_missing:
            raise Retry("a file of EDGAR's being missing")
        if is_missing:
            status, content = _MISSING, b""
        elif status == 200 and in_archives and response.too_large:
            status, content = _TOO_LARGE, b""
        else:
            content = super().accept(message, response).content
        return Answer(status, f"{real_now().isoformat()}\n".encode() + zlib.compress(content, 1))

    def error_for(self, response: Response) -> Exception:
        if response.status == 403:
            return Retry("the SEC refusing the request")
        return super().error_for(response)

    def decode(self, message: Message, answer: Answer) -> _Copy:
        assert isinstance(message, _Download)
        if message.is_shared and message.outdates(answer):
            return _Copy(None, is_too_early=True)
        if answer.status != 200:
            return _Copy(None)
        read = _unpack_once if message.url.endswith(".json") else _unpack
        try:
            return _Copy(read(answer.content.partition(b"\n")[2], message.read))
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Retry("a reply that is not the file that was asked for") from None

    def recall(self, message: Message, answer: Answer, *, offline: bool) -> _Copy:
        assert isinstance(message, _Download)
        if not (offline or message.is_shared) and message.outdates(answer):
            raise Retry("a copy from before the cutoff")
        return self.decode(message, answer)


def _unpack(packed: bytes, read: Callable[[bytes], Any]) -> Any:
    return read(zlib.decompress(packed))


# A backtest reads the same megabytes of JSON at each of its dates.
_unpack_once = lru_cache(maxsize=128)(_unpack)


class Files:
    """EDGAR's files, for one search or fetch."""

    def __init__(self, services: Mapping[str, EdgarService], request: SearchRequest | FetchRequest) -> None:
        self._services = services
        self._request = request
        self.cutoff = request.cutoff.instant

    def get(self, host: str, path: str, read: Callable[[bytes], T]) -> T:
        value: T = self._download(host, path, read, may_be_missing=False)
        return value

    def find(self, host: str, path: str, read: Callable[[bytes], T]) -> T | None:
        """Like `get`, for a file that may not exist."""
        value: T | None = self._download(host, path, read, may_be_missing=True)
        return value

    def _download(self, host: str, path: str, read: Callable[[bytes], Any], *, may_be_missing: bool) -> Any:
        """The first stored copy that was downloaded after the cutoff, or else a new one.

        Copies are numbered and never replaced, so a run for a later date leaves an earlier run's replay as
        it was. A recent day's copy is kept apart, since it is not stored for good.
        """
        request, service, day = self._request, self._services[host], self.cutoff.date()
        is_shared, numbers = is_settled(day), count()
        while True:
            message = _Download(
                "search" if isinstance(request, SearchRequest) else "fetch",
                service.base_url + path,
                day,
                pace=PACE,
                variant=f"copy {next(numbers)}" if is_shared else f"for {request.cutoff}",
                read=read,
                cutoff=self.cutoff,
                may_be_missing=may_be_missing,
                is_shared=is_shared,
            )
            copy: _Copy = request.session.send(service, message)
            if not copy.is_too_early:
                return copy.value


_OPENING, _CLOSING = time(6), time(17, 30)
_PUBLISHING_DELAY = timedelta(minutes=5)
_PUBLISHED_IN_THE_EVENING = re.compile(r"([345]|144|(SC|SCHEDULE) 13[DG])(/A)?")
# Letters to and from the SEC's staff, and drafts, are listed under dates on which they were still private.
_PRIVATE_AT_FIRST = re.compile(r"(CORRESP|UPLOAD|SEC STAFF .*|D[RO]S(LTR)?)(/A)?")


def _new_york() -> ZoneInfo:
    # Not looked up on import, since a bare install may have no time zone database.
    return ZoneInfo("America/New_York")


class Filing(NamedTuple):
    """A row of a company's list of filings."""

    filed: date
    stamp: datetime
    """When EDGAR accepted it. It is marked as UTC, but is often New York's time."""
    accession: str
    form: str
    period: str
    items: str
    document: str

    @property
    def main_document(self) -> str:
        """The name of its main document, or nothing if only its complete text can be read."""
        # The numbered names of 2000 and 2001 are not those of real files.
        is_real = self.document.lower().endswith(READABLE) and not re.fullmatch(r"0\d{3}\.\w+", self.document)
        return self.document if is_real else ""

    def readings(self) -> tuple[datetime, datetime]:
        """When it was accepted if its stamp is in UTC, and the later time if that is New York's."""
        in_utc, in_new_york = self.stamp.astimezone(_new_york()), self.stamp.replace(tzinfo=_new_york())
        if time.min in (in_utc.time(), in_new_york.time()):  # Before mid-2002, only the day was recorded.
            return end_of_day(self.stamp.date()), end_of_day(self.stamp.date())
        return in_utc, in_new_york

    def published(self, accepted: datetime) -> datetime:
        """When it appeared, if it was accepted then and its filing date is the one that EDGAR gave it."""
        opening = datetime.combine(self.filed, _OPENING, _new_york())
        return (max(accepted, opening) + _PUBLISHING_DELAY).astimezone(UTC)

    def surely_published(self, accepted: datetime) -> datetime:
        """Like `published`. An evening's filing waits for the morning, even if it was dated back later."""
        if accepted.time() > _CLOSING and not _PUBLISHED_IN_THE_EVENING.fullmatch(self.form):
            days = {4: 3, 5: 2}.get(accepted.weekday(), 1)
            accepted = datetime.combine(accepted.date() + timedelta(days), _OPENING, _new_york())
        return self.published(accepted)


def end_of_day(day: date) -> datetime:
    return datetime.combine(day, time.max, _new_york())


class _Page(NamedTuple):
    """A file of older filings."""

    last: date
    first: date
    name: str


def _read_filings(content: bytes) -> tuple[list[Filing], list[_Page]]:
    """The filings in one file of a company's list, and the older files that it names, both newest first."""
    reply = json.loads(content)
    listing = reply.get("filings", {"recent": reply})
    names = "filingDate acceptanceDateTime accessionNumber form reportDate items primaryDocument"
    filings = [
        Filing(
            date.fromisoformat(filed),
            datetime.fromisoformat(stamp or filed).replace(tzinfo=UTC),
            *(text or "" for text in rest),
        )
        for filed, stamp, *rest in zip(*(listing["recent"][name] for name in names.split()), strict=True)
    ]
    pages = [
        _Page(date.fromisoformat(page["filingTo"]), date.fromisoformat(page["filingFrom"]), page["name"])
        for page in listing.get("files", [])
    ]
    return sorted(filings, reverse=True), sorted(pages, key=lambda page: page.last, reverse=True)


class Header(NamedTuple):
    """What a filing says of itself, which is as it was on the day."""

    accepted: datetime | None
    was_private: bool
    names: dict[int, str]
    """The name of each party, by CIK."""
    documents: dict[str, str]
    """The type of each document, by file name."""


def _read_header(content: bytes) -> Header:
    """Read a filing's page of headers, or its complete text, which starts with the same lines."""
    text = content.decode(errors="replace")
    text = html.unescape(text) if "&lt;SEC-HEADER&gt;" in text else text
    head = text.partition("<DOCUMENT>")[0]
    if "ACCESSION NUMBER:" not in head:
        raise ValueError("this is no filing")
    stamp = re.search(r"<ACCEPTANCE-DATETIME>(\d{8}(?!0{6})\d{6})", head)
    parties = re.findall(r"COMPANY CONFORMED NAME:(.*)\s+CENTRAL INDEX KEY:\s*(\d+)", head)
    documents = re.findall(r"<TYPE>(.*)\s+<SEQUENCE>.*\s+<FILENAME>(.*)", text)
    return Header(
        datetime.strptime(stamp[1], "%Y%m%d%H%M%S").replace(tzinfo=_new_york()) if stamp else None,
        "<PRIVATE-TO-PUBLIC>" in head,
        {int(cik): name.strip() for name, cik in parties},
        {name.strip(): kind.strip() for kind, name in documents},
    )


class Company:
    """One filer at one instant. Make one for each search or fetch.

    Nothing is taken from the description at the top of its list, since that is today's.
    """

    def __init__(self, files: Files, cik: int) -> None:
        self.files = files
        self.cik = cik
        self.figures_path = f"/api/xbrl/companyfacts/CIK{cik:010}.json"
        listing = files.find(DATA, f"/submissions/CIK{cik:010}.json", _read_filings)
        self._recent, self._pages = listing or ([], [])
        self._seen = {filing.accession: filing for filing in self._recent}
        self._headers: dict[str, Header | None] = {}
        self._stamps_may_be_utc = True

    def filings(self, is_wanted: Callable[[str], object] = bool) -> Iterator[tuple[Filing, datetime]]:
        """Its public filings of the wanted forms, newest first, each with the time when it appeared."""
        for filing in self._listed(self._pages):
            if is_wanted(filing.form) and (published := self._published(filing)):
                yield filing, published

    def filing(self, digits: str) -> tuple[Filing, datetime] | None:
        """The public filing with this accession number. Nothing is asked about one that is not public."""
        year = int(digits[10:12]) + (1900 if digits[10:12] >= "90" else 2000)
        pages = [page for page in self._pages if page.first.year - 1 <= year <= page.last.year + 1]
        filing = next(
            (each for each in self._listed(pages) if each.accession.replace("-", "") == digits), None
        )
        if filing is None or (published := self._published(filing)) is None:
            return None
        if header := self.header(filing):
            published = filing.surely_published(header.accepted) if header.accepted else published
            if header.was_private or published > self.files.cutoff:
                return None
        return filing, published

    def fact_published(self, accession: str, filed: date) -> datetime | None:
        """When a figure appeared, or `None` if it was not yet public."""
        if accession in self._seen:
            return self._published(self._seen[accession])
        return end_of_day(filed) if end_of_day(filed) <= self.files.cutoff else None

    def name_in(self, filing: Filing) -> str:
        header = self.header(filing)
        return (header and header.names.get(self.cik)) or f"CIK {self.cik}"

    def path(self, filing: Filing, document: str = "") -> str:
        """Where one of a filing's documents is. By default, the complete text, which holds them all."""
        folder = f"/Archives/edgar/data/{self.cik}/{filing.accession.replace('-', '')}"
        return f"{folder}/{quote(document or f'{filing.accession}.txt')}"

    def header(self, filing: Filing) -> Header | None:
        if filing.accession not in self._headers:
            page = self.path(filing, f"{filing.accession}-index-headers.html")
            self._headers[filing.accession] = self.files.find(WWW, page, _read_header) or self.files.find(
                WWW, self.path(filing), _read_header
            )
        return self._headers[filing.accession]

    def _listed(self, pages: list[_Page]) -> Iterator[Filing]:
        yield from self._recent
        for page in pages:
            if page.first <= self.files.cutoff.date():
                filings, _ = self.files.get(DATA, f"/submissions/{quote(page.name, safe='')}", _read_filings)
                self._seen.update((filing.accession, filing) for filing in filings)
                yield from filings

    def _published(self, filing: Filing) -> datetime | None:
        """When a filing appeared, or `None` if it was not yet public. In doubt, its header decides."""
        cutoff = self.files.cutoff
        if filing.filed > cutoff.date() or _PRIVATE_AT_FIRST.fullmatch(filing.form):
            return None
        earlier, later = filing.readings()
        if filing.surely_published(later) <= cutoff:
            return filing.published(later)
        if filing.surely_published(earlier) > cutoff or not self._stamps_may_be_utc:
            return None
        header = self.header(filing)
        if header is None or header.accepted is None or header.was_private:
            return None
        # A bank files hundreds of times a day, and the header of each would only say the same.
        self._stamps_may_be_utc = header.accepted != later
        published = filing.surely_published(header.accepted)
        return published if published <= cutoff else None
