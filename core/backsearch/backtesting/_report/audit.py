"""Checking a run: what could have shown its forecaster the future, and what went wrong in its cells."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from backsearch import Cutoff, Evidence
from backsearch.backtesting._cells import MEANINGS, NEVER_SCORED, Cell, Flag
from backsearch.backtesting._memory import training_date
from backsearch.backtesting._report.words import count_of
from backsearch.backtesting._saved_run import SavedRun

Level = Literal["good", "note", "warn", "bad"]
"""A note is always told, but does not keep the audit from being green."""
_MAY_REMEMBER = "the model may remember the outcomes"
_RUN_AGAIN = "run again in a new folder"
# How far each kind of pinning can be relied on, and what to say of the tools that had it.
_PINNINGS: dict[str, tuple[Level, str]] = {
    "trusted": ("warn", "Trusted, not checked"),
    "date_arg": ("warn", "Given the date, with output not filtered"),
    "web": ("note", "Searched backsearch's dated source, and not the agent's own service"),
    "replaced": ("note", "Not run, and replaced by a fixed text"),
    "filtered": ("good", "Filtered by date"),
    "wrapper": ("good", "Only calls what is pinned"),
}
# For each field of a cell that lists what a survey let through: the reason to doubt, and the way out.
_UNPINNED = {
    "unpinned_tools": ("a tool was not pinned to the date", "Pin each with pin_tool or pins="),
    "unpinned_hosts": (
        "a host was called that is not pinned to the date",
        "Call each from a pinned tool, or list it in blocked_hosts",
    ),
    "unpinned_programs": (
        "a program was started that is not pinned to the date",
        "Start each from a pinned tool, or list it in allowed_tools if it shows nothing later",
    ),
    "unpinned_files": (
        "a file was read that may hold later data",
        "Delete each, or list it in allowed_files if it holds nothing later",
    ),
}
# The audit explains these warnings and all other flags, so the report does not list them again.
_AUDITED_WARNINGS = ("CoverageWarning:", "LeakWarning:", "UnpinnedToolWarning:")
UNAUDITED_FLAGS: tuple[Flag, ...] = (*NEVER_SCORED, "no_documents")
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


@dataclass(frozen=True)
class Finding:
    level: Level
    sentence: str
    doubt: str = ""
    """A few words for a headline, if this is a reason not to believe the score."""
    step: str = ""
    """What to do about it."""
    is_temporary: bool = False
    """True if finishing the run settles it."""

    @property
    def headline(self) -> str:
        opening = "This score may change" if self.is_temporary else "Do not believe this score"
        return f"{opening}: {self.doubt}."

    @property
    def text(self) -> str:
        return f"{self.sentence} {self.step}".strip()


@dataclass(frozen=True)
class Audit:
    """The saved evidence, tool calls, hosts and models, checked against the cutoffs."""

    late: list[tuple[Cell, Evidence]]
    findings: list[Finding]

    @property
    def level(self) -> Level:
        levels = {finding.level for finding in self.findings}
        return "bad" if "bad" in levels else "warn" if "warn" in levels else "good"

    @property
    def doubts(self) -> list[Finding]:
        """The reasons not to believe the score, the gravest first."""
        doubts = (each for each in self.findings if each.doubt)
        return sorted(doubts, key=lambda each: (each.is_temporary, each.level != "bad"))

    @property
    def remarks(self) -> list[Finding]:
        """All other findings."""
        return [each for each in self.findings if not each.doubt]


def audit(run: SavedRun, scored: Sequence[Cell]) -> Audit:
    served = [(cell, item) for cell in run.cells for item in cell.evidence]
    late = [(cell, item) for cell, item in served if is_late(item, cell)]
    findings = [
        _check_documents([item for _, item in served], len(late)),
        *_check_leaks(run),
        *_check_calls(run),
        *_check_training(run, scored),
        *_check_recall(run, scored),
        *_check_outcomes(run, scored),
        *_check_sources(run, scored),
    ]
    findings += _check_history(run, needs_new_run=any(each.level == "bad" for each in findings))
    return Audit(late, findings)


def is_late(item: Evidence, cell: Cell) -> bool:
    # A document may have been served in a nested block, whose cutoff is earlier than the cell's.
    return item.crawl_date > min(cell.as_of.instant, item.as_of.instant)


def is_leak(error: str | None) -> bool:
    return error is not None and error.startswith("LeakError:")


def _check_documents(served: Sequence[Evidence], late: int) -> Finding:
    if not served:
        return Finding("warn", "backsearch served no documents in this run.")
    opening = f"backsearch served {count_of(len(served), 'document')}"
    if late:
        sentence = f"{opening}, of which {late:,} came after the cutoff."
        step = f"Mend or remove the source that served them, then {_RUN_AGAIN}."
        return Finding("bad", sentence, "later data leaked into the run", step)
    distinct = len({(item.url, item.crawl_date if item.url else item.sha256) for item in served})
    return Finding("good", f"{opening} ({distinct:,} distinct), and none postdates its cutoff.")


def _check_leaks(run: SavedRun) -> Iterator[Finding]:
    # A strict run fails the cell that leaks, but the same forecaster made the others.
    refused = [(cell.error, cell) for cell in run.cells if cell.error and is_leak(cell.error)]
    others = [cell for cell in run.cells if not is_leak(cell.error)]
    warned = [(each, cell) for cell in others for each in cell.warnings if each.startswith("LeakWarning:")]
    for messages, verb in ((refused, "Refused"), (warned, "Let through")):
        for group in _group(run, messages):
            sentence = f"{verb} in {count_of(len(group.cells), 'cell')}: {group.example.partition(': ')[2]}"
            step = f"Do as that message says, then {_RUN_AGAIN}."
            yield Finding("bad", sentence, "the forecaster reached for later data", step)
    for field, (doubt, step) in _UNPINNED.items():
        if calls := Counter(call for cell in others for call in _unpinned_calls(cell, field)):
            sentence = f"Free to show later data: {_with_cell_counts(calls)}."
            yield Finding("bad", sentence, doubt, f"{step}, then {_RUN_AGAIN}.")


def _unpinned_calls(cell: Cell, field: str) -> list[str]:
    lines: dict[str, str] = getattr(cell, field)
    if field == "unpinned_tools":  # Older runs have these only among the tool calls, with no line.
        lines = {call.name: "" for call in cell.tool_calls if call.pinning == "unpinned"} | lines
    return [f"{name} from {line}" if line else name for name, line in lines.items()]


def _check_calls(run: SavedRun) -> Iterator[Finding]:
    cells_by_tool: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cell in run.cells:
        for pinned_by, name in {(call.pinning, call.name) for call in cell.tool_calls}:
            cells_by_tool[pinned_by][name] += 1
    for pinning, (level, meaning) in _PINNINGS.items():
        if tools := cells_by_tool[pinning]:
            yield Finding(level, f"{meaning}: {_with_cell_counts(tools)}.")
    if trusted := Counter(host for cell in run.cells for host in cell.trusted_hosts):
        yield Finding("warn", f"Trusted hosts, not checked: {_with_cell_counts(trusted)}.")
    if files := run.manifest["allowed_files"]:
        yield Finding("warn", f"Trusted files, not checked: {', '.join(files)}.")
    if blocked := Counter(host for cell in run.cells for host in cell.blocked_hosts):
        yield Finding(
            "warn", f"Blocked hosts, which the forecaster went without: {_with_cell_counts(blocked)}."
        )
    if cells := run.flag_counts.get("unanswered_call"):
        yield Finding("warn", f"{count_of(cells, 'cell')} {MEANINGS['unanswered_call']}.")


def _check_training(run: SavedRun, scored: Sequence[Cell]) -> Iterator[Finding]:
    released, model, undated = training_date(run.manifest["models"], run.manifest["model_dates"])
    stated = run.stated_model_cutoff
    if stated is None and undated:
        sentence = f"No training date is known for {', '.join(undated)}."
        step = "Call backtest again with its release date as model_cutoff. No finished cell runs again."
        yield Finding("warn", sentence, _MAY_REMEMBER, step)
    elif run.model_cutoff is None:
        step = "If the forecaster is a language model, pass its release date as model_cutoff."
        yield Finding("warn", "No training date is known.", step=step)
    if run.model_cutoff is None:
        return
    basis = f"{stated.label}, as stated" if stated else f"{released}, going by {model}"
    ended = f"the model's training ended ({basis})"
    early = run.flag_counts.get("before_model_cutoff", 0)
    step = f"Use dates after {run.model_cutoff.label}, or an older model."
    if included := _count_flagged(scored, "before_model_cutoff"):
        sentence = f"The score includes {count_of(included, 'cell')} from before {ended}."
        yield Finding("bad", sentence, _MAY_REMEMBER, step)
    elif early:
        sentence = f"The score leaves out {count_of(early, 'cell')} from before {ended}."
        yield Finding("warn", sentence, "" if scored else _MAY_REMEMBER, step)
    else:
        yield Finding("good", f"No cell is from before {ended}.")
    between = stated and released and sum(stated <= cell.as_of < Cutoff.parse(released) for cell in scored)
    if between:
        sentence = (
            f"The score includes {count_of(between, 'cell')} from before {released}, the date of {model}."
        )
        yield Finding("warn", f"{sentence} A model may know of events after its stated cutoff.")


def _check_recall(run: SavedRun, scored: Sequence[Cell]) -> Iterator[Finding]:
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
    else:
        if _count_flagged(scored, "recalled"):
            effect = "The score includes those questions."
        else:
            effect = "Those questions are left out, right or wrong, but it may remember others."
        step = "Use questions that resolved after its training ended, or an older model."
        yield Finding("bad", f"{counts}. {effect}", "the model remembers outcomes", step)
    planned = {cell.question_id for cell in run.cells} | {id for id, _ in run.missing}
    if unasked := len(planned) - recall.asked:
        yield Finding("warn", f"The recall check has not covered {count_of(unasked, 'question')}.")
    if recall.unreadable:
        yield Finding("warn", f"Of the replies to the recall check, {recall.unreadable:,} could not be read.")


def _check_outcomes(run: SavedRun, scored: Sequence[Cell]) -> Iterator[Finding]:
    doubt, meaning = "the questions may have resolved already", MEANINGS["undated_outcome"]
    step = "Give those questions resolved_on, and call backtest again. No finished cell runs again."
    if included := _count_flagged(scored, "undated_outcome"):
        yield Finding("warn", f"The score includes {count_of(included, 'cell')} {meaning}.", doubt, step)
    elif undated := run.flag_counts.get("undated_outcome"):
        sentence = f"The score leaves out {count_of(undated, 'cell')} {meaning}."
        yield Finding("warn", sentence, "" if scored else doubt, step)


def _check_sources(run: SavedRun, scored: Sequence[Cell]) -> Iterator[Finding]:
    cells = scored or run.cells
    if outside := _count_flagged(cells, "coverage"):
        sentence = f"Outside the dates that a source covers: {outside:,} of {count_of(len(cells), 'cell')}."
        doubt = "most cells are outside the source's coverage" if 2 * outside > len(cells) else ""
        if spans := sorted({" to ".join(cell.coverage) for cell in cells if cell.coverage}):
            sentence += f" It covers {' and '.join(spans)}."
        yield Finding("warn", sentence, doubt, "Use dates that it covers, or another source.")
    if names := sorted({each["name"] for each in run.manifest["sources"] if each["ranks_with_hindsight"]}):
        sentence = (
            f"Searches of {' and '.join(names)} rank with hindsight. Their text is from before the cutoff, "
            "but which pages are found, and in what order, can depend on later data."
        )
        yield Finding("note", sentence)


def _check_history(run: SavedRun, needs_new_run: bool) -> Iterator[Finding]:
    """Say whether the run is whole, and whether one forecaster made all of it."""
    failed, missing = len(run.failed), len(run.missing)
    if failed or missing:
        counts = {"failed": failed, "did not run": missing}
        gaps = " and ".join(f"{count_of(count, 'cell')} {verb}" for verb, count in counts.items() if count)
        sentence = f"{gaps}, which can bias the score."
        retry = f"Call backtest again with the same folder to retry {count_of(failed + missing, 'cell')}."
        step = "The next run will retry them." if needs_new_run else retry
        yield Finding("warn", sentence, "the run is incomplete", step, is_temporary=True)
    if changes := run.manifest["changes"]:
        sentence = f"The run was resumed after a change, so its cells may not be alike. {' '.join(changes)}"
        # An upgrade, or another value of `strict`, does not make another forecaster.
        if all(change.startswith(("The version ", "The option ")) for change in changes):
            yield Finding("note", sentence)
        else:
            yield Finding(
                "warn", sentence, "the forecaster changed during the run", "Run again in a new folder."
            )
    if run.manifest["predates_manifest"]:
        yield Finding("warn", "An earlier release began this run, and did not record other tools.")


def _count_flagged(cells: Iterable[Cell], flag: Flag) -> int:
    return sum(flag in cell.flags for cell in cells)


def _with_cell_counts(cells: Counter[str]) -> str:
    return ", ".join(f"{name} ({count_of(count, 'cell')})" for name, count in sorted(cells.items()))


@dataclass(frozen=True)
class Group:
    """Cells with messages of one kind. `example` is the first cell's."""

    example: str
    cells: list[Cell]
    wordings: int


def group_failures(run: SavedRun) -> list[Group]:
    return _group(run, ((cell.error, cell) for cell in run.cells if cell.error is not None))


def group_warnings(run: SavedRun) -> list[Group]:
    warnings = ((warning, cell) for cell in run.cells for warning in cell.warnings)
    return _group(run, (pair for pair in warnings if not pair[0].startswith(_AUDITED_WARNINGS)))


def _group(run: SavedRun, messages: Iterable[tuple[str, Cell]]) -> list[Group]:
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
