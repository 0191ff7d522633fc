"""The tools, and the tool spec that gives both."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, Unpack

from llama_index.core.tools import FunctionTool, ToolMetadata, ToolOutput
from llama_index.core.tools.tool_spec.base import SPEC_FUNCTION_TYPE, BaseToolSpec
from llama_index.core.workflow import Context

from backsearch import BackSearchClient, ConfigurationError
from backsearch.tools import (
    FetchTool,
    FetchToolOptions,
    SearchTool,
    SearchToolOptions,
    Tool,
    ToolkitOptions,
    ToolResult,
    guard,
    make_tools,
)
from llama_index_backsearch._agents import stamp


class _Metadata(ToolMetadata):
    def to_openai_tool(self, skip_length_check: bool = False) -> dict[str, Any]:
        # OpenAI's strict mode refuses a schema with an optional property, and LlamaIndex turns it on only
        # after this call. An empty value means unset for every argument, so all can be required.
        tool = super().to_openai_tool(skip_length_check)
        parameters = tool["function"]["parameters"]
        parameters["required"] = list(parameters["properties"])
        return tool


class _BuiltInTool(FunctionTool):
    """A `FunctionTool`, because only those are handed the agent's context."""

    def __init__(self, core: Tool, description: str | None, return_direct: bool) -> None:
        self._given = core
        metadata = _Metadata(description or core.description, core.name, core.arguments_model, return_direct)
        super().__init__(fn=self._text, async_fn=self._atext, metadata=metadata)
        self.requires_context, self.ctx_param_name = True, "ctx"

    @property
    def _core(self) -> Tool:
        """The core's tool, under the name in `metadata`, which programs change in place."""
        if self._given.name != self.metadata.name:
            self._given = replace(self._given, name=self.metadata.get_name())
        return self._given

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


class BackSearchTool(_BuiltInTool):
    """Search as of the cutoff. The model gets JSON, and the whole result is the output's `raw_output`.

    Example:
        ```python
        from backsearch import BackSearchClient, as_of, sample_archive
        from llama_index_backsearch import BackSearchTool

        search = BackSearchTool(client=BackSearchClient(archive=sample_archive()), k=3)
        with as_of("2026-01-15"):
            print(search(query="rate decision"))
        ```

    Args:
        similarity_top_k: LlamaIndex's name for `k`.
        name: The name that the model sees. Default: `backsearch`.
        description: The description that the model sees.
        return_direct: Whether an agent stops after this tool and returns its answer.
        **options: The arguments of `backsearch.tools.SearchTool`, such as `client` and `k`.
    """

    def __init__(
        self,
        *,
        similarity_top_k: int | None = None,
        name: str | None = None,
        description: str | None = None,
        return_direct: bool = False,
        **options: Unpack[SearchToolOptions],
    ) -> None:
        options["k"] = one_k(options.get("k"), similarity_top_k)
        core = SearchTool(name=name or SearchTool.name, **options)
        super().__init__(core, description, return_direct)


