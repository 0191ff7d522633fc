"""What the services have in common: searching and reading the dated source, with a live service's options.

As in the client, an answer is a generator that yields each call of the source and is sent its result. So
the sync and async forms differ only in the few lines that drive it.
"""

import re
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, Literal, NoReturn, TypeVar, cast

from backsearch._block.block import current_block, enclosing_blocks
from backsearch._block.callers import describe_caller
from backsearch._block.calls import report_tool_call
from backsearch._block.dates import dates_of_call
from backsearch._block.failing import guard, warn_without_raising
from backsearch._client import BackSearchClient
from backsearch._cutoff import Cutoff, missing_cutoff
from backsearch._errors import (
    ConfigurationError,
    CutoffError,
    InvalidRequestError,
    RecoverableError,
    UnansweredCallWarning,
)
from backsearch._models import Hit, Page
from backsearch._support.domains import DomainFilter, page_key, with_scheme
from backsearch._support.options import MAX_K
from backsearch.tools import default_client

T = TypeVar("T")
Steps = Generator[tuple[Literal["search", "fetch"], str, dict[str, Any]], Any, T]

_DAYS_IN = {"h": 1 / 24, "d": 1, "w": 7, "m": 31, "y": 366}
_PERIOD = re.compile(r"(hour|day|week|month|year|[hdwmy])([1-9]\d{0,3})?")
_OPERATOR = re.compile(
    r"(?<![^\s(])(?:OR )?(-?(?:site|after|before|filetype|ext|(?:all)?in(?:title|url|text))):([^\s)]+)"
)
_MOST_REDIRECTS = 3

is_answering: ContextVar[bool] = ContextVar("backsearch_answering_web", default=False)
"""True while the source is asked. A user's source may itself call a service, and then needs the real one."""


@dataclass
class Answer(Generic[T]):
    """Runs the steps that answer one call. A fatal error fails the block, even if the agent swallows it."""

    steps: Steps[T]

    def answer(self) -> T:
        with _answering() as client:
            try:
                method, subject, options = next(self.steps)
                while True:
                    try:
                        result = getattr(client, method)(subject, **options)
                    except RecoverableError as error:
                        method, subject, options = self.steps.throw(error)
                    else:
                        method, subject, options = self.steps.send(result)
            except StopIteration as finished:
                return cast(T, finished.value)

    async def aanswer(self) -> T:
        with _answering() as client:
            try:
                method, subject, options = next(self.steps)
                while True:
                    try:
                        result = await getattr(client, f"a{method}")(subject, **options)
                    except RecoverableError as error:
                        method, subject, options = self.steps.throw(error)
                    else:
                        method, subject, options = self.steps.send(result)
            except StopIteration as finished:
                return cast(T, finished.value)


@contextmanager
def _answering() -> Iterator[BackSearchClient]:
    block = current_block()
    web = block and block.settings.web
    token = is_answering.set(True)
    try:
        with guard(any_error=True):
            yield web if isinstance(web, BackSearchClient) else default_client()
    finally:
        is_answering.reset(token)


def search(service: str, query: object, **options: Any) -> Steps[list[Hit]]:
    """Report a search and return its hits. The options are those of `_search`; `None` means not given."""
    given = {name: value for name, value in options.items() if value not in (None, "", [])}
    report_tool_call(service, "tool", "web", {"query": query, **given})
    try:
        return (yield from _search(query, **given))
    except InvalidRequestError as error:
        # The service's reply tells the agent too, but many agents take any error for an empty result.
        warn_without_raising(UnansweredCallWarning(f"A search through {service} could not be made: {error}"))
        raise


def _search(
    query: object,
    count: object = 10,
    page: object = 1,
    period: object = None,
    start: object = None,
    end: object = None,
    sites: object = (),
    excluded_sites: object = (),
) -> Steps[list[Hit]]:
    """`period` is a span that ends at the cutoff, such as "week" or "d3". `start` and `end` are days."""
    if not isinstance(query, str):
        raise InvalidRequestError("query must be text.")
    operators: dict[str, list[Any]] = {"site": [], "-site": [], "after": [start], "before": []}
    for name, value in _OPERATOR.findall(query):
        if name not in operators:
            raise InvalidRequestError(f"{name}: is not supported. Search again without it.")
        operators[name].append(value)
    domains = DomainFilter.given(cast(Any, sites), cast(Any, excluded_sites)).narrowed_by(
        DomainFilter.parse(map(_whole_site, operators["site"]), map(_whole_site, operators["-site"]))
    )
    starts = [_start_of(day) for day in operators["after"] if day]
    ends = [Cutoff(_start_of(day).instant - timedelta.resolution) for day in operators["before"]]
    size = _whole_number(count, "The number of results")
    skipped = size * (_whole_number(page, "page") - 1)
    options = {
        "k": min(skipped + size, MAX_K),
        **domains.as_arguments(),
        **_dates(period, starts, [*ends, _end_of(end)] if end else ends),
    }
    words = " ".join(_OPERATOR.sub("", query).replace("()", "").split())
    result = yield "search", words, options
    return list(result.hits[skipped:])


