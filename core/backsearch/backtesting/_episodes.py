"""One question at one date as a reinforcement-learning episode: a prompt, tools and a reward."""

import asyncio
import functools
import inspect
import json
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import tzinfo
from decimal import Decimal
from typing import Any, Unpack

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

import backsearch
from backsearch import (
    BackSearchClient,
    BackSearchWarning,
    ConfigurationError,
    Cutoff,
    CutoffLike,
    Evidence,
    FatalError,
    InvalidRequestError,
    RecoverableError,
    ToolCall,
    Usage,
)
from backsearch._block.block import current_block
from backsearch._block.redirects import is_pinned_by_path
from backsearch._block.settings import BlockOptions
from backsearch._support.options import read_count
from backsearch._support.secrets import is_secret_name, scrub
from backsearch._unedited.pins import apply_pin
from backsearch.backtesting._questions.forecast import (
    InvalidForecastError,
    NotScorableError,
    answer_instructions,
    parse_forecast,
    score_forecast,
)
from backsearch.backtesting._questions.question import (
    Question,
    QuestionView,
    is_before,
    is_resolved_at,
    view_of,
)
from backsearch.backtesting._running.attempt import (
    has_unanswered_call,
    note_question,
    require_uncapped,
    run_to_end,
)
from backsearch.backtesting._running.code_hash import is_credential
from backsearch.tools import Tool, ToolResult, guard, make_tools, pinning_of, trust_tool

_WORST_REWARD = 0.0


class FunctionTool:
    """The name, description and schema come from the function's name, docstring and type hints."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__name__", type(function).__name__)
        block = current_block()
        assert block is not None
        is_held = pinning_of(function) != "unpinned" or is_pinned_by_path(function)
        if callable(function) and self.name in block.settings.pins:
            function = apply_pin(function, block.settings.pins[self.name])
        elif not is_held and self.name in block.settings.allowed_tools:
            function = trust_tool(function)
        elif not is_held:
            raise ConfigurationError(
                f"An episode cannot hold {self.name} to its date. Give it a plain function wrapped in "
                "backsearch.tools.pin_tool, or if it has no dates, name it in allowed_tools."
            )
        self.description: str = inspect.getdoc(function) or ""
        self.arguments_model, self._partial_model = _models_of(function)
        self._function = function
        self._is_trusted = pinning_of(function) == "trusted"

    @property
    def parameters(self) -> dict[str, Any]:
        """The arguments as a JSON schema."""
        schema = self.arguments_model.model_json_schema()
        return {key: value for key, value in schema.items() if key != "title"}

    def call(self, arguments: Mapping[str, Any] | str) -> ToolResult:
        if inspect.iscoroutinefunction(self._function):
            return run_to_end(self.acall(arguments))
        with self._sorting_errors():
            return _result(self._function(**self._read(arguments)))

    async def acall(self, arguments: Mapping[str, Any] | str) -> ToolResult:
        if not inspect.iscoroutinefunction(self._function):
            return await asyncio.to_thread(self.call, arguments)
        with self._sorting_errors():
            return _result(await self._function(**self._read(arguments)))

    def _read(self, arguments: Mapping[str, Any] | str) -> dict[str, Any]:
        # A pinned function fills in its own date argument, and refuses a call that lacks any other.
        model = self.arguments_model if self._is_trusted else self._partial_model
        try:
            read = (
                model.model_validate_json(arguments)
                if isinstance(arguments, str)
                else model.model_validate(arguments)
            )
        except ValidationError as error:
            problems = (
                f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors()
            )
            raise InvalidRequestError("; ".join(problems)) from None
        return {str(model.model_fields[field].alias): getattr(read, field) for field in read.model_fields_set}

    @contextmanager
    def _sorting_errors(self) -> Iterator[None]:
        """Let out a `RecoverableError` for the policy to read, or else an error that ends the episode."""
        with guard():
            try:
                yield
            except (FatalError, RecoverableError):
                raise
            except Exception as error:
                if self._is_trusted:
                    raise FatalError(f"The tool {self.name} raised {type(error).__name__}.") from error
                # pin_tool has made every other exception fatal, so this one was listed as recoverable.
                raise RecoverableError(str(error)) from error


@functools.lru_cache(maxsize=256)
def _models_of(function: Callable[..., Any]) -> tuple[type[BaseModel], type[BaseModel]]:
    """The function's arguments as a pydantic model, and as one in which all may be left out."""
    whole: dict[str, Any] = {}
    partial: dict[str, Any] = {}
    config = ConfigDict(extra="forbid")
    try:
        for position, each in enumerate(inspect.signature(function, eval_str=True).parameters.values()):
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                # A schema shows its defaults, and `partial(f, api_key=...)` makes a key one of them.
                if is_credential(each.name, each.default):
                    continue
                hint = Any if each.annotation is each.empty else each.annotation
                default = ... if each.default is each.empty else each.default
                if default is not ... and is_secret_name(each.name):
                    default = None
                # Under its alias, an argument may have a name that pydantic reserves, such as `json`.
                whole[f"argument_{position}"] = hint, Field(default, alias=each.name)
                partial[f"argument_{position}"] = hint, Field(None, alias=each.name)
        return create_model("Arguments", __config__=config, **whole), create_model(
            "Arguments", __config__=config, **partial
        )
    except (NameError, PydanticUserError) as error:
        raise ConfigurationError(
            f"Cannot make a schema from the type hints of {function!r}: {error}"
        ) from error


