"""A pinned or trusted function, with the interface of the search and fetch tools."""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

from backsearch import ConfigurationError, FatalError, InvalidRequestError, RecoverableError
from backsearch.backtesting._running import run_to_end
from backsearch.tools import ToolResult, guard, pinning_of


class FunctionTool:
    """The name, description and schema come from the function's name, docstring and type hints."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__name__", type(function).__name__)
        if not callable(function) or pinning_of(function) == "unpinned":
            raise ConfigurationError(
                f"An episode cannot hold {self.name} to its date. Give it a plain function wrapped in "
                "backsearch.tools.pin_tool, or in trust_tool if it has no dates."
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
                hint = Any if each.annotation is each.empty else each.annotation
                default = ... if each.default is each.empty else each.default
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
