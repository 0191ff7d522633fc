"""Judging a tool, retriever or store that a framework is about to run, when nobody has pinned it."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from backsearch._block.block import current_block
from backsearch._block.calls import Kind, is_allowed, may_send, open_call, report_tool_call, vouched_call
from backsearch._block.failing import guard
from backsearch._block.history import note_answer
from backsearch._block.served import note_served, were_served
from backsearch._gateway.hooks import install
from backsearch._gateway.stand_ins import WEB_ADVICE
from backsearch._pinning.reach import Reach, find_reach, is_in_framework

Method = Callable[..., Any]
Check = Callable[[Any], None]
Watch = AbstractContextManager[Check]
"""A context manager to run a call in. It yields a function that checks the call's result."""

_is_searching: ContextVar[bool] = ContextVar("backsearch_is_searching", default=False)
"""True inside a search whose results will be checked, so that the searches within it need no check."""


def ignore(result: object) -> None:
    """Accept the result of a call that needs no check."""


def pin_for(name: str) -> Mapping[str, Any] | str | None:
    """Return what the block's `pins=` has for a tool: `pin_tool`'s options, or a text to answer with."""
    block = current_block()
    return None if block is None else block.settings.pins.get(name)


@contextmanager
def watch_tool(
    name: str, arguments: object, *, is_trusted: bool, get_reach: Callable[[], Reach], adapter: str
) -> Iterator[Check]:
    """Run a tool if it is trusted or only a wrapper, and refuse it otherwise.

    Args:
        name: The tool's name.
        arguments: What it is called with.
        is_trusted: Whether `trust_tool` has marked it.
        get_reach: Returns what its code can reach.
        adapter: The package whose `pin_tool` takes this tool.
    """
    if is_trusted or is_allowed(name):
        with _trusted_call(name, "tool", arguments):
            yield lambda answer: note_answer(answer, request=arguments)
    elif (reach := get_reach()).is_wrapper:
        with _wrapper_call(name, "tool", arguments):
            yield ignore
    else:
        advice = _advice_for_tool(name, reach, adapter)
        report_tool_call(name, "tool", "unpinned", arguments, advice=advice, defined_at=reach.defined_at)
        yield ignore


def _advice_for_tool(name: str, reach: Reach, adapter: str) -> str:
    trust = f"wrap the tool in trust_tool(), or give the outermost as_of allowed_tools=[{name!r}]."
    if reach.has_search_client:
        return f"{WEB_ADVICE} To filter its live results instead, wrap it in pin_tool() from {adapter}."
    if reach.has_pinned:
        return (
            f"It uses {reach.data}. Read that through a function in "
            f"backsearch.tools.pin_tool(). If it holds nothing that changes with the date, {trust}"
        )
    cause = f"It uses {reach.data}. " if reach.data else ""
    return (
        f"{cause}If it returns dated data, wrap it in pin_tool() from {adapter}. If it has no dates, as a "
        f"calculator has none, or keeps to the cutoff itself, {trust}"
    )


@contextmanager
def watch_retriever(
    retriever: object, query: object, *, is_trusted: bool, is_router: bool = False, is_plain: bool = False
) -> Iterator[Check]:
    """Run a retriever. Unless it is trusted or a wrapper, it may return only texts that the block served.

    Args:
        retriever: The retriever.
        query: What it is asked.
        is_trusted: Whether `trust_tool` has marked it.
        is_router: Whether it only passes on what other retrievers find, which are judged when they run.
        is_plain: Whether it only returns what a vector store finds, so that the store needs no check.
    """
    name = type(retriever).__name__
    is_users = not (is_plain or is_in_framework(type(retriever).__module__))

    def check(texts: list[str]) -> None:
        if were_served(texts):
            report_tool_call(name, "retriever", "wrapper", query)
            return
        cause = f"It uses {reach.data}, and it" if reach.data else "It"
        advice = (
            f"{cause} returned a text that this block did not serve. Search the store through "
            'AsOfFilterRetriever(retriever=..., date_key="date"). If its texts have no dates, or it keeps to '
            f"the cutoff itself, give the outermost as_of allowed_tools=[{name!r}]."
        )
        report_tool_call(name, "retriever", "unpinned", query, advice=advice, defined_at=reach.defined_at)

    if is_trusted or is_allowed(name):
        with _trusted_call(name, "retriever", query):
            yield note_served
    elif is_router or ((around := open_call()) is not None and around.is_filtered):
        yield ignore
    elif (reach := find_reach(instance=retriever) if is_users else Reach()).is_wrapper:
        with _wrapper_call(name, "retriever", query):
            yield ignore
    else:
        was_searching = _is_searching.get()
        _is_searching.set(is_plain)
        try:
            with guard():
                yield check
        finally:
            _is_searching.set(was_searching)


def watch_store(store: object, query: object) -> Watch:
    """Run a vector store's search, and judge it as its retriever would be."""
    if _is_searching.get() or may_send():
        return nullcontext(ignore)
    return watch_retriever(store, query, is_trusted=False, is_plain=True)


@contextmanager
def _trusted_call(name: str, kind: Kind, arguments: object) -> Iterator[None]:
    report_tool_call(name, kind, "trusted", arguments)
    with guard(), vouched_call(name):
        yield


@contextmanager
def _wrapper_call(name: str, kind: Kind, arguments: object) -> Iterator[None]:
    report_tool_call(name, kind, "wrapper", arguments)
    with guard(), vouched_call(name, may_send=False, is_wrapper=True):
        yield


def watch_method(
    owner: type,
    name: str,
    watch: Callable[..., Watch],
    substitute: Callable[..., object] | None = None,
    *,
    outside_blocks: bool = False,
) -> None:
    """Run a sync or async method within `watch`, which is given the same arguments.

    `substitute` is given them too. If it returns an object, that object's method runs instead.
    """

    def hook(method: Method, /, *args: Any, **kwargs: Any) -> Any:
        if substitute and (other := substitute(*args, **kwargs)) is not None:
            return getattr(other, name)(*args[1:], **kwargs)
        with watch(*args, **kwargs) as check:
            check(result := method(*args, **kwargs))
        return result

    async def ahook(method: Method, /, *args: Any, **kwargs: Any) -> Any:
        if substitute and (other := substitute(*args, **kwargs)) is not None:
            return await getattr(other, name)(*args[1:], **kwargs)
        with watch(*args, **kwargs) as check:
            check(result := await method(*args, **kwargs))
        return result

    is_async = inspect.iscoroutinefunction(vars(owner)[name])
    install(owner, name, ahook if is_async else hook, outside_blocks=outside_blocks)


def watch_subclasses(
    base: type, names: str, watch: Callable[..., Watch], substitute: Callable[..., object] | None = None
) -> None:
    """Watch the methods whose names match a pattern, in a class and its present and future subclasses."""

    def hook_class(kind: type) -> None:
        for owner in kind.__mro__:
            for name, member in list(vars(owner).items()):
                if inspect.isfunction(member) and re.fullmatch(names, name):
                    watch_method(owner, name, watch, substitute)

    def hook_new_class(kind: type, /, **options: Any) -> None:
        original = own.__get__(None, kind) if own else super(base, kind).__init_subclass__  # type: ignore[arg-type]
        original(**options)
        hook_class(kind)

    own = vars(base).get("__init_subclass__")
    base.__init_subclass__ = classmethod(hook_new_class)  # type: ignore[assignment, method-assign]
    kinds = [base]
    for kind in kinds:
        hook_class(kind)
        kinds += type.__subclasses__(kind)
