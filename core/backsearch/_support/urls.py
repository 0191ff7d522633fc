"""Web addresses: which can be fetched, and the other spellings of one."""

import re
from urllib.parse import unquote

from backsearch._support.domains import host_of

MAX_URL_CHARS = 2_000
_URL_PARTS = re.compile(
    r"(?P<scheme>https?://)(?P<authority>[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)", re.I | re.S
)
_BLANK_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f]")


def web_url_problem(url: str) -> str | None:
    """Why this is not a web address that a service would take, or `None` if it is one."""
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
