"""An entry: one item of an import, before it has been checked and turned into a capture."""

from collections.abc import Iterator
from typing import NamedTuple

from backsearch._errors import RowError

NO_PAGE = object()
"""Stands for the document of a WARC record that is an image, an error or the like."""
FILTERED = object()
"""Stands for a document that the domain lists leave out."""


class Entry(NamedTuple):
    where: str
    """Its position, for error messages."""
    document: object
    payload: str | None = None
    """A WARC payload's digest, by which a revisit record names the text that it saw again."""
    revisit: bool = False


class RawPage(NamedTuple):
    """A WARC record's page, before its text has been extracted."""

    where: str
    url: str
    crawl_date: str | None
    payload: str | None
    content_type: str | None
    body: bytes
    is_wet: bool


Entries = Iterator[Entry | RowError]
"""An error stands in the place of a bad row, so that `skip_bad` can go on to the next."""
