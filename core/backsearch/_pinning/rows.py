"""Finding the rows in someone else's tool output, and keeping the ones dated by the cutoff."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import compress
from typing import Any

from backsearch._cutoff import Cutoff
from backsearch._errors import ConfigurationError, FatalError
from backsearch._pinning.dating import Dating
from backsearch._replay import is_pandas

# What `date_key` may call a data frame's index when the index has no name.
_UNNAMED_INDEX = ("index", "date")


@dataclass
class Selection:
    """A tool's output, with only the rows that the model may see."""

    output: Any
    evidence: list[tuple[str, str, datetime, str]] = field(default_factory=list)
    withheld: int = 0


@dataclass(frozen=True)
class RowFilter:
    """Drops later and undated rows, and gives back the same kind of output as it was given."""

    tool: str
    date_key: str
    rows: str | None
    dating: Dating

    def select(self, output: object, cutoff: Cutoff) -> Selection:
        if not isinstance(output, str):
            return self._select_at(output, self.rows, cutoff)
        try:
            parsed = json.loads(output)
        except (RecursionError, ValueError):
            raise self._not_rows("text that is not JSON") from None
        selection = self._select_at(parsed, self.rows, cutoff)
        selection.output = json.dumps(selection.output, ensure_ascii=False)
        return selection

    def _select_at(self, value: Any, path: str | None, cutoff: Cutoff) -> Selection:
        if is_pandas(value):
            return self._select_in_frame(value, cutoff)
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            keep, selection = self._judge([self._date_of(row) for row in value], value, cutoff)
            selection.output = (tuple if isinstance(value, tuple) else list)(compress(value, keep))
            return selection
        if not path:
            raise self._not_rows(f"a value of type {type(value).__name__}")
        if _read(value, "error"):
            # Dropping this field with the others would make an outage look like no results.
            raise FatalError(
                f"The pinned tool {self.tool!r} answered with an error: see this error's detail attribute.",
                detail=str(_read(value, "error")),
            )
        key, _, rest = (path, "", "") if _read(value, path) is not None else path.partition(".")
        if (inner := _read(value, key)) is None:
            raise self._not_rows(f"a value of type {type(value).__name__} with no {key!r}")
        selection = self._select_at(inner, rest, cutoff)
        selection.output = {key: selection.output}
        return selection

    def _select_in_frame(self, frame: Any, cutoff: Cutoff) -> Selection:
        table = frame if frame.ndim == 2 else frame.to_frame()
        if self.date_key in table.columns:
            dates = table[self.date_key].to_numpy(dtype=object).ravel().tolist()
        elif self.date_key in table.index.names:
            dates = table.index.get_level_values(self.date_key).tolist()
        elif table.index.names == [None] and self.date_key in _UNNAMED_INDEX:
            dates = table.index.tolist()
        else:
            dates = [None] * len(table)
        if len(dates) != len(table):
            raise self._not_rows(f"a data frame with several columns called {self.date_key!r}")
        names = list(map(str, table.columns))
        rows = [
            {self.date_key: day, **dict(zip(names, values, strict=True))}
            for day, values in zip(dates, table.to_numpy(dtype=object).tolist(), strict=True)
        ]
        keep, selection = self._judge(dates, rows, cutoff)
        selection.output = frame.iloc[[position for position, kept in enumerate(keep) if kept]].copy()
        if frame.index.nlevels > 1:
            # A sliced MultiIndex still holds the labels of the dropped rows.
            selection.output.index = selection.output.index.remove_unused_levels()
        return selection

    def _judge(self, dates: list[Any], rows: Sequence[Any], cutoff: Cutoff) -> tuple[list[bool], Selection]:
        """Whether to keep each row, and a selection that still lacks its output."""
        known = [self.dating.known_from({self.date_key: each}, cutoff) for each in dates]
        if rows and not any(known):
            raise ConfigurationError(
                f"No row from the tool {self.tool!r} has a readable date under {self.date_key!r}, so nothing "
                "was passed on. Set date_key= to the key, column or index that holds an ISO date, a datetime "
                "or a Unix time."
            )
        keep = [instant is not None and instant <= cutoff.instant for instant in known]
        evidence = [_evidence(row, at) for row, at in compress(zip(rows, known, strict=True), keep) if at]
        return keep, Selection(None, evidence, len(rows) - len(evidence))

    def _date_of(self, row: object) -> object:
        value = _read(row, self.date_key)
        return _read(_metadata(row), self.date_key) if value is None else value

    def _not_rows(self, what: str) -> ConfigurationError:
        return ConfigurationError(
            f"The tool {self.tool!r} returned {what}, which date_key= cannot filter, so nothing was passed "
            "on. It needs a list of dicts, documents or nodes, a pandas data frame, or JSON of those. If the "
            "list is inside an object, name its key with rows=."
        )


def _read(row: object, key: str) -> Any:
    """A dict's item or an object's attribute."""
    value = row.get(key) if isinstance(row, Mapping) else getattr(row, key, None)
    return None if callable(value) else value


def _metadata(row: object) -> object:
    """The metadata of a LangChain document or a LlamaIndex node, or of either as JSON."""
    return _read(_read(row, "node") or row, "metadata")


def _evidence(row: object, known_from: datetime) -> tuple[str, str, datetime, str]:
    def first_text(*keys: str) -> str:
        values = (_read(place, key) for place in (row, _metadata(row)) for key in keys)
        return next((value for value in values if isinstance(value, str)), "")

    if isinstance(row, Mapping):
        text = json.dumps({str(key): value for key, value in row.items()}, default=str)
    else:
        text = row.get_content() if hasattr(row, "get_content") else first_text("page_content") or str(row)
    return first_text("url", "link", "source"), first_text("title"), known_from, text
