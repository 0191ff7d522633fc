"""Whether a block may call a host, by HTTP or by any other protocol."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from backsearch._block.block import enclosing_blocks
from backsearch._block.callers import calling_library, describe_caller
from backsearch._block.failing import report_leak
from backsearch._block.settings import Host
from backsearch._errors import UnpinnedToolWarning
from backsearch._support.domains import host_of


class Unreachable(Exception):
    """The host should appear to be down. Each hook turns this into its own library's connection error."""


@dataclass(frozen=True)
class Destination:
    """Where a request or connection is going."""

    host: str
    port: int
    address: str = ""
    """The IP address that the host's name stands for, if it has been looked up."""

    @classmethod
    def from_url(cls, url: str) -> "Destination":
        parts = urlsplit(url if "://" in url else f"https://{url}")
        return cls(host_of(parts.geturl()), parts.port or (443 if parts.scheme in ("https", "wss") else 80))

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port in (0, 80, 443) else f"{host}:{self.port}"

    def is_in(self, hosts: Iterable[Host]) -> bool:
        return any(
            each.matches(name, self.port) for each in hosts for name in (self.host, self.address) if name
        )


def raise_if_blocked(destination: Destination) -> None:
    """Raise `Unreachable` for a host in `blocked_hosts`, and record that the program tried to call it."""
    blocks = enclosing_blocks()
    if destination.is_in(blocks[0].settings.blocked_hosts):
        for block in blocks:
            block.blocked_hosts[str(destination)] = None
        raise Unreachable(f"{destination} is in blocked_hosts")


def is_allowed_host(destination: Destination) -> bool:
    """Return whether a host is in `allowed_hosts`. If so, record that it was called."""
    blocks = enclosing_blocks()
    if not destination.is_in(blocks[0].settings.allowed_hosts):
        return False
    for block in blocks:
        block.trusted_hosts[str(destination)] = None
    return True


def report_host(destination: Destination, kind: str, advice: str = "") -> None:
    """Refuse a request or connection that nothing vouches for. A survey lists it, and lets it through.

    Args:
        destination: Where it is going.
        kind: `"request"` or `"connection"`.
        advice: How to fix it, in place of the usual advice.
    """
    name, line, library = str(destination), describe_caller(), calling_library()
    for block in enclosing_blocks():
        block.unpinned_hosts.setdefault(name, line)
    advice = advice or (
        f"Wrap the function that {f'calls {library}' if library else 'makes it'} in pin_tool(). If the host "
        f"has no dates, give the outermost as_of allowed_hosts=[{name!r}], or to do without it, "
        f"blocked_hosts=[{name!r}]."
    )
    report_leak(
        f"A {kind} to {name}, from {line}, is not pinned, so it can show the model the future. {advice} "
        "strict=False lists every such call.",
        UnpinnedToolWarning,
    )
