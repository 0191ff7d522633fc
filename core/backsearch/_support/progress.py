"""Progress bars, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from backsearch._support.extras import requires_extra

_SECONDS_BETWEEN_DRAWINGS = 0.2
_SECONDS_BETWEEN_LOGGED_DRAWINGS = 10  # a log file keeps every one


@contextmanager
def progress_bar(
    total: int, unit: str, *, shown: bool, extra: str, label: str = "", done: int = 0, status: str = ""
) -> Iterator[Callable[..., None]]:
    """Yield a function, `advance(amount=1, status="")`, that moves a bar. Only a `shown` bar needs tqdm.

    Args:
        total: How much there is to do, or 0 if that is unknown.
        unit: What is counted. `"B"` counts bytes, and shows them as kB, MB or GB.
        shown: Whether to draw the bar.
        extra: The extra to ask for if tqdm is missing.
        label: The name of a passing step. Its bar is cleared when it closes.
        done: How much was done before the bar began.
        status: Text to show after the bar.
    """
    if not shown:
        yield lambda amount=1, status="": None
        return
    with requires_extra(extra):
        from tqdm import tqdm

    def advance(amount: int = 1, status: str = "") -> None:
        bar.set_postfix_str(status, refresh=False)
        bar.update(amount)

    is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
    with tqdm(
        total=total or None,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        desc=label,
        postfix=status,
        leave=not label,
        mininterval=_SECONDS_BETWEEN_DRAWINGS if is_watched else _SECONDS_BETWEEN_LOGGED_DRAWINGS,
    ) as bar:
        yield advance