def _result(returned: Any) -> ToolResult:
    # The text of a data frame would leave out its middle rows.
    value = returned.to_csv() if hasattr(returned, "to_csv") else to_jsonable_python(returned, fallback=str)
    content = (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    )
    return ToolResult(content, {"result": value})


class Episode:
    """One question at one date, for a policy to research with tools and then answer for a reward.

    It enters its own block for each call and leaves it again, so any number of episodes can be interleaved
    on any threads and tasks.

    Example:
        >>> episode = Episode(question, as_of="2026-01-15", client=client)
        >>> episode.call("backsearch", {"query": "rates"}).content
        >>> reward = episode.submit("Probability: 70%")

    Args:
        question: A question of any kind, with its outcome.
        as_of: The date that the policy sees the world at. The question must be open at that date.
        tz: The time zone of `as_of`. Default: UTC.
        client: Where to search. Default: the source that the environment names.
        tools: More tools, as functions wrapped in `pin_tool` or `trust_tool`, or named in `pins` or
            `allowed_tools`. A `SearchTool` or `FetchTool` takes the place of the default one.
        max_calls: How many tool calls the policy may make, failed ones included. `None` sets no limit.
        max_cost: The most dollars of searches and fetches. Reaching it is a fatal error.
        options: `cache`, `offline`, `strict`, `allowed_tools` and the other options of an `as_of` block.

    Attributes:
        question: The `QuestionView`, which holds nothing about the outcome.
        prompt: The date, the question, and how to write the answer.
        tools: Each has a `name`, a `description` and a JSON schema in `parameters`. Run them with `call`.
        invalid_answer: Why the submitted answer could not be read, or `None`.
    """

    def __init__(
        self,
        question: Question,
        *,
        as_of: CutoffLike,
        tz: str | tzinfo | None = None,
        client: BackSearchClient | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        max_calls: int | None = 20,
        max_cost: Decimal | float | str | None = None,
        **options: Unpack[BlockOptions],
    ) -> None:
        cutoff = Cutoff.parse(as_of, tz=tz)
        _require_open_with_outcome(question, cutoff)
        self._question = question
        self._max_calls = None if max_calls is None else read_count(max_calls, "max_calls")
        with backsearch.as_of(cutoff, max_cost=max_cost, **options) as self._run:
            require_uncapped(self._run, cutoff)
            note_question(view_of(question, cutoff))
            self._tools = _index_tools(client, tools)
        self._lock = threading.Lock()
        self._calls = 0
        self._calls_in_flight = 0
        self._failure: FatalError | None = None
        self._abandoned_a_call = False
        self._submitted = False
        self.question: QuestionView = view_of(question, cutoff)
        self.tools: list[Tool | FunctionTool] = list(self._tools.values())
        self.prompt: str = self._write_prompt()
        self.invalid_answer: str | None = None

    @property
    def as_of(self) -> Cutoff:
        """The episode's cutoff."""
        return self.question.as_of

    @property
    def calls_left(self) -> int | None:
        """How many more tool calls will be run, or `None` if there is no limit."""
        return None if self._max_calls is None else self._max_calls - self._calls

    @property
    def evidence(self) -> list[Evidence]:
        """Every document served so far, in order."""
        return self._run.evidence

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every call that reached a tool, in order."""
        return self._run.tool_calls

    @property
    def unpinned_hosts(self) -> dict[str, str]:
        """Each host that was called with nothing to vouch for it, and the calling line."""
        return self._run.unpinned_hosts

    @property
    def trusted_hosts(self) -> list[str]:
        """Those of `allowed_hosts` that were called."""
        return self._run.trusted_hosts

    @property
    def usage(self) -> Usage:
        """Requests and cost so far."""
        return self._run.usage

    @property
    def warnings(self) -> list[BackSearchWarning]:
        """Each distinct warning given so far."""
        return self._run.warnings

    def call(self, name: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """Run one of the policy's tool calls.

        A mistake of the policy's, such as an unknown tool or one call too many, gives a result with
        `is_error`. A fatal error is raised, here and by every later `call` and `submit`.

        Args:
            name: The name of one of `tools`.
            arguments: Its arguments, as a dict or as JSON text.
        """
        try:
            with self._calling(name) as tool:
                return self._run.bind(tool.call)(arguments)
        except RecoverableError as error:
            return _error_result(error)

    async def acall(self, name: str, arguments: Mapping[str, Any] | str) -> ToolResult:
        """The async form of `call`."""
        try:
            with self._calling(name) as tool:
                return await self._run.bind(tool.acall)(arguments)
        except RecoverableError as error:
            return _error_result(error)

    def submit(self, answer: object) -> float:
        """End the episode and return its reward: a proper score from 0 to 1, where higher is better.

        Args:
            answer: The policy's final reply as text, or anything that a backtest's forecaster may return.
                One that cannot be read gets 0, and `invalid_answer` says why.

        Raises:
            FatalError: A tool call failed, so the answer says nothing about the policy.
            NotScorableError: A call was cancelled or is still running, or an answer was already submitted.
        """
        with self._lock:
            self._raise_if_failed()
            if self._submitted:
                raise NotScorableError(
                    "This episode has had its answer. Make a new Episode for each rollout."
                )
            # A retriever inside a tool may have been refused, though the tool itself answered.
            gave_up = has_unanswered_call(self._run)
            if self._calls_in_flight or self._abandoned_a_call or gave_up:
                raise NotScorableError("A tool call has not been answered, so this episode has no reward.")
            self._submitted = True
        try:
            forecast = parse_forecast(answer, self.question) if isinstance(answer, str) else answer
            return score_forecast(forecast, self._question).reward
        except InvalidForecastError as error:
            self.invalid_answer = str(error)
            return _WORST_REWARD

    def __repr__(self) -> str:
        return f"<Episode of {self.question.id!r} at {self.as_of}: {self._calls} calls>"

    @contextmanager
    def _calling(self, name: str) -> Iterator[Tool | FunctionTool]:
        """Count a call against the limit, give its tool, and note how the call ends."""
        with self._lock:
            self._raise_if_failed()
            if self._submitted:
                raise InvalidRequestError("The answer has been submitted, so no more tools can be called.")
            if self.calls_left == 0:
                raise InvalidRequestError("No tool calls are left. Give your answer now.")
            self._calls += 1
            if not isinstance(name, str) or name not in self._tools:
                raise InvalidRequestError(f"There is no such tool. Choose from: {', '.join(self._tools)}.")
            self._calls_in_flight += 1
        try:
            yield self._tools[name]
            self._raise_if_failed()
        except RecoverableError:
            raise
        except FatalError as error:
            self._failure = self._failure or error
            raise
        except BaseException:
            self._abandoned_a_call = True
            raise
        finally:
            with self._lock:
                self._calls_in_flight -= 1

    def _raise_if_failed(self) -> None:
        # The run also knows of errors that a tool swallowed.
        if failure := self._failure or next(iter(self._run.fatal_errors), None):
            raise failure

    def _write_prompt(self) -> str:
        view = self.question
        limit = "" if self._max_calls is None else f" The most tool calls you may make is {self._max_calls}."
        parts = [
            f"{self._run.instructions} Research this question with your tools, then forecast it.{limit}",
            view.text,
            view.background,
            f"Deadline: {view.deadline.isoformat()}" if view.deadline else "",
            answer_instructions(view),
        ]
        return "\n\n".join(filter(None, parts))


def _require_open_with_outcome(question: Question, cutoff: Cutoff) -> None:
    if not isinstance(question, Question):
        raise ConfigurationError(f"An episode takes a Question, not {type(question).__name__}.")
    if question.outcome is None:
        problem = "has no outcome to give a reward by"
    elif not (question.resolved_on or question.deadline):
        problem = f"may have resolved by {cutoff}. Give it resolved_on or a deadline"
    elif is_resolved_at(question, cutoff):
        problem = f"has resolved by {cutoff}, so the policy could look up the outcome"
    elif is_before(cutoff, question.asked_on):
        problem = f"was written after {cutoff}, so its text may hold the future"
    else:
        return
    raise ConfigurationError(f"Question {question.id!r} {problem}.")


def _index_tools(
    client: BackSearchClient | None, given: Iterable[Tool | Callable[..., Any]]
) -> dict[str, Tool | FunctionTool]:
    own: dict[str, Tool | FunctionTool] = {}
    for each in given:
        tool = each if isinstance(each, Tool) else FunctionTool(each)
        if own.setdefault(tool.name, tool) is not tool:
            raise ConfigurationError(f"Two of the episode's tools are named {tool.name!r}.")
    client = client or next((tool.client for tool in own.values() if isinstance(tool, Tool)), None)
    return {**{tool.name: tool for tool in make_tools(client=client)}, **own}


def _error_result(error: RecoverableError) -> ToolResult:
    data = {"error": scrub(str(error))}
    return ToolResult(json.dumps(data, separators=(",", ":")), data, is_error=True)
