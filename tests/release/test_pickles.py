"""Values pickled by release 0.1.0 load as they were. The fixture is never regenerated."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from backsearch import BackSearchError, ConfigurationError
from tests.release.values import comparable_values, errors

FIXTURE = Path(__file__).parent.parent / "fixtures" / "values-0.1.0.pickle"
PICKLES = pickle.loads(FIXTURE.read_bytes())


@pytest.mark.parametrize(("name", "expected"), comparable_values().items(), ids=list(comparable_values()))
def test_a_value_equals_one_built_today(name, expected):
    loaded = pickle.loads(PICKLES[name])
    assert loaded == expected
    assert repr(loaded).startswith(type(expected).__name__)
    assert pickle.loads(pickle.dumps(loaded)) == expected


def test_errors_keep_their_class_message_and_attributes():
    described = [(type(error), str(error), vars(error)) for error in pickle.loads(PICKLES["errors"])]
    assert described == [(type(error), str(error), vars(error)) for error in errors()]


def test_errors_of_private_classes_load():
    bad_row, missing_extra, timeout = pickle.loads(PICKLES["private errors"])
    assert isinstance(bad_row, ConfigurationError)
    assert isinstance(missing_extra, ImportError)
    assert isinstance(timeout, BackSearchError)


def test_results_and_scores_load():
    results, scores = pickle.loads(PICKLES["results"]), pickle.loads(PICKLES["scores"])
    assert [cell.probability for cell in results.cells] == [0.75] * 4
    assert results.score().brier == scores.brier == pytest.approx(0.3125)
    assert scores.base_rate_score.brier == 0.25


def test_a_new_process_needs_no_import_first():
    for name in ("private errors", "scores", "report"):
        program = "import pickle, sys; pickle.loads(sys.stdin.buffer.read())"
        subprocess.run([sys.executable, "-c", program], input=PICKLES[name], check=True)
