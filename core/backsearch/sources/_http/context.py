"""How a source reaches the client that is calling it, though `Source`'s methods show nothing of that."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from functools import cache
from typing import Any

from backsearch._block import current_ledgers
from backsearch.sources._http.call import Call
from backsearch.sources._http.messages import Message
from backsearch.sources._http.service import Service
from backsearch.sources._http.session import Session
from backsearch.sources._http.settings import HttpSettings

caller: ContextVar[tuple[Callable[[], Session], Call] | None] = ContextVar("backsearch_caller", default=None)
"""The client's session and the call, which the client sets around each call of a source."""


def send(service: Service, message: Message) -> Any:
    """The decoded answer to a request, under the calling client's cache, retries, budget and transport."""
    session, call = _caller()
    return session().send(service, message, call)


async def asend(service: Service, message: Message) -> Any:
    """The async form of `send`."""
    session, call = _caller()
    return await session().asend(service, message, call)


def passes_gate(documents: Iterable[Mapping[str, Any]]) -> bool:
    """Whether the calling client would take these documents without a `LeakError`."""
    return _caller()[1].passes_gate(documents)


def _caller() -> tuple[Callable[[], Session], Call]:
    return caller.get() or (_session_with_no_client, Call(current_ledgers()))


@cache
def _session_with_no_client() -> Session:
    return Session(HttpSettings())
