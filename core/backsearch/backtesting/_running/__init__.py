"""Running a forecaster over the cells of a backtest: planning, resuming, limits and the manifest."""

from backsearch.backtesting._running.attempt import require_uncapped
from backsearch.backtesting._running.backtest import abacktest, backtest
from backsearch.backtesting._running.schedule import date_range
from backsearch.backtesting._running.threads import run_to_end

__all__ = ["abacktest", "backtest", "date_range", "require_uncapped", "run_to_end"]
