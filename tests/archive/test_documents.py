"""Markdown, text and HTML files, folders of them, and the output of the frameworks' loaders."""

import os
from pathlib import Path

import pytest
from langchain_core.documents import Document
from llama_index.core import SimpleDirectoryReader

from backsearch import ConfigurationError
from backsearch._cli import main
from backsearch.archive import Archive
from tests.archive.support import LATE
from tests.support.pdf import write_pdf

PAGE = """<html><head><title>Travel &amp; stay</title><style>p {}</style></head><body><h1>Limits</h1>
<![if !supportLists]><ul><li><a href="taxi">Taxi</a><li>Hotel: <s>$100</s>$150, 10<sup>3</sup> a year</ul>
<table><tr><th>City<th>Limit<tr><td><p>Paris</p><td>200</table><aside>Ask
first.</aside><script>var a = "<p>";</script><pre>one
two</pre></body></html>"""
PAGE_TEXT = "Limits\nTaxi\nHotel: ~~$100~~$150, 10^3 a year\nCity | Limit\nParis | 200\nAsk first.\none\ntwo"


@pytest.fixture(autouse=True)
def in_tmp_path(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    file = Path(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def held(archive):
    return {row["url"]: row["text"] for row in archive.captures()}


@pytest.mark.parametrize(
    ("name", "content", "title", "text"),
    [
        ("a.md", "\n# Hotels\r\n\r\nUp to $150.", "Hotels", "\n# Hotels\n\nUp to $150."),
        ("a.md", '---\ntitle: "Hotels"\n---\n# Other', "Hotels", None),
        ("a.md", "---\ntags: a\n---\nHotels\n======\nText", "Hotels", None),
        ("a.md", '+++\ntitle = "Hotels"\n[menu]\ntitle = "Other"\n+++\nText', "Hotels", None),
        ("a.md", "+++\nnot TOML\n+++\n# Hotels", "Hotels", None),
        ("a.md", "---\ntitle: >-\n  Hotels and\n  taxis\ntags: a\n---\nText", "Hotels and taxis", None),
        ("a.md", "---\ntitle:\n  'Staff''s\n  hotels' # draft\n---\nText", "Staff's hotels", None),
        ("a.md", '\n---\ntitle: "The \\"best\\" hotels"\n---\nText', 'The "best" hotels', None),
        ("a.md", "---\ntitle: Travel: C# rules #2 # draft\n---\nText", "Travel: C# rules #2", None),
        ("a.md", "---\ntitle:\ntags: a\n---\n# Hotels", "Hotels", None),
        ("a.md", "# Hotels\rUp to $150.", "Hotels", "# Hotels\nUp to $150."),
        ("notes.MD", "Text\n```\n# a comment\n```", "notes", None),
        ("a.txt", "url, text and so on", "a", None),
        ("a.txt", "Café".encode("utf-16"), "a", "Café"),
        ("a.txt", "Café".encode("utf-8-sig"), "a", "Café"),
        ("a.html", "<p>Up to $150.</p>", "a", "Up to $150."),
        ("a.htm", "<meta charset=windows-1252>Café &amp; tea".encode("cp1252"), "a", "Café & tea"),
        ("a.html", PAGE, "Travel & stay", PAGE_TEXT),
    ],
)
def test_a_file_is_one_document(archive, name, content, title, text):
    assert archive.import_file(write(name, content), date="2022-01-01").added == 1
    page = archive.fetch(name, as_of="2022-01-01")
    assert (page.title, page.text) == (title, text or content)
    assert not archive.search(title, as_of="2022-01-01T23:00Z").hits


def test_a_files_time_is_used_only_on_request(archive):
    os.utime(write("a.md", "Hotels"), (0, 1768456800))
    with pytest.raises(ConfigurationError, match=r"a\.md: it has no crawl_date.*--date modified.*--git"):
        archive.import_file("a.md")
    archive.import_file("a.md", date="modified")
    assert archive.fetch("a.md", as_of=LATE).crawl_date.isoformat() == "2026-01-15T06:00:00+00:00"


def test_a_folder(capsys, tmp_path):
    """However a path is typed, it names the same document. A PDF is pointed out, and an image is not."""
    write("book/travel/hotel.md", "Café 100")
    write("book/old.txt", "Café".encode("cp1252"))
    for name in ("logo.png", "scan.pdf", ".git/notes.md", ".draft.md", "package.json"):
        write(f"book/{name}", "other")
    Path("book/loop").symlink_to(tmp_path)
    assert main(["archive", "add", "a.db", "./book/", "--date", "2021-01-01", "--encoding", "cp1252"]) == 0
    output = capsys.readouterr()
    assert output.out == "a.db: 2 added, 2 skipped, 2 not pages.\n"
    assert "scan.pdf: it is a PDF" in output.err
    archive = Archive("a.db")
    assert held(archive) == {"book/old.txt": "Café", "book/travel/hotel.md": "Café 100"}

    archive.import_file(tmp_path / write("book/travel/hotel.md", "150"), date="2022-01-01")
    write("copy/travel/hotel.md", "200")
    archive.import_file("copy", date="2023-01-01", prefix="book")
    texts = [archive.fetch("book/travel/hotel.md", as_of=f"{year}-06-01").text for year in (2021, 2022, 2023)]
    assert texts == ["Café 100", "150", "200"]


def test_two_versions_of_a_file_cannot_share_a_date(archive):
    """A hash would choose between them."""
    archive.import_file(write("a.md", "100"), date="2022-01-01")
    assert archive.import_file("a.md", date="2022-01-01").duplicates == 1
    with pytest.raises(ConfigurationError, match="same url and date"):
        archive.import_file(write("a.md", "150"), date="2022-01-01")


def test_a_table_saved_as_text_is_still_a_table(archive):
    """A row's own date outranks the option, which dates only the rows of a file that has no such column."""
    dated = write("a.txt", "url\ttext\tcrawl_date\nmemo\tFees rise.\t2026-01-05\n".encode("utf-16"))
    archive.import_file(dated, write("b.csv", "url,text\nnote,Fees fall."), date="2020-01-01")
    assert [(url, time.year) for url, time, _ in archive.versions()] == [("memo", 2026), ("note", 2020)]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.pdf", "%PDF-1.4", {}, "SimpleDirectoryReader.*PyPDFLoader"),
        ("a.docx", "PK\3\4\0", {}, "Word file.*SimpleDirectoryReader"),
        ("page", "<p>One line.</p>", {}, "not a table"),
        ("a.md", "Café".encode("cp1252"), {}, "not UTF-8.*--encoding"),
        ("a.md", "Café".encode("cp1252"), {"encoding": "nope"}, "not a text encoding"),
        ("a.html", "<div>" * 3000, {}, r"a\.html: its HTML is nested more than 2,000 deep"),
        ("a.md", "Text", {"date": "01/05/2026"}, "--date-order"),
        ("a.csv", "url,text\na,b", {"columns": {"crawl_date": "typo"}}, "No row has a column named 'typo'"),
    ],
)
def test_what_cannot_be_read_is_refused(archive, name, content, options, message):
    with pytest.raises(ConfigurationError, match=message):
        archive.import_file(write(name, content), **{"date": "2022-01-01", **options})


