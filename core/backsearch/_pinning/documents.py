"""The cutoff, applied to documents from a store of the user's own: which are in force, and finding enough."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

from backsearch._block.calls import filtered_call
from backsearch._block.dates import resolve_cutoff
from backsearch._block.failing import guard, warn, warn_if_unanswered
from backsearch._block.records import count, record_evidence
from backsearch._block.run import inner_block
from backsearch._cutoff import AsOf, Cutoff, CutoffLike
from backsearch._dates import format_instant, read_moment, read_publish_time
from backsearch._errors import BackSearchWarning, ConfigurationError
from backsearch._pinning.dating import DateKey, Dating, read_keys
from backsearch._pinning.fields import read_field
from backsearch._pinning.hindsight import HindsightFinder
from backsearch._pinning.present import CANDIDATES, HALF_LIFE_DAYS, Result, RetrieverRecency, recent_first
from backsearch._replay import ReplayStore
from backsearch._support.documents import age_in_days, decay_order
from backsearch._support.options import Recency, read_count

T = TypeVar("T")
Reader = Callable[[T], tuple[str, Mapping[str, Any]]]
"""Gives a document's text and metadata."""
_Stamps = tuple[date | datetime, ...]

# A round trip costs more than a few dozen candidates do.
_FIRST_REQUEST = 50
_GROWTH = 4


class _Archive(Protocol):
    def versions(self) -> Iterable[tuple[str, datetime, bool]]: ...


Versions = Iterable[object] | _Archive
"""Every version there has been: the indexed documents, dicts of their metadata, or an `Archive`."""


class DateFilterOptions(Recency, total=False):
    """The keyword arguments of `DateFilter`, which explains them."""

    as_of: AsOf
    date_key: DateKey
    tz: str | tzinfo | None
    version_key: DateKey | None
    versions: Versions | None
    k: int | None
    max_candidates: int
    auto_recency: bool


@dataclass(frozen=True, kw_only=True)
class DateFilter(RetrieverRecency):
    """The options and rules of both frameworks' `AsOfFilterRetriever`.

    Args:
        date_key: The metadata key that says when a document became known. It may be a path such as `"a.b"`, a
            function of the metadata, or a list of those, of which the latest counts.
        versions: Every version there has been: the indexed documents, dicts with the two keys, or an
            `Archive`. Only the version in force is served. One with no chunks in the store is a withdrawal.
        version_key: The metadata key that a document's versions share. Default with an `Archive`: `"url"`.
        k: How many documents to return. Default: as many as the retriever would.
        max_candidates: The most documents to ask a vector store for, in search of `k` that are in force.
        as_of: A date of the retriever's own, or a function that returns one at each call.
        tz: The time zone of dates that have no offset.
        max_age_days: Keep only documents this recent at the cutoff.
        half_life_days: Move recent documents up: a document's weight is halved for each such period of age.
        auto_recency: With neither of those set, prefer recent documents if the query asks for the present,
            as in "the latest minutes".
    """

    date_key: DateKey = "crawl_date"
    tz: str | tzinfo | None = None
    version_key: DateKey | None = None
    versions: Versions | None = None
    k: int | None = None
    max_candidates: int = 10_000

    def __post_init__(self) -> None:
        super().__post_init__()
        read_count(self.max_candidates, "max_candidates")
        if self.k is not None:
            read_count(self.k, "k")
        Dating.from_options(self.date_key, self.tz)  # so that a wrong option is refused now
        if self.version_index is not None:
            self.version_index.refresh()

    @cached_property
    def dating(self) -> Dating:
        """How the documents' dates are read."""
        return Dating.from_options(self.date_key, self.tz)

    @cached_property
    def version_index(self) -> "VersionIndex | None":
        """The versions of each document, if the documents change."""
        if self.versions is not None:
            return VersionIndex(self.versions, self.version_key, self.dating)
        if self.version_key is not None:
            raise ConfigurationError(
                "version_key= needs versions=, since what a store retrieves cannot show that a newer version "
                "exists. Pass every version there has been: the documents that you indexed, dicts with their "
                "version_key and date_key, or an Archive."
            )
        return None

    @contextmanager
    def start(
        self, query: str, read: Reader[T], *as_of: CutoffLike | None, k: int | None = None
    ) -> Iterator["Retrieval[T]"]:
        """Begin a query. The body of the `with` runs in a block at the query's cutoff.

        An exception from the store then fails the enclosing block, so it cannot pass for an empty result.

        Args:
            query: The query, for the record.
            read: A function that gives a document's text and metadata.
            *as_of: Dates from the framework. The earliest counts, and `None` is ignored.
            k: How many documents this query asks for, if it says.
        """
        with guard(any_error=True), warn_if_unanswered():
            cutoff = resolve_cutoff(self.as_of, *as_of)
            with inner_block(cutoff) as run, filtered_call("AsOfFilterRetriever", "retriever", query):
                if self.version_index is not None:
                    self.version_index.refresh()
                k = self.k if k is None else read_count(k, "k")
                wants_present = self._asks_for_present(query, run.as_of, ReplayStore())
                retrieval = Retrieval(self, run.as_of, query, read, k, wants_present)
                try:
                    yield retrieval
                except Exception as error:
                    retrieval.explain(error)
                    raise


