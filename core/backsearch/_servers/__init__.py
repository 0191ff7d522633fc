"""Offering a source to other programs: over the hosted service's protocol, and over MCP.

Both servers answer whoever has their key or, with no key, programs on this machine.
"""

import hmac
from collections.abc import Mapping
from ipaddress import ip_address

from backsearch._support.domains import host_of


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def refusal(headers: Mapping[str, str], api_key: str | None) -> tuple[int, str] | None:
    """The status and message to refuse a request with, or `None` if it may go ahead."""
    if api_key:
        sent = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(sent.encode("latin-1"), api_key.encode()):
            return 401, "The x-api-key header is missing or wrong."
        return None
    # A web page can send requests to 127.0.0.1, and can read the replies if it points its own name there.
    if not is_loopback(host_of("http://" + headers.get("host", ""))):
        return 403, "With no key, this server answers only requests addressed to localhost."
    if "origin" in headers and not is_loopback(host_of(headers["origin"])):
        return 403, "With no key, this server does not answer web pages from other hosts."
    return None
