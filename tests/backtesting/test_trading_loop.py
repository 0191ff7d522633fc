import itertools
import runpy
from pathlib import Path

from langchain_core.language_models import GenericFakeChatModel

EXAMPLE = Path(__file__).parents[2] / "examples/trading_loop.py"


def scripted(replies):
    return GenericFakeChatModel(messages=iter(replies))


def test_each_decision_sees_only_what_came_before_the_bell(tmp_path):
    """The day's close and its later news stay out, on both sides of the March clock change."""
    trades = runpy.run_path(str(EXAMPLE))["trade"](
        scripted(itertools.repeat("Probability: 70%")), tmp_path / "evidence.db"
    )
    latest = {str(trade.decided_at): trade.headlines[-1] for trade in trades}
    assert "bus order" in latest["2026-03-04T14:30:00Z"]
    assert "bus order" in latest["2026-03-05T14:30:00Z"]
    assert "cost of its recall" in latest["2026-03-09T13:30:00Z"]
    assert "upgrade" in latest["2026-03-10T13:30:00Z"]
    assert [len(trade.closes) for trade in trades] == list(range(7))
    assert trades[2].closes == {"2026-03-03": 41.2, "2026-03-04": 44.0}


def test_a_replay_is_identical_and_calls_no_model(tmp_path):
    """The second model has no replies to give, so any call to it would fail."""
    trade = runpy.run_path(str(EXAMPLE))["trade"]
    first = trade(scripted(itertools.cycle(["80%", "20%", "50%"])), tmp_path / "evidence.db")
    assert [each.position for each in first] == [1, -1, 0, 1, -1, 0, 1]
    assert trade(scripted([]), tmp_path / "evidence.db") == first
