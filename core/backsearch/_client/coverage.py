"""Noticing a cutoff that lies outside what a source covers."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from backsearch._cutoff import Cutoff
from backsearch._errors import CoverageWarning
from backsearch._models import Hit
from backsearch.sources import Source

_STALE_AFTER = timedelta(days=30)


def coverage_warning(
    source: Source, stated: object, hits: Sequence[Hit], cutoff: Cutoff
) -> CoverageWarning | None:
    """The warning for a search that found nothing recent because of its date, if this is one.

    `stated` is the `coverage` field of the source's reply, which overrides what the source declares.
    """
    newest = max((hit.crawl_date for hit in hits), default=None)
    if newest is not None and cutoff.instant - newest <= _STALE_AFTER:
        return None
    span = _read_span(stated) or source.coverage()
    if span is None:
        return None
    start, end = (Cutoff.parse(day, tz="UTC").date for day in span)
    # The span is left out of the text, which a model reads wherever warnings are raised as errors.
    whose = (
        "the archive's known coverage"
        if source.name in ("archive", "hosted")
        else f"the known coverage of {source.name}"
    )
    if cutoff.date < start and newest is None:
        return CoverageWarning(f"Nothing was found at {cutoff}, which is before {whose}.", start, end)
    if cutoff.date > end and (newest is None or newest.date() <= end):
        return CoverageWarning(f"Nothing recent was found at {cutoff}, which is past {whose}.", start, end)
    return None


def _read_span(stated: Any) -> tuple[date, date] | None:
    try:
        return (
            (date.fromisoformat(stated["start"]), date.fromisoformat(stated["end"]))
            if isinstance(stated, Mapping)
            else None
        )
    except (KeyError, TypeError, ValueError):
        return None
