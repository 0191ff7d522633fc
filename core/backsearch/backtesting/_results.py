"""A run's results, read from its file."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from backsearch import ConfigurationError, Cutoff, Usage
from backsearch.backtesting._cells import MEANINGS, NEVER_SCORED, Cell, Flag, flags_of
from backsearch.backtesting._errors import NotScorableError
from backsearch.backtesting._export import write_csv
from backsearch.backtesting._journal import FILE_NAME, read_run
from backsearch.backtesting._questions import Question, is_before
from backsearch.backtesting._scoring import Comparison, Scores

if TYPE_CHECKING:
    from backsearch.backtesting._scoring.statistics import Scored


def load_results(path: str | os.PathLike[str]) -> "Results":
    """Open a run, finished or not, by its folder or its `backtest.db`."""
    path = Path(path).expanduser()
    return Results(path if path.is_file() else path / FILE_NAME)


class Results:
    """What `backtest` and `load_results` return.

    Attributes:
        folder: Where the run is saved.
        name: The forecaster's name.
        questions: By id.
        cells: Every cell that ran, failed ones included, by question and then by date.
        missing: The question id and date of each cell that has not run.
        usage: All that the run has spent, on failed and interrupted cells too.
        model_cutoff: The model's training date, if one was given.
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

    @property
    def failed(self) -> list[Cell]:
        """The cells that ended in an error."""
        return [cell for cell in self.cells if cell.error is not None]

    @property
    def flag_counts(self) -> dict[Flag, int]:
        """How many cells carry each flag. A cell may carry several."""
        return dict(Counter(flag for cell in self.cells for flag in cell.flags))

    @cached_property
    def brier(self) -> float:
        """The mean Brier score. Raises `NotScorableError` while cells are failed or missing."""
        return self.score().brier

    def score(self, *, allow_failed: bool = False, exclude: Iterable[Flag] = ()) -> Scores:
        """Score the run, overall and by date.

        Args:
            allow_failed: Score what there is, though cells failed or have not run.
            exclude: Flags whose cells to leave out, besides `resolved`, `before_asked` and `no_outcome`.
        """
        from backsearch.backtesting._scoring import statistics as _statistics

        cells, left_out = self._select(allow_failed, exclude)
        if not cells:
            reasons = ", ".join(f"{count} {MEANINGS[reason]}" for reason, count in left_out.items())
            raise NotScorableError(f"No cell can be scored: {reasons}.")
        return _statistics.score(cells, left_out)

    def compare(
        self, other: "Results", *, allow_failed: bool = False, exclude: Iterable[Flag] = ()
    ) -> Comparison:
        """Compare with another run, cell for cell, on those that both can score. Options as for `score`."""
        from backsearch.backtesting._scoring import statistics as _statistics

        exclude = _read_flags(exclude)
        theirs = {cell[:2]: cell.probability for cell in other._select(allow_failed, exclude)[0]}
        common = [cell for cell in self._select(allow_failed, exclude)[0] if cell[:2] in theirs]
        if not common:
            raise NotScorableError("The two runs have no scored question and date in common.")
        for id in dict.fromkeys(cell.question_id for cell in common):
            mine, yours = self.questions[id], other.questions[id]
            if (mine.text, mine.outcome) != (yours.text, yours.outcome):
                raise NotScorableError(f"The two runs differ on the text or outcome of question {id!r}.")
        return _statistics.compare(common, [theirs[cell[:2]] for cell in common])

    def write_report(
        self, path: str | os.PathLike[str] | None = None, *, against: "Results | None" = None
    ) -> Path:
        """Write a self-contained page, by default to `report.html` in the run's folder. Returns its path."""
        from backsearch.backtesting._report import render

        page = render(self, against)
        target = self.folder / "report.html" if path is None else Path(path)
        target.write_text(page, encoding="utf-8", errors="replace", newline="\n")
        return target

    def write_csv(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Write a row for each cell, by default to `cells.csv` in the run's folder, and return its path."""
        target = self.folder / "cells.csv" if path is None else Path(path)
        write_csv(target, self.cells, self.questions)
        return target

    def __repr__(self) -> str:
        counts = f"{len(self.cells)} cells, {len(self.failed)} failed, {len(self.missing)} missing"
        return f"<Results of {self.name}: {counts}>"

    def _select(self, allow_failed: bool, exclude: Iterable[Flag]) -> tuple[list["Scored"], dict[str, int]]:
        from backsearch.backtesting._scoring.statistics import Scored

        unwanted = (*NEVER_SCORED, *_read_flags(exclude))
        if not allow_failed:
            self._require_complete()
        chosen = []
        left_out: Counter[str] = Counter(missing=len(self.missing))
        for cell in self.cells:
            question = self.questions[cell.question_id]
            if cell.probability is None:
                left_out["failed"] += 1
            elif reason := next((flag for flag in cell.flags if flag in unwanted), None):
                left_out[reason] += 1
            else:
                priced = question.market_price_at and not is_before(cell.as_of, question.market_price_at)
                price = question.market_price if priced else None
                chosen.append(
                    Scored(question.id, cell.as_of, cell.probability, bool(question.outcome), price)
                )
        return chosen, dict(+left_out)

    def _require_complete(self) -> None:
        failed = self.failed
        if failed or self.missing:
            example = f" The first error: {failed[0].error}" if failed else ""
            raise NotScorableError(
                f"Of the cells of {self.name}, {len(failed)} failed and {len(self.missing)} have not run, "
                "and leaving them out can bias the scores. Run the backtest again to fill them in, "
                f"or use score(allow_failed=True).{example}"
            )


def _read_flags(flags: Iterable[Flag]) -> list[Flag]:
    known: tuple[Flag, ...] = get_args(Flag)
    given = {flags} if isinstance(flags, str) else set(flags)
    if unknown := given.difference(known):
        raise ConfigurationError(f"{unknown.pop()!r} is not a flag. Choose from {', '.join(known)}.")
    return [flag for flag in known if flag in given]
