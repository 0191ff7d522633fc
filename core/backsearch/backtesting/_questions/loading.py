"""Reading questions from a file."""

import json
import os
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

from backsearch import BackSearchWarning, ConfigurationError
from backsearch._support.rows import ABSENT, Row, column_key, look_up, open_binary, read_rows
from backsearch.backtesting._questions.forecastbench import read_forecastbench
from backsearch.backtesting._questions.question import OUTCOMES, Question, index_by_id

_COLUMNS = {field.name: (field.name,) for field in fields(Question)} | {
    "id": ("id", "question_id"),
    "text": ("text", "question"),
    "resolved_on": ("resolved_on", "resolution_date"),
}
_KNOWN = ["resolved", *(name for names in _COLUMNS.values() for name in names)]
_PLACEHOLDERS = frozenset(("n/a", "#n/a", "na", "nan", "null", "none", "-"))


def load_questions(
    path: str | os.PathLike[str], resolutions: str | os.PathLike[str] | None = None
) -> list[Question]:
    """Read questions from CSV, JSON Lines or JSON, or from a ForecastBench set and its `resolutions`."""
    rows = list(read_rows(path, expect=_KNOWN))
    if not rows:
        raise ConfigurationError(f"{path} holds no questions.")
    if {"source", "resolved_to"} <= rows[0].values.keys() and "question" not in rows[0].values:
        raise ConfigurationError(f"{path} is a ForecastBench resolution set. Give its question set first.")
    if {"source", "freeze_datetime"} <= rows[0].values.keys():
        return _load_forecastbench(Path(path), None if resolutions is None else Path(resolutions))
    if resolutions is not None:
        raise ConfigurationError(f"{path} is not a ForecastBench question set, so it takes no resolutions.")
    questions: dict[str, Question] = {}
    for position, row in enumerate(rows, start=1):
        question = _read_question(row, position)
        if questions.setdefault(question.id, question) is not question:
            raise row.error(f"an earlier question has the id {question.id!r} too")
    _warn_of_unread_columns(rows, list(questions.values()))
    return list(questions.values())


def _read_question(row: Row, position: int) -> Question:
    values: dict[str, Any] = {}
    for field, names in _COLUMNS.items():
        value = next((found for name in names if (found := look_up(row.values, name)) is not ABSENT), ABSENT)
        if isinstance(value, list | dict):
            raise row.error(f"{field} must be a single value, not a list or an object")
        if isinstance(value, str):
            value = value.strip()
            if field != "id" and value.lower() in _PLACEHOLDERS:
                value = None
        if value is not ABSENT:
            values[field] = value
    if "text" not in values:
        raise row.error(f"there is no text or question column among {', '.join(row.values)[:200]}")
    resolved = str(row.get("resolved")).strip().lower()
    if resolved and resolved not in _PLACEHOLDERS and resolved not in OUTCOMES:
        raise row.error("resolved must be yes or no. If it holds the date, name the column resolved_on")
    if OUTCOMES.get(resolved) is False:
        values.update(outcome=None, resolved_on=None)
    try:
        return Question(**{"id": position, **values})
    except ConfigurationError as error:
        raise row.error(str(error).removesuffix(".")) from None


def _warn_of_unread_columns(rows: list[Row], questions: list[Question]) -> None:
    """A misnamed resolution date would let cells that know the answer into the scores."""
    known = set(map(column_key, _KNOWN))
    unread = sorted({name for row in rows for name in row.values if column_key(name) not in known})
    unset = [name for name in ("outcome", "resolved_on") if all(vars(q)[name] is None for q in questions)]
    if unread and unset:
        warnings.warn(
            f"No question in {rows[0].path} has {' or '.join(unset)}. If one of these unread columns holds "
            f"it, rename that: {', '.join(unread)[:200]}.",
            BackSearchWarning,
            stacklevel=3,
        )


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
