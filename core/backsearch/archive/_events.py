"""Pulling Wikipedia's daily Current events pages as dated news.

A day has headings, and under each a list. An item is a bullet that cites a link, and the bullets above it
name its story:

    '''Business and economy'''
    *[[Port strike]]
    **The port reopens. [https://news.example/port (''The Example Post'')]
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple, TypeVar

from backsearch._dates import MONTH_NAMES
from backsearch._errors import ConfigurationError, PageUnavailableError, ServiceUnavailableError
from backsearch._support.progress import progress_bar
from backsearch.archive._archive import Archive
from backsearch.archive._pull import Dates, Destination, PullReport, announce, format_size, read_days
from backsearch.sources import MediaWikiApi, render_wikitext

_EARLIEST = date(2001, 1, 15)  # the day that Wikipedia began

T = TypeVar("T")

_MOST_PER_REQUEST = 50
# Vandalism is usually reverted sooner than this, and must not stay in the archive.
_SETTLED_AFTER = timedelta(hours=1)

_START = "All news items below this line"
_END = "All news items above this line"
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_HEADING = re.compile(r"(?:;|'''|==)")
_BULLET = re.compile(r"(\*+)(.*)")
# What surrounds the cited links at the end of an item. The braces close the template around the day.
_AROUND_LINKS = " \t()[],;.}'"
_LINK = re.compile(
    r"\[(?P<url>(?:https?:|ftp:)?//[^\s\[\]<>\"]++)(?P<outlet>(?:[^\[\]]|\[\[[^\[\]]*+\]\])*+)\]"
    r"|\b(?P<bare_url>(?:https?|ftp)://[^\s\[\]<>\"|{}]*[^\s\[\]<>\"|{}.,;:!?)'])",
    re.IGNORECASE,
)
_MAX_TITLE_CHARS = 500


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
    days = read_days(dates, earliest=_EARLIEST)
    api = MediaWikiApi(contact, base_url=base_url)
    with closing(Destination(archive)) as destination:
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
            # A day that was pulled before stays as searchable as it was while its later edits come in.
            known = {name.partition(" ")[0] for name in finished}
            lacking = [page.day for page in wanted if page.url not in known]
            bar = progress_bar(len(wanted), "page", shown=progress and bool(wanted), extra="archive")
            with destination.filling("wikipedia-events", lacking=lacking, covered=days), bar as advance:
                for page in wanted:
                    destination.add_part(page.part_name, new_documents(api, page, destination))
                    advance()
        return destination.report(parts=len(wanted), already_pulled=already_pulled, download_bytes=size)


class DayPage(NamedTuple):
    day: date
    id: int
    url: str
    latest_revision: int
    size: int

    @property
    def part_name(self) -> str:
        """Its name in the archive's record, which changes when the page is edited."""
        return f"{self.url} revision={self.latest_revision}"


def page_title(day: date) -> str:
    return f"Portal:Current events/{day.year} {MONTH_NAMES[day.month - 1].title()} {day.day}"


def find_pages(api: MediaWikiApi, days: list[date]) -> list[DayPage]:
    """The pages of those days that have one."""
    pages = []
    for batch in _in_batches(days):
        reply = api.query(prop="info", titles="|".join(map(page_title, batch)))
        found = {page.get("title"): page for page in reply.get("pages", [])}
        for day in batch:
            if (page := found.get(page_title(day))) is None:
                raise ServiceUnavailableError(f"The wiki's reply says nothing about {page_title(day)}.")
            if not page.get("missing"):
                url = api.article_url(page["title"])
                pages.append(DayPage(day, page["pageid"], url, page["lastrevid"], page["length"]))
    return pages


def new_documents(api: MediaWikiApi, page: DayPage, destination: Destination) -> Iterator[object]:
    """Each item when it first appears, and again whenever its text changes."""
    versions: defaultdict[str, list[tuple[datetime, str]]] = defaultdict(list)
    for url, crawled, text in destination.captures_under(f"{page.url}#"):
        versions[url].append((crawled, text))
    for edited, wikitext in _revisions(api, page):
        for item in read_items(wikitext):
            url = f"{page.url}#{item.key}"
            _, text_then = max((each for each in versions[url] if each[0] <= edited), default=(None, None))
            if item.text != text_then:
                versions[url].append((edited, item.text))
                dates = {"crawl_date": edited, "publish_date": page.day}
                yield {"url": url, "title": item.title, "text": item.text, **dates}


