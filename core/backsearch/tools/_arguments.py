"""A model's arguments: how it is told of them, and how any spelling with one clear meaning is read.

Optional ones have a plain type and no default in the schema: Gemini refuses a union with null, and under
OpenAI's strict mode a model fills in every argument, leaving the unwanted ones empty.
"""

import math
import re
from collections.abc import Mapping, Sequence
from copy import copy
from datetime import date
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from backsearch._cutoff import Cutoff
from backsearch._errors import CutoffError, InvalidRequestError
from backsearch._support.json import parse_json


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


_WORDS_FOR_UNSET = ("", "null", "none")
_LIST_SEPARATORS = re.compile(r"""[,;\n\[\]"']+""")
# What LlamaIndex's ReAct prompt and LangChain's single-input tools teach a model to call the main argument.
GENERIC_NAMES = ("input", "__arg1")


class Arguments:
    def __init__(self, sent: object, main: str) -> None:
        """`main` is the argument that a bare string stands for."""
        if isinstance(sent, str):
            # Text-based agents hand over the whole argument object as a string.
            sent = (sent.lstrip().startswith("{") and parse_json(sent, keep_surrogates=True)) or {main: sent}
        if not isinstance(sent, Mapping):
            raise InvalidRequestError(f"Send the arguments as an object with {main}.")
        self._sent = sent
        self._main = main

    def main(self) -> str:
        given = (self._sent.get(name) for name in (self._main, *GENERIC_NAMES))
        value = next((value for value in given if value is not None), None)
        if value is None:
            raise InvalidRequestError(f"{self._main} is required.")
        return _as_text(value, self._main)

    def has(self, name: str) -> bool:
        return self._optional(name) is not None

    def text(self, name: str) -> str | None:
        value = self._optional(name)
        return None if value is None else _as_text(value, name)

    def whole_number(self, name: str) -> int | None:
        value = self._optional(name)
        if value is None:
            return None
        if not (number := _as_number(value)).is_integer():
            raise InvalidRequestError(f"{name} must be a whole number.")
        return int(number)

    def days(self, name: str) -> float | None:
        """A length of time. 0 means unset, since a model in strict mode cannot leave an argument out."""
        days = _as_number(self._optional(name) or 0)
        if not 0 <= days < math.inf:
            raise InvalidRequestError(f"{name} must be a number of days, or 0 for no limit.")
        return days or None

    def domains(self, name: str) -> list[str]:
        value = self._optional(name)
        if value is None:
            return []
        items: Sequence[Any] = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str | None) for item in items):
            raise InvalidRequestError(f'{name} must be a list of domains, such as ["example.com"].')
        parts = (part.strip() for item in items for part in _LIST_SEPARATORS.split(item or ""))
        return [domain for part in parts if not _is_unset(part) for domain in _split_at_spaces(part)]

    def cutoff(self) -> Cutoff | None:
        value = self._optional("as_of")
        try:
            return (
                None
                if value is None
                else Cutoff.parse(value if isinstance(value, Cutoff | date) else str(value))
            )
        except (CutoffError, ValueError):
            raise InvalidRequestError("as_of must be a real date, written YYYY-MM-DD.") from None

    def _optional(self, name: str) -> object:
        value = self._sent.get(name)
        return None if _is_unset(value) else value


def _split_at_spaces(text: str) -> list[str]:
    """Several domains come apart. A name of several words stays whole, so that its error can quote it."""
    words = text.split()
    return words if all("." in word.rstrip(".") for word in words) else [text]


def _is_unset(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in _WORDS_FOR_UNSET
    return value is None or (isinstance(value, list | dict) and not value)


def _as_number(value: object) -> float:
    """The value as a number, or NaN if it is none."""
    try:
        return (
            float(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else math.nan
        )
    except (OverflowError, ValueError):
        return math.nan


def _as_text(value: object, name: str) -> str:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InvalidRequestError(f"{name} must be one piece of text.")
    return str(value).strip()
