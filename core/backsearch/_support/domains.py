"""Web addresses: domain lists, which URLs can be fetched, and the other spellings of a URL."""

import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self
from urllib.parse import unquote, urlsplit

from backsearch._errors import InvalidRequestError

MAX_DOMAINS = 500
_DOMAIN = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_USUAL_ENDING = re.compile(r"com|org|net|gov|edu|mil|int|[a-z]{2}")
_AUTHORITY = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.-]*://[^/\\?#]*")


def host_of(url: str) -> str:
    """A URL's host in lower-case ASCII, or an empty string if it has none."""
    authority = _AUTHORITY.match(url)
    return _host_of_authority(authority[0].strip()) if authority else ""


@lru_cache(maxsize=4096)
def _host_of_authority(authority: str) -> str:
    try:
        host = (urlsplit(authority).hostname or "").rstrip(".")
        return host if host.isascii() else host.encode("idna").decode()
    except ValueError:
        return ""


def within(host: str, domains: Iterable[str]) -> bool:
    """Whether a host is one of the domains or a subdomain of one."""
    return any(host == domain or host.endswith("." + domain) for domain in domains)


def _read_domain(value: object) -> str:
    text = value.strip().lstrip("*.") if isinstance(value, str) else ""
    host = host_of(text if "://" in text else "https://" + text.removeprefix("site:"))
    if len(host) > 253 or not _DOMAIN.fullmatch(host):
        raise InvalidRequestError(f"{reprlib.repr(value)} is not a domain. Write it like example.com.")
    return host.removeprefix("www.") if host.count(".") > 1 else host


def _as_list(values: Iterable[str] | None) -> list[str]:
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _read_domains(values: Iterable[str] | None) -> tuple[str, ...]:
    domains = sorted({_read_domain(value) for value in _as_list(values)})
    if len(domains) > MAX_DOMAINS:
        raise InvalidRequestError(f"A domain list may hold {MAX_DOMAINS} domains at most.")
    return tuple(domains)


def _advice_for_name(name: str) -> str:
    ending = name.strip(". ").lower()
    if _USUAL_ENDING.fullmatch(ending):
        advice = f"for every site with that ending, '.{ending}'"
    else:
        advice = "leave it out: domain lists choose sites, and cannot filter by topic, company or person"
    return f"{reprlib.repr(name)} is a name. Give a domain, like example.com, or {advice}."


@dataclass(frozen=True)
class DomainFilter:
    """Allowed and blocked domains, subdomains included. With no allowed domain, all others pass."""

    allowed: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()

    @classmethod
    def parse(cls, allowed: Iterable[str] | None, blocked: Iterable[str] | None) -> Self:
        """Read one party's lists, where a URL or a `www.` form stands for its domain."""
        wanted, unwanted = _read_domains(allowed), _read_domains(blocked)
        left = tuple(domain for domain in wanted if not within(domain, unwanted))
        if wanted and not left:
            raise InvalidRequestError(
                "blocked_domains blocks every domain in allowed_domains, which leaves nothing to search. "
                "Leave one of the lists out."
            )
        return cls(left, unwanted)

    @classmethod
    def given(cls, allowed: Iterable[str] | None, blocked: Iterable[str] | None) -> Self:
        """`parse`, for lists that a person or a model wrote. A site's name would silently match nothing."""
        if allowed is None and blocked is None:
            return cls()
        lists = _as_list(allowed), _as_list(blocked)
        for value in (*lists[0], *lists[1]):
            if isinstance(value, str) and "." not in value.rstrip(". ") and "://" not in value:
                raise InvalidRequestError(_advice_for_name(value))
        return cls.parse(*lists)

    def as_arguments(self) -> dict[str, list[str]]:
        """The keyword arguments that give this filter to the client. An empty list is left out."""
        lists = {
            "allowed_domains": self.allowed,
            "blocked_domains": self._exceptions() if self.allowed else self.blocked,
        }
        return {
            name: [d if "." in d else f".{d}" for d in domains] for name, domains in lists.items() if domains
        }

    def _exceptions(self) -> tuple[str, ...]:
        """The blocked domains that lie inside an allowed one."""
        return tuple(d for d in self.blocked if d not in self.allowed and within(d, self.allowed))

    def admits_host(self, host: str) -> bool:
        return (not self.allowed or within(host, self.allowed)) and not within(host, self.blocked)

    def admits(self, url: str) -> bool:
        return not (self.allowed or self.blocked) or self.admits_host(host_of(url))

    def narrowed_by(self, other: "DomainFilter") -> "DomainFilter":
        """The filter that admits what both admit. Raises if that is nothing."""
        wanted = {*self.allowed, *other.allowed}
        allowed = sorted(d for d in wanted if self.admits_host(d) and other.admits_host(d))
        if wanted and not allowed:
            advice = f"Choose from: {', '.join(self.allowed[:10])}" if self.allowed else "Choose others"
            raise InvalidRequestError(f"That leaves no domain that may be searched. {advice}.")
        return DomainFilter(tuple(allowed), tuple(sorted({*self.blocked, *other.blocked})))


MAX_URL_CHARS = 2_000
_URL_PARTS = re.compile(
    r"(?P<scheme>https?://)(?P<authority>[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)", re.I | re.S
)
_STARTS_WITH_HOST = re.compile(r"(?://)?(?:[\w-]+\.)+[^\W\d_][\w-]+(?::\d+)?(?:[/?#]|$)")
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


def with_scheme(url: str) -> str:
    """An address such as example.com/page with `https://` before it. Anything else stays as it is."""
    full = "https://" + url.removeprefix("//")
    return full if _STARTS_WITH_HOST.match(url) and not web_url_problem(full) else url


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


def page_key(url: str) -> str:
    """Return the same text for every way in which an HTTP library may spell this address when it sends it."""
    parts = _URL_PARTS.fullmatch(url.strip().partition("#")[0])
    if parts is None:
        return url
    port = re.search(r":(?!(80|443)$)\d+$", parts["authority"])
    return host_of(url) + (port[0] if port else "") + unquote(parts["path"].rstrip("/") + parts["rest"])
