from datetime import date, timedelta

import pytest

from backsearch import BackSearchError, Cutoff
from backsearch.backtesting import (
    InvalidForecastError,
    Question,
    date_range,
    parse_choice,
    parse_forecast,
    parse_probability,
    parse_quantiles,
)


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
        "I think there is a 70% chance.",
        "The probability is 0.7, given the fall in inflation.",
        "### Base rate\nPrior probability: 15%\n\n### Update\nThe unions have accepted.\n\nFinal: 70%",
        "Prior: 15%, final: 70%",
        "Probability: 15%\nThen the news came.\n### Final forecast\n**70%**",
        "Prior: 15%\nPosterior: 70%",
        "Bottom line: ~70%",
        "Final call: 70%",
        "<think>Maybe 20%</think>\n70%",
        "Probability: 70%\nSee news.example/2026/01/15",
        "P(YES) = 0.7",
        "| Prior | 15% |\n| Final | 70% |",
        "Probability: 0.7 (70%)",
        "Probability: 70%\n\nThe bank meets on 18 June 2026, and 5 members lean this way.",
        "Probability: 70%\n\nThat 70% allows for a surprise.",
        'Here it is:\n```json\n{"final_probability": 0.7, "confidence": 0.9}\n```',
        "Market-implied probability: 60%.\nGiven the news, my final answer is 70%.",
        "After weighing the evidence, I estimate a 70% probability.",
        "If it were settled today, the answer is No.\nProbability: 70%",
        "The answer is No.\nProbability: 70%",
        "I estimate a probability of 0.7 that it happens.",
        "Rates are at 4.25%, and markets give a 60% chance.\n\n**Probability:** 70%",
        "Probability: 70% (0.7)",
        "Probability: 70% - they are in a hurry.",
        "It has not happened yet.\n0.7",
        "1. Inflation is down.\n2. Jobs are weak.\nFinal answer: 0.7",
        '{"probability": 0.7, "rationale": "not 0.2"}',
        "The inflation forecast: 2.6%. I'd say there is a 70% chance.",
        "Base rate estimate: 10%\nNow I'd put it at 70%.",
        "<probability>0.7</probability>",
        r"$\boxed{70\%}$",
        "1. The base rate is high. Probability: about 60%\n2. The news adds to it.\n\nProbability: 70%",
        "Probability: about 60%\nProbability: 70%",
        "Probability: 50-60%\nThen the minutes came out.\n**Probability: 70%**",
        "First the base rate. Probability: about 60%. Then the news. Probability: 70%",
        "Probability: 60%\nFinal probability: 70%",
        "4. Initial probability: 0.6\n5. That seems too low.\n6. *0.7*",
        "They will not wait.\nProbability: 70%",
        "If the bank holds, this resolves no. There is a risk that it will not happen.\nProbability: 70%",
        "If the vote is put off, the answer is no. A delay looks remote.\n\nProbability: 70%",
        "Under the status quo the answer is no, but talks are advanced.\nProbability: 70%",
        "Bank failure is the likeliest end.\nProbability: 70%",
        "There is a 30% chance of failure.\nProbability: 70%",
        "It will not happen unless jobs weaken, and they have.\nProbability: 70%",
        "There is a 30% chance of a hold.\nProbability: 70%",
        "The probability remains at 70%.",
        "I maintain a 70% chance.",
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
        "Unemployment:\n4.2%",
        "### Base rate\n15%",
        "Prior probability: 15%",
        "P(~yes) = 0.9",
        "Inflation is given to one decimal (e.g. 2.9%).",
        "Polls have North ahead, 52% vs. 48%.",
        "On the risk of failure: probability: 70%",
        "I expect a hold in March, probability: 70%",
        "If they meet, I'd say 70%.",
        "It is at 4.25%.",
        "Probability: 10% (of a hold)",
        "Probability: 70% ± 5%",
        "Probability: 90% - it will not happen",
        "Answer: No, with 90% probability.",
        "I predict NO. 85% likely.",
        "I think it will not happen (90% likely).",
        "It won't happen, 90% chance.",
        "It will not happen. 90% likely.",
        "I doubt it - probability: 90%",
        "A cut is unlikely, and I'd put it at 90%.",
        "There will be no cut (90% likely).",
        "It will not happen.\n\n90%",
        "I think it cannot happen (90% likely).",
        "It isn't going to happen. 90% likely.",
        "Outcome: No\nProbability: 90%",
        "Probability: 90%\nAnswer: No",
        '{"probability": 0.9, "answer": "no"}',
        "Probability: 90% (No)",
        "Probability: 90%, that it won't happen",
        "90% chance, it won't happen",
        "90% chance nothing happens",
        "90% chance of failure",
        "I see a 10% chance of the bill being rejected.",
        "Probability of failure: 90%",
        "90% chance of a hold",
        "The probability of a pause is 90%.",
        "A delay is 90% likely.",
        "90% chance the bank holds",
        "Failure has a 90% chance of happening.",
        "A hold has a 90% chance.",
        "The status quo has a probability of 90%.",
        "They are 90% likely to keep rates steady.",
        "I expect a hold (90% likely).",
        "Probability: 90% that they stand pat",
        "There is a 90% chance that she loses.",
        "Probability: 90% chance of failure",
        "There is a 90% chance that rates stay unchanged.",
        "If they meet, it may pass\nOutcome: No\nProbability: 90%",
        "There's a 90% chance the bank cannot cut.",
        "There is a 90% chance the U.S. will not cut.",
        "There is a 10% chance that, given the data, it will not happen.",
        "The probability that it does not exceed 1,000 is 90%.",
        "The probability of no (a hold) is 90%",
        "Probability: 60%. Probability: 70%",
        "1. 30%\n2. 70%",
        "Probability: 70%\nAs for inflation\nForecast: 2.6%",
        "Markets give a 60% chance.\nProbability: <1%",
        None,
    ],
)
def test_anything_doubtful_is_refused(reply):
    """Ranges, bounds, rivals, opposites and other figures are errors, never guesses."""
    with pytest.raises(InvalidForecastError):
        parse_probability(reply)


