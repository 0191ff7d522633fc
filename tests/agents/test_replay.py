"""A bot on litellm, which sends through httpx and then aiohttp, replays from the evidence file."""

import pytest

from tests.replay.whole_run import assert_replays_in_a_new_process

# litellm silences this as it is imported, which does not last if an earlier test has imported it.
pytestmark = [pytest.mark.agents, pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier:UserWarning")]


def test_a_litellm_backtest_replays_from_a_copy_of_the_file(tmp_path):
    assert_replays_in_a_new_process({"litellm_bot": 4}, 2, tmp_path)
