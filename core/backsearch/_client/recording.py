"""Recording the answers that may change, and replaying them offline.

An HTTP source's requests are stored one by one, once their day is settled. Every other answer is stored
here, whole: an archive's, a user's source's, and one about a day that is not over. Online, the source is
always asked again.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from pydantic_core import to_jsonable_python

from backsearch import _errors
from backsearch._cutoff import Cutoff
from backsearch._dates import read_publish_time
from backsearch._errors import BackSearchError, CacheMissError
from backsearch._http import Reply
from backsearch._replay import ReplayEntry, ReplayStore
from backsearch._support.secrets import scrub
from backsearch.sources import (
    Document,
    FetchRequest,
    HttpSource,
    SearchRequest,
    Source,
    capture_time_of,
    flaw_in_page,
    flaw_in_result,
)


def replay(store: ReplayStore, source: Source, request: SearchRequest | FetchRequest) -> Reply | None:
    """What the source answered when the run was recorded, or `None` if it has to be called for that."""
    entry = _entry(store, source, request)
    # An HTTP source replays its own requests. Release 0.2 recorded no other, so its runs still need them.
    answer = entry.find() if isinstance(source, HttpSource) or store.predates_block_replay else entry.get()
    if answer is None:
        return None
    if "error" in answer:
        kind = getattr(_errors, answer["error"], BackSearchError)
        return Reply(kind(answer["message"], status=answer["status"]), from_cache=True)
    return Reply(answer["value"], from_cache=True)


def record(store: ReplayStore, source: Source, request: SearchRequest | FetchRequest, value: Any) -> None:
    """Keep what the source returned or raised. A crash or a malformed reply leaves nothing to replay."""
    answer: dict[str, Any]
    if isinstance(value, BackSearchError) and not isinstance(value, CacheMissError):
        kind = next(kind for kind in type(value).__mro__ if vars(_errors).get(kind.__name__) is kind)
        answer = {"error": kind.__name__, "message": scrub(str(value)), "status": value.status}
    elif isinstance(request, SearchRequest) and not flaw_in_result(value):
        hits = [_with_dates_read(hit) for hit in value["hits"]]
        answer = {"value": {**value, "hits": hits, "coverage": value.get("coverage") or _coverage(source)}}
    elif isinstance(request, FetchRequest) and (value is None or not flaw_in_page(value)):
        answer = {"value": value and _with_dates_read(value)}
    else:
        return
    plain = to_jsonable_python(answer, bytes_mode="base64", fallback=_plain)
    _entry(store, source, request).put(plain, provisional=True)


def _entry(store: ReplayStore, source: Source, request: SearchRequest | FetchRequest) -> ReplayEntry:
    asked = {each.name: getattr(request, each.name) for each in fields(request) if each.compare}
    cutoff = asked.pop("cutoff")
    # 30 days and 30.0 days are one request.
    asked = {
        name: float(value) if name.endswith("_days") and value else value for name, value in asked.items()
    }
    kind = "search" if isinstance(request, SearchRequest) else "fetch"
    return store.entry(kind, source.name, {"arguments": asked, "source": dict(source.replay_key())}, cutoff)


def _with_dates_read(document: Document) -> Document:
    """Dates come in many types, and some would mean another moment once written as text."""
    published = None
    with suppress(ValueError):
        published = read_publish_time(document.get("publish_date"))
    return {**document, "crawl_date": capture_time_of(document), "publish_date": published}


def _coverage(source: Source) -> dict[str, str] | None:
    """It decides what a model is told of an empty result, and a replay may lack the source's data."""
    if (span := source.coverage()) is None:
        return None
    start, end = (Cutoff.parse(day, tz="UTC").date.isoformat() for day in span)
    return {"start": start, "end": end}


def _plain(value: object) -> object:
    """A field of the source's own that JSON cannot hold is left out. No model is shown those."""
    return dict(value) if isinstance(value, Mapping) else None
