"""Reading a forecast from a model's reply. In doubt, each reader raises `ValueError` with the reason."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple, TypeVar

from backsearch.backtesting._questions.events import is_another_event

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


_NUMBER = re.compile(rf"(?<![\w.,]){SHARE}", re.ASCII)
_NOUN = r"(?:probability|chances?|likelihood)"
_CONTEXT_CHARS = 120

# What stands before a number that is given as the answer.
_LABEL_WORDS = (
    rf"(?:(?:my|our|the|so|final|overall|best|revised|updated|estimated) )*"
    rf"(?:{_NOUN}(?: of yes)?|answer|forecast|estimate|prediction|p\(yes\)|p) *[:=]"
)
_LABEL = re.compile(
    rf"(?:^|[\n.!?:;,(#>]|- ) *{_LABEL_WORDS}\s*(?:{BOUND} *)?{HEDGE}$"
    rf"|<(?:probability|answer|forecast)>\s*(?:{BOUND} *)?$"
)
_ALONE = re.compile(rf"(?:^|\n) *(?:{BOUND} *)?{HEDGE}$")
_LIST_ITEM = re.compile(rf"(?:^|\n) *\d+[.)] +(?:{BOUND} *)?{HEDGE}$")
# These may label any figure, as in "Forecast: 2.6%", so they do not overrule an earlier answer.
_VAGUE_LABEL = re.compile(r"(?:forecast|estimate|prediction) *[:=]")
_HEDGED = re.compile(rf"(?:about|around|roughly|approximately|[~≈]) *{SHARE}")
# A line with nothing but a figure, perhaps numbered or labelled, and then the line of the last answer.
_RIVAL_ON_LINE_BEFORE = re.compile(
    rf"(?:^|\n) *(?:\d+[.)] +)?(?:{_LABEL_WORDS} *)?{SHARE}[ .]*\n\s*(?![^\n]*final)[^\n]*$"
)

# What surrounds a number that is only mentioned as a probability.
_CUE_BEFORE = re.compile(
    rf"(?:\b{_NOUN}\b[^.;\n]*(?:\bis|\bare|\bat|:)|\b{_NOUN}(?: of)?"
    rf"|\bi(?:'d| would)? (?:say|estimate|guess|think|put (?:it|this|that) at)"
    rf"|\b(?:my|final) (?:answer|forecast|estimate|guess) is) +{HEDGE}$"
)
_CUE_AFTER = re.compile(rf" *(?:{_NOUN}|likely)\b")
_LINE_END = re.compile(r" *[.!]? *(?:\n|$)")
_REPLY_END = re.compile(r"[\s.!]*(?:</\w+>\s*)?")
_CLAUSE_END = re.compile(r" *(?:[.,;!()<—]|- |\n|$)|(?: +(?:that|because|given|based|since)\b)")

# What makes a number a bound, part of a range or the probability of the opposite.
_INEXACT_BEFORE = re.compile(
    rf"(?:[\d%] *(?:[-/]|to|or|and)|(?<![a-z])>=?|<=?|[≤≥]"
    rf"|than|under|over|below|above|least|most|up to) *{HEDGE}$"
)
_NEGATION = re.compile(r"\b(?:not|cannot|no|nothing|neither|never|against|fails?)\b|n't")
# The event that a figure is said to be the probability of: "a 90% chance of a hold".
_EVENT_AFTER = re.compile(rf" *(?:(?:{_NOUN}|likely) )?(?:of|that)\b(.*)")
_EVENT_BEFORE = re.compile(rf"\b{_NOUN} (?:of|that|for)\b(.*)")
# These are about the figure or its author, and not the event: "the chance remains at", "I keep it at".
_FRAME = re.compile(
    rf"\b(?:(?:is|are|has|have) )?(?:\w+(?:s|ed|en) )?(?:(?:at|to) )?{HEDGE}$|\bi(?:'ll| will)? \w+"
)
_CONSEQUENCE = re.compile(r"\b(?:so|thus|therefore|hence|but)\b")
_REASON = re.compile(
    r"\b(?:based|considering|according|after|amid|despite|due|as|but|which|with|seems|reflects)\b.*"
)
_PREDICTION = re.compile(r"\b(?:will|expect|predict|going to|likely to)\b")
_PREDICTS_NO = re.compile(
    r"\b(?:will (?:\w+ly )?(?:not|never|fail)|won't|(?:not|isn't) (?:going|likely|expected) to"
    r"|unlikely|improbable|i doubt|(?:do not|don't) (?:think|expect|believe))\b"
)
_VERDICT_OF_NO = re.compile(
    r"(?:^\s*|\b(?:answer|verdict|predict|prediction|forecast)(?: is)?:? *"
    r"|(?:^|\n) *(?:outcome:|resolution:|resolves) *)no *(?:[.,;!(\n-]|$)"
    r"|(?:^|[\n.:]) *(?:i think )?(?:it|this) (?:will not|won't|cannot|can't) (?:happen|occur) *(?:[.!(\n]|$)"
)
_SUPPOSITION = re.compile(
    r"\b(?:(?<!even )if|unless|otherwise|in (?:that|which) case|status quo|by default)\b"
)
_DENIAL_AFTER = re.compile(
    rf"(?: *(?:{_NOUN}|likely))? *[,(] *(?:(?:for |of )?no\)|(?:it|this) (?:will not|won't) (?:happen|occur))"
)
# The punctuation in "4.5", "1,000" and "U.S." ends no clause.
_CLAUSE_BREAK = re.compile(r"(?<!\b[a-z])\.(?!\d)|,(?!\d)|[;!(\n—]|- |\b(?:because|given|since)\b")
# Asides, as in "the chance that, given the data, it fails" and "the chance of no (a hold) is 90%".
_ASIDE = re.compile(r"(?<=\bthat),[^,\n]*,|,(?= that\b)|(?:,|\([^()\n]*\))(?= is\b)")
_SENTENCE_BREAK = re.compile(r"[.!?](?!\d)|\n|\b(?:but|however)\b")
_NO_SUBJECT = re.compile(rf" *(?:with |at )?(?:{_LABEL_WORDS}|(?:a )?{_NOUN}(?: of)?)? *{HEDGE}")
_MAY_MEAN_NO = "it may be the probability of no"


class _Figure(NamedTuple):
    """A number in the reply, with the text on either side."""

    before: str
    number: str
    after: str


def find_probability(reply: str, question: str) -> float:
    text, question = plain_text(reply), plain_text(question)
    figures = [
        _Figure(
            text[max(0, found.start() - _CONTEXT_CHARS) : found.start()],
            found[0],
            text[found.end() : found.end() + _CONTEXT_CHARS],
        )
        for found in _NUMBER.finditer(text)
    ]
    values = {_read_exact(figure, question) for figure in _candidates(figures)}
    if not values:
        inexact = any(_is_inexact(figure) for figure in figures if "%" in figure.number)
        raise ValueError(INEXACT if inexact else "it states none")
    if len(values) > 1:
        raise ValueError("it holds several that differ")
    if max(values) > 0.5 and _answers_no(text):
        raise ValueError("it answers no, so that may be the probability of no")
    return values.pop()


def _answers_no(text: str) -> bool:
    """Whether the reply gives no as its verdict. "If the vote is put off, the answer is no" gives none."""
    for verdict in _VERDICT_OF_NO.finditer(text):
        before = text[max(0, verdict.start() - 2 * _CONTEXT_CHARS) : verdict.start()] + verdict[0][0]
        if not _SUPPOSITION.search(_SENTENCE_BREAK.split(before)[-1]):
            return True
    return False


def _candidates(figures: list[_Figure]) -> list[_Figure]:
    """The closing answer if there is one, else all that are given as answers, else all that are mentioned."""
    if figures and _is_closing_answer(figures[-1]):
        return figures[-1:]
    answers: list[_Figure] = []
    alone: list[_Figure] = []
    mentions: list[_Figure] = []
    for figure in figures:
        before, _, after = figure
        cued_after, ends = _CUE_AFTER.match(after), _CLAUSE_END.match(after) or INEXACT_AFTER.match(after)
        if _LABEL.search(before) and (ends or cued_after):
            answers.append(figure)
        elif _ALONE.search(before) and _LINE_END.match(after):
            alone.append(figure)
        elif cued_after or (ends and _CUE_BEFORE.search(before)):
            # A figure on a line of its own is the answer only if nothing is said after it.
            mentions += [*alone, figure]
            alone.clear()
    return answers + alone or mentions


def _is_closing_answer(figure: _Figure) -> bool:
    """Whether the reply ends with this as its answer. Two answers in a row are rivals, not steps."""
    marked = _LABEL.search(figure.before) or _LIST_ITEM.search(figure.before)
    if not (marked and _REPLY_END.fullmatch(figure.after)):
        return False
    if _VAGUE_LABEL.search(marked[0]) and "final" not in marked[0]:
        return False
    same_line = _HEDGED.sub("", figure.before[: marked.start() + 1].rpartition("\n")[2])
    return not (_RIVAL_ON_LINE_BEFORE.search(figure.before) or re.search(r"%|\d\.\d", same_line))


def _read_exact(figure: _Figure, question: str) -> float:
    if _is_inexact(figure):
        raise ValueError(INEXACT)
    before, after = (_CLAUSE_BREAK.split(_ASIDE.sub("", side)) for side in (figure.before, figure.after))
    if _NEGATION.search(f"{before[-1]} {after[0]}"):
        raise ValueError(_MAY_MEAN_NO)
    value = read_share(figure.number)
    if _LABEL.search(figure.before):
        before = [""]
    elif value > 0.5 and _NO_SUBJECT.fullmatch(before[-1]) and _PREDICTION.search("".join(before[-2:-1])):
        before.pop()  # "I expect a hold (90% likely)"
    if _is_of_another_event(_FRAME.sub("", before[-1]), after[0], question):
        raise ValueError("it may be the probability of another event than the question's")
    if value > 0.5 and (_follows_a_denial(figure.before) or _DENIAL_AFTER.match(figure.after)):
        raise ValueError(_MAY_MEAN_NO)
    return value


def _is_of_another_event(before: str, after: str, question: str) -> bool:
    """Whether the words of a figure's clause, on either side of it, name something other than yes."""
    named = [found[1] for found in (_EVENT_BEFORE.search(before), _EVENT_AFTER.match(after)) if found]
    rest = _CONSEQUENCE.split(before)[-1] + (_REASON.sub("", after) if _CUE_AFTER.match(after) else "")
    return is_another_event(_REASON.sub("", " ".join(named)), rest, question)


def _is_inexact(figure: _Figure) -> bool:
    before, _, after = figure
    return bool(_INEXACT_BEFORE.search(before) or INEXACT_AFTER.match(after) or before.endswith("-"))


def _follows_a_denial(before: str) -> bool:
    """Whether a number may be the confidence in a denial, as in "It will not happen (90% likely)"."""
    *earlier, sentence = _SENTENCE_BREAK.split(before)
    *clauses, clause = _CLAUSE_BREAK.split(sentence)
    if _PREDICTS_NO.search(sentence):
        return True
    if not _NO_SUBJECT.fullmatch(clause):
        return False
    if "".join(clauses).strip():
        return bool(_NEGATION.search(clauses[-1]))
    # A label that opens its sentence is the form the prompt asks for, so it gives the probability of yes.
    return bool(earlier and not _LABEL.search(before) and _PREDICTS_NO.search(earlier[-1]))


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
_WORD = re.compile(r"[^\W\d]{2,}")
_BRACKETED = re.compile(r"\([^()\n]*\)")
_MOST_WORDS_IN_A_UNIT = 2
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
