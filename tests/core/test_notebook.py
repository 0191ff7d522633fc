"""In a real Jupyter kernel, whose event loop is always running."""

import re

import pytest
from jupyter_client.manager import run_kernel

from tests.support.service import EARLY, EARLY_PAGE, KEY, capture

CELLS = [
    f"""
from backsearch import BackSearchClient, as_of
from backsearch.backtesting import Question, backtest
client = BackSearchClient(api_key="{KEY}")
with as_of("{EARLY}"):
    result, page = client.search("rate"), await client.afetch("https://news.example/long")
page""",
    "result.to_dataframe()",
    f"""
questions = [Question("cut", "Will it cut?", outcome=True, deadline="2026-06-01")]
forecaster = lambda question: len(client.search(question.text).hits) / 4
results = backtest(forecaster, questions, ["{EARLY}"], out="run", progress=False)
results.to_dataframe()""",
]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_cells_show_short_values_and_tables(service, tmp_path, monkeypatch):
    service.captures.append(capture("https://news.example/long", "2026-01-05T09:00:00Z", "word " * 6000))
    monkeypatch.setenv("OPENREWARD_SEARCH_URL", service.url)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shown = []

    def keep(message):
        if message["msg_type"] == "execute_result":
            shown.append(message["content"]["data"])

    with run_kernel(cwd=tmp_path, startup_timeout=120) as kernel:
        for cell in CELLS:
            reply = kernel.execute_interactive(cell, output_hook=keep, timeout=120)["content"]
            assert reply["status"] == "ok", reply
    page, hits, cells = shown
    assert "30,000 characters" in page["text/plain"]
    assert len(page["text/plain"]) < 600
    assert EARLY_PAGE["url"] in hits["text/html"]
    assert re.search(r"<td>cut</td>.*<td>0\.5</td>", cells["text/html"], re.DOTALL)
