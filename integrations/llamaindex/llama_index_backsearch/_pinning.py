"""`pin_tool` and `trust_tool` for LlamaIndex's tools and retrievers."""

import asyncio
import copy
import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal, TypeVar, Unpack, cast, overload

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import BaseNode, Document, MetadataMode, NodeWithScore, TextNode
from llama_index.core.tools import AsyncBaseTool, BaseTool, FunctionTool, ToolMetadata, ToolOutput
from workflows.runtime.types.results import WaitingForEvent

from backsearch import ConfigurationError, RecoverableError
from backsearch._pinning.arguments import parameters_of
from backsearch._pinning.options import PinOptions
from backsearch._pinning.pin import PinnedCall, notes_for_model, with_notes
from backsearch._pinning.recording import ToolKey
from backsearch.tools import ToolPin, pin_function, pinning_of
from llama_index_backsearch._retrievers import AsOfFilterRetriever, BackSearchRetriever
from llama_index_backsearch._tools import BackFetchTool, BackSearchTool

Mark = Literal["pinned", "trusted"]
T = TypeVar("T")
TrustedT = TypeVar("TrustedT", bound=BaseTool | BaseRetriever | BaseQueryEngine | BaseNodePostprocessor)

_MARK = "_backsearch_pinning"
_OURS = (BackSearchTool, BackFetchTool, BackSearchRetriever, AsOfFilterRetriever)


@overload
def pin_tool(tool: FunctionTool, /, **options: Unpack[PinOptions]) -> FunctionTool: ...
@overload
def pin_tool(tool: BaseTool | Callable[..., Any], /, **options: Unpack[PinOptions]) -> AsyncBaseTool: ...
def pin_tool(tool: BaseTool | Callable[..., Any], /, **options: Unpack[PinOptions]) -> AsyncBaseTool:
    """Return a copy of a tool that keeps to the cutoff, with the same name, description and schema.

        prices = pin_tool(FunctionTool.from_defaults(price_history), date_arg="end", date_key="date")

    An output marked `is_error` goes to the model, and so do wrong arguments and the exceptions in
    `recoverable`. Any other exception fails the block.

    Args:
        tool: A tool, which is left untouched. A plain function is made into a `FunctionTool` first.
        options: `date_arg`, `date_key` and the others that `backsearch.tools.pin_tool` explains.
    """
    if isinstance(tool, BaseRetriever | BaseQueryEngine):
        raise ConfigurationError("pin_tool takes a tool. Put a retriever in an AsOfFilterRetriever.")
    tool = _as_tool(tool)
    if mark_of(tool) == "pinned":
        raise ConfigurationError(f"{tool.metadata.name!r} is already pinned. Give every option in one call.")
    # A subclass may do more in `call`, which rebuilding the tool around its function would lose.
    if isinstance(tool, FunctionTool) and not _overrides_call(type(tool)):
        return _PinnedFunctionTool(tool, options)
    return _PinnedTool(tool, options)


@overload
def trust_tool(tool: TrustedT, /) -> TrustedT: ...
@overload
def trust_tool(tool: Callable[..., Any], /) -> FunctionTool: ...
def trust_tool(tool: Any, /) -> Any:
    """Return a copy of a tool or retriever that you vouch for: it has no dates, or reads the cutoff itself.

        calculator = trust_tool(FunctionTool.from_defaults(multiply))

    Nothing is checked, but an unpinned tool or retriever that runs inside it is still refused.

    Args:
        tool: A tool, retriever, query engine or node postprocessor, which is left untouched. A plain
            function is made into a `FunctionTool` first.
    """
    is_component = isinstance(tool, BaseRetriever | BaseQueryEngine | BaseNodePostprocessor)
    given = tool if is_component else _as_tool(tool)
    return given if mark_of(given) else _marked(given, "trusted")


