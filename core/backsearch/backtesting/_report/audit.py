"""Checking a run again for what could have shown the forecaster something from after its cutoff."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from backsearch import Evidence
from backsearch.backtesting._cells import MEANINGS, Cell
from backsearch.backtesting._report.run import ReportedRun
from backsearch.backtesting._report.words import count_of

Level = Literal["good", "warn", "bad"]

# How far each kind of pinning can be relied on, and what to say of the tools that had it.
_PINNINGS: dict[str, tuple[Level, str]] = {
    "unpinned": ("bad", "Not pinned, so free to show later data"),
    "trusted": ("warn", "Trusted, not checked"),
    "date_arg": ("warn", "Given the date, with output not checked"),
    "filtered": ("good", "Filtered by date"),
}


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
