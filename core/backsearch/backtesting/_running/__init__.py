"""Running a forecaster over the cells of a backtest: planning, resuming, limits and the manifest."""

from backsearch.backtesting._running.attempt import require_uncapped, run_to_end
from backsearch.backtesting._running.plan import date_range
from backsearch.backtesting._running.runner import abacktest, backtest

__all__ = ["abacktest", "backtest", "date_range", "require_uncapped", "run_to_end"]
