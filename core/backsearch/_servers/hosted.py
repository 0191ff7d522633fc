"""An archive behind the hosted service's HTTP protocol."""

import logging
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from backsearch import (
    ConfigurationError,
    Cutoff,
    FatalError,
    Hit,
    InvalidRequestError,
    NoCaptureError,
    Page,
    SearchResult,
)
from backsearch._dates import format_instant, parse_moment
from backsearch._servers import MAX_BODY_BYTES, refusal
from backsearch._support.domains import DomainFilter
from backsearch._support.extras import requires_extra

with requires_extra("serve"):
    from starlette.applications import Starlette
    from starlette.concurrency import run_in_threadpool
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route

from backsearch.archive import Archive

_MOST_HITS = 1000

_logger = logging.getLogger("backsearch.serve")
_Body = TypeVar("_Body", bound=BaseModel)
_Handler = Callable[[Request], Awaitable[dict[str, Any]]]


def _day(value: str) -> str:
    day = parse_moment(value)
    if isinstance(day, datetime):
        raise ValueError("it takes days only; write YYYY-MM-DD")
    return day.isoformat()


class _Dated(BaseModel):
    as_of: Annotated[str, AfterValidator(_day)]


class _Search(_Dated):
    query: str
    k: Annotated[int, Field(ge=1, le=_MOST_HITS)] = 5
    mode: Literal["hybrid", "dense", "bm25"] | None = None
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None
    site: str | None = None
    sort: str | None = None
    lang: str | None = None
    max_age_days: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    half_life_days: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None


class _Fetch(_Dated):
    url: str
    prompt: str | None = None
    summarize: bool | None = None


def create_app(archive: Archive, *, api_key: str | None = None) -> Starlette:
    """The ASGI application. With no key, it answers only requests addressed to loopback."""

    async def search(request: Request) -> dict[str, Any]:
        body = await _read(request, _Search)
        started = time.perf_counter()
        result, coverage = await run_in_threadpool(lambda: (_search(archive, body), coverage_of(archive)))
        return {
            "mode": result.mode,
            "hits": [_to_json(hit, body.as_of, snippet=hit.snippet, score=hit.score) for hit in result.hits],
            "candidates": len(result.hits),
            "timing": {"total_ms": round((time.perf_counter() - started) * 1000)},
            "coverage": coverage,
        }

    async def fetch(request: Request) -> dict[str, Any]:
        body = await _read(request, _Fetch)
        page = await run_in_threadpool(_fetch, archive, body)
        summary = {"summary": page.summary, "summary_kind": page.summary_kind} if page.summary else {}
        return _to_json(page, body.as_of, text=page.text, **summary)

    async def domain_info(request: Request) -> dict[str, Any]:
        if not request.query_params.get("domain"):
            raise HTTPException(400, "Give a domain: /policy/domain_info?domain=HOST")
        # Saying whether the host is in the archive would tell of captures after the cutoff.
        return {"can_fetch": True}

    def route(method: str, path: str, handler: _Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            if refused := refusal(request.headers, api_key):
                raise HTTPException(*refused)
            return JSONResponse(await handler(request))

        return Route(path, endpoint, methods=[method])

    expected = HTTPException, InvalidRequestError, NoCaptureError, FatalError, ClientDisconnect, Exception
    return Starlette(
        routes=[
            route("POST", "/search", search),
            route("POST", "/fetch", fetch),
            route("GET", "/policy/domain_info", domain_info),
        ],
        exception_handlers=dict.fromkeys(expected, _error_response),
    )


def _search(archive: Archive, body: _Search) -> SearchResult:
    if body.lang:
        raise HTTPException(400, "lang: an archive does not know the language of its pages. Leave it out.")
    if body.sort and body.sort != "relevance":
        raise HTTPException(400, "sort: only relevance is offered. To prefer new pages, give half_life_days.")
    if body.allowed_domains and body.blocked_domains:
        raise HTTPException(400, "Give allowed_domains or blocked_domains, not both.")
    domains = DomainFilter.parse(body.allowed_domains, body.blocked_domains)
    if body.site:
        domains = domains.narrowed_by(DomainFilter.parse([body.site], None))
    options = body.model_dump(exclude={"allowed_domains", "blocked_domains", "site", "sort", "lang"})
    options.update(domains.as_arguments())
    return archive.search(**options)


def coverage_of(archive: Archive) -> dict[str, str]:
    """The first and last days of the archive. An empty one is refused, or it would pass for "no results"."""
    if (span := archive.span()) is None:
        raise ConfigurationError(f"{archive.path} is empty. Add captures with `backsearch archive add`.")
    return {"start": span[0].date().isoformat(), "end": span[1].date().isoformat()}


def _fetch(archive: Archive, body: _Fetch) -> Page:
    prompt = body.prompt if body.summarize else None
    try:
        return archive.fetch(body.url, as_of=body.as_of, prompt=prompt)
    except NoCaptureError:
        coverage_of(archive)
        if not body.url.startswith("https://"):
            raise
        # The vendor's SDK rewrites an http:// hit to https:// before it asks for the page.
        return archive.fetch(body.url.replace("https", "http", 1), as_of=body.as_of, prompt=prompt)


async def _read(request: Request, model: type[_Body]) -> _Body:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"The request is larger than the limit of {MAX_BODY_BYTES:,} bytes.")
    try:
        return model.model_validate_json(body)
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        field = ".".join(map(str, problem["loc"])) or "body"
        raise HTTPException(400, f"{field}: {problem['msg'].removeprefix('Value error, ')}.") from None


def _to_json(document: Hit | Page, as_of: str, **more: object) -> dict[str, Any]:
    published = document.publish_date
    return {
        "url": document.url,
        "title": document.title,
        "host": document.host,
        "crawl_date": format_instant(document.crawl_date),
        # Not every client hides a publication date that lies past its cutoff.
        "publish_date": format_instant(published)
        if published and Cutoff(published) <= Cutoff.parse(as_of)
        else None,
        **more,
    }


async def _error_response(_: Request, error: Exception) -> Response:
    headers = None
    match error:
        case HTTPException(status_code=404):
            # An unknown route. In the service's envelope, a 404 would mean that a page has no capture.
            return JSONResponse({"detail": "Not Found"}, 404)
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case NoCaptureError():
            status, message = 404, str(error)
        case InvalidRequestError() | ClientDisconnect():
            status, message = 400, str(error)
        case _:
            _logger.error("%s", error)
            status = 503 if isinstance(error, FatalError) else 500
            if isinstance(error, ConfigurationError):
                status = 409  # A client retries a 5xx, which cannot mend an empty or half-filled archive.
            message = "The archive could not be read. The server's log has the cause."
    return JSONResponse({"result": False, "message": message, "errorCode": status}, status, headers)
