"""The one reader of row files, as people save them: JSON Lines, JSON, CSV and TSV, plain or compressed.

    for row in read_rows(path, expect=["id", "text"]):
        text = row.get("text")                    # also finds "Text" and " TEXT "
        raise row.error("the text is empty")      # "questions.csv, line 7: the text is empty."

Files are streamed. A table may use commas, semicolons, tabs or bars, and have title rows above its header
and empty rows anywhere; its cells are strings. JSON may be a list of objects, a run of objects, or an
object that wraps the list. Every failure is a `ConfigurationError`.
"""

from backsearch._rows.files import decompressed, local_file, open_binary, parse_rows, read_rows
from backsearch._rows.row import ABSENT, Row, column_key, look_up

__all__ = [
    "ABSENT",
    "Row",
    "column_key",
    "decompressed",
    "local_file",
    "look_up",
    "open_binary",
    "parse_rows",
    "read_rows",
]
