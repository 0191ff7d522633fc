"""The errors of backtests alone."""

from backsearch import BackSearchError, FatalError


class InvalidForecastError(BackSearchError, ValueError):
    """A reply does not hold exactly one probability."""


class NotScorableError(BackSearchError):
    """A run has failed or missing cells, or none that can be scored."""


class CellTimeoutError(FatalError):
    """A forecaster ran past its time limit. That fails its cell, and the run goes on."""
