"""What may differ between two calls with one folder, and what may not."""

import reprlib
import warnings
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from backsearch import BackSearchWarning, ConfigurationError
from backsearch.backtesting._journal import Setup
from backsearch.backtesting._questions import Question, QuestionView, adds_criteria
from backsearch.backtesting._running.plan import Plan

_SHOWN_TO_FORECASTER = {field.name for field in fields(QuestionView)}
_MOST_NAMED = 3


def require_same_forecaster(earlier: Setup, plan: Plan) -> None:
    if earlier.name != plan.name:
        raise ConfigurationError(
            f"{plan.folder} holds a run of {earlier.name!r}, not of {plan.name!r}. Use another folder, "
            f"or if it is the same forecaster, give it the name {earlier.name!r}."
        )
    old, new = earlier.manifest["config"] or {}, plan.config or {}
    # A run from before manifests has no versions either, until a call gives it its first config.
    if earlier.manifest["versions"] and old != new:
        key = next(key for key in {**old, **new} if key not in old or key not in new or old[key] != new[key])
        raise ConfigurationError(
            f"{plan.folder} holds a run with another config: {key!r} was {_shown(old, key)} and is now "
            f"{_shown(new, key)}. Use another folder, or the same config."
        )


def merge_questions(earlier: Setup, plan: Plan) -> dict[str, Question]:
    """The earlier questions, brought up to date, and then the new ones."""
    merged = {**earlier.questions, **plan.questions}
    without_criteria, corrections = [], []
    for id, old in earlier.questions.items():
        # Leaving out a question that could be scored would let a run pick its best ones.
        if id not in plan.questions and old.outcome is not None:
            raise _other_questions(plan.folder, f"{id!r} is gone")
        if earlier.manifest["predates_manifest"] and adds_criteria(old.background, merged[id].background):
            merged[id] = replace(merged[id], background=old.background)
            without_criteria.append(repr(id))
        for field, was in vars(old).items():
            if getattr(merged[id], field) == was:
                continue
            if field in _SHOWN_TO_FORECASTER:
                raise _other_questions(plan.folder, f"{id!r} has another {field}")
            if was is not None:
                corrections.append(f"the {field} of {id!r}")
    if without_criteria:
        warn_about_run(
            plan.folder,
            "This run began without the questions' resolution criteria, so it goes on without those of "
            f"{name_a_few(without_criteria)}. Use another folder to show them to the forecaster.",
        )
    if corrections:
        warn_about_run(
            plan.folder,
            f"The questions differ from the last call's in {name_a_few(corrections)}. "
            "Finished cells are kept, and scored against the new values.",
        )
    return merged


def warn_about_run(folder: Path, message: str) -> None:
    # `warnings.warn` shows a message once, so a notebook would miss the forecaster's second edit.
    warnings.warn_explicit(message, BackSearchWarning, str(folder), 0, module="backsearch")


def name_a_few(items: list[str]) -> str:
    more = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _shown(config: dict[str, Any], key: str) -> str:
    return reprlib.repr(config[key]) if key in config else "not set"


def _other_questions(folder: Path, change: str) -> ConfigurationError:
    return ConfigurationError(f"{folder} holds a run of other questions: {change}. Use another folder.")
