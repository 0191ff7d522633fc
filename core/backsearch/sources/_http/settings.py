"""A client's options for HTTP."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class HttpSettings:
    cache: Path | bool = False
    offline: bool = False
    max_concurrency: int = 64
    timeout: float = 60
    retry_timeout: float = 60
    transport: Any = None
    """An httpx transport to use in place of the process's connection pool."""
