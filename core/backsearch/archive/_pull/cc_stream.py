"""Streaming Common Crawl's files through the filters and the workers into an archive."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from backsearch._dates import read_capture_time
from backsearch._errors import RowError, ServiceUnavailableError
from backsearch._rows import decompressed
from backsearch._support.domains import DomainFilter
from backsearch.archive._ingest import FILTERED, NO_PAGE, RawPage, warc_records
from backsearch.archive._pull.cc_files import CrawlFile
from backsearch.archive._pull.destination import Destination
from backsearch.archive._pull.download import Downloader
from backsearch.archive._pull.workers import Workers


@dataclass(frozen=True)
class CrawlStream:
    """The parts of one pull. `advance` is told how many bytes have arrived."""

    server: Downloader
    workers: Workers
    domains: DomainFilter
    destination: Destination
    advance: Callable[[int], object]

    def add_files(self, files: list[CrawlFile]) -> None:
        # A file that is damaged on the server must not keep the later ones out for good.
        damaged = []
        for file in files:
            try:
                self.destination.add_part(file.part_name(self.domains), self._documents(file))
            except RowError as error:
                damaged.append(error)
        if damaged:
            raise ServiceUnavailableError(
                f"{len(damaged):,} of {len(files):,} files could not be read to the end. The others were "
                f"added, and the same pull tries these again. The first: {damaged[0]}"
            )

    def _documents(self, file: CrawlFile) -> Iterator[object]:
        for entry in self.workers.extract(self._pages(file)):
            if isinstance(entry, RowError):
                self.destination.skipped.append(str(entry))
            elif entry.document is not NO_PAGE:
                yield entry.document

    def _pages(self, file: CrawlFile) -> Iterator[RawPage]:
        with self.server.open(file.path, self.advance) as packed, decompressed(packed, file.path) as stream:
            if not stream.peek().startswith(b"WARC/"):
                raise RowError(f"{file.path} is not a WARC file.")
            for record in warc_records(stream, file.path, self.domains):
                if isinstance(record, RowError):
                    self.destination.skipped.append(str(record))
                elif not isinstance(record, RawPage):
                    self.destination.filtered += record.document is FILTERED
                elif _is_on_wanted_day(record, file):
                    yield record


def _is_on_wanted_day(page: RawPage, file: CrawlFile) -> bool:
    try:
        fetched = read_capture_time(page.crawl_date)
    except ValueError:
        fetched = None
    # A page with no readable date goes on to the archive, which reports it.
    return fetched is None or file.first_day <= fetched.date() <= file.last_day
