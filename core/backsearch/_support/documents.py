"""A source's documents: their dates, and telling an answer from a failure that has the shape of one."""

from collections.abc import Mapping
from datetime import UTC, datetime
from math import log2
from typing import Any

from backsearch._cutoff import Cutoff
from backsearch._dates import read_capture_time

_SECONDS_IN_A_DAY = 86_400
_LAST_PLACEHOLDER_YEAR = 1970


def capture_time_of(document: Mapping[str, Any]) -> datetime | None:
    """When a document was captured, or `None` if it has no readable `crawl_date`."""
    value = document.get("crawl_date")
    if type(value) is datetime and value.tzinfo is UTC and value.year > _LAST_PLACEHOLDER_YEAR:
        return value  # it has been read already
    try:
        return read_capture_time(value)
    except ValueError:
        return None


def age_in_days(captured: datetime, published: datetime | None, cutoff: Cutoff) -> float:
    """Age runs from publication, where that is known and earlier than the capture."""
    since = min(captured, published or captured)
    return (cutoff.instant - since).total_seconds() / _SECONDS_IN_A_DAY


def decayed(score: Any, age_days: Any, half_life_days: float) -> Any:
    """The score, halved for each half-life of age. It takes numbers or NumPy arrays."""
    return score * 0.5 ** (age_days / half_life_days)


def decay_order(score: float, age_days: float, half_life_days: float) -> float:
    """A sort key that puts the highest `decayed` score first, even among those that round to zero."""
    return age_days / half_life_days - log2(score)


def flaw_in_result(result: object) -> str | None:
    """Why a search's reply is not an answer, or `None` if it is one."""
    if not isinstance(result, Mapping) or not isinstance(hits := result.get("hits"), list):
        return "a malformed reply"
    if _reports_error(result) or (not hits and result.get("detail")):
        return "a reply that reports an error"
    if not all(isinstance(hit, Mapping) for hit in hits):
        return "a malformed reply, whose hits are not dicts"
    if hits and not any(
        hit.get("url") and isinstance(hit["url"], str) and capture_time_of(hit) for hit in hits
    ):
        return "a malformed reply, in which no hit has a URL and a crawl date"
    return None


def flaw_in_page(page: object) -> str | None:
    """Why a fetch's reply is not an answer, or `None` if it is one."""
    if not isinstance(page, Mapping):
        return "a malformed reply"
    if _reports_error(page):
        return "a reply that reports an error"
    if not (isinstance(page.get("text"), str) or page.get("redirect") or page.get("summary")):
        return "a malformed reply, with no text"
    return None if capture_time_of(page) else "a malformed reply, with no crawl date"


def _reports_error(reply: Mapping[str, Any]) -> bool:
    return bool(
        reply.get("error")
        or reply.get("errors")
        or reply.get("errorCode")
        or reply.get("result") is False
        or reply.get("success") is False
        or reply.get("status") == "error"
    )