def _as_tool(given: object) -> BaseTool:
    if isinstance(given, BaseTool):
        return given
    if callable(given) and not hasattr(given, "invoke") and not isinstance(given, type):
        return FunctionTool.from_defaults(given)
    raise ConfigurationError(f"Expected a LlamaIndex tool or a function, not {type(given).__name__}.")


def mark_of(instance: Any) -> Mark | None:
    """Return `"pinned"` if an object reports its own calls, or `"trusted"` if `trust_tool` has marked it."""
    attributes = instance.__dict__
    if _MARK in attributes:
        return cast(Mark, attributes[_MARK])
    is_ours, is_function_tool = _classify(instance.__class__)
    return "pinned" if is_ours or (is_function_tool and _has_pinned_functions(instance)) else None


def _has_pinned_functions(tool: FunctionTool) -> bool:
    if pinning_of(tool.real_fn) == "unpinned":
        return False
    # An agent calls `async_fn`. LlamaIndex derives it from the other function, unless the user gave both.
    is_derived = getattr(tool.async_fn, "__module__", None) == FunctionTool.__module__
    return is_derived or pinning_of(tool.async_fn) != "unpinned"


# `isinstance` is slow with abstract classes, and the hook asks at every call.
@functools.lru_cache(maxsize=1024)
def _classify(kind: Any) -> tuple[bool, bool]:
    return issubclass(kind, _OURS), issubclass(kind, FunctionTool)


def _marked(instance: T, mark: Mark) -> T:
    marked = copy.copy(instance)
    vars(marked)[_MARK] = mark
    return marked


def _overrides_call(kind: type) -> bool:
    subclasses = kind.__mro__[: kind.__mro__.index(FunctionTool)]
    return any(name in vars(each) for each in subclasses for name in ("call", "acall"))


def _make_pin(tool: BaseTool, parameters: dict[str, object], options: PinOptions) -> ToolPin:
    schema = tool.metadata.fn_schema
    described = {name: field.annotation for name, field in schema.model_fields.items()} if schema else {}
    return ToolPin(
        tool.metadata.name or type(tool).__name__,
        parameters | described,
        told_to_model=(_ErrorForModel,),
        control_flow=(WaitingForEvent,),
        documents=(Document, NodeWithScore, TextNode),
        **options,
    )


class _PinnedFunctionTool(FunctionTool):
    """Pins the function itself, so that the tool's formatting and its callback see only the filtered rows."""

    def __init__(self, tool: FunctionTool, options: PinOptions) -> None:
        self._made_from = tool, options
        signature = inspect.signature(tool.real_fn)
        pin = _make_pin(tool, parameters_of(signature), options)
        injected = frozenset([tool.ctx_param_name or "", *tool.partial_params]) - {*pin.date_args}
        pinned = functools.partial(
            pin_function, pin, signature=signature, injected=injected, original=tool.real_fn
        )
        fn = pinned(tool.fn)
        fn.__signature__ = signature  # type: ignore[attr-defined]
        super().__init__(
            fn=fn,
            async_fn=pinned(tool.async_fn),
            metadata=tool.metadata,
            # A FunctionTool has no public way to read its callbacks.
            callback=tool._callback,  # noqa: SLF001
            async_callback=tool._async_callback,  # noqa: SLF001
            partial_params=dict(tool.partial_params),
        )
        self.requires_context, self.ctx_param_name = tool.requires_context, tool.ctx_param_name
        vars(self)[_MARK] = "pinned"

    def call(self, *args: Any, **kwargs: Any) -> ToolOutput:
        with notes_for_model() as notes:
            return _with_notes(super().call(*args, **kwargs), notes)

    async def acall(self, *args: Any, **kwargs: Any) -> ToolOutput:
        with notes_for_model() as notes:
            return _with_notes(await super().acall(*args, **kwargs), notes)

    def __reduce__(self) -> tuple[Any, ...]:
        return _PinnedFunctionTool, self._made_from


def _with_notes(output: ToolOutput, notes: list[str]) -> ToolOutput:
    if notes:
        output.content = with_notes(output.content, notes)
    return output


