"""The sample archive. Every country, institution, firm and event in it is invented."""

import atexit
import json
import os
import threading
from pathlib import Path

_lock = threading.Lock()
_built: Path | None = None


def sample_archive() -> Path:
    """The path of a small archive of fictional news, from December 2025 to July 2026.

    It is built on first use in a temporary folder, which is removed when the process ends.
    """
    global _built
    with _lock:
        # A forked child may outlive the parent that owns the folder.
        if _built is None or not _built.exists():
            _built = _build()
        return _built


def _build() -> Path:
    import shutil
    import tempfile

    from backsearch.archive import Archive

    folder, owner = tempfile.mkdtemp(prefix="backsearch-sample-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    path = Path(folder, "fictional-sample.db")
    lines = Path(__file__).with_name("captures.jsonl").read_text(encoding="utf-8").splitlines()
    with Archive(path) as archive:
        archive.add(json.loads(line) for line in lines)
    return path


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
