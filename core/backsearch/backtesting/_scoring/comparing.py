"""Comparing runs on the questions and dates that all of them scored."""

from collections.abc import Sequence

from backsearch.backtesting._errors import NotScorableError
from backsearch.backtesting._questions import Question
from backsearch.backtesting._scoring.bootstrap import columns_of, estimate, minus
from backsearch.backtesting._scoring.scores import Comparison, Standing
from backsearch.backtesting._scoring.selection import ScorableRun, Scored, Selection


def compare_runs(ours: Selection, theirs: Selection) -> Comparison:
    kind = ours.kind
    shared = shared_forecasts([ours, theirs])
    our_columns, their_columns = (columns_of(kind, [each.score for each in run]) for run in shared)
    ids = [each.question.id for each in shared[0]]
    our_score, their_score, gap = estimate(ids, our_columns, their_columns, minus(our_columns, their_columns))
    both = [each for run in shared for each in run]
    caveats = kind.caveats([each.question for each in both], [each.forecast for each in both])
    return Comparison(our_score, their_score, gap, tuple(caveats))


def rank_runs(names: Sequence[str], selections: Sequence[Selection]) -> list[Standing]:
    kind = selections[0].kind
    shared = shared_forecasts(selections)
    order = sorted(range(len(shared)), key=lambda at: sum(each.score.loss for each in shared[at]))
    columns = [columns_of(kind, [each.score for each in shared[at]]) for at in order]
    ids = [each.question.id for each in shared[0]]
    scores = estimate(ids, *columns, *(minus(each, columns[0]) for each in columns))
    return [Standing(names[at], scores[place], scores[len(order) + place]) for place, at in enumerate(order)]


def shared_forecasts(selections: Sequence[Selection]) -> list[list[Scored]]:
    """Each run's forecasts for the questions and dates that all have, in one order."""
    indexes = [{(each.question.id, each.as_of): each for each in run.forecasts} for run in selections]
    keys = [key for key in indexes[0] if all(key in index for index in indexes)]
    if not keys:
        raise NotScorableError("The runs have no scored question and date in common.")
    for id, cutoff in dict(keys).items():
        if len({_identity(index[id, cutoff].question) for index in indexes}) > 1:
            raise NotScorableError(f"The runs differ on the text, options or outcome of question {id!r}.")
    return [[index[key] for key in keys] for index in indexes]


def distinct_names(runs: Sequence[ScorableRun]) -> list[str]:
    """The runs' names. One function is often run with two prompts, so a shared name gets its folder too."""
    spellings = [
        (run.name, f"{run.name} ({run.folder.name})", f"{run.name} ({run.folder})", f"{run.name} ({number})")
        for number, run in enumerate(runs, start=1)
    ]
    return [
        next((name for name in own if sum(name in each for each in spellings) == 1), own[-1])
        for own in spellings
    ]


def _identity(question: Question) -> object:
    return question.text, frozenset(question.options), question.unit, question.outcome
