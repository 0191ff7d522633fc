"""The errors that only backtests and episodes raise."""

from backsearch import BackSearchError, FatalError


class InvalidForecastError(BackSearchError, ValueError):
    """A reply or a returned value is not a valid forecast for its question."""

    reply: str | None = None
    """The whole reply, if the error came from parsing one."""


class NotScorableError(BackSearchError):
    """No score can be given: cells failed or are missing, or the outcome is unknown or could be seen."""


class CellTimeoutError(FatalError):
    """A forecaster ran past its time limit. That fails its cell, and the run goes on."""
