"""Checking a run: what could have shown its forecaster the future, and what went wrong in its cells."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from backsearch import Cutoff, Evidence, Usage
from backsearch.backtesting._cells import MEANINGS, Cell, Flag
from backsearch.backtesting._memory import Recall, training_date
from backsearch.backtesting._report.words import count_of
from backsearch.backtesting._scoring import ScorableRun

Level = Literal["good", "note", "warn", "bad"]
"""A note is always told, but does not keep the audit from being green."""
_LEAKED = "later data leaked into the run"
_MAY_REMEMBER = "the model may remember the outcomes"
_REMEMBERS = "the model remembers outcomes"
# How far each kind of pinning can be relied on, and what to say of the tools that had it.
_PINNINGS: dict[str, tuple[Level, str]] = {
    "unpinned": ("bad", "Not pinned, so free to show later data"),
    "trusted": ("warn", "Trusted, not checked"),
    "date_arg": ("warn", "Given the date, with output not checked"),
    "filtered": ("good", "Filtered by date"),
}
# The parts of a message that differ from one occurrence to the next. An HTTP status is not one of them.
_PARTICULARS = re.compile(
    r"""(?<=\ from\ )(['"]).*\1(?=:\ )          # a reply that could not be parsed
    | (?<=\ returned\ ).*(?=,\ which\ )         # a value that is not a forecast
    | \bhttps?://\S+
    | \b(?:req|request|trace|call|msg|chatcmpl)[_-](?!id\b)[\w.-]+
    | (?<![\w.-])(?![45]\d\d(?![\w-]|\.\d))[\w.-]*\d[\w.-]*    # any other word with a digit
    """,
    re.VERBOSE,
)
_CHARS_COMPARED = 500
_GROUPS_FOR_EACH_CLASS = 8


class ReportedRun(ScorableRun, Protocol):
    usage: Usage
    model_cutoff: Cutoff | None
    stated_model_cutoff: Cutoff | None
    recall: Recall | None
    samples: int
    manifest: dict[str, Any]

    @property
    def failed(self) -> list[Cell]: ...
    @property
    def flag_counts(self) -> dict[Flag, int]: ...


@dataclass(frozen=True)
class Finding:
    level: Level
    sentence: str
    doubt: str = ""
    """A headline, if this is a reason not to believe the score."""


@dataclass(frozen=True)
class Audit:
    """The saved evidence, tool calls, hosts and models, checked against the cutoffs."""

    late: list[tuple[Cell, Evidence]]
    findings: list[Finding]
    """The first is about the documents."""
    hindsight_sources: list[str]
    """The sources whose choice or order of hits can depend on later data."""

    @property
    def level(self) -> Level:
        levels = {finding.level for finding in self.findings}
        return "bad" if "bad" in levels else "warn" if "warn" in levels else "good"

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level != "good"]

    @property
    def doubts(self) -> list[Finding]:
        """The reasons not to believe the score, the gravest first."""
        return sorted((each for each in self.findings if each.doubt), key=lambda each: each.level != "bad")


def audit(run: ReportedRun, scored: Sequence[Cell]) -> Audit:
    served = [(cell, item) for cell in run.cells for item in cell.evidence]
    late = [(cell, item) for cell, item in served if is_late(item, cell)]
    opening = f"backsearch served {count_of(len(served), 'document')}"
    if late:
        documents = Finding("bad", f"{opening}, of which {len(late):,} came after the cutoff.", _LEAKED)
    elif served:
        distinct = len({(item.url, item.crawl_date if item.url else item.sha256) for _, item in served})
        documents = Finding("good", f"{opening} ({distinct:,} distinct), and none postdates its cutoff.")
    else:
        documents = Finding("warn", "backsearch served no documents in this run.")
    findings = [
        documents,
        *_check_leaks(run),
        *_check_tools(run),
        *_check_hosts(run),
        *_check_training(run, scored),
        *_check_recall(run, scored),
        *_check_coverage(run, scored),
    ]
    hindsight = (source["name"] for source in run.manifest["sources"] if source["ranks_with_hindsight"])
    return Audit(late, findings, list(dict.fromkeys(hindsight)))


def is_late(item: Evidence, cell: Cell) -> bool:
    # A document may have been served in a nested block, whose cutoff is earlier than the cell's.
    return item.crawl_date > min(cell.as_of.instant, item.as_of.instant)


def _check_leaks(run: ReportedRun) -> Iterator[Finding]:
    """A strict run fails the cell that leaks, but the same forecaster made the others."""
    if errors := [cell.error for cell in run.cells if (cell.error or "").startswith("LeakError")]:
        sentence = f"{count_of(len(errors), 'cell')} failed with an error such as {errors[0]}"
        yield Finding("bad", sentence, "the forecaster reached for later data")


def _check_tools(run: ReportedRun) -> Iterator[Finding]:
    cells_by_tool: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cell in run.cells:
        for pinned_by, name in {(call.pinning, call.name) for call in cell.tool_calls}:
            line = pinned_by == "unpinned" and cell.unpinned_tools.get(name)
            cells_by_tool[pinned_by][f"{name} from {line}" if line else name] += 1
    for pinning, (level, meaning) in _PINNINGS.items():
        if tools := cells_by_tool[pinning]:
            doubt = "a tool was not pinned to the date" if level == "bad" else ""
            yield Finding(level, f"{meaning}: {_with_cell_counts(tools)}.", doubt)
    if cells := run.flag_counts.get("unanswered_call"):
        yield Finding("warn", f"{count_of(cells, 'cell')} {MEANINGS['unanswered_call']}.")
    if run.manifest["predates_manifest"]:
        yield Finding("warn", "An earlier release began this run, and did not record other tools.")


def _check_hosts(run: ReportedRun) -> Iterator[Finding]:
    calls = (f"{host} from {line}" for cell in run.cells for host, line in cell.unpinned_hosts.items())
    if unpinned := Counter(calls):
        sentence = f"Hosts that were not pinned, so free to show later data: {_with_cell_counts(unpinned)}."
        yield Finding("bad", sentence, "a host was called that is not pinned to the date")
    if trusted := Counter(host for cell in run.cells for host in cell.trusted_hosts):
        yield Finding("warn", f"Trusted hosts, not checked: {_with_cell_counts(trusted)}.")


def _check_training(run: ReportedRun, scored: Sequence[Cell]) -> Iterator[Finding]:
    released, model, undated = training_date(run.manifest["models"], run.manifest["model_dates"])
    stated = run.stated_model_cutoff
    if stated is None and undated:
        sentence = (
            f"No training date is known for {', '.join(undated)}. Pass its release date as model_cutoff."
        )
        yield Finding("warn", sentence, _MAY_REMEMBER)
    elif run.model_cutoff is None:
        sentence = "No training date is known. If the forecaster is a language model, it may remember these"
        yield Finding("warn", f"{sentence} outcomes: pass its release date as model_cutoff.")
    if run.model_cutoff is None:
        return
    basis = f"{stated.label}, as stated" if stated else f"{released}, going by {model}"
    ended = f"the model's training ended ({basis})"
    early = run.flag_counts.get("before_model_cutoff", 0)
    if included := sum("before_model_cutoff" in cell.flags for cell in scored):
        yield Finding(
            "bad", f"The score includes {count_of(included, 'cell')} from before {ended}.", _MAY_REMEMBER
        )
    elif early:
        sentence = f"The score leaves out {count_of(early, 'cell')} from before {ended}."
        yield Finding("warn", f"{sentence} {_way_in('before_model_cutoff')}", "" if scored else _MAY_REMEMBER)
    else:
        yield Finding("good", f"No cell is from before {ended}.")
    if (
        stated
        and released
        and (between := sum(stated <= cell.as_of < Cutoff.parse(released) for cell in scored))
    ):
        sentence = (
            f"The score includes {count_of(between, 'cell')} from before {released}, the date of {model}."
        )
        yield Finding("warn", f"{sentence} A model may know of events after its stated cutoff.")


def _check_recall(run: ReportedRun, scored: Sequence[Cell]) -> Iterator[Finding]:
    if (recall := run.recall) is None:
        return
    counts = (
        f"Asked about {count_of(recall.asked, 'question')} with no tools, the model claimed to know "
        f"{count_of(recall.claimed, 'outcome')}"
    )
    if recall.claimed:
        counts += f" and was right on {recall.right:,}, where the base rate would give {recall.expected:,.1f}"
    if not recall.remembers:
        verdict = "That may be chance, so no cell is left out. " if recall.right > recall.expected else ""
        level: Level = "warn" if recall.right > recall.expected + 1 else "note"
        yield Finding(level, f"{counts}. {verdict}Passing this check proves nothing.")
    elif any("recalled" in cell.flags for cell in scored):
        yield Finding("bad", f"{counts}. The score includes those questions.", _REMEMBERS)
    else:
        left_out = "Those questions are left out, right or wrong, but it may remember others."
        yield Finding("bad", f"{counts}. {left_out} {_way_in('recalled')}", _REMEMBERS)
    planned = {cell.question_id for cell in run.cells} | {id for id, _ in run.missing}
    if unasked := len(planned) - recall.asked:
        yield Finding("warn", f"The recall check has not covered {count_of(unasked, 'question')}.")
    if recall.unreadable:
        yield Finding("warn", f"Of the replies to the recall check, {recall.unreadable:,} could not be read.")


def _check_coverage(run: ReportedRun, scored: Sequence[Cell]) -> Iterator[Finding]:
    cells = scored or run.cells
    if outside := sum("coverage" in cell.flags for cell in cells):
        sentence = f"Outside the dates that a source covers: {outside:,} of {count_of(len(cells), 'cell')}."
        is_most = 2 * outside > len(cells)
        yield Finding("warn", sentence, "most cells are outside the source's coverage" if is_most else "")


def _way_in(flag: Flag) -> str:
    return f'To score them, pass include=["{flag}"] or --include {flag}.'


def _with_cell_counts(cells: Counter[str]) -> str:
    return ", ".join(f"{name} ({count_of(count, 'cell')})" for name, count in sorted(cells.items()))


@dataclass(frozen=True)
class Group:
    """Cells with messages of one kind. `example` is the first cell's."""

    example: str
    cells: list[Cell]
    wordings: int


def group_failures(run: ReportedRun) -> list[Group]:
    return _group(run, ((cell.error, cell) for cell in run.cells if cell.error is not None))


def group_warnings(run: ReportedRun) -> list[Group]:
    return _group(run, ((warning, cell) for cell in run.cells for warning in cell.warnings))


def _group(run: ReportedRun, messages: Iterable[tuple[str, Cell]]) -> list[Group]:
    """The largest group first."""
    by_class: defaultdict[str, defaultdict[str, list[tuple[str, Cell]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for message, cell in messages:
        name, _, text = message.partition(":")
        text = text.replace(run.questions[cell.question_id].text, "")[:_CHARS_COMPARED]
        by_class[name][_PARTICULARS.sub("", text)].append((message, cell))
    groups = []
    for by_wording in by_class.values():
        alike = sorted(by_wording.values(), key=len, reverse=True)
        # Messages may vary in a way that no pattern foresees, so the rarest of a class share one group.
        rest = [pair for pairs in alike[_GROUPS_FOR_EACH_CLASS - 1 :] for pair in pairs]
        for pairs in filter(None, [*alike[: _GROUPS_FOR_EACH_CLASS - 1], rest]):
            cells = list({id(cell): cell for _, cell in pairs}.values())
            groups.append(Group(pairs[0][0], cells, len({message for message, _ in pairs})))
    return sorted(groups, key=lambda group: -len(group.cells))
