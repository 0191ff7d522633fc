"""Progress bars, on standard error."""

import sys
from typing import Self

from backsearch._support.extras import requires_extra

_SECONDS_BETWEEN_DRAWINGS = 0.2
_SECONDS_BETWEEN_LOGGED_DRAWINGS = 10  # a log file keeps every one


class ProgressBar:
    """A bar that does nothing, and needs no tqdm, unless it is `shown`.

    Args:
        total: How much there is to do, or 0 if that is unknown.
        unit: What is counted. `"B"` counts bytes, and shows them as kB, MB or GB.
        shown: Whether to draw the bar.
        extra: The extra to ask for if tqdm is missing.
        label: The name of a passing step. Its bar is cleared when it closes.
        done: How much was done before the bar began.
        status: Text to show after the bar.
    """

    def __init__(
        self,
        total: int,
        unit: str,
        *,
        shown: bool,
        extra: str,
        label: str = "",
        done: int = 0,
        status: str = "",
    ) -> None:
        self._bar = None
        if not shown:
            return
        with requires_extra(extra):
            from tqdm import tqdm

        is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
        self._bar = tqdm(
            total=total or None,
            initial=done,
            unit=unit,
            unit_scale=unit == "B",
            desc=label,
            postfix=status,
            leave=not label,
            mininterval=_SECONDS_BETWEEN_DRAWINGS if is_watched else _SECONDS_BETWEEN_LOGGED_DRAWINGS,
        )

    def advance(self, amount: int = 1, *, status: str | None = None) -> None:
        if self._bar is not None:
            if status is not None:
                self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(amount)

    def move_to(self, position: int) -> None:
        if self._bar is not None:
            self._bar.update(position - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
