"""The cutoff, applied to documents from a store of the user's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, TypeVar

from backsearch._block import as_of as block_at
from backsearch._block import count, guard, record_evidence
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._dates import parse_zone, read_capture_time
from backsearch._errors import ConfigurationError
from backsearch.tools._options import Dated
from backsearch.tools._pinning import resolve_cutoff

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class DateFilter(Dated):
    """Drops later and undated documents. A date with no offset is read in `tz`."""

    date_key: str = "crawl_date"
    tz: str | tzinfo = "UTC"

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            parse_zone(self.tz)
        except ValueError as reason:
            raise ConfigurationError(f"tz: {reason}.") from None

    @contextmanager
    def pinned(self, *as_of: CutoffLike | None) -> Iterator[Cutoff]:
        """Retrieve and `keep` inside this: a guarded block at the call's cutoff, which it yields."""
        with guard(any_error=True), block_at(resolve_cutoff(self.as_of, *as_of)) as run:
            yield run.as_of

    def keep(
        self,
        documents: Sequence[T],
        read: Callable[[T], tuple[str, Mapping[str, Any]]],
        cutoff: Cutoff,
        query: str,
    ) -> list[T]:
        """The documents dated by the cutoff, recorded as evidence. `read` gives one's text and metadata."""
        kept, evidence, any_dated = [], [], False
        for document in documents:
            text, metadata = read(document)
            dated = self._instant(metadata.get(self.date_key))
            any_dated = any_dated or dated is not None
            if dated is not None and dated <= cutoff.instant:
                kept.append(document)
                url = metadata.get("url") or metadata.get("source") or ""
                evidence.append((str(url), str(metadata.get("title") or ""), dated, text))
        if documents and not any_dated:
            raise ConfigurationError(
                f"No retrieved document has a readable date under {self.date_key!r}, so all would be "
                "dropped. Set date_key= to the key that holds an ISO date, a datetime or a Unix time."
            )
        count("withheld", len(documents) - len(kept))
        record_evidence(evidence, cutoff, query)
        return kept

    def _instant(self, value: object) -> datetime | None:
        try:
            return read_capture_time(value, parse_zone(self.tz))
        except ValueError:
            return None
