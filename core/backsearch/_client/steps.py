"""A search and a fetch from start to end.

Each is a generator that yields what to ask a source and is sent the reply, so sync and async calls differ
only in the few lines that drive it.
"""

import asyncio
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from datetime import date, timedelta
from itertools import groupby
from typing import Any, NoReturn, TypeVar, cast

from backsearch._block.calls import open_call, vouched_call
from backsearch._block.failing import record_fatal, warn
from backsearch._block.ledger import tally
from backsearch._block.records import current_ledgers, record_evidence, record_source
from backsearch._block.unanswered import PendingRequest
from backsearch._client.gate import Gate
from backsearch._client.recording import SourceCall
from backsearch._cutoff import Cutoff
from backsearch._errors import (
    BackSearchError,
    BackSearchWarning,
    BudgetExceededError,
    CacheMissError,
    ConfigurationError,
    CoverageWarning,
    FatalError,
    InvalidRequestError,
    NoCaptureError,
    PageUnavailableError,
    RecoverableError,
    ServiceUnavailableError,
)
from backsearch._http import HttpClient, Reply, Session
from backsearch._models import Hit, Page, SearchResult
from backsearch._replay import ReplayStore
from backsearch._support.documents import age_in_days, decayed
from backsearch._support.domains import DomainFilter, respellings, web_url_problem, with_scheme
from backsearch._support.options import MAX_K
from backsearch.sources import (
    Document,
    FetchRequest,
    HttpSource,
    SearchRequest,
    Source,
    flaw_in_page,
    flaw_in_result,
)

T = TypeVar("T")
Request = SearchRequest | FetchRequest
Steps = Generator[tuple[Source, Request], Reply, T]

_WIDER_K = 20
_RECENCY_WIDENING = 4
_FUSION_OFFSET = 60
_DOMAINS_NAMED = 10
_STALE_AFTER = timedelta(days=30)


