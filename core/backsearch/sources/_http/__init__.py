"""What every source that speaks HTTP shares: the cache, offline replay, retries, pacing and the budget."""

from backsearch.sources._http.call import Call
from backsearch.sources._http.context import asend, caller, passes_gate, send
from backsearch.sources._http.file_cache import Entry, FileCache, cache_info
from backsearch.sources._http.messages import Answer, Message, Pace, Response, Retry
from backsearch.sources._http.retry import BROKEN_PAGE_MESSAGE
from backsearch.sources._http.service import Send, Service
from backsearch.sources._http.session import Session
from backsearch.sources._http.settings import HttpSettings
from backsearch.sources._http.source import HttpSource

__all__ = [
    "BROKEN_PAGE_MESSAGE",
    "Answer",
    "Call",
    "Entry",
    "FileCache",
    "HttpSettings",
    "HttpSource",
    "Message",
    "Pace",
    "Response",
    "Retry",
    "Send",
    "Service",
    "Session",
    "asend",
    "cache_info",
    "caller",
    "passes_gate",
    "send",
]
