"""Whole documents: Markdown, text and HTML files, folders of them, and what frameworks' loaders give."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from html import unescape
from html.parser import HTMLParser
from itertools import groupby
from pathlib import Path, PurePath
from typing import Any

from backsearch._errors import ConfigurationError, RowError
from backsearch._rows import LOADER_FORMATS, NOT_UTF8, check_encoding, format_suffix, open_binary
from backsearch._support.extras import requires_extra
from backsearch._support.progress import ProgressBar
from backsearch.archive._ingest import (
    MAX_TITLE_CHARS,
    NO_PAGE,
    CaptureReader,
    ImportItem,
    ImportItems,
    Unread,
)

MAX_DOCUMENT_BYTES = 20_000_000

_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
_HTML_SUFFIXES = (".html", ".htm", ".xhtml")
DOCUMENT_SUFFIXES = (*_MARKDOWN_SUFFIXES, *_HTML_SUFFIXES, ".txt", ".text", ".rst", ".adoc")

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.S | re.M)
_TITLE_FIELD = re.compile(r"^title:(.*)", re.I | re.M)
_OPENING_HEADING = re.compile(r"\s*+(?:#{1,6}[ \t](.*)|(.*)\n={3,})")
# A loader that has no reader for a PDF or an Office file gives its bytes as text.
_UNREAD_BYTES = ("%PDF-", "PK\x03\x04")

_HIDDEN_TAGS = ("script", "style", "template", "title", "svg")
# Without these, 10<sup>3</sup> would read as 103, and a figure that was struck out as one in force.
_MARKS = {"sup": ("^", ""), **dict.fromkeys(("del", "s", "strike"), ("~~", "~~"))}
_BLOCK_TAGS = re.compile(
    r"address|article|aside|blockquote|br|caption|d[dlt]|details|div|fig\w+|footer|form|h[1-6r]|header|"
    r"li|main|nav|[ou]l|option|p|pre|section|summary|table|tr"
)


def document_item(where: str, url: str, content: bytes, encoding: str | None) -> ImportItem | RowError:
    """A Markdown, text or HTML file as a row with no date. The end of its `url` tells its format."""
    if len(content) > MAX_DOCUMENT_BYTES:
        return RowError(f"{where}: it is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes.")
    name = PurePath(url)
    suffix, title = format_suffix(name), ""
    try:
        text = _decode(content, encoding, is_html=suffix in _HTML_SUFFIXES)
    except UnicodeError:
        return RowError(f"{where}: {NOT_UTF8}.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        return RowError(f"{where}: it is not a text file.")
    if suffix in _HTML_SUFFIXES:
        title, text = _HtmlText().read(text)
    elif suffix in _MARKDOWN_SUFFIXES:
        title = _markdown_title(text)
    if not text.strip():
        return ImportItem(where, NO_PAGE)
    title = " ".join(title.split())[:MAX_TITLE_CHARS] or name.stem
    return ImportItem(where, {"url": url, "title": title, "text": text}, is_whole_document=True)


def _decode(content: bytes, encoding: str | None, *, is_html: bool) -> str:
    """A folder or a history may hold files of both kinds, so `encoding` is only for those not in Unicode."""
    try:
        return content.decode(json.detect_encoding(content))  # it reads byte-order marks, in any kind of text
    except UnicodeError:
        if is_html:
            with requires_extra("archive"):
                from w3lib.encoding import html_body_declared_encoding

            encoding = html_body_declared_encoding(content) or encoding
        return content.decode(check_encoding(encoding or "utf-8"))


def _markdown_title(text: str) -> str:
    """The title in the front matter, or else a heading that opens the text."""
    front = _FRONT_MATTER.match(text)
    if front and (field := _TITLE_FIELD.search(front[1])):
        return field[1].strip().strip("\"'")
    heading = _OPENING_HEADING.match(text, front.end() if front else 0)
    return (heading[1] or heading[2] or "") if heading else ""


class _HtmlText(HTMLParser):
    """All the text of an HTML file. An article extractor would drop a handbook's lists and side notes."""

    def __init__(self) -> None:
        super().__init__()
        self._title: list[str] = []
        self._lines: list[list[str]] = [[]]
        self._hidden: list[str] = []
        self._is_preformatted = False
        self._cells_in_row = 0

    def read(self, page: str) -> tuple[str, str]:
        """The title and the text."""
        # The parser would fail on Word's "<![if ...]>", and search the rest anew for each tag or
        # comment that is never closed.
        end = page.rfind(">") + 1
        self.feed(page[:end].replace("<![", "<! [") + "<!---->")
        self.close()
        self.handle_data(unescape(page[end:]))
        lines = (" ".join("".join(parts).split()) for parts in self._lines)
        return "".join(self._title), "\n".join(filter(None, lines))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _HIDDEN_TAGS:
            self._hidden.append(tag)
        elif tag in ("td", "th"):
            self.handle_data(" | " if self._cells_in_row else "")
            self._cells_in_row += 1
        elif tag in _MARKS:
            self.handle_data(_MARKS[tag][0])
        else:
            self._is_preformatted |= tag == "pre"
            self._separate(tag)

    def handle_endtag(self, tag: str) -> None:
        if self._hidden[-1:] == [tag]:
            self._hidden.pop()
        elif tag in _MARKS:
            self.handle_data(_MARKS[tag][1])
        self._is_preformatted &= tag != "pre"
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if self._hidden == ["title"]:
            self._title.append(data)
        elif not self._hidden:
            first, *others = data.split("\n") if self._is_preformatted else [data]
            self._lines[-1].append(first)
            self._lines += ([line] for line in others)

    def _separate(self, tag: str) -> None:
        """A table's row stays on one line, whatever its cells hold."""
        if tag in ("tr", "table"):
            self._cells_in_row = 0
        if _BLOCK_TAGS.fullmatch(tag):
            if self._cells_in_row:
                self.handle_data(" ")
            else:
                self._lines.append([])