class Lookup:
    """One search or fetch. Its `subject` is the query or the URL."""

    def __init__(
        self,
        http: HttpClient,
        store: ReplayStore | None,
        offline: bool,
        subject: str,
        cutoff: Cutoff,
        domains: DomainFilter,
    ) -> None:
        self._pending = PendingRequest(("lookup", subject), "A search or fetch", open_call())
        self._http = http
        self._store = store
        self._offline = offline
        self._cutoff = cutoff
        self._gate = Gate(cutoff, domains, http.settings.drop_leaks)
        self._ledgers = (http.ledger, *current_ledgers())
        self._asking: Source | None = None
        self._all_from_cache: bool | None = None

    def run(self, steps: Steps[T]) -> T:
        with self._recording_outcome(steps):
            try:
                question = next(steps)
                while True:
                    question = steps.send(self._call(*question))
            except StopIteration as finished:
                return cast(T, finished.value)

    async def arun(self, steps: Steps[T]) -> T:
        with self._recording_outcome(steps):
            try:
                question = next(steps)
                while True:
                    question = steps.send(await self._acall(*question))
            except StopIteration as finished:
                return cast(T, finished.value)

    def _call(self, source: Source, request: Request) -> Reply:
        """Call a source or replay it. The reply holds what it returned, or the error that it raised."""
        call = self._store and SourceCall(self._store, source, request)
        if call and self._offline and (replayed := call.replay()):
            call.entry.wait_for_turn()
            return replayed
        session = self._session()
        try:
            with _vouched_for(source):
                if isinstance(request, SearchRequest):
                    value = _as_result(source.search(replace(request, session=session)))
                else:
                    value = source.fetch(replace(request, session=session))
        except Exception as error:
            value = error
        reply = session.reply(value)
        if call and self._offline:
            return call.replay_after(reply)
        return call.record(reply) if call and call.is_worth_recording(reply) else reply

    async def _acall(self, source: Source, request: Request) -> Reply:
        call = self._store and SourceCall(self._store, source, request)
        if call and self._offline and (replayed := call.replay()):
            await call.entry.await_turn()
            return replayed
        session = self._session()
        try:
            with _vouched_for(source):
                if isinstance(request, SearchRequest):
                    value = _as_result(await source.asearch(replace(request, session=session)))
                else:
                    value = await source.afetch(replace(request, session=session))
        except Exception as error:
            value = error
        reply = session.reply(value)
        if call and self._offline:
            return call.replay_after(reply)
        if call and call.is_worth_recording(reply):
            reply = await asyncio.to_thread(call.record, reply)
            await call.entry.await_turn()
        return reply

    def _session(self) -> Session:
        file = self._store.file() if self._store else None
        return Session(self._http, file, offline=self._offline, on_outage=self._pending.fail)

    @contextmanager
    def _recording_outcome(self, steps: Steps[T]) -> Iterator[None]:
        self._pending.wait()
        try:
            yield
        except asyncio.CancelledError:
            self._pending.stops_models = True
            self._pending.cancel()
            raise
        except Exception as error:
            self._fail(error)
        else:
            self._pending.answer()
        finally:
            steps.close()

    def _fail(self, error: Exception) -> NoReturn:
        """Record how the call failed, and raise anything that is not one of our errors as an outage."""
        failure = error if isinstance(error, BackSearchError | BackSearchWarning) else self._as_outage(error)
        if isinstance(failure, FatalError):
            record_fatal(failure)
        # A program may well search until it reaches the cap that it has set itself.
        if isinstance(failure, FatalError) and not isinstance(failure, BudgetExceededError):
            self._pending.stops_models = True
            self._pending.fail(failure)
        elif isinstance(failure, NoCaptureError):
            self._pending.answer()
        else:
            self._pending.withdraw()
        raise failure

    def _as_outage(self, error: Exception) -> ServiceUnavailableError:
        # Its own words stay out of the message, which a model may read.
        name = self._asking and self._asking.name
        outage = ServiceUnavailableError(
            f"The source {name!r} failed with {type(error).__name__}. This is an outage, not an empty "
            "result.",
            detail=str(error) or None,
        )
        outage.__cause__ = error
        return outage

    def search(self, sources: Sequence[Source], request: SearchRequest) -> Steps[SearchResult]:
        found = []
        try:
            for source in sources:
                found.append((source, *(yield from self._search_one(source, request))))
        finally:
            self._count()
        hits = _fuse([hits for _, hits, _ in found])[: request.k]
        uncovered = False
        for source, own_hits, reply in found:
            self._asking = source
            if warning := _coverage_warning(source, reply.get("coverage"), own_hits, self._cutoff):
                warn(warning)
                uncovered = True
        for name, served in groupby(hits, lambda hit: hit.source):
            documents = ((hit.url, hit.title, hit.crawl_date, hit.snippet) for hit in served)
            record_evidence(documents, self._cutoff, request.query, name)
        fields = (
            {name: value for name, value in found[0][2].items() if name != "coverage"}
            if len(found) == 1
            else {}
        )
        mode = fields.get("mode") if isinstance(fields.get("mode"), str) else None
        note = _note(request, len(hits), uncovered)
        if note is None and not hits:
            note = next((reply["note"] for *_, reply in found if isinstance(reply.get("note"), str)), None)
        if request.allowed_domains and not (hits or uncovered):
            note = " ".join(filter(None, (_nothing_on(request.allowed_domains), note)))
        return SearchResult.model_validate(
            {
                **fields,
                "query": request.query,
                "as_of": self._cutoff,
                "hits": hits,
                "mode": mode,
                "note": note,
            }
        )

    def _search_one(self, source: Source, request: SearchRequest) -> Steps[tuple[list[Hit], Document]]:
        """Return a source's hits and its first reply. Ask it again if too many hits had to be dropped."""
        k, asked = request.k, request
        by_age = not source.applies_recency and bool(request.max_age_days or request.half_life_days)
        reply = None
        if by_age:
            asked = _widened(request, _RECENCY_WIDENING)
            reply = yield from self._try_search(source, asked)
        if reply is None:
            asked = request
            reply = yield from self._ask_search(source, asked)
        self._gate.withheld_later_that_day = False
        hits = self._admit_hits(source, reply, [], request)
        has_more = not by_age and len(hits) < k <= len(reply["hits"]) and k < MAX_K
        if has_more and (wider := (yield from self._try_search(source, _widened(request, 2)))):
            hits = self._admit_hits(source, wider, hits, request)
        if len(hits) < k and self._gate.withheld_later_that_day:
            earlier = yield from self._ask_search(source, replace(asked, cutoff=self._day_before()))
            hits = self._admit_hits(source, earlier, hits, request)
        if by_age and request.half_life_days:
            hits = _prefer_recent(hits, self._cutoff, request.half_life_days)
        return hits[:k], reply

    def _admit_hits(
        self, source: Source, reply: Document, in_hand: list[Hit], request: SearchRequest
    ) -> list[Hit]:
        hits, seen = list(in_hand), {hit.url for hit in in_hand}
        for document in reply["hits"]:
            hit = self._gate.admit_hit(source, document, rank=len(hits) + 1)
            if hit is None or hit.url in seen:
                continue
            if request.max_age_days is None or _age_of(hit, self._cutoff) <= request.max_age_days:
                hits.append(hit)
        return hits

    def fetch(self, sources: Sequence[Source], request: FetchRequest) -> Steps[Page]:
        # A source may name its documents otherwise than by web address, so this matters only after a miss.
        url = with_scheme(request.url)
        problem = web_url_problem(url)
        if not self._gate.domains.admits(url):
            raise InvalidRequestError(problem or "That domain may not be fetched. Use a URL from a search.")
        try:
            page = yield from self._find_page(sources, request, url)
            if page is None and problem and all(isinstance(source, HttpSource) for source in sources):
                raise InvalidRequestError(problem)
            if page is None:
                raise NoCaptureError(
                    f"No capture of this URL exists on or before {self._cutoff}, so trying again will not "
                    "help. Use a URL exactly as a search returned it."
                )
        except (NoCaptureError, PageUnavailableError):
            tally(self._ledgers, "failed_fetches")
            raise
        finally:
            self._count()
        record_evidence([(page.url, page.title, page.crawl_date, page.text)], self._cutoff, None, page.source)
        return page

    def _find_page(self, sources: Sequence[Source], request: FetchRequest, url: str) -> Steps[Page | None]:
        """Try each spelling of the URL at each source. `url` is the request's, with a scheme added."""
        # A withheld page goes on to the other spellings too, so that it looks just like a missing one.
        exact = [source for source in sources if source.matches_urls_exactly]
        spellings = [(request.url, sources), (url, sources), *((each, exact) for each in respellings(url))]
        if url != request.url:
            spellings.append((url.replace("https", "http", 1), exact))
        secure = "https" + url[4:] if url.lower().startswith("http:") else None
        if secure:
            spellings.append((secure, exact))
        attempts = [
            (source, replace(request, url=spelling))
            for spelling, asked in dict(spellings).items()
            if spelling == request.url or self._gate.domains.admits(spelling)
            for source in asked
        ]
        errors: dict[int, RecoverableError] = {}
        for source, attempt in attempts:
            if id(source) in errors:
                continue
            self._gate.withheld_later_that_day = False
            try:
                page = yield from self._fetch_once(source, attempt)
                if self._gate.withheld_later_that_day:
                    page = yield from self._fetch_once(source, replace(attempt, cutoff=self._day_before()))
            except RecoverableError as error:  # another source may have the page
                errors[id(source)], page = error, None
            except CacheMissError:
                if attempt.url != secure:
                    raise
                page = None  # release 0.2 recorded every spelling but this last one
            if page is not None:
                return page
        if errors:
            raise next(iter(errors.values()))
        return None

    def _fetch_once(self, source: Source, request: FetchRequest) -> Steps[Page | None]:
        try:
            reply = yield from self._ask(source, request)
        except NoCaptureError:
            return None
        if reply is None:
            return None
        _require_answer(source, "fetch", flaw_in_page(reply))
        return self._gate.admit_page(source, reply, request.url, summarised=request.prompt is not None)

    def _try_search(self, source: Source, request: SearchRequest) -> Steps[Document | None]:
        """Search with a larger k than the user's. Return `None` if the service refuses so large a k."""
        try:
            return (yield from self._ask_search(source, request))
        except (ConfigurationError, InvalidRequestError) as error:
            if isinstance(error, ConfigurationError) and error.status != 400:
                raise
            return None

    def _ask_search(self, source: Source, request: SearchRequest) -> Steps[Document]:
        reply = yield from self._ask(source, request)
        _require_answer(source, "search", flaw_in_result(reply))
        result: Document = reply
        return result

    def _ask(self, source: Source, request: Request) -> Steps[Any]:
        self._asking = source
        record_source((source.name, source.location), source)
        reply = yield source, request
        self._all_from_cache = reply.from_cache and self._all_from_cache is not False
        if isinstance(reply.value, Exception):
            raise reply.value
        if reply.value is not None and not (reply.from_cache or reply.billed):
            tally(self._ledgers, "searches" if isinstance(request, SearchRequest) else "fetches")
        return reply.value

    def _day_before(self) -> Cutoff:
        return Cutoff.parse(self._cutoff.date - timedelta(days=1))

    def _count(self) -> None:
        if self._all_from_cache:
            tally(self._ledgers, "cache_hits")
        if self._gate.withheld:
            tally(self._ledgers, "withheld", len(self._gate.withheld))


