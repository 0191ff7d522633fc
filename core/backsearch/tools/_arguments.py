"""Reading a model's arguments. Any spelling with one clear meaning is taken; unknown names are ignored."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from backsearch._cutoff import Cutoff
from backsearch._errors import CutoffError, InvalidRequestError

_WORDS_FOR_UNSET = ("", "null", "none")
_LIST_SEPARATORS = re.compile(r"""[\s,;\[\]"']+""")
# What LlamaIndex's ReAct prompt and LangChain's single-input tools teach a model to call the main argument.
_GENERIC_NAMES = ("input", "__arg1")


class Arguments:
    def __init__(self, sent: object, main: str) -> None:
        """`main` is the argument that a bare string stands for."""
        if isinstance(sent, str):
            sent = _as_object(sent) or {main: sent}
        if not isinstance(sent, Mapping):
            raise InvalidRequestError(f"Send the arguments as an object with {main}.")
        self._sent = sent
        self._main = main

    def main(self) -> str:
        given = (self._sent.get(name) for name in (self._main, *_GENERIC_NAMES))
        value = next((value for value in given if value is not None), None)
        if value is None:
            raise InvalidRequestError(f"{self._main} is required.")
        return _as_text(value, self._main)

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
        return [part for item in items for part in _LIST_SEPARATORS.split(item or "") if not _is_unset(part)]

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


def _as_object(text: str) -> object:
    """Text-based agents hand over the whole argument object as a string."""
    try:
        return json.loads(text) if text.lstrip().startswith("{") else None
    except (RecursionError, ValueError):
        return None
