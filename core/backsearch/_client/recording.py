"""Recording what a source served, and replaying it offline.

Online, the source is always asked again, though an HTTP source reuses its requests of a settled day. Offline,
the recorded documents are served as they were, so a new text extractor cannot change a prompt.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any

from pydantic_core import to_jsonable_python

from backsearch import _errors
from backsearch._block.calls import is_in_block
from backsearch._cutoff import Cutoff
from backsearch._dates import read_publish_time
from backsearch._errors import BackSearchError, CacheMissError, RecoverableError
from backsearch._evidence import AS_SERVED, PROVISIONAL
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


class SourceCall:
    """One search or fetch at one source, and its entry in the evidence file."""

    def __init__(self, store: ReplayStore, source: Source, request: SearchRequest | FetchRequest) -> None:
        self._source, self._request = source, request
        self.entry = _entry(store, source, request)

    def replay(self) -> Reply | None:
        """Return the recorded answer, or `None` if the source has to be called for it."""
        if isinstance(self._source, HttpSource):
            return _to_reply(self.entry.find(legacy=False))  # older releases kept only its requests
        return _to_reply(self.entry.look_up())

    def replay_after(self, reply: Reply) -> Reply:
        """Return the reply to use offline, after the source was run on the HTTP replies in the file."""
        if not isinstance(reply.value, CacheMissError):
            return reply
        return _to_reply(self.entry.find()) or Reply(self.entry.miss())

    def is_worth_recording(self, reply: Reply) -> bool:
        """Whether to record a reply. Outside a block, there is no need if it came from the file."""
        return is_in_block() or not (reply.from_cache and self._is_in_file(reply))

    def record(self, reply: Reply) -> Reply:
        """Keep what the source returned or raised, and return the reply to go on with.

        A crash or a malformed reply leaves nothing to replay.
        """
        value, is_search = reply.value, isinstance(self._request, SearchRequest)
        answer: dict[str, Any]
        if isinstance(value, RecoverableError if self._is_in_file(reply) else BackSearchError):
            kind = next(kind for kind in type(value).__mro__ if vars(_errors).get(kind.__name__) is kind)
            answer = {"error": kind.__name__, "message": scrub(str(value)), "status": value.status}
        elif is_search and not flaw_in_result(value):
            hits = [_with_dates_read(hit) for hit in value["hits"]]
            answer = {
                "value": {**value, "hits": hits, "coverage": value.get("coverage") or _coverage(self._source)}
            }
        elif not is_search and (value is None or not flaw_in_page(value)):
            answer = {"value": value and _with_dates_read(value)}
        else:
            return reply
        plain = to_jsonable_python(answer, bytes_mode="base64", fallback=_plain)
        kept = self.entry.store(plain, AS_SERVED if self._is_in_file(reply) else PROVISIONAL)
        # They differ if a credential was removed, which the replay will not see either.
        return reply._replace(value=kept["value"]) if "value" in kept and kept != plain else reply

    def _is_in_file(self, reply: Reply) -> bool:
        return isinstance(self._source, HttpSource) and reply.is_in_file


def _to_reply(answer: Mapping[str, Any] | None) -> Reply | None:
    if answer is None:
        return None
    if "error" in answer:
        kind = getattr(_errors, answer["error"], BackSearchError)
        return Reply(kind(answer["message"], status=answer["status"]), from_cache=True)
    return Reply(answer["value"], from_cache=True)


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
    """Return the document with its dates parsed, since some types would change meaning as JSON text."""
    published = None
    with suppress(ValueError):
        published = read_publish_time(document.get("publish_date"))
    return {**document, "crawl_date": capture_time_of(document), "publish_date": published}


def _coverage(source: Source) -> dict[str, str] | None:
    """Return the source's date range. An empty result's note depends on it, and a replay may lack it."""
    if (span := source.coverage()) is None:
        return None
    start, end = (Cutoff.parse(day, tz="UTC").date.isoformat() for day in span)
    return {"start": start, "end": end}


def _plain(value: object) -> object:
    """Return `None` for an extra field that JSON cannot hold. No model is shown such fields."""
    return dict(value) if isinstance(value, Mapping) else None