class _ErrorForModel(RecoverableError):
    """Carries the text of an output that is marked `is_error`."""


class _PinnedTool(AsyncBaseTool):
    """Pins any other tool from outside. With `date_key`, its text is rebuilt from the rows that are kept."""

    def __init__(self, tool: BaseTool, options: PinOptions) -> None:
        self._tool = _marked(tool, "pinned")
        if getattr(tool, "requires_context", False):
            raise ConfigurationError(
                f"{type(tool).__name__} takes the agent's context and has a `call` of its own, so it cannot "
                "be pinned. Pin the function that it is made from."
            )
        self._pin = _make_pin(tool, {}, options)
        vars(self)[_MARK] = "pinned"

    @property
    def metadata(self) -> ToolMetadata:
        return self._tool.metadata

    def call(self, *args: Any, **kwargs: Any) -> ToolOutput:
        with self._start(args, kwargs) as call, notes_for_model() as notes:
            bound = _bind(self._tool, call.arguments)
            outputs: list[ToolOutput] = []
            try:
                answer = call.answer(lambda: self._read(bound(), outputs))
            except _ErrorForModel as error:
                return self._output(str(error), call, [], is_error=True)
            return _with_notes(self._output(answer, call, outputs), notes)

    async def acall(self, *args: Any, **kwargs: Any) -> ToolOutput:
        tool = self._tool
        if not isinstance(tool, AsyncBaseTool):
            return await asyncio.to_thread(self.call, *args, **kwargs)

        async def run_tool() -> Any:
            return self._read(await bound(), outputs)

        with self._start(args, kwargs) as call, notes_for_model() as notes:
            bound = _bind(tool.acall, call.arguments)
            outputs: list[ToolOutput] = []
            try:
                answer = await call.aanswer(run_tool)
            except _ErrorForModel as error:
                return self._output(str(error), call, [], is_error=True)
            return _with_notes(self._output(answer, call, outputs), notes)

    def _start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> AbstractContextManager[PinnedCall]:
        names = self.metadata.fn_schema.model_fields if self.metadata.fn_schema else ["input"]
        return self._pin.start(dict(zip(names, args, strict=False)) | kwargs, setup=self._setup)

    def _setup(self, key: ToolKey) -> object:
        return key.of(self._tool.call if isinstance(self._tool, AsyncBaseTool) else self._tool.__call__)

    def _read(self, output: ToolOutput, outputs: list[ToolOutput]) -> Any:
        """Return what to filter and record: the rows, or else the text, as raw output can be any object."""
        if output.is_error:
            raise output.exception or _ErrorForModel(output.content)
        if self._pin.pinning == "filtered":
            return output.raw_output
        outputs.append(output)
        return output.content

    def _output(
        self, answer: Any, call: PinnedCall, outputs: list[ToolOutput], *, is_error: bool = False
    ) -> ToolOutput:
        """Return the tool's own output if its text is unchanged, and otherwise make one of the answer."""
        if outputs and outputs[0].content == answer:
            return outputs[0]
        return ToolOutput(
            tool_name=self._pin.name,
            content=_as_text(answer),
            raw_input=call.arguments,
            raw_output=answer,
            is_error=is_error,
        )


def _bind(method: Callable[..., Any], arguments: dict[str, Any]) -> Callable[[], Any]:
    """Prepare the call, so that wrong arguments raise `TypeError` here and not as a failure of the tool."""
    # LlamaIndex's default schema stands for one positional argument, whatever the tool calls it.
    args, kwargs = ([arguments["input"]], {}) if arguments.keys() == {"input"} else ([], arguments)
    inspect.signature(method).bind(*args, **kwargs)
    return functools.partial(method, *args, **kwargs)


def _as_text(answer: object) -> str:
    nodes = answer if isinstance(answer, list) else []
    if nodes and all(isinstance(node, BaseNode | NodeWithScore) for node in nodes):
        return "".join(f"{node.get_content(MetadataMode.LLM)}\n\n" for node in nodes)
    return str(answer)
