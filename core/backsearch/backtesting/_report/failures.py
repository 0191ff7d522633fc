"""Grouping errors and warnings by kind, so that a hundred of one do not bury another."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from backsearch.backtesting._cells import Cell
from backsearch.backtesting._report.run import ReportedRun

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