@pytest.mark.filterwarnings("ignore:.*langchain.community:DeprecationWarning")
def test_the_pages_of_a_pdf_are_joined(archive):
    from langchain_community.document_loaders import PyPDFLoader

    write_pdf(Path("a.pdf"), ["Hotels cost 150.", "", "Taxis cost 40.", "Hotels cost 150."])
    write_pdf(Path("scan.pdf"), [""])
    pages = PyPDFLoader("a.pdf").load()
    with pytest.raises(ConfigurationError, match="date="):
        archive.add(pages)
    report = archive.add([*pages, *pages, *PyPDFLoader("scan.pdf").load()], date="2022-01-01")
    assert held(archive) == {"a.pdf": "Hotels cost 150.\n\nTaxis cost 40.\n\nHotels cost 150."}
    assert report.skipped == ("scan.pdf: the loader found no text in it.",)


def test_a_directory_readers_documents(archive, tmp_path):
    os.utime(write("book/a.md", "Hotels"), (0, 1768456800))
    archive.add(SimpleDirectoryReader("book").load_data(), date="modified")
    assert archive.fetch(str(tmp_path / "book/a.md"), as_of="2026-01-15T06:00Z").text == "Hotels"
    write_pdf(Path("book/b.pdf"), ["Taxis"])
    with pytest.raises(ConfigurationError, match=r"raw bytes.*llama-index-readers-file"):
        archive.add(SimpleDirectoryReader("book").load_data(), date="2022-01-01")


def test_versions_stay_apart_and_scattered_parts_are_refused(archive):
    def part(source, text, day="2022-01-01"):
        return Document(text, metadata={"source": source, "crawl_date": day})

    with pytest.raises(ConfigurationError, match=r"Document 3.*in a row"):
        archive.add([part("a", "one"), part("b", "other"), part("a", "two")])
    archive.add([part("a", "one"), part("a", "two"), part("a", "three", "2023-01-01")])
    assert [row["text"] for row in archive.captures()] == ["one\n\ntwo", "three"]


@pytest.mark.filterwarnings("ignore:.*langchain.community:DeprecationWarning")
def test_notes_of_one_name_in_different_folders_stay_apart(archive):
    from langchain_community.document_loaders import ObsidianLoader

    write("vault/sales/index.md", "100")
    write("vault/legal/index.md", "200")
    notes = ObsidianLoader("vault").load()
    with pytest.raises(ConfigurationError, match="same url and date"):
        archive.add(notes, date="2022-01-01", columns={"url": "source"})
    archive.add(notes, date="2022-01-01")
    assert held(archive) == {"vault/sales/index.md": "100", "vault/legal/index.md": "200"}
