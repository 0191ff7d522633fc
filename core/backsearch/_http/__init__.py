"""Our own requests: the cache, offline replay, retries, pacing and the budget that HTTP sources share."""

from backsearch._http.sender import BROKEN_PAGE_MESSAGE, Backoff, retry_after
from backsearch._http.service import Call, HttpSettings, Message, Pace, Response, Retry, Send, Service
from backsearch._http.session import Session, asend, caller, passes_gate, send

__all__ = [
    "BROKEN_PAGE_MESSAGE",
    "Backoff",
    "Call",
    "HttpSettings",
    "Message",
    "Pace",
    "Response",
    "Retry",
    "Send",
    "Service",
    "Session",
    "asend",
    "caller",
    "passes_gate",
    "retry_after",
    "send",
]
