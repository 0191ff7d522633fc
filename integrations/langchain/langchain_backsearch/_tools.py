"""The tools, and the toolkit that gives both."""

from inspect import signature
from typing import Any, ClassVar, Literal

from langchain_core.tools import BaseTool, BaseToolkit, ToolException
from pydantic import SkipValidation

from backsearch.tools import FetchTool, SearchTool, Tool, ToolResult, guard, make_tools
from langchain_backsearch._options import (
    STRICT,
    ClientOptions,
    RecencyOptions,
    dates_in_force,
    marked_built_in,
    missing_hook,
    option_names,
)

# LangChain's public way to skip validation is a JSON schema, with which a tool refuses a plain string.
_PRIVATE_HOOKS = ("_parse_input", "_filter_injected_args")


class _BuiltInTool(ClientOptions, BaseTool):
    """What the two tools share."""

    model_config = STRICT
    _core: ClassVar[type[Tool]]

    expose_as_of: bool = False
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    def __init__(self, **options: Any) -> None:
        for hook in _PRIVATE_HOOKS:
            if not hasattr(BaseTool, hook):
                raise missing_hook(f"langchain-core's BaseTool.{hook}")
        super().__init__(**{"handle_tool_error": True, **options})
        core = self._core_object(self._core)
        self.client = core.client
        self.metadata = marked_built_in(self.metadata)
        self.args_schema = self.args_schema or core.arguments_model
        if "description" not in options and self.description == self._core.description:
            self.description = core.description

    def _parse_input(self, tool_input: str | dict[str, Any], tool_call_id: str | None) -> dict[str, Any]:
        # The core reads the arguments, and accepts more spellings than the schema would.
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

    Args:
        client: The client to call. Default: a shared one, built from the environment.
        as_of: A date of the tool's own, or a function that returns one at each call. The earliest of this,
            the enclosing block's date and `configurable["as_of"]` is used.
        k: How many hits to return, and the most that the model may ask for. Default: 5, and at most 20.
        allowed_domains: The only sites that the model may see, subdomains included.
        blocked_domains: Sites that the model may not see.
        max_age_days: Return only documents this recent at the cutoff. The model may ask for a lower limit.
        half_life_days: Prefer recent documents: a score is halved for each such period of age.
        expose_as_of: Whether the model gets an `as_of` argument. It can narrow a fixed date, but not pass it.
        fetch_name: The fetch tool's name, to which a model that sends a `url` is pointed.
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

    Args:
        client: The client to call. Default: a shared one, built from the environment.
        as_of: A date of the tool's own, or a function that returns one at each call.
        allowed_domains: The only sites that the model may read, subdomains included.
        blocked_domains: Sites that the model may not read.
        expose_as_of: Whether the model gets an `as_of` argument. It can narrow a fixed date, but not pass it.
        max_chars: The most text in one answer. The model reads on with `offset`.
        allow_summaries: By default a `prompt` gets the passages that match it. With `True` the hosted
            service's model, which may know the future, writes a summary. `False` removes `prompt`.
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
        """The tools, newly built from the toolkit's options."""
        adapters: dict[type[Tool], type[BaseTool]] = {SearchTool: BackSearchTool, FetchTool: BackFetchTool}
        return [
            adapters[type(core)](**{name: getattr(core, name) for name in option_names(type(core))})
            for core in make_tools(**dict(self))
        ]
