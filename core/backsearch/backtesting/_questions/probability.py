"""Reading the probability of yes from a model's reply.

The answer is the reply's closing figure. It is read only if every word around it is one that is known to
introduce an answer, so "Final: 55%" is read, and "Prior: 15%" or "a 90% chance of a hold" is refused. An
earlier figure never takes its place. In doubt, `find_probability` raises `ValueError` with the reason.
"""

import json
import re
from contextlib import suppress
from typing import NamedTuple

from backsearch.backtesting._questions.parsing import INEXACT, INEXACT_AFTER, SHARE, plain_text, read_share

# Words that call a figure the answer.
_ANSWER_WORDS = re.compile(
    r"final|answer|probability|prob|p|chances?|likelihood|likely|odds|credence|posterior|yes|forecast(?:ed)?"
    r"|estimated?|predict(?:ion|ed)?|guess|assessment|judge?ment|verdict|conclusion|decision|result|output"
    r"|response|overall|bottom|updated|revised|adjusted|calibrated|say|think|put|give|assign|go"
)
# Words that may stand beside those. None of them can name an event, or turn one into its opposite.
_NEUTRAL_WORDS = re.compile(
    r"an?|the|my|our|i|we|i'd|i'll|it|it's|this|that|there|there's|is|are|be|has|will|would|does|of|at|as|to"
    r"|in|for|with|so|thus|therefore|hence|now|about|around|roughly|approximately|approx|maybe|perhaps|only"
    r"|just|best|point|line|all|view|see|believe|maintain|remains|stands|question|event|outcome|true"
    r"|happen(?:s|ing)?|occur(?:s|ring)?|resol(?:ves?|ving|ution)|positively|percent(?:age)?"
    r"|subjective|personal|own|combined|call|number|figure|value"
)
_NUMBER = re.compile(rf"(?<![\w.,]){SHARE}", re.ASCII)
_LOOKS_LIKE_A_PROBABILITY = re.compile(r".*(?:%|cent)|0?[.,]\d+|1\.0+")
_CONTEXT_CHARS = 300

# "e.g." and "vs." end no sentence. A label with "final" starts afresh, as in "Prior: 15%, final: 55%".
_SENTENCE_BREAK = re.compile(r"(?<!\b[a-z])(?<!\bvs)\.(?!\d)|[!?]|\n|[,;|→] *(?=final\b)")
_REASON = r"\b(?:given|because|since|based on|considering|weighing|balancing|taking|despite|due to)\b"
_OPENING_REASON = re.compile(rf"^\W*(?:after )?{_REASON}.*,")
_CLOSING_REASON = re.compile(rf"{_REASON}.*")
_REMARK = re.compile(r"(?:[(,;—]| - )(?! *(?:of|for|that|if|no|not)\b).*")
_BOUND_OR_RANGE_BEFORE = re.compile(
    r"(?:[\d%] *(?:[-/±]|to|or|and) *|(?:(?<![-=])>=?|<=?|[≤≥]) *|-"
    r"|\b(?:than|under|over|below|above|least|most|up to) (?:an? )?)$"
)
_ANSWER_IN_WORDS = re.compile(r"\n\W*(?:final|(?:final )?probability) *:|\b(?:per ?cent|fifty|one in)\b")
_ANSWER_OF_NO = re.compile(r"\b(?:answer|outcome|verdict|prediction|resolution): no\b")
_PREDICTS_NO = re.compile(
    r"\b(?:will (?:\w+ly )?(?:not|never|fail)|won't|cannot|unlikely|improbable|doubt|no\W*$)"
    r"|(?:\bnot|n't) (?:going|likely|expect|think|believe)"
)


class _Figure(NamedTuple):
    """A number in the reply, with the text on either side of it."""

    before: str
    number: str
    after: str

    @property
    def label(self) -> str:
        """The start of the figure's sentence. A figure alone on its line belongs to the heading above it."""
        return _OPENING_REASON.sub("", _SENTENCE_BREAK.split(self.before.rstrip(" \n#>~≈"))[-1])

    @property
    def ending(self) -> str:
        """The rest of the figure's sentence, without any reason that it gives."""
        return _CLOSING_REASON.sub("", _SENTENCE_BREAK.split(self.after)[0])

    @property
    def has_explicit_label(self) -> bool:
        """True for "Probability: 70%" and its like. "Forecast: 2.6%" could be a forecast of anything."""
        is_explicit = re.search(r"\bfinal\b|\b(?:answer|probability|p)\b.*[:=]", self.label)
        return bool(is_explicit) and _is_answer_label(self.label)


def find_probability(reply: str, question: str) -> float:
    """Return the probability of yes that the reply closes with."""
    text = _prepare(reply, question)
    figures = _find_figures(text)
    if not figures:
        raise ValueError("it states none")
    closing = figures.pop()
    _require_exact(closing)
    if _ANSWER_IN_WORDS.search(text.rpartition(closing.number)[2]):
        raise ValueError("it goes on to give an answer that is not in digits")
    value = read_share(closing.number)
    # A reply may repeat its answer, as in "Probability: 0.7 (70%)".
    while figures and not _is_given_as_answer(closing) and _has_value(figures[-1], value):
        closing = figures.pop()
        _require_exact(closing)
    if not _is_given_as_answer(closing):
        sentence = f"{closing.label} {closing.number}{closing.ending}".strip()
        raise ValueError(f"its closing figure may be something else ({sentence[-60:]!r})")
    if _has_rival(closing, value, figures):
        raise ValueError("it gives several answers that differ")
    if value > 0.5 and _may_be_confidence_in_no(closing):
        raise ValueError("it may be the probability of no")
    return value


