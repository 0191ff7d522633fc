"""Text: its terms, its best passages for a query, and the text of an HTML page."""
