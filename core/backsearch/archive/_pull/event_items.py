"""The news items in the wikitext of one day of Wikipedia's Current events.

A day has headings, and under each a list. An item is a bullet that cites a link, and the bullets above it
name its story:

    '''Business and economy'''
    *[[Port strike]]
    **The port reopens. [https://news.example/port (''The Example Post'')]
"""

import re
from collections import Counter
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from backsearch._support.extras import requires_extra
from backsearch.sources import render_wikitext

with requires_extra("web"):
    import mwparserfromhell
    from mwparserfromhell.nodes import ExternalLink, Text

_START = "All news items below this line"
_END = "All news items above this line"
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_HEADING = re.compile(r"(?:;|'''|==)")
_BULLET = re.compile(r"(\*+)(.*)")
# What surrounds the cited links at the end of an item. The braces close the template around the day.
_AROUND_LINKS = " \t()[],;.}'"
_MAX_TITLE_CHARS = 500


class Item(NamedTuple):
    key: str
    """Tells the item from the day's others, and stays the same when it is reworded."""
    title: str
    text: str


def read_items(wikitext: str) -> list[Item]:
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
            items.append(Item(key, title, "\n".join([sentence, *sources])))
    return items


def _news_lines(wikitext: str) -> list[str]:
    """The lines between the page's two marker comments. Some pages lack either."""
    if _START in wikitext:
        wikitext = wikitext.partition(_START)[2].partition("-->")[2]
    return [line.strip() for line in _COMMENT.sub("", wikitext.partition(_END)[0]).splitlines()]


@lru_cache(maxsize=1024)  # most lines are the same from one revision to the next
def _read_bullet(wikitext: str) -> tuple[str, tuple[tuple[str, str], ...]]:
    """A bullet's text without its closing citations, and the URL and outlet of each link."""
    code = mwparserfromhell.parse(wikitext, skip_style_tags=True)
    links = {
        str(link.url): _plain(str(link.title or "")).strip("() ") for link in code.filter_external_links()
    }
    nodes, end = code.nodes, len(code.nodes)
    for index in reversed(range(end)):
        if isinstance(nodes[index], ExternalLink):
            end = index
        elif not isinstance(nodes[index], Text) or nodes[index].strip(_AROUND_LINKS):
            break
    sentence = _plain("".join(map(str, nodes[:end]))).rstrip(" (,")
    return sentence, tuple(links.items())


def _plain(wikitext: str) -> str:
    return " ".join(render_wikitext(wikitext).split())
