"""Numbers as people and models write them."""

import math
import re
from contextlib import suppress
from decimal import Decimal

SHARE = r"(?:\d+(?:[.,]\d+)*|\.\d+)(?: ?(?:%|per ?cent\b))?"
HEDGE = r"(?:(?:about|around|roughly|approximately|maybe|perhaps|an?|[~≈]) *)*"
BOUND = r"(?:[<>]=?|[≤≥]|(?:less|more|greater) than|under|over|below|above|at (?:least|most)|up to)"
# What makes the number before it part of a range, a ratio or a bound.
INEXACT_AFTER = re.compile(r" *(?:(?:[-/:]|to|or|in|out of) *\.?\d|\+|or (?:more|less|higher|lower))")
INEXACT = "it gives a range, a bound or a ratio, not one number"

_MARKUP = re.compile(r"\\(?:boxed|text)\b|[*_`$\\\"“”{}\[\]]")
_TO_ASCII = str.maketrans("\N{RIGHT SINGLE QUOTATION MARK}\N{EN DASH}\N{MINUS SIGN}", "'--")
_DECORATION = re.compile(r"[$€£¥]|%$|(?<=\d)[\s'](?=\d{3}(?!\d))")
_COMMAS_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_POINTS_GROUP = re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?")


def plain_text(reply: str) -> str:
    """The reply in lower case, without Markdown, LaTeX or JSON punctuation."""
    return re.sub(r"[^\S\n]+", " ", _MARKUP.sub("", reply.lower().translate(_TO_ASCII)))


def read_share(value: object) -> float:
    """Read `0.7`, `"0,7"` or `"70%"`. Raises `ValueError` with the reason."""
    digits, percent = re.subn(r"\s*(?:%|per ?cent)$", "", str(value).strip())
    with suppress(ArithmeticError):
        share = Decimal(digits.replace(",", ".")) / (100 if percent else 1)
        if 0 <= share <= 1:
            return float(share)
    raise ValueError("a probability runs from 0 to 1, or from 0% to 100%")


def read_number(value: object) -> float:
    """Read `1234.5`, `"$1,234.50"`, `"1 234,5"` or `"4.25%"`, which is 4.25. Raises `ValueError`."""
    text = _DECORATION.sub("", str(value).strip().translate(_TO_ASCII)).strip()
    separators = text.count(",") + text.count(".")
    if _COMMAS_GROUP.fullmatch(text):
        if separators == 1:
            raise ValueError("its comma may mark thousands or decimals. Leave it out, or write a point")
        text = text.replace(",", "")
    elif _POINTS_GROUP.fullmatch(text) and separators > 1:
        text = text.replace(".", "")
    with suppress(ValueError):
        if math.isfinite(number := float(text.replace(",", "."))):
            return number
    raise ValueError("it is not a finite number")
