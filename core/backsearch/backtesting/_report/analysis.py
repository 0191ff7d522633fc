"""Everything that the page and the summary say about a run and the runs it is compared with."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from backsearch.backtesting._cells import LEFT_OUT, Flag
from backsearch.backtesting._questions.forecast import NotScorableError
from backsearch.backtesting._questions.kinds import Kind
from backsearch.backtesting._report.audit import Audit, audit
from backsearch.backtesting._report.words import Verdict, number, verdict
from backsearch.backtesting._saved_run import SavedRun
from backsearch.backtesting._scores import Comparison, Scores, Standing
from backsearch.backtesting._scoring import (
    Selection,
    compare_runs,
    distinct_names,
    rank_runs,
    score_run,
    select,
    shared_forecasts,
)


@dataclass(frozen=True, eq=False)
class Entrant:
    """One of the runs in a report."""

    name: str
    run: SavedRun
    audit: Audit
    selections: dict[str, Selection]
    """By kind, for those that have a cell to score."""
    cells_scored: int


class Disagreement(NamedTuple):
    question_id: str
    losses: list[float]
    """Each of two runs' mean score on the question, over the dates that both scored."""


@dataclass(frozen=True)
class Pair:
    """Two runs on one kind of question, on the questions and dates that both scored."""

    one: Entrant
    other: Entrant
    comparison: Comparison
    disagreements: list[Disagreement]
    """Every question that they differ on, the widest gap first."""


@dataclass(frozen=True)
class Section:
    """The scores on one kind of question."""

    ours: Entrant
    kind: Kind
    scores: Scores
    pairs: list[Pair]
    ranked: list[Entrant]
    """The runs in `ranking`, this one first."""
    ranking: list[Standing]

    @property
    def loss_name(self) -> str:
        return next(iter(self.kind.scores.values()))

    @property
    def own_pairs(self) -> list[Pair]:
        return [pair for pair in self.pairs if pair.one is self.ours]

    @property
    def verdicts(self) -> list[Verdict]:
        """Against the baseline, and the market if there is one."""
        baseline, name, in_doubt = self.scores.baseline, self.kind.baseline_name, bool(self.ours.audit.doubts)
        if baseline.theirs.loss == 0:
            detail = (
                f"{self.loss_name} {number(self.scores.loss)}; lower is better. That baseline is taken from "
                "the outcomes, which are all the same, so nothing could beat it."
            )
            verdicts = [Verdict("doubted" if in_doubt else "even", f"No comparison with {name}.", detail)]
        else:
            verdicts = [verdict(baseline, name, self.loss_name, in_doubt=in_doubt)]
        if market := self.scores.market:
            name = "the market's earlier prices" if market.caveats else "the market"
            said = verdict(market, name, self.loss_name, in_doubt=in_doubt)
            age = market.caveats or ["The market's prices are less than a day older than the forecasts."]
            verdicts.append(replace(said, detail=" ".join([said.detail, *age])))
        return verdicts

    def verdict_on(self, pair: Pair) -> Verdict:
        doubted = [entrant for entrant in (pair.one, pair.other) if entrant.audit.doubts]
        said = verdict(pair.comparison, pair.other.name, self.loss_name, in_doubt=bool(doubted))
        reasons = (
            f"In {each.name}, {each.audit.doubts[0].doubt}." for each in doubted if each is not self.ours
        )
        return replace(said, detail=" ".join([said.detail, *reasons]))

    @property
    def caveats(self) -> list[str]:
        of_comparisons = (caveat for pair in self.own_pairs for caveat in pair.comparison.caveats)
        return list(dict.fromkeys([*self.scores.caveats, *of_comparisons]))


@dataclass(frozen=True)
class Analysis:
    ours: Entrant
    rivals: list[Entrant]
    sections: list[Section]
    unwanted: Collection[Flag]
    """The flags whose cells are not scored."""


def analyse(run: SavedRun, against: Sequence[SavedRun], unwanted: Collection[Flag]) -> Analysis:
    """Raises `NotScorableError` for another run that cannot be compared on any kind of question."""
    runs = [run, *against]
    ours, *rivals = (_entrant(*named, unwanted) for named in zip(distinct_names(runs), runs, strict=True))
    sections = [_section(kind, ours, rivals) for kind in ours.selections]
    compared = {pair.other.name for section in sections for pair in section.own_pairs}
    for rival in rivals:
        if rival.name not in compared:
            counts = ours.run.flag_counts | rival.run.flag_counts
            flags = [flag for flag in LEFT_OUT if flag in counts and flag in unwanted]
            way_out = f" Cells were left out that include={flags} would score." if flags else ""
            raise NotScorableError(
                f"{ours.name} and {rival.name} have no scored question and date in common.{way_out}"
            )
    return Analysis(ours, rivals, sections, unwanted)


def _entrant(name: str, run: SavedRun, unwanted: Collection[Flag]) -> Entrant:
    selections = {}
    for kind in run.kinds:
        with suppress(NotScorableError):  # The counts of flags and failures say why.
            selections[kind] = select(run, kind, True, unwanted)
    scored = [cell for part in selections.values() for each in part.forecasts for cell in each.samples]
    return Entrant(name, run, audit(run, scored), selections, len(scored))


def _section(kind: str, ours: Entrant, rivals: list[Entrant]) -> Section:
    keys = {entrant: _keys(entrant, kind) for entrant in (ours, *rivals)}
    pairs = [_pair(kind, ours, rival) for rival in rivals if keys[ours] & keys[rival]]
    for one, other in itertools.combinations(rivals, 2):
        if keys[one] & keys[other]:
            with suppress(NotScorableError):  # They disagree on a question that this run does not have.
                pairs.append(_pair(kind, one, other))
    ranked, ranked_keys = [ours], keys[ours]
    for rival in rivals:
        # A run that would leave the ranking with nothing in common is only compared in pairs.
        if in_common := keys[rival] & ranked_keys:
            ranked.append(rival)
            ranked_keys = in_common
    selections = [entrant.selections[kind] for entrant in ranked]
    ranking = rank_runs([entrant.name for entrant in ranked], selections) if len(ranked) > 1 else []
    return Section(ours, selections[0].kind, score_run(selections[0]), pairs, ranked, ranking)


def _keys(entrant: Entrant, kind: str) -> set[object]:
    forecasts = entrant.selections[kind].forecasts if kind in entrant.selections else []
    return {(each.question.id, each.as_of) for each in forecasts}


def _pair(kind: str, one: Entrant, other: Entrant) -> Pair:
    selections = one.selections[kind], other.selections[kind]
    losses_of = defaultdict(list)
    for forecasts in zip(*shared_forecasts(selections), strict=True):
        losses_of[forecasts[0].question.id].append([each.score.loss for each in forecasts])
    rows = [
        Disagreement(id, list(map(statistics.fmean, zip(*losses, strict=True))))
        for id, losses in losses_of.items()
    ]
    differing = [row for row in rows if max(row.losses) > min(row.losses)]
    differing.sort(key=lambda row: min(row.losses) - max(row.losses))
    return Pair(one, other, compare_runs(*selections), differing)
