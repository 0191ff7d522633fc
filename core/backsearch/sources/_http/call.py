"""The search or fetch that a request is made for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from backsearch._block import Ledger, clear_pending, record_pending
from backsearch._errors import FatalError


@dataclass
class Call:
    """What the HTTP layer needs from the client for one search or fetch, and what it reports back."""

    ledgers: Sequence[Ledger]
    """Those that pay: the client's, and each enclosing block's."""
    passes_gate: Callable[[Iterable[Mapping[str, Any]]], bool] = lambda documents: True
    """Whether the client would take these documents without a `LeakError`."""
    cached: list[bool] = field(default_factory=list)
    """For each answer so far, whether it came without a request of this call's own."""
    priced: int = 0
    """How many of its requests had a price, and so were counted in `Usage` one by one."""
    outages: dict[bytes, FatalError] = field(default_factory=dict)
    """For each request that is being retried, the error that stands if the call gets no further."""

    def note_outage(self, key: bytes, error: FatalError) -> None:
        self.outages[key] = error
        record_pending((id(self), key), error)

    def clear_outage(self, key: bytes) -> None:
        if self.outages.pop(key, None) is not None:
            clear_pending((id(self), key))
