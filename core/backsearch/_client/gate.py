"""The gate: the one place where a source's documents are checked against the cutoff and become models."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from backsearch._block.failing import warn
from backsearch._cutoff import Cutoff
from backsearch._dates import read_publish_time
from backsearch._errors import BackSearchWarning, LeakError
from backsearch._models import Hit, Page
from backsearch._support.domains import DomainFilter, host_of
from backsearch.sources import Document, Source, capture_time_of


@dataclass
class Gate:
    """Checks the documents of one search or fetch, and remembers which it withheld."""

    cutoff: Cutoff
    domains: DomainFilter
    drop_leaks: bool
    withheld: set[tuple[str, str]] = field(default_factory=set)
    withheld_later_that_day: bool = False

    def admit_hit(self, source: Source, document: Document, rank: int) -> Hit | None:
        fields = self._admit(source, document, document.get("url"))
        if fields is None:
            return None
        score = document.get("score")
        given = isinstance(score, (int, float)) and math.isfinite(score)
        fields.update(snippet=_text(document, "snippet"), score=score if given else 1 / rank)
        return Hit.model_validate(fields)

    def admit_page(
        self, source: Source, document: Document, asked_url: str, *, summarised: bool
    ) -> Page | None:
        fields = self._admit(source, document, _text(document, "url") or asked_url)
        if fields is None:
            return None
        summary = _text(document, "summary").strip() if summarised else ""
        kind = "excerpts" if document.get("summary_kind") == "excerpts" else "summary"
        redirect = document.get("redirect")
        fields.update(
            as_of=self.cutoff,
            text=_text(document, "text"),
            summary=summary or None,
            summary_kind=kind if summary else None,
            redirect_to=(_text(redirect, "to") or None) if isinstance(redirect, Mapping) else None,
        )
        return Page.model_validate(fields)

    def _is_leak(self, source: Source, captured: datetime) -> bool:
        """A source that filters by day is not at fault for a document from later on the cutoff's day."""
        return (
            captured.date() > self.cutoff.date
            if source.filters_by == "day"
            else captured > self.cutoff.instant
        )

    def _admit(self, source: Source, document: Document, url: object) -> dict[str, Any] | None:
        captured = capture_time_of(document)
        if captured is not None and captured > self.cutoff.instant:
            self._note_late(source, captured, url)
        elif captured is not None and url and isinstance(url, str) and self.domains.admits(url):
            return {
                **document,
                "url": url,
                "title": _text(document, "title"),
                "host": _text(document, "host") or host_of(url),
                "crawl_date": captured,
                "publish_date": self._published(document),
                "source": source.name,
            }
        self.withheld.add((str(url), str(document.get("crawl_date"))))
        return None

    def _note_late(self, source: Source, captured: datetime, url: object) -> None:
        if not self._is_leak(source, captured):
            self.withheld_later_that_day = True
            return
        fault = f"The source {source.name!r} returned a document captured after {self.cutoff}"
        if not self.drop_leaks:
            raise LeakError(
                f"{fault}, and it was not passed on. Report this error's url and crawl_date attributes to "
                'whoever runs the source, or build the client with on_leak="drop" to go on without it.',
                url=url,
                crawl_date=captured,
            )
        warn(BackSearchWarning(f"{fault}. It was withheld."))

    def _published(self, document: Document) -> datetime | None:
        """Return the publication time, unless it is after the cutoff."""
        try:
            published = read_publish_time(document.get("publish_date"))
        except ValueError:
            return None
        return published if published and published <= self.cutoff.instant else None


def _text(document: Document, key: str) -> str:
    value = document.get(key)
    return value if isinstance(value, str) else ""
