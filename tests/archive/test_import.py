import gzip
import io
import json
import re
from datetime import datetime
from pathlib import Path

import pyarrow
import pytest
from langchain_core.documents import Document
from llama_index.core import Document as LlamaDocument
from pyarrow import parquet
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from backsearch import BackSearchWarning, ConfigurationError, _rows
from backsearch._cli import main
from backsearch._rows import read_rows
from backsearch.archive import Archive
from tests.archive.support import LATE, capture, found
from tests.archive.warc_files import html, response, warc_gz

URL = "https://news.example/a"
ROW = capture("a", "Café, open\nlate")
CSV = f'url,title,text,crawl_date\n{URL},,"Café, open\nlate",2026-01-05\n'
MESSY = f'Export\r\n\r\nURL;Text;Crawl Date;\r\n;;\r\n{URL};"Café, open\r\nlate";5 Jan 2026;\r\n'
FILES = {
    "a.jsonl": b"\xef\xbb\xbf\n" + json.dumps(ROW).encode(),
    "a.jsonl.gz": gzip.compress(json.dumps(ROW).encode()),
    "list.json": json.dumps([ROW], indent=2).encode("utf-16"),
    "one.json": json.dumps(ROW, indent=2).encode(),
    "wrapped.json": json.dumps({"total": 1, "articles": [ROW]}).encode(),
    "a.csv": CSV.encode(),
    "messy.csv": MESSY.encode("utf-8-sig"),
    "a.tsv": MESSY.replace(";", "\t").encode("utf-16"),
}


@pytest.mark.parametrize("name", FILES)
def test_files_read_like_clean_rows(archive, tmp_path, name):
    """Each way of saving a row gives the very capture that the plain dict does."""
    (tmp_path / name).write_bytes(FILES[name])
    assert archive.import_file(tmp_path / name).added == 1
    assert archive.add([ROW]).duplicates == 1


def test_parquet_and_framework_documents(archive, tmp_path):
    """Parquet rows and both frameworks' documents give the same capture."""
    parquet.write_table(pyarrow.Table.from_pylist([{**ROW, "other": 1}]), tmp_path / "a.parquet")
    assert archive.import_file(tmp_path / "a.parquet").added == 1
    metadata = {"source": URL, "seen": "2026-01-05"}
    documents = [Document(ROW["text"], metadata=metadata), LlamaDocument(text=ROW["text"], metadata=metadata)]
    for document in documents:
        assert archive.add([document], columns={"crawl_date": "seen"}).duplicates == 1


def test_json_is_read_across_chunks(tmp_path, monkeypatch):
    """Values and line numbers survive any cut between reads."""
    monkeypatch.setattr(_rows, "_CHUNK_CHARS", 7)
    rows = [{"id": 10**number, "text": "é" * number} for number in range(40)]
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=1))
    read = [(row.line, row.values) for row in read_rows(tmp_path / "a.json", expect=["id"])]
    assert read == [(2 + 4 * number, row) for number, row in enumerate(rows)]


def test_cells_of_megabytes(archive, tmp_path):
    """A long cell is read whole, and one past the limit is refused."""
    (tmp_path / "a.csv").write_text(f"url,text,crawl_date\n{URL},{'word ' * 600_000}.,2026-01-05")
    archive.import_file(tmp_path / "a.csv")
    assert len(archive.fetch(URL, as_of=LATE).text) == 3_000_001
    with pytest.raises(ConfigurationError, match="limit is 10,000,000"):
        archive.add([capture("b", "x" * 10_000_001)])


@pytest.mark.parametrize(
    ("value", "tz", "instant"),
    [
        ("2026-01-05", None, "2026-01-05T23:59:59.999999Z"),
        ("2026-01-05", "Asia/Tokyo", "2026-01-05T23:59:59.999999Z"),
        ("2026-01-05 10:00:00", "America/New_York", "2026-01-05T15:00:00Z"),
        ("20260725T211500Z", None, "2026-07-25T21:15:00Z"),
        (1767229200, None, "2026-01-01T01:00:00Z"),
        ("2026-01-05 10:00:00.999999", "Asia/Tokyo", "2026-01-05T01:00:00.999999Z"),
    ],
)
def test_capture_times(archive, value, tz, instant):
    """A capture never counts from earlier than it may have been made."""
    archive.add([capture("a", "oil", value)], tz=tz)
    assert archive.span()[0] == datetime.fromisoformat(instant)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.encode() + b"u,,x,01/05/2026", "line 4: .*either order"),
        (CSV.encode() + b"u,,x,46027", "line 4: .*spreadsheet's day number"),
        (CSV.encode() + b"u,,x,2026-01-05 10:00", "line 4: .*time zone"),
        (CSV.encode() + b"u,,x,y,2026-01-05", "line 4: .*more cells"),
        (CSV.encode() + b'u,,"x,2026-01-05\nv,,y,2026-01-05', "line 4: .*quotes"),
        (CSV.encode("cp1252"), "line 2: .*not UTF-8"),
        (CSV.replace("crawl", "publish").encode(), "line 2: .*never assumed"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_bad_files_add_nothing(archive, tmp_path, content, message):
    """The error names the file, the line and the cause."""
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ConfigurationError, match=f"a.csv.*{message}"):
        archive.import_file(tmp_path / "a.csv")
    assert archive.span() is None


