"""Running a forecaster over the cells of a backtest: planning, resuming, limits and the manifest."""

from backsearch.backtesting._running.attempt import (
    has_unanswered_call,
    note_question,
    require_uncapped,
    run_to_end,
)
from backsearch.backtesting._running.code_hash import is_credential
from backsearch.backtesting._running.plan import date_range
from backsearch.backtesting._running.runner import abacktest, backtest

__all__ = [
    "abacktest",
    "backtest",
    "date_range",
    "has_unanswered_call",
    "is_credential",
    "note_question",
    "require_uncapped",
    "run_to_end",
]
