"""What a client asks of a source, and the limits on it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Protocol
from urllib.parse import unquote

from backsearch._block import Ledger
from backsearch._cutoff import Cutoff
from backsearch._dates import read_capture_time
from backsearch._errors import InvalidRequestError
from backsearch._support.domains import DomainFilter, host_of

MAX_K = 100
MAX_URL_CHARS = 2_000
_URL_PARTS = re.compile(
    r"(?P<scheme>https?://)(?P<authority>[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)", re.I | re.S
)
_BLANK_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f]")


@dataclass(frozen=True)
class SearchRequest:
    query: str
    cutoff: Cutoff
    k: int
    domains: DomainFilter


@dataclass(frozen=True)
class FetchRequest:
    url: str
    cutoff: Cutoff
    prompt: str | None


Request = SearchRequest | FetchRequest


@dataclass(frozen=True)
class Reply:
    """A source's answer in the shape of the service's protocol, not yet through the gate."""

    body: Mapping[str, Any] | None
    """`None` means "no capture"."""
    cached: bool = False


class Source(Protocol):
    corpora: Sequence[str]
    """The corpora that hits should come from; empty if any will do."""
    is_hosted: bool

    def ask(self, request: Request, ledgers: Sequence[Ledger]) -> Reply: ...

    async def aask(self, request: Request, ledgers: Sequence[Ledger]) -> Reply: ...

    def coverage(self) -> tuple[date, date] | None: ...

    def close(self) -> None: ...


def capture_time_of(document: Mapping[str, Any]) -> datetime | None:
    """When a source's document was captured, or `None` if it has no readable `crawl_date`."""
    try:
        return read_capture_time(document.get("crawl_date"))
    except ValueError:
        return None


def read_k(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= MAX_K:
        raise InvalidRequestError(f"k must be a whole number from 1 to {MAX_K}.")
    return value


def web_url_problem(url: str) -> str | None:
    """Why the hosted service would not take this URL, if it would not."""
    parts = _URL_PARTS.fullmatch(url)
    if parts is None or not host_of(url):
        return "url must be a full address that starts with http:// or https://."
    if len(url) > MAX_URL_CHARS:
        return f"url is too long: the limit is {MAX_URL_CHARS:,} characters."
    if _BLANK_OR_CONTROL.search(url):
        return "url must be one address, with no spaces."
    if "@" in parts["authority"] or "\\" in parts["authority"]:
        return "url must have only a host before its path, with no user name or password."
    return None


def respellings(url: str) -> list[str]:
    """Up to three other spellings of a URL, undoing the slips that models make in copying one."""
    parts = _URL_PARTS.fullmatch(url)
    if parts is None:
        return []
    scheme, authority, path, rest = parts.groups()
    decoded = unquote(path)
    if web_url_problem(scheme + authority + decoded):
        decoded = path
    other_slash = decoded[:-1] if decoded.endswith("/") else decoded + "/"
    other_www = authority[4:] if authority.startswith("www.") else "www." + authority
    spellings = (authority + decoded, authority + other_slash, other_www + decoded)
    candidates = (scheme + spelling + rest for spelling in spellings)
    return [candidate for candidate in candidates if candidate != url and not web_url_problem(candidate)]
