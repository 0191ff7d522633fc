"""Reading questions from a file."""

import json
import math
import os
import re
import reprlib
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from backsearch import BackSearchWarning, ConfigurationError
from backsearch._dates import DATE_ORDERS, DateOrder, read_moment
from backsearch._rows import ABSENT, Row, column_key, local_file, look_up, open_binary, read_rows
from backsearch._support.options import read_choice
from backsearch.backtesting._questions.forecastbench import read_forecastbench
from backsearch.backtesting._questions.kinds import KINDS, OUTCOMES
from backsearch.backtesting._questions.parsing import read_number
from backsearch.backtesting._questions.question import (
    KIND_NAMES,
    Question,
    index_by_id,
    parse_list,
    read_options,
)

Columns = Mapping[str, tuple[str, ...]]

DEFAULT_COLUMNS: Columns = {
    **{field.name: (field.name,) for field in fields(Question)},
    "id": ("id", "question_id"),
    "text": ("text", "question", "question_text"),
    "resolved_on": ("resolved_on", "resolution_date"),
    "resolved": ("resolved",),
    "due_on": ("due_on", "forecast_due_date"),
    "resolution_criteria": ("resolution_criteria",),
    "fine_print": ("fine_print",),
}
KIND_FIELDS = ("kind", "options", "unit")
_DATES = ("asked_on", "deadline", "resolved_on", "market_price_at", "due_on")
_APPENDED_TO_BACKGROUND = {"resolution_criteria": "Resolution criteria", "fine_print": "Fine print"}
_MAY_HOLD_SEVERAL = (*KIND_FIELDS, *_APPENDED_TO_BACKGROUND, "outcome", "group", "tags")
_PLACEHOLDERS = frozenset(("", "n/a", "#n/a", "na", "nan", "null", "none", "-"))
# How Metaculus, Manifold and Kalshi mark a question that ended without one true answer.
_VOID = re.compile(
    r"annulled|ambiguous|above_upper_bound|below_lower_bound|cancel(l?ed)?|mkt|scalar|void(ed)?"
)
_SETTLED_PRICE = 0.9999
_OPTION_LETTER = re.compile(r"([a-z])|\(([a-z])\).*")
# Metaculus and Kalshi export these beside the kinds that can be scored.
_SKIPPED_KINDS = ("date", "conditional", "scalar")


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
        if isinstance(value, list | dict) and field not in _MAY_HOLD_SEVERAL:
            raise row.error(f"{field} must be a single value, not a list or an object")
        value = value.strip() if isinstance(value, str) else value
        values[field] = None if field != "id" and _is_empty(value) else value
    for field in ("options", "outcome", "tags"):
        if isinstance(cell := values.get(field), str) and (several := parse_list(cell)) is not None:
            values[field] = several
    _read_payouts(values)
    _read_scale(values, row)
    _read_labels(values)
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
    for field, heading in _APPENDED_TO_BACKGROUND.items():
        if rules := values.pop(field, None):
            text = rules if isinstance(rules, str) else json.dumps(rules, ensure_ascii=False)
            background = "" if values.get("background") is None else values["background"]
            values["background"] = f"{background}\n\n{heading}: {text}".strip()
    return Record(row, values, None if is_open else found.get("outcome"))


def _read_payouts(values: dict[str, Any]) -> None:
    """Prophet Arena's outcome is `{market: payout}`. Several markets are the options of a choice."""
    payouts = values.get("outcome")
    if not isinstance(payouts, dict):
        return
    values["outcome"] = payouts or None
    options = values["options"] = values.get("options") or list(payouts) or None
    if len(payouts) == 1 and options == list(payouts):
        [(market, payout)] = payouts.items()
        values.update(options=["Yes", "No"], outcome=payout)
        if values["text"] and str(market).lower() != "yes":
            values["text"] = f"{values['text']} Yes means: {market}"


