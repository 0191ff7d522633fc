"""The HTTP services that `web=` answers: how each one's request is read, and the shape of its reply.

A reply holds nothing that differs between runs, such as a timing or an id, because prompts are replay keys.
Each service lists the options that it accepts. Some of those only tune a live index, and have no effect.
"""

import json
import re
from collections.abc import Callable
from datetime import datetime
from email.utils import format_datetime
from html import escape
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from backsearch._errors import InvalidRequestError, RecoverableError
from backsearch._gateway.stand_ins import DUCKDUCKGO, JINA_READER, SERPER, TAVILY, LocalReply, Request
from backsearch._models import Hit, Page
from backsearch._support.domains import host_of
from backsearch._web.lookups import (
    Answer,
    Steps,
    fetch,
    found_url,
    is_answering,
    read,
    refuse,
    require_known,
    search,
)

_TAVILY_OPTIONS = """query api_key chunks_per_source include_images include_image_descriptions include_favicon
    include_usage timeout""".split()  # noqa: SIM905
_TAVILY_SEARCH_OPTIONS = """max_results topic time_range days start_date end_date include_domains
    exclude_domains include_raw_content search_depth auto_parameters country language use_cache max_age_hours
    fetch_timeout cache_fallback""".split()  # noqa: SIM905
_TAVILY_EXTRACT_OPTIONS = ("urls", "extract_depth", "format")
_SERPER_OPTIONS = ("q", "num", "page", "tbs", "gl", "hl", "location", "autocorrect", "api_key", "apiKey")
_JINA_OPTIONS = """url x-return-format x-respond-with x-timeout x-no-cache x-cache-tolerance x-engine x-locale
    x-retain-images x-with-generated-alt x-with-images-summary x-remove-selector
    x-wait-for-selector""".split()  # noqa: SIM905
# Jina Reader's options are the other headers that start with "x-".
_TRACING_HEADERS = ("x-request-id", "x-amzn-", "x-b3-", "x-cloud-trace-", "x-datadog-")
_GOOGLE_DATES = re.compile(r"cdr:1,cd_min:([\d/]*),cd_max:([\d/]*)")


def find_service(request: Request) -> Answer[LocalReply] | None:
    """Return the answer to a request for a search service, or for a page that a search returned."""
    if is_answering.get():
        return None
    service = _SERVICES.get(host_of(request.url))
    if service is None and request.method == "GET" and found_url(request.url):
        service = _web_page
    return service and Answer(_with_errors_as_replies(service(request)))


def _with_errors_as_replies(steps: Steps[LocalReply]) -> Steps[LocalReply]:
    try:
        return (yield from steps)
    except RecoverableError as error:
        # Tavily's clients read the first field, and those of Serper and Jina Reader the second.
        fields = {"detail": {"error": str(error)}, "message": str(error)}
        return _json_reply(fields, 400 if isinstance(error, InvalidRequestError) else 404)


def _tavily(request: Request) -> Steps[LocalReply]:
    endpoint = _endpoint("tavily", request, "search", "extract")
    fields = _fields("tavily", request)
    results = yield from (_tavily_search if endpoint == "search" else _tavily_extract)(fields)
    return _json_reply({**results, "response_time": 0.0})


def _tavily_search(fields: dict[str, Any]) -> Steps[dict[str, Any]]:
    require_known("tavily", fields, (*_TAVILY_OPTIONS, *_TAVILY_SEARCH_OPTIONS))
    is_news = fields.get("topic") == "news"
    # Some agents always send `days`, which Tavily applies only to news.
    days = f"d{fields['days']}" if is_news and fields.get("days") else None
    hits = yield from search(
        "tavily",
        fields.get("query"),
        count=fields.get("max_results") or 5,
        period=fields.get("time_range") or days,
        start=fields.get("start_date"),
        end=fields.get("end_date"),
        sites=fields.get("include_domains"),
        excluded_sites=fields.get("exclude_domains"),
    )
    results = []
    for rank, hit in enumerate(hits):
        # Agents drop results with a low score, and each of our sources scores on a scale of its own.
        result = {"url": hit.url, "title": hit.title, "content": hit.snippet, "score": (100 - rank) / 100}
        raw_content = (yield from _text_of(hit)) if fields.get("include_raw_content") else None
        dated = {"published_date": format_datetime(date_of(hit), usegmt=True)} if is_news else {}
        results.append({**result, "raw_content": raw_content, **dated})
    empty: dict[str, Any] = {"follow_up_questions": None, "answer": None, "images": []}
    return {"query": fields["query"], **empty, "results": results}


def _text_of(hit: Hit) -> Steps[str | None]:
    try:
        return (yield from fetch(hit.url)).text
    except RecoverableError:
        return None


def _tavily_extract(fields: dict[str, Any]) -> Steps[dict[str, Any]]:
    require_known("tavily", fields, (*_TAVILY_OPTIONS, *_TAVILY_EXTRACT_OPTIONS))
    urls, failed = fields.get("urls"), []
    results: list[dict[str, Any]] = []
    for url in urls if isinstance(urls, list) else [urls]:
        try:
            page = yield from read("tavily", url)
            results.append({"url": url, "title": page.title, "raw_content": page.text, "images": []})
        except RecoverableError as error:
            failed.append({"url": url, "error": str(error)})
    return {"results": results, "failed_results": failed}


