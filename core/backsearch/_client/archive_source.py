"""An archive file as a client's source."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backsearch._cutoff import Cutoff
from backsearch._errors import ConfigurationError
from backsearch.sources import FetchRequest, SearchRequest, Source

if TYPE_CHECKING:
    from backsearch.archive import Archive


class ArchiveSource(Source):
    name = "archive"
    description = "an archive of dated documents"
    ranks_with_hindsight = False
    applies_recency = True

    def __init__(self, path: Path, mode: str, opened: "Archive | None" = None) -> None:
        self._path = path
        self._mode = mode
        self._opened = opened
        self._open()  # a wrong path is an error now, not at the first search

    def __getstate__(self) -> dict[str, Any]:
        # The file opens again on first use, since an error while unpickling would break a whole process pool.
        return {**vars(self), "_opened": None}

    def search(self, request: SearchRequest) -> dict[str, Any]:
        result = self._filled().search(
            request.query,
            as_of=request.cutoff,
            k=request.k,
            allowed_domains=request.allowed_domains,
            blocked_domains=request.blocked_domains,
            mode=self._mode,
            max_age_days=request.max_age_days,
            half_life_days=request.half_life_days,
        )
        return result.model_dump()

    def fetch(self, request: FetchRequest) -> dict[str, Any]:
        return self._filled().fetch(request.url, as_of=request.cutoff, prompt=request.prompt).model_dump()

    @property
    def location(self) -> str:
        return str(self._path)

    def coverage(self) -> tuple[date, date] | None:
        span = self._open().span()
        return span and (span[0].date(), span[1].date())

    def fingerprint(self, cutoff: Cutoff) -> str:
        return self._open().fingerprint(cutoff)

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()

    def __repr__(self) -> str:
        return f"Archive({self.location!r})"

    def _filled(self) -> "Archive":
        """An empty archive would answer every question with "no results"."""
        archive = self._open()
        if archive.span() is None:
            raise ConfigurationError(
                f"The archive at {self._path} is empty, so it cannot be searched. Add captures with "
                "`backsearch archive add`. If an import was interrupted, run it again."
            )
        return archive

    def _open(self) -> "Archive":
        if self._opened is None:
            from backsearch.archive import Archive

            self._opened = Archive(self._path, create=False)
        return self._opened
