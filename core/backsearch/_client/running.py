"""Taking a search or fetch through its steps, sync or async, so that no source's failure goes unrecorded."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar, cast

from backsearch._block import clear_pending, record_fatal, record_pending, report_cancelled
from backsearch._client.steps import Lookup, Request, Steps
from backsearch._errors import (
    BackSearchError,
    BackSearchWarning,
    FatalError,
    ServiceUnavailableError,
)
from backsearch.sources import SearchRequest, Source
from backsearch.sources._http import Session, caller

T = TypeVar("T")


def run(session: Callable[[], Session], lookup: Lookup, steps: Steps[T]) -> T:
    with _calling_sources(session, lookup, steps):
        reply: object = None
        while True:
            try:
                source, request = _advance(steps, reply)
            except StopIteration as finished:
                return cast(T, finished.value)
            try:
                reply = (
                    source.search(request) if isinstance(request, SearchRequest) else source.fetch(request)
                )
            except BackSearchError as error:
                reply = error


async def arun(session: Callable[[], Session], lookup: Lookup, steps: Steps[T]) -> T:
    with _calling_sources(session, lookup, steps):
        reply: object = None
        while True:
            try:
                source, request = _advance(steps, reply)
            except StopIteration as finished:
                return cast(T, finished.value)
            try:
                reply = await (
                    source.asearch(request) if isinstance(request, SearchRequest) else source.afetch(request)
                )
            except BackSearchError as error:
                reply = error


def _advance(steps: Steps[T], reply: object) -> tuple[Source, Request]:
    """Hand over a source's reply, or the error that it raised, and get the next thing to ask."""
    return steps.throw(reply) if isinstance(reply, BackSearchError) else steps.send(reply)


@contextmanager
def _calling_sources(session: Callable[[], Session], lookup: Lookup, steps: Steps[T]) -> Iterator[None]:
    """Lend the sources the client's HTTP session, and record how the call fails."""
    token = caller.set((session, lookup.call))
    record_pending(lookup)
    try:
        yield
    except asyncio.CancelledError:
        report_cancelled(next(iter(list(lookup.call.outages.values())), None))
        raise
    except FatalError as error:
        record_fatal(error)
        raise
    except (BackSearchError, BackSearchWarning):
        raise
    except Exception as error:
        # Its own words stay out of the message, which a model may read.
        name = lookup.asking and lookup.asking.name
        outage = ServiceUnavailableError(
            f"The source {name!r} failed with {type(error).__name__}. This is an outage, not an empty "
            "result.",
            detail=str(error) or None,
        )
        record_fatal(outage)
        raise outage from error
    finally:
        steps.close()
        clear_pending(lookup)
        for key in list(lookup.call.outages):
            lookup.call.clear_outage(key)
        with suppress(ValueError):  # a task that never finished is closed from another context
            caller.reset(token)
