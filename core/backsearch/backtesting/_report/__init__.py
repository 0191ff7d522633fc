"""Describing a run: as one HTML page that needs no network, and as a few lines of text.

`analysis` works out what both say. The page's words and tables come from `templates/`, and `assets/`
draws its charts and questions from what `data` gathers.
"""