def file_url(file: Path, under: Path, prefix: str | None) -> str:
    """A file's path from the current folder, or else its `prefix` and its path `under` the given folder."""
    if prefix is not None:
        return join_prefix(prefix, file.relative_to(under).as_posix())
    path = Path(os.path.abspath(file))  # noqa: PTH100  (resolve() would name a link by its target)
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def join_prefix(prefix: str, path: str) -> str:
    return f"{prefix.removesuffix('/')}/{path}" if prefix else path


def text_file_item(file: Path, url: str, encoding: str | None) -> ImportItem | RowError:
    with open_binary(file) as (stream, _):
        item = document_item(str(file), url, stream.read(MAX_DOCUMENT_BYTES + 1), encoding)
    return item._replace(file=file) if isinstance(item, ImportItem) else item


def other_file_item(where: str, name: PurePath) -> ImportItem:
    """A file of another format. A PDF is pointed out, since its text would be missed, but an image is not."""
    advice = LOADER_FORMATS.get(format_suffix(name))
    return ImportItem(where, Unread(f"it is {advice}") if advice else NO_PAGE)


def folder_items(folder: Path, *, prefix: str | None, encoding: str | None, progress: bool) -> ImportItems:
    """An item for each file in a folder and below it, but for hidden ones."""
    files = list(_files_under(folder))
    if not any(format_suffix(file) in (*DOCUMENT_SUFFIXES, *LOADER_FORMATS) for file in files):
        raise ConfigurationError(
            f"{folder} holds no Markdown, text or HTML file. To import files of rows, name them, as in "
            f"{folder / '*.jsonl'}."
        )
    with ProgressBar(len(files), " files", shown=progress, extra="archive", label=str(folder)) as bar:
        for file in files:
            if format_suffix(file) in DOCUMENT_SUFFIXES and file.is_file():
                yield text_file_item(file, file_url(file, folder, prefix), encoding)
            elif file.is_dir():
                yield ImportItem(str(file), Unread("it is a link to a folder. Name it to import it"))
            else:
                yield other_file_item(str(file), file)
            bar.advance()


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise ConfigurationError(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names += [name for name in folders if Path(parent, name).is_symlink()]  # which are not followed
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def listed_items(documents: Iterable[object], reader: CaptureReader) -> ImportItems:
    """The items of the argument of `Archive.add`. The pages or chunks of one file become one document."""

    def whole(item: ImportItem) -> object:
        return reader.url_and_date(item.document) if item.is_whole_document else item.where

    items = (_listed_item(f"Document {number}", each) for number, each in enumerate(documents, start=1))
    for _, group in groupby(items, whole):
        parts = list(group)
        yield _joined(parts) if parts[0].is_whole_document else parts[0]
    reader.times.warn_and_reset("The documents")


def _listed_item(where: str, document: Any) -> ImportItem:
    metadata = getattr(document, "metadata", None)
    if isinstance(document, Mapping) or not isinstance(metadata, Mapping):
        return ImportItem(where, document)
    if hasattr(document, "page_content"):  # LangChain
        text = document.page_content
    elif hasattr(document, "get_content"):  # LlamaIndex
        text = document.get_content()
    else:
        return ImportItem(where, document)
    row, file = {**metadata, "text": text}, None
    if source := metadata.get("source") or metadata.get("file_path"):
        source = os.fspath(source) if isinstance(source, PurePath) else source
        row, file = {"url": source, **row}, Path(str(source))
    return ImportItem(where, row, file=file, is_whole_document=True)


def _joined(parts: list[ImportItem]) -> ImportItem | RowError:
    first = parts[0]
    rows: list[Any] = [part.document for part in parts]
    # A file that was loaded twice gives each page twice.
    pages = dict.fromkeys((str(row.get("page", row.get("page_label"))), row["text"]) for row in rows)
    text = "\n\n".join(text for _, text in pages if text.strip())
    if text.startswith(_UNREAD_BYTES):
        return RowError(
            f"{first.where}: its text is the raw bytes of {first.file or 'a file'}. Load it with a reader "
            "for its format; SimpleDirectoryReader needs the package llama-index-readers-file."
        )
    if not text and first.file and not rows[0].get("title"):
        return ImportItem(str(first.file), Unread("the loader found no text in it"))
    return first._replace(document={**rows[0], "text": text})
