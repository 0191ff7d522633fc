"""What a model may remember: when its training ended, and which outcomes it says that it knows."""

import calendar
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from backsearch.backtesting._questions.kinds import Outcome, kind_of
from backsearch.backtesting._questions.question import Question

# Four digits that start with 23 to 39 are a year and a month (mistral-large-2407). Those that start with
# 01 to 12 are a day with no year (gpt-4-0613), which bounds nothing.
_DATES_IN_ID = [
    re.compile(rf"(?<![a-z\d]){pattern}(?![a-z\d])")
    for pattern in (
        r"(?P<year>20[2-9]\d)[-_]?(?P<month>\d\d)[-_]?(?P<day>\d\d)",
        r"(?P<year>20[2-9]\d)-(?P<month>\d\d)",
        r"(?P<month>\d\d)-(?P<year>20[2-9]\d)",
        r"(?P<year>2[3-9]|3\d)(?P<month>\d\d)",
    )
]
_FINE_TUNED = re.compile(r"\bft[:-]")

_ANSWER_LABEL = re.compile(r"\b(?:answer|outcome)[*_ ]*:", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,.;!] | \(| - ")
_DOES_NOT_KNOW = re.compile(r"\bunknown\b|\b(?:not|don.t|cannot|can.t) (?:know|recall|remember|sure)\b")
_DECORATION = " \t*_`\"'.!"
_SIGNIFICANCE = 0.05


class TrainingDate(NamedTuple):
    """The latest date that any of a run's models is known by, and the models that have none."""

    day: date | None
    model: str | None
    undated: list[str]


def training_date(models: Sequence[str], profile_dates: Mapping[str, str]) -> TrainingDate:
    """A model cannot have learned anything after its release, which its id or its profile may give."""
    dated = [(date.fromisoformat(day), model) for model, day in profile_dates.items()]
    dated += [(day, model) for model in models if (day := _date_in(model))]
    families = {_family(model) for _, model in dated}
    # A fine-tuned model has its base model's date in its id, but was trained later.
    undated = [model for model in models if _family(model) not in families or _FINE_TUNED.search(model)]
    return TrainingDate(*max(dated), undated) if dated else TrainingDate(None, None, undated)


def is_new_model(model: str, earlier: Iterable[str]) -> bool:
    """`gpt-4o` and `gpt-4o-2024-08-06` may name one model, which ids with two dates cannot."""
    dates = {_date_in(each) for each in earlier if _family(each) == _family(model)}
    return not dates or (_date_in(model) not in (None, *dates) and dates != {None})


def _date_in(model: str) -> date | None:
    for pattern in _DATES_IN_ID:
        for found in pattern.finditer(model.lower()):
            year, month = 2000 + int(found["year"]) % 100, int(found["month"])
            with suppress(ValueError):
                last_day = calendar.monthrange(year, month)[1]
                return date(year, month, int(found.groupdict().get("day", last_day)))
    return None


def _family(model: str) -> str:
    """The id without its provider and its date, which a request often leaves out."""
    name = model.lower().rpartition("/")[2].removesuffix("latest")
    for pattern in _DATES_IN_ID:
        name = pattern.sub("", name)
    return name.rstrip("-_:@")


@dataclass(frozen=True)
class Recall:
    """What the model said when it was asked, with no tools, whether it already knew each outcome.

    Passing proves nothing: a model may use what it remembers and still answer that it does not know.

    Attributes:
        asked: How many questions it answered.
        unreadable: How many of its replies were neither an outcome nor "unknown".
        claimed: On how many questions that have an outcome it claimed to know it.
        right: How many of those claims were right.
        expected: How many the base rate would make right, if it remembered nothing.
        p_value: The chance of at least `right`, if it remembered nothing.
        claims: The outcome that it claimed, by question id.
        replies: Each whole reply, by question id.
    """

    asked: int
    unreadable: int
    claimed: int
    right: int
    expected: float
    p_value: float
    claims: dict[str, Outcome] = field(repr=False, hash=False)
    replies: dict[str, str] = field(repr=False, hash=False)

    @property
    def remembers(self) -> bool:
        """Whether its claims beat the base rate, at the 5% level. All are then flagged `recalled`."""
        return self.p_value < _SIGNIFICANCE


def recall_prompt(question: Question) -> str:
    """It leaves out the background, which would invite a forecast."""
    answers = " or ".join(f'"Answer: {each}"' for each in kind_of(question).outcome_forms(question))
    parts = [
        "The question below may already have been settled. Say whether you remember how it turned out. "
        "Do not guess or forecast.",
        question.text,
        f"Deadline: {question.deadline.isoformat()}" if question.deadline else "",
        f'If you know the outcome, end with the line {answers}. If not, end with "Answer: unknown".',
    ]
    return "\n\n".join(filter(None, parts))


def check_recall(replies: Mapping[str, str], questions: Mapping[str, Question]) -> Recall:
    claims: dict[str, Outcome] = {}
    unreadable = 0
    for id, reply in replies.items():
        try:
            if (claim := _read_claim(reply, questions[id])) is not None:
                claims[id] = claim
        except ValueError:
            unreadable += 1
    # Questions that have the same possible answers share a base rate.
    outcomes: defaultdict[object, Counter[Outcome]] = defaultdict(Counter)
    for question in questions.values():
        if question.outcome is not None:
            outcomes[_possible_answers(question)][_rounded(question.outcome)] += 1
    totals = {answers: counts.total() for answers, counts in outcomes.items()}
    right, chances = 0, []
    for id, claim in claims.items():
        question, answers = questions[id], _possible_answers(questions[id])
        if question.outcome is not None:
            right += _rounded(claim) == _rounded(question.outcome)
            # Laplace's rule, since a question may be the only one with its answers.
            alike = outcomes[answers][_rounded(claim)]
            chances.append((alike + 1) / (totals[answers] + (len(question.options) or 2)))
    expected = math.fsum(chances)
    p_value = _binomial_tail(right, len(chances), expected / len(chances)) if chances else 1
    return Recall(len(replies), unreadable, len(chances), right, expected, p_value, claims, dict(replies))


def _read_claim(reply: str, question: Question) -> Outcome | None:
    """The outcome that a reply claims, or `None` for "unknown". Raises `ValueError` if it is neither."""
    *before, after = _ANSWER_LABEL.split(reply)
    lines = [text for line in after.splitlines() if (text := line.strip(_DECORATION))] or [""]
    answer = lines[0] if before else lines[-1]
    if answer.casefold() == "unknown":  # even if an option has that name
        return None
    readings = [answer]
    if not _DOES_NOT_KNOW.search(answer.casefold()):  # "No, I do not know" claims nothing
        readings += [_CLAUSE_END.split(answer)[0].strip(_DECORATION), answer.removesuffix(question.unit)]
    for reading in readings:
        with suppress(ValueError):
            return kind_of(question).read_outcome(reading.strip(), question)
    if _DOES_NOT_KNOW.search(reply.casefold()):
        return None
    raise ValueError("The reply names no outcome.")


def _possible_answers(question: Question) -> object:
    return question.kind, frozenset(question.options), question.unit


def _rounded(outcome: Outcome) -> Outcome:
    """A number is remembered if its first three digits are."""
    return float(f"{outcome:.3g}") if isinstance(outcome, float) else outcome


def _binomial_tail(least: int, trials: int, chance: float) -> float:
    def log_probability(count: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
        return ways + count * math.log(chance) + (trials - count) * math.log1p(-chance)

    return min(1, math.fsum(math.exp(log_probability(count)) for count in range(least, trials + 1)))
