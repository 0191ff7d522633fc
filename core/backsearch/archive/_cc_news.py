"""Pulling Common Crawl's news crawl, CC-NEWS.

A file's name has the time at which the crawler began it, and it then fills for some hours.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, timedelta
from hashlib import sha256
from statistics import mean
from typing import TYPE_CHECKING

from backsearch._dates import read_capture_time
from backsearch._errors import ConfigurationError, RowError, ServiceUnavailableError
from backsearch._rows import decompressed
from backsearch._support.domains import DomainFilter
from backsearch._support.options import read_base_url, read_count, read_seconds
from backsearch._support.progress import progress_bar
from backsearch.archive._archive import Archive
from backsearch.archive._download import Downloader
from backsearch.archive._ingest import FILTERED, NO_PAGE, RawPage, domain_filter
from backsearch.archive._pull import Dates, Destination, PullReport, announce, format_size, read_days

if TYPE_CHECKING:
    from backsearch.archive._warc import Workers

_BASE_URL = "https://data.commoncrawl.org"
_URL_VARIABLE = "BACKSEARCH_COMMON_CRAWL_URL"
_EARLIEST = date(2016, 8, 1)
_DAY = timedelta(days=1)

_PATH = re.compile(r"crawl-data/CC-NEWS/\d{4}/\d\d/CC-NEWS-(?P<day>\d{8})\d{6}-\d+\.warc\.gz", re.ASCII)
_MOST_FILES_MEASURED = 20
_MAX_LISTING_BYTES = 10_000_000


def pull_cc_news(
    archive: Archive | str | os.PathLike[str],
    dates: Dates,
    *,
    allowed_domains: Iterable[str] | None = None,
    blocked_domains: Iterable[str] | None = None,
    contact: str | None = None,
    base_url: str | None = None,
    workers: int | None = None,
    retry_timeout: float = 300,
    progress: bool = True,
    dry_run: bool = False,
) -> PullReport:
    """Add the news pages that Common Crawl fetched on these days, each dated by its fetch.

    A day is about 10 GB or more, all of which is downloaded whatever the domain lists. Nothing but the
    archive is written to disk. If a pull is stopped, the same call goes on with the unfinished file.

    Args:
        archive: An `Archive`, or its path. A missing file is created.
        dates: UTC days: one day, a range such as `"2025-01-01..2025-01-07"`, or a pair of its first and last.
        allowed_domains: Add only pages from these domains and their subdomains.
        blocked_domains: Leave out pages from these domains and their subdomains.
        contact: Your email address, sent in the User-Agent header. Default: `BACKSEARCH_CONTACT`, or none.
        base_url: The address under which `crawl-data/` lies, if you use a mirror. Default:
            `BACKSEARCH_COMMON_CRAWL_URL`, or else Common Crawl's own.
        workers: How many processes extract text. Default: one for each core.
        retry_timeout: How many seconds to keep trying while the server is busy or cannot be reached.
        progress: Whether to print the size of the download, and then a progress bar, to standard error.
        dry_run: Only find the size of the download.
    """
    from backsearch.archive._warc import Workers  # slow to import, and not needed for a search

    days = read_days(dates, earliest=_EARLIEST)
    domains = domain_filter(allowed_domains, blocked_domains)
    worker_count = (os.cpu_count() or 1) if workers is None else read_count(workers, "workers")
    retry_timeout = read_seconds(retry_timeout, "retry_timeout", may_be_zero=True)
    base_url = read_base_url(base_url, _URL_VARIABLE, _BASE_URL)
    with (
        closing(Destination(archive)) as destination,
        closing(Downloader(base_url, contact, retry_timeout)) as server,
        closing(Workers(worker_count)) as pool,
    ):
        listing = Listing(server, days[0], days[-1])
        files, covered = listing.files(), [day for day in days if listing.is_whole(day)]
        finished = destination.finished_parts()
        wanted = [file for file in files if not file.is_among(finished, domains)]
        size, already_pulled = total_size(server, wanted), len(files) - len(wanted)
        if progress:
            stated = f"about {format_size(size)}" if size or not wanted else "of unknown size"
            announce(f"{len(wanted):,} of Common Crawl's files, {stated}", already_pulled)
        unlisted = sorted({*days} - {*covered})
        if unlisted:
            destination.skipped.append(
                f"{unlisted[0]}: Common Crawl does not yet list all of this day's files, so it cannot be "
                "searched. Run the same pull again later."
            )
        if not dry_run:
            lacking = unlisted + [day for day in days if wanted and day >= wanted[0].begun]
            with (
                destination.filling("cc-news", lacking=lacking, covered=covered),
                progress_bar(size, "B", shown=progress and bool(wanted), extra="archive") as advance,
            ):
                CrawlStream(server, pool, domains, destination, advance).add_files(wanted)
        return destination.report(
            parts=len(wanted),
            already_pulled=already_pulled,
            download_bytes=size,
            unfinished_from=min(unlisted, default=None),
        )


@dataclass(frozen=True)
class CrawlFile:
    """One WARC file, and the days of it that are wanted."""

    path: str
    begun: date
    first_day: date = date.min
    last_day: date = date.max

    def part_name(self, domains: DomainFilter) -> str:
        """Its name in the archive's record. A pull that wants other pages of it has another name."""
        name = self.path
        if (self.first_day, self.last_day) != (date.min, date.max):
            name += f" days={self.first_day}..{self.last_day}"
        if domains.allowed or domains.blocked:
            name += f" domains={sha256(repr((domains.allowed, domains.blocked)).encode()).hexdigest()[:16]}"
        return name

    def is_among(self, finished: Set[str], domains: DomainFilter) -> bool:
        """Whether an earlier pull took these pages, perhaps along with other days or domains."""
        return any(
            file.part_name(lists) in finished
            for file in (self, CrawlFile(self.path, self.begun))
            for lists in (domains, DomainFilter())
        )