def _prepare(reply: str, question: str) -> str:
    """Return the reply as plain lines, with "yes" in place of an event that restates the whole question."""
    text = plain_text((_answer_fields(reply) or reply).replace("_", " "))
    text = re.sub(r"</\w+>", ".\n", re.sub(r"<(\w+)>", r"\n\1: ", text))
    text = re.sub(r"[~¬!](?=yes)", "not ", text).replace("\N{FULLWIDTH PERCENT SIGN}", "%")
    grammar = r"(?:an?|the|will|would|be|is|does|it)"
    words = [word for word in re.findall(r"\w+", plain_text(question)) if not re.fullmatch(grammar, word)]
    event = "".join(rf"\W+(?:{grammar} )*{word}(?:e?s|e?d|ing)?\b%?" for word in words)
    return re.sub(rf"\b(?:of|that){event}", "of yes", text) if words else text


def _answer_fields(reply: str) -> str:
    """If the reply ends with a JSON object, return the fields that are named as its answer, one a line."""
    with suppress(ValueError, RecursionError):
        fields = json.loads(reply[reply.index("{") :].rstrip("` \r\n"))
        return "\n".join(
            f"{name}: {value}"
            for name, value in fields.items()
            if _is_answer_label(name.lower().replace("_", " "))
        )
    return ""


def _find_figures(text: str) -> list[_Figure]:
    """Return the numbers that could be meant as a probability. A year or a count in the prose is not one."""
    figures = []
    for found in _NUMBER.finditer(text):
        start, end = found.span()
        before, after = text[max(0, start - _CONTEXT_CHARS) : start], text[end : end + _CONTEXT_CHARS]
        figure = _Figure(before, found[0], after)
        is_ratio = re.match(r"\d{1,3}(?: in | out of | to |[/:]|-50\b)", found[0] + after)
        is_a_field = re.search(r"(?:^|[\n:=]) *$", before) and re.match(r"[ .]*(?:\n|$)", after)
        if (
            _LOOKS_LIKE_A_PROBABILITY.fullmatch(found[0])
            or (is_ratio and INEXACT_AFTER.match(after) and not before.endswith("/"))
            or is_a_field
            or _is_answer_label(figure.label)
        ):
            figures.append(figure)
    return figures


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)?", text)


def _is_answer_label(text: str) -> bool:
    """Return whether the text calls something the answer, and says nothing more."""
    words = [word for word in _words(text) if not _NEUTRAL_WORDS.fullmatch(word)]
    return bool(words) and all(map(_ANSWER_WORDS.fullmatch, words))


def _is_given_as_answer(figure: _Figure) -> bool:
    ending = _REMARK.sub("", figure.ending) if figure.has_explicit_label else figure.ending
    if re.search(r"\bthat\W*$", ending):  # The event comes later, as in "that, given the data, it fails".
        return False
    around = f"{figure.label} {_NUMBER.sub('', ending)}"
    is_bare = re.fullmatch(r"\W*(?:about|around|roughly|approximately)?\W*", around)
    return bool(is_bare) or _is_answer_label(around)


def _require_exact(figure: _Figure) -> None:
    if _BOUND_OR_RANGE_BEFORE.search(figure.before) or INEXACT_AFTER.match(figure.after):
        raise ValueError(INEXACT)


def _has_value(figure: _Figure, value: float) -> bool:
    with suppress(ValueError):
        return read_share(figure.number) == value
    return False


def _has_rival(closing: _Figure, value: float, earlier: list[_Figure]) -> bool:
    """Return whether another figure has as good a claim to be the answer, as in a list of scenarios."""
    others = [figure for figure in earlier if not _has_value(figure, value)]
    if not closing.has_explicit_label and any(figure.has_explicit_label for figure in others):
        return True
    if not others or _words(others[-1].label) != _words(closing.label):
        return False
    between = closing.before.rpartition(others[-1].number)[2]
    return re.findall(r"[a-z]+", between) == re.findall(r"[a-z]+", closing.label)


def _may_be_confidence_in_no(figure: _Figure) -> bool:
    """Return whether the figure stands beside a no, as in "It will not happen. 90% likely"."""
    previous = [part for part in _SENTENCE_BREAK.split(figure.before + "0")[:-1] if part.strip()][-1:]
    following = figure.after.strip(" .\n").partition("\n")[0]
    if _ANSWER_OF_NO.search(" ".join([*previous, following])) or _PREDICTS_NO.search(figure.ending):
        return True
    # An explicit label is the form that the prompt asks for, so the reasoning before it does not matter.
    return not figure.has_explicit_label and any(map(_PREDICTS_NO.search, previous))
