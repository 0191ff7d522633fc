"""The tools, and the tool spec that gives both."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
from llama_index.core.tools.tool_spec.base import SPEC_FUNCTION_TYPE, BaseToolSpec
from llama_index.core.workflow import Context

from backsearch import BackSearchClient, ConfigurationError
from backsearch.tools import AsOf, FetchTool, SearchTool, Tool, ToolResult, guard, make_tools
from llama_index_backsearch._agents import stamp
from llama_index_backsearch._options import one_k


class _PinnedTool(FunctionTool):
    """A `FunctionTool`, because only those are handed the agent's context."""

    def __init__(self, core: Tool, name: str | None, description: str | None, return_direct: bool) -> None:
        self._core = core
        metadata = ToolMetadata(
            description or core.description, name or core.name, core.arguments_model, return_direct
        )
        super().__init__(fn=self._text, async_fn=self._atext, metadata=metadata)
        self.requires_context, self.ctx_param_name = True, "ctx"

    @property
    def client(self) -> BackSearchClient:
        """The client that the tool calls."""
        assert self._core.client is not None
        return self._core.client

    def __call__(self, /, *args: Any, **kwargs: Any) -> ToolOutput:
        return self.call(*args, **kwargs)

    def call(self, /, *args: Any, ctx: object = None, **kwargs: Any) -> ToolOutput:
        arguments = self._arguments(args, kwargs)
        return self._output(self._core.call(arguments), arguments)

    async def acall(self, /, *args: Any, ctx: object = None, **kwargs: Any) -> ToolOutput:
        arguments = self._arguments(args, kwargs)
        core = self._core
        if isinstance(ctx, Context):
            with guard():
                cutoff = core.cutoff()
                await stamp(ctx, cutoff)
            core = replace(core, as_of=cutoff)  # so that a clock is read once
        return self._output(await core.acall(arguments), arguments)

    def _text(self, /, *args: Any, **kwargs: Any) -> str:
        return self.call(*args, **kwargs).content

    async def _atext(self, /, *args: Any, **kwargs: Any) -> str:
        return (await self.acall(*args, **kwargs)).content

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        positional = dict(zip(self._core.arguments_model.model_fields, args, strict=False))
        if len(args) == 1 and isinstance(args[0], dict):
            positional = args[0]
        return {**self.partial_params, **positional, **kwargs}

    def _output(self, result: ToolResult, arguments: dict[str, Any]) -> ToolOutput:
        return ToolOutput(
            tool_name=self.metadata.get_name(),
            content=result.content,
            raw_input=arguments,
            raw_output=result.data,
            is_error=result.is_error,
        )


class BackSearchTool(_PinnedTool):
    """Search the archive as it was at the cutoff. The structured result is the output's `raw_output`.

    `k` (or `similarity_top_k`) is how many hits, and the most the model may ask for. `expose_as_of` lets the
    model give the date, or narrow the one in force.
    """

    def __init__(
        self,
        *,
        client: BackSearchClient | None = None,
        as_of: AsOf = None,
        k: int | None = None,
        similarity_top_k: int | None = None,
        allowed_domains: Sequence[str] | None = None,
        blocked_domains: Sequence[str] | None = None,
        expose_as_of: bool = False,
        name: str | None = None,
        description: str | None = None,
        return_direct: bool = False,
    ) -> None:
        core = SearchTool(
            client=client,
            as_of=as_of,
            k=one_k(k, similarity_top_k),
            allowed_domains=allowed_domains,
            blocked_domains=blocked_domains,
            expose_as_of=expose_as_of,
        )
        super().__init__(core, name, description, return_direct)


class BackFetchTool(_PinnedTool):
    """Read a page as it was at the cutoff. The whole page is the output's `raw_output`.

    `max_chars` is the most text in one answer. `allow_summaries=False` removes `prompt`, since a summary's
    author may know the future.
    """

    def __init__(
        self,
        *,
        client: BackSearchClient | None = None,
        as_of: AsOf = None,
        allowed_domains: Sequence[str] | None = None,
        blocked_domains: Sequence[str] | None = None,
        expose_as_of: bool = False,
        max_chars: int = FetchTool.max_chars,
        allow_summaries: bool = True,
        name: str | None = None,
        description: str | None = None,
        return_direct: bool = False,
    ) -> None:
        core = FetchTool(
            client=client,
            as_of=as_of,
            allowed_domains=allowed_domains,
            blocked_domains=blocked_domains,
            expose_as_of=expose_as_of,
            max_chars=max_chars,
            allow_summaries=allow_summaries,
        )
        super().__init__(core, name, description, return_direct)


class BackSearchToolSpec(BaseToolSpec):
    """Both tools, with the options of each. With no source it raises, or gives none if `optional=True`."""

    spec_functions = [SearchTool.name, FetchTool.name]  # noqa: RUF012

    def __init__(self, *, k: int | None = None, similarity_top_k: int | None = None, **options: Any) -> None:
        self._cores = make_tools(k=one_k(k, similarity_top_k), **options)

    def to_tool_list(
        self,
        spec_functions: list[SPEC_FUNCTION_TYPE] | None = None,
        func_to_metadata_mapping: dict[str, ToolMetadata] | None = None,
    ) -> list[FunctionTool]:
        """The tools, or those named in `spec_functions`, renamed or redescribed by the mapping."""
        wanted = spec_functions or self.spec_functions
        if any(name not in self.spec_functions for name in wanted):
            raise ConfigurationError(f"spec_functions may name only {self.spec_functions}.")
        tools: list[FunctionTool] = []
        for adapter, core in zip((BackSearchTool, BackFetchTool), self._cores, strict=False):
            options = {option.name: getattr(core, option.name) for option in fields(core)}
            if told := (func_to_metadata_mapping or {}).get(core.name):
                options.update(name=told.name, description=told.description, return_direct=told.return_direct)
            if core.name in wanted:
                tools.append(adapter(**options))
        return tools
