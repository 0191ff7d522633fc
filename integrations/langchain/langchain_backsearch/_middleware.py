"""The middleware that pins a whole `create_agent` agent."""

import re
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import pairwise
from typing import Annotated, Any, NotRequired, Self

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

import backsearch
from backsearch import ConfigurationError, Cutoff, CutoffError, FatalError, MissingCutoffError, Run
from backsearch.tools import AsOf, FetchTool, SearchTool, check_history, guard, resolve_cutoff
from langchain_backsearch._options import STATE_KEY, configured_date
from langchain_backsearch._tools import PinnedTool

_DATE_IN_OUR_ANSWERS = re.compile(r'\{"as_of":"([^"]+)"')
_MOST_FAILURES_KEPT = 1_000

AnyTool = BaseTool | Mapping[str, Any] | str
_CallId = tuple[str | None, str | None]
"""The message that a model or tool call answers, and the tool call's id."""


class _State(AgentState[Any]):
    backsearch_as_of: NotRequired[Annotated[str, PrivateStateAttr]]


class AsOfMiddleware(AgentMiddleware[_State, Any]):
    """Runs an agent at one date, from the block, `configurable["as_of"]` or its own `as_of=`.

    It tells the model the date, pins every tool, keeps the date across interrupt and resume, refuses history
    from a later date, and raises fatal errors that something swallowed. With `allowed_tools`, it refuses any
    tool but those and ours; list it last, so that it also sees the tools other middleware adds.
    """

    state_schema = _State

    def __init__(self, *, as_of: AsOf = None, allowed_tools: Iterable[AnyTool] | None = None) -> None:
        super().__init__()
        self._as_of = as_of if as_of is None or callable(as_of) else Cutoff.parse(as_of)
        listed = [allowed_tools] if isinstance(allowed_tools, str) else allowed_tools
        self._allowed = None if listed is None else frozenset(map(_name_of, listed))
        # Middleware outside this one may turn our error into a message, which leaves no trace in state.
        self._failures: OrderedDict[_CallId, FatalError] = OrderedDict()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        with guard():
            cutoff = resolve_cutoff(self._as_of, configured_date())
            for seen in {state.get("backsearch_as_of"), *map(_date_of, state["messages"])}:
                check_history(seen, cutoff)
            return {STATE_KEY: str(cutoff)}

    def before_model(self, state: _State, runtime: Any) -> None:
        with guard():
            self._raise_swallowed(state["messages"])

    def after_agent(self, state: _State, runtime: Any) -> None:
        self.before_model(state, runtime)

    # Left to LangChain's defaults, the async hooks would each take a thread.
    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    async def abefore_model(self, state: _State, runtime: Any) -> None:
        self.before_model(state, runtime)

    async def aafter_agent(self, state: _State, runtime: Any) -> None:
        self.after_agent(state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        with self._pinned_model(request) as run:
            return _stamped(handler(_with_date(request, run)), run)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        with self._pinned_model(request) as run:
            return _stamped(await handler(_with_date(request, run)), run)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolMessage | Command[Any]]
    ) -> ToolMessage | Command[Any]:
        with self._pinned_tool(request):
            return handler(request)

    async def awrap_tool_call(
        self,
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command[Any]]],
    ) -> ToolMessage | Command[Any]:
        with self._pinned_tool(request):
            return await handler(request)

    def _pinned_model(self, request: ModelRequest[Any]) -> AbstractContextManager[Run]:
        answered = request.state["messages"][-1].id if request.state["messages"] else None
        return self._pinned((answered, None), request.state, request.tools)

    def _pinned_tool(self, request: ToolCallRequest) -> AbstractContextManager[Run]:
        call = _last_model_turn(request.state["messages"]), request.tool_call["id"]
        return self._pinned(call, request.state, [request.tool] if request.tool else [])

    @contextmanager
    def _pinned(self, call: _CallId, state: Mapping[str, Any], tools: Sequence[AnyTool]) -> Iterator[Run]:
        self._failures.pop(call, None)
        try:
            with guard():
                self._refuse_unlisted(tools)
                with backsearch.as_of(self._date_of_turn(state)) as run:
                    yield run
                if run.fatal_errors:
                    raise run.fatal_errors[0]
        except FatalError as error:
            self._failures[call] = error
            if len(self._failures) > _MOST_FAILURES_KEPT:
                self._failures.popitem(last=False)
            raise

    def _date_of_turn(self, state: Mapping[str, Any]) -> Cutoff:
        """The date the turn began at, which a resumed run must keep whatever now surrounds it."""
        began = state.get(STATE_KEY)
        try:
            now = resolve_cutoff(self._as_of, configured_date())
        except MissingCutoffError:
            if began is None:
                raise
            now = resolve_cutoff(None, began)
        check_history(began, now)
        return now if began is None else Cutoff.parse(began)

    def _refuse_unlisted(self, tools: Sequence[AnyTool]) -> None:
        if self._allowed is None:
            return
        others = {_name_of(tool) for tool in tools if not isinstance(tool, PinnedTool)} - self._allowed
        if others:
            raise ConfigurationError(
                f"Not in allowed_tools: {', '.join(sorted(others))}. A tool that sees the live world would "
                "leak the future: remove it, or list it if it keeps to the cutoff."
            )

    def _raise_swallowed(self, messages: Sequence[AnyMessage]) -> None:
        """Fail the turn if one of its messages stands in for a fatal error."""
        start = max((at for at, each in enumerate(messages) if isinstance(each, HumanMessage)), default=0)
        asking = None
        for previous, message in pairwise(messages[start:]):
            if isinstance(message, AIMessage):
                asking, error = message.id, self._failures.get((previous.id, None))
            elif isinstance(message, ToolMessage):
                error = self._failures.get((asking, message.tool_call_id)) or _error_named_in(message)
            else:
                error = None
            if error is not None:
                raise error


