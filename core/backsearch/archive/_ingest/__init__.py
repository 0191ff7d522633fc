"""Turning users' files and documents into captures, and adding them in one transaction."""

from backsearch.archive._ingest.entries import document_entries, file_entries, import_entries
from backsearch.archive._ingest.entry import FILTERED, NO_PAGE, Entries, Entry, RawPage
from backsearch.archive._ingest.reader import CaptureReader, domain_filter
from backsearch.archive._ingest.transaction import Ingest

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
]
