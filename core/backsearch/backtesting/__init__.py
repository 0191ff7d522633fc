"""Run a forecaster at many dates, score it, and see when its forecasts moved."""

from backsearch.backtesting._backtest import abacktest, backtest
from backsearch.backtesting._cells import Cell, Flag
from backsearch.backtesting._errors import InvalidForecastError, NotScorableError
from backsearch.backtesting._forecast import Forecast, parse_probability
from backsearch.backtesting._loading import load_questions
from backsearch.backtesting._questions import Question, QuestionView
from backsearch.backtesting._results import Results, load_results
from backsearch.backtesting._schedule import date_range
from backsearch.backtesting._scores import CalibrationBin, Comparison, Score, Scores, Summary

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
