"""Turning users' files and documents into captures."""

from backsearch.archive._ingest.entries import Entries, Entry, file_entries
from backsearch.archive._ingest.reader import CaptureReader
from backsearch.archive._ingest.transaction import Ingest

__all__ = ["CaptureReader", "Entries", "Entry", "Ingest", "file_entries"]
