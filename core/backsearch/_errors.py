"""Errors and warnings.

BackSearchError
├── RecoverableError            a tool tells the model, and the run goes on
│   ├── InvalidRequestError
│   ├── NoCaptureError
│   └── PageUnavailableError
└── FatalError                  a tool raises, and the run stops
    ├── ConfigurationError
    ├── CutoffError
    │   └── MissingCutoffError
    ├── LeakError
    ├── AuthenticationError
    ├── BalanceExhaustedError
    ├── BudgetExceededError
    ├── ServiceUnavailableError
    └── CacheMissError

Agents read exception messages, so a message holds nothing from after the cutoff and none of the
service's own words. Those go in attributes, which pickle along with the error.
"""

from datetime import date, datetime


class BackSearchError(Exception):
    """The base of every error this package raises.

    Args:
        message: What went wrong and what to do about it, in words that are safe to show a model.
        **attributes: Facts for the developer, such as `status` and `detail`, kept as attributes.
    """

    status: int | None = None
    """The HTTP status behind the error, if there was one."""
    detail: str | None = None
    """What the service or the network said. For developers: never show it to a model."""

    def __init__(self, message: str = "", **attributes: object) -> None:
        super().__init__(message)
        self.__dict__.update(attributes)


class RecoverableError(BackSearchError):
    """One call failed in a way a model can work around."""


class InvalidRequestError(RecoverableError):
    """The arguments of a call make no sense."""


class NoCaptureError(RecoverableError):
    """The archive has no copy of the page from the cutoff or before."""


class PageUnavailableError(RecoverableError):
    """The service works, but cannot deliver this one page."""


class FatalError(BackSearchError):
    """The run's results cannot be trusted if it goes on."""


class ConfigurationError(FatalError):
    """An option, environment variable, file or installation is wrong."""


class MissingExtraError(ConfigurationError, ImportError):
    """Also an `ImportError`, for programs that probe for an optional feature."""


class RowError(ConfigurationError):
    """A file or one of its rows cannot be used. The message names the file, the line and the cause."""


class CutoffError(FatalError):
    """A date is unreadable, or later than the block around it allows."""


class MissingCutoffError(CutoffError):
    """Nothing says which date to search at."""


class LeakError(FatalError):
    """Something from after the cutoff was about to reach the model."""

    url: str | None = None
    crawl_date: datetime | None = None


class AuthenticationError(FatalError):
    """The service refused the API key."""


class BalanceExhaustedError(FatalError):
    """The prepaid balance is used up."""


class BudgetExceededError(FatalError):
    """The call would take spending past `max_cost`."""


class ServiceUnavailableError(FatalError):
    """The service gave no usable answer within `retry_timeout`."""


class CacheMissError(FatalError):
    """An offline run asked something that its evidence file does not hold."""


class BackSearchWarning(UserWarning):
    """Something a developer should look at before trusting a run."""


class LeakWarning(BackSearchWarning):
    """A survey let through something that a strict block refuses with `LeakError`."""


class UnpinnedToolWarning(LeakWarning):
    """A tool, retriever or HTTP request ran in a survey with nothing to hold it to the cutoff."""


class UnansweredCallWarning(BackSearchWarning):
    """A retriever's query was refused as invalid, and the framework may have gone on without an answer."""


class CoverageWarning(BackSearchWarning):
    """The cutoff lies outside the span the source is known to cover.

    Args:
        message: The warning's text, which names no later date.
        start: The first day that the source covers.
        end: The last day that it covers.
    """

    def __init__(self, message: str = "", start: date | None = None, end: date | None = None) -> None:
        super().__init__(message)
        self.start = start
        self.end = end
