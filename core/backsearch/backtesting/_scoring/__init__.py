"""Scores, baselines and their intervals."""

from backsearch.backtesting._scoring.scores import (
    CalibrationBin,
    Comparison,
    Interval,
    Score,
    Scores,
    Summary,
)

__all__ = ["CalibrationBin", "Comparison", "Interval", "Score", "Scores", "Summary"]
