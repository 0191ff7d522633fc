"""The cutoff, applied to documents from a store of the user's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, Generic, TypeVar

from backsearch._block import (
    count,
    filtered_call,
    guard,
    inner_block,
    record_evidence,
    resolve_cutoff,
    warn,
    warn_if_unanswered,
)
from backsearch._cutoff import Cutoff, CutoffLike
from backsearch._dates import read_publish_time
from backsearch._errors import BackSearchWarning, ConfigurationError
from backsearch._pinning.dating import Dating
from backsearch._support.documents import age_in_days, decay_order
from backsearch._support.options import RecencyOptions

T = TypeVar("T")


@dataclass(frozen=True)
class _Found(Generic[T]):
    document: T
    text: str
    metadata: Mapping[str, Any]
    known_from: datetime

    def as_evidence(self) -> tuple[str, str, datetime, str]:
        url = self.metadata.get("url") or self.metadata.get("source") or ""
        return str(url), str(self.metadata.get("title") or ""), self.known_from, self.text


@dataclass(frozen=True, kw_only=True)
class DateFilter(RecencyOptions):
    """Drops later and undated documents from what a store returned.

    Args:
        as_of: A date of the filter's own, or a function that returns one at each call.
        date_key: The metadata key that says when a document became known.
        tz: The time zone of dates that have no offset.
        version_key: The metadata key that a document's revisions share. Only the latest retrieved revision
            by the cutoff is kept, with all of its chunks.
        max_age_days: Keep only documents this recent at the cutoff.
        half_life_days: Move recent documents up. The document at rank r has the weight 1/r, which is halved
            for each such period of age.
    """

    date_key: str = "crawl_date"
    tz: str | tzinfo | None = None
    version_key: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        Dating.from_options(self.date_key, self.tz)

    @contextmanager
    def pinned(self, *as_of: CutoffLike | None, query: str = "") -> Iterator[Cutoff]:
        """A block at the call's cutoff, which it yields. Retrieve and `keep` inside it.

        An exception from the store then fails the enclosing block, so it cannot pass for an empty result.

        Args:
            *as_of: Dates from the framework. The earliest counts, and `None` is ignored.
            query: The query, for `run.tool_calls`.
        """
        with guard(any_error=True), warn_if_unanswered(on_cancellation=True):
            cutoff = resolve_cutoff(self.as_of, *as_of)
            with inner_block(cutoff) as run, filtered_call("AsOfFilterRetriever", "retriever", query):
                yield run.as_of

    def keep(
        self,
        documents: Sequence[T],
        read: Callable[[T], tuple[str, Mapping[str, Any]]],
        cutoff: Cutoff,
        query: str,
    ) -> list[T]:
        """The documents that were known by the cutoff. They are recorded as evidence.

        Args:
            documents: What the store returned, best first.
            read: A function that gives a document's text and metadata.
            cutoff: The cutoff that `pinned` yielded.
            query: The query, for the record.
        """
        dated = list(self._dated(documents, read, cutoff))
        if documents and not dated:
            raise ConfigurationError(
                f"No retrieved document has a readable date under {self.date_key!r}, so all would be "
                "dropped. Set date_key= to the key that holds an ISO date, a datetime or a Unix time."
            )
        known = [each for each in dated if each.known_from <= cutoff.instant]
        count("withheld", len(documents) - len(known))
        kept = self._recent(self._latest_revisions(known), cutoff)
        if documents and not kept:
            warn(
                BackSearchWarning(
                    "AsOfFilterRetriever dropped every document that its retriever found, though the store "
                    "may hold others that it would keep. Filter by date inside the store: give retriever= a "
                    "function that takes the cutoff and returns a retriever with the store's own filter."
                )
            )
        record_evidence([each.as_evidence() for each in kept], cutoff, query)
        return [each.document for each in kept]

    def _dated(
        self, documents: Sequence[T], read: Callable[[T], tuple[str, Mapping[str, Any]]], cutoff: Cutoff
    ) -> Iterator[_Found[T]]:
        dating = Dating.from_options(self.date_key, self.tz)
        for document in documents:
            text, metadata = read(document)
            if known_from := dating.known_from(metadata, cutoff):
                yield _Found(document, text, metadata, known_from)

    def _latest_revisions(self, found: list[_Found[T]]) -> list[_Found[T]]:
        """A document with no value under `version_key` is nobody's revision, and stays."""
        if self.version_key is None:
            return found
        values = [each.metadata.get(self.version_key) for each in found]
        names = ["" if value is None else str(value) for value in values]
        if found and not any(names):
            warn(
                BackSearchWarning(
                    f"No retrieved document has a value under version_key={self.version_key!r}."
                )
            )
        latest: dict[str, datetime] = {}
        for name, each in zip(names, found, strict=True):
            latest[name] = max(each.known_from, latest.get(name, each.known_from))
        return [
            each
            for name, each in zip(names, found, strict=True)
            if not name or each.known_from == latest[name]
        ]

    def _recent(self, found: list[_Found[T]], cutoff: Cutoff) -> list[_Found[T]]:
        if self.max_age_days is not None:
            found = [each for each in found if _age_of(each, cutoff) <= self.max_age_days]
        if self.half_life_days is None:
            return found
        costs = [
            decay_order(1 / rank, _age_of(each, cutoff), self.half_life_days)
            for rank, each in enumerate(found, 1)
        ]
        return [found[index] for index in sorted(range(len(found)), key=costs.__getitem__)]


def _age_of(found: _Found[Any], cutoff: Cutoff) -> float:
    published = None
    with suppress(ValueError):
        published = read_publish_time(found.metadata.get("publish_date"))
    return age_in_days(found.known_from, published, cutoff)
