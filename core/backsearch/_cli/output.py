"""Writing to a terminal."""

import json
import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Archived text without the control characters that a terminal would obey."""
    return _CONTROL.sub(" ", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))