class Listing:
    """Common Crawl's monthly lists of files, for a range of days and the day on either side of it."""

    def __init__(self, server: Downloader, first: date, last: date) -> None:
        self._first, self._last = first, last
        start = max(first - _DAY, _EARLIEST)
        months = sorted({(start + n * _DAY).replace(day=1) for n in range((last - start).days + 2)})
        self._files: list[CrawlFile] = []
        for month in months:
            try:
                self._files += _month_files(server, month)
            except ServiceUnavailableError as error:
                if error.status != 404 or month <= last:  # a later month may not have begun
                    raise
        self._ends = {file.begun.replace(day=1): file.begun for file in self._files}

    def files(self) -> list[CrawlFile]:
        """The files begun on these days, after the last one of the day before, which runs on into them."""
        first, last = self._first, self._last
        earlier = [replace(file, first_day=first) for file in self._files if file.begun == first - _DAY]
        files = earlier[-1:] + [file for file in self._files if first <= file.begun <= last]
        if not files:
            raise ConfigurationError(f"Common Crawl lists no news file from {first} to {last}.")
        return [*files[:-1], replace(files[-1], last_day=last)]

    def is_whole(self, day: date) -> bool:
        """A list grows as the crawl goes on, so only a file of a later day shows that a day has no more."""
        return all(self._reaches(each) for each in (max(day - _DAY, _EARLIEST), day, day + _DAY))

    def _reaches(self, day: date) -> bool:
        return self._ends.get(day.replace(day=1), date.min) >= day


def total_size(server: Downloader, files: list[CrawlFile]) -> int:
    """The bytes to download, or 0 if unknown. Each size costs a request, so a long list is sampled."""
    sample = files[:: len(files) // (_MOST_FILES_MEASURED + 1) + 1]
    sizes = [size for file in sample if (size := server.size(file.path)) is not None]
    return round(mean(sizes) * len(files)) if sizes else 0


def _month_files(server: Downloader, month: date) -> list[CrawlFile]:
    path = f"crawl-data/CC-NEWS/{month:%Y/%m}/warc.paths.gz"
    try:
        with server.open(path) as packed, decompressed(packed, path) as stream:
            lines = stream.read(_MAX_LISTING_BYTES).decode(errors="replace").split()
        found = [match for line in sorted(set(lines)) if (match := _PATH.fullmatch(line))]
        files = [CrawlFile(match[0], date.fromisoformat(match["day"])) for match in found]
    except (RowError, ValueError):
        files = []
    if not files:
        raise ServiceUnavailableError(f"The server's {path} is not a list of news files.")
    return files


@dataclass(frozen=True)
class CrawlStream:
    """The parts of one pull. `advance` is told how many bytes have arrived."""

    server: Downloader
    workers: "Workers"
    domains: DomainFilter
    destination: Destination
    advance: Callable[[int], object]

    def add_files(self, files: list[CrawlFile]) -> None:
        # A file that is damaged on the server must not keep the later ones out for good.
        damaged = []
        for file in files:
            try:
                self.destination.add_part(file.part_name(self.domains), self._documents(file))
            except RowError as error:
                damaged.append(error)
        if damaged:
            raise ServiceUnavailableError(
                f"{len(damaged):,} of {len(files):,} files could not be read to the end. The others were "
                f"added, and the same pull tries these again. The first: {damaged[0]}"
            )

    def _documents(self, file: CrawlFile) -> Iterator[object]:
        for item in self.workers.extract(self._pages(file)):
            if isinstance(item, RowError):
                self.destination.skipped.append(str(item))
            elif item.document is not NO_PAGE:
                yield item.document

    def _pages(self, file: CrawlFile) -> Iterator[RawPage]:
        from backsearch.archive._warc import warc_records

        with self.server.open(file.path, self.advance) as packed, decompressed(packed, file.path) as stream:
            if not stream.peek().startswith(b"WARC/"):
                raise RowError(f"{file.path} is not a WARC file.")
            for record in warc_records(stream, file.path, self.domains):
                if isinstance(record, RowError):
                    self.destination.skipped.append(str(record))
                elif not isinstance(record, RawPage):
                    self.destination.filtered += record.document is FILTERED
                elif _is_on_wanted_day(record, file):
                    yield record


def _is_on_wanted_day(page: RawPage, file: CrawlFile) -> bool:
    try:
        fetched = read_capture_time(page.crawl_date)
    except ValueError:
        fetched = None
    # A page with no readable date goes on to the archive, which reports it.
    return fetched is None or file.first_day <= fetched.date() <= file.last_day
