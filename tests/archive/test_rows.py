"""The reader of row files, which imports and question files share."""

import bz2
import csv
import gzip
import io
import json
import lzma
import os
import threading
import zipfile
from pathlib import Path

import pyarrow
import pytest
from pyarrow import feather

from backsearch import ConfigurationError, _rows
from backsearch._rows import read_rows
from tests.archive.warc_files import zstd

EXPECT = ["url", "title", "text"]
ROWS = [{"url": "a", "text": "Café – 5 €"}, {"url": "b", "text": "Port"}]
CSV = "url,text\na,Café – 5 €\nb,Port\n"
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return [row.values for row in read_rows(tmp_path / name, expect=EXPECT, **options)]

    return read


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compression_is_told_by_content(read, suffix):
    compress = COMPRESSORS[suffix]
    lines = [json.dumps(row).encode() + b"\n" for row in ROWS]
    assert read(f"a.jsonl.{suffix}", b"".join(map(compress, lines))) == ROWS
    assert read("download", compress(CSV.encode())) == ROWS
    assert read(f"unpacked.csv.{suffix}", CSV.encode()) == ROWS


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_damaged_compression_is_an_error(read, suffix):
    packed = COMPRESSORS[suffix](CSV.encode())
    for damaged in (packed[:-5], packed[:12] + b"\xff" * 40):
        with pytest.raises(ConfigurationError, match=r"a\.csv.*damaged or cut short"):
            read(f"a.csv.{suffix}", damaged)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_byte_order_marks(read, encoding):
    assert read("a.csv", f"\ufeff{CSV}".encode(encoding)) == ROWS


def test_another_encoding_must_be_named(read):
    with pytest.raises(ConfigurationError, match=r"line 2.*--encoding cp1252"):
        read("a.csv", CSV.encode("cp1252"))
    assert read("a.csv", CSV.encode("cp1252"), encoding="cp1252") == ROWS
    with pytest.raises(ConfigurationError, match="'ansi-ish' is not a text encoding"):
        read("a.csv", CSV.encode(), encoding="ansi-ish")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(CSV.encode())], daemon=True).start()
    assert [row.values for row in read_rows(pipe, expect=EXPECT)] == ROWS


def test_the_csv_modules_cell_limit_is_left_alone(tmp_path):
    """Not even while the file is being read, when another thread could meet the change."""
    (tmp_path / "a.csv").write_text(f"url,text\na,{'x' * 200_000}\nb,y\n")
    limits = [csv.field_size_limit() for _ in read_rows(tmp_path / "a.csv", expect=EXPECT)]
    assert limits == [131_072, 131_072]


@pytest.mark.parametrize(
    "wrapper",
    [
        {"items": "2", "feed": ROWS},
        {"title": "My feed", "tags": ["a"], "entries": ROWS, "next": None},
        {"data": [], "errors": [{"code": 1}], "stories": ROWS},
    ],
)
def test_a_list_of_rows_may_have_any_name(read, wrapper):
    assert read("a.json", wrapper) == ROWS


def test_a_rows_own_list_is_not_taken_for_rows(read):
    row = {"related": [{"url": "b", "title": "B", "text": "b"}], "url": "a", "text": "Port"}
    assert read("a.json", row) == [row]


def test_two_lists_of_rows_are_ambiguous(read):
    with pytest.raises(ConfigurationError, match=r"several lists.*old, new"):
        read("a.json", {"old": ROWS, "new": ROWS})


def test_a_wrapped_list_may_be_longer_than_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(_rows, "MAX_ROW_CHARS", 200)
    monkeypatch.setattr(_rows, "_CHUNK_CHARS", 50)
    (tmp_path / "a.json").write_text(json.dumps({"feed": ROWS * 20}, indent=1))
    found = [(row.line, row.values) for row in read_rows(tmp_path / "a.json", expect=EXPECT)]
    assert found == [(3 + 4 * number, row) for number, row in enumerate(ROWS * 20)]


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        file.writestr("a.csv", CSV)
    return buffer.getvalue()


def arrow():
    feather.write_feather(pyarrow.Table.from_pylist(ROWS), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("crawl.wacz", zipped(), "WACZ.*Unzip"),
        ("crawl.arc.gz", gzip.compress(b"filedesc://a.arc 0.0.0.0 20050614070144 text/plain 76\n"), "ARC"),
        ("data-00000.arrow", arrow(), "Arrow"),
        ("a.xlsx", zipped(), "spreadsheet, save it as CSV"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16), "spreadsheet, save it as CSV"),
        ("a.pdf", b"%PDF-1.7\n", "PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(read, name, content, message):
    with pytest.raises(ConfigurationError, match=message):
        read(name, content)


def test_a_table_named_like_a_spreadsheet(read):
    """Many sites' "Export to Excel" is such a file."""
    assert read("export.xls", CSV.replace(",", "\t").encode()) == ROWS


@pytest.mark.parametrize("url", ["https://data.example/a.csv", Path("s3://bucket/a.csv")])
def test_a_url_is_no_path(url):
    with pytest.raises(ConfigurationError, match="is a URL"):
        list(read_rows(url, expect=EXPECT))