def _revisions(api: MediaWikiApi, page: DayPage) -> Iterator[tuple[datetime, str]]:
    """The time and wikitext of each revision that stood for an hour or ended a UTC day, oldest first."""
    replies = api.batches(
        prop="revisions", pageids=page.id, rvdir="newer", rvlimit="max", rvprop="ids|timestamp"
    )
    history = [
        (datetime.fromisoformat(edit["timestamp"]), edit["revid"])
        for reply in replies
        for found in reply.get("pages", [])
        for edit in found.get("revisions", [])
    ]
    if not history:
        raise ServiceUnavailableError(f"The wiki gave no revision of {page_title(page.day)}.")
    settled = [
        (edited, revision)
        for (edited, revision), (replaced, _) in pairwise(history)
        if replaced - edited >= _SETTLED_AFTER or replaced.date() != edited.date()
    ]
    for batch in _in_batches([*settled, history[-1]]):
        revids = "|".join(str(revision) for _, revision in batch)
        texts = {
            edit["revid"]: edit["slots"]["main"].get("content", "")  # a hidden revision has none
            for reply in api.batches(prop="revisions", revids=revids, rvprop="ids|content", rvslots="main")
            for found in reply.get("pages", [])
            for edit in found.get("revisions", [])
        }
        for edited, revision in batch:
            if revision not in texts:
                raise ServiceUnavailableError(f"The wiki left out a revision of {page_title(page.day)}.")
            yield edited, texts[revision]


def _in_batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    return (values[at : at + _MOST_PER_REQUEST] for at in range(0, len(values), _MOST_PER_REQUEST))


class NewsItem(NamedTuple):
    key: str
    """Tells the item from the day's others, and stays the same when it is reworded."""
    title: str
    text: str


def read_items(wikitext: str) -> list[NewsItem]:
    """The items of one revision, in order."""
    items = []
    heading = ""
    stories: dict[int, str] = {}
    times_cited: Counter[str] = Counter()
    for line in _news_lines(wikitext):
        bullet = _BULLET.match(line)
        if bullet is None:
            if _HEADING.match(line):
                heading, stories = _plain(line.strip(";=")), {}
            continue
        depth = len(bullet[1])
        stories = {level: story for level, story in stories.items() if level < depth}
        sentence, links = _read_bullet(bullet[2])
        if not links:
            stories[depth] = sentence
        elif sentence:
            first_url = links[0][0]
            times_cited[first_url] += 1
            key = sha256(f"{times_cited[first_url]} {first_url}".encode()).hexdigest()[:10]
            title = ": ".join(filter(None, [heading, *stories.values()]))[:_MAX_TITLE_CHARS]
            sources = (f"Source: {outlet} {url}" if outlet else f"Source: {url}" for url, outlet in links)
            items.append(NewsItem(key, title, "\n".join([sentence, *sources])))
    return items


def _news_lines(wikitext: str) -> list[str]:
    """The lines between the page's two marker comments. Some pages lack either."""
    if _START in wikitext:
        wikitext = wikitext.partition(_START)[2].partition("-->")[2]
    return [line.strip() for line in _COMMENT.sub("", wikitext.partition(_END)[0]).splitlines()]


@lru_cache(maxsize=1024)  # most lines are the same from one revision to the next
def _read_bullet(wikitext: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    """A bullet's text without its closing citations, and the URL and outlet of each link."""
    links = {}
    closing_links_start = position = 0
    for link in _LINK.finditer(wikitext):
        links[link["url"] or link["bare_url"]] = _plain(link["outlet"] or "").strip("() ")
        if not position or wikitext[position : link.start()].strip(_AROUND_LINKS):
            closing_links_start = link.start()
        position = link.end()
    ends_in_links = position and not wikitext[position:].strip(_AROUND_LINKS)
    sentence = _plain(wikitext[:closing_links_start] if ends_in_links else wikitext).rstrip(" (,")
    return sentence, tuple(links.items())


def _plain(wikitext: str) -> str:
    try:
        return " ".join(render_wikitext(wikitext).split())
    except PageUnavailableError:
        return ""  # Only vandalism makes one line so large, and it would stop every pull of its day.
