"""Pulling Wikipedia's daily Current events pages as dated news."""

import os
from datetime import date

from backsearch._errors import ConfigurationError
from backsearch._support.progress import ProgressBar
from backsearch.archive._archive import Archive
from backsearch.archive._pull.days import Dates, read_days
from backsearch.archive._pull.destination import Destination, PullReport
from backsearch.archive._pull.progress import announce, format_size
from backsearch.sources import MediaWikiApi

_EARLIEST = date(2001, 1, 15)  # the day that Wikipedia began


def pull_wikipedia_events(
    archive: Archive | str | os.PathLike[str],
    dates: Dates,
    *,
    contact: str | None = None,
    base_url: str | None = None,
    progress: bool = True,
    dry_run: bool = False,
) -> PullReport:
    """Add the items of English Wikipedia's Current events for these days. Needs the `web` extra.

    Each item is a capture, with the links that it cites. It is dated by the revision that it was read from,
    never by the day that it tells of. The same call later goes on where this one stopped, and adds what
    has been written since. The text is licensed under CC BY-SA.

    Args:
        archive: An `Archive`, or its path. A missing file is created.
        dates: One day, a range such as `"2025-01-01..2025-01-31"`, or a pair of its first and last days.
        contact: Your email address, which Wikipedia requires. Default: `BACKSEARCH_CONTACT`.
        base_url: The address of `api.php`. Default: `BACKSEARCH_WIKIPEDIA_URL`, or else English Wikipedia's.
        progress: Whether to print the size of the download, and then a progress bar, to standard error.
        dry_run: Only find the size of the download.
    """
    from backsearch.archive._pull.event_pages import find_pages, new_documents, page_title  # needs the extra

    days = read_days(dates, earliest=_EARLIEST)
    api = MediaWikiApi(contact, base_url=base_url)
    with Destination(archive) as destination:
        pages = find_pages(api, days)
        if not pages:
            raise ConfigurationError(f"The wiki has no Current events page from {days[0]} to {days[-1]}.")
        missing = sorted({*days} - {page.day for page in pages})
        destination.skipped += [f"{page_title(day)}: the wiki has no such page." for day in missing]
        finished = destination.finished_parts()
        wanted = [page for page in pages if page.part_name not in finished]
        size, already_pulled = sum(page.size for page in wanted), len(pages) - len(wanted)
        if progress:
            download = f"{len(wanted):,} of Wikipedia's daily pages, {format_size(size)}"
            announce(f"{download}, and their earlier revisions" if wanted else download, already_pulled)
        if not dry_run:
            with (
                destination.filling("wikipedia-events", days),
                ProgressBar(len(wanted), "page", shown=progress and bool(wanted), extra="archive") as bar,
            ):
                for page in wanted:
                    destination.add_part(page.part_name, new_documents(api, page, destination))
                    bar.advance()
        return destination.report(parts=len(wanted), already_pulled=already_pulled, download_bytes=size)
