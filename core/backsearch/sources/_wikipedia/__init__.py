"""Wikipedia as a source: its API, its page history, and its wikitext."""

from backsearch.sources._wikipedia.api import MediaWikiApi
from backsearch.sources._wikipedia.source import Wikipedia

__all__ = ["MediaWikiApi", "Wikipedia", "render_wikitext"]


def render_wikitext(wikitext: str) -> str:
    """Wikitext as plain text. The `web` extra is loaded on first use."""
    from backsearch.sources._wikipedia.wikitext import render

    return render(wikitext)
