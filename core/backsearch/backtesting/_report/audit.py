"""Checking a run: what could have shown its forecaster the future, and what went wrong in its cells."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from backsearch import Cutoff, Evidence, Usage
from backsearch.backtesting._cells import MEANINGS, Cell, Flag
from backsearch.backtesting._report.words import count_of
from backsearch.backtesting._scoring import ScorableRun

Level = Literal["good", "warn", "bad"]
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


@dataclass(frozen=True)
class Audit:
    """The saved evidence and tool calls, checked against the cutoffs."""

    late: list[tuple[Cell, Evidence]]
    findings: list[Finding]
    hindsight_sources: list[str]
    """The sources whose choice or order of hits can depend on later data."""

    @property
    def level(self) -> Level:
        levels = {finding.level for finding in self.findings}
        return "bad" if "bad" in levels else "warn" if "warn" in levels else "good"

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level != "good"]


def audit(run: ReportedRun) -> Audit:
    served = [(cell, item) for cell in run.cells for item in cell.evidence]
    # A document may have been served in a nested block, whose cutoff is earlier than the cell's.
    late = [
        (cell, item) for cell, item in served if item.crawl_date > min(cell.as_of.instant, item.as_of.instant)
    ]
    opening = f"backsearch served {count_of(len(served), 'document')}"
    if late:
        documents = Finding(
            "bad", f"{opening}, of which {len(late):,} came after the cutoff. Do not trust this run."
        )
    elif served:
        distinct = len({(item.url, item.crawl_date) for _, item in served})
        documents = Finding("good", f"{opening} ({distinct:,} distinct), and none postdates its cutoff.")
    else:
        documents = Finding("warn", "backsearch served no documents in this run.")
    sources = run.manifest.get("sources", ())
    hindsight = dict.fromkeys(source["name"] for source in sources if source["ranks_with_hindsight"])
    return Audit(late, [documents, *_check_tools(run)], list(hindsight))


def _check_tools(run: ReportedRun) -> list[Finding]:
    cells_by_tool: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
    for cell in run.cells:
        for pinned_by, name in {(call.pinning, call.name) for call in cell.tool_calls}:
            cells_by_tool[pinned_by][name] += 1
    findings = []
    for pinning, (level, meaning) in _PINNINGS.items():
        if tools := sorted(cells_by_tool[pinning].items()):
            names = ", ".join(f"{name} ({count_of(cells, 'cell')})" for name, cells in tools)
            findings.append(Finding(level, f"{meaning}: {names}."))
    if cells := run.flag_counts.get("unanswered_call"):
        findings.append(Finding("warn", f"{count_of(cells, 'cell')} {MEANINGS['unanswered_call']}."))
    if run.manifest.get("predates_manifest"):
        findings.append(Finding("warn", "An earlier release began this run, and did not record other tools."))
    return findings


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
