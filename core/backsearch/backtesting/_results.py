"""A run's results, read from its file, and their export as a table."""

import csv
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from backsearch import ConfigurationError, Cutoff
from backsearch._models import data_frame
from backsearch.backtesting._cells import Flag, describe_spending
from backsearch.backtesting._journal import FILE_NAME
from backsearch.backtesting._questions.kinds import ForecastValue, kind_of
from backsearch.backtesting._report.page import render_page
from backsearch.backtesting._report.summary import render_summary
from backsearch.backtesting._saved_run import SavedRun
from backsearch.backtesting._scores import Comparison, Scores, Standing
from backsearch.backtesting._scoring import (
    SCORE_NAMES,
    compare_runs,
    distinct_names,
    ensemble_of,
    flags_left_out,
    rank_runs,
    score_run,
    select,
)

_COLUMNS = (
    *("question_id", "question", "as_of", "probability", "outcome", "flags", "documents", "cost", "seconds"),
    *("error", "rationale", "kind", "sample", "forecast", *SCORE_NAMES),
    *("model_calls", "model_cost", "metadata", "group", "tags"),
)
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f]+")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each.
_FORMULA_START = re.compile(r"(^|;)(?=[ \"]*[-=+@\uff0d\uff1d\uff0b\uff20])")


def load_results(path: str | os.PathLike[str]) -> "Results":
    """Open a run, finished or not.

    Args:
        path: The run's folder, or the `backtest.db` in it.
    """
    path = Path(path).expanduser()
    return Results(path if path.is_file() else path / FILE_NAME)


class Results(SavedRun):
    """What `backtest` and `load_results` return.

    Attributes:
        folder: Where the run is saved.
        name: The forecaster's name.
        questions: By id.
        cells: Every cell that ran, failed ones included, by question, date and sample.
        missing: The question id and date of each cell that has not run.
        usage: All that the run has spent, on failed and interrupted cells too.
        model_cutoff: When the model's training ended: as given, or else the latest date in a model's id
            or LangChain profile. `None` if no date is known.
        stated_model_cutoff: The `model_cutoff` that was given, if one was.
        recall: The result of the `recall=` check, or `None` if it was not made.
        samples: How many times each question was asked at each date.
        manifest: What was run, as JSON values: versions, sources, models, a hash of the code, and `config`.
    """

    @property
    def spending(self) -> str:
        """`usage` in words, in which an unknown cost never reads as $0."""
        return describe_spending(self.usage)

    @cached_property
    def ensemble(self) -> dict[tuple[str, Cutoff], ForecastValue]:
        """The forecast for each question id and date, combined from the samples that did not fail."""
        groups = itertools.groupby(self.cells, lambda cell: (cell.question_id, cell.as_of))
        combined = {key: ensemble_of(self.questions[key[0]], list(samples)) for key, samples in groups}
        return {key: forecast for key, forecast in combined.items() if forecast is not None}

    @cached_property
    def brier(self) -> float:
        """The mean Brier score of the binary questions. Raises `NotScorableError` as `score` does."""
        return self.score().loss

    def score(
        self,
        *,
        allow_failed: bool = False,
        include: Iterable[Flag] = (),
        exclude: Iterable[Flag] = (),
        kind: str = "binary",
    ) -> Scores:
        """Score the run: overall, by date and by lead time. Samples are scored as their ensemble.

        Args:
            allow_failed: Score what there is, though cells failed or have not run.
            include: Flags whose cells to score, though they are left out by default: `before_model_cutoff`,
                `recalled`, `undated_outcome` or `unanswered_call`.
            exclude: More flags whose cells to leave out.
            kind: Which questions to score: `"binary"`, `"choice"` or `"numeric"`.

        Raises:
            NotScorableError: Cells failed or have not run, or none can be scored.
        """
        return score_run(select(self, kind, allow_failed, flags_left_out(include, exclude)))

    def compare(
        self,
        other: "Results",
        *,
        allow_failed: bool = False,
        include: Iterable[Flag] = (),
        exclude: Iterable[Flag] = (),
        kind: str = "binary",
    ) -> Comparison:
        """Compare with another run, on the questions and dates that both can score.

        Args:
            other: The other run.
            allow_failed: As for `score`, in both runs.
            include: As for `score`, in both runs.
            exclude: As for `score`, in both runs.
            kind: As for `score`.
        """
        unwanted = flags_left_out(include, exclude)
        return compare_runs(*(select(run, kind, allow_failed, unwanted) for run in [self, *_runs([other])]))

    def rank(
        self,
        others: "Results | Iterable[Results]",
        *,
        allow_failed: bool = False,
        include: Iterable[Flag] = (),
        exclude: Iterable[Flag] = (),
        kind: str = "binary",
    ) -> list[Standing]:
        """Rank this run and others, best first, on the questions and dates that all of them can score.

        Args:
            others: The other runs.
            allow_failed: As for `score`, in every run.
            include: As for `score`, in every run.
            exclude: As for `score`, in every run.
            kind: As for `score`.
        """
        runs, unwanted = [self, *_runs(others)], flags_left_out(include, exclude)
        return rank_runs(distinct_names(runs), [select(run, kind, allow_failed, unwanted) for run in runs])

    def summary(
        self, *, against: "Results | Iterable[Results] | None" = None, include: Iterable[Flag] = ()
    ) -> str:
        """A few lines of text: any reason not to believe the score, then the cost, audit and scores.

        Args:
            against: One or more runs to compare with.
            include: As for `score`.
        """
        return render_summary(self, _runs(against), flags_left_out(include))

    def write_report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        against: "Results | Iterable[Results] | None" = None,
        include: Iterable[Flag] = (),
    ) -> Path:
        """Write a self-contained page, and return its path. An old one is replaced only by a whole new one.

        Args:
            path: Where to write it. The default is `report.html` in the run's folder.
            against: One or more runs to compare with. Each must share a scored question and date with this.
            include: As for `score`.
        """
        page = render_page(self, _runs(against), flags_left_out(include))
        target = self.folder / "report.html" if path is None else Path(path).expanduser()
        with _replacing(target, encoding="utf-8") as file:
            file.write(page)
        return target

    def write_csv(self, path: str | os.PathLike[str] | None = None, *, include: Iterable[Flag] = ()) -> Path:
        """Write a row for each cell, and return the file's path.

        Args:
            path: Where to write it. The default is `cells.csv` in the run's folder.
            include: As for `score`. A cell that is left out has its row, with no scores.
        """
        target = self.folder / "cells.csv" if path is None else Path(path).expanduser()
        _write_csv(target, _rows(self, include))
        return target

    def to_dataframe(self, *, include: Iterable[Flag] = ()) -> Any:
        """A pandas `DataFrame` with a row for each cell, and the same columns as `write_csv`.

        Args:
            include: As for `write_csv`.
        """
        rows = [{**row, "as_of": row["as_of"].instant} for row in _rows(self, include)]
        numbers = ("probability", "cost", "model_cost", *SCORE_NAMES)
        return data_frame(rows, _COLUMNS).astype(dict.fromkeys(numbers, float))

    def __repr__(self) -> str:
        counts = f"{len(self.cells)} cells, {len(self.failed)} failed, {len(self.missing)} missing"
        return f"<Results of {self.name}: {counts}>"


