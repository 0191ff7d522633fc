"""`pin_tool` and `trust_tool` for LangChain's tools and retrievers."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, Unpack, cast, overload

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langchain_core.tools import tool as tool_from_function
from langchain_core.utils.pydantic import get_fields
from pydantic import BaseModel

from backsearch import ConfigurationError
from backsearch._pinning.arguments import ANY_KEYWORD, parameters_of
from backsearch._pinning.options import PinOptions
from backsearch._pinning.pin import PinnedCall, notes_for_model, with_notes
from backsearch._pinning.recording import ToolKey
from backsearch.tools import ToolPin, guard, pinning_of
from langchain_backsearch._options import PINNING_KEY, dates_in_force, with_pinning

ToolT = TypeVar("ToolT", bound=BaseTool)
TrustedT = TypeVar("TrustedT", bound=BaseTool | BaseRetriever)

_NOT_SETTINGS = frozenset([*BaseTool.model_fields, "func", "coroutine"])
_RUN_SETTING = re.compile(r"_|checkpoint|(as_of|thread_id|run_id)$")

_started: ContextVar[PinnedCall | None] = ContextVar("backsearch_started_call", default=None)


@overload
def pin_tool(tool: ToolT, /, **options: Unpack[PinOptions]) -> ToolT: ...
@overload
def pin_tool(tool: Callable[..., Any], /, **options: Unpack[PinOptions]) -> BaseTool: ...
def pin_tool(tool: BaseTool | Callable[..., Any], /, **options: Unpack[PinOptions]) -> BaseTool:
    """Return a copy of a tool that keeps to the cutoff, with the same name, description and schema.

        prices = pin_tool(prices, date_arg="end", date_key="date")
        news = pin_tool(web_search, date_arg="end_date", rows="results", date_key="published_date")

    A `ToolException` goes to the model as the tool's `handle_tool_error` says, and so do the exceptions in
    `recoverable`. Any other fails the block, as does one that stands for a timeout or a lost connection.

    Args:
        tool: A tool, which is left untouched. A plain function is made into a tool first.
        options: `date_arg`, `date_key` and the others that `backsearch.tools.pin_tool` explains.
    """
    if isinstance(tool, BaseRetriever):
        raise ConfigurationError("pin_tool takes a tool. Put a retriever in an AsOfFilterRetriever.")
    tool = _as_tool(tool)
    if pinning_in(tool) not in ("unpinned", "trusted"):
        raise ConfigurationError(f"{tool.name!r} is already pinned. Give every option in one call.")
    for method in ("invoke", "ainvoke", "run", "arun"):
        if not getattr(type(tool), method).__module__.startswith("langchain_core."):
            raise ConfigurationError(
                f"{type(tool).__name__} has its own {method}(), which could answer without passing the "
                "filter. Write a function that calls the tool's API, and pin that."
            )
    pin = ToolPin(
        tool.name,
        _parameters(tool),
        told_to_model=(ToolException,),
        control_flow=_control_flow(),
        documents=(Document,),
        **options,
    )
    pinned = _marked(tool, pin.pinning)
    if options.get("recoverable"):
        pinned.handle_tool_error = tool.handle_tool_error or True
    # The copy keeps its class as a base, because LangGraph reads injected arguments from the tool's fields.
    object.__setattr__(pinned, "__class__", _pinned_class(type(tool)))
    vars(pinned).update(_backsearch_pin=pin, _backsearch_shown=tuple(tool.args))
    return pinned


@overload
def trust_tool(tool: TrustedT, /) -> TrustedT: ...
@overload
def trust_tool(tool: Callable[..., Any], /) -> BaseTool: ...
def trust_tool(tool: Any, /) -> BaseTool | BaseRetriever:
    """Return a copy of a tool or retriever that you vouch for: it has no dates, or reads the cutoff itself.

        calculator = trust_tool(calculator)
        news = trust_tool(create_retriever_tool(BackSearchRetriever(), "news", "Search the news."))

    Nothing is checked, but an unpinned tool or retriever that runs inside it is still refused.

    Args:
        tool: A tool or retriever, which is left untouched. A plain function is made into a tool first.
    """
    given: BaseTool | BaseRetriever = tool if isinstance(tool, BaseRetriever) else _as_tool(tool)
    pinning = pinning_in(given)
    if pinning == "unpinned":
        return _marked(given, "trusted")
    # A function from `backsearch.tools` lists its own calls, so the hook must skip its tool.
    return given if PINNING_KEY in (given.metadata or {}) else _marked(given, "built_in")


def pinning_in(tool: BaseTool | BaseRetriever) -> str:
    """Return how a tool is pinned, going by its metadata or by the functions that it was made from."""
    mark = (tool.metadata or {}).get(PINNING_KEY)
    # A pin's mark counts only on the pinned copy, since metadata can be copied to another tool.
    if mark and (mark not in ("filtered", "date_arg") or isinstance(tool, _Pinned)):
        return str(mark)
    functions = [getattr(tool, name, None) for name in ("func", "coroutine")]
    pinnings = [pinning_of(function) for function in functions if function is not None]
    return pinnings[0] if pinnings and "unpinned" not in pinnings else "unpinned"


def _marked(tool: TrustedT, pinning: str) -> TrustedT:
    """Return a copy of a tool with its pinning noted in its metadata."""
    return cast(TrustedT, tool.model_copy(update={"metadata": with_pinning(tool.metadata, pinning)}))


def _as_tool(given: object) -> BaseTool:
    if isinstance(given, BaseTool):
        return given
    if callable(given) and not isinstance(given, Runnable | type):
        return tool_from_function(given)
    advice = (
        " List a provider's tool in AsOfMiddleware(allowed_tools=...)." if isinstance(given, dict) else ""
    )
    raise ConfigurationError(f"Expected a LangChain tool or a function, not {type(given).__name__}.{advice}")


def _parameters(tool: BaseTool) -> dict[str, object]:
    """Return the type of each argument, injected ones included."""
    if isinstance(schema := tool.args_schema, dict):
        is_open = schema.get("additionalProperties") or not schema.get("properties")
        parameters = dict(schema.get("properties", {}))
    else:
        # Any other schema would drop a date that it does not name.
        is_open = schema is None or getattr(schema, "model_config", {}).get("extra") == "allow"
        parameters = {name: field.annotation for name, field in get_fields(tool.get_input_schema()).items()}
    takes_any = ANY_KEYWORD in parameters_of(inspect.signature(function_of(tool)))
    return parameters | ({ANY_KEYWORD: None} if is_open and takes_any else {})


def function_of(tool: BaseTool) -> Callable[..., Any]:
    """Return the function that does the tool's work."""
    own_class: Any = type(tool).__bases__[1] if isinstance(tool, _Pinned) else type(tool)
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    return cast(Callable[..., Any], function or own_class._run)  # noqa: SLF001


