"""Pages as crawlers really store them."""

import gzip
import subprocess
import sys
import zlib

import brotli
import pytest

from backsearch import ConfigurationError
from tests.archive.support import LATE
from tests.archive.warc_files import html, response, warc_gz, zstd

URL = "https://news.example/a"
TEXT = "The bank expects growth of 2–3% and €5 billion of loans."
PAGE = html(TEXT).encode()


@pytest.fixture
def load(archive, tmp_path):
    def load(*records, **options):
        (tmp_path / "a.warc.gz").write_bytes(warc_gz(records))
        return archive.import_file(tmp_path / "a.warc.gz", **options)

    return load


def chunked(body):
    chunks = [body[:20], body[20:], b""]
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks)


CHINESE = "朱镕基表示，经济将继续增长，港口已经重新开放。"
LONG_HEAD = f"<script>{'var a = 1;' * 2000}</script>"


@pytest.mark.parametrize(
    ("body", "kind", "text"),
    [
        (html(TEXT).encode("cp1252"), "text/html; charset=ISO-8859-1", TEXT),
        (TEXT.encode("cp1252"), "text/plain; charset=us-ascii", TEXT),
        (html(TEXT, '<meta charset="latin1">').encode("cp1252"), "text/html", TEXT),
        (html(TEXT).encode("cp1252"), "text/html", TEXT),
        (html(TEXT).encode("utf-8-sig"), "text/html; charset=ISO-8859-1", TEXT),
        (PAGE, "TEXT/HTML; charset=unknown", TEXT),
        (b'<?xml version="1.0" encoding="utf-8"?>' + PAGE, "application/xhtml+xml", TEXT),
        (html(CHINESE, LONG_HEAD).encode("gbk"), "text/html; charset=gb2312", CHINESE),
        (html(CHINESE, '<meta charset="gb2312">' + LONG_HEAD).encode("gbk"), "text/html", CHINESE),
    ],
    ids=range(9),
)
def test_pages_are_decoded_as_browsers_do(archive, load, body, kind, text):
    load(response(URL, body, kind=kind))
    assert archive.fetch(URL, as_of=LATE).text == text


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (chunked(PAGE), ["Transfer-Encoding: Chunked"]),
        (PAGE, ["Transfer-Encoding: chunked"]),
        (chunked(gzip.compress(PAGE)), ["transfer-encoding: CHUNKED", "Content-Encoding: GZIP"]),
        (gzip.compress(PAGE), ["Content-Encoding: ", "Content-Encoding: gzip"]),
        (PAGE, ["Content-Encoding: gzip"]),
        (PAGE, ["Content-Encoding: UTF-8"]),
        (zlib.compress(PAGE), ["Content-Encoding: deflate"]),
        (brotli.compress(PAGE), ["Content-Encoding: br"]),
        (chunked(zstd.compress(PAGE)), ["Transfer-Encoding: chunked", "Content-Encoding: zstd"]),
        (brotli.compress(gzip.compress(PAGE)), ["Content-Encoding: gzip, br"]),
        (gzip.compress(brotli.compress(PAGE)), ["Content-Encoding: br", "Content-Encoding: gzip"]),
        (gzip.compress(PAGE), ["Content-Encoding: gzip", "Content-Encoding: gzip"]),
        (gzip.compress(gzip.compress(PAGE)), ["Content-Encoding: gzip, gzip"]),
        (PAGE, ["Content-Encoding: identity", "Content-Encoding: identity"]),
        (gzip.compress(PAGE), []),
    ],
    ids=range(15),
)
def test_chunking_and_compression_are_undone(archive, load, body, headers):
    load(response(URL, body, *headers))
    page = archive.fetch(URL, as_of=LATE)
    assert (page.title, page.text) == ("News", TEXT)


@pytest.mark.parametrize(
    ("body", "compression", "message"),
    [
        (PAGE, "br", "not valid br data"),
        (PAGE, "zstd", "not valid zstd data"),
        (PAGE, "compress", "compress, which cannot be read"),
        (brotli.compress(bytes(30_000_000), quality=1), "br", "larger than the limit"),
        (zstd.compress(bytes(30_000_000)), "zstd", "larger than the limit"),
        (PAGE, "gzip," * 2000, "cannot be read"),
    ],
    ids=range(6),
)
def test_a_body_that_cannot_be_read_is_a_bad_row(load, body, compression, message):
    records = response(URL, body, f"Content-Encoding: {compression}"), response(URL + "2", PAGE)
    report = load(*records, skip_bad=True)
    assert (report.added, len(report.skipped)) == (1, 1)
    with pytest.raises(ConfigurationError, match=f"record 1.*{message}"):
        load(*records)


def test_robots_txt_is_no_page(load):
    rules = response("https://news.example/robots.txt", "User-agent: *", kind="text/plain")
    report = load(rules, response("https://news.example/guides/robots.txt", PAGE))
    assert (report.added, report.ignored) == (1, 1)


def test_the_text_extractor_is_not_imported_with_the_archive():
    code = "import sys, backsearch.archive; sys.exit('trafilatura' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
