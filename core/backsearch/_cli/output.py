"""Writing to a terminal."""

import json
import re
import sys
from collections.abc import Iterable, Mapping

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Archived text without the control characters that a terminal would obey."""
    return _CONTROL.sub(" ", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_added(archive: str, added: int, others: Mapping[str, int], skipped: Iterable[str]) -> None:
    """Say what went into an archive. Of the `others`, only the counts above zero are shown."""
    for reason in skipped:
        print(one_line(f"skipped {reason}"), file=sys.stderr)
    notes = "".join(f", {count:,} {label}" for label, count in others.items() if count)
    print(f"{archive}: {added:,} added{notes}.")
