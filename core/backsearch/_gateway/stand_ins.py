"""The live search services that `web=` stands in for, and how the gateway asks for the reply to a request.

The replies are made in `backsearch._web`, which is a higher layer because it uses the client.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from backsearch._block.block import current_block
from backsearch._gateway.housekeeping import is_called_by

TAVILY, SERPER, JINA_READER = "api.tavily.com", "google.serper.dev", "r.jina.ai"
DUCKDUCKGO = "lite.duckduckgo.com"

WEB_ADVICE = "To answer its searches from your dated source, give the block web=client."

# These modules hold no data of their own, and only call one of the services. Submodules count too.
_SEARCH_CLIENTS = (
    "ddgs",
    "duckduckgo_search",
    "tavily",
    "langchain_tavily",
    "langchain_community.retrievers.tavily_search_api",
    "langchain_community.tools.ddg_search",
    "langchain_community.tools.google_serper",
    "langchain_community.tools.tavily_search",
    "langchain_community.utilities.duckduckgo_search",
    "langchain_community.utilities.google_serper",
    "langchain_community.utilities.tavily_search",
    "llama_index.tools.duckduckgo",
    "llama_index.tools.tavily_research",
)
# What a user's own tool needs to call a service or read a page. The block judges each of their requests.
_PAGE_READERS = ("aiohttp", "bs4", "curl_cffi", "html2text", "httpx", "markdownify", "requests", "urllib3")


@dataclass(frozen=True)
class Request:
    """An HTTP request from inside a block. The names of its headers are in lower case."""

    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True)
class LocalReply:
    """A reply that an HTTP library is handed in place of one from the network."""

    status: int
    content_type: str
    content: bytes
    is_whole: bool = True
    """`False` for a recorded reply that broke off, which has to break off again."""
    timed_out: bool = False
    """Whether it broke off because the client's time limit ran out."""
    extra_headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def headers(self) -> dict[str, str]:
        # `retry-after-ms` keeps an SDK from sleeping before a retry, which is recorded too.
        return {"content-type": self.content_type, "retry-after-ms": "1", **self.extra_headers}


class StandIn(Protocol):
    """Answers one request. A `FatalError` from either method has already failed the block."""

    def answer(self) -> LocalReply: ...

    async def aanswer(self) -> LocalReply: ...


stand_in_finders: list[Callable[[Request], StandIn | None]] = []
"""`backsearch._web` adds its function here when the first block with `web=` starts."""


def find_stand_in(method: str, url: str, headers: Mapping[str, str], body: bytes) -> StandIn | None:
    """Return what will answer this request in place of its host, or `None` if the usual rules apply."""
    if not answers_web():
        return None
    request = Request(method, url, {name.lower(): value for name, value in headers.items()}, body)
    return next(filter(None, (find(request) for find in stand_in_finders)), None)


def answers_web() -> bool:
    """Return whether the enclosing block has `web=`."""
    block = current_block()
    return block is not None and bool(block.settings.web)


def is_search_service(host: str) -> bool:
    """Return whether `web=` answers the requests to this host."""
    return host in (TAVILY, SERPER, JINA_READER, DUCKDUCKGO)


def is_search_client(module: str) -> bool:
    """Return whether a module is a client of one of the services, or a framework's stock tool for one."""
    return is_called_by("|".join(_SEARCH_CLIENTS), (module,))


def is_answered_by_web(module: str) -> bool:
    """Return whether a tool that nobody pinned may use this module, because the block has `web=`."""
    return answers_web() and is_called_by("|".join(_SEARCH_CLIENTS + _PAGE_READERS), (module,))
