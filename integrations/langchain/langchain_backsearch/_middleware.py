"""The middleware that pins a whole `create_agent` agent."""

import operator
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import fields
from itertools import pairwise
from typing import Annotated, Any, NotRequired, Self

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import PrivateStateAttr, ToolCallRequest
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool
from langgraph.types import Command

import backsearch
from backsearch import (
    ConfigurationError,
    Cutoff,
    CutoffLike,
    FatalError,
    MissingCutoffError,
    Run,
)
from backsearch._block.calls import is_allowed
from backsearch._block.history import cutoffs_named_in
from backsearch._block.run import inner_block
from backsearch._block.settings import tool_name
from backsearch.tools import AsOf, check_history, guard, pinning_of, resolve_cutoff
from langchain_backsearch._hooks import needs_vouching
from langchain_backsearch._options import STATE_KEY, STATE_READER, configured_date

AnyTool = BaseTool | Mapping[str, Any] | str

_MOST_FAILURES_KEPT = 1_000

_FAILURES_KEY = "backsearch_failures"
# LangGraph puts a function that writes to the graph's state here. A call that raises can return no update.
_STATE_WRITER = "__pregel_send"

_checks_tools: ContextVar[bool] = ContextVar("backsearch_checks_tools", default=False)
"""True during a call of a middleware that was given `allowed_tools`."""


class _State(AgentState[Any]):
    backsearch_as_of: NotRequired[Annotated[str, PrivateStateAttr]]
    backsearch_zone: NotRequired[Annotated[str | None, PrivateStateAttr]]
    backsearch_failures: NotRequired[Annotated[dict[str, list[str] | None], PrivateStateAttr, operator.or_]]
    """The class and message of each call's fatal error, for an agent that is rebuilt from the checkpoint."""


class _CheckedRequest(ModelRequest[Any]):
    """The request that later middleware gets. Tools that it adds are checked before the model is called."""

    def override(self, **overrides: Any) -> ModelRequest[Any]:
        _refuse_unlisted(overrides.get("tools", ()))
        return super().override(**overrides)


class AsOfMiddleware(AgentMiddleware[_State, Any]):
    """Runs an agent at one date, from the block, `configurable["as_of"]` or its own `as_of=`.

    It tells the model the date, runs every tool in a block, keeps the date across interrupt and resume,
    refuses history from a later date, and raises fatal errors that something swallowed. List it first, so
    that it refuses before any other middleware has read the history.

        agent = create_agent(model, tools, middleware=[AsOfMiddleware(allowed_tools=[]), *others])
        with as_of("2026-01-15"):
            agent.invoke({"messages": ["Will the bank cut its rate?"]})

    Args:
        as_of: A date of the agent's own, or a function that is called each time for one.
        allowed_tools: Tools, or their names, that count as trusted. If it is given, a tool that the block
            would refuse is refused before the model is called, whichever middleware added it.
    """

    state_schema = _State

    def __init__(self, *, as_of: AsOf = None, allowed_tools: Iterable[AnyTool] | None = None) -> None:
        super().__init__()
        self._as_of = as_of if as_of is None or callable(as_of) else Cutoff.parse(as_of)
        listed = [allowed_tools] if isinstance(allowed_tools, str) else allowed_tools
        self._allowed = None if listed is None else frozenset(map(tool_name, listed))
        # Earlier middleware may turn a fatal error into a message, so the errors are remembered here.
        self._failures: OrderedDict[str, FatalError | None] = OrderedDict()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        with guard():
            if STATE_READER not in ensure_config()["configurable"]:
                raise ConfigurationError(
                    f"AsOfMiddleware relies on LangGraph's {STATE_READER}, which the installed version no "
                    "longer has. Upgrade backsearch, or go back to the version in its constraints.txt."
                )
            cutoff = resolve_cutoff(self._as_of, configured_date())
            for seen in {state.get("backsearch_as_of")}.union(*map(_dates_of, state["messages"])):
                check_history(seen, cutoff)
            return {STATE_KEY: str(cutoff), "backsearch_zone": cutoff.zone}

    def before_model(self, state: _State, runtime: Any) -> None:
        with guard():
            # A resumed run skips `before_agent`, so its history is checked again here.
            self._date_of_turn(state)
            self._raise_swallowed(state)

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
        return self._pinned(_call_id(answered), request.state, request.tools)

    def _pinned_tool(self, request: ToolCallRequest) -> AbstractContextManager[Run]:
        call = _call_id(_last_model_turn(request.state["messages"]), request.tool_call["id"])
        return self._pinned(call, request.state, [request.tool] if request.tool else [])

    @contextmanager
    def _pinned(self, call: str, state: Mapping[str, Any], tools: Sequence[AnyTool]) -> Iterator[Run]:
        if call in self._failures or state.get(_FAILURES_KEY, {}).get(call):  # it is being tried again
            self._note_failure(call, None)
        token = _checks_tools.set(self._allowed is not None)
        try:
            with guard():
                with inner_block(self._date_of_turn(state), allowed_tools=self._allowed or ()) as run:
                    _refuse_unlisted(tools)
                    yield run
                if run.fatal_errors:
                    raise run.fatal_errors[0]
        except FatalError as error:
            self._note_failure(call, error)
            raise
        finally:
            _checks_tools.reset(token)

    def _date_of_turn(self, state: Mapping[str, Any]) -> Cutoff:
        """Return the date that the turn began at. A resumed run keeps it, and refuses an earlier one."""
        began = state.get(STATE_KEY)
        try:
            now = resolve_cutoff(self._as_of, configured_date())
        except MissingCutoffError:
            if began is None:
                raise
            now = resolve_cutoff(None, began)
        check_history(began, now)
        return now if began is None else Cutoff(Cutoff.parse(began).instant, state.get("backsearch_zone"))

    def _note_failure(self, call: str, error: FatalError | None) -> None:
        self._failures[call] = error
        if len(self._failures) > _MOST_FAILURES_KEPT:
            self._failures.popitem(last=False)
        write_state = ensure_config()["configurable"][_STATE_WRITER]
        write_state([(_FAILURES_KEY, {call: error and [type(error).__name__, str(error)]})])

    def _raise_swallowed(self, state: _State) -> None:
        """Raise the fatal error that other middleware replaced with a message in this turn, if any."""
        messages, saved = state["messages"], state.get("backsearch_failures") or {}
        start = max((at for at, each in enumerate(messages) if isinstance(each, HumanMessage)), default=0)
        asking = None
        for previous, message in pairwise(messages[start:]):
            if isinstance(message, AIMessage):
                asking, call = message.id, _call_id(previous.id)
            elif isinstance(message, ToolMessage):
                call = _call_id(asking, message.tool_call_id)
            else:
                continue
            if failure := saved.get(call):
                kind, text = failure
                raise self._failures.get(call) or getattr(backsearch, kind, FatalError)(text)