def _setup_of(
    tool: BaseTool, injected: Mapping[str, Any], config: RunnableConfig | None, key: ToolKey
) -> object:
    """Describe a tool's code, settings and injected arguments, leaving out what differs in every run."""
    function = function_of(tool)
    own = {name: each for name, each in tool if name not in _NOT_SETTINGS}
    supplied = dict(injected)
    if re.search("RunnableConfig|ToolRuntime", str(parameters_of(inspect.signature(function)))):
        configurable = (config or {}).get("configurable", {})
        supplied["config"] = {
            name: each for name, each in configurable.items() if not _RUN_SETTING.match(name)
        }
    return {
        "code": key.of(function),
        "settings": key.settings(own, function),
        "server": (tool.metadata or {}).get("mcp", {}).get("server"),
        "injected": {name: key.given(_without_run_details(each)) for name, each in supplied.items()},
    }


def _without_run_details(value: Any) -> Any:
    """Return a graph's state or runtime with only the user's messages, and none of their ids."""
    if type(value).__name__ == "ToolRuntime":
        return [_without_run_details(value.state), value.context, value.store]
    if isinstance(value, list) and any(isinstance(each, BaseMessage) for each in value):
        return [each.content for each in value if isinstance(each, HumanMessage)]
    if isinstance(value, BaseModel) and hasattr(value, "messages"):
        return _without_run_details(dict(value))
    return (
        {name: _without_run_details(each) for name, each in value.items()}
        if isinstance(value, dict)
        else value
    )


def _control_flow() -> tuple[type[Exception], ...]:
    try:
        from langgraph.errors import GraphBubbleUp
    except ImportError:
        return ()
    return (GraphBubbleUp,)


