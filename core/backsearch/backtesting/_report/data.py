"""What the page's script draws from. Each date, document and tool call is held once, under an index."""

import heapq
import itertools
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from typing import Any, Generic, TypeVar

from backsearch import Cutoff, Evidence, ToolCall
from backsearch.backtesting._cells import LEFT_OUT, MEANINGS, Cell
from backsearch.backtesting._questions.kinds import KINDS, kind_of
from backsearch.backtesting._questions.question import Question
from backsearch.backtesting._report.analysis import Analysis, Entrant, Pair, Section
from backsearch.backtesting._report.audit import is_late
from backsearch.backtesting._report.words import local_time, number
from backsearch.backtesting._scores import Summary
from backsearch.backtesting._scoring import Scored, ensemble_of

Item = TypeVar("Item", bound=Hashable)
Json = dict[str, Any]

_MOVES_SHOWN = 8
_FITS_CHARS = 150
_WORDS_AFTER_FORK = 5
_WORDS_COMPARED = 300


class _Table(Generic[Item]):
    def __init__(self) -> None:
        self.indexes: dict[Item, int] = {}

    def index(self, item: Item) -> int:
        return self.indexes.setdefault(item, len(self.indexes))


class _RunIndex:
    """One run's cells and scored forecasts, by question id and then by date."""

    def __init__(self, entrant: Entrant) -> None:
        self.questions = entrant.run.questions
        self.cells: defaultdict[str, defaultdict[Cutoff, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        for cell in entrant.run.cells:
            self.cells[cell.question_id][cell.as_of].append(cell)
        self.scored: defaultdict[str, dict[Cutoff, Scored]] = defaultdict(dict)
        for selection in entrant.selections.values():
            for each in selection.forecasts:
                self.scored[each.question.id][each.as_of] = each

    def forecast(self, question: Question, cutoff: Cutoff) -> Any:
        scored = self.scored[question.id].get(cutoff)
        return scored.forecast if scored else ensemble_of(question, self.cells[question.id].get(cutoff, []))

    def forecasts(self, question: Question) -> dict[Cutoff, Any]:
        """Return its forecasts of another run's question, or none if the id means something else here."""
        own = self.questions.get(question.id)
        if own is None or (own.text, own.kind, set(own.options)) != (
            question.text,
            question.kind,
            set(question.options),
        ):
            return {}
        return {cutoff: self.forecast(question, cutoff) for cutoff in self.cells[question.id]}

    def mean_loss(self, id: str) -> float | None:
        losses = [each.score.loss for each in self.scored[id].values()]
        return statistics.fmean(losses) if losses else None


class PageData:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._ours, self._rivals = _RunIndex(analysis.ours), list(map(_RunIndex, analysis.rivals))
        self._missing: defaultdict[str, Counter[Cutoff]] = defaultdict(Counter)
        for id, cutoff in analysis.ours.run.missing:
            self._missing[id][cutoff] += 1
        self._dates: _Table[Cutoff] = _Table()
        self._documents: _Table[tuple[Any, ...]] = _Table()
        self._calls: _Table[ToolCall] = _Table()
        questions = self._ours.questions
        self.titles = dict(zip(questions, short_titles([q.text for q in questions.values()]), strict=True))
        self._numbers = {id: number for number, id in enumerate(questions)}

    def link(self, id: str, cutoff: Cutoff | None = None) -> str:
        """The address of a question's detail. Make every link before `as_json` lists the dates."""
        return f"#question-{self._numbers[id]}" + ("" if cutoff is None else f"-{self._dates.index(cutoff)}")

    def pair_key(self, pair: Pair) -> str:
        runs = [self._analysis.ours, *self._analysis.rivals]
        return f"{runs.index(pair.one)}-{runs.index(pair.other)}"

    def as_json(self) -> Json:
        questions = list(map(self._question, self._ours.questions.values()))
        moves = [(number, *move) for number, each in enumerate(questions) for move in each.pop("moves")]
        return {
            "questions": questions,
            "moves": [
                (*move[:3], move[4]) for move in heapq.nlargest(_MOVES_SHOWN, moves, key=lambda move: move[3])
            ],
            "sections": list(map(_section, self._analysis.sections)),
            "rivals": [rival.name for rival in self._analysis.rivals],
            "dates": [(_on_axis(cutoff), cutoff.label) for cutoff in self._dates.indexes],
            "documents": list(self._documents.indexes),
            "pairs": self._pairs(),
            "calls": [(call.name, call.pinning, call.arguments) for call in self._calls.indexes],
            "meanings": MEANINGS,
            "markedFlags": [flag for flag in LEFT_OUT if flag not in self._analysis.unwanted],
        }

    def _pairs(self) -> dict[str, list[tuple[int, str]]]:
        """For each two runs, the questions that they differ on, with both scores, the widest gap first."""
        pairs: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        for section in self._analysis.sections:
            for pair in section.pairs:
                pairs[self.pair_key(pair)] += [
                    (self._numbers[id], f"{number(one)} against {number(other)}")
                    for id, (one, other) in pair.disagreements
                    if id in self._numbers
                ]
        return pairs

    def _question(self, question: Question) -> Json:
        kind, id = kind_of(question), question.id
        cutoffs = sorted({*self._ours.cells[id], *self._missing[id]}, key=lambda cutoff: cutoff.instant)
        forecasts = [self._ours.forecast(question, cutoff) for cutoff in cutoffs]
        scored = [at for at, cutoff in enumerate(cutoffs) if cutoff in self._ours.scored[id]]
        moves = [
            (before, after, size, kind.describe_move(forecasts[before], forecasts[after]))
            for before, after in itertools.pairwise(scored)
            if (size := round(kind.move_size(forecasts[before], forecasts[after]), 9))
        ]
        curves = self._curve_names(question, forecasts)
        seen: set[int] = set()
        loss, recall = self._ours.mean_loss(id), self._analysis.ours.run.recall
        zone = cutoffs[0] if cutoffs else None
        described = {
            "id": id,
            "text": question.text,
            "title": self.titles[id] if self.titles[id] != question.text else None,
            "kind": list(KINDS).index(kind.name),
            "unit": question.unit,
            "tags": question.tags,
            "recall": recall and recall.replies.get(id),
            "outcome": None if question.outcome is None else kind.describe_outcome(question.outcome),
            # A question whose curves are amounts has a line at its outcome, and a band for its outer curves.
            "amounts": None if kind.is_probability else {"outcome": question.outcome},
            "resolvedOn": _moment(question.resolved_on, zone),
            "price": None if question.market_price is None else self._price(question, zone),
            "loss": loss,
            "score": None if loss is None else f"{next(iter(kind.scores.values()))} {number(loss)}",
            "curves": curves,
            "move": max(moves, key=lambda move: move[2], default=None),
            "cells": [
                self._point(question, cutoff, forecast, curves, seen)
                for cutoff, forecast in zip(cutoffs, forecasts, strict=True)
            ],
            "rivals": [self._rival_curve(rival, question, curves) for rival in self._rivals] or None,
        }
        return {**_without_blanks(described), "moves": moves}

    def _curve_names(self, question: Question, forecasts: Iterable[Any]) -> list[str]:
        """The curve that other runs are drawn beside comes first: the outcome's, if it has one."""
        theirs = (forecast for rival in self._rivals for forecast in rival.forecasts(question).values())
        given = [each for each in (*forecasts, *theirs) if each is not None]
        names = kind_of(question).curve_names(given) if given else []
        return sorted(names, key=lambda name: name != question.outcome)

    def _price(self, question: Question, zone: Cutoff | None) -> Json:
        return {
            "y": question.market_price,
            "says": kind_of(question).describe(question.market_price),
            "at": _moment(question.market_price_at, zone),
        }

    def _point(
        self, question: Question, cutoff: Cutoff, forecast: Any, curves: list[str], seen: set[int]
    ) -> Json:
        """One question at one date. `fresh` are the documents that no earlier forecast of it was served."""
        cells = self._ours.cells[question.id].get(cutoff, [])
        samples = [self._sample(question, cell, curves, alone=len(cells) == 1) for cell in cells]
        served = [(sample, at) for sample in samples for at in sample.get("documents", ())]
        fresh = list(dict.fromkeys(at for _, at in served if at not in seen))
        seen.update(at for sample, at in served if "error" not in sample)
        scored = self._ours.scored[question.id].get(cutoff)
        point = {
            **_plotted(question, forecast, curves),
            "score": scored and number(scored.score.loss),
            "missing": self._missing[question.id][cutoff] or None,
        }
        return {"at": self._dates.index(cutoff), "fresh": fresh, "samples": samples, **_without_blanks(point)}

    def _sample(self, question: Question, cell: Cell, curves: list[str], alone: bool) -> Json:
        documents = (self._documents.index(_document(item, cell)) for item in cell.evidence)
        return _without_blanks(
            {
                **({} if alone else {"number": cell.sample, **_plotted(question, cell.forecast, curves)}),
                "error": cell.error,
                "note": cell.reply or cell.rationale,
                "flags": cell.flags,
                "metadata": cell.metadata,
                "calls": list(map(self._calls.index, cell.tool_calls)),
                "unpinned": cell.unpinned_hosts | cell.unpinned_programs | cell.unpinned_files,
                "trustedHosts": cell.trusted_hosts,
                "blockedHosts": cell.blocked_hosts,
                "documents": list(dict.fromkeys(documents)),
            }
        )

    def _rival_curve(self, rival: _RunIndex, question: Question, curves: list[str]) -> Json:
        forecasts = rival.forecasts(question)
        # Scores are of the dates that both runs scored, so that the two can be compared.
        ours, theirs = self._ours.scored[question.id], rival.scored[question.id]
        shared = [
            (ours[at].score.loss, theirs[at].score.loss) for at in forecasts if at in ours and at in theirs
        ]
        means = list(map(statistics.fmean, zip(*shared, strict=True)))
        return {
            "points": [
                (self._dates.index(cutoff), kind_of(question).curve_value(forecast, curves[0]))
                for cutoff, forecast in forecasts.items()
                if forecast is not None
            ],
            "score": f"{number(means[1])} against our {number(means[0])}" if means else "",
        }


def _document(item: Evidence, cell: Cell) -> tuple[str, str, str, str, bool]:
    """Its address, its name, what served it, when it was captured, and whether that is after the cutoff."""
    name = item.title.strip() or item.url or "A result"
    # With no address, only a tool's arguments tell one of its tables from another.
    source = " ".join(filter(None, [item.source, None if item.url else item.query]))
    return item.url, name, source, local_time(item.crawl_date, cell.as_of), is_late(item, cell)


def _moment(moment: date | None, cutoff: Cutoff | None) -> tuple[str, str] | None:
    """A question's date on the axis and in words. A time is shown in the zone of the run's dates."""
    if not isinstance(moment, datetime):
        return None if moment is None else (moment.isoformat(), moment.isoformat())
    in_zone = Cutoff(moment, cutoff.zone if cutoff else None)
    return _on_axis(in_zone), local_time(moment, in_zone)


def _plotted(question: Question, forecast: Any, curves: list[str]) -> Json:
    if forecast is None:
        return {}
    kind = kind_of(question)
    return {"y": [kind.curve_value(forecast, name) for name in curves], "says": kind.describe(forecast)} | (
        {"inFull": kind.describe_in_full(forecast)} if len(curves) > 1 else {}
    )


def _section(section: Section) -> Json:
    scores = section.scores
    return {
        "byDate": _score_curve({_on_axis(cutoff): each for cutoff, each in scores.by_date.items()}),
        "balanced": _score_curve(
            {_on_axis(cutoff): each for cutoff, each in scores.balanced_by_date.items()}
        ),
        "byLeadTime": _score_curve(
            {str(lead).split()[0]: each for lead, each in scores.by_lead_time.items()}
        ),
        "calibration": [vars(each) for each in scores.calibration],
        "calibrationAxes": section.kind.calibration_axes,
        "baseline": section.kind.baseline_name,
    }


def _score_curve(summaries: Mapping[str, Summary]) -> list[Json]:
    return [
        {
            "at": at,
            "n": summary.n,
            "loss": summary.loss,
            "interval": summary.loss_interval,
            "baseline": summary.baseline.theirs.loss,
        }
        for at, summary in summaries.items()
    ]


def _on_axis(cutoff: Cutoff) -> str:
    """The day or the time in the cutoff's own zone, since Plotly knows no zones."""
    local = cutoff.local.replace(tzinfo=None)
    return (local.date() if local.time() == time.max else local).isoformat()


def _without_blanks(values: Json) -> Json:
    return {name: value for name, value in values.items() if value or isinstance(value, int | float)}


def short_titles(texts: Sequence[str]) -> list[str]:
    """Each text, or if it is long, its opening and the places where it parts from texts that began alike."""
    wordings = [text.split()[:_WORDS_COMPARED] for text in texts]
    tree: dict[str, Any] = {}
    for words in wordings:
        node = tree
        for word in words:
            node = node.setdefault(word, {})
    return [_title(words, tree) for words in wordings]


def _title(words: list[str], tree: dict[str, Any]) -> str:
    kept, last_fork = set(range(_WORDS_AFTER_FORK)), 0
    for position, word in enumerate(words):
        if len(tree) > 1:
            kept.update(range(position - 1, position + _WORDS_AFTER_FORK))
            last_fork = position
        tree = tree[word]
    # Spare room goes first to what follows the last fork, which is the question's own, and then to the start.
    room = _FITS_CHARS - sum(len(word) + 1 for position, word in enumerate(words) if position in kept)
    for position in [*range(last_fork, len(words)), *range(last_fork)]:
        if position not in kept and (room := room - len(words[position]) - 1) >= 0:
            kept.add(position)
    # Cutting a word or two saves nothing, and may cut a "not".
    for before, after in itertools.pairwise(sorted(kept)):
        if after - before <= 3:
            kept.update(range(before, after))
    shown = (word[:_FITS_CHARS] if position in kept else "…" for position, word in enumerate(words))
    return re.sub("…( …)+", "…", " ".join(shown))
