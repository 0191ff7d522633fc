"""An episode takes the same switch as a block."""

import json
import random
from functools import partial

from backsearch.backtesting import Episode, Question
from backsearch.tools import make_tools, pin_tool
from tests.support.service import EARLY, KEY, FakeService


def prices(symbol: str, api_key: str) -> list[dict]:
    """Daily closing prices."""
    return [{"date": "2026-01-09", "close": random.random()}]


def test_an_episode_replays_and_shows_no_key(file):
    def play(service, key, **options):
        client = service.client(api_key=key)
        tools = [*make_tools(client=client), pin_tool(partial(prices, api_key=KEY), date_key="date")]
        question = Question("cut", "Will it cut?", outcome=True, resolved_on="2030-01-01")
        episode = Episode(question, as_of=EARLY, client=client, tools=tools, cache=file, **options)
        assert KEY not in json.dumps([tool.parameters for tool in episode.tools])
        calls = [("backsearch", {"query": "rates"}), ("prices", {"symbol": "ARD"})]
        return [episode.call(*call).content for call in calls]

    with FakeService() as service:
        recorded = play(service, KEY)
    assert "close" in recorded[1]
    assert play(service, "a-colleagues-key", offline=True) == recorded
    assert KEY.encode() not in file.read_bytes()