def test_a_misspelt_optional_column_is_an_error(archive):
    """A title column that was asked for and is not there does not pass silently."""
    with pytest.raises(ConfigurationError, match="headline"):
        archive.add([ROW], columns={"title": "headline"})
    assert archive.add([ROW, capture("b", "x", headline="H")], columns={"title": "headline"}).added == 2


def test_warc_with_a_revisit(archive, tmp_path):
    """A revisit brings back the text it saw, images are ignored, and a cut file is refused."""
    stream = io.BytesIO()
    writer = WARCWriter(stream, gzip=False)

    def respond(day, body, kind="text/html; charset=latin-1"):
        http = StatusAndHeaders("200 OK", [("Content-Type", kind)], protocol="HTTP/1.1")
        dated = {"WARC-Date": f"2026-01-0{day}T00:00:00Z"}
        record = writer.create_warc_record(
            URL, "response", io.BytesIO(body), len(body), warc_headers_dict=dated, http_headers=http
        )
        writer.write_record(record)
        return record.rec_headers["WARC-Payload-Digest"]

    digest = respond(1, "<html><title>T</title><body><p>Café open.</p></body></html>".encode("latin-1"))
    respond(2, b"Closed.", "text/plain")
    dated = {"WARC-Date": "2026-01-03T00:00:00Z"}
    writer.write_record(writer.create_revisit_record(URL, digest, URL, "2026-01-01", warc_headers_dict=dated))
    respond(4, b"GIF89a" * 20, "image/gif")
    whole = stream.getvalue()
    for cut in (whole[:-30], whole[:60], whole[: whole.rindex(b"HTTP/1.1")], gzip.compress(whole)[:-30]):
        (tmp_path / "cut.warc").write_bytes(cut)
        with pytest.raises(ConfigurationError, match="cut short"):
            archive.import_file(tmp_path / "cut.warc")
    (tmp_path / "a.warc").write_bytes(stream.getvalue())
    report = archive.import_file(tmp_path / "a.warc")
    assert (report.added, report.ignored) == (3, 1)
    texts = [archive.fetch(URL, as_of=f"2026-01-0{day}").text for day in (1, 2, 3)]
    assert texts == ["Café open.", "Closed.", "Café open."]

    # A copy of the archive still knows the digest.
    stream.seek(0)
    stream.truncate()
    dated = {"WARC-Date": "2026-01-09T00:00:00Z"}
    writer.write_record(writer.create_revisit_record(URL, digest, URL, "2026-01-01", warc_headers_dict=dated))
    (tmp_path / "later.warc").write_bytes(stream.getvalue())
    copy = Archive(tmp_path / "copy.db")
    copy.import_file(archive.path)
    assert copy.import_file(tmp_path / "later.warc").added == 1


