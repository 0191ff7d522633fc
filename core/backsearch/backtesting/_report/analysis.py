"""Everything that the page and the summary say about a run and the runs it is compared with."""

import heapq
import statistics
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from backsearch.backtesting._questions import Kind, NotScorableError
from backsearch.backtesting._report.audit import Audit, ReportedRun, audit
from backsearch.backtesting._report.words import Verdict, count_of, number, verdict
from backsearch.backtesting._scores import Comparison, Scores, Standing
from backsearch.backtesting._scoring import (
    Selection,
    compare_runs,
    distinct_names,
    kinds_in,
    rank_runs,
    score_run,
    select,
    shared_forecasts,
)

_DISAGREEMENTS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Entrant:
    """One of the runs in a report."""

    name: str
    run: ReportedRun
    audit: Audit
    selections: dict[str, Selection]
    """By kind, for those that have a cell to score."""

    @property
    def incompleteness(self) -> str:
        failed, missing = len(self.run.failed), len(self.run.missing)
        return f"{count_of(failed, 'cell')} failed and {missing:,} did not run" if failed or missing else ""

    @property
    def doubt(self) -> str:
        """Why its scores cannot be taken at face value, if they cannot."""
        if self.audit.level == "bad":
            return "fails its audit"
        return "is incomplete" if self.incompleteness else ""


class Disagreement(NamedTuple):
    question_id: str
    losses: list[float]
    """Each ranked run's mean score on the question."""


@dataclass(frozen=True)
class Section:
    """The scores on one kind of question."""

    kind: Kind
    selection: Selection
    scores: Scores
    comparisons: list[tuple[Entrant, Comparison]]
    ranked: list[Entrant]
    """The runs in `ranking` and `disagreements`, this one first."""
    ranking: list[Standing]
    disagreements: list[Disagreement]

    @property
    def loss_name(self) -> str:
        return next(iter(self.kind.scores.values()))

    @property
    def verdict(self) -> Verdict:
        baseline, name = self.scores.baseline, self.kind.baseline_name
        if baseline.theirs.loss == 0:
            detail = f"{self.loss_name} {number(self.scores.loss)}; lower is better. The outcomes do not vary"
            return Verdict("even", f"No comparison with {name}.", f"{detail}, so hindsight makes it perfect.")
        return verdict(baseline, name, self.loss_name)

    @property
    def caveats(self) -> list[str]:
        of_comparisons = (caveat for _, comparison in self.comparisons for caveat in comparison.caveats)
        return list(dict.fromkeys([*self.scores.caveats, *of_comparisons]))


@dataclass(frozen=True)
class Analysis:
    ours: Entrant
    rivals: list[Entrant]
    sections: list[Section]


def analyse(run: ReportedRun, against: Sequence[ReportedRun]) -> Analysis:
    """Raises `NotScorableError` for another run that cannot be compared on any kind of question."""
    ours, *rivals = map(_entrant, distinct_names([run, *against]), [run, *against])
    sections = [_section(kind, ours, rivals) for kind in ours.selections]
    compared = {rival.name for section in sections for rival, _ in section.comparisons}
    for rival in rivals:
        if rival.name not in compared:
            raise NotScorableError(
                f"{ours.name} and {rival.name} have no scored question and date in common."
            )
    return Analysis(ours, rivals, sections)


def _entrant(name: str, run: ReportedRun) -> Entrant:
    selections = {}
    for kind in kinds_in(run):
        with suppress(NotScorableError):  # The counts of flags and failures say why.
            selections[kind] = select(run, kind, allow_failed=True)
    return Entrant(name, run, audit(run), selections)


def _section(kind: str, ours: Entrant, rivals: list[Entrant]) -> Section:
    selection = ours.selections[kind]
    comparisons, ranked, ranked_keys = [], [ours], _keys(ours, kind)
    for rival in rivals:
        keys = _keys(rival, kind)
        if keys & _keys(ours, kind):
            comparisons.append((rival, compare_runs(selection, rival.selections[kind])))
        # A run that would leave the ranking with nothing in common is only compared with this one.
        if keys & ranked_keys:
            ranked.append(rival)
            ranked_keys &= keys
    selections = [entrant.selections[kind] for entrant in ranked]
    ranking = rank_runs([entrant.name for entrant in ranked], selections) if comparisons else []
    disagreements = _disagreements(selections) if comparisons else []
    return Section(
        selection.kind, selection, score_run(selection), comparisons, ranked, ranking, disagreements
    )


def _keys(entrant: Entrant, kind: str) -> set[object]:
    forecasts = entrant.selections[kind].forecasts if kind in entrant.selections else []
    return {(each.question.id, each.as_of) for each in forecasts}


def _disagreements(selections: Sequence[Selection]) -> list[Disagreement]:
    losses_of = defaultdict(list)
    for forecasts in zip(*shared_forecasts(selections), strict=True):
        losses_of[forecasts[0].question.id].append([each.score.loss for each in forecasts])
    rows = [
        Disagreement(id, list(map(statistics.fmean, zip(*losses, strict=True))))
        for id, losses in losses_of.items()
    ]
    differing = (row for row in rows if max(row.losses) > min(row.losses))
    return heapq.nlargest(_DISAGREEMENTS_SHOWN, differing, key=lambda row: max(row.losses) - min(row.losses))
