"""A colleague with only the evidence file gets the same backtest."""

import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from tests.replay.agent_backtest import run_to_json
from tests.replay.models import MODEL_KEY, PRICE
from tests.support.model_server import SamplingModelServer
from tests.support.service import KEY, FakeService


def run_in_a_new_process(framework, url, questions, out, **environment):
    finished = subprocess.run(
        [sys.executable, "-m", "tests.replay.agent_backtest", framework, url, str(questions), out],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


@pytest.mark.parametrize("framework", ["langchain", "llamaindex"])
@pytest.mark.parametrize("questions", [1, pytest.param(20, marks=pytest.mark.full_size)])
def test_a_backtest_replays_from_a_copy_of_the_file(tmp_path, file, framework, questions):
    # Only the replay needs a new process, in which importing the framework takes most of this test's time.
    with SamplingModelServer() as model, FakeService() as search, pytest.MonkeyPatch.context() as patch:
        patch.setenv("BACKSEARCH_CACHE", str(file))
        patch.setenv("OPENREWARD_SEARCH_URL", search.url)
        patch.setenv("OPENREWARD_API_KEY", KEY)
        patch.setenv("OPENAI_API_KEY", MODEL_KEY)
        recorded = json.loads(run_to_json(framework, model.url, questions, tmp_path / "recorded"))
    replayed = run_in_a_new_process(
        framework,
        model.url,
        questions,
        tmp_path / "replayed",
        BACKSEARCH_CACHE=str(shutil.copy(file, tmp_path / "copy.db")),
        BACKSEARCH_OFFLINE="1",
        OPENREWARD_SEARCH_URL=search.url,
        OPENAI_API_KEY="none",
    )

    cells, count = recorded["cells"], questions * 3 * 3
    assert [cell["error"] for cell in cells] == [None] * count
    assert {len(cell["tool_calls"]) for cell in cells} == {2}
    assert len({cell["rationale"] for cell in cells}) == count
    assert replayed["cells"] == cells
    assert replayed["brier"] == recorded["brier"]

    assert recorded["usage"]["model_calls"] == len(model.requests) == 2 * count
    assert Decimal(recorded["usage"]["model_cost"]) == 2 * count * PRICE
    assert [Decimal(replayed["usage"][name]) for name in ("model_calls", "model_cost", "cost")] == [0, 0, 0]
    assert not any(key.encode() in file.read_bytes() for key in (KEY, MODEL_KEY))
