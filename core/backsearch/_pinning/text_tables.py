"""Reading a table in a tool's text: CSV with any usual delimiter, or Markdown. Rows keep their own text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from backsearch._pinning.dating import is_number, possible_stamps

_DELIMITERS = ",\t;|"
_MARKDOWN_RULE = re.compile(r"[\s|:]*-[-\s|:]*")
# pandas writes a line for each level of a header, and then one with only the index's name.
_MOST_HEADER_LINES = 4


class _Row(NamedTuple):
    text: str
    cells: list[str]


@dataclass
class TextTable:
    """A table, and the lines around it."""

    delimiter: str
    names: list[str]
    headers: list[_Row]
    rows: list[_Row]
    lines_before: list[str]
    lines_after: list[str]
    """The lines below the header that are not rows."""
    problem: str = ""
    """Why the rows cannot be read safely, worded to follow "The tool returned"."""

    @property
    def other_lines(self) -> list[str]:
        return [*self.lines_before, *self.lines_after]

    def has_any(self, names: Iterable[str]) -> bool:
        """Return whether it can be read safely, and has one of these columns or a column beneath one."""
        return not self.problem and any(
            f"{own}.".startswith(f"{name}.") for name in names for own in self.names
        )

    def respell(self, names: Iterable[str]) -> None:
        """Rename the columns that match one of these names in another letter case."""
        counts, exact = Counter(name.casefold() for name in self.names), set(self.names)
        wanted = {
            name.casefold(): name for name in names if name not in exact and counts[name.casefold()] == 1
        }
        self.names = [wanted.get(name.casefold(), name) for name in self.names]

    def records(self) -> list[dict[str, str]]:
        return [dict(zip(self.names, map(_bare, row.cells), strict=False)) for row in self.rows]

    def write(self, positions: Iterable[int], names: Collection[str]) -> str:
        """Return the text of the header and of these rows, with only these columns."""
        shown = [*self.headers, *(self.rows[at] for at in positions)]
        if len(names) == len(self.names):
            return "".join(row.text for row in shown)
        narrowed = (
            [cell for name, cell in zip(self.names, row.cells, strict=False) if name in names]
            for row in shown
        )
        return _write_rows(narrowed, self.delimiter)


def find_text_table(
    text: str, names: Collection[str], *, is_dated_by_columns: bool = False
) -> TextTable | None:
    """Return the table whose header has one of these names, or else the first table, if there is one.

    Args:
        text: The text.
        names: The columns to look for, in any letter case.
        is_dated_by_columns: Whether the header may hold dates. Otherwise a line with a date is a row.
    """
    lines = list(io.StringIO(text, newline=""))
    wanted, first = {name.casefold() for name in names}, None
    for number, (line, next_line) in enumerate(pairwise([*lines, ""])):
        for delimiter in () if line.startswith("#") else _DELIMITERS:
            cells = _cells(line, delimiter)
            if wanted.intersection(map(str.casefold, cells)):
                table = _read_table(lines, _top_of_header(lines, number, delimiter), delimiter, wanted)
                table.respell(names)
                return table
            if first is None and 1 < len(cells) == len(_cells(next_line, delimiter)):
                first = number, delimiter
        if first and not wanted:
            break
    if first is None or (_has_date(_cells(lines[first[0]], first[1])) and not is_dated_by_columns):
        return None
    return _read_table(lines, *first, wanted)


def _top_of_header(lines: list[str], number: int, delimiter: str) -> int:
    """Return the header's first line. One with only the index's name, such as `Date,,`, is its last."""
    top, cells = number, _cells(lines[number], delimiter)
    while _is_index_line(cells) and top > max(0, number + 1 - _MOST_HEADER_LINES):
        above = _cells(lines[top - 1], delimiter)
        if len(above) != len(cells) or not any(above[1:]) or _has_values(above):
            break
        top -= 1
    return top


def _is_index_line(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and bool(cells[0]) and not any(cells[1:])


def _read_table(lines: list[str], start: int, delimiter: str, wanted: set[str]) -> TextTable:
    rows = list(_split_rows(lines[start:], delimiter))
    levels = [list(map(_bare, row.cells)) for row in rows[:_MOST_HEADER_LINES]]
    height = 1
    for number, cells in enumerate(levels[1:], start=2):
        if len(cells) != len(levels[0]) or _has_values(cells):
            break
        # Right under a header of one line, such a line is more likely to label a group of rows.
        if _is_index_line(cells) and (number > 2 or cells[0].casefold() in wanted):
            height = number
    # A column under several headers is named by its path, such as "Close.AAPL".
    names = [".".join(filter(None, parts)) for parts in zip(*levels[:height], strict=True)]
    names[0] = levels[0][0] if levels[0][0].casefold() in wanted else levels[height - 1][0]
    counts = Counter(names)
    names = [name if counts[name] == 1 else f"{name} ({at})" for at, name in enumerate(names)]
    if delimiter == "|" and len(rows) > height and _MARKDOWN_RULE.fullmatch(rows[height].text):
        height += 1
    table = TextTable(delimiter, names, rows[:height], [], lines[:start], [])
    for number, row in enumerate(rows[height:], start=1):
        if row.cells == rows[0].cells:
            table.problem = (
                "several tables in one text, so nothing was passed on. Have it return one at a time."
            )
        # Some programs leave out a row's last cells when they are empty, and some add empty ones.
        is_too_wide = any(map(_bare, row.cells[len(names) :]))
        if (len(row.cells) != len(names) or _is_prose(row)) and not _has_date(row.cells):
            table.lines_after.append(row.text)
            continue
        table.rows.append(row)
        if is_too_wide:
            table.problem = table.problem or (
                f"a table whose row {number} has {len(row.cells)} cells under a header of {len(names)}, "
                f"so nothing was passed on. Have it quote or escape each {delimiter!r} inside a cell."
            )
    return table


def _is_prose(row: _Row) -> bool:
    """Return whether a line with no date reads as a message, such as `Error: too many calls, try again`."""
    return ": " in row.cells[0]


def _has_values(cells: Sequence[str]) -> bool:
    """Return whether a line holds a date or a figure, and so cannot be shown as part of a header."""
    return _has_date(cells) or any(map(is_number, cells))


def _has_date(cells: Iterable[str]) -> bool:
    return any(possible_stamps(_bare(cell)) for cell in cells)


def _bare(cell: str) -> str:
    return cell.strip().strip("*`")


def _cells(line: str, delimiter: str) -> list[str]:
    return [_bare(cell) for _, cells in _split_rows([line], delimiter) for cell in cells]


def _split_rows(lines: list[str], delimiter: str) -> Iterator[_Row]:
    """Yield each row that is not blank. A quoted cell of CSV may run over several lines."""
    if delimiter == "|":
        for line in filter(str.strip, lines):
            yield _Row(line, re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|")))
        return
    start = 0
    while start < len(lines):
        # Strictly, so that a stray quote cannot carry the rows after it along as one cell.
        reader = csv.reader(
            map(lines.__getitem__, range(start, len(lines))),
            delimiter=delimiter,
            strict=True,
            skipinitialspace=True,
        )
        try:
            cells, end = next(reader), start + reader.line_num
        except csv.Error:
            cells, end = lines[start].rstrip("\r\n").split(delimiter), start + 1
        if any(map(str.strip, cells)):
            yield _Row("".join(lines[start:end]), cells)
        start = end


def _write_rows(rows: Iterable[list[str]], delimiter: str) -> str:
    if delimiter == "|":
        return "".join(f"|{'|'.join(cells)}|\n" for cells in rows)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()
