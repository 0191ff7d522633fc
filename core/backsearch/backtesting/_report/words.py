"""Numbers and comparisons in words."""

from dataclasses import dataclass
from datetime import datetime, time

from backsearch import Cutoff
from backsearch.backtesting._scores import Comparison, Interval

_FEW_GROUPS = 20
_FLOAT_ERROR = 1e-12


@dataclass(frozen=True)
class Verdict:
    """Who won, and then by how much and how surely."""

    tone: str
    headline: str
    detail: str


def verdict(comparison: Comparison, rival: str, score_name: str, *, in_doubt: bool) -> Verdict:
    """A score that is in doubt gets its figures, but neither praise nor a claim to be sure."""
    gap, interval = comparison.difference.loss, comparison.difference.loss_interval
    questions, groups = comparison.difference.questions, comparison.difference.groups
    is_same = max(map(abs, (gap, *(interval or ())))) < _FLOAT_ERROR
    detail = f"{score_name} {number(comparison.ours.loss)} against {number(comparison.theirs.loss)}"
    if is_same:
        detail += ". Lower is better"
    else:
        detail += f": {number(abs(gap))} {'lower' if gap < 0 else 'higher'}, and lower is better"
    if interval and not is_same:
        detail += f". The 95% interval of the difference is {span(interval)}, over {questions:,} questions"
        detail += f" in {groups:,} groups" if groups < questions else ""
    if in_doubt:
        return Verdict("doubted", f"No verdict against {rival}.", f"{detail}.")
    if is_same:
        return Verdict("even", f"The same as {rival}.", f"{detail}.")
    if interval is None:
        only = "Only one was scored." if questions == 1 else "They are all in one group."
        return Verdict("even", f"Too few questions to compare with {rival}.", f"{detail}. {only}")
    if interval[0] <= 0 <= interval[1]:
        headline = f"Not clearly better or worse than {rival}."
        return Verdict("even", headline, f"{detail}. It includes zero, so this may be chance.")
    tone = "better" if gap < 0 else "worse"
    if groups < _FEW_GROUPS:
        return Verdict(
            tone, f"{tone.title()} than {rival}, on few questions.", f"{detail}: too few to be sure."
        )
    return Verdict(tone, f"{tone.title()} than {rival}.", f"{detail}, so this is unlikely to be chance.")


def local_time(instant: datetime, cutoff: Cutoff) -> str:
    """The time in the cutoff's zone, where it can be compared with the cutoff at a glance."""
    local = instant.astimezone(cutoff.local.tzinfo)
    return (
        f"{local.date() if local.time() == time.max else f'{local:%Y-%m-%d %H:%M}'} ({cutoff.zone or 'UTC'})"
    )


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
