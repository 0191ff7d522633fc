"""Which of Common Crawl's news files hold the pages of some days.

A file's name has the time at which the crawler began it, and it then fills for some hours.
"""

import re
from collections.abc import Set
from dataclasses import dataclass, replace
from datetime import date, timedelta
from hashlib import sha256
from statistics import mean

from backsearch._errors import ConfigurationError, RowError, ServiceUnavailableError
from backsearch._rows import decompressed
from backsearch._support.domains import DomainFilter
from backsearch.archive._pull.download import Downloader, NotFound

_PATH = re.compile(r"crawl-data/CC-NEWS/\d{4}/\d\d/CC-NEWS-(?P<day>\d{8})\d{6}-\d+\.warc\.gz", re.ASCII)
_MOST_FILES_MEASURED = 20
_MAX_LISTING_BYTES = 10_000_000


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


def list_files(server: Downloader, first: date, last: date) -> list[CrawlFile]:
    """The files begun on these days, after the last one of the day before, which runs on into them."""
    day_before = first - timedelta(days=1)
    months = {(day_before + timedelta(days=n)).replace(day=1) for n in range((last - day_before).days + 1)}
    listed: list[CrawlFile] = []
    for month in sorted(months):
        try:
            listed += _month_files(server, month)
        except NotFound:
            if month >= first.replace(day=1):
                raise
    earlier = [replace(file, first_day=first) for file in listed if file.begun == day_before]
    files = earlier[-1:] + [file for file in listed if first <= file.begun <= last]
    if not files:
        raise ConfigurationError(f"Common Crawl lists no news file from {first} to {last}.")
    return [*files[:-1], replace(files[-1], last_day=last)]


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
