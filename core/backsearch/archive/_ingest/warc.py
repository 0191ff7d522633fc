"""Pages from WARC and WET files."""

import io
import warnings
from contextlib import suppress
from email.message import Message
from pathlib import Path
from typing import Any

from backsearch._errors import RowError
from backsearch._support.extras import requires_extra
from backsearch.archive._ingest.entries import NO_PAGE, Entries, Entry
from backsearch.archive._ingest.reader import MAX_TEXT_CHARS, MAX_TITLE_CHARS

with requires_extra("archive"), warnings.catch_warnings():
    warnings.filterwarnings("ignore", "SOCKS support")  # for trafilatura's downloader, which is unused
    import trafilatura
    from warcio.archiveiterator import WARCIterator  # type: ignore[import-untyped]
    from warcio.exceptions import ArchiveLoadFailed  # type: ignore[import-untyped]

_MAX_PAYLOAD_BYTES = 2 * MAX_TEXT_CHARS
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "text/plain")


class _Guarded:
    """warcio takes the `EOFError` of a cut gzip file for the end of the records."""

    def __init__(self, stream: io.BufferedReader, path: Path) -> None:
        self._stream = stream
        self._path = path

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except EOFError:
            raise RowError(f"{self._path}: the gzip data is cut short.") from None


def warc_entries(stream: io.BufferedReader, path: Path) -> Entries:
    # Left to parse HTTP headers itself, warcio ends quietly at a record that is cut before them.
    records = WARCIterator(_Guarded(stream, path), no_record_parse=True)
    try:
        for number, record in enumerate(records, start=1):
            where = f"{path}, record {number}"
            if not record.rec_headers.get_header("Content-Length"):
                raise RowError(f"{where}: the record has no length, so the file is damaged or cut short.")
            if record.rec_type in ("response", "resource", "conversion", "revisit"):
                url = record.rec_headers.get_header("WARC-Target-URI")
                record.http_headers = records.loader.load_http_headers(
                    record.rec_type, url, record.raw_stream, record.length
                )
                yield _entry(record, where)
            while record.raw_stream.read(1 << 16):
                pass
            if getattr(record.raw_stream, "limit", 1):
                raise RowError(f"{where}: the file is cut short.")
    except (ArchiveLoadFailed, AttributeError, EOFError) as error:  # the latter two on a cut header
        raise RowError(f"{path} is damaged or cut short. {str(error)[:200]}") from None


def _entry(record: Any, where: str) -> Entry | RowError:
    header, http = record.rec_headers.get_header, record.http_headers
    url, payload = header("WARC-Target-URI") or "", header("WARC-Payload-Digest")
    visit = {"url": url, "crawl_date": header("WARC-Date")}
    if http and http.get_statuscode() not in ("200", *(["304"] if record.rec_type == "revisit" else [])):
        return Entry(where, NO_PAGE)
    if record.rec_type == "revisit":
        return Entry(where, {**visit, "text": "(as before)"}, payload, revisit=True)
    content = Message()
    content["content-type"] = (http or record.rec_headers).get_header("Content-Type") or "text/html"
    if content.get_content_type() not in _PAGE_TYPES or not url.lower().startswith("http"):
        return Entry(where, NO_PAGE)
    packing = ((http and http.get_header("Content-Encoding")) or "").lower()
    if packing in ("br", "zstd", "compress"):
        return RowError(f"{where}: the page is compressed with {packing}; only gzip and deflate are read.")
    body: bytes = record.content_stream().read(_MAX_PAYLOAD_BYTES + 1)
    if len(body) > _MAX_PAYLOAD_BYTES:
        return RowError(f"{where}: the page is larger than the limit of {_MAX_PAYLOAD_BYTES:,} bytes.")
    page: str | bytes = body
    with suppress(LookupError, ValueError):
        page = body.decode(content.get_content_charset() or "utf-8")
    if content.get_content_type() != "text/plain":
        title, text = _article(page)
    else:
        text = page if isinstance(page, str) else page.decode(errors="replace")
        # Common Crawl's extracts open with the page's title.
        title = text.partition("\n")[0][:300] if record.rec_type == "conversion" else ""
    return Entry(where, {**visit, "title": title, "text": text} if text.strip() else NO_PAGE, payload)


def _article(html: str | bytes) -> tuple[str, str]:
    tree = trafilatura.load_html(html)
    if tree is None:
        return "", ""
    title = " ".join((tree.findtext(".//title") or "").split())[:MAX_TITLE_CHARS]
    return title, trafilatura.extract(tree, include_comments=False) or ""
