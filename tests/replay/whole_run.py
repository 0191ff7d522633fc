"""Recording backtests with `cache=` alone, and replaying them as a colleague with only the file would."""

import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.replay.agent_backtest import DATES, SAMPLES, run_each
from tests.replay.models import MODEL_KEY
from tests.support.model_server import SamplingModelServer
from tests.support.service import KEY, FakeService


def assert_replays_in_a_new_process(calls_per_cell, questions, tmp_path):
    """`calls_per_cell` names each forecaster, with the number of model calls that it makes for a cell."""
    mine, theirs = tmp_path / "mine", tmp_path / "theirs"
    with SamplingModelServer() as model, FakeService() as search, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENREWARD_SEARCH_URL", search.url)
        patch.setenv("OPENREWARD_API_KEY", KEY)
        recorded = run_each(calls_per_cell, model.url, questions, mine, MODEL_KEY)
    theirs.mkdir()
    file = Path(shutil.copy(mine / "evidence.db", theirs))
    arguments = [",".join(calls_per_cell), model.url, str(questions), theirs]
    finished = subprocess.run(
        [sys.executable, "-m", "tests.replay.agent_backtest", *arguments],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "OPENREWARD_SEARCH_URL": search.url, "OPENREWARD_API_KEY": "none"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    replayed, count = json.loads(finished.stdout), questions * len(DATES) * SAMPLES

    for name, calls in calls_per_cell.items():
        cells, paid, free = recorded[name]["cells"], recorded[name]["usage"], replayed[name]["usage"]
        assert [cell["error"] for cell in cells] == [None] * count
        assert all(cell["evidence"] for cell in cells)
        assert len({cell["rationale"] for cell in cells}) == count
        assert replayed[name]["cells"] == cells
        assert replayed[name]["brier"] == recorded[name]["brier"]
        # Cells that ask the same at one date and sample may share a reply.
        assert count <= paid["model_calls"] <= calls * count
        assert Decimal(paid["model_cost"]) > 0
        assert [Decimal(free[each]) for each in ("model_calls", "model_cost", "cost")] == [0, 0, 0]
    assert sum(each["usage"]["model_calls"] for each in recorded.values()) == len(model.requests)
    assert not any(key.encode() in file.read_bytes() for key in (KEY, MODEL_KEY))
