"""Reading questions from a file."""

import json
import os
import reprlib
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from backsearch import BackSearchWarning, ConfigurationError
from backsearch._dates import DateOrder, check_date_order, read_moment
from backsearch._rows import ABSENT, Row, column_key, local_file, look_up, open_binary, read_rows
from backsearch.backtesting._questions.forecastbench import read_forecastbench
from backsearch.backtesting._questions.kinds import KINDS, OUTCOMES
from backsearch.backtesting._questions.question import (
    KIND_NAMES,
    Question,
    index_by_id,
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
# Metaculus exports these beside the kinds that can be scored.
_SKIPPED_KINDS = ("date", "conditional")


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


def load_questions(
    path: str | os.PathLike[str],
    resolutions: str | os.PathLike[str] | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
    encoding: str | None = None,
) -> list[Question]:
    """Read questions from CSV, JSON Lines or JSON, or from a ForecastBench question set.

    Args:
        path: The file. Its columns are the fields of `Question`, `resolved` and `resolution_criteria`.
        resolutions: The resolution set that goes with a ForecastBench question set.
        columns: Your own name for any of those columns, such as `{"text": "title"}`.
            `question.title` reaches into a nested object.
        date_order: `"day-first"` or `"month-first"`, without which a date such as 01/05/2026 is refused.
        encoding: The file's encoding if it is not Unicode, such as `"cp1252"` for Excel's plain CSV.
    """
    columns = dict(columns or {})
    _check_options(columns, date_order)
    names = {**DEFAULT_COLUMNS, **{field: (name,) for field, name in columns.items()}}
    rows = list(read_rows(path, expect=[name for each in names.values() for name in each], encoding=encoding))
    if not rows:
        raise ConfigurationError(f"{path} holds no questions.")
    if not columns:
        if {"source", "resolved_to"} <= rows[0].values.keys() and "question" not in rows[0].values:
            raise ConfigurationError(
                f"{path} is a ForecastBench resolution set. Give its question set first."
            )
        if {"source", "freeze_datetime"} <= rows[0].values.keys():
            return _load_forecastbench(
                local_file(path), None if resolutions is None else local_file(resolutions)
            )
    if resolutions is not None:
        raise ConfigurationError(f"{path} is not a ForecastBench question set, so it takes no resolutions.")
    for field, name in columns.items():
        if all(look_up(row.values, name) is ABSENT for row in rows):
            present = ", ".join(rows[0].values)[:200]
            raise ConfigurationError(f"{path} has no column {name!r} for {field}. It has {present}.")
    records = [read_record(row, position, names, date_order) for position, row in enumerate(rows, start=1)]
    questions, notes = _read_any_kind(records, named=any(field in columns for field in KIND_FIELDS))
    for note in notes + _unread_columns(rows, names, questions):
        warnings.warn(note, BackSearchWarning, stacklevel=2)
    return questions


def _check_options(columns: Mapping[str, str], date_order: object) -> None:
    for field, name in columns.items():
        if field not in DEFAULT_COLUMNS or not isinstance(name, str):
            raise ConfigurationError(
                f"Cannot map {field!r} to {name!r}. The fields are {', '.join(DEFAULT_COLUMNS)}."
            )
    try:
        check_date_order(date_order)
    except ValueError as reason:
        raise ConfigurationError(f"{reason}.") from None


def _read_any_kind(records: list[Record], named: bool) -> tuple[list[Question], list[str]]:
    """The questions, and what to warn of. A file that names no kinds is binary if it can be."""
    if named or any(column_key(str(record.values.get("kind"))) in KIND_NAMES for record in records):
        return _read_all(records, as_binary=False)
    has_other_kinds = any(record.values.get("options") or record.values.get("unit") for record in records)
    try:
        questions, notes = _read_all(records, as_binary=True)
    except ConfigurationError:
        if not has_other_kinds:
            raise
        # A kind column that names no kind is about something else, such as the topic.
        plain = [record._replace(values={**record.values, "kind": None}) for record in records]
        return _read_all(plain, as_binary=False)
    if has_other_kinds and all(question.outcome is None for question in questions):
        notes.append(
            f"{records[0].row.path} was read as yes-or-no questions, without its options or units. "
            "For other kinds, add a kind column that says choice or numeric."
        )
    return questions, notes


def _read_all(records: list[Record], *, as_binary: bool) -> tuple[list[Question], list[str]]:
    path = records[0].row.path
    questions: dict[str, Question] = {}
    voided, skipped = [], 0
    for record in records:
        if not as_binary and str(record.values.get("kind")).lower() in _SKIPPED_KINDS:
            skipped += 1
            continue
        question, void = to_question(record, as_binary=as_binary)
        if questions.setdefault(question.id, question) is not question:
            raise record.row.error(f"an earlier question has the id {question.id!r} too")
        if void:
            voided.append(question.id)
    kinds = " or ".join(_SKIPPED_KINDS)
    if not questions:
        raise ConfigurationError(f"{path} holds only questions of kind {kinds}, which cannot be scored.")
    notes = [f"Skipped {skipped} of the questions in {path}, of kind {kinds}."] if skipped else []
    if voided:
        notes.append(
            f"{len(voided)} of the questions in {path} ended without one true answer, "
            f"and will not be scored: {', '.join(voided)[:200]}."
        )
    return list(questions.values()), notes


def _unread_columns(rows: list[Row], columns: Columns, questions: list[Question]) -> list[str]:
    """A misnamed resolution date would let cells that know the answer into the scores."""
    known = {column_key(name.partition(".")[0]) for names in columns.values() for name in names}
    unread = sorted({name for row in rows for name in row.values if column_key(name) not in known})
    unset = [name for name in ("outcome", "resolved_on") if all(vars(q)[name] is None for q in questions)]
    if not (unread and unset):
        return []
    return [
        f"No question in {rows[0].path} has {' or '.join(unset)}. If one of these unread columns holds "
        f"it, name that with --column or columns=: {', '.join(unread)[:200]}."
    ]


def _load_forecastbench(path: Path, resolutions: Path | None) -> list[Question]:
    question_set = _read_set(path, "question")
    resolution_set = None if resolutions is None else _read_set(resolutions, "resolution")
    try:
        questions = read_forecastbench(question_set, resolution_set)
    except (AttributeError, KeyError, TypeError) as error:
        files = path if resolutions is None else f"{path} or {resolutions}"
        raise ConfigurationError(f"{files} is not as ForecastBench publishes it ({error!r}).") from None
    if not questions:
        raise ConfigurationError(f"No question in {path} has a row in {resolutions}.")
    return list(index_by_id(questions).values())


def _read_set(path: Path, kind: str) -> dict[str, Any]:
    """The whole object, since the due date stands outside its list of rows."""
    with open_binary(path) as (stream, _):
        try:
            content = json.load(stream)
        except (RecursionError, ValueError) as error:
            raise ConfigurationError(f"{path} is not a ForecastBench {kind} set in JSON: {error}.") from None
    if not isinstance(content, dict) or f"{kind}s" not in content:
        raise ConfigurationError(f'{path} is not a ForecastBench {kind} set: it has no "{kind}s" list.')
    return content
