"""Wikipedia as a source: its API, its page history, and its wikitext."""


def render_wikitext(wikitext: str) -> str:
    """Wikitext as plain text. The `web` extra is loaded on first use."""
    from backsearch.sources._wikipedia.wikitext import render

    return render(wikitext)
