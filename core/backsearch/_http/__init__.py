"""Our own requests: the cache, offline replay, retries, pacing and the budget that HTTP sources share."""

from backsearch._http.loop import background_loop
from backsearch._http.sender import BROKEN_PAGE_MESSAGE, Backoff, retry_after
from backsearch._http.service import HttpSettings, Message, Pace, Reply, Response, Retry, Send, Service
from backsearch._http.session import HttpClient, Session, is_settled

__all__ = [
    "BROKEN_PAGE_MESSAGE",
    "Backoff",
    "HttpClient",
    "HttpSettings",
    "Message",
    "Pace",
    "Reply",
    "Response",
    "Retry",
    "Send",
    "Service",
    "Session",
    "background_loop",
    "is_settled",
    "retry_after",
]
