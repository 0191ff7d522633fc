"""The arguments as a model is told of them.

Optional ones have a plain type and no default in the schema: Gemini refuses a union with null, and under
OpenAI's strict mode a model fills in every argument, leaving the unwanted ones empty.
"""

from copy import copy
from typing import Any

from pydantic import BaseModel, ConfigDict, Field


def _without_titles(schema: dict[str, Any]) -> None:
    for described in schema["properties"].values():
        described.pop("title", None)


def _optional(unset: object, description: str) -> Any:
    # Not `list` or `int` as the factory: pydantic reads a built-in's signature with `ast.parse` whenever
    # LangChain rebuilds the schema, and on Python 3.11.7 that can fail if two threads do it at once.
    return Field(default_factory=lambda: copy(unset), description=description)


class _Arguments(BaseModel):
    model_config = ConfigDict(json_schema_extra=_without_titles)


class _Date(_Arguments):
    as_of: str = _optional(
        "",
        "YYYY-MM-DD. See only what was captured by the end of this day. "
        "Required unless the date is already fixed.",
    )


class SearchArguments(_Arguments):
    query: str = Field(description="What to look for, in plain words.")
    k: int = _optional(5, "How many results, from 1 to 20. Usually 5.")
    allowed_domains: list[str] = _optional([], "Search only these sites, such as example.com. Usually empty.")
    blocked_domains: list[str] = _optional([], "Leave out these sites. Not together with allowed_domains.")
    max_age_days: int = _optional(
        0, "Only pages at most this many days old, for the latest news. 0 for any age."
    )


class _Url(_Arguments):
    url: str = Field(description="The page's URL, exactly as a search returned it.")


class _Prompt(_Arguments):
    prompt: str = _optional("", "A question, to get a summary that answers it. Empty for the full text.")


class _Offset(_Arguments):
    offset: int = _optional(0, "0, or next_offset from the last reply to read on.")


# Fields appear in the reverse order of the bases. These are written out so that tools pickle.
class DatedSearchArguments(_Date, SearchArguments):
    pass


class PlainFetchArguments(_Offset, _Url):
    pass


class FetchArguments(_Offset, _Prompt, _Url):
    pass


class DatedPlainFetchArguments(_Date, PlainFetchArguments):
    pass


class DatedFetchArguments(_Date, FetchArguments):
    pass
