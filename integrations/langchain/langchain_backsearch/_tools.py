"""The tools, and the toolkit that gives both."""

from inspect import signature
from typing import Any, ClassVar, Literal

from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, BaseToolkit, ToolException
from pydantic import SkipValidation

from backsearch._gateway.hooks import is_hooked
from backsearch._pinning.watching import pin_for
from backsearch.tools import FetchTool, SearchTool, Tool, ToolResult, guard, make_tools
from langchain_backsearch._options import (
    STRICT,
    ClientOptions,
    RecencyOptions,
    dates_in_force,
    option_names,
    with_pinning,
)


class _BuiltInTool(ClientOptions, BaseTool):
    """What the two tools share."""

    model_config = STRICT
    _core: ClassVar[type[Tool]]

    expose_as_of: bool = False
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"handle_tool_error": True, **options})
        core = self._core_object(self._core)
        self.client = core.client
        self.metadata = with_pinning(self.metadata, "built_in")
        self.args_schema = self.args_schema or core.arguments_model
        if "description" not in options and self.description == self._core.description:
            self.description = core.description

    def _parse_input(self, tool_input: str | dict[str, Any], tool_call_id: str | None) -> dict[str, Any]:
        # The core reads the arguments, and accepts more spellings than the schema would. LangChain's public
        # way to skip validation is a JSON schema, but a tool with one refuses a plain string.
        return {"arguments": tool_input}

    def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
        # There are none, and LangChain would inspect the schema at every call to find that out.
        return dict(tool_input)

    def _run(self, arguments: Any) -> Any:
        with guard(any_error=True):
            core, dates = self._core_object(self._core), dates_in_force()
        return self._translate(core.call(arguments, *dates))

    async def _arun(self, arguments: Any) -> Any:
        with guard(any_error=True):
            core, dates = self._core_object(self._core), dates_in_force()
        return self._translate(await core.acall(arguments, *dates))

    async def arun(self, tool_input: str | dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Run the tool. LangChain's callbacks are a third of the work, so skip them if nobody listens."""
        if args or self._is_observed(kwargs):
            return await super().arun(tool_input, *args, **kwargs)
        with guard(any_error=True):
            core, dates = self._core_object(self._core), dates_in_force(kwargs.get("config"))
        result = await core.acall(tool_input, *dates)
        if (call_id := kwargs.get("tool_call_id")) is None:
            return result.content
        has_artifact = self.response_format == "content_and_artifact" and not result.is_error
        return ToolMessage(
            result.content,
            artifact=result.data if has_artifact else None,
            tool_call_id=call_id,
            name=self.name,
            status="error" if result.is_error else "success",
        )

    def _is_observed(self, options: dict[str, Any]) -> bool:
        """Whether a handler, a subclass, a pin or another library's patch has a part in this call."""
        verbose = self.verbose or bool(options.get("verbose"))
        return bool(
            type(self).__module__ != __name__
            or self.handle_tool_error is not True
            or pin_for(self.name) is not None
            or not is_hooked(BaseTool.arun)
            or AsyncCallbackManager.configure(options.get("callbacks"), self.callbacks, verbose).handlers
        )

    # LangChain inspects these at every call.
    _run.__signature__ = signature(_run)  # type: ignore[attr-defined]
    _arun.__signature__ = signature(_arun)  # type: ignore[attr-defined]

    def _translate(self, result: ToolResult) -> Any:
        if result.is_error:
            raise ToolException(result.content)
        return result.content if self.response_format == "content" else (result.content, result.data)


class BackSearchTool(RecencyOptions, _BuiltInTool):
    """Search as of the cutoff. The model gets JSON, and the whole result is the message's artifact.

    Example:
        ```python
        from backsearch import BackSearchClient, as_of, sample_archive
        from langchain_backsearch import BackSearchTool

        search = BackSearchTool(client=BackSearchClient(archive=sample_archive()), k=3)
        with as_of("2026-01-15"):
            print(search.invoke({"query": "rate decision"}))
        ```

    It takes the arguments of `backsearch.tools.SearchTool`. Its date is the earliest of its own `as_of`, the
    enclosing block's and `configurable["as_of"]`.
    """

    _core = SearchTool

    name: str = SearchTool.name
    description: str = SearchTool.description
    fetch_name: str = FetchTool.name
    k: SkipValidation[int | None] = None


class BackFetchTool(_BuiltInTool):
    """Read a page as it was at the cutoff. The whole page is the message's artifact.

    Example:
        ```python
        from backsearch import BackSearchClient, as_of, sample_archive
        from langchain_backsearch import BackFetchTool

        fetch = BackFetchTool(client=BackSearchClient(archive=sample_archive()))
        with as_of("2026-01-15"):
            print(fetch.invoke({"url": "https://bank-of-ardenia.example/policy-rate"}))
        ```

    It takes the arguments of `backsearch.tools.FetchTool`.
    """

    _core = FetchTool

    name: str = FetchTool.name
    description: str = FetchTool.description
    max_chars: SkipValidation[int] = FetchTool.max_chars
    allow_summaries: bool | None = None


class BackSearchToolkit(RecencyOptions, ClientOptions, BaseToolkit):
    """Both tools, or the one of them that the client's sources can serve.

    It takes the arguments of `BackSearchTool` and `BackFetchTool`, and these.

    Example:
        ```python
        from backsearch import BackSearchClient, sample_archive
        from langchain_backsearch import BackSearchToolkit

        tools = BackSearchToolkit(client=BackSearchClient(archive=sample_archive())).get_tools()
        print([tool.name for tool in tools])  # pass these to create_agent
        ```

    Args:
        optional: With no client and no source in the environment, give no tools instead of raising.
        search_name: The search tool's name. Default: `backsearch`.
        fetch_name: The fetch tool's name. Default: `backfetch`.
    """

    model_config = STRICT

    k: SkipValidation[int | None] = None
    expose_as_of: bool = False
    max_chars: SkipValidation[int] = FetchTool.max_chars
    allow_summaries: bool | None = None
    optional: bool = False
    search_name: str = SearchTool.name
    fetch_name: str = FetchTool.name

    def model_post_init(self, context: Any, /) -> None:
        make_tools(**dict(self))  # so that a mistake is raised now

    def get_tools(self) -> list[BaseTool]:
        """Return the tools, newly built from the toolkit's options."""
        adapters: dict[type[Tool], type[BaseTool]] = {SearchTool: BackSearchTool, FetchTool: BackFetchTool}
        return [
            adapters[type(core)](**{name: getattr(core, name) for name in option_names(type(core))})
            for core in make_tools(**dict(self))
        ]
