"""Whole agent runs that an earlier release recorded still replay offline."""

import json
import shutil
from pathlib import Path

import pytest

from tests.replay.released_agents import RUNS, transcripts

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("framework", RUNS)
async def test_a_run_recorded_by_release_0_2_replays_whole(tmp_path, framework):
    released = FIXTURES / f"evidence-v1-{framework}.db"
    file = Path(shutil.copy(released, tmp_path))
    recorded = json.loads(released.with_suffix(".json").read_text())
    assert await transcripts(framework, file, offline=True) == recorded
    assert file.read_bytes() == released.read_bytes()
