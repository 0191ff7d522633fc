"""Rows from CSV and TSV."""

import importlib.util
from collections.abc import Iterator, Sequence, Set
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from backsearch._errors import RowError
from backsearch._rows.row import (
    MAX_ROW_CHARS,
    NOT_UTF8,
    TOO_LONG,
    Row,
    bounded_lines,
    column_key,
    count_expected,
    is_undecoded,
    line_error,
)

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_LONGEST_HEADER = 100_000


def _load_csv_parser() -> Any:
    """A separate instance of the standard CSV parser.

    Articles exceed its limit on the size of a cell. That limit belongs to the module, so raising it on
    the shared `csv` module would change it for every other reader in the process.
    """
    spec = importlib.util.find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    parser = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(parser)
    parser.field_size_limit(MAX_ROW_CHARS)
    return parser


_CSV = _load_csv_parser()


def table_rows(text: TextIO, path: Path, expected: Set[str]) -> Iterator[Row | RowError]:
    """The rows under the table's header. An error that spoils only one row is yielded in its place."""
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

    def recorded_lines() -> Iterator[str]:
        for each in lines:
            taken.append(each)
            yield each

    reader = _CSV.reader(recorded_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line += len(taken)
        taken.clear()
        cells: list[str] | RowError
        try:
            cells = next(reader)
        except StopIteration:
            return
        except _CSV.Error as error:
            cause = f'its quotes do not pair up ({error}). Quote the whole cell, and write " in it as ""'
            cells = line_error(path, line, TOO_LONG if "field limit" in str(error) else cause)
        # Many TSV files never quote cells. A quotation mark in their text must not join rows together.
        may_be_unquoted = delimiter == "\t" and (isinstance(cells, RowError) or len(taken) > 1)
        if may_be_unquoted and all(each.count("\t") == width - 1 for each in taken if each.strip()):
            yield from enumerate((each.rstrip("\n").split("\t") for each in taken), start=line)
        elif isinstance(cells, RowError) and len(taken) > 1:
            raise cells  # the open quote may have swallowed any number of rows, so none can be skipped
        else:
            yield line, cells


def _lines(text: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(bounded_lines(text), start=1):
        if line is None:
            raise line_error(path, number, TOO_LONG)
        yield line


def _find_header(top: Sequence[str], expected: Set[str]) -> tuple[int, str, list[str]]:
    """The header's index, delimiter and names.

    It is the first line that names most of the expected columns, or else the first line with text.
    """
    candidates = [
        (index, delimiter, _names(line, delimiter))
        for index, line in enumerate(top)
        for delimiter in _DELIMITERS
        if line.strip()
    ]
    return max(
        candidates,
        key=lambda found: (count_expected(found[2], expected), -found[0], len(found[2])),
    )


def _names(line: str, delimiter: str) -> list[str]:
    cells = next(_CSV.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]
