"""What is done to the fields of any pinned answer, with or without `date_key`.

Fields that tell of the future are refused, unless the user has dropped them or vouched for them, and
secrets are removed.
"""

import io
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date
from functools import reduce
from typing import Any, Literal

from backsearch._errors import ConfigurationError
from backsearch._pinning.hindsight import WHOLE_TEXT, Findings, HindsightFinder, is_adjusted_name
from backsearch._pinning.tables import columns_left, from_json, is_frame, map_parts, to_json, without
from backsearch._pinning.text_tables import TextTable, find_text_table
from backsearch._support.secrets import secret_remover

# A column's name in a line of text, between delimiters or runs of spaces.
_CELL_BREAK = re.compile(r"[,;|\t]| {2,}")


@dataclass(frozen=True)
class FieldRules:
    """The user's `drop` and `known_ahead`.

    Args:
        tool: The tool's name.
        drop: The fields to remove.
        known_ahead: The fields that may tell of the future, or `True` if any field or prose may have a date.
        has_date_key: Whether the answer is split into rows. If not, a name matches a field at any depth.
    """

    tool: str
    drop: tuple[str, ...]
    known_ahead: tuple[str, ...] | Literal[True]
    has_date_key: bool

    @property
    def names(self) -> tuple[str, ...]:
        return self.drop if self.known_ahead is True else (*self.drop, *self.known_ahead)

    def is_known_ahead(self, path: str) -> bool:
        if self.known_ahead is True:
            return True
        if self.has_date_key:
            return any(f"{path}.".startswith((f"{name}.", f"metadata.{name}.")) for name in self.known_ahead)
        return any(f".{name}." in f".{path}." for name in self.known_ahead)

    def refuse(self, findings: Findings) -> None:
        """Raise `ConfigurationError` for the findings that the user has not vouched for."""
        if later := [path for path in findings.later if not self.is_known_ahead(path)]:
            raise ConfigurationError(self._explain_later(later))
        # `known_ahead=True` speaks only of dates.
        if adjusted := [
            path for path in findings.adjusted if self.known_ahead is True or not self.is_known_ahead(path)
        ]:
            raise ConfigurationError(
                f"The tool {self.tool!r} returned prices that are adjusted for later splits and dividends, "
                f"and so foretell them. Nothing was passed on. Add drop={adjusted!r}, or list them in "
                "known_ahead= if they were adjusted as of the cutoff."
            )

    def _explain_later(self, paths: list[str]) -> str:
        found = (
            f"The tool {self.tool!r} returned a date after the cutoff in {', '.join(map(repr, paths))}, so "
            "nothing was passed on."
        )
        if self.has_date_key:
            fix = "If the row was changed then, add the field to date_key=."
        else:
            fix = "If it ignores date_arg, add date_key= with the field that dates its rows."
        if any(path.startswith("its ") for path in paths):
            return (
                f"{found} {fix} If its dates were known in advance, as a meeting's is, add known_ahead=True."
            )
        return (
            f"{found} {fix} To hide the field, add drop={paths!r}. If the date was known in advance, as a "
            f"meeting's is, add known_ahead={paths!r}."
        )

    # An answer with no `date_key`

    def check_whole(self, output: Any, finder: HindsightFinder, sent_days: Collection[date]) -> Any:
        """Return the answer less the fields in `drop`, or refuse it. The tool may have ignored its date."""
        if self.drop:
            output = map_parts(output, self._without_dropped)
        adjusted: list[str] = []

        def with_tables_read(part: Any) -> Any:
            if not isinstance(part, str) or isinstance(from_json(part), list | dict):
                return part
            if (table := self._find_table(part)) is None:
                adjusted.extend(_adjusted_columns_in(part))
                return part
            return {WHOLE_TEXT: "".join(table.other_lines), "rows": table.records()}

        found = finder.find([(map_parts(output, with_tables_read), sent_days)])
        self.refuse(Findings(_last_names(found.later), _last_names([*found.adjusted, *adjusted])))
        return output

    def _without_dropped(self, part: Any) -> Any:
        if is_frame(part):
            from backsearch._pinning.frames import Frame  # narwhals takes a while to import

            frame = Frame(part)
            return frame.take([True] * len(frame), columns_left(frame.columns, self._trim)).to_native()
        if not isinstance(part, str):
            return part if type(part) in (list, tuple) else self._trim(part)
        if isinstance(parsed := from_json(part), list | dict):
            trimmed = map_parts(parsed, self._without_dropped)
            return part if trimmed is parsed else to_json(trimmed)
        if (table := self._find_table(part)) is None:
            return part
        rows = table.write(range(len(table.rows)), columns_left(table.names, self._trim))
        return "".join([*table.lines_before, rows, *table.lines_after])

    def _trim(self, row: Any) -> Any:
        return reduce(without, self.drop, row)

    def _find_table(self, text: str) -> TextTable | None:
        """Return the table in this text, if it has a column that the user has named."""
        if not self.names or "\n" not in text:
            return None
        table = find_text_table(list(io.StringIO(text, newline="")), self.names, must_be_named=True)
        if table is None or table.doubt:
            return None
        table.respell(self.names)
        return table


def _adjusted_columns_in(text: str) -> list[str]:
    """Return the names of adjusted prices in the headers of a text's tables."""
    lines = [line for line in text.splitlines()[:-1] if "adj" in line.lower()]
    cells = (
        cell.strip(' "*') for line in lines if _CELL_BREAK.search(line) for cell in _CELL_BREAK.split(line)
    )
    return [
        cell for cell in cells if len(cell.lstrip("0123456789. ").split()) <= 2 and is_adjusted_name(cell)
    ]


def _last_names(paths: Iterable[str]) -> list[str]:
    """Return the paths less a position in the outermost list, so that each reads as a name to give."""
    return list(dict.fromkeys(re.sub(r"^\d+\.(?! )|^\d+$", "", path) or WHOLE_TEXT for path in paths))


def without_secrets(output: Any, known: Iterable[str] = ()) -> Any:
    """Return an answer with its credentials removed, or the answer itself if it has none."""
    remove = secret_remover(known)

    def change(part: Any) -> Any:
        if isinstance(part, str):
            return part if (removed := remove(part)) == part else removed
        if isinstance(part, bytes):
            text = part.decode("latin-1")
            return part if (removed := remove(text)) == text else removed.encode("latin-1")
        if is_frame(part) and type(part).__name__ != "LazyFrame":
            from backsearch._pinning.frames import Frame

            changed = Frame(part).with_text_changed(lambda cell: map_parts(cell, change))
            return part if changed is None else changed
        return part

    return map_parts(output, change)
