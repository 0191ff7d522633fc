"""Scoring whole runs: which cells count, ensembles of samples, baselines, comparisons and their intervals."""

import bisect
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar, get_args

from backsearch import ConfigurationError, Cutoff
from backsearch._dates import to_instant
from backsearch._support.extras import requires_extra
from backsearch._support.options import read_choice
from backsearch.backtesting._cells import LEFT_OUT, MEANINGS, NEVER_SCORED, Cell, Flag
from backsearch.backtesting._questions.forecast import NotScorableError
from backsearch.backtesting._questions.kinds import KINDS, ForecastScore, ForecastValue, Kind, kind_of
from backsearch.backtesting._questions.question import Question, is_before
from backsearch.backtesting._saved_run import SavedRun
from backsearch.backtesting._scores import (
    CalibrationBin,
    Comparison,
    Interval,
    LeadTime,
    Score,
    Scores,
    Standing,
    Summary,
)

Columns = dict[str, list[float]]
"""One forecaster's scores by name, each with a value for every forecast."""
SCORE_NAMES = ("brier", "log_score", "crps")
_RESAMPLES = 2000
_DRAWS_AT_ONCE = 250_000
Key = TypeVar("Key", bound=Hashable)
_BIN_EDGES = [tenth * 0.1 for tenth in range(1, 10)]  # The same floats as scikit-learn's.
_LEAD_STARTS = [0, 2, 8, 15, 31, 61, 91, 181, 366]
_LEAD_TIMES = [
    LeadTime(None, -1),
    *(LeadTime(start, following - 1) for start, following in itertools.pairwise(_LEAD_STARTS)),
    LeadTime(_LEAD_STARTS[-1], None),
]


class Scored(NamedTuple):
    """The ensemble of one question and date, with its score and the cells it was made from."""

    question: Question
    as_of: Cutoff
    forecast: ForecastValue
    score: ForecastScore
    samples: Sequence[Cell]


class Selection(NamedTuple):
    """A run's scored forecasts of one kind. There is at least one."""

    kind: Kind
    forecasts: list[Scored]
    left_out: dict[str, int]
    included: dict[str, int]

    @property
    def caveats(self) -> list[str]:
        return [f"Cells scored only on request: {_cells_by_reason(self.included)}."] if self.included else []


def ensemble_of(question: Question, samples: Sequence[Cell]) -> ForecastValue | None:
    """The combined forecast of the samples that did not fail."""
    forecasts = [cell.forecast for cell in samples if cell.forecast is not None]
    return kind_of(question).combine(forecasts) if len(forecasts) > 1 else next(iter(forecasts), None)


def select(run: SavedRun, kind_name: str, allow_failed: bool, unwanted: Collection[Flag]) -> Selection:
    kind = KINDS[read_choice(kind_name, "kind", list(KINDS))]
    if kind.name not in (present := run.kinds):
        raise NotScorableError(
            f"{run.name} has no {kind.name} questions. Kinds are scored separately: pass kind={present[0]!r}."
        )
    if not allow_failed:
        _require_complete(run)
    left_out: Counter[str] = Counter(
        "missing" for id, _ in run.missing if run.questions[id].kind == kind.name
    )
    included: Counter[str] = Counter()
    samples_of = defaultdict(list)
    for cell in run.cells:
        if run.questions[cell.question_id].kind != kind.name:
            continue
        if cell.forecast is None:
            left_out["failed"] += 1
        elif reason := next((flag for flag in cell.flags if flag in unwanted), None):
            left_out[reason] += 1
        else:
            samples_of[cell.question_id, cell.as_of].append(cell)
            included.update(flag for flag in cell.flags if flag in LEFT_OUT)
    if not samples_of:
        flags = [flag for flag in LEFT_OUT if flag in left_out]
        way_out = f" To score them all the same, pass include={flags}." if flags else ""
        raise NotScorableError(f"No cell can be scored: {_cells_by_reason(left_out)}.{way_out}")
    forecasts = []
    for (id, cutoff), samples in samples_of.items():
        question = run.questions[id]
        forecast = ensemble_of(question, samples)
        assert forecast is not None
        forecasts.append(Scored(question, cutoff, forecast, kind.score(forecast, question.outcome), samples))
    return Selection(kind, forecasts, dict(left_out), dict(included))


