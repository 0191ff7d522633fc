"""The examples, run as scripts on the sample archive with a scripted model."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from tests.support.langchain_model import ScriptedChatModel

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        output = capsys.readouterr().out
        assert "fiction" in output
        return output

    return run_script


def newest_capture(text):
    return max(re.findall(r"(\d{4}-\d\d-\d\d)T", text))


def test_langchain_agent(run, monkeypatch):
    """The agent reports documents, none from after its date."""
    monkeypatch.setattr("langchain.agents.factory.init_chat_model", lambda name: ScriptedChatModel())
    output = run("langchain_agent.py", "scripted")
    assert newest_capture(output) <= "2026-01-15"
    assert re.search(r"[1-5] documents served, for \$0\.", output)


def test_llamaindex_query_engine(run):
    """The answer lists its sources, none from after its date."""
    output = run("llamaindex_query_engine.py", "tests.support.llamaindex_model:ScriptedLLM", "scripted")
    assert newest_capture(output) <= "2026-01-15"
    assert ".example/" in output.partition("Sources:")[2]
