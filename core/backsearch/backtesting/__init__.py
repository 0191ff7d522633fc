"""Run a forecaster at many dates, score it, and see when its forecasts moved."""

from backsearch._support.pickles import keep_importable
from backsearch.backtesting._cells import Cell, Flag
from backsearch.backtesting._errors import InvalidForecastError, NotScorableError
from backsearch.backtesting._questions import (
    Forecast,
    Question,
    QuestionView,
    load_questions,
    parse_probability,
)
from backsearch.backtesting._results import Results, load_results
from backsearch.backtesting._running import abacktest, backtest, date_range
from backsearch.backtesting._scoring import CalibrationBin, Comparison, Score, Scores, Summary

__all__ = [
    "CalibrationBin",
    "Cell",
    "Comparison",
    "Flag",
    "Forecast",
    "InvalidForecastError",
    "NotScorableError",
    "Question",
    "QuestionView",
    "Results",
    "Score",
    "Scores",
    "Summary",
    "abacktest",
    "backtest",
    "date_range",
    "load_questions",
    "load_results",
    "parse_probability",
]

keep_importable("backsearch.backtesting._forecast", Forecast)
keep_importable("backsearch.backtesting._scores", Score)
