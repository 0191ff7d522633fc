"""Checking the arguments of an archive's methods."""

import reprlib
from collections.abc import Iterable

from backsearch._block.dates import require_within_block
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._errors import InvalidRequestError, MissingCutoffError
from backsearch._support.domains import DomainFilter, host_of
from backsearch._support.options import read_days, read_text
from backsearch.sources import SearchRequest


def read_cutoff(as_of: CutoffLike | None) -> Cutoff:
    if as_of is None:
        raise MissingCutoffError("No cutoff date is set. Pass as_of=.")
    cutoff = Cutoff.parse(as_of)
    require_within_block(cutoff)
    return cutoff


def read_search(
    query: str,
    cutoff: Cutoff,
    k: int = 5,
    allowed_domains: Iterable[str] | None = None,
    blocked_domains: Iterable[str] | None = None,
    max_age_days: float | None = None,
    half_life_days: float | None = None,
) -> SearchRequest:
    if not isinstance(k, int) or k < 1:
        raise InvalidRequestError("k must be a whole number, 1 or more.")
    return SearchRequest(
        read_text(query, "query"),
        cutoff,
        k,
        # Read apart, since an archive takes any two lists together.
        allowed_domains=DomainFilter.parse(allowed_domains, None).allowed,
        blocked_domains=DomainFilter.parse(None, blocked_domains).blocked,
        max_age_days=read_days(max_age_days, "max_age_days"),
        half_life_days=read_days(half_life_days, "half_life_days"),
    )


def read_removal(urls: Iterable[str] | None, domains: Iterable[str] | None) -> tuple[list[str], list[str]]:
    """The URLs and the domains to remove."""
    if urls is None and domains is None:
        raise InvalidRequestError("Give the URLs or the domains to remove.")
    return read_texts(urls, "A URL"), [
        _read_exact_domain(domain) for domain in read_texts(domains, "A domain")
    ]


def read_texts(values: Iterable[str] | None, name: str) -> list[str]:
    return [
        read_text(value, name).strip() for value in ([values] if isinstance(values, str) else values or [])
    ]


def _read_exact_domain(domain: str) -> str:
    """A search filter takes a URL or a `www.` host for its whole site. That would remove too much."""
    DomainFilter.given([domain], None)
    if "/" in domain or ":" in domain:
        raise InvalidRequestError(
            f"{reprlib.repr(domain)} is not a domain. Write it like example.com, or remove it as a URL."
        )
    return host_of(f"https://{domain.lstrip('*.')}")