class VersionIndex:
    """When each version of each document became known.

    A version is in force until the next one. A withdrawal is a version that has no chunks in the store.
    """

    def __init__(self, versions: Any, version_key: object, dating: Dating) -> None:
        self._is_archive = callable(getattr(versions, "versions", None))
        if not self._is_archive and (
            isinstance(versions, str | bytes | Mapping) or not isinstance(versions, Iterable)
        ):
            raise _not_versions(versions)
        if version_key is None and not self._is_archive:
            raise ConfigurationError(
                "versions= needs version_key=, the metadata key that a document's versions share, such as "
                '"source".'
            )
        self.version_key = "url" if version_key is None else version_key
        self.has_unversioned = False
        self._keys = read_keys(self.version_key, "version_key")
        self._dating = dating
        self._source: Any = list(versions) if isinstance(versions, Iterator) else versions
        self._entries: Sequence[object] | None = None
        self._stamps: Mapping[str, set[_Stamps]] = {}

    def refresh(self) -> None:
        """Read the versions again if the archive or the list has changed."""
        given = self._source.versions() if self._is_archive else self._source
        entries = given if isinstance(given, list | tuple) else list(given)
        if entries is not self._entries and entries != self._entries:
            entries = entries[:]
            self._stamps = self._read(entries)
            self._entries = entries

    def name_of(self, metadata: object) -> str | None:
        """Return the name of the document that a chunk or version belongs to, or `None` if it has none."""
        parts = ["" if (part := read_field(metadata, key)) is None else str(part) for key in self._keys]
        return "\t".join(parts) if any(parts) else None

    def timeline(self, name: str, cutoff: Cutoff) -> dict[datetime, bool]:
        """Return the instant of each version of a document, and whether it is in force at the cutoff."""
        instant_of = self._dating.instant_of
        # A midnight may be shown only once its day is over, but it still precedes that day's later versions.
        ordered = [
            (
                max(instant_of(stamp, midnight_is_day=False) for stamp in stamps),
                max(instant_of(stamp, cutoff) for stamp in stamps),
            )
            for stamps in self._stamps.get(name, ())
        ]
        _, latest = max((each for each in ordered if each[1] <= cutoff.instant), default=(None, None))
        return {known_from: known_from == latest for _, known_from in ordered}

    def _read(self, entries: Sequence[object]) -> Mapping[str, set[_Stamps]]:
        stamps: defaultdict[str, set[_Stamps]] = defaultdict(set)
        undated, has_unversioned = [], False
        for entry in entries:
            name, dates = self._read_entry(entry)
            if name is None:
                has_unversioned = True
            elif dates:
                stamps[name].add(dates)
            else:
                undated.append(name)
        if has_unversioned and not (stamps or undated):
            raise ConfigurationError(
                f"No entry of versions= has a value under version_key={self.version_key!r}. Set it to the "
                "metadata key that a document's versions share."
            )
        # An undated document is never served. An undated version of another may be what replaced it.
        if unplaced := [name for name in undated if name in stamps or not stamps]:
            raise ConfigurationError(
                f"In versions=, a version of {unplaced[0]!r} has no readable date under "
                f"{self._dating.describe_keys()}, so the version in force cannot be told. Date it, or set "
                "date_key= to the key that holds an ISO date, a datetime or a Unix time."
            )
        self.has_unversioned = has_unversioned
        return stamps

    def _read_entry(self, entry: Any) -> tuple[str | None, _Stamps]:
        if isinstance(entry, tuple) and len(entry) == 3 and isinstance(entry[1], datetime):
            return str(entry[0]), (entry[1],)  # from Archive.versions()
        metadata = getattr(entry, "metadata", entry)
        if not isinstance(metadata, Mapping):
            raise _not_versions(entry)
        try:
            dates = [read_moment(read_field(metadata, key)) for key in self._dating.keys]
        except ValueError:
            dates = []
        return self.name_of(metadata), tuple(filter(None, dates))


