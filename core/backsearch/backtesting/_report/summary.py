"""A run in a few lines of text."""

from collections.abc import Collection, Iterator, Sequence

from backsearch.backtesting._cells import MEANINGS, Flag, describe_spending
from backsearch.backtesting._report.analysis import Analysis, Section, analyse
from backsearch.backtesting._report.audit import UNAUDITED_FLAGS, group_failures, is_leak
from backsearch.backtesting._report.words import count_of, number, span
from backsearch.backtesting._saved_run import SavedRun
from backsearch.backtesting._scores import Score

_ERRORS_SHOWN = 3


def render_summary(run: SavedRun, against: Sequence[SavedRun], unwanted: Collection[Flag]) -> str:
    lines = _lines(analyse(run, against, unwanted))
    # Names and errors may hold line breaks of their own.
    return "\n".join(("  " if line.startswith("  ") else "") + " ".join(line.split()) for line in lines)


def _lines(analysis: Analysis) -> Iterator[str]:
    ours, run = analysis.ours, analysis.ours.run
    if doubts := ours.audit.doubts:
        yield doubts[0].headline
    for each in doubts:
        yield f"  {each.text}" if each.doubt == doubts[0].doubt else f"  Also, {each.doubt}. {each.text}"
    yield f"{run.name}: {len(run.cells)} cells, {len(run.failed)} failed, {len(run.missing)} not run"
    # A leak has been told above.
    failures = [group for group in group_failures(run) if not is_leak(group.example)]
    for group in failures[:_ERRORS_SHOWN]:
        errors = f"errors like {group.example}" if group.wordings > 1 else group.example
        yield f"  {len(group.cells)} failed with {errors}"
    if others := sum(len(group.cells) for group in failures[_ERRORS_SHOWN:]):
        yield f"  {others} failed with other errors"
    for flag, count in run.flag_counts.items():
        if flag in UNAUDITED_FLAGS:
            yield f"  {count} {MEANINGS[flag]}{' (not scored)' if flag in analysis.unwanted else ''}"
    yield f"Spent: {describe_spending(run.usage)}"
    yield from (f"Audit: {finding.text}" for finding in ours.audit.remarks if finding.level != "good")
    if not analysis.sections:
        yield "No cell can be scored."
    for section in analysis.sections:
        if len(analysis.sections) > 1:
            yield f"{section.kind.title}:"
        yield from _section_lines(section, incomplete=bool(run.failed or run.missing))
    for rival in analysis.rivals:
        yield from (f"In {rival.name}, {doubt.doubt}: {doubt.sentence}" for doubt in rival.audit.doubts)


def _section_lines(section: Section, incomplete: bool) -> Iterator[str]:
    scores, name = section.scores, section.loss_name
    counted = count_of(scores.n, "ensemble" if scores.by_sample else "cell")
    yield f"{name}{', of an incomplete run' if incomplete else ''}: {_with_interval(scores)} on {counted}"
    yield from (f"{verdict.headline} {verdict.detail}" for verdict in section.verdicts)
    if scores.by_sample:
        losses = [score.loss for score in scores.by_sample.values()]
        yield f"Single samples score from {number(min(losses))} to {number(max(losses))}."
    yield from section.caveats
    for pair in section.own_pairs:
        rival, gap = pair.other, pair.comparison.difference
        yield (
            f"{name.removesuffix(' score')} difference from {rival.name} (negative is better): "
            f"{_with_interval(gap)} on {count_of(gap.n, 'cell')} in common"
        )
    if len(section.ranking) > 2:
        yield f"Ranking, on the {count_of(section.ranking[0].score.n, 'cell')} that all have in common:"
        for place, standing in enumerate(section.ranking, start=1):
            yield f"  {place}. {standing.name}: {_with_interval(standing.score)}"


def _with_interval(score: Score) -> str:
    return number(score.loss) + (f" (95%: {span(score.loss_interval)})" if score.loss_interval else "")
