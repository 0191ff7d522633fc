import itertools
import runpy
import sys
from pathlib import Path

import pytest
from langchain_core.language_models import GenericFakeChatModel

from backsearch import BackSearchClient, sample_archive
from tests.support.model_server import SamplingModelServer

EXAMPLE = str(Path(__file__).parents[2] / "examples/trading_loop.py")


def test_each_decision_sees_only_what_came_before_the_bell(tmp_path):
    """The day's close and its later news stay out, on both sides of the March clock change."""
    example = runpy.run_path(EXAMPLE)
    trades = example["trade"](
        GenericFakeChatModel(messages=itertools.cycle(["80%", "20%", "50%"])),
        BackSearchClient(archive=sample_archive()),
        example["SAMPLE_FIRM"],
        example["read_bars"](example["SAMPLE_PRICES"].splitlines()),
        tmp_path / "evidence.db",
    )
    latest = {str(trade.decided_at): trade.headlines[-1] for trade in trades}
    assert "bus order" in latest["2026-03-04T14:30:00Z"]
    assert "bus order" in latest["2026-03-05T14:30:00Z"]
    assert "cost of its recall" in latest["2026-03-09T13:30:00Z"]
    assert "upgrade" in latest["2026-03-10T13:30:00Z"]
    assert [len(trade.closes) for trade in trades] == list(range(1, 8))
    assert trades[2].closes == {"2026-03-02": 40.8, "2026-03-03": 41.2, "2026-03-04": 44.0}
    assert [trade.profit for trade in trades[:3]] == [0.2, -1.5, 0]


@pytest.fixture
def model_server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with SamplingModelServer() as server:
        monkeypatch.setenv("OPENAI_API_BASE", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield server


@pytest.fixture
def run(model_server, monkeypatch, capsys):
    def run_script(*arguments):
        monkeypatch.setattr(sys, "argv", [EXAMPLE, "openai:gpt-4o-mini", *arguments])
        runpy.run_path(EXAMPLE, run_name="__main__")
        return capsys.readouterr().out

    return run_script


def test_a_second_run_is_identical_and_calls_no_model(run, model_server):
    assert run() == run()
    assert len(model_server.requests) == 7


def test_a_file_of_prices_is_shown_as_traded(run, model_server, monkeypatch):
    monkeypatch.setenv("BACKSEARCH_ARCHIVE", str(sample_archive()))
    Path("prices.csv").write_text(
        "date,open,close,adj_close\n2026-03-09,10,11,11\n2026-03-06,69,70,10\n2026-03-05,62,63,9\n"
    )
    run("Norvane Cells", "prices.csv")
    prompt = model_server.requests[-1].body["messages"][-1]["content"]
    assert "{'2026-03-05': 63.0, '2026-03-06': 70.0}" in prompt
