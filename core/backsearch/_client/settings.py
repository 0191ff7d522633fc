"""Choosing a client's sources, from its arguments and the environment."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeGuard

from backsearch._errors import ConfigurationError
from backsearch._support.options import (
    ARCHIVE_VARIABLE,
    SOURCE_VARIABLE,
    FilePath,
    from_environment,
    read_path,
)
from backsearch.sources import Edgar, Hosted, Source, Wayback, Wikipedia

if TYPE_CHECKING:
    from backsearch.archive import Archive

SOURCE_NAMES = ("archive", "edgar", "hosted", "wayback", "wikipedia")


@dataclass(frozen=True)
class SourceOptions:
    """The client's arguments that configure a source that was given by name, such as `"wikipedia"`."""

    archive: FilePath | None
    contact: str | None
    mode: str
    hosted: Mapping[str, Any]
    """Those of `Hosted`'s arguments that were given."""


class AbsentArchive(Source):
    """Stands in for an archive during a replay by someone who has only the evidence file."""

    name = "archive"
    ranks_with_hindsight = False
    applies_recency = True

    def __init__(self, path: Path, mode: str) -> None:
        self._path = path
        self._mode = mode

    def search(self, request: object) -> NoReturn:
        raise ConfigurationError(f"There is no archive at {self._path}, and no recording of its answers.")

    fetch = search

    @property
    def location(self) -> str:
        return str(self._path)

    def replay_key(self) -> Mapping[str, Any]:
        return {"file": self._path.name, "mode": self._mode}


def choose_sources(
    given: object, options: SourceOptions, *, offline_argument: bool | None, offline: bool
) -> tuple[Source, ...]:
    """Return the sources from the arguments, or else `BACKSEARCH_SOURCE`, or else `BACKSEARCH_ARCHIVE`."""
    if given is None:
        items = _default_names(options, offline_argument)
    else:
        items = list(_items(given))
        if options.archive is not None and "archive" not in items:
            raise ConfigurationError(
                "Give archive= or source=, not both. For several sources, list them in source=."
            )
        if options.hosted and "hosted" not in items:
            raise ConfigurationError(
                f"With source=, give {min(options.hosted)}= to Hosted(...) and not to the client."
            )
        if options.mode != "hybrid" and all(
            isinstance(item, Source) and not _is_archive(item) for item in items
        ):
            raise ConfigurationError("With source=, give mode= to Hosted(...) and not to the client.")
    if not items:
        raise ConfigurationError("source is an empty list. Give at least one.")
    return tuple(_build(item, options, offline) for item in items)


def _items(given: object) -> Iterator[object]:
    for item in given if isinstance(given, list | tuple) else [given]:
        if isinstance(item, str):
            yield from dict.fromkeys(item.lower().replace(",", " ").split())
        else:
            yield item


def _default_names(options: SourceOptions, offline_argument: bool | None) -> list[object]:
    asks_for_hosted = "api_key" in options.hosted or "base_url" in options.hosted
    if options.archive is not None:
        if asks_for_hosted:
            raise ConfigurationError(
                "Give archive=, or api_key= and base_url=, not both. "
                "For several sources, list them in source=."
            )
        return ["archive"]
    if not asks_for_hosted and (named := from_environment(SOURCE_VARIABLE)):
        return list(_items(named))
    if not (asks_for_hosted or offline_argument) and from_environment(ARCHIVE_VARIABLE):
        return ["archive"]
    return ["hosted"]


def _build(item: object, options: SourceOptions, offline: bool) -> Source:
    if _is_archive(item):
        return item.in_mode(options.mode)
    if isinstance(item, Source):
        return _checked(item)
    if item == "hosted":
        return Hosted(mode=options.mode, **options.hosted)  # type: ignore[arg-type]
    if item == "wikipedia":
        return Wikipedia(contact=options.contact)
    if item == "wayback":
        return Wayback(contact=options.contact)
    if item == "edgar":
        return Edgar(contact=options.contact)
    if item == "archive":
        path = (
            from_environment(ARCHIVE_VARIABLE)
            if options.archive is None
            else getattr(options.archive, "path", options.archive)
        )
        if path is None:
            raise ConfigurationError(
                f'The source "archive" needs a file: pass archive= or --archive, or set {ARCHIVE_VARIABLE}.'
            )
        file = read_path(path, "archive")
        if offline and not file.exists():
            return AbsentArchive(file, options.mode)
        from backsearch.archive import Archive

        return Archive(file, create=False).in_mode(options.mode)
    kind = f"the class {item.__name__}" if isinstance(item, type) else f"a {type(item).__name__}"
    shown = repr(item) if isinstance(item, str) else kind
    raise ConfigurationError(
        f"Cannot use {shown} as a source. Give an instance of Source or Archive, or one of the names "
        f"{', '.join(SOURCE_NAMES)}."
    )


def _is_archive(item: object) -> "TypeGuard[Archive]":
    # Importing the class would need the archive extra.
    return isinstance(item, Source) and hasattr(item, "in_mode")


def _checked(source: Source) -> Source:
    if not (source.can_search or source.can_fetch):
        raise ConfigurationError(f"The source {source.name!r} has neither a search nor a fetch method.")
    for method in ("search", "fetch"):
        if inspect.iscoroutinefunction(getattr(source, method)):
            raise ConfigurationError(
                f"The source {source.name!r} has an async {method}. Name that method a{method}."
            )
    if source.filters_by not in ("instant", "day"):
        raise ConfigurationError(f'The source {source.name!r} must have filters_by "instant" or "day".')
    return source
