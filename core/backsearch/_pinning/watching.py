"""Judging a tool that a framework is about to run, when nobody has pinned the tool itself.

A tool whose code calls something pinned, or hands the conversation to another agent, may be no more than a
wrapper. It is let run, and passes if its answer has no word or number but those of its arguments, its own
code and what the pinned calls served.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import CodeType
from typing import Any, Literal

from backsearch._block.calls import is_allowed, report_tool_call, vouched_call
from backsearch._block.failing import guard
from backsearch._block.history import collecting_answers, note_answer
from backsearch._pinning.functions import pinning_of

_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")
_NAME = re.compile(r"[\w-]+")
_JSON_WORDS = "null true false"
_HAND_OFF = "Command"
"""What a LangGraph tool returns to hand over to another agent, or to change the graph's state."""
_WRAPPER_ADVICE = (
    "Its answer holds more than its arguments and what pinned calls gave it. If it only works on those, wrap "
    "it in trust_tool() or list it in as_of(allowed_tools=...). Otherwise wrap it in pin_tool()."
)


@contextmanager
def watched_call(
    name: str,
    kind: Literal["tool", "retriever"],
    arguments: object,
    *,
    is_trusted: bool,
    functions: Iterable[object] = (),
    is_pinned: Callable[[object], bool] = lambda value: False,
    advice: str = "",
) -> Iterator[Callable[[object], None]]:
    """Report the call and run it, unless it is refused. Give its answer to the function that this yields.

    Args:
        name: The tool's name, or the retriever's class.
        kind: `"tool"` or `"retriever"`.
        arguments: What it is called with.
        is_trusted: Whether `trust_tool` has marked it.
        functions: The functions that it runs.
        is_pinned: Whether a value is one of the framework's tools or retrievers that keep to the cutoff.
        advice: How to pin it in this framework.
    """
    if is_trusted or is_allowed(name):
        report_tool_call(name, kind, "trusted", arguments)
        with guard(), vouched_call(name):
            yield lambda answer: note_answer(answer, request=arguments)
        return
    functions = [each for each in functions if callable(each)]
    codes = [code for each in functions if (code := _code_of(each))]
    defined_at = f"{codes[0].co_filename}:{codes[0].co_firstlineno}" if codes else ""
    used = [value for function in functions for value in _values_used_by(function)]
    if not any(_is_wrapped(value) or is_pinned(value) for value in used):
        report_tool_call(name, kind, "unpinned", arguments, advice=advice, defined_at=defined_at)
        yield lambda answer: None
        return

    def judge(answer: object) -> None:
        constants = [value for value in used if isinstance(value, str | int | float)]
        known = _words([_JSON_WORDS, name, str(arguments), constants, [_spelt_out(each) for each in served]])
        if not all(_is_cut_from(word, known) for word in _words(answer) - known):
            report_tool_call(name, kind, "unpinned", arguments, advice=_WRAPPER_ADVICE, defined_at=defined_at)

    with guard(), vouched_call(name, may_send=False), collecting_answers() as served:
        yield judge


def _is_cut_from(word: object, known: set[object]) -> bool:
    """A wrapper may shorten a text in the middle of a word."""
    return isinstance(word, str) and any(str(each).startswith(word) for each in known)


def _is_wrapped(value: object) -> bool:
    return pinning_of(value) != "unpinned" or (isinstance(value, type) and value.__name__ == _HAND_OFF)


def _code_of(function: Any) -> CodeType | None:
    return getattr(inspect.unwrap(function), "__code__", None)


def _values_used_by(function: Any) -> Iterator[object]:
    """A function's constants and defaults, and the variables and attributes that it names. Nothing is run."""
    if (code := _code_of(function)) is None:
        return
    plain, names, pending = inspect.unwrap(function), set[str](), list[object]([code])
    while pending:
        value = pending.pop()
        if isinstance(value, CodeType):
            names.update(value.co_names)
            pending.extend(value.co_consts)
        elif isinstance(value, tuple):
            pending.extend(value)
        else:
            yield value
    variables = [*(plain.__defaults__ or ()), *(plain.__globals__.get(name) for name in names)]
    for cell in plain.__closure__ or ():
        with suppress(ValueError):  # the variable is not set yet
            variables.append(cell.cell_contents)
    for variable in (*variables, getattr(function, "__self__", None)):
        if variable is None:
            continue
        for value in (variable, *(inspect.getattr_static(variable, name, None) for name in names)):
            # A variable that holds one word is a name, such as an agent's. Anything more is data.
            if not isinstance(value, str | int | float) or (
                isinstance(value, str) and _NAME.fullmatch(value)
            ):
                yield value


def _spelt_out(answer: Any) -> str:
    """All of an answer. A table's own text leaves out its middle."""
    return f"{answer} {answer.to_csv()}" if hasattr(answer, "to_csv") else str(answer)


def _words(value: Any) -> set[object]:
    if isinstance(value, Mapping):
        return _words([*value, *value.values()])
    if isinstance(value, list | tuple):
        return set().union(*map(_words, value))
    text = re.sub(r"\\[nrt]", " ", str(value))
    return {float(word) if word[0].isdigit() else word.lower() for word in _WORD.findall(text)}
