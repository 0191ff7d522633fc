"""Pulling Common Crawl's news crawl, CC-NEWS."""

import os
from collections.abc import Iterable
from datetime import date

from backsearch._support.options import read_base_url, read_count, read_seconds
from backsearch._support.progress import ProgressBar
from backsearch.archive._archive import Archive
from backsearch.archive._ingest import domain_filter
from backsearch.archive._pull.days import Dates, read_days
from backsearch.archive._pull.destination import Destination, PullReport
from backsearch.archive._pull.progress import announce, format_size

_BASE_URL = "https://data.commoncrawl.org"
_URL_VARIABLE = "BACKSEARCH_COMMON_CRAWL_URL"
_EARLIEST = date(2016, 8, 1)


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
    # These load an HTTP client and the text extractor, which other uses of an archive do not need.
    from backsearch.archive._pull.cc_files import list_files, total_size
    from backsearch.archive._pull.cc_stream import CrawlStream
    from backsearch.archive._pull.download import Downloader
    from backsearch.archive._pull.workers import Workers

    days = read_days(dates, earliest=_EARLIEST)
    domains = domain_filter(allowed_domains, blocked_domains)
    worker_count = (os.cpu_count() or 1) if workers is None else read_count(workers, "workers")
    retry_timeout = read_seconds(retry_timeout, "retry_timeout", may_be_zero=True)
    with (
        Destination(archive) as destination,
        Downloader(read_base_url(base_url, _URL_VARIABLE, _BASE_URL), contact, retry_timeout) as server,
        Workers(worker_count) as pool,
    ):
        files = list_files(server, days[0], days[-1])
        finished = destination.finished_parts()
        wanted = [file for file in files if not file.is_among(finished, domains)]
        size, already_pulled = total_size(server, wanted), len(files) - len(wanted)
        if progress:
            stated = f"about {format_size(size)}" if size or not wanted else "of unknown size"
            announce(f"{len(wanted):,} of Common Crawl's files, {stated}", already_pulled)
        if not dry_run:
            with (
                destination.filling("cc-news", days),
                ProgressBar(size, "B", shown=progress and bool(wanted), extra="archive") as bar,
            ):
                CrawlStream(server, pool, domains, destination, bar.advance).add_files(wanted)
        return destination.report(parts=len(wanted), already_pulled=already_pulled, download_bytes=size)