def _vouched_for(source: Source) -> AbstractContextManager[None]:
    """Let a user's source make requests of its own, since the gate checks all that it returns."""
    return nullcontext() if type(source).__module__.startswith("backsearch.") else vouched_call(source.name)


def _as_result(hits: object) -> object:
    """Wrap bare hits in a result. A generator is read here, so that its errors count as the source's."""
    is_bare = not isinstance(hits, (dict, Mapping, str, bytes)) and isinstance(hits, Iterable)
    return {"hits": list(cast(Iterable[object], hits))} if is_bare else hits


def _widened(request: SearchRequest, factor: int) -> SearchRequest:
    return replace(request, k=min(max(factor * request.k, _WIDER_K), MAX_K))


def _require_answer(source: Source, job: str, flaw: str | None) -> None:
    if flaw is not None:
        raise ServiceUnavailableError(
            f"The {job} failed: the source {source.name!r} gave {flaw}. This is not an empty result."
        )


def _nothing_on(domains: Sequence[str]) -> str:
    more = f" and {len(domains) - _DOMAINS_NAMED} more" if len(domains) > _DOMAINS_NAMED else ""
    return (
        f"The search was limited to {', '.join(domains[:_DOMAINS_NAMED])}{more}, where nothing matched. "
        "Other sites may have news of this."
    )


