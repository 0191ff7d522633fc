"""What a report needs of `Results`."""

from typing import Any, Protocol

from backsearch import Cutoff, Usage
from backsearch.backtesting._cells import Cell, Flag
from backsearch.backtesting._scoring import ScorableRun


class ReportedRun(ScorableRun, Protocol):
    usage: Usage
    model_cutoff: Cutoff | None
    samples: int
    manifest: dict[str, Any]

    @property
    def failed(self) -> list[Cell]: ...
    @property
    def flag_counts(self) -> dict[Flag, int]: ...
