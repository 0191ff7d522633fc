"""One forecast: asking for it, reading it from a reply or a return value, and scoring it."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic import BaseModel, Field, create_model

from backsearch import BackSearchError
from backsearch.backtesting._questions.kinds import ForecastScore, ForecastValue, kind_of
from backsearch.backtesting._questions.question import Question, QuestionView

_ANY_BINARY = Question("any", "Yes or no?")


class InvalidForecastError(BackSearchError, ValueError):
    """A reply or a returned value is not a valid forecast for its question."""

    reply: str | None = None
    """The whole reply, if the error came from parsing one."""


class NotScorableError(BackSearchError):
    """No score can be given: cells failed or are missing, or the outcome is unknown or could be seen."""


@dataclass(frozen=True)
class Forecast:
    """A forecast, with what to keep beside it.

    Args:
        probability: The probability of yes. For the other kinds of question, `{option: probability}`
            or `{level: value}`.
        rationale: The reasoning, which the report shows.
        metadata: Anything else to save with the cell, as JSON values.
    """

    probability: ForecastValue
    rationale: str = ""
    metadata: Mapping[str, Any] | None = field(default=None, hash=False)

    @property
    def value(self) -> ForecastValue:
        """The same as `probability`, under a name that suits every kind."""
        return self.probability


def answer_instructions(question: Question | QuestionView) -> str:
    """Text for a prompt that tells a model how to write an answer that `parse_forecast` reads.

    Args:
        question: Its kind decides the form. Its options or unit are named, and never its outcome.
    """
    return kind_of(question).instructions(question)


def forecast_schema(question: Question | QuestionView) -> type[BaseModel]:
    """A Pydantic class for a model's structured output. A forecaster may return an instance as it is.

    Args:
        question: By its kind, `rationale` is followed by `probability`, `probabilities` or `quantiles`.
    """
    kind = kind_of(question)
    annotation, description = kind.schema(question)
    fields: dict[str, Any] = {
        "rationale": (str, Field(description="The reasoning behind the forecast.")),
        kind.answer_field: (annotation, Field(description=description)),
    }
    return create_model("Forecast", __doc__="Your final forecast.", **fields)


def parse_forecast(reply: str, question: Question | QuestionView) -> ForecastValue:
    """Read the forecast in a model's reply, for a question of any kind.

    Args:
        reply: The model's text, best written as `answer_instructions` asks.
        question: What was asked.

    Raises:
        InvalidForecastError: The reply holds no clear, valid forecast. Its `reply` is the whole text.
    """
    if not isinstance(reply, str):
        raise InvalidForecastError(f"A parser takes a reply's text, not {type(reply).__name__}.")
    kind = kind_of(question)
    try:
        return kind.check(kind.parse(reply, question), question)
    except ValueError as reason:
        raise InvalidForecastError(
            f"Cannot read the {kind.answer_field} from {reprlib.repr(reply)}: {reason}. "
            "Put answer_instructions(question) in the prompt to tell the model how to answer.",
            reply=reply,
        ) from None


def parse_probability(reply: str) -> float:
    """Read the probability in a model's reply, such as `"70%"`, `"I'd say 0.7"` or `"Probability: 70%"`.

    Args:
        reply: The model's text. Its closing figure is the answer, and an earlier one is never used instead.

    Raises:
        InvalidForecastError: There is no figure, or the closing one is a range, a bound or a bare `70`, or
            the words around it may make it something else, as in "Prior: 15%" or "a 90% chance of a hold".
    """
    return cast(float, parse_forecast(reply, _ANY_BINARY))


def parse_choice(reply: str, options: Iterable[str]) -> dict[str, float]:
    """Read `{option: probability}` from lines such as `hold: 70%`, a table or a JSON object.

    Args:
        reply: The model's text. If it lists the options more than once, the last list counts.
        options: The question's options.

    Raises:
        InvalidForecastError: The probabilities do not sum to 1, or one is a range or a bound.
    """
    return cast(dict[str, float], parse_forecast(reply, Question("any", "Which?", options=options)))


def parse_quantiles(reply: str, unit: str = "") -> dict[float, float]:
    """Read `{level: value}` from lines such as `P10: 95` or `10th percentile: 95`, or a JSON object.

    Args:
        reply: The model's text. If it lists the percentiles more than once, the last list counts.
        unit: The question's unit. `1.2 million` is refused, unless the unit is millions.

    Raises:
        InvalidForecastError: The quantiles cross or lie all on one side of the median, or one is a range.
    """
    question = Question("any", "How many?", kind="numeric", unit=unit)
    return cast(dict[float, float], parse_forecast(reply, question))


def score_forecast(forecast: object, question: Question) -> ForecastScore:
    """Score one forecast against its question's outcome.

    Args:
        forecast: Anything that a forecaster may return.
        question: A question with an outcome.

    Raises:
        InvalidForecastError: The forecast is not valid for the question.
        NotScorableError: The question has no outcome.
    """
    if getattr(question, "outcome", None) is None:
        raise NotScorableError(f"Question {question.id!r} has no outcome to score against.")
    kind, value = kind_of(question), to_forecast(forecast, question).value
    return replace(kind.score(value, question.outcome), reward=kind.reward(value, question.outcome))


def to_forecast(returned: object, question: Question | QuestionView) -> Forecast:
    """Check what a forecaster returned: a bare forecast, a pair with its rationale, or structured output."""
    value, rationale, metadata = _unpack(returned, question)
    if metadata is not None and not isinstance(metadata, Mapping):
        if isinstance(returned, Forecast):
            raise InvalidForecastError(f"metadata must be a dict, not {type(metadata).__name__}.")
        metadata = None  # In the user's own structured output, the name may mean anything.
    try:
        checked = kind_of(question).check(value, question)
    except ValueError as reason:
        is_text = isinstance(value, str)
        advice = " parse_probability() and parse_forecast() read one from text." if is_text else ""
        raise InvalidForecastError(
            f"The forecaster returned {reprlib.repr(value)}, which is not a forecast: {reason}.{advice}",
            reply=value if is_text else None,
        ) from None
    return Forecast(checked, "" if rationale is None else str(rationale), metadata)


def _unpack(returned: object, question: Question | QuestionView) -> tuple[object, object, Any]:
    if isinstance(returned, tuple) and len(returned) == 2:
        return returned[0], returned[1], None

    def get(name: str) -> Any:
        return returned.get(name) if isinstance(returned, Mapping) else getattr(returned, name, None)

    for name in (kind_of(question).answer_field, "probability"):
        value = get(name)
        if value is not None and not (name in question.options and isinstance(value, int | float)):
            return value, get("rationale"), get("metadata")
    return returned, None, None