def _note(request: SearchRequest, found: int, uncovered: bool) -> str | None:
    if uncovered and not found:
        return (
            "The archive does not cover this date, so having no hits does not mean that nothing had happened."
        )
    if request.max_age_days is not None and found < request.k:
        return (
            f"Only {found} of the best matches {'is' if found == 1 else 'are'} from the last "
            f"{request.max_age_days:g} days. Older ones were left out."
        )
    return None


def _coverage_warning(
    source: Source, stated: object, hits: Sequence[Hit], cutoff: Cutoff
) -> CoverageWarning | None:
    """Return a warning if the search found nothing recent because the source does not cover its date.

    `stated` is the `coverage` field of the source's reply, which overrides what the source declares.
    """
    newest = max((hit.crawl_date for hit in hits), default=None)
    if newest is not None and cutoff.instant - newest <= _STALE_AFTER:
        return None
    span = _read_span(stated) or source.coverage()
    if span is None:
        return None
    start, end = (Cutoff.parse(day, tz="UTC").date for day in span)
    # The span is left out of the text, which a model reads wherever warnings are raised as errors.
    whose = (
        "the archive's known coverage"
        if source.name in ("archive", "hosted")
        else f"the known coverage of {source.name}"
    )
    if cutoff.date < start and newest is None:
        return CoverageWarning(f"Nothing was found at {cutoff}, which is before {whose}.", start, end)
    if cutoff.date > end and (newest is None or newest.date() <= end):
        return CoverageWarning(f"Nothing recent was found at {cutoff}, which is past {whose}.", start, end)
    return None


def _read_span(stated: Any) -> tuple[date, date] | None:
    try:
        return (
            (date.fromisoformat(stated["start"]), date.fromisoformat(stated["end"]))
            if isinstance(stated, Mapping)
            else None
        )
    except (KeyError, TypeError, ValueError):
        return None


def _age_of(hit: Hit, cutoff: Cutoff) -> float:
    return age_in_days(hit.crawl_date, hit.publish_date, cutoff)


def _prefer_recent(hits: Sequence[Hit], cutoff: Cutoff, half_life_days: float) -> list[Hit]:
    """Halve each score for every half-life of the hit's age, and sort again."""
    # Halving helps only a score that is positive and for which higher is better. Otherwise the rank serves.
    scores = [hit.score for hit in hits]
    if scores != sorted(scores, reverse=True) or any(score <= 0 for score in scores):
        scores = [1 / rank for rank in range(1, len(hits) + 1)]
    aged = [(hit, score, _age_of(hit, cutoff)) for hit, score in zip(hits, scores, strict=True)]
    weighed = [(decayed(score, age, half_life_days), age, hit) for hit, score, age in aged]
    weighed.sort(key=lambda each: (-each[0], each[1]))
    return [hit.model_copy(update={"score": score}) for score, _, hit in weighed]


def _fuse(rankings: Sequence[Sequence[Hit]]) -> list[Hit]:
    """Merge rankings by reciprocal rank fusion. If several have a URL, the first one's hit is shown."""
    if len(rankings) == 1:
        return list(rankings[0])
    shown: dict[str, Hit] = {}
    scores: dict[str, float] = {}
    for ranking in rankings:
        for rank, hit in enumerate(ranking, start=1):
            shown.setdefault(hit.url, hit)
            scores[hit.url] = scores.get(hit.url, 0) + 1 / (_FUSION_OFFSET + rank)
    order = sorted(scores, key=lambda url: -scores[url])
    return [shown[url].model_copy(update={"score": scores[url]}) for url in order]
