"""The daily pages of Wikipedia's Current events, and the documents in their history."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple, TypeVar

from backsearch._dates import MONTH_NAMES
from backsearch._errors import ServiceUnavailableError
from backsearch.archive._pull.destination import Destination
from backsearch.archive._pull.event_items import read_items
from backsearch.sources import MediaWikiApi

T = TypeVar("T")

_MOST_PER_REQUEST = 50
# Vandalism is usually reverted sooner than this, and must not stay in the archive.
_SETTLED_AFTER = timedelta(hours=1)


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
