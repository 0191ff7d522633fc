"""A run as it is read back from its file, which is all that scoring and reports need."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError, Cutoff, Usage
from backsearch.backtesting._cells import Cell, Flag, flags_of
from backsearch.backtesting._journal import (
    FORMAT,
    read_cells,
    read_recalls,
    read_setup,
    read_usage,
    reporting_damage,
)
from backsearch.backtesting._memory import Recall, check_recall, training_date
from backsearch.backtesting._questions.kinds import KINDS
from backsearch.backtesting._questions.question import Question


class SavedRun:
    """The cells that the latest call planned, with their flags. `Results` describes the attributes."""

    def __init__(self, file: Path) -> None:
        with reporting_damage(file), closing(FORMAT.open(file, "ro")) as database:
            database.execute("BEGIN")  # The run may still be writing.
            setup = read_setup(database)
            if setup is None:
                raise ConfigurationError(f"The backtest at {file} was stopped before it began. Run it again.")
            cells, missing = read_cells(database, setup)
            recalls = read_recalls(database, setup)
            self.usage: Usage = read_usage(database)
        self.folder: Path = file.parent
        self.name: str = setup.name
        self.questions: dict[str, Question] = setup.questions
        self.samples: int = setup.samples
        self.manifest: dict[str, Any] = setup.manifest
        self.missing: list[tuple[str, Cutoff]] = missing
        released = training_date(setup.manifest["models"], setup.manifest["model_dates"]).day
        self.stated_model_cutoff: Cutoff | None = setup.model_cutoff
        self.model_cutoff: Cutoff | None = setup.model_cutoff or (
            Cutoff.parse(released) if released else None
        )
        self.recall: Recall | None = check_recall(recalls, setup.questions) if recalls else None
        recalled = self.recall.claims if self.recall and self.recall.remembers else {}
        self.cells: list[Cell] = [
            replace(cell, flags=flags_of(cell, setup.questions[id], self.model_cutoff, id in recalled))
            for cell in cells
            for id in [cell.question_id]
        ]

    @property
    def kinds(self) -> list[str]:
        """The kinds of question in the run, each of which is scored separately."""
        present = {question.kind for question in self.questions.values()}
        return [name for name in KINDS if name in present]

    @property
    def failed(self) -> list[Cell]:
        """The cells that ended in an error."""
        return [cell for cell in self.cells if cell.error is not None]

    @property
    def flag_counts(self) -> dict[Flag, int]:
        """How many cells carry each flag. A cell may carry several."""
        return dict(Counter(flag for cell in self.cells for flag in cell.flags))
