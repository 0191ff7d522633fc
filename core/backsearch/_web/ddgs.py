"""`web=` for the `ddgs` package and its forerunner, `duckduckgo_search`.

They scrape several engines through a native client, so their methods are answered and not their requests.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from backsearch._errors import RecoverableError
from backsearch._gateway.hooks import Hook
from backsearch._gateway.stand_ins import answers_web
from backsearch._web.lookups import Answer, Steps, is_answering, read, refuse, require_known, search
from backsearch._web.services import as_html, date_of

# The last three only tune a live engine, and have no effect.
_SEARCH_OPTIONS = ("query", "keywords", "max_results", "page", "timelimit", "region", "safesearch", "backend")


def _search(method: str, arguments: dict[str, Any]) -> Steps[list[dict[str, str]]]:
    require_known("ddgs", arguments, _SEARCH_OPTIONS)
    hits = yield from search(
        "ddgs",
        arguments.get("keywords") or arguments.get("query"),
        count=arguments.get("max_results"),
        page=arguments.get("page"),
        period=arguments.get("timelimit"),
    )
    if method == "text":
        return [{"title": hit.title, "href": hit.url, "body": hit.snippet} for hit in hits]
    return [
        {"date": date_of(hit).isoformat(timespec="seconds"), "title": hit.title, "body": hit.snippet}
        | {"url": hit.url, "image": "", "source": hit.host}
        for hit in hits
    ]


def _steps(method: str, arguments: dict[str, Any]) -> Steps[object]:
    if method in ("text", "news"):
        return (yield from _search(method, arguments))
    if method != "extract":
        refuse("ddgs", f"its method {method}()")
    page = yield from read("ddgs", arguments["url"])
    forms = {"text": as_html(page), "content": as_html(page).encode(errors="replace")}
    return {"url": arguments["url"], "content": forms.get(arguments.get("fmt", ""), page.text)}


def _answer(package: str, name: str, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not answers_web() or is_answering.get():
        return method(*args, **kwargs)
    arguments = inspect.signature(method).bind(*args, **kwargs).arguments
    del arguments["self"]
    arguments.update(arguments.pop("kwargs", {}))
    errors = sys.modules[f"{package}.exceptions"]
    error_class = errors.DDGSException if package == "ddgs" else errors.DuckDuckGoSearchException
    try:
        result = Answer(_steps(name, arguments)).answer()
    except RecoverableError as error:
        raise error_class(str(error)) from None
    if not result and package == "ddgs":  # its forerunner returns an empty list
        raise error_class("No results found.")
    return result


HOOKS: dict[str, dict[str, Hook]] = {
    f"{package}.{package}": {
        f"DDGS.{name}": partial(_answer, package, name)
        for name in ("text", "news", "images", "videos", *own_methods)
    }
    for package, own_methods in (("ddgs", ("books", "extract")), ("duckduckgo_search", ()))
}
