"""The service's protocol: what goes into a request, and what each reply means. No I/O."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from hashlib import sha256
from typing import Any, Literal

from pydantic_core import from_json, to_json

from backsearch._errors import (
    AuthenticationError,
    BackSearchError,
    BalanceExhaustedError,
    ConfigurationError,
    InvalidRequestError,
)
from backsearch._support.options import KEY_VARIABLE, URL_VARIABLE
from backsearch._support.text import encodable
from backsearch.sources._requests import Reply, Request, SearchRequest, capture_time_of
from backsearch.sources._settings import HostedSettings

MAX_REPLY_BYTES = 32 * 1024 * 1024
PROXY_REFUSED = "A proxy blocked the request. Allow the service's host there."


@dataclass(frozen=True)
class Message:
    """A request as it is sent."""

    endpoint: Literal["search", "fetch"]
    body: bytes
    day: date
    price: Decimal
    page_url: str | None
    key: bytes
    """A hash of all that shapes the answer. Cache files depend on it, so the recipe must not change."""


@dataclass(frozen=True)
class Attempt:
    """How one try went. With no status it got no answer, and `problem` says why."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes = b""
    sent: bool = True
    problem: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class Answer:
    """The service's last word on a request, fit to be cached: a result, "no capture" or a refused query."""

    status: int
    content: bytes = b""


def encode(request: Request, settings: HostedSettings) -> Message:
    payload: dict[str, Any] = {"as_of": request.cutoff.date.isoformat()}
    endpoint: Literal["search", "fetch"]
    if isinstance(request, SearchRequest):
        endpoint, price, page_url = "search", settings.search_price, None
        payload.update(query=request.query, k=request.k, mode=settings.mode, corpus=settings.corpus)
        # The service takes one list; the gate enforces both.
        if request.domains.allowed:
            payload.update(allowed_domains=request.domains.allowed)
        else:
            payload.update(blocked_domains=request.domains.blocked)
    else:
        endpoint, price, page_url = "fetch", settings.fetch_price, request.url
        payload.update(url=request.url, prompt=request.prompt, summarize=request.prompt is not None)
    body = to_json({name: value for name, value in sorted(payload.items()) if value})
    key = sha256(f"{settings.base_url}/{endpoint}\n".encode() + body).digest()
    return Message(endpoint, body, request.cutoff.date, price, page_url, key)


def parse(content: bytes) -> Any:
    """The JSON in a reply, or `None`."""
    try:
        return from_json(content)
    except ValueError:
        pass
    try:
        # A snippet cut inside an emoji holds half a surrogate pair, which only this parser takes.
        return from_json(encodable(json.dumps(json.loads(content), ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None


def flaw_in(message: Message, body: Any) -> str | None:
    """Why a 200 is not an answer, if it is not."""
    if not isinstance(body, dict) or body.get("result") is False:
        return "a malformed reply"
    if body.get("degraded"):
        return "a degraded reply, with part of the archive unsearched"
    if message.endpoint == "fetch":
        has_content = isinstance(body.get("text"), str) or body.get("redirect") or body.get("summary")
        return None if has_content else "a malformed reply"
    hits = body.get("hits")
    if not isinstance(hits, list) or not all(isinstance(hit, dict) for hit in hits):
        return "a malformed reply"
    if hits and not any(
        hit.get("url") and isinstance(hit["url"], str) and capture_time_of(hit) for hit in hits
    ):
        return "a malformed reply, in which no hit has a URL and a crawl date"
    return None


def leaks(message: Message, body: Mapping[str, Any]) -> bool:
    documents = body["hits"] if message.endpoint == "search" else [body]
    return any((captured := capture_time_of(each)) and captured.date() > message.day for each in documents)


def is_final(message: Message, attempt: Attempt) -> bool:
    """Whether an error status is the service's answer about this request, rather than a fault."""
    if attempt.status == 404 and message.endpoint == "fetch":
        return "html" not in attempt.headers.get("content-type", "")  # a web page is some other server's
    return attempt.status == 400


def refusal(attempt: Attempt) -> BackSearchError | None:
    """The error for a status that no retry will change."""
    status, facts = attempt.status, {"status": attempt.status, "detail": attempt.detail}
    if status is None or status in (200, 408, 429) or status >= 500:
        return None
    if status == 407 or (status == 403 and "x-proxy-error" in attempt.headers):
        return ConfigurationError(PROXY_REFUSED, **facts)
    if status in (401, 403):
        return AuthenticationError(
            f"The service refused the API key. Check {KEY_VARIABLE} or api_key=.", **facts
        )
    if status == 402:
        return BalanceExhaustedError("The prepaid balance is used up. Top up at openreward.ai.", **facts)
    redirect = ", a redirect, which is never followed with the key" if 300 <= status < 400 else ""
    return ConfigurationError(
        f"The server answered {status}{redirect}. Check that base_url (or {URL_VARIABLE}) is the service's.",
        **facts,
    )


def to_reply(message: Message, answer: Answer, *, cached: bool, body: Any = None) -> Reply:
    if answer.status == 400:
        advice = "query. Use plain words, without brackets or operators"
        if message.endpoint == "fetch":
            advice = "request. Use a URL exactly as a search returned it"
        detail = answer.content.decode(errors="replace") or None
        raise InvalidRequestError(f"The service could not read the {advice}.", status=400, detail=detail)
    if answer.status == 404:
        return Reply(None, cached)
    return Reply(parse(answer.content) if body is None else body, cached)