def _runs(given: Results | Iterable[Results] | None) -> list[Results]:
    runs: list[Any] = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(run, Results) for run in runs):
        raise ConfigurationError("Runs to compare with must be Results. Open a folder with load_results().")
    return runs


def _write_csv(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    # Excel needs the byte-order mark to read UTF-8.
    with _replacing(path, encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(_COLUMNS)
        for row in rows:
            row.update(flags=" ".join(row["flags"]), seconds=f"{row['seconds']:.3f}")
            row.update(tags="|".join(row["tags"]))
            writer.writerow(_for_spreadsheet(row[column]) for column in _COLUMNS)


@contextmanager
def _replacing(path: Path, encoding: str) -> Iterator[TextIO]:
    """A file to write, which takes the place of `path` only once it is whole."""
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("w", encoding=encoding, errors="replace", newline="") as file:
            yield file
        return
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding=encoding, errors="replace", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def _rows(run: Results, include: Iterable[Flag]) -> Iterator[dict[str, Any]]:
    unwanted = set(flags_left_out(include))
    for cell in run.cells:
        question = run.questions[cell.question_id]
        kind = kind_of(question)
        is_scored = cell.forecast is not None and unwanted.isdisjoint(cell.flags)
        score = kind.score(cell.forecast, question.outcome) if is_scored else None
        yield {
            "question_id": question.id,
            "question": question.text,
            "as_of": cell.as_of,
            **kind.to_columns(cell.forecast, question.outcome),
            "flags": cell.flags,
            "documents": len(cell.evidence),
            "cost": cell.usage.cost,
            "seconds": cell.seconds,
            "error": cell.error,
            "rationale": cell.rationale,
            "kind": kind.name,
            "sample": cell.sample,
            "forecast": cell.forecast,
            **{name: getattr(score, name, None) for name in SCORE_NAMES},
            "model_calls": cell.usage.model_calls,
            "model_cost": cell.usage.model_cost,
            "metadata": cell.metadata,
            "group": question.group,
            "tags": question.tags,
        }


def _for_spreadsheet(value: object) -> object:
    if isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    if not isinstance(value, str):
        return value
    return _FORMULA_START.sub(r"\1'", _SPACE_OR_CONTROL.sub(" ", value).strip())
