"""The title and text of a web page, from its bytes. Importing this module needs the `archive` extra."""

import warnings

from backsearch._support.extras import requires_extra

with requires_extra("archive"), warnings.catch_warnings():
    warnings.filterwarnings("ignore", "SOCKS support")  # from trafilatura's downloader, which is not used
    import trafilatura
    from w3lib.encoding import html_to_unicode

MAX_PAGE_BYTES = 20_000_000
_MAX_TITLE_CHARS = 10_000


def media_type(content_type: str | None) -> str:
    """The type that a Content-Type header names. A page without one is taken for HTML."""
    return (content_type or "").partition(";")[0].strip().lower() or "text/html"


def is_page(content_type: str | None) -> bool:
    """Whether `extract_page` reads this type: HTML and plain text, but not images or PDF."""
    return media_type(content_type) in ("text/html", "application/xhtml+xml", "text/plain")


def extract_page(body: bytes, content_type: str | None) -> tuple[str, str]:
    """The title and the main text of a page, decoded as a browser would. Either may be empty.

    Args:
        body: The page's bytes, with any Content-Encoding already undone.
        content_type: Its Content-Type header. A type that is no page gives two empty strings.
    """
    if not is_page(content_type):
        return "", ""
    _, page = html_to_unicode(content_type, body)
    if media_type(content_type) == "text/plain":
        return "", page
    tree = trafilatura.load_html(page)
    if tree is None:
        return "", ""
    title = " ".join((tree.findtext(".//title") or "").split())[:_MAX_TITLE_CHARS]
    return title, trafilatura.extract(tree, include_comments=False) or ""
