"""Entries from WARC and WET files.

Reading records and extracting their text are separate steps, so that extraction can run in other processes.
"""

import io
import zlib
from collections.abc import Iterator
from typing import Any

from backsearch._errors import RowError
from backsearch._support.domains import DomainFilter
from backsearch._support.extras import requires_extra
from backsearch._text.pages import MAX_PAGE_BYTES, extract_page, is_page, media_type
from backsearch.archive._ingest.entry import FILTERED, NO_PAGE, Entries, Entry, RawPage

with requires_extra("archive"):
    import urllib3
    from warcio.archiveiterator import WARCIterator  # type: ignore[import-untyped]
    from warcio.bufferedreaders import BufferedReader, ChunkedDataReader  # type: ignore[import-untyped]
    from warcio.exceptions import ArchiveLoadFailed  # type: ignore[import-untyped]

_MAX_WET_TITLE_CHARS = 300
_MAX_CODINGS = 5


def warc_entries(stream: io.BufferedReader, name: str, domains: DomainFilter) -> Entries:
    """One entry for each record that may hold a page."""
    for record in warc_records(stream, name, domains):
        yield page_entry(record) if isinstance(record, RawPage) else record


def page_entry(page: RawPage) -> Entry:
    """Extract a page's text. This is most of the work of an import."""
    title, text = extract_page(page.body, page.content_type)
    if not text.strip():
        return Entry(page.where, NO_PAGE)
    if page.is_wet and media_type(page.content_type) == "text/plain":  # the first line is the page's title
        title = text.partition("\n")[0][:_MAX_WET_TITLE_CHARS]
    document = {"url": page.url, "crawl_date": page.crawl_date, "title": title, "text": text}
    return Entry(page.where, document, page.payload)


def warc_records(
    stream: io.BufferedReader, name: str, domains: DomainFilter
) -> Iterator[RawPage | Entry | RowError]:
    """Like `warc_entries`, but with a `RawPage` wherever there is text to extract."""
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
                found = _read_record(record, where) if domains.admits(url or "") else Entry(where, FILTERED)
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


def _read_record(record: Any, where: str) -> RawPage | Entry | RowError:
    header, http = record.rec_headers.get_header, record.http_headers
    url, payload = header("WARC-Target-URI") or "", header("WARC-Payload-Digest")
    statuses = ("200", "304") if record.rec_type == "revisit" else ("200",)
    if (http and http.get_statuscode() not in statuses) or _is_robots_file(url):
        return Entry(where, NO_PAGE)
    if record.rec_type == "revisit":
        visit = {"url": url, "crawl_date": header("WARC-Date"), "text": "(as before)"}
        return Entry(where, visit, payload, revisit=True)
    content_type = (http or record.rec_headers).get_header("Content-Type")
    if not is_page(content_type) or not url.lower().startswith("http"):
        return Entry(where, NO_PAGE)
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