def flags_left_out(include: Iterable[Flag], exclude: Iterable[Flag] = ()) -> list[Flag]:
    """The flags whose cells are not scored."""
    include, exclude = _read_flags(include), _read_flags(exclude)
    for flag in include:
        if flag in NEVER_SCORED:
            raise ConfigurationError(
                f"Cells {MEANINGS[flag]} are never scored. include= takes {', '.join(LEFT_OUT)}."
            )
        if flag in exclude:
            raise ConfigurationError(f"{flag!r} is in both include and exclude. Give it to one of them.")
    return [*NEVER_SCORED, *(flag for flag in LEFT_OUT if flag not in include), *exclude]


def _cells_by_reason(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {MEANINGS[reason]}" for reason, count in counts.items())


def _read_flags(flags: Iterable[Flag]) -> list[Flag]:
    known: tuple[Flag, ...] = get_args(Flag)
    given = {flags} if isinstance(flags, str) else set(flags)
    if unknown := given.difference(known):
        raise ConfigurationError(f"{unknown.pop()!r} is not a flag. Choose from {', '.join(known)}.")
    return [flag for flag in known if flag in given]


def _require_complete(run: SavedRun) -> None:
    errors = [cell.error for cell in run.cells if cell.error is not None]
    if errors or run.missing:
        example = f" The first error: {errors[0]}" if errors else ""
        raise NotScorableError(
            f"Of the cells of {run.name}, {len(errors)} failed and {len(run.missing)} have not run, "
            "and leaving them out can bias the scores. Run the backtest again to fill them in, "
            f"or use score(allow_failed=True).{example}"
        )


def columns_of(kind: Kind, scores: Sequence[ForecastScore]) -> Columns:
    return {name: [getattr(score, name) for score in scores] for name in kind.scores}


def minus(ours: Columns, theirs: Columns) -> Columns:
    return {name: [a - b for a, b in zip(ours[name], theirs[name], strict=True)] for name in ours}


def estimate(questions: Sequence[Question], *forecasters: Columns) -> list[Score]:
    """A score for each set of columns, all from the same resamples."""
    columns = [column for each in forecasters for column in each.values()]
    groups = [question.group or question.id for question in questions]
    estimates = iter(_means_and_intervals(groups, columns))
    counts = len(questions), len({question.id for question in questions}), len(set(groups))
    scores = []
    for forecaster in forecasters:
        fields: dict[str, Any] = {name + end: None for name in SCORE_NAMES for end in ("", "_interval")}
        for name in forecaster:
            fields[name], fields[f"{name}_interval"] = next(estimates)
        scores.append(Score(*counts, **fields))
    return scores


def _means_and_intervals(
    groups: Sequence[str], columns: list[list[float]]
) -> list[tuple[float, Interval | None]]:
    """Resample whole groups, since the forecasts of one group share an outcome or have related ones."""
    with requires_extra("backtest"):
        import numpy as np

    table = np.array([*columns, [1.0] * len(groups)], dtype=np.float64).T
    means = table[:, :-1].mean(axis=0).tolist()
    numbers = {group: number for number, group in enumerate(sorted(set(groups)))}
    count = len(numbers)
    if count == 1:
        return [(mean, None) for mean in means]
    # A row for each group: the sums of its scores, and then its number of forecasts.
    totals = np.zeros((count, table.shape[1]))
    np.add.at(totals, [numbers[group] for group in groups], table)
    random, batch = np.random.default_rng(0), max(1, _DRAWS_AT_ONCE // count)
    sums = []
    for done in range(0, _RESAMPLES, batch):
        size = min(batch, _RESAMPLES - done)
        drawn = random.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        times_drawn = np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count)
        sums.append(times_drawn.astype(np.float64) @ totals)
    resampled = np.vstack(sums)
    low, high = np.percentile(resampled[:, :-1] / resampled[:, -1:], [2.5, 97.5], axis=0).tolist()
    return list(zip(means, zip(low, high, strict=True), strict=True))


class _Row(NamedTuple):
    """A forecast, with the scores that the whole run's baseline and the market have in its place."""

    ours: Scored
    baseline: ForecastScore
    market: ForecastScore | None


def score_run(selection: Selection) -> Scores:
    kind, forecasts, left_out, included = selection
    rows = [
        _Row(each, baseline, _market_score(kind, each))
        for each, baseline in zip(forecasts, _baseline_scores(kind, forecasts), strict=True)
    ]
    by_date = dict(sorted(_summarise_by(kind, rows, lambda each: [each.as_of]).items()))
    dates_scored = Counter(each.question.id for each in forecasts)
    balanced = [row for row in rows if dates_scored[row.ours.question.id] == len(by_date)]
    if len(balanced) == len(rows):
        balanced_by_date = dict(by_date)
    else:
        balanced_by_date = dict(sorted(_summarise_by(kind, balanced, lambda each: [each.as_of]).items()))
    by_lead_time = _summarise_by(kind, rows, _lead_times)
    return Scores(
        **vars(_summarise(kind, rows)),
        by_date=by_date,
        balanced_by_date=balanced_by_date,
        calibration=_calibrate(kind, forecasts),
        left_out=left_out,
        included=included,
        kind=kind.name,
        by_tag=dict(sorted(_summarise_by(kind, rows, lambda each: each.question.tags).items())),
        by_lead_time={lead: by_lead_time[lead] for lead in reversed(_LEAD_TIMES) if lead in by_lead_time},
        by_sample=_score_each_sample(kind, forecasts),
        spread=_spread(kind, forecasts),
        caveats=(
            *selection.caveats,
            *kind.caveats([each.question for each in forecasts], [each.forecast for each in forecasts]),
        ),
    )


def _summarise_by(
    kind: Kind, rows: Iterable[_Row], keys: Callable[[Scored], Iterable[Key]]
) -> dict[Key, Summary]:
    groups = defaultdict(list)
    for row in rows:
        for key in keys(row.ours):
            groups[key].append(row)
    return {name: _summarise(kind, group) for name, group in groups.items()}


def _summarise(kind: Kind, rows: Sequence[_Row]) -> Summary:
    forecasts = [row.ours for row in rows]
    ours = columns_of(kind, [each.score for each in forecasts])
    baseline = columns_of(kind, [row.baseline for row in rows])
    score, baseline_score, difference, own_baseline_score = estimate(
        [each.question for each in forecasts],
        ours,
        baseline,
        minus(ours, baseline),
        columns_of(kind, _baseline_scores(kind, forecasts)),
    )
    held = defaultdict(list)
    for each in forecasts:
        for width, inside in each.score.coverage.items():
            held[width].append(inside)
    return Summary(
        **vars(score),
        base_rate=kind.base_rate([each.question for each in forecasts]),
        base_rate_score=own_baseline_score,
        market=_compare_with_market(kind, rows),
        baseline=Comparison(score, baseline_score, difference),
        coverage={width: statistics.fmean(held[width]) for width in sorted(held)},
    )


def _baseline_scores(kind: Kind, forecasts: Sequence[Scored]) -> list[ForecastScore]:
    questions = [each.question for each in forecasts]
    baselines = kind.baselines(questions, [each.forecast for each in forecasts])
    # Most forecasts share their baseline and outcome with many others, so each such pair is scored once.
    keys = [(id(each), question.outcome) for each, question in zip(baselines, questions, strict=True)]
    scores = {key: kind.score(each, key[1]) for key, each in dict(zip(keys, baselines, strict=True)).items()}
    return [scores[key] for key in keys]


def _market_score(kind: Kind, forecast: Scored) -> ForecastScore | None:
    price, priced_at = forecast.question.market_price, forecast.question.market_price_at
    if price is None or priced_at is None or is_before(forecast.as_of, priced_at):
        return None
    return kind.score(price, forecast.question.outcome)


def _compare_with_market(kind: Kind, rows: Sequence[_Row]) -> Comparison | None:
    priced = [(row.ours, row.market) for row in rows if row.market is not None]
    if not priced:
        return None
    ours = columns_of(kind, [each.score for each, _ in priced])
    market = columns_of(kind, [score for _, score in priced])
    questions = [each.question for each, _ in priced]
    our_score, market_score, difference = estimate(questions, ours, market, minus(ours, market))
    ages = [
        (each.as_of.instant - to_instant(priced_at)) / timedelta(days=1)
        for each, _ in priced
        if (priced_at := each.question.market_price_at)
    ]
    least, median, most = min(ages), statistics.median(ages), max(ages)
    spread = f"{int(least):,} to {int(most):,}" if int(least) < int(most) else f"{int(most):,}"
    caveat = (
        f"The market's prices are {spread} day{'' if spread == '1' else 's'} older than the forecasts, "
        "so the forecaster could read news that the market had not."
    )
    caveats = (caveat,) if most >= 1 else ()
    return Comparison(our_score, market_score, difference, caveats, (least, median, most))


def _lead_times(forecast: Scored) -> list[LeadTime]:
    if forecast.question.deadline is None:
        return []
    # Rounded, so that a day which ends in another time zone is still a whole number of days away.
    days = round((to_instant(forecast.question.deadline) - forecast.as_of.instant) / timedelta(days=1))
    return [_LEAD_TIMES[bisect.bisect(_LEAD_STARTS, days)]]


def _score_each_sample(kind: Kind, forecasts: Sequence[Scored]) -> dict[int, Score]:
    if all(len(each.samples) == 1 for each in forecasts):
        return {}
    asked, scores = defaultdict(list), defaultdict(list)
    for each in forecasts:
        for cell in each.samples:
            asked[cell.sample].append(each.question)
            scores[cell.sample].append(kind.score(cell.forecast, each.question.outcome))
    return {sample: estimate(asked[sample], columns_of(kind, scores[sample]))[0] for sample in sorted(asked)}


def _spread(kind: Kind, forecasts: Sequence[Scored]) -> float | None:
    widest = [
        max(kind.distance(a.forecast, b.forecast) for a, b in itertools.combinations(each.samples, 2))
        for each in forecasts
        if len(each.samples) > 1
    ]
    return statistics.fmean(widest) if widest else None


def _calibrate(kind: Kind, forecasts: Sequence[Scored]) -> list[CalibrationBin]:
    bins = defaultdict(list)
    for each in forecasts:
        for claim in kind.claims(each.forecast, each.question.outcome):
            bins[bisect.bisect_left(_BIN_EDGES, claim[0])].append(claim)
    return [
        CalibrationBin(at / 10, (at + 1) / 10, len(claims), *map(statistics.fmean, zip(*claims, strict=True)))
        for at, claims in sorted(bins.items())
    ]


def compare_runs(ours: Selection, theirs: Selection) -> Comparison:
    kind = ours.kind
    shared = shared_forecasts([ours, theirs])
    our_columns, their_columns = (columns_of(kind, [each.score for each in run]) for run in shared)
    gaps = minus(our_columns, their_columns)
    our_score, their_score, gap = estimate(_grouped_questions(shared), our_columns, their_columns, gaps)
    both = [each for run in shared for each in run]
    caveats = kind.caveats([each.question for each in both], [each.forecast for each in both])
    return Comparison(
        our_score, their_score, gap, tuple(dict.fromkeys([*ours.caveats, *theirs.caveats, *caveats]))
    )


def rank_runs(names: Sequence[str], selections: Sequence[Selection]) -> list[Standing]:
    kind = selections[0].kind
    shared = shared_forecasts(selections)
    order = sorted(range(len(shared)), key=lambda at: sum(each.score.loss for each in shared[at]))
    columns = [columns_of(kind, [each.score for each in shared[at]]) for at in order]
    scores = estimate(_grouped_questions(shared), *columns, *(minus(each, columns[0]) for each in columns))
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


def distinct_names(runs: Sequence[SavedRun]) -> list[str]:
    """The runs' names. One function is often run with two prompts, so a shared name gets its folder too."""
    spellings = [
        (run.name, f"{run.name} ({run.folder.name})", f"{run.name} ({run.folder})", f"{run.name} ({number})")
        for number, run in enumerate(runs, start=1)
    ]
    return [
        next((name for name in own if sum(name in each for each in spellings) == 1), own[-1])
        for own in spellings
    ]


def _grouped_questions(shared: Sequence[Sequence[Scored]]) -> list[Question]:
    """Each forecast's question, from a run that gave it a group if any did."""
    return [
        max((each.question for each in forecasts), key=lambda question: question.group)
        for forecasts in zip(*shared, strict=True)
    ]


def _identity(question: Question) -> object:
    return question.text, frozenset(question.options), question.unit, question.outcome
