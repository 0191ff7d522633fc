"""Run a forecaster at many dates, score it, and see when its forecasts moved. Or train it on episodes."""

from backsearch.backtesting._cells import Cell, Flag
from backsearch.backtesting._episodes import Episode
from backsearch.backtesting._memory import Recall
from backsearch.backtesting._questions.forecast import (
    Forecast,
    InvalidForecastError,
    NotScorableError,
    answer_instructions,
    forecast_schema,
    parse_choice,
    parse_forecast,
    parse_probability,
    parse_quantiles,
    score_forecast,
)
from backsearch.backtesting._questions.kinds import ForecastScore
from backsearch.backtesting._questions.loading import load_questions
from backsearch.backtesting._questions.question import Question, QuestionView
from backsearch.backtesting._results import Results, load_results
from backsearch.backtesting._running.plan import date_range
from backsearch.backtesting._running.runner import abacktest, backtest
from backsearch.backtesting._scores import (
    CalibrationBin,
    Comparison,
    LeadTime,
    Score,
    Scores,
    Standing,
    Summary,
)

__all__ = [
    "CalibrationBin",
    "Cell",
    "Comparison",
    "Episode",
    "Flag",
    "Forecast",
    "ForecastScore",
    "InvalidForecastError",
    "LeadTime",
    "NotScorableError",
    "Question",
    "QuestionView",
    "Recall",
    "Results",
    "Score",
    "Scores",
    "Standing",
    "Summary",
    "abacktest",
    "answer_instructions",
    "backtest",
    "date_range",
    "forecast_schema",
    "load_questions",
    "load_results",
    "parse_choice",
    "parse_forecast",
    "parse_probability",
    "parse_quantiles",
    "score_forecast",
]
