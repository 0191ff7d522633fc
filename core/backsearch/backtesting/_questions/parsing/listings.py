"""Finding a list in a reply: a probability for each option, or a value for each quantile."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import TypeVar

from backsearch.backtesting._questions.parsing.numbers import (
    BOUND,
    HEDGE,
    INEXACT,
    INEXACT_AFTER,
    SHARE,
    plain_text,
    read_share,
)

Label = TypeVar("Label")

_ITEM_START = r"(?:^|(?<=[,;|:(>])|(?<=\. )) *(?:[-•] *|\(?(?:\d+|[a-z])[.)] +)?'?"
_SEPARATOR = rf"'?(?: *[:=|→—]| -(?= )) *(?P<bound>{BOUND} *)?{HEDGE}"
_ANY_OPTION = re.compile(rf"^ *(?:[-•] *)?([^\n:]{{1,60}}): *{SHARE} *$", re.MULTILINE)

_PERCENT = r"\d{1,2}(?:\.\d+)?"
_QUANTILE = re.compile(
    rf"{_ITEM_START}(?:(?:q|quantile )?(?P<level>0?\.\d+)"
    rf"|(?:[pq]|percentile )(?P<prefixed>{_PERCENT})"
    rf"|(?P<suffixed>{_PERCENT})(?:(?:st|nd|rd|th)(?: percentile)?| ?%(?: quantile)?)"
    rf"|median)(?: \([^()\n]*\))?{_SEPARATOR}"
    r"(?P<value>[-+]?[€£¥]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:e[-+]?\d+)?)(?: ?%)?",
    re.MULTILINE,
)
_MULTIPLIER = re.compile(
    r" ?(k|mm|[mbt]n?|(?:m|b|tr)(?:ln|il|illion)|thousand|lakh|crore|bp|basis point)s?\b"
)
_POWER_OF_TEN = re.compile(r" ?(?:x|\N{MULTIPLICATION SIGN}|times|cdot)? ?(?:10)?\^")
_MORE_DIGITS = re.compile(r"[,.' ]\d+(?![\d.]*(?:%|st|nd|rd|th)?:)")


def find_option_probabilities(reply: str, options: Sequence[str]) -> dict[str, float]:
    """The last probability given for each option. The caller checks that they add up."""
    text = plain_text(reply)
    # JSON may spell an option with escapes.
    spellings = {
        plain_text(spelling).strip(): option
        for option in options
        for spelling in (json.dumps(option), option)
    }
    if len(set(spellings.values())) < len(options):
        raise ValueError("two options differ only in punctuation, so use structured output")
    names = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
    item = re.compile(rf"{_ITEM_START}(?P<option>{names}){_SEPARATOR}(?P<value>{SHARE})", re.MULTILINE)
    listed = _last_listing([(spellings[found["option"]], found) for found in item.finditer(text)])
    if not listed:
        raise ValueError("it gives no option a probability")
    probabilities = {option: read_share(_exact_value(found)) for option, found in listed.items()}
    if sum(probabilities.values()) < 0.99:
        # Pass on what else was listed, so that the error names an unknown option rather than a short sum.
        start = text.rfind("\n", 0, min(found.start() for found in listed.values())) + 1
        others = (name for name in _ANY_OPTION.findall(text[start:]) if not re.search(names, name))
        probabilities.update(dict.fromkeys(others, 0.0))
    return probabilities


def find_quantiles(reply: str, unit: str) -> dict[float, float]:
    """The last value given for each level. Commas separate thousands, as in English."""
    text = plain_text(reply)
    items = [(_level(found), found) for found in _QUANTILE.finditer(text)]
    listed = _last_listing(items)
    if not listed or not min(listed) < 0.5 < max(listed):
        raise ValueError("it does not give percentiles on both sides of the median")
    # After a draft, a level that is out of order may be the draft's last rather than the answer's first.
    has_draft = any(listed.get(level, found)["value"] != found["value"] for level, found in items)
    outer = [level for level in listed if level != 0.5]
    if has_draft and outer not in (sorted(outer), sorted(outer, reverse=True)):
        raise ValueError("it is unclear where a draft of its percentiles ends and the final list begins")
    for found in listed.values():
        multiplier = _MULTIPLIER.match(text, found.end())
        if multiplier and not re.search(rf"\b{multiplier[1]}s?\b", unit.lower()):
            raise ValueError(f"it writes {found['value'] + multiplier[0]!r} instead of the number in full")
        if _POWER_OF_TEN.match(text, found.end()):
            raise ValueError("it writes a power of ten instead of the number in full")
        if _MORE_DIGITS.match(text, found.end()):
            raise ValueError("it writes a number with a decimal comma or unusual separators")
    return {level: float(re.sub("[,€£¥]", "", _exact_value(found))) for level, found in listed.items()}


def _last_listing(items: list[tuple[Label, re.Match[str]]]) -> dict[Label, re.Match[str]]:
    """Read back from the end until a label has another value, which belongs to an earlier draft."""
    listed: dict[Label, re.Match[str]] = {}
    for label, found in reversed(items):
        if listed.setdefault(label, found)["value"] != found["value"]:
            break
    return listed


def _exact_value(found: re.Match[str]) -> str:
    if found["bound"] or INEXACT_AFTER.match(found.string, found.end()):
        raise ValueError(INEXACT)
    return found["value"]


def _level(found: re.Match[str]) -> float:
    percent = found["prefixed"] or found["suffixed"]
    return float(Decimal(percent) / 100 if percent else found["level"] or 0.5)
