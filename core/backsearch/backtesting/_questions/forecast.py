"""What a forecaster returns, and reading a probability from a model's reply."""

import re
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real

from backsearch.backtesting._errors import InvalidForecastError

_NUMBER = re.compile(r"(?<![\w.,])(?:\d+(?:[.,]\d+)*|\.\d+)(?: ?(?:%|per ?cent\b))?", re.ASCII)
_MARKUP = re.compile(r"\\(?:boxed|text)\b|[*_`$\\\"“”{}\[\]]")
_TO_ASCII = str.maketrans("\N{RIGHT SINGLE QUOTATION MARK}\N{EN DASH}\N{MINUS SIGN}", "'--")
_HEDGE = r"(?:(?:about|around|roughly|approximately|maybe|perhaps|an?|[~≈]) *)*"
_NOUN = r"(?:probability|chances?|likelihood)"
_CONTEXT = 120

# What stands before a number that is given as the answer, and before one that is mentioned as a probability.
_LABEL = re.compile(
    rf"(?:^|[\n.!?:;,(#>]|- ) *(?:(?:my|our|the|so|final|overall|best|revised|updated|estimated) )*"
    rf"(?:{_NOUN}(?: of yes)?|answer|forecast|estimate|prediction|p\(yes\)|p) *[:=]\s*{_HEDGE}$"
    rf"|<(?:probability|answer|forecast)>\s*$"
)
_ALONE = re.compile(rf"(?:^|\n) *{_HEDGE}$")
_CUE_BEFORE = re.compile(
    rf"(?:\b{_NOUN}\b[^.;\n]*(?:\bis|\bare|\bat|:)|\b{_NOUN}(?: of)?"
    rf"|\bi(?:'d| would)? (?:say|estimate|guess|think|put (?:it|this|that) at)"
    rf"|\b(?:my|final) (?:answer|forecast|estimate|guess) is) +{_HEDGE}$"
)
_CUE_AFTER = re.compile(rf" *(?:{_NOUN}|likely)\b")
_LINE_END = re.compile(r" *[.!]? *(?:\n|$)")
_CLAUSE_END = re.compile(r" *(?:[.,;!()<—]|- |\n|$)|(?: +(?:that|because|given|based|since)\b)")

# What makes a number a bound, part of a range or the probability of the opposite.
_INEXACT_BEFORE = re.compile(
    rf"(?:[\d%] *(?:[-/]|to|or|and)|(?<![a-z])>|[<≤≥]"
    rf"|than|under|over|below|above|least|most|up to) *{_HEDGE}$"
)
_INEXACT_AFTER = re.compile(r" *(?:(?:[-/:]|to|or|in|out of) *\.?\d|\+|or (?:more|less|higher|lower))")
_NEGATION = re.compile(r"\b(?:not|no|never|against|fails?)\b|n't")
_VERDICT_OF_NO = re.compile(
    r"(?:^\s*|\b(?:answer|verdict|predict|prediction|forecast)(?: is)?:? *)no *[.,;!(\n-]"
)
_CLAUSE_BREAK = re.compile(r"[.,;!(\n—]|- |\b(?:because|given|since)\b")


@dataclass(frozen=True)
class Forecast:
    """A probability of yes, with the reasoning to keep beside it."""

    probability: float
    rationale: str = ""


def parse_probability(reply: str) -> float:
    """Read the probability in a model's reply, such as `"70%"`, `"I'd say 0.7"` or `"Probability: 70%"`.

    A labelled answer outranks probabilities mentioned on the way to it, and other numbers are passed over.

    Raises:
        InvalidForecastError: There is none, or several that differ, or it is a range, a bound, a bare `70`,
            or the probability that something does not happen.
    """
    if not isinstance(reply, str):
        raise InvalidForecastError(f"parse_probability() takes a reply's text, not {type(reply).__name__}.")
    text = re.sub(r"[^\S\n]+", " ", _MARKUP.sub("", reply.lower().translate(_TO_ASCII)))
    answers: list[tuple[str, str, str]] = []
    alone: list[tuple[str, str, str]] = []
    mentions: list[tuple[str, str, str]] = []
    for number in _NUMBER.finditer(text):
        before = text[max(0, number.start() - _CONTEXT) : number.start()]
        after = text[number.end() : number.end() + _CONTEXT]
        cued_after, ends = _CUE_AFTER.match(after), _CLAUSE_END.match(after) or _INEXACT_AFTER.match(after)
        if _LABEL.search(before) and (ends or cued_after):
            answers.append((before, number[0], after))
        elif _ALONE.search(before) and _LINE_END.match(after):
            alone.append((before, number[0], after))
        elif cued_after or (ends and _CUE_BEFORE.search(before)):
            # A figure on a line of its own is the answer only if nothing is said after it.
            mentions += [*alone, (before, number[0], after)]
            alone.clear()
    answers += alone
    try:
        values = {_read_exact(*found) for found in answers or mentions}
        if len(values) != 1:
            raise ValueError("it holds several that differ" if values else "it states none")
        if max(values) > 0.5 and _VERDICT_OF_NO.search(text):
            raise ValueError("it answers no, so that may be the probability of no")
    except ValueError as reason:
        raise InvalidForecastError(
            f"Cannot read a probability from {reprlib.repr(reply)}: {reason}. "
            'Ask the model to end with a line such as "Probability: 70%".'
        ) from None
    return values.pop()


def _read_exact(before: str, number: str, after: str) -> float:
    if _INEXACT_BEFORE.search(before) or _INEXACT_AFTER.match(after) or before.endswith("-"):
        raise ValueError("it gives a range, a bound or a ratio")
    if _NEGATION.search(f"{_CLAUSE_BREAK.split(before)[-1]} {_CLAUSE_BREAK.split(after)[0]}"):
        raise ValueError("it may be the probability of no")
    return read_share(number)


def read_share(value: object) -> float:
    """Read `0.7`, `"0,7"` or `"70%"`. Raises `ValueError` with the reason."""
    digits, percent = re.subn(r"\s*(?:%|per ?cent)$", "", str(value).strip())
    with suppress(ArithmeticError):
        share = Decimal(digits.replace(",", ".")) / (100 if percent else 1)
        if 0 <= share <= 1:
            return float(share)
    raise ValueError("a probability runs from 0 to 1, or from 0% to 100%")


def to_forecast(returned: object) -> Forecast:
    """Check what a forecaster returned, which may be a model's structured output."""
    if isinstance(returned, tuple) and len(returned) == 2:
        probability, rationale = returned
    elif isinstance(returned, Mapping):
        probability, rationale = returned.get("probability"), returned.get("rationale")
    else:
        probability, rationale = (
            getattr(returned, "probability", returned),
            getattr(returned, "rationale", ""),
        )
    is_number = isinstance(probability, Real | Decimal) and not isinstance(probability, bool)
    if not (is_number and 0 <= float(probability) <= 1):
        shown = reprlib.repr(returned if probability is None else probability)
        raise InvalidForecastError(
            f"The forecaster returned {shown}, which is not a number from 0 to 1. "
            "parse_probability() reads one from text."
        )
    return Forecast(float(probability), "" if rationale is None else str(rationale))
