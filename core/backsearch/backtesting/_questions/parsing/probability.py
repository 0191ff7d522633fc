"""Finding the one probability of yes in a reply."""

import re
from typing import NamedTuple

from backsearch.backtesting._questions.parsing.numbers import (
    BOUND,
    HEDGE,
    INEXACT,
    INEXACT_AFTER,
    SHARE,
    plain_text,
    read_share,
)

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
_PREDICTS_NO = re.compile(
    r"\b(?:will (?:\w+ly )?(?:not|never|fail)|won't|(?:not|isn't) (?:going|likely|expected) to"
    r"|unlikely|improbable|i doubt|(?:do not|don't) (?:think|expect|believe))\b"
)
_VERDICT_OF_NO = re.compile(
    r"(?:^\s*|\b(?:answer|verdict|predict|prediction|forecast)(?: is)?:? *"
    r"|(?:^|\n) *(?:outcome:|resolution:|resolves) *)no *(?:[.,;!(\n-]|$)"
    r"|(?:^|[\n.:]) *(?:i think )?(?:it|this) (?:will not|won't|cannot|can't) (?:happen|occur) *(?:[.!(\n]|$)"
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


def find_probability(reply: str) -> float:
    text = plain_text(reply)
    figures = [
        _Figure(
            text[max(0, found.start() - _CONTEXT_CHARS) : found.start()],
            found[0],
            text[found.end() : found.end() + _CONTEXT_CHARS],
        )
        for found in _NUMBER.finditer(text)
    ]
    values = set(map(_read_exact, _candidates(figures)))
    if not values:
        inexact = any(_is_inexact(figure) for figure in figures if "%" in figure.number)
        raise ValueError(INEXACT if inexact else "it states none")
    if len(values) > 1:
        raise ValueError("it holds several that differ")
    if max(values) > 0.5 and _VERDICT_OF_NO.search(text):
        raise ValueError("it answers no, so that may be the probability of no")
    return values.pop()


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


def _read_exact(figure: _Figure) -> float:
    if _is_inexact(figure):
        raise ValueError(INEXACT)
    if _NEGATION.search(_clause_around(figure)):
        raise ValueError(_MAY_MEAN_NO)
    value = read_share(figure.number)
    if value > 0.5 and (_follows_a_denial(figure.before) or _DENIAL_AFTER.match(figure.after)):
        raise ValueError(_MAY_MEAN_NO)
    return value


def _clause_around(figure: _Figure) -> str:
    before, after = (_CLAUSE_BREAK.split(_ASIDE.sub("", side)) for side in (figure.before, figure.after))
    return f"{before[-1]} {after[0]}"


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
