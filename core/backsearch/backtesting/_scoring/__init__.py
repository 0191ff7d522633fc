"""Scoring whole runs: which cells count, ensembles of samples, baselines, comparisons and their intervals."""

from backsearch.backtesting._scoring.comparing import (
    compare_runs,
    distinct_names,
    rank_runs,
    shared_forecasts,
)
from backsearch.backtesting._scoring.scores import (
    CalibrationBin,
    Comparison,
    Interval,
    LeadTime,
    Score,
    Scores,
    Standing,
    Summary,
)
from backsearch.backtesting._scoring.selection import (
    ScorableRun,
    Scored,
    Selection,
    ensemble_of,
    kinds_in,
    read_flags,
    select,
)
from backsearch.backtesting._scoring.summarising import score_run

__all__ = [
    "CalibrationBin",
    "Comparison",
    "Interval",
    "LeadTime",
    "ScorableRun",
    "Score",
    "Scored",
    "Scores",
    "Selection",
    "Standing",
    "Summary",
    "compare_runs",
    "distinct_names",
    "ensemble_of",
    "kinds_in",
    "rank_runs",
    "read_flags",
    "score_run",
    "select",
    "shared_forecasts",
]
