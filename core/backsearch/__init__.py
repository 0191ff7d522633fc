"""Search and fetch that see the world only as it was on a given date."""

from backsearch._block import Run, as_of, current_as_of, current_run
from backsearch._client import BackSearchClient
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._errors import (
    AuthenticationError,
    BackSearchError,
    BackSearchWarning,
    BalanceExhaustedError,
    BudgetExceededError,
    CacheMissError,
    ConfigurationError,
    CoverageWarning,
    CutoffError,
    FatalError,
    InvalidRequestError,
    LeakError,
    MissingCutoffError,
    NoCaptureError,
    PageUnavailableError,
    RecoverableError,
    ServiceUnavailableError,
    UnansweredCallWarning,
    UnpinnedToolWarning,
)
from backsearch._models import Evidence, Hit, Page, SearchResult, ToolCall, Usage
from backsearch._sample import sample_archive

__all__ = [
    "AuthenticationError",
    "BackSearchClient",
    "BackSearchError",
    "BackSearchWarning",
    "BalanceExhaustedError",
    "BudgetExceededError",
    "CacheMissError",
    "ConfigurationError",
    "CoverageWarning",
    "Cutoff",
    "CutoffError",
    "CutoffLike",
    "Evidence",
    "FatalError",
    "Hit",
    "InvalidRequestError",
    "LeakError",
    "MissingCutoffError",
    "NoCaptureError",
    "Page",
    "PageUnavailableError",
    "RecoverableError",
    "Run",
    "SearchResult",
    "ServiceUnavailableError",
    "ToolCall",
    "UnansweredCallWarning",
    "UnpinnedToolWarning",
    "Usage",
    "as_of",
    "current_as_of",
    "current_run",
    "sample_archive",
]

# Tracebacks then name each error as a program would import it.
for _name in __all__:
    if _name.endswith(("Error", "Warning")):
        globals()[_name].__module__ = __name__
