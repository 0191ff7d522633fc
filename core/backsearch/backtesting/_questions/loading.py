"""Reading questions from a file."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backsearch import BackSearchWarning, ConfigurationError
from backsearch._dates import DateOrder, check_date_order
from backsearch._rows import ABSENT, Row, column_key, local_file, look_up, open_binary, read_rows
from backsearch.backtesting._questions.forecastbench import read_forecastbench
from backsearch.backtesting._questions.question import KIND_NAMES, Question, index_by_id
from backsearch.backtesting._questions.records import (
    DEFAULT_COLUMNS,
    KIND_FIELDS,
    Columns,
    Record,
    read_record,
    to_question,
)

# Metaculus exports these beside the kinds that can be scored.
_SKIPPED_KINDS = ("date", "conditional")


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
