"""Telling the user what a pull is about to do, and how far it has come."""

import sys


def format_size(size: int) -> str:
    """A number of bytes, such as "1.1 GB"."""
    for unit, power in (("TB", 12), ("GB", 9), ("MB", 6), ("kB", 3)):
        if size >= 10**power:
            return f"{size / 10**power:,.1f} {unit}"
    return f"{size} bytes"


def announce(download: str, already_pulled: int) -> None:
    """State the size of the download, before it starts."""
    done = f" Already pulled: {already_pulled:,}." if already_pulled else ""
    print(f"To download: {download}.{done}", file=sys.stderr, flush=True)
