"""Turning one row of a question file into a `Question`."""

import json
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any, NamedTuple

from backsearch import ConfigurationError
from backsearch._dates import DateOrder, read_moment
from backsearch._rows import ABSENT, Row, column_key, look_up
from backsearch.backtesting._questions.kinds import KINDS, OUTCOMES
from backsearch.backtesting._questions.question import (
    KIND_NAMES,
    Question,
    parse_list,
    read_options,
    with_criteria,
)

Columns = Mapping[str, tuple[str, ...]]

DEFAULT_COLUMNS: Columns = {
    **{field.name: (field.name,) for field in fields(Question)},
    "id": ("id", "question_id"),
    "text": ("text", "question", "question_text"),
    "resolved_on": ("resolved_on", "resolution_date"),
    "resolved": ("resolved",),
    "resolution_criteria": ("resolution_criteria",),
}
KIND_FIELDS = ("kind", "options", "unit")
_DATES = ("asked_on", "deadline", "resolved_on", "market_price_at")
_PLACEHOLDERS = frozenset(("", "n/a", "#n/a", "na", "nan", "null", "none", "-"))
# How Metaculus and Manifold mark a question that ended without one true answer.
_VOID = frozenset(("annulled", "ambiguous", "above_upper_bound", "below_lower_bound", "cancel", "mkt"))
_SETTLED_PRICE = 0.9999


class Record(NamedTuple):
    """A row's values by field, with empty ones as `None`."""

    row: Row
    values: dict[str, Any]
    written_outcome: object
    """The outcome as written, since an option may be spelled like an empty value ("None")."""


def read_record(row: Row, position: int, columns: Columns, date_order: DateOrder | None) -> Record:
    found = {
        field: value
        for field, names in columns.items()
        for name in reversed(names)
        if (value := look_up(row.values, name)) is not ABSENT
    }
    if "text" not in found:
        raise row.error(
            f"there is no text or question column among {', '.join(row.values)[:200]}. "
            'Name it with --column text=NAME, or columns={"text": NAME} in Python'
        )
    values: dict[str, Any] = {"id": position}
    for field, value in found.items():
        if isinstance(value, list | dict) and field not in (*KIND_FIELDS, "outcome", "resolution_criteria"):
            raise row.error(f"{field} must be a single value, not a list or an object")
        value = value.strip() if isinstance(value, str) else value
        values[field] = None if field != "id" and _is_empty(value) else value
    resolved = values.pop("resolved", None)
    if resolved is not None and str(resolved).lower() not in OUTCOMES:
        raise row.error("resolved must be yes or no. If it holds the date, name the column resolved_on")
    is_open = OUTCOMES.get(str(resolved).lower()) is False
    if is_open:
        values.update(outcome=None, resolved_on=None)
    for field in _DATES:
        try:
            values[field] = read_moment(values.get(field), date_order=date_order)
        except ValueError as reason:
            raise row.error(f"Cannot use {reprlib.repr(values[field])} as the {field}: {reason}") from None
    if criteria := values.pop("resolution_criteria", None):
        text = criteria if isinstance(criteria, str) else json.dumps(criteria, ensure_ascii=False)
        background = values.get("background")
        values["background"] = with_criteria("" if background is None else str(background), text)
    return Record(row, values, None if is_open else found.get("outcome"))


def to_question(record: Record, *, as_binary: bool) -> tuple[Question, bool]:
    """The question, and whether it ended without an outcome that can be scored."""
    values = {field: value for field, value in record.values.items() if field not in KIND_FIELDS}
    options: tuple[str, ...] = ()
    if not as_binary:
        options = _options_of(record)
        kind = record.values.get("kind") or ("binary" if _is_yes_and_no(options) else None)
        known = KINDS.get(KIND_NAMES.get(column_key(str(kind)), ""))
        given = {"options": options, "unit": record.values.get("unit")}
        values.update(
            {field: given[field] for field in given if not known or field in known.takes}, kind=kind
        )
    values["outcome"], void = _outcome_of(record, options)
    try:
        return Question(**values), void
    except ConfigurationError as error:
        raise record.row.error(str(error).removesuffix(".")) from None


def _is_empty(value: object) -> bool:
    return value is None or value != value or (isinstance(value, str) and value.lower() in _PLACEHOLDERS)


def _options_of(record: Record) -> tuple[str, ...]:
    written = record.values.get("options")
    try:
        return () if written is None else read_options(written)
    except ValueError as reason:
        raise record.row.error(f"Cannot use {reprlib.repr(written)} as the options: {reason}") from None


def _is_yes_and_no(options: tuple[str, ...]) -> bool:
    return {option.lower() for option in options} == {"yes", "no"}


def _outcome_of(record: Record, options: tuple[str, ...]) -> tuple[object, bool]:
    written, outcome = record.written_outcome, record.values.get("outcome")
    if isinstance(written, str) and written.strip().casefold() in map(str.casefold, options):
        return written, False
    if str(outcome).lower() in _VOID:
        return None, True
    # Polymarket gives each option's final price, which is 1 for the winner.
    payouts = parse_list(outcome) if isinstance(outcome, str) else outcome
    if options and isinstance(payouts, list):
        with suppress(TypeError, ValueError):
            prices = zip(options, map(float, payouts), strict=True)
            winners = [option for option, price in prices if price >= _SETTLED_PRICE]
            return (winners[0], False) if len(winners) == 1 else (None, True)
    return outcome, False
