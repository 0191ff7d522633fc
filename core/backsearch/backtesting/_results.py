"""A run's results, read from its file."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Cutoff, Usage
from backsearch.backtesting._cells import Cell, Flag, describe_spending, flags_of
from backsearch.backtesting._export import replacing, to_dataframe, write_csv
from backsearch.backtesting._journal import FILE_NAME, read_run
from backsearch.backtesting._questions import ForecastValue, Question
from backsearch.backtesting._report import render_page, render_summary
from backsearch.backtesting._scoring import (
    Comparison,
    Scores,
    Standing,
    compare_runs,
    distinct_names,
    ensemble_of,
    kinds_in,
    rank_runs,
    read_flags,
    score_run,
    select,
)


def load_results(path: str | os.PathLike[str]) -> "Results":
    """Open a run, finished or not.

    Args:
        path: The run's folder, or the `backtest.db` in it.
    """
    path = Path(path).expanduser()
    return Results(path if path.is_file() else path / FILE_NAME)


class Results:
    """What `backtest` and `load_results` return.

    Attributes:
        folder: Where the run is saved.
        name: The forecaster's name.
        questions: By id.
        cells: Every cell that ran, failed ones included, by question, date and sample.
        missing: The question id and date of each cell that has not run.
        usage: All that the run has spent, on failed and interrupted cells too.
        model_cutoff: The model's training date, if one was given.
        samples: How many times each question was asked at each date.
        manifest: What was run, as JSON values: versions, sources, models, a hash of the code, and `config`.
    """

    def __init__(self, file: Path) -> None:
        saved = read_run(file)
        self.folder: Path = file.parent
        self.name: str = saved.name
        self.questions: dict[str, Question] = saved.questions
        self.cells: list[Cell] = [
            replace(cell, flags=flags_of(cell, saved.questions[cell.question_id], saved.model_cutoff))
            for cell in saved.cells
        ]
        self.missing: list[tuple[str, Cutoff]] = saved.missing
        self.usage: Usage = saved.usage
        self.model_cutoff: Cutoff | None = saved.model_cutoff
        self.samples: int = saved.samples
        self.manifest: dict[str, Any] = saved.manifest

    @property
    def kinds(self) -> list[str]:
        """The kinds of question in the run, each of which is scored separately."""
        return kinds_in(self)

    @property
    def spending(self) -> str:
        """`usage` in words, in which an unknown cost never reads as $0."""
        return describe_spending(self.usage)

    @property
    def failed(self) -> list[Cell]:
        """The cells that ended in an error."""
        return [cell for cell in self.cells if cell.error is not None]

    @property
    def flag_counts(self) -> dict[Flag, int]:
        """How many cells carry each flag. A cell may carry several."""
        return dict(Counter(flag for cell in self.cells for flag in cell.flags))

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
        self, *, allow_failed: bool = False, exclude: Iterable[Flag] = (), kind: str = "binary"
    ) -> Scores:
        """Score the run: overall, by date and by lead time. Samples are scored as their ensemble.

        Args:
            allow_failed: Score what there is, though cells failed or have not run.
            exclude: Flags whose cells to leave out, besides `resolved`, `before_asked` and `no_outcome`.
            kind: Which questions to score: `"binary"`, `"choice"` or `"numeric"`.

        Raises:
            NotScorableError: Cells failed or have not run, or none can be scored.
        """
        return score_run(select(self, kind, allow_failed, exclude))

    def compare(
        self,
        other: "Results",
        *,
        allow_failed: bool = False,
        exclude: Iterable[Flag] = (),
        kind: str = "binary",
    ) -> Comparison:
        """Compare with another run, on the questions and dates that both can score.

        Args:
            other: The other run.
            allow_failed: As for `score`, in both runs.
            exclude: As for `score`, in both runs.
            kind: As for `score`.
        """
        exclude = read_flags(exclude)
        return compare_runs(*(select(run, kind, allow_failed, exclude) for run in [self, *_runs([other])]))

    def rank(
        self,
        others: "Results | Iterable[Results]",
        *,
        allow_failed: bool = False,
        exclude: Iterable[Flag] = (),
        kind: str = "binary",
    ) -> list[Standing]:
        """Rank this run and others, best first, on the questions and dates that all of them can score.

        Args:
            others: The other runs.
            allow_failed: As for `score`, in every run.
            exclude: As for `score`, in every run.
            kind: As for `score`.
        """
        runs, exclude = [self, *_runs(others)], read_flags(exclude)
        return rank_runs(distinct_names(runs), [select(run, kind, allow_failed, exclude) for run in runs])

    def summary(self, *, against: "Results | Iterable[Results] | None" = None) -> str:
        """A few lines on the run's cost, failures, audit and scores, as the commands print them.

        Args:
            against: One or more runs to compare with.
        """
        return render_summary(self, _runs(against))

    def write_report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        against: "Results | Iterable[Results] | None" = None,
    ) -> Path:
        """Write a self-contained page, and return its path. An old one is replaced only by a whole new one.

        Args:
            path: Where to write it. The default is `report.html` in the run's folder.
            against: One or more runs to compare with. Each must share a scored question and date with this.
        """
        page = render_page(self, _runs(against))
        target = self.folder / "report.html" if path is None else Path(path).expanduser()
        with replacing(target, encoding="utf-8") as file:
            file.write(page)
        return target

    def write_csv(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write a row for each cell, and return the file's path.

        Args:
            path: Where to write it. The default is `cells.csv` in the run's folder.
        """
        target = self.folder / "cells.csv" if path is None else Path(path).expanduser()
        write_csv(target, self)
        return target

    def to_dataframe(self) -> Any:
        """A pandas `DataFrame` with a row for each cell, and the same columns as `write_csv`."""
        return to_dataframe(self)

    def __repr__(self) -> str:
        counts = f"{len(self.cells)} cells, {len(self.failed)} failed, {len(self.missing)} missing"
        return f"<Results of {self.name}: {counts}>"


def _runs(given: Results | Iterable[Results] | None) -> list[Results]:
    runs: list[Any] = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(run, Results) for run in runs):
        raise ConfigurationError("Runs to compare with must be Results. Open a folder with load_results().")
    return runs
