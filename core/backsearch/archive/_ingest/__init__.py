"""Turning users' files and documents into captures, and adding them in one transaction."""

from importlib import import_module
from typing import TYPE_CHECKING

from backsearch.archive._ingest.entries import document_entries, file_entries, import_entries
from backsearch.archive._ingest.entry import FILTERED, NO_PAGE, Entries, Entry, RawPage
from backsearch.archive._ingest.reader import CaptureReader, domain_filter
from backsearch.archive._ingest.transaction import Ingest

if TYPE_CHECKING:
    from backsearch.archive._ingest.warc import page_entry, warc_records

__all__ = [
    "FILTERED",
    "NO_PAGE",
    "CaptureReader",
    "Entries",
    "Entry",
    "Ingest",
    "RawPage",
    "document_entries",
    "domain_filter",
    "file_entries",
    "import_entries",
    "page_entry",
    "warc_records",
]


def __getattr__(name: str) -> object:
    # Reading WARC files takes a text extractor that is slow to import, and that a search does not need.
    if name in ("page_entry", "warc_records"):
        return getattr(import_module(f"{__name__}.warc"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
