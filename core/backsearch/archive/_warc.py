"""Pages from WARC and WET files.

Reading records and extracting their text are separate steps, so that extraction can run in other processes.
"""

import io
import os
import pickle
import subprocess
import sys
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from backsearch._block.calls import own_requests
from backsearch._errors import ConfigurationError, RowError
from backsearch._support.domains import DomainFilter
from backsearch._support.extras import requires_extra
from backsearch._text.pages import MAX_PAGE_BYTES, extract_page, is_page, media_type
from backsearch.archive._ingest import FILTERED, NO_PAGE, ImportItem, ImportItems, RawPage

with requires_extra("archive"):
    import urllib3
    from warcio.archiveiterator import WARCIterator  # type: ignore[import-untyped]
    from warcio.bufferedreaders import BufferedReader, ChunkedDataReader  # type: ignore[import-untyped]
    from warcio.exceptions import ArchiveLoadFailed  # type: ignore[import-untyped]

_MAX_WET_TITLE_CHARS = 300
_MAX_CODINGS = 5

# Enough to keep every worker busy while one is held up by a long page.
_PAGES_QUEUED_PER_WORKER = 8


def warc_items(stream: io.BufferedReader, name: str, domains: DomainFilter) -> ImportItems:
    """One item for each record that may hold a page."""
    for record in warc_records(stream, name, domains):
        yield page_item(record) if isinstance(record, RawPage) else record


def page_item(page: RawPage) -> ImportItem:
    """Extract a page's text. This is most of the work of an import."""
    title, text = extract_page(page.body, page.content_type)
    if not text.strip():
        return ImportItem(page.where, NO_PAGE)
    if page.is_wet and media_type(page.content_type) == "text/plain":  # the first line is the page's title
        title = text.partition("\n")[0][:_MAX_WET_TITLE_CHARS]
    document = {"url": page.url, "crawl_date": page.crawl_date, "title": title, "text": text}
    return ImportItem(page.where, document, page.payload, has_real_time=True)


def warc_records(
    stream: io.BufferedReader, name: str, domains: DomainFilter
) -> Iterator[RawPage | ImportItem | RowError]:
    """Like `warc_items`, but with a `RawPage` wherever there is text to extract."""
    # If warcio parses the HTTP headers itself, it ends silently at a record that is cut before them.
    records = WARCIterator(stream, no_record_parse=True)
    try:
        for number, record in enumerate(records, start=1):
            where = f"{name}, record {number}"
            if not record.rec_headers.get_header("Content-Length"):
                raise RowError(f"{where}: the record has no length, so the file is damaged or cut short.")
            if record.rec_type in ("response", "resource", "conversion", "revisit"):
                url = record.rec_headers.get_header("WARC-Target-URI")
                record.http_headers = records.loader.load_http_headers(
                    record.rec_type, url, record.raw_stream, record.length
                )
                found = (
                    _read_record(record, where) if domains.admits(url or "") else ImportItem(where, FILTERED)
                )
            else:
                found = None
            while record.raw_stream.read(1 << 16):
                pass
            if getattr(record.raw_stream, "limit", 1):  # the bytes that the record still lacks
                raise RowError(f"{where}: the file is cut short.")
            if found is not None:
                yield found
    except (ArchiveLoadFailed, AttributeError, EOFError) as error:  # the last two mean a cut header
        raise RowError(f"{name} is damaged or cut short. {str(error)[:200]}") from None


def _read_record(record: Any, where: str) -> RawPage | ImportItem | RowError:
    header, http = record.rec_headers.get_header, record.http_headers
    url, payload = header("WARC-Target-URI") or "", header("WARC-Payload-Digest")
    statuses = ("200", "304") if record.rec_type == "revisit" else ("200",)
    if (http and http.get_statuscode() not in statuses) or _is_robots_file(url):
        return ImportItem(where, NO_PAGE)
    if record.rec_type == "revisit":
        visit = {"url": url, "crawl_date": header("WARC-Date"), "text": "(as before)"}
        return ImportItem(where, visit, payload, revisit=True, has_real_time=True)
    content_type = (http or record.rec_headers).get_header("Content-Type")
    if not is_page(content_type) or not url.lower().startswith("http"):
        return ImportItem(where, NO_PAGE)
    try:
        body = _read_body(record)
    except ValueError as reason:
        return RowError(f"{where}: {reason}.")
    is_wet = record.rec_type == "conversion"
    return RawPage(where, url, header("WARC-Date"), payload, content_type, body, is_wet)


