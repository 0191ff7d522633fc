"""Whole documents: Markdown, text and HTML files, folders of them, and what frameworks' loaders give."""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path, PurePath
from typing import Any

from backsearch._errors import ConfigurationError, RowError
from backsearch._rows import LOADER_FORMATS, NOT_UTF8, check_encoding, format_suffix, open_binary
from backsearch._support.extras import requires_extra
from backsearch._support.progress import progress_bar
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

_FRONT_MATTER = re.compile(
    r"\s*+(?:---[ \t]*\n(?P<yaml>.*?)^(?:---|\.\.\.)|\+\+\+[ \t]*\n(?P<toml>.*?)^\+\+\+)[ \t]*$", re.S | re.M
)
_YAML_TITLE = re.compile(r"^title[ \t]*:(.*(?:\n++[ \t].*)*)", re.I | re.M)
_OPENING_HEADING = re.compile(r"\s*+(?:#{1,6}[ \t](.*)|(.*)\n={3,})")
# A loader that has no reader for a PDF or an Office file gives its bytes as text.
_UNREAD_BYTES = ("%PDF-", "PK\x03\x04")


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
        from backsearch._text.html import read_html  # only HTML needs the archive extra

        try:
            title, text = read_html(text)
        except ValueError as reason:
            return RowError(f"{where}: {reason}.")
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
    """Return the title in the front matter, or else a heading that opens the text."""
    front = _FRONT_MATTER.match(text)
    if front and (title := _yaml_title(front["yaml"] or "") or _toml_title(front["toml"] or "")):
        return title
    heading = _OPENING_HEADING.match(text, front.end() if front else 0)
    return (heading[1] or heading[2] or "") if heading else ""


def _yaml_title(front_matter: str) -> str:
    """Read the one field. A parser would refuse much that people write, such as "title: Travel: hotels"."""
    field = _YAML_TITLE.search(front_matter)
    value = field[1].strip() if field else ""
    if quoted := re.match(r"""'((?:[^']|'')*+)'|"((?:[^"\\]|\\.)*+)\"""", value):
        return quoted[1].replace("''", "'") if quoted[1] else re.sub(r'\\(["\\])', r"\1", quoted[2] or "")
    if value.startswith((">", "|")):  # the text is on the lines below
        return value.partition("\n")[2]
    return re.sub(r"(?<!\S)# .*", "", value)


def _toml_title(front_matter: str) -> str:
    try:
        fields = tomllib.loads(front_matter)
    except (ValueError, RecursionError):
        return ""
    return str(fields.get("title") or fields.get("Title") or "")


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
    with progress_bar(len(files), " files", shown=progress, extra="archive", label=str(folder)) as advance:
        for file in files:
            if format_suffix(file) in DOCUMENT_SUFFIXES and file.is_file():
                yield text_file_item(file, file_url(file, folder, prefix), encoding)
            elif file.is_dir():
                yield ImportItem(str(file), Unread("it is a link to a folder. Name it to import it"))
            else:
                yield other_file_item(str(file), file)
            advance()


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
        return (item.file, reader.url_and_date(item.document)) if item.is_whole_document else item.where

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
        # Some loaders give only the file's name, which notes in different folders may share.
        paths = (str(metadata.get(key)) for key in ("file_path", "path"))
        source = next((path for path in paths if PurePath(path).name == source), source)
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