@pytest.mark.parametrize("reply", ["<1%", "Probability: <1%", "It is under 1%, surely", "Answer: ≥ 99%"])
def test_a_bound_is_refused_as_a_bound(reply):
    with pytest.raises(InvalidForecastError, match="a bound"):
        parse_probability(reply)


@pytest.mark.parametrize(
    "ending",
    [
        "Final: 55",
        "Final: 50-60%",
        "Final: <1%",
        "Final: even odds",
        "Forecast (0-100): 55",
        "I would go with 55.",
        "That makes it roughly 1 in 3.",
        "That makes it fifty-five percent.",
        "That lifts it to 55%.",
        "Confidence: 80%",
        "Probability of no: 45%",
    ],
)
def test_an_earlier_figure_never_stands_in_for_the_closing_one(ending):
    with pytest.raises(InvalidForecastError):
        parse_probability(f"Probability: 15%\nThe unions have since accepted the offer.\n{ending}")


@pytest.mark.parametrize(
    ("question", "same", "other"),
    [
        ("Will North beat South?", "that North beats South", "that South beats North"),
        ("Will the bank cut in June?", "that the bank will cut in June", "that the bank will cut"),
        ("Will the bank avoid failure?", "of this happening", "of failure"),
        ("Will inflation exceed 3%?", "that inflation exceeds 3%", "that inflation exceeds 3.5%"),
        ("Will North win?", "that North wins", "that North wins by a wide margin"),
        ("Will it rain?", "of rain", "of sunshine"),
    ],
)
@pytest.mark.parametrize("form", ["I see a 90% chance {}.", "The probability {} is about 90%."])
def test_an_event_that_is_named_must_be_the_whole_question(question, same, other, form):
    asked = Question("q", question)
    assert parse_forecast(form.format(same), asked) == 0.9
    with pytest.raises(InvalidForecastError, match="something else"):
        parse_forecast(form.format(other), asked)
    assert parse_forecast(f"{form.format(other)}\nProbability: 10%", asked) == 0.1


@pytest.mark.parametrize(
    "reply",
    [
        "There is a 70% chance.",
        "I'd put it at 70%.",
        "70% likely overall",
        "I'd say 70% chance at this point.",
        "I see a 70% chance based on higher unemployment.",
        "Probability: 70% that it happens",
        "There is a 70% chance that this question resolves positively.",
        "The chance that it does is roughly 70%.",
        "The probability has risen to 70% given the news. So a 70% chance in my view.",
    ],
)
def test_a_probability_that_names_no_event_is_of_yes(reply):
    assert parse_forecast(reply, Question("q", "Will the bank cut?")) == 0.7


def test_a_low_figure_agrees_with_a_denial():
    assert parse_probability("I think it will not happen. 10% likely.") == 0.1
    assert parse_probability("Answer: No\nProbability: 10% (very unlikely)") == 0.1


@pytest.mark.parametrize("scale", [" millions", " mil", "bln", "MM", " crore", " bps", " x 10^6", "*10^6"])
def test_a_quantile_on_another_scale_is_refused(scale):
    with pytest.raises(InvalidForecastError, match="in full"):
        parse_quantiles(f"P10: 1.2{scale}\nP90: 2{scale}", "percent")