def _read_scale(values: dict[str, Any], row: Row) -> None:
    """Autocast gives a number as its place, from 0 to 1, on a scale that stands where the options would."""
    scale = values.get("options")
    if not isinstance(scale, dict) or not {"min", "max", "deriv_ratio"} <= scale.keys():
        return
    is_of_dates = bool(re.match(r"\d{4}-\d\d-\d\d", str(scale["min"])))
    values.update(kind="date" if is_of_dates else "numeric", options=None)
    outcome = values.get("outcome")
    if is_of_dates or outcome is None or _is_void(outcome):
        return
    try:
        place, low, high, ratio = map(
            read_number, (outcome, scale["min"], scale["max"], scale["deriv_ratio"])
        )
        if not 0 <= place <= 1:
            values["outcome"] = "void"  # It fell off the scale, so the number is not known.
            return
        # The scale is logarithmic unless the ratio of its slopes at the two ends is 1.
        share = place if ratio == 1 else (math.pow(ratio, place) - 1) / (ratio - 1)
    except ValueError:
        raise row.error("the outcome and its scale's min, max and deriv_ratio must be numbers") from None
    values["outcome"] = float(f"{low + (high - low) * share:.12g}")


def _read_labels(values: dict[str, Any]) -> None:
    """Exports give a tag or a group as an object, of which the name is enough."""

    def names(value: object) -> list[str]:
        if isinstance(value, list):
            return [name for each in value for name in names(each)]
        if isinstance(value, dict):
            return names(
                next((value[key] for key in ("label", "name", "title", "id") if value.get(key)), None)
            )
        return [] if _is_empty(value) else [str(value)]

    if isinstance(values.get("tags"), list | dict):
        values["tags"] = names(values["tags"])
    if isinstance(values.get("group"), list | dict):
        values["group"] = "/".join(names(values["group"]))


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


def _is_void(outcome: object) -> bool:
    return bool(_VOID.fullmatch(str(outcome).lower()))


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
    if _is_void(outcome):
        return None, True
    # Markets give each option's final price, which is 1 for the winner.
    if options and isinstance(outcome, list | dict):
        with suppress(TypeError, ValueError):
            prices = outcome.items() if isinstance(outcome, dict) else zip(options, outcome, strict=True)
            winners = [option for option, price in prices if float(price) >= _SETTLED_PRICE]
            return (winners[0], False) if len(winners) == 1 else (None, True)
    # Autocast and the Good Judgment Project give the option's letter. That is unclear if options are letters.
    letter = _OPTION_LETTER.fullmatch(str(outcome).lower())
    if (
        letter
        and not _is_yes_and_no(options)
        and not any(len(each) == 1 and each.isalpha() for each in options)
    ):
        position = ord(letter[1] or letter[2]) - ord("a")
        return (options[position] if position < len(options) else outcome), False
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
        path: The file. Its columns are the fields of `Question`, `resolved`, `resolution_criteria` and
            `fine_print`.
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


def _check_options(columns: Mapping[str, str], date_order: DateOrder | None) -> None:
    for field, name in columns.items():
        if field not in DEFAULT_COLUMNS or not isinstance(name, str):
            raise ConfigurationError(
                f"Cannot map {field!r} to {name!r}. The fields are {', '.join(DEFAULT_COLUMNS)}."
            )
    if date_order is not None:
        read_choice(date_order, "date_order", DATE_ORDERS)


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
    voided, skipped = [], []
    for record in records:
        if not as_binary and (kind := str(record.values.get("kind")).lower()) in _SKIPPED_KINDS:
            skipped.append(kind)
            continue
        question, void = to_question(record, as_binary=as_binary)
        if questions.setdefault(question.id, question) is not question:
            raise record.row.error(f"an earlier question has the id {question.id!r} too")
        if void:
            voided.append(question.id)
    kinds = " or ".join(sorted(set(skipped)))
    if not questions:
        raise ConfigurationError(f"{path} holds only questions of kind {kinds}, which cannot be scored.")
    notes = [f"Skipped {len(skipped)} of the questions in {path}, of kind {kinds}."] if skipped else []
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
