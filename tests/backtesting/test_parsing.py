from datetime import date, timedelta

import pytest

from backsearch import BackSearchError
from backsearch.backtesting import InvalidForecastError, date_range, parse_probability


@pytest.mark.parametrize(
    "reply",
    [
        "70%",
        "0.7",
        " .70\n",
        "0,7",
        "70 percent.",
        "About 70 %",
        "I'd say 70%.",
        "I think there is a 70% chance of a cut.",
        "The probability is 0.7, given inflation of 2.6%.",
        "The probability that the bank cuts in 2026 is about 70%.",
        "I estimate a probability of 0.7 that it happens.",
        "Rates are at 4.25%, and markets give a 60% chance.\n\n**Probability:** 70%",
        "Probability: 70% (0.7)",
        "Probability: 70% - they will not wait.",
        "It has not happened yet.\n0.7",
        "1. Inflation is down.\n2. Jobs are weak.\nFinal answer: 0.7",
        '{"probability": 0.7, "rationale": "not 0.2"}',
        "The inflation forecast: 2.6%. I'd say there is a 70% chance of a cut.",
        "Base rate estimate: 10%\nAfter the news I'd put it at 70%.",
        "<probability>0.7</probability>",
        r"$\boxed{70\%}$",
    ],
)
def test_a_clear_probability_is_read(reply):
    """The usual ways a model states one all read the same."""
    assert parse_probability(reply) == 0.7


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "Likely.",
        "70",
        "170%",
        "-0.7",
        "60-70%",
        "Probability: 60% to 70%",
        "Probability: between 60 and 70%",
        "There is a 60–70% chance.",
        "Probability: <5%",
        "There is less than a 5% chance.",
        "Probability: 1/3",
        "Probability: 1 in 5",
        "Probability: 1e-3",
        "0.3 or 0.7",
        "Markets give a 60% chance, but I'd say 70%.",
        "Probability: 60%\nProbability: 70%",
        "There is a 70% chance that it will not happen.",
        "The probability of no is 0.7.",
        "Inflation is 2.6%, so a cut is likely.",
        "Forecast: 2% growth",
        "Market-implied probability: 60%.\nGiven the news, my final answer is 25%.",
        "Unemployment:\n4.2%\nI'd say 30% chance",
        "Answer: No, with 90% probability.",
        "I predict NO. 85% likely.",
        None,
    ],
)
def test_anything_doubtful_is_refused(reply):
    """Ranges, bounds, rivals, opposites and other figures are errors, never guesses."""
    with pytest.raises(InvalidForecastError):
        parse_probability(reply)


@pytest.mark.parametrize(
    ("arguments", "tz", "expected"),
    [
        (("2026-01-01", "2026-01-15", "1w"), None, "2026-01-01 2026-01-08 2026-01-15"),
        ((date(2026, 1, 1), "2026-01-04", timedelta(days=2)), None, "2026-01-01 2026-01-03"),
        (("2026-01-31", "2026-03-31", "1mo"), None, "2026-01-31 2026-02-28 2026-03-31"),
        (("9999-12-30", "9999-12-31"), None, "9999-12-30 9999-12-31"),
        (("2026-01-01T06:00Z", "2026-01-01", "12h"), None, "2026-01-01T06:00:00Z 2026-01-01T18:00:00Z"),
        (("2026-03-07 09:30", "2026-03-08"), "America/New_York", "2026-03-07T14:30:00Z 2026-03-08T13:30:00Z"),
    ],
)
def test_a_range_includes_its_end_and_follows_the_clock(arguments, tz, expected):
    """Months keep their day where they can, and a local time holds across a clock change."""
    assert list(map(str, date_range(*arguments, tz=tz))) == expected.split()


@pytest.mark.parametrize(
    ("end", "step", "message"),
    [
        ("2025-01-01", 1, "before it starts"),
        ("2026-02-01", 0, "as a step"),
        ("2026-02-01", "1m", "as a step"),
        ("2026-02-01", timedelta(days=-1), "as a step"),
        ("2026-02-01", "6h", "needs a start with a time"),
        ("2926-02-01", 1, "at most 100,000"),
    ],
)
def test_a_senseless_range_is_refused(end, step, message):
    """The error says which part is wrong."""
    with pytest.raises(BackSearchError, match=message):
        date_range("2026-01-01", end, step)
