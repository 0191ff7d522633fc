"""What an archive says about itself."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class AddReport:
    """What one `add` or `import_file` did."""

    added: int
    duplicates: int
    """Captures that the archive already held."""
    skipped: tuple[str, ...] = ()
    """With `skip_bad=True`: where each bad row was, and what was wrong with it."""
    ignored: int = 0
    """WARC records that hold no page: images, errors, and revisits of pages that were not imported."""
    tied: int = 0
    """Added captures that differ from another with the same URL and time. Only one of those is visible."""
    filtered: int = 0
    """Documents that `allowed_domains` or `blocked_domains` left out."""


@dataclass(frozen=True)
class ArchiveInfo:
    """What an archive holds."""

    captures: int
    urls: int
    first_capture: datetime | None
    last_capture: datetime | None
    hosts: dict[str, int]
    """Captures by host, most first."""
    embedding_model: str | None
    format_version: int
    tokenizer: str
    embedded: Literal["passages", "openings"] | None = None
    """What has embeddings. With `"openings"`, search by meaning misses the rest until `upgrade` is run."""