def _not_versions(given: object) -> ConfigurationError:
    return ConfigurationError(
        "versions must be an Archive, or a list of documents or of dicts with the version_key and date_key. "
        f"Found a value of type {type(given).__name__}."
    )


@dataclass(frozen=True)
class _Found(Generic[T]):
    document: T
    text: str
    metadata: Mapping[str, Any]
    known_from: datetime
    name: str | None
    withheld_above: int
    """How many later or undated documents the store ranked above it."""

    @property
    def title(self) -> str:
        return str(self.metadata.get("title") or "")

    def as_result(self) -> Result:
        return Result(self.origin(), self.title, self.text)

    def origin(self) -> tuple[str, str, datetime]:
        """Return the URL, title and date of the document that it is a chunk of."""
        url = self.metadata.get("url") or self.metadata.get("source") or self.name or ""
        return str(url), self.title, self.known_from


class Retrieval(Generic[T]):
    """One query of a store, as `DateFilter.start` yields it.

        for size in retrieval.sizes(k):
            retrieval.sift(store.search(vector, size))
        documents = retrieval.serve(hide)

    A store that cannot be asked for more is sifted once, without `sizes`.
    """

    def __init__(
        self,
        options: DateFilter,
        cutoff: Cutoff,
        query: str,
        read: Reader[T],
        k: int | None,
        wants_present: bool,
    ) -> None:
        self.cutoff = cutoff
        self.k = self._wanted = k
        self._options = options
        self._query = query
        self._read = read
        self._wants_present = wants_present
        self._half_life = HALF_LIFE_DAYS if wants_present else options.half_life_days
        self._timelines: dict[str, dict[datetime, bool]] = {}
        self._kept: list[_Found[T]] = []
        self._candidates = self._withheld = 0
        self._requested: int | None = None
        self._has_dates = self._has_enough = self._at_limit = self._was_widened = False
        self._has_names = options.version_index is None or options.version_index.has_unversioned

    @property
    def kept(self) -> list[T]:
        """The best documents in force that have been found so far."""
        return [each.document for each in self._kept]

    def sizes(self, wanted: int, *, drops_duplicates: bool = False) -> Iterator[int]:
        """Yield how many candidates to ask for, until the best `wanted` in force are found or none is left.

        Args:
            wanted: How many documents to find.
            drops_duplicates: Whether the store may return fewer than it is asked for, and still have more.
        """
        self._wanted, self._was_widened = read_count(wanted, "k"), True
        limit = max(wanted, self._options.max_candidates)
        size = min(max(wanted, CANDIDATES if self._wants_present else _FIRST_REQUEST), limit)
        while True:
            before, self._requested = self._candidates, size
            yield size
            is_short = self._candidates < size
            if self._has_enough or (is_short and (not drops_duplicates or self._candidates <= before)):
                return
            if size == limit:
                self._at_limit = not is_short
                return
            size = min(size * _GROWTH, limit)

    def sift(self, documents: Sequence[T]) -> None:
        """Keep the best documents in force of a store's reply. It replaces any earlier reply."""
        self._candidates, self._withheld, self._requested, self._has_enough = len(documents), 0, None, False
        by_relevance: list[_Found[T]] = []
        # Each document's place in `by_relevance`, after a sort key that counts its rank and its age.
        by_recency: list[tuple[float, int]] = []
        for found in self._in_force(documents):
            by_relevance.append(found)
            if self._half_life is not None:
                key = decay_order(1 / len(by_relevance), self._age_of(found), self._half_life)
                insort(by_recency, (key, len(by_relevance) - 1))
            if self._is_settled(len(by_relevance), by_recency):
                self._has_enough = True
                break

        k = self._wanted or len(by_relevance)
        ranked = [by_relevance[place] for _, place in by_recency] or by_relevance
        if self._wants_present:
            ranked = recent_first(self._query, ranked, by_relevance, k, _Found.as_result)
        self._kept = ranked[:k]
        if len(self._kept) == self._wanted:
            self._withheld = max(found.withheld_above for found in self._kept)

    def choose(self, positions: Iterable[int]) -> None:
        """Narrow `kept` to the documents at these positions, in this order unless recency sets the order."""
        chosen = list(positions)
        if self._half_life is not None and chosen:
            chosen = sorted(chosen if 0 in chosen else [0, *chosen[:-1]])
        self._kept = [self._kept[position] for position in chosen]

    def serve(self, hide: Callable[[T, list[str]], T]) -> list[T]:
        """Return the documents for the model, and record them as evidence.

        Args:
            hide: Copies a document so that the model is not shown these keys, which hold later dates.
        """
        self._check_reply()
        count("withheld", self._withheld)
        record_evidence([(*each.origin(), each.text) for each in self._kept], self.cutoff, self._query)
        return [
            hide(each.document, later) if (later := self._later_keys(each.metadata)) else each.document
            for each in self._kept
        ]

    def explain(self, error: Exception) -> None:
        """Add to a store's error that it may come from the size of the request."""
        if self._requested is not None:
            error.add_note(
                f"AsOfFilterRetriever asked the store for {self._requested:,} candidates. If the store "
                "allows fewer, set max_candidates= to its limit."
            )

    def _in_force(self, documents: Sequence[T]) -> Iterator[_Found[T]]:
        dating, oldest, index = self._options.dating, self._options.max_age_days, self._options.version_index
        for document in documents:
            text, metadata = self._read(document)
            stamp = dating.latest_stamp([read_field(metadata, key) for key in dating.keys])
            known_from = None if stamp is None else dating.instant_of(stamp, self.cutoff)
            name = None if index is None else index.name_of(metadata)
            self._has_dates |= known_from is not None
            self._has_names |= name is not None
            if known_from is None or known_from > self.cutoff.instant:
                self._withheld += 1
            elif name is None or self._is_in_force(name, known_from):
                found = _Found(document, text, metadata, known_from, name, self._withheld)
                if oldest is None or self._age_of(found) <= oldest:
                    yield found

    def _is_settled(self, seen: int, by_recency: Sequence[tuple[float, int]]) -> bool:
        """Return whether the `seen` documents in force are enough to choose from."""
        # Until some document has a name, version_key may be misspelt, and old versions would pass.
        if not self._has_names or self._wanted is None or seen < self._wanted:
            return False
        if self._half_life is None or (self._wants_present and seen >= CANDIDATES):
            return True
        # No unseen document can do better than one of the next rank that is new at the cutoff.
        best_unseen = decay_order(1 / (seen + 1), 0, self._half_life)
        return not self._wants_present and by_recency[self._wanted - 1][0] <= best_unseen

    def _is_in_force(self, name: str, known_from: datetime) -> bool:
        assert self._options.version_index is not None
        if name not in self._timelines:
            self._timelines[name] = self._options.version_index.timeline(name, self.cutoff)
        if (timeline := self._timelines[name]) and known_from in timeline:
            return timeline[known_from]
        nearest = min(timeline, key=lambda instant: abs(instant - known_from), default=None)
        listed = (
            f"whose nearest is of {format_instant(nearest)}" if nearest else "which has none of that name"
        )
        raise ConfigurationError(
            f"The store has a version of {name!r} of {format_instant(known_from)} that is not in versions=, "
            f"{listed}. List every version there, with the same name and date as its chunks have."
        )

    def _check_reply(self) -> None:
        options = self._options
        if not self._candidates:
            return
        if not self._has_dates:
            raise ConfigurationError(
                f"No retrieved document has a readable date under {options.dating.describe_keys()}, so all "
                "would be dropped. Set date_key= to the key that holds an ISO date, a datetime or a Unix "
                "time."
            )
        if (index := options.version_index) and not self._has_names:
            raise ConfigurationError(
                f"No retrieved document has a value under version_key={index.version_key!r}. Set "
                "it to the metadata key that a document's versions share. If these documents have no "
                "versions, list them in versions= as they are."
            )
        if self._kept:
            return
        nothing = f"None of the {self._candidates:,} documents retrieved was in force at {self.cutoff}"
        if options.max_age_days is not None:
            nothing += " and within max_age_days"
        filter_first = "give retriever= a function of the cutoff that returns one with the store's own filter"
        if self._at_limit:
            raise ConfigurationError(
                f"{nothing}, though the store may hold others that were. Raise max_candidates=, or "
                f"{filter_first}."
            )
        if self._was_widened:
            warn(BackSearchWarning(f"{nothing}, and the store has no more."))
        else:
            warn(
                BackSearchWarning(
                    f"{nothing}, and this kind of retriever cannot be asked for more. Put "
                    f"AsOfFilterRetriever directly around the vector store, or {filter_first}."
                )
            )

    def _later_keys(self, metadata: Mapping[str, Any]) -> list[str]:
        paths = HindsightFinder(self._options.dating, self.cutoff).find([(metadata, ())]).later
        return [key for key in metadata if any(f"{path}.".startswith(f"{key}.") for path in paths)]

    def _age_of(self, found: _Found[T]) -> float:
        published = None
        with suppress(ValueError):
            published = read_publish_time(found.metadata.get("publish_date"))
        return age_in_days(found.known_from, published, self.cutoff)
