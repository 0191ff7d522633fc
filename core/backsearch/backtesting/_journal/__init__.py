"""A run's file, `backtest.db`: its questions, its manifest, every finished cell, and what was spent."""

from backsearch.backtesting._journal.format import FILE_NAME, empty_manifest
from backsearch.backtesting._journal.reader import SavedRun, Setup, read_run
from backsearch.backtesting._journal.writer import Journal

__all__ = ["FILE_NAME", "Journal", "SavedRun", "Setup", "empty_manifest", "read_run"]
