"""Ordinary inputs that could lose a document, or show one too early."""

import io
import json

import pyarrow
import pytest
from pyarrow import parquet
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from backsearch import BackSearchClient, ConfigurationError, CutoffError, as_of
from backsearch._cli import main
from tests.archive.support import LATE, capture, found


def test_quotes_in_an_unquoted_tsv_are_text(archive, tmp_path):
    """A stray one does not pull a later row into an earlier capture."""
    rows = [
        ("a", "2026-01-05", '"We may act, the governor said'),
        ("b", "2026-03-05", 'The bank cut. It was overdue."'),
        ("c", "2026-03-06", '"No more," said the bank.'),
        ("d", "2026-03-07", '"Never closed'),
    ]
    (tmp_path / "a.tsv").write_text("\n".join(map("\t".join, [("url", "crawl_date", "text"), *rows])))
    archive.import_file(tmp_path / "a.tsv")
    assert [archive.fetch(url, as_of=day).text for url, day, _ in rows] == [text for *_, text in rows]


def test_a_row_with_an_empty_list_is_no_wrapper(archive, tmp_path):
    """Its other keys come after the list."""
    (tmp_path / "a.json").write_text(json.dumps({"results": [], **capture("a", "port")}))
    assert archive.import_file(tmp_path / "a.json").added == 1


def test_an_empty_file_makes_no_archive(tmp_path):
    """An empty archive would answer "no results"."""
    (tmp_path / "a.csv").touch()
    assert main(["archive", "add", str(tmp_path / "new.db"), str(tmp_path / "a.csv")]) == 1
    assert not (tmp_path / "new.db").exists()


def test_a_spreadsheets_midnight_is_the_whole_day(archive):
    """East of Greenwich it would otherwise be visible the day before."""
    archive.add([capture("a", "port", "2026-01-05 00:00:00")], tz="Europe/Paris")
    assert [found(archive, "port", day) for day in ("2026-01-05T12:00Z", "2026-01-05")] == [[], ["a"]]


@pytest.mark.parametrize("placeholder", ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"])
def test_a_placeholder_is_no_capture_time(archive, placeholder):
    """It would be visible at every cutoff."""
    with pytest.raises(ConfigurationError, match="placeholder"):
        archive.add([capture("a", "port", placeholder)])


def test_nanoseconds_in_parquet_round_up(archive, tmp_path):
    """That is how pandas writes times."""
    times = pyarrow.array([1767605400 * 10**9 + 1], pyarrow.timestamp("ns", "Europe/Paris"))
    parquet.write_table(
        pyarrow.table({"url": ["a"], "text": ["port"], "crawl_date": times}), tmp_path / "a.pq"
    )
    archive.import_file(tmp_path / "a.pq")
    assert archive.fetch("a", as_of=LATE).crawl_date.isoformat() == "2026-01-05T09:30:00.000001+00:00"


def test_a_page_that_cannot_be_unpacked_is_a_bad_row(archive, tmp_path):
    """Its bytes are not stored as text."""
    http = StatusAndHeaders(
        "200 OK", [("Content-Type", "text/plain"), ("Content-Encoding", "zstd")], "HTTP/1.1"
    )
    with (tmp_path / "a.warc").open("wb") as file:
        writer = WARCWriter(file, gzip=False)
        writer.write_record(
            writer.create_warc_record(
                "https://a.example/", "response", io.BytesIO(b"xx"), 2, http_headers=http
            )
        )
    with pytest.raises(ConfigurationError, match=r"record 1.*zstd"):
        archive.import_file(tmp_path / "a.warc")


def test_an_archive_used_directly_keeps_to_the_block(archive):
    """It is no way round the date."""
    with as_of("2026-01-01"):
        for call in (archive.search, archive.fetch):
            with pytest.raises(CutoffError):
                call("port", as_of=LATE)


def test_one_character_can_be_a_query(archive):
    """In Chinese or Japanese it is a word."""
    archive.add([capture("a", "港は閉鎖された")])
    assert BackSearchClient(archive=archive.path).search("港", as_of="2026-01-05").hits