def _is_robots_file(url: str) -> bool:
    return url.partition("?")[0].lower().split("/")[3:] == ["robots.txt"]


def _read_body(record: Any) -> bytes:
    """A response's body with its chunking and compression undone. Raises `ValueError` with the reason."""
    stream = record.raw_stream
    if "chunked" in _header_values(record, "transfer-encoding"):
        stream = ChunkedDataReader(stream)
    # Some crawlers drop the header and keep the gzip. Trying it does no harm to a plain body.
    codings = _header_values(record, "content-encoding") or ["gzip"]
    named = ", ".join(codings)[:40]
    if "compress" in codings or len(codings) > _MAX_CODINGS:
        raise ValueError(f"the page is compressed with {named}, which cannot be read")
    try:
        for coding in reversed(codings):
            stream = _decoded(stream, coding)
        body: bytes = stream.read(MAX_PAGE_BYTES)
        has_more = stream.read(1)
    except (urllib3.exceptions.DecodeError, zlib.error):
        raise ValueError(f"the page is not valid {named} data, as its header says") from None
    if has_more:
        raise ValueError(f"the page is larger than the limit of {MAX_PAGE_BYTES:,} bytes")
    return body


def _header_values(record: Any, name: str) -> list[str]:
    """The comma-separated values of an HTTP header, which may be repeated, in lower case."""
    headers = record.http_headers.headers if record.http_headers else []
    return " ".join(value for key, value in headers if key.lower() == name).lower().replace(",", " ").split()


def _decoded(stream: Any, coding: str) -> Any:
    """Undo one content coding. Like a browser, ignore a value that names none, such as `UTF-8`."""
    if coding in ("gzip", "x-gzip", "deflate"):
        # warcio also reads the bodies that a crawler decompressed without changing the header.
        return BufferedReader(stream, decomp_type=coding.removeprefix("x-"))
    if coding not in ("br", "zstd"):
        return stream
    if coding not in urllib3.HTTPResponse.CONTENT_DECODERS:
        raise ValueError(f"the page is compressed with {coding}, which this installation cannot read")
    packed = io.BytesIO(stream.read(MAX_PAGE_BYTES + 1))
    return urllib3.HTTPResponse(packed, {"content-encoding": coding}, preload_content=False)


class Workers:
    """Up to `count` processes. Each belongs to one thread, which starts it for its first page.

    They are plain subprocesses. Those of `multiprocessing` would run the user's script again unless it has
    a `__main__` guard, and would stay behind if the pull were killed. These end when their input closes.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads = ThreadPoolExecutor(count, "backsearch-extract")
        self._processes: dict[int, subprocess.Popen[bytes]] = {}

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.kill()
        self._threads.shutdown()
        for process in self._processes.values():
            with suppress(OSError), process:  # closes its pipes and waits for it
                process.kill()

    def extract(self, pages: Iterable[RawPage]) -> Iterator[ImportItem | RowError]:
        """The item of each page, in order."""
        pending: deque[Future[ImportItem | RowError]] = deque()
        for page in pages:
            pending.append(self._threads.submit(self._extract, page))
            if len(pending) >= self._count * _PAGES_QUEUED_PER_WORKER:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _extract(self, page: RawPage) -> ImportItem | RowError:
        thread = threading.get_ident()
        if thread not in self._processes:
            with own_requests():
                self._processes[thread] = _start_process()
        process = self._processes[thread]
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump(page, process.stdin)
            process.stdin.flush()
            item: ImportItem | RowError = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise ConfigurationError(
                f"A worker process ended while it was extracting {page.where}."
            ) from None
        return item


def _start_process() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # Ctrl-C then reaches only the parent, which stops the workers
    )


def serve() -> None:
    """A worker's main loop."""
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            page = pickle.load(sys.stdin.buffer)
            try:
                item: ImportItem | RowError = page_item(page)
            except Exception as error:  # one odd page among millions must not stop the pull for good
                item = RowError(f"{page.where}: its text could not be extracted ({error!r}).")
            pickle.dump(item, replies)
            replies.flush()
    os._exit(0)  # a normal exit would report the closed pipe
