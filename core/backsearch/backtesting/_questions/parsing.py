"""Reading numbers, and lists of options or percentiles, from text. In doubt, each raises `ValueError`."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import TypeVar

SHARE = r"(?:\d+(?:[.,]\d+)*|\.\d+)(?: ?(?:%|per ?cent\b))?"
_HEDGE = r"(?:(?:about|around|roughly|approximately|maybe|perhaps|an?|[~≈]) *)*"
_BOUND = r"(?:[<>]=?|[≤≥]|(?:less|more|greater) than|under|over|below|above|at (?:least|most)|up to)"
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


Label = TypeVar("Label")

_ITEM_START = r"(?:^|(?<=[,;|:(>])|(?<=\. )) *(?:[-•] *|\(?(?:\d+|[a-z])[.)] +)?'?"
_SEPARATOR = rf"'?(?: *[:=|→—]| -(?= )) *(?P<bound>{_BOUND} *)?{_HEDGE}"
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
_WORD = re.compile(r"[^\W\d]{2,}")
_BRACKETED = re.compile(r"\([^()\n]*\)")
_MOST_WORDS_IN_A_UNIT = 2
_CONTEXT_CHARS = 120
_HEADING_WORDS = frozenset(("my", "final", "answer", "forecast", "probabilities", "percentiles", "quantiles"))

_Listing = dict[Label, re.Match[str]]


def find_option_probabilities(reply: str, options: Sequence[str]) -> dict[str, float]:
    """The probabilities in the reply's closing list. The caller checks that they add up."""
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
    items = [(spellings[found["option"]], found) for found in item.finditer(text)]
    listed = _closing_list(items, _adds_up, lambda option, found, following: _opens_line(found))
    if not listed:
        raise ValueError("it gives no option a probability")
    probabilities = {option: read_share(_exact_value(found)) for option, found in listed.items()}
    if not _adds_up(listed):
        # Pass on what else was listed, so that the error names an unknown option rather than a short sum.
        start = text.rfind("\n", 0, min(found.start() for found in listed.values())) + 1
        others = (name for name in _ANY_OPTION.findall(text[start:]) if not re.search(names, name))
        probabilities.update(dict.fromkeys(others, 0.0))
    return probabilities


def find_quantiles(reply: str, unit: str) -> dict[float, float]:
    """The values in the reply's closing list. Commas separate thousands, as in English."""
    text = plain_text(reply)
    items = [(_level(found), found) for found in _QUANTILE.finditer(text)]
    listed = _closing_list(items, _has_both_sides, lambda level, found, following: level < following)
    if not _has_both_sides(listed):
        raise ValueError("it does not end with a list of percentiles on both sides of the median")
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


def _adds_up(listed: _Listing[str]) -> bool:
    with suppress(ValueError):
        return round(sum(read_share(found["value"]) for found in listed.values()), 9) >= 0.99
    return False


def _has_both_sides(listed: _Listing[float]) -> bool:
    return bool(listed) and min(listed) < 0.5 < max(listed)


def _closing_list(
    items: list[tuple[Label, re.Match[str]]],
    is_whole: Callable[[_Listing[Label]], bool],
    may_precede: Callable[[Label, re.Match[str], Label], bool],
) -> _Listing[Label]:
    """The last list, with nothing from the prose or the drafts around it.

    Args:
        items: Every label that is given a value, in order.
        is_whole: Whether a list could be a full answer.
        may_precede: Whether an item belongs before the given label although there are words between them.
    """
    lists = list(_lists_from_the_end(items, is_whole, may_precede))
    whole = [index for index, listed in enumerate(lists) if is_whole(listed)][:2]
    # A sentence that quotes two of the list's figures can look whole too.
    if whole and _opens_line(next(reversed(lists[whole[0]].values()))):
        del whole[1:]
    for index in reversed(whole):
        if all(_only_remarks_on(lists[index], later) for later in lists[:index]):
            return lists[index]
    if whole:
        raise ValueError("it changes its list afterwards, without giving all of it again")
    return lists[0]


def _lists_from_the_end(
    items: list[tuple[Label, re.Match[str]]],
    is_whole: Callable[[_Listing[Label]], bool],
    may_precede: Callable[[Label, re.Match[str], Label], bool],
) -> Iterator[_Listing[Label]]:
    """Each list, with its last item first."""
    listed: _Listing[Label] = {}
    is_annotated = False
    for label, found in reversed(items):
        if listed:
            following, next_found = next(reversed(listed.items()))
            gap = found.string[found.end() : next_found.start()]
            remark, newline, between = gap.partition("\n")
            has_prose = bool(_WORD.search(between) if newline else _WORD.search(gap) and ":" in gap)
            is_bare = len(_WORD.findall(_BRACKETED.sub("", remark))) <= _MOST_WORDS_IN_A_UNIT
            if label in listed:
                belongs = not has_prose and listed[label]["value"] == found["value"]
            elif has_prose:
                # Some lists explain each item on a line below it. One that does not has ended here.
                belongs = (is_annotated or not is_whole(listed)) and may_precede(label, found, following)
                is_annotated = True
            else:
                is_plain = is_bare and (not newline or _opens_line(found))
                belongs = is_plain or may_precede(label, found, following)
            if not belongs:
                yield listed
                listed, is_annotated = {}, False
        listed.pop(label, None)
        listed[label] = found
    yield listed


def _only_remarks_on(listed: _Listing[Label], later: _Listing[Label]) -> bool:
    """Whether what follows a list repeats some of it, or mentions one figure that it does not have."""
    if len(later) == 1 and later.keys().isdisjoint(listed):
        return True
    return all(label in listed and listed[label]["value"] == found["value"] for label, found in later.items())


def _opens_line(found: re.Match[str]) -> bool:
    """Whether nothing but a heading, such as "Final answer:", stands before the item."""
    before = found.string[max(0, found.start() - _CONTEXT_CHARS) : found.start()]
    return _HEADING_WORDS.issuperset(_WORD.findall(before.rpartition("\n")[2]))


def _exact_value(found: re.Match[str]) -> str:
    if found["bound"] or INEXACT_AFTER.match(found.string, found.end()):
        raise ValueError(INEXACT)
    return found["value"]


def _level(found: re.Match[str]) -> float:
    percent = found["prefixed"] or found["suffixed"]
    return float(Decimal(percent) / 100 if percent else found["level"] or 0.5)
