"""What the manifest reads from a source, whether that is in this process or stays behind in a worker."""

import logging
from dataclasses import dataclass
from typing import TypeAlias

from backsearch import Cutoff
from backsearch.sources import Source

logger = logging.getLogger("backsearch")


@dataclass(frozen=True)
class SourceSnapshot:
    """Stands in for a source, which may not pickle."""

    name: str
    location: str | None
    filters_by: str
    ranks_with_hindsight: bool
    fingerprints: dict[Cutoff, str | None]

    def fingerprint(self, cutoff: Cutoff) -> str | None:
        return self.fingerprints.get(cutoff)


SourceLike: TypeAlias = Source | SourceSnapshot


def take_snapshot(source: SourceLike, cutoffs: list[Cutoff]) -> SourceSnapshot:
    fingerprints = {cutoff: fingerprint_of(source, cutoff) for cutoff in cutoffs}
    return SourceSnapshot(
        source.name, source.location, source.filters_by, source.ranks_with_hindsight, fingerprints
    )


def fingerprint_of(source: SourceLike, cutoff: Cutoff) -> str | None:
    """A failure costs only the fingerprint. A forecaster may have deleted an archive that it made itself."""
    try:
        return source.fingerprint(cutoff)
    except Exception as error:
        logger.warning("The manifest has no fingerprint of %s at %s: %s", source.name, cutoff, error)
        return None
