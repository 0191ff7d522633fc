"""Where answers are kept: the evidence file, and the memory cache."""

from backsearch._evidence.file import Answer, EvidenceFile, StoredRequest, cache_info
from backsearch._evidence.memory import MemoryCache

__all__ = ["Answer", "EvidenceFile", "MemoryCache", "StoredRequest", "cache_info"]
