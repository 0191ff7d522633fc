"""What a model reads of a result. Only the fields named here get through, whatever else a source sent."""

from datetime import datetime
from typing import Any

from backsearch._errors import InvalidRequestError
from backsearch._models import Hit, Page, SearchResult

# Some harnesses drop a tool's whole output if it is large.
_MAX_TITLE_CHARS = 200
_MAX_SNIPPET_CHARS = 1_000


def _describe(document: Hit | Page) -> dict[str, Any]:
    facts = {
        "url": document.url,
        "title": _clip(document.title, _MAX_TITLE_CHARS),
        "crawl_date": to_the_second(document.crawl_date),
    }
    if isinstance(document, Hit) and document.publish_date is not None:
        facts["publish_date"] = to_the_second(document.publish_date)
    return facts


def render_search(result: SearchResult) -> dict[str, Any]:
    hits = [{**_describe(hit), "snippet": _clip(hit.snippet, _MAX_SNIPPET_CHARS)} for hit in result.hits]
    shown = {"as_of": str(result.as_of), "hits": hits}
    if result.note:
        shown["note"] = result.note
    return shown


def render_page(page: Page, offset: int, max_chars: int) -> dict[str, Any]:
    text = page.summary or page.text
    if offset and offset >= len(text):
        raise InvalidRequestError(f"offset is past the end of the text, which has {len(text)} characters.")
    end = offset + max_chars
    shown = {"as_of": str(page.as_of), **_describe(page), "text": text[offset:end]}
    if page.summary_kind is not None:
        shown[page.summary_kind] = True
    if end < len(text):
        shown.update(truncated=True, next_offset=end)
    if page.redirect_to is not None:
        shown.update(redirect_to=page.redirect_to, note="This page redirects. Fetch redirect_to to read it.")
    return shown


def to_the_second(utc: datetime) -> str:
    """One format for every time, as `pandas.to_datetime` refuses a list in which only some have fractions."""
    return utc.isoformat()[:19] + "Z"


def _clip(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
