"""The tools as a model is told of them, in the words of the client's sources."""

from collections.abc import Callable
from typing import cast

from backsearch._client import BackSearchClient
from backsearch.sources import Hosted


class _Description:
    def __init__(self, describe: Callable[[BackSearchClient | None], str]) -> None:
        self._describe = describe

    def __get__(self, tool: object, kind: object = None) -> str:
        return self._describe(getattr(tool, "client", None))


def described_by(describe: Callable[[BackSearchClient | None], str]) -> str:
    """A `description` attribute that follows a tool's client. On the class, it is the hosted service's."""
    return cast(str, _Description(describe))


def describe_search(client: BackSearchClient | None) -> str:
    return (
        f"Search {_phrase(client, 'can_search')} as it stood on the current date. Returns JSON: the date "
        "used (as_of) and hits with url, title, crawl_date and snippet. No hits does not mean that nothing "
        "happened: read the note, if there is one."
    )


def describe_fetch(client: BackSearchClient | None) -> str:
    phrase = _phrase(client, "can_fetch")
    advice = (
        "Use a URL that a search returned." if client is None or client.can_search else "Give a full URL."
    )
    return (
        f"Read a page from {'the archive' if phrase == Hosted.description else phrase} as it stood on the "
        f"current date. {advice} Returns JSON with the page's text; if it is truncated, call again with "
        "offset set to next_offset."
    )


def _phrase(client: BackSearchClient | None, ability: str) -> str:
    if client is None:
        return Hosted.description
    phrases = (source.description for source in client.sources if getattr(source, ability))
    return " and ".join(dict.fromkeys(phrases))