def _dates(period: object, starts: list[Cutoff], ends: list[Cutoff]) -> dict[str, Any]:
    """Return the client's options for the part of a span of dates that is not after the cutoff."""
    if not (block_dates := dates_of_call(None)):
        raise missing_cutoff()
    cutoff = min(block_dates)
    if any(start > cutoff for start in starts):
        raise CutoffError(
            f"A search from {describe_caller()} asks only for pages from after {cutoff}, so it can find "
            "nothing. If the agent takes its dates from the real clock, give the block clock=True."
        )
    if period is not None:
        if not (match := _PERIOD.fullmatch(str(period))):
            raise InvalidRequestError("The time range must be a day, a week, a month or a year.")
        days = _DAYS_IN[match[1][0]] * int(match[2] or 1)
        starts = [*starts, Cutoff(cutoff.instant - timedelta(days=days))]
    end = min([cutoff, *ends])
    if not starts:
        return {"as_of": end}
    if max(starts) >= end:
        raise InvalidRequestError("The range of dates must start before it ends.")
    return {"as_of": end, "max_age_days": (end.instant - max(starts).instant) / timedelta(days=1)}


def _end_of(day: object) -> Cutoff:
    if re.fullmatch(r"[12]\d{3}-\d\d-\d\d", str(day)):
        with suppress(CutoffError):
            return Cutoff.parse(str(day))
    raise InvalidRequestError("Write each date as YYYY-MM-DD.")


def _start_of(day: object) -> Cutoff:
    return Cutoff(_end_of(day).instant.replace(hour=0, minute=0, second=0, microsecond=0))


def _whole_site(site: str) -> str:
    if "/" in site.rpartition("://")[2].rstrip("/"):
        raise InvalidRequestError("site: takes a domain with no path. Search again without the path.")
    return site


def _whole_number(value: object, name: str) -> int:
    if not re.fullmatch(r"[1-9]\d{0,5}", str(value)):
        raise InvalidRequestError(f"{name} must be a whole number above 0.")
    return int(str(value))


def found_url(url: str) -> str | None:
    """Return the URL as a search in this run gave it, or `None` if none did."""
    return enclosing_blocks()[-1].found_urls.get(page_key(with_scheme(url)))


def read(service: str, url: object) -> Steps[Page]:
    """Report the reading of a page, and return its capture.

    Any other address than a search's may be a feed, whose old capture would pass for today's data, or may
    hold a key. So the source is never asked for one.
    """
    if not isinstance(url, str):
        raise InvalidRequestError("url must be text.")
    if (found := found_url(url)) is None:
        raise ConfigurationError(
            f"{service} was asked, from {describe_caller()}, for a page that no search in this block "
            "returned, and web= serves no other. Give the agent the fetch tool of backsearch in its place, "
            'or turn its page tool off with pins={"TOOL_NAME": "Pages cannot be read."}.'
        )
    report_tool_call(service, "tool", "web", {"url": found})
    return (yield from fetch(found))


def fetch(url: str) -> Steps[Page]:
    """Return the capture of a hit, or of the page that it redirected to."""
    page: Page = yield "fetch", url, {}
    for _ in range(_MOST_REDIRECTS):
        if page.redirect_to is not None:
            page = yield "fetch", page.redirect_to, {}
    return page


def require_known(service: str, options: Mapping[str, object], known: Collection[str]) -> None:
    """Refuse any other option that is turned on, since to ignore it would answer a different question."""
    for name, value in options.items():
        if value and name not in known:
            refuse(service, f"the option {name!r}")


def refuse(service: str, feature: str) -> NoReturn:
    raise ConfigurationError(
        f"web= cannot answer a call of {service} from {describe_caller()}, because a dated source has "
        f"nothing like {feature}. Have the agent do without it, or turn its tool off with "
        'pins={"TOOL_NAME": "Not available."}.'
    )
