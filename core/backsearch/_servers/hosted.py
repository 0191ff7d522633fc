"""An archive behind the hosted service's HTTP protocol."""

import hmac
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from ipaddress import ip_address
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from backsearch import Cutoff, FatalError, Hit, InvalidRequestError, NoCaptureError, Page
from backsearch._dates import format_instant, parse_moment
from backsearch._support.domains import host_of
from backsearch._support.extras import requires_extra

with requires_extra("serve"):
    from starlette.applications import Starlette
    from starlette.concurrency import run_in_threadpool
    from starlette.exceptions import HTTPException
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route

from backsearch.archive import Archive

MAX_BODY_BYTES = 256 * 1024
MAX_K = 1000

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
    k: Annotated[int, Field(ge=1, le=MAX_K)] = 5
    mode: Literal["hybrid", "dense", "bm25"] | None = None
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None


class _Fetch(_Dated):
    url: str
    prompt: str | None = None
    summarize: bool | None = None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def create_app(archive: Archive, *, api_key: str | None = None) -> Starlette:
    """The ASGI application. With no key, it answers only requests addressed to loopback."""

    async def search(request: Request) -> dict[str, Any]:
        body = await _read(request, _Search)
        if body.allowed_domains and body.blocked_domains:
            raise HTTPException(400, "Give allowed_domains or blocked_domains, not both.")
        started = time.perf_counter()
        result = await run_in_threadpool(archive.search, **body.model_dump())
        return {
            "mode": result.mode,
            "hits": [_spelled(hit, body.as_of, snippet=hit.snippet, score=hit.score) for hit in result.hits],
            "candidates": len(result.hits),
            "timing": {"total_ms": round((time.perf_counter() - started) * 1000)},
        }

    async def fetch(request: Request) -> dict[str, Any]:
        body = await _read(request, _Fetch)
        prompt = body.prompt if body.summarize else None
        page = await run_in_threadpool(archive.fetch, body.url, as_of=body.as_of, prompt=prompt)
        summary = {"summary": page.summary, "summary_kind": page.summary_kind} if page.summary else {}
        return _spelled(page, body.as_of, text=page.text, **summary)

    async def domain_info(request: Request) -> dict[str, Any]:
        if not request.query_params.get("domain"):
            raise HTTPException(400, "Give a domain: /policy/domain_info?domain=HOST")
        # Saying whether the host is in the archive would tell of captures after the cutoff.
        return {"can_fetch": True}

    def route(method: str, path: str, handler: _Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            _authorize(request, api_key)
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


def _authorize(request: Request, api_key: str | None) -> None:
    if api_key:
        if not hmac.compare_digest(request.headers.get("x-api-key", "").encode("latin-1"), api_key.encode()):
            raise HTTPException(401, "The x-api-key header is missing or wrong.")
    # A web page can point its own name at 127.0.0.1, and so read a server that has no key.
    elif not is_loopback(host_of("http://" + request.headers.get("host", ""))):
        raise HTTPException(403, "With no key, this server answers only requests addressed to localhost.")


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


def _spelled(document: Hit | Page, as_of: str, **more: object) -> dict[str, Any]:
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
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case NoCaptureError():
            status, message = 404, str(error)
        case InvalidRequestError() | ClientDisconnect():
            status, message = 400, str(error)
        case _:
            _logger.error("%s", error)
            status = 503 if isinstance(error, FatalError) else 500
            message = "The archive could not be read. The server's log has the cause."
    return JSONResponse({"result": False, "message": message, "errorCode": status}, status, headers)
