"""Numbers and comparisons in words."""

from dataclasses import dataclass

from backsearch.backtesting._scores import Comparison, Interval

_FEW_QUESTIONS = 20
_FLOAT_ERROR = 1e-12


@dataclass(frozen=True)
class Verdict:
    """Who won, and then by how much and how surely."""

    tone: str
    headline: str
    detail: str


def verdict(comparison: Comparison, rival: str, score_name: str) -> Verdict:
    gap, interval = comparison.difference.loss, comparison.difference.loss_interval
    questions = comparison.difference.questions
    scores = f"{score_name} {number(comparison.ours.loss)} against {number(comparison.theirs.loss)}"
    if max(map(abs, (gap, *(interval or ())))) < _FLOAT_ERROR:
        return Verdict("even", f"The same as {rival}.", f"{scores}. Lower is better.")
    detail = f"{scores}: {number(abs(gap))} {'lower' if gap < 0 else 'higher'}, and lower is better."
    if interval is None:
        return Verdict(
            "even", f"Too few questions to compare with {rival}.", f"{detail} Only one was scored."
        )
    detail += f" The 95% interval of the difference is {span(interval)}, over {questions:,} questions"
    if interval[0] <= 0 <= interval[1]:
        headline = f"Not clearly better or worse than {rival}."
        return Verdict("even", headline, f"{detail}. It includes zero, so this may be chance.")
    tone = "better" if gap < 0 else "worse"
    if questions < _FEW_QUESTIONS:
        return Verdict(
            tone, f"{tone.title()} than {rival}, on few questions.", f"{detail}: too few to be sure."
        )
    return Verdict(tone, f"{tone.title()} than {rival}.", f"{detail}, so this is unlikely to be chance.")


def number(value: float) -> str:
    """A score to three decimals, with fewer if it is large, and more if it would otherwise read as zero."""
    size = abs(value)
    if size < _FLOAT_ERROR:
        return "0.000"
    if size < 0.0005:
        return f"{value:.1g}" if size < 5e-7 else f"{value:.6f}".rstrip("0")
    return f"{value:,.3f}" if size < 10 else f"{value:,.1f}"


def span(interval: Interval | None) -> str:
    return "" if interval is None else f"{number(interval[0])} to {number(interval[1])}"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}{'es' if noun.endswith('ch') else 's'}"
