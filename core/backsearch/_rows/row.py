"""A row, its errors, and finding its columns."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from backsearch._errors import RowError

MAX_ROW_CHARS = 64_000_000
TOO_LONG = f"the row is longer than the limit of {MAX_ROW_CHARS:,} characters"
NOT_UTF8 = (
    "the text is not UTF-8. Save the file as UTF-8 (in Excel, as CSV UTF-8), or name its encoding, "
    "as in --encoding cp1252 (encoding= in Python)"
)
ABSENT = object()
"""What `look_up` returns for a column that is not there, since `None` is a possible value."""


def line_error(path: Path, line: int, cause: object) -> RowError:
    return RowError(f"{path}, line {line}: {cause}.")


class Row(NamedTuple):
    """One row of a file, with its position for error messages."""

    path: Path
    line: int
    """The line it starts on, from 1."""
    values: dict[str, Any]
    """By column name, as the file spells it."""

    def get(self, column: str) -> Any:
        """A column's value as `look_up` finds it, or `None`."""
        value = look_up(self.values, column)
        return None if value is ABSENT else value

    def error(self, cause: object) -> RowError:
        return line_error(self.path, self.line, cause)


@lru_cache(maxsize=256)
def column_key(name: str) -> str:
    """A column's name in a form that is equal for `crawl_date`, `Crawl Date` and `crawlDate`."""
    return re.sub(r"[\s_\ufeff-]+", "", name).casefold()


def look_up(values: Mapping[Any, object], column: str) -> object:
    """A column by any spelling of its name, or `ABSENT`. `a.b` reaches into a nested object."""
    if column in values:
        return values[column]
    wanted = column_key(column)
    for name, value in values.items():
        if column_key(str(name)) == wanted:
            return value
    outer, dot, inner = column.partition(".")
    if dot and isinstance(nested := look_up(values, outer), Mapping):
        return look_up(nested, inner)
    return ABSENT


def is_undecoded(text: str) -> bool:
    """Whether text read with `surrogateescape` holds bytes that were not UTF-8."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


def count_expected(names: Iterable[str], expected: Set[str]) -> int:
    """How many of the `expected` column keys are among these names."""
    return len(expected & {*map(column_key, names)})


def bounded_lines(text: TextIO) -> Iterator[str | None]:
    """The lines of a file, with `None` for one too long to hold in memory."""
    while line := text.readline(MAX_ROW_CHARS + 1):
        if len(line) <= MAX_ROW_CHARS:
            yield line
            continue
        yield None
        while line and not line.endswith("\n"):
            line = text.readline(1 << 20)
