"""Search and fetch that see the world only as it was on a given date."""

from backsearch._block.block import on_block_start as _on_block_start
from backsearch._block.dates import current_as_of
from backsearch._block.run import Run, as_of, current_run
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
    LeakWarning,
    MissingCutoffError,
    NoCaptureError,
    PageUnavailableError,
    RecoverableError,
    ServiceUnavailableError,
    UnansweredCallWarning,
    UnpinnedToolWarning,
)
from backsearch._gateway.hooks import install_hooks as _install_hooks
from backsearch._models import Evidence, Hit, Page, SearchResult, ToolCall, Usage
from backsearch._sample import sample_archive
from backsearch._unedited import prepare_block as _prepare_block
from backsearch._web import prepare_web as _prepare_web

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
    "LeakWarning",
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

_on_block_start.append(_install_hooks)
_on_block_start.append(_prepare_block)
_on_block_start.append(_prepare_web)

# Tracebacks then name each error as a program would import it.
for _name in __all__:
    if _name.endswith(("Error", "Warning")):
        globals()[_name].__module__ = __name__
