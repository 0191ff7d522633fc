"""Running a forecaster over the cells of a backtest."""

from backsearch.backtesting._running.backtest import abacktest, backtest
from backsearch.backtesting._running.schedule import date_range

__all__ = ["abacktest", "backtest", "date_range"]
