"""Questions, the files that hold them, and the forecasts that answer them."""

from backsearch.backtesting._questions.forecast import (
    Forecast,
    InvalidForecastError,
    NotScorableError,
    answer_instructions,
    check_value,
    forecast_schema,
    parse_choice,
    parse_forecast,
    parse_probability,
    parse_quantiles,
    score_forecast,
    to_forecast,
)
from backsearch.backtesting._questions.kinds import (
    KINDS,
    ForecastScore,
    ForecastValue,
    Kind,
    KindName,
    kind_of,
    percent,
)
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
    "KINDS",
    "Forecast",
    "ForecastScore",
    "ForecastValue",
    "InvalidForecastError",
    "Kind",
    "KindName",
    "NotScorableError",
    "Question",
    "QuestionView",
    "answer_instructions",
    "check_value",
    "forecast_schema",
    "index_by_id",
    "is_before",
    "is_resolved_at",
    "kind_of",
    "load_questions",
    "parse_choice",
    "parse_forecast",
    "parse_probability",
    "parse_quantiles",
    "percent",
    "score_forecast",
    "to_forecast",
    "view_of",
]
