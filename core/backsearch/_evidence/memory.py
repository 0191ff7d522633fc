"""Answers kept in memory, the least recently used going first."""

import os
import threading
import time
from collections import OrderedDict

from backsearch._evidence.file import Answer

_MAX_BYTES = 64 * 1024 * 1024
_MAX_ENTRIES = 10_000

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class MemoryCache:
    def __init__(self) -> None:
        self._entries: OrderedDict[bytes, tuple[Answer, float]] = OrderedDict()
        self._bytes = 0

    def get(self, key: bytes) -> Answer | None:
        with _lock:
            entry = self._entries.get(key)
            if entry is None or entry[1] < time.monotonic():
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def put(self, key: bytes, answer: Answer, seconds: float) -> None:
        with _lock:
            if replaced := self._entries.pop(key, None):
                self._bytes -= len(replaced[0].content)
            self._entries[key] = answer, time.monotonic() + seconds
            self._bytes += len(answer.content)
            while self._bytes > _MAX_BYTES or len(self._entries) > _MAX_ENTRIES:
                evicted, _ = self._entries.popitem(last=False)[1]
                self._bytes -= len(evicted.content)
