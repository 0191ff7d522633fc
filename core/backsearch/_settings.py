"""A client's options: checked, and completed from the environment."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from backsearch._errors import ConfigurationError

DEFAULT_BASE_URL = "https://search.openreward.ai"
ENVIRONMENT = (
    KEY_VARIABLE := "OPENREWARD_API_KEY",
    URL_VARIABLE := "OPENREWARD_SEARCH_URL",
    ARCHIVE_VARIABLE := "BACKSEARCH_ARCHIVE",
    CACHE_VARIABLE := "BACKSEARCH_CACHE",
    OFFLINE_VARIABLE := "BACKSEARCH_OFFLINE",
)

FilePath = str | os.PathLike[str]


def from_environment(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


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
        return _read_path(getattr(archive, "path", archive), "archive")
    named = from_environment(ARCHIVE_VARIABLE)
    hosted = api_key is not None or base_url is not None or offline
    return None if hosted or named is None else _read_path(named, ARCHIVE_VARIABLE)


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


def read_cache(given: FilePath | bool | None) -> Path | bool:
    if given is None:
        given = from_environment(CACHE_VARIABLE) or True
    return given if isinstance(given, bool) else _read_path(given, "cache")


def read_offline(given: bool | None) -> bool:
    if given is not None:
        return bool(given)
    value = (from_environment(OFFLINE_VARIABLE) or "0").lower()
    if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ConfigurationError(f"{OFFLINE_VARIABLE} must be 1 or 0, not {value!r}.")
    return value in ("1", "true", "yes", "on")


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


def read_choice(value: str, option: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ConfigurationError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def read_count(value: int, option: str, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= (most or value):
        limits = f"from 1 to {most}" if most else "of 1 or more"
        raise ConfigurationError(f"{option} must be a whole number {limits}, not {value!r}.")
    return value


def read_seconds(value: float, option: str, *, may_be_zero: bool = False) -> float:
    if not isinstance(value, int | float) or not (value > 0 or (may_be_zero and value == 0)):
        raise ConfigurationError(f"{option} must be a positive number of seconds, not {value!r}.")
    return value


def _read_path(value: object, option: str) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ConfigurationError(f"{option} must be the path of a file, not {value!r}.")
    return Path(value).expanduser().absolute()
