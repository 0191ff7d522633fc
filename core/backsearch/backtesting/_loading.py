"""Reading questions from a file."""

import json
import os
from pathlib import Path
from typing import Any

from backsearch import ConfigurationError
from backsearch.backtesting._forecastbench import read_forecastbench
from backsearch.backtesting._questions import Question, index_by_id


def load_questions(
    path: str | os.PathLike[str], resolutions: str | os.PathLike[str] | None = None
) -> list[Question]:
    """Read a ForecastBench question set and its `resolutions`."""
    resolution_set: Any = None if resolutions is None else json.loads(Path(resolutions).read_bytes())
    try:
        return list(
            index_by_id(read_forecastbench(json.loads(Path(path).read_bytes()), resolution_set)).values()
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ConfigurationError(f"{path} is not a ForecastBench question set.") from error
