"""The tools, and the toolkit that gives both."""

from dataclasses import fields
from typing import Any, ClassVar, Literal

from langchain_core.tools import BaseTool, BaseToolkit, ToolException
from pydantic import SkipValidation

from backsearch.tools import FetchTool, SearchTool, Tool, ToolResult, make_tools
from langchain_backsearch._options import STRICT, Scoped, dates_in_force


class PinnedTool(Scoped, BaseTool):
    model_config = STRICT
    _core: ClassVar[type[Tool]]

    expose_as_of: bool = False
    """Let the model give the date, or narrow the one in force."""
    response_format: Literal["content", "content_and_artifact"] = "content_and_artifact"

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"handle_tool_error": True, **options})
        core = self._build(self._core)
        self.client = core.client
        self.args_schema = self.args_schema or core.arguments_model

    def _parse_input(self, tool_input: str | dict[str, Any], tool_call_id: str | None) -> dict[str, Any]:
        # The core reads the arguments, more leniently than the schema would.
        return {"arguments": tool_input}

    def _filter_injected_args(self, tool_input: dict[str, Any]) -> dict[str, Any]:
        # There are none, and LangChain would inspect the schema at every call to find that out.
        return dict(tool_input)

    def _run(self, arguments: Any) -> Any:
        return self._translate(self._build(self._core).call(arguments, *dates_in_force()))

    async def _arun(self, arguments: Any) -> Any:
        return self._translate(await self._build(self._core).acall(arguments, *dates_in_force()))

    def _translate(self, result: ToolResult) -> Any:
        if result.is_error:
            raise ToolException(result.content)
        return result.content if self.response_format == "content" else (result.content, result.data)


class BackSearchTool(PinnedTool):
    """Search the archive as it was at the cutoff. The structured result is the message's artifact."""

    _core = SearchTool

    name: str = SearchTool.name
    description: str = SearchTool.description
    k: SkipValidation[int | None] = None
    """How many hits, and the most the model may ask for."""


class BackFetchTool(PinnedTool):
    """Read a page as it was at the cutoff. The whole page is the message's artifact."""

    _core = FetchTool

    name: str = FetchTool.name
    description: str = FetchTool.description
    max_chars: SkipValidation[int] = FetchTool.max_chars
    """The most text in one answer."""
    allow_summaries: bool = True
    """`False` removes `prompt`, since a summary's author may know the future."""


class BackSearchToolkit(Scoped, BaseToolkit):
    """Both tools, with the options of each. With no source it raises, or gives none if `optional`."""

    model_config = STRICT

    k: SkipValidation[int | None] = None
    expose_as_of: bool = False
    max_chars: SkipValidation[int] = FetchTool.max_chars
    allow_summaries: bool = True
    optional: bool = False

    def model_post_init(self, context: Any, /) -> None:
        make_tools(**dict(self))

    def get_tools(self) -> list[BaseTool]:
        return [
            adapter(**{option.name: getattr(core, option.name) for option in fields(core)})
            for adapter, core in zip((BackSearchTool, BackFetchTool), make_tools(**dict(self)), strict=False)
        ]