class BackFetchTool(_BuiltInTool):
    """Read a page as it was at the cutoff. The whole page is the output's `raw_output`.

    Example:
        ```python
        from backsearch import BackSearchClient, as_of, sample_archive
        from llama_index_backsearch import BackFetchTool

        fetch = BackFetchTool(client=BackSearchClient(archive=sample_archive()))
        with as_of("2026-01-15"):
            print(fetch(url="https://bank-of-ardenia.example/policy-rate"))
        ```

    Args:
        name: The name that the model sees. Default: `backfetch`.
        description: The description that the model sees.
        return_direct: Whether an agent stops after this tool and returns its answer.
        **options: The arguments of `backsearch.tools.FetchTool`, such as `client` and `max_chars`.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        return_direct: bool = False,
        **options: Unpack[FetchToolOptions],
    ) -> None:
        core = FetchTool(name=name or FetchTool.name, **options)
        super().__init__(core, description, return_direct)


class BackSearchToolSpec(BaseToolSpec):
    """Both tools, or the one of them that the client's sources can serve.

    A subclass may add methods and name them in `spec_functions`, as with any tool spec.

    Example:
        ```python
        from backsearch import BackSearchClient, as_of, sample_archive
        from llama_index_backsearch import BackSearchToolSpec

        spec = BackSearchToolSpec(client=BackSearchClient(archive=sample_archive()))
        tools = spec.to_tool_list()  # pass these to an agent
        with as_of("2026-01-15"):
            print(spec.backsearch("rate decision"))
        ```

    Args:
        k: How many hits a search returns, and the most that the model may ask for.
        similarity_top_k: LlamaIndex's name for `k`.
        **options: The arguments of `backsearch.tools.make_tools`. With `optional=True`, no client and no
            source in the environment, there are no tools instead of an error. `search_name` and
            `fetch_name` rename the tools.
    """

    spec_functions = [SearchTool.name, FetchTool.name]  # noqa: RUF012

    def __init__(
        self,
        *,
        similarity_top_k: int | None = None,
        optional: bool = False,
        **options: Unpack[ToolkitOptions],
    ) -> None:
        options["k"] = one_k(options.get("k"), similarity_top_k)
        # By the names of their methods here, whatever the model calls them.
        self._cores = {type(core).name: core for core in make_tools(optional=optional, **options)}

    def backsearch(self, query: str, **arguments: Any) -> str:
        """Search, and return the JSON that a model would read.

        Args:
            query: What to look for.
            **arguments: The tool's other arguments: `k`, the domain lists, `max_age_days` and `as_of`.
        """
        return self._core(SearchTool.name).call({"query": query, **arguments}).content

    def backfetch(self, url: str, **arguments: Any) -> str:
        """Read a page, and return the JSON that a model would read.

        Args:
            url: The page's address.
            **arguments: The tool's other arguments: `prompt`, `offset` and `as_of`.
        """
        return self._core(FetchTool.name).call({"url": url, **arguments}).content

    def to_tool_list(
        self,
        spec_functions: list[SPEC_FUNCTION_TYPE] | None = None,
        func_to_metadata_mapping: dict[str, ToolMetadata] | None = None,
    ) -> list[FunctionTool]:
        """Return the tools.

        Args:
            spec_functions: The methods to make tools of. Default: the class's `spec_functions`.
            func_to_metadata_mapping: Another name, description or `return_direct` for some of them.
        """
        mapping = func_to_metadata_mapping or {}
        tools: list[FunctionTool] = []
        for function in spec_functions or self.spec_functions:
            name = function if isinstance(function, str) else function[0]
            if not hasattr(self, name):
                raise ConfigurationError(f"spec_functions names {name!r}, which is not a method of the spec.")
            if name in _ADAPTERS and name not in self._cores:
                continue
            if function in _ADAPTERS and getattr(type(self), name) is getattr(BackSearchToolSpec, name):
                tools.append(_adapt(self._core(name), mapping))
            else:
                tools.extend(super().to_tool_list([function], mapping))
        return tools

    def _core(self, name: str) -> Tool:
        if name in self._cores:
            return self._cores[name]
        with guard():
            raise ConfigurationError(f"This tool spec has no source that can serve {name}.")


_ADAPTERS: dict[str, Callable[..., FunctionTool]] = {
    SearchTool.name: BackSearchTool,
    FetchTool.name: BackFetchTool,
}


def _adapt(core: Tool, mapping: dict[str, ToolMetadata]) -> FunctionTool:
    method = type(core).name
    options = {option.name: getattr(core, option.name) for option in fields(core)}
    if metadata := mapping.get(method):
        options.update(name=metadata.name or core.name, description=metadata.description)
        options.update(return_direct=metadata.return_direct)
    if isinstance(core, SearchTool) and (fetch := mapping.get(FetchTool.name)) and fetch.name:
        options.update(fetch_name=fetch.name)
    return _ADAPTERS[method](**options)


def one_k(k: int | None, similarity_top_k: int | None) -> int | None:
    if k is not None and similarity_top_k not in (None, k):
        raise ConfigurationError("k and similarity_top_k are the same option. Give one of them.")
    return similarity_top_k if k is None else k
