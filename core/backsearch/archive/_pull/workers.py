"""Extracting pages on several cores.

The workers are plain subprocesses. Those of `multiprocessing` would run the user's script again unless it
has a `__main__` guard, and would stay behind if the pull were killed. These end when their input closes.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from backsearch._errors import ConfigurationError, RowError
from backsearch.archive._ingest import Entry, RawPage, page_entry

# Enough to keep every worker busy while one is held up by a long page.
_PAGES_QUEUED_PER_WORKER = 8


class Workers:
    """Up to `count` processes. Each belongs to one thread, which starts it for its first page."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._threads = ThreadPoolExecutor(count, "backsearch-extract")
        self._processes: dict[int, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in list(self._processes.values()):
            process.kill()
        self._threads.shutdown()
        for process in self._processes.values():
            with suppress(OSError), process:  # closes its pipes and waits for it
                process.kill()

    def extract(self, pages: Iterable[RawPage]) -> Iterator[Entry | RowError]:
        """The entry of each page, in order."""
        pending: deque[Future[Entry | RowError]] = deque()
        for page in pages:
            pending.append(self._threads.submit(self._extract, page))
            if len(pending) >= self._count * _PAGES_QUEUED_PER_WORKER:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _extract(self, page: RawPage) -> Entry | RowError:
        thread = threading.get_ident()
        if thread not in self._processes:
            self._processes[thread] = _start_process()
        process = self._processes[thread]
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            pickle.dump(page, process.stdin)
            process.stdin.flush()
            entry: Entry | RowError = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise ConfigurationError(
                f"A worker process ended while it was extracting {page.where}."
            ) from None
        return entry


def _start_process() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        start_new_session=True,  # Ctrl-C then reaches only the parent, which stops the workers
    )


def serve() -> None:
    """A worker's main loop."""
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            page = pickle.load(sys.stdin.buffer)
            try:
                entry: Entry | RowError = page_entry(page)
            except Exception as error:  # one odd page among millions must not stop the pull for good
                entry = RowError(f"{page.where}: its text could not be extracted ({error!r}).")
            pickle.dump(entry, replies)
            replies.flush()
    os._exit(0)  # a normal exit would report the closed pipe
