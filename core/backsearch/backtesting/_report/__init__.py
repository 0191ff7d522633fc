"""Describing a run: as one HTML page that needs no network, and as a few lines of text.

`analysis` works out what both say. The page's words and tables come from `templates/`, and `assets/`
draws its charts and questions from what `data` gathers.
"""

from backsearch.backtesting._report.page import render_page
from backsearch.backtesting._report.summary import render_summary

__all__ = ["render_page", "render_summary"]
