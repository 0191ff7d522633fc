"""A colleague with only the evidence file gets the same backtest."""

import pytest

from tests.replay.whole_run import assert_replays_in_a_new_process


@pytest.mark.parametrize("questions", [2, pytest.param(20, marks=pytest.mark.full_size)])
def test_backtests_replay_from_a_copy_of_the_file(tmp_path, questions):
    # They share one new process, in which importing the frameworks takes most of this test's time.
    calls = {"langchain_agent": 2, "llamaindex_agent": 2, "llamaindex_rag": 3, "pydantic_ai_agent": 2}
    assert_replays_in_a_new_process(calls, questions, tmp_path)