def _serper(request: Request) -> Steps[LocalReply]:
    endpoint = _endpoint("serper", request, "search", "news")
    fields = _fields("serper", request)
    require_known("serper", fields, _SERPER_OPTIONS)
    dates = _read_google_dates(str(fields.get("tbs") or ""))
    hits = yield from search(
        "serper", fields.get("q"), count=fields.get("num"), page=fields.get("page"), **dates
    )
    results = [
        {"title": hit.title, "link": hit.url, "snippet": hit.snippet, "date": f"{date_of(hit):%Y-%m-%d}"}
        | {"source": hit.host, "position": position}
        for position, hit in enumerate(hits, start=1)
    ]
    parameters = {"q": fields["q"], "type": endpoint}
    return _json_reply({"searchParameters": parameters, "news" if endpoint == "news" else "organic": results})


def _read_google_dates(tbs: str) -> dict[str, str]:
    """Read Google's filter, which is a period such as `qdr:w` or a range of dates written month first."""
    if re.fullmatch(r"(qdr:\w+)?", tbs):
        return {"period": tbs.removeprefix("qdr:")}
    if not (days := _GOOGLE_DATES.fullmatch(tbs)):
        refuse("serper", f"the filter tbs={tbs!r}")
    start, end = (
        re.sub(r"(\d+)/(\d+)/(\d+)", lambda day: f"{day[3]}-{day[1]:0>2}-{day[2]:0>2}", each)
        for each in days.groups()
    )
    return {"start": start, "end": end}


def _duckduckgo(request: Request) -> Steps[LocalReply]:
    _endpoint("duckduckgo", request, "lite")
    fields = _fields("duckduckgo", request)
    require_known("duckduckgo", fields, ("q", "df", "kl"))
    hits = yield from search("duckduckgo", fields.get("q"), period=fields.get("df"))
    rows = (
        f'<tr><td><a class="result-link" href="{escape(hit.url)}">{escape(hit.title or hit.host)}</a></td>'
        f'<td class="result-snippet">{escape(hit.snippet)} </td>'
        f'<td><span class="link-text">{escape(hit.url.split("://", 1)[-1])}</span></td></tr>'
        for hit in hits
    )
    return _text_reply(f"<html><body><table>{''.join(rows)}</table></body></html>", "text/html")


def _jina_reader(request: Request) -> Steps[LocalReply]:
    # The page's whole address follows the host, so the query string is the page's too.
    url = request.url.split("/", 3)[3]
    fields = _fields("jina_reader", request) if request.body else {}
    for name, value in request.headers.items():
        if name.startswith("x-") and not name.startswith(_TRACING_HEADERS):
            fields[name] = value != "false" and value
    require_known("jina_reader", fields, _JINA_OPTIONS)
    form = fields.get("x-respond-with") or fields.get("x-return-format") or "markdown"
    if form not in ("markdown", "text", "html"):
        refuse("jina_reader", f"the format {form!r}")
    page = yield from read("jina_reader", fields.get("url") or (url if found_url(url) else unquote(url)))
    content = as_html(page) if form == "html" else page.text
    if "application/json" in request.headers.get("accept", ""):
        data = {"title": page.title, "url": page.url, "content" if form == "markdown" else form: content}
        return _json_reply({"code": 200, "status": 20000, "data": data})
    if form == "markdown":
        content = f"Title: {page.title}\n\nURL Source: {page.url}\n\nMarkdown Content:\n{content}"
    return _text_reply(content, "text/plain")


def _web_page(request: Request) -> Steps[LocalReply]:
    return _text_reply(as_html((yield from read("web_page", request.url))), "text/html")


_SERVICES: dict[str, Callable[[Request], Steps[LocalReply]]] = {
    TAVILY: _tavily,
    SERPER: _serper,
    DUCKDUCKGO: _duckduckgo,
    JINA_READER: _jina_reader,
}


def _endpoint(service: str, request: Request, *answered: str) -> str:
    if (endpoint := urlsplit(request.url).path.strip("/")) not in answered:
        refuse(service, f"the endpoint /{endpoint}")
    return endpoint


def _fields(service: str, request: Request) -> dict[str, Any]:
    """Return the parameters of a request, from its query string and its JSON or form body."""
    text = request.body.decode(errors="replace").strip()
    try:
        body = json.loads(text) if text.startswith(("{", "[")) else dict(parse_qsl(text, strict_parsing=True))
    except ValueError:
        body = None
    query = dict(parse_qsl(urlsplit(request.url).query))
    if not isinstance(body, dict) or not (query or body):
        refuse(service, "a request whose body is a batch, a stream or anything but one JSON object or form")
    return {**query, **body}


def date_of(hit: Hit) -> datetime:
    """Return when a hit was published or, if that is unknown, captured."""
    return min(hit.crawl_date, hit.publish_date or hit.crawl_date)


def as_html(page: Page) -> str:
    """Return a page that any scraper can read, since a capture holds only text."""
    paragraphs = "".join(f"<p>{escape(line)}</p>\n" for line in page.text.splitlines() if line.strip())
    head = f'<head><meta charset="utf-8"><title>{escape(page.title)}</title></head>'
    return f"<!DOCTYPE html>\n<html>{head}\n<body><article>\n{paragraphs}</article></body></html>"


def _json_reply(fields: dict[str, Any], status: int = 200) -> LocalReply:
    return LocalReply(status, "application/json", json.dumps(fields).encode())


def _text_reply(text: str, content_type: str) -> LocalReply:
    return LocalReply(200, f"{content_type}; charset=utf-8", text.encode(errors="replace"))
