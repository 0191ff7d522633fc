"""An archive file as a client's source."""

import asyncio
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from backsearch._block import Ledger, tally
from backsearch._errors import NoCaptureError
from backsearch.sources._requests import Reply, Request, SearchRequest


class EmbeddedSource:
    corpora: Sequence[str] = ()
    is_hosted = False

    def __init__(self, path: Path, mode: str) -> None:
        from backsearch.archive import Archive

        self._archive = Archive(path, create=False)
        self._mode = mode

    def ask(self, request: Request, ledgers: Sequence[Ledger]) -> Reply:
        if isinstance(request, SearchRequest):
            result = self._archive.search(
                request.query,
                as_of=request.cutoff,
                k=request.k,
                allowed_domains=request.domains.allowed,
                blocked_domains=request.domains.blocked,
                mode=self._mode,  # type: ignore[arg-type, unused-ignore]
            )
            tally(ledgers, "searches")
            return Reply(result.model_dump())
        try:
            page = self._archive.fetch(request.url, as_of=request.cutoff, prompt=request.prompt)
        except NoCaptureError:
            return Reply(None)
        tally(ledgers, "fetches")
        return Reply(page.model_dump())

    async def aask(self, request: Request, ledgers: Sequence[Ledger]) -> Reply:
        return await asyncio.to_thread(self.ask, request, ledgers)

    def coverage(self) -> tuple[date, date] | None:
        span = self._archive.span()
        return None if span is None else (span[0].date(), span[1].date())

    def close(self) -> None:
        self._archive.close()