def test_a_quantile_may_repeat_the_unit():
    assert parse_quantiles("P10: 25 bps\nP90: 50 bps", "basis points (bps)") == {0.1: 25, 0.9: 50}


def test_the_error_keeps_the_whole_reply():
    reply = "I cannot say. " * 500
    with pytest.raises(InvalidForecastError) as caught:
        parse_probability(reply)
    assert caught.value.reply == reply
    assert len(str(caught.value)) < 300


OPTIONS = ["Cut", "Cut by 0.5% or more", "None"]


@pytest.mark.parametrize(
    "reply",
    [
        "Cut: 60%\nCut by 0.5% or more: 10%\nNone: 30%",
        "Inflation: 2.6%\n\n- **none**: 0.3\n- **cut**: 0.6\n- **cut by 0.5% or more**: 0.1\nConfidence: 80%",
        "(a) Cut: about 60% (the favourite)\n(b) Cut by 0.5% or more: 10%\n(c) None: 30%",
        "| Option | P |\n|---|---|\n| Cut | 60% |\n| Cut by 0.5% or more | 10% |\n| None | 30% |",
        '```json\n{"probabilities": {"Cut": 0.6, "Cut by 0.5% or more": 0.1, "None": 0.3}}\n```',
        "Draft:\nCut: 40%\nCut by 0.5% or more: 20%\nNone: 40%\n"
        "Final: Cut = 60%, Cut by 0.5% or more = 10%, None = 30%.",
    ],
)
def test_probabilities_of_options_are_read(reply):
    assert parse_choice(reply, OPTIONS) == dict(zip(OPTIONS, [0.6, 0.1, 0.3], strict=True))


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("They will cut.", "no option"),
        ("Cut: 60%\nNone: 30%", "sum to 0.9"),
        ("Cut: 60%\nNone: 30%\nHike: 10%", "'hike' is not one of the options"),
        ("Cut: 60-70%\nNone: 30%", "a range"),
        ("Cut: 99%\nNone: <1%", "a bound"),
        ("Cut: 60\nNone: 40", "from 0 to 1"),
    ],
)
def test_doubtful_probabilities_of_options_are_refused(reply, reason):
    with pytest.raises(InvalidForecastError, match=reason):
        parse_choice(reply, OPTIONS)


@pytest.mark.parametrize(
    "reply",
    [
        "P10: -5\nP50: 900.5\nP90: 1200",
        "Was: 700\n- **10th percentile**: −5 cases\n- **Median**: $900.50\n- **90th percentile**: 1,200.",
        "Percentile 10: -5\nPercentile 50: 900.5\nPercentile 90: 1.2e3\n\nMedian: 900.5",
        '{"0.1": -5, "0.5": 900.5, "0.9": 1200}',
        '{"0.1":-5,"0.5":900.5,"0.9":1200}',
        "P10: 1, P50: 2, P90: 3\nOn reflection:\n10%: -5, 50%: 900.5, 90%: 1,200",
    ],
)
def test_quantiles_are_read(reply):
    assert parse_quantiles(reply) == {0.1: -5, 0.5: 900.5, 0.9: 1200}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("About 900.", "both sides"),
        ("P10: 5\nP20: 6", "both sides"),
        ("P10: 9\nP90: 5", "cross"),
        ("P10: 5-6\nP90: 9", "a range"),
        ("P10: 900\nP90: 1.2 million", "in full"),
        ("P10: 4,25\nP90: 4,75", "decimal comma"),
        ("P10: 1 200\nP90: 1 900", "separators"),
    ],
)
def test_doubtful_quantiles_are_refused(reply, reason):
    with pytest.raises(InvalidForecastError, match=reason):
        parse_quantiles(reply)


def test_a_multiplier_that_is_the_unit_is_read():
    assert parse_quantiles("P10: 1 million\nP90: 2 million", "millions of barrels") == {0.1: 1, 0.9: 2}


