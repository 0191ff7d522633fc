"""A client's options: checked, and completed from the environment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from backsearch._errors import ConfigurationError
from backsearch._support.options import (
    ARCHIVE_VARIABLE,
    CACHE_VARIABLE,
    KEY_VARIABLE,
    URL_VARIABLE,
    FilePath,
    from_environment,
    read_path,
)

DEFAULT_BASE_URL = "https://search.openreward.ai"


@dataclass(frozen=True)
class HostedSettings:
    api_key: SecretStr | None
    key_is_inherited: bool
    """Whether the key is the environment's, and so stays out of pickles."""
    base_url: str
    cache: Path | bool
    offline: bool
    corpus: tuple[str, ...]
    mode: str
    max_concurrency: int
    timeout: float
    retry_timeout: float
    search_price: Decimal
    fetch_price: Decimal

    def __post_init__(self) -> None:
        if self.offline and not isinstance(self.cache, Path):
            raise ConfigurationError(
                f"Offline replay needs a cache file. Pass cache= or set {CACHE_VARIABLE}."
            )

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "api_key": None} if self.key_is_inherited else vars(self)


def choose_archive(
    archive: FilePath | None, api_key: object, base_url: str | None, offline: bool | None
) -> Path | None:
    """The archive to use, if any. Arguments beat the environment; there, an archive beats a key."""
    if archive is not None:
        if api_key is not None or base_url is not None:
            raise ConfigurationError(
                "Give archive=, or api_key= and base_url=, not both: a client has one source."
            )
        return read_path(getattr(archive, "path", archive), "archive")
    named = from_environment(ARCHIVE_VARIABLE)
    hosted = api_key is not None or base_url is not None or offline
    return None if hosted or named is None else read_path(named, ARCHIVE_VARIABLE)


def no_source_error() -> ConfigurationError:
    return ConfigurationError(
        f"There is nothing to search. Set {KEY_VARIABLE} (or pass api_key=) for the hosted service, or "
        f"{ARCHIVE_VARIABLE} (or archive=) for an archive of your own. To try it out on fiction, use "
        "BackSearchClient(archive=sample_archive()), or --sample on the command line."
    )


def read_key(given: str | SecretStr | None) -> SecretStr | None:
    key = given.get_secret_value() if isinstance(given, SecretStr) else given
    if key is None:
        key = from_environment(KEY_VARIABLE)
        if key is None:
            return None
    if not isinstance(key, str) or not re.fullmatch(r"[!-~]+", key.strip()):
        raise ConfigurationError(
            "The API key is empty, or holds a space or a stray character. Copy it again."
        )
    return SecretStr(key.strip())


def is_environments_key(key: SecretStr | None) -> bool:
    return key is None or key.get_secret_value() == from_environment(KEY_VARIABLE)


def read_base_url(given: str | None) -> str:
    url = str(from_environment(URL_VARIABLE) or DEFAULT_BASE_URL if given is None else given).strip()
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s@?#]", url):
        raise ConfigurationError(
            f"base_url (or {URL_VARIABLE}) must look like {DEFAULT_BASE_URL}, with no password or query."
        )
    return url.rstrip("/")


def read_corpus(given: Sequence[str] | None, mode: str) -> tuple[str, ...]:
    """The corpora to name in a search; none leaves the choice to the service."""
    if given is None:
        return () if mode == "bm25" else ("cc_news",)
    if given == "service-default":
        return ()
    names = [given] if isinstance(given, str) else given
    if (
        not names
        or not isinstance(names, Sequence)
        or not all(name and isinstance(name, str) for name in names)
    ):
        raise ConfigurationError('corpus must be a list of names, such as ["cc_news"], or "service-default".')
    if mode == "bm25":
        raise ConfigurationError(
            'With mode="bm25" the service finds nothing in a named corpus. Leave corpus out.'
        )
    return tuple(dict.fromkeys(names))
