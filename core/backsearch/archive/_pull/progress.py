"""Telling the user what a pull is about to do, and how far it has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from backsearch._support.extras import requires_extra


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


@contextmanager
def progress_bar(total: int, unit: str, *, shown: bool) -> Iterator[Callable[[int], object]]:
    """A function that advances the bar by an amount."""
    with requires_extra("archive"):
        from tqdm import tqdm

    # A log file keeps every redrawing, so it gets few.
    interval = 0.2 if sys.stderr and sys.stderr.isatty() else 10
    with tqdm(
        total=total or None, unit=unit, unit_scale=unit == "B", mininterval=interval, disable=not shown
    ) as bar:
        yield bar.update
