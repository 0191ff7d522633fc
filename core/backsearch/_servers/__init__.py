"""Offering a source to other programs: over the hosted service's protocol, and over MCP.

Both servers answer whoever has their key or, with no key, programs on this machine.
"""

import hmac
import re
from collections.abc import Mapping
from ipaddress import ip_address
from typing import NamedTuple

from backsearch._support.domains import host_of

MAX_BODY_BYTES = 256 * 1024


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Refusal(NamedTuple):
    status: int
    message: str
    headers: dict[str, str] | None = None


def refusal(headers: Mapping[str, str], api_key: str | None) -> Refusal | None:
    """How to refuse a request, or `None` if it may go ahead."""
    # A web page can send requests to 127.0.0.1, and can read the replies if it points its own name there.
    if "origin" in headers and not is_loopback(host_of(headers["origin"])):
        return Refusal(403, "This server does not answer web pages from other hosts.")
    if not api_key:
        if is_loopback(host_of("http://" + headers.get("host", ""))):
            return None
        return Refusal(403, "With no key, this server answers only requests addressed to localhost.")
    bearer = re.sub(r"(?i)^bearer +", "", headers.get("authorization", ""))
    for sent in (headers.get("x-api-key", ""), bearer):
        if hmac.compare_digest(sent.encode("latin-1"), api_key.encode()):
            return None
    return Refusal(
        401,
        "The key is missing or wrong. Send it as x-api-key, or as Authorization: Bearer.",
        {"WWW-Authenticate": 'Bearer realm="backsearch"'},
    )
