"""Whole agent runs that an earlier release recorded still replay offline."""

import json
import shutil
from pathlib import Path

import pytest

from backsearch import CacheMissError
from tests.replay.released_agents import RUNS, transcripts, wikipedia_run

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("framework", RUNS)
async def test_a_run_recorded_by_release_0_2_replays_whole(tmp_path, framework):
    released = FIXTURES / f"evidence-v1-{framework}.db"
    file = Path(shutil.copy(released, tmp_path))
    recorded = json.loads(released.with_suffix(".json").read_text())
    assert await transcripts(framework, file, offline=True) == recorded
    assert file.read_bytes() == released.read_bytes()


async def test_a_run_over_pages_that_are_now_rendered_better_replays_but_no_other_run_does(tmp_path):
    released = FIXTURES / "evidence-v1-wikipedia.db"
    file = shutil.copy(released, tmp_path)
    recorded = json.loads(released.with_suffix(".json").read_text())
    replayed, run = await wikipedia_run(file, offline=True)
    assert "45 million" in replayed["page"]
    assert "45 million" not in recorded["page"]
    assert replayed["answers"] == recorded["answers"]
    assert "worded some pages" in str(run.warnings)
    for change in ({"temperature": 0.3}, {"question": "Will it fail?"}):
        with pytest.raises(CacheMissError, match=r"recorded by backsearch 0\.2\.0 or earlier"):
            await wikipedia_run(file, offline=True, **change)
