"""Questions, the files that hold them, and the forecasts that answer them."""

from backsearch.backtesting._questions.forecast import Forecast, parse_probability, to_forecast
from backsearch.backtesting._questions.loading import load_questions
from backsearch.backtesting._questions.question import (
    Question,
    QuestionView,
    index_by_id,
    is_before,
    is_resolved_at,
    view_of,
)

__all__ = [
    "Forecast",
    "Question",
    "QuestionView",
    "index_by_id",
    "is_before",
    "is_resolved_at",
    "load_questions",
    "parse_probability",
    "to_forecast",
    "view_of",
]
