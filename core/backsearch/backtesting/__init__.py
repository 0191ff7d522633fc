"""Run a forecaster at many dates, score it, and see when its forecasts moved. Or train it on episodes."""

from backsearch.backtesting._cells import Cell, Flag
from backsearch.backtesting._episodes import Episode
from backsearch.backtesting._memory import Recall
from backsearch.backtesting._questions import (
    Forecast,
    ForecastScore,
    InvalidForecastError,
    NotScorableError,
    Question,
    QuestionView,
    answer_instructions,
    forecast_schema,
    load_questions,
    parse_choice,
    parse_forecast,
    parse_probability,
    parse_quantiles,
    score_forecast,
)
from backsearch.backtesting._results import Results, load_results
from backsearch.backtesting._running import abacktest, backtest, date_range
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
