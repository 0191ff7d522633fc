"""`Archive.add` on what `SimpleDirectoryReader` gives once it has its file readers."""

import pytest

from backsearch.archive import Archive

pytestmark = pytest.mark.agents


def test_a_folder_of_pdf_and_markdown_files(tmp_path):
    from llama_index.core import SimpleDirectoryReader

    from tests.support.pdf import write_pdf

    (book := tmp_path / "book").mkdir()
    write_pdf(book / "a.pdf", ["Hotels cost 150.", "Taxis cost 40."])
    (book / "b.md").write_text("# Pets\n\nCats only.\n\n# Meals\n\nUp to 30.")
    archive = Archive(tmp_path / "a.db")
    assert archive.add(SimpleDirectoryReader(book).load_data(), date="2022-01-01").added == 2
    assert archive.fetch(str(book / "a.pdf"), as_of="2022-01-01").text == "Hotels cost 150.\n\nTaxis cost 40."
    assert archive.search("cats meals", as_of="2022-01-01").hits[0].url == str(book / "b.md")