def _error_named_in(message: ToolMessage) -> FatalError | None:
    """What is left of a swallowed error once the agent has been rebuilt: its name, in a message."""
    if message.status == "error" and message.name in (SearchTool.name, FetchTool.name):
        for name in re.findall(r"\w+Error", message.text):
            if isinstance(kind := getattr(backsearch, name, None), type) and issubclass(kind, FatalError):
                return kind(f"A search in this turn failed with {name}. Start a new turn.")
    return None


def _last_model_turn(messages: Sequence[AnyMessage]) -> str | None:
    asking = (each.id for each in reversed(messages) if isinstance(each, AIMessage) and each.tool_calls)
    return next(asking, None)


def _name_of(tool: AnyTool) -> str:
    if isinstance(tool, str):
        return tool
    if isinstance(tool, Mapping):
        # Providers name their own tools by "name", by "type", or by the dict's only key.
        described = tool.get("function") or tool
        return str(described.get("name") or described.get("type") or next(iter(described), ""))
    return str(getattr(tool, "name", None) or getattr(tool, "__name__", tool))


def _with_date(request: ModelRequest[Any], run: Run) -> ModelRequest[Any]:
    system = request.system_message or SystemMessage("")
    content: str | list[Any]
    if isinstance(system.content, str):
        content = f"{system.content}\n\n{run.instructions}".lstrip()
    else:
        content = [*system.content, {"type": "text", "text": run.instructions}]
    return request.override(system_message=system.model_copy(update={"content": content}))


def _stamped(response: ModelResponse[Any], run: Run) -> ModelResponse[Any]:
    """Date the model's messages, for histories that are passed back in by hand and so bring no state."""
    response.result = [
        message.model_copy(
            update={"response_metadata": {**message.response_metadata, STATE_KEY: str(run.as_of)}}
        )
        for message in response.result
    ]
    return response


def _date_of(message: AnyMessage) -> Cutoff | None:
    stamp = message.response_metadata.get(STATE_KEY)
    if isinstance(message, ToolMessage) and (ours := _DATE_IN_OUR_ANSWERS.match(message.text)):
        stamp = ours[1]
    with suppress(CutoffError):
        return None if stamp is None else Cutoff.parse(stamp)
    return None
