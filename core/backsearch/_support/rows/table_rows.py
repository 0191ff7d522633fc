"""Rows from CSV and TSV."""

import csv
from collections.abc import Iterator, Sequence, Set
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from backsearch._errors import RowError
from backsearch._support.rows.row import (
    NOT_UTF8,
    TOO_LONG,
    Row,
    bounded_lines,
    column_key,
    is_undecoded,
    line_error,
)

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_LONGEST_HEADER = 100_000


def table_rows(text: TextIO, path: Path, expected: Set[str]) -> Iterator[Row | RowError]:
    lines = _lines(text, path)
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    if not any(line.strip() for line in top):
        return
    skipped, delimiter, header = _find_header(top, expected)
    keys = [column_key(name) for name in header]
    if twice := sorted(key for key in expected if keys.count(key) > 1):
        raise line_error(path, skipped + 1, f"the header has {header[keys.index(twice[0])]!r} twice")

    for line, cells in _split(chain(top[skipped + 1 :], lines), skipped + 2, delimiter, len(header), path):
        if isinstance(cells, RowError):
            yield cells
            continue
        if not any(cell.strip() for cell in cells) or cells == header:
            continue
        if any(map(is_undecoded, cells)):
            yield line_error(path, line, NOT_UTF8)
        elif any(cell.strip() for cell in cells[len(header) :]):
            cause = f"it has more cells than the header's {len(header)}. Quote cells that hold {delimiter!r}"
            yield line_error(path, line, cause)
        else:
            cells += [""] * (len(header) - len(cells))
            yield Row(path, line, {name: cell for name, cell in zip(header, cells, strict=False) if name})


def _split(
    lines: Iterator[str], line: int, delimiter: str, width: int, path: Path
) -> Iterator[tuple[int, list[str] | RowError]]:
    """The cells of each row, with the line it starts on."""
    taken: list[str] = []

    def noted() -> Iterator[str]:
        for each in lines:
            taken.append(each)
            yield each

    reader = csv.reader(noted(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line += len(taken)
        taken.clear()
        cells: list[str] | RowError
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cause = f'its quotes do not pair up ({error}). Quote the whole cell, and write " in it as ""'
            cells = line_error(path, line, TOO_LONG if "field limit" in str(error) else cause)
        # Many TSV files quote nothing. Taking their quotes for ours would merge later rows into this one.
        odd = isinstance(cells, RowError) or len(taken) > 1
        if odd and delimiter == "\t" and all(each.count("\t") == width - 1 for each in taken if each.strip()):
            yield from enumerate((each.rstrip("\n").split("\t") for each in taken), start=line)
        elif isinstance(cells, RowError) and len(taken) > 1:
            raise cells  # there is no telling which rows the quote swallowed
        else:
            yield line, cells


def _lines(text: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(bounded_lines(text), start=1):
        if line is None:
            raise line_error(path, number, TOO_LONG)
        yield line


def _find_header(top: Sequence[str], expected: Set[str]) -> tuple[int, str, list[str]]:
    """The first line that names most of the expected columns; failing that, the first line with text."""
    candidates = [
        (index, delimiter, _names(line, delimiter))
        for index, line in enumerate(top)
        for delimiter in _DELIMITERS
        if line.strip()
    ]
    return max(
        candidates,
        key=lambda found: (len(expected & {*map(column_key, found[2])}), -found[0], len(found[2])),
    )


def _names(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