def _refuse_unlisted(tools: Iterable[AnyTool]) -> None:
    if not _checks_tools.get():
        return
    unpinned = (each for each in tools if not is_allowed(tool_name(each)) and _is_unpinned(each))
    if names := sorted(set(map(tool_name, unpinned))):
        with guard():
            raise ConfigurationError(
                f"Not in allowed_tools: {', '.join(names)}. A tool that sees the live world would "
                "leak the future: remove it, wrap it in pin_tool(), or list it if it keeps to the cutoff."
            )


def _is_unpinned(tool: AnyTool) -> bool:
    return needs_vouching(tool) if isinstance(tool, BaseTool) else pinning_of(tool) == "unpinned"


def _call_id(answered: str | None, tool_call: str | None = None) -> str:
    """Identify a model or tool call by the message that it answers, and the tool call's id."""
    return f"{answered} {tool_call}"


def _last_model_turn(messages: Sequence[AnyMessage]) -> str | None:
    asking = (each.id for each in reversed(messages) if isinstance(each, AIMessage) and each.tool_calls)
    return next(asking, None)


def _with_date(request: ModelRequest[Any], run: Run) -> ModelRequest[Any]:
    system = request.system_message or SystemMessage("")
    content: str | list[Any]
    if isinstance(system.content, str):
        content = f"{system.content}\n\n{run.instructions}".lstrip()
    else:
        content = [*system.content, {"type": "text", "text": run.instructions}]
    dated = request.override(system_message=system.model_copy(update={"content": content}))
    return _CheckedRequest(**{each.name: getattr(dated, each.name) for each in fields(dated)})


def _stamped(response: ModelResponse[Any], run: Run) -> ModelResponse[Any]:
    """Put the date on the model's messages, because a history that is passed back in by hand has no state."""
    response.result = [
        message.model_copy(
            update={"response_metadata": {**message.response_metadata, STATE_KEY: str(run.as_of)}}
        )
        for message in response.result
    ]
    return response


def _dates_of(message: AnyMessage) -> list[CutoffLike | None]:
    answers = cutoffs_named_in(message.text) if isinstance(message, ToolMessage) else []
    return [message.response_metadata.get(STATE_KEY), *answers]
