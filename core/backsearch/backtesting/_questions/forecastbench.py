"""ForecastBench's question and resolution sets, from the Forecasting Research Institute."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from backsearch import BackSearchWarning, ConfigurationError
from backsearch.backtesting._questions.question import Question

Row = Mapping[str, Any]

_BACKGROUND_FIELDS = ("background", "resolution_criteria", "market_info_resolution_criteria")


def read_forecastbench(question_set: Row, resolution_set: Row | None) -> list[Question]:
    """One question for each market, and one for each horizon of a data series.

    With a resolution set, only those that have a row in it.
    """
    due = question_set["forecast_due_date"]
    rows_of: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    if resolution_set is not None:
        if resolution_set.get("forecast_due_date", due) != due:
            raise ConfigurationError(
                f"The questions were due on {due}, but the resolutions are of the set due on "
                f"{resolution_set['forecast_due_date']}. Use two files of the same date."
            )
        for row in resolution_set["resolutions"]:
            rows_of[row["source"], str(row["id"])].append(row)
    entries = [entry for entry in question_set["questions"] if not isinstance(entry["id"], list)]
    if combined := len(question_set["questions"]) - len(entries):
        warnings.warn(
            f"Skipped {combined} questions that combine two others.", BackSearchWarning, stacklevel=4
        )
    questions = []
    for entry in entries:
        known = {field: value for field, value in entry.items() if value not in ("N/A", "", None)}
        for horizon, rows in _horizons(known, rows_of[entry["source"], str(entry["id"])]):
            if rows or resolution_set is None:
                questions.append(_question(known, due, horizon, rows))
    return questions


def _horizons(entry: Row, rows: list[Row]) -> Iterator[tuple[str | None, list[Row]]]:
    if not entry.get("resolution_dates"):
        yield None, rows
    for horizon in entry.get("resolution_dates", ()):
        yield horizon, [row for row in rows if row["resolution_date"] == horizon]


def _question(entry: Row, due: str, horizon: str | None, rows: list[Row]) -> Question:
    def filled(template: str) -> str:
        text = template.replace("{forecast_due_date}", due).strip()
        return text.replace("{resolution_date}", horizon or "the resolution date")

    # Until a row is resolved, its `resolved_to` is the market's latest price.
    settled = (row for row in rows if row["resolved"] is True and row["resolved_to"] in (0, 1))
    resolution: Row = min(settled, key=lambda row: row["resolution_date"], default={})
    background = [entry[field] for field in _BACKGROUND_FIELDS if field in entry]
    value, frozen_at = entry.get("freeze_datetime_value"), entry.get("freeze_datetime")
    is_market = horizon is None
    if not is_market and value is not None:  # the series' level, which is no probability
        explanation = entry.get("freeze_datetime_value_explanation", "")
        background.append(f"Value at {frozen_at}: {value}. {explanation}")
    return Question(
        "/".join(str(part) for part in (entry["source"], entry["id"], horizon) if part is not None),
        filled(entry["question"]),
        background="\n\n".join(map(filled, background)),
        asked_on=frozen_at,
        deadline=horizon or entry.get("market_info_close_datetime"),
        outcome=resolution.get("resolved_to"),
        resolved_on=resolution.get("resolution_date"),
        market_price=value if is_market else None,
        market_price_at=frozen_at if is_market else None,
        group=f"{entry['source']}/{entry['id']}",
        tags=[entry["source"], "market" if is_market else "dataset"],
        due_on=due,
    )