class _Pinned(BaseTool):
    """The first base of a pinned tool's class. It sets the date before the arguments are validated."""

    def run(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        with self._start(tool_input, kwargs) as dated_input, notes_for_model() as notes:
            return _with_notes(super().run(dated_input, *args, **kwargs), notes)

    async def arun(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        with self._start(tool_input, kwargs) as dated_input, notes_for_model() as notes:
            return _with_notes(await super().arun(dated_input, *args, **kwargs), notes)

    @contextmanager
    def _start(self, tool_input: Any, run: Mapping[str, Any]) -> Iterator[str | dict[str, Any]]:
        if "_backsearch_pin" not in vars(self):
            with guard():
                raise ConfigurationError(
                    f"{self.name!r} was rebuilt from a pinned tool's fields, as configurable_fields() does, "
                    "and so lost its pin. Set the field first, and call pin_tool() on the result."
                )
        pin: ToolPin = vars(self)["_backsearch_pin"]
        shown: tuple[str, ...] = vars(self)["_backsearch_shown"]
        is_named = isinstance(tool_input, dict)
        sent = dict(tool_input) if is_named else {next(iter(shown), "input"): tool_input}
        # The schema takes an argument by its alias, so a later date could come in under that name.
        aliases = {name: alias for name in pin.date_args if (alias := _alias_of(self, name))}
        sent |= {name: sent.pop(alias) for name, alias in aliases.items() if alias in sent}
        injected = frozenset(sent.keys() - {*shown, *pin.date_args, "__arg1"})
        supplied = {name: sent[name] for name in injected if sent[name] is not run.get("tool_call_id")}
        setup = functools.partial(_setup_of, self, supplied, config := run.get("config"))
        with pin.start(sent, *dates_in_force(config), injected=injected, setup=setup) as call:
            dated = call.arguments | {alias: call.arguments[name] for name, alias in aliases.items()}
            token = _started.set(call)
            try:
                yield dated if is_named or pin.date_args else tool_input
            finally:
                _started.reset(token)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_pinned_tool, (type(self).__bases__[1],), self.__getstate__()


def _with_notes(output: Any, notes: list[str]) -> Any:
    """Add the notes to a message for the model. A program that calls the tool itself gets only the rows."""
    if notes and isinstance(output, ToolMessage):
        content = output.content
        blocks = [{"type": "text", "text": note} for note in notes]
        output.content = with_notes(content, notes) if isinstance(content, str) else [*content, *blocks]
    return output


def _alias_of(tool: BaseTool, name: str) -> str | None:
    field = getattr(tool.args_schema, "model_fields", {}).get(name)
    alias = field and field.validation_alias
    return alias if isinstance(alias, str) and alias != name else None


@functools.cache
def _pinned_class(original: Any) -> type[BaseTool]:
    """Return a subclass of a tool's class whose `_run` and `_arun` filter their answers."""

    # LangChain reads the signatures of these two to decide what to pass them, hence `wraps`.
    @functools.wraps(original._run)  # noqa: SLF001
    def run(self: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
        body = functools.partial(run.__wrapped__, self, *args, **kwargs)
        with _taken_call() as call:
            return body() if call is None else call.answer(body, has_artifact=_has_artifact(self))

    @functools.wraps(original._arun)  # noqa: SLF001
    async def arun(self: BaseTool, /, *args: Any, **kwargs: Any) -> Any:
        body = functools.partial(arun.__wrapped__, self, *args, **kwargs)
        with _taken_call() as call:
            return await (body() if call is None else call.aanswer(body, has_artifact=_has_artifact(self)))

    members = {"__module__": __name__, "__doc__": original.__doc__, "_run": run}
    # The default `_arun` runs `_run` in a thread, and LangChain checks for it by identity.
    if arun.__wrapped__ is not vars(BaseTool)["_arun"]:
        members["_arun"] = arun
    return type(original.__name__, (_Pinned, original), members)


def _new_pinned_tool(original: type[BaseTool]) -> BaseTool:
    return object.__new__(_pinned_class(original))


def _has_artifact(tool: BaseTool) -> bool:
    return tool.response_format == "content_and_artifact"


@contextmanager
def _taken_call() -> Iterator[PinnedCall | None]:
    """Yield the call that `run` started, or `None` if an outer `_run` or `_arun` is already filtering it."""
    call = _started.get()
    token = _started.set(None)
    try:
        yield call
    except Exception as error:
        if call is not None and call.pin.is_recoverable(error) and not isinstance(error, ToolException):
            raise ToolException(str(error)) from error
        raise
    finally:
        _started.reset(token)