def test_the_commands(tmp_path, monkeypatch, capsys):
    """`archive add` stops at a bad row or reports it, and `archive info` counts what went in."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.jsonl").write_text(json.dumps(ROW) + "\n{broken\n")
    assert main(["archive", "add", "a.db", "a.jsonl"]) == 1
    assert not (tmp_path / "a.db").exists()
    assert main(["archive", "add", "a.db", "a.jsonl", "--skip-bad"]) == 0
    assert "skipped a.jsonl, line 2" in capsys.readouterr().err
    assert main(["archive", "info", "a.db", "--json", "--as-of", LATE]) == 0
    info = json.loads(capsys.readouterr().out)
    assert (info["hosts"], info["fingerprint"]) == ({"news.example": 1}, Archive("a.db").fingerprint(LATE))


def test_the_progress_bar(archive, tmp_path, capsys):
    """It names the file being read."""
    (tmp_path / "a.csv").write_text(CSV, encoding="utf-8")
    archive.import_file(tmp_path / "a.csv", progress=True)
    assert "a.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("dump", "row"),
    [
        ("news-please", {"maintext": "oil", "date_download": "2026-01-05 10:00:00", "date_publish": "None"}),
        ("FineWeb", {"text": "oil", "date": "2026-01-05T10:00:00Z"}),
        ("GDELT", {"title": "oil", "seendate": "20260105T100000Z"}),
        ("CC-News", {"text": "oil", "date": "2026-01-05 10:00:00"}),
        ("NewsAPI", {"content": "oil", "publishedAt": "2026-01-05T10:00:00Z"}),
    ],
)
def test_the_documented_mappings(tmp_path, monkeypatch, dump, row):
    """The options that the manual gives for a dump import a row of its shape."""
    manual = (Path(__file__).parents[2] / "docs" / "archives.md").read_text(encoding="utf-8")
    options = re.search(rf"\| {dump}[^|]*\| `(.*?)`", manual)[1].split()
    monkeypatch.chdir(tmp_path)
    Path("a.json").write_text(json.dumps({"url": URL, **row}))
    assert main(["archive", "add", "a.db", "a.json", *options]) == 0
    page = Archive("a.db").fetch(URL, as_of=LATE)
    assert (page.text, page.crawl_date.isoformat()) == ("oil", "2026-01-05T10:00:00+00:00")


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, rows):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return write


CLOSES = [capture(f"close{day}", "closes up", f"2026-01-{day} 00:00:00 UTC") for day in (15, 16)]


def test_midnight_is_an_instant_if_the_user_says_so(archive, write):
    """A copy of the archive keeps it so, unless it is told that those were days."""
    archive.import_file(write("dump.jsonl", CLOSES), midnight_is_day=False)
    copy, mended = Archive("copy.db"), Archive("mended.db")
    copy.import_file(archive.path)
    mended.import_file(archive.path, midnight_is_day=True)
    seen = [found(each, "closes", "2026-01-15T14:00Z") for each in (archive, copy, mended)]
    assert ["close15" in hits for hits in seen] == [True, True, False]


@pytest.mark.parametrize("midnight", ["2026-01-15 00:00:00 UTC", 1768435200, "2026-01-15T00:00:00-05:00"])
def test_one_document_at_midnight_counts_from_the_end_of_its_day(archive, midnight):
    archive.add([capture("close", "oil", midnight)])
    assert [found(archive, "oil", at) for at in ("2026-01-15T23:00Z", "2026-01-16T05:00Z")] == [[], ["close"]]


def test_a_crawlers_midnight_is_an_instant(archive, tmp_path):
    record = response("https://a.example/a", html("The oil story."), date="2026-01-15T00:00:00Z")
    (tmp_path / "a.warc.gz").write_bytes(warc_gz([record]))
    archive.import_file(tmp_path / "a.warc.gz")
    assert found(archive, "oil", "2026-01-15T00:00:01Z") == ["a"]


def test_midnights_read_as_days(write):
    """The day's close is not found before the open, and a real time stays as it is."""
    rows = [
        *CLOSES,
        capture("naive", "closes", "2026-01-15 00:00"),
        capture("b", "closes", "2026-01-15T09:30Z"),
    ]
    assert main(["archive", "add", "a.db", write("dump.jsonl", rows)]) == 0
    assert found(Archive("a.db"), "closes", "2026-01-15T14:00Z") == ["b"]
    assert sorted(found(Archive("a.db"), "closes", "2026-01-15")) == ["b", "close15", "naive"]


@pytest.mark.parametrize(("order", "month", "day"), [("day-first", 1, 5), ("month-first", 5, 1)])
def test_the_date_order(write, order, month, day):
    dump = write("a.jsonl", [capture("a", "oil", "05.01.2026", publish_date="05/01/2026")])
    assert main(["archive", "add", "a.db", dump, "--date-order", order]) == 0
    page = Archive("a.db").fetch(URL, as_of=LATE)
    assert {(time.month, time.day) for time in (page.crawl_date, page.publish_date)} == {(month, day)}


def test_an_unreadable_publish_date_keeps_its_row(archive, write):
    dates = ["2 hours ago", "2026-01-04", "", "04/01/2026"]
    dump = write("a.jsonl", [capture(f"{n}", "oil", publish_date=value) for n, value in enumerate(dates)])
    with pytest.warns(BackSearchWarning, match="2 of 4 rows .*'2 hours ago'"):
        assert archive.import_file(dump).added == 4
    assert archive.fetch("https://news.example/0", as_of=LATE).publish_date is None


def test_domain_lists(archive, write, monkeypatch):
    """A row that is left out is not checked, and a page that is left out is not extracted."""
    extracted = []
    monkeypatch.setattr(
        "backsearch.archive._warc.extract_page", lambda body, _: extracted.append(body) or ("", "oil")
    )
    rows = [
        capture("https://eu.news.example/a", "oil"),
        capture("https://other.example/b", "oil", "bad date"),
    ]
    pages = [response(f"https://{host}.example/c", html(host)) for host in ("news", "fakenews")]
    Path("a.warc.gz").write_bytes(warc_gz(pages))
    report = archive.import_file(write("a.jsonl", rows), "a.warc.gz", allowed_domains=["news.example"])
    assert (report.added, report.filtered, extracted) == (2, 2, [html("news").encode()])
    assert archive.add(rows, blocked_domains=["other.example"]).filtered == 1
    assert main(["archive", "add", "b.db", "a.jsonl", "--block", "other.example"]) == 0
    assert Archive("b.db").info().hosts == {"eu.news.example": 1}


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("https://data.example/a.csv", {}, "is a URL"),
        (Path(__file__).parent, {}, "holds no Markdown"),
        (__file__, {"date_order": "dmy"}, "one of 'day-first', 'month-first'"),
        (__file__, {"allowed_domains": ["reuters"]}, "is a name"),
    ],
)
def test_bad_arguments(archive, path, options, message):
    with pytest.raises(ConfigurationError, match=message):
        archive.import_file(path, **options)