@pytest.mark.parametrize(
    ("arguments", "tz", "expected"),
    [
        (("2026-01-01", "2026-01-15", "1w"), None, "2026-01-01 2026-01-08 2026-01-15"),
        ((date(2026, 1, 1), "2026-01-04", timedelta(days=2)), None, "2026-01-01 2026-01-03"),
        (("2026-01-31", "2026-03-31", "1mo"), None, "2026-01-31 2026-02-28 2026-03-31"),
        (("2026-01-01", "2026-01-06", "1bd"), None, "2026-01-01 2026-01-02 2026-01-05 2026-01-06"),
        (("2026-01-04", "2026-01-13", "3bd"), None, "2026-01-05 2026-01-08 2026-01-13"),
        (("2026-01-03", "2026-01-04", "1bd"), None, ""),
        (
            ("2026-01-02 08:00", "2026-01-05", "1bd"),
            "Asia/Tokyo",
            "2026-01-01T23:00:00Z 2026-01-04T23:00:00Z",
        ),
        (
            (Cutoff.parse("2026-01-02 20:00", tz="America/Los_Angeles"), "2026-01-05", "1bd"),
            None,
            "2026-01-03T04:00:00Z 2026-01-06T04:00:00Z",
        ),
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
        pytest.param("2926-02-01", 1, "at most 100,000", marks=pytest.mark.full_size),
    ],
)
def test_a_senseless_range_is_refused(end, step, message):
    """The error says which part is wrong."""
    with pytest.raises(BackSearchError, match=message):
        date_range("2026-01-01", end, step)


def test_a_final_list_of_quantiles_takes_no_level_from_a_draft():
    final = "Final answer:\nP10: 4\nP50: 8\nP90: 11"
    assert parse_quantiles(f"P10: 5\nP50: 9\nP90: 12\n{final}") == {0.1: 4, 0.5: 8, 0.9: 11}
    assert parse_quantiles(f"P5: 3\nP50: 9\nP95: 20\n{final}") == {0.1: 4, 0.5: 8, 0.9: 11}
    with pytest.raises(ValueError, match="where a draft"):
        parse_quantiles("P5: 3\nP50: 9\nP95: 20\nP10: 4\nP50: 8\nP90: 11")


LIST = "P10: 48\nP20: 49\nP40: 51\nP60: 58\nP90: 66"


@pytest.mark.parametrize(
    "reply",
    [
        f"Outside view: median = 52.\nI then moved up a little.\n\n{LIST}",
        f"Outside view: median = 52.\n{LIST}",
        f"Median: 52 is where I started from.\n{LIST}",
        f"Checklist:\n3. Median = 70 k; this fits the trend.\n\nDistribution:\n{LIST}",
        f"- P5: 40 would be a shock.\n\nDistribution:\n{LIST}",
        f"Last year (median: 50-55) was calm.\n```\n{LIST}\n```",
        f"{LIST}\n\nImplied by these: median = 54.",
        f"{LIST}\n\nSo the band is wide (P10: 48, P90: 66).",
        f"Final answer: {LIST}",
        "Outside view: median = 52. Final: " + LIST.replace("\n", ", "),
        "Prior: median = 52\nMy list:\n" + LIST.replace("\n", "\n  This allows for a late report.\n"),
        LIST.replace("\n", " cases, if reports come in on time\n\n"),
        LIST.replace("P60", "Upper half:\nP60"),
        "\n".join(reversed(LIST.splitlines())),
    ],
)
def test_only_the_closing_list_of_quantiles_is_the_answer(reply):
    assert parse_quantiles(reply, "cases") == {0.1: 48, 0.2: 49, 0.4: 51, 0.6: 58, 0.9: 66}


@pytest.mark.parametrize(
    "ending", ["On reflection: P90: 80", "Final:\nP10: 50\nP20: 52", "Final:\nP1: 4\nP5: 9"]
)
def test_a_list_that_is_changed_or_begun_again_is_refused(ending):
    with pytest.raises(InvalidForecastError, match="changes its list"):
        parse_quantiles(f"{LIST}\n\n{ending}")


@pytest.mark.parametrize(
    "reply",
    [
        "Markets say: none: 5%.\nI differ.\nCut: 60%\nCut by 0.5% or more: 40%",
        "Draft:\nNone: 100%\nFinal:\nCut: 60%\nCut by 0.5% or more: 40%",
        "Cut by 0.5% or more: 40%\n  Jobs are weak.\nCut: 60%\n  It is the favourite.",
        "Cut: 60%\nCut by 0.5% or more: 40%\n\nSo the favourite is plain: cut: 60%.",
        "Final: Cut: 60%\nCut by 0.5% or more: 40%",
    ],
)
def test_only_the_closing_list_of_options_is_the_answer(reply):
    assert parse_choice(reply, OPTIONS) == dict(zip(OPTIONS, [0.6, 0.4, 0], strict=True))


def test_a_short_list_of_options_is_not_made_up_from_the_prose():
    with pytest.raises(InvalidForecastError, match=r"sum to 0\.95"):
        parse_choice("Markets say: none: 5%.\nI differ.\nCut: 60%\nCut by 0.5% or more: 35%", OPTIONS)
